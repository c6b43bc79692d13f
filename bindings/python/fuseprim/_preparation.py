"""Creates the primitives of many calls side by side, ahead of their use."""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from fuseprim._core import exchange_preparing

# More than there may be cores, since many only wait for a kernel that another is compiling.
_MOST_WORKERS = 32


@contextmanager
def preparing() -> Iterator[None]:
    """This thread's calls compute nothing, and return uninitialized results. They only fill the cache.

    On CUDA they return at once, and other threads compile. The same call outside the block waits for those.
    """
    before = exchange_preparing(True)
    try:
        yield
    finally:
        exchange_preparing(before)


@functools.cache
def workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_WORKERS, "fuseprim")
