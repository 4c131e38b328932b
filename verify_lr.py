"""Check the Ermakov-Lewis invariant, Pinney's formula and the Lewis-Riesenfeld reduction.

These are sections 2.1 and 5 of the EB-Net paper. A prime denotes d/dt. A line that says "rejects"
checks a deliberately wrong version of a statement.
"""

from collections.abc import Iterator

import numpy as np
import sympy as sp
from scipy.integrate import solve_ivp

import quantum
from ermakov.core.arrays import Array
from ermakov.experiments.ladders.references import check_reference
from ermakov.experiments.verification.checks import (
    Check,
    check_nonzero,
    check_zero,
    differentiate_in_time,
    run_verification_script,
)
from ermakov.experiments.verification.residuals import compute_grid_distance, create_periodic_grid
from ermakov.frames.quantum import FrameInitialConditions, QuantumFrame
from ermakov.problems.equations import Schrodinger

TOLERANCE = 1e-10  # the accuracy that section 7 of the paper states for its exact solutions

# The symbols dy, drho and dq are the time derivatives of y, rho and q.
x, xi, theta, omega2, c = sp.symbols("x xi theta omega2 c", real=True)
y, dy, drho, q, dq, action, center, force = sp.symbols("y dy drho q dq A center F", real=True)
rho, m, hbar = sp.symbols("rho m hbar", positive=True)
phi = sp.Function("phi")


def derive_invariant_rate(c_in_invariant: sp.Expr, c_in_pinney: sp.Expr) -> sp.Expr:
    """Return dI/dt for the invariant (2), I = ((ρy′ − ρ′y)² + c y²/ρ²)/2, where y″ + ω²y = 0.

    The c in I is `c_in_invariant`, and ρ obeys Pinney's equation (1), ρ″ + ω²ρ = c/ρ³, with
    `c_in_pinney`.
    """
    invariant = ((rho * dy - drho * y) ** 2 + c_in_invariant * y**2 / rho**2) / 2
    rates = {y: dy, dy: -omega2 * y, rho: drho, drho: c_in_pinney / rho**3 - omega2 * rho}
    return differentiate_in_time(invariant, rates)


def derive_pinney_residual(sign: int) -> sp.Expr:
    """Return ρ³(ρ″ + ω²ρ) − c for Pinney's formula, ρ² = Ay₁² + 2By₁y₂ + Cy₂² (section 2.1).

    Here y₁ and y₂ solve y″ + ω²y = 0 with the Wronskian W, and c = (AC + `sign`·B²) W².
    """
    A, B, C, y1, y2, dy1, dy2 = sp.symbols("A B C y1 y2 dy1 dy2", real=True)
    rates = {y1: dy1, y2: dy2, dy1: -omega2 * y1, dy2: -omega2 * y2}
    rho2 = A * y1**2 + 2 * B * y1 * y2 + C * y2**2
    drho2 = differentiate_in_time(rho2, rates)
    rho3_ddrho = rho2 * differentiate_in_time(drho2, rates) / 2 - drho2**2 / 4
    wronskian = y1 * dy2 - y2 * dy1
    return rho3_ddrho + omega2 * rho2**2 - (A * C + sign * B**2) * wronskian**2


def derive_reduction_error(alpha: sp.Expr = sp.S.Half, chirp: int = 1, c_sign: int = 1) -> sp.Expr:
    """Substitute the Lewis-Riesenfeld ansatz into Schrödinger's equation (section 5, listing 3).

    The ansatz is ψ = ρ^(−α) exp(iS/ħ) φ(ξ, θ), with ξ = (x − q)/ρ. It extends the paper's to any
    trap center, force, m and ħ. The defaults give the correct transformation.

    Parameters
    ----------
    alpha : sympy.Expr
        The exponent α.
    chirp : int
        The factor on the quadratic term of the phase S.
    c_sign : int
        The sign of c = ±(ħ/m)² in Pinney's equation.

    Returns
    -------
    sympy.Expr
        The rescaled residual of ψ, minus the residual of iφ_θ = −φ_ξξ/2 + ξ²φ/2.
    """
    V = m * omega2 * (x - center) ** 2 / 2 - force * x
    kappa = hbar / m
    rates = {
        rho: drho,
        drho: c_sign * kappa**2 / rho**3 - omega2 * rho,
        theta: kappa / rho**2,
        q: dq,
        dq: -omega2 * (q - center) + force / m,
        action: m * dq**2 / 2 - V.subs(x, q),
    }
    S = action + m * dq * (x - q) + chirp * m * drho * (x - q) ** 2 / (2 * rho)
    prefactor = rho**-alpha * sp.exp(sp.I * S / hbar)
    psi = prefactor * phi((x - q) / rho, theta)
    psi_t = differentiate_in_time(psi, rates)
    physical = sp.I * hbar * psi_t + hbar**2 / (2 * m) * psi.diff(x, 2) - V * psi
    profile = phi(xi, theta)
    reduced = sp.I * profile.diff(theta) + profile.diff(xi, 2) / 2 - xi**2 * profile / 2
    rescaled = sp.expand(physical / prefactor, power_exp=False) * rho**2 / (hbar * kappa)
    return rescaled.subs(x, q + rho * xi).doit() - reduced


