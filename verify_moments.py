"""Check the moment identities, the reductions of the diffusive families, and their Pinney forms.

These are sections 3 (family I) and 4 (family II) of the EB-Net paper, with lemmas 1 and 4. A prime
denotes d/dt. A line that says "rejects" checks a deliberately wrong version of a statement.
"""

from collections.abc import Iterator

import numpy as np
import sympy as sp

import ebnet
import trap
from ermakov.core.arrays import Array
from ermakov.experiments.ladders.family import Case
from ermakov.experiments.ladders.references import check_reference
from ermakov.experiments.verification.checks import (
    Check,
    check_nonzero,
    check_zero,
    differentiate_in_time,
    run_verification_script,
)
from ermakov.experiments.verification.residuals import (
    compute_equation_residual,
    create_periodic_grid,
    estimate_time_derivative,
)
from ermakov.frames.diffusive import DiffusiveFrame
from ermakov.problems.equations import FokkerPlanck
from ermakov.solvers.solve import solve

TOLERANCE = 1e-10  # the accuracy that section 7 of the paper states for its exact solutions
PINNEY_TOLERANCE = 1e-9  # larger, because ρ″ and γ′ are finite differences
TIME_STEP = 1e-3  # the step of those finite differences (empirical)
GRID_WINDOW_RATIO = 3.5  # widens a case's window until the density is negligible at the ends
GRID_POINT_COUNT = 448  # resolves the densities to within TOLERANCE (empirical)

# The symbols dD and dgamma are the time derivatives of D and gamma.
x, xi, theta, q, center = sp.symbols("x xi theta q center", real=True)
rho, D, dD = sp.symbols("rho D dD", positive=True)
gamma, dgamma = sp.symbols("gamma dgamma", real=True)
v = sp.Function("v")
FREE_DRHO = D / rho  # ρ′ in family I
TRAPPED_DRHO = (D - gamma * rho**2) / rho  # ρ′ in family II


def derive_moment_error(stiffness: sp.Expr, moment_rate: sp.Expr) -> sp.Expr:
    """Return an expression that is zero if m₂′ = ∫`moment_rate`·u dx, for γ = `stiffness`.

    As in the proof of lemma 1, x²u_t must equal that integrand plus the derivative of a boundary
    term, which integrates to zero.
    """
    u = sp.Function("u")(x)
    u_t = D * u.diff(x, 2) + stiffness * (x * u).diff(x)
    boundary_term = D * (x**2 * u.diff(x) - 2 * x * u) + stiffness * x**3 * u
    return x**2 * u_t - moment_rate * u - boundary_term.diff(x)


def derive_reduction_error(
    stiffness: sp.Expr, drho: sp.Expr, alpha: sp.Expr = sp.S.One, n: int = 1, clock_power: int = 2
) -> sp.Expr:
    """Substitute u = ρ^(−α) v(ξ, θ), with ξ = (x − q)/ρ, into u_t = D(uⁿ)_xx + γ((x − center)u)_x.

    With n = 1 this is the derivation of identity (5) in appendix A, extended to a moving center.

    Parameters
    ----------
    stiffness : sympy.Expr
        γ, which is zero in family I.
    drho : sympy.Expr
        ρ′.
    alpha : sympy.Expr
        The exponent α.
    n : int
        1 for the paper's families, and larger for the porous medium equation.
    clock_power : int
        The clock obeys θ′ = D/ρ^`clock_power`.

    Returns
    -------
    sympy.Expr
        The residual of u times ρ^α/θ′, minus the residual of v_θ = (vⁿ)_ξξ + (ξv)_ξ.
    """
    rates = {rho: drho, theta: D / rho**clock_power, q: -stiffness * (q - center)}
    u = rho**-alpha * v((x - q) / rho, theta)
    drift_term = stiffness * ((x - center) * u).diff(x)
    physical = differentiate_in_time(u, rates) - D * (u**n).diff(x, 2) - drift_term
    profile = v(xi, theta)
    reduced = profile.diff(theta) - (profile**n).diff(xi, 2) - (xi * profile).diff(xi)
    return physical.subs(x, q + rho * xi).doit() * rho**alpha / rates[theta] - reduced


