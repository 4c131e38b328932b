"""Stored results and tables of the robustness study of invert."""

from ermakov.core.stored_model import StoredModel
from ermakov.experiments.sweep.labels import get_label
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.records import StoredDocument
from ermakov.experiments.sweep.tables import Number, ReportTable


class DrawSummary(StoredModel):
    """The outcome of `invert` on a group of valid random draws."""

    group: str
    draw_count: int
    rejected_seeds: tuple[int, ...]
    high_chi2_seeds: tuple[int, ...]
    warned_seeds: tuple[int, ...]
    max_chi2: float  # reduced
    median_error: float  # of V: r.m.s., weighted by the mean true density, in mean level spacings
    mean_coverage: float
    median_cpu_seconds: float
    max_cpu_seconds: float


class WrongInputSummary(StoredModel):
    """The outcome of `invert` on draws with one kind of wrong x."""

    name: str
    draw_count: int
    rejected_count: int
    warned_count: int
    median_cpu_seconds: float
    max_cpu_seconds: float


class RobustnessStudy(StoredDocument):
    """The result of `benchmarks.invert_robustness`."""

    first_seed: int
    chi2_limit: float
    valid: tuple[DrawSummary, ...]
    wrong_x: tuple[WrongInputSummary, ...]
    provenance: Provenance


def build_robustness_tables(study: RobustnessStudy) -> dict[str, ReportTable]:
    """Tabulate the outcomes of `invert` on valid draws and on draws with a wrong x.

    Parameters
    ----------
    study
        The result of `benchmarks.invert_robustness`.

    Returns
    -------
    dict
        The tables, by the names under which the docs quote them.
    """
    time_columns = ["Median seconds", "Most seconds"]
    valid = ReportTable(
        f"Random draws at 1% noise, from seed {study.first_seed:,}. The error is in mean level "
        f"spacings, and the times are processor times ({study.provenance.summary}).",
        [
            "Kind",
            "Draws",
            "Rejected",
            f"χ² above {study.chi2_limit:g}",
            "Warned",
            "Largest χ²",
            "Median error",
            "Band covers",
            *time_columns,
        ],
        [
            [
                get_label(summary.group),
                Number(summary.draw_count, ",.0f"),
                Number(len(summary.rejected_seeds), ".0f"),
                Number(len(summary.high_chi2_seeds), ".0f"),
                Number(len(summary.warned_seeds), ".0f"),
                Number(summary.max_chi2, ".2f"),
                Number(summary.median_error, ".4f"),
                Number(summary.mean_coverage, ".3f"),
                Number(summary.median_cpu_seconds, ".2f"),
                Number(summary.max_cpu_seconds, ".1f"),
            ]
            for summary in study.valid
        ],
    )
    wrong_x = ReportTable(
        "Draws of three or more states with a wrong x.",
        ["Given as x", "Draws", "Rejected", "Warned", *time_columns],
        [
            [
                summary.name,
                Number(summary.draw_count, ".0f"),
                Number(summary.rejected_count, ".0f"),
                Number(summary.warned_count, ".0f"),
                Number(summary.median_cpu_seconds, ".3f"),
                Number(summary.max_cpu_seconds, ".2f"),
            ]
            for summary in study.wrong_x
        ],
    )
    return {"invert-robustness": valid, "invert-wrong-x": wrong_x}
