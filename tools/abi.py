"""Compares the C and Python interfaces with their baselines, to which a release may only add.

That of C describes a stand-in library, compiled as C99 from the headers' own prototypes, so it holds
nothing of the implementation or its compiler. `python -m tools.abi` records a release's additions.
"""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

from tools import python_interface
from tools.dependencies import ROOT

BASELINE = ROOT / "abi"
INCLUDE = ROOT / "include"
ALL_HEADERS = "".join(f"#include <fuseprim/{name}.h>\n" for name in ("fuseprim", "disk_cache", "graph"))


def _compiler(include: Path, *options: str | Path) -> str:
    command = [
        "cc",
        "-std=c99",
        "-pedantic-errors",
        "-Wall",
        "-Wpadded",  # a field added in padding would not change struct_size
        "-Werror",
        f"-I{include}",
        *map(str, options),
        "-xc",
        "-",
    ]
    return subprocess.check_output(command, input=ALL_HEADERS, text=True)


def prototypes(include: Path = INCLUDE) -> dict[str, str]:
    found = re.finditer(
        r'visibility\("default"\)\)\)([^;(]*\b(fuseprim_\w+)\([^;]*);', _compiler(include, "-E", "-P")
    )
    return {match[2]: match[1] for match in found}


def macros(include: Path = INCLUDE) -> set[str]:
    """abidiff does not see these."""
    lines = _compiler(include, "-E", "-dM").splitlines()
    return {line for line in lines if re.match(r"#define FUSEPRIM_(?!VERSION|API|ENUM|\w+_H\b)", line)}


def _without_growth(source: str) -> str:
    """A struct that begins with its own size may grow at the end, so only the baseline's fields count."""
    structs = ElementTree.parse(BASELINE / "baseline.xml").iter("class-decl")
    counts = {struct.get("name"): len(struct.findall("data-member")) for struct in structs}

    def shortened(match: re.Match[str]) -> str:
        fields = re.findall(r"[^;]*;", match[1])[: counts.get(match[2])]
        return f"{{{''.join(fields)}}} {match[2]}"

    return re.sub(r"\{(\s*size_t struct_size;[^}]*)\} (\w+)", shortened, source)


def _stand_in(include: Path, folder: str, edit: Callable[[str], str] = str) -> Path:
    library = Path(folder, "libfuseprim.so")
    bodies = "".join(f"{prototype} {{ return 0; }}\n" for prototype in prototypes(include).values())
    Path(folder, "interface.c").write_text(edit(_compiler(include, "-E", "-P")) + bodies)
    subprocess.run(
        ["cc", "-std=c99", "-g", "-shared", "-fPIC", "interface.c", "-o", library],
        check=True,
        cwd=folder,
    )
    return library


def breaks(include: Path = INCLUDE) -> str:
    """What is no longer as the baseline has it; empty if nothing."""
    with tempfile.TemporaryDirectory() as folder:
        library = _stand_in(include, folder, _without_growth)
        command: list[str | Path] = ["abidiff", "--no-added-syms", BASELINE / "baseline.xml", library]
        result = subprocess.run(command, check=False, capture_output=True, text=True)
    lost = set((BASELINE / "macros.txt").read_text().splitlines()) - macros(include)
    return (result.stdout + result.stderr if result.returncode else "") + "".join(
        f"lost: {line}\n" for line in sorted(lost)
    )


def python_breaks(packages: tuple[Path, ...] = python_interface.PACKAGES, stub: str | None = None) -> str:
    lost = set((BASELINE / "python.txt").read_text().splitlines()) - python_interface.facts(packages, stub)
    return "".join(f"lost: {line}\n" for line in sorted(lost))


def record() -> None:
    if report := breaks() + python_breaks():
        raise SystemExit(report)
    with tempfile.TemporaryDirectory() as folder:
        options = [
            "--no-corpus-path",
            "--no-comp-dir-path",
            "--no-show-locs",
            "--no-elf-needed",
            "--type-id-style",
            "hash",
        ]
        subprocess.run(
            ["abidw", *options, "--out-file", BASELINE / "baseline.xml", _stand_in(INCLUDE, folder)],
            check=True,
        )
    for name, lines in (("macros.txt", macros()), ("python.txt", python_interface.facts())):
        (BASELINE / name).write_text("".join(f"{line}\n" for line in sorted(lines)))


if __name__ == "__main__":
    record()
