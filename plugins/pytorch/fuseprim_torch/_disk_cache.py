"""Keeps programs in PyTorch's cache folder, so that another process need not trace a graph again.

AOTAutograd's own cache holds those that it traces. The others have a file each.
"""

import contextlib
import functools
import hashlib
import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import fuseprim as fp
import torch
from torch._functorch import config as autograd_config
from torch._functorch._aot_autograd.autograd_cache import (
    BypassAOTAutogradCache,
    check_cacheable,
    should_use_local_autograd_cache,
)
from torch._inductor.codecache import write_atomic
from torch._inductor.runtime.cache_dir_utils import cache_dir
from torch.fx import GraphModule

from fuseprim_torch._nodes import value
from fuseprim_torch._program import Program


@functools.cache
def _versions() -> tuple[Any, ...]:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest(), fp.__version__, torch.__version__, torch.backends.cpu.get_cpu_capability()


def tag(*choices: object) -> str:
    """All that a program depends on besides its graph. PyTorch's settings decide which kernels were asked."""
    backends: Any = torch.backends
    settings = (
        *(torch.nn.attention._cur_sdpa_kernel_backends(), backends.cudnn.enabled, backends.mkldnn.enabled),
        *(torch.get_default_dtype(), torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        torch.cuda.get_device_name() if torch.cuda.is_initialized() else None,
    )
    return f"{torch.compiler.config.cache_key_tag} {_versions()} {settings} {choices}"


@contextlib.contextmanager
def for_aot_autograd(own_tag: str) -> Iterator[None]:
    """An entry is only saved within this, so the backward graph cannot wait for its first run."""
    with (
        autograd_config.patch(bundled_autograd_cache=True, force_non_lazy_backward_lowering=True),
        torch.compiler.config.patch(cache_key_tag=own_tag),  # type: ignore[attr-defined]
    ):
        yield


def _path(module: GraphModule, own_tag: str) -> Path | None:
    try:
        check_cacheable(module)
    except BypassAOTAutogradCache:
        return None
    inputs = [value(node) for node in module.graph.find_nodes(op="placeholder")]
    layouts = [(x.shape, x.stride(), x.storage_offset(), x.dtype, x.device, x.requires_grad) for x in inputs]
    key = hashlib.sha256(f"{own_tag} {layouts} {module.code}".encode()).hexdigest()
    return Path(cache_dir(), "fuseprim", key) if should_use_local_autograd_cache() else None


def remembered(module: GraphModule, own_tag: str, make: Callable[[], Program]) -> Program:
    """For a graph of fixed sizes whose inputs are tensors."""
    path = _path(module, own_tag)
    if path:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            program: Program = pickle.loads(path.read_bytes())
            return program
    program = make()
    if path:
        with contextlib.suppress(OSError, pickle.PicklingError):
            write_atomic(str(path), pickle.dumps(program), make_dirs=True)
    return program