def derive_porous_error(n: int, clock_power: int) -> sp.Expr:
    """Return the reduction error for the exponent `n`, in the frame with θ′ = D/ρ^`clock_power`."""
    drho = rho * (D / rho**clock_power - gamma)
    return derive_reduction_error(gamma, drho, n=n, clock_power=clock_power)


def check_moment_identities() -> Iterator[Check]:
    """Check lemma 1 (family I) and lemma 4 (family II) symbolically."""
    yield check_zero("moment identity I: m₂′ = 2D", derive_moment_error(0, 2 * D))
    yield check_nonzero("m₂′ = D", derive_moment_error(0, D))
    error = derive_moment_error(gamma, 2 * D - 2 * gamma * x**2)
    yield check_zero("moment identity II: m₂′ = 2D − 2γm₂", error)
    yield check_nonzero("m₂′ = 2D + 2γm₂", derive_moment_error(gamma, 2 * D + 2 * gamma * x**2))


def check_reductions() -> Iterator[Check]:
    """Check symbolically that both families reduce to (5), and the clock θ of section 2.3.

    The paper says that a unit of θ is an e-folding of ρ, which holds only in family I. The porous
    medium equation is an extension: section 9 excludes it.
    """
    error = derive_reduction_error(0, FREE_DRHO)
    yield check_zero("reduction I: physical residual = (D/ρ³) × reduced residual", error)
    yield check_nonzero("u = v/√ρ", derive_reduction_error(0, FREE_DRHO, alpha=sp.S.Half))
    error = derive_reduction_error(gamma, TRAPPED_DRHO)
    yield check_zero("reduction II: the same identity, with a moving center", error)
    error = derive_reduction_error(gamma, TRAPPED_DRHO, alpha=sp.S.Zero)
    yield check_nonzero("u = v, with no prefactor", error)
    yield check_nonzero("family I's ρ in the trap", derive_reduction_error(gamma, FREE_DRHO))

    dlog_rho = differentiate_in_time(sp.log(rho), {rho: TRAPPED_DRHO})
    yield check_zero("clock: θ′ = (log ρ)′ + γ", D / rho**2 - dlog_rho - gamma)
    yield check_nonzero("θ counts e-foldings of ρ in the trap", D / rho**2 - dlog_rho)

    for n in (2, 3, 5):
        error = derive_porous_error(n, clock_power=n + 1)
        yield check_zero(f"the porous medium reduces with ρ^{n + 1}, n = {n}", error)
    yield check_nonzero("the porous medium in family II's frame", derive_porous_error(2, 2))


def check_pinney_forms() -> Iterator[Check]:
    """Check symbolically that ρ obeys Pinney's equation (1) with c < 0 (sections 3 and 4)."""
    tau, m0 = sp.symbols("tau m0", positive=True)
    free_rho = sp.sqrt(m0 + 2 * tau)
    yield check_zero("Pinney I, in τ: ρ″ = −1/ρ³", free_rho.diff(tau, 2) + free_rho**-3)
    yield check_nonzero("ρ″ = +1/ρ³", free_rho.diff(tau, 2) - free_rho**-3)

    rates = {rho: TRAPPED_DRHO, gamma: dgamma}
    omega2 = dgamma - gamma**2
    other_terms = differentiate_in_time(TRAPPED_DRHO, rates) + D**2 / rho**3  # ρ″ − c/ρ³
    yield check_zero("Pinney II, constant D: ω² = γ′ − γ², c = −D²", other_terms + omega2 * rho)
    yield check_nonzero("ω² = γ′ + γ²", other_terms + (dgamma + gamma**2) * rho)

    residual = differentiate_in_time(TRAPPED_DRHO, rates | {D: dD}) + omega2 * rho + D**2 / rho**3
    damping = dD / D * (TRAPPED_DRHO + gamma * rho)
    yield check_zero("Pinney II, any D(t): with the term (D′/D)(ρ′ + γρ)", residual - damping)
    yield check_nonzero("the constant-D form when D varies", residual)


