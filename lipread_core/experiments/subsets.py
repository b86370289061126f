"""Detect experiments that ran on part of a corpus, and label their scale accordingly."""

from collections.abc import Mapping
from typing import Any

from lipread_core.corpora.sources import read_corpus_info
from lipread_core.experiments.experiment import Experiment
from lipread_core.tasks.base import Task
from lipread_core.utils.errors import LipreadError

# Complete copies lose some clips to decoding errors, and some published sizes are approximate.
MIN_COMPLETE_FRACTION = 0.95


def describe_subsets(
    experiment: Experiment,
    datasets: Mapping[str, Mapping[str, Any]],
    test_clip_count: int | None = None,
) -> dict[str, str]:
    """Describe each dataset that has fewer clips than the experiment requires.

    Args:
        experiment: The experiment.
        datasets: A dataset description by language, the target first, as in the metadata of
            `ExperimentResults`.
        test_clip_count: The target's test clips. Used if its description has no "clip_count".

    Returns:
        One sentence for each subset, by language. Empty if every dataset is complete.
    """
    target_language, *support_languages = datasets
    target_size = _describe_target_size(datasets[target_language], experiment.task, test_clip_count)
    sizes = {target_language: target_size}
    for language in support_languages:
        # The paper itself samples its support corpora, so only a smaller sample is a subset.
        clip_count = datasets[language].get("clip_count")
        sizes[language] = _describe_shortfall(clip_count, experiment.support_clip_count, "clips")
    return {
        language: f"{datasets[language]['name']} is a subset: {size}."
        for language, size in sizes.items()
        if size
    }


def format_scale(scale: str, is_subset: bool) -> str:
    """Format the scale for a title or a note.

    Args:
        scale: "quick", "laptop" or "paper".
        is_subset: Whether any dataset is a subset.

    Returns:
        A label such as "laptop scale". It is "paper scale" only with complete datasets.
    """
    return "full-size networks on a subset" if scale == "paper" and is_subset else f"{scale} scale"


def _get_published_size(corpus: str) -> dict[str, int]:
    try:
        return read_corpus_info(corpus).get("sizes", {}).get(corpus, {})
    except LipreadError:  # A user-defined reader has no manifest, and may not be registered.
        return {}


def _describe_target_size(
    dataset: Mapping[str, Any], task: Task, test_clip_count: int | None
) -> str:
    published_size = _get_published_size(dataset["corpus"])
    if "clip_count" not in dataset:
        return _describe_shortfall(test_clip_count, published_size.get("test_clips"), "test clips")
    clip_count, limit = dataset["clip_count"], dataset["limit"]
    if shortfall := _describe_shortfall(clip_count, published_size.get("clips"), "clips"):
        return shortfall
    # `words` alone keeps every clip, but the word task uses only those of its classes.
    class_count = dataset["class_count"] if task.reads_windows else None
    if shortfall := _describe_shortfall(class_count, published_size.get("classes"), "word classes"):
        return shortfall
    # A limit above the size of the source removes no clips.
    is_limited = limit and clip_count + dataset["dropped"] >= MIN_COMPLETE_FRACTION * limit
    if is_limited and limit < published_size.get("clips", float("inf")):
        return f"{clip_count:,} clips, prepared with `limit={limit}`"
    return ""


def _describe_shortfall(count: int | None, expected_count: int | None, unit: str) -> str:
    if count and expected_count and count < MIN_COMPLETE_FRACTION * expected_count:
        return f"{count:,} of {expected_count:,} {unit}"
    return ""
