"""Compare named variants of a preset on the validation split, over several seeds."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from lipread_core.checkpoints.config import load_config
from lipread_core.data.dataset import Dataset
from lipread_core.experiments.sweep import SweepOptions, train_plans
from lipread_core.metrics.statistics import estimate_mean
from lipread_core.tasks import get_task
from lipread_core.training.plan import TrainingPlan
from lipread_core.utils.errors import LipreadError


def compare_variants(
    preset: str,
    dataset: Dataset,
    variants: Mapping[str, Mapping[str, Any]],
    seed_count: int,
    options: SweepOptions,
) -> pd.DataFrame:
    """Train every seed of each variant, and compare each variant with the first.

    Args:
        preset: The name of the preset that the variants override.
        dataset: The labelled data.
        variants: For each name, its overrides as dotted keys.
        seed_count: The number of runs of each variant.
        options: Where to train, and whether finished runs are reused.

    Returns:
        A row per variant: the mean of the primary validation metric, its `sd` over seeds, and the
        names of the `runs`. Each variant after the first also has its `difference` from the
        first, the 95% interval from `low` to `high`, and `p`.

    Raises:
        LipreadError: If there is nothing to train, or the variants have different examples.
    """
    configs = []
    for overrides in variants.values():
        configs += [load_config(preset, {**overrides, "seed": seed}) for seed in range(seed_count)]
    if not configs:
        raise LipreadError(
            f"A sweep needs a seed and a variant, but `seeds` is {seed_count} and `variants` has "
            f"{len(variants)} entries: give at least one of each."
        )
    if len({(config.task_name, config.view.longest) for config in configs}) > 1:
        raise LipreadError(
            "The variants would be scored on different examples: give variants of one task and "
            "view.longest."
        )
    runs = train_plans([options.apply(TrainingPlan(preset, config, dataset)) for config in configs])

    task = get_task(configs[0].task_name)
    reference_scores = None
    records = []
    for first_index in range(0, len(runs), seed_count):
        variant_runs = runs[first_index : first_index + seed_count]
        predictions = [run.predictions.query("split == 'val'") for run in variant_runs]
        scores = task.linearize_scores(predictions, task.primary_metric)  # (seeds, clips)
        seed_means = pd.Series(scores.mean(axis=1))
        record = {f"val_{task.primary_metric}": scores.mean(), "sd": seed_means.std()}
        if reference_scores is None:
            reference_scores = scores
        else:
            estimate = estimate_mean(scores, reference_scores)
            record.update(
                difference=estimate.value, low=estimate.low, high=estimate.high, p=estimate.p
            )
        record["runs"] = [run.name for run in variant_runs]
        records.append(record)
    table = pd.DataFrame(records, pd.Index(variants, name="variant"))
    return table[[*table.columns.drop("runs"), "runs"]]
