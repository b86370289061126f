"""Datasets and runs that an earlier release stored still open."""

import shutil

import pytest

import lipread_core as lr
from conftest import ROOT

STORED_HOMES = sorted((ROOT / "tests/fixtures").glob("format-*"))


@pytest.mark.parametrize("stored_home", STORED_HOMES, ids=lambda path: path.name)
def test_stored_dataset_and_runs_load_predict_and_fine_tune(stored_home, tmp_path, monkeypatch):
    monkeypatch.setenv("LIPREAD_HOME", str(shutil.copytree(stored_home, tmp_path / "moved")))
    dataset = lr.load_dataset("stored")
    assert dataset.read_track(0).shape == (dataset.clips["frames"][0], 96, 96)
    assert dataset.read_landmarks(0).shape[1:] == (6, 2) and dataset.dropped.empty
    for name in "stored-words", "stored-sentences":
        run = lr.load_run(name)
        assert run.evaluate().scores["clips"] and len(run.history) == 1
        for _, row in run.predictions.iterrows():
            prediction = run.predict(run.clip(row))
            assert prediction.text == row["predicted"]
            assert prediction.confidence == pytest.approx(row["confidence"], abs=1e-3)
    fine_tuned_run = lr.train("words", dataset, init="stored-words", epochs=1)
    assert fine_tuned_run.metadata.init == "stored-words"
