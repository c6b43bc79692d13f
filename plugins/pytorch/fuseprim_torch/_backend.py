"""The passes, in order."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import fuseprim as fp
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import default_partition
from torch._guards import TracingContext
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves

from fuseprim_torch import _batch_norm, _formulas, _inference, _interception, _layout, _weights
from fuseprim_torch._calls import Call
from fuseprim_torch._emission import Emitter
from fuseprim_torch._fusion import Fusion
from fuseprim_torch._nodes import is_view, operator_name, value
from fuseprim_torch._rehearsal import rehearse
from fuseprim_torch._report import Left, Phase, Report, Taken, publish
from fuseprim_torch._settings import Settings
from fuseprim_torch._simplification import simplify

_log = logging.getLogger("fuseprim_torch")


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Compiles a graph that `torch.compile` has captured."""
    compilation = _Compilation(Settings.parse(mode, options))
    _formulas.recognize(module.graph)
    module.recompile()
    with _interception.intercepting(module) as is_plain:
        if is_plain and (run := compilation.compile_directly(module)):
            return lambda *inputs: run(list(inputs))
        if not is_plain:
            _log.debug("tracing with AOTAutograd: the graph has control flow or a transform")
        return aot_autograd(
            inference_compiler=partial(compilation.compile, "inference"),
            fw_compiler=partial(compilation.compile, "forward"),
            bw_compiler=lambda graph, inputs: compilation.compile("backward", graph, inputs),
            partition_fn=compilation.partition,
        )(module, example_inputs)


class _Compilation:
    """One captured graph: for inference, or a forward graph and then its backward graph."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._saved: dict[
            int, str
        ] = {}  # the backward graph's name for each forward output that it alone reads
        self._relaid: set[str] = set()  # those that fuseprim lays out

    def partition(self, *arguments: Any, num_fwd_outputs: int, **keywords: Any) -> Any:
        forward, backward = default_partition(*arguments, num_fwd_outputs=num_fwd_outputs, **keywords)
        inputs = {node.name for node in backward.graph.find_nodes(op="placeholder")}
        for index, node in enumerate(_outputs(forward.graph)):
            if index >= num_fwd_outputs and isinstance(node, Node) and node.name in inputs:
                self._saved[index] = node.name
        return forward, backward

    def compile_directly(self, module: GraphModule) -> Callable[..., Any] | None:
        """None if the graph needs AOTAutograd."""
        try:
            graph = _inference.trace(module.graph)
        except Exception as reason:  # If the fault is the model's, AOTAutograd will meet it too.
            _log.debug("tracing with AOTAutograd: %r", reason)
            return None
        inputs = zip(*(each.find_nodes(op="placeholder") for each in (graph, module.graph)), strict=True)
        static = {
            own for own, given in inputs if given.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
        }
        return self._lower("inference", module, graph, static)

    def compile(self, phase: Phase, module: GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        # PyTorch may compile a backward graph twice, so the passes work on a copy.
        graph = Graph()
        graph.output(graph.graph_copy(module.graph, {}))
        return self._lower(phase, module, graph, _parameters(graph) if phase == "inference" else set())

    def _lower(
        self, phase: Phase, owner: GraphModule, graph: Graph, parameters: set[Node]
    ) -> Callable[..., Any]:
        """`owner` holds the graph's constants and subgraphs."""
        saved = self._saved if phase == "forward" else {}
        simplify(graph, {node for index, node in enumerate(_outputs(graph)) if index not in saved})

        fusion = Fusion(graph)
        report = _report(phase, fusion)
        outputs = _outputs(graph)
        relaid = {index for index in saved if outputs[index] in fusion.covered}
        self._relaid |= {saved[index] for index in relaid}
        fixed = {node for index, node in enumerate(outputs) if index not in relaid}
        strict = _layout.needing_eager_strides(graph, fusion.covered, fixed)

        _batch_norm.fold_together(fusion.calls.values())
        for call in fusion.calls.values():
            call.kwargs |= self._settings.call_options()
            _weights.pack(call, parameters, self._settings.pack_weights)
        inputs = graph.find_nodes(op="placeholder") if phase == "backward" else []
        emitted = Emitter(fusion, strict, {node for node in inputs if node.name in self._relaid}).emit(graph)
        # A measurement cannot be shared out, and gains nothing from an early start.
        if self._settings.tuning != "measure":
            try:
                rehearse(emitted)
            except Exception as reason:  # It rests on guesses; the real call will report a real fault.
                _log.debug("the rehearsal stopped: %r", reason)
        publish(report)
        return _boxed(GraphModule(owner, emitted).forward)


def _boxed(forward: Callable[[list[Any]], Any]) -> Callable[[list[Any]], Any]:
    def run(inputs: list[Any]) -> Any:
        # Uninitialized results would end up in packed weights and running statistics.
        with fp.preparing(enabled=False):
            return forward(inputs)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _outputs(graph: Graph) -> list[Any]:
    return tree_leaves(graph.output_node().args)


def _parameters(graph: Graph) -> set[Node]:
    """The inputs that are a module's parameters or buffers."""
    context = TracingContext.try_get()
    metadata = context and context.fw_metadata
    inputs = graph.find_nodes(op="placeholder")
    return {inputs[index] for index in metadata.static_input_indices} if metadata else set()


def _is_work(node: Node) -> bool:
    gives_tensor = any(isinstance(each, torch.Tensor) for each in tree_leaves(value(node)))
    return gives_tensor and not is_view(node) and operator_name(node) != "getitem"


def _taken(call: Call) -> Taken:
    names = [operator_name(node) for node in call.covers]
    function = "elementwise" if call.function is fp.reorder else call.function.__name__
    return Taken(function, tuple(name for name in names if name != "getitem"))


def _report(phase: Phase, fusion: Fusion) -> Report:
    left = [Left(operator_name(node), reason) for node, reason in fusion.reasons.items() if _is_work(node)]
    return Report(phase, tuple(map(_taken, fusion.calls.values())), tuple(left))
