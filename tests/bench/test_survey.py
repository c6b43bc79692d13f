"""Runs a short survey on the CPU. Nothing here depends on how long anything takes."""

from __future__ import annotations

import pytest

from bench.driver import precompile
from bench.problem import linear
from bench.result import Result, Timing
from bench.row import OURS, Row
from bench.survey.command_line import main
from bench.survey.findings import Finding, summary
from bench.survey.problems import KINDS, numbered


def test_a_problem_of_each_kind_is_right(capsys: pytest.CaptureFixture[str]) -> None:
    numbers = {numbered(0, number, "cpu")[0]: str(number) for number in range(500)}
    assert set(numbers) == set(KINDS)
    assert main(["--only", *numbers.values(), "--threads", "1", "--quiet"]) == 0
    output = capsys.readouterr().out
    assert f"failed: 0 of {len(KINDS)}" in output and "no peer" not in output


@pytest.mark.parametrize("engine", ["cpu", "cuda"])
def test_a_number_names_the_same_problem_under_any_filter(
    engine: str, capsys: pytest.CaptureFixture[str]
) -> None:
    def listed(*arguments: str) -> set[str]:
        assert main(["--list", "--engine", engine, *arguments]) == 0
        return set(capsys.readouterr().out.splitlines())

    assert listed("pooling*", "--count", "5") < listed()
    assert listed("--only", "7") < listed()
    assert not listed("--seed", "1", "--count", "20") & listed()


def test_compiling_beforehand_runs() -> None:
    precompile([Row("cpu_survey", "0", linear("f32", 2, 3, 4).then("relu"))])


def test_only_lasting_and_long_enough_losses_are_reported() -> None:
    def finding(*passes: dict[str, float]) -> Finding:
        found = Finding("matmul", Row("cpu_survey", "0", linear("f32", 2, 3, 4)))
        for times in passes:
            found.record(Result("", "", "", timings={name: Timing.of([us]) for name, us in times.items()}))
        return found

    findings = [
        finding({OURS: 300, "eager": 100}),
        finding({OURS: 150, "eager": 100, "unfused": 120}),
        finding({OURS: 300, "eager": 100}, {OURS: 100, "eager": 400}),
        finding({OURS: 15, "eager": 5}),
    ]
    assert [each.is_suspect for each in findings] == [True, True, False, False]
    *_, tally, fused, _ = summary(findings, 10)
    assert tally.split()[3:] == ["2", "50.0%", "1"]
    assert fused == "slower than unfused: 1 of 1 chains"
