#include <cstring>

#include "common/candidate.hpp"
#include "cpu/expression/map.hpp"
#include "cpu/pooling/scatter.hpp"
#include "cpu/pooling/tiles.hpp"
#include "cpu/pooling/tiling.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {
namespace {

constexpr int kLaneAxis = PoolingLoop::kLaneAxis;
constexpr size_t kMostKeptEntries = 8192;

// For each tile: finds its windows, brings in the source, has a kernel combine it, and runs the epilogue.
class PoolingPass {
 public:
  PoolingPass(const PoolingLoop& problem, Plan& plan)
      : problem_(problem),
        tiling_(choose_tiling(problem, threads_of(plan))),
        reads_indices_(problem.combine == Combine::matched),
        writes_indices_(problem.indices && !reads_indices_),
        fetches_source_(!tiling_.stages_source && problem.lanes() == tiling_.lanes &&
                        problem.source.strides[3] == tiling_.lanes &&
                        problem.axes[2].extent(1) * tiling_.pixel_bytes() <= kPrefetchBytes),
        lane_kernel_(lane_kernel(tiling_.type, problem.combine, writes_indices_)),
        column_kernel_(column_kernel(tiling_.type, problem.combine)),
        threads_(threads_of(plan)) {
    const Map& epilogue = problem.epilogue;
    const auto add_map = [&](std::optional<TileMap>& target, const Map& map) {
      target.emplace(map, tiling_.lanes, tiling_.pixel_bytes());
    };
    const View values = TileMap::buffer(tiling_.type, tiling_.lanes);
    const View indices =
        TileMap::buffer(size_of(tiling_.type) == 4 ? fuseprim_s32 : fuseprim_s64, tiling_.lanes);
    if (tiling_.stages_source)
      add_map(read_source_, conversion(problem.source_dims(), problem.source, values));
    if (tiling_.stages_results) add_map(write_results_, epilogue.reading(values));
    if (problem.indices) {
      add_map(move_indices_, reads_indices_ ? conversion(problem.source_dims(), *problem.indices, indices)
                                            : conversion(epilogue.dims, indices, *problem.indices));
    }
    ScratchpadLayout own;
    const int64_t source_bytes = tiling_.stages_source ? tiling_.source_pixels * tiling_.pixel_bytes() : 0;
    const int64_t result_bytes = tiling_.tile.count() * tiling_.pixel_bytes();
    own.reserve(source_bytes);
    results_offset_ = own.reserve(tiling_.stages_results ? result_bytes : 0);
    indices_offset_ = own.reserve(reads_indices_ ? source_bytes : writes_indices_ ? result_bytes : 0);
    buffer_bytes_ = own.size();
    buffers_offset_ = plan.scratchpad().reserve(tiling_.threads * buffer_bytes_);
  }

  std::string description() const {
    return text("windows in ", tiling_.type, tiling_.by_columns ? " along rows" : " across lanes",
                ", tiles of ", tiling_.tile.rows, " x ", tiling_.tile.columns, " x ", tiling_.lanes,
                tiling_.repetition.repeats() ? " that share their windows" : "",
                tiling_.stages_source ? ", read through a buffer" : ", read in place",
                tiling_.stages_results ? ", with the epilogue"
                : tiling_.clamp        ? ", clamped in registers"
                                       : "");
  }

  void run(Slots slots) const {
    const Dims& tiles = tiling_.counts;
    threads_.share(tiling_.threads, tiles.product(), [&](int thread, int64_t begin, int64_t end) {
      Worker worker{.buffer = buffer_bytes_ == 0
                                  ? nullptr
                                  : scratchpad_at(slots, buffers_offset_ + thread * buffer_bytes_)};
      Dims index = index_at(begin, tiles);
      for (int64_t task = begin; task < end; ++task, advance(index, tiles)) {
        const Dims origin{index[1], index[3], index[4] * tiling_.tile.rows, index[0] * tiling_.tile.columns,
                          index[2] * tiling_.lanes};
        run_tile(slots, origin, worker);
      }
    });
  }

 private:
  struct Worker {
    char* buffer;
    // Tiles never return to earlier columns.
    std::array<AxisTable, 3> tables{AxisTable(kMostKeptEntries), AxisTable(kMostKeptEntries), AxisTable(0)};
    int64_t column_shift = 0;  // from the positions in the columns' table to those of the tile
    ColumnTable columns;
    std::vector<Line> lines;
  };

  // Where the kernel finds the source: position (0, 0, 0) lies `origin` elements from `data`.
  struct Source {
    const char* data;
    int64_t origin;
    std::array<int64_t, 3> strides;
  };

