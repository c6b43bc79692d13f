#include <cstring>

#include "cpu/runtime/indexing.hpp"
#include "cpu/widening/methods.hpp"

namespace fuseprim::impl::cpu::widening {

PanelFetcher::PanelFetcher(const Factors& factors, const ValueReader& weights, const Block& block,
                           Region panel, int64_t shares) {
  panel.column += kPanelColumns;
  if (panel.column >= block.region.column + block.region.shape.columns) {
    panel.row += panel.shape.rows;
    panel.column = block.region.column;
  }
  if (panel.row >= factors.k) return;
  panel.shape = {std::min(panel.shape.rows, factors.k - panel.row),
                 std::min(kPanelColumns, factors.n - panel.column)};
  std::ranges::transform(weights.footprints(factors.in_panel(block.weights, panel.column), panel),
                         fetchers_.begin(),
                         [&](const Footprint& footprint) { return Fetcher(footprint, shares); });
}

PanelProduct::PanelProduct(const Factors& factors, TileShape block, int64_t pitch)
    : factors_(factors),
      pitch_(pitch),
      depth_(even_piece(factors.k, 1024 / size_of(factors.sums), 2 * kGroup)),
      src_pitch_(depth_ + kGroup),
      src_(factors.src, {block.rows, depth_}, factors.sums, src_pitch_),
      weights_(factors.weights, {depth_, kPanelColumns}, factors.sums, kPanelColumns),
      kernel_(product_kernels(factors.sums).outer),
      src_offset_(workspace_.reserve(block.rows * src_pitch_ * size_of(factors.sums))),
      panel_offset_(workspace_.reserve(depth_ * kPanelColumns * size_of(factors.sums))),
      readers_offset_(workspace_.reserve(std::max(src_.workspace_bytes(), weights_.workspace_bytes()))) {}

std::string PanelProduct::description() const { return text("panels of ", factors_.sums); }

void PanelProduct::run_from(int64_t first_k, const Block& block, char* workspace, char* sums) const {
  const Region& region = block.region;
  const int64_t size = size_of(factors_.sums);
  char* const src = workspace + src_offset_;
  char* const panel = workspace + panel_offset_;
  Product product{.a_row = src_pitch_, .a_column = 1, .b = panel, .b_row = kPanelColumns, .c_row = pitch_};
  for (int64_t first = first_k; first < factors_.k; first += depth_) {
    product.k = std::min(depth_, factors_.k - first);
    product.accumulate = first != 0;
    src_.run(block.src, {region.row, first, {region.shape.rows, product.k}}, src,
             workspace + readers_offset_);
    for (int64_t column = 0; column < region.shape.columns; column += kPanelColumns) {
      product.n = std::min(kPanelColumns, region.shape.columns - column);
      const Region part{first, region.column + column, {product.k, product.n}};
      // Stale subnormals in the padding would slow the kernel down.
      if (product.n % kGroup != 0) std::memset(panel, 0, product.k * kPanelColumns * size);
      weights_.run(factors_.in_panel(block.weights, part.column), part, panel, workspace + readers_offset_);
      PanelFetcher next(factors_, weights_, block, part, ceil_div(region.shape.rows, kProductRows));
      for (int64_t row = 0; row < region.shape.rows; row += kProductRows) {
        next.fetch_share();
        product.a = src + row * src_pitch_ * size;
        product.c = sums + (row * pitch_ + column) * size;
        product.m = std::min(kProductRows, region.shape.rows - row);
        kernel_(product);
      }
    }
  }
}

}  // namespace fuseprim::impl::cpu::widening
