"""A scalar problem and its 1 × 1 matrix form give the same results through one interface."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import ermakov as ek

X = np.linspace(-3, 3, 13)
TIMES = np.array([0, 0.4, 1])


def solve_both_forms(equation, stiffness_name, **arguments):
    arguments |= {"center": "sin(t)", "initial": ek.Gaussian(0.5, 0.3), "T": 1}
    forms = ("2 + t", [["2 + t"]])
    return [ek.solve(equation(**arguments, **{stiffness_name: form})) for form in forms]


@pytest.mark.parametrize("t", [TIMES, 0.7])
def test_scalar_and_matrix_wavefunctions_agree(t):
    scalar, matrix = solve_both_forms(ek.Schrodinger, "omega2", mass=2, hbar=0.5)
    assert scalar.problem.dimension == matrix.problem.dimension == 1
    for name in ("mean", "covariance", "occupations", "invariants"):
        assert_allclose(getattr(scalar, name)(t), getattr(matrix, name)(t), 0, 1e-10, strict=True)
    assert_allclose(scalar.marginal(X, t), matrix.marginal(X, t), atol=1e-10, strict=True)


def test_scalar_and_matrix_densities_agree():
    scalar, matrix = solve_both_forms(ek.FokkerPlanck, "gamma", D=0.5)
    assert_allclose(scalar.mean(TIMES), matrix.mean(TIMES), atol=1e-10, strict=True)
    assert_allclose(scalar.marginal(X, TIMES), matrix(X[:, None], TIMES), atol=1e-10, strict=True)
    with pytest.raises(ek.InputError, match="require a Schrodinger problem; got FokkerPlanck"):
        scalar.occupations(0)
    with pytest.raises(ek.InputError, match="axes must be distinct integers from 0 to 0; got 1"):
        scalar.marginal(X, 0, axes=1)


@pytest.mark.parametrize("method", ["exact", "grid", "frame"])
def test_mean_of_a_coherent_state_follows_the_classical_orbit(method):
    problem = ek.Schrodinger(omega2=4, mass=3, initial=ek.Gaussian(1, 1 / 12), T=1)
    expected = np.transpose([np.cos(2 * TIMES), -2 * np.sin(2 * TIMES)])
    assert_allclose(ek.solve(problem, method).mean(TIMES), expected, atol=1e-6)


def test_plot_shows_the_std_and_animation_has_the_requested_frames(tmp_path):
    solution = ek.solve(ek.Schrodinger(omega2=2, initial=ek.Eigenstate(2, omega2=1), T=1))
    (line,) = next(axes for axes in solution.plot().axes if axes.get_ylabel() == "std").lines
    assert_allclose(line.get_ydata(), solution.observables(line.get_xdata())["std"])
    solution.animate(tmp_path / "a.gif", frames=4)
    assert Image.open(tmp_path / "a.gif").n_frames == 4
