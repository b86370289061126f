"""Find runs and presets, and list what is on this machine. Light enough for `lipread list`."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from lipread_core.checkpoints.metadata import RUN_METADATA_FILE, read_run_metadata
from lipread_core.data.lookup import list_dataset_directories, read_dataset_metadata
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.names import is_valid_name
from lipread_core.utils.storage import (
    PACKAGE_DIRECTORY,
    get_home_directory,
    resolve_named_directory,
)

SHIPPED_RUNS_DIRECTORY = PACKAGE_DIRECTORY / "shipped"
PRESETS_DIRECTORY = PACKAGE_DIRECTORY / "presets"
BACKUPS = ".replaced"


class Entry(NamedTuple):
    """A line of `lipread list`. Its `kind` is "dataset", "run" or "preset"."""

    kind: str
    name: str
    description: str


def _list_directories(parent: Path) -> dict[str, Path]:
    directories = (path.parent for path in sorted(parent.glob(f"*/{RUN_METADATA_FILE}")))
    return {directory.name: directory for directory in directories if is_valid_name(directory.name)}


def list_run_directories() -> dict[str, Path]:
    """Return the directory of each finished run by name: the shipped ones, then the user's."""
    runs_directory = get_home_directory() / "runs"
    backups = _list_directories(runs_directory / BACKUPS)
    return _list_directories(SHIPPED_RUNS_DIRECTORY) | backups | _list_directories(runs_directory)


def list_unfinished_directories() -> dict[str, Path]:
    """Return the directory of each run that is training or was interrupted, by name."""
    return _list_directories(get_home_directory() / "unfinished")


def get_unfinished_directory(name: str) -> Path:
    """Return where the run `name` is until it finishes, so that the one it replaces stays whole."""
    return get_home_directory() / "unfinished" / name


def get_backup_directory(name: str) -> Path:
    """Return where the run `name` is during its replacement, or after a kill at that moment."""
    return get_home_directory() / "runs" / BACKUPS / name


def resolve_user_run_directory(name: str) -> Path:
    """Return the directory for a new run, after checking that `name` can be used."""
    directory = resolve_named_directory("runs", name)
    if (SHIPPED_RUNS_DIRECTORY / name).exists():
        raise LipreadError(f"{name!r} is the name of a shipped run: choose another `name`.")
    return directory


def find_run_directory(name: str | Path) -> Path:
    """Return the directory of the run with this `name` or path."""
    name = str(name)
    candidates = []
    if is_valid_name(name):
        user_directory = get_home_directory() / "runs" / name
        candidates = [user_directory, get_backup_directory(name), SHIPPED_RUNS_DIRECTORY / name]
    for directory in [*candidates, Path(name).expanduser()]:
        if (directory / RUN_METADATA_FILE).is_file():
            return directory.resolve()
    if name in list_unfinished_directories():
        raise LipreadError(
            f"The run {name!r} has not finished: repeat its `lipread train` command."
        )
    raise LipreadError(f"There is no run {name!r}: `lipread list` shows the names.")


def list_preset_names() -> list[str]:
    """Return the names of the presets, sorted."""
    return sorted(path.stem for path in PRESETS_DIRECTORY.glob("*.toml"))


def read_preset(name: str) -> dict[str, Any]:
    """Return the `description` of the preset `name`, the preset it `extends`, and its settings."""
    names = list_preset_names()
    if name not in names:
        raise LipreadError(f"There is no preset {name!r}: use one of {', '.join(names)}.")
    return tomllib.loads((PRESETS_DIRECTORY / f"{name}.toml").read_text(encoding="utf-8"))


def list_entries() -> list[Entry]:
    """Return the datasets, runs and presets. A damaged one has its error as its description."""
    entries = []
    for name, directory in list_dataset_directories().items():
        entries.append(Entry("dataset", name, _describe_or_report(_describe_dataset, directory)))
    for name, directory in list_run_directories().items():
        entries.append(Entry("run", name, _describe_or_report(_describe_run, directory)))
    for name in list_unfinished_directories():
        entries.append(Entry("run", name, "unfinished: repeat its command"))
    for name in list_preset_names():
        entries.append(Entry("preset", name, read_preset(name)["description"]))
    return entries


def _describe_or_report(describe: Callable[[Path], str], directory: Path) -> str:
    try:
        return describe(directory)
    except LipreadError as error:
        return str(error)


def _describe_dataset(directory: Path) -> str:
    metadata = read_dataset_metadata(directory)
    return f"{metadata.corpus}, {metadata.clips:,} clips, {len(metadata.vocabulary):,} words"


def _describe_run(directory: Path) -> str:
    metadata = read_run_metadata(directory)
    origin = f"on {metadata.dataset.name}" if metadata.dataset else "imported"
    description = f"{metadata.preset} {origin}, {metadata.parameter_count / 1e6:.1f} M parameters"
    return f"{description}, shipped" if directory.parent == SHIPPED_RUNS_DIRECTORY else description
