"""Altair charts. Blue marks correct and orange incorrect, which is safe for colour blindness."""

from typing import Any

import altair as alt
import pandas as pd

from lipread_core.metrics.run_lengths import find_speech_spans

BLUE = "#2b8cc4"
ORANGE = "#e07b00"
GREY = "#8a929c"
GREEN = "#009e73"
PINK = "#cc79a7"
LIGHT_BLUE = "#56b4e9"
PERCENT_AXIS = alt.Axis(format="%", tickCount=5)
UNIT_SCALE = alt.Scale(domain=[0, 1])
MAX_ERROR_BARS = 18
MAX_SIZE_BARS = 15


def plot_alternatives(alternatives: pd.DataFrame, reference: str | None) -> alt.LayerChart:
    """Plot the probability of each alternative of a prediction.

    Args:
        alternatives: The columns `text` and `probability`, the most probable first.
        reference: The text to highlight. None highlights the first.
    """
    is_highlighted = alternatives["text"] == (reference or alternatives["text"][0])
    table = alternatives.assign(is_highlighted=is_highlighted)
    base = alt.Chart(table, height=alt.Step(32)).encode(
        y=alt.Y("text:N", sort=None, title=None, axis=alt.Axis(labelFontSize=14, labelLimit=210)),
        x=alt.X("probability:Q", axis=None, scale=alt.Scale(domain=[0, 1.22])),
    )
    bars = base.mark_bar(cornerRadiusEnd=3).encode(
        color=alt.condition("datum.is_highlighted", alt.value(BLUE), alt.value(GREY))
    )
    labels = base.mark_text(align="left", dx=5, color=GREY, size=13).encode(
        text=alt.Text("probability:Q", format=".0%")
    )
    return bars + labels


def plot_timeline(timeline: pd.DataFrame, reference: str | None) -> alt.LayerChart:
    """Plot the probability of speech against time.

    Args:
        timeline: The columns `seconds` and `speaking`, with a row per frame.
        reference: The run-length encoded frame labels, whose speech is drawn as grey bands.
    """
    speech_spans = find_speech_spans(reference or "") + timeline["seconds"][0]
    bands = (
        alt.Chart(speech_spans).mark_rect(color=GREY, opacity=0.25).encode(x="start:Q", x2="end:Q")
    )
    title = "Seconds (grey: labelled as speech)" if reference else "Seconds"
    line = alt.Chart(timeline, height=200).mark_line(color=BLUE)
    return bands + line.encode(
        x=alt.X("seconds:Q", title=title),
        y=alt.Y("speaking:Q", title="Speaking", axis=PERCENT_AXIS, scale=UNIT_SCALE),
    )


