"""Construction of problems in matrix form: coefficients, initial states and errors."""

import math

import numpy as np
import pytest
from scipy.sparse import csr_array

import ermakov as ek
from tests.matrix_trap import ISOTROPIC_GAUSSIAN, LINE, PLANE, K, create_wave_problem
from tests.packets import compute_max_error


def evaluate_matrix(t):
    return np.array([[2 + np.sin(t), 0.3 * t], [0.3 * t, 1 + 0 * t]])


def evaluate_odd_state(point):
    return np.exp(-(point[0] ** 2) - point[1] ** 2) * point[0]


TIMES = np.linspace(0, 2, 2001)
MATRIX_FORMS = {
    "functions": [[lambda t: 2 + math.sin(t), "0.3*t"], [ek.Table([0, 2], [0, 0.6]), 1]],
    "times last": evaluate_matrix,
    "times first": lambda t: np.moveaxis(evaluate_matrix(t[:]), -1, 0),
    "one time": lambda t: [[2 + math.sin(t), 0.3 * t], [0.3 * t, 1]],
    "pieces": ek.Piecewise(
        [0, 1, 2], [0, evaluate_matrix, evaluate_matrix, lambda t: evaluate_matrix(t)]
    ),
    "table": ek.Table(TIMES, evaluate_matrix(TIMES).T, "pchip"),
}


@pytest.mark.parametrize("form", MATRIX_FORMS)
def test_matrix_forms_give_same_solution_and_can_be_saved(form, tmp_path):
    initial = evaluate_odd_state if form == "one time" else "x1*exp(-x1^2 - x2^2)"
    expected = ek.solve(
        create_wave_problem(omega2=[["2 + sin(t)", "0.3*t"], ["0.3*t", 1]], initial=initial)
    )
    solution = ek.solve(create_wave_problem(omega2=MATRIX_FORMS[form], initial=initial))
    assert compute_max_error(solution(PLANE, [1, 2]), expected(PLANE, [1, 2])) < 1e-9
    solution.save(tmp_path / "saved")
    loaded = ek.load(tmp_path / "saved")
    assert np.array_equal(loaded(PLANE, [1, 2]), solution(PLANE, [1, 2]))
    assert np.allclose(loaded.observables(), solution.observables(), 0, 1e-12, equal_nan=True)


def test_short_pulse_in_one_matrix_entry_is_resolved():
    def evaluate_pulse(t):
        return np.array([[1 + 200 * ((t >= 50) & (t < 50.005)), 0 * t], [0 * t, 4 + 0 * t]])

    quanta = ek.solve(create_wave_problem(omega2=evaluate_pulse, T=100)).occupations(100)
    assert 2 * quanta + 1 == pytest.approx([1.4991630609, 1], abs=1e-9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"omega2": [[1, 0.2], [0.3, 1]]}, r"omega2: it must be symmetric.*\[0, 1\] is 0.2"),
        ({"omega2": [[1, "(t > 1.9)"], [0, 1]]}, "must be symmetric; at t = 1.9"),
        ({"omega2": [[1, 0], [0]]}, "N × N matrix"),
        ({"omega2": np.ones((2, 3))}, r"must be a 2 × 2 matrix; got shape \(2, 3\)"),
        ({"omega2": np.eye(501)}, "1 to 500 dimensions"),
        ({"omega2": [[1, "sn(t)"], [0, 1]]}, r"entry \[0, 1\]: unknown function 'sn'"),
        ({"omega2": lambda t: K / (t < 1)}, "not finite and real at t = 1"),
        ({"center": [0, 0, 0]}, "center: it must be a vector of 2"),
        ({"potential": "x^4"}, "potential cannot be used with matrices"),
        ({"g": 1}, "g cannot be used with matrices"),
        ({"initial": ek.Eigenstate(1)}, "quanta in each of the 2 normal modes"),
        ({"initial": ek.Eigenstate(0, omega2=[[1, 1], [0, 1]])}, "symmetric"),
        ({"omega2": -K}, "requires a confining trap"),
        ({"initial": ek.Gaussian([0, 0], [[1, 2], [2, 1]])}, "positive definite"),
        ({"initial": ek.Gaussian([0, 0], np.eye(4) / 4)}, "uncertainty relation"),
        ({"initial": ek.Gaussian([0, 0, 0], 1)}, "mean must be a vector of 2"),
        ({"initial": "exp(-x^2)"}, "must decay along every axis"),
        ({"initial": "exp(-x^2 - z^2)"}, "unknown name 'z'"),
        ({"initial": "1/(1 + x^2 + y^2)"}, "no finite second moment"),
        ({"initial": "0*x"}, "zero"),
        ({"initial": lambda x, y: x * y}, r"points of shape \(..., 2\)"),
        ({"initial": (LINE, LINE)}, "in 2 dimensions give a formula"),
        ({"omega2": np.eye(8), "initial": lambda x: x[..., 0]}, "does not fit in memory"),
    ],
)
def test_invalid_argument_raises_error_with_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        create_wave_problem(**changes)


