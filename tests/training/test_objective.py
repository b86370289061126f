import pytest
import torch
from torch.nn import functional as F

from conftest import TINY_SETTINGS
from lipread_core.checkpoints.config import load_config
from lipread_core.training.objective import Objective
from lipread_core.training.plan import TrainingPlan


def test_mixup_loss_matches_cross_entropy_with_mixed_targets(drawn_dataset, tmp_path, monkeypatch):
    overrides = {
        "augment": {"mixup": 1},
        "dropout": 0,
        "boundaries": False,
        "share_frames": False,
        "frame_loss": 0,
    }
    config = load_config("words", TINY_SETTINGS | overrides)
    trainer = TrainingPlan("words", config, drawn_dataset).build_trainer(tmp_path)
    batch = next(trainer.loader.iter_steps(0))[0].batch.preprocess(config.view, "cpu")
    monkeypatch.setattr(torch.distributions.Beta, "sample", lambda _: 0.3)
    model = trainer.model.cpu()

    mixed_frames = 0.3 * batch.frames + 0.7 * batch.frames.roll(1, 0)
    logits = model.head(model.encode_sequence(model.encode_frames(mixed_frames), batch))
    class_indices = [drawn_dataset.vocabulary.index(text) for text in batch.texts]
    targets = torch.eye(len(drawn_dataset.vocabulary))[class_indices]
    mixed_targets = 0.3 * targets + 0.7 * targets.roll(1, 0)
    expected = F.cross_entropy(logits, mixed_targets, label_smoothing=0.1)

    actual = Objective(model, config, support_count=0)(batch, None, 0)["loss"]
    assert actual.item() == pytest.approx(expected.item(), rel=1e-4)
