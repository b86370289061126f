"""The paired comparison of two runs."""

from types import SimpleNamespace

import pandas as pd
import pytest

import lipread_core as lr
from lipread_core.evaluation.comparison import compare_evaluations


def test_compare_scores_runs_on_shared_clips(tiny_run):
    comparison = tiny_run.compare(lr.load_run("drawn-words"))
    clip_count = len(tiny_run.evaluate().predictions)
    accuracy_gain = (len(comparison.fixed) - len(comparison.broken)) / clip_count
    assert comparison.scores[1] - comparison.scores[0] == pytest.approx(accuracy_gain)
    assert accuracy_gain > 0.3
    assert (comparison.fixed["other"] == comparison.fixed["truth"]).all()
    assert "head.inhibition" in set(comparison.settings["setting"])


def test_compare_interval_has_zero_width_when_every_clip_improves_at_same_rate():
    references = [" ".join(["a b"] * pair_count) for pair_count in (1, 3, 10, 25)]
    table = pd.DataFrame({"clip": list("wxyz"), "start": 0, "truth": references})
    run = lr.load_run("grid-sentences").directory
    half_wrong = SimpleNamespace(
        predictions=table.assign(predicted=table["truth"].str.replace("b", "c"))
    )
    correct = SimpleNamespace(predictions=table.assign(predicted=references))
    difference = compare_evaluations((run, run), (half_wrong, correct)).difference
    assert (difference.low, difference.value, difference.high) == pytest.approx([-0.5] * 3)
