"""The numeric value of a table cell, which is the same in a text file and in a workbook.

A table has one decimal mark, the point or the comma. The other one is the *group mark*, which may
separate thousands. The decimal mark that parses the most rows is selected. A cell such as "3,500"
is an error if the rest of the table does not determine its value.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple, NoReturn, Protocol

import numpy as np

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError

# A spreadsheet's error value, such as #N/A, #DIV/0! or the German #NV. It is data, not a comment.
ERROR_VALUE = re.compile(
    r"#(N/[ABD]|NV(?=[,;\t|]|$)|Н/Д|GETTING_DATA|[^\sa-z#,;|]{2,}[!?]|#*(?=[,;\t]))"
)
COMMENT_PREFIX = re.compile(rf"\s*(%+|(?!{ERROR_VALUE.pattern})#+)")
TRAILING_COMMENT = re.compile(r"\s#(\s.*)?$")
MISSING_VALUE = re.compile(r"[-+]?(nan|inf)|n/?a|null|#.+", re.IGNORECASE)
UNEVALUATED_FORMULA = "#FORMULA!"  # the text of a workbook formula that has no stored result
UNDECODED_CHARACTER = "\ufffd"  # what decoding substitutes for an invalid byte
GROUP_SEPARATORS = "'’ \u00a0\u202f"  # thousands separators that are never a decimal mark
# "3,500" is 3500 if the comma groups thousands, and otherwise 3.5. If the grouped value exceeds the
# adjacent rows' values by more than √1000, the decimal value is closer to them in ratio.
MAX_GROUPED_RATIO = 1000**0.5
# One neighbor is weaker evidence than two, so the decimal value must be within a factor of 5.
MAX_GROUPED_RATIO_AT_EDGE = 200

type NumberParser = Callable[[str], float | None]  # None if the text is not a number


class NumericCell(str):
    """The text of a workbook cell that is stored as a number, and so has no decimal mark."""

    __slots__ = ()


class Row(NamedTuple):
    """A non-empty row, with the 1-based `number` that an editor or a spreadsheet shows."""

    number: int
    cells: list[str]
    is_comment: bool = False

    def get_cell(self, column: int) -> str:
        """Return the text in the 0-based `column`, which is empty past the end of the row."""
        return self.cells[column] if column < len(self.cells) else ""

    def get_filled_columns(self) -> tuple[int, ...]:
        """Return the 0-based indices of the non-empty cells."""
        return tuple([column for column, cell in enumerate(self.cells) if cell])


class CellSource(Protocol):
    """A text file or a worksheet. Row numbers are 1-based, and `stop_row` is exclusive."""

    def get_head(self, row_count: int) -> list[Row]:
        """Return up to `row_count` non-empty rows from the top."""

    def get_rows(self, first_row: int = 1, stop_row: int | None = None) -> list[Row]:
        """Return the non-empty rows from `first_row` to `stop_row`, or to the end for None."""

    def find_rows(self, keys: tuple[str, ...]) -> list[Row]:
        """Return the rows whose first non-empty cell starts with one of `keys`."""

    def parse_block(
        self, first_row: int, stop_row: int | None, parser: NumberParser, columns: list[int] | None
    ) -> tuple[Array, Array] | None:
        """Parse a range of plain numbers quickly, or return None if it needs `parse_rows`.

        Parameters
        ----------
        first_row, stop_row
            As for `get_rows`.
        parser
            The parser for the table's decimal mark.
        columns
            The 0-based columns to parse, or None for all.

        Returns
        -------
        values : ndarray, shape (rows, columns)
        row_numbers : ndarray, shape (rows,)
        """


def _build_parser(decimal_mark: str, group_mark: str) -> NumberParser:
    """Build a parser that also accepts a Unicode minus and a Fortran exponent, as in 1.0D-03."""
    integer = rf"[1-9]\d{{0,2}}(?:[{group_mark}{GROUP_SEPARATORS}]\d{{3}})+|\d+"
    mantissa = rf"(?:{integer})(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+"
    pattern = re.compile(rf"[-+−]?(?:{mantissa})(?:[eEdD][-+−]?\d+)?")
    translation = str.maketrans(decimal_mark + "−dD", ".-ee", group_mark + GROUP_SEPARATORS)

    def parse_number(cell: str) -> float | None:
        if type(cell) is NumericCell:
            return float(cell)
        return float(cell.translate(translation)) if pattern.fullmatch(cell) else None

    return parse_number


parse_decimal_point = _build_parser(".", group_mark=",")
parse_decimal_comma = _build_parser(",", group_mark=".")
PARSERS = (parse_decimal_point, parse_decimal_comma)


def get_other_parser(parser: NumberParser) -> NumberParser:
    """Return the parser for the decimal mark that `parser` does not use."""
    return parse_decimal_comma if parser is parse_decimal_point else parse_decimal_point


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number with either decimal mark."""
    return parse_decimal_point(cell) is not None or parse_decimal_comma(cell) is not None


