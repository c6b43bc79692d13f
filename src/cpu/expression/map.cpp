#include "cpu/expression/map.hpp"

#include <cstdlib>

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

// Storing past the caches would throw out lines that a load has just brought in.
bool reads_dst(const Map& map) { return std::ranges::count(map.inputs, map.dst()) != 0; }

// Whole tiles: long stretches of one band of rows, or several whole bands.
TileShape choose_block(TileShape whole, TileShape tile, int64_t elements) {
  const int64_t tiles = std::max<int64_t>(elements / tile.count(), 1);
  const int64_t tiles_across = ceil_div(whole.columns, tile.columns);
  if (tiles < tiles_across) return {tile.rows, even_piece(whole.columns, tiles * tile.columns, tile.columns)};
  return {even_piece(whole.rows, tiles / tiles_across * tile.rows, tile.rows), whole.columns};
}

}  // namespace

MapPass::MapPass(std::span<const Map> maps, Threads threads) : threads_(threads) {
  int64_t elements = 0;
  for (const Map& map : maps) elements += map.dims.product();
  double element_bytes = 0;
  for (const View& output : maps[0].outputs) element_bytes += size_of(output.type);
  // A fill has the caches to itself.
  const auto is_scalar = [](const View& view) {
    return view.strides == Dims::filled(view.strides.size(), 0);
  };
  if (std::ranges::all_of(maps[0].inputs, is_scalar)) element_bytes /= 2;
  past_caches_ = static_cast<double>(elements) * element_bytes >=
                     std::max(kUncachedBytes, threads.planned() * kCachedBytesPerThread) &&
                 !reads_dst(maps[0]);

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

void add_maps(Plan& plan, std::string description, std::vector<Map> maps) {
  plan.add(std::move(description), [maps = std::move(maps), threads = threads_of(plan)]() -> Launcher {
    return [pass = MapPass(maps, threads)](Slots slots) { pass.run(slots); };
  });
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
