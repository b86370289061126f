"""Execute notebooks in place, with an empty home: `python scripts/run_notebooks.py FILE...`.

Progress bars and widget state are removed, because they need a running kernel.
"""

import os
import sys
import tempfile
import time

import nbformat
from nbclient import NotebookClient

WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"


def remove_interactive_outputs(cell: nbformat.NotebookNode) -> None:
    """Remove a cell's progress bars, and replace its widgets with a line of text.

    Args:
        cell: An executed code cell. It is modified in place.
    """
    cell.outputs = [output for output in cell.outputs if output.output_type != "display_data"]
    for output in cell.outputs:
        if WIDGET_MIME_TYPE in output.get("data", {}):
            output.data = {"text/plain": "(Run this cell to use the viewer.)"}


def execute_notebook(path: str) -> None:
    """Execute a notebook, and store its outputs in the same file.

    Args:
        path: The notebook's file.
    """
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False, store_widget_state=False).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            remove_interactive_outputs(cell)
    nbformat.write(notebook, path)


def main() -> None:
    """Execute each notebook on the command line, and print its duration."""
    with tempfile.TemporaryDirectory() as home_directory:
        os.environ["LIPREAD_HOME"] = home_directory
        for path in sys.argv[1:]:
            start_time = time.monotonic()
            execute_notebook(path)
            print(f"{path}: {time.monotonic() - start_time:.0f} s", flush=True)


if __name__ == "__main__":
    main()
