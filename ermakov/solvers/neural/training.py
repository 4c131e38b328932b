"""The training loop that the three network solvers share.

A solver yields stages of increasing size, and each stage yields candidate solutions. The loop keeps
the candidate with the smallest error estimate. It stops when a candidate is precise enough, before
a step that would exceed the time limit, after the last stage, or on Ctrl-C.
"""

import math
import sys
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple, override

from ermakov.core.errors import InputError
from ermakov.core.runtime import limit_blas_threads
from ermakov.solutions.file_format import StoredState
from ermakov.solutions.solution import Solution
from ermakov.solvers.grid.integrator import WorkLimitError
from ermakov.solvers.options import SolverOptions

# A safety factor on the predicted duration of a step, which is never stopped early (empirical).
DURATION_SAFETY_FACTOR = 1.5
# The duration of a fit on one time slab grows as this power of its size (empirical).
WORK_EXPONENT = 2.5
# A warning names the network as its cause if the frame's error is smaller by this factor.
DOMINANT_ERROR_RATIO = 10

# These strings are stored in saved solutions and in experiment records.
type SolverStopReason = Literal["precise", "out of time", "largest network", "interrupted"]

ERROR_CAUSES: dict[SolverStopReason, str] = {
    "out of time": "the training timed out; raise max_seconds",
    "largest network": 'the largest network does not resolve the solution; try method="auto"',
    "interrupted": "the training was interrupted",
    "precise": "the network was trained on another initial state",  # after `transfer`
}


class TrainingTimeoutError(Exception):
    """The next training step would exceed `max_seconds`."""


class TrainingTimer:
    """Enforces the time limit by predicting the duration of each step from the previous one.

    Parameters
    ----------
    options : SolverOptions
        The limit is `options.max_seconds`, counted from `options.start_time`.
    """

    def __init__(self, options: SolverOptions) -> None:
        self._options = options
        self._step_start = 0.0
        self._step_work = 0.0
        self._seconds_per_work_unit = 0.0

    @property
    def elapsed_seconds(self) -> float:
        """The time since the solve started."""
        return time.perf_counter() - self._options.start_time

    def start_step(self, work: float, can_time_out: bool = True) -> None:
        """End the measurement of the previous step and start that of the next.

        Parameters
        ----------
        work : float
            The cost of the next step, in any unit that is proportional to its duration.
        can_time_out : bool
            False for a step that must run whatever the time limit.

        Raises
        ------
        TrainingTimeoutError
            If the step is predicted to end after the time limit.
        """
        now = self.elapsed_seconds
        if self._step_work:
            self._seconds_per_work_unit = (now - self._step_start) / self._step_work
        self._step_start = now
        self._step_work = work
        duration = DURATION_SAFETY_FACTOR * self._seconds_per_work_unit * work
        if can_time_out and now + duration >= self._options.max_seconds:
            raise TrainingTimeoutError

    def cancel_step(self) -> None:
        """Exclude the current step from the prediction, because it did not run."""
        self._step_work = 0.0


class TrainingReport(NamedTuple):
    """The record of one training, which a solution exposes as `training`.

    Attributes
    ----------
    seed : int
        The seed of the random generator.
    stop_reason : {"precise", "out of time", "largest network", "interrupted"}
        Why the training ended.
    history : list of (float, float)
        The elapsed seconds and the smallest error estimate so far, after each candidate.
    """

    seed: int
    stop_reason: SolverStopReason
    history: list[tuple[float, float]]

    def export_state(self) -> StoredState:
        """Return the fields under their stored keys."""
        return {"seed": self.seed, "stop_reason": self.stop_reason, "history": self.history}

    @classmethod
    def restore(cls, stored: StoredState) -> TrainingReport:
        """Rebuild a report from `stored`, the result of `export_state`."""
        return cls(stored["seed"], stored["stop_reason"], stored["history"])


class TrainedSolution(Solution):
    """A solution that a network represents.

    Attributes
    ----------
    training : TrainingReport
        The record of the training that produced the network.
    """

    method = "net"
    training: TrainingReport

    @abstractmethod
    def _export_network(self) -> StoredState:
        """Return the weights, and whatever else is needed to evaluate the network."""

    @override
    def export_header(self) -> StoredState:
        network = self._export_network() | {"training": self.training.export_state()}
        return super().export_header() | {"net": network}

    def _describe_stop_reason(self) -> str:
        return self.failure_reason or ERROR_CAUSES[self.training.stop_reason]


