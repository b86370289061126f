"""Paper B's future work (Section 8), as one change at a time to a small `words` model."""

from typing import Any

from lipread_core.experiments.experiment import Claim, Experiment, ExperimentRow

LAPTOP_OVERRIDES = {
    "view.scaled": 64,
    "view.size": (32, 40),
    "front.channels": (16, 48, 96),
    "epochs": 12,
}
SCALE_OVERRIDES: dict[str, dict[str, Any]] = {
    "quick": {
        **LAPTOP_OVERRIDES,
        "view.scaled": 40,
        "view.size": (24, 24),
        "front.channels": (16, 32),
    },
    "laptop": LAPTOP_OVERRIDES,
    "paper": {},
}
# At each scale, the face crop has at least as many pixels as the mouth crop.
FACE_SIDE_PIXELS = {"quick": 24, "laptop": 40, "paper": 48}

BASE_OVERRIDES: dict[str, Any] = {
    "augment.rotate": 0,
    "augment.time_mask": 0,
    "augment.mixup": 0,
    "backs.0": {"kind": "mstcn", "width": 128, "kernels": (3,), "dilations": (1, 2, 4)},
}
DCTCN_BACKEND = {"kind": "dctcn", "width": 64, "kernels": (3,), "groups": 1, "reduced": 96}


def _get_scale_overrides(row: ExperimentRow, scale: str) -> dict[str, Any]:
    overrides = SCALE_OVERRIDES[scale]
    if "view.crop.region" in row.overrides:
        side_pixels = FACE_SIDE_PIXELS[scale]
        return overrides | {"view.scaled": side_pixels, "view.size": (side_pixels, side_pixels)}
    return overrides


def _build_row(
    label: str, overrides: dict[str, Any], hardest_of: ExperimentRow | None = None
) -> ExperimentRow:
    return ExperimentRow((label,), "words", BASE_OVERRIDES | overrides, hardest_of=hardest_of)


BASE_ROW = _build_row("Base: mouth, boundaries, MS-TCN", {})
# By claim: the rows that should score below the base, then those that should score above it.
ABLATION_ROWS = {
    "A mouth crop beats the whole face": _build_row("Whole face", {"view.crop.region": "face"}),
    "Word boundaries help": _build_row("No word boundaries", {"boundaries": False}),
}
ADDITION_ROWS = {
    "Time masking helps": _build_row("Time masking", {"augment.time_mask": 0.2}),
    "Mixup helps": _build_row("Mixup", {"augment.mixup": 0.2}),
    "Rotation by ±15° helps": _build_row("Rotation by ±15°", {"augment.rotate": 15}),
    "DC-TCN beats MS-TCN": _build_row("DC-TCN", {"backs.0": DCTCN_BACKEND}),
    "Starting on the hardest words helps": _build_row(
        "Hardest tenth first", {"hardest_epochs": 1}, hardest_of=BASE_ROW
    ),
}

FUTURE_WORK = Experiment(
    name="b-future",
    title="Paper B, Section 8: its future work, one change at a time",
    label_columns=("Change",),
    rows=[BASE_ROW, *ABLATION_ROWS.values(), *ADDITION_ROWS.values()],
    corpora={"en": "grid"},
    get_scale_overrides=_get_scale_overrides,
    metrics=("accuracy",),
    claims=[
        *(Claim(text, [(BASE_ROW, row)]) for text, row in ABLATION_ROWS.items()),
        *(Claim(text, [(row, BASE_ROW)]) for text, row in ADDITION_ROWS.items()),
    ],
    is_published=False,
)