def check_ermakov_identities() -> Iterator[Check]:
    """Check symbolically the invariant (2) for both signs of c, and Pinney's formula."""
    abs_c = sp.Symbol("abs_c", positive=True)
    yield check_zero("I is constant for c > 0", derive_invariant_rate(abs_c, abs_c))
    yield check_zero("I is constant for c < 0", derive_invariant_rate(-abs_c, -abs_c))
    yield check_nonzero("I and ρ with opposite signs of c", derive_invariant_rate(-c, c))
    yield check_zero("Pinney's formula, with c = (AC − B²) W²", derive_pinney_residual(-1))
    yield check_nonzero("c = (AC + B²) W²", derive_pinney_residual(+1))


def check_reduction() -> Iterator[Check]:
    """Check symbolically the reduction of section 5, and that it needs each of its parts."""
    statement = "Lewis-Riesenfeld reduction, for any center, force, m and ħ"
    yield check_zero(statement, derive_reduction_error())
    yield check_nonzero("no quadratic phase", derive_reduction_error(chirp=0))
    yield check_nonzero("the phase with the wrong sign", derive_reduction_error(chirp=-1))
    yield check_nonzero("the exponent α = 1", derive_reduction_error(alpha=sp.S.One))
    yield check_nonzero("ρ on the branch c < 0", derive_reduction_error(c_sign=-1))


def check_classical_trajectory(c: float) -> Iterator[Check]:
    """Check section 2.1 numerically, by integrating (1) with the constant `c` in family III's trap.

    Two solutions of y″ + ω²y = 0 with the Wronskian 1 are integrated together with ρ.
    """

    def compute_rhs(t: float, state: Array) -> list[Array]:
        omega = quantum.compute_omega(np.asarray(t))
        acceleration = -(omega**2) * state[:3]
        acceleration[0] += c / state[0] ** 3
        return [*state[3:], *acceleration]

    drho0 = 2.0
    end_time = 0.9  # with c < 0, ρ reaches zero after this time
    initial_state = [1, 1, 0, drho0, 0, 1]  # ρ, y₁, y₂ and their derivatives
    t = np.linspace(0, end_time, 50)
    path = solve_ivp(compute_rhs, t[[0, -1]], initial_state, "DOP853", t, rtol=1e-13, max_step=0.01)
    rho, y1, y2, drho, dy1, _ = path.y
    kinetic_term = (rho * dy1 - drho * y1) ** 2
    drift = np.ptp(kinetic_term + c * (y1 / rho) ** 2) / 2
    yield Check(f"c = {c:+}: I is constant along a trajectory", drift, TOLERANCE)
    drift = np.ptp(kinetic_term - c * (y1 / rho) ** 2) / 2
    yield Check(f"c = {c:+}: I with the opposite sign of c", drift, TOLERANCE).expect_failure()
    rho2 = y1**2 + 2 * drho0 * y1 * y2 + (c + drho0**2) * y2**2
    yield Check(f"c = {c:+}: Pinney's formula gives ρ", abs(rho2 - rho**2).max(), TOLERANCE)


def check_quantum_family() -> Iterator[Check]:
    """Check family III's reference solutions (section 7), and that ⟨I⟩ is constant (section 5).

    On the reference solution, a constant ⟨I⟩ is an identity of the ansatz. It is therefore
    evaluated on an independent split-step solution.
    """
    for name, case in quantum.FAMILY.cases.items():
        residual, distance = check_reference(case)
        yield Check(f"{name}: the reference satisfies its equation", residual, TOLERANCE)
        yield Check(f"{name}: the reference equals the split-step solution", distance, TOLERANCE)
        invariant, energy = quantum.compute_expectations(case, case.t)
        drift = np.ptp(invariant)
        yield Check(f"{name}: ⟨I⟩ is constant on the split-step solution", drift, TOLERANCE)
        yield Check(f"{name}: ⟨H⟩ is constant", np.ptp(energy), TOLERANCE).expect_failure()

    ground = quantum.FAMILY.cases["ground"]
    other_trap = Schrodinger(omega2=1.5, initial=ground.problem.initial, T=ground.problem.T)
    other_frame = QuantumFrame(other_trap, ground.frame.end, FrameInitialConditions(rho=1))
    invariant, _ = quantum.compute_expectations(ground, ground.t, other_frame)
    yield Check("⟨I⟩ with the ρ of another trap", np.ptp(invariant), TOLERANCE).expect_failure()

    def evaluate_without_phase(points: Array, t: Array) -> Array:
        phase = ground.frame(t[:, None]).compute_phase(points)
        return ground.solution(points, t) * np.exp(-1j * phase)

    grid = create_periodic_grid(18, 384)
    distance = compute_grid_distance(ground.problem, evaluate_without_phase, grid, ground.t)
    yield Check("the reference with no phase", distance, TOLERANCE).expect_failure()


def run_checks() -> Iterator[Check]:
    """Yield every check of this script."""
    yield from check_ermakov_identities()
    yield from check_reduction()
    yield from check_classical_trajectory(+1)
    yield from check_classical_trajectory(-1)
    yield from check_quantum_family()


if __name__ == "__main__":
    run_verification_script("verify_lr.py", __doc__, run_checks)
