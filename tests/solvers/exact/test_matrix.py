"""The exact solver for problems in matrix form, against closed forms and the grid solver."""

import math
import runpy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.stats import unitary_group

import ermakov as ek
from ermakov.experiments.extensions import coupled_cases
from ermakov.numerics import fock
from tests.matrix_trap import LINE, PLANE, K, create_wave_problem
from tests.packets import (
    GaussianSum,
    compute_max_error,
    create_mesh,
    sample_gaussian_sum,
    sample_matrix_function,
    sample_vector_function,
)
from tests.support import ROOT


@pytest.fixture(scope="module")
def bimodal_solution():
    return ek.solve(coupled_cases.create_planar_problem())


def test_bimodal_state_has_reference_invariants_and_energies(bimodal_solution):
    assert bimodal_solution.invariants(6) == pytest.approx([0.50414001, 0.81122659], abs=1e-8)
    assert bimodal_solution.columns([0, 6])["energy"] == pytest.approx(
        [2.332695, 3.729140], abs=1e-6
    )


def test_ground_state_has_reference_width():
    G = 2 * ek.solve(coupled_cases.create_planar_problem(ek.Eigenstate(0))).covariance(6)[:2, :2]
    assert G.ravel() == pytest.approx([1.69133941, -0.09012632, -0.09012632, 0.86239328], abs=1e-8)


def test_grid_solver_agrees_on_wave(bimodal_solution):
    grid = ek.solve(bimodal_solution.problem, "grid")
    t = [0, 1.7, 6, 3.3]
    error = compute_max_error(grid(PLANE, t), bimodal_solution(PLANE, t))
    assert error < grid.error_estimate < 1e-8
    assert (
        compute_max_error(grid.marginal(LINE, t, 1), bimodal_solution.marginal(LINE, t, 1)) < 1e-9
    )
    assert np.allclose(grid.observables(t), bimodal_solution.observables(t), rtol=0, atol=1e-8)
    assert np.allclose(grid.covariance(t), bimodal_solution.covariance(t), rtol=0, atol=1e-8)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), mean=st.sampled_from([1.5, 0, -0.3]))
@pytest.mark.parametrize("N", [1, 2, 3])
def test_wave_matches_gaussian_reference(N, seed, mean):
    rng = np.random.default_rng(seed)
    initial = sample_gaussian_sum(rng, N, True)
    trap = (
        sample_matrix_function(rng, N, mean),
        sample_vector_function(rng, N),
        sample_vector_function(rng, N),
    )
    coefficients = dict(zip(("omega2", "center", "force"), trap, strict=True))
    solution = ek.solve(ek.Schrodinger(**coefficients, initial=initial, T=4))
    x = 2 * rng.normal(size=(200, N))
    t = np.array([0, 1e-9, 1.3, 4, 5])
    error = compute_max_error(solution(x, t), initial.evolve_wave(*trap, x, t))
    assert error < 1e-9
    assert error < solution.error_until(5) + 1e-11 < 1e-8


@settings(max_examples=4, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), rank=st.integers(0, 3))
@pytest.mark.parametrize("N", [1, 2, 3])
def test_density_matches_gaussian_reference_for_any_drift_and_singular_diffusion(N, seed, rank):
    rng = np.random.default_rng(seed)
    initial = sample_gaussian_sum(rng, N, False)
    noise = rng.normal(size=(N, rank)) / 2
    trap = (
        lambda t: noise @ noise.T * (1 + math.sin(t) / 2),
        sample_matrix_function(rng, N, 0.3, symmetric=False),
        sample_vector_function(rng, N),
    )
    coefficients = dict(zip(("D", "gamma", "center"), trap, strict=True))
    solution = ek.solve(ek.FokkerPlanck(**coefficients, initial=initial, T=2))
    x = rng.normal(size=(200, N))
    t = np.array([0, 1e-9, 0.7, 2, 3])
    assert compute_max_error(solution(x, t), initial.evolve_density(*trap, x, t)) < 1e-9
    assert solution.error_estimate < 1e-8


def test_grid_solver_agrees_on_three_dimensional_marginal():
    problem = ek.Schrodinger(
        omega2=sample_matrix_function(np.random.default_rng(3), 3, mean=1),
        initial="(1 + x*y + i*z^2) * exp(-(x^2 + y^2 + z^2)/2)",
        T=0.5,
    )
    exact = ek.solve(problem)
    grid = ek.solve(problem, "grid", tolerance=1e-7)
    t = [0.2, 0.5]
    assert (
        compute_max_error(exact.marginal(PLANE, t, [2, 0]), grid.marginal(PLANE, t, [2, 0])) < 1e-8
    )


