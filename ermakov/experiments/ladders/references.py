"""Independent checks of the reference solutions, against which every network is scored."""

import numpy as np

from ermakov.experiments.ladders.family import SCORING_TIME_COUNT, Case, Family
from ermakov.experiments.verification.residuals import (
    compute_equation_residual,
    compute_grid_distance,
    create_periodic_grid,
)

GRID_HALF_WIDTH = 3.5  # in units of `Case.window`; spectral derivatives need u = 0 at the ends
GRID_POINT_COUNT = 448  # empirical


def check_reference(case: Case) -> tuple[float, float]:
    """Check the reference solution of `case`, at a subset of the scoring times on [0, 2T].

    Returns
    -------
    residual : float
        Its residual in the physical equation.
    distance : float
        Its distance from the grid solver's solution, which uses no frame.
    """
    x = create_periodic_grid(GRID_HALF_WIDTH * case.window, GRID_POINT_COUNT)
    residual = compute_equation_residual(case.problem, case.solution, x, case.t[1::13])
    return residual, compute_grid_distance(case.problem, case.solution, x, case.t[::4])


def compute_reference_constants(family: Family) -> dict[str, float]:
    """Return the largest residual, distance and boundary value of the references of `family`."""
    cases = family.cases.values()
    residuals, distances = zip(*map(check_reference, cases), strict=True)
    return {
        "reference-residual": max(residuals),
        "reference-distance": max(distances),
        "edge": max(_compute_boundary_value(case, family.training_config.box) for case in cases),
    }


def _compute_boundary_value(case: Case, box: float) -> float:
    """Return the largest |u| at the box's edges, where the loss assumes 0, relative to the peak."""
    edges = box * case.window * np.array([-1, 1])
    return abs(case.solution(edges, case.t[:SCORING_TIME_COUNT])).max() / abs(case.reference).max()
