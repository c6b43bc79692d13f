#include "cpu/widening/scaled_src.hpp"

#include "common/problems/transposition.hpp"

namespace fuseprim::impl::cpu::widening {

ScaledSrc::ScaledSrc(const Operand& weights, TileShape block, TileShape piece, ScratchpadLayout& workspace)
    : group_(group_of(weights, 0)),
      pitch_((ceil_div(piece.rows, kGroup) | 1) * kGroup),
      groups_in_piece_(most_groups(weights, piece.columns)),
      groups_in_block_(most_groups(weights, block.columns)),
      scales_offset_(workspace.reserve(groups_in_piece_ * pitch_ * size_of(fuseprim_f32))),
      zero_points_offset_(workspace.reserve(groups_in_piece_ * pitch_ * size_of(fuseprim_f32))),
      copies_offset_(workspace.reserve(groups_in_piece_ * block.rows * pitch_ * size_of(fuseprim_f32))),
      starts_offset_(workspace.reserve(ceil_div(piece.columns, kGroup) * size_of(fuseprim_s64))),
      offsets_offset_(workspace.reserve(groups_in_block_ * block.rows * size_of(fuseprim_f32))) {
  const auto reader_of = [&](const View& view) {
    return ParameterReader(transposed(weights), transposed(view), {group_, 1}, {groups_in_piece_, piece.rows},
                           fuseprim_f32, pitch_);
  };
  if (weights.scales) scales_ = reader_of(*weights.scales);
  if (weights.zero_point) zero_points_ = reader_of(*weights.zero_point);
}

int64_t ScaledSrc::most_groups(const Operand& weights, int64_t columns) {
  const int64_t group = group_of(weights, 0);
  return group == kOneGroup ? 1 : ceil_div(columns - 1, group) + 1;
}

void ScaledSrc::start(const Block& block, char* workspace) const {
  std::fill_n(reinterpret_cast<float*>(workspace + offsets_offset_),
              groups_in_block_ * block.region.shape.rows, 0);
}

float* ScaledSrc::scale(const Block& block, const Region& piece, WideningProduct& product,
                        char* workspace) const {
  const int64_t first = piece.column / group_;
  const int64_t count = (piece.column + piece.shape.columns - 1) / group_ - first + 1;
  const auto read = [&](const std::optional<ParameterReader>& reader, const Origin& origin, char* to) {
    if (reader) reader->run(origin, {piece.column, piece.row, {count, piece.shape.rows}}, to);
    return reader ? reinterpret_cast<const float*>(to) : nullptr;
  };
  auto* const copies = reinterpret_cast<float*>(workspace + copies_offset_);
  copy_({.values = product.a,
         .row_pitch = product.a_row,
         .rows = product.m,
         .columns = product.k,
         .count = count,
         .scales = read(scales_, block.weights.scales, workspace + scales_offset_),
         .zero_points = read(zero_points_, block.weights.zero_points, workspace + zero_points_offset_),
         .copies = copies,
         .pitch = pitch_,
         .offsets = reinterpret_cast<float*>(workspace + offsets_offset_) +
                    (first - block.region.column / group_) * product.m});

  auto* const starts = reinterpret_cast<int64_t*>(workspace + starts_offset_);
  for (int64_t column = 0, start = 0, end = columns_in_group(piece.column); column < product.n;
       column += kGroup) {
    if (column == end) {
      start += product.m * pitch_;
      end += group_;
    }
    starts[column / kGroup] = start;
  }
  product.a = copies;
  product.a_row = pitch_;
  product.a_copies = starts;
  return copies;
}

void ScaledSrc::take_off_zero_points(const Block& block, int64_t columns, float* sums, int64_t pitch,
                                     const char* workspace) const {
  const auto* offset = reinterpret_cast<const float*>(workspace + offsets_offset_);
  for (int64_t first = 0, end = 0; zero_points_ && first < columns; first = end) {
    end = std::min(first + columns_in_group(block.region.column + first), columns);
    for (int64_t row = 0; row < block.region.shape.rows; ++row) {
      float* const line = sums + row * pitch;
      std::transform(line + first, line + end, line + first,
                     [value = *offset++](float sum) { return sum - value; });
    }
  }
}

}  // namespace fuseprim::impl::cpu::widening
