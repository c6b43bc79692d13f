"""The library over a process's whole life, and among other processes."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from outside import run

from tools.build import BUILD

PRELUDE = """
import numpy as np, fuseprim as fp
ones = np.ones((128, 128), np.float32)
def product(tuning=None):
    return float(fp.matmul(ones, ones, tuning=tuning).min())
"""


def python(code, tmp_path, **variables):
    script = tmp_path / "script.py"
    script.write_text(PRELUDE + code)
    return run(sys.executable, script, PYTHONPATH=BUILD / "python", **variables)


def test_a_process_exits_with_live_handles_and_busy_threads(tmp_path):
    code = """
import threading
kept = fp.Stream(fp.Engine()), fp.Memory(fp.Engine(), fp.MemoryDesc((9,), "f32"))
started = threading.Event()
def work():
    while product():
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
print("over")
"""
    for _ in range(5):
        assert python(code, tmp_path) == "over\n"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_after_use(tmp_path, method):
    code = f"""
import multiprocessing
if __name__ == "__main__":
    product()
    with multiprocessing.get_context("{method}").Pool(2) as pool:
        print(pool.map_async(product, [None] * 2).get(timeout=60))
"""
    assert python(code, tmp_path, OMP_NUM_THREADS=4) == "[128.0, 128.0]\n"


@pytest.mark.parametrize(
    "limit", ["OMP_THREAD_LIMIT=1", "OMP_THREAD_LIMIT=3", "OMP_DYNAMIC=true", "OMP_MAX_ACTIVE_LEVELS=0"]
)
def test_openmp_may_grant_fewer_threads_than_it_is_asked_for(tmp_path, limit):
    code = """
square, x = np.ones((256, 256), np.float32), np.ones((8, 34, 34, 32), np.float32).transpose(0, 3, 1, 2)
gradient = fp.conv(x, np.ones((32, 32, 3, 3), np.float32))
for result in fp.matmul(square, square), gradient, fp.conv_backward_weights(x, gradient, (32, 32, 3, 3)):
    print(*np.unique(result))
"""
    name, value = limit.split("=")
    printed = python(code, tmp_path, OMP_NUM_THREADS=40, OMP_WAIT_POLICY="passive", **{name: value})
    assert list(map(float, printed.split())) == [256, 288, 288 * 8 * 32 * 32]


def test_every_shortage_of_host_memory_is_a_memory_error(tmp_path):
    code = """
import itertools, resource
x = np.ones((2, 40, 40, 32), np.float32).transpose(0, 3, 1, 2)
w = np.ones((32, 32, 3, 3), np.float32)
calls = [
    lambda: fp.matmul(ones, ones.T),
    lambda: fp.matmul(ones[:, ::2], ones[::2], post_ops=["mish"]),
    lambda: fp.conv(x, w),
    lambda: fp.conv_backward_weights(x, x, w.shape, padding=1),
    lambda: fp.attention(x, x, x),
    lambda: fp.pool("max", x, 3),
    lambda: fp.softmax(x, 1),
    lambda: fp.rfft(x.ravel()[:9001]),
]
# These two end the process if they cannot grow: OpenMP's team, and nanobind's table of live objects.
fp.eltwise("tanh", x)
kept = [fp.MemoryDesc((1,), "f32") for _ in range(1100)]
limits = resource.getrlimit(resource.RLIMIT_AS)
shortages = 0
for call in calls:
    for step in itertools.count():
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 4096 * step**3, limits[1]))
        try:
            result = call()
            break
        except MemoryError:
            shortages += 1
        finally:
            resource.setrlimit(resource.RLIMIT_AS, limits)
    fp.clear_cache()
    assert np.array_equal(result, call())
print(shortages)
"""
    # Freed blocks go back to the system, so that later calls cannot live on them.
    assert int(python(code, tmp_path, OMP_NUM_THREADS=2, MALLOC_MMAP_THRESHOLD_=32768)) > 8


MEASURED = "print(product('measure'))"


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").write_text("")
    assert python(MEASURED, tmp_path, FUSEPRIM_CACHE_DIR=tmp_path / "file/cache") == "128.0\n"
    # Writes fail part of the way, as on a full disk. OpenMP starts first: under the limit, LLVM's leaves an
    # empty file in /dev/shm, which crashes the next process that gets the same id.
    full = "product('heuristic'); import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))\n"
    assert python(full + MEASURED, tmp_path, FUSEPRIM_CACHE_DIR=tmp_path / "cache") == "128.0\n"
    assert not list(tmp_path.glob("cache/*/*"))


def test_processes_share_a_cache(tmp_path):
    def measure(index):
        (tmp_path / str(index)).mkdir()
        return python(MEASURED, tmp_path / str(index), FUSEPRIM_CACHE_DIR=tmp_path / "cache")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(measure, range(4))) == {"128.0\n"}
    assert len(list(tmp_path.glob("cache/*/*"))) == 1


def test_100000_shapes_leave_memory_bounded(tmp_path):
    code = """
import resource
values = np.ones(400 * 400, np.float32)
for index in range(100_000):
    rows, columns = 1 + index % 331, 1 + index // 331
    x = values[: rows * columns].reshape(rows, columns)
    if index % 16 == 0:
        fp.matmul(x, values[: columns * 4].reshape(columns, 4))
    elif index % 16 == 1:
        fp.conv(x[None, None], ones[None, None, :1, :1])
    elif index % 16 < 6:
        fp.reduce("sum", x, 0)
    else:
        fp.eltwise("relu", x)
    if index in (29_999, 99_999):
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    early_kib, late_kib = map(int, python(code, tmp_path, OMP_NUM_THREADS=1).split())
    assert late_kib - early_kib < 32 * 1024


RESIDENT = """
def resident_kib():
    return int(open("/proc/self/statm").read().split()[1]) * 4

def growth_over_row_counts(dtype):
    x, weights = np.ones((420, 384), dtype), np.ones((384, 384), dtype).T
    fp.matmul(x, weights)
    before = resident_kib()
    for rows in range(20, 420):
        fp.matmul(x[:rows], weights)
    held = resident_kib() - before
    fp.clear_cache()
    print(held, resident_kib() - before)
"""


def test_a_cached_f32_product_is_small(tmp_path):
    held, _ = map(int, python(RESIDENT + "growth_over_row_counts(np.float32)", tmp_path).split())
    assert held < 400 * 50


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_clearing_the_cache_returns_its_memory(tmp_path, dtype):
    _, kept = map(int, python(RESIDENT + f"growth_over_row_counts(np.{dtype})", tmp_path).split())
    assert kept < 32 * 1024
