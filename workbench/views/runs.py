"""The Runs page: learning curves, including those of unfinished runs, scores and settings."""

import pandas as pd
import streamlit as st

from lipread_core.checkpoints.lookup import list_run_directories, list_unfinished_directories
from lipread_core.checkpoints.run_directory import read_histories
from lipread_core.utils.settings import flatten_settings
from views import charts, widgets
from views.messages import display_errors
from views.selection import RunSelection
from views.widgets import URL_STATE

REFRESH_SECONDS = 3


def show_page(selection: RunSelection) -> None:
    """Show the page for the run and the data in `selection`."""
    run = selection.run
    other_names = [name for name in list_run_directories() if name != run.name]
    extra_names = st.sidebar.multiselect(
        "Beside", other_names, key="curves", max_selections=5, **URL_STATE
    )
    _show_learning_curves([run.name, *extra_names])
    st.subheader("Scores", anchor=False, divider="gray")
    st.caption("To evaluate this checkpoint on any other dataset, choose it under “Scored on”.")
    with display_errors():
        evaluation = selection.evaluate()
        widgets.show_scores(evaluation)
        with st.expander("Every prediction"):
            widgets.show_table(evaluation.predictions, "predictions")
    with st.expander("Settings"):
        settings = flatten_settings(run.metadata.config | {"hardware": run.metadata.hardware})
        table = pd.DataFrame({"setting": settings.keys(), "value": map(str, settings.values())})
        widgets.show_table(table, "settings")


def _load_histories(names: list[str]) -> pd.DataFrame:
    """Load each run separately, so that a corrupt one does not hide the other curves."""
    tables = [pd.DataFrame()]
    for name in names:
        with display_errors():
            tables.append(read_histories([name]))
    # Every call of `read_histories` also returns the unfinished runs.
    return pd.concat(tables, ignore_index=True).drop_duplicates()


@st.fragment(run_every=REFRESH_SECONDS)
@display_errors()
def _show_learning_curves(names: list[str]) -> None:
    st.subheader("Learning curves", anchor=False)
    histories = _load_histories(names)
    if list_unfinished_directories():
        st.caption(
            "Runs that are still training, or were stopped, are drawn too, and follow their "
            "progress."
        )
    if histories.empty:
        st.info(
            "An imported run has no learning curve. Start one with `lipread train`, and it "
            "appears here."
        )
        return
    validation_metrics = [name for name in histories if name.startswith("val_")]
    second_metric = validation_metrics[0] if validation_metrics else "learning_rate"
    for column, metric in zip(st.columns(2, gap="large"), ["loss", second_metric], strict=True):
        column.altair_chart(charts.plot_lines(histories, "epoch", metric, "run", tickMinStep=1))
