"""The manual's tables of types and functions. They are checked in, so that the pages read anywhere."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tools.dependencies import ROOT
from tools.generate.headers import Interface, read_interface

Rows = Iterator[list[str]]


def _code(text: str) -> str:
    return f"`{text}`" if text else ""


def _joined(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))


def _labelled(label: str, text: str) -> str:
    return f"{label}{text}" if text else ""


def _types(interface: Interface) -> Rows:
    yield ["Type", "Kind", "Bits", "Exponent", "Mantissa", "NumPy, PyTorch", "Notes"]
    for each in interface.enums["data_type"].values:
        row = each.row
        bits = [row.get(column, "") for column in ("bits", "exponent", "mantissa")]
        notes = _joined("; ", "no infinity" * ("no infinity" in row), row.get("note", ""))
        yield [
            each.name,
            row["kind"].replace("_", " "),
            *bits,
            _code(row["dtype"]) if "dtype" in row else "",
            notes,
        ]


def _eltwise(interface: Interface) -> Rows:
    yield ["Algorithm", "`y = f(x)`", "`f'` from src", "`f'` from dst", "Usual parameters", "`c`"]
    for each in interface.enums["eltwise_alg"].values:
        cell = {column: _code(text) for column, text in each.row.items()}
        term = _code(_labelled("v = ", each.row.get("v", "")))
        usual = [
            f"`{name}` must be given" if value == "given" else _code(_labelled(f"{name} = ", value))
            for name, value in ((name, each.row.get(name, "")) for name in "ab")
        ]
        yield [
            each.name,
            _joined("; ", _joined(", ", cell["f"], _labelled("with ", term)), each.row.get("note", "")),
            cell["f'"],
            _joined(", ", cell.get("f' from dst", ""), _labelled("if ", cell.get("dst needs", ""))),
            _joined("; ", _joined(", ", *usual), _labelled("needs ", cell.get("needs", ""))),
            cell.get("c", ""),
        ]


def _support(interface: Interface) -> Rows:
    yield ["Algorithms", "Take complex values", "Keep `t` an integer"]
    for kind in ("eltwise", "binary", "reduction"):
        values = interface.enums[f"{kind}_alg"].values
        having = [
            ", ".join(each.name for each in values if each.row.keys() & columns)
            for columns in ({"complex"}, {"keeps integers", "integer no-op"})
        ]
        yield [kind, *having]


_TABLES: dict[str, Callable[[Interface], Rows]] = {"types": _types, "eltwise": _eltwise, "support": _support}


def _markdown(rows: Iterable[list[str]]) -> str:
    lines = ["|" + "".join(f" {cell} |" if cell else " |" for cell in row) + "\n" for row in rows]
    return "".join([lines[0], "|" + "---|" * (lines[0].count("|") - 1) + "\n", *lines[1:]])


def stale_pages() -> dict[Path, str]:
    """The pages with a generated table that differs from the headers, each with the text it should have."""
    interface = read_interface()
    table = re.compile(r"^(<!-- generated: (\w+) -->\n\n)(?:\|.*\n)*", re.M)
    current = {page: page.read_text() for page in (ROOT / "docs").rglob("*.md")}
    wanted = {
        page: table.sub(lambda found: found[1] + _markdown(_TABLES[found[2]](interface)), text)
        for page, text in current.items()
    }
    return {page: text for page, text in wanted.items() if text != current[page]}
