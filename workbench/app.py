"""The app's entry point: `streamlit run workbench/app.py`."""

from contextlib import ExitStack
from pathlib import Path

import streamlit as st

from lipread_core.utils.allocator import tune_allocator
from lipread_core.utils.logs import log_to_stderr
from views import (
    compare,
    data,
    embeddings,
    error_analysis,
    overview,
    perturbations,
    runs,
    saliency,
    tables,
    teach,
)
from views.messages import display_errors
from views.selection import select_run
from views.widgets import URL_STATE

RUN_PAGES = {  # These pages show the run that is selected in the sidebar.
    "Read": overview.show_page,
    "Errors": error_analysis.show_page,
    "Saliency": saliency.show_page,
    "What if": perturbations.show_page,
    "Compare": compare.show_page,
    "Inside": embeddings.show_page,
    "Runs": runs.show_page,
}
STANDALONE_PAGES = {"Teach": teach.show_page, "Data": data.show_page, "Tables": tables.show_page}


@st.cache_resource(show_spinner=False)
def configure_process() -> ExitStack:
    """Tune the allocator and set up logging, once, although Streamlit reruns this script.

    Returns:
        The open logging context. The cache holds it for the lifetime of the server.
    """
    tune_allocator()
    logging_context = ExitStack()
    logging_context.enter_context(log_to_stderr())
    return logging_context


configure_process()
st.set_page_config("Lipread Workbench", "👄", layout="wide")
st.html(Path(__file__).with_name("style.css"))
st.sidebar.title("Lipread Workbench")
page = st.segmented_control(
    "Page",
    [*RUN_PAGES, *STANDALONE_PAGES],
    default="Read",
    required=True,
    key="page",
    label_visibility="collapsed",
    **URL_STATE,
)
with display_errors():
    if page in RUN_PAGES:
        RUN_PAGES[page](select_run())
    else:
        STANDALONE_PAGES[page]()
