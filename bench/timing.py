"""Times the contenders of a row in turns, so that heat and other load fall on all alike."""

from __future__ import annotations

import functools
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

import torch

from bench.contenders.contender import Contender
from bench.result import Timing, is_in_doubt
from bench.row import Target

_FLUSH_BYTES = 256 << 20  # several times any L2
_GPU_CYCLES_PER_SECOND = 2e9  # an overestimate only makes the delay longer
_POOL_REST_SECONDS = 0.02
# A turn's fastest run counts: the first refills the caches, and other load only ever adds time.
_CPU_RUNS_IN_TURN = 3
_CPU_TURN_SECONDS = 0.03  # a turn of long runs ends after this
# A contender takes this many turns, or until it has had this long, so that a slow one costs little.
_CPU_TURNS, _CPU_SECONDS_EACH = 5, 0.1
_CPU_SECONDS_IN_DOUBT = 0.6  # for a row's further turns
_CPU_DRIFT = 1.25
_HOST_BATCH = 100  # calls; far fewer than fill CUDA's launch queue


def _turns(contenders: Mapping[str, Contender], rounds: int) -> Iterator[tuple[str, Contender]]:
    """Each round has a new order, so that nobody always follows the same rival."""
    shuffler = random.Random(0)
    for _ in range(rounds):
        yield from shuffler.sample(list(contenders.items()), len(contenders))


def _host_seconds(run: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    run()
    return clock() - start


def _summarize(samples_us: Mapping[str, list[float]]) -> dict[str, Timing]:
    return {name: Timing.of(samples) for name, samples in samples_us.items()}


@functools.cache
def _flush_buffer() -> torch.Tensor:
    return torch.empty(_FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")


def time_on_gpu(contenders: Mapping[str, Contender], rounds: int | None) -> dict[str, Timing]:
    launch_seconds = {
        name: min(_host_seconds(contender.run) for _ in range(2)) for name, contender in contenders.items()
    }
    intervals = []
    for name, contender in _turns(contenders, rounds or 25):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        # The device is kept busy until the host has queued the whole run, so launches leave no gaps.
        torch.cuda._sleep(int(2 * launch_seconds[name] * _GPU_CYCLES_PER_SECOND))
        _flush_buffer().zero_()
        start.record()
        contender.run()
        stop.record()
        intervals.append((name, start, stop))
    torch.cuda.synchronize()
    samples_us: dict[str, list[float]] = {name: [] for name in contenders}
    for name, start, stop in intervals:
        samples_us[name].append(1e3 * start.elapsed_time(stop) / contenders[name].calls)
    return _summarize(samples_us)


def _cpu_turn(contender: Contender) -> list[float]:
    # A lone thread's own clock stops while another process has the core. It does not see a GPU's work.
    is_alone = torch.get_num_threads() == 1 and not torch.cuda.is_initialized()
    clock = time.thread_time if is_alone else time.perf_counter
    turn: list[float] = []
    while len(turn) < _CPU_RUNS_IN_TURN and sum(turn) < _CPU_TURN_SECONDS:
        turn.append(_host_seconds(contender.run, clock))
    return turn


def time_on_cpu(
    contenders: Mapping[str, Contender], rounds: int | None, targets: Sequence[Target] = ()
) -> dict[str, Timing]:
    """Without a number of rounds, the turns go on while noise could change a verdict."""
    samples_us: dict[str, list[float]] = {name: [] for name in contenders}
    spent = dict.fromkeys(contenders, 0.0)
    shuffler = random.Random(0)
    pool = ""

    def run_round(names: Sequence[str]) -> None:
        nonlocal pool
        for name in shuffler.sample(names, len(names)):
            if contenders[name].thread_pool != pool:
                # The last pool's workers spin for a while, on the cores that this one needs.
                time.sleep(_POOL_REST_SECONDS)
                pool = contenders[name].thread_pool
            turn = _cpu_turn(contenders[name])
            spent[name] += sum(turn)
            samples_us[name].append(1e6 * min(turn) / contenders[name].calls)

    for _ in range(rounds or _CPU_TURNS):
        run_round([name for name in contenders if rounds or spent[name] < _CPU_SECONDS_EACH])
    deadline = time.perf_counter() + _CPU_SECONDS_IN_DOUBT
    while rounds is None and time.perf_counter() < deadline:
        timings = _summarize(samples_us)
        if not any(is_in_doubt(target, timings) for target in targets):
            break
        # The machine's speed drifts, so the sides of every close target need samples from the same rounds.
        close = [target for target in targets if is_in_doubt(target, timings, margin=_CPU_DRIFT)]
        run_round([name for name in contenders if any(name in (t.subject, *t.against) for t in close)])
    return _summarize(samples_us)


def time_calls(contenders: Mapping[str, Contender], device: str, rounds: int | None) -> dict[str, Timing]:
    """The host's time for one call, without waiting for the device."""
    samples_us: dict[str, list[float]] = {name: [] for name in contenders}
    for name, contender in _turns(contenders, rounds or 50):
        if device == "cuda":
            torch.cuda.synchronize()
        run = contender.run
        start = time.perf_counter()
        for _ in range(_HOST_BATCH):
            run()
        samples_us[name].append(1e6 * (time.perf_counter() - start) / _HOST_BATCH)
    return _summarize(samples_us)
