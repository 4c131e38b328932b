"""The registry of solvers. To add one, write a `SolverModule` and list it in `SOLVERS`.

A problem is in *matrix form* if its coefficients are matrices and vectors, for N dimensions.
Otherwise it is *scalar*, and has one dimension.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ermakov.core.errors import InputError
from ermakov.core.validation import require_known
from ermakov.problems.equations import PorousMedium, Problem
from ermakov.solutions.file_format import StoredState
from ermakov.solutions.solution import Solution
from ermakov.solvers.options import SolverOptions
lazy from ermakov.solvers.exact import matrix, scalar
lazy from ermakov.solvers.grid import harmonic as harmonic_grid
lazy from ermakov.solvers.grid import porous, refined, solver_nd
lazy from ermakov.solvers.neural import anharmonic, planar
lazy from ermakov.solvers.neural import harmonic as harmonic_network


class SolverModule(Protocol):
    """The two functions that the module of a solver defines."""

    def solve_problem(self, problem: Problem, options: SolverOptions) -> Solution:
        """Solve `problem` on [0, T] with `options`."""

    def restore_solution(self, problem: Problem, header: StoredState) -> Solution:
        """Rebuild a solution of `problem` from the `header` that `Solution.save` wrote."""


@dataclass(frozen=True)
class SolverEntry:
    """The registration of one solver.

    Attributes
    ----------
    stored_keys : tuple of str
        The values of `Solution.solver` that identify it in saved files.
    methods : tuple of str
        The values of the argument `method` that select it.
    supports : callable
        Returns whether it can solve a problem.
    get_module : callable
        Returns its module. With a lazy import, only the solver that runs is loaded.
    supports_gpu : bool
        Whether it accepts a `device` other than "cpu".
    """

    stored_keys: tuple[str, ...]
    methods: tuple[str, ...]
    supports: Callable[[Problem], bool]
    get_module: Callable[[], SolverModule]
    supports_gpu: bool = False


def _is_scalar_harmonic(problem: Problem) -> bool:
    return not (problem.is_matrix_form or problem.anharmonic_terms)


def _is_anharmonic(problem: Problem) -> bool:
    return bool(problem.anharmonic_terms)


def _is_matrix_form(problem: Problem) -> bool:
    return problem.is_matrix_form


def _is_scalar_wave(problem: Problem) -> bool:
    return problem.is_complex and not problem.is_matrix_form


def _is_porous(problem: Problem) -> bool:
    return isinstance(problem, PorousMedium)


# The first entry that supports the problem and the method is used.
SOLVERS = [
    SolverEntry(
        ("exact-density", "exact-wave"), ("auto", "exact"), _is_scalar_harmonic, lambda: scalar
    ),
    SolverEntry(("coupled-exact",), ("auto", "exact"), _is_matrix_form, lambda: matrix),
    SolverEntry(("porous-cells",), ("auto", "frame", "grid"), _is_porous, lambda: porous),
    SolverEntry(("refined-grid",), ("auto", "grid"), _is_anharmonic, lambda: refined),
    SolverEntry(("refined-grid",), ("frame",), _is_scalar_wave, lambda: refined),
    SolverEntry(("harmonic-grid",), ("grid",), _is_scalar_harmonic, lambda: harmonic_grid),
    SolverEntry(("coupled-grid",), ("grid",), _is_matrix_form, lambda: solver_nd),
    SolverEntry(
        ("net",), ("net",), _is_scalar_harmonic, lambda: harmonic_network, supports_gpu=True
    ),
    SolverEntry(("net-chain",), ("net",), _is_anharmonic, lambda: anharmonic, supports_gpu=True),
    SolverEntry(("coupled-net",), ("net",), _is_matrix_form, lambda: planar),
]


def select_solver(problem: Problem, method: str) -> SolverEntry:
    """Return the first registered solver that supports `problem` and `method`.

    Raises
    ------
    InputError
        If there is none. The message lists the methods that support `problem`.
    """
    for solver in SOLVERS:
        if method in solver.methods and solver.supports(problem):
            return solver
    require_known("method", method, sorted({name for entry in SOLVERS for name in entry.methods}))
    alternatives = {name for entry in SOLVERS if entry.supports(problem) for name in entry.methods}
    features = ["matrix coefficients"] if problem.is_matrix_form else problem.anharmonic_terms
    qualifier = f" with {' and '.join(features)}" if features else ""
    raise InputError(
        f'method="{method}" does not support {type(problem).__name__} problems{qualifier}; use '
        + " or ".join(f'method="{name}"' for name in sorted(alternatives))
    )


def restore_from_header(problem: Problem, header: StoredState) -> Solution:
    """Rebuild a saved solution of `problem` with the solver that its `header` names."""
    for solver in SOLVERS:
        if header["solver"] in solver.stored_keys:
            return solver.get_module().restore_solution(problem, header)
    raise InputError(f"unknown solver {header['solver']!r}")
