"""A write in place costs only what it writes, and every read sees what it sees in eager."""

import math
import re

import pytest
import torch
from comparison import (
    assert_same,
    assert_same_strides,
    compiled,
    executed,
    fallbacks,
    largest_allocation,
    largest_copy,
    library_calls,
    taken,
)
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves

SHAPE = (2, 3, 64, 4)


@torch.library.custom_op("fuseprim_tests::store", mutates_args=["cache"])
def store(cache: torch.Tensor, positions: torch.Tensor, new: torch.Tensor) -> None:
    cache.index_copy_(2, positions, new)


def assign(x, index, values):
    x[index] = values


def accumulate(x, index, values):
    x[index] += values


ALL = slice(None)
WRITES = {
    "index_copy_": lambda x, at, new: x.index_copy_(2, at, new),
    "index_add_": lambda x, at, new: x.index_add_(2, at, new, alpha=2),
    "index_fill_": lambda x, at, new: x.index_fill_(2, at, 5),
    "scatter_": lambda x, at, new: x.scatter_(2, at[:, None].expand(new.shape), new),
    "scatter_add_": lambda x, at, new: x.scatter_add_(2, at[:, None].expand(new.shape), new),
    "index": lambda x, at, new: assign(x, (ALL, ALL, at), new),
    "index +=": lambda x, at, new: accumulate(x, (ALL, ALL, at), new),
    "slice": lambda x, at, new: assign(x, (ALL, ALL, slice(3, 7, 2)), new * 2),
    "slice +=": lambda x, at, new: accumulate(x, (ALL, ALL, slice(3, 5)), new),
    "number": lambda x, at, new: assign(x, (1, 2, 3), 7),
    "zero_": lambda x, at, new: x[:, 1, 3].zero_(),
    "normal_": lambda x, at, new: x[:, :, 3].normal_(),
    "of a layer": lambda x, at, new: x[1].index_copy_(1, at, new[0]),
    "of a part": lambda x, at, new: x.unbind(1)[2].index_copy_(1, at, new[:, 0]),
    "of a chunk": lambda x, at, new: x.chunk(2)[1].index_copy_(2, at, new[:1]),
    "transposed": lambda x, at, new: assign(x.transpose(0, 2), at, new.transpose(0, 2)),
    "reshaped": lambda x, at, new: assign(x.view(-1, 4), at, new[0, 0]),
    "diagonal": lambda x, at, new: x.diagonal(0, 2, 3).mul_(2),
    "from itself": lambda x, at, new: assign(x, (0, 0, 1), x[0, 0, 2]),
    "custom operator": store,
}


def arguments(device):
    return torch.tensor([5, 9], device=device), torch.randn(2, 3, 2, 4, device=device)


def check(function, x, *rest, **settings):
    """Calls twice, and returns the size of the largest copy in a further call."""
    fast, outcomes = compiled(function, **settings), []
    for run in (fast, function):
        whole = x._base.clone() if x._is_view() else x.clone()
        own = whole.as_strided(x.shape, x.stride(), x.storage_offset())
        torch.manual_seed(1)
        outcomes.append((run(own, *rest), run(own, *rest), whole))
    assert_same(*outcomes)
    assert_same_strides(*outcomes)
    executed.clear()
    return max(largest_copy(fast, own, *rest), largest_map())


def largest_map():
    """The size of the largest result among the library's steps that only copy."""
    steps = re.findall(r"map by .*?\[([\d, ]+)\].*: (.*)", "\n".join(executed))
    copies = [dims for dims, names in steps if not re.search("exp|sum|mul|add", names)]
    return max((math.prod(map(int, dims.split(","))) for dims in copies), default=0)


@pytest.mark.parametrize("name", WRITES)
def test_a_write_to_an_input_copies_only_its_part(device, name):
    def function(x, at, new):
        before = x.sum(2)
        WRITES[name](x, at, new)
        return before, x.sum(2), x[0]

    at, new = arguments(device)
    assert check(function, torch.randn(SHAPE, device=device), at, new) <= new.numel()


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_decoding_step_on_part_of_a_larger_cache(device, dynamic):
    def function(cache, at, new):
        for layer in (0, 1):
            cache[layer].index_copy_(1, at, new[layer])
        cache[:, :, at + 1] = new
        cache[:, :, cache.shape[2] - 2 :] = new
        return F.scaled_dot_product_attention(new, cache, cache)

    at, new = arguments(device)
    cache = torch.randn(3, 2, 80, 3, 4, device=device)[1, :, :64].transpose(1, 2)
    assert check(function, cache, at, new, dynamic=dynamic) <= new.numel()
    assert "attention: attention" in taken()


def test_a_queue_is_written_in_place_while_training(device):
    def function(queue, keys):
        with torch.no_grad():
            queue[4:6] = keys
        return (keys @ queue.T).square().sum()

    outcomes = []
    fast, start = compiled(function), torch.randn(66, 4, device=device)
    for run in (fast, function):
        queue, keys = start[2:].clone(), start[:2].clone().requires_grad_()
        outcomes.append((torch.autograd.grad(run(queue, keys), keys), queue))
    assert_same(*outcomes)
    assert largest_copy(fast, queue, keys) <= keys.numel()


