"""What `torch.compile`'s `mode` and `options` ask for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from torch._inductor import config as inductor_config

_MODES: dict[str, dict[str, Any]] = {
    "default": {},
    "lite": {},
    "reduce-overhead": {"cuda_graphs": True},
    "max-autotune": {"tuning": "measure", "cuda_graphs": True},
    "max-autotune-no-cudagraphs": {"tuning": "measure"},
}
_CHOICES = {
    "nan": ("propagate", "any"),
    "tuning": ("heuristic", "specialize", "measure"),
    "pack_weights": (True, False),
    "cuda_graphs": (True, False),
    "dropout": ("fused", "eager"),
}


@dataclass(frozen=True)
class Settings:
    nan: str | None = None
    tuning: str | None = None
    pack_weights: bool = False
    cuda_graphs: bool = False
    dropout: str = "fused"

    @classmethod
    def parse(cls, mode: str | None, options: Mapping[str, Any] | None) -> Self:
        if mode is not None and mode not in _MODES:
            raise ValueError(f"fuseprim has no mode {mode!r}; choose from {', '.join(_MODES)}")
        for name, value in (options or {}).items():
            if name not in _CHOICES:
                raise ValueError(f"fuseprim has no option {name!r}; choose from {', '.join(_CHOICES)}")
            if value not in _CHOICES[name]:
                raise ValueError(f"fuseprim's option {name} must be one of {_CHOICES[name]}, got {value!r}")
        # That is how a program asks Inductor for eager's draws.
        defaults = {"dropout": "eager"} if inductor_config.fallback_random else {}
        return cls(**defaults | _MODES[mode or "default"] | dict(options or {}))
