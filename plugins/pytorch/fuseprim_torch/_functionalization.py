"""Makes a written tensor keep its strides under AOTAutograd, as it does in eager.

AOTAutograd gives it those of the write's functional form, which are dense and may be row-major. A later
`reshape` would then be a view where eager's is a copy, and a write to it would reach the wrong tensor.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.utils._pytree import tree_leaves

from fuseprim_torch._nodes import aten, estimate, moving_strides
from fuseprim_torch._writes import DRAWS


@contextlib.contextmanager
def keeping_strides() -> Iterator[None]:
    dispatch = FunctionalTensorMode.__torch_dispatch__

    def write(mode: Any, target: Any, types: Any, args: Any, kwargs: Any) -> Any:
        written = [(x, _current(x)) for x in _written(target, args, kwargs or {})]
        results = dispatch(mode, target, types, args, kwargs)
        for x, old in written:
            _put_back(x, old)
        return results

    def keeping(mode: Any, target: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if target in DRAWS.values() and not args[0].is_contiguous():
            # Nothing else reads a new tensor, so `_writes` can always draw into it in place.
            with mode:
                drawn = args[0].new_empty_strided(args[0].shape, args[0].stride())
            write(mode, target, types, (drawn, *args[1:]), kwargs)
            return write(mode, aten.copy_.default, types, (args[0], drawn), {})
        results = write(mode, target, types, args, kwargs)
        if target is aten.rrelu_with_noise.default:  # Its result is row-major, unlike its functional form's.
            with mode:
                return results.contiguous()
        return results

    FunctionalTensorMode.__torch_dispatch__ = keeping  # type: ignore[assignment, method-assign]
    try:
        yield
    finally:
        FunctionalTensorMode.__torch_dispatch__ = dispatch  # type: ignore[method-assign]


def _written(target: Any, args: Any, kwargs: Any) -> list[FunctionalTensor]:
    if not target._schema.is_mutable or torch.Tag.inplace_view in target.tags:
        return []
    given = [
        args[index] if index < len(args) else kwargs.get(formal.name)
        for index, formal in enumerate(target._schema.arguments)
        if formal.is_write
    ]
    return [x for x in tree_leaves(given) if isinstance(x, FunctionalTensor) and x.layout == torch.strided]


def _current(x: FunctionalTensor) -> Tensor:
    torch._functionalize_sync(x.elem)
    return torch._from_functional_tensor(x.elem)


def _put_back(x: FunctionalTensor, old: Tensor) -> None:
    new = _current(x)
    is_resized = list(map(estimate, new.shape)) != list(map(estimate, old.shape))  # by `out=`
    if not is_resized and moving_strides(new) != moving_strides(old):
        torch._functionalize_replace(x.elem, aten.copy.default(old, new))
        torch._functionalize_commit_update(x.elem)
        torch._functionalize_sync(x.elem)
