"""Tables of results, and their rendering as Markdown, CSV, LaTeX and terminal output."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isnan, nan
from statistics import fmean, stdev
from typing import NamedTuple, Self

import rich.table
from rich import box
from rich.console import Console

MISSING = "–"  # the text of a cell without a value
SMOKE_TEST_NOTE = "These numbers are only a smoke test: training is too short to compare variants."
REDIRECTED_OUTPUT_WIDTH = 160  # in characters; a file or a pipe has no width of its own

_LATEX_MATH_SYMBOLS = {
    "±": r"\pm", "×": r"\times", "−": "-", "≤": r"\le", "≥": r"\ge", "<": "<", ">": ">", "|": "|",
    "⟨": r"\langle", "⟩": r"\rangle", "′": "'", "²": "^2", "³": "^3", "½": r"\frac{1}{2}",
    "γ": r"\gamma", "θ": r"\theta", "λ": r"\lambda", "ξ": r"\xi", "ρ": r"\rho", "τ": r"\tau",
    "→": r"\to", "ω": r"\omega", "\\": r"\backslash", "~": r"\sim",
}  # fmt: skip
_LATEX_ESCAPES = str.maketrans(
    {symbol: f"${command}$" for symbol, command in _LATEX_MATH_SYMBOLS.items()}
    | {symbol: "\\" + symbol for symbol in "&%$#_{}"}
    | {"^": r"\^{}", MISSING: "--", "ö": r"\"o"}
)


@dataclass(frozen=True)
class Number:
    """A cell that shows `value` formatted by `format_spec`, then `unit`. NaN is missing.

    A confidence `interval` follows in brackets, unless it is None or NaN.

    Examples
    --------
    >>> print(Number(0.00123), Number(2.5, ".1f", " s"))
    1.23e-3 2.5 s
    >>> print(create_ratio_cell(2.08).with_interval(1.08, 3.92))
    2.08× [1.08, 3.92]
    """

    value: float
    format_spec: str = ".2e"
    unit: str = ""
    interval: tuple[float, float] | None = None

    def with_interval(self, low: float, high: float) -> Self:
        """Return a copy with the confidence interval from `low` to `high`."""
        return replace(self, interval=(low, high))

    def __str__(self) -> str:
        if isnan(self.value):
            return MISSING
        text = self._format_value(self.value) + self.unit
        if self.interval is None or isnan(self.interval[0]):
            return text
        low, high = map(self._format_value, self.interval)
        return f"{text} [{low}, {high}]"

    def _format_value(self, value: float) -> str:
        # Drop the plus sign and the leading zeros of an exponent.
        return re.sub(r"e\+?(-?)0*(?=\d)", r"e\1", format(value, self.format_spec))


def create_ratio_cell(ratio: float) -> Number:
    """Return a cell that shows `ratio` as a factor, with fewer decimals the larger it is."""
    if ratio >= 100:
        return Number(ratio, ",.0f", "×")
    return Number(ratio, ".1f" if ratio >= 3 else ".2f", "×")


def format_seeds(seeds: Iterable[int]) -> str:
    """Return `seeds` as a list for a caption, or as a range if more than three are consecutive.

    Examples
    --------
    >>> format_seeds([2, 0, 1]), format_seeds(range(10)), format_seeds([0, 1, 2, 5])
    ('0, 1, 2', '0 to 9', '0, 1, 2, 5')
    """
    ordered = sorted(set(seeds))
    if len(ordered) > 3 and ordered[-1] - ordered[0] + 1 == len(ordered):
        return f"{ordered[0]} to {ordered[-1]}"
    return ", ".join(map(str, ordered))


@dataclass(frozen=True)
class SeedErrors:
    """A cell with one error for each seed.

    Attributes
    ----------
    by_seed : dict
        The errors. A diverged run is included, with the error of its best finite weights.
    diverged_count : int
        The number of those runs that diverged.
    """

    by_seed: dict[int, float]
    diverged_count: int = 0

    @property
    def mean(self) -> float:
        """The mean over seeds, or NaN if there is none."""
        return fmean(self.by_seed.values()) if self.by_seed else nan

    @property
    def std(self) -> float:
        """The sample standard deviation, or NaN for fewer than two seeds."""
        return stdev(self.by_seed.values()) if len(self.by_seed) > 1 else nan

    def __str__(self) -> str:
        deviation = "" if isnan(self.std) else f" ± {Number(self.std, '.1e')}"
        divergence = f" ({self.diverged_count} diverged)" if self.diverged_count else ""
        return f"{Number(self.mean)}{deviation}{divergence}"


type Cell = str | Number | SeedErrors


@dataclass(frozen=True)
class ReportTable:
    """A `caption`, the column names in `header`, and `rows` with one cell for each column."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def with_note(self, note: str) -> Self:
        """Return a copy with `note` appended to the caption."""
        return replace(self, caption=f"{self.caption} {note}")


