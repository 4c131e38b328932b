"""Time solvers at equal error, with each baseline at the fastest of its candidate settings."""

import time
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.baselines import SolverCall
from benchmarks.reports.solver import SolverComparison, SolverTiming
from ermakov.core.arrays import Array

ROUND_COUNT = 15  # the solvers alternate, so that a change in machine load affects all of them
FAST_CALL_SECONDS = 0.05  # a shorter call is repeated in every round
FAST_REPEAT_COUNT = 5  # in each round
SLOW_ROUND_INTERVAL = 4  # a longer call runs once in this many rounds, to limit the total time
TUNING_REPEAT_COUNT = 2  # for each candidate setting


class TunableBaseline(NamedTuple):
    """A solver factory, and the candidate values of each of its keyword arguments."""

    create_solver: Callable[..., SolverCall]
    candidates: Mapping[str, Sequence[float]]


class ConfiguredSolver(NamedTuple):
    """A call to time, and the description of its settings that is stored with the result."""

    settings: str
    call: SolverCall


def measure_seconds(call: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the shortest wall time of `call` in `repeat_count` repetitions."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def measure_error(call: SolverCall, reference: Array) -> float:
    """Return the relative L2 error of the result of `call` against `reference`."""
    return float(np.linalg.norm(call() - reference) / np.linalg.norm(reference))


def compare_solvers(
    name: str,
    target_error: float,
    reference: Array,
    package_solvers: Mapping[str, ConfiguredSolver],
    baselines: Mapping[str, TunableBaseline],
) -> SolverComparison:
    """Tune the baselines, then time all solvers in alternation and keep the best time of each.

    Parameters
    ----------
    name : str
        The name of the problem.
    target_error : float
        The relative L2 error that each baseline must reach.
    reference : ndarray
        The expected result of every solver.
    package_solvers : mapping of str to ConfiguredSolver
        The calls of `ek.solve`, by solver name.
    baselines : mapping of str to TunableBaseline
        The baselines, by solver name.

    Returns
    -------
    SolverComparison
        The entries of `package_solvers`, then those of `baselines`.

    Raises
    ------
    ValueError
        If no candidate settings of a baseline reach `target_error`.
    """
    solvers = dict(package_solvers)
    for solver_name, baseline in baselines.items():
        candidates = configure_candidates(baseline)
        accurate = [c for c in candidates if measure_error(c.call, reference) <= target_error]
        if not accurate:
            raise ValueError(
                f"{solver_name} does not reach target_error={target_error} on {name!r} with any "
                f"of the settings {baseline.candidates}; add more accurate candidates"
            )
        tuning_seconds = [measure_seconds(c.call, TUNING_REPEAT_COUNT) for c in accurate]
        solvers[solver_name] = accurate[np.argmin(tuning_seconds)]

    best_seconds = dict.fromkeys(solvers, np.inf)
    for round_index in range(ROUND_COUNT):
        for solver_name, solver in solvers.items():
            is_fast = best_seconds[solver_name] < FAST_CALL_SECONDS
            if is_fast or round_index % SLOW_ROUND_INTERVAL == 0:
                seconds = measure_seconds(solver.call, FAST_REPEAT_COUNT if is_fast else 1)
                best_seconds[solver_name] = min(best_seconds[solver_name], seconds)
    entries = tuple(
        SolverTiming(
            solver_name=solver_name,
            settings=solver.settings,
            seconds=best_seconds[solver_name],
            error=measure_error(solver.call, reference),
        )
        for solver_name, solver in solvers.items()
    )
    return SolverComparison(name=name, target_error=target_error, entries=entries)


def configure_candidates(baseline: TunableBaseline) -> list[ConfiguredSolver]:
    """Return a solver for each combination of the candidate values of `baseline`."""
    solvers = []
    for values in product(*baseline.candidates.values()):
        settings = dict(zip(baseline.candidates, values, strict=True))
        description = ", ".join(f"{name} {value:.4g}" for name, value in settings.items())
        solvers.append(ConfiguredSolver(description, baseline.create_solver(**settings)))
    return solvers