def test_unsupported_operation_raises_error_with_cause():
    solution = ek.solve(create_wave_problem())
    free = create_wave_problem(omega2=np.zeros((3, 3)), initial=ek.Gaussian([0, 0, 0], 1), T=1000)
    stiff = ek.FokkerPlanck(D=1e4, gamma=1e4 * K, initial=ISOTROPIC_GAUSSIAN, T=100)
    for action, message in [
        (lambda: ek.solve(stiff, "grid"), "too many steps"),
        (
            lambda: ek.solve(create_wave_problem(initial=ISOTROPIC_GAUSSIAN, T=1e6), "grid"),
            "too many steps",
        ),
        (lambda: solution(LINE, 0), r"shape \(..., 2\)"),
        (lambda: solution.marginal(LINE, 0, 2), "axes must be"),
        (lambda: solution.populations(0), "occupations"),
        (lambda: ek.solve(free, "grid"), "does not fit in memory"),
        (
            lambda: ek.solve(create_wave_problem(omega2=np.eye(30)), "grid"),
            "does not fit in memory",
        ),
        (
            lambda: ek.solve(create_wave_problem(omega2=np.eye(200), T=1e5)),
            "too long for 200 dimensions",
        ),
        (lambda: ek.PorousMedium(D=np.eye(2), initial=ISOTROPIC_GAUSSIAN, T=1), "exponent cannot"),
        (
            lambda: ek.FokkerPlanck(D=[[1, 2], [2, 1]], initial=ISOTROPIC_GAUSSIAN, T=1),
            "must not be negative",
        ),
        (lambda: ek.FokkerPlanck(D=K, initial=ek.Equilibrium(), T=1), "requires a confining trap"),
        (lambda: ek.FokkerPlanck(D=K, initial=f"x*{ISOTROPIC_GAUSSIAN}", T=1), "positive mass"),
    ]:
        with pytest.raises(ValueError, match=message):
            action()


@pytest.mark.filterwarnings("ignore:the values may be off")
@pytest.mark.parametrize(
    ("height", "width", "position"),
    [(0.01, 0.1, [7, 2]), (0.8, 0.15, [-9, 0.9]), (1, 0.2, [1.3, 13])],
)
def test_narrow_peak_far_from_wide_peak_is_found(height, width, position):
    def evaluate_peaks(x):
        return np.exp(-(x**2).sum(-1)) + height * np.exp(-(((x - position) / width) ** 2).sum(-1))

    solution = ek.solve(create_wave_problem(initial=evaluate_peaks))
    assert solution(position, 0) == pytest.approx(height, rel=0.1)


@pytest.mark.parametrize("position", [(9, -4), (1.3, 0.7)])
def test_unresolved_spike_in_formula_warns_or_raises(position):
    spike = f"exp(-1e6*((x - {position[0]})^2 + (y - {position[1]})^2)/2)"
    with pytest.warns(ek.AccuracyWarning):
        solution = ek.solve(create_wave_problem(initial=f"{ISOTROPIC_GAUSSIAN} + {spike}"))
        assert 1e-3 < solution.error_estimate < 2e-2
    with pytest.raises(ValueError, match="too fine for its extent"):
        create_wave_problem(initial=f"{ISOTROPIC_GAUSSIAN} + 1e3*{spike}")


def test_function_of_one_point_is_evaluated_pointwise():
    solution = ek.solve(create_wave_problem(initial=lambda x: x[..., 0] * np.exp(-np.sum(x**2))))
    assert solution([1, 0], 0) == pytest.approx(np.exp(-1))


def test_sparse_matrix_is_converted_to_dense():
    assert np.array_equal(create_wave_problem(omega2=csr_array(K)).schedule(1)[0], K)


def test_dimension_is_inferred_from_named_initial_state():
    released = ek.solve(
        create_wave_problem(omega2=0, initial=ek.Eigenstate(0, omega2=np.diag([1, 4])))
    )
    assert released.covariance(2).diagonal()[:2] == pytest.approx([2.5, 4.25])
    level = ek.solve(create_wave_problem(omega2=1, initial=ek.Eigenstate([1, 0, 2])))
    assert level.occupations(2) == pytest.approx([1, 0, 2])
    assert ek.FokkerPlanck(D=1, initial=ek.Equilibrium(gamma=K), T=1).dimension == 2
