#pragma once

#include <deque>

#include "common/graph/sizes.hpp"
#include "common/memory_desc.hpp"

// A graph's tensors are a forest. Each root has memory, and each other tensor is a view of its parent. So a
// pass can change a root's layout, or make it a view of another, and all its views follow.
namespace fuseprim::impl::graph {

using TensorId = int;
constexpr TensorId kNoTensor = -1;

enum class Home : uint8_t {
  scratchpad,
  input,
  output,
  constant,
  coordinates,  // no memory: each element is its own offset
};

struct Buffer {
  Home home = Home::scratchpad;
  Dims strides;
  bool is_fixed = false;  // the caller or an engine chose the layout
  int number = 0;         // among the inputs, or among the outputs
  std::shared_ptr<const PackedLayout> packed;
  // Of a constant. One that the graph derives has none until it is computed.
  char* address = nullptr;
  std::shared_ptr<void> storage;
  bool is_derived = false;
};

// How a view follows from its parent.
struct Viewing {
  enum class Kind : uint8_t { reshape, permute, slice, broadcast, reinterpret };

  Kind kind = Kind::reshape;
  Dims dims;
  Dims order;  // permute's
  // slice's
  int axis = 0;
  int64_t step = 1;
  Size begin = 0;  // or reinterpret's offset in bytes
  // reinterpret's, with the strides that it counts on its parent to have
  DataType type = fuseprim_f32;
  Dims strides;
  Dims parent_strides;
};

// Views, each of the one before.
using Route = std::vector<Viewing>;

// Where a tensor's elements are in the memory of its root. A size of 1 has the stride 0.
struct Placement {
  TensorId root = kNoTensor;
  DataType type = fuseprim_f32;
  Dims dims;
  Dims strides;
  Size offset = 0;  // in bits
  std::shared_ptr<const PackedLayout> packed;

  MemoryDesc desc(const Values& values) const;
  bool has_symbols() const {
    return graph::has_symbols(dims) || graph::has_symbols(strides) || is_symbol(offset);
  }
  bool operator==(const Placement&) const = default;
};

class Tensors {
 public:
  Sizes sizes;

  int count() const { return static_cast<int>(all_.size()); }
  DataType type(TensorId tensor) const { return all_[tensor].type; }
  const Dims& dims(TensorId tensor) const { return all_[tensor].dims; }
  int rank(TensorId tensor) const { return dims(tensor).size(); }
  TensorId root(TensorId tensor) const;
  // Of its root.
  Buffer& buffer(TensorId tensor) { return all_[root(tensor)].buffer; }
  const Buffer& buffer(TensorId tensor) const { return all_[root(tensor)].buffer; }
  Home home(TensorId tensor) const { return buffer(tensor).home; }
  // At the examples, with each element that it repeats counted once.
  int64_t bytes(TensorId tensor);

  // Without strides it is row-major.
  TensorId add(const Dims& dims, DataType type, Buffer buffer = {});
  // Of the descriptor's dims, type and layout.
  TensorId add_like(const MemoryDesc& desc, Buffer buffer);
  // These take views that are valid.
  TensorId view(TensorId tensor, const Viewing& viewing);
  TensorId follow(TensorId tensor, std::span<const Viewing> route);
  TensorId reshape(TensorId tensor, const Dims& dims);
  TensorId permute(TensorId tensor, const Dims& order);
  TensorId slice(TensorId tensor, int axis, Size begin, Size size, int64_t step = 1);
  // This one checks, and names `reader` if some sizes do not fit.
  TensorId broadcast(TensorId tensor, const Dims& dims, const std::string& reader);

  // Nothing if the root's layout does not allow one of the reshapes.
  std::optional<Placement> try_place(TensorId tensor);
  Placement place(TensorId tensor);
  bool are_same(TensorId left, TensorId right) {
    return left == right || try_place(left) == try_place(right);
  }
  // It repeats no element.
  bool is_full(TensorId tensor);
  // At the examples, its lines are dense and begin at multiples of 16 bytes from its root.
  bool has_aligned_lines(TensorId tensor);
  // The axis with the least stride, or -1 if it has one element.
  int inner_axis(TensorId tensor);
  // From the outermost axis to the innermost. Those that repeat an element keep their places.
  Dims order_of(const Placement& placement) const;
  Dims order_of(TensorId tensor) { return order_of(place(tensor)); }
  // The same for a root, exactly: if it is dense, this order gives its strides at any sizes.
  Dims dense_order(TensorId root);
  // The order that a tensor's root needs, for the tensor to have this one.
  std::optional<Dims> order_of_root(TensorId tensor, Dims order);

  Route route_from_root(TensorId tensor) const;
  // Only if the tensor has each of the root's elements once.
  std::optional<Route> route_to_root(TensorId tensor) const;
  // Of a tensor that is written, which may repeat elements only as a reduction's output does.
  bool covers_root(TensorId tensor) const;
  // From one view to another of the same elements, by reshapes and permutations.
  std::optional<Route> route_between(TensorId from, TensorId to);

  // Makes a root stand for another tensor of its dims, or with kNoTensor a root again.
  void redirect(TensorId root, TensorId target);

 private:
  struct Tensor {
    DataType type;
    Dims dims;
    TensorId parent = kNoTensor;
    Viewing viewing;
    Buffer buffer;
  };

  // Without the views that change nothing, or that the next makes needless.
  std::vector<const Viewing*> path_of(TensorId tensor) const;
  bool move(Placement& placement, const Viewing& viewing);
  bool restride(Placement& placement, const Dims& dims);

  std::deque<Tensor> all_;
};

// The way back along a route of reshapes and permutations that starts from these dims.
Route reversed(const Dims& start, std::span<const Viewing> route);

}  // namespace fuseprim::impl::graph
