"""The passes, in order."""

import contextlib
import logging
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import fuseprim as fp
import torch
from fuseprim._core import exchange_preparing
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import RestartAnalysis
from torch._guards import TracingContext, detect_fake_mode
from torch._inductor import config as inductor_config
from torch._subclasses import FakeTensor
from torch.fx import Graph, GraphModule, Node
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.utils._pytree import tree_leaves

from fuseprim_torch import (
    _batch_norm,
    _formulas,
    _inference,
    _interception,
    _layout,
    _weights,
    _writes,
    _written_inputs,
)
from fuseprim_torch._calls import Call
from fuseprim_torch._eager import Oracle
from fuseprim_torch._emission import Emitter
from fuseprim_torch._entry_point import check_tangents, entry_point
from fuseprim_torch._fallback import Originals
from fuseprim_torch._floats import restart_for_constants
from fuseprim_torch._functionalization import keeping_strides
from fuseprim_torch._fusion import Fusion
from fuseprim_torch._nodes import is_view, operator_name, value, written_in
from fuseprim_torch._partition import partition
from fuseprim_torch._rehearsal import rehearse
from fuseprim_torch._report import Entry, Left, Phase, Report, Taken
from fuseprim_torch._settings import Settings
from fuseprim_torch._simplification import share_parts, simplify
from fuseprim_torch._source import function_of

_log = logging.getLogger("fuseprim_torch")

# PyTorch 2.11's own gives the same quotient, but first looks at the remainder. Dynamo would then trace a
# model again for each parity of the sides that it pools.
torch._meta_registrations.div_rtn = operator.floordiv


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Compiles a graph that `torch.compile` has captured."""
    compilation = _Compilation(Settings.parse(mode, options))
    check_tangents(module.graph)
    restart_for_constants(module.graph)
    _formulas.recognize(module.graph)
    module.recompile()
    try:
        compiled = _trace(module, example_inputs, compilation)
    except RestartAnalysis:
        raise
    except Exception as error:  # The captured graph does what eager does, and raises what eager raises.
        _log.debug("the graph is left to PyTorch", exc_info=True)
        _report_whole(module.graph, error)
        _LazyGraphModule.force_recompile(module)
        return entry_point(module.forward, module, ())
    return entry_point(compiled, module, compilation.written)


def _trace(module: GraphModule, inputs: Sequence[Any], compilation: "_Compilation") -> Callable[..., Any]:
    oracle = Oracle()
    # Dynamo's tensors belong to one mode, and it gives AOTAutograd another.
    fakes = tree_leaves([value(node) for node in module.graph.nodes])
    modes = {detect_fake_mode(), *(each.fake_mode for each in fakes if isinstance(each, FakeTensor))}
    with contextlib.ExitStack() as stack:
        for mode in filter(None, modes):
            stack.enter_context(oracle.correcting(mode))
        if not stack.enter_context(_interception.intercepting(module, oracle)):
            _log.debug("tracing with AOTAutograd: the graph has control flow or a transform")
        elif run := compilation.compile_directly(module):
            return lambda *inputs: run(list(inputs))
        stack.enter_context(keeping_strides())
        # An unused random draw still advances the generator. FX keeps it only with this setting.
        stack.enter_context(inductor_config.patch(fallback_random=True))
        return aot_autograd(
            inference_compiler=partial(compilation.compile, "inference"),
            fw_compiler=partial(compilation.compile, "forward"),
            bw_compiler=lambda graph, inputs: compilation.compile("backward", graph, inputs),
            partition_fn=compilation.partition,
            keep_inference_input_mutations=True,
        )(module, inputs)


class _Compilation:
    """One captured graph: for inference, or a forward graph and then its backward graph."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.written: set[int] = set()  # the positions of the inputs that it writes
        # The backward graph's name for each forward output that it alone reads.
        self._saved: dict[int, str] = {}
        self._relaid: set[str] = set()  # those that fuseprim lays out

    def partition(self, *arguments: Any, num_fwd_outputs: int, **keywords: Any) -> Any:
        forward, backward = partition(*arguments, num_fwd_outputs=num_fwd_outputs, **keywords)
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
        if phase == "forward" and (metadata := TracingContext.get().fw_metadata):
            # No saved tensor is overwritten, so AOTAutograd need not refuse a later `retain_graph=True`.
            metadata.bw_donated_idxs = []
        # PyTorch may compile a backward graph twice, so the passes work on a copy.
        graph = Graph()
        graph.output(graph.graph_copy(module.graph, {})).meta.update(module.graph.output_node().meta)
        if phase != "backward":
            self.written = _written_inputs.positions(graph)
        return self._lower(phase, module, graph, _parameters(graph) if phase == "inference" else set())

    def _lower(
        self, phase: Phase, owner: GraphModule, graph: Graph, parameters: set[Node]
    ) -> Callable[..., Any]:
        """`owner` holds the graph's constants and subgraphs."""
        saved = self._saved if phase == "forward" else {}
        share_parts(graph)
        _writes.restore(graph)
        _written_inputs.skip_clones(graph, saved)
        if self.written and phase != "backward":
            _written_inputs.check_returned_views(graph, saved)
        originals = Originals(graph)
        simplify(graph, {node for index, node in enumerate(_outputs(graph)) if index not in saved})

        fusion = Fusion(graph)
        outputs = _outputs(graph)
        relaid = {index for index in saved if outputs[index] in fusion.covered}
        self._relaid |= {saved[index] for index in relaid}
        fixed = {node for index, node in enumerate(outputs) if index not in relaid}
        strict = _layout.needing_eager_strides(graph, fusion.covered, fixed)

        inputs = graph.find_nodes(op="placeholder")
        steady = set(inputs) - written_in(graph)
        frozen = parameters & steady if self._settings.pack_weights else set()
        taken = {call: _taken(call) for call in fusion.calls.values()}
        entry = Entry(Report(phase, tuple(taken.values()), _left(fusion.reasons)))
        _batch_norm.fold_together(taken, steady)
        for call in taken:
            call.kwargs |= self._settings.call_options(has_fixed_sizes=_has_fixed_sizes(call))
            _weights.pack(call, frozen)
        loose = {node for node in inputs if phase == "backward" and node.name in self._relaid}
        emitter = Emitter(fusion, strict, loose, originals, lambda call: partial(entry.leave, taken[call]))
        emitted = emitter.emit(graph)
        # A measurement cannot be shared out, and gains nothing from an early start.
        if self._settings.tuning != "measure":
            try:
                rehearse(emitted)
            except Exception as reason:  # It rests on guesses; the real call will report a real fault.
                _log.debug("the rehearsal stopped: %r", reason)
        function = function_of(emitted, owner)
        entry.publish()
        return _boxed(function)


