#include <cstring>
#include <numeric>

#include "common/problems/transposition.hpp"
#include "cpu/onednn/onednn.hpp"
#include "cpu/runtime/indexing.hpp"
#include "cpu/widening/methods.hpp"
#include "cpu/widening/scaled_src.hpp"

namespace fuseprim::impl::cpu::widening {
namespace {

bool has_words(const Factors& factors) {
  return factors.runs_along_k() && bits_of(factors.weights.type) == 4;
}

int64_t run_of(const Factors& factors) { return run_in(group_of(factors.weights, 1)); }

// Whether the kernel can apply the weights' parameters to the sums of runs.
bool has_long_runs(const Factors& factors) {
  const int64_t run = run_of(factors);
  if (!factors.runs_along_k()) return run >= kGroup / 2;
  return run % (has_words(factors) ? kWordElements : widening_along_k(factors.weights.type).unit) == 0;
}

WideningKernel kernel_of(const Factors& factors) {
  if (takes_pairs(factors)) return widening_pairs_along_k();
  if (factors.runs_along_k()) return widening_along_k(factors.weights.type);
  return (scales_src(factors) ? widening_along_n_with_copies : widening_along_n)(factors.weights.type);
}

// What the kernel's part of the weights' dense axis must be a multiple of.
int64_t least_unit(const Factors& factors) {
  return has_words(factors) && !scales_src(factors) ? kWordElements : kernel_of(factors).unit;
}

// What is left for the kernel.
Factors in_kernel(Factors factors) {
  if (scales_src(factors)) factors.weights = {static_cast<const View&>(factors.weights)};
  return factors;
}

// The scales or the zero points of a piece of the weights, as the kernel takes them.
class StagedParameter {
 public:
  StagedParameter(const Factors& factors, const std::optional<View>& view, TileShape piece,
                  ScratchpadLayout& workspace)
      : runs_along_k_(factors.runs_along_k()), run_(run_of(factors)) {
    if (!view) return;
    const bool moves = view->strides.from_end(1) != 0;
    const int64_t runs = moves ? ceil_div(piece.rows, run_) : 1;
    if (runs_along_k_) {
      given_ = {nullptr, moves ? 1 : 0, view->strides.back() != 0 ? runs : 0};
      reader_.emplace(transposed(factors.weights), transposed(*view), TileShape{1, run_},
                      TileShape{piece.columns, runs}, fuseprim_f32, runs);
    } else {
      given_ = {nullptr, moves ? piece.columns : 0, 1};
      reader_.emplace(factors.weights, *view, TileShape{run_, 1}, TileShape{runs, piece.columns},
                      fuseprim_f32, piece.columns);
    }
    offset_ = workspace.reserve((runs * piece.columns + kGroup) * size_of(fuseprim_f32));
  }

  WideningProduct::Parameter read(const Origin& origin, const Region& piece, const Region& next,
                                  char* workspace) const {
    if (!reader_) return given_;
    reader_->run(origin, steps_in(piece), workspace + offset_);
    return {reinterpret_cast<const float*>(workspace + offset_), given_.run_step, given_.column_step,
            reader_->footprint(origin, steps_in(next))};
  }

 private:
  Region steps_in(Region piece) const {
    piece.shape = {given_.run_step != 0 ? ceil_div(piece.shape.rows, run_) : 1,
                   given_.column_step != 0 ? piece.shape.columns : 1};
    return runs_along_k_ ? piece.transposed() : piece;
  }

  bool runs_along_k_;
  int64_t run_;
  WideningProduct::Parameter given_{};
  std::optional<ParameterReader> reader_;
  int64_t offset_ = 0;
};

// Goes along K with a copy of src in f32, and gives the kernel one piece of the weights after the other.
// Panels take the ragged end of the weights' dense axis.
class RegisterProduct final : public BlockProduct {
 public:
  RegisterProduct(const Factors& factors, TileShape block)
      : factors_(in_kernel(factors)),
        kernel_(kernel_of(factors)),
        run_(run_of(factors_)),
        pitch_(sums_pitch(block)),
        whole_k_(factors.runs_along_k() ? factors.k - factors.k % least_unit(factors) : factors.k),
        depth_(even_piece(whole_k_, deepest(block.rows),
                          has_words(factors) ? std::lcm(run_, kernel_.unit) : run_)),
        runs_(ceil_div(depth_, run_)),
        src_pitch_(round_up(depth_, has_words(factors) ? kernel_.unit : kGroup) + kGroup),
        piece_(piece_for(factors, block.rows)),
        src_(factors.src, {block.rows, depth_}, fuseprim_f32, src_pitch_),
        src_offset_(workspace_.reserve(block.rows * src_pitch_ * size_of(fuseprim_f32))),
        reader_offset_(workspace_.reserve(src_.workspace_bytes())),
        src_sums_offset_(workspace_.reserve(block.rows * runs_ * size_of(fuseprim_f32))),
        scales_(factors_, factors_.weights.scales, piece_, workspace_),
        zero_points_(factors_, factors_.weights.zero_point, piece_, workspace_) {
    if (scales_src(factors)) scaled_src_.emplace(factors.weights, block, piece_, workspace_);
    if ((factors.runs_along_k() ? factors.k : factors.n) % least_unit(factors) != 0)
      rest_.emplace(factors, block, pitch_);
  }