  Source fetch(Slots slots, const Dims& origin, int64_t lanes, const Worker& worker) const {
    if (!read_source_) {
      const Dims& strides = problem_.source.strides;
      const char* const data = address_at(problem_.source, slots, {origin[0], 0, 0, 0, origin[kLaneAxis]});
      return {data, worker.column_shift * strides[3], {strides[1], strides[2], strides[3]}};
    }
    const Window depth = worker.tables[0].span();
    const Window rows = worker.tables[1].span();
    Window columns = worker.tables[2].span();
    if (tiling_.reads_whole_rows && columns.count != 0) columns = {0, problem_.axes[2].positions()};
    const TileShape slice{rows.count, columns.count};
    for (int64_t layer = 0; layer < depth.count; layer += problem_.axes[0].step()) {
      const Dims first{origin[0], depth.first + layer, rows.first, columns.first + worker.column_shift,
                       origin[kLaneAxis]};
      char* const target = worker.buffer + layer * slice.count() * tiling_.pixel_bytes();
      read_source_->run(slots, first, slice, lanes, target);
      if (move_indices_ && reads_indices_)
        move_indices_->run(slots, first, slice, lanes, target + indices_offset_);
    }
    const int64_t pitch = tiling_.lanes;
    return {worker.buffer,
            -(depth.first * slice.count() + rows.first * slice.columns + columns.first) * pitch,
            {slice.count() * pitch, slice.columns * pitch, pitch}};
  }

  // Where the kernel puts a tile. Pitches are in elements.
  struct Results {
    char* data;
    int64_t row_pitch;
    int64_t column_pitch;
  };

  void list_lines(const Source& source, const Taps& rows, int64_t first_cold_row, Worker& worker) const {
    const PoolingAxes& axes = problem_.axes;
    const Taps& layers = worker.tables[0].taps()[0];
    const auto weight = [&](int axis, const Taps& taps, int64_t tap) {
      return problem_.combine == Combine::weighted ? worker.tables[axis].weights()[taps.first_weight + tap]
                                                   : 1;
    };
    worker.lines.clear();
    for (int64_t layer_tap = 0; layer_tap < layers.count; ++layer_tap) {
      const int64_t layer = layers.first + layer_tap * worker.tables[0].step();
      for (int64_t row_tap = 0; row_tap < rows.count; ++row_tap) {
        const int64_t row = rows.first + row_tap * worker.tables[1].step();
        worker.lines.push_back(
            {source.origin + layer * source.strides[0] + row * source.strides[1],
             (layer * axes[1].positions() + row) * axes[2].positions() + worker.column_shift,
             weight(0, layers, layer_tap) * weight(1, rows, row_tap),
             fetches_source_ && row >= first_cold_row});
      }
    }
  }

  void run_tile(Slots slots, const Dims& origin, Worker& worker) const {
    const PoolingAxes& axes = problem_.axes;
    const Dims& dims = problem_.epilogue.dims;
    const TileShape tile{std::min(tiling_.tile.rows, dims[2] - origin[2]),
                         std::min(tiling_.tile.columns, dims[3] - origin[3])};
    const int64_t lanes = lanes_from(origin);
    worker.tables[0].fill(axes[0], problem_.combine, origin[1], 1);
    worker.tables[1].fill(axes[1], problem_.combine, origin[2], tile.rows);
    const Repetition::Likeness likeness = tiling_.repetition.likeness_of(origin[3], tile.columns);
    worker.column_shift = likeness.shift;
    const bool has_new_columns =
        worker.tables[2].fill(axes[2], problem_.combine, likeness.first, tile.columns);
    const Source source = fetch(slots, origin, lanes, worker);
    if (tiling_.by_columns && has_new_columns)
      worker.columns.fill(worker.tables[2], problem_.combine, tiling_.type, lanes, source.strides[2]);

    const View& dst = problem_.epilogue.dst();
    const Results results =
        write_results_ ? Results{worker.buffer + results_offset_, tile.columns * tiling_.lanes, tiling_.lanes}
                       : Results{address_at(dst, slots, origin), dst.strides[2], dst.strides[3]};
    if (tiling_.by_columns) {
      combine_along_rows(source, results, worker, upcoming_rows(slots, origin));
    } else {
      combine_across_lanes(source, results, worker, origin, address_at(dst, slots, origin));
    }
    if (write_results_) write_results_->run(slots, origin, tile, lanes, results.data);
    if (move_indices_ && writes_indices_)
      move_indices_->run(slots, origin, tile, lanes, worker.buffer + indices_offset_);
  }

  // What the epilogue is about to touch, or else what the kernel soon will.
  std::array<UpcomingRows, 2> upcoming_rows(Slots slots, const Dims& origin) const {
    const auto rows_of = [&](const View& view) {
      const int64_t size = size_of(view.type);
      return UpcomingRows{address_at(view, slots, origin) + (write_results_ ? 0 : kPrefetchBytes),
                          view.strides[2] * size, view.strides[3] == tiling_.lanes ? size : 0};
    };
    const std::vector<View>& inputs = problem_.epilogue.inputs;
    const auto operand = std::ranges::find_if(inputs, [](const View& view) { return view.strides[3] != 0; });
    return {rows_of(problem_.epilogue.dst()),
            rows_of(operand == inputs.end() ? problem_.epilogue.dst() : *operand)};
  }

