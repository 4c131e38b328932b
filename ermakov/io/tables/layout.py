"""Location of the header and the data among the titles, units and comments of a table.

The data columns are those that the most numeric rows fill. The data run from the first such row,
or from an invalid row just above it, to the end of the file. The header is the best of the last
few rows above the data. A row is *numeric* if it has two or more non-empty cells and all of them
are numbers. A *dialect* is a separator together with a decimal mark.
"""

import re
from collections import Counter
from typing import NamedTuple, NoReturn

import numpy as np

from ermakov.core.errors import InputError
from ermakov.io.tables.cells import (
    MISSING_VALUE,
    NumberParser,
    Row,
    count_numbers,
    is_numeric_row,
    parse_cell,
)
from ermakov.io.tables.column_names import VARIABLE_PATTERNS, ColumnSelection

POSITION_NAME = re.compile(r"x(\W.*)?", re.IGNORECASE)  # "x", with or without a unit
MAX_HEADER_ROW_COUNT = 3  # group names, column names and units


class TableLayout(NamedTuple):
    """The column `names` (empty without a header), their 0-based `columns`, and the data `rows`."""

    names: list[str]
    columns: tuple[int, ...]
    rows: list[Row]


def score_dialect(rows: list[Row], parser: NumberParser) -> tuple[int, int]:
    """Score a separator and a decimal mark; the greatest score identifies the table's own.

    Parameters
    ----------
    rows
        A sample of the file, split at the separator.
    parser
        The parser for the decimal mark.

    Returns
    -------
    row_count : int
        The largest number of numeric rows that fill the same columns.
    number_count : int
        The number of cells that are numbers, which breaks a tie.
    """
    row_count = max(_count_column_sets(rows, parser).values(), default=0)
    return row_count, sum(count_numbers(row, parser) for row in rows)


def find_layout(
    all_rows: list[Row], parser: NumberParser, selection: ColumnSelection, is_aligned: bool = False
) -> TableLayout:
    """Find the header and the data rows. An invalid row among the data is kept, to be reported.

    Parameters
    ----------
    all_rows
        The non-empty rows, including comments, with ignored columns emptied.
    parser
        The parser for the table's decimal mark.
    selection
        The requested columns, which identify the header among several rows of text.
    is_aligned
        Whether spaces separate the cells, so that a name of two words may fill two cells.

    Returns
    -------
    TableLayout
        The header and the data rows, which are not yet parsed.

    Raises
    ------
    InputError
        If no row is numeric, or a named column among the data is empty.
    """
    rows = [row for row in all_rows if not row.is_comment]
    column_sets = _count_column_sets(rows, parser)
    if not column_sets:
        _reject_rows(rows, parser, selection.hint)
    columns = max(column_sets, key=column_sets.__getitem__)
    data_rows = rows[_find_first_data_index(rows, columns, parser) :]
    preamble = [row for row in all_rows if row.number < data_rows[0].number]
    header_rows = preamble[::-1][:MAX_HEADER_ROW_COUNT]  # nearest to the data first

    # A header names every data column, except that a data frame's index has no name.
    candidates = [row for row in header_rows if row.get_filled_columns() in (columns, columns[1:])]
    if not (candidates or is_aligned):
        candidates = _find_wider_headers(header_rows, columns, parser, selection)
    headers = [_get_cells(row, columns) for row in candidates]
    if not headers and header_rows and _has_row_names(header_rows[0], data_rows, columns):
        headers = [["", *_get_cells(header_rows[0], columns[:-1])]]

    def score_header(header: list[str]) -> list[bool]:
        """Prefer a row with the requested names, and then one that names x or t."""
        patterns = (POSITION_NAME, *VARIABLE_PATTERNS.values())
        has_requested_names = selection.find_ignored_columns(header) is not None
        return [has_requested_names, *(any(map(pattern.fullmatch, header)) for pattern in patterns)]

    return TableLayout(max(headers, key=score_header, default=[]), columns, data_rows)


def _count_column_sets(rows: list[Row], parser: NumberParser) -> Counter[tuple[int, ...]]:
    """Count the numeric rows by the columns that they fill."""
    return Counter(row.get_filled_columns() for row in rows if is_numeric_row(row, parser))


def _get_cells(row: Row, columns: tuple[int, ...]) -> list[str]:
    return [row.get_cell(column) for column in columns]


def _is_text(cells: list[str], parser: NumberParser) -> bool:
    return all(cell and parser(cell) is None for cell in cells)


