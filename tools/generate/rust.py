"""The Rust crate's raw bindings, and the lists that the macros of its safe layer expand."""

import re
from collections.abc import Iterator

from tools.generate.headers import MEMORY_DESC, Interface, Operation, Struct, Variable, camel_case, short_name

_NUMBERS = {"double": "f64", "float": "f32", "int32_t": "i32", "int64_t": "i64", "size_t": "usize"}
_RAW = _NUMBERS | {"int": "ffi::c_int", "char": "ffi::c_char", "void": "ffi::c_void"}
_SAFE = _NUMBERS | {"int": "i32", "fuseprim_dim_t": "i64"}


def _raw_type(c_type: str) -> str:
    if not c_type.endswith("*"):
        return _RAW.get(c_type, c_type)
    if c_type.endswith(" const*"):
        return f"*const {_raw_type(c_type.removesuffix(' const*'))}"
    if c_type.startswith("const ") and c_type.count("*") == 1:
        return f"*const {_raw_type(c_type.removeprefix('const ')[:-1])}"
    return f"*mut {_raw_type(c_type[:-1])}"


def _raw_struct(struct: Struct, constants: dict[str, str]) -> Iterator[str]:
    yield f"#[repr(C)]\n#[derive(Debug, Copy, Clone)]\npub struct {struct.c_name} {{"
    for field in struct.fields:
        element = _raw_type(field.c_type)
        rust_type = f"[{element}; {constants[field.extent]}usize]" if field.extent else element
        yield f"    pub {field.name}: {rust_type},"
    yield f"}}\nimpl Default for {struct.c_name} {{"
    yield "    fn default() -> Self {\n        unsafe { std::mem::zeroed() }\n    }\n}"


def raw(interface: Interface) -> Iterator[str]:
    """The items that bindgen would give."""
    yield "pub type fuseprim_dim_t = i64;"
    constants = {macro.name: macro.body for macro in interface.macros if not macro.parameter}
    yield from (f"pub const {name}: i32 = {constants.get(body, body)};" for name, body in constants.items())
    for enum in interface.enums.values():
        yield f"pub type {enum.c_name} = ffi::c_uint;"
        yield from (f"pub const {each.c_name}: {enum.c_name} = {each.number};" for each in enum.values)
    for name in (f"fuseprim_{handle}" for handle in interface.handles):
        yield f"#[repr(C)]\n#[derive(Debug, Copy, Clone)]\npub struct {name} {{\n    _unused: [u8; 0],\n}}"
        yield f"pub type {name}_t = *mut {name};\npub type const_{name}_t = *const {name};"
    for struct in interface.structs.values():
        yield from _raw_struct(struct, constants)
    yield 'extern "C" {'
    for function in interface.functions:
        parameters = ", ".join(f"{each.name}: {_raw_type(each.c_type)}" for each in function.parameters)
        yield f"    pub fn {function.c_name}({parameters}) -> {_raw_type(function.result)};"
    yield "}"


def argument_ids(interface: Interface) -> Iterator[str]:
    for name, macro in interface.argument_ids.items():
        if macro.parameter:
            body = re.sub(r"\((\w+)\)", r"\1", macro.body[1:-1])
            yield f"pub const fn {name}({macro.parameter}: i32) -> i32 {{\n    {body}\n}}"
        else:
            yield f"pub const {name}: i32 = crate::sys::{macro.name};"


def enums(interface: Interface) -> Iterator[str]:
    yield "enums! {"
    for name, enum in interface.enums.items():
        if name != "status":  # which is `Error`
            yield f"    {camel_case(name)} {{"
            yield from (f"        {camel_case(value.name)} = {value.c_name}," for value in enum.values)
            yield "    }"
    yield "}"


def _safe_type(variable: Variable) -> str:
    """Of an array, that of an entry."""
    if variable.is_flag:
        return "bool"
    if MEMORY_DESC in variable.c_type:
        return (
            "&[&MemoryDesc]"
            if variable.count
            else "Option<&MemoryDesc>"
            if variable.is_optional
            else "&MemoryDesc"
        )
    return (
        _SAFE.get(variable.c_type) or f"{'&' * variable.is_params}{camel_case(short_name(variable.c_type))}"
    )


def params(interface: Interface) -> Iterator[str]:
    yield "params! {"
    for struct in interface.params:
        yield f"    {camel_case(struct.name)} = {struct.c_name} {{"
        for each in sorted(
            struct.settings, key=lambda each: (not each.is_spatial, not each.count, not each.is_optional)
        ):
            form = "spatial" if each.is_spatial else f"counted({each.count})" if each.count else "plain"
            typed = f"{form} {each.name}: {_safe_type(each)}"
            yield f"        {f'tensor {each.name}' if each.is_optional else typed};"
        yield "    }"
    yield "}"


def _constructor(operation: Operation) -> Iterator[str]:
    declared, steps, passed = [], [], []
    for each in operation.parameters:
        name = each.name
        declared.append(f"{name}: {_safe_type(each)}")
        if each.count:
            steps.append(f"let {name}: Vec<_> = {name}.iter().map(ToC::to_c).collect();")
            passed += [f"count(&{name})", f"{name}.as_ptr()"]
        else:
            passed.append(f"{'&' * each.is_params}{name}.to_c()")
        if each.is_params and operation.spatial_tensor:
            steps.append(f"{name}.check_lists({operation.spatial_tensor})?;")
    call = f"sys::{operation.c_name}(out, engine.0, {', '.join(passed)}, attr.to_c())"
    signature = ", ".join(("engine: &Engine", *declared, "attr: Option<&Attr>"))
    yield f"    pub fn {operation.name}({signature}) -> Result<Self> {{"
    yield from (f"        {step}" for step in (*steps, f"get(|out| unsafe {{ {call} }}).map(Self)"))
    yield "    }"


def constructors(interface: Interface) -> Iterator[str]:
    yield "#[allow(clippy::too_many_arguments)]\nimpl PrimitiveDesc {"
    for operation in interface.operations:
        yield from _constructor(operation)
    yield "}"
