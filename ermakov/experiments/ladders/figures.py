"""The figure of a family, modeled on Figures 1 and 2 of the paper.

The top row has two panels that the family's script draws, and the training loss. Each initial state
has a further row: its profiles in x, their collapse in ξ, and each variant's error against time.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from string import ascii_lowercase
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ermakov.core.arrays import Array
from ermakov.experiments.ladders.effort_figure import draw_effort_figure
from ermakov.experiments.ladders.experiment import AnalysisContext, Experiment, list_physical_runs
from ermakov.experiments.ladders.family import SCORING_TIME_COUNT, Case, Family
from ermakov.experiments.ladders.model import VariantModel
from ermakov.experiments.ladders.results import FamilyResults, read_budgets
from ermakov.experiments.ladders.run import deserialize_weights
from ermakov.experiments.sweep.figures import create_figure, get_variant_style
from ermakov.experiments.sweep.labels import get_label
from ermakov.io.plotting import TIME_COLORS

type DrawPanel = Callable[[Axes, AnalysisContext], None]

ROW_HEIGHT_INCHES = 2.05  # empirical
LEGEND_HEIGHT_INCHES = 0.3  # one line, below the panels
# The scoring times of the profiles: 0, T/20, T/5, T/2 and T.
SNAPSHOT_INDICES = np.array([0, 2, 8, 20, 40]) * (SCORING_TIME_COUNT - 1) // 40
# The markers identify the times without color. Their sizes, in points, give them similar areas.
SNAPSHOT_MARKERS = (("o", 3.0), ("s", 2.7), ("^", 3.6), ("D", 2.6), ("v", 3.6))
MAX_PROFILE_XI = 4.5  # the frame's panel shows |ξ| up to this value; the densities vanish beyond it
# The arc length between a profile's markers, as a fraction of the panel's diagonal. Each time has
# its own offset within it, so that profiles that coincide show the markers of every time.
MARKER_SPACING = 0.17
# The colors and line styles of curves that belong to no variant. No variant has these colors.
CURVE_STYLES = (("#332288", "-"), ("#888888", "--"), ("#44AA99", "-."), ("#882255", ":"))


def create_figure_experiment(family: Family, *panels: DrawPanel) -> Experiment:
    """Return the experiment that draws the figure of `family`, starting with its two `panels`."""
    return Experiment(
        "train the ladder, and plot coefficients, profiles, and errors against time and effort",
        runs=list_physical_runs(family),
        analyze=partial(_draw_figure, panels=panels),
    )


def draw_curves(axes: Axes, title: str, t: Array, curves: Mapping[str, Array]) -> None:
    """Plot up to four nonnegative functions of time, and shade the extrapolation interval.

    Parameters
    ----------
    axes : Axes
        Where to draw.
    title : str
        The title of the panel.
    t : ndarray, shape (times,)
        Increasing times from 0 to 2T.
    curves : mapping of str to ndarray, shape (times,)
        The values, by label.
    """
    shade_extrapolation(axes, T=t[-1] / 2)
    for (label, values), (color, linestyle) in zip(curves.items(), CURVE_STYLES, strict=False):
        axes.plot(t, values, color=color, linestyle=linestyle, label=label)
    max_value = max(values.max() for values in curves.values())
    # The factor 1.3 leaves room for the legend.
    axes.set(title=title, xlabel="$t$", xlim=(t[0], t[-1]), ylim=(0, 1.3 * max_value))
    axes.legend(loc="upper left", ncols=len(curves), handlelength=1.6, handletextpad=0.4)


def shade_extrapolation(axes: Axes, T: float) -> None:
    """Shade the interval from `T` to 2T on the horizontal axis of `axes`."""
    axes.axvspan(T, 2 * T, color="0.93", linewidth=0, zorder=0)


def _draw_figure(context: AnalysisContext, panels: Sequence[DrawPanel]) -> None:
    family = context.family
    results = context.results
    row_count = 1 + len(family.cases)
    height = ROW_HEIGHT_INCHES * row_count + LEGEND_HEIGHT_INCHES
    name = family.name + ("" if results.budget == "converged" else f"-{results.budget}")
    with create_figure(context.figure_directory, name, height) as figure:
        top_row, *case_rows = figure.subplots(row_count, 3)
        for draw_panel, axes in zip(panels, top_row[:2], strict=True):
            draw_panel(axes, context)
        _draw_losses(top_row[2], results, family.hardest_case_name)
        for (lab_axes, frame_axes, error_axes), name in zip(case_rows, family.cases, strict=True):
            _draw_profiles(lab_axes, frame_axes, context, name)
            _draw_errors(error_axes, results, name, family.cases[name])
        for letter, axes in zip(ascii_lowercase, figure.axes, strict=False):
            axes.set_title(f"({letter}) {axes.get_title('left')}")
        variants = _list_trained_variants(results, family.hardest_case_name)
        handles = [Line2D([], [], **get_variant_style(variant)) for variant in variants]
        figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), fontsize=8)
        if results.protocol.quick:
            figure.suptitle("Smoke test: training is too short to compare variants")
    if not results.protocol.quick:  # a smoke test is too short for checkpoints
        budgets = [
            each[family.name]
            for each in read_budgets(context.store.run_directory)
            if family.name in each
        ]
        draw_effort_figure(budgets, context.figure_directory)


def _list_trained_variants(results: FamilyResults, case_name: str) -> list[str]:
    return [variant for variant in results.variants if results.list_runs(case_name, variant)]


def _draw_losses(axes: Axes, results: FamilyResults, case_name: str) -> None:
    """Plot each variant's loss on its first seed, and mark the change from Adam to L-BFGS."""
    for variant in _list_trained_variants(results, case_name):
        record = results.list_runs(case_name, variant)[0]
        evaluations, losses = np.array(record.loss_history, float).T
        axes.semilogy(evaluations, losses, **get_variant_style(variant))
    axes.axvline(results.protocol.training_config.adam_steps, color="0.6", linewidth=0.6)
    title = f"Training, {get_label(case_name)}"
    axes.set(title=title, xlabel="steps of Adam | L-BFGS", ylabel="loss")
    axes.locator_params(axis="x", nbins=4)


