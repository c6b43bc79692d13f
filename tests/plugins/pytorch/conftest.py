import fuseprim as fp
import fuseprim_torch
import pytest
import torch
import torch._functorch.config
from comparison import executed, fallbacks
from fuseprim_torch import _plans

HAS_CUDA = torch.cuda.is_available() and fp.Engine.count("cuda") > 0


@pytest.fixture(autouse=True)
def fresh_state(request, monkeypatch):
    call = _plans.Plan.__call__
    monkeypatch.setattr(
        _plans.Plan, "__call__", lambda plan, *rest: executed.append(plan.native.text) or call(plan, *rest)
    )
    # A program from the disk would hide what the test is to trace.
    monkeypatch.setattr(torch._functorch.config, "enable_autograd_cache", False)
    executed.clear()
    torch.manual_seed(0)
    torch.compiler.reset()
    fuseprim_torch.clear_reports()
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    torch.backends.cuda.matmul.allow_tf32 = False
    yield
    # PyTorch gives the right answer in our place, which would hide a fault of the backend.
    if "falls_back" not in request.fixturenames:
        assert not fallbacks()


@pytest.fixture
def falls_back():
    """Lets the test's graphs or calls go back to PyTorch."""


@pytest.fixture
def cuda():
    if not HAS_CUDA:
        pytest.skip("no CUDA engine")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("cuda")
