"""The presets, at their full size."""

import numpy as np
import pytest
import torch

from lipread_core.checkpoints.config import load_config
from lipread_core.checkpoints.lookup import list_preset_names
from lipread_core.data.batches import collate_examples
from lipread_core.data.examples import Example, Word
from lipread_core.inference.batch_prediction import decode_batch
from lipread_core.models.model import Model
from lipread_core.tasks import get_task
from lipread_core.training.plan import TrainingPlan

PAPER_A_PRESETS = ["paper-a-bigru", "paper-a-mstcn"]
PAPER_B_PRESETS = [name for name in list_preset_names() if name.startswith("paper-b")]
UNPRETRAINED_PRESETS = [n for n in list_preset_names() if not n.endswith(("gpt2", "resnet"))]
GPT2_DECODER = {"kind": "gpt2", "pretrained": "distilbert/distilgpt2"}


@pytest.mark.parametrize("preset", PAPER_A_PRESETS)
def test_paper_a_preset_has_published_settings(preset):
    config = load_config(preset)
    assert (config.optimiser, config.learning_rate, config.weight_decay) == ("adam", 3e-4, 1e-4)
    assert (config.epochs, config.dropout, config.head.inhibition) == (80, 0.12, True)


@pytest.mark.parametrize("preset", PAPER_A_PRESETS)
def test_paper_a_preset_overfits_real_batch(grid_dataset, tmp_path, preset):
    config = load_config(preset, {"overfit": 3, "augment.mixup": 0, "augment.flip": False})
    trainer = TrainingPlan(preset, config, grid_dataset).build_trainer(tmp_path)
    assert len({example.row for example in trainer.loader.examples}) == 3
    for _ in range(16):
        trainer.step(next(trainer.loader.iter_steps(0)))
    batch = collate_examples(trainer.loader.examples, trainer.loader.tracks, config.view)
    with torch.no_grad():
        logits = trainer.model(trainer.model.preprocess(batch))
    predicted_words = [trainer.model.vocabulary.words[index] for index in logits.argmax(dim=1)]
    assert len(set(batch.texts)) == 3
    assert predicted_words == batch.texts


@pytest.mark.parametrize("preset", PAPER_B_PRESETS)
def test_paper_b_preset_takes_step(drawn_dataset, tmp_path, request, preset):
    if "sentences" in preset:
        request.getfixturevalue("model_hub")
    changes = {"overfit": 1, "warmup": 0}
    if "gpt2" in preset:
        changes["head.decoder"] = GPT2_DECODER
    trainer = TrainingPlan(preset, load_config(preset, changes), drawn_dataset).build_trainer(
        tmp_path
    )
    weight = next(trainer.model.frontend.parameters())
    initial_weight = weight.clone()
    trainer.step(next(trainer.loader.iter_steps(0)))
    assert not torch.equal(weight, initial_weight)
    assert weight.isfinite().all()


@pytest.mark.parametrize("preset", UNPRETRAINED_PRESETS)
def test_folded_model_decodes_padded_batch(drawn_dataset, monkeypatch, preset):
    monkeypatch.setattr(Model, "is_compact", False)  # Large models decode through a folded copy.
    config = load_config(preset, {"head.tokens": "words"} if "sentences" in preset else {})
    plan = TrainingPlan(preset, config, drawn_dataset)
    model = plan.build_model().move_to(plan.device_config).eval()

    view = config.view
    shape = 6, view.scaled, view.scaled, view.channel_count
    track = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    targets = (Word("a", 2, 4),) if get_task(config.task_name).reads_windows else ()
    examples = [Example(0, 6, targets), Example(0, 4, targets)]
    batch = collate_examples(examples, lambda _, start, stop: track[start:stop], view)
    results = decode_batch(model, batch)
    assert len(results) == 2
    assert all(0 <= result.confidence <= 1 for result in results)
