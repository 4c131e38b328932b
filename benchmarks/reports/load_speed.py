"""The stored timings of `load` and `solve`, and their table."""

from ermakov.core.stored_model import StoredModel
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.records import StoredDocument
from ermakov.experiments.sweep.tables import Number, ReportTable, create_ratio_cell


class LoadTiming(StoredModel):
    """The seconds to solve one problem and to load its solution, and the size of the file."""

    name: str
    method: str
    solve_seconds: float
    load_seconds: float
    megabytes: float


class LoadSpeed(StoredDocument):
    """The result of `benchmarks.load_speed`."""

    timings: tuple[LoadTiming, ...]
    provenance: Provenance


def build_table(result: LoadSpeed) -> ReportTable:
    """Return a table with one row for each problem in `result`."""
    return ReportTable(
        f"Solving and loading on one core ({result.provenance.summary}).",
        ["Problem", "Method", "Solve (ms)", "Load (ms)", "Solve / load", "File size (MB)"],
        [
            [
                timing.name,
                timing.method,
                Number(1e3 * timing.solve_seconds, ",.0f"),
                Number(1e3 * timing.load_seconds, ",.1f"),
                create_ratio_cell(timing.solve_seconds / timing.load_seconds),
                Number(timing.megabytes, ",.2f"),
            ]
            for timing in result.timings
        ],
    )
