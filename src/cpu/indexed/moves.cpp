#include "cpu/indexed/moves.hpp"

#include "cpu/kernels/nibble.hpp"

namespace fuseprim::impl::cpu::indexed {
namespace {

template <int kSize>
struct Take {
  static constexpr int64_t kBytes = kSize;
  static constexpr bool kWritesTable = false;
  static void element(char* table, char* selected) { std::memcpy(selected, table, kSize); }
  static void row(char* table, char* selected, const IndexedBlock& block) {
    if (block.past_caches) return streamer()({table}, {selected}, 1, block.shape.columns * kSize);
    copy_run<kSize>(table, block.table.column, selected, block.selected.column, block.shape.columns);
  }
};

struct TakeNibbles {
  static constexpr int64_t kBytes = 1;
  static constexpr bool kWritesTable = false;
  static void element(char* table, char* selected) { Nibble(selected).set(Nibble(table).get()); }
  static void row(char* table, char* selected, const IndexedBlock& block) {
    const Nibble from(table);
    const Nibble to(selected);
    const bool are_pairs =
        block.table.column == 1 && block.selected.column == 1 && !from.is_high() && !to.is_high();
    const int64_t pairs = are_pairs ? block.shape.columns / 2 : 0;
    std::memcpy(to.byte(), from.byte(), pairs);
    for (int64_t each = 2 * pairs; each < block.shape.columns; ++each)
      element(table + each * block.table.column, selected + each * block.selected.column);
  }
};

template <int kSize>
struct Put {
  static constexpr int64_t kBytes = kSize;
  static constexpr bool kWritesTable = true;
  static void element(char* table, char* selected) { std::memcpy(table, selected, kSize); }
  static void row(char* table, char* selected, const IndexedBlock& block) {
    copy_run<kSize>(selected, block.selected.column, table, block.table.column, block.shape.columns);
  }
};

template <class T>
struct Add {
  static constexpr int64_t kBytes = sizeof(T);
  static constexpr bool kWritesTable = true;
  static void element(char* table, char* selected) {
    *reinterpret_cast<T*>(table) += *reinterpret_cast<const T*>(selected);
  }
  static void row(char* table, char* selected, const IndexedBlock& block) {
    const int64_t columns = block.shape.columns;
    if (block.table.column == sizeof(T) && block.selected.column == sizeof(T)) {
      for (int64_t each = 0; each < columns; ++each)
        element(table + each * sizeof(T), selected + each * sizeof(T));
    } else {
      for (int64_t each = 0; each < columns; ++each)
        element(table + each * block.table.column, selected + each * block.selected.column);
    }
  }
};

template <class Move, class Index>
void move_rows(const IndexedBlock& block) {
  // The processor cannot foresee the next row, but follows one after its first lines.
  constexpr int64_t kFetchedBytes = 8 * kCacheLine;
  const int64_t fetched = std::clamp<int64_t>(block.table.column * block.shape.columns, 1, kFetchedBytes);
  const int64_t ahead = std::min<int64_t>(2 * kFetchedBytes / fetched, 16);
  const auto index_of = [&](int64_t row) {
    return coordinate_at<Index>(block.indices.at(row, 0), block.size);
  };
  const auto is_taken = [&](int64_t index) {
    return !Move::kWritesTable ||
           (index != block.padding && (block.shares == 1 || index % block.shares == block.share));
  };
  for (int64_t row = 0; row < block.shape.rows; ++row) {
    if (row + ahead < block.shape.rows && is_taken(index_of(row + ahead))) {
      const char* next = block.table.at(row + ahead, 0) + index_of(row + ahead) * block.step;
      for (int64_t byte = 0; byte < fetched; byte += kCacheLine) __builtin_prefetch(next + byte);
    }
    const int64_t index = index_of(row);
    if (is_taken(index))
      Move::row(block.table.at(row, 0) + index * block.step, block.selected.at(row, 0), block);
  }
}

// Along the last axis of dense tensors. Constant steps halve the instructions.
template <class Move, class Index>
void move_within_rows(const IndexedBlock& block) {
  constexpr int64_t kLine = kCacheLine / Move::kBytes;
  const int64_t size = block.size;
  for (int64_t row = 0; row < block.shape.rows; ++row) {
    char* const table = block.table.at(row, 0);
    char* const selected = block.selected.at(row, 0);
    const char* const indices = block.indices.at(row, 0);
    const auto move = [&](int64_t column) {
      const int64_t index = coordinate_at<Index>(indices + column * sizeof(Index), size);
      Move::element(table + index * Move::kBytes, selected + column * Move::kBytes);
    };
    int64_t column = 0;
    for (; column + kLine <= block.shape.columns; column += kLine) {
      // The processor sees no pattern in a row's accesses, so the next row is fetched here.
      if (column < size) __builtin_prefetch(table + block.table.row + column * Move::kBytes);
#pragma GCC unroll 8
      for (int64_t each = 0; each < kLine; ++each) move(column + each);
    }
    for (; column < block.shape.columns; ++column) move(column);
  }
}

template <class Move, class Index>
void move_block(const IndexedBlock& given) {
  // A copy, which no store through a char can change.
  const IndexedBlock block = given;
  if (block.indices.column == 0) return move_rows<Move, Index>(block);
  if (block.indices.column == sizeof(Index) && block.table.column == 0 && block.step == Move::kBytes &&
      block.selected.column == Move::kBytes && block.padding < 0)
    return move_within_rows<Move, Index>(block);
  for (int64_t row = 0; row < block.shape.rows; ++row) {
#pragma GCC unroll 4
    for (int64_t column = 0; column < block.shape.columns; ++column) {
      const int64_t index = coordinate_at<Index>(block.indices.at(row, column), block.size);
      if (!Move::kWritesTable || index != block.padding)
        Move::element(block.table.at(row, column) + index * block.step, block.selected.at(row, column));
    }
  }
}

template <class Move>
IndexedMove with_indices(DataType type) {
  return type == fuseprim_s32 ? &move_block<Move, int32_t> : &move_block<Move, int64_t>;
}

}  // namespace

IndexedMove taker(DataType type, DataType index_type) {
  if (is_nibble(type)) return with_indices<TakeNibbles>(index_type);
  return for_size(size_of(type), [&](auto size) { return with_indices<Take<size>>(index_type); });
}

IndexedMove putter(int element_size, DataType index_type) {
  return for_size(element_size, [&](auto size) { return with_indices<Put<size>>(index_type); });
}

IndexedMove adder(DataType type, DataType index_type) {
  switch (type) {
    case fuseprim_f32: return with_indices<Add<float>>(index_type);
    case fuseprim_f64: return with_indices<Add<double>>(index_type);
    case fuseprim_s64: return with_indices<Add<uint64_t>>(index_type);
    default: return nullptr;
  }
}

}  // namespace fuseprim::impl::cpu::indexed
