"""Family II of the EB-Net paper, diffusion in a breathing trap: Section 4, Table 4 and Figure 1."""

from dataclasses import replace
from typing import override

import numpy as np
import torch
from matplotlib.axes import Axes

from ebnet import D1
from ermakov.cli.command import run_app
from ermakov.experiments.ladders.constants_grid import TrapConstants
from ermakov.experiments.ladders.constants_study import ConstantsGridStudy
from ermakov.experiments.ladders.experiment import (
    AnalysisContext,
    create_constants_experiment,
    create_ladder_experiments,
)
from ermakov.experiments.ladders.family import Family
from ermakov.experiments.ladders.figures import (
    create_figure_experiment,
    draw_curves,
    shade_extrapolation,
)
from ermakov.experiments.ladders.model import record_backbone_coordinates
from ermakov.experiments.ladders.records import DerivedConstants
from ermakov.experiments.ladders.study import LadderStudy
from ermakov.experiments.sweep.figures import get_variant_style
from ermakov.experiments.sweep.study import create_study_app
from ermakov.nn.backbones import MLP
from trap import FAMILY, compute_stiffness, create_cases

GAUSSIAN = FAMILY.cases["gaussian"]
T = GAUSSIAN.problem.T


def compute_constants() -> DerivedConstants:
    """Compute how ρ and θ change on [0, T]. Unlike in family I, θ differs from log(ρ/ρ₀)."""
    state = GAUSSIAN.frame(np.linspace(0, T, 1001))
    values = {
        "breathing": state.rho.max() / state.rho.min(),
        "theta": state.theta[-1],
        "e-foldings": np.log(state.rho[-1] / state.rho[0]),
    }
    return DerivedConstants(values=values)


def draw_coefficients(axes: Axes, _: AnalysisContext) -> None:
    """Plot ρ, γ/2 and D against time on `axes`."""
    t = np.linspace(0, 2 * T, 401)
    curves = {
        r"$\rho$": GAUSSIAN.frame(t).rho,
        r"$\gamma/2$": compute_stiffness(t) / 2,
        "$D$": D1(t),
    }
    draw_curves(axes, "Coefficients and scale", t, curves)


def draw_clocks(axes: Axes, _: AnalysisContext) -> None:
    """Plot on `axes` how far each variant's clock (Section 2.3) exceeds its trained range by 2T."""
    t = torch.linspace(0, 2 * T, 401, dtype=torch.float64)
    shade_extrapolation(axes, T)
    for name, variant in FAMILY.variants.items():
        model = variant(GAUSSIAN.embedding, MLP())
        clock = record_backbone_coordinates(model, torch.zeros_like(t), t)[1]
        axes.plot(t, clock.numpy() / np.interp(T, t, clock), **get_variant_style(name))
    axes.set(title="Clocks", xlabel="$t$", ylabel="clock / clock at $T$")
    axes.set(xlim=(0, 2 * T), ylim=(0, 2.5))


EXPERIMENTS = {
    "constants": create_constants_experiment(
        "compute the derived constants, which need no training", compute_constants
    ),
    **create_ladder_experiments(FAMILY),  # Table 4, and the λ_ic and the costs of Section 7
    "figure": create_figure_experiment(FAMILY, draw_coefficients, draw_clocks),  # Figure 1
}


class TrapStudy(LadderStudy):
    """The study of family II."""

    family = FAMILY
    experiments = EXPERIMENTS


class TrapConstantsStudy(ConstantsGridStudy):
    """Family II with other constants, which ``run_all.py --experiments trap-constants`` runs."""

    @staticmethod
    @override
    def create_family(constants: TrapConstants) -> Family:
        return replace(FAMILY, cases=create_cases(constants))


if __name__ == "__main__":
    run_app(create_study_app("run_trap.py", __doc__, TrapStudy))
