"""The porous medium, against Barenblatt's solution and upwind finite volumes in the lab."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import odeint

import ermakov as ek
from tests.solvers.grid.comparison import compute_max_error


def compute_barenblatt(n, x, t):
    """Return the self-similar solution of u_t = (uⁿ)_xx."""
    a = 1 / (n + 1)
    return t**-a * np.maximum(1 - a * (n - 1) / (2 * n) * (x / t**a) ** 2, 0) ** (1 / (n - 1))


@pytest.mark.parametrize("n", [1.2, 2, 3, 5])
def test_free_expansion_matches_barenblatt_solution(n):
    def compute_initial(x):
        return compute_barenblatt(n, x - 3, 1)

    solution = ek.solve(ek.PorousMedium(exponent=n, D=2, initial=compute_initial, T=10))
    x = np.linspace(-22, 28, 200_001)
    for t in (0, 0.5, 10):
        u = solution(x, t)
        expected = compute_barenblatt(n, x - 3, 1 + 2 * t)
        assert compute_max_error(u, expected) <= solution.error_estimate <= 1e-3
        assert u.min() == 0
        assert u.sum() == pytest.approx(expected.sum(), rel=2e-5)


def test_merging_peaks_in_driven_trap_match_finite_volumes():
    def compute_gamma(t):
        return 2 + np.sin(4 * t)

    initial = "max(1 - 4*(x - 1)^2, 0) + 2*max(1 - 4*(x + 1)^2, 0)"
    problem = ek.PorousMedium(D=0.5, gamma=compute_gamma, center="t", initial=initial, T=1)
    x, dx = np.linspace(-2.5, 2.5, 1501, retstep=True)

    def compute_rate(u, t):
        velocity = -compute_gamma(t) * (x[1:] - dx / 2 - t) - np.diff(u) / dx  # 2D = 1
        flux = velocity * np.where(velocity > 0, u[:-1], u[1:])
        return -np.diff(flux, prepend=0, append=0) / dx

    t = np.linspace(0, 1, 101)
    expected = odeint(compute_rate, problem.initial(x), t, ml=1, mu=1, rtol=1e-5, atol=1e-6)
    solution = ek.solve(problem)
    assert np.linalg.norm(solution(x, t) - expected) / np.linalg.norm(expected) < 3e-3

    y = x - t[:, None]
    U_t = 2 * np.cos(4 * t[:, None]) * y**2 - compute_gamma(t[:, None]) * y
    power = (expected * U_t).sum(axis=1) / expected.sum(axis=1)
    assert solution.columns(1)["work"][0] == pytest.approx(np.trapezoid(power, t), rel=3e-3)


def test_equilibrium_is_stationary_does_no_work_and_can_be_saved(tmp_path):
    problem = ek.PorousMedium(exponent=3, D=1e-20, gamma=50, initial=ek.Equilibrium(), T=10)
    solution = ek.solve(problem)
    x = np.linspace(-1e-5, 1e-5, 501)
    assert compute_max_error(solution(x, 10), problem.initial(x)) < 1e-3
    final = solution.observables(10).iloc[0]
    assert_allclose([final["norm"], final["work"] / (50 * final["std"] ** 2)], [1, 0], atol=1e-3)
    solution.save(tmp_path / "solution")
    assert_array_equal(ek.load(tmp_path / "solution")(x, 1), solution(x, 1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"exponent": 1}, "above 1"), ({"initial": "exp(-x^2)*(1 + x/2)"}, "must not be negative")],
)
def test_invalid_porous_medium_is_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        ek.PorousMedium(**{"D": 1, "initial": "exp(-x^2)", "T": 1} | arguments)
