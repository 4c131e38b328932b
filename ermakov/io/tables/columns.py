"""Tables of one independent variable, t or x, and the columns that depend on it."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.core.validation import prefix_errors
from ermakov.io.tables.column_names import ColumnSelection, find_column
from ermakov.io.tables.number_table import NumberTable
from ermakov.io.tables.reader import read_table
from ermakov.io.tables.rounding import restore_uniform_grid

DATA_FRAME_INDEX_NAMES = ("", "Unnamed: 0")  # as pandas writes and reads an unnamed index
# The name of a column that counts rows, such as "#", "index" or "Sample No.".
INDEX_NAME = re.compile(
    r"#|((sample|point|row|frame)s?([\W_]*(index|number|no|nr))?|index|idx|seq|sequence|no|nr)\W*",
    re.IGNORECASE,
)
IMAGINARY_PART_NAME = re.compile(r"(?<![a-z])im(ag(inary)?)?(?![a-z])|^impsi", re.IGNORECASE)
# Columns that often accompany a profile, and are neither its real nor its imaginary part.
AUXILIARY_NAME = re.compile(
    r"(?<![a-z])(err|std|sigma|uncert|noise|phase|arg|abs|modul|dens|prob|potential)", re.IGNORECASE
)


def read_columns(
    path: Path,
    variable: str,
    names: Sequence[str] = (),
    sheet: str | None = None,
    *,
    may_be_index: bool = False,
    option: str = ColumnSelection.option,
) -> NumberTable:
    """Read the independent variable and the columns that depend on it.

    Parameters
    ----------
    path
        The file.
    variable
        "t" or "x". It is read from the column with that name, or else from the first.
    names
        The dependent columns, in order; the others may hold anything. By default all are read.
    sheet
        The sheet of a workbook.
    may_be_index
        Whether a data frame's unnamed index is the variable if no column is named as it.
    option
        How the user passes `names`, for error messages.

    Returns
    -------
    NumberTable
        The variable, with a rounded uniform grid restored, then the dependent columns.

    Raises
    ------
    InputError
        If `read_table` rejects the file, or the variable or a name matches no unique column.
    """
    selection = ColumnSelection(variable, [names] if isinstance(names, str) else names, option)
    table = read_table(path, sheet, selection)
    with prefix_errors(path):
        variable_column, other_columns = _find_variable_column(table, selection, may_be_index)
        columns = [find_column(name, table.names) for name in selection.names] or other_columns
        if variable_column in columns:
            raise InputError(
                f"the selected column {table.names[variable_column]!r} is read as {variable}; "
                f"if another column holds {variable}, rename that column to {variable!r}"
            )
    table = table.select_columns([variable_column, *columns])
    table.values[:, 0] = restore_uniform_grid(table)
    return table


def read_time_series(
    path: Path, column: str | None, sheet: str | None, *, allow_sample_index: bool = False
) -> tuple[Array, Array]:
    """Read one function of time.

    Parameters
    ----------
    path, sheet
        As for `read_columns`.
    column
        The name of the values' column. None requires that there is only one beside t.
    allow_sample_index
        Whether t may be a column that counts samples, because the caller knows their interval.

    Returns
    -------
    times, values : ndarray, shape (rows,)
        In the units of the file. The times are strictly monotonic.

    Raises
    ------
    InputError
        If the file is invalid, the column is not determined, or the times are out of order.
    """
    table = _read_monotonic_table(path, "t", column, sheet)
    times, *signals = table.values.T
    if len(signals) != 1:
        choices = f" from {', '.join(table.names[1:])}" if table.names else ""
        advice = f"choose one with column{choices}"
        raise InputError(f"{path} has {len(signals)} columns beside t; {advice}")
    if not allow_sample_index and _is_sample_index(table.names, times):
        raise InputError(
            f"{path}: the column {table.names[0]!r} counts samples, and no column is named t or "
            "time; name the column of times t, or pass the sample interval as time_unit"
        )
    return times, signals[0]


def read_profile(path: Path, column: str | None, sheet: str | None) -> tuple[Array, Array]:
    """Read an initial state: x and values, or x and real and imaginary parts.

    Parameters
    ----------
    path, sheet
        As for `read_columns`.
    column
        The name of the values' column. None reads the one or two columns beside x.

    Returns
    -------
    x, values : ndarray, shape (rows,)
        In the units of the file. x is strictly monotonic, and the values are real or complex.

    Raises
    ------
    InputError
        If the file is invalid, the columns are not determined, or x is out of order.
    """
    table = _read_monotonic_table(path, "x", column, sheet)
    x, *parts = table.values.T
    names = table.names[1:]
    if len(parts) == 1:
        return x, parts[0]
    is_imaginary = [IMAGINARY_PART_NAME.search(name) is not None for name in names]
    if len(parts) != 2 or (any(map(AUXILIARY_NAME.search, names)) and not any(is_imaginary)):
        raise InputError(
            f"{path} must hold x and values, or x and real and imaginary parts; it has "
            f"{', '.join(names) or f'{len(parts)} columns'} beside x. Choose one with column"
        )
    real, imaginary = reversed(parts) if is_imaginary == [True, False] else parts
    return x, real + 1j * imaginary


def _read_monotonic_table(
    path: Path, variable: str, column: str | None, sheet: str | None
) -> NumberTable:
    """Read `column`, or else all columns, against a strictly monotonic `variable`."""
    if not isinstance(column, str | None):
        raise InputError(f"column must be a column name, as a string; got {column!r:.60}")
    names = [] if column is None else [column]
    table = read_columns(path, variable, names, sheet, option='column="NAME"')
    grid = table.values[:, 0]
    ascending_grid: Array = grid if grid[-1] >= grid[0] else -grid
    is_unordered = ascending_grid[1:] <= ascending_grid[:-1]
    if is_unordered.any():
        index = is_unordered.argmax() + 1
        location = f", under {table.names[0]!r}," if table.names else ""
        raise InputError(
            f"{path}: {variable}{location} must be distinct and in order; see row "
            f"{table.row_numbers[index]}, where {grid[index]:.12g} follows {grid[index - 1]:.12g}"
        )
    return table


def _is_sample_index(names: list[str], grid: Array) -> bool:
    """Return whether the first column is named as an index, and its `grid` has unit steps."""
    if not (names and (names[0] in DATA_FRAME_INDEX_NAMES or INDEX_NAME.fullmatch(names[0]))):
        return False
    return np.array_equal(grid, grid[0] + np.arange(len(grid)))


def _find_variable_column(
    table: NumberTable, selection: ColumnSelection, may_be_index: bool
) -> tuple[int, list[int]]:
    """Return the column of the variable, and the others except for a leading index."""
    columns = list(range(table.values.shape[1]))
    matches = selection.find_variable_columns(table.names)
    # The first column is an index if it is unnamed, or counts rows beside a named variable.
    has_index = bool(table.names) and table.names[0] in DATA_FRAME_INDEX_NAMES
    has_index |= bool(matches) and _is_sample_index(table.names, table.values[:, 0])
    # Drop the index, unless it serves as the variable or only one column would remain.
    if has_index and len(columns) > 2 and (matches or not may_be_index):
        del columns[0]
    elif has_index and matches:
        raise InputError(f"the table has only an index and {table.names[1]!r}; add the values")
    if len(matches) > 1 and columns[0] not in matches:
        raise InputError(
            f"{table.names[matches[0]]!r} and {table.names[matches[1]]!r} could both be "
            f"{selection.variable}; move the correct one to the first column"
        )
    variable_column = (matches or columns)[0]
    return variable_column, [column for column in columns if column != variable_column]