@pytest.mark.parametrize("gamma", [[[1, "0.3*t"], ["0.3*t", 2]], [[0, -1], [1, 0.5]]])
def test_grid_solver_agrees_on_density(gamma):
    problem = ek.FokkerPlanck(
        D=np.diag([0.1, 0.5]),
        gamma=gamma,
        center=["t", 0],
        initial="(1 + x^2)*exp(-(x - 1)^2 - y^2 + x*y/2)",
        T=0.4,
    )
    exact = ek.solve(problem)
    grid = ek.solve(problem, "grid", tolerance=1e-7)
    t = [0.1, 0.4]
    assert compute_max_error(exact(PLANE, t), grid(PLANE, t)) < grid.error_estimate < 1e-7
    assert compute_max_error(exact.marginal(LINE, t), grid.marginal(LINE, t)) < 1e-7
    assert np.allclose(exact.observables(t), grid.observables(t), 0, 1e-7, equal_nan=True)
    assert np.isnan(exact.columns(t)["work"]).all() == (gamma[0][1] == -1)


def test_one_dimensional_matrix_problem_matches_scalar_problem():
    arguments = {
        "center": "sin(t)",
        "force": 0.3,
        "initial": "x*exp(-x^2 + 2*i*x)",
        "mass": 2,
        "T": 9,
    }
    scalar = ek.solve(ek.Schrodinger(omega2="1 + sin(t)/2", **arguments))
    matrix = ek.solve(ek.Schrodinger(omega2=[["1 + sin(t)/2"]], **arguments))
    assert compute_max_error(matrix(LINE[:, None], [0, 4, 9]), scalar(LINE, [0, 4, 9])) < 1e-10
    for name in ("work", "energy", "invariant", "quanta"):
        assert matrix.columns()[name] == pytest.approx(scalar.columns()[name], abs=1e-10)


@pytest.mark.parametrize(
    ("terms", "scale"),
    [
        ([(np.eye(2), [30, 0], -450), (np.eye(2), [0, 10], -50)], 1),  # two distant peaks
        ([(100 * np.eye(2), [5000, -2000], -145_000)], 1),  # narrow and far from the origin
        ([([[50.005, 49.995], [49.995, 50.005]], [0, 0], 0)], 1),  # thin and oblique
        ([(np.eye(2) * (1 + 40j), [300j, 0], 0)], 1),  # fast, and strongly chirped
        ([(np.eye(2), [1, 0], 0), (np.eye(2), [3j, -1], 0)], np.array([1e-9, 1e3])),
    ],
)
def test_initial_state_is_resolved_at_any_position_and_scale(terms, scale):
    gaussians = GaussianSum(*terms)
    solution = ek.solve(
        create_wave_problem(
            omega2=np.zeros((2, 2)), initial=lambda x: gaussians(x / scale), T=1e-20
        )
    )
    rng = np.random.default_rng(0)
    for A, b, _ in gaussians.terms:
        covariance = np.linalg.inv(A.real)
        x = rng.multivariate_normal(covariance @ b.real, covariance, 50)
        assert compute_max_error([solution(x * scale, 0)], [gaussians(x)]) < 1e-8


def test_discontinuous_initial_state_warns_and_bounds_its_error():
    with pytest.warns(ek.AccuracyWarning, match="edge"):
        solution = ek.solve(create_wave_problem(initial="abs(x) < 1 and abs(y) < 1"))
    x = create_mesh(*[np.linspace(-3, 3, 300)] * 2)
    error = compute_max_error([solution(x, 0)], [(np.abs(x) < 1).all(axis=-1)])
    assert error < solution.error_estimate < 30 * error


def test_phase_is_accurate_after_tight_focus_and_many_periods():
    """Each period of an isotropic trap multiplies any state by (−1)ᴺ."""
    initial = ek.Gaussian([1, 0, 0], np.diag([1e-4, 1, 300]))
    solution = ek.solve(ek.Schrodinger(omega2=1, initial=initial, T=202 * np.pi))
    x = np.array([1, 0, 0]) + np.array([0.01, 1, 10]) * np.random.default_rng(0).normal(size=(9, 3))
    for periods in (1, 100, 101):
        assert (
            compute_max_error(
                [solution(x, 2 * np.pi * periods)], [(-1) ** periods * solution(x, 0)]
            )
            < 1e-6
        )


