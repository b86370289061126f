import numpy as np
import pytest

import lipread_core as lr
from conftest import TINY_SETTINGS
from helpers import write_mouth_corpus


def test_long_clip_is_divided_and_labelled_to_its_end(tmp_path):
    directory = write_mouth_corpus(tmp_path / "long", takes=1)
    dataset = lr.prepare("folder", directory, cropped=True, val="cy", test="di")
    run = lr.train("speaking", dataset, settings=TINY_SETTINGS | {"view.longest": 12})
    predictions = run.evaluate().predictions
    assert predictions["truth"].tolist() == ["-*5 speaking*5", "speaking*10", "speaking*5 -*5"]
    sample = run.clip(predictions.iloc[2])
    assert np.array_equal(sample.track, dataset.read_track(3)[20:])
    assert run.predict(sample).confidence == pytest.approx(predictions["confidence"][2], abs=2e-4)
