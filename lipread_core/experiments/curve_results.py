"""The results of an experiment that a paper reports as a figure instead of a table."""

import base64
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from lipread_core.evaluation import formatting
from lipread_core.experiments.results import ExperimentResults
from lipread_core.utils.storage import write_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class CurveResults(ExperimentResults):
    """Results that are shown as a figure with a caption. See `ExperimentResults`."""

    @cached_property
    def figure(self) -> "Figure":
        """The Matplotlib figure, titled with what it was measured on."""
        from lipread_core.experiments.paper_b_figures import FIGURE_FUNCTIONS

        figure = FIGURE_FUNCTIONS[self.experiment.name](self)
        figure.suptitle(f"Measured: {self.measured_on}", fontsize=10, parse_math=False)
        return figure

    def render_png(self) -> bytes:
        """Return `figure` as the content of a PNG file."""
        from lipread_core.evaluation.plots import render_png

        return render_png(self.figure)

    def write(self, directory: Path) -> None:
        """Write the figure as a PNG file, with the data that it is computed from.

        Args:
            directory: The output directory.
        """
        super().write(directory)
        write_bytes(directory / f"{self.experiment.name}.png", self.render_png())

    @property
    def caption(self) -> str:
        """The notes, with the paper's reported result after the name of its corpus."""
        published_note, *other_notes = self.notes
        return " ".join([published_note, self.experiment.reported_result, *other_notes])

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        encoded_png = base64.b64encode(self.render_png()).decode()
        image = f"![{self.experiment.name}](data:image/png;base64,{encoded_png})"
        parts = [f"**{self.experiment.title}**", image, formatting.escape_markdown(self.caption)]
        return {"text/markdown": "\n\n".join(parts)}

    def __repr__(self) -> str:
        return f"{self.experiment.title}\n{self.caption}"
