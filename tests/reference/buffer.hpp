#pragma once

#include "reference/problem.hpp"

namespace fuseprim::test {

// A tensor's bytes on the host, between two guard bands. All of it starts as poison: NaN, where the type has
// one. The buffer is to be placed at a multiple of 256 bytes.
class Buffer {
 public:
  explicit Buffer(const Tensor& tensor);

  const Tensor& tensor() const { return tensor_; }
  int parts() const { return is_complex(tensor_.type) ? 2 : 1; }
  // The byte at which element (0, ..., 0) lies.
  dim origin() const { return origin_; }
  // Positions count the scalars from the buffer's start.
  dim positions() const { return 8 * std::ssize(bytes) / part_bits_; }
  // `index` may have more dimensions than the tensor, which broadcasts.
  dim position_of(const dims& index) const {
    dim position = first_;
    const dim* aligned = index.data() + (index.size() - steps_.size());
    for (size_t axis = 0; axis < steps_.size(); ++axis) position += aligned[axis] * steps_[axis];
    return position;
  }
  Real at(dim position) const;
  Real at(const dims& index, int part = 0) const { return at(position_of(index) + part); }
  void set(dim position, Real value);
  void set(const dims& index, Real value) { set(position_of(index), value); }
  // Sets every part of every element, in row-major order.
  void generate(const std::function<Real()>& next);
  // Takes the bits of every element, and no others, from a buffer of the same tensor.
  void copy_elements(const Buffer& source);

  std::vector<std::byte> bytes;

 private:
  std::byte nibble(dim position) const { return bytes[position / 2] >> position % 2 * 4 & std::byte{15}; }
  void set_nibble(dim position, std::byte bits) {
    bytes[position / 2] ^= (nibble(position) ^ bits) << position % 2 * 4;
  }

  Tensor tensor_;
  dims steps_;  // 0 where the size is 1
  dim part_bits_;
  dim origin_;
  dim first_;  // the position there
};

// By argument id. An input that is an output's view has no buffer of its own.
using Buffers = std::map<int, Buffer>;

}  // namespace fuseprim::test
