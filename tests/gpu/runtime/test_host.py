"""What the CUDA backend asks of a machine, and does to a process."""

import sys

import pytest
from outside import run
from toolkit import EMULATOR, libraries_loaded, link_pip_packages, needs_cuda

from tools.build import BUILD

pytestmark = needs_cuda
PACKAGE = {"PYTHONPATH": BUILD / "python"}


def test_nvrtc_gets_the_builtins_beside_it(tmp_path):
    links = link_pip_packages(tmp_path)
    command = sys.executable, "-m", "fuseprim"
    loaded = libraries_loaded(*command, log=tmp_path / "log", LD_PRELOAD=links["nvrtc"], **PACKAGE)
    assert links["nvrtc-builtins"] in loaded


def test_an_old_driver_is_the_reason_for_no_engine():
    def report(driver):
        variables = {"LD_LIBRARY_PATH": EMULATOR, "FUSEPRIM_EMULATED_DRIVER": driver}
        return run(sys.executable, "-m", "fuseprim", **variables, **PACKAGE)

    assert "cuda  missing: engine: the driver is for CUDA 12.8, but one for CUDA 13" in report(12080)
    assert "cuda:0" in report(14000)


def test_compiling_leaves_the_stack_limit_alone():
    code = """
import resource, threading, time, fuseprim as fp
resource.setrlimit(resource.RLIMIT_STACK, (4 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]))
desc = fp.PrimitiveDesc.fill(fp.Engine("cuda"), 1, fp.MemoryDesc((1,), "f32"))
made, limits = [], set()
creation = threading.Thread(target=lambda: made.append(fp.Primitive(desc)))
creation.start()
while creation.is_alive():
    limits.add(resource.getrlimit(resource.RLIMIT_STACK)[0] >> 20)
    time.sleep(0.002)
print(len(made), limits)
"""
    assert (
        run(sys.executable, "-c", code, LD_LIBRARY_PATH=EMULATOR, FUSEPRIM_CACHE_DIR="", **PACKAGE)
        == "1 {4}\n"
    )


def emulated(code, architecture):
    prelude = """
import ctypes, numpy as np, fuseprim as fp
from fuseprim import Arg, MemoryDesc, PrimitiveDesc

def result_of(engine, desc, *inputs):
    stream, primitive = fp.Stream(engine), fp.Primitive(desc)
    memories = {arg: fp.Memory(engine, desc.desc_of(arg)) for arg in (Arg.DST, *inputs)}
    for arg in inputs:
        memories[arg].write(stream, np.ones(desc.desc_of(arg).shape, np.float32).tobytes())
    primitive.execute(stream, memories)
    return set(np.frombuffer(memories[Arg.DST].read(stream), np.float32).tolist())

def fill(engine):
    return result_of(engine, PrimitiveDesc.fill(engine, 7, MemoryDesc((4,), "f32")))

engine = fp.Engine("cuda")
"""
    variables = {"LD_LIBRARY_PATH": EMULATOR, "FUSEPRIM_EMULATED_SM": architecture, "FUSEPRIM_CACHE_DIR": ""}
    return run(sys.executable, "-c", prelude + code, **variables, **PACKAGE).splitlines()


def test_a_device_newer_than_nvrtc_runs_ptx():
    description, result = emulated("print(engine.description); print(fill(engine))", 990)
    assert "sm_990 through PTX for sm_1" in description
    assert result == "{7.0}"


def test_python_checks_s64_zero_points_on_the_device():
    """No array library runs on the emulator, so this takes the step that a call would schedule."""
    code = """
from types import SimpleNamespace
from fuseprim._quantization import _checked_s32
from fuseprim._schedule import Buffer, Schedule

stream, given = fp.Stream(engine), fp.Memory(engine, MemoryDesc((2,), "s64"))
schedule = Schedule(SimpleNamespace(engine=engine), 1)
result = fp.Memory(engine, _checked_s32(schedule, Buffer(given.desc, 0)).desc)
[(desc, buffers)] = schedule._added
for values in ([-(2**31), 2**31 - 1], [3, 2**31], [-(2**31) - 1, 3]):
    given.write(stream, np.int64(values).tobytes())
    memories = {arg: given.view(buffer.desc) for arg, buffer in buffers.items() if arg != Arg.DST}
    try:
        fp.Primitive(desc).execute(stream, memories | {Arg.DST: result})
        print(np.frombuffer(result.read(stream), np.int32).tolist())
    except ValueError as error:
        print(error)
"""
    extremes, above, below = emulated(code, 90)
    assert extremes == str([-(2**31), 2**31 - 1])
    assert f" {2**31} in" in above and f"{-(2**31) - 1} in" in below and "zero points" in below


def test_a_reset_ends_old_engines_and_not_new_ones():
    code = """
ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxReset_v2(0)
try:
    fill(engine)
except RuntimeError as error:
    print(error)
print(fill(fp.Engine("cuda")))
"""
    message, result = emulated(code, 80)
    assert "the CUDA device was reset" in message
    assert result == "{7.0}"


@pytest.mark.parametrize("architecture", [100, 120])
def test_known_faults_of_cublaslt_are_avoided(architecture):
    code = """
src, weights, dst = (MemoryDesc(shape, "f32") for shape in ((8, 8), (3, 8, 8), (3, 8, 8)))
desc = PrimitiveDesc.matmul(engine, src, weights, None, dst, fp.Attr().set_implementation("general"))
print(result_of(engine, desc, Arg.SRC, Arg.WEIGHTS))
"""
    assert emulated(code, architecture) == ["{8.0}"]
