"""A rule writes one operator into a recipe. It takes the builder, and then the schema's arguments.

Tensors come as values, and symbolic ints as sizes. It gives its result, or a list of them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from fuseprim_torch._nodes import aten

Function = TypeVar("Function", bound=Callable[..., Any])


class Rule(NamedTuple):
    translate: Callable[..., Any]
    function: str  # its name in reports


RULES: dict[object, Rule] = {}  # operators that give new tensors
WRITES: dict[object, Rule] = {}  # those that write to their first argument
VIEWS: dict[object, Rule] = {}


def _registering(table: dict[object, Rule], operators: Any, name: str) -> Callable[[Function], Function]:
    def register(translate: Function) -> Function:
        table.update(dict.fromkeys(operators, Rule(translate, name)))
        return translate

    return register


def rule(*operators: object, function: str = "elementwise") -> Callable[[Function], Function]:
    return _registering(RULES, operators, function)


def view(*operators: object) -> Callable[[Function], Function]:
    return _registering(VIEWS, operators, "elementwise")


def write(*operators: Any, function: str = "elementwise") -> Callable[[Function], Function]:
    """Also serves each operator's functional form, which writes to a copy."""

    def register(translate: Function) -> Function:
        def on_a_copy(b: Any, x: Any, *rest: Any) -> Any:
            result = b.copy(x)
            translate(b, result, *rest)
            return result

        rule(*map(functional, operators), function=function)(on_a_copy)
        return _registering(WRITES, operators, function)(translate)

    return register


def functional(writer: Any) -> Any:
    packet = getattr(aten, writer.overloadpacket.__name__.removesuffix("_"), None)
    return getattr(packet, writer._overloadname, None)


def overloads(names: str, *kinds: str) -> list[Any]:
    """Those of the named overloads that each operator has."""
    packets = [getattr(aten, name) for name in names.split()]
    return [
        getattr(each, kind) for each in packets for kind in kinds or ["default"] if kind in each.overloads()
    ]


def name_of(b: Any) -> str:
    """The operator that is being translated, without its namespace and overload."""
    name: str = b.node.target.overloadpacket.__name__
    return name
