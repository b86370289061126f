"""The public functions. Each imports what it needs when it is called, so importing is instant."""

from __future__ import annotations

import builtins
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lipread_core.utils.errors import LipreadError
from lipread_core.utils.logs import log_to_stderr
from lipread_core.utils.names import sanitize_name
from lipread_core.utils.storage import get_bundled_directory, get_home_directory

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from lipread_core.attribution.explanation import Explanation
    from lipread_core.data.dataset import Dataset
    from lipread_core.evaluation.evaluation import Evaluation
    from lipread_core.experiments.curve_results import CurveResults
    from lipread_core.experiments.table_results import TableResults
    from lipread_core.inference.prediction import Prediction
    from lipread_core.run import Run

Names = str | Sequence[str]  # A list, or one string with commas.


def _split_names(names: Names) -> builtins.list[str]:
    items = [names] if isinstance(names, str) else names
    return [name.strip() for item in items for name in item.split(",") if name.strip()]


def _split_datasets(datasets: Names | Sequence[Dataset]) -> builtins.list[str | Dataset]:
    result: builtins.list[str | Dataset] = []
    for item in [datasets] if isinstance(datasets, str) else datasets:
        result += _split_names(item) if isinstance(item, str) else [item]
    return result


def _parse_words(words: int | Names | None) -> int | builtins.list[str] | None:
    if words is None:
        return None
    parsed: int | builtins.list[str]
    if isinstance(words, int) or (isinstance(words, str) and words.isdecimal()):
        parsed = int(words)
    elif isinstance(words, str) and "," not in words:
        parsed = words.split()
    else:
        parsed = _split_names(words)  # Commas separate classes, so "thank you" is one.
    if (parsed if isinstance(parsed, int) else len(parsed)) < 2:
        raise LipreadError(f"`words` is {words!r}: give two words or more, or a number above 1.")
    return parsed


def list() -> pd.DataFrame:
    """Return the `kind`, `name` and `description` of each dataset, run and preset."""
    import pandas as pd

    from lipread_core.checkpoints.lookup import Entry, list_entries

    return pd.DataFrame(list_entries(), columns=Entry._fields)


@log_to_stderr()
def download(corpus: str, speakers: Names = (), mirror: str | None = None) -> Path:
    """Download a corpus that needs no agreement. Repeating the call resumes it.

    Args:
        corpus: "grid", "lrro" or "face-models".
        speakers: GRID's speakers, such as "1,2" or "all". The default is speaker 1.
        mirror: A server to use instead of the publisher's.

    Returns:
        The directory of the download, where `prepare` finds it.
    """
    from lipread_core.corpora.download import download_corpus
    from lipread_core.video.face_models import download_face_models

    if corpus == "face-models":
        return download_face_models()
    return download_corpus(corpus, _split_names(speakers), mirror)


