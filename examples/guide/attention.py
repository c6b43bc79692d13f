"""Attention as it is served and trained. docs/guide/attention.md quotes the marked parts."""

import math

import fuseprim as fp
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

HEADS, KEY_HEADS, DEPTH, PAGE = 8, 2, 64, 16
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def check(y: Tensor, q: Tensor, k: Tensor, v: Tensor, tolerance: float = 1e-4) -> None:
    """For one sequence in [tokens, heads, depth], whose last tokens are the queries."""
    seen = torch.ones(len(q), len(k), dtype=torch.bool).tril(len(k) - len(q))
    expected = scaled_dot_product_attention(*(x.transpose(0, 1) for x in (q, k, v)), seen, enable_gqa=True)
    torch.testing.assert_close(y, expected.transpose(0, 1), atol=tolerance, rtol=0)


def share_a_mask() -> None:
    layers = torch.randn(3, 3, 2, HEADS, 100, DEPTH)
    # [summary]
    is_token = torch.arange(100) < torch.tensor([[100], [37]])
    mask = is_token[:, None, None] & torch.ones(100, 100, dtype=torch.bool).tril()  # [batch, 1, 100, 100]
    summary = fp.mask_summary(mask)
    for q, k, v in layers:
        y = fp.attention(q, k, v, mask, mask_summary=summary)
    # [end]
    check(*(x[1, :, :37].transpose(0, 1) for x in (y, q, k, v)))


def train() -> None:
    q, dy = torch.randn(2, 64, HEADS, DEPTH)
    k, v = torch.randn(2, 64, KEY_HEADS, DEPTH)
    step = 0
    # [packed]
    ends = torch.tensor([20, 27, 60], dtype=torch.int32)  # 3 sequences and 4 unused tokens
    dropout = (0.1, 1234, step)
    y, lse = fp.packed_attention(q, k, v, ends, ends, causal=True, dropout=dropout, return_log_sum_exp=True)
    dq, dk, dv = fp.packed_attention_backward(q, k, v, ends, ends, y, dy, lse, causal=True, dropout=dropout)
    # [end]
    assert all(x[59].any() and not x[60:].any() for x in (y, dq, dk, dv))
    check(fp.packed_attention(q, k, v, ends, ends, causal=True)[20:27], q[20:27], k[20:27], v[20:27])


def serve() -> None:
    # [cache]
    keys, values = torch.full((2, 10, PAGE, KEY_HEADS, DEPTH), math.nan)  # 10 pages, none in use
    k, v = keys.transpose(1, 2), values.transpose(1, 2)  # [pages, heads, page size, depth]
    table = torch.tensor([[7, 2, 4], [5, 9, -1]], dtype=torch.int32)  # each sequence's pages

    def store(sequences: Tensor, positions: Tensor, new_k: Tensor, new_v: Tensor) -> None:
        slots = table[sequences, positions // PAGE], positions % PAGE
        keys[slots], values[slots] = new_k, new_v

    # [end]
    all_q = torch.randn(2, 48, HEADS, DEPTH)
    all_k, all_v = torch.randn(2, 2, 48, KEY_HEADS, DEPTH)
    for sequence, length in enumerate((30, 12)):
        store(
            torch.tensor(sequence), torch.arange(length), all_k[sequence, :length], all_v[sequence, :length]
        )
    q = torch.cat([all_q[0, 29:30], all_q[1, :12]])

    # [mixed]
    q_ends = torch.tensor([1, 13], dtype=torch.int32)  # one new token, and a prompt of 12
    lengths = torch.tensor([30, 12], dtype=torch.int32)  # with those, which are stored already
    y = fp.packed_attention(
        q, k, v, q_ends, None, causal="bottom_right", kv_lengths=lengths, page_table=table
    )
    # [end]
    check(y[:1], q[:1], all_k[0, :30], all_v[0, :30])
    check(y[1:], q[1:], all_k[1, :12], all_v[1, :12])

    # [quantized]
    k_scale, v_scale = (x.abs().amax(-1) / 127 for x in (k, v))  # [pages, heads, page size]
    k8, v8 = (fp.binary("div", x, s[..., None], dtype="s8") for x, s in ((k, k_scale), (v, v_scale)))
    last = q[q_ends - 1, :, None]  # [batch, heads, 1, depth]
    y = fp.attention(
        last, k8, v8, kv_lengths=lengths, page_table=table, key_scale=k_scale, value_scale=v_scale
    )
    # [end]
    check(y[None, 0, :, 0], q[:1], all_k[0, :30], all_v[0, :30], 0.05)

    sequences = torch.arange(2)

    def project(positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return all_q[sequences, positions], all_k[sequences, positions], all_v[sequences, positions]

    # [decode]
    y = torch.empty(2, HEADS, 1, DEPTH)

    def decode() -> None:
        q, new_k, new_v = project(lengths)  # the model's next token for each sequence
        store(sequences, lengths, new_k, new_v)
        lengths.add_(1)
        fp.attention(q[:, :, None], k, v, kv_lengths=lengths, page_table=table, out=y)

    decode()
    step = decode
    if y.is_cuda:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            decode()
        step = graph.replay
    for _ in range(9):
        step()
    fp.synchronize(y)  # raises if a page was out of range
    # [end]
    for sequence, length in enumerate((40, 22)):
        seen = all_k[sequence, :length], all_v[sequence, :length]
        check(y[None, sequence, :, 0], all_q[sequence, length - 1 : length], *seen)


if __name__ == "__main__":
    with torch.device(DEVICE):
        share_a_mask()
        train()
        serve()
