import numpy as np
import pytest

import lipread_core as lr
from conftest import TINY_SETTINGS
from lipread_core.experiments import sweep


def test_sweep_in_worker_processes_trains_each_variant_and_seed(drawn_dataset, monkeypatch):
    monkeypatch.setattr(sweep, "WORKER_START_SECONDS", 0)
    table = lr.sweep("words", "drawn", {"plain": {}, "deep": {"front.blocks": 2}}, 2, TINY_SETTINGS)

    expected_means = []
    for run_names in table["runs"]:
        accuracies = [lr.evaluate(name, split="val").scores["accuracy"] for name in run_names]
        expected_means.append(np.mean(accuracies))
    assert table["val_accuracy"].tolist() == pytest.approx(expected_means)
    assert table["difference"]["deep"] == pytest.approx(expected_means[1] - expected_means[0])

    configs = [lr.load_run(name).metadata.config for name in table["runs"].explode()]
    blocks_and_seeds = [(config["front"]["blocks"], config["seed"]) for config in configs]
    assert blocks_and_seeds == [(1, 0), (1, 1), (2, 0), (2, 1)]


@pytest.mark.parametrize(
    ("variants", "seeds", "message"),
    [
        ({"plain": {}}, 0, "`seeds` is 0"),
        ({}, 1, "`variants` has 0 entries"),
        ({"plain": {}, "short": {"view.longest": 60}}, 1, "one task and view.longest"),
    ],
)
def test_sweep_rejects_empty_or_incomparable_variants(drawn_dataset, variants, seeds, message):
    with pytest.raises(lr.LipreadError, match=message):
        lr.sweep("words", "drawn", variants, seeds, TINY_SETTINGS)