def _boxed(forward: Callable[[list[Any]], Any]) -> Callable[[list[Any]], Any]:
    def run(inputs: list[Any]) -> Any:
        # Uninitialized results would end up in packed weights and running statistics.
        # `fp.preparing(False)` does the same in several times the host time.
        was_preparing = exchange_preparing(False)
        try:
            return forward(inputs)
        finally:
            exchange_preparing(was_preparing)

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


def _has_fixed_sizes(call: Call) -> bool:
    nodes = (*call.covers, *(source for node in call.covers for source in node.all_input_nodes))
    tensors = [x for x in tree_leaves(list(map(value, nodes))) if isinstance(x, torch.Tensor)]
    return not any(isinstance(size, torch.SymInt) for x in tensors for size in x.shape)


def _taken(call: Call) -> Taken:
    names = [operator_name(node) for node in call.covers]
    function = "elementwise" if call.function is fp.reorder else call.function.__name__
    return Taken(function, tuple(name for name in names if name != "getitem"))


def _left(reasons: Mapping[Node, str]) -> tuple[Left, ...]:
    return tuple(Left(operator_name(node), reason) for node, reason in reasons.items() if _is_work(node))


def _report_whole(graph: Graph, error: Exception) -> None:
    reason = f"the whole graph is left: {next(iter(str(error).splitlines()), repr(error))}"
    calls = [node for node in graph.nodes if node.op.startswith("call")]
    results = tree_leaves([value(node) for node in calls])
    needs_gradients = any(isinstance(each, torch.Tensor) and each.requires_grad for each in results)
    phase: Phase = "forward" if needs_gradients and torch.is_grad_enabled() else "inference"
    Entry(Report(phase, (), _left(dict.fromkeys(calls, reason)))).publish()
