"""Gluon's vision models against stock MXNet."""

import json
import re
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from random_models import random_model
from support import STATIC, SUBGRAPH, assert_close, operators, packed, primitives

TOLERANCE = 1e-4


def images(batch, size):
    random = np.random.default_rng(batch)
    # A brightness for each channel survives the global pooling, so that the samples' outputs differ.
    return mx.nd.array(
        random.standard_normal((batch, 3, size, size)) + random.standard_normal((batch, 3, 1, 1))
    )


def names_of(op, model):
    return [
        node["name"] for node in json.loads(model(mx.sym.var("data")).tojson())["nodes"] if node["op"] == op
    ]


def exported_operators(model, folder):
    model.export(str(folder / "model"))
    return operators(mx.sym.load(str(folder / "model-symbol.json")))


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    ("name", "convolutions", "others"), [("resnet18_v1", 20, 3), ("mobilenetv2_1.0", 54, 1)]
)
def test_matches_stock_with_every_convolution_in_fuseprim(
    capfd, tmp_path, name, convolutions, others, frozen
):
    stock, model = random_model(name, 224), random_model(name, 224)
    stock.hybridize()
    nodes = names_of("Convolution", model)
    assert len(nodes) == convolutions
    model.optimize_for(
        images(1, 224),
        backend="fuseprim",
        static_alloc=frozen,
        static_shape=frozen,
        pack_weights=frozen,
        report=True,
    )

    for batch in (1, 3):
        data = images(batch, 224)
        expected = stock(data).asnumpy()
        assert_close(model(data).asnumpy(), expected, TOLERANCE)
        report = capfd.readouterr().err
        planned = [step.split(", ")[0] for step in primitives(report)]
        assert set(nodes) <= set(planned)
        # Normalizations, activations and sums have no primitive of their own, and no layout is converted.
        assert len(planned) == convolutions + others
        assert set(nodes) <= set(packed(report)) if frozen else packed(report) == []
    assert np.abs(expected[0] - expected[1]).max() > 100 * TOLERANCE * np.abs(expected).max()

    # Frozen weights belong to the operator, which MXNet makes anew for other shapes.
    model(images(3 if frozen else 1, 224)).wait_to_read()
    assert primitives(capfd.readouterr().err) == []
    assert exported_operators(model, tmp_path) == [SUBGRAPH]


@pytest.mark.parametrize(("name", "size"), [("resnet18_v2", 64), ("squeezenet1.1", 224)])
def test_other_structures_after_export_and_import(tmp_path, name, size):
    stock, model = random_model(name, size), random_model(name, size)
    data = images(2, size)
    model.optimize_for(data, backend="fuseprim")
    assert exported_operators(model, tmp_path) == [SUBGRAPH]
    files = str(tmp_path / "model-symbol.json"), ["data"], str(tmp_path / "model-0000.params")
    assert_close(mx.gluon.SymbolBlock.imports(*files)(data).asnumpy(), stock(data).asnumpy(), TOLERANCE)


@pytest.mark.parametrize("options", [{}, STATIC, STATIC | {"pack_weights": True}], ids=str)
def test_partitioned_after_running_in_stock_then_given_other_parameters(capfd, tmp_path, options):
    """Stock MXNet leaves the weights that it has used in a layout of its own oneDNN."""
    model, other = (random_model("mobilenet0.25", 32, seed) for seed in (0, 1))
    data = images(2, 32)
    expected = model(data).asnumpy()
    model.optimize_for(data, backend="fuseprim", report=True, **options)
    assert_close(model(data).asnumpy(), expected, TOLERANCE)

    expected = other(data).asnumpy()
    other.save_parameters(str(tmp_path / "other.params"))
    model.load_parameters(str(tmp_path / "other.params"))
    assert_close(model(data).asnumpy(), expected, TOLERANCE)
    capfd.readouterr()
    model(data).wait_to_read()
    assert packed(capfd.readouterr().err) == []


def test_the_manual_runs(capsys):
    page = (Path(__file__).parents[3] / "docs/guide/mxnet.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    # The library is loaded already.
    exec(code.replace("mx.library.load", "str"), {})
    assert "NDArray 1x1000" in capsys.readouterr().out
