from __future__ import annotations

import pytest

from bench import models, new_sizes, workloads


@pytest.mark.parametrize("device", workloads.ROWS)
def test_nothing_but_seeds_is_left_of_any_model(device: str, capsys: pytest.CaptureFixture[str]) -> None:
    rows = [row for row in workloads.ROWS[device] if row != "decode:llama8b_8_layers"]  # the same when tiny
    dtype = "bfloat16" if device == "cuda" else "float32"
    assert models.main(["--rehearse", "--device", "cpu", "--dtype", dtype, "--profile", *rows]) == 0
    printed = capsys.readouterr().out
    assert printed.count("left to PyTorch: nothing\n") + printed.count(
        "left to PyTorch: aten.randint\n"
    ) == len(rows)
    assert "attention: fuseprim.attention" in printed


def test_one_graph_serves_all_new_sizes(capsys: pytest.CaptureFixture[str]) -> None:
    assert new_sizes.main(["--rehearse", "--device", "cpu", "--count", "8"]) == 0
    assert capsys.readouterr().out.count("fuseprim compiled 1 graph(s)") == len(new_sizes.MODELS)
