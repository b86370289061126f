"""Errors by viseme, class order, reliability bins, and the clips behind a confusion."""

import pandas as pd
import pytest

import lipread_core as lr
from lipread_core.evaluation import error_analysis


def test_viseme_grouping_merges_homophenes_only():
    pairs = pd.DataFrame({"truth": ["b", "p", "b", "7"], "predicted": ["p", "p", "seven", "8"]})
    assert error_analysis.count_viseme_errors(pairs, "en") == (1, 3)
    assert error_analysis.group_by_viseme(pairs, "en")["truth"].tolist() == ["b / p"] * 3 + ["7"]


def test_order_classes_keeps_confused_classes_together():
    pairs = pd.DataFrame({"truth": list("aaabbcde"), "predicted": list("dddeecde")})
    classes = error_analysis.order_classes(pairs, "similarity")
    assert abs(classes.index("a") - classes.index("d")) == 1
    assert abs(classes.index("b") - classes.index("e")) == 1
    assert error_analysis.order_classes(pairs, "name", max_classes=2) == ["a", "d"]


def test_reliability_matches_manual_calculation():
    confidences = pd.Series([0.95, 1.0, 0.3, 0.3])
    correctness = pd.Series([1.0, 1, 1, 0])
    bins, calibration_error = error_analysis.compute_reliability(confidences, correctness)
    assert bins["accuracy"].tolist() == [0.5, 1]
    assert calibration_error == pytest.approx((0.2 + 0.025) / 2)


def test_clips_match_confusion_cell():
    evaluation = lr.evaluate("grid-words")
    for cell in evaluation.confused_pairs.head(3).itertuples():
        clips = evaluation.clips(cell.truth, cell.predicted)
        assert len(clips) == cell.count
        assert set(clips["truth"] + clips["predicted"]) == {cell.truth + cell.predicted}
