"""The reader for tables of numbers, as spreadsheets and instruments save them.

The *dialect*, a separator and a decimal mark, is inferred by scoring each combination on a sample
of the rows. Cells are parsed one at a time, so that an error names its row and column. In a long
text file only the *head*, the first `HEAD_ROW_COUNT` rows, is parsed that way if the faster
`numpy.loadtxt` accepts the rest.
"""

import csv
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ermakov.core.errors import InputError
from ermakov.core.validation import prefix_errors
from ermakov.io.files import read_limited_bytes
from ermakov.io.tables.cells import (
    ERROR_VALUE,
    PARSERS,
    CellSource,
    NumberParser,
    Row,
    count_numbers,
    get_other_parser,
    is_number,
    is_numeric_row,
    parse_decimal_point,
    parse_rows,
    select_parser,
)
from ermakov.io.tables.column_names import HEAD_ROW_COUNT, ColumnSelection
from ermakov.io.tables.delimited import DELIMITERS, WHITESPACE, DelimitedText
from ermakov.io.tables.instruments import find_segments
from ermakov.io.tables.layout import find_layout, score_dialect
from ermakov.io.tables.number_table import NumberTable
from ermakov.io.tables.waveforms import read_waveforms
from ermakov.io.tables.workbooks import WORKBOOK_SUFFIXES, Worksheet, read_worksheets

MAX_FILE_BYTES = 200_000_000  # fits 2,000,000 rows of a few columns, which need some GB to parse
SAMPLE_ROW_COUNT = 300  # rows on which each separator and decimal mark is scored
# `parse_block` is tried above this row count. Below it, parsing takes no longer than the scoring.
MIN_BLOCK_ROW_COUNT = 3000


def read_table(
    path: Path, sheet: str | None = None, selection: ColumnSelection | None = None
) -> NumberTable:
    """Read two or more columns of numbers. An invalid row is reported, never dropped.

    Parameters
    ----------
    path
        A text file, an instrument's file or a workbook, as described in docs/files.md.
    sheet
        The sheet of a workbook. By default it is the one visible sheet that holds a table.
    selection
        The columns to read; the others may hold anything. By default all are read.

    Returns
    -------
    NumberTable
        The columns in the order of the file.

    Raises
    ------
    InputError
        If the file is unreadable, or has no table, or a selected cell is not a finite number.
    """
    selection = selection or ColumnSelection()
    with prefix_errors(path):
        content = read_limited_bytes(path, MAX_FILE_BYTES)
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            return _read_workbook(content, sheet, selection)
        if sheet is not None:
            raise InputError(f"only a workbook has sheets; omit the sheet {sheet!r}")
        try:
            return _read_text(DelimitedText.from_bytes(content), selection)
        except csv.Error as error:
            raise InputError(f"the file is not a text table ({error})") from None


