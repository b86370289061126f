"""The rows of Paper B's tables and figures, and the claims that its text makes about them."""

from typing import Any

from lipread_core.checkpoints.lookup import read_preset
from lipread_core.experiments.experiment import Claim, Experiment, ExperimentRow
from lipread_core.utils.settings import flatten_settings

PAPER_SPEAKING_LEARNING_RATE = 5e-5
SMALL_SCALE_LEARNING_RATE = 3e-3

# Small models read greyscale mouth crops. In a face crop this small, the lips are a few pixels.
SMALL_OVERRIDES = {
    "view.crop": {},
    "view.remove_still": 0.8,
    "batch_size": 8,
    "betas": (0.9, 0.999),
    "warmup": 0.1,
    "learning_rate": SMALL_SCALE_LEARNING_RATE,
}
SPEAKING_OVERRIDES = SMALL_OVERRIDES | {"view.scaled": 66, "view.size": (66, 66), "front.width": 4}
WORD_OVERRIDES = SMALL_OVERRIDES | {
    "view.scaled": 64,
    "view.size": (32, 40),
    "front.stem": (3, 5),
    "front.channels": (16, 32, 64),
    "front.blocks": 1,
    "backs.0": {"kind": "bilstm", "width": 64, "layers": 1},
    "boundaries": True,  # In sentences as dense as GRID's, one window contains several classes.
    "frame_loss": 1,
    "optimiser": "muon",
    "learning_rate": 6e-3,
    "share_frames": True,
    "validate_every": 2,
}
SENTENCE_OVERRIDES = flatten_settings(read_preset("paper-b-sentences-compact"), flatten_lists=False)
del SENTENCE_OVERRIDES["description"], SENTENCE_OVERRIDES["extends"]
SMALL_OVERRIDES_BY_PRESET: dict[str, dict[str, Any]] = {
    "paper-b-speaking": SPEAKING_OVERRIDES | {"epochs": 4},
    "paper-b-speaking-words": SPEAKING_OVERRIDES | {"epochs": 6, "head.hidden": 64},
    "paper-b-word": WORD_OVERRIDES | {"epochs": 12},
    "paper-b-word-ctc": WORD_OVERRIDES | {"epochs": 12},
    "paper-b-sentences": SENTENCE_OVERRIDES,
}


def _get_scale_overrides(row: ExperimentRow, scale: str) -> dict[str, Any]:
    if scale == "paper":
        return dict(row.paper_scale_overrides)
    # The drawn corpus is so small that the laptop settings are fast enough for the quick scale.
    overrides = dict(SMALL_OVERRIDES_BY_PRESET[row.preset])
    if scale == "quick" and row.preset == "paper-b-sentences":
        overrides["epochs"] = 12
    return overrides | dict(row.small_scale_overrides)


# Speaking detection

SPEAKING_ROW = ExperimentRow(("Base", "None"), "paper-b-speaking")


def _build_surgery_row(label: str, pooling: str, pool_size: tuple[int, int, int]) -> ExperimentRow:
    """Return a row that replaces three layers of the trained model by pooling over (T, H, W)."""
    pooling_kind = "avg" if pooling == "Average" else "max"
    return ExperimentRow(
        (label, pooling),
        SPEAKING_ROW.preset,
        init_row=SPEAKING_ROW,
        surgery_overrides={"front.surgery": pooling_kind, "front.pool": pool_size},
    )


TEMPORAL_FIXED_ROW = _build_surgery_row("Temporal fixed", "Average", (1, 2, 2))
RESOLUTION_FIXED_ROW = _build_surgery_row("Resolution fixed", "Average", (2, 1, 1))
SURGERY_ROWS = [
    _build_surgery_row("All dimensions", "Average", (2, 2, 2)),
    TEMPORAL_FIXED_ROW,
    RESOLUTION_FIXED_ROW,
    _build_surgery_row("All dimensions", "Max", (2, 2, 2)),
    _build_surgery_row("Resolution fixed", "Max", (2, 1, 1)),
]
TABLE_1 = Experiment(
    name="b1",
    title="Paper B, Table 1: the speaking model with three layers removed",
    label_columns=("Model", "Pooling"),
    rows=[SPEAKING_ROW, *SURGERY_ROWS],
    corpora={"en": "lrs2-speaking"},
    get_scale_overrides=_get_scale_overrides,
    metrics=("accuracy",),
    claims=[
        Claim("Removing the layers costs accuracy", [(SPEAKING_ROW, row) for row in SURGERY_ROWS]),
        Claim("Resolution matters more than time", [(RESOLUTION_FIXED_ROW, TEMPORAL_FIXED_ROW)]),
    ],
    task_name="speaking",
)

LEARNING_RATE_SEARCH = Experiment(
    name="b-rates",
    title="Paper B, Section 5.1: one epoch of the speaking model at each learning rate",
    label_columns=("Rate",),
    rows=[
        ExperimentRow((f"{rate:g}",), SPEAKING_ROW.preset, {"learning_rate": rate, "epochs": 1})
        for rate in (5e-6, 5e-5, 5e-4, 5e-3, 5e-2)
    ],
    corpora={"en": "lrs2-speaking"},
    get_scale_overrides=_get_scale_overrides,
    task_name="speaking",
    reported_result="The paper chose 5e-5 and gives no figures for the others.",
)


