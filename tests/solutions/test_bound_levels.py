"""Every bound level of a finite well has a population, and only the others are NaN."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import beta, lpmv

import ermakov as ek


def test_rubidium_tweezer_has_338_bound_levels():
    problem = ek.Schrodinger(
        omega2=0,
        potential="-1.380649e-26*exp(-2*(x/1e-6)^2)*(1 - (1e-6 < t < 31e-6))",
        mass=86.909 * 1.66053907e-27,
        hbar=1.054571817e-34,
        initial=ek.Eigenstate(0),
        T=32e-6,
    )
    solution = ek.solve(problem)
    populations = solution.populations(32e-6, levels=400)
    assert np.isfinite(populations[:338]).all() and np.isnan(populations[338:]).all()
    assert 0.99 < np.nansum(populations) < 1
    # Fewer levels take an even grid, and so check the stretched one.
    assert_allclose(solution.populations(32e-6, levels=180), populations[:180], atol=1e-9)


def solve_sech_well(order):
    """The Pöschl-Teller well of order λ binds ⌈λ⌉ levels."""
    potential = f"-{order * (order + 1) / 2}*sech(x - 3)^2"
    return ek.solve(
        ek.Schrodinger(omega2=0, potential=potential, initial=ek.Gaussian(3.4, 0.5), T=0.01)
    )


def compute_overlap(level):
    return quad(lambda y: level(y) * np.pi**-0.25 * np.exp(-((y - 0.4) ** 2) / 2), -12, 12)[0]


@pytest.mark.parametrize("order", [0.05, 2.02, 30])
def test_sech_well_binds_the_closed_form_number_of_levels(order):
    populations = solve_sech_well(order).populations(0, 40)
    assert np.isfinite(populations).tolist() == [n < order for n in range(40)]
    expected = compute_overlap(lambda y: np.cosh(y) ** -order) ** 2 / beta(0.5, order)
    assert populations[0] == pytest.approx(expected, abs=1e-7)


def test_highest_level_has_the_closed_form_population():
    expected = compute_overlap(lambda y: lpmv(1, 4, np.tanh(y))) ** 2 / 20
    assert solve_sech_well(4).populations(0, 5)[3] == pytest.approx(expected, abs=1e-7)
