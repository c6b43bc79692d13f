// A convolution as a matrix product whose operands are never written out. Its rows are pixels, its columns
// the result's channels, and its depth taps times the data's channels. For the weights, rows are the
// gradient's channels, columns taps times the data's channels, and the depth pixels. A tap's channels are
// counted in pieces of kPiece. A tile of a transposed convolution holds one phase: pixels a stride apart,
// which meet the same taps.
#pragma once

#include "kernels/convolution/geometry.cuh"

constexpr int kTileRows = kConfig.tile_rows;
constexpr int kTileColumns = kConfig.tile_columns;
constexpr int kPiece = kConfig.piece;

// What a pixel, a piece of a tap or a line adds to the places of the operands' elements.
struct Term {
  Offset data = 0;
  Offset other = 0;
  Offset at[3] = {};
  bool exists = true;
  int count = kPiece;
  Index outer = 0, channel = 0;  // which find its zero point
};

// A piece of an operand, of which `count` elements are there if it exists at all.
struct Spot {
  Index offset;
  bool exists;
  int count;
};

struct Tile {
  const Parameters& parameters;
  const Geometry& geometry;
  Coordinates<7> in_grid;
  Window windows[3];
  Index all_pieces;
  Index begin;  // of this block's part of the depth
  Index end;

  explicit Tile(const Parameters& parameters)
      : parameters(parameters),
        geometry(parameters.geometry),
        in_grid(Coordinates<7>::of(static_cast<Index>(blockIdx.x), parameters.grid)),
        all_pieces(parameters.pieces) {
#pragma unroll
    for (int axis = kConfig.first_axis; axis < 3; ++axis) {
      windows[axis] = Window::of(geometry.axes[axis], phase(axis));
      all_pieces *= windows[axis].taps;
    }
    const Index each = parameters.depth_per_split;
    begin = split() * each;
    end = begin + smaller(each, (kFindsWeights ? pixels() : all_pieces) - begin);
  }

  Index split() const { return in_grid.at[0]; }
  Index group() const { return in_grid.at[1]; }
  Index phase(int axis) const { return kTransposed ? in_grid.at[3 + axis] : 0; }
  Index first_row() const { return in_grid.at[2] * kTileRows; }
  Index first_column() const { return in_grid.at[6] * kTileColumns; }
  Index pixels() const { return parameters.pixels; }
  Index lines() const { return parameters.lines; }

  Term pixel(Index number) const {
    Term term;
#pragma unroll
    for (int axis = 2; axis >= kConfig.first_axis; --axis) {
      const Offset position = take_remainder(number, geometry.axes[axis].positions);
      term.at[axis] =
          windows[axis].start + (kTransposed ? position : times(position, geometry.axes[axis].stride));
      term.data += times(term.at[axis], geometry.data_strides[kSpatial + axis]);
      if (kFindsWeights) term.other += times(position, geometry.other_strides[kSpatial + axis]);
    }
    term.outer = number;
    term.data += times(number, geometry.data_strides[kOuter]);
    if (kFindsWeights) term.other += times(number, geometry.other_strides[kOuter]);
    return term;
  }

  Index take_tap(Index& number, int axis) const {
    if (axis == kConfig.first_axis) return number;
    return take_remainder(number, geometry.axes[axis].taps[windows[axis].has_fewer ? 1 : 0]);
  }

  Term piece(Index number, Index limit) const {
    Term term;
    term.exists = number < limit;
    const Index channel = take_remainder(number, parameters.pieces) * kPiece;
    term.channel = channel;
    term.count = valid_in_run(geometry.channels - channel, kPiece);
    term.data = kPiece > 1 ? channel : times(channel, geometry.data_strides[kInner]);
    if (!kFindsWeights) term.other = kPiece > 1 ? channel : times(channel, geometry.other_strides[kInner]);
#pragma unroll
    for (int axis = 2; axis >= kConfig.first_axis; --axis) {
      const Index tap = take_tap(number, axis);
      term.at[axis] = times(tap, geometry.axes[axis].tap_step);
      term.data += times(term.at[axis], geometry.data_strides[kSpatial + axis]);
      if (!kFindsWeights) {
        term.other +=
            times(windows[axis].in_kernel(geometry.axes[axis], tap), geometry.other_strides[kSpatial + axis]);
      }
    }
    return term;
  }

