"""After a problem's first size, no other compiles a kernel. The emulator lists kernels, and runs none."""

import json
import sys
from pathlib import Path

import fuseprim as fp
import pytest
from outside import run
from served_problems import SERVED
from toolkit import EMULATOR, needs_cuda

from tools.build import BUILD

pytestmark = needs_cuda

SERVER = """
import json, os, random, sys
import fuseprim as fp
from served_problems import SERVED

def serve(count):
    for _ in range(count):
        for desc in SERVED[sys.argv[1]][0](generator):
            kinds.add(fp.Primitive(desc).desc.kind)
    return len(os.listdir(os.environ["FUSEPRIM_EMULATED_SOURCES"]))

generator, kinds = random.Random(0), set()
print(json.dumps([serve(1), serve(int(sys.argv[2])), sorted(kinds)]))
"""


def serve(name, count, folder, architecture=90, compile_ahead=1, cache=""):
    """The kernels after one request and after `count` more, and the kinds of primitive."""
    variables = {
        "LD_LIBRARY_PATH": EMULATOR,
        "PYTHONPATH": f"{BUILD / 'python'}:{Path(__file__).parent}",
        "FUSEPRIM_CACHE_DIR": cache,
        "FUSEPRIM_COMPILE_AHEAD": compile_ahead,
        "FUSEPRIM_EMULATED_SM": architecture,
        "FUSEPRIM_EMULATED_SOURCES": folder,
    }
    return json.loads(run(sys.executable, "-c", SERVER, name, str(count), **variables))


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize("name", SERVED)
def test_a_thousand_sizes_only_plan(name, architecture, tmp_path):
    first, in_all, _ = serve(name, 1000, tmp_path, architecture)
    assert 0 < in_all <= SERVED[name][1]
    assert in_all == first


def test_kernels_can_be_left_until_they_are_needed(tmp_path):
    first, in_all, _ = serve("bert", 100, tmp_path, compile_ahead=0)
    assert first <= 6 < in_all


def test_a_later_process_finds_the_whole_family_on_disk(tmp_path_factory):
    cache, first, later = map(tmp_path_factory.mktemp, ("cache", "first", "later"))
    assert serve("bert", 0, first, cache=cache)[0] > 6
    assert serve("bert", 1000, later, cache=cache)[1] == 0


MASKED = """
import os
import fuseprim as fp

os.dup2(1, 2)
engine = fp.Engine("cuda")
for length in range(101, 181, 2):
    scores, chain = fp.MemoryDesc((32, length), "f32"), fp.PostOps()
    chain.append_binary("add", fp.MemoryDesc((length,), "f32"))
    fp.PrimitiveDesc.reorder(engine, scores, scores, fp.Attr().set_post_ops(chain))
"""


def test_searches_stop_where_requests_change_what_looks_like_channels():
    variables = {"LD_LIBRARY_PATH": EMULATOR, "PYTHONPATH": BUILD / "python", "FUSEPRIM_CACHE_DIR": ""}
    log = run(sys.executable, "-c", MASKED, FUSEPRIM_COMPILE_AHEAD=1, FUSEPRIM_VERBOSE=1, **variables)
    assert 0 < log.count("found a family") < 15


def test_every_primitive_is_served(tmp_path):
    served = {kind for name in SERVED for kind in serve(name, 0, tmp_path, compile_ahead=0)[2]}
    creators = {name for name, member in vars(fp.PrimitiveDesc).items() if type(member).__name__ == "nb_func"}
    assert served == creators - {"fill_from_memory"}
