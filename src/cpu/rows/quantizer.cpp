#include "cpu/rows/quantizer.hpp"

#include <bit>
#include <cmath>

#include "common/problems/nibbles.hpp"
#include "cpu/kernels/nibble.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {
namespace {

// Of the two maps.
enum Slot : uint8_t { kValues, kOwnScales, kOwnZeroPoints, kScales, kZeroPoints, kTarget, kSlots };

template <class T>
T rounded_scale(T quotient, const ScaleRule& rule) {
  if (!std::isfinite(quotient)) return std::numeric_limits<T>::quiet_NaN();
  const auto least = static_cast<float>(rule.least_scale);
  const auto scale = static_cast<float>(std::clamp<T>(quotient, least, static_cast<T>(rule.largest_scale)));
  if (scale < static_cast<float>(rule.least_normal_scale)) return std::ceil(scale / least) * least;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(scale) + rule.spare_bits) & ~rule.spare_bits);
}

// Whether the target is dense along an axis of which a tile has few elements or none. Each then touches a
// cache line of its own, and a second pass that transposes is much faster.
bool scatters(const RowsTiling& tiling, const Quantizer& quantizer) {
  if (!quantizer.target || tiling.cells_are_columns) return false;
  const Dims& strides = quantizer.target->strides;
  const bool stores_runs =
      quantizer.group_size() == 1 && tiling.block_cells >= kGroup && std::abs(strides.from_end(1)) == 1;
  return !stores_runs && std::abs(strides.back()) >= kCacheLine &&
         std::ranges::any_of(strides, [](int64_t stride) { return std::abs(stride) == 1; });
}

}  // namespace

bool TileQuantizer::suits(const RowsTiling& tiling, const Quantizer& quantizer) {
  const Dims& dims = tiling.problem.epilogue.dims;
  const int64_t group = quantizer.group_size();
  const int64_t columns = tiling.shape_of(tiling.block_cells, tiling.tile_values).columns;
  const bool has_whole_blocks =
      group == 1 ? tiling.tiles.product() == 1
                 : !tiling.cells_are_columns && columns % group == 0 && dims.back() % group == 0;
  const bool has_whole_bytes =
      !quantizer.target || !is_nibble(quantizer.type) ||
      (has_paired_nibbles(*quantizer.target) && columns % 2 == 0 && dims.back() % 2 == 0);
  return has_whole_blocks && has_whole_bytes && !scatters(tiling, quantizer);
}

TileQuantizer::TileQuantizer(const RowsTiling& tiling, const Quantizer& quantizer)
    : quantizer_(quantizer),
      rule_(quantizer_.rule()),
      group_(quantizer_.group_size()),
      blocks_are_columns_(tiling.cells_are_columns),
      tile_pitch_(tiling.shape_of(tiling.block_cells, tiling.tile_values).columns),
      most_blocks_(group_ == 1 ? tiling.block_cells : tiling.tile_values / group_) {
  const Domain domain = tiling.problem.epilogue.domain;
  const DataType type = type_of(domain);
  lowest_ = fold_kernels(type, Fold::min);
  highest_ = fold_kernels(type, quantizer_.zero_points ? Fold::max : Fold::max_magnitude);

  const int block_axis = group_ == 1 ? tiling.cell_axis : tiling.value_axis;
  const auto in_line = [&](Slot slot, const View& view) {
    return View{slot, 0, view.type, {0, view.strides[block_axis]}};
  };
  Map parameters({1, most_blocks_}, in_line(kScales, quantizer_.scales), domain);
  parameters.t() = parameters.load({kOwnScales, 0, type, {0, 1}});
  if (const std::optional<View>& zero_points = quantizer_.zero_points) {
    parameters.store(parameters.load({kOwnZeroPoints, 0, type, {0, 1}}), in_line(kZeroPoints, *zero_points));
    narrow_ = store_converter(domain, zero_points->type);
    widen_ = load_converter(zero_points->type, domain);
  }
  parameters_.emplace(parameters);
  if (!quantizer_.target) return;

  const Dims& strides = quantizer_.target->strides;
  const TileShape shape =
      group_ == 1 ? tiling.shape_of(tiling.block_cells, tiling.tile_values) : TileShape{most_blocks_, group_};
  const int64_t pitch = group_ == 1 ? strides.from_end(1) : group_ * strides.back();
  const Dims by_block = blocks_are_columns_ ? Dims{0, 1} : Dims{1, 0};
  Map elements({shape.rows, shape.columns}, {kTarget, 0, quantizer_.type, {pitch, strides.back()}}, domain);
  elements.t() = elements.load({kValues, 0, type, {shape.columns, 1}});
  elements.append(fuseprim_binary_div, elements.load({kOwnScales, 0, type, by_block}));
  if (quantizer_.zero_points)
    elements.append(fuseprim_binary_add, elements.load({kOwnZeroPoints, 0, type, by_block}));
  elements_.emplace(elements);
}

