"""The C++ wrapper's enums, argument ids, params structs and primitive_desc factories."""

import re
from collections.abc import Iterator

from tools.generate.headers import MEMORY_DESC, Enum, Interface, Operation, Struct, Variable, short_name

# Programs initialize these structs by position, and their members are not in the order of the C fields.
# Any other member follows in that order.
_FIRST_MEMBERS = {
    "convolution_params": "strides dilations padding_begin padding_end groups transposed output_padding",
    "resampling_params": "coordinates factors",
    "normalization_params": "axis_count groups",
}
_SCALARS = {"fuseprim_dim_t": "dim", "int32_t": "int", MEMORY_DESC: "memory_desc"}


def argument_name(name: str) -> str:
    """`SRC_1` is `src1`."""
    return re.sub(r"_(\d)", r"\1", name).lower()


def members(struct: Struct) -> list[Variable]:
    first = _FIRST_MEMBERS.get(struct.name, "").split()
    return sorted(struct.settings, key=lambda each: [*first, each.name].index(each.name))


def type_of(interface: Interface, variable: Variable) -> str:
    if variable.is_flag:
        return "bool"
    if variable.is_optional:
        return "optional_desc"
    if variable.is_params or interface.enum_of(variable):
        return f"fuseprim::{short_name(variable.c_type)}"
    element = variable.c_type.removeprefix("const ").removesuffix("*")
    element = _SCALARS.get(element, element)
    return f"std::vector<{element}>" if variable.extent or variable.count else element


def _enum(enum: Enum) -> Iterator[str]:
    yield f"enum class {enum.name} : int32_t {{"
    yield from (
        f"  {'boolean' if each.name == 'bool' else each.name} = {each.c_name}," for each in enum.values
    )
    yield "};"


def enums(interface: Interface) -> Iterator[str]:
    yield "#pragma once\n\n#include <fuseprim/tables.hpp>\n\nnamespace fuseprim {\n"
    for enum in interface.enums.values():
        yield from _enum(enum)
    yield "\nnamespace arg {"
    for name, macro in interface.argument_ids.items():
        if parameter := macro.parameter:
            yield f"constexpr int {name}(int {parameter}) {{ return {macro.name}({parameter}); }}"
        else:
            yield f"constexpr int {argument_name(name)} = {macro.name};"
    yield "}  // namespace arg\n\nnamespace detail {"
    for enum in interface.enums.values():
        yield f"constexpr auto table_of({enum.name}) {{ return table_of({enum.c_name}{{}}); }}"
    yield "}  // namespace detail\n}  // namespace fuseprim"


def _conversion(struct: Struct) -> Iterator[str]:
    tensor = ", const memory_desc& tensor" if any(each.is_spatial for each in struct.fields) else ""
    yield f"inline {struct.c_name} to_c(const {struct.name}& given{tensor}) {{"
    yield f"  auto params = defaults<{struct.c_name}>();"
    for each in struct.settings:
        given, field = f"given.{each.name}", f"params.{each.name}"
        if each.is_spatial:
            label = f"{struct.name.removesuffix('_params')}: {each.name}"
            yield f'  copy_spatial("{label}", {given}, {field}, tensor);'
        elif each.count:
            yield f"  params.{each.count} = copy_counted({given}, {field});"
        elif each.is_optional:
            yield f"  {field} = or_null({given});"
        else:
            yield f"  {field} = static_cast<{each.c_type}>({given});"
    yield "  return params;\n}"


def params(interface: Interface) -> Iterator[str]:
    yield "// operations.h says what each member means. An empty list is the default."
    yield "#pragma once\n\n#include <fuseprim/lists.hpp>\n\nnamespace fuseprim {\n"
    for struct in interface.params:
        yield f"struct {struct.name} {{"
        yield from (f"  {type_of(interface, each)} {each.name}{{}};" for each in members(struct))
        yield "};"
    yield "\nnamespace detail {"
    for struct in interface.params:
        yield from _conversion(struct)
    yield "}  // namespace detail\n}  // namespace fuseprim"


def _factory(interface: Interface, operation: Operation) -> Iterator[str]:
    declared, steps, passed = [], [], []
    for each in operation.parameters:
        name, cpp_type = each.name, type_of(interface, each)
        is_object = each.c_type.startswith("const")
        declared.append(f"const {cpp_type}& {name}" if is_object else f"{cpp_type} {name}")
        if each.is_params:
            arguments = ", ".join(filter(None, (name, operation.spatial_tensor)))
            steps.append(f"  const auto c_{name} = detail::to_c({arguments});")
            passed.append(f"&c_{name}")
        elif each.count:
            passed += [f"{name}.size()", f"handles_of({name}).data()"]
        elif each.is_optional:
            passed.append(f"detail::or_null({name})")
        else:
            passed.append(f"{name}.get()" if is_object else name)
    yield f"static primitive_desc {operation.name}("
    yield from (f"    {each}," for each in ("const engine& on", *declared))
    yield "    const primitive_attr& attr = {}) {"
    yield from steps
    yield f"  return make({operation.c_name}, on.get(), {', '.join(passed)}, attr.get());\n}}"


def factories(interface: Interface) -> Iterator[str]:
    yield "// Members of fuseprim::primitive_desc. operations.h documents each."
    for operation in interface.operations:
        yield from _factory(interface, operation)
