"""The rows of Paper A's tables and figures, and the claims that its text makes about them."""

from itertools import product
from typing import Any

from lipread_core.experiments.experiment import Claim, Experiment, ExperimentRow

CORPORA = {"ro": "lrro", "en": "lrw", "de": "glips"}
SUPPORT_CLIP_COUNT = 848 + 120 + 121  # The train, validation and test clips of Section IV-A.
BACKEND_LABELS = {"mstcn": "MS-TCN", "bigru": "BiGRU"}
MODELS = list(product(BACKEND_LABELS, (False, True)))  # (backend, inhibition)
ENGLISH = ("en",)
GERMAN = ("de",)
BOTH_LANGUAGES = ("en", "de")
SUPPORT_SETS = [ENGLISH, GERMAN, BOTH_LANGUAGES]

# A small network that trains for few epochs needs a higher learning rate, and normalization that
# removes the speaker's static appearance.
COMPACT_OVERRIDES = {
    "learning_rate": 2e-3,
    "warmup": 0.1,
    "batch_size": 16,
    "view.standardise": True,
    "view.remove_still": 1,
    "front.blocks": 1,
}
SCALE_OVERRIDES: dict[str, dict[str, Any]] = {
    "quick": {
        **COMPACT_OVERRIDES,
        "epochs": 12,
        "validate_every": 4,
        "learning_rate": 5e-3,
        "view.scaled": 32,
        "view.size": (16, 24),
        "front.stem": (3, 5),
        "front.channels": (16, 32),
        "adapt.width": 16,
    },
    "laptop": {
        **COMPACT_OVERRIDES,
        "epochs": 30,
        "validate_every": 2,
        "view.scaled": 64,
        "view.size": (24, 40),
        "front.stem": (5, 5),
        "front.channels": (16, 48, 96),
        "adapt.width": 48,
    },
}
BACKEND_SCALE_OVERRIDES: dict[tuple[str, str], dict[str, Any]] = {
    ("paper-a-mstcn", "quick"): {"backs.0.width": 16, "backs.0.dilations": (1, 2)},
    ("paper-a-bigru", "quick"): {"backs.0.width": 48, "backs.0.layers": 1},
    ("paper-a-mstcn", "laptop"): {"backs.0.width": 32},
    ("paper-a-bigru", "laptop"): {"backs.0.width": 64},
}


def _get_scale_overrides(row: ExperimentRow, scale: str) -> dict[str, Any]:
    return SCALE_OVERRIDES.get(scale, {}) | BACKEND_SCALE_OVERRIDES.get((row.preset, scale), {})


def _format_model_label(backend: str, inhibition: bool) -> str:
    label = f"ResNet & {BACKEND_LABELS[backend]}"
    return f"{label} & LI" if inhibition else label


# Table I


def _build_baseline_row(backend: str, inhibition: bool, dropblock: bool = True) -> ExperimentRow:
    overrides: dict[str, Any] = {"head.inhibition": inhibition}
    if not dropblock:
        overrides["front.dropblock"] = 0
    labels = (_format_model_label(backend, inhibition), "Yes" if dropblock else "No")
    return ExperimentRow(labels, f"paper-a-{backend}", overrides)


def _list_baseline_rows() -> list[ExperimentRow]:
    rows = []
    for backend in BACKEND_LABELS:
        rows.append(_build_baseline_row(backend, inhibition=True))
        rows.append(_build_baseline_row(backend, inhibition=False))
        rows.append(_build_baseline_row(backend, inhibition=False, dropblock=False))
    return rows


def _list_baseline_claims() -> list[Claim]:
    inhibition_pairs = []
    dropblock_pairs = []
    for backend in BACKEND_LABELS:
        dropblock_row = _build_baseline_row(backend, inhibition=False)
        plain_row = _build_baseline_row(backend, inhibition=False, dropblock=False)
        inhibition_pairs.append((_build_baseline_row(backend, inhibition=True), dropblock_row))
        dropblock_pairs.append((dropblock_row, plain_row))

    backend_pairs = []
    for dropblock in True, False:
        mstcn_row = _build_baseline_row("mstcn", inhibition=False, dropblock=dropblock)
        bigru_row = _build_baseline_row("bigru", inhibition=False, dropblock=dropblock)
        backend_pairs.append((mstcn_row, bigru_row))

    best_row = _build_baseline_row("bigru", inhibition=True)
    best_row_pairs = [(best_row, row) for row in _list_baseline_rows() if row != best_row]
    return [
        Claim("Lateral inhibition helps", inhibition_pairs),
        Claim("DropBlock helps", dropblock_pairs),
        Claim("Without inhibition, MS-TCN beats BiGRU", backend_pairs),
        Claim("Without inhibition, MS-TCN beats BiGRU in top-5", backend_pairs, metric="top5"),
        Claim(
            "BiGRU with inhibition and DropBlock is the best model",
            best_row_pairs,
            requires_every_pair=True,
        ),
    ]


