"""The rows of a text file whose cells are separated by a delimiter or by spaces."""

import csv
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import override

import numpy as np
import webencodings

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.io.tables.cells import (
    COMMENT_PREFIX,
    TRAILING_COMMENT,
    CellSource,
    NumberParser,
    Row,
    is_number,
    parse_decimal_comma,
)

DELIMITERS = ("\t", ";", ",", "|")
WHITESPACE = " "  # as a separator: any run of spaces and tabs
# The separators to try between aligned column names that contain spaces: first a wide gap, and
# then any gap that is not followed by a unit in brackets.
NAME_GAPS = (re.compile(r"\s{2,}|\t"), re.compile(r"\s++(?![(\[])"))


@dataclass(frozen=True)
class DelimitedText(CellSource):
    """A `CellSource` over the non-blank `lines` of a file and their 1-based `line_numbers`.

    In text that is aligned with spaces, a header is split into `column_count` names if possible.
    """

    lines: list[str]
    line_numbers: list[int]
    separator: str = ","
    column_count: int | None = None

    @classmethod
    def from_bytes(cls, content: bytes) -> DelimitedText:
        """Decode `content`. Numbers are ASCII, so a byte that is not UTF-8 only affects labels."""
        text, _ = webencodings.decode(content, "utf-8", errors="replace")
        if "\0" in text:
            raise InputError(
                "the file has null bytes, so it is not a text table; save it as UTF-8 CSV, "
                "or give a workbook its extension, such as .xlsx"
            )
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        line_numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
        return cls([lines[number - 1] for number in line_numbers], line_numbers)

    def with_separator(self, separator: str) -> DelimitedText:
        """Return the same lines, split at `separator`."""
        return replace(self, separator=separator)

    def with_column_count(self, sample: list[Row]) -> DelimitedText:
        """Return the same lines, with the most common cell count of the rows in `sample`."""
        counts = Counter(len(row.cells) for row in reversed(sample) if not row.is_comment)
        return replace(self, column_count=max(counts, key=counts.__getitem__, default=None))

    def sample_rows(self, row_count: int) -> list[Row]:
        """Return up to `row_count` rows, evenly spaced through the file."""
        return self._split_lines(range(0, len(self.lines), len(self.lines) // row_count + 1))

    @override
    def get_head(self, row_count: int) -> list[Row]:
        return self._split_lines(range(min(row_count, len(self.lines))))

    @override
    def get_rows(self, first_row: int = 1, stop_row: int | None = None) -> list[Row]:
        return self._split_lines(self._find_line_indices(first_row, stop_row))

    @override
    def find_rows(self, keys: tuple[str, ...]) -> list[Row]:
        padding = ' "' + self.separator
        return self._split_lines(
            index for index, line in enumerate(self.lines) if line.lstrip(padding).startswith(keys)
        )

    @override
    def parse_block(
        self, first_row: int, stop_row: int | None, parser: NumberParser, columns: list[int] | None
    ) -> tuple[Array, Array] | None:
        indices = self._find_line_indices(first_row, stop_row)
        lines = self.lines[indices.start : indices.stop]
        # `loadtxt` would read a comment as data if `columns` omits column 0, which has the prefix.
        if not lines or (columns and min(columns) and any(map(COMMENT_PREFIX.match, lines))):
            return None
        if parser is parse_decimal_comma:
            if self.separator == ",":
                return None
            # A point is a thousands separator here, which `loadtxt` must not accept.
            lines = [line.replace(".", "?").replace(",", ".") for line in lines]
        delimiter = None if self.separator == WHITESPACE else self.separator
        try:
            values = np.loadtxt(
                lines, delimiter=delimiter, comments=None, usecols=columns, ndmin=2, quotechar='"'
            )
        except ValueError:  # `parse_rows` then accepts the cell or names it
            return None
        if len(values) != len(lines) or not np.isfinite(values).all():
            return None
        return values, np.array(self.line_numbers[indices.start : indices.stop])

    def _find_line_indices(self, first_row: int, stop_row: int | None) -> range:
        """Convert a range of line numbers to indices in `lines`."""
        stop = len(self.lines) if stop_row is None else bisect_left(self.line_numbers, stop_row)
        return range(bisect_left(self.line_numbers, first_row), stop)

    def _split_lines(self, indices: Iterable[int]) -> list[Row]:
        """Split lines into cells. Comments are kept, because one may be the header."""
        return [row for row in map(self._split_line, indices) if any(row.cells)]

    def _split_line(self, index: int) -> Row:
        line = self.lines[index]
        prefix = COMMENT_PREFIX.match(line)
        line = line[prefix.end() :] if prefix else TRAILING_COMMENT.sub("", line)
        if self.separator == WHITESPACE:
            cells = self._split_aligned_line(line.strip())
        else:
            cells = _split_cells(line, self.separator)
        return Row(self.line_numbers[index], cells, is_comment=bool(prefix))

    def _split_aligned_line(self, line: str) -> list[str]:
        """Split at whitespace, but keep a header's names whole if that gives `column_count`."""
        cells = _split_cells(" ".join(line.split()), WHITESPACE)
        if self.column_count and len(cells) > self.column_count and not is_number(cells[0]):
            for gap in NAME_GAPS:
                if len(names := gap.split(line)) == self.column_count:
                    return names
        return cells


def _split_cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]
