"""Measure the accuracy, band coverage and speed of `identify` on synthetic records.

The study covers the test trap with two baselines, other traps, random traps and large records. It
includes benchmarks/identify_scale.py, with twice `draws` records in each target case.

python -m benchmarks.identify_study --out results
"""

import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import cycle, islice
from math import ceil
from pathlib import Path

import numpy as np
from cyclopts.types import NonNegativeInt
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import BSpline, make_interp_spline

import ermakov as ek
from benchmarks.identify_scale import measure_cases
from benchmarks.reports.identify import (
    BaselineComparison,
    IdentifyStudy,
    PopulationScore,
    RecordScore,
    build_tables,
)
from benchmarks.trap_records import (
    OTHER_RECORDS,
    TEST_TRAP,
    SyntheticRecord,
    draw_initial_covariance,
    generate_random_records,
)
from ermakov.cli.command import create_app, run_app
from ermakov.core.arrays import Array
from ermakov.core.runtime import limit_blas_threads
from ermakov.experiments.sweep.provenance import get_provenance
from ermakov.experiments.sweep.store import write_document
from ermakov.experiments.sweep.tables import print_table
from ermakov.identification.measurement import split_covariance_blocks
from ermakov.identification.symmetric import create_symmetric_basis

SAMPLE_COUNTS = 200, 2_000, 20_000
FIRST_SEED = 50_000
DRAWS_PER_RANDOM_RECORD = 3
BASELINE_SPLINE_COUNT = 14
# (axes, times): the default number of times, then the largest that `identify` accepts.
SIZES = [(1, 121), (2, 121), (3, 121), (6, 121), (1, 20_000), (2, 6_000), (3, 2_857), (6, 769)]


def estimate_pointwise(t: Array, covariances: Array, output_times: Array) -> Array:
    """Estimate Ω² = X⁻¹(V − M′) at `output_times` from `covariances` at the times `t`.

    M′ is a central difference. The result is symmetrized and interpolated linearly.
    """
    X, M, V = split_covariance_blocks(covariances)
    dM = np.gradient(M, t, axis=0)
    omega2 = np.linalg.solve(X, V - dM)
    return np.asarray(make_interp_spline(t, (omega2 + omega2.mT) / 2, 1)(output_times))


def estimate_by_least_squares(t: Array, covariances: Array, output_times: Array) -> Array:
    """Estimate Ω² at `output_times` by fitting cubic splines to `covariances` at the times `t`.

    The equations are the integrals of M′ = V − XΩ² and V′ = −Ω²M − MᵀΩ², with free constants.
    """
    X, M, V = split_covariance_blocks(covariances)
    breakpoints = np.linspace(t[0], t[-1], BASELINE_SPLINE_COUNT - 2)
    knots = np.pad(breakpoints, 3, "edge")
    entry_basis = create_symmetric_basis(X.shape[1])
    basis = np.einsum("ti,eab->ietab", BSpline.design_matrix(t, knots, 3).toarray(), entry_basis)

    def integrate_rates(rates: Array) -> Array:
        return np.asarray(cumulative_trapezoid(rates, t, axis=-3, initial=0))

    design = -integrate_rates(np.concatenate([X @ basis, basis @ M + M.mT @ basis], axis=-1))
    design -= design.mean(axis=-3, keepdims=True)
    target = np.concatenate([M - integrate_rates(V), V], axis=-1).ravel()
    coefficients = np.linalg.lstsq(design.reshape(-1, target.size).T, target)[0]
    spline = BSpline(knots, coefficients.reshape(BASELINE_SPLINE_COUNT, -1), 3)
    return np.tensordot(spline(output_times), entry_basis, 1)


def _draw_data_sets(
    record: SyntheticRecord, sample_count: int | None, draw_count: int
) -> list[Array]:
    """Return `draw_count` noisy sets of covariances, or the one exact set."""
    seeds = range(FIRST_SEED, FIRST_SEED + (draw_count if sample_count else 1))
    return [record.draw_covariances(sample_count, seed) for seed in seeds]


