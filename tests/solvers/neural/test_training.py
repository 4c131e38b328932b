"""The shared training loop and its timer, on candidates that need no training."""

import math
import time
from types import SimpleNamespace

import pytest

from ermakov.core.errors import InputError
from ermakov.solvers.grid.integrator import WorkLimitError
from ermakov.solvers.neural.training import (
    NetworkCandidate,
    TrainingLoop,
    TrainingTimeoutError,
    TrainingTimer,
)
from ermakov.solvers.options import SolverOptions

TARGET_ERROR = 1e-3


def create_stub_candidate(error, stage, step):
    solution = SimpleNamespace(index=(stage, step))
    return NetworkCandidate(lambda: solution, error, TARGET_ERROR, f"size {stage}")


def run_loop(errors_by_stage, exception=None, **options):
    """Run the loop on candidates with these errors, after which the solver raises `exception`."""

    def iterate_stages():
        for stage, errors in enumerate(errors_by_stage):
            yield [create_stub_candidate(error, stage, step) for step, error in enumerate(errors)]
        if exception:
            raise exception

    return TrainingLoop(SolverOptions(**options)).run_stages(iterate_stages())


@pytest.fixture
def clock(monkeypatch):
    """A replacement for `time.perf_counter` that the test advances."""
    state = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(time, "perf_counter", lambda: state.seconds)
    return state


def test_loop_stops_at_the_first_precise_candidate():
    solution = run_loop([[0.5], [0.1, TARGET_ERROR, 1e-9], [1e-12]], seed=7)
    assert solution.index == (1, 1)
    assert solution.training.stop_reason == "precise"
    assert solution.training.seed == 7


@pytest.mark.parametrize(
    ("exception", "stop_reason", "failure_reason"),
    [
        (None, "largest network", None),
        (TrainingTimeoutError, "out of time", None),
        (KeyboardInterrupt, "interrupted", None),
        (WorkLimitError("too fine"), "largest network", 'too fine; try method="auto"'),
    ],
)
def test_loop_returns_the_best_candidate_when_it_stops(exception, stop_reason, failure_reason):
    solution = run_loop([[0.5, 0.1], [0.3]], exception)
    assert solution.index == (0, 1)
    assert solution.training.stop_reason == stop_reason
    assert solution.failure_reason == failure_reason
    assert [error for _, error in solution.training.history] == [0.5, 0.1, 0.1]


@pytest.mark.parametrize(
    ("errors", "expected_step"), [([2, 2], 1), ([0.1, math.nan], 0), ([math.nan, 0.1], 1)]
)
def test_loop_prefers_the_later_of_equal_estimates_and_any_number_to_nan(errors, expected_step):
    assert run_loop([errors]).index == (0, expected_step)


@pytest.mark.parametrize(
    ("exception", "message"),
    [(TrainingTimeoutError, "the training timed out"), (WorkLimitError("too fine"), "too fine")],
)
def test_loop_raises_input_error_without_a_candidate(exception, message):
    with pytest.raises(InputError, match=f"no network reached T: {message}"):
        run_loop([], exception)


def test_loop_propagates_keyboard_interrupt_without_a_candidate():
    with pytest.raises(KeyboardInterrupt):
        run_loop([], KeyboardInterrupt)


@pytest.mark.usefixtures("clock")
def test_loop_prints_one_progress_line_for_each_stage(capsys):
    run_loop([[0.5, 0.1], [0.01, 1e-4]], progress=True)
    assert capsys.readouterr().err.splitlines() == [
        "  0.0 s  size 0: error about 1e-01",
        "  0.0 s  size 1: error about 1e-04",
    ]


def test_timer_predicts_from_the_last_step_that_ran(clock):
    timer = TrainingTimer(SolverOptions(max_seconds=10))
    timer.start_step(work=1)
    clock.seconds = 2
    timer.start_step(work=2)  # predicted to end at 2 + 1.5 · 4 seconds
    timer.cancel_step()
    with pytest.raises(TrainingTimeoutError):
        timer.start_step(work=3)  # predicted to end at 2 + 1.5 · 6 seconds


def test_timer_allows_a_required_step_after_the_limit(clock):
    timer = TrainingTimer(SolverOptions(max_seconds=1))
    clock.seconds = 2
    timer.start_step(work=1, can_time_out=False)
    with pytest.raises(TrainingTimeoutError):
        timer.start_step(work=1)
