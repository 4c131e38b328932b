"""Compare the speed of `ek.solve` in N dimensions with that of baseline solvers, at equal error.

python -m benchmarks.coupled_speed --out results
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import ermakov as ek
from benchmarks.baselines import SolverCall
from benchmarks.comparison import ConfiguredSolver, TunableBaseline, compare_solvers
from benchmarks.coupled_baselines import (
    CoupledBaselineProblem,
    create_collocation_solver,
    create_covariance_solver,
    create_mesh,
    create_split_step_solver,
)
from benchmarks.reports.solver import CoupledSpeed, SolverComparison, build_coupled_tables
from ermakov.cli.command import create_app, run_app
from ermakov.core.arrays import Array
from ermakov.core.runtime import limit_blas_threads
from ermakov.experiments.extensions import coupled_cases
from ermakov.experiments.sweep.provenance import get_provenance
from ermakov.experiments.sweep.store import write_document
from ermakov.experiments.sweep.tables import print_table
from ermakov.problems.equations import Problem

TARGET_ERROR = 1e-8


def compare_on_grid(
    name: str,
    create_problem: Callable[[], Problem],
    x: Array,
    t: Array,
    grid_candidates: Mapping[str, Sequence[float]],
    step_counts: Sequence[int],
) -> SolverComparison:
    """Compare the solvers that evaluate ψ on a product grid.

    Parameters
    ----------
    name : str
        The name of the problem.
    create_problem : callable
        Constructs the problem.
    x, t : ndarray
        The output positions along each axis, and the uniformly spaced output times.
    grid_candidates : mapping
        The candidate values of the baselines' ``points`` and ``spacing``.
    step_counts : sequence of int
        The candidate numbers of split steps between output times.
    """
    problem = create_problem()
    task = CoupledBaselineProblem(problem, x, t)
    mesh = create_mesh(x, problem.dimension)

    def create_grid_solver(tolerance: float) -> SolverCall:
        return lambda: ek.solve(problem, "grid", tolerance=tolerance)(mesh, t)

    baselines = {
        'method="grid"': TunableBaseline(create_grid_solver, {"tolerance": [1e-7, 1e-6]}),
        "Fourier collocation": TunableBaseline(
            partial(create_collocation_solver, task), {**grid_candidates, "tolerance": [1e-7, 1e-8]}
        ),
        "split-step": TunableBaseline(
            partial(create_split_step_solver, task), {**grid_candidates, "steps": step_counts}
        ),
    }
    reference = create_grid_solver(tolerance=1e-10)()
    solvers = _create_package_solvers(create_problem, lambda solution: solution(mesh, t))
    return compare_solvers(name, TARGET_ERROR, reference, solvers, baselines)


def compare_ion_chain(N: int) -> SolverComparison:
    """Compare solvers for the transverse covariance of `N` ions under modulated confinement."""
    distances = np.abs(np.subtract.outer(np.arange(N), np.arange(N))) + np.eye(N)
    couplings = 0.1 * (1 - np.eye(N)) / distances**3
    coulomb_matrix = couplings - np.diag(couplings.sum(axis=1))
    t = np.linspace(0, 60, 21)

    def compute_omega2(time: float | Array) -> Array:
        modulation = np.sin(0.9 * time)
        confinement = 1 + 0.2 * modulation
        return np.multiply.outer(confinement, np.eye(N)) + coulomb_matrix

    create_chain = partial(ek.Schrodinger, omega2=compute_omega2, initial=ek.Eigenstate(0), T=t[-1])
    initial_covariance = ek.solve(create_chain()).covariance(0)
    create_solver = partial(create_covariance_solver, compute_omega2, initial_covariance, t)
    baselines = {"DOP853": TunableBaseline(create_solver, {"tolerance": [1e-8, 1e-9, 1e-10]})}
    reference = create_solver(tolerance=1e-13)()
    solvers = _create_package_solvers(create_chain, lambda solution: solution.covariance(t))
    return compare_solvers(f"a chain of {N} ions", TARGET_ERROR, reference, solvers, baselines)


def compare_scalar_with_matrix() -> SolverComparison:
    """Compare the scalar solver with the matrix solver on the same one-dimensional problem."""
    x = np.linspace(-6, 6, 201)
    t = np.linspace(0, 20, 41)
    omega2 = "(1 + 0.7*sin(pi*t))^2"
    create_problem = partial(ek.Schrodinger, initial="(1 + x^2)*exp(-x^2/2)", T=20)
    create_scalar_problem = partial(create_problem, omega2=omega2)

    def solve_as_matrix() -> Array:
        return ek.solve(create_problem(omega2=[[omega2]]))(x[:, None], t)

    baselines = {"the same as a 1 × 1 matrix": TunableBaseline(lambda: solve_as_matrix, {})}
    reference = ek.solve(create_scalar_problem(), "grid")(x, t)
    solvers = _create_package_solvers(create_scalar_problem, lambda solution: solution(x, t))
    return compare_solvers("the line", TARGET_ERROR, reference, solvers, baselines)


def _create_package_solvers(
    create_problem: Callable[[], Problem], evaluate: Callable[[ek.Solution], Array]
) -> dict[str, ConfiguredSolver]:
    """Return calls of `ek.solve` that include and that exclude the construction of the problem."""
    problem = create_problem()
    return {
        "ermakov": ConfiguredSolver("all", lambda: evaluate(ek.solve(create_problem()))),
        "ermakov, without stating it": ConfiguredSolver(
            "a stated problem", lambda: evaluate(ek.solve(problem))
        ),
    }


def main(*, out: Path = Path("runs")) -> None:
    """Write OUT/coupled-speed.json and print its table.

    Parameters
    ----------
    out
        The output directory.
    """
    with limit_blas_threads():
        comparisons = (
            compare_on_grid(
                "two humps, 64² points at 7 times",
                coupled_cases.create_planar_problem,
                x=np.linspace(-7, 7, 64),
                t=np.linspace(0, 6, 7),
                grid_candidates={"points": [75, 80], "spacing": [0.27, 0.28]},
                step_counts=[14, 15, 16],
            ),
            compare_on_grid(
                "three dimensions, 32³ points at 4 times",
                coupled_cases.create_3d_problem,
                x=np.linspace(-6, 6, 32),
                t=np.linspace(0, 1.5, 4),
                grid_candidates={"points": [36], "spacing": [0.42]},
                step_counts=[4, 5, 6],
            ),
            compare_ion_chain(100),
            compare_scalar_with_matrix(),
        )
    result = CoupledSpeed(comparisons=comparisons, provenance=get_provenance())
    write_document(out / "coupled-speed.json", result)
    for table in build_coupled_tables(result).values():
        print_table(table)


if __name__ == "__main__":
    run_app(create_app("benchmarks.coupled_speed", __doc__, main))
