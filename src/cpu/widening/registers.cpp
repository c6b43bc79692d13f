#include <cstring>

#include "cpu/runtime/indexing.hpp"
#include "cpu/widening/methods.hpp"

namespace fuseprim::impl::cpu::widening {
namespace {

int64_t run_of(const Factors& factors) {
  const int64_t group = group_of(factors.weights, 1);
  // Without groups, a run only paces the fetching of what comes next.
  if (group == kOneGroup) return factors.runs_along_k() ? 1024 / bits_of(factors.weights.type) : 256;
  return run_in(group);
}

WideningKernel kernel_of(const Factors& factors) {
  const DataType type = factors.weights.type;
  return factors.runs_along_k() ? widening_along_k(type, run_of(factors)) : widening_along_n(type);
}

// The scales or the zero points of a piece of the weights, as the kernel takes them.
class StagedParameter {
 public:
  StagedParameter(const Factors& factors, const std::optional<View> Operand::* which, TileShape piece,
                  const float* neutral, ScratchpadLayout& workspace)
      : runs_along_k_(factors.runs_along_k()),
        run_(run_of(factors)),
        given_{runs_along_k_ ? neutral : nullptr, 0, 0} {
    const std::optional<View>& view = factors.weights.*which;
    if (!view) return;
    const bool moves = view->strides.from_end(1) != 0;
    const int64_t runs = moves ? ceil_div(piece.rows, run_) : 1;
    if (runs_along_k_) {
      const Operand columns = transposed(factors.weights);
      given_ = {nullptr, moves ? 1 : 0, view->strides.back() != 0 ? runs : 0};
      reader_.emplace(columns, *(columns.*which), TileShape{1, run_}, TileShape{piece.columns, runs},
                      fuseprim_f32, runs);
    } else {
      given_ = {nullptr, moves ? piece.columns : 0, 1};
      reader_.emplace(factors.weights, *view, TileShape{run_, 1}, TileShape{runs, piece.columns},
                      fuseprim_f32, piece.columns);
    }
    offset_ = workspace.reserve(runs * piece.columns * size_of(fuseprim_f32));
  }

  WideningProduct::Parameter read(const Origin& origin, Region piece, char* workspace) const {
    if (!reader_) return given_;
    piece.shape = {given_.run_step != 0 ? ceil_div(piece.shape.rows, run_) : 1,
                   given_.column_step != 0 ? piece.shape.columns : 1};
    reader_->run(origin, runs_along_k_ ? piece.transposed() : piece, workspace + offset_);
    return {reinterpret_cast<const float*>(workspace + offset_), given_.run_step, given_.column_step};
  }

 private:
  bool runs_along_k_;
  int64_t run_;
  WideningProduct::Parameter given_;
  std::optional<ParameterReader> reader_;
  int64_t offset_ = 0;
};

// Goes along K with a copy of src that stays in the first-level cache, and gives the kernel one piece of the
// weights after the other. Panels take the ragged end of the weights' dense axis.
class RegisterProduct final : public BlockProduct {
 public:
  RegisterProduct(const Factors& factors, TileShape block)
      : factors_(factors),
        kernel_(kernel_of(factors)),
        run_(run_of(factors)),
        pitch_(sums_pitch(block)),
        whole_k_(factors.runs_along_k() ? factors.k / kernel_.unit * kernel_.unit : factors.k),
        depth_(even_piece(whole_k_, kCachedSrc / std::min<int64_t>(block.rows, 4), run_)),
        src_pitch_(round_up(depth_, kGroup) + kGroup),
        piece_(factors.runs_along_k() ? TileShape{depth_, kPanelColumns / 2}
               : factors.panel_stride ? TileShape{depth_, kPanelColumns}
                                      : TileShape{run_, pitch_}),
        src_(factors.src, {block.rows, depth_}, fuseprim_f32, src_pitch_),
        src_offset_(workspace_.reserve(block.rows * src_pitch_ * size_of(fuseprim_f32))),
        reader_offset_(workspace_.reserve(src_.workspace_bytes())),
        scales_(factors, &Operand::scales, piece_, &kOne, workspace_),
        zero_points_(factors, &Operand::zero_point, piece_, &kZero, workspace_) {
    if ((factors.runs_along_k() ? factors.k : factors.n) % kernel_.unit != 0)
      rest_.emplace(factors, block, pitch_);
  }

  std::string description() const override {
    return text("weights widened in registers, along ", factors_.runs_along_k() ? "K" : "N");
  }
  int64_t workspace_bytes() const override {
    return std::max(workspace_.size(), rest_ ? rest_->workspace_bytes() : 0);
  }

