"""Tasks: what a model is trained to do, and how it is scored. Importing them imports no torch.

Every module of this package is imported at the first lookup, so a new task needs only its file.
"""

import importlib
import pkgutil
from functools import cache

from lipread_core.tasks.base import TASKS, Task


def get_task(name: str) -> Task:
    """Return the task called `name`, such as "words", "sentences", "speaking" or "frame-words"."""
    _import_task_modules()
    return TASKS.get(name)


@cache
def _import_task_modules() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
