"""A row of the benchmark, its targets, and the settings that it runs under."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from bench.problem import Problem

OURS = "fuseprim"
OURS_NAN_ANY = "nan_any"
FORCED = "forced:"  # followed by the name of an implementation
FLOORS = ("copy", "bare", "baseline")
PYTORCH_PEERS = ("eager", "cublaslt", "compiled")
LEVEL = 1.03  # "no slower than" allows this much noise


@dataclass(frozen=True)
class Settings:
    threads: int
    tuning: str = "heuristic"
    rounds: int | None = None
    with_compiled: bool = False
    each_implementation: bool = False
    variants: int = 0
    rehearse: bool = False
    isa: str | None = None  # the newest instruction set that any CPU contender may use

    def device(self, row: Row) -> str:
        return "cpu" if self.rehearse else row.engine

    def sized(self, problem: Problem) -> Problem:
        return problem.shrunk() if self.rehearse else problem


@dataclass(frozen=True)
class Target:
    """`subject` takes at most `factor` times the fastest of `against`, plus `plus_us`."""

    against: tuple[str, ...] = ()
    factor: float = 1.0
    plus_us: float = 0.0
    subject: str = OURS
    # A time seen on the reference GPU. It joins `against` there, unless `recorded_peer` ran itself.
    recorded_us: float | None = None
    recorded_peer: str = ""

    def limit(self, times: Mapping[str, float], *, on_reference_gpu: bool) -> tuple[str, float] | None:
        """What the subject is held to, and the microseconds that this allows; None if nothing applies."""
        known = {name: times[name] for name in self.against if name in times}
        if self.recorded_us is not None and on_reference_gpu and self.recorded_peer not in known:
            known[f"recorded {self.recorded_peer or 'target'}"] = self.recorded_us
        if not known:
            return None if self.against or self.recorded_us else ("fixed", self.plus_us)
        fastest = min(known, key=known.__getitem__)
        return fastest, self.factor * known[fastest] + self.plus_us


@dataclass(frozen=True)
class Probe:
    """A measurement of host time, made by the function of this name in `bench.latency`."""

    function: str
    subject: str

    def __str__(self) -> str:
        return f"{self.function}({self.subject})"


@dataclass(frozen=True)
class Row:
    group: str
    name: str
    work: Problem | Probe
    targets: tuple[Target, ...] = ()
    beside: tuple[str, ...] = ()  # floors and peers, by their names in `bench.contenders`
    baseline: Problem | None = None  # a simpler problem, also run by fuseprim, to compare with
    is_streamed: bool = False  # see `bench.streamed`

    @property
    def title(self) -> str:
        return f"{self.group}/{self.name}"

    @property
    def engine(self) -> str:
        return "cpu" if self.group.startswith("cpu") else "cuda"
