"""A solution does not change when the user's callables or arrays do, and it can be pickled.

The *horizon* is the interval [0, T].
"""

import copy
import multiprocessing
import pickle
import threading
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import ermakov as ek

X = np.linspace(-3, 3, 13)
POINTS = np.column_stack([X, X[::-1] / 2])
GLOBAL_STRENGTH = 1.0


class Settings:
    """State that no copy of a function holds: attributes of a class."""

    scales = {"strength": 1.0}  # noqa: RUF012 (only a fingerprint detects a change inside it)
    amplitude = 0.0


def scale_by_class_attribute(value):
    return Settings.scales["strength"] * value


def compute_drift(x, t):
    return -scale_by_class_attribute(x**3) * (1 + t)


def compute_potential(x, t):
    return scale_by_class_attribute(0.1 * x**4) + np.sin(x - t)


def compute_stiffness(t):
    return 1 + scale_by_class_attribute(np.sin(t) / 3)


def compute_matrix(t):
    return np.array([[2, 0.3], [0.3, compute_stiffness(t)]])


def compute_profile(x):
    return np.exp(-scale_by_class_attribute(x**2)) * (1 + x**2)


def compute_2d_profile(x):
    return compute_profile(x[..., 0]) * np.exp(-(x[..., 1] ** 2))


def create_schrodinger(**arguments):
    defaults = {"omega2": compute_stiffness, "initial": compute_profile, "T": 0.5}
    return ek.Schrodinger(**defaults | arguments)


def create_fokker_planck(**arguments):
    defaults = {"D": compute_stiffness, "initial": compute_profile, "T": 0.5}
    return ek.FokkerPlanck(**defaults | arguments)


def create_2d_problem():
    return create_schrodinger(omega2=compute_matrix, initial=compute_2d_profile)


# For each case: the problem's factory, the method and the tolerance.
CASES = {
    "exact wave": (create_schrodinger, "exact", None),
    "exact density": (create_fokker_planck, "exact", None),
    "function from T": (
        partial(create_schrodinger, omega2=ek.Piecewise([0.5], [1, compute_stiffness])),
        "exact",
        None,
    ),
    "quench": (
        partial(create_fokker_planck, initial=ek.Equilibrium(drift=compute_drift)),
        "exact",
        None,
    ),
    "harmonic grid": (create_fokker_planck, "grid", None),
    "drift": (partial(create_fokker_planck, drift=compute_drift), "grid", 1e-4),
    "potential in the lab": (
        partial(create_schrodinger, potential=compute_potential),
        "grid",
        1e-4,
    ),
    "potential in the frame": (
        partial(create_schrodinger, potential=compute_potential),
        "frame",
        1e-4,
    ),
    "porous": (
        partial(ek.PorousMedium, D=compute_stiffness, initial=compute_profile, T=0.5),
        "auto",
        0.05,
    ),
    "net wave": (create_schrodinger, "net", 1e-2),
    "net density": (create_fokker_planck, "net", 1e-2),
    "net with drift": (partial(create_fokker_planck, drift=compute_drift, T=0.05), "net", 0.1),
    "coupled exact": (create_2d_problem, "exact", None),
    "coupled grid": (create_2d_problem, "grid", 1e-4),
    "coupled net": (create_2d_problem, "net", 0.1),
}


def solve_case(name):
    """Construct and solve the problem `name` of `CASES`."""
    create_problem, method, tolerance = CASES[name]
    return ek.solve(create_problem(), method, tolerance=tolerance, progress=False)


def collect_results(solution):
    """Return the values, error estimates and observables of `solution` at fixed points."""
    t = solution.problem.T * np.array([0, 0.37, 1])
    results = {
        "values": solution(POINTS if solution.problem.is_matrix_form else X, t),
        "error": solution.error_until(t[1]),
        "estimate": solution.error_estimate,
        **solution.columns(t),
    }
    if solution.problem.is_complex and not solution.problem.is_matrix_form:
        results["populations"] = solution.populations(t[1], 3)
    return results


def assert_same_results(solution, expected):
    for name, values in collect_results(solution).items():
        assert_array_equal(values, expected[name], err_msg=name)


@pytest.mark.parametrize("name", CASES)
def test_changed_function_does_not_affect_results_saved_file_or_pickle(name, monkeypatch, tmp_path):
    reference = solve_case(name)
    expected = collect_results(reference)
    solution = solve_case(name)
    monkeypatch.setitem(Settings.scales, "strength", 2.0)

    assert_same_results(solution, expected)
    solution.save(tmp_path / "solution")
    assert_same_results(ek.load(tmp_path / "solution"), expected)
    assert_same_results(pickle.loads(pickle.dumps(solution)), expected)
    with pytest.raises(ValueError, match="returns other values than when the problem was"):
        solution.columns(2 * solution.problem.T)


