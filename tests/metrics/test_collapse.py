import pandas as pd
import pytest

import lipread_core as lr
from conftest import TINY_SETTINGS
from lipread_core.metrics.collapse import describe_collapse
from lipread_core.text import beam_search
from lipread_core.utils.logs import logger

REFERENCES = ["set blue", "lay red", "bin green"]


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        (["", "", ""], "blanks"),
        (["the the", "the", "the the the"], "the token 'the'"),
        (["ee", "eee e", "e"], "the token 'e'"),
        (["set red"] * 3, "one answer"),
    ],
)
def test_collapse_is_described(outputs, expected):
    warning = describe_collapse(
        pd.DataFrame({"truth": REFERENCES, "predicted": outputs}), str.split
    )
    assert f"collapsed to {expected}" in warning
    assert "'set blue' →" in warning


def test_errors_are_not_collapse():
    table = pd.DataFrame({"truth": REFERENCES, "predicted": ["set red", "lay blue", "bin red"]})
    assert not describe_collapse(table, str.split)


def test_training_warns_of_short_clips_then_of_collapse(drawn_dataset, monkeypatch):
    warnings = []
    monkeypatch.setattr(logger, "warning", warnings.append)
    monkeypatch.setattr(beam_search, "ctc_beam_search", lambda *_: [((), 0.0)])  # Empty output.
    settings = TINY_SETTINGS | {"head": {"kind": "text", "reads": "word"}, "view.window": 11}
    run = lr.train("words", drawn_dataset, name="short", settings=settings)

    word_lengths = drawn_dataset.get_split("train")["text"].str.split().explode().str.len()
    assert run.metadata.too_short_count == (word_lengths > 11).sum() > 0
    assert "too few frames for their CTC label (ro/" in warnings[0]
    assert "collapsed to blanks" in warnings[1]