def _draw_profiles(
    lab_axes: Axes, frame_axes: Axes, context: AnalysisContext, case_name: str
) -> None:
    """Plot the exact densities as lines and one network's as markers, against x and against ξ."""
    variants = _list_trained_variants(context.results, case_name)
    variant = "eb-net" if "eb-net" in variants else variants[0]
    # The first run with weights; if there is none, `read_weights` raises the error that says so.
    record = max(context.results.list_runs(case_name, variant), key=lambda run: run.has_weights)
    model = VariantModel.from_settings(context.family, record.settings)
    case = model.case
    predicted = model.predict(deserialize_weights(model.mlp, context.store.read_weights(record)))
    exact = case.reference
    symbol = "u"
    if case.problem.is_complex:
        predicted = abs(predicted) ** 2
        exact = abs(exact) ** 2
        symbol = r"|\psi|^2"

    max_x = 0.85 * case.window
    time_handles = []
    snapshots = zip(SNAPSHOT_INDICES, TIME_COLORS, SNAPSHOT_MARKERS, strict=True)
    for rank, (index, color, (marker, size)) in enumerate(snapshots):
        state = case.frame(case.t[index])
        style: dict[str, Any] = {"color": color, "marker": marker, "ms": size}
        style |= {"mec": "black", "mew": 0.25}  # the outline keeps a light marker visible
        time_fraction = rank / len(SNAPSHOT_INDICES)
        for axes, x, limit, scale in (
            (lab_axes, case.x, max_x, 1),
            (frame_axes, state.compute_xi(case.x), MAX_PROFILE_XI, state.rho),
        ):
            # Darker lines are drawn above lighter ones, and markers above all lines.
            axes.plot(x, scale * exact[index], color=color, lw=0.9, zorder=2 - time_fraction)
            is_visible = np.abs(x) <= limit  # the arc length starts at the panel's left edge
            values = scale * predicted[index, is_visible]
            markevery = (MARKER_SPACING * time_fraction, MARKER_SPACING)
            axes.plot(x[is_visible], values, ls="", markevery=markevery, zorder=3, **style)
        time_handles.append(Line2D([], [], lw=0.9, label=f"{case.t[index]:g}", **style))
    title = f"{get_label(case_name).capitalize()}: profiles"
    lab_axes.set(title=title, xlabel="$x$", ylabel=f"${symbol}$")
    lab_axes.set_xlim(-max_x, max_x)
    lab_axes.legend(
        handles=time_handles, title="$t$", loc="upper right", handlelength=1.4, handletextpad=0.4
    )
    frame_axes.set(title="In the frame", xlabel=r"$\xi$", ylabel=rf"$\rho\,{symbol}$")
    frame_axes.set_xlim(-MAX_PROFILE_XI, MAX_PROFILE_XI)
    frame_axes.set_ylim(top=1.25 * frame_axes.get_ylim()[1])
    line = Line2D([], [], color="0.3", lw=0.9, label="exact")
    label = f"{get_label(variant)} (markers)"
    markers = Line2D([], [], color="0.3", lw=0, marker="o", ms=2, label=label)
    frame_axes.legend(
        handles=[line, markers], loc="upper center", ncols=2, handlelength=1, handletextpad=0.4
    )


def _draw_errors(axes: Axes, results: FamilyResults, case_name: str, case: Case) -> None:
    """Plot each variant's mean error against time, in a band from the best seed to the worst."""
    shade_extrapolation(axes, case.problem.T)
    for variant in _list_trained_variants(results, case_name):
        errors = np.array(
            [record.errors.by_time for record in results.list_runs(case_name, variant)]
        )
        style = get_variant_style(variant)
        axes.semilogy(case.t, errors.mean(axis=0), **style)
        band = (errors.min(axis=0), errors.max(axis=0))
        axes.fill_between(case.t, *band, color=style["color"], alpha=0.15, linewidth=0)
    axes.text(0.75, 0.02, "not trained", transform=axes.transAxes, ha="center", size=7, c="0.35")
    title = f"{get_label(case_name).capitalize()}: error"
    axes.set(title=title, xlabel="$t$", ylabel="relative $L^2$ error", xlim=(0, case.t[-1]))
