import fuseprim as fp
import pytest


@pytest.fixture(params=["cpu", "cuda"])
def engine(request):
    if fp.Engine.count(request.param) == 0:
        pytest.skip(f"no {request.param} engine")
    return fp.Engine(request.param)
