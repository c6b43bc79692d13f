"""Writes calls as a Python function, which frees each value after its last use."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch.fx import Node

from fuseprim_torch._nodes import aten

# A method costs a third of the host time of its operator.
_METHODS = {
    aten.view.default: "reshape",
    aten._unsafe_view.default: "reshape",
    aten.t.default: "t",
    aten.transpose.int: "transpose",
    aten.permute.default: "permute",
    aten.expand.default: "expand",
    aten.unsqueeze.default: "unsqueeze",
    aten.select.int: "select",
    aten.sym_size.int: "size",
}


@dataclass(frozen=True)
class Source:
    text: str
    constants: Mapping[str, Any]

    def load(self, convert: Callable[[Any], Any] = lambda each: each) -> Callable[[list[Any]], Any]:
        """The function empties its list of inputs. It sees each constant as `convert` gives it."""
        names = {name: convert(each) for name, each in self.constants.items()}
        exec(compile(self.text, "<fuseprim graph>", "exec"), names)
        function: Callable[[list[Any]], Any] = names.pop("graph")
        return function


class Script:
    """Each variable stands for a traced node."""

    def __init__(self, inputs: Sequence[Node]) -> None:
        self._names: dict[Node, str] = {}
        self._last_uses: dict[Node, int] = {}
        self._constant_names: dict[int, str] = {}
        self._constants: dict[str, Any] = {}
        self._lines: list[str] = []
        self._assign(list(inputs), "inputs; inputs.clear()")

    def __contains__(self, node: Node) -> bool:
        return node in self._names

    def bind(self, node: Node, constant: object) -> None:
        self._assign(node, self._constant(constant))

    def call(self, results: Node | list[Node], function: Any, *args: Any, **kwargs: Any) -> None:
        self.apply(results, function, args, kwargs)

    def apply(
        self, results: Node | list[Node], function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        given = [*map(self._text, args), *(f"{key}={self._text(each)}" for key, each in kwargs.items())]
        if function is operator.getitem:
            self._assign(results, f"{given[0]}[{given[1]}]")
        elif function in _METHODS and not kwargs:
            self._assign(results, f"{given[0]}.{_METHODS[function]}({', '.join(given[1:])})")
        else:
            self._assign(results, f"{self._constant(function)}({', '.join(given)})")

    def finish(self, returned: Any) -> Source:
        ending = f"return {self._text(returned)}"
        unused: list[list[str]] = [[] for _ in range(len(self._lines) + 1)]
        for node, line in self._last_uses.items():
            unused[line].append(self._names[node])
        lines = [
            line + (f"; del {', '.join(names)}" if names else "")
            for line, names in zip(self._lines, unused, strict=False)
        ]
        return Source("\n    ".join(["def graph(inputs):", *lines, ending]), self._constants)

    def _assign(self, results: Node | list[Node], expression: str) -> None:
        for node in results if isinstance(results, list) else [results]:
            self._names.setdefault(node, f"v{len(self._names)}")
        self._lines.append(f"{self._text(results)} = {expression}")

    def _text(self, given: Any) -> str:
        if isinstance(given, Node):
            self._last_uses[given] = len(self._lines)
            return self._names[given]
        if isinstance(given, list | tuple):
            items = "".join(f"{self._text(each)}, " for each in given)
            if hasattr(given, "_fields"):
                return f"{self._constant(type(given))}({items})"
            return f"[{items}]" if isinstance(given, list) else f"({items})"
        if isinstance(given, dict):
            return f"{{{', '.join(f'{self._text(key)}: {self._text(each)}' for key, each in given.items())}}}"
        if isinstance(given, slice):
            return f"slice{self._text((given.start, given.stop, given.step))}"
        is_literal = type(given) in (type(None), bool, int, str) or (
            type(given) is float and math.isfinite(given)
        )
        return repr(given) if is_literal else self._constant(given)

    def _constant(self, given: object) -> str:
        name = self._constant_names.setdefault(id(given), f"c{len(self._constants)}")
        self._constants[name] = given
        return name
