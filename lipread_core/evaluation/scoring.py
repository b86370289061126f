"""Evaluate a run, from its stored predictions or by running its model."""

from typing import TYPE_CHECKING

from lipread_core.checkpoints.run_directory import RunDirectory
from lipread_core.checkpoints.training_data import find_changed_namesake
from lipread_core.data.dataset import Dataset
from lipread_core.evaluation.evaluation import Evaluation
from lipread_core.tasks.base import SEEN_IN_TRAINING
from lipread_core.tasks.words import OUT_OF_VOCABULARY
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.locks import register_reader

if TYPE_CHECKING:
    from lipread_core.models.model import Model

DROPPED_IN_PREPARATION = "Clips of any split that could not be prepared"


def load_stored_evaluation(run: RunDirectory, split: str) -> Evaluation:
    """Return the evaluation that a trained `run` stored for `split`, "val" or "test"."""
    description = run.metadata.dataset
    assert description is not None
    predictions = run.predictions[run.predictions["split"] == split].reset_index(drop=True)
    if predictions.empty:
        raise LipreadError(f"{description.name!r} has no {split} examples: choose another `split`.")
    excluded_clips = run.metadata.excluded_clips.get(split, {})
    excluded_clips = excluded_clips | {DROPPED_IN_PREPARATION: description.dropped}
    remarks = []
    # Drawn pixels differ slightly between processors, so their fingerprints do too.
    if not description.is_drawn and find_changed_namesake(run):
        remarks.append(
            f"These are the stored predictions. The {description.name!r} prepared here is a "
            "different dataset."
        )
    baseline = run.task.describe_baseline(run.metadata.baseline_predictions)
    return Evaluation(
        run.name,
        run.task,
        description,
        split,
        predictions,
        baseline,
        excluded_clips,
        tuple(remarks),
    )


def evaluate_model(run: RunDirectory, model: "Model", dataset: Dataset, split: str) -> Evaluation:
    """Score a model on the clips of a split that it was not trained on.

    Args:
        run: The model's run, which records its training clips and its baseline.
        model: The model, in evaluation mode.
        dataset: The data to score.
        split: "train", "val", "test" or "all". Only "val" and "test" leave out training clips.

    Returns:
        The evaluation, with a count of the excluded examples.
    """
    # These import torch.
    from lipread_core.data.track_cache import TrackCache
    from lipread_core.inference.batch_prediction import predict_examples
    from lipread_core.inference.prediction import describe_estimated_boundaries

    task, view = run.task, model.config.view
    examples, excluded_clips = task.select_scorable_examples(
        dataset, split, view.longest, run.words, run.training_record
    )
    if not examples:
        raise LipreadError(_describe_empty_split(run, dataset, split, excluded_clips))
    excluded_clips[DROPPED_IN_PREPARATION] = len(dataset.dropped)
    dataset.check_free_space({example.row for example in examples}, view.crop)
    with register_reader(dataset.path):
        predictions = predict_examples(model, TrackCache(dataset, view), examples)
    predictions["baseline"] = task.predict_baseline(predictions, run.metadata.baseline_predictions)

    remarks = []
    if model.requires_boundaries and (predictions["end"] <= predictions["start"]).any():
        remarks.append(describe_estimated_boundaries(model))
    original = run.metadata.dataset
    if original and dataset.name == original.name and dataset.fingerprint != original.fingerprint:
        remarks.append(f"{dataset.name!r} has changed since training, and is scored as it is now.")
    baseline = task.describe_baseline(run.metadata.baseline_predictions)
    description = dataset.describe()
    return Evaluation(
        run.name, task, description, split, predictions, baseline, excluded_clips, tuple(remarks)
    )


def _describe_empty_split(
    run: RunDirectory, dataset: Dataset, split: str, excluded_clips: dict[str, int]
) -> str:
    where = f"the {split} split of {dataset.name!r}"
    if excluded_clips[SEEN_IN_TRAINING]:
        return f"{run.name} was trained on all of {where}: choose other `data`."
    if excluded_clips.get(OUT_OF_VOCABULARY):
        return (
            f"{run.name} knows no word in {where}: choose other `data`, or fine-tune with "
            f"`init={run.name}`."
        )
    return f"Nothing in {where} is labelled for this task: choose other `data`."
