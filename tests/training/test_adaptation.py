"""Paper A's cross-lingual adaptation (Section III-C)."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import lipread_core as lr
from conftest import TINY_SETTINGS
from lipread_core.checkpoints.config import load_config
from lipread_core.corpora.drawn import open_clip, read_drawn
from lipread_core.data.preparation import prepare_dataset
from lipread_core.data.preprocessing import View
from lipread_core.data.sampling import sample_clips
from lipread_core.data.support import MatchedTrackCache, SupportSampler
from lipread_core.models.adversary import AdaptConfig, reverse_gradient
from lipread_core.training.objective import Objective
from lipread_core.training.plan import TrainingPlan


def test_gradient_reversal_scales_only_the_gradient():
    x = torch.randn(4, requires_grad=True)
    y = reverse_gradient(x, 0.3)
    y.backward(torch.arange(4.0))
    assert torch.equal(y, x)
    assert torch.allclose(x.grad, -0.3 * torch.arange(4.0))


def test_lambda_ramps_up_to_strength():
    values = [AdaptConfig(strength=2).compute_lambda(progress) for progress in (0, 0.1, 1)]
    assert values == pytest.approx([0, 0.9242, 2], abs=1e-3)


def test_frontend_gradient_matches_equation_5(drawn_dataset, tmp_path):
    config = load_config("words", TINY_SETTINGS | {"dropout": 0, "adapt.width": 4})
    plan = TrainingPlan("words", config, drawn_dataset, [lr.load_dataset("drawn-en")])
    trainer = plan.build_trainer(tmp_path)
    (micro_batch,) = next(trainer.loader.iter_steps(0))
    raw_frames, dataset_indices = micro_batch.support
    batch = micro_batch.batch.preprocess(config.view, "cpu")
    support_frames = (
        replace(micro_batch.batch, frames=raw_frames).preprocess(config.view, "cpu").frames
    )

    model = trainer.model.cpu()
    objective = Objective(model, config, 1)
    weight = model.frontend.stem.conv.weight
    losses = objective(batch, (support_frames, dataset_indices), 0.1)
    (actual,) = torch.autograd.grad(sum(losses.values()), weight)

    # The equation as written, with no gradient reversal.
    features = model.encode_frames(torch.cat([batch.frames, support_frames]))
    clip_count = len(support_frames)
    discriminator = objective.discriminator
    logits = discriminator.output(discriminator.layers(features).mean(dim=1))
    language_loss = F.cross_entropy(logits, torch.tensor([0] * clip_count + [1] * clip_count))
    word_loss = model.compute_loss(features[:clip_count], batch)
    loss = word_loss - config.adapt.compute_lambda(0.1) * language_loss
    (expected,) = torch.autograd.grad(loss, weight)
    assert torch.allclose(actual, expected, atol=1e-4)


def test_support_labels_are_never_read(drawn_dataset):
    clips = sample_clips(list(read_drawn("en")), 20)
    unlabelled_clips = [replace(clip, text="", word_times="") for clip in clips]
    prepare_dataset("unlabelled", "drawn", unlabelled_clips, opener=open_clip)
    first, second = (
        lr.train(
            "words", drawn_dataset, name=f"with-{support}", support=support, settings=TINY_SETTINGS
        )
        for support in ("drawn-en", "unlabelled")
    )
    assert first.predictions.equals(second.predictions)
    assert "language_loss" in first.history


def test_support_is_balanced_over_datasets_and_speakers(drawn_dataset):
    datasets = [lr.load_dataset("drawn-en"), lr.load_dataset("drawn-de")]
    sources = [MatchedTrackCache(dataset, View(), drawn_dataset, 1) for dataset in datasets]
    speakers = datasets[0].get_split("train")["speaker"]
    segments = SupportSampler(sources, drawn_dataset, speakers.nunique(), seed=0).segments
    source_indices = [source_index for source_index, *_ in segments]
    assert np.bincount(source_indices).tolist() == [speakers.nunique()] * 2
    english_rows = [row for source_index, row, *_ in segments if source_index == 0]
    assert set(speakers[english_rows]) == set(speakers)


def test_support_matches_framing_of_cropped_target(drawn_dataset):
    target = lr.load_dataset("drawn-de")
    target.clips[["height", "width"]] = 50, 100
    frame = MatchedTrackCache(drawn_dataset, View(), target, 1).read(0)[0]
    assert np.array_equal(frame[24:72], drawn_dataset.read_track(0)[0, 24:72])
    assert (frame[:24] == frame[24]).all()


def test_adaptation_hides_planted_difference_from_new_probe(drawn_dataset):
    def open_clip_with_moustache(clip):
        video = open_clip(clip)
        video.frames[:, 140:146] //= 3
        return video

    clips = [replace(clip, language="xx") for clip in sample_clips(list(read_drawn("ro")), 60)]
    support = prepare_dataset("planted", "drawn", clips, opener=open_clip_with_moustache)
    settings = TINY_SETTINGS | {
        "front.channels": (4, 4),
        "backs": [],
        "augment": {},
        "adapt.width": 16,
    }
    settings |= {"view.window": 7, "view.remove_still": 0, "share_frames": False, "frame_loss": 0}
    # With momentum, the frontend and the discriminator oscillate and do not converge.
    settings |= {"optimiser": "adam", "betas": (0, 0.99), "weight_decay": 0, "batch_size": 16}
    settings |= {"epochs": 50, "validate_every": 50}

    accuracies = {0: [], 1: []}  # By adapt.strength.
    for strength, seed in itertools.product(accuracies, range(2)):
        changes = settings | {"adapt.strength": strength, "seed": seed}
        run = lr.train(
            "words",
            drawn_dataset,
            name="adapted",
            support="planted",
            overwrite=True,
            settings=changes,
        )
        embeddings = run.inside(drawn_dataset, [support], "train")
        accuracies[strength].append(embeddings.compute_probe_accuracy("front end", "language")[0])
    assert np.mean(accuracies[1]) < np.mean(accuracies[0]) - 0.1
