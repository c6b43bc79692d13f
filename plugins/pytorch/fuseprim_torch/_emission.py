"""Turns a traced graph into a program: a Python function that calls regions, and PyTorch between them."""

import operator
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves

from fuseprim_torch._builder import Builder
from fuseprim_torch._nodes import (
    aten,
    first,
    has_effect,
    is_dense,
    is_tensor,
    is_view,
    memory_order,
    operator_name,
    value,
    viewed,
    written_in,
)
from fuseprim_torch._program import Program
from fuseprim_torch._recipe import Value
from fuseprim_torch._references import REFERENCES, in_order
from fuseprim_torch._report import Left, Phase
from fuseprim_torch._rules import translate
from fuseprim_torch._rules.registry import WRITES
from fuseprim_torch._runtime import Region, Role
from fuseprim_torch._schedule import Schedule
from fuseprim_torch._settings import Settings
from fuseprim_torch._sizes import Size, Sizes, evaluate
from fuseprim_torch._source import Script, Source
from fuseprim_torch._writes import same_place


def _as_traced(results: Any, layouts: Sequence[Any]) -> Any:
    if isinstance(results, torch.Tensor):
        return in_order(results, *layouts[0])
    return [in_order(x, *layout) for x, layout in zip(results, layouts, strict=True)]


def _layout(x: torch.Tensor) -> tuple[torch.dtype, tuple[int, ...]]:
    return x.dtype, memory_order(x)


def _write_call(script: Script, node: Node) -> None:
    script.apply(node, REFERENCES.get(node.target, node.target), node.args, node.kwargs)
    if node.target in REFERENCES:
        script.call(node, _as_traced, node, tuple(map(_layout, tree_leaves(value(node)))))


def _copies_onto_itself(node: Node) -> bool:
    """`x[i] += y` ends so."""
    source: Any = node.args[1]
    if not (node.target is aten.copy_.default and viewed(source) is viewed(first(node))):
        return False
    return same_place(value(source), value(first(node)))


def is_work(node: Node) -> bool:
    gives_tensor = any(isinstance(each, torch.Tensor) for each in tree_leaves(value(node)))
    return gives_tensor and not is_view(node) and operator_name(node) != "getitem"


