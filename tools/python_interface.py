"""Lists what a Python program may rely on, one fact to a line, so that a break is a line that went missing.

It reads the source, and needs no build.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from tools.dependencies import ROOT
from tools.generate import python

PACKAGES = (ROOT / "bindings/python/fuseprim", ROOT / "plugins/pytorch/fuseprim_torch")
Definitions = dict[str, ast.FunctionDef | ast.ClassDef]


def _definitions(package: Path, stub: str) -> Definitions:
    """Of overloads, the last is the implementation. Python's own functions win over the extension's."""
    sources = [stub, *(file.read_text() for file in sorted(package.rglob("*.py")))]
    nodes = (node for source in sources for node in ast.parse(source).body)
    return {node.name: node for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}


def _fields(record: ast.AST, known: Definitions) -> Iterator[str]:
    assert isinstance(record, ast.ClassDef)
    for base in map(ast.unparse, record.bases):
        if base in known:
            yield from _fields(known[base], known)
    for node in record.body:
        if isinstance(node, ast.AnnAssign):
            yield ast.unparse(node.target)
        elif isinstance(node, ast.Assign):
            yield ast.unparse(node.targets[0])


def _function(name: str, arguments: ast.arguments, known: Definitions) -> Iterator[str]:
    positional = [each.arg for each in (*arguments.posonlyargs, *arguments.args)]
    names = positional + [each.arg for each in arguments.kwonlyargs]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + [
        *arguments.defaults,
        *arguments.kw_defaults,
    ]
    required = [each for each, default in zip(names, defaults, strict=True) if default is None]
    yield f"{name}({', '.join(required)})"
    for index, (each, default) in enumerate(zip(names, defaults, strict=True)):
        if default is not None:
            yield f"{name} {index if each in positional else '*'} {each}={ast.unparse(default)}"
    if arguments.kwarg and isinstance(unpacked := arguments.kwarg.annotation, ast.Subscript):
        for option in _fields(known[ast.unparse(unpacked.slice)], known):
            yield f"{name} * {option}=None"


def _facts(package: Path, stub: str, parent: str = "") -> Iterator[str]:
    known = _definitions(package, stub)
    exports = (package / "__init__.py").read_text().partition("__all__ = ")[2]
    for public in ast.literal_eval(exports):
        if (package / public).is_dir():
            yield from _facts(package / public, stub, f"{parent}{package.name}.")
            continue
        name, node = f"{parent}{package.name}.{public}", known[public]
        if isinstance(node, ast.FunctionDef):
            yield from _function(name, node.args, known)
            continue
        yield name
        if public != "PackedWeights":  # whose fields are private
            yield from (f"{name}.{field}" for field in _fields(node, known))
        for method in node.body:
            if isinstance(method, ast.FunctionDef):
                yield from _function(f"{name}.{method.name}", method.args, known)


def facts(packages: tuple[Path, ...] = PACKAGES, stub: str | None = None) -> set[str]:
    """`stub` is the text of `_core.pyi`."""
    stub = stub or python.stub_text()
    return {fact for package in packages for fact in _facts(package, stub)}