TABLE_1 = Experiment(
    name="a1",
    title="Paper A, Table I: baselines, DropBlock and lateral inhibition",
    label_columns=("Model", "DropBlock"),
    rows=_list_baseline_rows(),
    corpora=CORPORA,
    get_scale_overrides=_get_scale_overrides,
    metrics=("accuracy", "top5", "precision", "recall", "f1"),
    claims=_list_baseline_claims(),
    support_clip_count=SUPPORT_CLIP_COUNT,
)


# Table II


def build_adaptation_row(
    backend: str, inhibition: bool, languages: tuple[str, ...] = (), is_control: bool = False
) -> ExperimentRow:
    """Build a row of Table II.

    Args:
        backend: "mstcn" or "bigru".
        inhibition: Whether the head has lateral inhibition.
        languages: The support languages. With none, there is no adaptation.
        is_control: Set the adversary's strength λ to 0, so that the support clips affect only the
            BatchNorm statistics.

    Returns:
        The row.
    """
    language_label = " & ".join(["ro", *languages])
    overrides: dict[str, Any] = {"head.inhibition": inhibition}
    if is_control:
        language_label += " (λ = 0)"
        overrides["adapt.strength"] = 0
    labels = (_format_model_label(backend, inhibition), language_label)
    return ExperimentRow(labels, f"paper-a-{backend}", overrides, support_languages=languages)


def _list_adaptation_rows() -> list[ExperimentRow]:
    rows = []
    for languages in [(), *SUPPORT_SETS]:
        rows += [build_adaptation_row(*model, languages) for model in MODELS]
    control_rows = [build_adaptation_row(*model, ENGLISH, is_control=True) for model in MODELS]
    return rows + control_rows


def _pair_by_inhibition(
    backend: str, is_better_with: bool
) -> list[tuple[ExperimentRow, ExperimentRow]]:
    """Pair the rows of `backend` with and without inhibition, for each set of support languages."""
    pairs = []
    for languages in SUPPORT_SETS:
        better_row = build_adaptation_row(backend, is_better_with, languages)
        worse_row = build_adaptation_row(backend, not is_better_with, languages)
        pairs.append((better_row, worse_row))
    return pairs


def _pair_by_support(
    models: list[tuple[str, bool]],
    better_sets: list[tuple[str, ...]],
    worse_sets: list[tuple[str, ...]],
) -> list[tuple[ExperimentRow, ExperimentRow]]:
    """Pair each model's rows for every better and every worse set of support languages."""
    return [
        (build_adaptation_row(*model, better), build_adaptation_row(*model, worse))
        for model, better, worse in product(models, better_sets, worse_sets)
    ]


def _list_adaptation_claims() -> list[Claim]:
    control_pairs = []
    for model in MODELS:
        control_row = build_adaptation_row(*model, ENGLISH, is_control=True)
        control_pairs.append((build_adaptation_row(*model, ENGLISH), control_row))
    mstcn_models = [("mstcn", False), ("mstcn", True)]
    bigru_models = [("bigru", False), ("bigru", True)]
    return [
        Claim("Adaptation helps", _pair_by_support(MODELS, SUPPORT_SETS, [()])),
        Claim(
            "The adversary does it, not BatchNorm seeing more clips (λ = 0 control)", control_pairs
        ),
        Claim(
            "With adaptation, inhibition helps BiGRU",
            _pair_by_inhibition("bigru", is_better_with=True),
        ),
        Claim(
            "With adaptation, MS-TCN is better without inhibition",
            _pair_by_inhibition("mstcn", is_better_with=False),
        ),
        Claim(
            "German suits MS-TCN better than English",
            _pair_by_support(mstcn_models, [GERMAN], [ENGLISH]),
        ),
        Claim(
            "English suits BiGRU better than German",
            _pair_by_support(bigru_models, [ENGLISH], [GERMAN]),
        ),
        Claim(
            "A second support language raises top-5",
            _pair_by_support(MODELS, [BOTH_LANGUAGES], [ENGLISH, GERMAN]),
            metric="top5",
        ),
    ]


TABLE_2 = Experiment(
    name="a2",
    title="Paper A, Table II: cross-lingual domain adaptation",
    label_columns=("Model", "Languages"),
    rows=_list_adaptation_rows(),
    corpora=CORPORA,
    get_scale_overrides=_get_scale_overrides,
    metrics=("accuracy", "top5"),
    claims=_list_adaptation_claims(),
    support_clip_count=SUPPORT_CLIP_COUNT,
)

EXPERIMENTS = (TABLE_1, TABLE_2)

# Figs. 3 and 4 show runs of Table II.
FIGURE_3_ROWS = [
    build_adaptation_row("bigru", inhibition=True),
    build_adaptation_row("bigru", inhibition=True, languages=ENGLISH),
    build_adaptation_row("mstcn", inhibition=True, languages=GERMAN),
    build_adaptation_row("bigru", inhibition=True, languages=BOTH_LANGUAGES),
]
FIGURE_3_WORD = "inseamna"
FIGURE_4_ROW = build_adaptation_row("mstcn", inhibition=False, languages=BOTH_LANGUAGES)
