"""The stored timings of `solve` and its baselines, and their tables."""

from typing import Annotated

from pydantic import Field

from ermakov.core.stored_model import StoredModel
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.records import StoredDocument
from ermakov.experiments.sweep.tables import Cell, Number, ReportTable, create_ratio_cell

# The text that a table shows for a stored label. Other labels are shown as they are stored.
DISPLAY_LABELS = {
    "ermakov, with its scan": "ermakov, with pulse detection",
    "ermakov, without stating it": "ermakov, excluding construction",
    "a stated problem": "constructed problem",
    "all": "including construction",
    "two humps, 64² points at 7 times": "two peaks, 64² points at 7 times",
    "the line": "one dimension",
    "the same as a 1 × 1 matrix": "as a 1 × 1 matrix",
}


class SolverTiming(StoredModel):
    """The best time and the relative L2 error of one solver on one problem."""

    solver_name: Annotated[str, Field(alias="who")]
    settings: str
    seconds: float
    error: float


class SolverComparison(StoredModel):
    """The timings of several solvers on one problem, at equal error."""

    name: str
    target_error: Annotated[float, Field(alias="error")]
    entries: tuple[SolverTiming, ...]  # `ek.solve` for each form of input, then the baselines


class SizeTiming(StoredModel):
    """The best time and the peak allocation of a solve in which `quantity` has the value `size`."""

    quantity: Annotated[str, Field(alias="what")]
    size: int
    seconds: float
    megabytes: float


class SolverSpeed(StoredDocument):
    """The result of `benchmarks.solver_speed`."""

    comparisons: Annotated[tuple[SolverComparison, ...], Field(alias="races")]
    sizes: tuple[SizeTiming, ...]
    commands: tuple[tuple[str, float], ...]  # (arguments, seconds)
    provenance: Provenance


class CoupledSpeed(StoredDocument):
    """The result of `benchmarks.coupled_speed`."""

    comparisons: Annotated[tuple[SolverComparison, ...], Field(alias="races")]
    provenance: Provenance


class FrameGain(StoredDocument):
    """The result of `benchmarks.frame_gain`.

    The entries of a comparison form pairs, in which the second solver works in the lab.
    """

    comparisons: Annotated[tuple[SolverComparison, ...], Field(alias="races")]
    provenance: Provenance


def build_solver_tables(result: SolverSpeed) -> dict[str, ReportTable]:
    """Return the tables of the baselines, the scaling and the commands in `result`, by name."""
    size_rows: list[list[Cell]] = [
        [
            timing.quantity,
            Number(timing.size, ",.0f"),
            Number(1e3 * timing.seconds, ",.1f"),
            Number(timing.megabytes, ",.0f"),
        ]
        for timing in sorted(result.sizes, key=lambda timing: timing.quantity)
    ]
    caption = "Problem construction, solution and evaluation on 201 × 41 points"
    return {
        "solver-peers": _build_comparison_table(caption, result),
        "solver-sizes": ReportTable(
            "Time and peak allocated memory of the same operations, by problem size.",
            ["Varied quantity", "Size", "Time (ms)", "Memory (MB)"],
            size_rows,
        ),
        "solver-commands": ReportTable(
            "Wall time of complete commands, including their tables and figure.",
            ["Arguments of ermakov", "Time (s)"],
            [[arguments, Number(seconds, ".2f")] for arguments, seconds in result.commands],
        ),
    }


def build_coupled_tables(result: CoupledSpeed) -> dict[str, ReportTable]:
    """Return the table of the baselines in `result`, by name."""
    return {"coupled-peers": _build_comparison_table("Matrix problems on one core", result)}


def build_frame_gain_table(result: FrameGain) -> ReportTable:
    """Return a table with one row for each quartic coefficient and solver in `result`."""
    rows: list[list[Cell]] = []
    for comparison in result.comparisons:
        for index, entry in enumerate(comparison.entries):
            ratio = entry.seconds / comparison.entries[index - 1].seconds
            row = ["" if index else comparison.name, *_format_entry(entry, ",.1f")]
            rows.append([*row, create_ratio_cell(ratio) if index % 2 else ""])
    return ReportTable(
        f"A 100-fold expansion with a target error of 1e-6 ({result.provenance.summary}).",
        ["λ", "Solver", "Settings", "Error", "Time (ms)", "Time ratio to previous row"],
        rows,
    )


def _build_comparison_table(caption: str, result: SolverSpeed | CoupledSpeed) -> ReportTable:
    """Return a table that divides each baseline's time by each of the times of `ek.solve`."""
    ratio_columns = [
        f"Speedup ({_get_display_label(entry.settings)})"
        for entry in result.comparisons[0].entries
        if entry.solver_name.startswith("ermakov")
    ]
    rows: list[list[Cell]] = []
    for comparison in result.comparisons:
        title = (
            f"{_get_display_label(comparison.name)}, to {Number(comparison.target_error, '.0e')}"
        )
        package_entries = comparison.entries[: len(ratio_columns)]
        for index, entry in enumerate(comparison.entries):
            row = ["" if index else title, *_format_entry(entry, ",.2f")]
            is_baseline = index >= len(package_entries)
            for other in package_entries:
                row.append(create_ratio_cell(entry.seconds / other.seconds) if is_baseline else "")
            rows.append(row)
    columns = ["Task", "Solver", "Settings", "Error", "Time (ms)", *ratio_columns]
    return ReportTable(f"{caption} ({result.provenance.summary}).", columns, rows)


def _format_entry(entry: SolverTiming, time_format: str) -> list[Cell]:
    labels = map(_get_display_label, (entry.solver_name, entry.settings))
    return [*labels, Number(entry.error, ".0e"), Number(1e3 * entry.seconds, time_format)]


def _get_display_label(stored_label: str) -> str:
    return DISPLAY_LABELS.get(stored_label, stored_label)
