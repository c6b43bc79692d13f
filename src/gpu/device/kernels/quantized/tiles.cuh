// The tiles of a quantized or grouped product, and where their operands' lines start.
#pragma once

#include "kernels/quantized/row_groups.cuh"
#include "scheduler/tile_order.cuh"
#include "values/narrow.cuh"

constexpr int kTileRows = kConfig.tile_rows;
constexpr int kTileColumns = kConfig.tile_columns;
constexpr bool kIsGrouped = static_cast<bool>(kConfig.groups.ends);

inline RowGroups<kConfig.groups> row_groups(const Parameters& parameters) {
  return {parameters.loop, parameters.groups};
}

struct Tile {
  Index first_row;  // counting through all of the loop's axes but the last
  Index first_column;
  int rows;  // 0 if there is no such tile
  int group;
  bool is_past_ends;  // then it is an empty sum, and its group is the first

  Place place(int row, Index column, const Loop& loop) const {
    Place result = Place::of(first_row + row, loop.dims);
    result.inner() = column;
    return result;
  }
  Place in_src(int row, const Parameters& parameters) const {
    Place result = place(row, 0, parameters.loop);
    if constexpr (kIsGrouped)
      result.at[kRank - 2] = is_past_ends ? 0 : row_groups(parameters).src_row(first_row + row);
    return result;
  }
  Place in_weights(Index column, const Loop& loop) const {
    Place result = place(0, column, loop);
    if constexpr (kIsGrouped) result.at[0] = group;
    return result;
  }

  T with_bias(T sum, Index column, const Loop& loop) const {
    if constexpr (!kConfig.bias) return sum;
    return is_past_ends ? sum : sum + to<T>(*loop.address<kConfig.bias>(in_weights(column, loop)));
  }
};

// Whole warps call it, with rising numbers. For groups it goes through their ends 32 at a time, and counts
// the rows past the last as one more group.
class TileFinder {
 public:
  Tile find(Index number, const Parameters& parameters) {
    // Only bad ends make more.
    if (number >= parameters.tiles) return {};
    Index start = 0;
    Index rows = parameters.rows;
    int group = 0;
    if constexpr (kIsGrouped) {
      while (number >= __shfl_sync(~0U, tiles_end_, kWarp - 1)) {
        if (next_group_ > parameters.groups.count) return {};
        read_next_ends(parameters);
      }
      const int lane = __ffs(warp_ballot(number < tiles_end_)) - 1;
      group = next_group_ - kWarp + lane;
      start = __shfl_sync(~0U, start_, lane);
      rows = __shfl_sync(~0U, rows_, lane);
      number -= __shfl_sync(~0U, tiles_end_, lane) - tiles_down(rows) * parameters.tiles_across;
    } else {
      Index matrix = number;
      number = take_remainder(matrix, parameters.tiles_per_matrix);
      start = matrix * rows;
    }
    const auto [at] =
        locate_in_groups(number, parameters.tiles_per_band, parameters.band_height, tiles_down(rows));
    const bool is_past_ends = kIsGrouped && group == parameters.groups.count;
    return {start + at[0] * kTileRows, at[1] * kTileColumns,
            valid_in_run(rows - at[0] * kTileRows, kTileRows), is_past_ends ? 0 : group, is_past_ends};
  }

 private:
  static Index tiles_down(Index rows) { return (rows + kTileRows - 1) / kTileRows; }

  void read_next_ends(const Parameters& parameters) {
    const int lane = threadIdx.x % kWarp;
    const int group = next_group_ + lane;
    const auto ends = row_groups(parameters).ends();
    const auto start_of = [&](int which) {
      return which <= ends.count ? ends.start_of(which) : Index{parameters.rows};
    };
    start_ = start_of(group);
    rows_ = larger<Index>(start_of(group + 1) - start_, 0);
    const Index before = __shfl_sync(~0U, tiles_end_, kWarp - 1);
    tiles_end_ = tiles_down(rows_) * parameters.tiles_across;
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const Index other = __shfl_up_sync(~0U, tiles_end_, distance);
      if (lane >= distance) tiles_end_ += other;
    }
    tiles_end_ += before;
    next_group_ += kWarp;
  }

  int next_group_ = 0;
  // Of this lane's group.
  Index start_ = 0;
  Index rows_ = 0;
  Index tiles_end_ = 0;
};

// The offsets at which a line starts in each of an operand's tensors.
template <OperandTensors kOf>
struct Line {
  Index elements, scales, zero_points;

  static Line at(Place place, const OperandSteps& steps, const Loop& loop) {
    Line line{place.offset(loop.strides[kOf.elements.number])};
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) place.at[axis] = divide(place.at[axis], steps.groups[axis]);
    if constexpr (kOf.scales) line.scales = place.offset(loop.strides[kOf.scales.number]);
    if constexpr (kOf.zero_points) line.zero_points = place.offset(loop.strides[kOf.zero_points.number]);
    return line;
  }

  T value(Index k, const OperandSteps& steps, const Loop& loop) const {
    T result = element_at<T>(loop.address<kOf.elements>(), elements + k * steps.k_stride);
    [[maybe_unused]] const Index group = divide(k, steps.k_group);
    if constexpr (kOf.zero_points)
      result -=
          element_at<T>(loop.address<kOf.zero_points>(), zero_points + group * steps.zero_points_k_stride);
    if constexpr (kOf.scales)
      result *= element_at<T>(loop.address<kOf.scales>(), scales + group * steps.scales_k_stride);
    return result;
  }
};
