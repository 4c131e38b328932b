"""Stored results and tables of the study of the spline estimator."""

from collections.abc import Sequence
from statistics import median

from ermakov.core.stored_model import StoredModel
from ermakov.experiments.project2.wells import NoiseLevel
from ermakov.experiments.sweep.labels import get_label
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.records import StoredDocument
from ermakov.experiments.sweep.settings import Name
from ermakov.experiments.sweep.tables import Number, ReportTable, create_ratio_cell

RATIO_TARGET = 1.5  # the largest acceptable ratio of the error to the one in hindsight
COVERAGE_TARGET = 0.9  # the smallest acceptable coverage of the 95% band


class WellScore(StoredModel):
    """The spline estimator on many draws of one well."""

    well: Name
    noise: NoiseLevel
    draws: int
    error: float  # the median
    worst_error: float
    hindsight_error: float  # the median under the difference penalty that makes it smallest
    coverage: float
    doubtful: int  # draws that warned
    milliseconds: float  # the median


class SplineStudy(StoredDocument):
    """The result of `benchmarks.spline_study`."""

    benchmark: tuple[WellScore, ...]
    random: tuple[WellScore, ...]
    seconds_by_size: tuple[tuple[int, int, float], ...]  # (points, states, seconds)
    provenance: Provenance


def _get_error_ratio(score: WellScore) -> float:
    return score.error / score.hindsight_error


def _build_score_table(caption: str, scores: Sequence[WellScore]) -> ReportTable:
    return ReportTable(
        caption,
        ["Potential", "Noise", "Median error", "Over hindsight", "Band covers", "Warned", "ms"],
        [
            [
                get_label(score.well),
                score.noise,
                Number(score.error, ".4f"),
                create_ratio_cell(_get_error_ratio(score)),
                Number(score.coverage, ".3f"),
                Number(score.doubtful, ".0f"),
                Number(score.milliseconds, ".0f"),
            ]
            for score in scores
        ],
    )


def build_spline_tables(study: SplineStudy) -> dict[str, ReportTable]:
    """Return the tables of `study`, by the names under which the docs quote them."""
    scores_by_kind: dict[str, list[WellScore]] = {}
    for score in study.random:
        scores_by_kind.setdefault(score.well.rpartition("-")[0], []).append(score)
    scores_by_kind["all"] = list(study.random)
    largest_ratios = sorted(study.random, key=_get_error_ratio)[::-1][:5]
    lowest_coverages = sorted(study.random, key=lambda score: score.coverage)[:3]
    return {
        "spline-benchmark": _build_score_table(
            f"The spline estimator, {study.benchmark[0].draws} draws each, on one core "
            f"({study.provenance.summary}).",
            study.benchmark,
        ),
        "spline-random": ReportTable(
            f"Random wells at 1% noise, {study.random[0].draws} draws each. The ratio is that of "
            "the median error to the one under the best penalty in hindsight.",
            [
                "Kind",
                "Wells",
                "Median ratio",
                "Largest",
                f"Above {RATIO_TARGET}",
                "Least coverage",
                f"Below {COVERAGE_TARGET}",
                "Draws that warned",
            ],
            [
                [
                    kind,
                    Number(len(scores), ".0f"),
                    create_ratio_cell(median(map(_get_error_ratio, scores))),
                    create_ratio_cell(max(map(_get_error_ratio, scores))),
                    Number(sum(_get_error_ratio(score) > RATIO_TARGET for score in scores), ".0f"),
                    Number(min(score.coverage for score in scores), ".3f"),
                    Number(sum(score.coverage < COVERAGE_TARGET for score in scores), ".0f"),
                    Number(sum(score.doubtful for score in scores), ".0f"),
                ]
                for kind, scores in scores_by_kind.items()
            ],
        ),
        "spline-worst": _build_score_table(
            "The five largest ratios and the three lowest coverages.",
            largest_ratios + lowest_coverages,
        ),
        "spline-size": ReportTable(
            "One fit of a harmonic well on one core, with the noise estimated.",
            ["Points", "States", "Seconds"],
            [
                [Number(points, ",.0f"), Number(states, ".0f"), Number(seconds, ".2f")]
                for points, states, seconds in study.seconds_by_size
            ],
        ),
    }