def test_eigenstate_only_rotates_in_phase():
    solution = ek.solve(
        create_wave_problem(initial=ek.Eigenstate([2, 1]), force=[0.0, 0.0], center=[1, 0])
    )
    energy = np.sqrt(np.linalg.eigvalsh(K)) @ [2.5, 1.5]
    assert (
        compute_max_error([solution(PLANE, 2)], [np.exp(-2j * energy) * solution(PLANE, 0)]) < 1e-12
    )
    assert solution.occupations(1.3) == pytest.approx([2, 1])
    assert solution.observables(2).iloc[0][["norm", "energy"]].tolist() == pytest.approx(
        [1, energy]
    )


def test_ion_chain_in_si_units_matches_matrix_exponential():
    N = 40
    mass = 6.6e-26
    hbar = 1.054571817e-34
    w2 = (2e6 * np.pi) ** 2
    chain = w2 * (3 * np.eye(N) - np.eye(N, k=1) - np.eye(N, k=-1))
    initial = ek.Eigenstate(0, omega2=4 * chain)
    solution = ek.solve(ek.Schrodinger(omega2=chain, mass=mass, hbar=hbar, initial=initial, T=3e-6))
    flow = expm(np.block([[0 * chain, np.eye(N)], [-chain / w2, 0 * chain]]) * 3e-6 * w2**0.5)
    units = np.outer(*[np.repeat([1, w2**0.5], N)] * 2)
    first, last = solution.covariance([0, 3e-6]) / units
    assert compute_max_error([last], [flow @ first @ flow.T]) < 1e-11
    assert solution.occupations(3e-6) == pytest.approx(np.full(N, 1 / 8))
    assert solution.invariants(3e-6) == pytest.approx(np.full(N, 0.5))
    assert solution.error_estimate < 1e-8
    assert np.isfinite(solution(np.zeros(N), 1e-6))


@pytest.mark.parametrize("commutes", [True, False])
def test_driven_chain_matches_reference_with_constant_or_varying_modes(commutes):
    N = 16
    rng = np.random.default_rng(0)
    springs = 2 * np.eye(N) - np.eye(N, k=1) - np.eye(N, k=-1)
    pinned = np.eye(N)
    pinned[0, 0] = commutes

    def omega2(t):
        return springs + np.multiply.outer(1 + 0.5 * np.sin(t), pinned)

    trap = {
        "omega2": omega2,
        "center": sample_vector_function(rng, N),
        "force": sample_vector_function(rng, N),
    }
    solution = ek.solve(ek.Schrodinger(**trap, initial=ek.Gaussian(np.zeros(N), 0.5), T=3))
    initial = GaussianSum((np.eye(N), np.zeros(N), -N / 4 * np.log(np.pi)))
    x = rng.normal(size=(20, N)) / 2
    t = np.array([0.4, 3])
    assert compute_max_error(solution(x, t), initial.evolve_wave(*trap.values(), x, t)) < 1e-10


def test_thermal_state_has_moments_but_no_wavefunction():
    covariance = np.diag([3.5, 0.25, 3.5, 1])
    solution = ek.solve(
        create_wave_problem(omega2=np.diag([1, 4]), initial=ek.Gaussian([0, 0], covariance))
    )
    assert solution.occupations(1.1) == pytest.approx([3, 0], abs=1e-12)
    assert solution.invariants(0) == pytest.approx([0.5, 3.5])
    assert np.allclose(solution.covariance(2), covariance)
    assert solution.marginal(0, 1) == pytest.approx((7 * np.pi) ** -0.5)
    with pytest.raises(ValueError, match="mixed state"):
        solution(PLANE, 0)


def test_pure_covariance_determines_wavefunction_up_to_phase():
    original = ek.solve(coupled_cases.create_planar_problem(ek.Eigenstate(0)))
    restarted = ek.solve(
        create_wave_problem(initial=ek.Gaussian(original.mean(3), original.covariance(3)))
    )
    ratio = restarted(PLANE / 4, 0) / original(PLANE / 4, 3)
    assert ratio == pytest.approx(np.full(ratio.shape, ratio[0, 0] / abs(ratio[0, 0])))


