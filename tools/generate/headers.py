"""Reads the C headers. They keep to a few forms, which docs/internals/extending.md lists."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tools.dependencies import ROOT

INCLUDE = ROOT / "include"
MEMORY_DESC = "const_fuseprim_memory_desc_t"
_COMMENT = r"/\*(?:[^*]|\*(?!/))*\*/"

_OF_FUNCTIONS = {"complex", "keeps integers", "bitwise", "cheap", "note"}
_FORMULAS = {"f", "f'", "v", "f' from dst", "c", "steepest"}
_PARAMETERS = {"a", "b", "needs", "dst needs"}
# The enums whose values have rows, and the columns that those may have.
COLUMNS = {
    "data_type": {"kind", "bits", "exponent", "mantissa", "no infinity", "dtype", "note"},
    "eltwise_alg": _OF_FUNCTIONS | _FORMULAS | _PARAMETERS | {"makes real", "integer no-op"},
    "binary_alg": _OF_FUNCTIONS | {"compares"},
    "reduction_alg": _OF_FUNCTIONS | {"of none", "gives index"},
}
_REQUIRED = {"kind", "bits", "f", "f'"}


def short_name(c_type: str) -> str:
    """`fuseprim_data_type_t` is `data_type`."""
    return re.sub(r"^(const.)?fuseprim_|_t\*?$", "", c_type)


def camel_case(name: str) -> str:
    return "".join(word.capitalize() for word in name.split("_"))


@dataclass(frozen=True)
class Value:
    c_name: str
    name: str
    number: int
    row: dict[str, str]  # a column without a value, such as `cheap`, holds ""


@dataclass(frozen=True)
class Enum:
    c_name: str
    values: list[Value]

    @property
    def name(self) -> str:
        return short_name(self.c_name)


@dataclass(frozen=True)
class Variable:
    """A function's parameter or a struct's field."""

    c_type: str
    name: str
    extent: str = ""  # the macro that gives an array's length
    comment: str = ""
    count: str = ""  # the variable that says how many entries it has

    @property
    def is_optional(self) -> bool:
        return self.comment == "or null"

    @property
    def is_flag(self) -> bool:
        return self.comment.startswith("0 or 1")

    @property
    def is_spatial(self) -> bool:
        return self.extent == "FUSEPRIM_MAX_SPATIAL_DIMS"

    @property
    def is_params(self) -> bool:
        return self.c_type.endswith("_params_t*")


def _with_counts(variables: list[Variable]) -> list[Variable]:
    """Joins each list that is not spatial with the count before it, as a wrapper's caller gives it."""
    joined: list[Variable] = []
    for each in variables:
        is_counted = each.c_type == f"const {MEMORY_DESC}*" or (each.extent and not each.is_spatial)
        joined.append(replace(each, count=joined.pop().name) if is_counted else each)
    return joined


@dataclass(frozen=True)
class Struct:
    c_name: str
    fields: list[Variable]

    @property
    def name(self) -> str:
        return short_name(self.c_name)

    @property
    def settings(self) -> list[Variable]:
        """The fields that a wrapper's caller sets."""
        fields = [each for each in self.fields if each.name not in ("struct_size", "reserved")]
        return _with_counts(
            [replace(each, comment="or null") if each.c_type == MEMORY_DESC else each for each in fields]
        )


@dataclass(frozen=True)
class Function:
    result: str
    c_name: str
    parameters: list[Variable]


@dataclass(frozen=True)
class Operation:
    """A function that creates a primitive descriptor."""

    c_name: str
    name: str
    parameters: list[Variable]  # those between the engine and the attributes
    spatial_tensor: str  # if its params have spatial lists, the tensor that gives their length


@dataclass(frozen=True)
class Macro:
    name: str
    parameter: str
    body: str


