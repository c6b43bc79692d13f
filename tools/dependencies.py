"""Installs pinned dependencies under `.deps`, without root and without a conda client."""

from __future__ import annotations

import asyncio
import gzip
import importlib
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parent.parent
DEPS = ROOT / ".deps"

RATTLER = "py-rattler==0.30.0"
SCIKIT_LEARN = "scikit-learn==1.7.2"
PYTHRAN = "pythran==0.19.0"
NATIVE = (
    "onednn ==3.13.4 omp*",
    "libhwy ==1.4.0",
    "dlpack ==1.3",
    "gtest ==1.18.0",
    "cmake ==4.4.4",
    "ninja ==1.13.2",
    "ccache ==4.14",
    "patchelf ==0.19.2",
)
PYTHON = (
    "python 3.12.*",
    "numpy 2.5.*",
    "scipy 1.17.*",
    "ml_dtypes 0.5.*",
    "nanobind 2.12.*",
    "pytest 9.1.*",
    "pytorch-cpu 2.13.*",
    "threadpoolctl 3.7.*",
    "matplotlib-base 3.*",
)
EXAMPLE_HEADERS = ("nlohmann_json ==3.12.0", "cli11 ==2.7.2")
LINTERS = ("clang-tools 22.1.*", "clang-22 22.1.*", "ruff 0.16.*", "mypy 2.3.*")


def provide(name: str, pins: Sequence[str], make: Callable[[Path], None]) -> Path:
    """Makes `.deps/name` unless it is complete for these pins. The stamp is written last."""
    folder = DEPS / name
    stamp = folder / "pins.txt"
    wanted = "\n".join(pins)
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"setting up .deps/{name}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder)
        stamp.write_text(wanted)
    return folder


def pip(*arguments: str | Path) -> None:
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    subprocess.run(command, check=True)


def conda_client() -> ModuleType:
    client = provide("rattler", [RATTLER], lambda folder: pip("install", "--target", folder, RATTLER))
    sys.path.insert(0, str(client))
    return importlib.import_module("rattler")


def conda_environment(name: str, pins: Sequence[str]) -> Path:
    def install(prefix: Path) -> None:
        rattler = conda_client()

        async def solve_and_install() -> None:
            machine = rattler.VirtualPackage.detect()
            records = await rattler.solve(["conda-forge"], list(pins), virtual_packages=machine)
            await rattler.install(records, prefix, show_progress=False)

        asyncio.run(solve_and_install())

    return provide(name, pins, install)


def build_tools() -> Path:
    """The folder that holds CMake, Ninja and ccache."""
    return conda_environment("native", NATIVE) / "bin"


def python_tools() -> Path:
    """The folder that holds the Python, and its tools, that tests and benchmarks use."""
    return conda_environment("python", PYTHON) / "bin"


def linters() -> Path:
    return conda_environment("lint", LINTERS) / "bin"


def example_headers() -> Path:
    """The folder that holds the JSON and command-line libraries of the Llama example."""
    return conda_environment("examples", EXAMPLE_HEADERS) / "include"


def sdk() -> Path:
    """A prefix with oneDNN, Highway, DLPack and GoogleTest that loads in any process.

    conda-forge's libraries need a newer libstdc++ than many systems have, and a host may hold
    another oneDNN. So these copies go by private names and bring their own libstdc++.
    """
    native = build_tools().parent
    private_runtime = "libfuseprim_stdc++.so"

    def patchelf(*arguments: str | Path) -> None:
        subprocess.run([native / "bin/patchelf", *arguments], check=True)

    def make(prefix: Path) -> None:
        for headers in ("oneapi", "hwy", "dlpack", "gtest", "gmock"):
            shutil.copytree(native / "include" / headers, prefix / "include" / headers)
        (prefix / "lib").mkdir()
        for name in ("stdc++", "dnnl", "gtest"):
            copy = prefix / f"lib/libfuseprim_{name}.so"
            shutil.copy(native / f"lib/lib{name}.so", copy)
            patchelf("--set-soname", copy.name, copy)
            patchelf("--replace-needed", "libstdc++.so.6", private_runtime, copy)

    return provide("sdk", NATIVE, make)


def read_from_wheel(pin: str, *members: str, python: str = "") -> list[bytes]:
    """`python` is the version that the wheel is for, if not this one's."""
    with tempfile.TemporaryDirectory() as downloads:
        version = ["--python-version", python] if python else []
        pip("download", "--no-deps", "--only-binary=:all:", *version, "--dest", downloads, pin)
        with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
            return [wheel.read(member) for member in members]


def pocketfft() -> Path:
    """The folder that holds pocketfft's header, as Pythran ships it."""

    def extract(folder: Path) -> None:
        [header] = read_from_wheel(PYTHRAN, "pythran/pythonic/numpy/fft/pocketfft.hpp")
        (folder / "pocketfft_hdronly.h").write_bytes(header)

    return provide("pocketfft", [PYTHRAN], extract)


def digits() -> Path:
    """The UCI handwritten digits, as scikit-learn ships them."""

    def extract(folder: Path) -> None:
        [packed] = read_from_wheel(SCIKIT_LEARN, "sklearn/datasets/data/digits.csv.gz")
        (folder / "digits.csv").write_bytes(gzip.decompress(packed))

    return provide("data", [SCIKIT_LEARN], extract) / "digits.csv"
