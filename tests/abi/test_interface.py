"""The C and Python interfaces keep all that their baselines have."""

import ctypes
import re
import shutil

import pytest
from outside import needs, run

from tools import abi, python_interface
from tools.build import BUILD
from tools.generate import python

LIBRARY = BUILD / "lib/libfuseprim.so"


def test_the_library_exports_the_headers_functions_and_nothing_else():
    assert set(run("nm", "-D", "--defined-only", "--just-symbols", LIBRARY).split()) == set(abi.prototypes())


def test_the_library_has_its_soname_and_links_no_backend():
    dynamic = run("readelf", "--dynamic", LIBRARY)
    assert "soname: [libfuseprim.so.1]" in dynamic
    assert not re.search(r"NEEDED.*(dnnl|libcu|gomp)", dynamic)


def test_every_function_refuses_null_arguments():
    library = ctypes.CDLL(LIBRARY)
    library.fuseprim_last_error.restype = ctypes.c_char_p
    for name, prototype in abi.prototypes().items():
        if name == "fuseprim_last_error":
            continue
        zeros = [
            ctypes.c_double() if re.fullmatch(r"\s*double \w+", each) else None
            for each in prototype.split(",")
        ]
        status = getattr(library, name)(*zeros)
        # Null is a fine handle to destroy, and a fine place for a result that is not wanted.
        if name.endswith(("_destroy", "_get_version")) or re.search("_get_.*quantization", name):
            assert status == 0, name
        else:
            assert status == 2 and b": " in library.fuseprim_last_error(), name


@needs("abidiff")
def test_nothing_is_broken():
    assert abi.breaks() == ""


@needs("abidiff")
@pytest.mark.parametrize(
    ("old", "new", "is_break"),
    [
        ("fuseprim_eltwise_tanh = 2", "fuseprim_eltwise_tanh = 99", True),
        ("FUSEPRIM_ARG_BIAS 5", "FUSEPRIM_ARG_BIAS 50", True),
        ("int32_t max_threads;", "int16_t max_threads;", True),
        ("int32_t device_index;", "int64_t first; int32_t device_index;", True),
        ("fuseprim_stream_wait(", "fuseprim_stream_sync(", True),
        ("double scale,", "float scale,", True),
        ("fuseprim_cuda = 2", "fuseprim_cuda = 2, fuseprim_other = 3", False),
        ("} fuseprim_engine_options_t;", "int64_t more; } fuseprim_engine_options_t;", False),
    ],
)
def test_the_check_tells_breaks_from_additions(tmp_path, old, new, is_break):
    include = shutil.copytree(abi.INCLUDE, tmp_path / "include")
    header = next(each for each in sorted(include.glob("*/*.h")) if old in each.read_text())
    header.write_text(header.read_text().replace(old, new))
    assert bool(abi.breaks(include)) == is_break


def test_nothing_is_broken_in_python():
    assert abi.python_breaks() == ""


@pytest.mark.parametrize(
    ("file", "old", "new", "is_break"),
    [
        ("_primitives/normalization.py", "eps: float = 1e-5", "eps: float = 1e-6", True),
        ("_primitives/convolution.py", "groups: int = 1", "group_count: int = 1", True),
        ("_primitives/convolution.py", "    stride:", "    first: int = 0,\n    stride:", True),
        ("_options.py", "scale_mask:", "mask:", True),
        ("_options.py", "    stream: Any", "    stream: Any\n    more: int", False),
    ],
)
def test_the_python_check_tells_breaks_from_additions(tmp_path, file, old, new, is_break):
    original, plugin = python_interface.PACKAGES
    package = shutil.copytree(original, tmp_path / original.name)
    assert old in (package / file).read_text()
    (package / file).write_text((package / file).read_text().replace(old, new))
    assert bool(abi.python_breaks((package, plugin))) == is_break


@pytest.mark.parametrize(("old", "new"), [("def thread_count(", "def threads("), ("ceil_mode:", "ceil:")])
def test_the_python_check_covers_the_extension(old, new):
    assert old.strip("def (:") in abi.python_breaks(stub=python.stub_text().replace(old, new))
