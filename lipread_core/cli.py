"""The `lipread` command. Each subcommand parses its options, calls the API and prints the result.

A subcommand's docstring is its `--help` text, so its arguments are described in their annotations.
"""

import errno
import io
import json
import logging
import os
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from lipread_core import api
from lipread_core.attribution import DEFAULT_METHOD
from lipread_core.checkpoints.lookup import list_entries
from lipread_core.utils.errors import LipreadError, render_parameters
from lipread_core.utils.logs import log_to_stderr, logger
from lipread_core.utils.outputs import check_output_path
from lipread_core.utils.storage import get_home_directory, write_bytes

if TYPE_CHECKING:
    from lipread_core.run import Run

app = typer.Typer(
    help="Prepare video, train lip readers, and see where they look.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

RunArgument = Annotated[str, Argument(help="A run's name or directory.")]
StartOption = Annotated[float | None, Option(help="The word's or segment's start, in seconds.")]
EndOption = Annotated[float | None, Option(help="Its end, in seconds.")]
CroppedOption = Annotated[bool, Option("--cropped", help="The video shows only a mouth.")]
FpsOption = Annotated[
    float | None, Option(help="The frame rate of directories of frames and .npz. [default: 25]")
]
FaceOption = Annotated[
    str | None,
    Option(help="largest, left, right, or a position from the left. [default: the speaking face]"),
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace a finished result.")]
OverwriteFileOption = Annotated[
    bool, Option("--overwrite", help="Replace the --out file if it exists.")
]
DeviceOption = Annotated[
    str | None, Option(help="cpu, cuda or cuda:N. [default: a GPU if there is one]")
]
PrecisionOption = Annotated[str | None, Option(help="bf16, fp16 or fp32. [default: the fastest]")]
SupportOption = Annotated[list[str] | None, Option(help="Unlabelled datasets in other languages.")]
ChangesArgument = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Changed settings.")
]


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def workbench(context: typer.Context, device: DeviceOption = None) -> None:
    """Open the app. Further options go to Streamlit."""
    _check_device(device)
    if device:
        os.environ["LIPREAD_DEVICE"] = device  # The Streamlit server inherits the environment.
    if os.name == "posix":  # Replace this process, so that its signals reach the server.
        os.execv(sys.executable, api.build_workbench_command(*context.args))
    api.workbench(*context.args)


@app.command("list")
def print_entries() -> None:
    """Show the datasets, runs and presets."""
    entries = list_entries()
    name_width = max(len(entry.name) for entry in entries)
    for kind in "dataset", "run", "preset":
        print(f"{kind.title()}s")
        entries_of_kind = [entry for entry in entries if entry.kind == kind]
        for entry in entries_of_kind:
            _print_result(f"  {entry.name:{name_width}}  {entry.description}")
        if not entries_of_kind:
            print("  none yet")
        print()
    print(f"Stored in {get_home_directory()}")


@app.command()
def download(
    corpus: Annotated[str, Argument(help="grid, lrro or face-models.")],
    speakers: Annotated[
        str, Option(help="GRID's speakers, such as 1,2,3 or all. [default: 1]")
    ] = "",
    mirror: Annotated[
        str | None, Option(help="A server to use instead of the publisher's.")
    ] = None,
) -> None:
    """Download a corpus that needs no agreement."""
    print(api.download(corpus, speakers, mirror))
    if corpus != "face-models":
        logger.info(f"Next: lipread prepare {corpus}")


@app.command()
def prepare(
    corpus: Annotated[str, Argument(help="grid, lrro, lrw, glips, lrs2, lrs3, drawn or folder.")],
    path: Annotated[
        Path | None, Argument(help="Its directory or table, unless it was downloaded.")
    ] = None,
    name: Annotated[str | None, Option(help="The dataset's name.")] = None,
    cropped: CroppedOption = False,
    fps: FpsOption = None,
    face: FaceOption = None,
    language: Annotated[str | None, Option(help="A language code, such as it.")] = None,
    words: Annotated[str | None, Option(help="The classes, with commas, or how many.")] = None,
    val: Annotated[str, Option(help="Validation speakers, with commas.")] = "",
    test: Annotated[str, Option(help="Test speakers, with commas.")] = "",
    limit: Annotated[int | None, Option(help="Only a seeded subset of this many clips.")] = None,
    unlabelled: Annotated[
        bool, Option("--unlabelled", help="Keep no labels: the videos are for --support.")
    ] = False,
    transcribe: Annotated[
        bool, Option("--transcribe", help="Label videos that have no transcript from their audio.")
    ] = False,
    whisper: Annotated[
        str | None,
        Option(help="The Whisper model's name or directory. [default: openai/whisper-small]"),
    ] = None,
    aligner: Annotated[
        str | None, Option(help="A wav2vec2 model of the language, to tighten the word times.")
    ] = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = None,
) -> None:
    """Extract the mouth tracks of a corpus or of your own data."""
    _check_device(device)
    dataset = api.prepare(
        corpus,
        path,
        name=name,
        cropped=cropped,
        fps=fps,
        face=face,
        language=language,
        words=words,
        val=val,
        test=test,
        limit=limit,
        unlabelled=unlabelled,
        transcribe=transcribe,
        whisper=whisper,
        aligner=aligner,
        device=device,
        overwrite=overwrite,
    )
    _print_result(dataset)


@app.command()
def train(
    preset: Annotated[str, Argument(help="`lipread list` shows them.")],
    data: Annotated[str, Option(help="A prepared dataset.")],
    changes: ChangesArgument = None,
    name: Annotated[str | None, Option(help="The run's name. [default: PRESET-on-DATA]")] = None,
    init: Annotated[str | None, Option(help="A run whose weights to start from.")] = None,
    support: SupportOption = None,
    hardest_of: Annotated[
        str | None, Option(help="Begin on the tenth of the words that this run reads worst.")
    ] = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = None,
    precision: PrecisionOption = None,
) -> None:
    """Train a model. Repeat the command to resume it."""
    support_names, settings = parse_support_and_settings(support, changes)
    run = api.train(
        preset,
        data,
        name=name,
        init=init,
        support=support_names,
        hardest_of=hardest_of,
        device=device,
        precision=precision,
        overwrite=overwrite,
        settings=settings,
    )
    if not logger.disabled:  # Under torchrun, only the main process prints.
        _print_result(run.evaluate(split="val"))
    logger.info(f"When you have finished tuning, score it on test: lipread evaluate {run.name}")


@app.command()
def teach(
    path: Annotated[
        Path, Argument(help="A directory of takes, with one subdirectory per word, or a CSV.")
    ],
    changes: ChangesArgument = None,
    name: Annotated[
        str | None, Option(help="For the dataset and the run. [default: PATH's]")
    ] = None,
    init: Annotated[str, Option(help="The run to start from.")] = "grid-words",
    cropped: CroppedOption = False,
    fps: FpsOption = None,
    face: FaceOption = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = None,
    precision: PrecisionOption = None,
) -> None:
    """Fine-tune a model on a few takes of each of your words."""
    _check_device(device, precision)
    _, settings = parse_support_and_settings(None, changes)
    run = api.teach(
        path,
        name=name,
        init=init,
        cropped=cropped,
        fps=fps,
        face=face,
        overwrite=overwrite,
        device=device,
        precision=precision,
        settings=settings,
    )
    _print_result(api.load_dataset(run.name))
    _print_result(run.evaluate())
    logger.info(f"Try it: lipread predict {run.name} VIDEO")


def parse_support_and_settings(
    support: list[str] | None, changes: list[str] | None
) -> tuple[list[str], dict[str, object]]:
    """Return the support datasets' names and the parsed settings.

    An option takes one value, so the `b` of `--support a b epochs=3` is parsed into `changes`.
    """
    from lipread_core.checkpoints.config import parse_overrides

    support_names = list(support or [])
    assignments = []
    for argument in changes or []:
        if support and "=" not in argument:
            support_names.append(argument)
        else:
            assignments.append(argument)
    return support_names, parse_overrides(assignments)


@app.command()
def evaluate(
    run: RunArgument,
    data: Annotated[str | None, Option(help="A dataset. [default: the run's own]")] = None,
    split: Annotated[str, Option(help="train, val, test or all.")] = "test",
    as_json: JsonOption = False,
    device: DeviceOption = None,
    precision: PrecisionOption = None,
) -> None:
    """Score a run."""
    _check_device(device, precision)
    evaluation = api.evaluate(run, data, split, device, precision)
    _print_result(json.dumps(evaluation.to_dict()) if as_json else evaluation)


@app.command()
def predict(
    run: RunArgument,
    videos: Annotated[list[Path], Argument(help="Videos, directories of frames, or .npz crops.")],
    start: StartOption = None,
    end: EndOption = None,
    cropped: CroppedOption = False,
    fps: FpsOption = None,
    face: FaceOption = None,
    as_json: JsonOption = False,
    out: Annotated[
        Path | None, Option(help="Write here too: an .srt, .vtt, .json, .jsonl or .txt file.")
    ] = None,
    overwrite: OverwriteFileOption = False,
    device: DeviceOption = None,
    precision: PrecisionOption = None,
) -> None:
    """Read videos."""
    from lipread_core.inference.prediction import export_predictions, get_export_format

    export_format = ""
    if out:
        check_output_path(out, overwrite, videos)
        export_format = get_export_format(out, len(videos))
    loaded_run = _load_run(run, device, precision)
    predictions = []
    for video in videos:
        try:
            prediction = loaded_run.predict(video, start, end, cropped, fps=fps, face=face)
        except LipreadError as error:  # Report it, and continue with the remaining videos.
            logger.error(f"Error: {error}")
            continue
        # The output file holds the same warnings as the printed text.
        prediction = replace(prediction, warnings=list(map(format_options, prediction.warnings)))
        predictions.append(prediction)
        _print_result(json.dumps(prediction.to_dict()) if as_json else prediction)
    if out and predictions:
        write_bytes(out, export_predictions(predictions, export_format))
    if len(predictions) < len(videos):
        raise typer.Exit(1)


@app.command()
def explain(
    run: RunArgument,
    video: Annotated[Path, Argument(help="A video file.")],
    out: Annotated[Path, Option(help="The .mp4, .gif or .png file to write.")],
    method: Annotated[
        str, Option(help="Such as saliency, smoothgrad, grad-cam or occlusion.")
    ] = DEFAULT_METHOD,
    target: Annotated[str | None, Option(help="The word to explain. [default: the answer]")] = None,
    start: StartOption = None,
    end: EndOption = None,
    cropped: CroppedOption = False,
    fps: FpsOption = None,
    face: FaceOption = None,
    as_json: JsonOption = False,
    overwrite: OverwriteFileOption = False,
    device: DeviceOption = None,
    precision: PrecisionOption = None,
) -> None:
    """Write a video of where the model looked."""
    check_output_path(out, overwrite, [video])
    loaded_run = _load_run(run, device, precision)
    explanation = loaded_run.explain(video, start, end, cropped, method, target, fps=fps, face=face)
    explanation.save(out, overwrite=overwrite)
    _print_result(json.dumps(explanation.prediction.to_dict()) if as_json else explanation)
    logger.info(f"Wrote {out}")


@app.command()
def reproduce(
    table: Annotated[
        str, Argument(help="a1, a2, b1, b2, b-rates, b-fig3, b-fig4, b-fig6 or b-future.")
    ],
    changes: ChangesArgument = None,
    data: Annotated[str | None, Option(help="The target. [default: drawn, or the paper's]")] = None,
    support: SupportOption = None,
    scale: Annotated[
        str | None, Option(help="quick, laptop or paper. [default: laptop with --data, else quick]")
    ] = None,
    seeds: Annotated[int | None, Option(help="[default: 1, 3 or 5, by scale]")] = None,
    out: Annotated[Path, Option(help="The parent of the table's directory.")] = Path("tables"),
    part: Annotated[
        str | None, Option(help="K/N: train only the Kth of N shards, as a job of an array.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Train again the runs that are already finished.")
    ] = False,
    device: DeviceOption = None,
    precision: PrecisionOption = None,
) -> None:
    """Train a paper's table, and write it as CSV, Markdown and LaTeX."""
    support_names, settings = parse_support_and_settings(support, changes)
    options: dict[str, Any] = {"scale": scale, "seeds": seeds, "settings": settings}
    options |= {"overwrite": overwrite, "device": device, "precision": precision}
    if part:
        part_number, part_count = _parse_part(part)
        run_names = api.reproduce_part(
            table, part_number, part_count, data, support_names, **options
        )
        print(*run_names, sep="\n")
        logger.info("When every part has ended, repeat the command without `part` for the table.")
        return
    results = api.reproduce(table, data, support_names, **options)
    output_directory = out / results.name
    results.write(output_directory)
    _print_result(results)
    logger.info(f"Wrote {output_directory}")


def _parse_part(part: str) -> tuple[int, int]:
    """Return the K and N of "K/N"."""
    number_text, _, count_text = part.partition("/")
    if not (number_text.isdecimal() and count_text.isdecimal()):
        raise LipreadError(f"`part` is {part!r}: give K/N with K from 1 to N, as in 3/10.")
    return int(number_text), int(count_text)


@app.command("import")
def import_run(
    checkpoint: Annotated[Path, Argument(help="A checkpoint of mpc001 or VIPL.")],
    name: Annotated[str, Option(help="The new run's name.")],
    labels: Annotated[str | None, Option(help="A dataset, or a file with a word a line.")] = None,
    activation: Annotated[str, Option(help="swish or relu, where the file cannot tell.")] = "swish",
    overwrite: OverwriteOption = False,
) -> None:
    """Make a run of a published checkpoint."""
    _print_result(api.import_run(checkpoint, name, labels, activation, overwrite))


def _check_device(device: str | None, precision: str | None = None) -> None:
    """Reject an invalid option before any work. Without either option, torch is not imported."""
    if device or precision:
        from lipread_core.utils.device import resolve_device

        resolve_device(device, precision)


def _load_run(name: str, device: str | None, precision: str | None) -> "Run":
    """Open a run, and set this process up for inference."""
    from lipread_core.utils.allocator import tune_allocator
    from lipread_core.utils.device import resolve_device

    resolve_device(device, precision)  # An invalid device gives one error, not one per video.
    tune_allocator()
    return api.load_run(name, device, precision)


def _print_result(result: object) -> None:
    print(format_options(str(result)), flush=True)


def format_options(text: str) -> str:
    """Rewrite the Python parameters that a message names as command-line options.

    Args:
        text: A message such as "pass `overwrite=True`".

    Returns:
        The message as in "pass --overwrite". A name that is no command's option is unchanged.
    """
    return render_parameters(text, _format_option)


def _format_option(name: str, value: str | None) -> str | None:
    option = f"--{name.replace('_', '-')}"
    if option not in _list_options():
        return None
    return option if value in (None, "True") else f"{option} {value}"


@cache
def _list_options() -> set[str]:
    """Return the options of all commands, such as "--overwrite"."""
    options: set[str] = set()
    for command in typer.main.get_command(app).commands.values():  # type: ignore[attr-defined]
        for parameter in command.params:
            options.update(parameter.opts)
    return options


class OptionFormatter(logging.Formatter):
    """A log formatter that names command-line options instead of Python parameters."""

    def format(self, record: logging.LogRecord) -> str:
        """Return the message of `record`, passed through `format_options`."""
        return format_options(record.getMessage())


def main() -> None:
    """Run the command. A `LipreadError` or `OSError` exits with one line, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # The console's encoding may not be Unicode.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with log_to_stderr(OptionFormatter()):
            app()
    except (LipreadError, OSError) as error:
        message = f"Error: {format_options(str(error))}"
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            message += ". Free some space, and repeat the command to resume."
        sys.exit(message)
