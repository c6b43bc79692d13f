"""Decides which nodes fuseprim takes, and gathers them into as few regions as their order allows.

Each node gets a stage. PyTorch runs the even stages, and each odd one is a region: one graph of the library.
Views and arithmetic on sizes *float*: they are repeated wherever they are needed.
"""

import operator
from collections import defaultdict
from collections.abc import Container

import torch
from torch._ops import OpOverload
from torch.fx import Graph, Node

from fuseprim_torch import _operators, _references
from fuseprim_torch._builder import Builder
from fuseprim_torch._nodes import Declined, aten, byte_count, first, has_effect, value, viewed, written_by
from fuseprim_torch._recipe import REFUSALS, Value, Variant, follow
from fuseprim_torch._rules import check, results_of, translate
from fuseprim_torch._rules.fills import EMPTY
from fuseprim_torch._rules.registry import VIEWS, WRITES
from fuseprim_torch._runtime import device_of
from fuseprim_torch._sizes import QUERIES, Sizes
from fuseprim_torch._writes import aliases

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)
# A region holds all its inputs and results at once, so a backward graph is cut up to free what was saved.
# Each region frees or makes about this share of all, and at least these bytes.
_SHARE_OF_A_REGION, _LEAST_BYTES_OF_A_REGION = 1 / 24, 32 << 20
# Their inputs are in memory anyway, so a cut before one costs little fusion.
_HEAVY = (
    *(aten.mm.default, aten.bmm.default, aten._grouped_mm.default, aten.convolution_backward.default),
    *(_references.product, _operators.attention_backward, aten.embedding_dense_backward.default),
)


