#include "cpu/widening/block_product.hpp"

#include <numeric>

#include "cpu/amx/amx.hpp"
#include "cpu/widening/methods.hpp"

namespace fuseprim::impl::cpu::widening {

int64_t run_in(int64_t group) {
  constexpr int64_t kLongest = 256;
  return group <= kLongest ? group : std::gcd(group, kLongest);
}

int64_t rows_in_registers(const Factors& factors) {
  if (!takes_registers(factors)) return 0;
  // Panels are slow to take new scales for each of their rows.
  if (scales_src(factors)) return 64;
  // Writing panels costs about as much as 12 rows do in f32, and a transposition half as much again.
  const bool along_k = factors.runs_along_k();
  if (target() != Target::avx512) return along_k ? 20 : 12;
  // Inner products end with a sum across lanes for each result, and with a step for each group.
  const int64_t bits = bits_of(factors.weights.type);
  const bool has_short_groups = group_of(factors.weights, 1) <= 2 * kGroup;
  const bool is_slow = along_k && (factors.k < 512 || bits > 8 || (bits == 8 && has_short_groups));
  if (!takes_bf16_panels(factors)) return is_slow ? 24 : 64;
  if (amx() != nullptr) return 8;
  return has_short_groups && !is_slow ? 32 : 16;
}

TileShape largest_block(const Factors& factors, int64_t rows) {
  if (rows > rows_in_registers(factors)) return {1536 / size_of(factors.sums), 256};
  // Rows of the weights stream fastest when they are long.
  const bool has_long_rows = !factors.runs_along_k() && !factors.panel_stride;
  return {rows, has_long_rows ? (rows <= 4 ? 8192 : 2048) : 512};
}

TileShape block_unit(const Factors& factors) {
  return {takes_bf16_panels(factors) && amx() != nullptr ? Amx::kRows : kProductRows, kPanelColumns};
}

std::unique_ptr<const BlockProduct> plan_block_product(const Factors& factors, int64_t rows,
                                                       TileShape block) {
  if (rows <= rows_in_registers(factors)) return plan_registers(factors, block);
  if (takes_bf16_panels(factors)) return plan_bf16_panels(factors, block);
  return std::make_unique<PanelProduct>(factors, block, sums_pitch(block));
}

}  // namespace fuseprim::impl::cpu::widening
