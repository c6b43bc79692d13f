#include "reference/buffer.hpp"

#include <cstring>

namespace fuseprim::test {

Buffer::Buffer(const Tensor& tensor) : tensor_(tensor), part_bits_(bits_of(part_of(tensor.type))) {
  constexpr dim kGuardBytes = 256;
  const bool empty = product_of(tensor.sizes) == 0;
  dim below = 0;
  dim above = parts();
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    steps_.push_back(empty || tensor.sizes[axis] == 1 ? 0 : tensor.strides[axis] * parts());
    const dim reach = steps_.back() * (tensor.sizes[axis] - 1);
    (reach < 0 ? below : above) += std::abs(reach);
  }
  const auto bytes_of = [&](dim scalars) { return (scalars * part_bits_ + 7) / 8; };
  origin_ = (bytes_of(below) + 2 * kGuardBytes - 1) / kGuardBytes * kGuardBytes + tensor.shift * bytes_of(1);
  first_ = 8 * origin_ / part_bits_;
  // All ones is NaN in every floating-point type that has one, but too likely a result among integers.
  bytes.assign(origin_ + bytes_of(above) + kGuardBytes,
               is_integer(tensor.type) || part_bits_ == 4 ? std::byte{0xa5} : std::byte{0xff});
}

Real Buffer::at(dim position) const {
  if (part_bits_ != 4) return decode(part_of(tensor_.type), &bytes[position * (part_bits_ / 8)]);
  const std::byte bits = nibble(position);
  return decode(tensor_.type, &bits);
}

void Buffer::set(dim position, Real value) {
  if (part_bits_ != 4) return encode(part_of(tensor_.type), value, &bytes[position * (part_bits_ / 8)]);
  std::byte bits{};
  encode(tensor_.type, value, &bits);
  set_nibble(position, bits);
}

void Buffer::generate(const std::function<Real()>& next) {
  for_each_index(tensor_.sizes, [&](const dims& index) {
    for (int part = 0; part < parts(); ++part) set(position_of(index) + part, next());
  });
}

void Buffer::copy_elements(const Buffer& source) {
  for_each_index(tensor_.sizes, [&](const dims& index) {
    const dim position = position_of(index);
    if (part_bits_ == 4) return set_nibble(position, source.nibble(position));
    const dim offset = position * (part_bits_ / 8);
    std::memcpy(&bytes[offset], &source.bytes[offset], size_of(tensor_.type));
  });
}

}  // namespace fuseprim::test
