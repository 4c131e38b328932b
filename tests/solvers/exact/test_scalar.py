"""The exact solver for scalar problems, against closed forms, its equation and the grid solver."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import floats
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import erf, erfc, eval_hermite, fresnel
from scipy.stats import norm

import ebnet
import ermakov as ek
from ermakov.experiments.ladders.references import check_reference
from ermakov.experiments.verification.residuals import (
    compute_equation_residual,
    create_periodic_grid,
)
from ermakov.numerics.fourier import FourierSum
from ermakov.problems.initial_states.samples import Samples
from ermakov.solvers.grid.lab_steppers import StrangStepper
from tests.solvers.grid.comparison import compute_max_error

METHODS = ["exact", "grid"]
ASYMMETRIC_DENSITY = "5*exp(-(x - 2)^2/0.5) + 2*exp(-(x + 0.2)^2/0.8)"


def evaluate_relaxing_mixture(x, t, components, D, gamma, center):
    """Return u in a static trap, for Gaussian `components` (mass, mean, variance) at t = 0."""
    decay = np.exp(-gamma * t)[:, None]
    return sum(
        mass
        * norm.pdf(
            x,
            center + (mean - center) * decay,
            np.sqrt(D / gamma + (variance - D / gamma) * decay**2),
        )
        for mass, mean, variance in components
    )


def evaluate_coherent_state(x, t, q0, mass=1, hbar=1, omega=1):
    t = t[:, None]
    q = q0 * np.cos(omega * t)
    p = -mass * omega * q0 * np.sin(omega * t)
    exponent = -mass * omega * (x - q) ** 2 / 2 + 1j * p * (x - q / 2) - 0.5j * hbar * omega * t
    return (mass * omega / (np.pi * hbar)) ** 0.25 * np.exp(exponent / hbar)


def evaluate_free_packet(x, t):
    z = 1 + 1j * t[:, None]
    return np.pi**-0.25 * np.exp(-(x**2) / (2 * z)) / np.sqrt(z)


def evaluate_inverted_packet(x, t):
    t = t[:, None]
    z = np.cosh(t) + 1j * np.sinh(t)
    dz = np.sinh(t) + 1j * np.cosh(t)
    return np.pi**-0.25 * np.exp(0.5j * dz / z * x**2) / np.sqrt(z)


ION_CONSTANTS = {"mass": 1.5e-26, "hbar": 1.054571817e-34}
CLOSED_FORMS = {
    "unnormalized mixture": (
        lambda: ek.FokkerPlanck(D=0.7, gamma=1.5, center=-1, initial=ASYMMETRIC_DENSITY, T=1),
        np.linspace(-8, 8, 161),
        lambda x, t: evaluate_relaxing_mixture(
            x,
            t,
            [(5 * np.sqrt(0.5 * np.pi), 2, 0.25), (2 * np.sqrt(0.8 * np.pi), -0.2, 0.4)],
            0.7,
            1.5,
            -1,
        ),
    ),
    "off-center repulsive trap": (
        lambda: ek.FokkerPlanck(
            D=0.01, gamma=-1, center=50.2, initial=lambda x: norm.pdf(x, 50, 0.1), T=1
        ),
        np.linspace(46, 53, 301),
        lambda x, t: evaluate_relaxing_mixture(x, t, [(1, 50, 0.01)], 0.01, -1, 50.2),
    ),
    "SI density": (
        lambda: ek.FokkerPlanck(D=4.3e-13, gamma=100, initial="exp(-(x/2e-8)^2/2)", T=0.02),
        np.linspace(-4e-7, 4e-7, 161),
        lambda x, t: evaluate_relaxing_mixture(
            x, t, [(2e-8 * np.sqrt(2 * np.pi), 0, 4e-16)], 4.3e-13, 100, 0
        ),
    ),
    "unnormalized wave": (
        lambda: ek.Schrodinger(omega2=1, initial="3*exp(-(x - 2)^2/2)/pi^0.25", T=7),
        np.linspace(-9, 9, 181),
        lambda x, t: 3 * evaluate_coherent_state(x, t, 2),
    ),
    "SI wave": (
        lambda: ek.Schrodinger(
            omega2=1e14, initial=ek.Equilibrium(center=5e-8), T=4e-7, **ION_CONSTANTS
        ),
        np.linspace(-2e-7, 2e-7, 181),
        lambda x, t: evaluate_coherent_state(x, t, 5e-8, omega=1e7, **ION_CONSTANTS),
    ),
    "free expansion": (
        lambda: ek.Schrodinger(omega2=0, initial=ek.Eigenstate(0, omega2=1), T=100),
        np.linspace(-10, 10, 101),
        evaluate_free_packet,
    ),
    "inverted": (
        lambda: ek.Schrodinger(omega2=-1, initial=ek.Eigenstate(0, omega2=1), T=1.2),
        np.linspace(-10, 10, 401),
        evaluate_inverted_packet,
    ),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_error_against_closed_form_is_within_estimate(name, method):
    create_problem, x, expected = CLOSED_FORMS[name]
    problem = create_problem()
    solution = ek.solve(problem, method)
    t = problem.T * np.array([0, 1e-9, 0.01, 0.37, 1])
    assert compute_max_error(solution(x, t), expected(x, t)) < solution.error_estimate < 1e-9
    late_t = np.array([1.2 * problem.T])
    late_error = compute_max_error(solution(x, late_t), expected(x, late_t))
    assert late_error < solution.error_until(late_t[0]) < 1e-9


@pytest.mark.parametrize("method", METHODS)
def test_ground_state_only_rotates_in_phase(method):
    solution = ek.solve(ek.Schrodinger(omega2=1, initial=ek.Eigenstate(0), T=np.pi), method)
    x = np.linspace(-5, 5, 41)
    assert_allclose(solution(x, np.pi), -1j * np.pi**-0.25 * np.exp(-(x**2) / 2), atol=1e-11)
    shapes = [
        np.shape(solution(*arguments)) for arguments in ((x, [1]), (x, 1), (0, [1, 2]), (0, 1))
    ]
    assert shapes == [(1, 41), (41,), (2,), ()]


def assert_methods_agree(problem, half_width):
    exact, grid = (ek.solve(problem, method) for method in METHODS)
    x = create_periodic_grid(half_width, 512)
    t = problem.T * np.array([0.3, 0.95])
    assert compute_equation_residual(problem, exact, x, t) < 1e-9
    assert compute_max_error(exact(x, t), grid(x, t)) < 1e-11
    assert_allclose(exact.observables(t), grid.observables(t), atol=1e-9)
    assert_allclose(exact.covariance(t), grid.covariance(t), atol=1e-9)
    return exact, grid


@given(
    center=floats(-0.5, 0.5), force=floats(-0.5, 0.5), mass=floats(0.7, 1.5), hbar=floats(0.7, 1.5)
)
def test_exact_and_grid_agree_with_every_schrodinger_term(center, force, mass, hbar):
    problem = ek.Schrodinger(
        omega2=lambda t: 0.5 + np.cos(3 * t),  # expulsive at the end
        center=lambda t: center * np.sin(t),
        force=force,
        mass=mass,
        hbar=hbar,
        initial="exp(-(x - 1)^2 + 2*i*x + 0.3*i*x^2) + 0.5*exp(-(x + 1)^2)",
        T=1,
    )
    exact, grid = assert_methods_agree(problem, 24)
    populations = exact.populations([0.3, 1], levels=150)
    assert_allclose(populations, grid.populations([0.3, 1], levels=150), atol=1e-10)
    assert populations[0] @ np.arange(150) == pytest.approx(exact.columns(0.3)["quanta"][0])
    assert np.isnan(populations[1]).all()


def test_exact_and_grid_agree_with_every_fokker_planck_term():
    problem = ek.FokkerPlanck(
        D=ebnet.D1, gamma=np.cos, center=np.sin, initial=ASYMMETRIC_DENSITY, T=2
    )
    assert_methods_agree(problem, 20)


def test_transfer_reference_satisfies_its_equation():
    """The verify scripts audit the six references that are trained on."""
    assert max(check_reference(ebnet.FAMILY.cases["bimodal"].transfers["D3"])) < 1e-10


def test_solution_has_no_periodic_image():
    x = np.geomspace(30, 1e200, 500)
    wave = ek.solve(ek.Schrodinger(omega2=2, initial="sech(2*x)", T=1))
    assert abs(ebnet.GAUSSIAN.solution(x, [0, 1])).max() < 1e-15
    assert abs(wave(x + 100, [0, 1])).max() < 1e-15


def test_density_is_accurate_after_large_drift_and_spreading():
    problem = ek.FokkerPlanck(D=1, gamma=1e-6, center=1e6, initial=ek.Gaussian(0, 1e-4), T=1e6)
    solution = ek.solve(problem)
    t = np.geomspace(1e-6, 1e6, 25)
    mean = -1e6 * np.expm1(-1e-6 * t)
    std = np.sqrt(1e-4 * np.exp(-2e-6 * t) - 1e6 * np.expm1(-2e-6 * t))
    x = (mean + np.outer([-2, 0, 1], std)).ravel()
    assert compute_max_error(solution(x, t), norm.pdf(x, mean[:, None], std[:, None])) < 1e-11


@pytest.mark.parametrize("n", [47, 200, 1000])
def test_high_levels_do_not_underflow(n):
    solution = ek.solve(ek.Schrodinger(omega2=1, initial=ek.Eigenstate(n), T=1))
    x, dx = np.linspace(-55, 55, 2001, retstep=True)
    initial, final = solution(x, [0, 1])
    assert (abs(final) ** 2).sum() * dx == pytest.approx(1, abs=1e-10)
    assert (
        compute_max_error(final, np.exp(-1j * (n + 0.5)) * initial) < solution.error_estimate < 1e-9
    )
    assert solution.columns(1)["quanta"] == pytest.approx(n, abs=1e-8)
    if n < 100:
        shape = eval_hermite(n, x) * np.exp(-(x**2) / 2)
        assert compute_max_error(initial, shape / np.sqrt(shape @ shape * dx)) < 1e-11


def test_invariant_is_conserved_in_ten_thousandfold_expansion():
    problem = ek.Schrodinger(omega2=-1, initial=ek.Eigenstate(0, omega2=1), T=np.arccosh(1e8) / 2)
    solution = ek.solve(problem)
    end = solution.observables(problem.T).iloc[0]
    x = np.linspace(-4e4, 4e4, 81)
    t = np.array([problem.T])
    expected = evaluate_inverted_packet(x, t)  # its phase reaches 1e8 radians
    assert compute_max_error(solution(x, t), expected) < solution.error_estimate
    assert (end["std"], end.invariant) == pytest.approx((1e4 / np.sqrt(2), 0.5), rel=1e-12)
    assert np.isnan(end.quanta)


def test_phase_beyond_double_precision_warns():
    with pytest.warns(ek.AccuracyWarning, match="double precision"):
        ek.solve(ek.Schrodinger(omega2=-1, initial=ek.Eigenstate(0, omega2=1), T=15))


def test_wave_is_accurate_after_ten_thousand_periods():
    problem = ek.Schrodinger(omega2=1, initial=ek.Equilibrium(center=2), T=2e4 * np.pi)
    solution = ek.solve(problem)
    x = np.linspace(-9, 9, 91)
    t = np.array([problem.T - 1])
    assert (
        compute_max_error(solution(x, t), evaluate_coherent_state(x, t, 2))
        < solution.error_estimate
        < 1e-8
    )


@pytest.mark.parametrize(
    "initial", ["sech(x)", "(1 + x^2)^-3", "exp(-(x - 25)^2) + exp(-(x + 20)^2)"]
)
def test_half_period_reflects_initial_state(initial):
    problem = ek.Schrodinger(omega2=1, initial=initial, T=np.pi)
    solution = ek.solve(problem)
    x = np.linspace(-40, 40, 321)
    assert (
        compute_max_error(solution(x, np.pi), -1j * problem.initial(-x))
        < solution.error_estimate
        < 1e-9
    )


def test_heavy_tailed_density_has_exact_variance():
    problem = ek.FokkerPlanck(D=1, initial="(1 + x^2)^-2", T=2)
    solution = ek.solve(problem)
    x = np.linspace(-30, 30, 121)
    assert compute_max_error(solution(x, 0), problem.initial(x)) < solution.error_estimate < 1e-9
    end = solution.observables(2).iloc[0]
    assert (end.norm, end["std"] ** 2) == pytest.approx((np.pi / 2, 1 + 4), rel=1e-8)


def test_discontinuous_density_warns_and_bounds_its_error():
    with pytest.warns(ek.AccuracyWarning, match="edge"):
        solution = ek.solve(ek.FokkerPlanck(D=1, initial="abs(x) < 1", T=1))
    x = np.linspace(-4, 4, 161)
    t = np.array([[1e-3], [1]])
    expected = (erf((1 - x) / np.sqrt(4 * t)) + 1 - erfc((1 + x) / np.sqrt(4 * t))) / 2
    assert compute_max_error(solution(x, t[:, 0]), expected) < 1e-3 < solution.error_estimate < 0.02


def test_discontinuous_wave_warns_and_bounds_its_error():
    with pytest.warns(ek.AccuracyWarning, match="edge"):
        solution = ek.solve(ek.Schrodinger(omega2=0, initial="abs(x) < 1", T=0.1))
    x = np.linspace(-30, 30, 1201)
    (s1, c1), (s0, c0) = (fresnel((edge - x) / np.sqrt(np.pi * 0.1)) for edge in (1, -1))
    expected = (c1 - c0 + 1j * (s1 - s0)) / np.sqrt(2j)
    assert compute_max_error(solution(x, 0.1), expected) < solution.error_estimate < 0.1
    assert solution.observables(0.1)[["std", "energy"]].isna().all(axis=None)  # they are infinite


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("points", [41, 401])
def test_error_estimate_includes_interpolation_of_samples(points, method):
    sample_x = np.linspace(-6, 10, points)
    x = np.linspace(-9, 9, 181)
    t = np.array([0, 1.0])
    problem = ek.Schrodinger(
        omega2=1, initial=(sample_x, evaluate_coherent_state(sample_x, np.zeros(1), 2)[0]), T=1
    )
    with warnings.catch_warnings(action="ignore", category=ek.AccuracyWarning):
        solution = ek.solve(problem, method)
    error = compute_max_error(solution(x, t), evaluate_coherent_state(x, t, 2))
    assert error < solution.error_estimate < 1e3 / points**3
    assert error < 1e3 / points**4


def test_result_does_not_depend_on_other_output_times():
    omega2 = ek.Piecewise([50, 50.005], [1, 201, 1])
    solution = ek.solve(ek.Schrodinger(omega2=omega2, initial=ek.Eigenstate(0), T=100))
    x = np.linspace(-3, 3, 7)
    for t in [*(np.linspace(0, 100, n) for n in (2, 267, 268, 800)), [50, 50.005, 100]]:
        values = solution(x, t)
        assert np.isfinite(values).all()
        assert_allclose(values[-1], solution(x, 100), atol=1e-15)


def test_extrapolated_strang_step_has_order_ten():
    problem = ek.Schrodinger(omega2=1, initial=ek.Equilibrium(center=2), T=1)
    x = create_periodic_grid(14, 128)
    samples = Samples(x[0], x[1] - x[0], problem.initial(x))
    coarse, fine = (
        compute_max_error(
            StrangStepper(problem).take_step(samples, 0, h).values,
            evaluate_coherent_state(x, np.array([h]), 2),
        )
        for h in (0.8, 0.4)
    )
    assert np.log2(coarse / fine) > 10.5  # one step has one order more


def test_solve_rejects_exceeded_limits_and_unknown_method():
    ground = ek.Eigenstate(0, omega2=1)
    with pytest.raises(ValueError, match="more than 1e60-fold"):
        ek.solve(ek.Schrodinger(omega2=-1, initial=ground, T=1000))
    with pytest.raises(ValueError, match="too long for this trap"):
        ek.solve(ek.Schrodinger(omega2=1, initial=ground, T=1e9))
    with pytest.raises(ValueError, match="the grid cannot reach"):
        ek.solve(ek.Schrodinger(omega2=1, initial=ground, T=1e6), "grid")
    with pytest.raises(ValueError, match="did you mean 'exact'"):
        ek.solve(ek.Schrodinger(omega2=1, initial=ground, T=1), "exakt")


def test_fourier_sum_matches_direct_sum():
    rng = np.random.default_rng(0)
    terms = rng.normal(size=64) + 1j
    angle = rng.uniform(-7, 7, 50)
    direct = np.exp(-1j * np.outer(angle, np.arange(64) - 32)) @ terms
    assert_allclose(FourierSum(terms)(angle), direct, atol=1e-12)


def test_evaluation_does_not_modify_arguments():
    x = np.linspace(-1, 1, 5)
    t = np.array([0.5, 1 + 2e-16])
    before = x.copy(), t.copy()
    ebnet.GAUSSIAN.solution(x, t)
    assert_array_equal(np.append(x, t), np.concatenate(before))
