"""The inputs that a graph of AOTAutograd writes.

The graph ends with a copy into each, unless autograd records the write. Then the graph writes to a clone, and
gives that as an output for AOTAutograd to copy into the input.
"""

from collections.abc import Container
from typing import Any

from torch import SymInt
from torch._functorch._aot_autograd.descriptors import (
    InputMutationAOTOutput,
    PlainAOTInput,
    SyntheticBaseAOTInput,
    ViewBaseAOTInput,
)
from torch._higher_order_ops.auto_functionalize import auto_functionalized_v2
from torch.fx import Graph, Node

from fuseprim_torch._nodes import Declined, aten, is_dense, is_tensor, value, viewed, written_in
from fuseprim_torch._writes import aliases, history, same_place

_ADDRESSING = (aten.as_strided.default, aten.as_strided_scatter.default)


def positions(graph: Graph) -> set[int]:
    """Among the captured graph's inputs. Raises `Declined` where AOTAutograd's graph differs from eager."""
    inputs = graph.find_nodes(op="placeholder")
    # It takes them as views of one tensor, at offsets that no guard checks.
    if any(isinstance(x.meta.get("desc"), SyntheticBaseAOTInput | ViewBaseAOTInput) for x in inputs):
        raise Declined("it writes to an input that shares memory with another")
    recorded = _recorded(graph)
    # The clone is dense, so a reshape of it may be a view where eager's is a copy.
    if not all(is_dense(value(x)) for x in recorded):
        raise Declined("autograd records a write to an input that is not dense")
    written = {*recorded, *written_in(graph).intersection(inputs)}
    # It addresses the input's storage, of which a functional update has only the input's own elements.
    for node in graph.nodes:
        if node.target in _ADDRESSING and any(each.args[0] is x for each in history(node) for x in written):
            raise Declined("it takes as_strided of an input that it writes")
    return {position for position, x in by_position(graph).items() if x in written}


def by_position(graph: Graph) -> dict[int, Node]:
    """The inputs, by their positions among the captured graph's."""
    described = ((x.meta.get("desc"), x) for x in graph.find_nodes(op="placeholder"))
    return {description.idx: x for description, x in described if isinstance(description, PlainAOTInput)}


def of_functional(graph: Graph) -> set[Node]:
    """The written inputs of an inference graph or a joint one, before `_writes` has changed it."""
    return {*_recorded(graph), *written_in(graph)}


def skip_clones(graph: Graph, saved: Container[int]) -> None:
    """Moves the writes from each clone to its input. `saved` holds the outputs that the gradient reads.

    AOTAutograd's `copy_` is then from the same memory, and costs nothing. It still counts as a write, after
    which autograd would refuse a saved view of the input.
    """
    output: Any = graph.output_node()
    for x, index in _recorded(graph).items():
        results = output.args[0]
        clone = viewed(results[index])
        views = {at: each for at, each in enumerate(results) if is_tensor(each) and viewed(each) is clone}
        is_whole = same_place(value(results[index]), value(clone))
        if not (is_whole and _can_replace(x, clone)) or any(at in saved for at in views):
            continue
        # Autograd must not take an output for a view of an input.
        for view in dict.fromkeys(views.values()):
            with graph.inserting_before(output):
                alias = graph.call_function(aten.detach.default, (view,))
            alias.meta["val"] = value(view)
            output.replace_input_with(view, alias)
        clone.replace_all_uses_with(x)
        graph.erase_node(clone)


def check_returned_views(graph: Graph, saved: Container[int]) -> None:
    """With symbolic sizes, AOTAutograd rebuilds a view of an input at the offset of the graph's output."""
    if not any(isinstance(value(node), SymInt) for node in graph.nodes):
        return
    outputs: Any = graph.output_node().args[0]
    copies: Any = graph.find_nodes(op="call_function", target=aten.copy_.default)
    updated = {outputs[index] for index in _recorded(graph).values()}
    updated |= {each.args[1] for each in copies if each.args[0].op == "placeholder"}
    elsewhere = {viewed(each) for each in updated if viewed(each).op != "placeholder"}
    for index, each in enumerate(outputs):
        if index not in saved and is_tensor(each) and each not in updated and viewed(each) in elsewhere:
            raise Declined("its sizes are symbolic, and it returns a view of an input that it overwrites")


def _can_replace(x: Node, clone: Node) -> bool:
    readers = [user for user in x.users if user.target is not aten.sym_size.int]
    # A custom operator's views are given as offsets in the clone's storage.
    is_addressed = any(
        user.target is auto_functionalized_v2 for each in aliases(clone) for user in each.users
    )
    return readers == [clone] and clone.target is aten.clone.default and not is_addressed


def _recorded(graph: Graph) -> dict[Node, int]:
    """Each with the index of the output that holds its new values."""
    inputs = {x.meta.get("desc"): x for x in graph.find_nodes(op="placeholder")}
    return {
        inputs[each.mutated_input]: index
        for index, each in enumerate(graph.output_node().meta.get("desc", ()))
        if isinstance(each, InputMutationAOTOutput) and each.mutated_input in inputs
    }