def check_heat_control() -> Iterator[Check]:
    """Check symbolically the substitution of the heat-control variant, which the paper lacks.

    With Γ = ∫γ dt, u = e^Γ F(x e^Γ, s) and s = ∫D e^(2Γ) dt, F obeys the heat equation.
    """
    scale, s = sp.symbols("scale s", positive=True)  # scale is e^Γ
    u = scale * v(x * scale, s)
    u_t = differentiate_in_time(u, {scale: gamma * scale, s: D * scale**2})
    physical = u_t - D * u.diff(x, 2) - gamma * (x * u).diff(x)
    reduced = v(xi, s).diff(s) - v(xi, s).diff(xi, 2)
    statement = "heat control: e^Γ F(x e^Γ, ∫D e^(2Γ)) turns family II into the heat equation"
    yield check_zero(statement, physical.subs(x, xi / scale).doit() - D * scale**3 * reduced)


def check_reference_solution(name: str, case: Case) -> Iterator[Check]:
    """Check ρ (lemmas 1 and 4) and the reference solution (section 7) of `case`, labeled `name`."""
    grid = create_periodic_grid(GRID_WINDOW_RATIO * case.window, GRID_POINT_COUNT)
    t = case.t[::8]
    density = solve(case.problem, "grid")(grid, t)
    width = np.sqrt(density @ grid**2 / density.sum(axis=1))
    error = abs(case.frame(t).rho / width - 1).max()
    yield Check(f"{name}: ρ is the width of the lab-frame solution", error, TOLERANCE)
    residual, distance = check_reference(case)
    yield Check(f"{name}: the reference satisfies its equation", residual, TOLERANCE)
    yield Check(f"{name}: the reference equals the lab-frame solution", distance, TOLERANCE)


def check_trap_frame(case: Case) -> Iterator[Check]:
    """Check α = 1 (appendix A) and Pinney's equation (section 4) on `case`, of family II."""

    def evaluate_wrong_exponent(points: Array, t: Array) -> Array:
        return case.solution(points, t) * np.sqrt(case.frame(t[:, None]).rho)

    grid = create_periodic_grid(GRID_WINDOW_RATIO * case.window, GRID_POINT_COUNT)
    times = case.t[1::13]
    residual = compute_equation_residual(case.problem, evaluate_wrong_exponent, grid, times)
    yield Check("II: the reference with α = ½", residual, TOLERANCE).expect_failure()

    D = 0.7  # Pinney's equation needs a constant diffusivity
    problem = FokkerPlanck(D=D, gamma=trap.compute_stiffness, initial=case.problem.initial, T=1)
    frame = DiffusiveFrame(problem, case.frame.end)
    rho = frame(times).rho
    ddrho = [
        estimate_time_derivative(lambda t: frame.evaluate_derivative(t).rho, t, TIME_STEP)
        for t in times
    ]
    dgamma = np.array(
        [estimate_time_derivative(trap.compute_stiffness, t, TIME_STEP) for t in times]
    )
    omega2 = dgamma - trap.compute_stiffness(times) ** 2
    left_side = np.array(ddrho) + omega2 * rho
    residual = abs(left_side + D**2 / rho**3).max()
    yield Check("II: the integrated ρ obeys Pinney, c = −D²", residual, PINNEY_TOLERANCE)
    residual = abs(left_side - D**2 / rho**3).max()
    yield Check("II: c = +D²", residual, PINNEY_TOLERANCE).expect_failure()


def run_checks() -> Iterator[Check]:
    """Yield every check of this script."""
    yield from check_moment_identities()
    yield from check_reductions()
    yield from check_pinney_forms()
    yield from check_heat_control()
    for numeral, family in (("I", ebnet.FAMILY), ("II", trap.FAMILY)):
        for case_name, case in family.cases.items():
            yield from check_reference_solution(f"{numeral}, {case_name}", case)
    yield from check_trap_frame(trap.FAMILY.cases["bimodal"])


if __name__ == "__main__":
    run_verification_script("verify_moments.py", __doc__, run_checks)