class QuotedNumber(NamedTuple):
    """A number that running text quotes, under the name `key` in Markdown and in LaTeX."""

    key: str
    meaning: str  # a description of the quantity
    ours: Number  # the value from this replication
    paper: Number | str = MISSING  # the published value


class StudyReport(NamedTuple):
    """What a study contributes to the tables of a run directory.

    Attributes
    ----------
    tables : mapping
        The tables, by file name without a suffix.
    is_quick : bool
        Whether any result comes from a run with ``--quick``.
    quoted_numbers : sequence of QuotedNumber
        The numbers that the README and the manual can quote.
    benchmark_numbers : sequence of QuotedNumber
        Likewise, but absent from the table of numbers, which must not depend on the benchmarks.
    """

    tables: Mapping[str, ReportTable]
    is_quick: bool = False
    quoted_numbers: Sequence[QuotedNumber] = ()
    benchmark_numbers: Sequence[QuotedNumber] = ()


def print_table(table: ReportTable) -> None:
    """Print `table` to standard output."""
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = REDIRECTED_OUTPUT_WIDTH
    rich_table = rich.table.Table(box=box.SIMPLE_HEAD)
    for column_name in table.header:
        rich_table.add_column(column_name, overflow="fold")
    for row in table.rows:
        rich_table.add_row(*map(str, row))
    console.print(table.caption, rich_table)


def format_markdown(table: ReportTable) -> str:
    """Return the caption of `table` as a paragraph, followed by a Markdown pipe table."""
    lines = [table.caption, ""]
    for row in (table.header, ["---"] * len(table.header), *table.rows):
        cells = " | ".join(str(cell).replace("|", r"\|") for cell in row)
        lines.append(f"| {cells} |")
    return "\n".join(lines) + "\n"


def format_csv(table: ReportTable) -> str:
    """Return `table` as CSV, with seven significant digits.

    A `SeedErrors` takes four columns, and an interval two.
    """
    rows = []
    for row in table.rows:
        fields: dict[str, str | int] = {}
        for column_name, cell in zip(table.header, row, strict=True):
            fields |= _format_csv_fields(column_name, cell)
        rows.append(fields)
    column_names = dict.fromkeys(name for fields in rows for name in fields) or table.header
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(column_names), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue()


def _format_csv_fields(column_name: str, cell: Cell) -> dict[str, str | int]:
    if isinstance(cell, SeedErrors):
        return {
            f"{column_name} mean": _format_csv_number(cell.mean),
            f"{column_name} sd": _format_csv_number(cell.std),
            f"{column_name} seeds": len(cell.by_seed),
            f"{column_name} diverged": cell.diverged_count,
        }
    if isinstance(cell, Number):
        ends = zip((f"{column_name} low", f"{column_name} high"), cell.interval or (), strict=False)
        values = {column_name: cell.value, **dict(ends)}
        return {name: _format_csv_number(value) for name, value in values.items()}
    # The apostrophe keeps a spreadsheet from evaluating the text as a formula.
    return {column_name: f"'{cell}" if cell.startswith(tuple("=+-@")) else cell}


def _format_csv_number(value: float) -> str:
    return "" if isnan(value) else f"{value:.7g}"


def escape_latex(text: str) -> str:
    """Return `text` as LaTeX source, with symbols and powers of ten in math mode."""
    escaped = text.translate(_LATEX_ESCAPES)
    return re.sub(r"\b(\d(?:\.\d+)?)e(-?\d+)\b", r"$\1\\times10^{\2}$", escaped)


def format_latex(table: ReportTable) -> str:
    """Return `table` as a LaTeX float, which needs the booktabs and adjustbox packages."""

    def format_row(cells: Sequence[Cell]) -> str:
        return " & ".join(escape_latex(str(cell)) for cell in cells) + r" \\"

    caption = re.sub(r"^Table \d+\. ", "", table.caption)  # LaTeX numbers its own tables
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape_latex(caption)}}}",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        r"\toprule",
        format_row(table.header),
        r"\midrule",
        *map(format_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
