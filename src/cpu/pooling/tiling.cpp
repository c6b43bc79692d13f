#include "cpu/pooling/tiling.hpp"

#include "cpu/pooling/kernels.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {
namespace {

constexpr int kLaneAxis = PoolingLoop::kLaneAxis;
constexpr int64_t kBufferBytes = 256 * 1024;    // for a tile, which stays in the second-level cache
constexpr int64_t kResultBytes = 32 * 1024;     // for one of results alone, which stays in the first
constexpr int64_t kMostBufferBytes = 16 << 20;  // beyond which huge windows give up whole vectors
constexpr int64_t kMostColumns = 2048;
constexpr int64_t kLoneRowColumns = 384;
constexpr int64_t kMostWeights = 64 * 1024;
constexpr int64_t kFewRows = 4;       // enough that the rows which two tiles share are a small part
constexpr int64_t kSmallPlane = 128;  // in results; a tile for each of these would cost more than its values
constexpr int64_t kLongRowBytes = 256;
constexpr int64_t kFewLanes = 4;  // in one pixel of a line that is read whole

DataType value_type(const PoolingLoop& problem) {
  // A maximum needs no wider type than its integers have, and that of one value only moves bits.
  const DataType source = problem.source.type;
  const bool copies = problem.most_taps() == 1 && !problem.may_have_empty_windows();
  const bool keeps_type = is_int8(source) || (size_of(source) == 2 && copies);
  if (problem.combine == Combine::max && !problem.indices && keeps_type && problem.lanes() >= kGroup)
    return source;
  // Indices are as wide as the values.
  const bool needs_wide_indices = problem.indices && problem.plane() > int64_t{1} << 31;
  const DataType type = type_of(problem.domain());
  return needs_wide_indices && type == fuseprim_f32 ? fuseprim_f64 : type;
}

bool has_dense_lanes(const PoolingLoop& problem) {
  return problem.lanes() == 1 ||
         (problem.source.strides[kLaneAxis] == 1 && problem.epilogue.dst().strides[kLaneAxis] == 1);
}

// Shuffles cost more than plain loads, but less than mostly empty vectors, or than transposing long rows.
bool prefers_columns(const PoolingLoop& problem, DataType type) {
  const PoolingAxis& columns = problem.axes[2];
  if ((type != fuseprim_f32 && type != fuseprim_f64) || problem.indices ||
      columns.extent(std::min(columns.indices(), kGroup)) >
          WindowTile::longest_line(size_of(type)) / kFewLanes)
    return false;
  if (has_dense_lanes(problem))
    return problem.lanes() <= kFewLanes && columns.indices() * problem.lanes() >= kGroup;
  const bool has_large_planes = problem.source.strides[3] == 1 && problem.epilogue.dst().strides[3] == 1 &&
                                problem.axes[1].indices() * columns.indices() >= kSmallPlane;
  return columns.indices() >= kGroup && (problem.lanes() <= 8 || has_large_planes);
}

// Whole rows can be read as one run, which is worth a few unused columns.
bool reads_whole_rows(const PoolingAxis& axis, int64_t columns) {
  return columns == axis.indices() && axis.positions() <= 2 * axis.extent(columns);
}

int64_t source_pixels(const PoolingAxes& axes, TileShape tile) {
  return axes[0].extent(1) * axes[1].extent(tile.rows) *
         (reads_whole_rows(axes[2], tile.columns) ? axes[2].positions() : axes[2].extent(tile.columns));
}

int64_t choose_lanes(const PoolingLoop& problem, const PoolingTiling& tiling) {
  if (tiling.by_columns) return has_dense_lanes(problem) ? problem.lanes() : 1;
  const int64_t line = kCacheLine / size_of(tiling.type);
  const int64_t lanes = std::min(
      problem.lanes(), even_piece(problem.lanes(), (has_dense_lanes(problem) ? 32 : 2) * line, line));
  const bool is_direct = problem.source.type == tiling.type && problem.source.strides[kLaneAxis] == 1;
  const int64_t window_bytes = source_pixels(problem.axes, {1, 1}) * size_of(tiling.type);
  if (is_direct || window_bytes * lanes <= kBufferBytes) return lanes;
  return std::clamp<int64_t>(kMostBufferBytes / window_bytes, 1, std::min(lanes, line));
}

TileShape largest_tile(const PoolingLoop& problem, const PoolingTiling& tiling) {
  const PoolingAxes& axes = problem.axes;
  const bool staged = tiling.stages_source;
  const auto bytes = [&](TileShape tile) {
    return (tile.count() + (staged ? source_pixels(axes, tile) : 0)) * tiling.pixel_bytes();
  };
  const int64_t budget = std::max(kBufferBytes, 2 * bytes({1, 1}));
  // A tile of several rows would also copy the unread rows between their windows.
  const bool skips_rows =
      staged && axes[1].indices() > 1 && 2 * axes[1].extent(2) > 5 * axes[1].extent(1) + 1;
  const int64_t most_rows = skips_rows ? 1 : axes[1].indices();
  const int64_t most_columns = std::clamp<int64_t>(kMostWeights / axes[2].most_taps(), 1, kMostColumns);
  const bool copies_rows = axes[1].rule == PoolingAxis::Rule::nearest &&
                           axes[1].indices() > axes[1].positions() && tiling.stages_results &&
                           !tiling.by_columns;
  TileShape tile{std::min(most_rows, staged || copies_rows ? kFewRows : 1),
                 even_piece(axes[2].indices(), most_columns)};
  const int64_t pitch = staged ? tiling.lanes : problem.source.strides[3];
  while (tiling.by_columns &&
         axes[2].extent(tile.columns) * pitch > WindowTile::longest_line(size_of(tiling.type)))
    tile.columns = ceil_div(tile.columns, 2);
  while (bytes(tile) > budget) {
    int64_t& side = tile.columns > 4 * tile.rows || tile.rows == 1 ? tile.columns : tile.rows;
    side = ceil_div(side, 2);
  }
  const int64_t room = tiling.stages_results && !staged ? kResultBytes : budget;
  while (tile.rows < most_rows && bytes({std::min(2 * tile.rows, most_rows), tile.columns}) <= room)
    tile.rows = std::min(2 * tile.rows, most_rows);
  return tile;
}

}  // namespace

