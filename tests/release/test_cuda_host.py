"""What the CUDA backend asks of a machine, and does to a process."""

import sys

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
