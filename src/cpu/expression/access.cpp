#include "cpu/expression/access.hpp"

#include <cstdlib>

#include "cpu/kernels/nibble.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {

TileAccess::TileAccess(const View& view, const Dims& dims, int row_axis, Converter converter, Domain domain)
    : view_(view),
      size_(unpacked_size_of(view.type)),
      register_size_(converter == nullptr ? size_ : size_of(type_of(domain))),
      row_(view.strides[row_axis] * size_),
      column_(view.strides.back() * size_),
      run_(dims.back()),
      converter_(converter),
      storage_(converter == nullptr ? Storage::plain : storage_of(view.type, domain)),
      mover_(mover(size_)),
      unpacker_(is_nibble(view.type) ? nibble_unpacker() : nullptr),
      packer_(is_nibble(view.type) ? nibble_packer() : nullptr) {
  const Dims columns(dims.begin() + row_axis + 1, dims.end());
  const Dims strides(view.strides.begin() + row_axis + 1, view.strides.end());
  bool is_even = true;
  for (int axis = 1; axis < columns.size(); ++axis)
    is_even = is_even && strides[axis - 1] == strides[axis] * columns[axis];
  // Any stride describes one column, and this one makes a dense column a dense tile.
  if (columns.product() == 1 && row_ != 0) column_ = size_;
  if (is_even) return;
  for (int64_t column = 0; column < columns.product(); column += run_) {
    column_offsets_.push_back(offset_at(index_at(column, columns), strides) * size_);
  }
}

bool TileAccess::is_transposed() const {
  return row_ != 0 && std::abs(row_) < std::abs(column_) && is_evenly_spaced();
}

// Lines that lie a round number apart compete for the same cache sets, so they are copied whole before they
// are transposed.
bool TileAccess::has_distant_columns(TileShape shape) const {
  return row_ == size_ && column_ != 0 && column_ % (8 * kCacheLine) == 0 && shape.rows * size_ >= kCacheLine;
}

void TileAccess::gather_with(Mover move, char* first, TileShape shape, char* dense) const {
  const Grid to = dense_grid(dense, shape);
  if (is_evenly_spaced()) return move(grid(first), to, shape.rows, shape.columns);
  for (int64_t run = 0; run < std::ssize(column_offsets_); ++run)
    move(grid(first + column_offsets_[run]), to.from(0, run * run_), shape.rows, run_);
}

// Checkpoints permute the few elements of a word or a block. Returns false for columns that lie farther
// apart.
bool TileAccess::shuffle(char* first, TileShape shape, char* dense) const {
  constexpr int64_t kMostColumns = 128;
  if (is_evenly_spaced() || shape.columns > kMostColumns ||
      (shape.columns > kShuffledBytes && shape.columns % kShuffledBytes != 0))
    return false;
  for (int64_t begin = 0; begin < shape.columns; begin += kShuffledBytes) {
    std::array<int64_t, kShuffledBytes> offsets;
    for (int64_t column = begin; int64_t& offset : offsets) {
      offset = column_offsets_[column / run_] + column % run_ * column_;
      column = std::min(column + 1, shape.columns - 1);
    }
    const auto [low, high] = std::ranges::minmax(offsets);
    if (high - low >= 2 * kShuffledBytes) return false;
    std::array<uint8_t, kShuffledBytes> places;
    std::ranges::transform(offsets, places.begin(), [low = low](int64_t offset) { return offset - low; });
    shuffler()(grid(first + low), places.data(), dense_grid(dense + begin, shape), shape.rows);
  }
  return true;
}

