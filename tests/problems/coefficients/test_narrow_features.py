"""Detection of pulses, spikes and breaks that a uniform grid of samples would miss."""

import warnings

import numpy as np
import pytest

import ermakov as ek


def integrate_diffusivity(D, T):
    """Return ∫D dt over [0, T], from the variance that diffusion adds to a unit Gaussian."""
    solution = ek.solve(ek.FokkerPlanck(D=D, initial=ek.Gaussian(0, 1), T=T))
    return (solution.covariance(T)[0, 0] - 1) / 2


@pytest.mark.parametrize(
    ("D", "expected"),
    [
        ("1e3*(0.3 < t%1 < 0.301)", 100),
        ("1e5*(t%10 < 1e-5)", 10),
        ("1e5*(t - floor(t) > 0.99999)", 100),
        ("1e5*exp(-((t%1 - 0.37)/1e-5)^2)", 100 * np.sqrt(np.pi)),
        ("1e4*(sin(t) > cos(1e-4))", 16 * 2),
        ("1e4*exp(-1e8*sin(t + 1)^2)", 32 * np.sqrt(np.pi) * (1 + 0.25e-8)),
        ("1e5*(abs(t^2 - 1234) < 1e-3)", 1e5 * (np.sqrt(1234.001) - np.sqrt(1233.999))),
        ("1e12*(t - 50)^2*exp(-((t - 50)/1e-4)^2)", np.sqrt(np.pi) / 2),
    ],
)
def test_formula_pulses_are_resolved_at_any_width(D, expected):
    assert integrate_diffusivity(D, T=100) == pytest.approx(expected, rel=2e-7)


def test_formula_with_too_many_jumps_is_rejected():
    with pytest.raises(ValueError, match=r"D: .*switches more than"):
        integrate_diffusivity("t%1e-6", T=100)


@pytest.mark.parametrize(
    ("initial", "position"),
    [
        ("exp(-x^2/2) + 2*exp(-((x - 0.01)/5e-4)^2)", 0.01),
        ("exp(-x^2/2)*(1 - exp(-((x - 1)/1e-4)^2))", 1),
        ("exp(-x^2/2) + 1e6*(x - 1)*exp(-((x - 1)/1e-6)^2)", 1),
    ],
)
def test_initial_spike_is_resolved_or_included_in_error_estimate(initial, position):
    problem = ek.FokkerPlanck(D=1, initial=initial, T=1)
    with warnings.catch_warnings(action="ignore", category=ek.AccuracyWarning):
        solution = ek.solve(problem)
    x = np.sort(position + np.outer([-1, 1], np.geomspace(1e-9, 1, 2000)).ravel())
    squared_error = np.trapezoid((solution(x, 0) - problem.initial(x)) ** 2, x) / np.sqrt(np.pi)
    assert np.sqrt(squared_error) <= solution.error_estimate < 0.5


def test_pulse_after_horizon_is_resolved_regardless_of_other_requested_times():
    def compute_quanta(omega2, t):
        problem = ek.Schrodinger(omega2=omega2, initial=ek.Eigenstate(0), T=1)
        return ek.solve(problem).columns(t)["quanta"][0]

    actual = compute_quanta(lambda t: 1 + 200 * ((t > 1.5) & (t < 1.505)), [2, 1000])
    expected = compute_quanta(ek.Piecewise([1.5, 1.505], [1, 201, 1]), 2)
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("initial", [ek.Gaussian(0, 1), "exp(-x^2/2)", ek.Equilibrium(center=0)])
def test_work_includes_breaks_at_both_ends_before_and_after_saving(initial, tmp_path):
    center = ek.Piecewise([0, 1], [lambda t: 0 * t, "5*(t + 1)/3", lambda t: 5 + 0 * t])
    solution = ek.solve(ek.FokkerPlanck(D=1, gamma=1, center=center, initial=initial, T=1))
    solution.save(tmp_path / "solution")
    for result in (solution, ek.load(tmp_path / "solution")):
        assert result.columns(1)["work"][0] == pytest.approx(25 / 3)


def test_diffusivity_table_with_one_negative_row_is_rejected():
    with pytest.raises(ValueError, match=r"D: it must not be negative.*t = 1$"):
        integrate_diffusivity(ek.Table([0, 1, 2], [1, -1e-3, 1]), T=2)


def test_error_function_in_a_formula_has_its_tabulated_value():
    problem = ek.FokkerPlanck(D=1, gamma="erf(t)", initial=ek.Gaussian(0, 1), T=1)
    assert problem.gamma(0.5) == pytest.approx(0.5204998778130465, rel=1e-15)