template <class T>
void TileQuantizer::run_blocks(Slots slots, const Dims& origin, TileShape shape, const T* values,
                               T* own) const {
  const int64_t count = blocks_are_columns_ ? shape.columns : shape.rows;
  const auto fold = [&](const FoldKernels& kernels, T* totals) {
    std::fill_n(totals, count, 0);
    const auto accumulate = blocks_are_columns_ ? kernels.down_columns : kernels.along_rows;
    accumulate(values, group_ == 1 ? tile_pitch_ : group_, shape.rows, shape.columns, totals);
  };
  T* const scales = own;
  T* const zero_points = own + most_blocks_;
  const auto reach = static_cast<T>(rule_.reach);
  Dims first_block = origin;
  first_block.back() /= group_;
  void* ends[kSlots] = {const_cast<T*>(values), scales, zero_points,
                        address_at(quantizer_.scales, slots, first_block)};
  fold(highest_, scales);
  if (quantizer_.zero_points) {
    fold(lowest_, zero_points);
    for (int64_t block = 0; block < count; ++block) {
      const T below = -zero_points[block];
      scales[block] = rounded_scale((below / 2 + scales[block] / 2) / reach, rule_);
      zero_points[block] =
          std::min(below / scales[block] + static_cast<T>(rule_.lowest), static_cast<T>(rule_.highest));
    }
    if (narrow_ != nullptr) {
      narrow_(zero_points, own + 2 * most_blocks_, count);
      widen_(own + 2 * most_blocks_, zero_points, count);
    }
    ends[kZeroPoints] = address_at(*quantizer_.zero_points, slots, first_block);
  } else {
    for (int64_t block = 0; block < count; ++block)
      scales[block] = rounded_scale(scales[block] / reach, rule_);
  }
  if (parameters_) parameters_->run(ends, kOrigin, {1, count});
  if (!quantizer_.target || !elements_) return;
  char* const target = tile_address(*quantizer_.target, slots[quantizer_.target->slot], origin);
  ends[kTarget] = is_nibble(quantizer_.type) ? static_cast<void*>(Nibble(target).byte()) : target;
  elements_->run(ends, kOrigin, shape);
}

template <class T>
void TileQuantizer::run(Slots slots, const Dims& origin, TileShape shape, const T* values, T* own) const {
  if (group_ == 1) return run_blocks(slots, origin, shape, values, own);
  Dims line = origin;
  for (int64_t row = 0; row < shape.rows; ++row, ++line.from_end(1))
    run_blocks(slots, line, {shape.columns / group_, group_}, values + row * tile_pitch_, own);
}

template void TileQuantizer::run(Slots, const Dims&, TileShape, const float*, float*) const;
template void TileQuantizer::run(Slots, const Dims&, TileShape, const double*, double*) const;

}  // namespace fuseprim::impl::cpu
