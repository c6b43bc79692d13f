"""What the backend took from each graph, and what it left to PyTorch."""

import logging
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

Phase: TypeAlias = Literal["inference", "forward", "backward"]


@dataclass(frozen=True)
class Taken:
    """One step of fuseprim's, by its main function, and the operators that it stands for."""

    function: str
    operators: tuple[str, ...]


@dataclass(frozen=True)
class Left:
    operator: str
    reason: str


@dataclass(frozen=True)
class Report:
    """Views and arithmetic on sizes touch no data, and are in neither list."""

    phase: Phase
    taken: tuple[Taken, ...]
    left: tuple[Left, ...]

    def __str__(self) -> str:
        lines = [f"{self.phase} graph: {len(self.taken)} fuseprim calls, {len(self.left)} left to PyTorch"]
        for call, count in Counter(self.taken).items():
            lines.append(f"  took {count:3} {call.function}: {', '.join(call.operators)}".removesuffix(": "))
        for left, count in Counter(self.left).items():
            lines.append(f"  left {count:3} {left.operator}: {left.reason}")
        return "\n".join(lines)


class Entry:
    """A report in the making. A region's part is known once it is compiled, and changes if it is refused."""

    def __init__(self, phase: Phase, left: tuple[Left, ...]) -> None:
        self._phase, self._left = phase, left
        self._taken: dict[int, tuple[Taken, ...]] = {}
        self._refused: dict[int, tuple[Left, ...]] = {}

    @property
    def report(self) -> Report:
        steps = sorted(self._taken.items())
        taken = tuple(step for region, each in steps if region not in self._refused for step in each)
        return Report(self._phase, taken, sum(self._refused.values(), self._left))

    def publish(self) -> None:
        _entries.append(self)

    def log(self) -> None:
        _log.info("%s", self.report)

    def take(self, region: int, steps: tuple[Taken, ...]) -> None:
        self._taken = self._taken | {region: steps}

    def leave(self, region: int, operators: Iterable[str], reason: str) -> None:
        if region not in self._refused:
            self._refused = self._refused | {region: tuple(Left(each, reason) for each in operators)}
            self.log()


_log = logging.getLogger("fuseprim_torch")
_entries: deque[Entry] = deque(maxlen=256)


def reports() -> list[Report]:
    """One for each of the last 256 graphs, in the order of their first runs."""
    return [entry.report for entry in _entries]


def clear_reports() -> None:
    _entries.clear()
