"""Plot a fitted potential with its band and levels, and the measured and fitted densities."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ermakov.core.arrays import Array
from ermakov.inverse.estimator import Estimate
from ermakov.io.plotting import BLUE, ORANGE, NotebookFigure

DENSITY_OFFSET = 1.25  # vertical distance between successive states, in peak heights


def draw_fit(
    estimate: Estimate, x: Array, V: Array, band: tuple[Array, Array], depth: float
) -> Figure:
    """Draw the panels of `Fit.plot`.

    Parameters
    ----------
    estimate
        The source of the levels and the densities.
    x, V, band
        Ascending positions, and V and the edges of its band there. Each has shape (points,).
    depth
        The highest level minus the minimum of V. A wider band is marked as not determined.
    """
    figure = NotebookFigure(figsize=(9, 5), layout="constrained")
    panels = figure.subplot_mosaic("VD;BD", height_ratios=(3, 1), sharex=True)
    lower, upper = band
    is_determined = upper - lower < depth
    levels = estimate.compute_levels()
    axes = panels["V"]
    axes.fill_between(x, lower, upper, color=BLUE, alpha=0.25, linewidth=0, label="95% band")
    axes.plot(x, np.where(is_determined, V, np.nan), color=BLUE, label="potential")
    for n, level in enumerate(levels):
        allowed = np.where(is_determined & (level > V), level, np.nan)
        axes.plot(x, allowed, color="0.2", linewidth=0.8, label=None if n else "levels")
    axes.fill_between(
        x, 0, 1, where=~is_determined, transform=axes.get_xaxis_transform(),
        facecolor="none", edgecolor="0.6", hatch="///", linewidth=0, label="not determined",
    )  # fmt: skip
    limits = (levels[-1] - 1.2 * depth, levels[-1] + 1.2 * depth)
    axes.set(ylabel="$V$", xlim=(x[0], x[-1]), ylim=limits, title="Potential")
    _draw_densities(panels["D"], estimate)
    panels["B"].semilogy(x, (upper - lower) / 2, color=BLUE)
    panels["B"].set(xlabel="$x$", ylabel="half-width\nof the band")
    figure.legend(loc="outside lower center", ncols=6, frameon=False, fontsize=9)
    return figure


def _draw_densities(axes: Axes, estimate: Estimate) -> None:
    data = estimate.data
    x = data.units.unscale_x(data.x)
    offsets = DENSITY_OFFSET * np.arange(len(data.energies))
    for n, offset in enumerate(offsets):
        measured = offset + data.densities[n]
        fitted = offset + estimate.densities[n]
        axes.plot(x, measured, ".", color="0.5", markersize=2.5, label=None if n else "data")
        axes.plot(x, fitted, color=ORANGE, linewidth=1.1, label=None if n else "fit")
    axes.set_yticks(offsets, [str(n) for n in range(len(offsets))])
    axes.set(xlabel="$x$", ylabel="state (each density over its peak)")
    axes.set_title(rf"Densities: reduced $\chi^2$ = {estimate.diagnosis.chi2:.3g}")
