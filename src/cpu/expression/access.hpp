#pragma once

#include <vector>

#include "cpu/kernels/kernels.hpp"

namespace fuseprim::impl::cpu {

constexpr int64_t kTileBytes = 16 * 1024;

// Room for one tile. The odd size keeps neighbouring buffers out of the same cache sets.
struct alignas(kCacheLine) TileBuffer {
  char values[kTileBytes + 3 * kCacheLine];
  char repeated[2 * kGroup * 16];  // for a tile of one value
};

struct TileShape {
  int64_t rows;
  int64_t columns;

  int64_t count() const { return rows * columns; }
  bool operator==(const TileShape&) const = default;
};

// What a load or store passes through.
struct Staging {
  TileBuffer unconverted;
  TileBuffer untransposed;
  std::array<char, 2 * kTileBytes> unpacked;  // all the 4-bit elements from a tile's first to its last
};

// Moves tiles between one real tensor and dense registers. The view's axes after `row_axis` are its columns.
class TileAccess {
 public:
  // A null converter leaves the values as they are.
  TileAccess(const View& view, const Dims& dims, int row_axis, Converter converter, Domain domain);

  const View& view() const { return view_; }
  int size() const { return size_; }
  Grid grid(char* first) const { return {first, row_, column_}; }
  bool has_dense_rows() const { return column_ == size_ && column_offsets_.empty() && !has_nibbles(); }
  // They pass through a buffer, where each is a byte.
  bool has_nibbles() const { return unpacker_ != nullptr; }
  bool is_dense(TileShape shape) const {
    return has_dense_rows() && (shape.rows == 1 || row_ == shape.columns * size_);
  }
  // Rows lie closer together than columns.
  bool is_transposed() const;
  bool repeats_rows() const { return row_ == 0; }
  bool is_evenly_spaced() const { return column_offsets_.empty(); }
  Storage storage() const { return storage_; }
  bool suits_kernels(TileShape shape) const {
    return (converter_ == nullptr || storage_ != Storage::plain) && is_dense(shape);
  }
  // It also holds the registers' type.
  bool serves_as_register(TileShape shape) const { return converter_ == nullptr && is_dense(shape); }
  bool repeats_columns() const { return column_ == 0 && is_evenly_spaced(); }
  int64_t pitch() const { return row_; }

  // The result is in `values`, in `repeated`, or still in the tensor.
  Stream load(char* first, TileShape shape, char* values, char* repeated, Staging& staging) const;
  void store(Stream values, char* first, TileShape shape, bool past_caches, Staging& staging) const;
  // For a tensor of totals, which repeats along what they take in.
  void fold(const FoldKernels& folds, const void* values, char* first, TileShape shape,
            Staging& staging) const;
  // For the real parts of a complex tensor: stores both parts at once, if that is faster than each in turn.
  bool store_pairs(Stream real, Stream imaginary, char* first, TileShape shape) const;
  void copy_to(const TileAccess& target, char* first, char* target_first, TileShape shape) const {
    mover_(grid(first), target.grid(target_first), shape.rows, shape.columns);
  }
  // Fills a cache line or more with the one value of each row.
  Stream repeat(char* first, int64_t rows, char* lines, Staging& staging) const;
  void prefetch(char* first, TileShape shape) const;
  // For an index view: calls visit(numbers, values) for each stretch of a tile, with its place in a register.
  template <class Visit>
  void for_each_stretch(char* first, TileShape shape, char* values, const Visit& visit) const {
    if (is_dense(shape)) shape = {1, shape.count()};
    const int64_t length = is_evenly_spaced() ? shape.columns : run_;
    for (int64_t row = 0; row < shape.rows; ++row) {
      for (int64_t column = 0; column < shape.columns; column += length, values += length * register_size_) {
        const int64_t offset = row * row_ + (is_evenly_spaced() ? 0 : column_offsets_[column / run_]);
        visit(Progression{reinterpret_cast<int64_t>(first) + offset, column_, length}, values);
      }
    }
  }

 private:
  Grid dense_grid(char* first, TileShape shape) const { return {first, shape.columns * size_, size_}; }
  void gather(char* first, TileShape shape, char* dense, Staging& staging) const;
  bool shuffle(char* first, TileShape shape, char* dense) const;
  void unpack(char* first, TileShape shape, char* dense, Staging& staging) const;
  void gather_with(Mover move, char* first, TileShape shape, char* dense) const;
  void scatter(const Grid& from, char* first, TileShape shape, Staging& staging) const;
  bool has_distant_columns(TileShape shape) const;

  View view_;
  int size_;
  int register_size_;
  int64_t row_;  // strides in bytes
  int64_t column_;
  // Where no one stride steps through the columns: of each run of `run_` columns that one does.
  std::vector<int64_t> column_offsets_;
  int64_t run_;
  Converter converter_;
  Storage storage_;
  Mover mover_;
  Mover unpacker_;
  Mover packer_;
  Streamer streamer_ = streamer();
};

}  // namespace fuseprim::impl::cpu
