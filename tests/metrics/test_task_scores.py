"""Each task's metrics and baseline, against other libraries or a manual calculation."""

import jiwer
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from lipread_core.data.examples import Example, Word
from lipread_core.metrics.alignment import align_words
from lipread_core.metrics.confusion import compute_class_metrics, compute_confusion_matrix
from lipread_core.tasks import get_task


@pytest.fixture(scope="module")
def word_predictions():
    rng = np.random.default_rng(0)
    truth = rng.choice(list("abcd"), 200, p=[0.5, 0.3, 0.15, 0.05])
    predicted = np.where(rng.random(200) < 0.6, truth, rng.choice(list("abce"), 200))
    ranks = rng.integers(0, 9, 200)
    return pd.DataFrame({"truth": truth, "predicted": predicted, "rank": ranks, "baseline": "a"})


def test_word_scores_match_scikit_learn_and_scipy(word_predictions):
    truth, predicted = word_predictions["truth"], word_predictions["predicted"]
    scores = get_task("words").compute_scores(word_predictions)
    *expected, _ = metrics.precision_recall_fscore_support(
        truth, predicted, average="weighted", zero_division=0
    )
    assert [scores["precision"], scores["recall"], scores["f1"]] == pytest.approx(expected)
    assert scores["accuracy"] == metrics.accuracy_score(truth, predicted)
    assert scores["top5"] == np.isin(word_predictions["rank"], [1, 2, 3, 4, 5]).mean()
    binomial_test = stats.binomtest(round(200 * scores["accuracy"]), 200)
    assert scores["interval"] == pytest.approx(binomial_test.proportion_ci(method="wilson"))


def test_confusion_matrix_and_class_f1_match_scikit_learn(word_predictions):
    truth, predicted = word_predictions["truth"], word_predictions["predicted"]
    expected_matrix = metrics.confusion_matrix(truth, predicted)
    assert np.array_equal(compute_confusion_matrix(word_predictions), expected_matrix)
    f1_scores = compute_class_metrics(word_predictions)["f1"].sort_index().tolist()
    assert f1_scores == pytest.approx(metrics.f1_score(truth, predicted, average=None))


def test_sentence_error_rates_match_jiwer():
    references = ["set red", "lay blue at f two now", "bin"]
    hypotheses = ["set", "lay blue at s two now please", ""]
    predictions = pd.DataFrame({"truth": references, "predicted": hypotheses, "baseline": "set"})
    task = get_task("sentences")
    scores = task.compute_scores(predictions)
    assert scores["wer"] == pytest.approx(jiwer.wer(references, hypotheses))
    assert scores["cer"] == pytest.approx(jiwer.cer(references, hypotheses))
    assert task.compute_shuffled_score(predictions.assign(predicted=references)) > 1


def test_align_words_marks_insertions_and_deletions():
    expected = [("∅", "x"), ("a", "a"), ("b", "b"), ("c", "∅"), ("d", "d"), ("e", "e"), ("f", "g")]
    assert align_words("a b c d e f", "x a b d e g") == expected


def test_speaking_scores_match_manual_calculation():
    predictions = pd.DataFrame(
        {
            "truth": ["-*2 speaking*6", "-*2"],
            "predicted": ["-*1 speaking*7", "-*2"],
            "baseline": ["speaking*8", "speaking*2"],
        }
    )
    scores = get_task("speaking").compute_scores(predictions)
    assert scores["accuracy"] == 0.9
    assert scores["balanced_accuracy"] == 0.875
    assert scores["baseline"] == 0.6


def test_frame_word_scores_match_manual_calculation():
    predictions = pd.DataFrame(
        {"truth": ["-*4 a*2 b*2"], "predicted": ["-*5 a*3"], "baseline": ["-*8"]}
    )
    scores = get_task("frame-words").compute_scores(predictions)
    assert scores["word_accuracy"] == 0.25
    assert scores["accuracy"] == 0.625


@pytest.mark.parametrize(
    ("has_boundaries", "expected"), [(True, ["at", "please"]), (False, ["at", "at"])]
)
def test_word_baseline_uses_length_only_with_boundaries(has_boundaries, expected):
    words = [Word("at", 0, 2), Word("at", 0, 3), Word("please", 0, 10)]
    examples = [Example(0, 29, (word,)) for word in words]
    predictions = pd.DataFrame({"start": [0, 0], "end": [0.04, 0.36]})
    task = get_task("words")
    baseline = task.fit_baseline(examples, has_boundaries)
    assert task.predict_baseline(predictions, baseline) == expected
