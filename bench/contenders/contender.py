from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


class Declined(Exception):
    """The contender has no way, or no fast way, to compute the problem."""


@dataclass(frozen=True)
class Contender:
    run: Callable[[], Any]  # returns its result: a tensor, an array, or the parts of a quantized one
    implementation: str = ""
    plan: str = ""
    thread_pool: str = ""  # empty for OpenMP's, which fuseprim, oneDNN and PyTorch share
    calls: int = 1  # in one run; the time is that of one
