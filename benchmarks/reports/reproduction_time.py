"""The stored wall times of make run and make paper, and their table."""

from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.records import StoredDocument
from ermakov.experiments.sweep.tables import Number, QuotedNumber, ReportTable


class ReproductionTime(StoredDocument):
    """The result of `benchmarks.reproduction_time`."""

    seconds: dict[str, float]  # by make's target
    provenance: Provenance


def list_quoted_numbers(result: ReproductionTime) -> list[QuotedNumber]:
    """Return the wall time of each target in `result`, in minutes."""
    return [
        QuotedNumber(
            f"make-{target}.minutes", f"minutes of make {target}", Number(time / 60, ".1f")
        )
        for target, time in result.seconds.items()
    ]


def build_table(result: ReproductionTime) -> ReportTable:
    """Return a table with one row for each target in `result`."""
    provenance = result.provenance
    return ReportTable(
        f"Wall time on {provenance.hardware['cores']} cores ({provenance.summary}).",
        ["Command", "Time (s)"],
        [[f"make {target}", Number(time, ",.0f")] for target, time in result.seconds.items()],
    )
