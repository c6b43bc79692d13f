// Reads NumPy, PyTorch and CuPy arrays, without importing or linking any of those libraries.
#pragma once

#include <array>

#include "bindings.hpp"

namespace fuseprim::python {

// In the order of fuseprim._libraries.Kind.
enum class Kind : uint8_t { numpy, torch, cupy, nibbles, numpy_scalar, dtype, record, traced, other };

// How an array lies against one that is written, from the most harmless on.
enum class Overlap : uint8_t { none, same_view, other };

// What an array's address is a multiple of. PyTorch maps tensors from files at any byte.
enum class Alignment : uint8_t { none, scalar, promised };

constexpr int kHost = -1;
constexpr int kPromisedAlignment = 16;

// With its layout and overlap, all that a plan may depend on. It has no padding, so its bytes serve as part
// of a cache key.
struct ArrayTraits {
  data_type type = data_type::f32;
  int16_t device = kHost;
  uint8_t item_size = 0;
  uint8_t rank = 0;
  Kind library = Kind::other;
  Alignment alignment = Alignment::scalar;
  bool writable = true;
  bool written = false;  // it is `out`, or a post-op stores to it
  bool conjugated = false;
  bool negated = false;
  bool zeros = false;     // PyTorch's ZeroTensor, which has no memory
  bool by_value = false;  // on the host in a CUDA call, where its values count and its address does not
  // Of Nibbles: the axis that has two elements a byte, and the halves of its last byte that are unused.
  int16_t nibble_axis = -1;
  int16_t spare_nibbles = 0;
};
static_assert(std::has_unique_object_representations_v<ArrayTraits>);

// For Nibbles, all but the type and `desc` is that of their bytes.
struct Array : ArrayTraits {
  nb::object object;
  nb::object nibbles;  // null, or what wraps the object
  char* address = nullptr;
  bool requires_grad = false;
  Overlap overlap = Overlap::none;  // the worst with any other array that the call writes
  std::array<dim, FUSEPRIM_MAX_NDIMS> shape;
  std::array<dim, FUSEPRIM_MAX_NDIMS> strides;  // in elements

  dim elements() const;
  memory_desc desc() const;
};

Kind kind_of(nb::handle object);
inline bool is_array(Kind kind) { return kind <= Kind::nibbles; }

Array read_array(nb::handle object, Kind library);
Array read_array(nb::handle object);
// What stands for an array while `fuse` records. Its address is made up.
Array read_traced(nb::handle object);
// The array may also be Nibbles of that library's.
char* address_of(nb::handle array, Kind library);

// May report overlap where there is none, but never the reverse.
Overlap overlap_of(const Array& one, const Array& other);
// Whether any of the arrays that are listed as written overlaps another.
bool has_overlap(const std::vector<const Array*>& arrays, const std::vector<size_t>& written);

std::string device_name(int device);

}  // namespace fuseprim::python
