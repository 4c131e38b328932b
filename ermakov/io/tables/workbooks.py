"""The rows of a workbook's sheets, as the text that a CSV export would hold."""

import io
import zlib
from bisect import bisect_left
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, override
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from ermakov.core.errors import InputError
from ermakov.io.tables.cells import (
    COMMENT_PREFIX,
    TRAILING_COMMENT,
    UNEVALUATED_FORMULA,
    CellSource,
    NumberParser,
    NumericCell,
    Row,
)
from ermakov.io.tables.workbook_formulas import find_unevaluated_formulas

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# What calamine, `zipfile` and `ElementTree` raise for a corrupt file.
CORRUPTION_ERRORS = (
    BadZipFile,
    CalamineError,
    EOFError,
    LookupError,
    OSError,
    ParseError,
    RuntimeError,
    ValueError,
    zlib.error,
)


@dataclass(frozen=True)
class Worksheet(CellSource):
    """A `CellSource` over the non-empty `rows` of a sheet."""

    rows: list[Row]

    @override
    def get_head(self, row_count: int) -> list[Row]:
        return self.rows[:row_count]

    @override
    def get_rows(self, first_row: int = 1, stop_row: int | None = None) -> list[Row]:
        key = attrgetter("number")
        stop_index = None if stop_row is None else bisect_left(self.rows, stop_row, key=key)
        return self.rows[bisect_left(self.rows, first_row, key=key) : stop_index]

    @override
    def find_rows(self, keys: tuple[str, ...]) -> list[Row]:
        return [row for row in self.rows if next(filter(None, row.cells)).startswith(keys)]

    @override
    def parse_block(
        self, first_row: int, stop_row: int | None, parser: NumberParser, columns: list[int] | None
    ) -> None:
        return None  # the rows are already split into cells, so there is no faster path


def read_worksheets(content: bytes, sheet: str | None) -> tuple[dict[str, Worksheet], list[str]]:
    """Read the sheets of a workbook that may hold the table.

    Parameters
    ----------
    content
        The workbook file.
    sheet
        The name of the one sheet to read, hidden or not. None reads all visible sheets.

    Returns
    -------
    worksheets : dict
        The sheets by name, at least one.
    hidden_names : list of str
        The names of the sheets that were skipped because they are hidden.

    Raises
    ------
    InputError
        If the workbook is corrupt, or has no such sheet.
    """
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        hidden_names = [
            metadata.name
            for metadata in workbook.sheets_metadata
            if sheet is None and metadata.visible != SheetVisibleEnum.Visible
        ]
        worksheets = {
            name: _read_worksheet(workbook, content, name)
            for name in workbook.sheet_names
            if sheet in (None, name) and name not in hidden_names
        }
    except CORRUPTION_ERRORS as error:
        raise InputError(
            f"the file is corrupt, or not the workbook that its extension states ({error}); "
            "save it again from a spreadsheet program"
        ) from None
    if not worksheets:
        cause = "no visible sheet" if sheet is None else f"no sheet {sheet!r}"
        raise InputError(f"there is {cause}; the sheets are: {', '.join(workbook.sheet_names)}")
    return worksheets, hidden_names


def _read_worksheet(workbook: CalamineWorkbook, content: bytes, name: str) -> Worksheet:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    values: list[Any] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    cells_by_row = {
        number: list(map(_format_cell, row))
        for number, row in enumerate(values, 1)
        if row.count("") < len(row)  # one stray cell can add a million empty rows
    }
    for number, column in find_unevaluated_formulas(content, name):
        cells = cells_by_row.setdefault(number, [])
        cells.extend([""] * (column + 1 - len(cells)))
        cells[column] = UNEVALUATED_FORMULA
    rows = (_create_row(number, cells) for number, cells in sorted(cells_by_row.items()))
    return Worksheet([row for row in rows if any(row.cells)])


def _format_cell(value: object) -> str:
    """Return the text of a stored value; a number becomes a `NumericCell` with all its digits."""
    if type(value) in (float, int):
        return NumericCell(repr(value).removesuffix(".0"))
    if isinstance(value, CellError):
        return value.value
    return TRAILING_COMMENT.sub("", str(value)).strip()


def _create_row(number: int, cells: list[str]) -> Row:
    prefix = COMMENT_PREFIX.match(cells[0])
    if prefix:
        cells[0] = cells[0][prefix.end() :].strip()
    return Row(number, cells, is_comment=bool(prefix))