def test_invariants_are_conserved_in_ten_thousandfold_expansion():
    solution = ek.solve(
        create_wave_problem(omega2=-K, initial=ek.Eigenstate(0, omega2=1), T=6), tolerance=1e-3
    )
    assert solution.invariants(6) == pytest.approx([0.5, 0.5], abs=1e-14)
    assert solution.columns(6)["std_1"] > 3000
    assert np.isnan(solution.occupations(6)).all()


def test_underdamped_particle_in_si_units_reaches_equipartition():
    w2 = (2e5 * np.pi) ** 2
    damping = 4e4
    kT_over_m = 1.4e-3
    arguments = {
        "D": np.diag([0, damping * kT_over_m]),
        "gamma": [[0, -1], [w2, damping]],
        "T": 1e-3,
    }
    cold_density = "exp(-((x - 2e-8)/1e-9)^2 - (y/1e-3)^2) * (1 + (y/1e-3)^2)"
    expected = np.diag([kT_over_m / w2, kT_over_m])
    scale = np.sqrt(np.outer(*[expected.diagonal()] * 2))
    for initial, t in ((cold_density, 1e-3), (ek.Equilibrium(), 1e-5)):
        solution = ek.solve(ek.FokkerPlanck(**arguments, initial=initial))
        assert np.allclose(solution.covariance(t) / scale, np.eye(2), atol=1e-9)
        peak = solution.columns(t)["norm"][0] / (2 * np.pi * scale[0, 1])
        assert solution([0, 0], t) == pytest.approx(peak, rel=1e-7)


def test_rotating_trap_is_static_in_corotating_axes():
    solution = ek.solve(ek.read_problem(ROOT / "examples/rotating_trap.toml"))
    rotation = 0.35 * np.array([[0, 1], [-1, 0]])
    flow = expm(
        solution.problem.T * np.block([[rotation, np.eye(2)], [-np.diag([1, 2.25]), rotation]])
    )
    first = np.diag([2.5, 0.5 / 1.5, 2.5, 0.5 * 1.5])
    assert (
        compute_max_error([solution.covariance(solution.problem.T)], [flow @ first @ flow.T])
        < 1e-11
    )


def test_levitated_particle_relaxes_to_new_equilibrium():
    solution = ek.solve(ek.read_problem(ROOT / "examples/levitated_particle.toml"))
    w = 1e5 * np.pi
    speed = (1.380649e-23 * 300 / 3e-18) ** 0.5
    flow = expm(3.3e-5 * np.array([[0, w], [-w, -4e4]]))
    scaled = solution.covariance(3.3e-5) * np.outer([w, 1], [w, 1]) / speed**2
    assert np.allclose(scaled, np.eye(2) - flow @ np.diag([0.75, 0]) @ flow.T, rtol=0, atol=1e-11)


def test_two_ions_exchange_one_quantum(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = runpy.run_path(ROOT / "examples/ion_exchange.py")
    assert namespace["quanta"] == pytest.approx([0, 1], abs=1e-5)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), N=st.integers(2, 4))
def test_unitary_maps_of_modes_form_group(seed, N):
    rng = np.random.default_rng(seed)
    amplitudes = (rng.normal(size=[11] * N) * (fock.compute_total_levels((11,) * N) < 11))[
        None
    ] + 0j
    V, W = unitary_group.rvs(N, 2, random_state=rng)[:, None]
    composed = fock.apply_unitary(amplitudes, V @ W)
    assert np.allclose(
        composed, fock.apply_unitary(fock.apply_unitary(amplitudes, W), V), rtol=0, atol=1e-12
    )
    assert fock.compute_level_norms(composed[0]) == pytest.approx(
        fock.compute_level_norms(amplitudes[0])
    )


def test_truncated_series_meets_tolerance(bimodal_solution):
    coarse = ek.solve(bimodal_solution.problem, tolerance=1e-5)
    assert (
        1e-9
        < compute_max_error(coarse(PLANE, [0, 6]), bimodal_solution(PLANE, [0, 6]))
        < coarse.error_estimate
    )
    assert coarse.error_estimate < 1e-5


@pytest.mark.parametrize("N", [1, 2, 3, 8])
def test_plot_and_animation_are_created(N, tmp_path):
    solution = ek.solve(
        create_wave_problem(omega2=np.eye(N) + 0.1, initial=ek.Gaussian(np.arange(N), 1))
    )
    assert all(axes.has_data() for axes in solution.plot().axes[:6])
    solution.animate(tmp_path / "density.gif", frames=2)
    assert (tmp_path / "density.gif").read_bytes().startswith(b"GIF")
