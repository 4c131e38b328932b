"""How often `identify` detects a wrong scale of v, t or x, and how often it flags correct data.

python -m benchmarks.identify_scale --seed 1

This prints the tables. `benchmarks.identify_study` stores them for the default seed, which is
reserved for that: use another one while changing the test.

Rules. The cases share their traps and states, each draws fresh noise, and no record is discarded
after a fit. A record has 1, 2 or 3 axes with probabilities 0.6, 0.3 and 0.1, random times with
probability 1/2 and a jump with probability 1/3.
Unless the case says otherwise, it has 121 times and 2,000 Gaussian samples a time,
`samples` is given, and its largest width ratio is 1.45 to 1.55. An error on one axis is put on the
axis with that ratio. A record is flagged if `identify` warns or raises, for any reason.

Targets. Of 100 records with v off by 10%, at least 95 are flagged; of 100 correct ones, at most 3.
The cases with 31 times or a stationary state show the limits of detection.
"""

import re
import warnings
from dataclasses import dataclass
from functools import cache
from math import ceil
from typing import Literal

import numpy as np
from cyclopts.types import NonNegativeInt
from threadpoolctl import threadpool_limits

import ermakov as ek
from benchmarks.reports.identify import ScaleCase, ScaleOutcome, build_scale_tables
from benchmarks.trap_records import (
    SyntheticRecord,
    compute_width_ratios,
    draw_breathing_record,
    draw_stationary_record,
)
from ermakov.cli.command import create_app, run_app
from ermakov.core.arrays import Array
from ermakov.experiments.sweep.tables import print_table

ARCHIVE_SEED = 60_000
SAMPLE_COUNT = 2_000
OTHER_CASE_FRACTION = 0.4  # of the records of a target case, to limit the run time
FACTOR_PATTERN = re.compile(r"v is multiplied by ((?:\S+ ± [\d.e+-]*\d(?:, )?)+)")


@dataclass(frozen=True)
class ScaleCaseSpecification:
    """How the records of one case are drawn and corrupted."""

    name: str
    factors: tuple[float, ...] = (1,)  # the records cycle through them
    variable: Literal["v", "t", "v on one axis", "x on one axis"] = "v"
    samples_given: bool = True
    time_count: int = 121
    state: Literal["gaussian", "laplace", "stationary"] = "gaussian"


BOTH_DIRECTIONS = 1.1, 0.9
TARGET_CASES = (
    ScaleCaseSpecification("correct"),
    ScaleCaseSpecification("v × 1.1", (1.1,)),
    ScaleCaseSpecification("v × 0.9", (0.9,)),
    ScaleCaseSpecification("correct, noise estimated", samples_given=False),
    ScaleCaseSpecification("v × 1.1, noise estimated", (1.1,), samples_given=False),
    ScaleCaseSpecification("v × 0.9, noise estimated", (0.9,), samples_given=False),
)
OTHER_CASES = (
    ScaleCaseSpecification("v off by 10% on one of 2 or 3 axes", BOTH_DIRECTIONS, "v on one axis"),
    ScaleCaseSpecification("x off by 10% on one of 2 or 3 axes", BOTH_DIRECTIONS, "x on one axis"),
    ScaleCaseSpecification("t off by 10%", BOTH_DIRECTIONS, "t"),
    ScaleCaseSpecification("wrong sign of cov(x, v)", (-1,)),
    ScaleCaseSpecification("correct, Laplace samples", state="laplace"),
    ScaleCaseSpecification("correct, 31 times", time_count=31),
    ScaleCaseSpecification("v off by 10%, 31 times", BOTH_DIRECTIONS, time_count=31),
    ScaleCaseSpecification("correct, stationary", state="stationary"),
    ScaleCaseSpecification("v off by 10%, stationary", BOTH_DIRECTIONS, state="stationary"),
)
CASES = TARGET_CASES + OTHER_CASES


