"""The CUDA engine over a process's whole life. One test fills the device's memory."""

import sys

import fuseprim as fp
import pytest
from outside import run

from tools.build import BUILD

pytestmark = pytest.mark.skipif(fp.Engine.count("cuda") == 0, reason="no CUDA engine")

PRELUDE = """
import numpy as np, fuseprim as fp
from fuseprim import Arg, MemoryDesc, PrimitiveDesc

class Product:
    def __init__(self, side=128):
        engine = fp.Engine("cuda")
        square = MemoryDesc((side, side), "f32")
        # No kernel takes this dst as it lies, so the plan needs a scratchpad.
        dst = MemoryDesc((side, side), "f64")
        attr = fp.Attr().set_implementation("general")
        self.primitive = fp.Primitive(PrimitiveDesc.matmul(engine, square, square, None, dst, attr))
        self.stream = fp.Stream(engine)
        ones, self.dst = fp.Memory(engine, square), fp.Memory(engine, dst)
        ones.write(self.stream, np.ones((side, side), np.float32).tobytes())
        self.arguments = {Arg.SRC: ones, Arg.WEIGHTS: ones, Arg.DST: self.dst}

    def __call__(self):
        self.primitive.execute(self.stream, self.arguments)
        return float(np.frombuffer(self.dst.read(self.stream)).min())

def product(side=128):
    return Product(side)()
"""


def python(code, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(PRELUDE + code)
    return run(sys.executable, script, PYTHONPATH=BUILD / "python")


def test_a_process_exits_with_live_handles_and_busy_threads(tmp_path):
    code = """
import threading
kept = Product()
started = threading.Event()
def work():
    while kept():
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
print("over")
"""
    for _ in range(3):
        assert python(code, tmp_path) == "over\n"


def test_spawned_processes_work_after_use(tmp_path):
    code = """
import multiprocessing
if __name__ == "__main__":
    product()
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        print(pool.map_async(product, [8, 16]).get(timeout=60))
"""
    assert python(code, tmp_path) == "[8.0, 16.0]\n"


def test_a_forked_process_gets_an_error_and_leaves_its_parent_whole(tmp_path):
    code = """
import multiprocessing
kept = Product()
with multiprocessing.get_context("fork").Pool(1) as pool:
    try:
        pool.apply_async(product).get(timeout=60)
    except RuntimeError as error:
        print(error)
print(kept())
"""
    message, result = python(code, tmp_path).splitlines()
    assert "CUDA" in message
    assert result == "128.0"


def test_a_full_device_is_a_memory_error_that_passes(tmp_path):
    code = """
waiting = Product(4096)
engine, hoard = fp.Engine("cuda"), []
for size in (2**34, 2**30, 2**26, 2**22):
    try:
        while True:
            hoard.append(fp.Memory(engine, MemoryDesc((size,), "u8")))
    except MemoryError:
        pass
try:
    waiting()
except MemoryError:
    hoard.clear()
    print(waiting())
"""
    assert python(code, tmp_path) == "4096.0\n"


def test_100000_shapes_leave_memory_bounded(tmp_path):
    code = """
import resource
engine = fp.Engine("cuda")
stream = fp.Stream(engine)
src, dst = (fp.Memory(engine, MemoryDesc((400 * 400,), "f32")) for _ in range(2))
for index in range(100_000):
    matrix = MemoryDesc((1 + index % 331, 1 + index // 331), "f32")
    result = matrix if index % 4 else MemoryDesc((1, matrix.shape[1]), "f32")
    if index % 4:
        desc = PrimitiveDesc.eltwise(engine, "relu", 0, 0, matrix, result)
    else:
        desc = PrimitiveDesc.reduction(engine, "sum", 1, matrix, result)
    fp.Primitive(desc).execute(stream, {Arg.SRC: src.view(matrix), Arg.DST: dst.view(result)})
    if index in (29_999, 99_999):
        stream.wait()
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    early_kib, late_kib = map(int, python(code, tmp_path).split())
    assert late_kib - early_kib < 32 * 1024