# Word classification

WORD_PRESETS_BY_LOSS = {"CTC": "paper-b-word-ctc", "Cross-entropy": "paper-b-word"}


def _build_conv3d_row(loss: str) -> ExperimentRow:
    """Return the word model's row with only the 3D convolution as its frontend."""
    paper_frontend = {"kind": "conv3d", "channels": (64,), "cells": 6}
    small_frontend = paper_frontend | {"stem": (3, 5), "channels": (16,), "cells": 4}
    return ExperimentRow(
        (loss, "3D convolution"),
        WORD_PRESETS_BY_LOSS[loss],
        paper_scale_overrides={"front": paper_frontend},
        small_scale_overrides={"front": small_frontend},
    )


RESNET_ROWS = {
    loss: ExperimentRow((loss, "3D convolution & ResNet"), preset)
    for loss, preset in WORD_PRESETS_BY_LOSS.items()
}
CONV3D_ROWS = {loss: _build_conv3d_row(loss) for loss in WORD_PRESETS_BY_LOSS}
TABLE_2 = Experiment(
    name="b2",
    title="Paper B, Table 2: CTC against cross-entropy",
    label_columns=("Loss", "Front end"),
    rows=[*RESNET_ROWS.values(), *CONV3D_ROWS.values()],
    corpora={"en": "lrw"},
    get_scale_overrides=_get_scale_overrides,
    metrics=("accuracy",),
    claims=[
        Claim("Cross-entropy beats CTC", [(RESNET_ROWS["Cross-entropy"], RESNET_ROWS["CTC"])]),
        Claim("The ResNet helps", [(row, CONV3D_ROWS[loss]) for loss, row in RESNET_ROWS.items()]),
    ],
)

OVERFIT_OVERRIDES = {"overfit": 102, "epochs": 60, "validate_every": 5, "augment.flip": False}
FIGURE_3 = Experiment(
    name="b-fig3",
    title="Paper B, Fig. 3: the word model overfits 102 clips",
    label_columns=("Loss",),
    rows=[
        ExperimentRow((loss,), preset, OVERFIT_OVERRIDES)
        for loss, preset in WORD_PRESETS_BY_LOSS.items()
    ],
    corpora={"en": "lrw"},
    get_scale_overrides=_get_scale_overrides,
    reported_result="The paper reached a loss of 0.0092 and 92% on its training clips.",
)


# A word on every frame


def _build_frame_words_row(
    label: str, rate_factor: float, init_row: ExperimentRow = SPEAKING_ROW, **overrides: Any
) -> ExperimentRow:
    """Return a row whose learning rate is `rate_factor` times the default of its scale."""
    return ExperimentRow(
        (label,),
        "paper-b-speaking-words",
        overrides,
        init_row=init_row,
        paper_scale_overrides={"learning_rate": PAPER_SPEAKING_LEARNING_RATE * rate_factor},
        small_scale_overrides={"learning_rate": SMALL_SCALE_LEARNING_RATE * rate_factor},
    )


DEFAULT_RATE_ROW = _build_frame_words_row("usual rate", 1)
FIGURES_4_5 = Experiment(
    name="b-fig4",
    title="Paper B, Figs. 4 and 5: a word on every frame, from the speaking network",
    label_columns=("Run",),
    rows=[
        _build_frame_words_row("ten times the rate", 10),
        DEFAULT_RATE_ROW,
        _build_frame_words_row("restarted at a fifth", 0.2, DEFAULT_RATE_ROW, epochs=6),
        _build_frame_words_row("frozen backbone", 1, freeze_front=True),
        _build_frame_words_row("ten videos", 1, overfit=10, epochs=200, validate_every=10),
    ],
    corpora={"en": "lrs2-speaking"},
    get_scale_overrides=_get_scale_overrides,
    task_name="frame-words",
    reported_result="Every run of the paper stalled near 1%; ten videos were learned perfectly.",
)


# Sentences

FIGURES_6_8 = Experiment(
    name="b-fig6",
    title="Paper B, Figs. 6 to 8: does the sentence model collapse?",
    label_columns=("Run",),
    rows=[
        ExperimentRow(
            ("attention loss alone",), "paper-b-sentences", {"head.ctc": 0, "frame_loss": 0}
        ),
        ExperimentRow(
            ("with CTC and frame aids",), "paper-b-sentences", {"head.ctc": 0.3, "frame_loss": 1}
        ),
    ],
    corpora={"en": "lrs2"},
    get_scale_overrides=_get_scale_overrides,
    task_name="sentences",
    reported_result="The paper's loss fell while its output collapsed to 'the' and [SEP].",
)

EXPERIMENTS = (TABLE_1, LEARNING_RATE_SEARCH, TABLE_2, FIGURE_3, FIGURES_4_5, FIGURES_6_8)
