"""Wrote the files beside it, with the extension of release 1.0.0 in FUSEPRIM_MXNET_LIBRARY."""

import os
import sys
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet.gluon import nn

sys.path.append(str(Path(__file__).parents[4] / "plugins/mxnet"))
from random_models import random_parameter

FOLDER = Path(__file__).parent


class Model(nn.HybridBlock):
    """Most kinds of operators, in two subgraphs."""

    def __init__(self):
        super().__init__(prefix="")
        with self.name_scope():
            self.stem = nn.HybridSequential()
            self.stem.add(nn.Conv2D(8, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(2))
            self.branch = nn.HybridSequential()
            self.branch.add(nn.Conv2D(8, 3, padding=1, groups=8, use_bias=False), nn.BatchNorm(), nn.PReLU())
            self.head = nn.HybridSequential()
            self.head.add(nn.BatchNorm(), nn.AvgPool2D(2), nn.Flatten(), nn.Dropout(0.5), nn.Dense(5))

    def hybrid_forward(self, F, x):
        features = self.stem(x)
        residual = F.clip(self.branch(features) + features, -1, 6)
        gate = F.sigmoid(F.Pooling(residual, global_pool=True, pool_type="avg") * 0.5)
        scores = self.head(F.arcsinh(F.concat(F.broadcast_mul(residual, gate), features)))
        return scores, F.softmax(scores, temperature=2)


def export(name, dtype, **options):
    random = np.random.default_rng(0)
    x = mx.nd.array(random.standard_normal((2, 3, 8, 8)), dtype=dtype)
    model = Model()
    model.cast(dtype)
    model.initialize()
    model.infer_shape(x)
    for parameter in model.collect_params().values():
        values = random_parameter(parameter.name, parameter.shape, random)
        parameter.set_data(mx.nd.array(values, dtype=parameter.dtype))
    model.optimize_for(x, backend="fuseprim", **options)
    mx.nd.save(str(FOLDER / f"{name}.arrays"), [x, *model(x)])
    model.export(str(FOLDER / name))


if __name__ == "__main__":
    mx.library.load(os.environ["FUSEPRIM_MXNET_LIBRARY"], verbose=False)
    export("float32", "float32", static_alloc=True, nan="any", report=True)
    export("float16", "float16")