@pytest.mark.parametrize("name", ["drift", "potential in the frame"])
def test_changed_function_does_not_affect_plot(name, monkeypatch):
    def collect_curves():
        return [line.get_ydata() for axes in solution.plot().axes for line in axes.lines]

    solution = solve_case(name)
    expected = collect_curves()
    monkeypatch.setitem(Settings.scales, "strength", 2.0)
    for curve, expected_curve in zip(collect_curves(), expected, strict=True):
        assert_array_equal(curve, expected_curve)


def test_function_changed_before_solve_is_rejected(monkeypatch):
    problem = create_fokker_planck(drift=compute_drift, initial=ek.Gaussian(0, 1))
    monkeypatch.setitem(Settings.scales, "strength", 2.0)
    with pytest.raises(ValueError, match="drift: the function returns other values"):
        ek.solve(problem)


def test_drift_created_in_loop_captures_loop_variable():
    shared = {"D": 0.3, "initial": ek.Gaussian(1, 0.1), "T": 5}
    problems = [ek.FokkerPlanck(drift=lambda x, t: a * x - x**3, **shared) for a in (1, 2)]  # noqa: B023
    expected = ek.solve(ek.FokkerPlanck(drift="x - x^3", **shared))
    assert_allclose(ek.solve(problems[0])(X, [4, 6]), expected(X, [4, 6]), atol=1e-7)


def test_potential_created_in_loop_captures_loop_variable():
    shared = {"omega2": 1, "initial": ek.Gaussian(1, 0.5), "T": 1}
    solutions = [
        ek.solve(ek.Schrodinger(potential=lambda x, t: k * x**4, **shared))  # noqa: B023
        for k in (0.1, 0.2)
    ]
    energies = [solution.columns(0.3)["energy"][0] for solution in solutions]
    assert energies == pytest.approx([1.475, 1.95])


class Pulse:
    """A callable object that is zero until t = 2 and reads a mutable array afterward."""

    def __init__(self, strengths):
        self.strengths = strengths

    def __call__(self, t):
        return self.strengths[0] * (t > 2)


def compute_global_pulse(t):
    return GLOBAL_STRENGTH * (t > 2)


@pytest.mark.parametrize(
    "create_function",
    [
        lambda strengths: lambda t: strengths[0] * (t > 2),
        lambda strengths: lambda t, values=strengths: values[0] * (t > 2),
        lambda strengths: partial(lambda values, t: values[0] * (t > 2), strengths),
        lambda strengths: np.vectorize(lambda t: strengths[0] * (t > 2)),
        lambda strengths: Pulse(strengths).__call__,
        lambda strengths: (lambda holder: lambda t: holder.pulse(t))(
            SimpleNamespace(pulse=Pulse(strengths))
        ),
        lambda strengths: lambda t: compute_global_pulse(t),
        Pulse,
    ],
    ids=["closure", "default", "partial", "vectorize", "method", "nested", "global", "object"],
)
def test_change_that_acts_only_past_the_horizon_has_no_effect(create_function, monkeypatch):
    strengths = np.ones(1)
    problem = ek.FokkerPlanck(D=create_function(strengths), initial=ek.Gaussian(0, 1), T=1)
    solution = ek.solve(problem)
    strengths[0] = 5
    monkeypatch.setitem(globals(), "GLOBAL_STRENGTH", 5.0)
    assert solution.covariance(3)[0, 0] == pytest.approx(3)


def test_changed_class_attribute_that_acts_only_past_the_horizon_is_detected(monkeypatch):
    problem = ek.FokkerPlanck(
        D=lambda t: 1 + Settings.amplitude * (t > 2), initial=ek.Gaussian(0, 1), T=1
    )
    solution = ek.solve(problem)
    monkeypatch.setattr(Settings, "amplitude", 2.0)
    with pytest.raises(ValueError, match="D: the function returns other values"):
        solution.covariance(3)


def test_pickled_problem_keeps_the_globals_of_its_function(monkeypatch):
    problem = ek.FokkerPlanck(D=compute_global_pulse, initial=ek.Gaussian(0, 1), T=3)
    monkeypatch.setitem(globals(), "GLOBAL_STRENGTH", 5.0)
    assert ek.solve(pickle.loads(pickle.dumps(problem))).covariance(4)[0, 0] == pytest.approx(5)


def test_function_is_called_only_on_the_horizon():
    def compute_diffusivity(t):
        assert np.max(t) <= 1
        return 1 + t

    with warnings.catch_warnings(action="error"):
        solution = ek.solve(ek.FokkerPlanck(D=compute_diffusivity, initial=ek.Gaussian(0, 1), T=1))
        resonant = ek.solve(
            ek.Schrodinger(omega2="1 + 0.5*sin(2*t)", initial=ek.Eigenstate(0), T=1)
        )
        ek.Schrodinger(
            omega2=1, force=lambda t: resonant.columns(t)["std"], initial=ek.Eigenstate(0), T=1
        )
    assert solution.covariance(1)[0, 0] == pytest.approx(4)


def test_pieces_share_one_copy_of_an_array():
    values = np.ones(10**6)
    pieces = [lambda t, index=index: values[index] + t for index in range(50)]
    tracemalloc.start()
    ek.FokkerPlanck(D=ek.Piecewise(np.arange(1, 50), pieces), initial=ek.Gaussian(0, 1), T=50)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 5 * values.nbytes