def plot_confusion_matrix(
    cells: pd.DataFrame, classes: list[str], value_column: str = "count"
) -> alt.LayerChart:
    """Plot a confusion matrix. A click sets the selection "cell".

    Args:
        cells: The columns `truth`, `predicted`, `count` and `rate`, with a row per non-empty cell.
        classes: The classes to show, in order.
        value_column: "count" or "rate".
    """
    cells = cells[cells["truth"].isin(classes) & cells["predicted"].isin(classes)]
    # The shade is positive on the diagonal and negative elsewhere.
    sign = (cells["truth"] == cells["predicted"]).map({True: 1, False: -1})
    intensity = (cells[value_column] / cells[value_column].max()) ** 0.5
    cells = cells.assign(shade=sign * intensity)
    colour_scale = alt.Scale(
        domain=[-1, 0, 1e-9, 1], range=[ORANGE, "#ffe2bd", "#d3e9f7", "#4aa3d8"], interpolate="rgb"
    )
    font_size = min(13, max(8, 520 // len(classes)))
    axis_options: dict[str, Any] = {
        "labelFontSize": font_size,
        "labelOverlap": False,
        "labelFlush": False,
        "labelLimit": 110,
        "grid": True,
        "tickBand": "extent",
        "gridOpacity": 0.5,
    }
    base = alt.Chart(cells, height=min(720, 250 + 12 * len(classes))).encode(
        x=alt.X(
            "predicted:N",
            title="Read as",
            scale=alt.Scale(domain=classes),
            axis=alt.Axis(labelAngle=-90 if len(classes) > 6 else 0, **axis_options),
        ),
        y=alt.Y(
            "truth:N",
            title="Said",
            scale=alt.Scale(domain=classes),
            axis=alt.Axis(labelBaseline="middle", **axis_options),
        ),
        tooltip=[
            alt.Tooltip("truth:N", title="Said"),
            alt.Tooltip("predicted:N", title="Read as"),
            "count:Q",
            alt.Tooltip("rate:Q", format=".0%"),
        ],
    )
    cell_selection = alt.selection_point("cell", fields=["truth", "predicted"], toggle=False)
    rectangles = (
        base.mark_rect(cursor="pointer")
        .add_params(cell_selection)
        .encode(color=alt.Color("shade:Q", legend=None, scale=colour_scale))
    )
    expression = "format(datum.rate * 100, '.0f')" if value_column == "rate" else "datum.count"
    labels = base.transform_calculate(label=expression).mark_text(
        size=font_size - 1, color="#111", cursor="pointer", aria=False
    )
    return rectangles + labels.encode(text="label:N")


def plot_class_errors(class_metrics: pd.DataFrame) -> alt.LayerChart:
    """Plot the error rates of up to `MAX_ERROR_BARS` classes. A click sets the selection "word".

    Args:
        class_metrics: `Evaluation.per_class`, which lists the worst class first.
    """
    table = class_metrics[class_metrics["errors"] > 0].head(MAX_ERROR_BARS).reset_index()
    base = alt.Chart(table, height=alt.Step(24)).encode(
        y=alt.Y("class:N", sort=None, title=None, axis=alt.Axis(labelLimit=120)),
        x=alt.X(
            "error_rate:Q",
            title="Error rate",
            axis=alt.Axis(format="%", values=[0, 0.5, 1]),
            scale=alt.Scale(domain=[0, table["error_rate"].max() + 0.8], nice=False),
        ),
        tooltip=[
            "class:N",
            "errors:Q",
            "clips:Q",
            alt.Tooltip("taken_for:N", title="Most often read as"),
        ],
    )
    bars = base.mark_bar(color=ORANGE, cursor="pointer").add_params(
        alt.selection_point("word", fields=["class"], toggle=False)
    )
    labels = base.transform_calculate(
        label="datum.errors + ' of ' + datum.clips + '; ' "
        "+ datum.taken_times + ' as ' + datum.taken_for"
    ).mark_text(align="left", dx=6, color=GREY, size=12, aria=False)
    return bars + labels.encode(text="label:N")


def plot_frame_importance(importance: pd.DataFrame, frame_index: int) -> alt.LayerChart:
    """Plot each frame's share of an attribution.

    Args:
        importance: `Explanation.importance`.
        frame_index: The frame to mark with a vertical line.
    """
    regions = (importance["word"] > 0.5).map({True: "the word", False: "around it"})
    base = alt.Chart(importance.assign(region=regions), height=190)
    x = alt.X("frame:O", title="Frame", axis=alt.Axis(labelAngle=0, labelOverlap=True))
    colour = alt.Color(
        "region:N",
        title=None,
        scale=alt.Scale(domain=["the word", "around it"], range=[BLUE, GREY]),
        legend=alt.Legend(orient="top"),
    )
    bars = base.mark_bar().encode(
        x=x,
        y=alt.Y("share:Q", title="Share of the map", axis=PERCENT_AXIS),
        color=colour,
        tooltip=["frame:O", alt.Tooltip("seconds:Q", format=".2f")],
    )
    marker = base.transform_filter(alt.datum.frame == frame_index).mark_rule(color=ORANGE, size=2)
    return bars + marker.encode(x=x)


def plot_lines(
    table: pd.DataFrame, x: str, y: str, group_column: str, **x_axis_options: Any
) -> alt.Chart:
    """Plot a line for each group. The lines differ in dash pattern as well as in colour.

    Args:
        table: A row per point. Rows without a value in `y` are skipped.
        x: The column of the horizontal axis.
        y: The column of the vertical axis.
        group_column: The column that names each point's line.
        **x_axis_options: Passed to `alt.Axis`.
    """
    legend = alt.Legend(orient="bottom", title=None, columns=2, labelLimit=220)
    colour_scale = alt.Scale(range=[BLUE, ORANGE, GREEN, GREY, PINK, LIGHT_BLUE])
    y_title = y.replace("val_", "validation ").capitalize()
    return (
        alt.Chart(table.dropna(subset=y), height=300)
        .mark_line()
        .encode(
            x=alt.X(f"{x}:Q", title=x.capitalize(), axis=alt.Axis(**x_axis_options)),
            y=alt.Y(f"{y}:Q", title=y_title, scale=alt.Scale(zero=False)),
            color=alt.Color(f"{group_column}:N", legend=legend, scale=colour_scale, sort=None),
            strokeDash=alt.StrokeDash(f"{group_column}:N", legend=legend, sort=None),
        )
    )


def plot_speaker_scores(speaker_scores: pd.DataFrame, metric_title: str) -> alt.LayerChart:
    """Plot each speaker's score with its 95% interval.

    Args:
        speaker_scores: `Evaluation.by_speaker`.
        metric_title: The name of the score, for the axis.
    """
    base = alt.Chart(speaker_scores, height=alt.Step(28)).encode(
        y=alt.Y("speaker:N", title=None), tooltip=["clips:Q"]
    )
    intervals = base.mark_rule(color=BLUE, size=2).encode(
        x=alt.X("low:Q", title=f"{metric_title}, with its 95% interval", axis=PERCENT_AXIS),
        x2="high:Q",
    )
    return intervals + base.mark_circle(color=BLUE, size=90, opacity=1).encode(x="score:Q")


def plot_calibration(bins: pd.DataFrame) -> alt.LayerChart:
    """Plot a reliability diagram.

    Args:
        bins: The columns `confidence`, `accuracy`, `low`, `high` and `clips`, with a row per bin.
    """
    x = alt.X("confidence:Q", title="How sure", axis=PERCENT_AXIS, scale=UNIT_SCALE)
    y = alt.Y("accuracy:Q", title="How often right", axis=PERCENT_AXIS, scale=UNIT_SCALE)
    endpoints = pd.DataFrame({"confidence": [0, 1], "accuracy": [0, 1]})
    diagonal = alt.Chart(endpoints).mark_line(color=GREY, strokeDash=[4, 4]).encode(x=x, y=y)
    base = alt.Chart(bins, height=320).encode(x=x, tooltip=["clips:Q"])
    points = base.mark_circle(color=BLUE, size=90, opacity=1).encode(y=y)
    intervals = base.mark_rule(color=BLUE).encode(y="low:Q", y2="high:Q")
    return diagonal + points + intervals


def plot_embeddings(points: pd.DataFrame, group_column: str) -> alt.Chart:
    """Plot a 2-D projection of features. The groups differ in shape as well as in colour.

    Args:
        points: The columns `x`, `y`, `word`, `speaker`, `language` and `clip`.
        group_column: The column that names each point's group.
    """
    legend = alt.Legend(title=None, symbolLimit=26)
    colours = [BLUE, ORANGE, GREEN, PINK, GREY, LIGHT_BLUE]
    if points[group_column].nunique() > len(colours):
        colour_scale = alt.Scale(scheme="tableau20")
    else:
        colour_scale = alt.Scale(range=colours)
    return (
        alt.Chart(points, height=500)
        .mark_point(filled=True, size=70, opacity=0.85)
        .encode(
            x=alt.X("x:Q", axis=None),
            y=alt.Y("y:Q", axis=None),
            color=alt.Color(f"{group_column}:N", legend=legend, scale=colour_scale),
            shape=alt.Shape(f"{group_column}:N", legend=legend),
            tooltip=["word:N", "speaker:N", "language:N", "clip:N"],
        )
    )


def plot_gate_rates(closing_rates: pd.DataFrame) -> alt.Chart:
    """Plot how often lateral inhibition closes the gate of each feature.

    Args:
        closing_rates: The columns `feature` and `closed`, in descending order of `closed`.
    """
    return (
        alt.Chart(closing_rates, height=220)
        .mark_bar(color=ORANGE)
        .encode(
            x=alt.X(
                "feature:O",
                sort=None,
                title="Features, the most often shut first",
                axis=alt.Axis(labels=False, ticks=False),
            ),
            y=alt.Y("closed:Q", title="Gate shut", axis=PERCENT_AXIS, scale=UNIT_SCALE),
            tooltip=["feature:O", alt.Tooltip("closed:Q", format=".0%")],
        )
    )


def plot_class_sizes(class_sizes: pd.DataFrame) -> alt.Chart:
    """Plot the number of examples of the first `MAX_SIZE_BARS` classes.

    Args:
        class_sizes: `Dataset.classes`: a row per word and a column per split.
    """
    table = class_sizes.head(MAX_SIZE_BARS).reset_index()
    counts = table.melt("word", var_name="split", value_name="clips")
    colour_scale = alt.Scale(domain=list(class_sizes), range=[BLUE, ORANGE, GREY])
    legend = alt.Legend(title=None, orient="top")
    return (
        alt.Chart(counts, height=alt.Step(20))
        .mark_bar()
        .encode(
            y=alt.Y("word:N", sort=None, title=None),
            x=alt.X("clips:Q", title="Times said", axis=alt.Axis(tickMinStep=1)),
            color=alt.Color("split:N", scale=colour_scale, legend=legend),
            tooltip=["word:N", "split:N", "clips:Q"],
        )
    )
