"""Training refuses a tokenizer that changes the labels."""

import pytest

import lipread_core as lr
from conftest import TINY_SETTINGS
from helpers import write_mouth_corpus
from lipread_core import LipreadError


def test_tokenizer_that_strips_accents_is_refused(tmp_path, empty_home, model_hub):
    tokenizer = "distilbert/distilbert-base-uncased"
    dataset = lr.prepare("folder", write_mouth_corpus(tmp_path / "takes"), cropped=True)
    with pytest.raises(LipreadError, match=r"50\.0% of the training words, such as 'sì' to 'si'"):
        lr.train("sentences", dataset, settings=TINY_SETTINGS | {"head.tokens": tokenizer})
