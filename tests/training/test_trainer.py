import pytest
import torch

import lipread_core as lr
from conftest import TINY_SETTINGS
from lipread_core.checkpoints.config import load_config
from lipread_core.checkpoints.weights import read_weights
from lipread_core.corpora import drawn as drawn_corpus
from lipread_core.data.preparation import prepare_dataset
from lipread_core.tasks.words import WordTask
from lipread_core.training import trainer as trainer_module
from lipread_core.training.plan import TrainingPlan
from lipread_core.utils.errors import LipreadError


def test_words_preset_generalizes_to_unseen_drawn_speakers():
    words = "problema", "scoala", "referendum"
    clips = [clip for clip in drawn_corpus.read_drawn() if clip.text in words]
    dataset = prepare_dataset("three", "drawn", clips, opener=drawn_corpus.open_clip)
    settings = TINY_SETTINGS | {"epochs": 40, "validate_every": 40, "boundaries": False}
    run = lr.train("words", dataset, settings=settings)
    assert run.evaluate().scores["accuracy"] > 0.8


def test_accumulated_gradient_matches_large_batch(drawn_dataset, tmp_path, monkeypatch):
    settings = TINY_SETTINGS | {
        "augment": {},
        "dropout": 0,
        "backs": [],
        "frame_loss": 0,
        "share_frames": False,
        "overfit": 7,
        "freeze_front": True,
        "clip_norm": 0,
    }

    def compute_gradient(overrides):
        config = load_config("words", settings | overrides)
        trainer = TrainingPlan("words", config, drawn_dataset).build_trainer(tmp_path)
        weight = trainer.model.head.output.weight
        gradients = []
        monkeypatch.setattr(
            trainer.optimizer, "step", lambda: gradients.append(weight.grad.clone())
        )
        trainer.step(next(trainer.loader.iter_steps(0)))
        return gradients[0]

    expected = compute_gradient({"batch_size": 7})
    actual = compute_gradient({"batch_size": 4, "accumulate": 2})
    assert (expected - actual).norm() < 0.02 * expected.norm()


def test_stored_weights_are_from_best_validation_epoch(drawn_dataset, monkeypatch):
    accuracies = iter([0.2, 0.9, 0.5])
    weights_by_epoch = []
    predict_examples = trainer_module.predict_examples

    def record_and_predict(model, *args, **kwargs):
        weights_by_epoch.append(model.head.output.weight.cpu().clone())
        return predict_examples(model, *args, **kwargs)

    monkeypatch.setattr(trainer_module, "predict_examples", record_and_predict)
    monkeypatch.setattr(
        WordTask, "compute_validation_scores", lambda *_: {"accuracy": next(accuracies), "loss": 1}
    )
    run = lr.train("words", drawn_dataset, name="selected", settings=TINY_SETTINGS | {"epochs": 3})
    assert run.metadata.best_epoch == 2
    assert torch.equal(read_weights(run.directory)["head.output.weight"], weights_by_epoch[1])


def test_non_finite_loss_error_names_clips(drawn_dataset):
    with pytest.raises(LipreadError, match=r"not a number at step \d+, on ro/"):
        lr.train(
            "words",
            drawn_dataset,
            name="nan",
            settings=TINY_SETTINGS | {"learning_rate": 1e30, "epochs": 2},
        )
