"""Find, on this machine, the dataset that a run was trained on."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from lipread_core.checkpoints.run_directory import RunDirectory
from lipread_core.corpora.datasets import find_dataset
from lipread_core.corpora.readers import open_dataset
from lipread_core.corpora.sources import get_access_instructions
from lipread_core.data.dataset import Dataset
from lipread_core.data.lookup import list_dataset_directories
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.storage import get_modification_stamp


@lru_cache(maxsize=32)
def _open_cached(directory: Path, modification_stamp: object) -> Dataset:
    return open_dataset(str(directory))


def _open_datasets() -> dict[str, Dataset]:
    datasets = {}
    for name, directory in list_dataset_directories().items():
        with suppress(LipreadError):  # A damaged dataset must not hide the others.
            datasets[name] = _open_cached(directory, get_modification_stamp(directory))
    return datasets


def find_training_dataset(run: RunDirectory) -> Dataset | None:
    """Return the dataset of `run` under any name, or else the largest of the same public corpus."""
    description = run.metadata.dataset
    if description is None:
        return None
    datasets = _open_datasets().values()
    for dataset in datasets:
        if dataset.fingerprint == description.fingerprint:
            return dataset
    if description.corpus in ("folder", "drawn"):
        return None
    # A public corpus gives its clips the same ids on every machine.
    same_corpus = [dataset for dataset in datasets if dataset.corpus == description.corpus]
    return max(same_corpus, key=lambda dataset: dataset.metadata.clips, default=None)


def find_changed_namesake(run: RunDirectory) -> Dataset | None:
    """Return the dataset that has the name of the data of `run`, if its content is different."""
    description = run.metadata.dataset
    if description is None:
        return None
    dataset = _open_datasets().get(description.name)
    return dataset if dataset and dataset.fingerprint != description.fingerprint else None


def find_revised_dataset(run: RunDirectory) -> Dataset | None:
    """Return the dataset of `run` if it has been prepared again with other clips or labels."""
    dataset = find_changed_namesake(run)
    description = run.metadata.dataset
    if not (dataset and description) or run.is_shipped or dataset.corpus != description.corpus:
        return None
    # A run from another machine may meet an unrelated dataset of the same name.
    record = run.training_record
    has_training_clips = dataset.clips["digest"].isin(record.digests).any()
    return dataset if has_training_clips or record.find_rows(dataset, "all") else None


def find_dataset_with_videos(run: RunDirectory) -> Dataset | None:
    """Return a dataset in which the clips of the predictions of `run` can be looked up."""
    if dataset := find_revised_dataset(run) or find_training_dataset(run):
        return dataset
    namesake = find_changed_namesake(run)
    return namesake if namesake and namesake.corpus != "drawn" else None


def resolve_dataset(run: RunDirectory, data: str | Dataset | None) -> Dataset:
    """Return the dataset `data`, or if that is None, the one that `run` was trained on."""
    if dataset := data or find_revised_dataset(run) or find_training_dataset(run):
        return find_dataset(dataset)
    description = run.metadata.dataset
    if description is None:
        raise LipreadError(f"{run.name} was imported, not trained here: give `data`.")
    if description.is_drawn:
        return find_dataset(description.name)
    if find_changed_namesake(run):
        raise LipreadError(
            f"{description.name!r} has changed since {run.name} was trained: "
            "give it as `data` to use it as it is now."
        )
    instructions = get_access_instructions(description.corpus)
    raise LipreadError(f"The videos of {run.name} are not here. {instructions}")