class NetworkCandidate[Result: TrainedSolution](NamedTuple):
    """A trained network that a solver submits to the training loop.

    Attributes
    ----------
    create_solution : callable
        Returns the solution. Only the best candidate's is called.
    error : float
        The estimate of its relative L2 error.
    target_error : float
        The training stops if `error` does not exceed this value.
    size : str
        A description of its size, for the progress line.
    """

    create_solution: Callable[[], Result]
    error: float
    target_error: float
    size: str


def create_candidate[Result: TrainedSolution](
    solution: Result, tolerance: float, size: str
) -> NetworkCandidate[Result]:
    """Wrap a complete `solution` of the given `size` as a candidate.

    It is precise if its error estimate exceeds that of the initial state by at most `tolerance`.
    """
    target_error = tolerance + solution.initial_error
    return NetworkCandidate(lambda: solution, solution.error_estimate, target_error, size)


# Each stage holds the candidates of one network size.
type TrainingStages[Result: TrainedSolution] = Iterator[Iterable[NetworkCandidate[Result]]]


class TrainingLoop[Result: TrainedSolution]:
    """Selects the best of a solver's candidates, and records and prints the progress.

    Parameters
    ----------
    options : SolverOptions
        The loop reads the seed, the time limit and `progress`.

    Attributes
    ----------
    timer : TrainingTimer
        The solver must call `timer.start_step` before each expensive step.
    """

    def __init__(self, options: SolverOptions) -> None:
        self.timer = TrainingTimer(options)
        self._options = options
        self._best: NetworkCandidate[Result] | None = None
        self._history: list[tuple[float, float]] = []

    # With more threads, the network of a seed would depend on the number of cores.
    @limit_blas_threads()
    def run_stages(self, stages: TrainingStages[Result]) -> Result:
        """Train until a stopping condition holds.

        Parameters
        ----------
        stages : iterator of iterables of NetworkCandidate
            A generator, so that all of its work runs on one BLAS thread. It may end the training
            by raising `TrainingTimeoutError` or `WorkLimitError`.

        Returns
        -------
        TrainedSolution
            The solution of the best candidate, with `training` and `failure_reason` set.

        Raises
        ------
        InputError
            If the time limit or a work limit is reached before the first candidate.
        KeyboardInterrupt
            On Ctrl-C before the first candidate.
        """
        stop_reason: SolverStopReason = "largest network"
        failure_reason = None
        try:
            if any(map(self._run_stage, stages)):
                stop_reason = "precise"
        except WorkLimitError as error:
            failure_reason = f'{error}; try method="auto"'
        except TrainingTimeoutError:
            stop_reason = "out of time"
        except KeyboardInterrupt:
            if self._best is None:
                raise
            stop_reason = "interrupted"
        if self._best is None:
            raise InputError(f"no network reached T: {failure_reason or ERROR_CAUSES[stop_reason]}")
        solution = self._best.create_solution()
        solution.training = TrainingReport(self._options.seed, stop_reason, self._history)
        solution.failure_reason = failure_reason
        return solution

    def _run_stage(self, stage: Iterable[NetworkCandidate[Result]]) -> bool:
        """Record the candidates of `stage`, and return whether one reached its target error."""
        candidate = None
        try:
            for candidate in stage:
                self._record_candidate(candidate)
                if candidate.error <= candidate.target_error:
                    return True
            return False
        finally:
            if candidate and self._options.progress:
                seconds, error = self._history[-1]
                line = f"{seconds:5.1f} s  {candidate.size}: error about {error:.0e}"
                print(line, file=sys.stderr)

    def _record_candidate(self, candidate: NetworkCandidate[Result]) -> None:
        # Estimates can tie, for example at their cap of 2. The later candidate is more refined.
        if not self._best or candidate.error <= self._best.error or math.isnan(self._best.error):
            self._best = candidate
        self._history.append((self.timer.elapsed_seconds, self._best.error))


class TimeSlab[Model](NamedTuple):
    """A time interval and the model that was trained on it.

    Attributes
    ----------
    start, end : float
        The bounds of the interval.
    model : Model
        The part of a network that represents the solution on this interval only.
    """

    start: float
    end: float
    model: Model
