#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "enums.hpp"

namespace fuseprim::python {

using namespace nb::literals;

void bind_attributes(nb::module_& module) {
  // Methods that change an object return that same object, so that calls chain.
  constexpr auto chained = nb::rv_policy::none;

  nb::class_<post_ops>(module, "PostOps", "Steps that are applied in order to a primitive's result.")
      .def(nb::init<>())
      .def("__len__", &post_ops::count)
      .def("kind", &post_ops::kind, "index"_a)
      .def("append_sum", &post_ops::append_sum, "scale"_a = 1.0, "zero_point"_a = 0, chained)
      .def("append_eltwise", nb::overload_cast<eltwise_alg, double, double>(&post_ops::append_eltwise),
           "alg"_a, "alpha"_a, "beta"_a, chained)
      .def("append_eltwise_backward", &post_ops::append_eltwise_backward, "alg"_a, "alpha"_a, "beta"_a,
           "source"_a, "operand"_a, chained)
      .def("append_binary", &post_ops::append_binary, "alg"_a, "operand"_a, "order"_a = "second", chained)
      .def("append_binary_scalar", &post_ops::append_binary_scalar, "alg"_a, "operand"_a,
           "order"_a = "second", chained)
      .def("append_select", &post_ops::append_select, "condition"_a, "operand"_a, chained)
      .def("append_round", &post_ops::append_round, "dtype"_a, chained)
      .def("append_store", &post_ops::append_store, "output"_a, chained)
      .def("append_reduce", &post_ops::append_reduce, "alg"_a, "output"_a, chained)
      .def("append_dropout", &post_ops::append_dropout, "p"_a, "seed"_a, "offset"_a = 0,
           "at_runtime"_a = "none", chained)
      .def("append_restore", &post_ops::append_restore, "step"_a, chained);

  using optional_desc = std::optional<memory_desc>;
  nb::class_<quantization>(module, "Quantization", "The layouts of a tensor's scales and zero points.")
      .def(
          "__init__",
          [](quantization* self, optional_desc scales, optional_desc zero_points, dims groups) {
            new (self) quantization{std::move(scales), std::move(zero_points), std::move(groups)};
          },
          "scales"_a = nb::none(), "zero_points"_a = nb::none(), "groups"_a = nb::tuple())
      .def_prop_ro("scales", [](const quantization& self) { return self.scales; })
      .def_prop_ro("zero_points", [](const quantization& self) { return self.zero_points; })
      .def_prop_ro("groups", [](const quantization& self) { return nb::tuple(nb::cast(self.groups)); });

  using attr = primitive_attr;
  nb::class_<attr>(module, "Attr", "A primitive's scales, zero points, post-ops and modes.")
      .def(nb::init<>())
      .def("set_output_scales", &attr::set_output_scales, "mask"_a, "scales"_a, chained)
      .def("set_runtime_output_scales", &attr::set_runtime_output_scales, "mask"_a, chained)
      .def("set_input_scales", &attr::set_input_scales, "arg"_a, "mask"_a = 0, chained)
      .def("set_zero_points", &attr::set_zero_points, "arg"_a, "mask"_a = 0, chained)
      .def("set_quantization", &attr::set_quantization, "arg"_a, "quantization"_a, chained)
      .def("set_computed_quantization", &attr::set_computed_quantization, "quantization"_a, chained)
      .def("set_post_ops", &attr::set_post_ops, "post_ops"_a, chained)
      .def("set_pre_ops", &attr::set_pre_ops, "pre_ops"_a, chained)
      .def("set_scratchpad_mode", &attr::set_scratchpad_mode, "mode"_a, chained)
      .def("set_math_mode", &attr::set_math_mode, "mode"_a, chained)
      .def("set_nan_mode", &attr::set_nan_mode, "mode"_a, chained)
      .def("set_tuning_mode", &attr::set_tuning_mode, "mode"_a, chained)
      .def("set_pointer_alignment", &attr::set_pointer_alignment, "nbytes"_a, chained)
      .def("set_implementation", &attr::set_implementation, "name"_a, chained)
      .def("get_output_scales", &attr::get_output_scales)
      .def("get_input_scales", &attr::get_input_scales, "arg"_a)
      .def("get_zero_points", &attr::get_zero_points, "arg"_a)
      .def("get_quantization", &attr::get_quantization, "arg"_a)
      .def("get_computed_quantization", &attr::get_computed_quantization)
      .def("get_post_ops", &attr::get_post_ops)
      .def("get_pre_ops", &attr::get_pre_ops)
      .def("get_scratchpad_mode", &attr::get_scratchpad_mode)
      .def("get_math_mode", &attr::get_math_mode)
      .def("get_nan_mode", &attr::get_nan_mode)
      .def("get_tuning_mode", &attr::get_tuning_mode)
      .def("get_pointer_alignment", &attr::get_pointer_alignment)
      .def("get_implementation", &attr::get_implementation);
}

}  // namespace fuseprim::python