  // `index` counts the tile's rows or columns. Rows past the last pixel lie far out in the padding:
  // L2 would be slow to serve them all with the last one.
  Term data_line(int index) const {
    Term term =
        kFindsWeights ? piece((first_column() + index) / kPiece, all_pieces) : pixel(first_row() + index);
    if (!kFindsWeights && first_row() + index >= pixels()) term.at[2] = Offset{1} << (8 * sizeof(Offset) - 1);
    term.data += times(group(), geometry.data_strides[kGroup]);
    return term;
  }
  Term other_line(int index) const {
    const Index line = (kFindsWeights ? first_row() : first_column()) + index;
    Term term;
    term.other = times(group(), geometry.other_strides[kGroup]) +
                 times(line, geometry.other_strides[kFindsWeights ? kInner : kOuter]);
    term.outer = line;
    term.exists = line < lines();
    if (kFindsWeights) term.count = valid_in_run(lines() - line, kPiece);
    return term;
  }
  Term at_depth(Index depth) const {
    if constexpr (kFindsWeights) {
      Term term = pixel(depth);
      term.exists = depth < end;
      return term;
    } else {
      return piece(depth, end);
    }
  }

  Spot in_data(const Term& line, const Term& depth) const {
    bool exists = line.exists & depth.exists;
#pragma unroll
    for (int axis = kConfig.first_axis; axis < 3; ++axis)
      exists &= line.at[axis] + depth.at[axis] < static_cast<Offset>(geometry.axes[axis].data_size);
    return {static_cast<Index>(line.data + depth.data), exists, kFindsWeights ? line.count : depth.count};
  }
  Spot in_other(const Term& line, const Term& depth) const {
    return {static_cast<Index>(line.other + depth.other), line.exists && depth.exists,
            kFindsWeights ? line.count : depth.count};
  }

  // The run at a column of the tile, in the result's first row. It may have no valid element.
  Run run_at_column(int column) const {
    Run run{};
    run.place.at[kGroup] = group();
    const Index position = first_column() + column;
    if constexpr (kFindsWeights) {
      Index number = position / kPiece;
      if (number >= all_pieces) return run;
      run.place.inner() = take_remainder(number, parameters.pieces) * kPiece + position % kPiece;
#pragma unroll
      for (int axis = 2; axis >= kConfig.first_axis; --axis)
        run.place.at[kSpatial + axis] = take_tap(number, axis);
    } else {
      run.place.inner() = position;
    }
    run.valid = valid_in_run(parameters.loop.row_length - run.place.inner());
    return run;
  }

  // Tells whether the result has that row of the tile.
  bool move_to_row(Run& run, int row) const {
    Index number = first_row() + row;
    bool exists = number < (kFindsWeights ? lines() : pixels());
    if constexpr (!kFindsWeights) {
#pragma unroll
      for (int axis = 2; axis >= kConfig.first_axis; --axis) {
        const Axis& along = geometry.axes[axis];
        Index position = take_remainder(number, along.positions);
        if (kTransposed) {
          position = position * along.stride + phase(axis);
          exists &= position < along.pixels;
        }
        run.place.at[kSpatial + axis] = position;
      }
    }
    run.place.at[kOuter] = number;
    return exists;
  }
};

// A tile's accumulators pass through shared memory to become runs.
struct alignas(16) StagedTile {
  Result at[kTileRows][kTileColumns + kTilePadding];
};

// The row lanes go down the rows side by side, as neighbours with stores_by_row. Each keeps its columns, and
// loads the inputs of several rows before it stores any.
inline void finish_tile(const Tile& tile, const StagedTile& staged) {
  constexpr int kColumnLanes = kThreads / kConfig.row_lanes;
  const Loop& loop = tile.parameters.loop;
  const s64 dst_offset = tile.split() * tile.parameters.split_stride.value;
  const int top = kConfig.stores_by_row ? threadIdx.x % kConfig.row_lanes : threadIdx.x / kColumnLanes;
  const int left = kConfig.stores_by_row ? threadIdx.x / kConfig.row_lanes : threadIdx.x % kColumnLanes;
#pragma unroll 1
  for (int column = left * kWidth; column < kTileColumns; column += kColumnLanes * kWidth) {
    const Run first = tile.run_at_column(column);
    if (first.valid <= 0) continue;
    Inputs kept{};
    kept.load<Which::repeating>(loop, first);
#pragma unroll 1
    for (int row = top; row < kTileRows; row += kConfig.rows_at_once * kConfig.row_lanes) {
      Run runs[kConfig.rows_at_once];
      bool exists[kConfig.rows_at_once];
      Inputs inputs[kConfig.rows_at_once];
#pragma unroll
      for (int index = 0; index < kConfig.rows_at_once; ++index) {
        runs[index] = first;
        inputs[index] = kept;
        exists[index] = tile.move_to_row(runs[index], row + index * kConfig.row_lanes);
        if (exists[index]) inputs[index].load<Which::changing>(loop, runs[index]);
      }
#pragma unroll
      for (int index = 0; index < kConfig.rows_at_once; ++index) {
        if (!exists[index]) continue;
        const auto results =
            Packed<Result, kWidth>::load_whole(&staged.at[row + index * kConfig.row_lanes][column]);
        const Outputs outputs =
            compute_run(loop, inputs[index], [&](int element) { return results[element]; });
        outputs.store(loop, runs[index], dst_offset);
      }
    }
  }
}
