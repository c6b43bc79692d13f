"""The subcommands of `./dev`."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tools import cycles, dependencies, lint, model_dependencies, mxnet, sanitizers
from tools.build import BUILD, build, run


def run_example(arguments: list[str]) -> None:
    """Train a network on handwritten digits and quantize it. Takes `cpu` or `cuda`."""
    build(["digits", "fuseprim_backends"], with_python=False)
    run(BUILD / "bin/digits", dependencies.digits(), *arguments)


def run_llama(arguments: list[str]) -> None:
    """Answer a prompt with a language model, in C++. See `./dev llama --help`."""
    build(["llama"], with_python=False)
    script = ("examples/llama/chat.py", "--program", BUILD / "bin/llama")
    python = dependencies.python_tools() / "python"
    run(python, *script, *arguments, PYTHONPATH=model_dependencies.model_libraries())


def compare_llama(arguments: list[str]) -> None:
    """Time that program beside llama.cpp, on the CPU."""
    build(["llama"], with_python=False)
    libraries = f"{model_dependencies.model_libraries()}:{model_dependencies.format_libraries()}"
    python = dependencies.python_tools() / "python"
    peer = ("--llama-bench", model_dependencies.llama_bench())
    run(python, "-m", "bench.llama", *peer, *arguments, PYTHONPATH=libraries)


def test(arguments: list[str]) -> None:
    """Build and run the tests. `--all` adds the slow ones; other arguments go to ctest."""
    build(with_mxnet="--all" in arguments)
    if "--all" in arguments:
        model_dependencies.model_libraries()
        model_dependencies.format_libraries()
    selection = [] if "--all" in arguments else ["--label-exclude", "slow"]
    passed_on = [argument for argument in arguments if argument != "--all"]
    jobs = str(len(os.sched_getaffinity(0)))
    ctest = dependencies.build_tools() / "ctest"
    run(ctest, "--test-dir", BUILD, "--output-on-failure", "--parallel", jobs, *selection, *passed_on)


def sanitize(arguments: list[str]) -> None:
    """Run the CPU suite under `address` (with undefined behaviour) or `thread` sanitizers, or `fuzz`."""
    match arguments:
        case ["fuzz", *rest]:
            sanitizers.fuzz(rest)
        case [kind, *rest] if kind in sanitizers.FLAGS:
            sanitizers.run_suite(kind, rest)
        case _:
            raise SystemExit("./dev sanitize takes address, thread or fuzz")


def bench(arguments: list[str]) -> None:
    """Time the library beside floors and peers. See `./dev bench --help`."""
    build()
    python = os.environ.get("FUSEPRIM_BENCH_PYTHON", dependencies.python_tools() / "python")
    # Another Python brings its own peers.
    libraries = model_dependencies.format_libraries, model_dependencies.model_libraries
    peers = [] if "FUSEPRIM_BENCH_PYTHON" in os.environ else [each() for each in libraries]
    run(python, "-m", "bench", *arguments, PYTHONPATH=":".join(map(str, [BUILD / "python", *peers])))


def run_in_mxnet(arguments: list[str]) -> None:
    """Build the MXNet extension, and run a Python that has MXNet with the given arguments."""
    build(["fuseprim_mxnet"], with_python=False)
    library = BUILD / "lib/libfuseprim_mxnet.so"
    run(mxnet.python(), *arguments, PYTHONPATH=mxnet.package(), FUSEPRIM_MXNET_LIBRARY=library)


def build_targets(targets: list[str]) -> None:
    """Build everything, or the named targets."""
    build(targets or ["all"])


def package(arguments: list[str]) -> None:
    """Make an archive of the C library, and a wheel for this Python, in dist/ or the given folder."""
    folder = Path(*arguments[:1]).resolve() if arguments else dependencies.ROOT / "dist"
    build(["fuseprim", "fuseprim_backends"], with_python=False)
    run(dependencies.build_tools() / "cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    shutil.rmtree(folder / "_CPack_Packages")
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ".")


def format_code(paths: list[str]) -> None:
    """Format all code, or that under the given paths, and bring the manual's generated tables up to date."""
    lint.write_manual_tables()
    lint.format_code(paths, check=False)


def run_linters(paths: list[str]) -> None:
    """Check for cycles, and run clang-format, ruff, mypy and clang-tidy on all code or the given paths."""
    lint.format_code(paths, check=True)
    cycles.check()
    build(with_mxnet=True)
    lint.check_types()
    lint.tidy(paths)


COMMANDS: dict[str, Callable[[list[str]], None]] = {
    "run": run_example,
    "llama": run_llama,
    "llama-cpp": compare_llama,
    "test": test,
    "sanitize": sanitize,
    "bench": bench,
    "mxnet": run_in_mxnet,
    "build": build_targets,
    "package": package,
    "format": format_code,
    "lint": run_linters,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev",
        description="Each command first installs what it needs under .deps.",
        epilog="\n".join(f"{name:10}{command.__doc__}" for name, command in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS)
    try:
        COMMANDS[parser.parse_args(sys.argv[1:2]).command](sys.argv[2:])
    except subprocess.CalledProcessError as error:
        raise SystemExit(f"{os.path.basename(error.cmd[0])} failed with status {error.returncode}") from None
