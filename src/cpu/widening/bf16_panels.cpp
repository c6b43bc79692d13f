#include <cstring>
#include <numeric>

#include "common/problems/transposition.hpp"
#include "cpu/amx/amx.hpp"
#include "cpu/kernels/grouping.hpp"
#include "cpu/onednn/onednn.hpp"
#include "cpu/runtime/indexing.hpp"
#include "cpu/widening/methods.hpp"

namespace fuseprim::impl::cpu::widening {
namespace {

constexpr int64_t kDeepest = 512;
// Their products stay in the first-level cache until they are scaled.
constexpr int64_t kStripRows = 48;
constexpr int64_t kHalf = sizeof(uint16_t);

// Of K, with one scale and zero point on each side. kOneGroup if that holds for all of it.
int64_t run_of(const Factors& factors) {
  const int64_t src = group_of(factors.src, 0);
  const int64_t weights = group_of(factors.weights, 1);
  if (src == kOneGroup && weights == kOneGroup) return kOneGroup;
  return run_in(src == kOneGroup ? weights : weights == kOneGroup ? src : std::gcd(src, weights));
}

// bf16 holds the elements of both operands as they are, so nothing is rounded before the products.
class Bf16Panels final : public BlockProduct {
 public:
  Bf16Panels(const Factors& factors, TileShape block)
      : factors_(factors),
        pitch_(sums_pitch(block)),
        run_(std::min(run_of(factors), even_piece(factors.k, kDeepest, Amx::kDepth))),
        depth_(even_piece(factors.k, kDeepest / run_ * run_, run_)),
        runs_(depth_ / run_),
        src_pitch_(depth_ + Amx::kDepth),
        rows_(round_up(block.rows, Amx::kRows)),
        src_(factors.src, {block.rows, depth_}, fuseprim_bf16, src_pitch_),
        upcoming_(factors.weights, {depth_, kPanelColumns}, fuseprim_f32, kPanelColumns) {
    const Operand& weights = factors.weights;
    if (factors.runs_along_k() && weights.type != fuseprim_bf16) {
      lines_.emplace(transposed(weights), TileShape{kGroup, depth_}, fuseprim_bf16, src_pitch_);
    } else if (weights.type != fuseprim_bf16) {
      lines_.emplace(weights, TileShape{Amx::kDepth, kPanelColumns}, fuseprim_bf16, kPanelColumns);
    }
    const auto read_for_panel = [&](std::optional<ParameterReader>& reader, const std::optional<View>& view) {
      if (view)
        reader.emplace(weights, *view, TileShape{run_, 1}, TileShape{runs_, kPanelColumns}, fuseprim_f32,
                       kPanelColumns);
    };
    read_for_panel(zero_points_, weights.zero_point);
    read_for_panel(scales_, weights.scales);
    if (factors.src.scales) {
      src_scales_.emplace(factors.src, *factors.src.scales, TileShape{1, run_}, TileShape{block.rows, runs_},
                          fuseprim_f32, runs_);
    }
    src_offset_ = workspace_.reserve(rows_ * src_pitch_ * kHalf);
    panel_offset_ = workspace_.reserve(depth_ * kPanelColumns * kHalf);
    lines_offset_ = workspace_.reserve(std::max(kGroup * src_pitch_, Amx::kDepth * kPanelColumns) * kHalf);
    const auto floats = [&](int64_t count) { return workspace_.reserve(count * size_of(fuseprim_f32)); };
    products_offset_ = floats(kStripRows * kPanelColumns);
    zero_points_offset_ = floats(runs_ * kPanelColumns);
    scales_offset_ = floats(runs_ * kPanelColumns);
    src_scales_offset_ = floats(runs_ * rows_);
    row_sums_offset_ = floats(runs_ * rows_);
  }

  std::string description() const override {
    return tiles_ != nullptr ? "panels of bf16 on AMX" : "panels of bf16";
  }
  int64_t workspace_bytes() const override { return workspace_.size(); }