// Only neighbours are unpacked fast. So a tile in any other order is unpacked as it lies, and then moved as
// bytes.
void TileAccess::unpack(char* first, TileShape shape, char* dense, Staging& staging) const {
  constexpr int64_t kMostWaste = 4;
  if (column_ == 1 && is_evenly_spaced()) return gather_with(unpacker_, first, shape, dense);
  int64_t low = is_evenly_spaced() ? 0 : std::ranges::min(column_offsets_);
  int64_t high = is_evenly_spaced() ? 0 : std::ranges::max(column_offsets_);
  for (const int64_t reach :
       {row_ * (shape.rows - 1), column_ * ((is_evenly_spaced() ? shape.columns : run_) - 1)})
    (reach < 0 ? low : high) += reach;
  char* const near = staging.unpacked.data();
  if (high - low < std::min(std::ssize(staging.unpacked) - 2 * kShuffledBytes, kMostWaste * shape.count())) {
    unpacker_({first + low, 0, 1}, {near, 0, 1}, 1, high - low + 1);
    if (!shuffle(near - low, shape, dense)) gather_with(mover_, near - low, shape, dense);
  } else if (row_ == 1 && is_evenly_spaced()) {
    unpacker_(grid(first).transposed(), {near, shape.rows, 1}, shape.columns, shape.rows);
    mover_({near, 1, shape.rows}, dense_grid(dense, shape), shape.rows, shape.columns);
  } else if (repeats_columns()) {
    unpacker_(grid(first).transposed(), {near, 0, 1}, 1, shape.rows);
    mover_({near, 1, 0}, dense_grid(dense, shape), shape.rows, shape.columns);
  } else {
    gather_with(unpacker_, first, shape, dense);
  }
}

void TileAccess::gather(char* first, TileShape shape, char* dense, Staging& staging) const {
  // A row that takes work to gather, and then repeats, is gathered once.
  if (repeats_rows() && shape.rows > 1 && !has_dense_rows()) {
    gather(first, {1, shape.columns}, dense, staging);
    return mover_({dense, 0, size_}, dense_grid(dense, shape).from(1, 0), shape.rows - 1, shape.columns);
  }
  if (has_nibbles()) return unpack(first, shape, dense, staging);
  // With wider elements, few enough lines are open at once.
  if (!is_evenly_spaced() || size_ >= 4 || !has_distant_columns(shape))
    return gather_with(mover_, first, shape, dense);
  const Grid near{staging.untransposed.values, size_, shape.rows * size_};
  mover_(grid(first), near, shape.rows, shape.columns);
  mover_(near, dense_grid(dense, shape), shape.rows, shape.columns);
}

void TileAccess::scatter(const Grid& from, char* first, TileShape shape, Staging& staging) const {
  const Mover move = has_nibbles() ? packer_ : mover_;
  if (!is_evenly_spaced()) {
    for (int64_t run = 0; run < std::ssize(column_offsets_); ++run)
      move(from.from(0, run * run_), grid(first + column_offsets_[run]), shape.rows, run_);
  } else if (has_distant_columns(shape) && !has_nibbles()) {
    const Grid near{staging.untransposed.values, size_, shape.rows * size_};
    mover_(from, near, shape.rows, shape.columns);
    mover_(near, grid(first), shape.rows, shape.columns);
  } else {
    move(from, grid(first), shape.rows, shape.columns);
  }
}

Stream TileAccess::repeat(char* first, int64_t rows, char* lines, Staging& staging) const {
  if (repeats_rows()) rows = 1;
  const int64_t copies = std::max(2 * kGroup, kCacheLine / register_size_);
  char* const filled = converter_ == nullptr ? lines : staging.unconverted.values;
  (has_nibbles() ? unpacker_ : mover_)({first, row_, 0}, {filled, copies * size_, size_}, rows, copies);
  if (converter_ != nullptr) converter_(filled, lines, rows * copies);
  return {lines, 0, Storage::plain, rows == 1 ? 0 : copies * register_size_};
}

Stream TileAccess::load(char* first, TileShape shape, char* values, char* repeated, Staging& staging) const {
  constexpr size_t kEach = ~size_t{0};
  if (serves_as_register(shape)) return {first, kEach};
  char* const unconverted = staging.unconverted.values;
  if (repeats_columns() && (row_ == 0 || shape.rows == 1)) return repeat(first, 1, repeated, staging);
  if (converter_ == nullptr) {
    gather(first, shape, values, staging);
  } else if (is_dense(shape)) {
    converter_(first, values, shape.count());
  } else if (has_dense_rows() && shape.columns >= 2 * kGroup) {
    for (int64_t row = 0; row < shape.rows; ++row)
      converter_(first + row * row_, values + row * shape.columns * register_size_, shape.columns);
  } else {
    gather(first, shape, unconverted, staging);
    converter_(unconverted, values, shape.count());
  }
  return {values, kEach};
}

