"""What running a row found. These fields are the JSON's."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bench.row import Row, Target


@dataclass(frozen=True)
class Timing:
    median_us: float
    fastest_us: float
    slowest_us: float
    samples: int
    # The median's error. Two such ranges from one distribution overlap 19 times in 20.
    low_us: float = 0.0
    high_us: float = 0.0

    @staticmethod
    def of(samples_us: Sequence[float]) -> Timing:
        ordered, count = sorted(samples_us), len(samples_us)
        outside = max(0, int(count / 2 - 0.7 * math.sqrt(count)))
        # A handful of samples may lie close together by chance.
        slack = 1.1 if count < 5 else 1
        low, high = ordered[outside] / slack, ordered[-1 - outside] * slack
        return Timing(statistics.median(ordered), ordered[0], ordered[-1], count, low, high)


def is_in_doubt(
    target: Target, timings: Mapping[str, Timing], *, margin: float = 1.0, on_reference_gpu: bool = False
) -> bool:
    """Whether the errors of the medians, and a further factor of `margin`, allow both verdicts."""
    lowest = target.limit({n: t.low_us for n, t in timings.items()}, on_reference_gpu=on_reference_gpu)
    highest = target.limit({n: t.high_us for n, t in timings.items()}, on_reference_gpu=on_reference_gpu)
    subject = timings.get(target.subject)
    if not (subject and lowest and highest):
        return False
    return subject.low_us <= highest[1] * margin and subject.high_us * margin > lowest[1]


@dataclass(frozen=True)
class Verdict:
    subject: str
    against: str
    limit_us: float
    ratio: float  # the subject's time over the limit
    met: bool
    in_doubt: bool = False


@dataclass
class Result:
    group: str
    name: str
    problem: str
    failures: dict[str, str] = field(default_factory=dict)  # fuseprim's, or the whole row's
    peer_failures: dict[str, str] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)  # why a contender declined
    timings: dict[str, Timing] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)  # against the reference
    implementations: dict[str, str] = field(default_factory=dict)
    plan: str = ""
    bytes_moved: int = 0
    verdicts: list[Verdict] = field(default_factory=list)

    @staticmethod
    def of(row: Row) -> Result:
        return Result(row.group, row.name, str(row.work))

    @staticmethod
    def from_json(fields: dict[str, Any]) -> Result:
        result = Result(**fields)
        result.timings = {name: Timing(**timing) for name, timing in fields["timings"].items()}
        result.verdicts = [Verdict(**verdict) for verdict in fields["verdicts"]]
        return result

    @property
    def title(self) -> str:
        return f"{self.group}/{self.name}"

    @property
    def times(self) -> dict[str, float]:
        return {name: timing.median_us for name, timing in self.timings.items()}

    def judge(self, row: Row, *, on_reference_gpu: bool) -> None:
        times = self.times
        for target in row.targets:
            limit = target.limit(times, on_reference_gpu=on_reference_gpu)
            if limit and target.subject in times:
                against, limit_us = limit
                ratio = times[target.subject] / limit_us
                in_doubt = is_in_doubt(target, self.timings, on_reference_gpu=on_reference_gpu)
                self.verdicts.append(Verdict(target.subject, against, limit_us, ratio, ratio <= 1, in_doubt))


@dataclass(frozen=True)
class Spread:
    """A ratio of times over the rows of a group, where less is better."""

    rows: int
    geometric_mean: float
    worst: float
    worst_row: str

    @staticmethod
    def of(ratios: dict[str, float]) -> Spread:
        worst_row = max(ratios, key=ratios.__getitem__)
        mean = math.exp(statistics.fmean(map(math.log, ratios.values())))
        return Spread(len(ratios), mean, ratios[worst_row], worst_row)