def _read_workbook(content: bytes, sheet: str | None, selection: ColumnSelection) -> NumberTable:
    """Read `sheet`, or else the one visible sheet that holds a table."""
    worksheets, hidden_names = read_worksheets(content, sheet)
    names = list(worksheets)
    if len(names) > 1 or hidden_names:
        names = [name for name in names if _has_table(worksheets[name], selection)]
    if len(names) > 1:
        raise InputError(f"the sheets {', '.join(names)} all hold tables; choose one with --sheet")
    # Without a table, the sheet with the most numbers gives the most useful error.
    worksheet = worksheets[names[0]] if names else max(worksheets.values(), key=_count_head_numbers)
    if hidden_names and not _count_head_numbers(worksheet):
        raise InputError(
            "no visible sheet holds a table; to read a hidden one, "
            f"choose from {', '.join(hidden_names)} with --sheet"
        )
    if segments := find_segments(worksheet):
        return read_waveforms(worksheet, segments, selection)
    sample = worksheet.rows[:: len(worksheet.rows) // SAMPLE_ROW_COUNT + 1]
    parser = max(PARSERS, key=lambda parser: score_dialect(sample, parser))
    with _report_misspelled_names(worksheet, selection):
        rows = selection.clear_ignored_columns(worksheet.rows)
        parser = select_parser(rows, parser, ambiguous_marks=",")
        return _build_table(worksheet, rows, parser, selection)


def _has_table(worksheet: Worksheet, selection: ColumnSelection) -> bool:
    """Return whether two rows are numeric. Error values count, or they would hide a sheet."""
    row_count = 0
    for row in selection.clear_ignored_columns(worksheet.rows):
        cells = [] if row.is_comment else list(filter(None, row.cells))
        row_count += len(cells) > 1 and all(
            is_number(cell) or ERROR_VALUE.match(cell) for cell in cells
        )
        if row_count > 1:
            return True
    return bool(find_segments(worksheet))


def _count_head_numbers(worksheet: Worksheet) -> int:
    head = worksheet.get_head(HEAD_ROW_COUNT)
    return sum(count_numbers(row, parse_decimal_point) for row in head)


def _read_text(text: DelimitedText, selection: ColumnSelection) -> NumberTable:
    for source in map(text.with_separator, DELIMITERS):
        if segments := find_segments(source):
            return read_waveforms(source, segments, selection)
    text, parser = _infer_dialect(text)
    is_aligned = text.separator == WHITESPACE
    if len(text.lines) > MIN_BLOCK_ROW_COUNT:
        with suppress(InputError):  # the head alone may not be a table
            if table := _read_long_text(text, parser, selection):
                return table
    with _report_misspelled_names(text, selection):
        rows = selection.clear_ignored_columns(text.get_rows())
        # Semicolons suggest a locale in which the point separates thousands.
        parser = select_parser(rows, parser, ",." if text.separator == ";" else ",")
        return _build_table(text, rows, parser, selection, is_aligned)


def _infer_dialect(text: DelimitedText) -> tuple[DelimitedText, NumberParser]:
    """Return `text` with the separator that gives the most numeric rows, and the parser."""
    sources = [text.with_separator(separator) for separator in (*DELIMITERS, WHITESPACE)]
    samples = {source.separator: source.sample_rows(SAMPLE_ROW_COUNT) for source in sources}
    source, parser = max(
        ((source, parser) for source in sources for parser in PARSERS),
        key=lambda dialect: score_dialect(samples[dialect[0].separator], dialect[1]),
    )
    return source.with_column_count(samples[source.separator]), parser


def _read_long_text(
    text: DelimitedText, parser: NumberParser, selection: ColumnSelection
) -> NumberTable | None:
    """Read a table whose head determines the layout and whose other rows are plain numbers."""
    rows = text.get_head(HEAD_ROW_COUNT)
    other_parser = get_other_parser(parser)
    if all(is_numeric_row(row, other_parser) for row in rows if is_numeric_row(row, parser)):
        return None  # the head does not determine the decimal mark
    rows = selection.clear_ignored_columns(rows)
    head = _build_table(text, rows, parser, selection, text.separator == WHITESPACE)
    block = text.parse_block(head.row_numbers[-1], None, parser, columns=None)
    if block is None:
        return None
    values, row_numbers = block
    if selection.names:
        values = values[:, [column for column in head.source_columns if column is not None]]
    # Both methods parsed the last row of the head, and must agree on it.
    if not np.array_equal(head.values[-1], values[0]):
        return None
    return replace(
        head,
        values=np.vstack([head.values, values[1:]]),
        row_numbers=np.append(head.row_numbers, row_numbers[1:]),
    )


def _build_table(
    source: CellSource,
    rows: list[Row],
    parser: NumberParser,
    selection: ColumnSelection,
    is_aligned: bool = False,
) -> NumberTable:
    """Find the header in `rows` and parse the data cell by cell."""
    layout = find_layout(rows, parser, selection, is_aligned)
    values = parse_rows(layout.rows, layout.columns, parser, selection.hint)
    for row in layout.rows:
        if (cell_count := len(row.cells) - row.cells.count("")) > len(layout.columns):
            raise InputError(
                f"row {row.number} has {cell_count} cells; the others have {len(layout.columns)}. "
                "To skip a column, name it in the header and select the others with "
                f"{selection.option}"
            )
    row_numbers = np.array([row.number for row in layout.rows])
    return NumberTable(layout.names, values, row_numbers, source, list(layout.columns))


@contextmanager
def _report_misspelled_names(source: CellSource, selection: ColumnSelection) -> Iterator[None]:
    """Replace an `InputError` by one about a misspelled column name, if there is such a name.

    If a requested name is not found, no column is ignored, so a column of notes fails to parse.
    """
    try:
        yield
    except InputError:
        selection.validate_spelling(source.get_head(HEAD_ROW_COUNT))
        raise