@dataclass(frozen=True)
class Interface:
    macros: list[Macro]
    handles: list[str]
    enums: dict[str, Enum]  # by their short names
    structs: dict[str, Struct]
    functions: list[Function]

    def enum_of(self, variable: Variable) -> Enum | None:
        return self.enums.get(short_name(variable.c_type))

    @property
    def argument_ids(self) -> dict[str, Macro]:
        """By their names in Python and Rust: `SRC` for a constant, and `post_op` for a function."""
        names = {macro: macro.name.removeprefix("FUSEPRIM_ARG_") for macro in self.macros}
        return {
            name.lower() if macro.parameter else name: macro
            for macro, name in names.items()
            if name != macro.name
        }

    @property
    def params(self) -> list[Struct]:
        return [struct for name, struct in self.structs.items() if name.endswith("_params")]

    @property
    def operations(self) -> Iterator[Operation]:
        for function in self.functions:
            if named := re.fullmatch(r"fuseprim_(\w+)_primitive_desc_create", function.c_name):
                parameters = _with_counts(function.parameters[2:-1])
                structs = [self.structs[short_name(each.c_type)] for each in parameters if each.is_params]
                is_spatial = any(field.is_spatial for struct in structs for field in struct.fields)
                tensors = (each.name for each in parameters if each.name in ("diff_dst", "src"))
                yield Operation(function.c_name, named[1], parameters, next(tensors) if is_spatial else "")


def _row(c_name: str, comment: str, columns: set[str]) -> dict[str, str]:
    cells = [cell.partition(":") for cell in re.split(r";|\n *\*", comment[2:-2])]
    row = {column.strip(): value.strip() for column, _, value in cells if column.strip()}
    if unknown := set(row) - columns:
        raise SystemExit(f"{c_name}: its row has {sorted(unknown)}, but the columns are {sorted(columns)}")
    if missing := (_REQUIRED & columns) - set(row):
        raise SystemExit(f"{c_name}: its row lacks {sorted(missing)}")
    return row


def _enum(c_name: str, body: str) -> Enum:
    found = re.findall(rf"({_COMMENT})?\s*(fuseprim_\w+) = (\d+)", body)
    numbers = [int(number) for _, _, number in found]
    if numbers != list(range(numbers[0], numbers[0] + len(numbers))):
        raise SystemExit(f"{c_name}: its values are not consecutive")
    # Names lose the words that they share with their type. A gradient's source loses `from` too.
    shared = os.path.commonprefix([c_name, *(name for _, name, _ in found)]).rpartition("_")[0]
    prefix = "fuseprim_from_" if c_name == "fuseprim_gradient_source_t" else f"{shared}_"
    columns = COLUMNS.get(short_name(c_name))
    return Enum(
        c_name,
        [
            Value(name, name.removeprefix(prefix), int(number), _row(name, row, columns) if columns else {})
            for row, name, number in found
        ],
    )


def _variables(text: str) -> list[Variable]:
    """A comment counts for the variable that it follows on the same line."""
    pattern = rf"{_COMMENT}|(\w[\w\s*]*?)\s(\w+)(?:\[(\w+)\])?(?:;| ?(?=,|\)|/\*)) *({_COMMENT})?"
    return [
        Variable(" ".join(c_type.split()), name, extent, comment[2:-2].strip())
        for c_type, name, extent, comment in re.findall(pattern, text)
        if name
    ]


def read_interface(include: Path = INCLUDE) -> Interface:
    text = "".join(header.read_text() for header in sorted(include.glob("fuseprim/*.h")))
    macros = re.findall(r"^#define (FUSEPRIM_(?:VERSION|MAX|ARG)_\w+)(?:\((\w+)\))? ([^/\n]+)", text, re.M)
    enums = [_enum(name, body) for body, name in re.findall(r"FUSEPRIM_ENUM\{([^}]*)\} (\w+);", text)]
    structs = [
        Struct(name, _variables(body)) for body, name in re.findall(r"struct \{([^}]*)\} (\w+);", text)
    ]
    functions = re.findall(r"^FUSEPRIM_API ([\w *]+?)\s(fuseprim_\w+)\(([^;]*);", text, re.M)
    return Interface(
        [Macro(name, parameter, body.strip()) for name, parameter, body in macros],
        re.findall(r"^FUSEPRIM_HANDLE\((\w+)\);", text, re.M),
        {enum.name: enum for enum in enums},
        {struct.name: struct for struct in structs},
        [Function(result, name, _variables(parameters)) for result, name, parameters in functions],
    )
