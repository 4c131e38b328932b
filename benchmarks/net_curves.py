"""The error against time of method="net", of DeepXDE and of the Fourier solvers, on one core."""

import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

import ermakov as ek
from benchmarks import deepxde_baseline
from benchmarks.comparison import configure_candidates, measure_error, measure_seconds
from benchmarks.deepxde_baseline import DeepXDESettings
from benchmarks.net_cases import CASES, create_fourier_baselines
from benchmarks.reports.net_speed import NETWORK_SOLVER, ErrorCurve
from ermakov.core.arrays import Array
from ermakov.core.runtime import limit_torch_threads
from ermakov.experiments.ladders.family import SCORING_TIME_COUNT, Case
from ermakov.experiments.ladders.model import compute_relative_error
from ermakov.experiments.sweep.settings import DEFAULT_SEEDS, HELD_OUT_SEED

TIMEOUTS_SECONDS = (0.001, 0.03, 0.1, 0.3, 60)  # of method="net"
REPEAT_COUNT = 3  # of a Fourier solver's call, whose best time counts
SEARCH_SECONDS = 10  # the training time of each candidate in DeepXDE's search
CHECKPOINT_SECONDS = (4, 8, 15, 30, 60)  # of DeepXDE's reported runs
LARGER_CHECKPOINT_SECONDS = (30, 60, 100)  # of its runs with `LARGER_SETTINGS`
LARGER_DEEPXDE_NAME = "DeepXDE, larger"
DEEPXDE_NAMES = {False: "DeepXDE", True: "DeepXDE with the layer"}  # by `use_frame`


def solve_with_timeouts(case: Case, seed: int) -> Iterator[tuple[float, Array]]:
    """Solve `case` from `seed` under each timeout; yield the seconds and the values to score."""
    for timeout in TIMEOUTS_SECONDS:
        start_time = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=ek.AccuracyWarning):
            solution = ek.solve(case.problem, "net", seed=seed, max_seconds=timeout, progress=False)
        values = solution(case.x, case.t[:SCORING_TIME_COUNT])
        yield time.perf_counter() - start_time, values


def _score_checkpoints(
    case: Case, checkpoints: Iterable[tuple[float, Array]]
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the times of `checkpoints`, and their errors on `case`."""
    with limit_torch_threads():
        seconds, predictions = zip(*checkpoints, strict=True)
    reference = case.reference[:SCORING_TIME_COUNT]
    return seconds, tuple(compute_relative_error(values, reference) for values in predictions)


def measure_network_curves(case_name: str) -> list[ErrorCurve]:
    """Return the error curve of method="net" on the case `case_name`, for each seed."""
    case = CASES[case_name]
    next(solve_with_timeouts(case, HELD_OUT_SEED))  # imports the solver, which is not timed
    curves = []
    for seed in DEFAULT_SEEDS:
        seconds, errors = _score_checkpoints(case, solve_with_timeouts(case, seed))
        curves.append(
            ErrorCurve(case=case_name, solver_name=NETWORK_SOLVER, seconds=seconds, errors=errors)
        )
    return curves


def measure_fourier_curves(case_name: str) -> list[ErrorCurve]:
    """Return, for each Fourier solver on `case_name`, the candidates that no faster one beats."""
    reference = CASES[case_name].reference[:SCORING_TIME_COUNT]
    curves = []
    for solver_name, baseline in create_fourier_baselines(case_name).items():
        with limit_torch_threads(), warnings.catch_warnings(action="ignore"):  # some diverge
            outcomes = [
                (measure_seconds(call, REPEAT_COUNT), measure_error(call, reference), settings)
                for settings, call in configure_candidates(baseline)
            ]
        front = []
        lowest_error = 1.0
        for seconds, error, settings in sorted(outcomes):
            if error < lowest_error:
                front.append((seconds, error, settings))
                lowest_error = error
        fields = dict(zip(("seconds", "errors", "settings"), zip(*front, strict=True), strict=True))
        curves.append(ErrorCurve(case=case_name, solver_name=solver_name, **fields))
    return curves


def measure_deepxde_curves(case_name: str, use_frame: bool) -> list[ErrorCurve]:
    """Tune DeepXDE on `case_name`, with the layer if `use_frame`; return a curve for each seed."""
    case = CASES[case_name]

    def measure_candidate(settings: DeepXDESettings) -> float:
        train = partial(deepxde_baseline.train_pinn, case, settings, use_frame)
        _, (error,) = _score_checkpoints(case, train(HELD_OUT_SEED, [SEARCH_SECONDS]))
        print(f"{case_name}, {solver_name}, {settings.summary}: {error:.1e}", flush=True)
        return np.nan_to_num(error, nan=np.inf)

    solver_name = DEEPXDE_NAMES[use_frame]
    _warm_up_deepxde(case, use_frame)
    settings = deepxde_baseline.search_settings(measure_candidate)
    return _train_seeds(case_name, solver_name, settings, use_frame, CHECKPOINT_SECONDS)


def measure_larger_deepxde_curves(case_name: str) -> list[ErrorCurve]:
    """Return a curve for each seed of DeepXDE with `LARGER_SETTINGS` on `case_name`."""
    _warm_up_deepxde(CASES[case_name], use_frame=False)
    settings = deepxde_baseline.LARGER_SETTINGS
    return _train_seeds(case_name, LARGER_DEEPXDE_NAME, settings, False, LARGER_CHECKPOINT_SECONDS)


def _warm_up_deepxde(case: Case, use_frame: bool) -> None:
    """Take one step, since the first training in a process imports parts of torch."""
    next(deepxde_baseline.train_pinn(case, DeepXDESettings(adam_steps=1), use_frame, 0, [0]))


def _train_seeds(
    case_name: str,
    solver_name: str,
    settings: DeepXDESettings,
    use_frame: bool,
    times: Sequence[float],
) -> list[ErrorCurve]:
    case = CASES[case_name]
    curves = []
    for seed in DEFAULT_SEEDS:
        training = deepxde_baseline.train_pinn(case, settings, use_frame, seed, times)
        seconds, errors = _score_checkpoints(case, training)
        # A run whose loss overflowed has no finite prediction, and counts as predicting zero.
        errors = tuple(np.nan_to_num(errors, nan=1, posinf=1))
        summaries = (settings.summary,) * len(errors)
        curves.append(
            ErrorCurve(
                case=case_name,
                solver_name=solver_name,
                seconds=seconds,
                errors=errors,
                settings=summaries,
            )
        )
    return curves