@log_to_stderr()
def prepare(
    corpus: str,
    path: str | Path | None = None,
    *,
    name: str | None = None,
    cropped: bool = False,
    fps: float | None = None,
    face: str | int | None = None,
    language: str | None = None,
    words: int | Names | None = None,
    val: Names = (),
    test: Names = (),
    limit: int | None = None,
    unlabelled: bool = False,
    transcribe: bool = False,
    whisper: str | None = None,
    aligner: str | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> Dataset:
    """Extract the mouth tracks of a corpus into a dataset. Repeating the call resumes it.

    Args:
        corpus: A public corpus such as "grid", "drawn", or "folder" for your own data.
        path: Its directory or table. The default is where `download` put it.
        name: The dataset's name. The default is that of the corpus, or of your directory.
        cropped: Whether the videos show only a mouth.
        fps: The frame rate of directories of frames and `.npz` files. The default is 25.
        face: Which of several faces to crop in each shot: "largest", "left", "right", or a
            position from the left that starts at 1. By default, the one that speaks.
        language: A language code, such as "it".
        words: The classes of the word task, or how many of the most frequent words to use.
        val: The speakers of the validation split.
        test: The speakers of the test split.
        limit: Prepare only a seeded subset of this many clips.
        unlabelled: Keep no labels: the videos are for `support` in `train`.
        transcribe: Label the videos that have no transcript from their audio.
        whisper: The Whisper model's hub name or directory. The default is openai/whisper-small.
        aligner: A wav2vec2 CTC model of the language, to tighten Whisper's word times.
        overwrite: Replace a dataset of this name. Unchanged tracks, and all splits, are kept.
        device: Where to transcribe: "cpu", "cuda" or "cuda:N".

    Returns:
        The prepared dataset.
    """
    from lipread_core.corpora.datasets import PrepareOptions, prepare_corpus
    from lipread_core.corpora.transcript_cache import DEFAULT_WHISPER, Transcriber
    from lipread_core.video.face_tracking import parse_face_choice

    classes = _parse_words(words)
    if (whisper or aligner) and not transcribe:
        raise LipreadError("`whisper` and `aligner` go with `transcribe=True`.")
    transcriber = None
    if transcribe:
        hints = tuple(classes) if isinstance(classes, builtins.list) else ()
        transcriber = Transcriber(
            whisper or DEFAULT_WHISPER, aligner or "", language or "", hints, device=device
        )
    options = PrepareOptions(
        cropped=cropped,
        language=language or "",
        words=classes,
        val=_split_names(val),
        test=_split_names(test),
        limit=limit,
        unlabelled=unlabelled,
        transcriber=transcriber,
        fps=fps,
        face=parse_face_choice(face),
    )
    return prepare_corpus(corpus, None if path is None else Path(path), name, options, overwrite)


def load_dataset(name: str | Path | Dataset) -> Dataset:
    """Open the prepared dataset with this `name` or path. A drawn one is prepared at first use."""
    from lipread_core.corpora.datasets import find_dataset

    return find_dataset(str(name) if isinstance(name, Path) else name)


def load_run(name: str | Path, device: str | None = None, precision: str | None = None) -> Run:
    """Open a shipped, trained or imported run. Its model is loaded at first use.

    Args:
        name: The run's name or directory.
        device: "cpu", "cuda" or "cuda:N". By default, a GPU if there is one.
        precision: "bf16", "fp16" or "fp32". By default, the fastest on the device.

    Returns:
        The run.
    """
    from lipread_core.checkpoints.lookup import find_run_directory
    from lipread_core.checkpoints.run_directory import RunDirectory
    from lipread_core.run import Run

    return Run(RunDirectory(find_run_directory(name)), device, precision)


@log_to_stderr()
def train(
    preset: str,
    data: str | Dataset,
    *,
    name: str | None = None,
    init: str | Path | None = None,
    support: Names | Sequence[Dataset] = (),
    hardest_of: str | Path | None = None,
    overwrite: bool = False,
    device: str | None = None,
    precision: str | None = None,
    settings: Mapping[str, Any] | None = None,
    **changes: Any,
) -> Run:
    """Train a model. Repeating the call resumes it, or returns the finished run.

    On Linux, this tunes the allocator of the whole process to keep freed memory, which makes
    training faster. The setting outlasts the call.

    Args:
        preset: A preset's name, such as "words". `list` shows them.
        data: A prepared dataset, or its name.
        name: The run's name. The default is PRESET-on-DATA.
        init: A run to start from. Its `view` and `front` are kept, and all weights that fit.
        support: Unlabelled datasets in other languages, for Paper A's adaptation.
        hardest_of: A word run. Training begins on the tenth of the words that it reads worst.
        overwrite: Replace a run of this name, once the new one is complete.
        device: "cpu", "cuda" or "cuda:N". By default, a GPU if there is one.
        precision: "bf16", "fp16" or "fp32". By default, the fastest on the device.
        settings: Changes to the preset by dotted key, such as `{"backs.0.width": 64}`.
        **changes: Changes to its top-level keys, such as `epochs=5`.

    Returns:
        The finished run.
    """
    from lipread_core.checkpoints.config import load_config
    from lipread_core.training.plan import TrainingPlan
    from lipread_core.training.runner import train_run
    from lipread_core.utils import distributed
    from lipread_core.utils.device import resolve_device

    device_config = resolve_device(device, precision)
    distributed.initialize_process_group(device_config.device)
    init_run = load_run(init).directory if init else None
    hardest_run = load_run(hardest_of).directory if hardest_of else None
    defaults: dict[str, Any] = {}
    if init_run:  # Trained weights are only valid with their own frontend and input.
        defaults |= {key: init_run.metadata.config[key] for key in ("view", "front")}
    if hardest_run:
        defaults["hardest_epochs"] = 1
    config = load_config(preset, {**defaults, **(settings or {}), **changes})

    dataset_names = [data, *_split_datasets(support)]
    if distributed.get_world_size() > 1:  # Only one process may prepare a missing drawn dataset.
        distributed.run_on_main_process(lambda: [load_dataset(item).name for item in dataset_names])
    dataset, *supports = map(load_dataset, dataset_names)
    plan = TrainingPlan(
        preset, config, dataset, supports, init_run, hardest_run, device_config=device_config
    )
    directory = train_run(plan, name or sanitize_name(f"{preset}-on-{dataset.name}"), overwrite)
    return load_run(directory.path, device, precision)


@log_to_stderr()
def teach(
    path: str | Path,
    *,
    name: str | None = None,
    init: str | Path = "grid-words",
    cropped: bool = False,
    fps: float | None = None,
    face: str | int | None = None,
    overwrite: bool = False,
    device: str | None = None,
    precision: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Run:
    """Prepare a few takes of each word, and fine-tune a run on them with `train`.

    Args:
        path: A directory with a directory of takes for each word, or a table.
        name: The name of both the dataset and the run. The default is that of `path`.
        init: The run to start from.
        cropped: As for `prepare`.
        fps: As for `prepare`.
        face: As for `prepare`.
        overwrite: Replace the dataset and the run of this name.
        device: As for `train`.
        precision: As for `train`.
        settings: Changes to the `teach` preset by dotted key.

    Returns:
        The finished run.
    """
    from lipread_core.corpora.datasets import PrepareOptions
    from lipread_core.training.takes import prepare_takes
    from lipread_core.video.face_tracking import parse_face_choice

    init_config = load_run(init).metadata.config  # First, so that a wrong name costs no work.
    options = PrepareOptions(cropped, fps=fps, face=parse_face_choice(face))
    dataset = prepare_takes(Path(path), name, options, overwrite)
    defaults = {key: init_config[key] for key in ("backs", "boundaries")}
    return train(
        "teach",
        dataset,
        name=dataset.name,
        init=init,
        overwrite=overwrite,
        device=device,
        precision=precision,
        settings=defaults | dict(settings or {}),
    )


def evaluate(
    run: str | Path,
    data: str | Dataset | None = None,
    split: str = "test",
    device: str | None = None,
    precision: str | None = None,
) -> Evaluation:
    """Return `load_run(run, device, precision).evaluate(data, split)`."""
    return load_run(run, device, precision).evaluate(data, split)


def predict(
    run: str | Path,
    video: str | Path,
    *,
    device: str | None = None,
    precision: str | None = None,
    **options: Any,
) -> Prediction:
    """Return `load_run(run, device, precision).predict(video, **options)`.

    For several videos, call `load_run` once instead.
    """
    return load_run(run, device, precision).predict(video, **options)


def explain(
    run: str | Path,
    video: str | Path,
    *,
    device: str | None = None,
    precision: str | None = None,
    **options: Any,
) -> Explanation:
    """Return `load_run(run, device, precision).explain(video, **options)`."""
    return load_run(run, device, precision).explain(video, **options)


@log_to_stderr()
def import_run(
    checkpoint: str | Path,
    name: str,
    labels: str | Path | None = None,
    activation: str = "swish",
    overwrite: bool = False,
) -> Run:
    """Make a run of a published checkpoint of mpc001 or VIPL. Only tensors are loaded.

    Args:
        checkpoint: The file.
        name: The new run's name.
        labels: A dataset, or a file with one word per line, in class order.
        activation: "swish" or "relu", for a file that does not show which it uses.
        overwrite: Replace a run of this name.

    Returns:
        The new run.
    """
    from lipread_core.checkpoints.importing import import_checkpoint
    from lipread_core.corpora.files import read_lines

    words = None
    if labels is not None:
        path = Path(labels).expanduser()
        words = read_lines(path) if path.is_file() else load_dataset(str(labels)).vocabulary
    checkpoint_path = Path(checkpoint).expanduser()
    return load_run(import_checkpoint(checkpoint_path, name, words, activation, overwrite).path)


@log_to_stderr()
def sweep(
    preset: str,
    data: str | Dataset,
    variants: Mapping[str, Mapping[str, Any]],
    seeds: int = 3,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    device: str | None = None,
    precision: str | None = None,
) -> pd.DataFrame:
    """Compare settings on validation, with several seeds, on all cores or GPUs.

    Args:
        preset: A preset's name.
        data: A prepared dataset, or its name.
        variants: For each name, its changes by dotted key. The first is the reference.
        seeds: The number of runs of each variant.
        settings: Changes that all variants share.
        overwrite: Train finished runs again. Otherwise those of the same code are reused.
        device: As for `train`. "cuda" uses every GPU.
        precision: As for `train`.

    Returns:
        A row per variant: its validation score, its `difference` from the first variant with a
        95% interval over clips and seeds, and its `runs`.
    """
    from lipread_core.experiments.sweep import SweepOptions
    from lipread_core.experiments.variants import compare_variants

    variants = {name: {**(settings or {}), **changes} for name, changes in variants.items()}
    options = SweepOptions.resolve(overwrite, device, precision)
    return compare_variants(preset, load_dataset(data), variants, seeds, options)


@log_to_stderr()
def reproduce(
    table: str,
    data: str | None = None,
    support: Names = (),
    scale: str | None = None,
    *,
    seeds: int | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    device: str | None = None,
    precision: str | None = None,
) -> TableResults | CurveResults:
    """Train the rows of a paper's table that the data allows.

    Args:
        table: An experiment, such as "a1" or "b-fig4". docs/papers.md lists them.
        data: The target dataset. The default is the drawn one, or else the paper's own.
        support: Datasets that stand in for the paper's support languages.
        scale: "quick", "laptop" or "paper". The default is "laptop" with `data`, else "quick".
        seeds: The number of runs of each row. The default depends on `scale`.
        settings: Changes to every row by dotted key.
        overwrite: Train finished runs again. Otherwise those of the same code are reused.
        device: As for `sweep`.
        precision: As for `train`.

    Returns:
        The measured results beside the published ones. The app's Tables page shows them too.
    """
    from lipread_core.experiments.lookup import find_experiment
    from lipread_core.experiments.reproduction import plan_reproduction
    from lipread_core.experiments.sweep import SweepOptions

    experiment = find_experiment(table)
    options = SweepOptions.resolve(overwrite, device, precision)
    reproduction = plan_reproduction(
        experiment, experiment.rows, data, _split_names(support), scale, seeds, settings, options
    )
    results = reproduction.collect_results()
    results.write(get_home_directory() / "results" / results.name)
    return results


@log_to_stderr()
def reproduce_part(
    table: str,
    part: int,
    parts: int,
    data: str | None = None,
    support: Names = (),
    *,
    overwrite: bool = False,
    device: str | None = None,
    precision: str | None = None,
    **arguments: Any,
) -> builtins.list[str]:
    """Train one job's share of a table. Afterwards, `reproduce` collects the runs.

    Args:
        table: As for `reproduce`, like `data`, `support`, `overwrite`, `device` and `precision`.
        part: This job's number, from 1.
        parts: The number of jobs.
        **arguments: `scale`, `seeds` and `settings`, as for `reproduce`.

    Returns:
        The names of this job's runs.
    """
    from lipread_core.experiments.lookup import find_experiment
    from lipread_core.experiments.reproduction import plan_reproduction
    from lipread_core.experiments.sweep import SweepOptions

    if not 1 <= part <= parts:
        raise LipreadError(f"`part` is {part} of {parts}: give K/N with K from 1 to N, as in 3/10.")
    experiment = find_experiment(table)
    options = SweepOptions.resolve(overwrite, device, precision)
    reproduction = plan_reproduction(
        experiment, experiment.rows, data, _split_names(support), options=options, **arguments
    )
    runs_by_row = reproduction.train(experiment.rows, (part, parts))
    return sorted({run.name for runs in runs_by_row.values() for run in runs})


@log_to_stderr()
def reproduce_figure(
    figure: str,
    data: str | None = None,
    support: Names = (),
    scale: str | None = None,
    *,
    seeds: int | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    device: str | None = None,
    precision: str | None = None,
    **plot_options: Any,
) -> Figure:
    """Plot a figure of Paper A, training the runs that it needs.

    Args:
        figure: "a-fig3" or "a-fig4".
        data: As for `reproduce`, like the other named arguments.
        **plot_options: For "a-fig3", `word`: the word whose saliency is shown.

    Returns:
        The Matplotlib figure.
    """
    from lipread_core.experiments.paper_a_figures import find_figure
    from lipread_core.experiments.reproduction import plan_reproduction
    from lipread_core.experiments.sweep import SweepOptions

    experiment, rows, plot = find_figure(figure)
    options = SweepOptions.resolve(overwrite, device, precision)
    reproduction = plan_reproduction(
        experiment, rows, data, _split_names(support), scale, seeds, settings, options
    )
    return plot(reproduction, **plot_options)


def shipped_results(table: str) -> TableResults | CurveResults:
    """Return the experiment `table`, such as "a1", as it was measured on real video."""
    from lipread_core.experiments.lookup import SHIPPED_RESULTS_DIRECTORY, read_results

    return read_results(table, SHIPPED_RESULTS_DIRECTORY / table)


def build_workbench_command(*streamlit_options: str) -> builtins.list[str]:
    """Return the command that serves the app, with `streamlit_options` appended."""
    app_path = get_bundled_directory("workbench") / "app.py"
    return [sys.executable, "-m", "streamlit", "run", str(app_path), *streamlit_options]


def workbench(*streamlit_options: str) -> None:
    """Serve the app until interrupted. `streamlit_options` go to `streamlit run`."""
    subprocess.run(build_workbench_command(*streamlit_options), check=False)