  std::string description() const override {
    return text("weights widened in registers, along ", factors_.runs_along_k() ? "K" : "N",
                scaled_src_ ? ", with their scales on src" : "");
  }
  int64_t workspace_bytes() const override {
    return std::max(workspace_.size(), rest_ ? rest_->workspace_bytes() : 0);
  }

  void run(const Block& block, char* workspace, char* sums) const override {
    const auto [row, column, shape] = block.region;
    const int64_t unit = factors_.runs_along_k() ? 1 : kernel_.unit;
    const int64_t whole_columns = shape.columns / unit * unit;
    std::memset(sums, 0, shape.rows * pitch_ * sizeof(float));
    if (scaled_src_) scaled_src_->start(block, workspace);
    auto* const src = reinterpret_cast<float*>(workspace + src_offset_);
    for (int64_t first = 0; whole_columns != 0 && first < whole_k_; first += depth_) {
      const int64_t depth = std::min(depth_, whole_k_ - first);
      read_src(block.src, {row, first, {shape.rows, depth}}, workspace);
      for (int64_t down = 0; down < depth; down += piece_.rows) {
        for (int64_t across = 0; across < whole_columns;) {
          TileShape part{std::min(piece_.rows, depth - down),
                         std::min(piece_.columns, whole_columns - across)};
          // Inner products take one copy of src.
          if (scaled_src_ && factors_.runs_along_k())
            part.columns = std::min(part.columns, scaled_src_->columns_in_group(column + across));
          multiply(block, {first + down, column + across, part}, src + down, workspace,
                   reinterpret_cast<float*>(sums) + across);
          across += part.columns;
        }
      }
    }
    if (scaled_src_)
      scaled_src_->take_off_zero_points(block, whole_columns, reinterpret_cast<float*>(sums), pitch_,
                                        workspace);
    if (!rest_) return;
    if (whole_k_ != factors_.k) rest_->run_from(whole_k_, block, workspace, sums);
    if (whole_columns == shape.columns) return;
    rest_->run({block.src,
                block.weights,
                {row, column + whole_columns, {shape.rows, shape.columns - whole_columns}}},
               workspace, sums + whole_columns * sizeof(float));
  }

 private:
  static constexpr int64_t kStagedParameters = 32 * 1024;

  // The kernel's tile of src stays in the first-level cache, unless breaks in the weights cost more.
  int64_t deepest(int64_t rows) const {
    return factors_.runs_along_k() && rows <= kStreamedRows ? 32 * 1024 : 2048;
  }

  TileShape piece_for(const Factors& factors, int64_t rows) const {
    TileShape piece = piece_of_weights(rows);
    if (!scales_src(factors)) return piece;
    if (factors.runs_along_k()) return {piece.rows, std::min(piece.columns, group_of(factors.weights, 0))};
    // The copies of src stay in the first-level cache, if they can.
    const int64_t copies = rows * ScaledSrc::most_groups(factors.weights, piece.columns);
    piece.rows = std::min(piece.rows, round_up(ceil_div(4096, copies), 2 * kGroup));
    return piece;
  }

  TileShape piece_of_weights(int64_t rows) const {
    // A piece that the kernel reads several times must stay in the second-level cache, beside the next.
    constexpr int64_t kCachedBytes = 128 * 1024;
    const int64_t cached =
        rows <= kernel_.rows ? kOneGroup : 8 * kCachedBytes / bits_of(factors_.weights.type);
    if (factors_.runs_along_k())
      return {depth_,
              std::min(pitch_, round_up(std::min(kStagedParameters / runs_, cached / depth_), kGroup))};
    if (factors_.panel_stride) return {depth_, kPanelColumns};
    return {run_ % (2 * kGroup) == 0 && run_ * pitch_ > cached ? 2 * kGroup : run_, pitch_};
  }