class Emitter:
    def __init__(
        self,
        graph: Graph,
        phase: Phase,
        settings: Settings,
        *,
        saved: Collection[int] = (),
        static: Collection[Node] = (),
        parameters: Collection[Node] = (),
    ) -> None:
        """Only the gradient reads the `saved` outputs, and `static` inputs stay at one address."""
        self._graph, self._phase, self._settings, self._static = graph, phase, settings, static
        for node in list(graph.nodes):
            if node.target in WRITES:
                node.replace_all_uses_with(first(node))
                if _copies_onto_itself(node):
                    graph.erase_node(node)
        self._sizes = Sizes(graph)
        self._sizes.detach_queries()
        graph.eliminate_dead_code(lambda node: has_effect(node) or node in self._sizes.sources)
        self._written = written_in(graph)
        self._frozen = {
            node
            for node in (parameters if settings.pack_weights else ())
            if node not in self._written and is_tensor(node) and not value(node)._has_symbolic_sizes_strides
        }
        self._schedule = Schedule(graph, self._sizes, self._frozen, is_backward=phase == "backward")
        self._inputs = graph.find_nodes(op="placeholder")
        self._script = Script(self._inputs)
        self._exported: set[Node] = set()  # the results of regions
        self._strict: set[Node] = set(self._written)  # the tensors that must have eager's strides
        self._find_crossings(saved)
        # A saved tensor comes in the layout that suited the forward graph.
        self._loose = {
            x for x in self._inputs if phase == "backward" and is_tensor(x) and x not in self._written
        }
        self._relaid: set[Node] = set()

    def _find_crossings(self, saved: Collection[int]) -> None:
        schedule = self._schedule
        for node in self._graph.nodes:
            if node in schedule.taken:
                for each in node.all_input_nodes:
                    if (
                        is_tensor(each)
                        and schedule.stages[root := schedule.root(each)] != schedule.stages[node]
                    ):
                        self._exported.add(root)
            elif node.op == "call_function" and node not in schedule.floating:
                self._strict |= schedule.reads(node)
        for source in self._sizes.sources:
            self._strict |= schedule.reads(source)
        for index, node in enumerate(tree_leaves(self._graph.output_node().args)):
            if isinstance(node, Node) and node in schedule.floating:
                self._strict |= schedule.reads(node)
            elif isinstance(node, Node):
                (self._exported if index in saved else self._strict).add(node)
        self._exported |= self._strict - self._written
        self._exported |= {x for x in self._written if self._is_read_later(x)}

    def _is_read_later(self, x: Node) -> bool:
        stages = self._schedule.stages
        pending, found = [x], False
        while pending and not found:
            for user in pending.pop().users:
                if user in self._schedule.floating:
                    pending.append(user)
                else:
                    found = found or user.op == "output" or stages[user] != stages[x]
        return found

    def emit(self, owner: GraphModule, written: Collection[int]) -> Program:
        """`owner` holds the graph's constants and subgraphs."""
        schedule, stages = self._schedule, defaultdict(list)
        for node in self._graph.nodes:
            if node.op == "get_attr":
                self._script.bind(node, operator.attrgetter(str(node.target))(owner))
            elif node.op == "call_function" and node not in schedule.floating:
                stages[schedule.stages[node]].append(node)
        for stage, nodes in sorted(stages.items()):
            if stage % 2:
                self._call_region(stage, nodes)
                continue
            for node in nodes:
                self._call(node)
        output = self._graph.output_node()
        for each in output.all_input_nodes:
            self._fetch(each)
        reasons = sorted(schedule.reasons.items())
        left = tuple(Left(operator_name(node), reason) for node, reason in reasons if is_work(node))
        return Program(
            self._script.finish(output.args[0]), self._phase, self._settings, left, frozenset(written)
        )

    def _fetch(self, node: Node) -> None:
        """Makes it a variable of the program, with eager's strides."""
        if node not in self._script:
            self._call(node)
        elif node in self._loose:
            self._loose.remove(node)
            if value(node).layout == torch.strided and value(node).ndim > 1 and is_dense(value(node)):
                self._script.call(node, in_order, node, *_layout(value(node)))

    def _call(self, node: Node) -> None:
        for each in node.all_input_nodes:
            self._fetch(each)
        _write_call(self._script, node)

    def _call_region(self, stage: int, nodes: list[Node]) -> None:
        b = Builder(self._sizes, self._schedule.taken[nodes[0]])
        translation = _Translation(b, self._schedule, self._written, self._frozen)
        for node in nodes:
            translation.add(node)
        outputs = [
            node for node in nodes if node in self._exported and is_tensor(node) and node.target not in WRITES
        ]
        for node in outputs:
            is_free = node not in self._strict and value(node).ndim > 1
            b.recipe.outputs.append(
                (translation.values[node], None if is_free else b.strides_of(value(node)))
            )
            self._relaid |= {node} if is_free else set()
        tensors, numbers = translation.inputs, [node for node, _ in b.numbers]
        sources = [self._sizes.sources[number] for number in b.recipe.variables]
        for node in (*numbers, *sources):
            self._fetch(node)
        writes = {viewed(first(node)) for node in nodes if node.target in WRITES}
        roles = [self._role(node, node in writes) for node in tensors]
        b.recipe.inputs |= dict.fromkeys(b.numbers.values(), ())
        in_pytorch = self._in_pytorch(nodes, dict(zip(tensors, roles, strict=True)), b, outputs)
        region = Region(stage, b.device, b.recipe, tuple(roles), in_pytorch)
        self._script.call(outputs, region, tensors, tuple(sources), *([tuple(numbers)] if numbers else []))

    def _role(self, node: Node, is_written: bool) -> Role:
        """Dynamo guards the layouts of a graph's inputs. Those of PyTorch's results are only predicted."""
        is_guarded = node.op == "placeholder" and self._phase != "backward"
        is_certain = is_guarded or (node in self._schedule.taken and node not in self._relaid)
        return Role(is_certain, is_written, node in self._static, node in self._frozen)

    def _in_pytorch(
        self, nodes: list[Node], tensors: dict[Node, Role], b: Builder, outputs: list[Node]
    ) -> Source:
        """The region's own nodes, as a function of its tensors, sizes and numbers."""
        variables = {number: self._sizes.sources[number] for number in b.recipe.variables}
        script = Script([*tensors, *variables.values(), *(node for node, _ in b.numbers)])
        for node, role in tensors.items():
            if not (role.is_certain or role.is_written) and is_dense(value(node)):
                script.call(node, in_order, node, *_layout(value(node)))

        def write(node: Node) -> None:
            if not isinstance(value(node), torch.SymInt | int | float):
                for each in node.all_input_nodes:
                    if each not in script:
                        write(each)
                _write_call(script, node)
            elif isinstance(
                size := value(node) if isinstance(value(node), float) else self._sizes.of(value(node)), Size
            ):
                script.call(node, evaluate, size, {number: variables[number] for number in size.variables})
            else:
                script.bind(node, size)

        for node in nodes:
            write(node)
        for node in outputs:
            script.call(node, in_order, node, *_layout(value(node)))
        return script.finish(outputs)


class _Translation:
    """One region's nodes, as they go into its recipe."""

    def __init__(self, b: Builder, schedule: Schedule, written: set[Node], frozen: set[Node]) -> None:
        self.values: dict[Node, Any] = {}
        self.inputs: list[Node] = []
        self._b, self._schedule, self._written, self._frozen = b, schedule, written, frozen

    def add(self, node: Node) -> None:
        if node.target is operator.getitem:
            self.values[node] = self._value(first(node))[node.args[1]]
        else:
            self.values[node] = translate(self._b, node, self._value)
        if node in self._written:
            self.values[node] = self._with_eagers_strides(self.values[node], memory_order(value(node)))

    def _with_eagers_strides(self, x: Value, order: tuple[int, ...]) -> Value:
        """So that each view through which eager writes is one here too."""
        b = self._b
        if not x.is_view and order == tuple(range(x.ndim)):
            return x
        stored = b.tensor([x.shape[axis] for axis in order], x.dtype)
        result = b.permute(stored, tuple(map(order.index, range(x.ndim))))
        b.assign(result, x)
        return result

    def _value(self, node: Node) -> Any:
        if node not in self.values and node in self._schedule.floating:
            self.add(node)
        elif node not in self.values:
            self.values[node] = self._b.input(value(node))
            self.inputs.append(node)
            self._b.frozen |= {self.values[node]} if node in self._frozen else set()
        return self.values[node]
