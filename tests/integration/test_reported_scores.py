"""Scores use the current labels, and flag a collapsed model."""

import tracemalloc

import pandas as pd

import lipread_core as lr
from conftest import TINY_SETTINGS
from helpers import write_mouth_corpus
from lipread_core.data.lookup import DatasetDescription
from lipread_core.evaluation.evaluation import Evaluation
from lipread_core.tasks import get_task


def build_evaluation(truth, predicted):
    table = pd.DataFrame({"truth": truth, "predicted": predicted, "rank": 1, "baseline": "w0"})
    description = DatasetDescription(
        name="takes",
        speakers=1,
        dropped=0,
        corpus="folder",
        fingerprint="",
        languages=[],
        warnings=[],
    )
    return Evaluation("run", get_task("words"), description, "test", table, "always the same word")


def test_evaluate_scores_corrected_labels(tmp_path, empty_home):
    root = write_mouth_corpus(tmp_path / "takes")
    options = {"cropped": True, "val": "cy", "test": "di", "overwrite": True}
    lr.train("words", lr.prepare("folder", root, **options), name="run", settings=TINY_SETTINGS)
    for transcript in root.glob("di/*.align"):
        transcript.write_text("5000 15000 no", encoding="utf-8")
    lr.prepare("folder", root, **options)
    evaluation = lr.evaluate("run")
    assert evaluation.predictions["truth"].tolist() == ["no", "no"]
    assert "changed since training" in repr(evaluation)


def test_unrelated_dataset_of_same_name_leaves_stored_scores(tmp_path, empty_home):
    lr.prepare("folder", write_mouth_corpus(tmp_path / "takes"), name="grid", cropped=True)
    evaluation = lr.evaluate("grid-words")
    assert evaluation.scores["clips"] == 594 and "different dataset" in repr(evaluation)


def test_evaluation_flags_constant_prediction():
    assert "collapsed" in repr(build_evaluation(["yes", "no"] * 5, ["no"] * 10))
    assert "collapsed" not in repr(build_evaluation(["yes", "no"] * 5, ["no", "yes"] * 5))


def test_scores_memory_is_linear_in_class_count():
    words = [f"w{index}" for index in range(4000)]
    evaluation = build_evaluation(words, words[1:] + words[:1])
    tracemalloc.start()
    assert evaluation.scores["f1"] == 0
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < len(words) ** 2  # One byte for each cell of the confusion matrix.
