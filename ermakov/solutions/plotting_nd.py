"""The figure and the animation of a solution of a problem in matrix form.

A *snapshot* is an image of the marginal density of the first two axes at one time. Its *window*
holds the lower and the upper limit of each of those axes.
"""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
lazy from matplotlib.animation import FuncAnimation

from ermakov.core.arrays import Array
from ermakov.io.plotting import NotebookAnimation, NotebookFigure
from ermakov.solutions import plotting
from ermakov.solutions.solution import Solution

TIME_COUNT = 121
PIXEL_COUNT = 121  # pixels along each axis of a snapshot
WINDOW_RADIUS = 3.5  # standard deviations that an image shows on each side of the mean
# All times share one window if it is less than this many times as wide as the narrowest density's.
MAX_WINDOW_RATIO = 8
MAX_CURVE_COUNT = 6  # more axes or modes are shown as an image
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def plot_solution(solution: Solution, end: float) -> Figure:
    """Draw three snapshots of `solution` up to `end`, and below them its moments and energy."""
    t = np.linspace(0, end, TIME_COUNT)
    columns = solution.columns(t)
    figure = NotebookFigure(figsize=(11, 6.2))
    # Fixed margins avoid Matplotlib's slow layout pass.
    margins = {"left": 0.07, "right": 0.96, "top": 0.91, "bottom": 0.08}
    top, bottom = figure.subplots(2, 3, gridspec_kw=margins | {"wspace": 0.32, "hspace": 0.36})
    plotting.annotate_method(figure, solution, end, position=(0.96, 0.965))

    rows = [0, TIME_COUNT // 2, TIME_COUNT - 1]
    windows = _compute_windows({name: values[rows] for name, values in columns.items()})
    for axes, window, time in zip(top, windows, t[rows], strict=True):
        _draw_snapshot(axes, solution, window, time)

    std = _stack_columns(columns, "std")
    if solution.problem.dimension == 2:
        for axis in range(2):
            _draw_marginal(bottom[axis], solution, columns, axis)
    else:
        _draw_curves(bottom[0], t, _stack_columns(columns, "mean"), "mean", "axis", std[:, 0].max())
        _draw_curves(bottom[1], t, std, "std", "axis", std[:, 0].max())

    quanta = _stack_columns(columns, "quanta")
    if solution.problem.is_complex and np.isfinite(quanta).all():
        _draw_curves(bottom[2], t, quanta, "quanta", "mode", 1)
    elif np.isfinite(columns["work"]).all():
        # The typical work is the initial energy for ψ, and the largest entry of D for a density.
        scale = abs(columns["energy"][0]) if "energy" in columns else solution.schedule(t)[0].max()
        _draw_curves(bottom[2], t, columns["work"][None], "work", "", scale)
    else:
        _draw_curves(bottom[2], t, std / std[:, :1], "std over its initial value", "axis", 1)
    for axes in (*top, *bottom):
        plotting.format_ticks(axes, max_interval_count=5)
    return figure


def animate_solution(solution: Solution, t: Array) -> FuncAnimation:
    """Animate the marginal of `solution` on its first two axes, at the times `t`."""
    windows = _compute_windows(solution.columns(t))
    figure = NotebookFigure(figsize=(4.8, 4.4))
    axes = figure.add_axes((0.17, 0.13, 0.78, 0.78))
    image = _draw_snapshot(axes, solution, windows[0], 0)

    def draw_frame(index: int) -> list[AxesImage]:
        density = _render_density(solution, windows[index], t[index])
        image.set_data(density)
        image.set_clim(0, density.max())
        image.set_extent(_get_extent(windows[index]))
        _set_snapshot_title(axes, solution, t[index])
        return [image]

    return NotebookAnimation(figure, draw_frame, len(t), interval=plotting.FRAME_INTERVAL_MS)


def _format_axis_name(axis: int) -> str:
    return f"x{axis + 1}".translate(SUBSCRIPTS)


def _stack_columns(columns: dict[str, Array], name: str) -> Array:
    """Return the columns `name`_1, …, `name`_N, with shape (N, times)."""
    return np.array([values for key, values in columns.items() if key.startswith(f"{name}_")])


def _compute_windows(columns: dict[str, Array]) -> Array:
    """Return the limits of the first two axes, with shape (times, axes, 2).

    An axis keeps the same limits at all times, unless the density would be too small to see.
    """
    mean = _stack_columns(columns, "mean")[:2].T[..., None]
    std = _stack_columns(columns, "std")[:2].T[..., None]
    moving = mean + WINDOW_RADIUS * std * np.array([-1, 1])
    common = np.stack([moving.min(axis=(0, 2)), moving.max(axis=(0, 2))], axis=-1)
    is_visible = np.diff(common) < MAX_WINDOW_RATIO * np.diff(moving).min(axis=0)
    return np.where(is_visible, common, moving)


def _render_density(solution: Solution, window: Array, t: float) -> Array:
    """Return the marginal of the one or two axes in `window` as an image, with x₁ horizontal."""
    grids = [np.linspace(low, high, PIXEL_COUNT) for low, high in window]
    points = np.stack(np.meshgrid(*grids, indexing="ij"), axis=-1)
    density = solution.marginal(points, t, range(len(grids)))
    return density.T if len(grids) == 2 else density[None]


def _get_extent(window: Array) -> tuple[float, float, float, float]:
    left, right = window[0]
    bottom, top = window[1] if len(window) == 2 else (0, 1)
    return left, right, bottom, top


def _set_snapshot_title(axes: Axes, solution: Solution, t: float) -> None:
    title = f"{plotting.get_density_symbol(solution)} at t = {t:.3g}"
    axes.set_title(title, size=10, loc="right", y=1)


def _draw_snapshot(axes: Axes, solution: Solution, window: Array, t: float) -> AxesImage:
    is_planar = len(window) == 2
    axes.set(xlabel=_format_axis_name(0), ylabel=_format_axis_name(1) if is_planar else "")
    axes.tick_params(left=is_planar, labelleft=is_planar)
    _set_snapshot_title(axes, solution, t)
    density = _render_density(solution, window, t)
    extent = _get_extent(window)
    return axes.imshow(density, "Blues", aspect="auto", origin="lower", extent=extent, vmin=0)


def _draw_marginal(axes: Axes, solution: Solution, columns: dict[str, Array], axis: int) -> None:
    mean = columns[f"mean_{axis + 1}"]
    std = columns[f"std_{axis + 1}"]
    axis_columns = columns | {"mean": mean, "std": std}
    x = plotting.compute_common_grid(axis_columns, 2 * PIXEL_COUNT, WINDOW_RADIUS)
    plotting.draw_evolution(axes, x, solution.marginal(x, columns["t"], axis), axis_columns)
    axes.set(xlabel="t", ylabel=_format_axis_name(axis))
    axes.set_title("marginal, and mean ± std", size=10, loc="right", y=1)


def _draw_curves(
    axes: Axes, t: Array, curves: Array, quantity: str, index_name: str, scale: float
) -> None:
    """Draw a `quantity` of typical magnitude `scale`, with one curve for each axis or mode."""
    axes.set_xlabel("t")
    if len(curves) > MAX_CURVE_COUNT:
        extent = (0, t[-1], 0.5, len(curves) + 0.5)
        image = axes.imshow(
            curves, aspect="auto", origin="lower", extent=extent, interpolation="none"
        )
        axes.figure.colorbar(image, ax=axes, pad=0.02).ax.tick_params(labelsize=8)
        axes.set_ylabel(index_name)
        axes.set_title(quantity, size=10, y=1)  # centered: the color bar's exponent is at the right
        return
    colors = [*plotting.COLORS, *colormaps["Dark2"]([2, 3, 5])]
    for index, curve in enumerate(curves):
        axes.plot(t, curve, color=colors[index], label=f"{index_name} {index + 1}")
    axes.set_ylabel(quantity)
    plotting.widen_flat_range(axes, scale)
    if len(curves) > 1:
        axes.legend(frameon=False, fontsize=8)
