"""Paper A's Figs. 3 and 4, plotted from the runs of its Table II."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure

from lipread_core.attribution.explanation import explain_sample
from lipread_core.checkpoints.run_directory import RunDirectory
from lipread_core.checkpoints.weights import load_model
from lipread_core.evaluation.plots import create_figure, draw_confusion_matrix, escape_mathtext
from lipread_core.experiments.experiment import Experiment, ExperimentRow, read_published_scores
from lipread_core.experiments.paper_a import (
    FIGURE_3_ROWS,
    FIGURE_3_WORD,
    FIGURE_4_ROW,
    TABLE_2,
    build_adaptation_row,
)
from lipread_core.experiments.reproduction import Reproduction
from lipread_core.inference.samples import load_dataset_sample
from lipread_core.metrics.confusion import compute_confusion_matrix
from lipread_core.utils.errors import LipreadError

SALIENCY_FRAME_COUNT = 7
SALIENCY_SIDE_PIXELS = 192


def _select_best_run(runs: list[RunDirectory]) -> RunDirectory:
    """Return the seed with the best validation score, which is the one that the paper shows."""

    def get_selection_key(run: RunDirectory) -> tuple[float, ...]:
        scores = run.task.compute_validation_scores(run.predictions.query("split == 'val'"))
        return run.task.get_selection_key(scores)

    return max(runs, key=get_selection_key)


def _format_row_title(reproduction: Reproduction, row: ExperimentRow) -> str:
    names = [reproduction.target.name]
    names += [reproduction.supports[language].name for language in row.support_languages]
    return f"{row.labels[0]}: {' & '.join(names)}"


def plot_saliency_figure(reproduction: Reproduction, word: str | None = None) -> Figure:
    """Plot Fig. 3: the gradient saliency of four models on the first test clip of one word.

    Args:
        reproduction: A reproduction of Table II. The runs that it lacks are trained.
        word: The word to explain. The default is the paper's if the dataset has it, or else that
            of the first test clip.

    Returns:
        A figure with a strip of frames for each model.

    Raises:
        LipreadError: If no test clip contains `word`.
    """
    dataset = reproduction.target
    runs_by_row = reproduction.train(FIGURE_3_ROWS)
    first_run = runs_by_row[FIGURE_3_ROWS[0].key][0]
    predictions = first_run.predictions.query("split == 'test'")
    if not word:
        has_paper_word = FIGURE_3_WORD in dataset.vocabulary
        word = FIGURE_3_WORD if has_paper_word else str(predictions["truth"].iloc[0])
    if word not in set(predictions["truth"]):
        raise LipreadError(
            f"No test clip of {dataset.name!r} contains {word!r}: choose another `word`."
        )
    prediction = predictions[predictions["truth"] == word].iloc[0]
    clip_id = prediction["clip"]
    clip_index = dataset.row_by_id[clip_id]

    figure = create_figure(11, 7.8)
    figure_title = f"Measured: saliency for '{word}' in {clip_id}, {reproduction.scale_label}"
    figure.suptitle(escape_mathtext(figure_title))
    for axes, row in zip(figure.subplots(len(FIGURE_3_ROWS)), FIGURE_3_ROWS, strict=True):
        axes.set_axis_off()
        if row.key not in runs_by_row:
            axes.text(0, 0.5, f"{row.key}: not run, because a support dataset is missing")
            continue
        run = _select_best_run(runs_by_row[row.key])
        model = load_model(run, reproduction.options.device_config)
        sample = load_dataset_sample(
            dataset, clip_index, model.config, prediction["start"], prediction["end"], word
        )
        explanation = explain_sample(model, sample, "saliency", word)
        overlay = explanation.render_overlay(size=SALIENCY_SIDE_PIXELS)  # (T, H, W, 3)
        frame_indices = np.linspace(0.2 * len(overlay), 0.8 * len(overlay), SALIENCY_FRAME_COUNT)
        axes.imshow(np.hstack(list(overlay[frame_indices.astype(int)])))
        map_fraction, area_fraction = explanation.compute_lip_fractions()
        title = (
            f"{_format_row_title(reproduction, row)}. Read as '{explanation.prediction.text}'. "
            f"The lips have {map_fraction:.0%} of the map on {area_fraction:.0%} of the area."
        )
        axes.set_title(escape_mathtext(title), loc="left", fontsize=9)
    return figure


def plot_confusion_figure(reproduction: Reproduction) -> Figure:
    """Plot Fig. 4: the published confusion matrix beside the measured one.

    Args:
        reproduction: A reproduction of Table II. If it lacks a support dataset, the same model is
            trained with the available ones.

    Returns:
        A figure with the two matrices.
    """
    languages = tuple(
        language for language in FIGURE_4_ROW.support_languages if language in reproduction.supports
    )
    row = build_adaptation_row("mstcn", inhibition=False, languages=languages)
    run = _select_best_run(reproduction.train([row])[row.key])
    predictions = run.predictions.query("split == 'test'")
    published_matrix = read_published_scores("a-fig4").set_index("said")

    figure = create_figure(13, 6.8)
    published_axes, measured_axes = figure.subplots(1, 2)
    published_title = f"Published: Wild LRRo, {published_matrix.to_numpy().sum()} test clips"
    draw_confusion_matrix(published_axes, published_matrix, published_title)
    measured_title = (
        f"Measured: {_format_row_title(reproduction, row)}\n"
        f"{reproduction.scale_label}, {len(predictions)} test clips"
    )
    draw_confusion_matrix(measured_axes, compute_confusion_matrix(predictions), measured_title)
    return figure


def find_figure(name: str) -> tuple[Experiment, list[ExperimentRow], Callable[..., Figure]]:
    """Look up a figure of Paper A.

    Args:
        name: "a-fig3" or "a-fig4".

    Returns:
        The experiment that its runs belong to, their rows, and the function that plots it.

    Raises:
        LipreadError: If no figure has this name.
    """
    if name == "a-fig3":
        return TABLE_2, FIGURE_3_ROWS, plot_saliency_figure
    if name == "a-fig4":
        return TABLE_2, [FIGURE_4_ROW], plot_confusion_figure
    raise LipreadError(f"There is no figure {name!r}: use a-fig3 or a-fig4.")
