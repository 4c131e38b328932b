"""Family III of the EB-Net paper, the driven oscillator: Section 5, Table 5 and Figure 2."""

import numpy as np
from matplotlib.axes import Axes

from ermakov.cli.command import run_app
from ermakov.experiments.ladders.experiment import (
    AnalysisContext,
    create_constants_experiment,
    create_ladder_experiments,
)
from ermakov.experiments.ladders.figures import create_figure_experiment, draw_curves
from ermakov.experiments.ladders.records import DerivedConstants
from ermakov.experiments.ladders.study import LadderStudy
from ermakov.experiments.sweep.study import create_study_app
from quantum import FAMILY, compute_expectations, compute_omega, compute_omega_derivative

GROUND = FAMILY.cases["ground"]


def compute_constants() -> DerivedConstants:
    """Compute the numbers in Section 5 that need no training, for the ground state on [0, T]."""
    t = np.linspace(0, GROUND.problem.T, 401)
    invariant, energy = compute_expectations(GROUND, t)
    rho = GROUND.frame(t).rho
    omega2 = compute_omega(t) ** 2
    adiabaticity_parameter = abs(compute_omega_derivative(t)) / omega2
    values = {
        "breathing": rho.max() / rho.min(),
        "haste-at-0": adiabaticity_parameter[0],
        "haste-largest": adiabaticity_parameter.max(),
        "energy-at-0": energy[0],
        "energy-at-half": np.interp(0.5, t, energy),
        "energy-largest": energy.max(),
        "invariant": invariant[0],
        "invariant-drift": abs(invariant - invariant[0]).max(),
    }
    series = {"t": tuple(t), "invariant": tuple(invariant), "energy": tuple(energy)}
    return DerivedConstants(values=values, series=series)


def draw_coefficients(axes: Axes, _: AnalysisContext) -> None:
    """Plot ρ, ω and the adiabatic width ω^(−½) against time on `axes`."""
    t = np.linspace(0, GROUND.frame.end, 401)
    curves = {
        r"$\rho$": GROUND.frame(t).rho,
        r"$\omega$": compute_omega(t),
        r"$\omega^{-1/2}$": compute_omega(t) ** -0.5,
    }
    draw_curves(axes, "Frequency and scale", t, curves)


def draw_invariant(axes: Axes, _: AnalysisContext) -> None:
    """Plot ⟨I⟩, which is conserved, and ⟨H⟩, which is not, against time on `axes`."""
    t = np.linspace(0, GROUND.frame.end, 201)
    invariant, energy = compute_expectations(GROUND, t)
    curves = {r"$\langle I\rangle$": invariant, r"$\langle H\rangle$": energy}
    draw_curves(axes, "Invariant, by split-step", t, curves)


EXPERIMENTS = {
    "invariant": create_constants_experiment(
        "compute ⟨I⟩, ⟨H⟩ and the other derived constants of family III", compute_constants
    ),
    **create_ladder_experiments(FAMILY),  # Table 5, and the λ_ic and the costs of Section 7
    "figure": create_figure_experiment(FAMILY, draw_coefficients, draw_invariant),  # Figure 2
}


class QuantumStudy(LadderStudy):
    """The study of family III."""

    family = FAMILY
    experiments = EXPERIMENTS


if __name__ == "__main__":
    run_app(create_study_app("run_quantum.py", __doc__, QuantumStudy))
