import json
import os
from pathlib import Path

import pytest
import torch

import lipread_core as lr
from helpers import write_video
from lipread_core.utils.errors import LipreadError
from published_layouts import CLASSES, LAYOUTS, seeded_checkpoint, seeded_track

# The fp32 logits of the authors' implementations for the seeded weights.
REFERENCE_PATH = Path(__file__).parents[1] / "fixtures/reference_logits.json"
REFERENCE_LOGITS = json.loads(REFERENCE_PATH.read_text())


@pytest.fixture
def save_checkpoint(tmp_path):
    def save(content):
        torch.save(content, tmp_path / "model.pth.tar")
        return tmp_path / "model.pth.tar"

    return save


@pytest.mark.parametrize("name", LAYOUTS)
def test_import_run_matches_reference_logits(save_checkpoint, tmp_path, empty_home, name):
    run = lr.import_run(save_checkpoint(seeded_checkpoint(name)), name)
    video = write_video(tmp_path / "mouth.mp4", seeded_track().numpy())
    view = run.model.config.view
    sample = run.load_sample(video, 0.38, 0.78, cropped=True)
    batch = sample.build_batch(view).preprocess(view, "cpu")
    assert run.model.cpu()(batch)[0].tolist() == pytest.approx(REFERENCE_LOGITS[name], abs=1e-4)


def test_imported_run_supports_evaluate_and_explain(save_checkpoint, tmp_path, drawn_dataset):
    test_words = drawn_dataset.get_split("test")["text"].iloc[0].split()
    words = sorted({*test_words, *map(str, range(CLASSES))})[-CLASSES:]
    # A byte order mark, CRLF, upper case and a blank line, as a Windows editor may write them.
    labels_text = "\ufeff" + "\r\n".join(words).upper() + "\r\n\r\n"
    labels = tmp_path / "labels.txt"
    labels.write_text(labels_text, encoding="utf-8", newline="")
    checkpoint = seeded_checkpoint("bigru")
    weights = checkpoint["video_model"]
    checkpoint["video_model"] = {f"module.{key}": tensor for key, tensor in weights.items()}
    run = lr.import_run(save_checkpoint(checkpoint), "imported", labels)
    result = run.evaluate(drawn_dataset)
    assert run.words == words
    assert result.excluded_clips["Words outside the model's vocabulary, not scored"] > 0
    sample = run.clip(result.predictions.iloc[0], drawn_dataset)
    assert run.explain(sample, method="saliency").attribution.shape == (29, 88, 88)
    with pytest.raises(LipreadError, match="give `data`"):
        run.evaluate()
    with pytest.raises(LipreadError, match=f"{CLASSES} classes, but `labels` gives 21"):
        lr.import_run(save_checkpoint(checkpoint), "misnamed", "drawn")


def test_import_run_rejects_pickled_code(save_checkpoint, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    with pytest.raises(LipreadError, match="would run code"):
        lr.import_run(save_checkpoint({"model_state_dict": Payload()}), "bad")
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ({"trunk.conv1.weight": torch.zeros(1)}, "audio"),
        ({"frontend3D.0.weight": torch.zeros(24, 1, 5, 7, 7)}, "ShuffleNet"),
        ({"frontend3D.0.weight": torch.zeros(64, 1, 5, 7, 7)}, "backend"),
    ],
)
def test_import_run_rejects_unsupported_architecture(save_checkpoint, weights, cause):
    with pytest.raises(LipreadError, match=cause):
        lr.import_run(save_checkpoint({"model_state_dict": weights}), "other")
