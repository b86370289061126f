"""Find prepared datasets, and read their metadata. Light enough for `lipread list`."""

from pathlib import Path

from pydantic import BaseModel

from lipread_core.utils.errors import LipreadError
from lipread_core.utils.names import is_valid_name
from lipread_core.utils.storage import (
    PREPARE_REMEDY,
    get_home_directory,
    locate_file,
    read_versioned_json,
    report_corruption,
)

DATASET_FORMAT = 2
MANIFEST_FILE = "manifest.csv"
DROPPED_FILE = "dropped.csv"
SPLIT_HISTORY_FILE = "splits.csv"
DATASET_METADATA_FILE = "dataset.json"  # Written last: a directory without it is unfinished.


class DatasetMetadata(BaseModel):
    """The content of `dataset.json`.

    Attributes:
        format: The version of the layout on disk.
        corpus: The name of the reader, such as "grid" or "folder".
        clips: The number of rows in the manifest.
        limit: The size of the subset that was asked for, if any.
        languages: The clips' language codes.
        fingerprint: A hash of everything that training reads.
        warnings: Notes that are shown beside every score.
        vocabulary: The classes of the word task.
        manifest: The SHA-256 of `manifest.csv`.
        follow_head: The `Crop.follow_head` of the stored tracks. It is False in format 1.
        repairs: The number of clips in which preparation repaired a fault, by fault.
    """

    format: int
    corpus: str
    clips: int
    limit: int | None = None
    languages: list[str]
    fingerprint: str
    warnings: list[str]
    vocabulary: list[str]
    manifest: str
    follow_head: bool = False
    repairs: dict[str, int] = {}


class DatasetDescription(BaseModel):
    """What a run or an experiment records of a dataset.

    Attributes:
        name: The dataset's name at that time.
        speakers: The number of known speakers in its training split.
        dropped: The number of clips that could not be prepared.
        corpus: As in `DatasetMetadata`, like the remaining attributes.
    """

    name: str
    speakers: int
    dropped: int
    corpus: str
    fingerprint: str
    languages: list[str]
    warnings: list[str]

    @property
    def is_drawn(self) -> bool:
        """Whether its faces are drawn, not recorded."""
        return self.corpus == "drawn"


def read_dataset_metadata(directory: Path) -> DatasetMetadata:
    """Read and validate the `dataset.json` of the dataset in `directory`."""
    path = locate_file(directory, DATASET_METADATA_FILE)
    with report_corruption(path, PREPARE_REMEDY):
        return DatasetMetadata.model_validate(read_versioned_json(path, DATASET_FORMAT))


def list_dataset_directories() -> dict[str, Path]:
    """Return the directory of each finished dataset in the home directory, by name."""
    paths = sorted(get_home_directory().glob(f"datasets/*/{DATASET_METADATA_FILE}"))
    return {path.parent.name: path.parent for path in paths}


def find_dataset_directory(name: str) -> Path:
    """Return the directory of the dataset with this `name` or path."""
    candidates = [get_home_directory() / "datasets" / name] if is_valid_name(name) else []
    for directory in [*candidates, Path(name).expanduser()]:
        if (directory / DATASET_METADATA_FILE).is_file():
            return directory.resolve()
    known_names = ", ".join(list_dataset_directories()) or "none yet"
    raise LipreadError(
        f"There is no dataset {name!r} (prepared: {known_names}): make it with `lipread prepare`."
    )
