"""Models that the extension of release 1.0.0 exported, with the results that it gave."""

from pathlib import Path

import mxnet as mx
import pytest
from support import ALLOCATIONS, SUBGRAPH, assert_close, operators, packed, primitives

FOLDER = Path(__file__).with_name("exported-1.0")


def imported(name, allocation):
    symbol, parameters = (str(FOLDER / f"{name}-{part}") for part in ("symbol.json", "0000.params"))
    assert operators(mx.sym.load(symbol)) == [SUBGRAPH, "arcsinh", SUBGRAPH]
    model = mx.gluon.SymbolBlock.imports(symbol, ["data"], parameters)
    model.hybridize(**allocation)
    x, *results = mx.nd.load(str(FOLDER / f"{name}.arrays"))
    return model, x, [result.asnumpy() for result in results]


def results_of(model, x):
    return [result.asnumpy() for result in model(x)]


# Release 1.0.0 did not round float16 between fused operators, as MXNet does.
@pytest.mark.parametrize(("name", "tolerance"), [("float32", 1e-6), ("float16", 2e-3)])
@pytest.mark.parametrize("allocation", ALLOCATIONS, ids=str)
def test_results_are_the_same_at_any_batch_size(name, tolerance, allocation):
    model, x, expected = imported(name, allocation)
    assert_close(results_of(model, x), expected, tolerance)
    assert_close(results_of(model, x[1:]), [result[1:] for result in expected], tolerance)


@pytest.mark.parametrize("allocation", ALLOCATIONS, ids=str)
def test_new_parameters_take_effect(capfd, allocation):
    model, x, (scores, _) = imported("float32", allocation)
    results_of(model, x)
    for parameter in model.collect_params(".*dense0_").values():
        parameter.set_data(-parameter.data())
    assert_close(results_of(model, x)[:1], [-scores], 1e-6)
    assert packed(capfd.readouterr().err) == []


def test_the_report_is_still_on(capfd):
    model, x, _ = imported("float32", {})
    results_of(model, x.tile((7, 1, 1, 1)))
    assert primitives(capfd.readouterr().err)[0] == "conv0_fwd, batchnorm0_fwd, relu0_fwd"


def test_training_mode_is_refused():
    model, x, _ = imported("float32", {})
    with pytest.raises(mx.MXNetError, match=r"batchnorm0_fwd \(BatchNorm\)"), mx.autograd.train_mode():
        results_of(model, x)
