"""Matching of requested columns, and of the independent variable, against a table's header."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from ermakov.core.errors import InputError
from ermakov.core.validation import require_known
from ermakov.io.tables.cells import UNDECODED_CHARACTER, Row, count_numbers, parse_decimal_point

# The column names of each independent variable, with or without a unit. They exclude T, which is
# as often a temperature, and x_0, which may name a state.
VARIABLE_PATTERNS = {
    "t": re.compile(r"(t|(?i:time))([\W_].*)?"),
    "x": re.compile(r"(x|position)([\W_](?!\d+$|dens|prob).*)?", re.IGNORECASE),
}
HEAD_ROW_COUNT = 300  # rows that are searched for the header; far more than any preamble has


@dataclass(frozen=True)
class ColumnSelection:
    """The columns that a caller needs from a table.

    Attributes
    ----------
    variable
        The independent variable, "t" or "x", which is always read.
    names
        The other columns to read. If it is empty, all columns are read.
    option
        How the user passes `names`, for error messages.
    is_variable
        A test of a column name that replaces `VARIABLE_PATTERNS[variable]`.
    """

    variable: str = "t"
    names: Sequence[str] = ()
    option: str = "--columns (in Python, columns=[...])"
    is_variable: Callable[[str], bool] | None = None

    @property
    def hint(self) -> str:
        """The advice on skipping a column, which is empty if columns are already selected."""
        return "" if self.names else f"skip its column by naming those to read with {self.option}"

    def find_variable_columns(self, header: Sequence[str]) -> list[int]:
        """Return the indices in `header` that name the variable; `x (um)` outranks `x_err`."""
        is_variable = self.is_variable or VARIABLE_PATTERNS[self.variable].fullmatch
        matches = [column for column, name in enumerate(header) if is_variable(name)]
        symbol = re.compile(rf"{self.variable}\b", re.IGNORECASE)
        return [column for column in matches if symbol.match(header[column])] or matches

    def find_ignored_columns(self, header: Sequence[str]) -> set[int] | None:
        """Return the indices in `header` not to read, or None if it lacks a requested name."""
        requested_columns = [find_columns(name, header) for name in self.names]
        if not (requested_columns and all(requested_columns)):
            return None
        named_columns = [column for column, name in enumerate(header) if name]
        variable_columns = self.find_variable_columns(header) or named_columns[:1]
        return set(named_columns).difference(variable_columns, *requested_columns)

    def clear_ignored_columns(self, rows: list[Row]) -> list[Row]:
        """Return `rows` with the ignored cells emptied, so that column numbers do not change."""
        head = rows[:HEAD_ROW_COUNT]
        candidates = [row for row in head if self.find_ignored_columns(row.cells) is not None]
        # A title above the header may contain a column name, and so may a note beside numbers. So
        # select the last candidate with fewer than two numbers, or else the last candidate.
        header = max(
            reversed(candidates),
            key=lambda row: count_numbers(row, parse_decimal_point) < 2,
            default=None,
        )
        if not (header and (ignored := self.find_ignored_columns(header.cells))):
            return rows
        header_index = rows.index(header)
        cleared_rows = rows[:header_index]
        for row in rows[header_index:]:
            cells = ["" if column in ignored else cell for column, cell in enumerate(row.cells)]
            if any(cells):
                cleared_rows.append(Row(row.number, cells, row.is_comment))
        return cleared_rows

    def validate_spelling(self, rows: list[Row]) -> None:
        """Raise `InputError` if a requested name is not in `rows` and a similar one is."""
        # A label has a letter other than the e of an exponent. The header has the most labels.
        labels = [[cell for cell in row.cells if re.search(r"[^\W\d_eE]", cell)] for row in rows]
        header = max(labels, key=len, default=[])
        for name in self.names:
            is_absent = not any(find_columns(name, row.cells) for row in rows)
            if is_absent and len(header) > 1 and get_close_matches(name, header):
                require_known("column", name, header)


def find_columns(name: str, header: Sequence[str]) -> list[int]:
    """Return the indices in `header` that equal `name`, ignoring case."""
    return [column for column, cell in enumerate(header) if cell and _is_same_name(name, cell)]


def find_column(name: str, header: Sequence[str]) -> int:
    """Return the one index in `header` that equals `name`, or raise `InputError`."""
    if not header:
        raise InputError(f"there is no header in which to find the column {name!r}; add one")
    # A case-sensitive match takes precedence, since a header may have both t and T.
    matches = [column for column, cell in enumerate(header) if cell == name]
    matches = matches or find_columns(name, header)
    if not matches:
        require_known("column", name, header)
    if len(matches) > 1:
        raise InputError(f"{len(matches)} columns are named {name!r}; rename all but one")
    return matches[0]


def _is_same_name(name: str, cell: str) -> bool:
    """Compare without case. An undecoded byte in `cell` matches any non-ASCII character."""
    if UNDECODED_CHARACTER not in cell:
        return name.casefold() == cell.casefold()
    pattern = re.escape(cell).replace(UNDECODED_CHARACTER, r"[^\x00-\x7f]")
    return re.fullmatch(pattern, name, re.IGNORECASE | re.ASCII) is not None
