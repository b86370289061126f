"""Exceptions for mistakes that a user can fix.

A message is one line: the cause, then the remedy. It names a parameter as Python does, in
backticks: "choose another `name`, or pass `overwrite=True`". Warnings and notes do the same. The
command line and the app pass such text through `render_parameters`, to name an option or a widget.
"""

import re
from collections.abc import Callable

PARAMETER_PATTERN = re.compile(r"`([a-z_]+)(?:=([^`]+))?`")


class LipreadError(Exception):
    """A mistake that the user can fix."""

    @property
    def parameters(self) -> list[str]:
        """The names that the message gives in backticks."""
        return [name for name, _ in PARAMETER_PATTERN.findall(str(self))]

    def _render_traceback_(self) -> list[str]:
        """IPython's hook: a notebook shows the message without a stack trace."""
        return [f"{type(self).__name__}: {self}"]


class VideoTooLongError(LipreadError):
    """A video has more frames than a model, or a clip of a dataset, can hold."""


class NoFaceError(LipreadError):
    """No face was detected in a video."""


class BusyError(LipreadError):
    """Another process is writing the same dataset or run."""


def render_parameters(text: str, render: Callable[[str, str | None], str | None]) -> str:
    """Rewrite the parameters that `text` names in backticks.

    Args:
        text: An error message, warning or note.
        render: Maps a parameter's name, and its value if one is given, to the replacement. It
            returns None for a name that it does not know.

    Returns:
        The rewritten text.
    """
    return PARAMETER_PATTERN.sub(lambda match: render(match[1], match[2]) or match[0], text)
