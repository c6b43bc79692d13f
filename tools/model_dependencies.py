"""Installs what the slow tests on models and their formats import, as layers over `.deps/python`."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from pathlib import Path

from tools import dependencies

# PyPI's build needs PyPI's PyTorch.
TORCHVISION = "torchvision 0.28.* cpu_py312*"
# With their requirements, less those that `.deps/python` has.
WHEELS = (
    "annotated-doc==0.0.7",
    "annotated-types==0.8.0",
    "anyio==4.16.0",
    "click==8.5.1",
    "expecttest==0.3.0",
    "h11==0.16.0",
    "httpcore2==2.18.2",
    "httpx2==2.18.2",
    "huggingface_hub==2.8.0",
    "idna==3.22",
    "kernels==0.19.3",
    "markdown-it-py==4.4.0",
    "mdurl==0.1.2",
    "pydantic==2.14.4",
    "pydantic_core==2.50.5",
    "PyYAML==6.0.5",
    "regex==2026.12.23",
    "rich==15.0.0",
    "safetensors==0.8.0",
    "shellingham==1.5.4",
    "timm==1.0.32",
    "tokenizers==0.23.3",
    "tomlkit==0.15.3",
    "tqdm==4.70.2",
    "transformers==5.27.1",
    "truststore==0.10.5",
    "typer==0.29.5",
    "typing-inspection==0.4.5",
)
# The weight formats' own packages. Their other requirements are above, or are not reached.
FORMAT_WHEELS = (
    "autoawq==0.2.7.post3",
    "compressed-tensors==0.21.0",
    "flatbuffers==26.12.11",
    "gguf==0.19.0",
    "loguru==0.8.0",
    "onnx==1.24.0",
    "onnx-ir==1.2.0",
    "onnxruntime==1.32.0",
    "protobuf==7.37.1",
    "psutil==7.2.2",
)
LLAMA_CPP = "llama.cpp ==9222 cpu_mkl*"
_AUTO_GPTQ = "auto-gptq==0.7.1"
_PYTHON = "3.12"


def _install_wheels(folder: Path, pins: Sequence[str]) -> None:
    selection = ["--no-deps", "--only-binary=:all:", "--python-version", _PYTHON]
    dependencies.pip("install", "--no-compile", *selection, "--target", folder, *pins)


def llama_bench() -> Path:
    """llama.cpp's benchmark."""
    return dependencies.conda_environment("llama-cpp", [LLAMA_CPP]) / "bin/llama-bench"


def format_libraries() -> Path:
    """The folder that holds them."""

    def install(folder: Path) -> None:
        _install_wheels(folder, FORMAT_WHEELS)
        # AutoGPTQ has no wheel for this Python, but its packer and its quantizer need only PyTorch.
        members = ("auto_gptq/nn_modules/qlinear/qlinear_cuda.py", "auto_gptq/quantization/quantizer.py")
        sources = dependencies.read_from_wheel(_AUTO_GPTQ, *members, python="3.11")
        for name, source in zip(("auto_gptq_linear.py", "auto_gptq_quantizer.py"), sources, strict=True):
            (folder / name).write_bytes(source)

    return dependencies.provide("formats", [*FORMAT_WHEELS, _AUTO_GPTQ], install)


def model_libraries() -> Path:
    """Transformers, timm and what OpInfo needs, in `.deps/models/packages`. It brings no PyTorch."""

    def install(prefix: Path) -> None:
        rattler = dependencies.conda_client()

        async def install_torchvision() -> None:
            machine = rattler.VirtualPackage.detect()
            wanted = [*dependencies.PYTHON, TORCHVISION]
            records = await rattler.solve(["conda-forge"], wanted, virtual_packages=machine)
            alone = [record for record in records if record.name.normalized == "torchvision"]
            await rattler.install(alone, prefix, show_progress=False)

        asyncio.run(install_torchvision())
        packages = (prefix / f"lib/python{_PYTHON}/site-packages").rename(prefix / "packages")
        _install_wheels(packages, WHEELS)

    return dependencies.provide("models", [TORCHVISION, *WHEELS], install) / "packages"
