"""The map of family II's verdicts over the grid of its constants."""

from collections.abc import Mapping
from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from ermakov.experiments.ladders.constants_grid import (
    CHOSEN_CONSTANTS,
    TrapConstants,
    judge_grid_claims,
)
from ermakov.experiments.ladders.results import FamilyResults
from ermakov.experiments.ladders.verdicts import Verdict
from ermakov.experiments.sweep.figures import create_figure

FIGURE_HEIGHT_INCHES = 3.3
LABEL_WIDTH_CHARACTERS = 40
VERDICT_COLORS = {
    Verdict.DOES_NOT_HOLD: "#F0F0F0",
    Verdict.PARTLY: "#9ECAE1",
    Verdict.HOLDS: "#2171B5",
}


def draw_grid_figure(grid: Mapping[TrapConstants, FamilyResults], figure_directory: Path) -> None:
    """Draw a row for each claim and a column for each point of `grid`, in `figure_directory`."""
    claims = judge_grid_claims(grid)
    points = sorted(grid, key=lambda constants: (constants.diffusivity_depth, *constants))
    levels = np.full((len(claims), len(points)), np.nan)
    with create_figure(figure_directory, "trap-constants", FIGURE_HEIGHT_INCHES) as figure:
        axes = figure.subplots()
        for row, grid_claim in enumerate(claims):
            for constants, claim in grid_claim.by_constants.items():
                column = points.index(constants)
                levels[row, column] = list(VERDICT_COLORS).index(claim.point_verdict)
                if claim.verdict != Verdict.INCONCLUSIVE:
                    axes.plot(column, row, "o", color="black", markersize=4, mec="white", mew=0.6)
        colormap = ListedColormap(list(VERDICT_COLORS.values()))
        edges = (np.arange(len(points) + 1) - 0.5, np.arange(len(claims) + 1) - 0.5)
        axes.pcolormesh(*edges, levels, cmap=colormap, vmin=0, vmax=2, edgecolors="white", lw=1)
        outline = Rectangle((0, 0), 1, len(claims), fill=False, color="#D55E00", clip_on=False)
        if CHOSEN_CONSTANTS in points:
            outline.set_xy((points.index(CHOSEN_CONSTANTS) - 0.5, -0.5))
            axes.add_patch(outline)
        axes.set_xticks(range(len(points)), ["{:g}\n{:g}\n{:g}".format(*each) for each in points])
        labels = [fill(claim.statement, LABEL_WIDTH_CHARACTERS) for claim in claims]
        axes.set_yticks(range(len(claims)), labels)
        axes.annotate(
            "depth of γ, $a$\nfrequency of γ, $f$\ndepth of $D$, $b$",
            (0, 0),
            (-4, -3.5),
            xycoords="axes fraction",
            textcoords="offset points",
            ha="right",
            va="top",
            size=7,
        )
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        axes.set_title("Family II at the matched budget: verdicts without intervals")
        handles = [Patch(color=color, label=verdict) for verdict, color in VERDICT_COLORS.items()]
        figure.legend(
            handles=[
                *handles,
                Line2D(
                    [],
                    [],
                    color="black",
                    marker="o",
                    ms=3,
                    ls="",
                    label="same across the intervals",
                ),
                Patch(fill=False, color="#D55E00", label="our constants"),
            ],
            loc="outside lower center",
            ncols=5,
        )
