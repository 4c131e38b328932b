"""The cases on which method="net" is compared, and the Fourier solvers' candidates for each."""

from functools import partial
from math import pi, sin
from typing import Any

import numpy as np

import ebnet
import ermakov as ek
import quantum
import trap
from benchmarks.baselines import (
    BaselineProblem,
    create_collocation_solver,
    create_quantum_collocation_solver,
    create_split_step_solver,
)
from benchmarks.comparison import TunableBaseline
from ermakov.core.arrays import Array, Function
from ermakov.experiments.ladders.family import SCORING_TIME_COUNT, Case
from ermakov.experiments.sweep.labels import get_family_title, get_label

FAMILIES = (ebnet.FAMILY, trap.FAMILY, quantum.FAMILY)
MOVING_TRAP = ek.FokkerPlanck(
    D=0.5,
    gamma="2 + sin(3*t)",
    center="sin(2*t)",
    initial="exp(-(x + 1)^2/0.3) + 0.6*exp(-(x - 0.9)^2/0.2)",
    T=1.5,
)
CASES = {family.name: family.cases[family.hardest_case_name] for family in FAMILIES}
CASES["moving"] = Case(MOVING_TRAP, window=4)
CASE_TITLES = {
    family.name: f"{get_family_title(family.name)},\n{get_label(family.hardest_case_name)}"
    for family in FAMILIES
}
CASE_TITLES["moving"] = "Moving trap,\ntwo unequal peaks"

COLLOCATION = "Fourier collocation"
# Each half-width, in units of the scoring window, is tried with each number of points.
HALF_WIDTH_FACTORS = (1, 1.25, 1.5, 1.75, 2)
POINT_COUNTS = (32, 48, 64, 80, 96, 112, 128, 160)
TOLERANCES = (1e-4, 1e-7, 1e-9, 1e-11, 1e-13)


def _create_baseline_problem(case_name: str) -> BaselineProblem:
    """Return the case `case_name`, with plain functions as coefficients, which are the fastest."""

    def compute_diffusivity(t: float) -> float:
        return 1 + 0.5 * sin(2 * pi * t)

    def compute_two_peaks(x: Array) -> Array:
        return np.exp(-((x + 1) ** 2) / 0.3) + 0.6 * np.exp(-((x - 0.9) ** 2) / 0.2)

    def compute_superposition(x: Array) -> Array:
        return np.exp(-(x**2) / 2) / pi**0.25 * (0.5**0.5 + x**2 - 0.5)

    bimodal: Function = ebnet.INITIAL_STATES["bimodal"]
    arguments: dict[str, dict[str, Any]] = {
        "diffusion": {"stiffness": lambda _: 0, "initial_state": bimodal, "D": compute_diffusivity},
        "trap": {
            "stiffness": lambda t: 2 * (1 + 0.9 * sin(4 * pi * t)),
            "initial_state": bimodal,
            "D": compute_diffusivity,
        },
        "quantum": {
            "stiffness": lambda t: quantum.compute_omega(t) ** 2,
            "initial_state": compute_superposition,
        },
        "moving": {
            "stiffness": lambda t: 2 + sin(3 * t),
            "initial_state": compute_two_peaks,
            "D": lambda _: 0.5,
            "center": lambda t: sin(2 * t),
        },
    }
    case = CASES[case_name]
    return BaselineProblem(x=case.x, t=case.t[:SCORING_TIME_COUNT], **arguments[case_name])


def create_fourier_baselines(case_name: str) -> dict[str, TunableBaseline]:
    """Return the Fourier solvers for the case `case_name` with their candidates, by name."""
    case = CASES[case_name]
    problem = _create_baseline_problem(case_name)
    half_widths = [factor * case.window for factor in HALF_WIDTH_FACTORS]
    candidates = {"points": POINT_COUNTS, "half_width": half_widths, "tolerance": TOLERANCES}
    if not case.problem.is_complex:
        return {
            COLLOCATION: TunableBaseline(partial(create_collocation_solver, problem), candidates)
        }
    split_step_candidates = {
        "points": POINT_COUNTS,
        "spacing": (0.18, 0.21, 0.25, 0.3, 0.4),
        "longest_step": (0.051, 0.026, 0.017, 0.013),  # 1 to 4 steps between output times
    }
    return {
        COLLOCATION: TunableBaseline(
            partial(create_quantum_collocation_solver, problem), candidates
        ),
        "split-step": TunableBaseline(
            partial(create_split_step_solver, problem), split_step_candidates
        ),
    }
