#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <fuseprim/graph.hpp>

#include "array.hpp"
#include "enums.hpp"

namespace fuseprim::python {
namespace {

using namespace nb::literals;

// An int or a GraphSize.
graph_size size_from(nb::handle given) {
  if (nb::isinstance<graph_size>(given)) return nb::cast<graph_size>(given);
  dim number = 0;
  if (!nb::try_cast(given, number))
    nb::raise_type_error("a size must be an int or a GraphSize, got %s", nb::inst_name(given).c_str());
  return number;
}

graph_dims sizes_from(nb::handle given) {
  graph_dims sizes;
  if (given.is_none()) return sizes;
  for (const nb::handle each : given) sizes.push_back(size_from(each));
  return sizes;
}

// Symbols lie far below any number.
nb::object to_python(const graph_size& size) {
  constexpr dim kLowestNumber = -(dim{1} << 60);
  return size.get() < kLowestNumber ? nb::cast(size) : nb::cast(size.get());
}

void bind_size(nb::module_& module) {
  nb::class_<graph_size> size(module, "GraphSize", "A size that may change between a graph's executions.");
  const auto define = [&](const char* name, const char* reflected, auto apply) {
    size.def(name, [=](const graph_size& self, nb::handle other) {
      return to_python(apply(self, size_from(other)));
    });
    if (reflected == nullptr) return;
    size.def(reflected, [=](const graph_size& self, nb::handle other) {
      return to_python(apply(size_from(other), self));
    });
  };
  define("__add__", "__radd__", std::plus{});
  define("__sub__", "__rsub__", std::minus{});
  define("__mul__", "__rmul__", std::multiplies{});
  define("__floordiv__", "__rfloordiv__", std::divides{});
  define("__mod__", "__rmod__", std::modulus{});
  define("min", nullptr, [](const graph_size& x, const graph_size& y) { return min(x, y); });
  define("max", nullptr, [](const graph_size& x, const graph_size& y) { return max(x, y); });
  size.def("__neg__", [](const graph_size& self) { return to_python(0 - self); })
      .def(
          "__eq__",
          [](const graph_size& self, nb::handle other) {
            return nb::isinstance<graph_size>(other) &&
                   nb::cast<const graph_size&>(other).get() == self.get();
          },
          "other"_a.none())
      .def("__hash__", &graph_size::get);
}

void* address_from(nb::handle given) {
  if (given.is_none()) return nullptr;
  if (PyLong_Check(given.ptr())) return reinterpret_cast<void*>(nb::cast<uintptr_t>(given));
  if (nb::isinstance<memory>(given)) return nb::cast<const memory&>(given).address();
  const Kind kind = kind_of(given);
  return is_array(kind) && kind != Kind::nibbles ? address_of(given, kind) : read_array(given).address;
}

void bind_plan(nb::module_& module) {
  nb::class_<graph_plan>(module, "GraphPlan", "A graph at one value of each size.", nb::dynamic_attr())
      .def("desc_of", &graph_plan::desc_of, "argument"_a)
      .def_prop_ro("scratchpad_size", &graph_plan::scratchpad_size)
      .def_prop_ro("text", &graph_plan::text)
      .def(
          "execute",
          [](const graph_plan& self, const stream& on, const nb::sequence& arguments, nb::handle scratchpad) {
            std::vector<const void*> addresses;
            addresses.reserve(nb::len(arguments));
            for (const nb::handle each : arguments) addresses.push_back(address_from(each));
            void* const space = address_from(scratchpad);
            const GilReleased released;
            self.execute(on, addresses, space);
          },
          "stream"_a, "addresses"_a, "scratchpad"_a = nb::none());
}

// The graph and its plans keep what its constants wrap.
nb::list constants_of(nb::handle owner) {
  if (!nb::hasattr(owner, "_constants")) owner.attr("_constants") = nb::list();
  return nb::cast<nb::list>(owner.attr("_constants"));
}

void bind_tensors(nb::class_<graph>& type) {
  type.def("add_size", &graph::add_size, "example"_a)
      .def(
          "add_input",
          [](const graph& self, nb::handle shape, data_type dtype, nb::handle strides) {
            return self.add_input(sizes_from(shape), dtype, sizes_from(strides));
          },
          "shape"_a, "dtype"_a, "strides"_a = nb::none())
      .def("add_input_like", &graph::add_input_like, "desc"_a)
      .def(
          "add_constant",
          [](nb::pointer_and_handle<graph> self, nb::pointer_and_handle<memory> values) {
            memory_desc tensor = self.p->add_constant(*values.p);
            if (!nb::hasattr(values.h, "_is_allocated")) constants_of(self.h).append(values.h);
            return tensor;
          },
          "memory"_a)
      .def(
          "add_tensor",
          [](const graph& self, nb::handle shape, data_type dtype) {
            return self.add_tensor(sizes_from(shape), dtype);
          },
          "shape"_a, "dtype"_a)
      .def(
          "add_size_value",
          [](const graph& self, nb::handle size) { return self.add_size_value(size_from(size)); }, "size"_a)
      .def(
          "shape_of",
          [](const graph& self, const memory_desc& tensor) {
            nb::list shape;
            for (const graph_size& size : self.dims_of(tensor)) shape.append(to_python(size));
            return nb::tuple(shape);
          },
          "tensor"_a);
}

void bind_views(nb::class_<graph>& type) {
  for (const auto& [name, view] : {std::pair("reshape", &graph::reshape), {"broadcast", &graph::broadcast}}) {
    type.def(
        name,
        [view](const graph& self, const memory_desc& tensor, nb::handle shape) {
          return (self.*view)(tensor, sizes_from(shape));
        },
        "tensor"_a, "shape"_a);
  }
  type.def("permute", &graph::permute, "tensor"_a, "axes"_a)
      .def(
          "slice",
          [](const graph& self, const memory_desc& tensor, int axis, nb::handle begin, nb::handle size,
             dim step) { return self.slice(tensor, axis, size_from(begin), size_from(size), step); },
          "tensor"_a, "axis"_a, "begin"_a, "size"_a, "step"_a = 1)
      .def(
          "reinterpret",
          [](const graph& self, const memory_desc& tensor, nb::handle shape, data_type dtype,
             nb::handle strides, nb::handle byte_offset) {
            return self.reinterpret(tensor, sizes_from(shape), dtype, sizes_from(strides),
                                    size_from(byte_offset));
          },
          "tensor"_a, "shape"_a, "dtype"_a, "strides"_a = nb::none(), "byte_offset"_a = 0);
}

void execute(const graph& self, const stream& on, const nb::sequence& given,
             const std::optional<memory>& scratchpad) {
  std::vector<memory> memories;
  if (!nb::try_cast(given, memories)) nb::raise_type_error("memories must be Memory objects");
  refuse_transformed_memories(given);
  const GilReleased released;
  self.execute(on, memories, scratchpad.value_or(memory()));
}

nb::object plan(nb::pointer_and_handle<graph> self, const dims& values) {
  graph_plan made;
  {
    const GilReleased released;
    made = self.p->plan(values);
  }
  nb::object result = nb::cast(std::move(made));
  result.attr("_constants") = constants_of(self.h);
  return result;
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_size(module);
  bind_plan(module);
  nb::class_<graph> type(module, "Graph", "Operations over placeholders, which run with one call.",
                         nb::dynamic_attr());
  type.def(nb::init<const engine&, const primitive_attr&>(), "engine"_a,
           "attr"_a.sig("Attr()") = primitive_attr());
  bind_tensors(type);
  bind_views(type);
  type.def(
          "add_operation",
          [](const graph& self, const primitive_desc& desc,
             const std::optional<std::map<int, memory_desc>>& args, const std::string& name) {
            std::vector<std::pair<int, memory_desc>> listed;
            if (args) listed.assign(args->begin(), args->end());
            self.add_operation(desc, listed, name);
          },
          "desc"_a, "args"_a = nb::none(), "name"_a = "")
      .def(
          "add_output",
          [](const graph& self, const memory_desc& tensor, nb::handle strides) {
            self.add_output(tensor, sizes_from(strides));
          },
          "tensor"_a, "strides"_a = nb::none())
      .def("add_output_any", &graph::add_output_any, "tensor"_a)
      .def("compile", &graph::compile, "stream"_a, without_gil())
      .def(
          "output_order",
          [](const graph& self, int output) { return nb::tuple(nb::cast(self.output_order(output))); },
          "output"_a)
      .def("plan", plan, "values"_a = nb::tuple())
      .def("execute", execute, "stream"_a, "memories"_a, "scratchpad"_a = nb::none());
}

}  // namespace fuseprim::python
