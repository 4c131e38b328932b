"""The stored time and memory use of every feature through each interface, and their table."""

from typing import Annotated

from pydantic import Field

from ermakov.core.stored_model import StoredModel
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.records import StoredDocument
from ermakov.experiments.sweep.tables import Cell, Number, ReportTable


class ResourceUsage(StoredModel):
    """The wall time and the peak resident memory of one workload."""

    seconds: float
    megabytes: float


class Timing(StoredModel):
    """The costs of one feature through one interface."""

    feature: str
    interface: Annotated[str, Field(alias="way")]  # "import", "command" or "script"
    size: str  # empty if the feature has no size parameter
    costs: tuple[ResourceUsage, ...]  # at `size` and, unless that is empty, at ten times `size`


class FeatureTimings(StoredDocument):
    """The result of `benchmarks.feature_timings`."""

    timings: tuple[Timing, ...]
    provenance: Provenance


def build_table(result: FeatureTimings) -> ReportTable:
    """Return a table with one row for each feature and interface in `result`."""
    columns = ["Feature", "Interface", "Typical size", "Time (s)", "Memory (MB)"]
    columns += ["Time at 10× (s)", "Memory at 10× (MB)"]
    rows = []
    for timing in result.timings:
        row: list[Cell] = [timing.feature, timing.interface, timing.size]
        for cost in timing.costs:
            time_format = ".3f" if cost.seconds < 1 else ".1f"
            row += [Number(cost.seconds, time_format), Number(cost.megabytes, ",.0f")]
        row += [""] * (len(columns) - len(row))
        rows.append(row)
    caption = f"Time and memory of each feature on one core ({result.provenance.summary})."
    return ReportTable(caption, columns, rows)
