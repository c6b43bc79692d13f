#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/grouping.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/grouping.hpp"
#include "cpu/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kWordLanes = kLanes<uint32_t>;

// One row of words, from `rows` dense rows.
template <class T, class... Count>
HWY_INLINE Vector<uint32_t> interleaved(const char* from, int64_t pitch, int64_t rows, Count... count) {
  const Tag<uint32_t> d;
  const hn::Rebind<T, Tag<uint32_t>> stored;
  Vector<uint32_t> words = hn::Zero(d);
#pragma GCC unroll 4
  for (int row = 0; row < rows; ++row) {
    const auto* const line = reinterpret_cast<const T*>(from + row * pitch);
    hn::Vec<decltype(stored)> values;
    if constexpr (sizeof...(count) == 0) {
      values = hn::LoadU(stored, line);
    } else {
      values = load_first(stored, line, count...);
    }
    words = words | hn::ShiftLeftSame(hn::PromoteTo(d, values), row * 8 * sizeof(T));
  }
  return words;
}

template <class T>
void group_dense_rows(const Grid from, int64_t rows, int64_t columns, uint32_t* to, int64_t pitch) {
  constexpr int64_t kRows = 4 / sizeof(T);
  const Tag<uint32_t> d;
  for (int64_t row = 0; row < rows; row += kRows, to += pitch) {
    int64_t column = 0;
    for (; row + kRows <= rows && column + kWordLanes <= columns; column += kWordLanes)
      hn::StoreU(interleaved<T>(from.at(row, column), from.row, kRows), d, to + column);
    for (; column < columns; column += kWordLanes) {
      hn::StoreU(
          interleaved<T>(from.at(row, column), from.row, std::min(kRows, rows - row), columns - column), d,
          to + column);
    }
  }
}

void group_rows(int size, const Grid& from, int64_t rows, int64_t columns, char* to, int64_t pitch) {
  auto* const words = reinterpret_cast<uint32_t*>(to);
  if (from.column == size) {
    return size == 1 ? group_dense_rows<uint8_t>(from, rows, columns, words, pitch)
                     : group_dense_rows<uint16_t>(from, rows, columns, words, pitch);
  }
  const int64_t group = 4 / size;
  // Dense columns have their groups already.
  const int64_t whole = from.row == size ? rows / group : 0;
  if (whole != 0) mover(4)({from.data, 4, from.column}, {to, 4 * pitch, 4}, whole, columns);
  for (int64_t word = whole; word * group < rows; ++word) {
    std::fill_n(words + word * pitch, columns, 0);
    mover(size)(from.from(word * group, 0), {to + 4 * word * pitch, size, 4},
                std::min(group, rows - word * group), columns);
  }
}

void flip_signs(char* values, int64_t count) {
  const Tag<uint8_t> d;
  auto* const bytes = reinterpret_cast<uint8_t*>(values);
  for (int64_t index = 0; index < count; index += kLanes<uint8_t>)
    hn::StoreU(hn::LoadU(d, bytes + index) ^ hn::Set(d, 0x80), d, bytes + index);
}

template <bool kMultiplies>
void subtract(uint32_t* sums, int64_t pitch, std::span<const uint32_t> row_terms,
              std::span<const uint32_t> column_terms) {
  const Tag<uint32_t> d;
  const int64_t whole = std::ssize(column_terms) / kWordLanes * kWordLanes;
  const size_t ragged = column_terms.size() - whole;
  const auto last_terms = load_first(d, column_terms.data() + whole, ragged);
  for (const uint32_t row_term : row_terms) {
    const auto term = hn::Set(d, row_term);
    for (int64_t column = 0; column < whole; column += kWordLanes) {
      const auto terms = hn::LoadU(d, &column_terms[column]);
      hn::StoreU(hn::LoadU(d, sums + column) - (kMultiplies ? term * terms : term + terms), d, sums + column);
    }
    if (ragged != 0) {
      hn::StoreN(load_first(d, sums + whole, ragged) - (kMultiplies ? term * last_terms : term + last_terms),
                 d, sums + whole, ragged);
    }
    sums += pitch;
  }
}

GroupingKernels find_grouping() { return {&group_rows, &flip_signs, &subtract<false>, &subtract<true>}; }

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

GroupingKernels grouping_kernels() { return FUSEPRIM_FOR_TARGET(find_grouping)(); }

}  // namespace fuseprim::impl::cpu
#endif
