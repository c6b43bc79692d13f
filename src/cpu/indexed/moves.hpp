#pragma once

#include <cstring>

#include "cpu/expression/access.hpp"

// The loops that move blocks out of a table and into it.
namespace fuseprim::impl::cpu::indexed {

// Element (row, column) of `selected` belongs to that of `table`, moved on by its index times `step`.
struct IndexedBlock {
  Grid table;
  int64_t step;  // in bytes
  int64_t size;  // of the indexed axis
  Grid indices;
  Grid selected;
  TileShape shape;
  bool past_caches = false;  // for taking long rows; the caller must finish_streaming

  // These are for writing to the table. Where a row has one index, threads may share out the indices.
  int64_t padding = -1;
  int share = 0;
  int shares = 1;
};

using IndexedMove = void (*)(const IndexedBlock&);

IndexedMove taker(DataType type, DataType index_type);
// These two go through the block in row-major order.
IndexedMove putter(int element_size, DataType index_type);
// Null unless sums of the type are kept in the type itself.
IndexedMove adder(DataType type, DataType index_type);

// The view's last two axes.
inline Grid grid_of(const View& view, char* first) {
  const int size = unpacked_size_of(view.type);
  return {first, view.strides.from_end(1) * size, view.strides.back() * size};
}

template <class Index>
int64_t coordinate_at(const char* index, int64_t size) {
  const int64_t given = *reinterpret_cast<const Index*>(index);
  return given < 0 ? given + size : given;
}

// Steps are in bytes.
template <int kSize>
void copy_run(const char* from, int64_t from_step, char* to, int64_t to_step, int64_t count) {
  if (count > 4 && from_step == kSize && to_step == kSize) {
    std::memcpy(to, from, count * kSize);
  } else {
    for (int64_t each = 0; each < count; ++each)
      std::memcpy(to + each * to_step, from + each * from_step, kSize);
  }
}

// Calls `choose` with the size of an element as a constant.
template <class Choose>
auto for_size(int size, const Choose& choose) {
  switch (size) {
    case 1: return choose(std::integral_constant<int, 1>{});
    case 2: return choose(std::integral_constant<int, 2>{});
    case 4: return choose(std::integral_constant<int, 4>{});
    case 8: return choose(std::integral_constant<int, 8>{});
    default: return choose(std::integral_constant<int, 16>{});
  }
}

}  // namespace fuseprim::impl::cpu::indexed