void TileAccess::store(Stream values, char* first, TileShape shape, bool past_caches,
                       Staging& staging) const {
  const bool repeats = values.index_mask == 0;
  char* source = static_cast<char*>(const_cast<void*>(values.data));
  if (converter_ != nullptr) {
    if (!repeats && !past_caches && is_dense(shape)) return converter_(source, first, shape.count());
    if (!repeats && !past_caches && has_dense_rows() && shape.columns >= 2 * kGroup) {
      for (int64_t row = 0; row < shape.rows; ++row)
        converter_(source + row * shape.columns * register_size_, first + row * row_, shape.columns);
      return;
    }
    converter_(source, staging.unconverted.values, repeats ? 2 * kGroup : shape.count());
    source = staging.unconverted.values;
  }
  Grid from = repeats ? Grid{source, 0, 0} : dense_grid(source, shape);
  if (repeats && (past_caches || has_nibbles())) {
    const Grid filled = dense_grid(staging.untransposed.values, shape);
    mover_(from, filled, shape.rows, shape.columns);
    from = filled;
  }
  if (!past_caches) return scatter(from, first, shape, staging);
  if (is_dense(shape)) shape = {1, shape.count()};
  streamer_(from, grid(first), shape.rows, shape.columns * size_);
}

void TileAccess::fold(const FoldKernels& folds, const void* values, char* first, TileShape shape,
                      Staging& staging) const {
  const TileShape kept{row_ == 0 ? 1 : shape.rows, column_ == 0 ? 1 : shape.columns};
  const bool lie_apart =
      (kept.columns > 1 && column_ != size_) || (kept.rows > 1 && row_ != kept.columns * size_);
  char* const totals = lie_apart ? staging.unconverted.values : first;
  if (lie_apart) mover_(grid(first), dense_grid(totals, kept), kept.rows, kept.columns);
  if (kept.columns == 1 && kept != shape) {
    const int64_t length = shape.count() / kept.rows;
    folds.along_rows(values, length, kept.rows, length, totals);
  } else {
    folds.down_columns(values, kept.count(), shape.count() / kept.count(), kept.count(), totals);
  }
  if (lie_apart) mover_(dense_grid(totals, kept), grid(first), kept.rows, kept.columns);
}

bool TileAccess::store_pairs(Stream real, Stream imaginary, char* first, TileShape shape) const {
  if (converter_ != nullptr || real.index_mask == 0 || imaginary.index_mask == 0 || column_ != 2 * size_ ||
      !is_evenly_spaced())
    return false;
  if (row_ == shape.columns * column_) shape = {1, shape.count()};
  char* const reals = static_cast<char*>(const_cast<void*>(real.data));
  const auto apart =
      static_cast<int64_t>(reinterpret_cast<uintptr_t>(imaginary.data) - reinterpret_cast<uintptr_t>(reals));
  for (int64_t row = 0; row < shape.rows; ++row) {
    mover_({reals + row * shape.columns * size_, size_, apart}, {first + row * row_, column_, size_},
           shape.columns, 2);
  }
  return true;
}

void TileAccess::prefetch(char* first, TileShape shape) const {
  Grid lines = grid(first);
  if (is_transposed()) {
    lines = lines.transposed();
    std::swap(shape.rows, shape.columns);
  }
  if (lines.column != size_) return;
  if (has_nibbles()) {
    lines = {reinterpret_cast<char*>(Nibble(first).byte()), lines.row / 2, 1};
    shape.columns = ceil_div(shape.columns, 2);
  }
  if (lines.row >= 0 && lines.row < kCacheLine)
    shape = {1, (shape.rows - 1) * lines.row / size_ + shape.columns};
  for (int64_t row = 0; row < shape.rows; ++row) {
    for (int64_t byte = 0; byte < shape.columns * size_; byte += kCacheLine)
      __builtin_prefetch(lines.at(row, 0) + byte, 0, 2);
  }
}

}  // namespace fuseprim::impl::cpu
