"""The passes, in order."""

import contextlib
import logging
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, get_args

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import RestartAnalysis
from torch._functorch._aot_autograd.schemas import SerializableAOTDispatchCompiler
from torch._guards import TracingContext, detect_fake_mode
from torch._inductor import config as inductor_config
from torch._subclasses import FakeTensor
from torch.fx import Graph, GraphModule, Node
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.utils._pytree import tree_leaves

from fuseprim_torch import _disk_cache, _formulas, _inference, _interception, _writes, _written_inputs
from fuseprim_torch._eager import Oracle
from fuseprim_torch._emission import Emitter, is_work
from fuseprim_torch._entry_point import check_tangents, entry_point
from fuseprim_torch._floats import restart_for_constants
from fuseprim_torch._functionalization import keeping_strides
from fuseprim_torch._nodes import operator_name, value
from fuseprim_torch._partition import partition
from fuseprim_torch._program import Program, written_inputs
from fuseprim_torch._report import Entry, Left, Phase
from fuseprim_torch._settings import Settings
from fuseprim_torch._simplification import share_parts, simplify, unflatten_products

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
    settings = Settings.parse(mode, options)
    check_tangents(module.graph)
    restart_for_constants(module.graph)
    written: set[int] = set()
    token = written_inputs.set(written)
    try:
        compiled = _Compilation(module, settings).trace(example_inputs)
    except RestartAnalysis:
        raise
    except Exception as error:  # The captured graph does what eager does, and raises what eager raises.
        _log.debug("the graph is left to PyTorch", exc_info=True)
        _report_whole(module.graph, error)
        _LazyGraphModule.force_recompile(module)
        return entry_point(module.forward, module, ())
    finally:
        written_inputs.reset(token)
    return entry_point(compiled, module, written)


class _Compilation:
    """One captured graph: for inference, or a forward graph and then its backward graph."""

    def __init__(self, module: GraphModule, settings: Settings) -> None:
        self._module, self._settings = module, settings
        inputs = list(enumerate(module.graph.find_nodes(op="placeholder")))
        # By their positions: the inputs that stay at one address, and the parameters and buffers among those.
        self._static = [
            at for at, x in inputs if x.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
        ]
        self._parameters = [at for at, x in inputs if at in self._static and _belongs_to_a_module(x)]
        self._tag = _disk_cache.tag(settings, self._static, self._parameters)
        self._saved: range = range(0)  # the forward graph's outputs that only the backward graph reads

    def trace(self, inputs: Sequence[Any]) -> Callable[..., Any]:
        module, oracle = self._module, Oracle()
        fuses_dropout = self._settings.dropout == "fused"
        is_plain = _interception.is_possible(module)
        for each in _interception.graphs_in(module) if is_plain else ():
            _formulas.recognize(each.graph, fuses_dropout=fuses_dropout)
            each.recompile()
        # Dynamo's tensors belong to one mode, and it gives AOTAutograd another.
        fakes = tree_leaves([value(node) for node in module.graph.nodes])
        modes = {detect_fake_mode(), *(each.fake_mode for each in fakes if isinstance(each, FakeTensor))}
        with contextlib.ExitStack() as stack:
            for mode in filter(None, modes):
                stack.enter_context(oracle.correcting(mode))
            # An unused random draw still advances the generator. FX keeps it only with this setting.
            stack.enter_context(inductor_config.patch(fallback_random=True))
            compilers: list[Any] = [partial(self._compile, phase) for phase in get_args(Phase)]
            if is_plain:
                stack.enter_context(_interception.intercepting(oracle, fuses_dropout=fuses_dropout))
                if run := self._compile_directly():
                    return lambda *inputs: run(list(inputs))
                stack.enter_context(_disk_cache.for_aot_autograd(self._tag))
                compilers = [SerializableAOTDispatchCompiler(Program, each) for each in compilers]
            else:
                _log.debug("tracing with AOTAutograd: the graph has control flow or a transform")
            stack.enter_context(keeping_strides())
            return aot_autograd(
                **dict(zip(("inference_compiler", "fw_compiler", "bw_compiler"), compilers, strict=True)),
                partition_fn=self._partition,
                keep_inference_input_mutations=True,
            )(module, inputs)

    def _compile_directly(self) -> Program | None:
        """None if the graph needs AOTAutograd."""

        def lower() -> Program:
            graph = _inference.trace(self._module.graph)
            return self._lower(
                "inference", self._module, graph, dict(enumerate(graph.find_nodes(op="placeholder")))
            )

        try:
            _inference.check(self._module.graph)
            return _disk_cache.remembered(self._module, self._tag, lower).start()
        except Exception as reason:  # If the fault is the model's, AOTAutograd will meet it too.
            _log.debug("tracing with AOTAutograd: %r", reason)
            return None

    def _partition(self, *arguments: Any, num_fwd_outputs: int, **keywords: Any) -> Any:
        forward, backward = partition(*arguments, num_fwd_outputs=num_fwd_outputs, **keywords)
        self._saved = range(num_fwd_outputs, len(tree_leaves(forward.graph.output_node().args)))
        return forward, backward

    def _compile(self, phase: Phase, module: GraphModule, _: Sequence[Any]) -> Program:
        if phase == "forward" and (metadata := TracingContext.get().fw_metadata):
            # No saved tensor is overwritten, so AOTAutograd need not refuse a later `retain_graph=True`.
            metadata.bw_donated_idxs = []
        # PyTorch may compile a backward graph twice, so the passes work on a copy.
        graph = Graph()
        graph.output(graph.graph_copy(module.graph, {})).meta.update(module.graph.output_node().meta)
        inputs = _written_inputs.by_position(graph) if phase == "inference" else {}
        return self._lower(phase, module, graph, inputs).start()

    def _lower(self, phase: Phase, owner: GraphModule, graph: Graph, inputs: Mapping[int, Node]) -> Program:
        """`owner` holds the graph's constants and subgraphs, and `inputs` go by Dynamo's positions."""
        saved = self._saved if phase == "forward" else ()
        written = _written_inputs.positions(graph) if phase != "backward" else set()
        (simplify if phase == "inference" else share_parts)(graph)
        unflatten_products(graph)
        _writes.restore(graph)
        _written_inputs.skip_clones(graph, saved)
        if written:
            _written_inputs.check_returned_views(graph, saved)
        static, parameters = (
            {inputs[at] for at in each if at in inputs} for each in (self._static, self._parameters)
        )
        emitter = Emitter(graph, phase, self._settings, saved=saved, static=static, parameters=parameters)
        return emitter.emit(owner, written)


def _belongs_to_a_module(given: Node) -> bool:
    """Other static inputs, such as a cache of keys, change between calls."""
    return isinstance(value(given), torch.nn.Parameter) or any(
        kind in str(given.target) for kind in ("_parameters_", "_buffers_")
    )


def _report_whole(graph: Graph, error: Exception) -> None:
    reason = f"the whole graph is left: {next(iter(str(error).splitlines()), repr(error))}"
    calls = [node for node in graph.nodes if node.op.startswith("call")]
    results = tree_leaves([value(node) for node in calls])
    needs_gradients = any(isinstance(each, torch.Tensor) and each.requires_grad for each in results)
    phase: Phase = "forward" if needs_gradients and torch.is_grad_enabled() else "inference"
    entry = Entry(phase, tuple(Left(operator_name(node), reason) for node in calls if is_work(node)))
    entry.publish()
    entry.log()
