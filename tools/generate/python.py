"""The extension's argument ids, params classes and PrimitiveDesc factories, and their type stubs."""

from collections.abc import Iterator

from tools.dependencies import ROOT
from tools.generate import cpp
from tools.generate.headers import MEMORY_DESC, Interface, Variable, camel_case, read_interface, short_name

_WRITTEN_STUB = ROOT / "bindings/python/src/core.pyi"


def _default(interface: Interface, field: Variable) -> object:
    """As in C, it is 0."""
    if field.extent:
        return ()
    if field.is_optional:
        return None
    if enum := interface.enum_of(field):
        return next(value.name for value in enum.values if value.number == 0)
    return False if field.is_flag else 0


def _in_cpp(default: object) -> str:
    if isinstance(default, str):
        return f'"{default}"'
    return "nb::none()" if default is None else "nb::tuple()" if default == () else str(default).lower()


def bindings(interface: Interface) -> Iterator[str]:
    yield "void bind_argument_ids(nb::class_<Arg>& ids) {"
    for name, macro in interface.argument_ids.items():
        if macro.parameter:
            yield f'  ids.def_static("{name}", arg::{name}, "{macro.parameter}"_a);'
        else:
            yield f'  ids.attr("{name}") = {macro.name};'
    yield "}\n\nvoid bind_params(nb::module_& module) {"
    for struct in interface.params:
        members = cpp.members(struct)
        types = ", ".join([struct.name, *(cpp.type_of(interface, each) for each in members)])
        names = ", ".join(f'"{each.name}"_a = {_in_cpp(_default(interface, each))}' for each in members)
        yield f'  bind_fields<{types}>(module, "{camel_case(struct.name)}", {names});'
    yield "}\n\nvoid bind_factories(nb::class_<primitive_desc>& desc) {"
    for operation in interface.operations:
        names = ", ".join(f'"{each.name}"_a{".none()" * each.is_optional}' for each in operation.parameters)
        yield f'  bind_factory(desc, "{operation.name}", &primitive_desc::{operation.name}, {names});'
    yield "}"


def _annotated(interface: Interface, variable: Variable) -> str:
    if MEMORY_DESC in variable.c_type:
        annotation = "MemoryDesc | None" if variable.is_optional else "MemoryDesc"
    elif variable.is_params:
        annotation = camel_case(short_name(variable.c_type))
    elif interface.enum_of(variable):
        annotation = "str"
    else:
        annotation = "bool" if variable.is_flag else "float" if variable.c_type == "double" else "int"
    return (
        f"{variable.name}: {f'Sequence[{annotation}]' if variable.extent or variable.count else annotation}"
    )


def stub(interface: Interface) -> Iterator[str]:
    yield _WRITTEN_STUB.read_text().rstrip()
    for operation in interface.operations:
        parameters = ", ".join(_annotated(interface, each) for each in operation.parameters)
        yield "    @staticmethod"
        yield f"    def {operation.name}("
        yield f"        engine: Engine, {parameters}, attr: Attr = ...\n    ) -> PrimitiveDesc: ..."
    yield "\nclass Arg:"
    for name, macro in interface.argument_ids.items():
        if macro.parameter:
            yield f"    @staticmethod\n    def {name}({macro.parameter}: int) -> int: ..."
        else:
            yield f"    {name}: Final[int]"
    for struct in interface.params:
        fields = (
            f"{_annotated(interface, each)} = {_default(interface, each)!r}" for each in cpp.members(struct)
        )
        yield f"\nclass {camel_case(struct.name)}:"
        yield f"    def __init__(self, *, {', '.join(fields)}) -> None: ..."


def stub_text() -> str:
    return "\n".join([*stub(read_interface()), ""])