  void run(const Block& block, char* workspace, char* sums) const override {
    const AmxScope scope(tiles_);
    const Region& region = block.region;
    for (int64_t first = 0; first < factors_.k; first += depth_) {
      const int64_t depth = std::min(depth_, factors_.k - first);
      read_src(block.src, {region.row, first, {region.shape.rows, depth}}, workspace);
      for (int64_t column = 0; column < region.shape.columns; column += kPanelColumns) {
        const Region panel{
            first, region.column + column, {depth, std::min(kPanelColumns, region.shape.columns - column)}};
        read_panel(factors_.in_panel(block.weights, panel.column), panel, workspace);
        multiply(block, panel, workspace, reinterpret_cast<float*>(sums) + column);
      }
    }
  }

 private:
  static float* floats_at(char* workspace, int64_t offset) {
    return reinterpret_cast<float*>(workspace + offset);
  }

  void read_src(const Matrix& src, const Region& region, char* workspace) const {
    const auto [rows, depth] = region.shape;
    const int64_t runs = ceil_div(depth, run_);
    char* const values = workspace + src_offset_;
    src_.run(src.elements, region, values);
    for (int64_t row = 0; depth % Amx::kDepth != 0 && row < rows; ++row)
      std::memset(values + (row * src_pitch_ + depth) * kHalf, 0, Amx::kDepth * kHalf);
    if (src_scales_)
      src_scales_->run(src.scales, {region.row, region.column, {rows, runs}}, workspace + src_scales_offset_);
    for (int64_t run = 0; zero_points_ && run < runs; ++run) {
      float* const row_sums = floats_at(workspace, row_sums_offset_) + run * rows_;
      sum_.reset(row_sums, rows);
      sum_.along_rows(values + run * run_ * kHalf, src_pitch_, rows, std::min(run_, depth - run * run_),
                      row_sums);
    }
  }

  void read_panel(const Matrix& weights, const Region& region, char* workspace) const {
    const auto [depth, columns] = region.shape;
    char* const panel = workspace + panel_offset_;
    char* const lines = workspace + lines_offset_;
    const auto pair_rows = [&](const Grid& from, int64_t row, int64_t column, TileShape shape) {
      grouping_.group_rows(kHalf, from, shape.rows, shape.columns,
                           panel + (row * kPanelColumns + 2 * column) * kHalf, kPanelColumns);
    };
    if (depth % Amx::kDepth != 0) std::memset(panel, 0, round_up(depth, Amx::kDepth) * kPanelColumns * kHalf);
    if (!lines_) {
      const Dims& strides = factors_.weights.strides;
      const Grid all{const_cast<char*>(weights.elements.address) + weights.elements.element * kHalf,
                     strides.from_end(1) * kHalf, strides.back() * kHalf};
      pair_rows(all.from(region.row, region.column), 0, 0, region.shape);
    } else if (factors_.runs_along_k()) {
      for (int64_t column = 0; column < columns; column += kGroup) {
        const Region part{region.row, region.column + column, {depth, std::min(kGroup, columns - column)}};
        lines_->run(weights.elements, part.transposed(), lines);
        pair_rows({lines, kHalf, src_pitch_ * kHalf}, 0, column, part.shape);
      }
    } else {
      for (int64_t row = 0; row < depth; row += Amx::kDepth) {
        const Region part{region.row + row, region.column, {std::min(Amx::kDepth, depth - row), columns}};
        lines_->run(weights.elements, part, lines);
        pair_rows({lines, kPanelColumns * kHalf, kHalf}, row, 0, part.shape);
      }
    }
    const Region runs{region.row, region.column, {ceil_div(depth, run_), columns}};
    if (zero_points_) zero_points_->run(weights.zero_points, runs, workspace + zero_points_offset_);
    if (scales_) scales_->run(weights.scales, runs, workspace + scales_offset_);
  }

