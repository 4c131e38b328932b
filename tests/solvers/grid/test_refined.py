"""Added potentials, condensates and drifts, against results that are known in closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad, solve_ivp

import ermakov as ek
from ermakov.solvers.grid import refined
from ermakov.solvers.grid.integrator import WorkLimitError
from tests.solvers.grid.comparison import compute_max_error

X = np.linspace(-12, 12, 481)


def assert_within_estimate(solution, compute_expected, x=X):
    """Check that the error on [0, T] is below the estimate, which meets the default tolerance."""
    t = np.linspace(0, solution.problem.T, 6)
    error = compute_max_error(solution(x, t), compute_expected(x, t[:, None]))
    assert error <= solution.error_estimate <= 1e-6


def compute_soliton(x, t):
    return np.exp(1j * (x / 2 + 3 * t / 8)) / np.cosh(x - t / 2)


def compute_breather(x, t):
    numerator = 4 * np.exp(0.5j * t) * (np.cosh(3 * x) + 3 * np.exp(4j * t) * np.cosh(x))
    return numerator / (np.cosh(4 * x) + 4 * np.cosh(2 * x) + 3 * np.cos(4 * t))


@pytest.mark.parametrize("method", ["auto", "grid", "frame"])
def test_bright_soliton_matches_closed_form(method):
    problem = ek.Schrodinger(omega2=0, g=-1, initial="sech(x)*exp(i*x/2)", T=3)
    solution = ek.solve(problem, method)
    assert_within_estimate(solution, compute_soliton)
    assert_allclose(solution.columns([0, 3])["energy"], 1 / 8 - 1 / 6, atol=1e-7)


def test_two_soliton_breather_matches_closed_form():
    problem = ek.Schrodinger(omega2=0, g=-1, initial="2*sech(x)", T=np.pi / 2)
    assert_within_estimate(ek.solve(problem), compute_breather)


def test_displaced_condensate_obeys_kohn_theorem():
    problem = ek.Schrodinger(omega2=1, g=5, initial=ek.Equilibrium(center=1.5), T=5)
    solution = ek.solve(problem)
    for t in (1, 5):
        expected = abs(problem.initial(X + 1.5 - 1.5 * np.cos(t)))
        assert compute_max_error(abs(solution(X, t)), expected) < 1e-6
    assert solution.columns(5)["work"][0] == pytest.approx(1.5**2 / 2)


def test_auto_selects_frame_for_thomas_fermi_expansion():
    solution = ek.solve(ek.Schrodinger(omega2=0, g=500, initial=ek.Equilibrium(omega2=1), T=4))
    scale = solve_ivp(lambda _, y: [y[1], y[0] ** -2], (0, 4), [1, 0], rtol=1e-9).y[0, -1]
    expected_std = np.cbrt(750) / 5**0.5 * np.array([1, scale])
    assert_allclose(solution.columns([0, 4])["std"], expected_std, rtol=2e-3)
    assert solution.method == "frame"


@pytest.mark.parametrize("method", ["grid", "frame"])
def test_quadratic_potential_matches_exact_values_and_observables(method):
    shared = {"mass": 2, "hbar": 0.7, "initial": "exp(-x^2 + i*x)*(1 + x)", "T": 3}
    exact = ek.solve(ek.Schrodinger(omega2="1 + (t > 1)", force="sin(t)", **shared))
    problem = ek.Schrodinger(omega2=1, potential="(t > 1)*x^2 - x*sin(t)", **shared)
    solution = ek.solve(problem, method)
    t = [0, 0.5, 2, 4]
    assert_within_estimate(solution, lambda x, t: exact(x, t[:, 0]))
    for name in ("norm", "mean", "std", "work", "energy", "invariant"):
        assert_allclose(solution.columns(t)[name], exact.columns(t)[name], atol=1e-6, err_msg=name)
    assert solution.columns(0.5)["quanta"] == pytest.approx(exact.columns(0.5)["quanta"])
    assert_allclose(solution.populations(2, 5), exact.populations(2, 5), atol=1e-6)


@pytest.mark.parametrize(
    ("potential", "n", "energy"),
    [("-10*sech(x)^2", 0, -8), ("-10*sech(x - 300)^2", 2, -2), ("8*(1 - exp(-x/2))^2", 3, 5.46875)],
)
def test_eigenstate_includes_added_potential(potential, n, energy):
    problem = ek.Schrodinger(omega2=0, potential=potential, initial=ek.Eigenstate(n), T=1)
    x = problem.initial.samples.compute_offsets(0)
    solution = ek.solve(problem)
    assert_within_estimate(solution, lambda x, t: problem.initial(x) * np.exp(-1j * energy * t), x)
    assert solution.populations(1, n + 1)[n] == pytest.approx(1)


def test_tweezer_ground_energy_in_si_units_matches_perturbation_theory():
    mass = 1.44e-25
    hbar = 1.0546e-34
    depth = 1.4e-26
    waist = 1e-6
    tweezer = f"-{depth}*exp(-2*(x/{waist})^2)"
    units = {"mass": mass, "hbar": hbar, "T": 1e-5}
    problem = ek.Schrodinger(omega2=0, potential=tweezer, initial=ek.Eigenstate(0), **units)
    quantum = hbar * np.sqrt(4 * depth / mass) / waist
    expected = quantum / 2 - 3 * quantum**2 / (32 * depth)  # with the first anharmonic term
    energy = ek.solve(problem).columns(1e-5)["energy"][0] + depth
    assert energy / expected == pytest.approx(1, rel=1e-5)


def test_work_includes_quench_of_added_potential():
    initial = ek.Eigenstate(0, potential="1.5*x^2")
    solution = ek.solve(ek.Schrodinger(omega2=1, initial=initial, T=1))
    assert solution.method == "exact"
    assert solution.columns(1)["work"][0] == pytest.approx(-1.5 / 4)


@pytest.mark.parametrize(
    "potential",
    ["200*x^2*(0.5 < t < 0.501)", lambda x, t: 200 * x**2 * (0.5 < t < 0.501)],
    ids=["formula", "function"],
)
def test_short_pulse_matches_exact_solution(potential):
    pulse = ek.Piecewise([0.5, 0.501], [1, 401, 1])
    exact = ek.solve(ek.Schrodinger(omega2=pulse, initial=ek.Eigenstate(0), T=2))
    problem = ek.Schrodinger(omega2=1, potential=potential, initial=ek.Eigenstate(0), T=2)
    assert_within_estimate(ek.solve(problem), lambda x, t: exact(x, t[:, 0]))


def test_thin_barrier_gives_boltzmann_ratio():
    def compute_drift(x, t):
        return np.exp(-(((x - 0.37) / 0.01) ** 2)) / 0.01

    problem = ek.FokkerPlanck(D=1, gamma=1, drift=compute_drift, initial=ek.Gaussian(0, 1), T=30)
    solution = ek.solve(problem, tolerance=1e-3)
    left, right = solution([-1, 1], 30)
    assert solution.error_estimate <= 1e-3
    assert right / left == pytest.approx(np.exp(np.sqrt(np.pi)), 1e-3)


def test_double_well_relaxes_to_stationary_boltzmann_density():
    def compute_equilibrium(x, t=0):
        def compute_weight(x):
            return np.exp((x**2 / 2 - x**4 / 4 + 0.2 * x) / 0.5)

        return compute_weight(x) / quad(compute_weight, -6, 6)[0] + 0 * t

    well = {"D": 0.5, "drift": "x - x^3 + 0.2"}
    stationary = ek.solve(ek.FokkerPlanck(**well, initial=ek.Equilibrium(), T=5))
    assert_within_estimate(stationary, compute_equilibrium)
    solution = ek.solve(ek.FokkerPlanck(**well, initial=ek.Gaussian(-1, 0.05), T=60))
    assert compute_max_error(solution(X, 60), compute_equilibrium(X)) < 1e-6
    assert solution(X, [0.1, 1]).min() >= 0
    assert_allclose(solution.observables([1, 60])[["norm", "work"]], [[1, 0]] * 2, atol=1e-7)


def test_linear_drift_matches_exact_values_and_work():
    shared = {"D": "1 + t/2", "initial": "exp(-x^4)", "T": 2}
    exact = ek.solve(ek.FokkerPlanck(gamma="1 + t + (t > 1)", **shared))
    solution = ek.solve(ek.FokkerPlanck(gamma=1, drift="-x*(t + (t > 1))", **shared))
    assert_within_estimate(solution, lambda x, t: exact(x, t[:, 0]))
    assert_allclose(solution.observables([0.5, 2]), exact.observables([0.5, 2]), atol=1e-6)


def test_solve_raises_work_limit_error_for_unbounded_potential(monkeypatch):
    monkeypatch.setattr(refined, "MAX_WORK", 2e5)
    with pytest.raises(WorkLimitError, match="the solution is unbounded"):
        ek.solve(ek.Schrodinger(omega2=0, potential="-x^4", initial="exp(-x^2)", T=5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"potential": "x^4 + y"}, "potential: unknown name 'y'"),
        ({"potential": "sqrt(x + 3)"}, "potential is not finite and real at x = -"),
        ({"potential": "x^4*log(1 - t)"}, "potential: it is not finite at t = 1"),
        ({"potential": "-x^4", "initial": ek.Eigenstate(0)}, "no lowest point"),
        ({"omega2": 0, "potential": "-sech(x)^2", "initial": ek.Eigenstate(3)}, "unbound"),
        ({"g": 1, "initial": ek.Eigenstate(1)}, "only a condensate's ground state"),
        (
            {"g": 1, "potential": "x^4"},
            "does not support Schrodinger problems with potential and g",
        ),
    ],
)
def test_unsupported_problem_raises_error_with_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        problem = ek.Schrodinger(**{"omega2": 1, "initial": "exp(-x^2)", "T": 2} | arguments)
        ek.solve(problem, "exact" if "does not support" in message else "auto")


@pytest.mark.filterwarnings("ignore::ermakov.AccuracyWarning")
def test_mass_is_conserved_with_kinked_trap_or_discontinuous_initial_state():
    kinked = ek.FokkerPlanck(D=1, drift="-sign(x - 0.1)", initial=ek.Gaussian(0, 1), T=60)
    solution = ek.solve(kinked, tolerance=3e-3)
    expected = np.exp(-abs(X - 0.1)) / 2
    assert compute_max_error(solution(X, 60), expected) <= solution.error_estimate < 1e-2
    box = ek.solve(ek.FokkerPlanck(D=1, drift="-x^3", initial="abs(x) < 1", T=1))
    assert_allclose([solution.columns(60)["norm"], box.columns(1)["norm"] / 2], 1, rtol=1e-4)


def test_fine_lattice_is_not_aliased():
    problem = ek.Schrodinger(omega2=0, potential="0.3*cos(40*x)", initial="exp(-x^2/2)", T=0.05)
    x = np.linspace(-4 * np.pi, 4 * np.pi, 1280, endpoint=False)
    k = 2 * np.pi * np.fft.fftfreq(len(x), x[1] - x[0])
    dt = 2e-5
    kinetic_factor = np.exp(-0.25j * k**2 * dt)
    potential_factor = np.exp(-0.3j * np.cos(40 * x) * dt)
    psi = np.exp(-(x**2) / 2)
    for _ in range(2500):
        psi = potential_factor * np.fft.ifft(kinetic_factor * np.fft.fft(psi))
        psi = np.fft.ifft(kinetic_factor * np.fft.fft(psi))
    solution = ek.solve(problem)
    assert max(compute_max_error(solution(x, 0.05), psi), solution.error_estimate) < 1e-6


@pytest.mark.parametrize("b", [4, 6.5, 9])
def test_deep_double_well_levels_have_definite_parity(b):
    well = {"omega2": 0, "potential": f"((x - 3)^2 - {b})^2", "T": 0.01}
    in_one_well = ek.solve(ek.Schrodinger(**well, initial=ek.Gaussian(3 + b**0.5, 0.07)))
    even, odd = in_one_well.populations(0, 4)[:2]
    assert even == pytest.approx(odd, abs=1e-4)
    assert odd == pytest.approx(0.5, abs=0.02)
    initial = ek.Schrodinger(**well, initial=ek.Eigenstate(1)).initial
    assert_allclose(initial(3 + X), -initial(3 - X), atol=1e-9)


def test_drift_may_be_singular_far_from_the_density():
    problem = ek.FokkerPlanck(D=0.05, drift="2500/x - x", initial=ek.Gaussian(50, 0.01), T=1)
    final = ek.solve(problem).observables(1).iloc[0]
    assert_allclose([final["std"] ** 2, final["work"]], [0.025 - 0.015 * np.exp(-4), 0], atol=1e-5)