PoolingLoop with_lanes_as_rows(const PoolingLoop& problem) {
  if (!problem.axes[1].is_idle() || has_dense_lanes(problem) ||
      problem.axes[2].indices() * size_of(value_type(problem)) < kLongRowBytes ||
      problem.source.strides[3] != 1 || problem.epilogue.dst().strides[3] != 1)
    return problem;
  PoolingLoop changed = problem;
  changed.axes[1].input = changed.axes[1].output = problem.lanes();
  changed.epilogue.swap_axes(2, kLaneAxis);
  std::swap(changed.source.strides[2], changed.source.strides[kLaneAxis]);
  return prefers_columns(changed, value_type(changed)) ? changed : problem;
}

PoolingTiling choose_tiling(const PoolingLoop& problem, Threads threads) {
  const Map& epilogue = problem.epilogue;
  const Dims& dims = epilogue.dims;
  PoolingTiling tiling{.type = value_type(problem)};
  tiling.by_columns = prefers_columns(problem, tiling.type);
  tiling.lanes = choose_lanes(problem, tiling);
  const auto is_direct = [&](const View& view) {
    return view.type == tiling.type && (view.strides[kLaneAxis] == 1 || tiling.lanes == 1);
  };
  const int64_t pitch = problem.source.strides[3];
  tiling.stages_source = !is_direct(problem.source) || problem.combine == Combine::matched ||
                         (tiling.by_columns && (pitch < tiling.lanes || pitch > kFewLanes));
  const bool stores =
      is_direct(epilogue.dst()) && (!tiling.by_columns || epilogue.dst().strides[3] == tiling.lanes);
  if (stores && tiling.type == fuseprim_f32 && epilogue.domain == Domain::f32 && epilogue.ends_after(1))
    tiling.clamp = Clamp::of(epilogue.nodes[0]);
  tiling.stages_results = !stores || (!epilogue.is_bare() && !tiling.clamp);

  const double values = static_cast<double>(problem.source_dims().product()) +
                        static_cast<double>(dims.product()) * static_cast<double>(problem.most_taps());
  const int team = threads.planned_for(values * size_of(tiling.type));
  TileShape& tile = tiling.tile = largest_tile(problem, tiling);
  const auto counts = [&] {
    return Dims{ceil_div(dims[3], tile.columns), dims[0], ceil_div(dims[kLaneAxis], tiling.lanes), dims[1],
                ceil_div(dims[2], tile.rows)};
  };
  const auto is_coarse = [&] { return team > 1 && counts().product() < 8 * team; };
  while (is_coarse() && tile.rows > 1) tile.rows = ceil_div(tile.rows, 2);
  while (is_coarse() && tile.columns > 64) tile.columns = ceil_div(tile.columns, 2);
  tile.rows = even_piece(dims[2], tile.rows);
  tiling.repetition = Repetition(problem.axes[2]);
  tile.columns = tiling.repetition.choose_tile(tile.columns);
  // A table that is hardly read again should at least stay in the first-level cache.
  if (!tiling.repetition.repeats() && dims.product() < kFewRows * dims[3])
    tile.columns = std::min(tile.columns, kLoneRowColumns);

  tiling.reads_whole_rows = reads_whole_rows(problem.axes[2], tile.columns);
  tiling.source_pixels = source_pixels(problem.axes, tile);
  tiling.counts = counts();
  tiling.threads = static_cast<int>(std::min<int64_t>(team, tiling.counts.product()));
  return tiling;
}

}  // namespace fuseprim::impl::cpu
