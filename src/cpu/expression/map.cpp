#include "cpu/expression/map.hpp"

#include <cstdlib>

#include "common/problems/nibbles.hpp"
#include "cpu/expression/folds.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {
namespace {

// Results this large leave the caches before anything can use them, and storing past them spares reading.
constexpr int64_t kUncachedBytes = 12 << 20;
constexpr int64_t kCachedBytesPerThread = 3 << 18;
constexpr int64_t kSmallPlane = 256;
constexpr int64_t kSmallCopiedPlane = 112;
constexpr int64_t kBlocksPerThread = 16;

void move_axis(Map& map, int from, int to) {
  std::vector<Dims*> lists = map.all_strides();
  lists.push_back(&map.dims);
  for (Dims* values : lists) {
    const int64_t value = (*values)[from];
    values->erase(from);
    values->insert(to, value);
  }
}

// The axis along which the first input that jumps from column to column takes its smallest steps.
int best_row_axis(const Map& map, int last_row_axis) {
  for (const View& input : map.inputs) {
    int best = map.dims.size() - 1;
    // One that repeats from row to row is loaded once for all of them.
    if (std::abs(input.strides[best]) <= 1 ||
        (input.strides[last_row_axis] == 0 && map.dims[last_row_axis] >= kGroup))
      continue;
    for (int axis = 0; axis <= last_row_axis; ++axis) {
      if (input.strides[axis] != 0 && std::abs(input.strides[axis]) < std::abs(input.strides[best]))
        best = axis;
    }
    if (best <= last_row_axis) return best;
  }
  return last_row_axis;
}

// Orders the axes as outer ones, rows and columns. Returns how many make the columns.
int arrange(Map& map) {
  map.add_leading_axes(2);
  // A copy can move a small plane in one step, where tiles would take two.
  const int64_t small_plane = map.is_copy() ? kSmallCopiedPlane : kSmallPlane;
  int row_axis = map.dims.size() - 2;
  for (int64_t columns = map.dims.back();; columns *= map.dims[row_axis--]) {
    move_axis(map, best_row_axis(map, row_axis), row_axis);
    if (row_axis == 0 || columns * map.dims[row_axis] >= small_plane) return map.dims.size() - 1 - row_axis;
  }
}

bool goes_past_caches(const Map& map, int64_t elements, Threads threads) {
  double element_bytes = 0;
  for (size_t output = 0; output < map.outputs.size(); ++output)
    element_bytes += map.reduced_by[output] ? 0 : bits_of(map.outputs[output].type) / 8.0;
  // A fill has the caches to itself.
  if (std::ranges::all_of(map.inputs, &View::is_scalar)) element_bytes /= 2;
  // Storing past the caches would throw out lines that a load has just brought in.
  return static_cast<double>(elements) * element_bytes >=
             std::max(kUncachedBytes, threads.planned() * kCachedBytesPerThread) &&
         std::ranges::count(map.inputs, map.dst()) == 0;
}

// Whole tiles: long stretches of one band of rows, or several whole bands.
TileShape choose_block(TileShape whole, TileShape tile, int64_t elements) {
  const int64_t tiles = std::max<int64_t>(elements / tile.count(), 1);
  const int64_t tiles_across = ceil_div(whole.columns, tile.columns);
  if (tiles < tiles_across) return {tile.rows, even_piece(whole.columns, tiles * tile.columns, tile.columns)};
  return {even_piece(whole.rows, tiles / tiles_across * tile.rows, tile.rows), whole.columns};
}

// Totals need columns of one axis, so a small plane gets the longest other axis for its rows.
Map arranged_for_folds(Map map) {
  map = collapsed(std::move(map));
  map.add_leading_axes(2);
  const int rows = map.dims.size() - 2;
  move_axis(map, best_row_axis(map, rows), rows);
  if (map.dims[rows] * map.dims.back() < kSmallPlane)
    move_axis(map,
              static_cast<int>(std::max_element(map.dims.begin(), map.dims.end() - 1) - map.dims.begin()),
              rows);
  return map;
}

// Large enough that their parts are few, and small enough that no total takes very many tiles in a row.
Dims folding_task_sizes(const Map& map, Threads threads) {
  constexpr int64_t kLongRow = 4096;
  constexpr int64_t kFewestValues = 16;  // of a part
  constexpr int64_t kTileSide = 64;
  const int64_t elements =
      std::clamp<int64_t>(map.dims.product() / (8 * threads.planned()), 1 << 14, 1 << 20);
  const int last = map.dims.size() - 1;
  Dims sizes = Dims::filled(map.dims.size(), 1);
  const auto grow = [&](int axis, int64_t wanted) {
    const int64_t even = even_piece(map.dims[axis], wanted, axis == last ? kTileSide : 1);
    sizes[axis] = std::clamp(even, sizes[axis], map.dims[axis]);
  };
  grow(last, kLongRow);
  if (std::ranges::any_of(map.inputs, has_dense_columns)) grow(last - 1, kTileSide);
  for (size_t output = 1; output < map.outputs.size(); ++output) {
    const Dims& strides = map.outputs[output].strides;
    for (int axis = last; map.reduced_by[output] && axis >= 0; --axis) {
      if (strides[axis] == 0) grow(axis, sizes[axis] * ceil_div(kFewestValues, uses_of_each(sizes, strides)));
    }
  }
  for (int axis = last; axis >= 0; --axis) grow(axis, elements / (sizes.product() / sizes[axis]));
  return sizes;
}

// A map with reductions. Each task takes a box.
class FoldingPass {
 public:
  FoldingPass(Plan& plan, Map map)
      : threads_(threads_of(plan)),
        dims_(map.dims),
        sizes_(folding_task_sizes(map, threads_)),
        tasks_(dims_),
        partials_(plan, map, sizes_),
        past_caches_(goes_past_caches(map, dims_.product(), threads_)),
        map_(map, {.past_caches = past_caches_, .part_strides = partials_.part_strides()}) {
    for (int axis = 0; axis < dims_.size(); ++axis) tasks_[axis] = ceil_div(dims_[axis], sizes_[axis]);
  }

