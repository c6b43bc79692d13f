#pragma once

#include <memory>
#include <tuple>

#include "cpu/rows/walk.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {

// Hands out a thread's own memory, which it keeps from one execution to the next.
class Arena {
 public:
  explicit Arena(int64_t bytes) {
    thread_local std::vector<char> kept;
    if (std::ssize(kept) < bytes + kCacheLine) kept = std::vector<char>(bytes + kCacheLine);
    next_ = kept.data() + -reinterpret_cast<uintptr_t>(kept.data()) % kCacheLine;
  }

  // With room to read past the end, and so that neighbours fall into different cache sets.
  template <class T>
  static int64_t bytes_for(int64_t count) {
    return round_up(count * int64_t{sizeof(T)}, kCacheLine) + 3 * kCacheLine;
  }
  template <class T>
  T* take(int64_t count) {
    return reinterpret_cast<T*>(std::exchange(next_, next_ + bytes_for<T>(count)));
  }

 private:
  char* next_;
};

// One thread's way through the tiles of a slice of a block.
template <class T>
class TileCursor {
 public:
  static int64_t bytes_for(const RowsWalk& plan) {
    return kBuffers * Arena::bytes_for<T>(plan.block_cells * plan.tile_values) +
           (plan.quantizer ? Arena::bytes_for<T>(plan.quantizer->room()) : 0);
  }

  TileCursor(const RowsWalk& plan, Slots slots, Arena& arena) : plan_(plan), slots_(slots) {
    const int64_t count = plan.block_cells * plan.tile_values;
    const int64_t columns = plan.shape_of(plan.block_cells, plan.tile_values).columns;
    for (Converted& converted : converted_) converted.values = arena.take<T>(count);
    results_ = {arena.take<T>(count), columns};
    if (plan.quantizer) quantizer_room_ = arena.take<T>(plan.quantizer->room());
    origin = block_origin = plan.blocks;
    if (!plan.is_weighted) return;
    arguments.weights = {converted_[2].values, 0};
    arguments.bias = {converted_[3].values, 0};
    if (!plan.weights) std::fill_n(converted_[2].values, columns, 1);
    if (!plan.bias) std::fill_n(converted_[3].values, columns, 0);
  }

  void go_to(int64_t task) {
    const Dims& dims = plan_.problem.epilogue.dims;
    block = plan_.slices == 1 ? task : task / plan_.slices;
    slice = task - block * plan_.slices;
    set_index(block_origin, block, plan_.blocks);
    block_origin[plan_.cell_axis] *= plan_.block_cells;
    cells = std::min(plan_.block_cells, dims[plan_.cell_axis] - block_origin[plan_.cell_axis]);
    begin_ = first_tile(slice);
    end_ = first_tile(slice + 1);
    current_ = -1;
  }

  // How many values of each cell a slice has.
  int64_t values_in(int64_t some_slice) const {
    if (plan_.slices == 1) return plan_.values_per_cell;
    const auto before = [&](int64_t tile) {
      const int64_t across = plan_.tiles[plan_.value_axis];
      return tile / across * plan_.problem.epilogue.dims[plan_.value_axis] +
             tile % across * plan_.tile_values;
    };
    return before(first_tile(some_slice + 1)) - before(first_tile(some_slice));
  }

  int64_t tile_count() const { return end_ - begin_; }

  // Points the arguments at a tile of the slice.
  void open(int64_t number, bool is_last_reading = false) {
    if (std::exchange(current_, number) == number) return;
    set_index(origin, begin_ + number, plan_.tiles);
    origin[plan_.value_axis] *= plan_.tile_values;
    for (int axis = 0; axis < origin.size(); ++axis) origin[axis] += block_origin[axis];
    values =
        std::min(plan_.tile_values, plan_.problem.epilogue.dims[plan_.value_axis] - origin[plan_.value_axis]);
    const TileShape shape = plan_.shape_of(cells, values);
    arguments.rows = shape.rows;
    arguments.columns = shape.columns;
    if (!plan_.prologue || plan_.diff_dst) arguments.src = read(plan_.src, converted_[0], shape);
    if (!plan_.prologue && plan_.diff_dst) arguments.diff_dst = read(*plan_.diff_dst, converted_[1], shape);
    // A block of one tile is read only once.
    if (plan_.prologue) run_prologue(shape, is_last_reading || plan_.tiles.product() == 1);
    arguments.upcoming = arguments.src;
    if (plan_.is_weighted && plan_.weights) arguments.weights = read(*plan_.weights, converted_[2], shape);
    if (plan_.is_weighted && plan_.bias) arguments.bias = read(*plan_.bias, converted_[3], shape);
    arguments.result = kept();
    // The sums leave the memory idle, which can meanwhile bring in the lines that the results will go to.
    if (tile_count() == 1 && plan_.fetches_dst) arguments.upcoming = dst();
    if (plan_.is_cached) return;
    if (keeps_in_dst()) arguments.upcoming = arguments.src;
    // Bands of rows defeat the processor's own prefetching.
    if (plan_.cells_are_columns && plan_.src.is_direct() && tile_count() > 1)
      arguments.upcoming = ahead(arguments.src, kRowsAhead * arguments.src.pitch);
  }

