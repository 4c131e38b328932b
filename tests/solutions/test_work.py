"""The work of a drift is counted from the minimum of its potential, and has no origin of x."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import interp1d

import ermakov as ek

VERSION_1 = Path(__file__).parents[1] / "data/v1/solutions"
TIMES = [0, 0.4, 1]


def compute_work(t=TIMES, **arguments):
    defaults = {"D": 1, "initial": ek.Equilibrium(), "T": 1}
    return ek.solve(ek.FokkerPlanck(**defaults | arguments)).columns(t)["work"]


@pytest.mark.parametrize(
    "arguments",
    [{"drift": "-(x - t)"}, {"drift": lambda x, t: t - x}, {"gamma": 1, "drift": "t"}],
    ids=["formula", "function", "uniform force"],
)
def test_dragging_does_the_closed_form_work(arguments):
    assert compute_work(10, T=10, **arguments)[0] == pytest.approx(9 + np.exp(-10), abs=1e-6)


@pytest.mark.parametrize("is_function", [False, True])
@pytest.mark.parametrize(
    ("gamma", "center"),
    [
        ("1 + t", "30 + t"),
        ("1 - 2.5*t", "t"),
        ("1 + 3*(t >= 0.4)", "2*(t >= 1)"),
        ("0.001*(1 + t)", "1000"),
    ],
    ids=["offset", "zero and expulsive", "jumps", "distant"],
)
def test_harmonic_drift_does_the_work_of_gamma_and_center(gamma, center, is_function):
    initial = ek.Gaussian(0.5, 1)
    harmonic = ek.FokkerPlanck(D=1, gamma=gamma, center=center, initial=initial, T=1)

    def compute_drift(x, t):
        return -harmonic.gamma(t) * (x - harmonic.center(t))

    drift = compute_drift if is_function else f"-({gamma})*(x - ({center}))"
    expected = ek.solve(harmonic).columns(TIMES)["work"]
    assert_allclose(compute_work(drift=drift, initial=initial), expected, 1e-6, 1e-6)


@pytest.mark.parametrize(
    "drift",
    [
        "-(1 + t)*y^3",
        "2*y - y^3 + 0.8*(2*t - 1)",
        "-8*(1 + t)*(y - t)*exp(-(y - t)^2/2) - 0.2",
        "-3*(1 + t)*sin(y - t)",
    ],
    ids=["quartic", "tilted double well", "tweezer under gravity", "periodic"],
)
def test_work_does_not_depend_on_the_origin(drift):
    works = [
        compute_work(
            drift=drift.replace("y", f"(x - {shift})"), initial=ek.Gaussian(shift + 0.3, 0.2)
        )
        for shift in (0, 137)
    ]
    assert abs(works[0][-1]) > 0.01
    assert_allclose(works[1], works[0], atol=1e-6)


@pytest.mark.parametrize(
    "drift",
    [
        "x - x^3 + 0.2",
        "-5*x*exp(-x^2/2) - 8*(x - 12)*exp(-(x - 12)^2/2)",
        "-sin(x) - 0.001*(x - 200)",
    ],
    ids=["double well", "two tweezers", "lattice in a trap"],
)
def test_reference_does_not_move_with_the_density(drift):
    """The density widens from far less than the distance to the lowest well."""
    shared = {"D": 0.3, "initial": ek.Gaussian(-1, 1e-4)}
    assert_array_equal(compute_work(drift=drift, **shared), 0)
    assert_allclose(compute_work(drift=f"{drift} + 1e-12*t", **shared), 0, atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("-3*(1 + t)*sin(x - t)", lambda x, t: -3 * (1 + t) * np.sin(x - t)),
        ("-(1 + t)*sin(x) - 0.01*(x - 30)", lambda x, t: -(1 + t) * np.sin(x) - 0.01 * (x - 30)),
        (
            "-8*(1 + t)*(x - t)*exp(-(x - t)^2)",
            lambda x, t: -8 * (1 + t) * (x - t) * np.exp(-((x - t) ** 2)),
        ),
    ],
    ids=["periodic", "lattice in a trap", "tweezer"],
)
def test_function_does_the_work_of_its_formula(formula, function):
    expected = compute_work(drift=formula, initial=ek.Gaussian(0, 0.1))
    assert np.isfinite(expected).all()
    assert_allclose(compute_work(drift=function, initial=ek.Gaussian(0, 0.1)), expected, atol=1e-6)


def test_slow_stiffening_does_the_change_of_free_energy():
    work = compute_work(300, drift="-(1 + t/300)*(x - 20)^3", T=300)
    assert work[0] == pytest.approx(np.log(2) / 4, abs=3e-4)


@pytest.mark.parametrize(
    "drift", ["sin(t)", "0.5 - 3*sin(x - t)", lambda x, t: 0.5 - 3 * np.sin(x - t)]
)
def test_work_is_nan_without_a_minimum(drift):
    problem = ek.FokkerPlanck(D=1, drift=drift, initial=ek.Gaussian(0, 0.3), T=1)
    columns = ek.solve(problem).columns([0.5, 1])
    assert np.isnan(columns["work"]).all() and np.isfinite(columns["mean"]).all()


@pytest.mark.parametrize("drift", [2, lambda x, t: 0.5 - np.sin(x)])
def test_static_drift_without_a_minimum_does_no_work(drift):
    assert_array_equal(compute_work(drift=drift, initial=ek.Gaussian(0, 1)), 0)


def test_interpolant_is_not_needed_outside_its_samples():
    velocity = interp1d([-40, 40], [40, -40])
    work = compute_work(drift=lambda x, t: velocity(x - t), initial=ek.Gaussian(0, 1))
    assert_allclose(work, compute_work(gamma=1, center="t"), atol=1e-6)


def test_quench_from_a_drift_counts_its_energy_from_the_minimum():
    work = compute_work(0, gamma=1, center=7, initial=ek.Equilibrium(gamma=0, drift="-4*(x - 7)"))
    assert work[0] == pytest.approx(1 / 8 - 1 / 2)


def test_loading_keeps_the_work(tmp_path):
    problem = ek.FokkerPlanck(
        D=1, drift=lambda x, t: -(1 + t) * (x - 20) ** 3, initial=ek.Equilibrium(), T=1
    )
    solution = ek.solve(problem)
    solution.save(tmp_path / "solution")
    work = solution.columns(TIMES)["work"]
    assert_array_equal(ek.load(tmp_path / "solution").columns(TIMES)["work"], work)
    assert_allclose(work, compute_work(drift="-(1 + t)*x^3"), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("grid-drift-function", {"drift": "-(1 + t)*x^3"}),
        ("net-chain-density", {"drift": "-x^3", "initial": ek.Gaussian(0, 0.5)}),
        (
            "exact-density-function-quench",
            {"D": 0.5, "gamma": 1, "center": "t", "initial": ek.Equilibrium(drift="-(x - 1)^3")},
        ),
    ],
)
def test_version_1_file_gives_the_work_of_a_new_solve(name, arguments):
    loaded = ek.load(VERSION_1 / f"{name}.safetensors")
    assert_allclose(loaded.columns(TIMES)["work"], compute_work(**arguments), atol=1e-6)