  const PartialTotals& partials() const { return partials_; }

  void run(Slots slots) const {
    const int wanted = Threads::worth(static_cast<double>(dims_.product()) * map_.work_per_element());
    threads_.share(wanted, tasks_.product(), [&](int /*thread*/, int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) run_task(slots, index_at(task, tasks_));
      if (past_caches_) finish_streaming();
    });
  }

 private:
  void run_task(Slots slots, const Dims& task) const {
    Dims blocks = dims_;
    for (int axis = 0; axis < blocks.size(); ++axis)
      blocks[axis] = std::min(sizes_[axis], dims_[axis] - task[axis] * sizes_[axis]);
    const TileShape shape{std::exchange(blocks.from_end(1), 1), std::exchange(blocks.back(), 1)};
    for (int64_t block = 0; block < blocks.product(); ++block) {
      Dims origin = index_at(block, blocks);
      for (int axis = 0; axis < origin.size(); ++axis) origin[axis] += task[axis] * sizes_[axis];
      map_.run(slots, origin, shape, nullptr, task);
    }
  }

  Threads threads_;
  Dims dims_;
  Dims sizes_;
  Dims tasks_;  // how many along each axis
  PartialTotals partials_;
  bool past_caches_;
  BlockMap map_;
};

}  // namespace

MapPass::MapPass(std::span<const Map> maps, Threads threads) : threads_(threads) {
  int64_t elements = 0;
  for (const Map& map : maps) elements += map.dims.product();
  past_caches_ = goes_past_caches(maps[0], elements, threads);

  double work = 0;
  for (const Map& given : maps) {
    Map map = collapsed(given);
    const int column_axes = arrange(map);
    const Dims outer = map.dims.first(map.dims.size() - 1 - column_axes);
    const int64_t rows = map.dims[outer.size()];
    parts_.push_back(
        {.map = BlockMap(map, {column_axes, past_caches_}),
         .staged = column_axes == 1 ? StagedMap::plan(map, past_caches_, threads.planned()) : std::nullopt,
         .whole = {rows, map.dims.product() / outer.product() / rows},
         .blocks = outer});
    work += static_cast<double>(map.dims.product()) * parts_.back().map.work_per_element();
  }
  wanted_threads_ = Threads::worth(work);

  const int64_t block_elements =
      wanted_threads_ == 1 ? elements : elements / (threads.planned_for(work) * kBlocksPerThread);
  for (Part& part : parts_) {
    part.block =
        wanted_threads_ == 1 ? part.whole : choose_block(part.whole, part.map.tile(), block_elements);
    if (part.staged) part.block = part.staged->block();
    part.blocks.push_back(ceil_div(part.whole.rows, part.block.rows));
    part.blocks.push_back(ceil_div(part.whole.columns, part.block.columns));
    part.first_task = tasks_;
    tasks_ += part.blocks.product();
  }
}

void add_maps(Plan& plan, const std::string& description, std::vector<Map> maps) {
  for (const Map& map : maps) {
    if (!map.has_reductions()) continue;
    const auto pass = std::make_shared<const FoldingPass>(plan, arranged_for_folds(map));
    plan.add(text(description, ", folding"), pass);
    pass->partials().add_merges(plan);
  }
  std::erase_if(maps, std::mem_fn(&Map::has_reductions));
  for (std::vector<Map>& together : nibble_passes(plan, maps)) {
    plan.add(description, [together = std::move(together), threads = threads_of(plan)]() -> Launcher {
      return [pass = MapPass(together, threads)](Slots slots) { pass.run(slots); };
    });
  }
}

void MapPass::run_tasks(Slots slots, const Part& part, int64_t begin, int64_t end) const {
  Dims index = index_at(begin, part.blocks);
  for (int64_t task = begin; task < end; ++task, advance(index, part.blocks)) {
    Dims origin = index;
    const int64_t row = origin.from_end(1) *= part.block.rows;
    const int64_t column = origin.back() *= part.block.columns;
    const TileShape block{std::min(part.block.rows, part.whole.rows - row),
                          std::min(part.block.columns, part.whole.columns - column)};
    part.staged ? part.staged->run(slots, origin, block) : part.map.run(slots, origin, block);
  }
}

void MapPass::run(Slots slots) const {
  threads_.share(wanted_threads_, tasks_, [&](int /*thread*/, int64_t begin, int64_t end) {
    auto part = std::ranges::upper_bound(parts_, begin, {}, &Part::first_task) - 1;
    for (; part != parts_.end() && part->first_task < end; ++part) {
      run_tasks(slots, *part, std::max<int64_t>(begin - part->first_task, 0),
                std::min(end - part->first_task, part->blocks.product()));
    }
    if (past_caches_) finish_streaming();
  });
}

}  // namespace fuseprim::impl::cpu