def _find_first_data_index(rows: list[Row], columns: tuple[int, ...], parser: NumberParser) -> int:
    """Return the index in `rows` at which the data start, even if that row is invalid."""

    def get_block(start: int, stop: int) -> list[list[str]]:
        return [_get_cells(row, columns) for row in rows[max(start, 0) : stop]]

    index = next(
        index
        for index, row in enumerate(rows)
        if all(_get_cells(row, columns)) and is_numeric_row(row, parser)
    )
    while index > 0 and _is_invalid_data(get_block(index - 2, index), parser):
        index -= 1
    block = get_block(index, index + 3)
    has_header = index > 0 and _is_header_of(_get_cells(rows[index - 1], columns), block[0], parser)
    if len(block) > 1 and not has_header and _is_numeric_header(block, parser):
        index += 1
    return index


def _is_header_of(names: list[str], cells: list[str], parser: NumberParser) -> bool:
    """Return whether `names` is a header, rather than a title, for the next row's `cells`."""
    if not _is_text(names, parser) or POSITION_NAME.fullmatch(cells[0]):
        return False
    return _has_variable_name(names) or not cells[0][:1].isalpha()


def _has_variable_name(names: list[str]) -> bool:
    return any(any(map(pattern.fullmatch, names)) for pattern in VARIABLE_PATTERNS.values())


def _is_invalid_data(rows: list[list[str]], parser: NumberParser) -> bool:
    """Return whether the last of `rows`, which lie above the numeric rows, is data too."""
    *previous_rows, cells = rows
    number_count = sum(parser(cell) is not None for cell in cells)
    follows_header = any(_is_text(row, parser) for row in previous_rows)
    starts_with_value = parser(cells[0]) is not None or bool(MISSING_VALUE.fullmatch(cells[0]))
    if starts_with_value and any(cells[1:]):
        return True
    # Otherwise it is data if most cells are numbers, or if one is and a header precedes it.
    return 2 * number_count > len(cells) or (number_count > 0 and follows_header)


def _is_numeric_header(rows: list[list[str]], parser: NumberParser) -> bool:
    """Return whether the first of `rows` is a header such as `x 0.5 1.5`, `r 0 1 2` or `0 1 2`."""
    cells = rows[0]
    indices = [str(index) for index in range(len(cells))]
    if parser(cells[0]) is not None:
        # "0 1" may be a data frame's header or a data point. It is data if the first column is
        # monotonic from this row on.
        steps = np.diff([parser(row[0]) or 0 for row in rows])
        is_data_point = len(cells) == 2 and ((steps > 0).all() or (steps < 0).all())
        return cells == indices and not is_data_point
    if MISSING_VALUE.fullmatch(cells[0]):
        return False
    # After a name, a header may number the other columns from 0 or from 1.
    labels = [cell.removesuffix(".0") for cell in cells[1:]]
    return bool(POSITION_NAME.fullmatch(cells[0])) or labels in (indices[1:], indices[:-1])


def _find_wider_headers(
    rows: list[Row], columns: tuple[int, ...], parser: NumberParser, selection: ColumnSelection
) -> list[Row]:
    """Return the rows that also name empty columns, which must lie to the right of the data."""
    headers = [
        row
        for row in rows
        if _is_text(_get_cells(row, columns), parser)
        and len(row.get_filled_columns()) > len(columns)
    ]
    if headers:
        empty_column = min(set(headers[0].get_filled_columns()).difference(columns))
        if empty_column < columns[-1]:
            raise InputError(
                f"column {empty_column + 1}, {headers[0].cells[empty_column][:40]!r}, is empty in "
                f"the rows of numbers; fill it, or select the other columns with {selection.option}"
            )
    return headers


def _has_row_names(header: Row, rows: list[Row], columns: tuple[int, ...]) -> bool:
    """Return whether rows start with 1, 2, … and `header` has no cell for that, as R writes."""
    return (
        len(columns) > 2
        and header.get_filled_columns() == columns[:-1]
        and _has_variable_name(header.cells)
        and all(row.get_cell(columns[0]) == str(index) for index, row in enumerate(rows, 1))
    )


def _reject_rows(rows: list[Row], parser: NumberParser, hint: str) -> NoReturn:
    """Raise an `InputError` that explains why none of `rows` is numeric."""
    # A transposed table has a name and then numbers in each row, and more columns than rows.
    if len(rows) > 1 and all(
        parser(row.cells[0]) is None
        and count_numbers(row, parser) == len(row.cells) - 1 > len(rows)
        for row in rows
    ):
        raise InputError("each quantity seems to fill a row; transpose the table")
    # `parse_cell` raises for the first invalid cell of the row that most resembles data.
    for min_count in (2, 1):  # a title may contain one number
        for row in rows:
            columns = row.get_filled_columns()
            if count_numbers(row, parser) >= min_count and len(columns) > 1:
                for column in columns:
                    parse_cell(row, column, parser, hint)
    for row in rows:
        for column, cell in enumerate(row.cells):
            if cell.startswith("#"):
                parse_cell(row, column, parser)
    raise InputError("no row holds two or more numbers; a table needs at least two columns")