def score_record(record: SyntheticRecord, sample_count: int | None, draw_count: int) -> RecordScore:
    """Score `identify` on `draw_count` draws of `record`, with `sample_count` samples a time.

    A `sample_count` of None scores the exact covariances once.
    """
    rows = []
    for covariances in _draw_data_sets(record, sample_count, draw_count):
        start_time = time.process_time()
        with warnings.catch_warnings(action="ignore", category=ek.DoubtfulFitWarning):
            fit = ek.identify(record.times, covariances, sample_count)
        omega2 = fit.omega2(record.scoring_times)
        lower, upper = fit.band(record.scoring_times)
        seconds = time.process_time() - start_time
        half_width = record.compute_error(record.true_omega2 + (upper - lower) / 2)
        coverage = record.compute_coverage(lower, upper)
        rows.append((record.compute_error(omega2), half_width, coverage, bool(fit.doubts), seconds))
    errors, half_widths, coverages, is_doubtful, durations = np.transpose(rows)
    return RecordScore(
        record=record.name,
        samples=sample_count,
        draw_count=len(rows),
        median_error=np.median(errors),
        worst_error=errors.max(),
        half_width=np.median(half_widths),
        coverage=coverages.mean(),
        doubtful_count=int(is_doubtful.sum()),
        milliseconds=1e3 * np.median(durations),
    )


def compare_with_baselines(
    record: SyntheticRecord, sample_count: int | None, draw_count: int
) -> BaselineComparison:
    """Add the baselines' errors to `score_record` for `record`, `sample_count` and `draw_count`."""
    data_sets = _draw_data_sets(record, sample_count, draw_count)

    def compute_median_error(baseline: Callable[[Array, Array, Array], Array]) -> float:
        estimates = [baseline(record.times, data, record.scoring_times) for data in data_sets]
        return float(np.median([record.compute_error(omega2) for omega2 in estimates]))

    return BaselineComparison(
        score=score_record(record, sample_count, draw_count),
        least_squares_error=compute_median_error(estimate_by_least_squares),
        pointwise_error=compute_median_error(estimate_pointwise),
    )


def score_population(records: Sequence[SyntheticRecord]) -> PopulationScore:
    """Score `records` of one kind, cycling through `SAMPLE_COUNTS`, and count those rejected."""
    scores = []
    for record, sample_count in zip(records, cycle(SAMPLE_COUNTS)):
        with suppress(ValueError):
            scores.append(score_record(record, sample_count, DRAWS_PER_RANDOM_RECORD))
    return PopulationScore(
        kind=records[0].name,
        errors=tuple(round(score.median_error, 5) for score in scores),
        coverages=tuple(round(score.coverage, 4) for score in scores),
        doubtful_count=sum(score.doubtful_count > 0 for score in scores),
        rejected_count=len(records) - len(scores),
    )


def measure_fit_seconds(axis_count: int, time_count: int) -> float:
    """Return the CPU seconds for one fit and its band, for `axis_count` and `time_count`."""
    coupling = draw_initial_covariance(axis_count, seed=1)[:axis_count, :axis_count]

    def evaluate_trap(t: float) -> Array:
        modulation = 1 + np.sin(t) / 3
        return np.eye(axis_count) + coupling * modulation

    times = np.linspace(0, 6, time_count)
    record = SyntheticRecord("", evaluate_trap, draw_initial_covariance(axis_count), times)
    return score_record(record, 2_000, 1).milliseconds / 1e3


def main(
    *, out: Path = Path("runs"), draws: NonNegativeInt = 50, records: NonNegativeInt = 60
) -> None:
    """Write OUT/identify.json and print its tables.

    Parameters
    ----------
    out
        The output directory.
    draws
        The number of noisy data sets of the test trap. The other named traps get a fifth as many.
    records
        The number of random traps.
    """
    provenance = get_provenance()
    populations: dict[str, list[SyntheticRecord]] = {"smooth": [], "with a jump": []}
    for record in islice(generate_random_records(FIRST_SEED), records):
        populations[record.name].append(record)
    with limit_blas_threads():
        study = IdentifyStudy(
            test_trap=tuple(
                compare_with_baselines(TEST_TRAP, count, draws) for count in (*SAMPLE_COUNTS, None)
            ),
            other_records=tuple(
                score_record(record, sample_count, ceil(draws / 5))
                for sample_count in (2_000, None)
                for record in OTHER_RECORDS
            ),
            populations=tuple(score_population(group) for group in populations.values() if group),
            seconds_by_size=tuple((*size, measure_fit_seconds(*size)) for size in SIZES),
            scale_cases=measure_cases(2 * draws),
            provenance=provenance,
        )
    write_document(out / "identify.json", study)
    for table in build_tables(study).values():
        print_table(table)


if __name__ == "__main__":
    run_app(create_app("benchmarks.identify_study", __doc__, main))