  void run(const Block& block, char* workspace, char* sums) const override {
    const auto [row, column, shape] = block.region;
    const int64_t unit = factors_.runs_along_k() ? 1 : kernel_.unit;
    const int64_t whole_columns = shape.columns / unit * unit;
    std::memset(sums, 0, shape.rows * pitch_ * sizeof(float));
    auto* const src = reinterpret_cast<float*>(workspace + src_offset_);
    for (int64_t first = 0; whole_columns != 0 && first < whole_k_; first += depth_) {
      const int64_t depth = std::min(depth_, whole_k_ - first);
      src_.run(block.src, {row, first, {shape.rows, depth}}, workspace + src_offset_,
               workspace + reader_offset_);
      for (int64_t each = 0; kernel_.reorder_a != nullptr && each < shape.rows; ++each)
        kernel_.reorder_a(src + each * src_pitch_, depth);
      for (int64_t down = 0; down < depth; down += piece_.rows) {
        for (int64_t across = 0; across < whole_columns; across += piece_.columns) {
          const TileShape part{std::min(piece_.rows, depth - down),
                               std::min(piece_.columns, whole_columns - across)};
          multiply(block, {first + down, column + across, part}, src + down, workspace,
                   reinterpret_cast<float*>(sums) + across);
        }
      }
    }
    if (whole_k_ != factors_.k) rest_->run_from(whole_k_, block, workspace, sums);
    if (whole_columns == shape.columns) return;
    rest_->run({block.src,
                block.weights,
                {row, column + whole_columns, {shape.rows, shape.columns - whole_columns}}},
               workspace, sums + whole_columns * sizeof(float));
  }

 private:
  static constexpr int64_t kCachedSrc = 8192;  // values
  static constexpr float kOne = 1;
  static constexpr float kZero = 0;

  void multiply(const Block& block, const Region& piece, const float* src, char* workspace,
                float* sums) const {
    const Operand& weights = factors_.weights;
    const int64_t bits = bits_of(weights.type);
    const int64_t along_k = weights.strides.from_end(1);
    const int64_t along_n = weights.strides.back();
    const Origin origin = factors_.in_panel(block.weights, piece.column).elements;
    kernel_.multiply(
        {.type = weights.type,
         .a = src,
         .a_row = src_pitch_,
         .b = origin.address + (origin.element + piece.row * along_k + piece.column * along_n) * bits / 8,
         .b_pitch = (factors_.runs_along_k() ? along_n : along_k) * bits / 8,
         .c = sums,
         .c_row = pitch_,
         .m = block.region.shape.rows,
         .n = piece.shape.columns,
         .k = piece.shape.rows,
         .run = run_,
         .scales = scales_.read(block.weights.scales, piece, workspace),
         .zero_points = zero_points_.read(block.weights.zero_points, piece, workspace)});
  }

  Factors factors_;
  WideningKernel kernel_;
  int64_t run_;
  int64_t pitch_;
  int64_t whole_k_;
  int64_t depth_;
  int64_t src_pitch_;
  TileShape piece_;
  ValueReader src_;
  ScratchpadLayout workspace_;
  int64_t src_offset_;
  int64_t reader_offset_;
  StagedParameter scales_;
  StagedParameter zero_points_;
  std::optional<PanelProduct> rest_;
};

}  // namespace

bool takes_registers(const Factors& factors) {
  const Operand& weights = factors.weights;
  const int64_t bits = bits_of(weights.type);
  const bool along_k = factors.runs_along_k();
  const auto starts_bytes = [&](int64_t stride) { return stride * bits % 8 == 0; };
  // All lines, of all matrices, must start a byte.
  Dims others = weights.strides;
  others.from_end(along_k ? 1 : 0) = 0;
  if (factors.sums != fuseprim_f32 || (!along_k && weights.strides.back() != 1) ||
      !std::ranges::all_of(others, starts_bytes) || (along_k && bits > 8 && weights.scales))
    return false;
  const WideningKernel kernel = kernel_of(factors);
  if (kernel.multiply == nullptr || (along_k ? factors.k : factors.n) < kernel.unit) return false;
  return along_k ? run_of(factors) % kernel.unit == 0 : run_of(factors) >= kGroup / 2;
}

std::unique_ptr<const BlockProduct> plan_registers(const Factors& factors, TileShape block) {
  return std::make_unique<RegisterProduct>(factors, block);
}

}  // namespace fuseprim::impl::cpu::widening