def test_figure_that_a_function_reads_is_not_copied(monkeypatch):
    figure = Figure(dpi=2)
    monkeypatch.setattr(Figure, "__getstate__", pytest.fail)
    problem = ek.FokkerPlanck(D=lambda t: figure.dpi + 0 * t, initial=ek.Gaussian(0, 1), T=1)
    assert ek.solve(problem).covariance(1)[0, 0] == pytest.approx(5)


def test_function_with_uncopyable_state_is_solved():
    lock = threading.Lock()

    def compute_diffusivity(t):
        with lock:
            return 1 + t

    problem = ek.FokkerPlanck(D=compute_diffusivity, initial=ek.Gaussian(0, 1), T=1)
    assert ek.solve(problem).covariance(2)[0, 0] == pytest.approx(9)


def test_mutated_arguments_do_not_affect_results_or_saved_file(tmp_path):
    table = ek.Table([0, 4], [np.eye(2), 2 * np.eye(2)])
    center = ek.Piecewise([0.5], [np.zeros(2), np.ones(2)])
    initial = ek.Gaussian(np.zeros(2), np.eye(2))
    solution = ek.solve(ek.Schrodinger(omega2=table, center=center, initial=initial, T=1))
    solution.save(tmp_path / "before")
    expected = copy.deepcopy(solution(POINTS, [0.7, 3]))
    table.values *= 2
    center.breaks += 0.1
    initial.mean += 1
    initial.covariance = 3
    solution.save(tmp_path / "after")
    assert_array_equal(solution(POINTS, [0.7, 3]), expected)
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()


def test_evaluation_past_the_horizon_does_not_affect_earlier_values(tmp_path):
    solution = ek.solve(ek.Schrodinger(omega2=1, g=3, initial=ek.Gaussian(1, 0.3), T=0.5))
    expected = collect_results(solution)
    solution.save(tmp_path / "before")
    late_values = solution(X, 0.8)
    solution.save(tmp_path / "after")
    assert_same_results(solution, expected)
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()
    assert_array_equal(ek.load(tmp_path / "after")(X, 0.8), late_values)


def test_problem_rejects_modification():
    problem = ek.FokkerPlanck(D=ek.Table([0, 1], [1, 2]), initial=ek.Gaussian(0, 1), T=1)
    for mapping in (problem.constants, problem.coefficients, problem.initial.trap):
        with pytest.raises(TypeError, match="a problem cannot be changed"):
            mapping["T"] = 5
        with pytest.raises(TypeError, match="a problem cannot be changed"):
            mapping.update(T=5)
    with pytest.raises(AttributeError, match="a problem cannot be changed"):
        del problem.initial
    with pytest.raises(ValueError, match="read-only"):
        problem.D.values[0] = 3


@pytest.mark.parametrize(
    "initial",
    [
        "exp(-x^2)",
        ek.Gaussian(0, 1),
        ek.Equilibrium(),
        ek.Eigenstate(2),
        ek.Eigenstate(1, potential="x^4"),
        (4 * np.linspace(-2, 2, 801), np.exp(-16 * np.linspace(-2, 2, 801) ** 2)),
    ],
    ids=["formula", "gaussian", "equilibrium", "eigenstate", "quench", "samples"],
)
def test_pickled_problem_gives_the_same_solution(initial):
    omega2 = ek.Piecewise([0.3], ["1 + t", ek.Table([0, 1], [1, 2], "pchip")])
    problem = ek.Schrodinger(omega2=omega2, initial=initial, T=1)
    assert_same_results(
        ek.solve(pickle.loads(pickle.dumps(problem))), collect_results(ek.solve(problem))
    )


def test_problems_solutions_and_protocols_pass_through_a_process_pool():
    problems = [create_schrodinger(potential=compute_potential), create_2d_problem()]
    protocol = ek.design(omega2=(4, 1), center=(0, 1), T=3)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        solutions = list(pool.map(ek.solve, problems))
        returned_protocol = pool.submit(copy.copy, protocol).result()
    for problem, solution in zip(problems, solutions, strict=True):
        expected = ek.solve(problem).columns([0.2, 0.6])["energy"]
        assert_allclose(solution.columns([0.2, 0.6])["energy"], expected, 1e-9)
    assert returned_protocol.summary() == protocol.summary()


def test_function_too_detailed_to_fit_is_guarded_and_not_saved(monkeypatch, tmp_path):
    def compute_kink(x, t):
        return scale_by_class_attribute(np.abs(x - t))

    problem = ek.Schrodinger(omega2=1, potential=compute_kink, initial=ek.Gaussian(0, 0.5), T=0.2)
    solution = ek.solve(problem, tolerance=1e-2)
    with pytest.raises(ValueError, match="too detailed to save as a function"):
        solution.save(tmp_path / "solution")
    monkeypatch.setitem(Settings.scales, "strength", 2.0)
    with pytest.raises(ValueError, match="potential: the function returns other values"):
        solution(X, 0.1)
