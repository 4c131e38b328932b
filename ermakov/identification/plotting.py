"""Plot an identified trap: Ω² with its band, the measured and fitted widths, and the residuals."""

from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ermakov.core.arrays import Array
from ermakov.identification.diagnosis import TrapDiagnosis
from ermakov.io.plotting import LINE_COLORS, NotebookFigure

LINE_STYLES = ("-", "--", ":")  # with the colors, enough for the 15 couplings of six axes
MAX_LINEAR_WIDTH_RATIO = 30  # widths with a larger range get a logarithmic axis


def draw_trap_fit(
    diagnosis: TrapDiagnosis, covariances: Array, t: Array, omega2: Array, band: tuple[Array, Array]
) -> Figure:
    """Draw the panels of `TrapFit.plot`.

    Parameters
    ----------
    diagnosis
        The source of the measured data and the residuals.
    covariances
        The fitted covariances at the measured times, shape (times, 2N, 2N).
    t
        The times at which to draw Ω², shape (points,).
    omega2, band
        Ω², and the lower and the upper edge of its band, each of shape (points, N, N).
    """
    N = diagnosis.data.axis_count
    figure = NotebookFigure(figsize=(9, 5.5), layout="constrained")
    lower_left = "Coupling" if N > 1 else "Stiffness"
    panels = figure.subplot_mosaic([["Stiffness", "Widths"], [lower_left, "Misfit"]], sharex=True)
    lower, upper = band
    entries = {"Stiffness": [(i, i) for i in range(N)], "Coupling": list(combinations(range(N), 2))}
    for name, indices in entries.items():
        for n, (i, j) in enumerate(indices):
            axes = panels[name]
            color = LINE_COLORS[n % len(LINE_COLORS)]
            label = rf"$\Omega^2_{{{i + 1}{j + 1}}}$"
            axes.fill_between(t, lower[:, i, j], upper[:, i, j], color=color, alpha=0.25, lw=0)
            axes.plot(
                t, omega2[:, i, j], LINE_STYLES[n // len(LINE_COLORS)], color=color, label=label
            )
            axes.set(title=f"{name}, with its 95% band", ylabel=r"$\Omega^2$")
    panels[lower_left].set_xlabel("$t$")
    _draw_widths(panels["Widths"], diagnosis, covariances)
    _draw_residuals(panels["Misfit"], diagnosis)
    if N > 1:
        for name in ("Stiffness", "Coupling", "Widths"):
            panels[name].legend(frameon=False, ncols=3, fontsize=9)
    return figure


def _draw_widths(axes: Axes, diagnosis: TrapDiagnosis, covariances: Array) -> None:
    data = diagnosis.data
    for i, color in enumerate(LINE_COLORS[: data.axis_count]):
        label = f"$x_{i + 1}$"
        axes.plot(data.times, np.sqrt(data.covariances[:, i, i]), ".", color=color, markersize=3)
        axes.plot(data.times, np.sqrt(covariances[:, i, i]), color=color, lw=1, label=label)
    min_width, max_width = axes.dataLim.intervaly
    axes.set(title="Widths: data and fit", ylabel="s.d.")
    axes.set_yscale("log" if max_width > MAX_LINEAR_WIDTH_RATIO * min_width else "linear")


def _draw_residuals(axes: Axes, diagnosis: TrapDiagnosis) -> None:
    data = diagnosis.data
    title = "All entries"
    axes.plot(data.times, np.sqrt(diagnosis.mean_squares), ".", color="0.4", markersize=3)
    if diagnosis.chi2 is not None:
        title += rf": reduced $\chi^2$ = {diagnosis.chi2:.3g}"
        axes.plot(data.times, data.weights**-0.5, color="k", lw=1, label="from the samples")
        axes.legend(frameon=False, fontsize=9, loc="lower right")
    axes.set(title=title, xlabel="$t$", ylabel="r.m.s. relative misfit", ylim=(0, None))