def check_recorded(function, part, at, new):
    """Compares the results, the written tensor and the gradients. Returns the compiled function."""
    fast, start, outcomes = compiled(function), torch.randn(SHAPE, device=new.device), []
    for run in (fast, function):
        leaves = [each.clone().requires_grad_() for each in (start, new)]
        whole = leaves[0] * 2
        results = [run(part(whole), at, leaves[1]) for _ in range(2)]
        loss = sum(each.sin().sum() for each in tree_leaves((results[1], whole)))
        outcomes.append((results, whole, torch.autograd.grad(loss, leaves)))
    assert_same(*outcomes)
    return fast


@pytest.mark.parametrize("name", ["index_copy_", "slice +=", "of a layer", "reshaped"])
def test_a_write_that_autograd_records_copies_only_its_part(device, name):
    def function(x, at, new):
        WRITES[name](x, at, new)
        return x.sum(2), x, x[1]

    at, new = arguments(device)
    fast, x = check_recorded(function, lambda x: x, at, new), torch.randn(SHAPE, device=device)
    assert largest_allocation(fast, x.requires_grad_() * 2, at, new.requires_grad_()) < x.nbytes


def test_a_gradient_may_need_the_written_input(device):
    def function(x, at, new):
        x[:, :, at] = new
        return x[1].sin()

    check_recorded(function, lambda x: x, *arguments(device))


def test_a_written_input_keeps_its_gaps(device):
    def function(x):
        x.add_(1)
        x[:2].reshape(-1).zero_()
        x.transpose(0, 1).relu_()
        x[0].contiguous().fill_(3)
        return x[:2].contiguous(), x[0].normal_() * 2, x[1].mT.bernoulli_() * 2, x.exp_()[1]

    check(function, torch.randn(SHAPE, device=device)[:, :, 8:16])


def test_a_draw_keeps_its_tensors_gaps(device):
    def function(x):
        x.new_empty(5, 14)[:, ::2].normal_()
        return x.new_empty_strided((4, 6), (16, 2)).uniform_()

    check(function, torch.zeros(1, device=device))


def test_a_recorded_write_to_an_input_with_gaps_runs_in_pytorch(device, falls_back):
    def function(x, at, new):
        x.add_(new.sum())
        x.reshape(-1).zero_()
        return x * 2

    check_recorded(function, lambda x: x[:, :, 8:16], *arguments(device))
    assert "not dense" in fallbacks()[0]


def test_a_returned_view_keeps_its_inputs_offset(device, falls_back):
    check(lambda x: x.cumsum_(0)[1], torch.randn(3, 4, 5, device=device)[1], dynamic=True)


def test_as_strided_sees_a_written_inputs_storage(device, falls_back):
    check(lambda x: x.add_(1).as_strided((4,), (1,), 2) * 2, torch.randn(12, device=device)[4:])


def test_writes_to_an_intermediate_copy_only_their_parts(device):
    def function(x, at, new):
        y = x.exp()
        y[:, :, at] = new
        y[0, 0, 0] = y[1, 1, 1]
        y[1, :, 7] *= 2
        return y

    at, new = arguments(device)
    assert check(function, torch.randn(SHAPE, device=device), at, new) <= new.numel()


def test_reads_stay_on_their_side_of_a_write(device):
    def function(x, w):
        copy, wide, chain, product = x.clone(), x.float(), (w + 1) * x, x.view(2, 2, 4) @ w
        flat = x.view(4, 4) @ w
        x[1] = 3
        return copy * 2, wide.sum(0), chain + 1, product.relu(), flat.view(2, 2, 4), x * 2

    x, w = torch.randint(4, (2, 4, 4), device=device).half()
    check(function, x.clone(), w)


@pytest.mark.parametrize("starts", [(0, 4), (0, 1)], ids=["apart", "overlapping"])
def test_inputs_may_overlap_otherwise_in_a_later_call(device, starts, falls_back):
    def function(x, y):
        before = y * 2
        x.add_(5)
        return before + 1, y * 2

    fast = compiled(function)
    for first, second in (starts, (1, 0), (2, 4), (3, 5), (2, 3)):
        outcomes = []
        for run in (fast, function):
            whole = torch.arange(8.0, device=device)
            outcomes.append((run(whole[first : first + 2], whole[second : second + 2]), whole))
        assert_same(*outcomes)
    before = library_calls()
    fast(whole[:2], whole[2:4])
    assert (library_calls() > before) == (starts == (0, 4))


def test_functional_updates_leave_their_inputs_alone(device):
    def function(x, at, new):
        y, z, last = x * 2, x * 3, x * 4
        part = last[0].index_copy(1, at, new[0])
        results = (
            x.index_copy(2, at, new),
            y.index_copy(2, at, new),
            y,
            z.slice_scatter(z[:, :, :-1], 2, 1),
            (x * 5).transpose(0, 1).index_copy(2, at, new.transpose(0, 1)),
            part,
            last.select_scatter(part, 0, 0),
        )
        x[0, 0, 0] += 1
        return results

    x = torch.randn(SHAPE, device=device)
    check(function, x, *arguments(device))
    results = compiled(function)(x, *arguments(device))
    assert len({each.untyped_storage().data_ptr() for each in (x, *results)}) == 1 + len(results)


def test_an_overlapping_write_is_refused_as_in_eager(device):
    for prepare in (lambda each: each, compiled):
        with pytest.raises(RuntimeError, match="refer to a single memory location"):
            prepare(lambda x: assign(x, slice(1, None), x[:-1]))(torch.randn(8, device=device))