  void multiply(const Block& block, const Region& panel, char* workspace, float* sums) const {
    const int64_t rows = block.region.shape.rows;
    const auto [depth, columns] = panel.shape;
    const bool is_bare = !zero_points_ && !scales_ && !src_scales_;
    const auto given = [&](const std::optional<ParameterReader>& reader, int64_t offset, int64_t index) {
      return reader ? floats_at(workspace, offset) + index : nullptr;
    };
    float* const products = floats_at(workspace, products_offset_);
    PanelFetcher next(factors_, upcoming_, block, panel, ceil_div(rows, kStripRows) * ceil_div(depth, run_));
    for (int64_t row = 0; row < rows; row += kStripRows) {
      for (int64_t run = 0, first = 0; first < depth; ++run, first += run_) {
        next.fetch_share();
        const bool accumulates = panel.row + first != 0;
        const Product product{.a = workspace + src_offset_ + (row * src_pitch_ + first) * kHalf,
                              .a_row = src_pitch_,
                              .a_column = 2,
                              .b = workspace + panel_offset_ + first * kPanelColumns * kHalf,
                              .b_row = 2 * kPanelColumns,
                              .c = is_bare ? sums + row * pitch_ : products,
                              .c_row = is_bare ? pitch_ : kPanelColumns,
                              .m = std::min(kStripRows, rows - row),
                              .n = columns,
                              .k = std::min(run_, depth - first),
                              .accumulate = is_bare && accumulates};
        kernel_(product);
        if (is_bare) continue;
        add_run_({products, kPanelColumns, product.m, columns,
                  given(zero_points_, zero_points_offset_, run * kPanelColumns),
                  given(zero_points_, row_sums_offset_, run * rows_ + row),
                  given(scales_, scales_offset_, run * kPanelColumns),
                  given(src_scales_, src_scales_offset_, row * runs_ + run), runs_},
                 sums + row * pitch_, pitch_, accumulates);
      }
    }
  }

  Factors factors_;
  int64_t pitch_;
  int64_t run_;
  int64_t depth_;
  int64_t runs_;  // in that
  int64_t src_pitch_;
  int64_t rows_;
  ElementReader src_;
  ValueReader upcoming_;                // only tells where the weights lie
  std::optional<ElementReader> lines_;  // of the weights, along the axis on which they are dense
  std::optional<ParameterReader> zero_points_;
  std::optional<ParameterReader> scales_;
  std::optional<ParameterReader> src_scales_;
  const Amx* tiles_ = amx();
  Multiply kernel_ =
      tiles_ != nullptr ? tiles_->multiply : outer_kernel({fuseprim_bf16, fuseprim_bf16, fuseprim_f32});
  GroupingKernels grouping_ = grouping_kernels();
  FoldKernels sum_ = fold_kernels(fuseprim_bf16, Fold::sum);
  AddRun add_run_ = add_run_kernel();

  ScratchpadLayout workspace_;
  int64_t src_offset_;
  int64_t panel_offset_;
  int64_t lines_offset_;
  int64_t products_offset_;
  int64_t zero_points_offset_;
  int64_t scales_offset_;
  int64_t src_scales_offset_;
  int64_t row_sums_offset_;
};

}  // namespace

bool takes_bf16_panels(const Factors& factors) {
  const auto fits = [](DataType type) {
    return type == fuseprim_bf16 || (bits_of(type) <= 8 && type != fuseprim_e8m0);
  };
  return factors.sums == fuseprim_f32 && fits(factors.src.type) && fits(factors.weights.type) &&
         !factors.src.zero_point && (factors.is_quantized || !factors.weights.zero_point) &&
         run_of(factors) % Amx::kDepth == 0 && onednn::has_dot_products(fuseprim_bf16);
}

std::unique_ptr<const BlockProduct> plan_bf16_panels(const Factors& factors, TileShape block) {
  return std::make_unique<Bf16Panels>(factors, block);
}

}  // namespace fuseprim::impl::cpu::widening
