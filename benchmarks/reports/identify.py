"""The stored scores of `identify`, and their tables."""

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from ermakov.core.stored_model import StoredModel
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.records import StoredDocument
from ermakov.experiments.sweep.tables import MISSING, Cell, Number, ReportTable


class RecordScore(StoredModel):
    """The accuracy of `identify` on several noisy draws of one record. Errors are relative."""

    record: str
    samples: int | None  # None for exact covariances
    draw_count: Annotated[int, Field(alias="draws")]
    median_error: Annotated[float, Field(alias="error")]
    worst_error: float
    half_width: float  # the median for the band, in the norm of the error
    coverage: float  # the mean fraction of true values inside the band
    doubtful_count: Annotated[int, Field(alias="doubtful")]  # draws that warned
    milliseconds: float  # the median CPU time


class BaselineComparison(StoredModel):
    """A score, and the median errors of the two baselines on the same draws."""

    score: RecordScore
    least_squares_error: Annotated[float, Field(alias="least_squares")]
    pointwise_error: Annotated[float, Field(alias="pointwise")]


class PopulationScore(StoredModel):
    """Random records of one kind, each with its median error and mean coverage over draws."""

    kind: str
    errors: tuple[float, ...]
    coverages: tuple[float, ...]
    doubtful_count: Annotated[int, Field(alias="doubtful")]  # records for which a draw warned
    rejected_count: Annotated[int, Field(alias="refused")]


class ScaleOutcome(StoredModel):
    """What `identify` reported for one record of the scale benchmark."""

    axis_count: Annotated[int, Field(alias="axes")]
    uneven: bool
    jump: bool
    flagged: bool  # it warned or raised, for any reason
    # (reported − true)/s.d. of the factor of v in the message; None if the message has none
    factor_z_score: float | None


class ScaleCase(StoredModel):
    """One error, or none, applied to many random records."""

    name: str
    in_breakdown: bool  # whether the table by kind of record counts it
    correct: bool
    outcomes: tuple[ScaleOutcome, ...]


class IdentifyStudy(StoredDocument):
    """The content of identify.json."""

    test_trap: tuple[BaselineComparison, ...]
    other_records: Annotated[tuple[RecordScore, ...], Field(alias="others")]
    populations: Annotated[tuple[PopulationScore, ...], Field(alias="random")]
    seconds_by_size: tuple[tuple[int, int, float], ...]  # (axes, times, seconds)
    scale_cases: tuple[ScaleCase, ...] = ()
    provenance: Provenance


def _format_percent(fraction: float) -> Number:
    return Number(100 * fraction, ".0f" if fraction >= 0.1 else "#.2g", "%")


def _format_accuracy(score: RecordScore) -> list[Cell]:
    errors = map(_format_percent, (score.median_error, score.worst_error, score.half_width))
    samples = f"{score.samples:,}" if score.samples else "exact"
    return [samples, *errors, Number(score.coverage, ".3f"), str(score.doubtful_count)]


def _format_comparison(comparison: BaselineComparison) -> list[Cell]:
    baseline_errors = comparison.least_squares_error, comparison.pointwise_error
    return [*_format_accuracy(comparison.score), *map(_format_percent, baseline_errors)]


def _format_population(population: PopulationScore) -> list[Cell]:
    counts = len(population.errors), population.rejected_count, population.doubtful_count
    return [
        population.kind,
        *map(str, counts),
        _format_percent(float(np.median(population.errors))),
        Number(float(np.mean(population.coverages)), ".3f"),
        Number(min(population.coverages), ".3f"),
        str(sum(coverage < 0.9 for coverage in population.coverages)),
    ]


def _format_flagged(outcomes: Sequence[ScaleOutcome]) -> str:
    return f"{sum(outcome.flagged for outcome in outcomes)} of {len(outcomes)}"


def build_scale_tables(cases: Sequence[ScaleCase]) -> dict[str, ReportTable]:
    """Tabulate the scale benchmark by case and by kind of record; empty without `cases`."""
    if not cases:
        return {}
    case_rows = []
    for case in cases:
        z_scores = [o.factor_z_score for o in case.outcomes if o.factor_z_score is not None]
        accurate = MISSING if case.correct else str(sum(abs(z) < 2 for z in z_scores))
        case_rows.append([case.name, _format_flagged(case.outcomes), str(len(z_scores)), accurate])
    kinds: dict[str, Callable[[ScaleOutcome], bool]] = {
        "1 axis": lambda outcome: outcome.axis_count == 1,
        "2 or 3 axes": lambda outcome: outcome.axis_count > 1,
        "random times": lambda outcome: outcome.uneven,
        "with a jump": lambda outcome: outcome.jump,
    }
    correct_outcomes: list[ScaleOutcome] = []
    scaled_outcomes: list[ScaleOutcome] = []
    for case in cases:
        if case.in_breakdown:
            (correct_outcomes if case.correct else scaled_outcomes).extend(case.outcomes)
    groups = correct_outcomes, scaled_outcomes
    return {
        "identify-scale": ReportTable(
            "Random records with a wrong scale, and correct ones.",
            ["Case", "Warned or raised", "Factor named", "Within 2 s.d."],
            case_rows,
        ),
        "identify-scale-kinds": ReportTable(
            "The first six cases, by kind of record: how many warned or raised.",
            ["Record", "Correct", "v off by 10%"],
            [
                [kind, *(_format_flagged(list(filter(matches, group))) for group in groups)]
                for kind, matches in kinds.items()
            ],
        ),
    }


def build_tables(study: IdentifyStudy) -> dict[str, ReportTable]:
    """Return the tables of `study`, by their names in docs/identify.md."""
    population_header = ["Kind", "Fitted", "Rejected", "Warned", "Median error", "Band covers"]
    accuracy_header = ["Samples", "Median error", "Worst", "Half-width", "Band covers", "Warned"]
    return build_scale_tables(study.scale_cases) | {
        "identify-test-trap": ReportTable(
            f"The test trap at 121 times, {study.test_trap[0].score.draw_count} draws each.",
            [*accuracy_header, "Least squares", "Pointwise"],
            [_format_comparison(comparison) for comparison in study.test_trap],
        ),
        "identify-others": ReportTable(
            f"Other records, {study.other_records[0].draw_count} draws each.",
            ["Record", *accuracy_header, "ms"],
            [
                [score.record, *_format_accuracy(score), Number(score.milliseconds, ",.0f")]
                for score in study.other_records
            ],
        ),
        "identify-random": ReportTable(
            "Random records, at 200, 2,000 or 20,000 samples.",
            [*population_header, "Least", "< 0.9"],
            [_format_population(population) for population in study.populations],
        ),
        "identify-size": ReportTable(
            f"One fit and its band at 2,000 samples, on one core ({study.provenance.summary}).",
            ["Axes", "Times", "Seconds"],
            [[str(N), f"{times:,}", Number(s, ".2f")] for N, times, s in study.seconds_by_size],
        ),
    }
