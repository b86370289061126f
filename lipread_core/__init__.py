"""A lip-reading research workbench: prepare video, train, read, and see where the model looked."""

from lipread_core.api import (
    download,
    evaluate,
    explain,
    import_run,
    list,
    load_dataset,
    load_run,
    predict,
    prepare,
    reproduce,
    reproduce_figure,
    shipped_results,
    sweep,
    teach,
    train,
    workbench,
)
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.version import VERSION

__all__ = [
    "LipreadError",
    "download",
    "evaluate",
    "explain",
    "import_run",
    "list",
    "load_dataset",
    "load_run",
    "predict",
    "prepare",
    "reproduce",
    "reproduce_figure",
    "shipped_results",
    "sweep",
    "teach",
    "train",
    "workbench",
]
__version__ = VERSION
