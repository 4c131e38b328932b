"""The integration loop for all grids: checkpoints, the work limit and new steppers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ermakov as ek
from ermakov.solvers.grid import integrator_nd, solver_nd
from ermakov.solvers.grid.integrator import WorkLimitError
from ermakov.solvers.grid.integrator_nd import FixedGrid, IntegratorND
from ermakov.solvers.grid.steppers_nd import StrangStepperND, create_stepper_nd
from ermakov.solvers.grid.uniform_grid import UniformGrid
from tests.solvers.grid.comparison import compute_max_error

MATRIX = np.array([[2.0, 0.3], [0.3, 1.0]])
POINTS = np.random.default_rng(0).normal(size=(20, 2))
INITIAL = ek.Gaussian([1, 0], 0.5)
WAVE = {"omega2": MATRIX, "initial": INITIAL, "T": 3}
LONG_WAVE_PROBLEM = ek.Schrodinger(omega2=MATRIX, initial=INITIAL, T=40)


@pytest.mark.parametrize(
    "problem",
    [ek.Schrodinger(**WAVE), ek.FokkerPlanck(D=0.5, gamma=MATRIX, initial=INITIAL, T=0.5)],
    ids=["wave", "density"],
)
def test_values_do_not_depend_on_checkpoint_stride(problem, monkeypatch, tmp_path):
    expected = ek.solve(problem, "grid", tolerance=1e-6)
    point_count = expected.trajectory.last_snapshot.samples.values.size
    monkeypatch.setattr(FixedGrid, "max_checkpoint_value_count", 4 * point_count)
    monkeypatch.setattr(integrator_nd, "MAX_STORED_CHECKPOINT_COUNT", 2)
    solution = ek.solve(problem, "grid", tolerance=1e-6)
    assert solution.trajectory.history.stride > 1
    assert len(solution.trajectory.history.checkpoints) <= 4

    solution.save(tmp_path / "solution")
    t = problem.T * np.array([0.9, 0.2, 1, 0, 0.55, 0.6])
    for thinned in (solution, ek.load(tmp_path / "solution")):
        assert_array_equal(thinned(POINTS, t), expected(POINTS, t))
        assert_array_equal(thinned.observables(t), expected.observables(t))
        assert thinned.error_until(t[0]) == expected.error_until(t[0])


def test_fixed_grid_is_replaced_past_the_horizon():
    problem = ek.Schrodinger(omega2=0 * MATRIX, initial=INITIAL, T=0.5)
    solution = ek.solve(problem, "grid", tolerance=1e-6)
    at_horizon = solution(POINTS, 0.5)
    t = [0.5, 1, 2]
    error = compute_max_error(solution(POINTS, t), ek.solve(problem)(POINTS, t))
    assert error < solution.error_until(2) < 1e-6
    assert_array_equal(solution(POINTS, 0.5), at_horizon)


def test_fixed_grid_raises_work_limit_error_before_spending_the_work(monkeypatch):
    monkeypatch.setattr(integrator_nd, "MAX_WORK", 1e6)
    problem = ek.FokkerPlanck(D=5, gamma=0.1 * MATRIX, initial=ek.Gaussian([0, 0], 0.1), T=1)
    integrator = IntegratorND.from_stepper(create_stepper_nd(problem, problem.schedule), 1e-6)
    with pytest.raises(WorkLimitError, match="the grid cannot reach t = 1: at t = 0 it needs"):
        integrator.compute_snapshot(1)


def test_rejected_first_steps_on_fixed_grid_do_not_raise_work_limit_error():
    stepper = create_stepper_nd(LONG_WAVE_PROBLEM, LONG_WAVE_PROBLEM.schedule)
    integrator = IntegratorND.from_stepper(stepper, 1e-4)
    step_work = integrator.last_snapshot.samples.values.size + FixedGrid.step_overhead
    integrator.controller.max_work = 150 * step_work
    assert integrator.compute_snapshot(40).t == 40


def test_equal_steps_on_fixed_grid_meet_the_tolerance():
    solution = ek.solve(LONG_WAVE_PROBLEM, "grid", tolerance=1e-4)
    assert solution.error_estimate <= 1e-4


def test_nonlinear_equation_needs_only_a_new_stepper(monkeypatch):
    """In an isotropic trap in two dimensions, ⟨r²⟩ oscillates at exactly 2ω for any g."""
    g = 3

    class CondensateStepper(StrangStepperND):
        def create_grid(self, tolerance):
            return UniformGrid((np.linspace(-8, 8, 64),) * 2)

        def _compute_potential(self, samples, t, trap):
            return super()._compute_potential(samples, t, trap) + g * np.abs(samples.values) ** 2

    monkeypatch.setattr(solver_nd, "create_stepper_nd", CondensateStepper)
    problem = ek.Schrodinger(omega2=np.eye(2), initial=ek.Eigenstate(0), T=1)
    solution = ek.solve(problem, "grid", tolerance=1e-5)
    t = np.array([0.3, 1])
    mean_square_radius = np.trace(solution.covariance(t)[:, :2, :2], axis1=1, axis2=2)
    energy = 1 + g / (4 * np.pi)
    assert_allclose(mean_square_radius, energy + (1 - energy) * np.cos(2 * t), atol=1e-6)
