#include "cpu/widening/readers.hpp"

#include <cstring>

#include "common/domain.hpp"

namespace fuseprim::impl::cpu::widening {
namespace {

// Spreads values that each stand for a group over all the steps in it, in place.
template <class Word>
void spread(char* row, int64_t first, int64_t count, int64_t step, int64_t group) {
  auto* const words = reinterpret_cast<Word*>(row);
  const int64_t into_group = first % group;
  for (int64_t number = (into_group + (count - 1) * step) / group; number >= 0; --number) {
    const int64_t begin = number == 0 ? 0 : ceil_div(number * group - into_group, step);
    const Word value = words[number];
    std::fill(words + begin, words + count, value);
    count = begin;
  }
}

}  // namespace

Matrix matrix_at(const Operand& operand, Slots slots, const Dims& batch, const int64_t* rows) {
  const auto origin_of = [&](const View& view, bool is_parameter) {
    Origin origin{view.address(slots), 0, rows};
    for (int axis = 0; axis < batch.size(); ++axis)
      origin.element += batch[axis] / (is_parameter ? operand.group(axis) : 1) * view.strides[axis];
    return origin;
  };
  return {origin_of(operand, false), operand.zero_point ? origin_of(*operand.zero_point, true) : Origin{},
          operand.scales ? origin_of(*operand.scales, true) : Origin{}};
}

ElementReader::ElementReader(const View& view, TileShape largest, DataType type, int64_t pitch)
    : from_(view.type),
      to_(type),
      bits_(bits_of(view.type)),
      size_(size_of(type)),
      row_(view.strides.from_end(1)),
      column_(view.strides.back()),
      pitch_(pitch),
      mover_(mover(size_of(type))) {
  const bool has_lines = column_ == 1 || (row_ == 1 && column_ != 0 && from_ != to_);
  if (has_lines && (column_ == 1 ? row_ : column_) * bits_ % 8 == 0) widen_ = widen_kernel(from_, to_);
  if (bits_ != 4 && (widen_ != nullptr || from_ == to_)) return;
  // The first axis steps into a byte.
  map_.emplace(conversion({2, largest.rows, largest.columns},
                          {.slot = 0, .type = from_, .strides = {1, row_, column_}},
                          {.slot = 1, .type = to_, .strides = {0, pitch, 1}}));
}

void ElementReader::run(const Origin& origin, const Region& region, char* to) const {
  const int64_t first = origin.element + region.column * column_;
  if (origin.rows == nullptr) return read(origin.address, first + region.row * row_, region.shape, to);
  for (int64_t row = 0; row < region.shape.rows; ++row, to += pitch_ * size_)
    read(origin.address, first + origin.rows[region.row + row] * row_, {1, region.shape.columns}, to);
}

Footprint ElementReader::footprint(const Origin& origin, const Region& region) const {
  if (row_ != 1 && column_ != 1) return {};
  const auto [lines, length] = column_ == 1 ? region.shape : region.transposed().shape;
  const int64_t pitch = column_ == 1 ? row_ : column_;
  const char* const data =
      origin.address + (origin.element + region.row * row_ + region.column * column_) * bits_ / 8;
  if (pitch == length) return {data, bytes_of(from_, lines * length), 1};
  return {data, bytes_of(from_, length), lines, pitch * bits_ / 8};
}

void ElementReader::read(const char* address, int64_t first, TileShape shape, char* to) const {
  char* const start = const_cast<char*>(address) + (bits_ == 4 ? first >> 1 : first * (bits_ / 8));
  const int64_t half = bits_ == 4 ? first & 1 : 0;
  if (widen_ != nullptr && half == 0) return widen(start, shape, to);
  if (!map_)
    return mover_({start, row_ * size_, column_ * size_}, {to, pitch_ * size_, size_}, shape.rows,
                  shape.columns);

  void* const slots[] = {start, to};
  map_->run(slots, {half}, shape);
}

void ElementReader::widen(const char* first, TileShape shape, char* to) const {
  if (column_ == 1) {
    if (row_ == shape.columns && pitch_ == shape.columns) shape = {1, shape.count()};
    return widen_({from_, first, row_ * bits_ / 8, shape.rows, shape.columns}, to, pitch_);
  }
  // Columns are widened where they are dense, and then transposed.
  constexpr int64_t kElements = 4096;
  alignas(kCacheLine) char lines[kElements * sizeof(float)];
  const int64_t length = std::min<int64_t>(round_up(shape.rows, kGroup), kElements / kGroup);
  const int64_t count = kElements / length / kGroup * kGroup;
  for (int64_t column = 0; column < shape.columns; column += count) {
    for (int64_t row = 0; row < shape.rows; row += length) {
      const TileShape part{std::min(length, shape.rows - row), std::min(count, shape.columns - column)};
      widen_(
          {from_, first + (row + column * column_) * bits_ / 8, column_ * bits_ / 8, part.columns, part.rows},
          lines, length);
      mover_({lines, size_, length * size_}, {to + (row * pitch_ + column) * size_, pitch_ * size_, size_},
             part.rows, part.columns);
    }
  }
}

int64_t group_of(const Operand& operand, const std::optional<View>& parameter, int back) {
  if (!parameter || parameter->strides.from_end(back) == 0) return kOneGroup;
  return operand.group(operand.strides.size() - 1 - back);
}

ParameterReader::ParameterReader(const Operand& operand, const View& parameter, TileShape steps,
                                 TileShape largest, DataType type, int64_t pitch)
    : groups_{group_of(operand, parameter, 1), group_of(operand, parameter, 0)},
      steps_(steps),
      size_(size_of(type)),
      pitch_(pitch),
      values_(parameter, largest, type, pitch) {}

void ParameterReader::run(const Origin& origin, const Region& region, char* to) const {
  if (origin.rows == nullptr || groups_.rows == kOneGroup) return read(origin, region, to);
  for (int64_t row = 0; row < region.shape.rows; ++row, to += pitch_ * size_)
    read(origin, {origin.rows[region.row + row], region.column, {1, region.shape.columns}}, to);
}

Region ParameterReader::groups_in(const Region& region) const {
  const auto count = [](int64_t first, int64_t steps, int64_t step, int64_t group) {
    return (first % group + (steps - 1) * step) / group + 1;
  };
  return {region.row / groups_.rows,
          region.column / groups_.columns,
          {count(region.row, region.shape.rows, steps_.rows, groups_.rows),
           count(region.column, region.shape.columns, steps_.columns, groups_.columns)}};
}

void ParameterReader::read(const Origin& origin, const Region& region, char* to) const {
  const auto [rows, columns] = region.shape;
  const auto source_of = [&, into_group = region.row % groups_.rows](int64_t row) {
    return (into_group + row * steps_.rows) / groups_.rows;
  };
  const Region groups = groups_in(region);
  const TileShape distinct = groups.shape;
  values_.run({origin.address, origin.element}, groups, to);
  const int64_t row_bytes = pitch_ * size_;
  for (int64_t row = 0; distinct.columns != columns && row < distinct.rows; ++row) {
    (size_ == 4 ? spread<float> : spread<double>)(to + row * row_bytes, region.column, columns,
                                                  steps_.columns, groups_.columns);
  }
  for (int64_t row = rows - 1; source_of(row) != row; --row)
    std::memcpy(to + row * row_bytes, to + source_of(row) * row_bytes, columns * size_);
}

ValueReader::ValueReader(const Operand& operand, TileShape largest, DataType type, int64_t pitch)
    : pitch_(pitch),
      row_bytes_(pitch * size_of(type)),
      row_group_(group_of(operand, 1)),
      elements_(operand, largest, type, pitch),
      rescale_(rescale_kernel(type)) {
  const TileShape steps{row_group_, 1};
  const TileShape most{kGroupsAtOnce, largest.columns};
  if (operand.zero_point) zero_points_.emplace(operand, *operand.zero_point, steps, most, type, pitch);
  if (operand.scales) scales_.emplace(operand, *operand.scales, steps, most, type, pitch);
}

void ValueReader::run(const Matrix& matrix, const Region& region, char* to, char* workspace) const {
  elements_.run(matrix.elements, region, to);
  if (!zero_points_ && !scales_) return;
  // Rows that indices choose are in no groups of neighbours.
  const int64_t group = matrix.elements.rows != nullptr && row_group_ != kOneGroup ? 1 : row_group_;
  char* const scales = workspace + kGroupsAtOnce * row_bytes_;
  const int64_t end = region.row + region.shape.rows;
  for (int64_t row = region.row; row < end;) {
    const int64_t count = std::min(kGroupsAtOnce, (end - 1) / group - row / group + 1);
    const Region steps{row, region.column, {count, region.shape.columns}};
    if (zero_points_) zero_points_->run(matrix.zero_points, steps, workspace);
    if (scales_) scales_->run(matrix.scales, steps, scales);
    for (int64_t number = 0; number < count; ++number) {
      const int64_t rows = std::min(group - row % group, end - row);
      rescale_(to + (row - region.row) * row_bytes_, pitch_, rows, region.shape.columns,
               zero_points_ ? workspace + number * row_bytes_ : nullptr,
               scales_ ? scales + number * row_bytes_ : nullptr);
      row += rows;
    }
  }
}

std::array<Footprint, 3> ValueReader::footprints(const Matrix& matrix, const Region& region) const {
  const Region steps{
      region.row, region.column, {ceil_div(region.shape.rows, row_group_), region.shape.columns}};
  return {elements_.footprint(matrix.elements, region),
          zero_points_ ? zero_points_->footprint(matrix.zero_points, steps) : Footprint{},
          scales_ ? scales_->footprint(matrix.scales, steps) : Footprint{}};
}

}  // namespace fuseprim::impl::cpu::widening