def is_numeric_row(row: Row, parser: NumberParser) -> bool:
    """Return whether `row` has two or more non-empty cells, all of them numbers to `parser`."""
    cells = [cell for cell in row.cells if cell]
    return not row.is_comment and len(cells) > 1 and None not in map(parser, cells)


def count_numbers(row: Row, parser: NumberParser) -> int:
    """Return how many cells of `row` are numbers to `parser`."""
    return sum(parser(cell) is not None for cell in row.cells)


def infer_parser(rows: Iterable[Row]) -> NumberParser | None:
    """Return the parser that accepts more cells of `rows`, or None if both accept as many."""
    count_difference = sum(
        count_numbers(row, parse_decimal_point) - count_numbers(row, parse_decimal_comma)
        for row in rows
    )
    if count_difference == 0:
        return None
    return parse_decimal_point if count_difference > 0 else parse_decimal_comma


def select_parser(rows: list[Row], default: NumberParser, ambiguous_marks: str) -> NumberParser:
    """Select the decimal mark with which the most rows are numeric.

    Parameters
    ----------
    rows
        The rows of the table, with ignored columns emptied.
    default
        The result if the rows fit both marks.
    ambiguous_marks
        The marks, of "," and ".", that are an error in rows that fit both.

    Returns
    -------
    NumberParser
        `parse_decimal_point` or `parse_decimal_comma`.

    Raises
    ------
    InputError
        If all numeric rows fit both marks, and a cell contains one of `ambiguous_marks`.
    """
    other = get_other_parser(default)
    default_rows = []
    other_count = 0  # rows that are numeric only with `other`
    for row in rows:
        if is_numeric_row(row, default):
            default_rows.append(row)
        else:
            other_count += is_numeric_row(row, other)
    if other_count:
        # Add the rows that fit both marks, which `default_rows` also includes.
        other_count += sum(is_numeric_row(row, other) for row in default_rows)
        return other if other_count > len(default_rows) else default
    if all(is_numeric_row(row, other) for row in default_rows):
        column_count = max((len(row.cells) for row in default_rows), default=0)
        validate_unambiguous_cells(default_rows, range(column_count), ambiguous_marks)
    return default


def validate_unambiguous_cells(rows: list[Row], columns: Sequence[int], marks: str) -> None:
    """Raise `InputError` for a cell whose mark may be a decimal mark or a thousands separator.

    Parameters
    ----------
    rows, columns
        The rows, and the 0-based columns, to check.
    marks
        The marks to check, of "," and ".".
    """
    for row in rows:
        for column in columns:
            if any(_is_ambiguous(row.get_cell(column), mark) for mark in marks):
                _reject_ambiguous_cell(row, column)


