"""`what_if` applies the requested edits, rejects no-op edits, and preserves the lip positions."""

import re
from dataclasses import replace

import numpy as np
import pytest

import lipread_core as lr
from lipread_core.attribution.lip_mask import compute_lip_mask
from lipread_core.utils.errors import LipreadError


@pytest.fixture(scope="module")
def run():
    return lr.load_run("drawn-words")


@pytest.fixture(scope="module")
def sample(run):
    return run.clip(run.predictions.iloc[0])


def test_what_if_applies_only_requested_edit(run, sample):
    assert np.array_equal(run.what_if(sample).track, sample.track)
    assert np.array_equal(run.what_if(sample, flip=True).track, sample.track[..., ::-1])
    assert np.array_equal(run.what_if(sample, rotate=90).track, np.rot90(sample.track, axes=(1, 2)))
    slowed = run.what_if(sample, speed=0.5)
    assert np.array_equal(slowed.track[::2], sample.track)
    assert slowed.word.end == 2 * sample.word.end
    is_changed = run.what_if(sample, hide_frames=(3, 9)).track != sample.track
    assert np.flatnonzero(is_changed.any(axis=(1, 2))).tolist() == list(range(3, 9))


def test_hiding_mouth_lowers_confidence(run, sample):
    occluded = run.what_if(sample, hide_region=(0, 1, 0.25, 0.8))
    assert run.predict(occluded).confidence < run.predict(sample).confidence - 0.3


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("hide_frames", (9, 3)),
        ("hide_frames", (5, 5)),
        ("hide_frames", (-5, -1)),
        ("hide_frames", (40, 50)),
        ("hide_frames", (20, 30)),
        ("hide_region", (0.8, 0.2, 0.1, 0.9)),
        ("hide_region", (0.2, 0.8, 0.5, 0.5)),
        ("hide_region", (0.5, 0.501, 0.1, 0.9)),
        ("hide_region", (0.0, 1.0, 0.0, 0.02)),
        ("blur", 0.01),
        ("rotate", 0.0001),
        ("brightness", 1.0001),
        ("speed", 1.001),
    ],
)
@pytest.mark.parametrize("other_edits", [{}, {"flip": True}])
def test_what_if_rejects_no_op_edit(run, sample, name, value, other_edits):
    with pytest.raises(LipreadError, match=re.escape(f"{name}={value}")):
        run.what_if(sample, **{name: value}, **other_edits)


@pytest.mark.parametrize("edits", [{}, {"blur": 0, "speed": 1, "flip": False, "brightness": 1}])
def test_neutral_edit_preserves_lip_fractions(run, sample, edits):
    expected = run.explain(sample, method="saliency").compute_lip_fractions()
    edited = run.what_if(sample, **edits)
    assert run.explain(edited, method="saliency").compute_lip_fractions() == expected
    assert np.array_equal(edited.landmarks, sample.landmarks)


@pytest.mark.parametrize(
    "edit_sequence",
    [
        [{"flip": True}],
        [{"rotate": 40}],
        [{"speed": 2}],
        [{"flip": True, "rotate": -30, "speed": 0.5}],
        [{"rotate": 25, "speed": 0.5}, {"flip": True, "speed": 1.5}],
    ],
)
def test_lip_mask_follows_edited_pixels(run, sample, edit_sequence):
    view = run.model.config.view
    # Move the lip landmarks over time, so that a wrong frame index or direction is detectable.
    landmarks = sample.landmarks.copy()
    landmarks[:, 2:, 0] += np.linspace(-4, 12, len(landmarks))[:, None]
    sample = replace(sample, landmarks=landmarks)
    # Paint the lips white on black: the edited pixels are then the expected mask.
    full_view = view.model_copy(update={"scaled": view.crop.size, "size": (view.crop.size,) * 2})
    track = 255 * compute_lip_mask(replace(sample, word=None), full_view).astype(np.uint8)
    sample = replace(sample, track=track)
    for edits in edit_sequence:
        sample = run.what_if(sample, **edits)
    expected = sample.build_batch(view).preprocess(view, "cpu").frames[0, :, 0].numpy() > 0.5
    actual = compute_lip_mask(sample, view)
    assert (actual & expected).sum() / (actual | expected).sum() > 0.9


def test_flipped_sample_maps_back_to_mirrored_face_positions(run, sample):
    original = run.explain(sample, method="saliency")
    flipped = run.explain(run.what_if(sample, flip=True), method="saliency")
    assert flipped.sample.landmarks is not None
    last_column = original.view.size[1] - 1
    expected = original.build_scene(on_face=True).transforms @ [last_column, 5, 1]
    assert np.allclose(flipped.build_scene(on_face=True).transforms @ [0, 5, 1], expected)
