"""The sizes and options of an attention problem."""

from __future__ import annotations

from dataclasses import MISSING, dataclass, field, fields
from itertools import accumulate
from typing import Literal

from bench.problem import DENSE, Layout, Shape


@dataclass(frozen=True)
class AttentionOptions:
    """The queries are the last tokens of their sequences."""

    dtype: str
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    depth: int
    layout: Layout = field(default=DENSE, repr=False)
    causal: bool = False
    window: int = 0  # how many keys a causal query sees
    key_lengths: tuple[int, ...] = ()
    # The lengths of sequences, whose sum is `queries`. They are also the keys', unless there are pages.
    packed: tuple[int, ...] = ()
    as_mask: str = ""  # the type of a mask that stands for the four fields above
    shares_summary: bool = False
    bias: Literal["", "per_head", "per_entry"] = ""
    softcap: float = 0
    alibi: bool = False
    sinks: bool = False
    dropout: float = 0
    page_size: int = 0
    cache: Literal["", "f8_e4m3", "s8"] = ""  # with one scale, or for s8 one for each token
    # "saving" is a forward pass that writes the log-sum-exp. Of a gradient, only q's is checked.
    passes: Literal["forward", "saving", "backward", "both"] = "forward"

    def __str__(self) -> str:
        options = [each for each in fields(self) if each.repr and each.default is not MISSING]
        given = [(each.name, own) for each in options if (own := getattr(self, each.name)) != each.default]
        words = [
            name if own is True else f"{name} of {len(own)}" if isinstance(own, tuple) else f"{name} {own}"
            for name, own in given
        ]
        return f"attention[{', '.join(words)}]" if words else "attention"

    @property
    def has_gradient(self) -> bool:
        return self.passes in ("backward", "both")

    @property
    def has_ends(self) -> bool:
        return bool(self.packed) and not self.as_mask

    @property
    def mask_shape(self) -> Shape:
        """The least that holds what is hidden."""
        has_rows = self.causal or self.packed
        return (
            self.batch if len(set(self.key_lengths)) > 1 else 1,
            1,
            self.queries if has_rows else 1,
            self.keys,
        )

    def ends(self) -> list[int]:
        return list(accumulate(self.packed))
