#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "enums.hpp"

namespace fuseprim::python {
namespace {

using namespace nb::literals;

struct Arg {};

// The fields come in the order of their declaration, and become keyword-only parameters.
template <class Params, class... Fields, class... Names>
void bind_fields(nb::module_& module, const char* name, const Names&... names) {
  nb::class_<Params>(module, name)
      .def(
          "__init__", [](Params* self, Fields... fields) { new (self) Params{std::move(fields)...}; },
          nb::kw_only(), names...);
}

template <class Create, class... Names>
void bind_factory(nb::class_<primitive_desc>& desc, const char* name, Create create, const Names&... names) {
  desc.def_static(name, create, "engine"_a, names..., "attr"_a.sig("Attr()") = primitive_attr(),
                  without_gil());
}

// bind_argument_ids, bind_params and bind_factories.
#include "operations.inc"

void bind_primitive_desc(nb::module_& module) {
  nb::class_<primitive_desc> desc(module, "PrimitiveDesc", "A checked problem, and the plan for it.");
  bind_factories(desc);
  desc.def_prop_ro("kind", &primitive_desc::kind)
      .def_prop_ro("args", &primitive_desc::args)
      .def("desc_of", &primitive_desc::desc_of, "arg"_a)
      .def_prop_ro("scratchpad_size", &primitive_desc::scratchpad_size)
      .def_prop_ro("implementation", &primitive_desc::implementation)
      .def_prop_ro("plan", &primitive_desc::plan);
}

void execute(const primitive& self, const stream& on, const nb::mapping& by_argument) {
  std::map<int, memory> memories;
  if (!nb::try_cast(by_argument, memories))
    nb::raise_type_error("args must map argument ids to Memory objects");
  refuse_transformed_memories(by_argument.values());
  const GilReleased released;
  std::vector<memory_arg> args;
  args.reserve(memories.size());
  for (const auto& [id, given] : memories) args.emplace_back(id, given);
  self.execute(on, args);
}

}  // namespace

void bind_primitives(nb::module_& module) {
  nb::class_<Arg> ids(module, "Arg", "The ids of a primitive's arguments.");
  bind_argument_ids(ids);
  bind_params(module);
  bind_primitive_desc(module);
  nb::class_<primitive>(module, "Primitive", "A plan made ready to run, on any threads and streams at once.")
      .def(nb::init<primitive_desc>(), "desc"_a, without_gil())
      .def_prop_ro("desc", &primitive::desc)
      .def("execute", execute, "stream"_a, "args"_a);
}

}  // namespace fuseprim::python
