"""Measure the speedup from the Ermakov frame for a 100-fold expansion into a quartic trap.

python -m benchmarks.frame_gain --out results
"""

import timeit
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np

import ermakov as ek
from benchmarks.comparison import ConfiguredSolver, measure_error
from benchmarks.reports.solver import (
    FrameGain,
    SolverComparison,
    SolverTiming,
    build_frame_gain_table,
)
from ermakov.cli.command import create_app, run_app
from ermakov.core.arrays import Array
from ermakov.core.runtime import limit_blas_threads
from ermakov.experiments.sweep.provenance import get_provenance
from ermakov.experiments.sweep.store import write_document
from ermakov.experiments.sweep.tables import print_table
from ermakov.problems.initial_states.samples import Samples
from ermakov.solvers.grid.frame_stepper import FrameSplitStepper
from ermakov.solvers.grid.lab_steppers import StrangStepper
from ermakov.solvers.grid.stepper import Stepper1D

TARGET_ERROR = 1e-6
END_TIME = 50 * np.pi  # a quarter period at ω = 0.01
OUTPUT_POSITIONS = np.linspace(-500, 500, 401)
QUARTIC_COEFFICIENTS = (1e-12, 1e-11, 1e-10, 1e-9)
STEP_COUNTS = (1, 2, 3, 4, 6, 8, 12)  # the candidate numbers of uniform steps
STEP_OVERHEAD_POINTS = 200  # a step's fixed cost, as a number of grid points; empirical


def solve_with_fixed_steps(
    stepper: Stepper1D, half_width: float, point_count: int, times: Array
) -> Array:
    """Take steps of order ten on one grid, without error control.

    Parameters
    ----------
    stepper : Stepper1D
    half_width : float
        Half the length of the grid, in the stepper's coordinate.
    point_count : int
        The number of grid points.
    times : ndarray
        The boundaries of the steps, from 0 to `END_TIME`.

    Returns
    -------
    ndarray
        ψ at `OUTPUT_POSITIONS` and `END_TIME`.
    """
    x, spacing = np.linspace(-half_width, half_width, point_count, endpoint=False, retstep=True)
    samples = Samples(x[0], spacing, stepper.create_initial_samples()(x))
    for start, end in pairwise(times):
        samples = replace(samples, values=stepper.take_step(samples, start, end).values)
    return stepper.evaluate_in_lab(END_TIME, samples, OUTPUT_POSITIONS)


def iterate_candidates(problem: ek.Schrodinger, in_frame: bool) -> Iterator[ConfiguredSolver]:
    """Yield fixed-step solvers of `problem`, cheapest first: `in_frame`, or else in the lab."""
    stepper = FrameSplitStepper(problem) if in_frame else StrangStepper(problem)
    exponents = range(3, 11) if in_frame else range(8, 11)
    half_widths = (5.3, 6) if in_frame else (520, 580)
    early_times = [0.7, 2.5] if in_frame else []  # the frame's clock advances mostly at early times
    point_counts = [factor * 2**exponent for exponent in exponents for factor in (4, 5, 6, 7)]

    def estimate_cost(candidate: tuple[int, int, float]) -> int:
        point_count, step_count, _ = candidate
        return (point_count + STEP_OVERHEAD_POINTS) * (step_count + len(early_times))

    candidates = product(point_counts, STEP_COUNTS, half_widths)
    for point_count, step_count, half_width in sorted(candidates, key=estimate_cost):
        times = np.union1d(np.linspace(0, END_TIME, step_count + 1), early_times)
        call = partial(solve_with_fixed_steps, stepper, half_width, point_count, times)
        yield ConfiguredSolver(f"{point_count:,} points, {len(times) - 1} steps", call)


def compare_frame_with_lab(quartic_coefficient: float) -> SolverComparison:
    """Time complete solves and tuned fixed steps, with the potential `quartic_coefficient`·x⁴."""
    ground_state = ek.Eigenstate(0, omega2=1, potential=0)
    potential = f"{quartic_coefficient}*x^4"
    problem = ek.Schrodinger(omega2=1e-4, potential=potential, initial=ground_state, T=END_TIME)
    reference = ek.solve(problem, "grid", tolerance=1e-8)(OUTPUT_POSITIONS, END_TIME)

    def solve_problem(method: str) -> Array:
        return ek.solve(problem, method)(OUTPUT_POSITIONS, END_TIME)

    solvers = {
        "the default": ConfiguredSolver(ek.solve(problem).method, partial(solve_problem, "auto")),
        'method="grid"': ConfiguredSolver("", partial(solve_problem, "grid")),
    }
    for name, in_frame in (("fixed steps in the frame", True), ("fixed steps in the lab", False)):
        for candidate in iterate_candidates(problem, in_frame):
            if measure_error(candidate.call, reference) <= TARGET_ERROR:
                solvers[name] = candidate
                break
    entries = tuple(
        SolverTiming(
            solver_name=name,
            settings=solver.settings,
            seconds=min(timeit.repeat(solver.call, number=1)),
            error=measure_error(solver.call, reference),
        )
        for name, solver in solvers.items()
    )
    name = f"{quartic_coefficient:g}"
    return SolverComparison(name=name, target_error=TARGET_ERROR, entries=entries)


def main(*, out: Path = Path("runs")) -> None:
    """Write OUT/frame-gain.json and print its table.

    Parameters
    ----------
    out
        The output directory.
    """
    with limit_blas_threads():
        comparisons = tuple(map(compare_frame_with_lab, QUARTIC_COEFFICIENTS))
    result = FrameGain(comparisons=comparisons, provenance=get_provenance())
    write_document(out / "frame-gain.json", result)
    print_table(build_frame_gain_table(result))


if __name__ == "__main__":
    run_app(create_app("benchmarks.frame_gain", __doc__, main))
