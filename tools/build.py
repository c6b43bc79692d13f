"""Configures and builds the project with the dependencies under `.deps`."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tools import dependencies, mxnet
from tools.dependencies import ROOT
from tools.runtime import runtime

BUILD = ROOT / os.environ.get("FUSEPRIM_BUILD_DIR", "build")


def run(*command: str | Path, **variables: str | Path) -> None:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    subprocess.run(command, check=True, cwd=ROOT, env=environment)


def library_settings() -> dict[str, str | Path]:
    """The CMake variables that the library itself needs, however it is built."""
    # Relative paths let checkouts and the wheel share results. Depend mode saves a run of the preprocessor,
    # and without the sloppiness nothing that uses a precompiled header is cached.
    options = f"base_dir={ROOT};depend_mode=true;sloppiness=pch_defines,time_macros"
    launcher = f"{dependencies.build_tools() / 'ccache'};{options}"
    return {
        "CMAKE_C_COMPILER_LAUNCHER": launcher,
        "CMAKE_CXX_COMPILER_LAUNCHER": launcher,
        "CMAKE_PREFIX_PATH": dependencies.sdk(),
        "FUSEPRIM_RUNTIME": runtime(),
        "POCKETFFT_INCLUDE_DIR": dependencies.pocketfft(),
    }


def configure(*, with_python: bool, with_mxnet: bool = False) -> None:
    tools = dependencies.build_tools()
    settings = library_settings()
    settings |= {"CMAKE_MAKE_PROGRAM": tools / "ninja", "FUSEPRIM_DIGITS": dependencies.digits()}
    settings |= {f"LLAMA_{name}_INCLUDE_DIR": dependencies.example_headers() for name in ("JSON", "CLI11")}
    if with_python:
        settings |= {"FUSEPRIM_PYTHON": "ON", "Python_EXECUTABLE": dependencies.python_tools() / "python"}
    if with_mxnet:
        settings |= {"FUSEPRIM_MXNET": mxnet.package() / "mxnet", "FUSEPRIM_MXNET_PYTHON": mxnet.python()}
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    run(tools / "cmake", "-GNinja", "-B", BUILD, "--log-level=WARNING", "-Wno-unused-cli", *definitions)


def build(targets: Sequence[str] = ("all",), *, with_python: bool = True, with_mxnet: bool = False) -> None:
    configure(with_python=with_python, with_mxnet=with_mxnet or "fuseprim_mxnet" in targets)
    cmake = dependencies.build_tools() / "cmake"
    jobs = str(len(os.sched_getaffinity(0)))
    run(cmake, "--build", BUILD, "--parallel", jobs, "--target", *targets)
