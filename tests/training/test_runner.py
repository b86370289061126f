import pytest
import torch

import lipread_core as lr
from conftest import TINY_SETTINGS
from helpers import write_mouth_corpus
from lipread_core.checkpoints.config import load_config
from lipread_core.checkpoints.weights import read_weights
from lipread_core.data import track_cache
from lipread_core.tasks.base import SEEN_IN_TRAINING
from lipread_core.tasks.words import OUT_OF_VOCABULARY
from lipread_core.training.plan import TrainingPlan
from lipread_core.training.trainer import Trainer
from lipread_core.utils.device import resolve_device
from lipread_core.utils.errors import LipreadError

requires_cpu = pytest.mark.skipif(
    resolve_device().device.type != "cpu", reason="Only CPU runs are deterministic."
)


def have_equal_weights(run, other_run, prefix=""):
    weights = read_weights(run.directory)
    other_weights = read_weights(other_run.directory)
    names = [name for name in weights if name.startswith(prefix)]
    assert names
    return all(torch.equal(weights[name], other_weights[name]) for name in names)


def interrupt_training(monkeypatch, at_step):
    """Return a context that expects one KeyboardInterrupt, after `at_step` saved steps."""
    original_step = Trainer.step

    def step_or_interrupt(trainer, micro_batches):
        if trainer.state.step == at_step:
            monkeypatch.setattr(Trainer, "step", original_step)
            raise KeyboardInterrupt
        original_step(trainer, micro_batches)

    monkeypatch.setattr("lipread_core.training.trainer.SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(Trainer, "step", step_or_interrupt)
    return pytest.raises(KeyboardInterrupt)


@requires_cpu
@pytest.mark.parametrize("optimizer", ["muon", "adam"])
def test_resume_matches_uninterrupted_run(drawn_dataset, monkeypatch, optimizer):
    settings = TINY_SETTINGS | {
        "epochs": 2,
        "optimiser": optimizer,
        "accumulate": 2,
        "augment.mixup": 0.2,
    }
    options = {"support": "drawn-en", "settings": settings | {"adapt.width": 4}}
    expected = lr.train("words", drawn_dataset, name=f"uninterrupted-{optimizer}", **options)
    name = f"interrupted-{optimizer}"
    with interrupt_training(monkeypatch, at_step=4):
        lr.train("words", drawn_dataset, name=name, **options)
    with pytest.raises(LipreadError, match="not finished"):
        lr.load_run(name)

    step_indices = []
    original_step = Trainer.step

    def record_step(trainer, micro_batches):
        step_indices.append(trainer.state.step)
        original_step(trainer, micro_batches)

    monkeypatch.setattr(Trainer, "step", record_step)
    resumed = lr.train("words", drawn_dataset, name=name, **options)
    assert step_indices[0] == 4
    assert have_equal_weights(expected, resumed)
    assert expected.history.drop(columns="seconds").equals(resumed.history.drop(columns="seconds"))


@requires_cpu
def test_weights_depend_on_seed_but_not_on_track_caching(drawn_dataset, tiny_run, monkeypatch):
    monkeypatch.setattr(track_cache, "MAX_CACHE_BYTES", 0)
    settings = TINY_SETTINGS | {"head.inhibition": True}
    streamed_run = lr.train("words", drawn_dataset, name="streamed", settings=settings)
    reseeded_run = lr.train("words", drawn_dataset, name="seed1", seed=1, settings=settings)
    assert have_equal_weights(tiny_run, streamed_run)
    assert not have_equal_weights(tiny_run, reseeded_run)


def test_finished_run_is_replaced_only_by_completed_overwrite(drawn_dataset, monkeypatch):
    options = {"name": "replaceable", "settings": TINY_SETTINGS}
    metadata = lr.train("words", drawn_dataset, **options).metadata
    assert lr.train("words", drawn_dataset, **options).metadata == metadata
    with pytest.raises(LipreadError, match="overwrite=True"):
        lr.train("words", drawn_dataset, seed=5, **options)
    with interrupt_training(monkeypatch, at_step=2):
        lr.train("words", drawn_dataset, seed=5, overwrite=True, **options)
    assert lr.load_run("replaceable").metadata == metadata
    replacement = lr.train("words", drawn_dataset, seed=5, overwrite=True, **options)
    assert replacement.metadata.config["seed"] == 5
    with pytest.raises(LipreadError, match="shipped"):
        lr.train("words", drawn_dataset, name="grid-words", settings=TINY_SETTINGS)


def test_invalid_plan_preserves_interrupted_run(drawn_dataset, monkeypatch, home_directory):
    with interrupt_training(monkeypatch, at_step=2):
        lr.train("words", drawn_dataset, name="paused", settings=TINY_SETTINGS)
    settings = {"view.size": (9, 9)}
    with pytest.raises(LipreadError, match="at least 65"):
        lr.train(
            "paper-b-speaking", drawn_dataset, name="paused", overwrite=True, settings=settings
        )
    assert (home_directory / "unfinished/paused/state.pt").exists()


def test_fine_tuning_copies_frontend_and_resets_head_for_new_vocabulary(
    drawn_dataset, tiny_run, tmp_path
):
    english = lr.load_dataset("drawn-en")
    settings = TINY_SETTINGS | {"freeze_front": True}
    fine_tuned_run = lr.train("words", english, init="tiny", settings=settings)
    assert have_equal_weights(tiny_run, fine_tuned_run, prefix="frontend.")

    # With an equal class count, the shape of the output layer does not reveal the change.
    filler_words = [f"other{index}" for index in range(len(drawn_dataset.vocabulary) - 3)]
    english.vocabulary = filler_words + english.vocabulary[:3]
    english.words.loc[:, "word"] = english.vocabulary[0]
    plan = TrainingPlan("words", load_config("words", settings), english, init=tiny_run.directory)
    model = plan.build_trainer(tmp_path).model
    assert not torch.equal(model.head.output.weight, tiny_run.model.head.output.weight)

    mismatched_settings = TINY_SETTINGS | {"front.channels": [4]}
    with pytest.raises(LipreadError, match="another frontend"):
        lr.train(
            "words", drawn_dataset, name="mismatched", init="tiny", settings=mismatched_settings
        )


def test_fine_tuning_excludes_initial_training_clips_and_counts_unknown_words(tmp_path):
    directory = write_mouth_corpus(tmp_path / "takes", ["ann", "bo", "cy", "di", "ed"], takes=1)
    alignment = "5000 15000 no\n15000 25000 unheard"
    (directory / "di/take0.align").write_text(alignment, encoding="utf-8")
    options = {"cropped": True, "val": "cy"}
    first_dataset = lr.prepare("folder", directory, name="first", test="di", **options)
    second_dataset = lr.prepare("folder", directory, name="second", test="di,ann", **options)
    initial_run = lr.train(
        "words", first_dataset, settings=TINY_SETTINGS | {"front.activation": "swish"}
    )
    run = lr.train("words", second_dataset, init=initial_run.name, epochs=1)

    evaluation = run.evaluate()
    assert evaluation.predictions[["speaker", "truth"]].to_numpy().tolist() == [["di", "no"]]
    assert evaluation.excluded_clips[SEEN_IN_TRAINING] == 2
    assert evaluation.excluded_clips[OUT_OF_VOCABULARY] == 1
    assert run.model.config.front == initial_run.model.config.front
    assert run.model.config.view == initial_run.model.config.view
