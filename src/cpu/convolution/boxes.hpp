#pragma once

#include "cpu/convolution/convolution.hpp"
#include "cpu/expression/folds.hpp"

// The parts of a tensor that our own kernels take at once.
namespace fuseprim::impl::cpu::convolution {

struct Box {
  Dims origin;
  Dims sizes;
};

struct Range {
  int64_t first;
  int64_t count;
};

// The `index`th of the ranges of `size` that make up `whole`.
inline Range range_at(int64_t index, int64_t size, int64_t whole) {
  return {index * size, std::min(size, whole - index * size)};
}

// From positions, which are [batch, spatial...], to a tensor's axes.
inline Dims with_channels(const Dims& positions, int64_t groups, int64_t channels) {
  return {positions[0], groups, channels, positions[1], positions[2], positions[3]};
}
inline Box with_channels(const Box& positions, Range groups, Range channels) {
  return {with_channels(positions.origin, groups.first, channels.first),
          with_channels(positions.sizes, groups.count, channels.count)};
}
inline Dims positions_of(const Dims& tensor) { return {tensor[0], tensor[3], tensor[4], tensor[5]}; }

// Cuts positions along one axis, so that every box is the beginning of a whole one.
class Boxes {
 public:
  Boxes(const Dims& whole, int64_t most_positions);
  // Of a problem's output.
  Boxes(const ConvolutionProblem& problem, int64_t most_positions)
      : Boxes(positions_of(problem.output_dims()), most_positions) {}
  // Boxes of the same sizes, over fewer positions.
  Boxes within(const Dims& whole) const;

  const Dims& sizes() const { return sizes_; }
  int64_t count() const { return counts_.product(); }
  // How many whole boxes hold as many positions.
  double equivalent_count() const {
    return static_cast<double>(whole_.product()) / static_cast<double>(sizes_.product());
  }
  Box at(int64_t index) const;
  // Of each position in a whole box.
  std::vector<int64_t> offsets(const Dims& strides) const;

 private:
  Dims whole_;
  Dims sizes_;
  Dims counts_;
};

// Writes the offset of each index of `sizes`, in row-major order.
void list_offsets(const Dims& sizes, const Dims& strides, int64_t first, int64_t* offsets);
std::vector<int64_t> list_offsets(const Dims& sizes, const Dims& strides);

// Runs a map on boxes of up to `sizes`. Its view with kBlockSlot is a buffer that holds one of them.
class BoxMap {
 public:
  BoxMap(Map map, const Dims& sizes);
  // For an epilogue, whose boxes each lie within one of a task.
  BoxMap(Plan& plan, Map map, const Dims& sizes, const Dims& task_sizes);

  const PartialTotals& partials() const { return partials_; }

  void run(Slots slots, const Box& box, char* buffer) const;

  // An estimate for one whole box, between a buffer and a tensor with these strides.
  static double cycles(const Dims& sizes, const Dims& buffer, const Dims& tensor);

 private:
  // The axes that make up the two sides of each block, the innermost first.
  struct Sides {
    Dims rows;
    Dims columns;
  };

  static Sides choose_sides(const Dims& sizes, const Dims& buffer, const Dims& tensor,
                            std::span<Dims* const> others);
  Map with_sides(Map map);

  PartialTotals partials_;
  Dims sizes_;
  Sides sides_;
  bool fills_ = false;  // the buffer
  // The tensor, if the map only copies small blocks. Starting it would take longer than moving one.
  std::optional<View> copied_;
  Dims buffer_steps_;  // in bytes
  BlockMap map_;
};

}  // namespace fuseprim::impl::cpu::convolution
