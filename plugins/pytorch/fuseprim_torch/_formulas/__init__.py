"""Recognizes the computations that models spell out in small operations.

This runs on Dynamo's graph, before autograd, so that the gradients are single operators too.
"""

from torch.fx import Graph

from fuseprim_torch._formulas import arithmetic, attention, rotation
from fuseprim_torch._formulas.attention import ATTENTION
from fuseprim_torch._formulas.rotation import ROTATION
from fuseprim_torch._formulas.spelling import name_of

__all__ = ["ATTENTION", "ROTATION", "recognize"]


def recognize(graph: Graph, *, fuses_dropout: bool) -> None:
    for node in list(graph.nodes):
        name = "" if node._erased else name_of(node)
        if name in arithmetic.ACTIVATIONS:
            arithmetic.match_activation(node, arithmetic.ACTIVATIONS[name])
        elif name in ("rsqrt", "sqrt"):
            arithmetic.match_rms_norm(node)
        elif name == "softmax":
            attention.match(node, fuses_dropout=fuses_dropout)
        elif name == "add":
            rotation.match_sum(node)
        elif name in rotation.JOINS:
            rotation.match_join(node)
