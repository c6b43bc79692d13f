#pragma once

#include <list>
#include <random>

#include "common/attributes.hpp"

namespace fuseprim::impl {

// How far sizes of each kind are drawn, in powers of two.
constexpr int kBatchBits = 9;
constexpr int kLengthBits = 17;

// A tensor that broadcasts to these new sizes as it did to the old.
MemoryDesc fitted(const MemoryDesc& given, const Dims& target);

// Turns a problem into one that another request to the same model might bring. A primitive says which sizes
// those requests decide. A size of 1 stays, since nothing tells it from a broadcast.
class Resizer {
 public:
  // An entry point's parameter, which may be null. It points to a resized copy while the Resizer lives.
  using Tensor = std::reference_wrapper<const_fuseprim_memory_desc_t>;
  struct Axis {
    Tensor tensor;
    int index;  // from the end if negative. A tensor that lacks it counts as having the size 1.
  };

  // Sample 0 has the largest sizes, and so is the same for all the problems of a family.
  explicit Resizer(int sample) : sample_(sample), random_(sample) {}
  Resizer(const Resizer&) = delete;
  Resizer& operator=(const Resizer&) = delete;
  ~Resizer();

  static int64_t size_of(Axis axis);
  int64_t draw(int bits);
  void set(int64_t size, std::initializer_list<Axis> axes);
  // Gives these one new size.
  void vary(int bits, std::initializer_list<Axis> axes) { set(draw(bits), axes); }
  // Gives tensors that broadcast to the leader its new sizes.
  void follow(Tensor leader, std::initializer_list<Tensor> followers);
  // For tensors that broadcast to the first. It keeps the axes in the mask, and those that hold channels:
  // a bias follows them alone, or they are densest without being last.
  void vary_broadcast(const std::vector<Tensor>& tensors, int kept = 0);
  // For tensors of [batch, channels, spatial...]. `resized` gives the second's size for one of the first's.
  void vary_images(std::initializer_list<Tensor> first, std::initializer_list<Tensor> second = {},
                   const std::function<int64_t(int spatial, int64_t size)>& resized = {});

  // For a primitive whose pre-ops do not have the output's dims.
  void set_source(Tensor source) { source_ = source; }

  // Runs a primitive's rule, and then fits the strides and the attributes to the new sizes.
  template <class Rule>
  Attributes apply(const Rule& rule, Tensor output, const Attributes& attributes) {
    attributes_ = &attributes;
    const Dims before = output.get()->dims;
    rule(*this);
    return finish(before, output.get()->dims);
  }

 private:
  struct Change {
    Tensor tensor;
    const_fuseprim_memory_desc_t given;
    fuseprim_memory_desc resized;
  };

  Attributes finish(const Dims& before, const Dims& after);

  int sample_;
  std::mt19937 random_;
  const Attributes* attributes_ = nullptr;
  std::optional<Tensor> source_;
  std::list<Change> changes_;
};

}  // namespace fuseprim::impl
