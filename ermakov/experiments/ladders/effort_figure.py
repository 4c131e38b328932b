"""The figure of a family's errors and gains against the training effort, in loss evaluations.

Lines follow the checkpoints of each budget, beyond the end of the shorter one. Markers are the
final errors at each budget. The budgets differ in their points and in the length of Adam's
schedule, so their lines do not join.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from ermakov.experiments.ladders import published
from ermakov.experiments.ladders.results import FamilyResults
from ermakov.experiments.ladders.tables import SYNTHESIS_ROWS
from ermakov.experiments.sweep.figures import create_figure, get_variant_style
from ermakov.experiments.sweep.intervals import SeedEstimate, estimate_product
from ermakov.experiments.sweep.labels import get_family_title, get_label
from ermakov.experiments.sweep.tables import format_seeds

type ErrorsByCount = Mapping[int, Mapping[int, float]]  # by evaluation count, then by seed

FIGURE_HEIGHT_INCHES = 4.9
PAPER_MARKER: dict[str, Any] = {"marker": "*", "markersize": 7, "linestyle": "", "mew": 0}
FINAL_MARKER: dict[str, Any] = {"marker": "o", "markersize": 3.5, "linestyle": ""}
# Factors on the evaluation count, which keep markers apart.
PAPER_OFFSET = 1.3
VARIANT_OFFSET = 1.045


def collect_checkpoint_errors(
    results: FamilyResults, case_name: str, variant: str
) -> ErrorsByCount:
    """Return the errors on [0, T] along the runs of `variant` on `case_name` in `results`.

    A run that stopped early keeps its final error. A run without checkpoints is omitted.
    """
    runs = [run for run in results.list_runs(case_name, variant) if run.checkpoints]
    counts = {each.evaluation_count for run in runs for each in run.checkpoints}
    errors: dict[int, dict[int, float]] = defaultdict(dict)
    for run in runs:
        by_count = {each.evaluation_count: each.trained for each in run.checkpoints}
        for count in sorted(counts | {results.protocol.training_config.evaluation_count}):
            errors[count][run.settings.seed] = by_count.get(count, run.errors.trained)
    return dict(errors)


def draw_effort_figure(budgets: Sequence[FamilyResults], figure_directory: Path) -> None:
    """Draw the figure of one family from its `budgets`, shortest first, in `figure_directory`."""
    first = budgets[0]
    baseline = first.variants[0]
    with create_figure(figure_directory, f"effort-{first.name}", FIGURE_HEIGHT_INCHES) as figure:
        panels = figure.subplots(2, len(first.case_names), sharex=True, squeeze=False)
        for (error_axes, gain_axes), case_name in zip(panels.T, first.case_names, strict=True):
            for variant in first.variants:
                _draw_variant(error_axes, budgets, case_name, variant, baseline=None)
                if variant != baseline:
                    _draw_variant(gain_axes, budgets, case_name, variant, baseline)
            title = f"{get_family_title(first.name)}, {get_label(case_name)}"
            error_axes.set(title=title, ylabel="relative $L^2$ error on $[0, T]$", yscale="log")
            gain_axes.axhline(1, color="black", linewidth=0.6)
            gain_axes.set(xlabel="loss evaluations", ylabel=f"gain over {get_label(baseline)}")
            gain_axes.set(xscale="log", yscale="log")
            for axis, multiples in ((gain_axes.xaxis, (1, 2, 5)), (gain_axes.yaxis, (1, 3))):
                axis.set_major_locator(LogLocator(subs=multiples))
                axis.set(
                    major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter()
                )
        handles = [Line2D([], [], **get_variant_style(variant)) for variant in first.variants]
        for results in budgets:
            seeds = {record.settings.seed for record in results.records if record.checkpoints}
            if seeds := seeds & results.seeds:
                label = f"{results.budget} checkpoints: seeds {format_seeds(seeds)}"
                handles.append(Line2D([], [], color="0.5", label=label))
        handles += [
            Line2D([], [], color="0.5", label="end of a budget, with 95% interval", **FINAL_MARKER),
            Line2D([], [], color="0.5", label="paper", **PAPER_MARKER),
        ]
        figure.legend(handles=handles, loc="outside lower center", ncols=4)


def _estimate_value(
    errors: Mapping[int, float], baseline: Mapping[int, float] | None
) -> SeedEstimate:
    """Estimate the geometric mean of `errors`, or their gain over `baseline` if it is given."""
    if baseline is None:
        return estimate_product((errors, 1))
    return estimate_product((baseline, 1), (errors, -1))


def _draw_variant(
    axes: Axes, budgets: Sequence[FamilyResults], case_name: str, variant: str, baseline: str | None
) -> None:
    """Plot the errors of `variant` on `case_name`, or its gains over `baseline` if given."""
    style = get_variant_style(variant)
    color = style["color"]
    variants = budgets[0].variants
    offset = VARIANT_OFFSET ** (variants.index(variant) - (len(variants) - 1) / 2)
    final_counts = [results.protocol.training_config.evaluation_count for results in budgets]
    for results, (start, end) in zip(budgets, pairwise([0, *final_counts]), strict=True):
        curve = collect_checkpoint_errors(results, case_name, variant)
        baseline_curve = collect_checkpoint_errors(results, case_name, baseline or variant)
        counts = [count for count in curve if count > start]
        estimates = [
            _estimate_value(curve[count], baseline_curve.get(count, {}) if baseline else None)
            for count in counts
        ]
        means, lows, highs = np.reshape(estimates, (-1, 3)).T
        axes.plot(counts, means, **style)
        axes.fill_between(counts, lows, highs, color=color, alpha=0.12, linewidth=0)
        mean, low, high = _estimate_value(
            results.get_errors(case_name, variant).by_seed,
            results.get_errors(case_name, baseline).by_seed if baseline else None,
        )
        bar = [[mean - low], [high - mean]]
        axes.errorbar(offset * end, mean, bar, color=color, elinewidth=0.8, **FINAL_MARKER)
    paper = _get_published_value(budgets[0].name, case_name, variant, baseline)
    if not isnan(paper):
        axes.plot(PAPER_OFFSET * offset * final_counts[0], paper, color=color, **PAPER_MARKER)


def _get_published_value(name: str, case_name: str, variant: str, baseline: str | None) -> float:
    """Return the paper's error of `variant`, or its gain over `baseline`; NaN if it has none."""
    error = published.get_error(name, case_name, variant)
    if baseline is None:
        return error
    if name != "quantum":
        return published.get_error(name, case_name, baseline) / error
    # For family III, the paper's text gives two ratios for the ground state and no errors.
    row = SYNTHESIS_ROWS[name]
    gains = published.SYNTHESIS_GAINS[name]
    by_variant = {
        "eb-net": gains.over_pinn,
        row.ablated_variant: gains.over_pinn / gains.from_component,
    }
    return by_variant.get(variant, np.nan) if case_name == row.case_name else np.nan