def _draw_case_covariances(
    record: SyntheticRecord, case: ScaleCaseSpecification, rng: np.random.Generator
) -> Array:
    """Return sample covariances of the state that `case` names, shape (times, 2N, 2N)."""
    if case.state != "laplace":
        return record.draw_covariances(SAMPLE_COUNT, int(rng.integers(2**32)))
    shape = *record.exact_covariances.shape[:2], SAMPLE_COUNT
    initial_points = np.linalg.cholesky(record.exact_covariances[0]) @ rng.laplace(
        0, 0.5**0.5, shape
    )
    return np.array([np.cov(points) for points in record.propagators @ initial_points])


def collect_messages(times: Array, covariances: Array, samples: int | None) -> str:
    """Return the error or the warnings of `identify` for `times`, `covariances` and `samples`."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            ek.identify(times, covariances, samples)
        except ValueError as error:
            return str(error)
    return " ".join(str(warning.message) for warning in caught)


@cache
def _draw_record(
    seed: int, index: int, time_count: int, stationary: bool, several_axes: bool
) -> tuple[SyntheticRecord, bool, bool]:
    """Return a record, whether its times are uneven, and whether its trap jumps."""
    rng = np.random.default_rng([seed, index, time_count, stationary, several_axes])
    probabilities = [0, 0.75, 0.25] if several_axes else [0.6, 0.3, 0.1]
    axis_count = int(rng.choice([1, 2, 3], p=probabilities))
    if stationary:
        return draw_stationary_record(rng, axis_count, time_count), False, False
    uneven = rng.random() < 1 / 2
    jump = rng.random() < 1 / 3
    record = draw_breathing_record(rng, axis_count, time_count, uneven=uneven, jump=jump)
    return record, uneven, jump


def measure_record(case: ScaleCaseSpecification, seed: int, index: int) -> ScaleOutcome:
    """Draw record `index` of `case` from `seed`, apply the scale error of the case, and fit it."""
    one_axis = case.variable.endswith("on one axis")
    stationary = case.state == "stationary"
    record, uneven, jump = _draw_record(seed, index, case.time_count, stationary, one_axis)
    rng = np.random.default_rng([seed, index, CASES.index(case)])
    factor = case.factors[index % len(case.factors)]
    axis_count = record.exact_covariances.shape[1] // 2
    axis = int(compute_width_ratios(record.exact_covariances).argmax())

    scales = np.ones(2 * axis_count)
    if case.variable == "v":
        scales[axis_count:] = factor
    elif one_axis:
        scales[axis if case.variable == "x on one axis" else axis_count + axis] = factor
    time_scale = factor if case.variable == "t" else 1
    message = collect_messages(
        record.times * time_scale,
        _draw_case_covariances(record, case, rng) * np.outer(scales, scales),
        SAMPLE_COUNT if case.samples_given else None,
    )

    z_score = None
    if match := FACTOR_PATTERN.search(message):
        reported = match[1].removesuffix(", ").split(", ")
        value, std = map(float, reported[axis if len(reported) > 1 else 0].split(" ± "))
        expected = scales[axis] / scales[axis_count + axis] / time_scale
        z_score = round((value - expected) / std, 2)
    return ScaleOutcome(
        axis_count=axis_count,
        uneven=uneven,
        jump=jump,
        flagged=bool(message),
        factor_z_score=z_score,
    )


def measure_cases(record_count: int, seed: int = ARCHIVE_SEED) -> tuple[ScaleCase, ...]:
    """Fit `record_count` records from `seed` in each target case, and fewer in the other cases."""
    results = []
    for case in CASES:
        is_target = case in TARGET_CASES
        count = record_count if is_target else ceil(OTHER_CASE_FRACTION * record_count)
        outcomes = tuple(measure_record(case, seed, index) for index in range(count))
        correct = case.factors == (1,)
        results.append(
            ScaleCase(name=case.name, in_breakdown=is_target, correct=correct, outcomes=outcomes)
        )
    return tuple(results)


def main(*, records: NonNegativeInt = 100, seed: NonNegativeInt = ARCHIVE_SEED) -> None:
    """Print the detection and false-alarm counts.

    Parameters
    ----------
    records
        The number of records in each target case.
    seed
        The seed of all records.
    """
    with threadpool_limits(1):
        cases = measure_cases(records, seed)
    for table in build_scale_tables(cases).values():
        print_table(table)


if __name__ == "__main__":
    run_app(create_app("benchmarks.identify_scale", __doc__, main))
