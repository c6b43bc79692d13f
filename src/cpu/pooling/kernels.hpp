#pragma once

#include <span>
#include <vector>

#include "common/problems/pooling.hpp"
#include "cpu/kernels/clamp.hpp"

namespace fuseprim::impl::cpu {

// One index's window along an axis.
struct Taps {
  int64_t first;
  int64_t count;
  double divisor;
  int64_t first_weight;
};

// A row of the source that a row of results reads.
struct Line {
  int64_t offset;    // of its column 0, in elements
  int64_t position;  // the same in the plane
  double weight;
  bool is_cold;  // it is dense, and no earlier row has brought it into the cache
};

// What to fetch of dst along with each column, in bytes.
struct UpcomingColumns {
  const char* data;
  int64_t pitch;
  int64_t length;
};

// A row of results, each with dense lanes. Indices are integers as wide as the values, and are laid out like
// the tensor that they go with. Pitches are in elements.
struct WindowRow {
  const void* source;
  int64_t source_pitch;
  void* results;
  int64_t results_pitch;
  void* indices;
  int64_t indices_pitch;  // of those that are written
  int64_t lanes;

  std::span<const Line> lines;
  std::span<const Taps> columns;
  const double* weights;
  UpcomingColumns upcoming;
  int64_t step;
  double divisor;          // of the two outer axes
  int64_t first_position;  // of the first result in its plane
  bool divides;            // a product with the reciprocal could round an integer's tie the wrong way
  std::optional<Clamp> clamp;
};

// The part of a line that one vector of results reads.
struct Stretch {
  static constexpr int kMostVectors = 4;

  int32_t begin;
  int32_t most_taps;
  // How many from `begin` on hold their first taps. Within a few, loads and shuffles do the work of a gather.
  uint8_t vectors;
  bool has_equal_counts;
  bool is_dense;  // they also follow each other
};

// The window of each element of a row of results, in arrays that hold whole groups.
struct ElementTaps {
  const int32_t* offsets;  // of the first tap, from the beginning of its stretch
  const int32_t* counts;
  const Stretch* stretches;
  const void* factors;  // an average's divisors, or all elements' weights for one tap after another
  int64_t padded_size;
  int64_t distance;  // between taps
};

// The windows of a tile along the layers or the rows.
struct OuterTaps {
  std::span<const Taps> taps;
  const double* weights;
  int64_t stride;  // in the source
  int64_t step;
};

// A tensor to fetch along with each vector of results, in bytes.
struct UpcomingRows {
  const char* data;
  int64_t pitch;
  int64_t element_size;
};

// A tile of f32 or f64 results with dense rows. Each window is a product of one for each axis, so the
// source's lines are first combined as whole vectors, and only that one line needs shuffles.
struct WindowTile {
  static constexpr int64_t longest_line(int64_t element_size) { return 8192 / element_size; }

  const void* source;
  int64_t origin;  // where the line of layer 0 and row 0 begins
  int64_t line_length;
  void* results;
  int64_t results_pitch;
  int64_t row_length;

  OuterTaps layers;  // has one window
  OuterTaps rows;
  ElementTaps elements;
  std::array<UpcomingRows, 2> upcoming;
  std::optional<Clamp> clamp;
};

using LaneKernel = void (*)(const WindowRow&);
using ColumnKernel = void (*)(const WindowTile&);

// Its vectors lie across lanes. It takes the type of a domain; max without indices also takes s8 and u8, and
// 16-bit types if each window holds one value.
LaneKernel lane_kernel(DataType type, Combine combine, bool writes_indices);
// Its vectors lie along rows, and it has no indices.
ColumnKernel column_kernel(DataType type, Combine combine);
// Lists the stretches of that kernel's vectors, and makes each offset count from its own.
void find_stretches(DataType type, std::span<int32_t> offsets, const int32_t* counts,
                    std::vector<Stretch>& stretches);

}  // namespace fuseprim::impl::cpu
