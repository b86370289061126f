"""Display the library's errors and warnings, with widgets in place of its Python parameters."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import streamlit as st

from lipread_core.evaluation.formatting import escape_markdown
from lipread_core.utils.errors import LipreadError, render_parameters

# The label of the widget that sets each parameter. The pages take their labels from here.
WIDGET_LABELS = {
    "data": "Scored on",
    "split": "Split",
    "start": "Start, s",
    "end": "End, s",
    "cropped": "It shows only a mouth",
    "fps": "Frames a second",
    "face": "Face",
    "method": "Method",
    "target": "Why this",
    "against": "And not that",
    "layer": "Grad-CAM layer",
    "hide_frames": "Hide frames",
    "hide_region": "Hide",
    "flip": "Flip left and right",
    "rotate": "Rotate, degrees",
    "blur": "Blur, pixels",
    "brightness": "Brightness",
    "speed": "Speed",
    "max_clips": "Maximum clips",
    "init": "Start from",
}
# Parameters of `lipread prepare` and `lipread train`. A message says where they can be set.
COMMAND_PARAMETERS = {
    "cropped",
    "device",
    "face",
    "fps",
    "language",
    "limit",
    "overwrite",
    "precision",
    "test",
    "transcribe",
    "unlabelled",
    "val",
    "words",
}
_displayed_errors: ContextVar[set[str]] = ContextVar("displayed_errors")


def format_message(message: str) -> str:
    """Convert an error, a warning or a note of the library to Markdown for a page.

    Args:
        message: Plain text that names Python parameters in backticks.

    Returns:
        Escaped Markdown that names widgets instead.
    """
    return escape_markdown(render_parameters(message, _describe_widget))


def format_preparation_message(message: str) -> str:
    """Rewrite a message about the preparation of a dataset, which no widget controls.

    Args:
        message: Plain text that names Python parameters in backticks.

    Returns:
        Plain text that refers to the command line instead.
    """
    return render_parameters(message, _describe_command_option)


def _describe_widget(name: str, value: str | None) -> str | None:
    if name not in WIDGET_LABELS:
        return _describe_command_option(name, value)
    description = f"“{WIDGET_LABELS[name]}”{_describe_value(value)}"
    if name == "init":  # Other pages suggest fine-tuning too.
        description += " on the Teach page"
    return description


def _describe_command_option(name: str, value: str | None) -> str | None:
    if name == "name":
        return name
    if name not in COMMAND_PARAMETERS:
        return None
    return f"the command line's {name} option{_describe_value(value)}"


def _describe_value(value: str | None) -> str:
    return "" if value in (None, "True") else f" set to {value}"


@contextmanager
def display_errors() -> Iterator[None]:
    """Display a user error as a message. Nested blocks display each distinct message once.

    A fragment needs its own block: Streamlit handles its exceptions before any enclosing one.
    """
    displayed_errors = _displayed_errors.get(set())
    token = _displayed_errors.set(displayed_errors)
    try:
        yield
    except (LipreadError, OSError) as error:
        if str(error) not in displayed_errors:
            displayed_errors.add(str(error))
            st.error(format_message(str(error)))
    finally:
        _displayed_errors.reset(token)