def parse_cell(row: Row, column: int, parser: NumberParser, hint: str = "") -> float:
    """Return the finite number in a cell.

    Parameters
    ----------
    row, column
        The row, and the 0-based index of the cell in it.
    parser
        The parser for the table's decimal mark.
    hint
        How to skip the column. It ends the message if the cell holds text.

    Raises
    ------
    InputError
        If the cell holds anything else. The message names its row and column.
    """
    cell = row.get_cell(column)
    value = parser(cell)
    if value is not None and math.isfinite(value):
        return value
    location = format_location(row, column)
    if not cell:
        raise InputError(f"{location} is empty; enter its value or delete the row")
    if cell == UNEVALUATED_FORMULA:
        raise InputError(
            f"{location} is a formula with no stored result; "
            "recalculate and save the workbook in a spreadsheet program"
        )
    if UNDECODED_CHARACTER in cell and any(map(str.isdigit, cell)):
        advice = "it has a byte that is not UTF-8, so save the file as UTF-8"
    elif value is None and is_number(cell):
        advice = "use one decimal mark throughout the table"
    elif hint and value is None and not MISSING_VALUE.fullmatch(cell):
        advice = f"correct it, or {hint}"
    else:
        advice = "correct it or delete the row"
    raise InputError(f"{location}: {cell[:40]!r} is not a number; {advice}")


def parse_rows(
    rows: list[Row], columns: Sequence[int], parser: NumberParser, hint: str = ""
) -> Array:
    """Parse a block of cells one at a time.

    Parameters
    ----------
    rows, columns
        The rows, and the 0-based columns, to parse.
    parser, hint
        As for `parse_cell`.

    Returns
    -------
    ndarray, shape (len(rows), len(columns))

    Raises
    ------
    InputError
        If a cell is not a finite number, or its thousands separator is probably a decimal mark.
    """
    values = np.array(
        [[parse_cell(row, column, parser, hint) for column in columns] for row in rows]
    )
    group_mark = "," if parser is parse_decimal_point else "."
    for index, column in enumerate(columns):
        _validate_grouped_cells(rows, column, np.abs(values[:, index]), group_mark)
    return values


def _validate_grouped_cells(
    rows: list[Row], column: int, magnitudes: Array, group_mark: str
) -> None:
    """Reject a cell such as "3,500" if the adjacent rows support 3.5 rather than 3500."""
    ambiguous_indices = [
        index for index, row in enumerate(rows) if _is_ambiguous(row.cells[column], group_mark)
    ]
    # In a run of consecutive indices, each exceeds its position in the list by the same amount.
    for _, run in groupby(enumerate(ambiguous_indices), key=lambda pair: pair[1] - pair[0]):
        indices = [index for _, index in run]
        neighbors = [index for index in (indices[0] - 1, indices[-1] + 1) if 0 <= index < len(rows)]
        max_ratio = MAX_GROUPED_RATIO if len(neighbors) == 2 else MAX_GROUPED_RATIO_AT_EDGE
        if neighbors and magnitudes[indices].min() / max_ratio > magnitudes[neighbors].max():
            _reject_ambiguous_cell(rows[indices[0]], column)


def _is_ambiguous(cell: str, mark: str) -> bool:
    """Return whether `cell` contains `mark` and is a number with either decimal mark."""
    return (
        mark in cell
        and type(cell) is not NumericCell
        and all(parser(cell) is not None for parser in PARSERS)
    )


def _reject_ambiguous_cell(row: Row, column: int) -> NoReturn:
    cell = row.cells[column]
    raise InputError(
        f"{format_location(row, column)}: {cell!r} could be {parse_decimal_point(cell):g} or "
        f"{parse_decimal_comma(cell):g}; write it without a thousands separator, "
        "or with a fourth decimal"
    )


def format_location(row: Row, column: int) -> str:
    """Name the cell in the 0-based `column` of `row`, counting from 1 as a spreadsheet does."""
    return f"row {row.number}, column {column + 1}"
