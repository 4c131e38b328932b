"""The style of every figure: sized for a two-column page, with one color for each variant."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ermakov.core.arrays import Array
from ermakov.experiments.sweep.labels import get_label
from ermakov.io.plotting import save_figure

FIGURE_WIDTH_INCHES = 7.2  # both columns of a page
MAX_ANNOTATED_SIZE = 6  # the most rows or columns for which a heatmap's cells fit their values
# The fraction of the color scale beyond which white text is more legible (empirical).
DARK_CELL_FRACTION = 0.6

# Okabe and Ito's palette, which is safe for color blindness. The dashes help in grayscale.
_VARIANT_STYLES = {
    "pinn": ("#000000", "-"),
    "pinn-tau": ("#E69F00", (0, (4, 1.5))),
    "adiabatic": ("#CC79A7", (0, (4, 1.5))),
    "eb-coords": ("#0072B2", (0, (4, 1, 1, 1))),
    "no-phase": ("#56B4E9", (0, (4, 1, 1, 1))),
    "heat-control": ("#009E73", (0, (1, 1))),
    "eb-net": ("#D55E00", "-"),
}
_DEFAULT_STYLE = ("#777777", (0, (2, 2)))

_RC_PARAMS: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "lines.linewidth": 1.2,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "legend.handlelength": 2.2,
    "legend.columnspacing": 1.0,
    "legend.labelspacing": 0.25,
    "legend.borderaxespad": 0.1,
    "pdf.fonttype": 42,
}


def get_variant_style(variant: str) -> dict[str, Any]:
    """Return the color, line style and label of `variant`, as keyword arguments of `Axes.plot`."""
    color, linestyle = _VARIANT_STYLES.get(variant, _DEFAULT_STYLE)
    return {"color": color, "linestyle": linestyle, "label": get_label(variant)}


@contextmanager
def create_figure(directory: Path, name: str, height: float) -> Iterator[Figure]:
    """Yield a figure of `height` inches, and then save it in `directory` as `name`.pdf and .png."""
    with matplotlib.rc_context(_RC_PARAMS):
        figure = Figure(figsize=(FIGURE_WIDTH_INCHES, height), layout="constrained")
        yield figure
        save_figure(figure, directory, name)


def draw_heatmap(axes: Axes, matrix: Array, title: str, row_label: str, column_label: str) -> None:
    """Draw a matrix on a color scale that is symmetric about zero.

    Parameters
    ----------
    axes : Axes
        Where to draw.
    matrix : ndarray, shape (rows, columns)
        Real values. A small matrix has them written in its cells, and a large one a color bar.
    title, row_label, column_label : str
        The texts above, left of and below the matrix.
    """
    limit = np.abs(matrix).max()
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    if max(matrix.shape) > MAX_ANNOTATED_SIZE:
        axes.figure.colorbar(image, ax=axes)
    else:
        for (row, column), value in np.ndenumerate(matrix):
            color = "white" if abs(value) > DARK_CELL_FRACTION * limit else "black"
            text = f"{round(value, 2) + 0.0:.2f}"  # adding 0.0 turns -0.0 into 0.0
            axes.text(column, row, text, ha="center", va="center", color=color, size=7)
    axes.set(title=title, ylabel=row_label, xlabel=column_label)
    axes.locator_params(integer=True)
