#include "cpu/rows/tiling.hpp"

#include <numeric>

#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {
namespace {

// All in elements.
constexpr int64_t kSmallTile = 2048;      // stays in L1 with its results
constexpr int64_t kLargeTile = 16 << 10;  // of a row that takes several
constexpr int64_t kCachedBlock = 64 << 10;
constexpr int64_t kLargestKept = 256 << 10;  // softmax keeps its exponentials for a block of one tile
constexpr int64_t kMostCells = 1024;
constexpr int64_t kFewestColumns = 64;
// The many cells of a large group would leave a tile's rows too short to stream, so it grows, up to a limit.
constexpr int64_t kStreamingRow = 256;
constexpr int64_t kLargestTile = 128 << 10;
// Shorter rows are transposed.
constexpr int64_t kShortRow = 12;
constexpr int64_t kFewCells = 7;  // likewise, where they need no sum across lanes

}  // namespace

TileSource::TileSource(const View& view, int64_t row_stride, int64_t column_stride, TileShape largest,
                       Domain domain, Storage storage)
    : view_(view), pitch_(row_stride) {
  if (storage != Storage::plain ||
      (view.type == type_of(domain) && (column_stride == 1 || largest.columns == 1)))
    return;
  if (row_stride != 0) pitch_ = largest.columns;
  reader_.emplace(BlockReader::Source{view.type, row_stride, column_stride},
                  TileShape{pitch_ == 0 ? 1 : largest.rows, largest.columns}, domain, largest.columns);
}

void TileSource::convert(const char* first, TileShape shape, void* buffer) const {
  if (reader_) reader_->run(first, {pitch_ == 0 ? 1 : shape.rows, shape.columns}, buffer);
}

RowsTiling::RowsTiling(const RowsProblem& given, Threads threads)
    : problem(given),
      outer_rank(problem.arrange() - 1),
      cells_per_row(std::max<int64_t>(given.group_size, 1)),
      values_per_cell(given.values_per_row() / cells_per_row) {
  orient();
  const Dims& dims = problem.epilogue.dims;
  const double work = static_cast<double>(dims.product()) * (problem.is_softmax() ? 24 : 12);
  wanted_threads = Threads::worth(work);
  planned_threads = threads.planned_for(work);
  choose_sizes();

  blocks = tiles = dims;
  for (int axis = 0; axis < dims.size(); ++axis) (problem.is_value_axis(axis) ? blocks : tiles)[axis] = 1;
  blocks[cell_axis] = ceil_div(dims[cell_axis], block_cells);
  const int64_t count = blocks.product();
  if (count < 4 * planned_threads && count % planned_threads != 0) {
    slices = planned_threads / std::gcd<int64_t>(count, planned_threads);
    const int64_t shares = ceil_div(slices, values_per_cell / dims[value_axis]);
    tile_values = std::min(tile_values, ceil_div(dims[value_axis], shares));
  }
  tiles[value_axis] = ceil_div(dims[value_axis], tile_values);
  slices = std::min(slices, tiles.product());
}

void RowsTiling::orient() {
  const Dims& dims = problem.epilogue.dims;
  const int last = dims.size() - 1;
  const int64_t cells = dims[outer_rank];
  const int64_t values = dims[last];
  const bool cells_are_closer =
      std::abs(problem.src.strides[outer_rank]) < std::abs(problem.src.strides[last]);
  cells_are_columns = cells < (cells_are_closer ? kFewCells : kShortRow) || values < kShortRow
                          ? cells > values
                          : cells_are_closer;
  cell_axis = cells_are_columns ? last : last - 1;
  value_axis = cells_are_columns ? last - 1 : last;
  problem.move_axis(outer_rank, cell_axis);
}

void RowsTiling::choose_sizes() {
  const int64_t cells = problem.epilogue.dims[cell_axis];
  const int64_t values = problem.epilogue.dims[value_axis];
  // Pre-ops read their tensors in bursts. Beyond the caches, those must be long for the processor to fetch
  // ahead.
  const bool streams_pre_ops = problem.prologue && problem.epilogue.dims.product() >= 16 * kCachedBlock;
  const bool wants_whole_rows = problem.is_softmax() || problem.operation == RowsOperation::identity;
  int64_t wanted = (streams_pre_ops ? kLargeTile : kSmallTile) / values;
  int64_t unit = cells_per_row;
  if (cells_are_columns) {
    // Long rows stream best, but narrow ones pay where they let softmax keep its exponentials, or a quantizer
    // its values.
    const bool keeps = wants_whole_rows && values_per_cell * kFewestColumns <= kLargestKept;
    if (values > kShortRow)
      wanted = keeps ? std::max(kFewestColumns, kCachedBlock / values_per_cell) : kMostCells;
    // An epilogue's functions take four groups side by side.
    for (const int64_t whole : {kGroup, 4 * kGroup}) {
      if (std::lcm(unit, whole) <= wanted) unit = std::lcm(unit, whole);
    }
  } else if (problem.has_parameter_gradients() && !problem.has_channels) {
    // Their sums are loaded and stored once for four rows.
    wanted = round_up(std::max<int64_t>(wanted, 1), 4);
  }
  block_cells = std::min(cells, even_piece(cells, std::min(wanted, kMostCells), unit));
  const int64_t tile =
      cells_are_columns ? kLargeTile : std::clamp(cells_per_row * kStreamingRow, kLargeTile, kLargestTile);
  const bool is_one_tile = values <= (wants_whole_rows ? kLargestKept : tile) / block_cells;
  tile_values =
      is_one_tile ? values
                  : std::min(values, even_piece(values, tile / block_cells, cells_are_columns ? 4 : kGroup));
}

TileSource RowsTiling::tiles_of(const View& view, Storage storage) const {
  return {view,
          view.strides.from_end(1),
          view.strides.back(),
          shape_of(block_cells, tile_values),
          problem.epilogue.domain,
          storage};
}

TileSource RowsTiling::cells_of(const View& view) const {
  return {view, 0, view.strides[cell_axis], {1, block_cells}, problem.epilogue.domain};
}

}  // namespace fuseprim::impl::cpu