  void combine_along_rows(const Source& source, const Results& results, const Worker& worker,
                          const std::array<UpcomingRows, 2>& upcoming) const {
    const Window columns = worker.tables[2].span();
    const int64_t pitch = source.strides[2];
    column_kernel_({.source = source.data,
                    .origin = source.origin + columns.first * pitch,
                    .line_length = columns.count == 0 ? 0 : (columns.count - 1) * pitch + tiling_.lanes,
                    .results = results.data,
                    .results_pitch = results.row_pitch,
                    .row_length = std::ssize(worker.tables[2].taps()) * tiling_.lanes,
                    .layers = worker.tables[0].with_stride(source.strides[0]),
                    .rows = worker.tables[1].with_stride(source.strides[1]),
                    .elements = worker.columns.view(),
                    .upcoming = upcoming,
                    .clamp = tiling_.clamp});
  }

  void combine_across_lanes(const Source& source, const Results& results, Worker& worker, const Dims& origin,
                            const char* first_of_dst) const {
    const PoolingAxis& axis = problem_.axes[1];
    const Dims& dims = problem_.epilogue.dims;
    const View& dst = problem_.epilogue.dst();
    char* const indices = problem_.indices ? worker.buffer + indices_offset_ : nullptr;
    WindowRow work{.source = source.data,
                   .source_pitch = source.strides[2],
                   .results_pitch = results.column_pitch,
                   .indices = indices,
                   .indices_pitch = tiling_.lanes,
                   .lanes = lanes_from(origin),
                   .columns = worker.tables[2].taps(),
                   .weights = worker.tables[2].weights(),
                   .step = worker.tables[2].step(),
                   .divides = is_integer(problem_.source.type),
                   .clamp = tiling_.clamp};
    const int64_t dense_row_bytes = std::ssize(work.columns) * tiling_.pixel_bytes();
    const int64_t row_bytes = results.row_pitch * size_of(tiling_.type);
    const bool fetches_dst = dst.strides[kLaneAxis] == 1 && work.lanes >= kGroup;
    const int64_t ahead = write_results_ ? 0 : kPrefetchBytes;
    // Enlarging by the nearest value repeats whole rows.
    const bool copies_rows = axis.rule == PoolingAxis::Rule::nearest && !axis.backward &&
                             work.results_pitch == tiling_.lanes && work.lanes == tiling_.lanes;
    const std::span<const Taps> rows = worker.tables[1].taps();
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      work.results = results.data + row * row_bytes;
      if (copies_rows && row > 0 && rows[row].first == rows[row - 1].first) {
        std::memcpy(work.results, results.data + (row - 1) * row_bytes, dense_row_bytes);
        continue;
      }
      list_lines(source, rows[row], row == 0 ? 0 : rows[row - 1].first + rows[row - 1].count, worker);
      work.lines = worker.lines;
      if (writes_indices_) work.indices = indices + row * dense_row_bytes;
      work.divisor = worker.tables[0].taps()[0].divisor * rows[row].divisor;
      work.first_position = (origin[1] * dims[2] + origin[2] + row) * dims[3] + origin[3];
      if (fetches_dst) {
        const int64_t size = size_of(dst.type);
        work.upcoming = {first_of_dst + row * dst.strides[2] * size + ahead, dst.strides[3] * size,
                         work.lanes * size};
      }
      lane_kernel_(work);
    }
  }

  int64_t lanes_from(const Dims& origin) const {
    return std::min(tiling_.lanes, problem_.lanes() - origin[kLaneAxis]);
  }

  PoolingLoop problem_;
  PoolingTiling tiling_;
  bool reads_indices_;
  bool writes_indices_;
  bool fetches_source_;  // wide windows stream well enough by themselves
  LaneKernel lane_kernel_;
  ColumnKernel column_kernel_;
  Threads threads_;

  std::optional<TileMap> read_source_;
  std::optional<TileMap> write_results_;
  std::optional<TileMap> move_indices_;
  // Each thread has a part of the scratchpad, which starts with the source's tile.
  int64_t buffers_offset_ = 0;
  int64_t results_offset_ = 0;
  int64_t indices_offset_ = 0;
  int64_t buffer_bytes_ = 0;
};

void add_gather(Plan& plan, const PoolingLoop& problem) {
  const auto pass = std::make_shared<const PoolingPass>(with_lanes_as_rows(problem), plan);
  plan.add(pass->description(), pass);
}

void add_pooling(Plan& plan, const PoolingLoop& problem) {
  if (!add_scatter(plan, problem)) add_gather(plan, problem);
}

}  // namespace

void add_pooling_candidates(Candidates& candidates) {
  candidates.add<PoolingProblem>({{"windows", always(add_pooling)}});
  candidates.add<ResamplingProblem>({{"windows", always(add_gather)}});
}

}  // namespace fuseprim::impl::cpu
