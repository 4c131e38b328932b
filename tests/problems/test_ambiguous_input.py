"""A problem with two plausible interpretations is rejected."""

import numpy as np
import pytest

import ermakov as ek

COVARIANCE = np.diag([5.5, 5.5])  # describes a thermal state in 1-D or a pure state in 2-D


def test_covariance_with_two_interpretations_is_rejected():
    message = r"\(x, p/m\) in 1-D, such as a thermal state.*x alone in 2-D"
    with pytest.raises(ek.InputError, match=message):
        ek.Schrodinger(omega2=1, initial=ek.Gaussian(0, COVARIANCE), T=1)


@pytest.mark.parametrize(
    ("arguments", "expected_quanta"),
    [
        ({"omega2": 1, "initial": ek.Gaussian([0], COVARIANCE)}, 5),
        ({"omega2": [[1]], "initial": ek.Gaussian(0, COVARIANCE)}, 5),
        ({"omega2": 1, "initial": ek.Gaussian([0, 0], COVARIANCE)}, 4.5 + 1 / 22),
        ({"omega2": 1, "center": [0, 0], "initial": ek.Gaussian(0, COVARIANCE)}, 4.5 + 1 / 22),
    ],
)
def test_covariance_with_explicit_dimension_is_solved(arguments, expected_quanta):
    solution = ek.solve(ek.Schrodinger(T=1, **arguments))
    assert solution.columns(1)["quanta"][0] == pytest.approx(expected_quanta)


@pytest.mark.parametrize(
    ("units", "message"),
    [({"mass": 1.44e-25}, "needs hbar"), ({"hbar": 1.0546e-34}, "needs mass")],
)
def test_one_constant_in_si_units_is_rejected(units, message):
    with pytest.raises(ek.InputError, match=message):
        ek.Schrodinger(omega2=1e6, initial=ek.Eigenstate(0), T=1, **units)
    constants = {"mass": 1, "hbar": 1} | units
    problem = ek.Schrodinger(omega2=1e6, initial=ek.Gaussian(0, 1), T=1, **constants)
    assert problem.constants.items() >= units.items()
