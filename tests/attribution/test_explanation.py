"""An explanation's sanity checks, overlays, lip mask and exports."""

import io

import av
import cv2
import numpy as np
import pytest
from PIL import Image

import lipread_core as lr
from lipread_core.attribution.lip_mask import compute_lip_mask
from lipread_core.attribution.overlays import draw_overlay
from lipread_core.corpora.drawn import DrawnVideo
from lipread_core.utils.errors import LipreadError
from lipread_core.video.geometry import transform_points

FRAME_INDEX = 14  # The middle of the model's 29 input frames.


@pytest.fixture(scope="module")
def explanation():
    run = lr.load_run("drawn-words")
    return run.explain(run.clip(run.predictions.iloc[0]))


def test_sanity_checks_pass_for_trained_model(explanation):
    assert "points at what the model used" in repr(explanation.deletion())
    assert explanation.run_randomization_check().correlation < 0.6


def test_deletion_check_fails_for_inverted_attribution(explanation):
    inverted = explanation.replace_attribution(-np.abs(explanation.smoothed_attribution))
    assert "do not rely on it" in repr(inverted.deletion())


@pytest.mark.parametrize("on_face", [False, True])
def test_overlay_aligns_with_model_input(explanation, on_face):
    scene = explanation.build_scene(on_face)
    frame, transform = scene.frames[FRAME_INDEX], scene.transforms[FRAME_INDEX]
    model_input = explanation.inputs.batch.frames[0, FRAME_INDEX, 0].cpu().numpy()
    grayscale = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    blurred = cv2.GaussianBlur(grayscale, (0, 0), transform[0, 0] / 3)

    def compute_error(offset):
        shifted_transform = transform.copy()
        shifted_transform[:, 2] += offset
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        warped = cv2.warpAffine(blurred, shifted_transform, model_input.shape[::-1], flags=flags)
        return np.abs(warped / 255 - model_input).mean()

    shifted_errors = [compute_error(offset) for offset in [(2, 0), (-2, 0), (0, 2), (0, -2)]]
    assert compute_error((0, 0)) < min(0.02, *shifted_errors)

    impulse = np.zeros_like(model_input)
    impulse[5, 9] = 1
    brightness = draw_overlay(np.zeros_like(frame), impulse, transform, 1).sum(axis=2)
    y, x = np.unravel_index(brightness.argmax(), brightness.shape)
    assert (x, y) == pytest.approx(transform_points(transform, np.array([9, 5])), abs=1)


def test_lip_mask_covers_drawn_lips(explanation):
    video = DrawnVideo(explanation.sample.name).render()
    mouth_region = video.frames[FRAME_INDEX, 135:185, 65:125].astype(float)
    redness = mouth_region[..., 0] / (mouth_region[..., 1] + 1)
    lip_points = np.argwhere(redness > 1.15 * np.median(redness))[:, ::-1] + [65, 135]
    view_to_source = explanation.build_scene(True, 192).transforms[FRAME_INDEX]
    source_to_view = np.linalg.inv(np.vstack([view_to_source, [0, 0, 1]]))[:2]
    x, y = transform_points(source_to_view, lip_points).round().astype(int).T
    mask = compute_lip_mask(explanation.sample, explanation.view)[FRAME_INDEX]
    assert len(lip_points) > 200
    assert mask[y, x].mean() > 0.95


def test_exports_have_requested_format(explanation, tmp_path):
    with av.open(explanation.save(tmp_path / "map.mp4")) as container:
        frames = list(container.decode(video=0))
    assert (len(frames), frames[0].format.name) == (29, "yuv420p")
    assert Image.open(io.BytesIO(explanation.export("gif"))).n_frames == 29
    assert Image.open(explanation.save(tmp_path / "map.PNG", on_face=True)).format == "PNG"
    with pytest.raises(LipreadError, match="end the name"):
        explanation.save(tmp_path / "map.avi")
