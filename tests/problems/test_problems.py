"""Construction of scalar problems: coefficients, initial states, formulas and errors."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import floats
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import ermakov as ek
from ermakov.problems.coefficients.formula import Formula

GROUND_STATE = ek.Eigenstate(0, omega2=1)


def compute_final_observable(column, **arguments):
    """Solve a Schrodinger problem, and return the observable `column` at T."""
    problem = ek.Schrodinger(**{"initial": GROUND_STATE, **arguments})
    return ek.solve(problem).columns(problem.T)[column][0]


@pytest.mark.parametrize(
    "omega2",
    [
        ek.Piecewise([50, 50.005], [1, 201, 1]),
        ek.Table([0, 50, 50.005, 100], [1, 201, 1, 1], rule="hold"),
        "1 + 200*(50 <= t < 50.005)",
        "1 + 200*(heaviside(t - 50) - heaviside(t - 50.005))",
        "201 if abs(t - 61.2345) < 0.0025 else 1",
        lambda t: 201 if 50 <= t < 50.005 else 1,
        lambda t: np.where((t >= 13.377) & (t < 13.382), 201, 1),
    ],
)
def test_short_pulse_is_resolved_in_every_coefficient_form(omega2):
    energy = compute_final_observable("energy", omega2=omega2, T=100)
    assert 2 * energy == pytest.approx(1.4991630609, abs=1e-10)


def test_formula_resolves_pulse_narrower_than_scan_spacing():
    force = "exp(-((t - 37.1)/1e-6)^2) / (1e-6*sqrt(pi))"
    quanta = compute_final_observable("quanta", omega2=1, force=force, T=100)
    assert quanta == pytest.approx(0.5, abs=1e-7)  # a unit impulse p adds p²/2


@pytest.mark.parametrize(("rule", "rho"), [("hold", 4.873914), ("linear", 5.091665)])
def test_table_follows_its_rule_and_does_not_extrapolate(rule, rho):
    table = ek.Table(range(11), [1] * 5 + [0.01] * 6, rule)
    std = compute_final_observable("std", omega2=table, T=10)
    assert np.sqrt(2) * std == pytest.approx(rho, abs=1e-6)
    solution = ek.solve(ek.Schrodinger(omega2=table, initial=GROUND_STATE, T=10))
    with pytest.raises(ValueError, match=r"omega2: the table covers t = 0 to 10, not t = 10\.5"):
        solution(0, 10.5)


def test_pchip_table_does_not_undershoot():
    table = ek.Table(range(11), [1] * 5 + [0.01] * 6, "pchip")
    assert table(np.linspace(0, 10, 1001)).min() == 0.01
    assert table(4.25) == pytest.approx(1 - 0.99 * (3 / 16 - 2 / 64))


_KNOTS = np.linspace(0, 3, 3001)


@pytest.mark.parametrize(
    ("center", "tolerance"),
    [
        (math.sin, 1e-13),
        (np.sin, 1e-13),
        (lambda t: np.sin(t).reshape(-1, 1), 1e-13),
        (lambda t: [math.sin(t)], 1e-13),
        (lambda t: float(np.sin(t).sum()), 1e-13),
        (lambda t: np.sin(t, out=t), 1e-13),
        (CubicSpline(_KNOTS, np.sin(_KNOTS)), 1e-12),
        (lambda t: np.interp(t, _KNOTS, np.sin(_KNOTS)), 1e-6),
        (lambda t: np.sin(t).astype(np.float32), 1e-7),
    ],
)
def test_callable_forms_give_same_solution(center, tolerance):
    expected = (math.sin(3) - 3 * math.cos(3)) / 2  # solves x″ + x = sin t from rest
    mean = compute_final_observable("mean", omega2=lambda t: 1, center=center, T=3)
    assert mean == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    "initial",
    [
        "exp(−(x − 50)^2/0.02)",
        lambda x: math.exp(-((x - 50) ** 2) / 0.02),
        lambda x: np.exp(-((x - 50) ** 2) / 0.02)[:, None],
        (x := np.linspace(51, 49, 2001), np.exp(-((x - 50) ** 2) / 0.02)),
    ],
)
def test_initial_state_forms_give_same_moments(initial):
    solution = ek.solve(ek.FokkerPlanck(D=1, initial=initial, T=1))
    first_row = solution.observables(np.arange(1)).iloc[0]
    assert_allclose(first_row[1:4], [0.1 * np.sqrt(2 * np.pi), 50, 0.1], rtol=1e-11)


@given(exponent=floats(-12, 6), offset=floats(-300, 300))
def test_initial_state_is_found_at_any_scale(exponent, offset):
    std = 10**exponent
    problem = ek.FokkerPlanck(D=1, initial=lambda x: np.exp(-((x / std - offset) ** 2) / 2), T=1)
    norm, mean, variance = problem.initial_samples.position_moments
    assert_allclose(
        [norm / std, mean / std, variance / std**2], [np.sqrt(2 * np.pi), offset, 1], atol=1e-10
    )


def test_narrow_peak_on_wide_peak_is_sampled():
    problem = ek.FokkerPlanck(D=1, initial="exp(-x^2) + 0.1*exp(-((x - 0.7)/2e-3)^2)", T=1)
    assert problem.initial.samples.moments.norm == pytest.approx(np.sqrt(np.pi) * 1.0002, rel=1e-12)


def test_high_momentum_packet_is_not_aliased():
    initial = ek.Gaussian(1, 0.25, momentum=900)
    mean = compute_final_observable("mean", omega2=0, initial=initial, mass=3, T=2)
    assert mean == pytest.approx(601, rel=1e-12)  # 1 + momentum·T/mass


def test_work_includes_jumps_at_initial_and_final_time():
    gamma = ek.Piecewise([1], [4, 1])
    problem = ek.FokkerPlanck(D=2, gamma=gamma, initial=ek.Equilibrium(gamma=2), T=1)
    variance = 0.5 + 0.5 * np.exp(-8)
    assert_allclose(ek.solve(problem).columns([0, 0.5, 1])["work"], [1, 1, 1 - 1.5 * variance])
    work = compute_final_observable("work", omega2=ek.Piecewise([1], [1, 4]), T=1)
    assert work == pytest.approx(0.75)


def test_force_shifts_trap_minimum():
    problem = ek.Schrodinger(omega2=4, force=2, mass=2, initial=ek.Eigenstate(3), T=1)
    final = ek.solve(problem).observables(1).iloc[0]
    assert (final["mean"], final.quanta, final.energy) == pytest.approx((0.25, 3, 7 - 0.25))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"D": -1}, "D: it must not be negative"),
        ({"D": "0.5 - t"}, r"D: it must not be negative; .* at t = 0\.5"),
        ({"gamma": lambda t: np.where(t > 0.5, np.nan, 1)}, r"gamma: it is not finite at t = 0\.5"),
        ({"gamma": lambda t: math.sqrt(0.5 - t)}, r"gamma: the function fails at 0\.5"),
        ({"gamma": lambda t: None}, "gamma: the function must return one number"),
        ({"gamma": lambda t: np.sin(1e9 * t)}, "gamma: it varies too fast"),
        ({"gamma": "1/(t - 0.3)"}, "gamma: it "),
        ({"center": "omega*t"}, "center: unknown name 'omega'"),
        ({"center": "Sin(t)"}, "did you mean 'sin'"),
        ({"center": "i*t"}, "center: it is not real"),
        ({"center": [1, 2]}, "center: give a number"),
        ({"center": float("nan")}, "center: it must be a finite"),
        ({"T": 0}, "T must be positive"),
        ({"T": "t"}, "T must be a finite real number"),
        ({"initial": "1/(1 + x^2)"}, "initial: it has no finite second moment"),
        ({"initial": "1"}, "no finite second moment"),
        ({"initial": "exp(x)"}, "must be finite and decay"),
        ({"initial": "0*x"}, "it is zero"),
        ({"initial": "x*exp(-x^2)"}, "positive mass"),
        ({"initial": "exp(-x^2 + i*x)"}, "must be real"),
        ({"initial": "sqrt(1 - x^2)"}, "not finite at x = -1"),
        ({"initial": ([0, 1, 1, 2, 3, 4], [0, 1, 1, 1, 1, 0])}, "1 follows 1"),
        ({"initial": ek.Equilibrium()}, r"Equilibrium\(gamma=1\)"),
        ({"initial": ek.Equilibrium(gama=1)}, "did you mean 'gamma'"),
        ({"initial": ek.Eigenstate(1)}, "for a density use Equilibrium"),
        ({"initial": 3}, "initial: give a formula"),
    ],
)
def test_invalid_argument_raises_error_with_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        ek.solve(ek.FokkerPlanck(**{"D": 1, "initial": "exp(-x^2)", "T": 1, **arguments}))


def test_equilibrium_rejects_level_index():
    with pytest.raises(ValueError, match="initial: unknown coefficient 'n'"):
        ek.Schrodinger(omega2=1, initial=ek.Equilibrium(n=2), T=1)


def test_repr_abbreviates_callable_in_equilibrium():
    problem = ek.FokkerPlanck(D=1, initial=ek.Equilibrium(drift=lambda x, t: -x), T=1)
    assert repr(problem.initial) == "Equilibrium(drift=a function)"


def test_problem_is_immutable():
    with pytest.raises(AttributeError, match="construct a new one"):
        ek.Schrodinger(omega2=1, initial=GROUND_STATE, T=1).T = 2


@pytest.mark.parametrize(
    ("text", "value"),
    [("-t^2", -4), ("2^t^3", 256), ("1/2*t", 1), ("(t > 1) + (t > 0)", 2), ("max(t, 5) % 3", 2)],
)
def test_formula_follows_mathematical_precedence(text, value):
    assert Formula(text, "t")(np.array([2.0])) == value


@pytest.mark.parametrize(
    "text",
    ["t; 2", "open('f')", "t.real", "[t]", "lambda: 1", "2t", "1,5", "", "t # c", "9^9^9^9",
     "'a'*9", "sin(t, t)", "erf(i)", "t<" * 300 + "t", "0<(" * 30 + "t" + ")<1" * 30,
     "(" * 500 + "t" + ")" * 500, "t+" * 4000 + "t", "-" * 9000 + "t", "1" * 5000],
    ids=lambda text: text[:12],
)  # fmt: skip
def test_invalid_formula_is_rejected(text):
    with pytest.raises(ValueError, match="omega2: "):
        ek.Schrodinger(omega2=text, initial=GROUND_STATE, T=1)