class Schedule:
    def __init__(self, graph: Graph, sizes: Sizes, frozen: Container[Node], *, is_backward: bool) -> None:
        self.reasons: dict[Node, str] = {}  # of the nodes that are left to PyTorch
        self.taken: dict[Node, torch.device] = {}  # also those that pick one of several results
        self.floating: set[Node] = set()
        self.stages: dict[Node, int] = {}
        self._graph, self._sizes, self._frozen = graph, sizes, frozen
        self._variables: dict[Node, list[Node]] = {}  # the sources of those in each node's sizes
        self._has_gpu = any(x.is_cuda for node in graph.nodes for x in results_of(node))
        calls = [node for node in graph.nodes if node.op == "call_function"]
        # A write depends on the views of its tensor, and an empty tensor on its readers.
        for node in sorted(calls, key=lambda each: (each.target in EMPTY, each.target in WRITES)):
            if node.target is not operator.getitem:
                self._classify(node)
                self._follow(node)
        self._assign_stages(self._cuts() if is_backward else set())

    def root(self, node: Node) -> Node:
        """The tensor that floating views make this one from."""
        while node in self.floating and results_of(node):
            node = first(node)
        return node

    def reads(self, node: Node) -> set[Node]:
        """The nodes that do not float, and that this one needs in PyTorch."""
        found: set[Node] = set()
        for each in node.all_input_nodes:
            found |= self.reads(each) if each in self.floating else {each}
        return found

    def _classify(self, node: Node) -> None:
        is_query = node.target in QUERIES or not isinstance(
            node.target, OpOverload | torch._ops.HigherOrderOperator
        )
        if isinstance(value(node), _SYMBOLIC) and is_query and not has_effect(node):
            self.floating.add(node)
            return
        try:
            check(node)
            self._check_place(node)
            self._try_alone(node)
        except Declined as reason:
            self.reasons[node] = str(reason)
        except REFUSALS as refusal:
            self.reasons[node] = f"the library refused it: {refusal}"
        else:
            if node.target in VIEWS:
                self.floating.add(node)
            else:
                self.taken[node] = results_of(node)[0].device

    def _follow(self, node: Node) -> None:
        for user in node.users:
            if user.target is operator.getitem and node in self.taken:
                self.taken[user] = self.taken[node]
            elif user.target is operator.getitem and node in self.floating:
                self.floating.add(user)

    def _check_place(self, node: Node) -> None:
        if node.target in VIEWS:
            return
        if self._has_gpu and all(x.is_cpu and x.ndim == 0 for x in results_of(node)):
            raise Declined("it is a number on the host")
        if node.target in EMPTY and not any(user in self.taken for x in aliases(node) for user in x.users):
            raise Declined("it only allocates")
        if node.target in WRITES:
            memory = viewed(first(node))
            if memory.op == "get_attr" or not all(x is memory or x in self.floating for x in aliases(memory)):
                raise Declined("its tensor has a view that only PyTorch can make")
            if any(viewed(each) is memory for each in node.all_input_nodes[1:]):
                raise Declined("it reads the tensor that it writes, and PyTorch checks for an overlap")

    def _try_alone(self, node: Node) -> None:
        device = results_of(node)[0].device
        b = Builder(self._sizes, device)
        tensors: dict[Node, Value] = {}

        def tensor_of(given: Node) -> Value:
            if given not in tensors:
                tensors[given] = b.input(value(given))
                b.frozen |= {tensors[given]} if given in self._frozen else set()
            return tensors[given]

        translate(b, node, tensor_of)
        for result in results_of(node):
            b.strides_of(result)
        self._variables[node] = [self._sizes.sources[number] for number in b.recipe.variables]
        if any(source > node for source in self._variables[node]):
            raise Declined("its result's size is not known before it runs")
        if node.target not in VIEWS:
            b.recipe.inputs |= dict.fromkeys(b.numbers.values(), ())
            follow(b.recipe, device_of(device).engine, Variant())

    def _cuts(self) -> set[Node]:
        """The nodes that start a new region."""
        changes: dict[Node, int] = defaultdict(int)  # the bytes that each node could free, or hands out
        for node in self._graph.find_nodes(op="placeholder"):
            if readers := [user for each in aliases(node) for user in each.users]:
                changes[max(readers)] += byte_count(node)
        for node in self._graph.output_node().all_input_nodes:
            changes[self.root(node)] += byte_count(node)
        budget = max(sum(changes.values()) * _SHARE_OF_A_REGION, _LEAST_BYTES_OF_A_REGION)
        cuts, held = set(), 0
        for node in self._graph.nodes:
            if node.target in _HEAVY and (held > budget or (held and byte_count(node) > budget / 2)):
                cuts.add(node)
                held = 0
            held += changes.get(node, 0)
        return cuts

    def _assign_stages(self, cuts: set[Node]) -> None:
        """Taken nodes keep their order, and so do PyTorch's. Nothing passes a write."""
        ours, theirs, barrier = 1, 0, 0
        devices: dict[int, torch.device] = {}
        for node in self._graph.nodes:
            needed = (*node.all_input_nodes, *self._variables.get(node, ()))
            stage = max((self.stages.get(each, 0) for each in needed), default=0)
            if node.op in ("placeholder", "get_attr") or node.target is operator.getitem:
                is_deferred = (
                    node.op == "call_function" and node not in self.taken and node not in self.floating
                )
                self.stages[node] = stage + stage % 2 if is_deferred else stage
                continue
            if node in self.floating:
                self.stages[node] = stage if results_of(node) else stage + stage % 2
                continue
            is_barrier = bool(written_by(node)) or (
                has_effect(node) and getattr(node.target, "namespace", "") != "aten"
            )
            stage = max(stage, barrier, *((ours if devices else 0, theirs) if is_barrier else ()))
            if node in self.taken:
                stage = max(stage, ours + 2 * (node in cuts)) | 1
                while devices.setdefault(stage, self.taken[node]) != self.taken[node]:
                    stage += 2
                ours = stage
            else:
                theirs = stage = max(stage + stage % 2, theirs)
            self.stages[node], barrier = stage, stage if is_barrier else barrier
