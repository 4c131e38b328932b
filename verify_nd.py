"""Check the matrix Ermakov-Pinney system, its clock and its invariants, and the naive equation.

Section 10 of the EB-Net paper announces these results without equations; docs/coupled.md states
them under "Method". The frame is a complex matrix Q = RU that obeys Q″ + Ω²Q = 0, with the width R
and the unitary clock U. B is the phase matrix, Y the rotation term, G = R², κ = ħ/m, and a prime
denotes d/dt. A line that says "rejects" checks a deliberately wrong version of a statement.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import cast

import numpy as np
import sympy as sp
from numpy.linalg import matrix_power
from scipy.integrate import solve_ivp
from scipy.linalg import fractional_matrix_power, solve_sylvester

from ermakov.core.arrays import Array
from ermakov.experiments.extensions import coupled_cases
from ermakov.experiments.verification.checks import (
    Check,
    check_zero,
    differentiate_in_time,
    run_verification_script,
)
from ermakov.frames.matrix_quantum import MatrixQuantumFrame
from ermakov.problems.equations import Problem, Schrodinger
from ermakov.problems.initial_states.named import Eigenstate
from ermakov.solvers.solve import solve_without_warning

TIMES = np.linspace(0, 6, 61)  # the times at which the integrated matrices are compared
TOLERANCE = 1e-10  # as in the one-dimensional checks
GRID_TOLERANCE = 1e-8  # requested from the spectral solver, so it also limits the comparisons
# A chirped, cross-coupled trap, whose eigenvectors rotate.
NONCOMMUTING_OMEGA2 = cast(Sequence[object], coupled_cases.TRAP["omega2"])

type MatrixRhs = Callable[..., list[Array]]  # (Ω², *matrices) ↦ their time derivatives


def create_symmetric_matrix(name: str) -> sp.Matrix:
    """Return a real symmetric 2 × 2 matrix of symbols whose names begin with `name`."""
    first, coupling, second = sp.symbols(f"{name}_1 {name}_12 {name}_2", real=True)
    return sp.Matrix([[first, coupling], [coupling, second]])


def check_matrix_identities() -> Iterator[Check]:
    """Check symbolically that the Lyapunov closure gives the matrix Ermakov-Pinney equation.

    The matrices are 2 × 2, for which Y = (BR − RB)/tr R solves the Lyapunov equation.
    """
    R, B, omega2 = map(create_symmetric_matrix, ("R", "B", "w"))
    kappa = sp.Symbol("kappa")
    Y = (B * R - R * B) / R.trace()
    R_inverse = R.adjugate() / R.det()
    dR = B * R - R * Y
    dB = kappa**2 * R_inverse**4 - B**2 - omega2
    upper_triangle = ((0, 0), (0, 1), (1, 1))
    rates = {M[index]: dM[index] for M, dM in ((R, dR), (B, dB)) for index in upper_triangle}

    def differentiate_matrix(M: sp.Matrix) -> sp.Matrix:
        return M.applyfunc(lambda entry: differentiate_in_time(entry, rates))

    def check_matrix(statement: str, M: sp.Matrix) -> Check:
        """Check M = 0 on axes along which R is diagonal at that time, which loses no generality."""
        entries = (sp.cancel(entry.subs(R[0, 1], 0)) for entry in M)
        return check_zero(statement, sum(sp.Abs(sp.numer(entry)) for entry in entries))

    def derive_residual(A: sp.Matrix) -> sp.Matrix:
        """Return (Q″ + Ω²Q) U⁻¹, for Q = RU and U′ = AU."""
        ddR = differentiate_matrix(dR)
        return ddR + 2 * dR * A + R * differentiate_matrix(A) + R * A**2 + omega2 * R

    yield check_matrix("the Lyapunov closure RY + YR = BR − RB", R * Y + Y * R - B * R + R * B)
    yield check_matrix("R′ = BR − RY keeps R symmetric", dR - dR.T)
    yield check_matrix("R′ = BR, with no closure", B * R - R * B).expect_failure()
    G = R**2
    yield check_matrix("G = R² obeys G′ = BG + GB", differentiate_matrix(G) - B * G - G * B)
    right_side = kappa**2 * R_inverse**3
    yield check_matrix("R″ + 2R′Y + RY′ + RY² + Ω²R = κ²R⁻³", derive_residual(Y) - right_side)
    residual = derive_residual(sp.zeros(2)) - right_side
    yield check_matrix("the naive R″ + Ω²R = κ²R⁻³", residual).expect_failure()
    K = kappa * R_inverse**2
    residual = derive_residual(Y + sp.I * K)
    yield check_matrix("Q = RU obeys Q″ + Ω²Q = 0, for U′ = (Y + iκR⁻²)U", residual)
    yield check_matrix("a clock with no Y", derive_residual(sp.I * K)).expect_failure()


def integrate_matrices(problem: Problem, rhs: MatrixRhs, *initial_values: Array) -> Array:
    """Integrate a first-order system of 2 × 2 matrices.

    Parameters
    ----------
    problem : Problem
        Provides Ω²(t).
    rhs : callable
        Maps Ω² and the matrices to their time derivatives.
    *initial_values : ndarray, shape (2, 2)
        The matrices at t = 0.

    Returns
    -------
    ndarray, shape (len(initial_values), len(TIMES), 2, 2)
    """

    def compute_flat_rhs(t: float, state: Array) -> Array:
        return np.ravel(rhs(problem.schedule(t)[0], *state.reshape(-1, 2, 2)))

    y0 = np.ravel(initial_values)
    path = solve_ivp(compute_flat_rhs, TIMES[[0, -1]], y0, "DOP853", TIMES, rtol=1e-13, atol=1e-14)
    return path.y.T.reshape(len(TIMES), -1, 2, 2).swapaxes(0, 1)


def compute_max_relative_error(actual: Array, expected: Array) -> float:
    """Return the largest relative L2 error of `actual` from `expected` along their first axis."""
    pairs = zip(actual, expected, strict=True)
    return max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in pairs)


def check_unitary(name: str, U: Array) -> Check:
    """Check that each 2 × 2 matrix in `U`, labeled `name`, is unitary."""
    return Check(f"{name} is unitary", np.abs(U @ U.conj().mT - np.eye(2)).max(), TOLERANCE)


def solve_ground_state(omega2: Sequence[object]) -> tuple[Schrodinger, Array, Array]:
    """Return the ground-state problem in the trap `omega2`, R(0), and the solver's Q at `TIMES`."""
    problem = Schrodinger(omega2=omega2, initial=Eigenstate(0), T=TIMES[-1])
    R0 = fractional_matrix_power(problem.schedule(0.0)[0], -1 / 4)
    return problem, R0, MatrixQuantumFrame(problem, problem.T)(TIMES).Z[:, :2]


