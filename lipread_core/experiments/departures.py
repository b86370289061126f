"""The config of each row, and how it departs from the paper's. Importing this imports torch."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from lipread_core.checkpoints.config import Config, load_config
from lipread_core.experiments.experiment import Experiment, ExperimentRow
from lipread_core.models.heads.text import TextHeadConfig
from lipread_core.tasks import get_task
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.settings import flatten_settings


def build_row_config(
    experiment: Experiment, row: ExperimentRow, scale: str, overrides: Mapping[str, Any]
) -> Config:
    """Build the config that a row trains with.

    Args:
        experiment: The experiment that contains `row`.
        row: The row to configure.
        scale: "quick", "laptop" or "paper".
        overrides: The user's settings, as dotted keys. Keys that define `row` are ignored.

    Returns:
        The row's preset with the scale's, the row's and the user's settings, in that order.
    """
    row_keys = {*row.overrides, *row.small_scale_overrides, *row.paper_scale_overrides} - {"epochs"}
    user_overrides = {key: value for key, value in overrides.items() if key not in row_keys}
    scale_overrides = experiment.get_scale_overrides(row, scale)
    return load_config(row.preset, {**scale_overrides, **row.overrides, **user_overrides})


def summarize_settings(
    experiment: Experiment,
    rows: Sequence[ExperimentRow],
    scale: str,
    overrides: Mapping[str, Any],
    has_word_times: bool = True,
) -> dict[str, Any]:
    """Summarize the settings that took effect in an experiment.

    Args:
        experiment: The experiment.
        rows: The rows that were run.
        scale: "quick", "laptop" or "paper".
        overrides: The user's settings, as dotted keys.
        has_word_times: Whether the training split has word times.

    Returns:
        "changes", the items of `overrides` that affect at least one row, and "departures", a
        list of the differences from the same rows at paper scale and from the paper's architecture.
    """

    def get_settings(overrides: Mapping[str, Any]) -> list[dict[str, Any]]:
        settings = []
        for row in rows:
            config = build_row_config(experiment, row, scale, overrides)
            settings.append(_get_active_settings(config, row, has_word_times))
        return settings

    def has_effect(key: str) -> bool:
        other_overrides = {name: value for name, value in overrides.items() if name != key}
        try:
            return get_settings(other_overrides) != row_settings
        except LipreadError:  # The other overrides are valid only together with `key`.
            return True

    row_settings = get_settings(overrides)
    paper_configs = [build_row_config(experiment, row, "paper", {}) for row in rows]
    departures = _list_setting_departures(row_settings, paper_configs)
    if experiment.is_published:
        configs = [build_row_config(experiment, row, scale, overrides) for row in rows]
        departures = _list_architecture_departures(configs) + departures
    effective_overrides = {key: value for key, value in overrides.items() if has_effect(key)}
    return {"changes": effective_overrides, "departures": departures}


def _get_active_settings(
    config: Config, row: ExperimentRow, has_word_times: bool
) -> dict[str, Any]:
    """Flatten `config`, without the settings that its other values or the data disable."""
    settings = flatten_settings(config.model_dump(mode="json"))
    is_active = {
        "adapt": bool(row.support_languages),
        "adapt.domains": len(row.support_languages) > 1,
        "auto_steps": config.epochs == "auto",
        "boundaries": has_word_times,
        "frame_loss": has_word_times,
        "share_frames": get_task(config.task_name).reads_windows,
        "view.mean": not config.view.standardise,
        "view.std": not config.view.standardise,
        "view.marks": config.boundaries and has_word_times,
        "front.dropblock_size": bool(settings.get("front.dropblock")),
        "front.pool": settings.get("front.surgery") != "none" and not row.surgery_overrides,
        "head.ngram_weight": bool(config.ngram_order),
    }
    return {
        key: value
        for key, value in settings.items()
        if is_active.get(key, True) and is_active.get(key.split(".")[0], True)
    }


def _list_setting_departures(
    row_settings: list[dict[str, Any]], paper_configs: list[Config]
) -> list[str]:
    """Return one KEY=VALUE for each setting that differs in any row."""
    values_by_key = defaultdict(list)
    unchanged_keys = set()
    for actual, paper_config in zip(row_settings, paper_configs, strict=True):
        reference = flatten_settings(paper_config.model_dump(mode="json"))
        # A removed module has no keys in `actual`, so report its `kind` as null.
        removed = {key: None for key in reference if key.endswith(".kind") and key not in actual}
        for key, value in (actual | removed).items():
            if value == reference.get(key):
                unchanged_keys.add(key)
            elif key != "seed":
                values_by_key[key].append(_format_value(value))
    departures = []
    for key, values in values_by_key.items():
        suffix = " (some rows)" if key in unchanged_keys else ""
        departures.append(f"{key}={' or '.join(dict.fromkeys(values))}{suffix}")
    return departures


def _format_value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _list_architecture_departures(configs: list[Config]) -> list[str]:
    """Return the differences that are fixed in the selected modules' code, at every scale."""
    departures = []
    # Paper B's word model has BatchNorm (Section 4.3.1); its sentence model has none (4.4.1).
    heads = [config.head for config in configs if config.front.kind == "conv3d"]
    if any(isinstance(head, TextHeadConfig) and head.reads == "sentence" for head in heads):
        departures.append("BatchNorm in the 3D front end")
    modules: list[Any] = []
    for config in configs:
        modules += [*config.backs, getattr(config.head, "decoder", None)]
    if any(module and module.kind == "transformer" for module in modules):
        departures.append("a pre-norm Transformer")
    return departures
