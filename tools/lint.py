"""Runs clang-format, ruff, mypy and clang-tidy over the files that git knows."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import dependencies
from tools.build import BUILD, run
from tools.dependencies import ROOT
from tools.files import known_files
from tools.generate import manual
from tools.generate import python as python_bindings


def format_code(paths: Sequence[str], *, check: bool) -> None:
    if native := known_files(paths, ".c", ".h", ".cpp", ".hpp", ".cuh"):
        mode = ["--dry-run", "--Werror"] if check else ["-i"]
        run(dependencies.linters() / "clang-format", *mode, *native)
    if python := known_files(paths, ".py", ".pyi"):
        ruff = dependencies.linters() / "ruff"
        run(ruff, "format", "--quiet", *(["--check"] if check else []), *python)
        run(ruff, "check", "--quiet", *([] if check else ["--fix"]), *python)


def write_manual_tables() -> None:
    for page, text in manual.stale_pages().items():
        page.write_text(text)


def check_types() -> None:
    # mypy, like an editor, looks for the extension's stubs in the package. git ignores this copy.
    (ROOT / "bindings/python/fuseprim/_core.pyi").write_text(python_bindings.stub_text())
    run(dependencies.linters() / "mypy", "--python-executable", dependencies.python_tools() / "python")


def _compile_options() -> dict[str, list[str]]:
    """For each source of the build, its command without the compiler, the input and the output."""
    # clang-tidy has no omp.h of its own.
    compiler_headers = subprocess.check_output(["c++", "-print-file-name=include"], text=True).strip()
    options = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        # Clang refuses this option of GCC.
        words = [word for word in shlex.split(entry["command"]) if not word.startswith("-mstringop")]
        options[entry["file"]] = [*words[1 : words.index("-o")], f"-idirafter{compiler_headers}"]
    return options


def _findings(*command: str | Path) -> str:
    result = subprocess.run(command, check=False, cwd=ROOT, capture_output=True, text=True)
    return result.stdout + result.stderr if result.returncode else ""


def tidy(paths: Sequence[str]) -> None:
    """Needs a finished build, for its compile commands and generated headers."""
    options = _compile_options()
    sources = [str(ROOT / name) for name in known_files(paths, ".c", ".cpp") if str(ROOT / name) in options]
    # The longest first, so that all cores finish together.
    sources.sort(key=os.path.getsize, reverse=True)
    header_of = {}
    for source, words in options.items():
        if "-include" in words:
            header_of[source] = words.pop(words.index("-include") + 1)
            words.remove("-include")
    clang = (dependencies.linters() / "clang-22", "--driver-mode=g++", "--no-default-config")
    clang_tidy = (dependencies.linters() / "clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy")

    def precompile(header: str) -> str:
        """Clang cannot read GCC's. The header is checked here, as its macros are not seen again."""
        source = f"{header}.cxx"
        failure = _findings(
            *clang, *options[source], source, "-fpch-instantiate-templates", "-o", f"{header}.clang"
        )
        return failure or _findings(*clang_tidy, source, "--", *options[source])

    def check(source: str) -> str:
        header = ["-include-pch", f"{header_of[source]}.clang"] if source in header_of else []
        return _findings(*clang_tidy, source, "--", *options[source], *header)

    headers = {header_of[source] for source in sources if source in header_of}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        if report := "".join(pool.map(precompile, headers)) or "".join(pool.map(check, sources)):
            raise SystemExit(report)
