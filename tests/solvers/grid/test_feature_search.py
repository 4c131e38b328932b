"""Pulses and barriers are found wherever the state is when they act."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import ermakov as ek

X = np.linspace(-24, 24, 768, endpoint=False)
K = 2 * np.pi * np.fft.fftfreq(len(X), X[1] - X[0])


def integrate_split_step(psi, potential, start, end, step_count):
    """Advance `psi` by Strang splitting, in the trap with ω = 1 plus `potential`."""
    step = (end - start) / step_count
    kinetic_factor = np.exp(-0.25j * K**2 * step)
    for t in start + step * (np.arange(step_count) + 0.5):
        psi = np.fft.ifft(kinetic_factor * np.fft.fft(psi))
        psi = np.exp(-1j * step * (X**2 / 2 + potential(X, t))) * psi
        psi = np.fft.ifft(kinetic_factor * np.fft.fft(psi))
    return psi


def compute_coherent_state(amplitude, t):
    center = amplitude * np.cos(t)
    momentum = -amplitude * np.sin(t)
    phase = momentum * (X - center / 2) - t / 2
    return np.pi**-0.25 * np.exp(-((X - center) ** 2) / 2 + 1j * phase)


def compute_distance(values, expected):
    return np.linalg.norm(values - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("method", ["grid", "frame"])
@pytest.mark.parametrize(
    ("potential", "expected_work"),
    [
        ("500*exp(-((t-3.1)/0.002)^2)*exp(-2*(x-10.5)^2)", 0.7661),
        (lambda x, t: 100 * ((t > 3.1) & (t < 3.11)) * np.exp(-2 * (x - 10.5) ** 2), 0.2012),
    ],
    ids=["formula", "function"],
)
def test_pulse_far_from_the_initial_state_does_work(potential, expected_work, method):
    problem = ek.Schrodinger(omega2=1, potential=potential, initial=ek.Gaussian(-10, 0.5), T=6)
    assert ek.solve(problem, method).columns(6)["work"][0] == pytest.approx(expected_work, abs=5e-5)


@pytest.mark.parametrize("seed", range(12))
def test_random_localized_pulse_matches_split_step(seed):
    rng = np.random.default_rng(seed)
    amplitude = rng.uniform(6, 12)
    time = rng.uniform(1.5, 3.8)
    duration = 10 ** rng.uniform(-3.3, -1.7)
    position = amplitude * np.cos(time) + rng.uniform(-1, 1)
    width = rng.uniform(0.35, 0.8)
    height = rng.uniform(0.2, 1) / duration
    end = time + duration

    def compute_box(x, t):
        return height * ((t > time) & (t < end)) * np.exp(-(((x - position) / width) ** 2))

    def compute_box_at_one_time(x, t):
        return compute_box(x, t) if time < t < end else 0.0

    formula = f"{height}*({time} < t < {end})*exp(-((x - {position})/{width})^2)"
    potential = [formula, compute_box, compute_box_at_one_time][seed % 3]
    # With T = 2 most pulses lie past the horizon.
    horizon = 4 if seed < 9 else 2
    problem = ek.Schrodinger(
        omega2=1, potential=potential, initial=ek.Gaussian(amplitude, 0.5), T=horizon
    )
    solution = ek.solve(problem, ["grid", "frame"][seed % 2])
    before_pulse = compute_coherent_state(amplitude, time)
    expected = integrate_split_step(before_pulse, compute_box, time, end, step_count=400)
    assert compute_distance(expected, compute_coherent_state(amplitude, end)) > 0.01
    assert compute_distance(solution(X, end), expected) < 1e-6


def test_formula_pulse_shorter_than_the_scan_is_found():
    potential = "1e8*exp(-((t - 3.1)/1e-8)^2)*exp(-2*(x - 10.5)^2)"
    problem = ek.Schrodinger(omega2=1, potential=potential, initial=ek.Gaussian(-10, 0.5), T=6)
    pulse_factor = np.exp(-1j * np.sqrt(np.pi) * np.exp(-2 * (X - 10.5) ** 2))
    expected = pulse_factor * compute_coherent_state(-10, 3.1 + 1e-7)
    assert compute_distance(ek.solve(problem)(X, 3.1 + 1e-7), expected) < 1e-6


def test_pulse_of_a_pointwise_function_is_found():
    def compute_pulse(x, t):
        return 100 * math.exp(-2 * (x - 10.5) ** 2) if 3.1 < t < 3.11 else 0

    problem = ek.Schrodinger(omega2=1, potential=compute_pulse, initial=ek.Gaussian(-10, 0.5), T=6)
    assert ek.solve(problem, "frame").columns(6)["work"][0] == pytest.approx(0.2012, abs=5e-5)


@pytest.mark.parametrize("position", [-37.0, 3.0, 21.0])
def test_moving_frame_does_not_step_over_a_static_barrier(position):
    shared = {"omega2": 1, "initial": ek.Gaussian(-100, 0.5), "T": 3}
    barrier = ek.Schrodinger(potential=f"20*exp(-((x - {position})/0.3)^2)", **shared)
    x = -100 * np.cos(3) + np.linspace(-3, 3, 31)
    overlap = np.vdot(ek.solve(ek.Schrodinger(**shared))(x, 3), ek.solve(barrier, "frame")(x, 3))
    eikonal_phase = -20 * 0.3 * np.sqrt(np.pi) / np.sqrt(100**2 - position**2)
    assert np.angle(overlap) == pytest.approx(eikonal_phase, rel=5e-3)


@pytest.mark.parametrize(("method", "tolerance"), [("auto", 1e-5), ("net", 1e-2)])
def test_drift_pulse_far_from_the_initial_state_moves_the_density(method, tolerance):
    def compute_drift(x, t):
        return 300 * ((t > 2.5) & (t < 2.501)) * np.exp(-(((x - 1) / 2) ** 8))

    initial = ek.Gaussian(12, 0.05)
    problem = ek.FokkerPlanck(D=0.05, gamma=1, drift=compute_drift, initial=initial, T=2.6)
    solution = ek.solve(problem, method, tolerance=tolerance, progress=False)
    assert solution.columns(2.501)["mean"][0] == pytest.approx(12 * np.exp(-2.501) + 0.3, abs=2e-3)


def test_pulse_train_written_as_a_reduction_is_found():
    starts = np.array([1.3, 3.1])

    def compute_pulses(x, t):
        return 200 * np.exp(-2 * (x - 0.5) ** 2) * np.any((starts < t) & (t < starts + 0.005))

    formula = "200*exp(-2*(x - 0.5)^2)*((1.3 < t < 1.305) + (3.1 < t < 3.105))"
    for potential in (compute_pulses, formula):
        problem = ek.Schrodinger(omega2=1, potential=potential, initial=ek.Gaussian(0, 0.5), T=6)
        assert ek.solve(problem).columns(6)["work"][0] == pytest.approx(0.534963, abs=2e-6)


@pytest.mark.parametrize(("switch_time", "horizon"), [(1, 4), (0.5, 1), (2, 8)])
def test_jump_at_the_end_of_a_coarse_step_is_found(switch_time, horizon):
    shared = {"D": 1, "initial": ek.Equilibrium(), "T": horizon}
    exact = ek.solve(ek.FokkerPlanck(gamma=ek.Piecewise([switch_time], [1, 2]), center=3, **shared))
    solution = ek.solve(
        ek.FokkerPlanck(drift=lambda x, t: -(x - 3) * (1 + (t > switch_time)), **shared)
    )
    t = switch_time + np.array([0.05, 0.2, 0.5])
    assert compute_distance(solution(X, t), exact(X, t)) <= solution.error_estimate <= 1e-6


def test_moving_kink_adds_few_steps():
    problem = ek.FokkerPlanck(
        D=1, drift="-max(min(x - t, 1), -1)", initial=ek.Gaussian(0, 0.5), T=0.1
    )
    assert len(ek.solve(problem, tolerance=1e-3).trajectory.times) < 80


def test_long_implicit_step_is_within_the_estimate():
    """One step of 30 relaxation times would pass in both integrations, and be off by 3e-3."""
    problem = ek.FokkerPlanck(
        D=1, gamma=1, drift="10*exp(-((x - 0.37)/0.1)^2)", initial=ek.Gaussian(0, 1), T=30
    )
    solution = ek.solve(problem, tolerance=1e-3)
    x = np.linspace(-7, 7, 1401)
    log_density = solve_ivp(
        lambda y, _: [10 * np.exp(-(((y - 0.37) / 0.1) ** 2)) - y],
        (-7, 7),
        [0],
        t_eval=x,
        max_step=0.02,
        rtol=1e-10,
    ).y[0]
    expected = np.exp(log_density) / np.trapezoid(np.exp(log_density), x)
    assert compute_distance(solution(x, 30), expected) <= solution.error_estimate


@pytest.mark.parametrize("distance", [1517, 3e3, 7777, -2e4])
def test_distant_second_peak_of_a_function_is_found(distance):
    def compute_density(x):
        return np.exp(-(x**2) / 2) + np.exp(-((x - distance) ** 2) / 2)

    columns = ek.solve(ek.FokkerPlanck(D=1, initial=compute_density, T=1)).columns(1)
    assert_allclose([columns["norm"][0], columns["mean"][0]], [np.sqrt(8 * np.pi), distance / 2])


@pytest.mark.parametrize("drift", ["log10(t)%t", "log10(t + 1e-9)%(t + 1e-9)", "1%(t - 0.5)"])
def test_formula_with_infinitely_many_jumps_is_rejected_before_it_is_resolved(drift, monkeypatch):
    monkeypatch.setattr("ermakov.problems.coefficients.scalar.resolve_panels", pytest.fail)
    with pytest.raises(ValueError, match=r"drift: it (is not finite at t = 0|varies too fast)"):
        ek.FokkerPlanck(D=1, drift=drift, initial=ek.Gaussian(0, 1), T=1)


def test_network_rejects_too_narrow_potential():
    potential = "100*exp(-((x - 0.3)/1e-4)^2)"
    problem = ek.Schrodinger(omega2=1, potential=potential, initial=ek.Gaussian(0, 0.5), T=1)
    with pytest.raises(ValueError, match="potential has a feature too narrow for a network"):
        ek.solve(problem, "net", progress=False)