  void read_src(const Matrix& src, const Region& region, char* workspace) const {
    const auto [rows, depth] = region.shape;
    src_.run(src, region, workspace + src_offset_, workspace + reader_offset_);
    for (int64_t row = 0; has_words(factors_) && !scaled_src_ && row < rows; ++row) {
      float* const values = reinterpret_cast<float*>(workspace + src_offset_) + row * src_pitch_;
      if (factors_.weights.zero_point) {
        float* const sums = reinterpret_cast<float*>(workspace + src_sums_offset_) + row * runs_;
        const int64_t whole = depth / run_;
        sum_.reset(sums, runs_);
        sum_.along_rows(values, run_, whole, run_, sums);
        if (depth % run_ != 0) sum_.along_rows(values + whole * run_, run_, 1, depth % run_, sums + whole);
      }
      std::fill(values + depth, values + round_up(depth, kernel_.unit), 0.0F);
      kernel_.reorder_a(values, depth);
    }
  }

  void multiply(const Block& block, const Region& piece, const float* src, char* workspace,
                float* sums) const {
    const Operand& weights = factors_.weights;
    const int64_t bits = bits_of(weights.type);
    const int64_t along_k = weights.strides.from_end(1);
    const int64_t along_n = weights.strides.back();
    const Origin origin = factors_.in_panel(block.weights, piece.column).elements;
    Region next = piece;
    if (factors_.runs_along_k() || factors_.panel_stride) {
      next.column += piece.shape.columns;
    } else {
      next.row += piece.shape.rows;
    }
    WideningProduct product{
        .type = weights.type,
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
        .scales = scales_.read(block.weights.scales, piece, next, workspace),
        .zero_points = zero_points_.read(block.weights.zero_points, piece, next, workspace),
        .a_sums = reinterpret_cast<const float*>(workspace + src_sums_offset_),
        .a_sums_row = runs_};
    if (scaled_src_) {
      float* const copy = scaled_src_->scale(block, piece, product, workspace);
      for (int64_t row = 0; has_words(factors_) && row < product.m; ++row)
        kernel_.reorder_a(copy + row * product.a_row, product.k);
    }
    kernel_.multiply(product);
  }

  Factors factors_;
  WideningKernel kernel_;
  int64_t run_;
  int64_t pitch_;
  int64_t whole_k_;
  int64_t depth_;
  int64_t runs_;  // in that
  int64_t src_pitch_;
  TileShape piece_;
  ValueReader src_;
  ScratchpadLayout workspace_;
  int64_t src_offset_;
  int64_t reader_offset_;
  int64_t src_sums_offset_;
  StagedParameter scales_;
  StagedParameter zero_points_;
  std::optional<ScaledSrc> scaled_src_;
  std::optional<PanelProduct> rest_;
  FoldKernels sum_ = fold_kernels(fuseprim_f32, Fold::sum);
};

}  // namespace

bool scales_src(const Factors& factors) {
  return !has_long_runs(factors) && group_of(factors.weights, 0) % kGroup == 0;
}

bool takes_pairs(const Factors& factors) {
  const Operand& src = factors.src;
  return has_words(factors) && !scales_src(factors) && src.type == fuseprim_bf16 && !src.scales &&
         onednn::has_dot_products(fuseprim_bf16);
}

bool takes_registers(const Factors& factors) {
  const Operand& weights = factors.weights;
  const int64_t bits = bits_of(weights.type);
  const bool along_k = factors.runs_along_k();
  const auto starts_bytes = [&](int64_t stride) { return stride * bits % 8 == 0; };
  // All lines, of all matrices, must start a byte.
  Dims others = weights.strides;
  others.from_end(along_k ? 1 : 0) = 0;
  if (factors.sums != fuseprim_f32 || (!along_k && weights.strides.back() != 1) ||
      !std::ranges::all_of(others, starts_bytes))
    return false;
  const WideningKernel kernel = kernel_of(factors);
  if (kernel.multiply == nullptr || (along_k ? factors.k : factors.n) < kernel.unit) return false;
  return has_long_runs(factors) || scales_src(factors);
}

std::unique_ptr<const BlockProduct> plan_registers(const Factors& factors, TileShape block) {
  return std::make_unique<RegisterProduct>(factors, block);
}

}  // namespace fuseprim::impl::cpu::widening