def check_closed_system() -> Iterator[Check]:
    """Check the system for R, B and U numerically against the solver, which integrates only Q."""

    def compute_rhs(omega2: Array, R: Array, B: Array, U: Array) -> list[Array]:
        Y = solve_sylvester(R, R, B @ R - R @ B)
        dB = matrix_power(R, -4) - B @ B - omega2
        return [B @ R - R @ Y, dB, (Y + 1j * matrix_power(R, -2)) @ U]

    problem, R0, Q = solve_ground_state(NONCOMMUTING_OMEGA2)
    U0 = np.linalg.solve(R0, Q[0])
    R, _, U = integrate_matrices(problem, compute_rhs, R0, 0 * R0, U0)
    error = compute_max_relative_error(R @ U, Q)
    yield Check("the system for R, B and U gives the solver's Q = RU", error, TOLERANCE)
    yield check_unitary("its clock U", U)
    yield check_unitary("the solver's R⁻¹Q", np.linalg.solve(R, Q))
    axis_widths = np.linalg.norm(Q, axis=-1, keepdims=True)
    yield check_unitary("Q divided by one width for each axis", Q / axis_widths).expect_failure()


def check_naive_equations() -> Iterator[Check]:
    """Check that Pinney's equation in matrix form fails if Ω²(t) does not commute with itself."""
    equations: dict[str, MatrixRhs] = {
        "naive": lambda omega2, R, dR: [dR, matrix_power(R, -3) - omega2 @ R],
        "symmetrized naive": (
            lambda omega2, R, dR: [dR, matrix_power(R, -3) - (omega2 @ R + R @ omega2) / 2]
        ),
    }
    diagonal = "1.4 + 0.4*sin(t)"  # equal diagonal entries keep the eigenvectors constant
    commuting = [[diagonal, coupled_cases.COUPLING], [coupled_cases.COUPLING, diagonal]]
    for omega2, commutes in ((commuting, True), (NONCOMMUTING_OMEGA2, False)):
        problem, R0, Q = solve_ground_state(omega2)
        for name, rhs in equations.items():
            R, _ = integrate_matrices(problem, rhs, R0, 0 * R0)
            condition = "commutes" if commutes else "does not commute"
            statement = f"the {name} equation gives G where Ω²(t) {condition} with itself"
            error = compute_max_relative_error(R @ R.mT, Q @ Q.conj().mT)
            yield Check(statement, error, TOLERANCE, is_wrong_version=not commutes)


def check_spectral_solution(name: str, problem: Problem) -> Iterator[Check]:
    """Check the frame and Williamson's invariants on a grid solution of `problem`, named `name`."""
    exact = solve_without_warning(problem, "exact", None)
    spectral = solve_without_warning(problem, "grid", GRID_TOLERANCE)
    x = 2 * np.random.default_rng(0).normal(size=(400, problem.dimension))
    t = np.linspace(0, problem.T, 4)
    error = compute_max_relative_error(exact(x, t), spectral(x, t))
    yield Check(f"{name}: the frame gives the spectral solution", error, GRID_TOLERANCE)
    if problem.is_complex:
        drift = np.ptp(spectral.invariants(t), axis=0).max()
        yield Check(f"{name}: the invariants are constant on that solution", drift, GRID_TOLERANCE)
        # The covariance of the position and the momentum along the first axis.
        covariance = spectral.covariance(t)[:, :: problem.dimension, :: problem.dimension]
        drift = np.ptp(np.sqrt(np.linalg.det(covariance)))
        statement = f"{name}: the symplectic eigenvalue of one axis alone is constant"
        yield Check(statement, drift, GRID_TOLERANCE).expect_failure()


def run_checks() -> Iterator[Check]:
    """Yield every check of this script."""
    yield from check_matrix_identities()
    yield from check_closed_system()
    yield from check_naive_equations()
    yield from check_spectral_solution("two wave packets", coupled_cases.create_planar_problem())
    yield from check_spectral_solution("three dimensions", coupled_cases.create_3d_problem())
    yield from check_spectral_solution("underdamped", coupled_cases.create_underdamped_problem())


if __name__ == "__main__":
    run_verification_script("verify_nd.py", __doc__, run_checks)
