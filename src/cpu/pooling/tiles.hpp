#pragma once

#include "cpu/expression/block.hpp"
#include "cpu/pooling/kernels.hpp"

// The parts that a pass over windows is made of. Indices are over [outer, depth, rows, columns, lanes].
namespace fuseprim::impl::cpu {

// The windows of neighbouring indices along one axis.
class AxisTable {
 public:
  // It keeps up to this many entries for earlier indices, which the next plane or image will ask for again.
  explicit AxisTable(size_t most_kept) : most_kept_(most_kept) {}

  // Returns false if it holds these already.
  bool fill(const PoolingAxis& axis, Combine combine, int64_t first_index, int64_t count);

  std::span<const Taps> taps() const {
    return std::span(taps_).subspan(chosen_.first - first_index_, chosen_.count);
  }
  const double* weights() const { return weights_.data(); }
  int64_t step() const { return step_; }
  OuterTaps with_stride(int64_t stride) const { return {taps(), weights(), stride, step_}; }
  // The positions that they span together, which may be none.
  Window span() const { return span_; }

 private:
  void append(const PoolingAxis& axis, Combine combine, int64_t begin, int64_t end);
  void append_resampled(const PoolingAxis& axis, int64_t begin, int64_t end);

  Window chosen_{-1, 0};
  size_t most_kept_;
  int64_t first_index_ = 0;
  std::vector<Taps> taps_;
  std::vector<double> weights_;
  int64_t step_ = 1;
  Window span_;
};

// The columns' windows, in the form that vectors along a row need. Offsets count from their span.
class ColumnTable {
 public:
  void fill(const AxisTable& columns, Combine combine, DataType type, int64_t lanes, int64_t source_pitch);
  ElementTaps view() const {
    return {offsets_.data(), counts_.data(),      stretches_.data(),
            factors_.data(), std::ssize(counts_), distance_};
  }

 private:
  template <class T>
  void fill_factors(const AxisTable& columns, Combine combine, int64_t lanes, int64_t most_taps);

  std::vector<int32_t> offsets_;
  std::vector<int32_t> counts_;
  std::vector<Stretch> stretches_;
  std::vector<char> factors_;
  int64_t distance_ = 0;
};

// Runs a map between tensors and a buffer that holds a tile of pixels, row after row.
class TileMap {
 public:
  // The view that stands for that buffer in the map.
  static View buffer(DataType type, int64_t pitch) {
    return {.slot = kBlockSlot, .type = type, .strides = {0, 0, 0, pitch, 1}};
  }

  TileMap(const Map& map, int64_t lanes, int64_t pixel_bytes);

  void run(Slots slots, Dims origin, TileShape pixels, int64_t lanes, char* buffer) const;

 private:
  int64_t joined_columns_;  // rows of this length follow each other evenly in every tensor; 0 if none do
  int64_t pixel_bytes_;
  Dims order_;  // of the axes in `map_`
  BlockMap map_;
};

}  // namespace fuseprim::impl::cpu
