"""Creates the primitives of many calls side by side, ahead of their use."""

import functools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from fuseprim._core import exchange_preparing

# More than there may be cores, since many only wait for a kernel that another is compiling.
_MOST_WORKERS = 32


@contextmanager
def preparing(enabled: bool = True) -> Iterator[None]:
    """This thread's calls compute nothing, and return uninitialized results. They only fill the cache.

    On CUDA they return at once, and other threads compile. The same call outside the block waits for those.
    """
    before = exchange_preparing(enabled)
    try:
        yield
    finally:
        exchange_preparing(before)


@functools.cache
def workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_WORKERS, "fuseprim")


def _finish_before_fork() -> None:
    """A child has no workers, and would wait for them for ever."""
    if workers.cache_info().currsize:
        pool = workers()
        workers.cache_clear()
        pool.shutdown()


os.register_at_fork(before=_finish_before_fork)
