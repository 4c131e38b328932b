"""The numbers of a table, with the location in the file of each, for error messages."""

from dataclasses import dataclass

from ermakov.core.arrays import Array
from ermakov.io.tables.cells import CellSource


@dataclass(frozen=True)
class NumberTable:
    """Columns of finite numbers, and where in the file they came from.

    Attributes
    ----------
    names
        The name of each column. It is empty if the file has no header.
    values
        Shape (rows, columns).
    row_numbers
        The 1-based number in the file of each row, shape (rows,).
    source
        The file.
    source_columns
        The 0-based index in the file of each column, or None for a computed one.
    """

    names: list[str]
    values: Array
    row_numbers: Array
    source: CellSource
    source_columns: list[int | None]

    def select_columns(self, columns: list[int]) -> NumberTable:
        """Return the table of `columns`, in that order."""
        return NumberTable(
            [self.names[column] for column in columns] if self.names else [],
            self.values[:, columns],
            self.row_numbers,
            self.source,
            [self.source_columns[column] for column in columns],
        )

    def get_printed_cells(self, column: int, row_indices: Array) -> list[str] | None:
        """Return the text of `column` at `row_indices`, or None if the column is computed."""
        source_column = self.source_columns[column]
        if source_column is None:
            return None
        return [
            self.source.get_rows(number, number + 1)[0].cells[source_column]
            for number in self.row_numbers[row_indices].tolist()
        ]
