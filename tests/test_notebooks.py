import nbformat
import pytest
from nbclient import NotebookClient

from conftest import ROOT

NOTEBOOK_PATHS = sorted((ROOT / "notebooks").glob("*.ipynb"))
# Changes each of the viewer's widgets, and checks that each change renders a new image.
VIEWER_CELL_SOURCE = """
viewer = run.viewer()
selector_row, slider_row, image = viewer.children[:3]
clip_selector, target_selector = selector_row.children
frame_slider, _ = slider_row.children
images = [bytes(image.value)]
changes = [(frame_slider, "value", 11), (target_selector, "index", 2), (clip_selector, "index", 1)]
for widget, attribute, value in changes:
    setattr(widget, attribute, value)
    images.append(bytes(image.value))
assert len(set(images)) == 4
"""


@pytest.mark.parametrize("path", NOTEBOOK_PATHS, ids=lambda path: path.stem)
def test_notebook_has_stored_outputs_and_executes(drawn_dataset, tmp_path, path):
    notebook = nbformat.read(path, as_version=4)
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    (parameter_cell,) = (
        cell for cell in code_cells if "parameters" in cell.metadata.get("tags", [])
    )
    output_cells = [cell for cell in code_cells if cell is not parameter_cell]
    assert all(cell.outputs for cell in output_cells)

    parameter_cell.source += '\nSETTINGS = SETTINGS | {"epochs": 1}'
    if path.stem == "00_tour":
        notebook.cells.append(nbformat.v4.new_code_cell(VIEWER_CELL_SOURCE))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert all(cell.outputs for cell in output_cells)