  // Runs `body` with each `size` cells of the open tile as one. Their values must follow each other.
  template <class Body>
  void with_cells_joined(int64_t size, const Body& body) {
    const auto saved = std::tuple(cells, values, arguments.src, arguments.upcoming);
    arguments.rows = cells /= size;
    arguments.columns = values *= size;
    arguments.src.pitch *= size;
    arguments.upcoming.pitch *= size;
    body();
    std::tie(cells, values, arguments.src, arguments.upcoming) = saved;
    arguments.rows = cells;
    arguments.columns = values;
  }

  void run(Sweep sweep) {
    if (sweep == Sweep::kept_exponentials && keeps_in_dst() && !plan_.is_cached)
      arguments.upcoming = ahead(arguments.result, kPrefetchBytes / sizeof(T));
    plan_.kernel(sweep)(arguments);
  }

  // Runs the last sweep and the epilogue.
  void finish() {
    const bool has_next =
        !plan_.is_cached && !plan_.cells_are_columns && !plan_.prologue && tile_count() == 1 &&
        block_origin[plan_.cell_axis] + 2 * cells <= plan_.problem.epilogue.dims[plan_.cell_axis];
    const auto next = [&](const TileSource& source, const SweepArguments::Matrix& tile) {
      return has_next && source.is_direct() ? ahead(tile, cells * tile.pitch) : tile;
    };
    arguments.upcoming = next(plan_.src, arguments.src);
    if (plan_.diff_dst) arguments.upcoming_diff_dst = next(*plan_.diff_dst, arguments.diff_dst);
    if (plan_.keeps_exponentials) arguments.src = kept();
    arguments.result_is_dst = !plan_.epilogue && !plan_.quantizer;
    arguments.result = arguments.result_is_dst ? dst() : results_;
    run(plan_.last_sweep);
    if (plan_.epilogue)
      plan_.epilogue->run(slots_, origin, {arguments.rows, arguments.columns}, results_.data, part);
    if (plan_.quantizer) {
      plan_.quantizer->run(slots_, origin, {arguments.rows, arguments.columns},
                           static_cast<const T*>(results_.data), quantizer_room_);
    }
  }

  SweepArguments arguments;
  int64_t block = 0;
  int64_t slice = 0;
  int64_t cells = 0;
  int64_t values = 0;  // of each cell in this tile
  Dims part{0};        // of the chains' reductions: the number of the run
  Dims block_origin;
  Dims origin;

 private:
  static constexpr int kBuffers = 5;
  static constexpr int64_t kRowsAhead = 8;

  struct Converted {
    T* values = nullptr;
    const char* first = nullptr;
    TileShape shape{};
  };

  int64_t first_tile(int64_t some_slice) const {
    const int64_t count = plan_.tiles.product();
    if (plan_.slices == 1) return some_slice * count;
    return some_slice * (count / plan_.slices) + std::min(some_slice, count % plan_.slices);
  }

  SweepArguments::Matrix read(const TileSource& source, Converted& converted, TileShape shape) const {
    char* const first = address_at(source.view(), slots_, origin);
    if (source.is_direct()) return {first, source.pitch()};
    if (converted.first != first || converted.shape != shape) source.convert(first, shape, converted.values);
    converted = {converted.values, first, shape};
    return {converted.values, source.pitch()};
  }

  void run_prologue(TileShape shape, bool stores) {
    T* const buffer = converted_[plan_.diff_dst ? 1 : 0].values;
    if (const auto& map = stores ? plan_.storing_prologue : plan_.prologue)
      map->run(slots_, origin, shape, buffer, part);
    (plan_.diff_dst ? arguments.diff_dst : arguments.src) =
        plan_.stored_source ? tile_of(*plan_.stored_source) : SweepArguments::Matrix{buffer, results_.pitch};
  }

  SweepArguments::Matrix ahead(const SweepArguments::Matrix& tile, int64_t elements) const {
    const int64_t size = plan_.storage == Storage::plain ? sizeof(T) : sizeof(uint16_t);
    return {static_cast<char*>(tile.data) + elements * size, tile.pitch};
  }

  // A buffer would crowd a long row out of the cache. Narrow tiles of dst may fall into few of its sets.
  bool keeps_in_dst() const {
    return plan_.keeps_exponentials && !plan_.epilogue && !plan_.quantizer && !plan_.cells_are_columns &&
           plan_.storage == Storage::plain;
  }
  SweepArguments::Matrix kept() const {
    // In place, each short row's masked load would wait for the masked store of the row before.
    if (results_.pitch < 4 * kGroup && !keeps_in_dst()) return {converted_[1].values, results_.pitch};
    return keeps_in_dst() ? dst() : results_;
  }

  SweepArguments::Matrix dst() const { return tile_of(plan_.problem.epilogue.dst()); }
  SweepArguments::Matrix tile_of(const View& view) const {
    return {address_at(view, slots_, origin), view.strides.from_end(1)};
  }

  const RowsWalk& plan_;
  Slots slots_;
  std::array<Converted, kBuffers - 1> converted_;
  SweepArguments::Matrix results_;
  T* quantizer_room_ = nullptr;
  int64_t begin_ = 0;
  int64_t end_ = 0;
  int64_t current_ = -1;
};

}  // namespace fuseprim::impl::cpu
