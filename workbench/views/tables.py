"""The Tables page: the papers' tables and figures, with published and measured values."""

from pathlib import Path

import streamlit as st

from lipread_core.experiments.lookup import EXPERIMENTS, list_result_directories, read_results
from lipread_core.experiments.table_results import TableResults
from lipread_core.utils.storage import get_modification_stamp
from views import cache, widgets
from views.messages import format_message
from views.widgets import URL_STATE


def show_page() -> None:
    """Show the page."""
    left, right = st.columns([3, 2])
    experiment_name = left.selectbox(
        "Experiment",
        list(EXPERIMENTS),
        format_func=lambda name: EXPERIMENTS[name].title,
        key="table",
        **URL_STATE,
    )
    if directories := list_result_directories(experiment_name):
        result_name = right.selectbox("Measured", list(directories), key="measured", **URL_STATE)
        _show_results(experiment_name, directories[result_name])
    st.markdown("To measure it on your data, run this. The result then appears under “Measured”.")
    st.code(f"lipread reproduce {experiment_name} --data DATASET", "bash")


def _show_results(experiment_name: str, directory: Path) -> None:
    modification_stamp = get_modification_stamp(directory)
    results = cache.get_dataset_result(
        ("table", modification_stamp), lambda: read_results(experiment_name, directory)
    )
    if isinstance(results, TableResults):
        st.markdown(format_message(" ".join(results.notes)))
        widgets.show_table(results.frame, experiment_name, height="content")
        if not results.verdicts.empty:
            widgets.show_table(results.verdicts, f"{experiment_name}-verdicts")
    else:
        st.image(cache.get_dataset_result(("figure", modification_stamp), results.render_png))
        st.caption(format_message(results.caption))
