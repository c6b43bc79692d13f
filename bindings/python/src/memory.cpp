#include <nanobind/operators.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "array.hpp"
#include "enums.hpp"
#include "torch_api.hpp"

namespace fuseprim::python {
namespace {

using namespace nb::literals;

nb::tuple as_tuple(const dims& values) { return nb::tuple(nb::cast(values)); }

nb::str describe(const memory_desc& desc) {
  const nb::object arrangement = desc.layout() == layout::strided
                                     ? nb::str("strides={}").format(as_tuple(desc.strides()))
                                     : nb::str("layout={!r}").format(desc.layout());
  return nb::str("MemoryDesc({}, {!r}, {})").format(as_tuple(desc.dims()), desc.data_type(), arrangement);
}

// Until then PyTorch need not even be loaded.
bool has_wrapped_tensor = false;

nb::object wrapping_tensor(memory wrapped, nb::handle tensor) {
  nb::object result = nb::cast(std::move(wrapped));
  if (!tensor.is_none()) result.attr("_tensor") = tensor;
  return result;
}

nb::object tensor_of(nb::handle wrapper) { return nb::getattr(wrapper, "_tensor", nb::none()); }

// The mark tells a graph that it can share the storage, and need not keep this object.
void allocate(nb::pointer_and_handle<memory> self, const engine& on, const memory_desc& desc) {
  self.h.attr("_is_allocated") = true;
  const GilReleased released;
  new (self.p) memory(on, desc);
}

nb::object wrap_array(const engine& on, nb::handle object) {
  const Array array = read_array(object);
  const int device = on.kind() == engine_kind::cpu ? kHost : on.device_index();
  if (array.device != device) {
    refuse("the array is on " + device_name(array.device) + ", the engine on " + device_name(device));
  }
  if (array.conjugated || array.negated) refuse("call resolve_conj() and resolve_neg() on the tensor first");
  if (array.zeros) refuse("a ZeroTensor has no memory; call clone() on it first");
  const bool is_tensor = array.library == Kind::torch;
  has_wrapped_tensor |= is_tensor;
  if (is_tensor && may_be_transformed()) refuse_if_transformed(nb::list(nb::make_tuple(array.object)));
  return wrapping_tensor({on, array.desc(), array.address}, is_tensor ? array.object : nb::none());
}

nb::object view(nb::pointer_and_handle<memory> whole, const memory_desc& desc, dim byte_offset) {
  nb::object part = wrapping_tensor(whole.p->view(desc, byte_offset), tensor_of(whole.h));
  if (nb::hasattr(whole.h, "_is_allocated")) part.attr("_is_allocated") = true;
  return part;
}

void write_bytes(const memory& target, const stream& on, const nb::bytes& data) {
  const void* host = data.data();
  const size_t size = data.size();
  const GilReleased released;
  target.write(on, host, size);
}

nb::bytes read_bytes(const memory& source, const stream& on) {
  std::vector<char> host;
  {
    const GilReleased released;
    host = source.read<char>(on);
  }
  return nb::bytes(host.data(), host.size());
}

}  // namespace

void refuse_transformed_memories(nb::handle memories) {
  if (!has_wrapped_tensor || !may_be_transformed()) return;
  nb::list tensors;
  for (const nb::handle wrapper : memories) {
    if (const nb::object tensor = tensor_of(wrapper); !tensor.is_none()) tensors.append(tensor);
  }
  if (!tensors.empty()) refuse_if_transformed(tensors);
}

void bind_memory(nb::module_& module) {
  nb::class_<memory_desc>(module, "MemoryDesc", "A tensor's shape, type and strides in elements.")
      .def(
          "__init__",
          [](memory_desc* self, const dims& shape, data_type type, const std::optional<dims>& strides) {
            new (self) memory_desc(strides ? memory_desc(shape, type, *strides) : memory_desc(shape, type));
          },
          "shape"_a, "dtype"_a, "strides"_a = nb::none())
      .def_static("pitched", &memory_desc::pitched, "shape"_a, "dtype"_a, "pitch_bytes"_a)
      .def_static("any", &memory_desc::any, "shape"_a, "dtype"_a)
      .def_static("mask_summary", &memory_desc::mask_summary, "mask"_a)
      .def_static(
          "from_array", [](nb::handle array) { return read_array(array).desc(); }, "array"_a)
      .def_prop_ro("shape", [](const memory_desc& self) { return as_tuple(self.dims()); })
      .def_prop_ro("strides", [](const memory_desc& self) { return as_tuple(self.strides()); })
      .def_prop_ro("dtype", &memory_desc::data_type)
      .def_prop_ro("layout", &memory_desc::layout)
      .def_prop_ro("nbytes", &memory_desc::size)
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression)
      .def("__hash__", [](const memory_desc& self) { return nb::hash(as_tuple(self.dims())); })
      .def("__repr__", describe);

  nb::class_<memory>(module, "Memory", "A descriptor, and the address of element (0, ..., 0) on an engine.",
                     nb::dynamic_attr())
      .def("__init__", allocate, "engine"_a, "desc"_a)
      .def_static(
          "wrap",
          [](const engine& on, const memory_desc& desc, uintptr_t address) {
            return memory(on, desc, reinterpret_cast<void*>(address));
          },
          "engine"_a, "desc"_a, "address"_a)
      .def_static("from_array", wrap_array, "engine"_a, "array"_a, nb::keep_alive<0, 2>())
      .def("view", view, "desc"_a, "byte_offset"_a = 0, nb::keep_alive<0, 1>())
      .def_prop_ro("desc", &memory::desc)
      .def_prop_rw(
          "address", [](const memory& self) { return reinterpret_cast<uintptr_t>(self.address()); },
          [](const memory& self, uintptr_t address) { self.set_address(reinterpret_cast<void*>(address)); })
      .def("write", write_bytes, "stream"_a, "data"_a)
      .def("read", read_bytes, "stream"_a);
}

}  // namespace fuseprim::python
