"""Read and write tables of covariances: a column of times, and a named column for each entry.

Column names are matched without their unit, case and punctuation, so "xv", "Sxv" and "cov(x,v)"
denote the same entry.
"""

import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.core.validation import prefix_errors
from ermakov.identification.measurement import MAX_AXIS_COUNT, WIDTHS_ONLY_MESSAGE
from ermakov.io.tables.column_names import ColumnSelection, find_column
from ermakov.io.tables.columns import DATA_FRAME_INDEX_NAMES
from ermakov.io.tables.number_table import NumberTable
from ermakov.io.tables.reader import read_table

# A trailing "[s]", "(s)" or "/s". The parentheses of "cov(x,v)" and "var(x)" are not a unit.
UNIT_PATTERN = re.compile(r"\s*(\[.*\]|\s\(.*\)|(?<!cov)(?<!var)\([^,]*\)|/.*)$")
TIME_PATTERN = re.compile(r"t|times?|(t|time)_\w{1,3}")
SAMPLES_PATTERN = re.compile(r"n|n?_?(samples?|shots?|counts?)")
ENTRY_PATTERN = re.compile(r"(?:cov|c|s|sigma)?([xvp])(\d{0,2})([xvp])(\d{0,2})")
VARIANCE_PATTERN = re.compile(r"var([xvp]\d{0,2})")
# Names of position widths, which get a specific error message.
WIDTH_PATTERN = re.compile(r"(width|sigma|std|sd|rms|var|s|w|σ|[xyz]{1,2})[xyz]?\d*")
HEADER_FORMAT = "t, then xx, xv, vv for one axis, or x1x1, x1x2, x1v1, …, v2v2 for more"

type PhaseSpaceVariable = tuple[str, int]  # x or v, and its axis
type CovarianceEntry = tuple[PhaseSpaceVariable, PhaseSpaceVariable]


def tabulate_covariances(times: Array, covariances: Array) -> dict[str, Array]:
    """Arrange covariances as the table that `read_covariances` reads.

    Parameters
    ----------
    times
        The times, shape (rows,).
    covariances
        The covariances, shape (rows, 2N, 2N), in the order x1, …, xN, v1, …, vN.

    Returns
    -------
    dict
        The times and each entry of the upper triangle, shape (rows,), by column name.
    """
    axis_count = covariances.shape[1] // 2
    variables = _list_variables(axis_count, first_axis=1)
    entries = {
        _format_entry((variables[i], variables[j]), axis_count): covariances[:, i, j]
        for i, j in zip(*np.triu_indices(2 * axis_count), strict=True)
    }
    return {"t": times} | entries


def read_covariances(
    path: str | Path, sheet: str | None = None, columns: Sequence[str] = ()
) -> tuple[Array, Array, Array | None]:
    r"""Read the arguments of `identify` from a text table, an instrument's file or a workbook.

    Parameters
    ----------
    path
        A table with a header row, and one row for each time.
    sheet
        The sheet of a workbook, if several hold tables.
    columns
        The names of the covariance columns, and of the sample counts if they are to be read, in
        any order. The time is always read, and the other columns may hold anything. By default
        all columns are read.

    Returns
    -------
    times : ndarray, shape (rows,)
        In the unit and the order of the file.
    covariances : ndarray, shape (rows, 2N, 2N)
        In the order x1, …, xN, v1, …, vN, in the units of the file.
    samples : ndarray, shape (rows,), or None
        The sample counts, if such a column is read.

    Raises
    ------
    InputError
        If the file holds no table of numbers, or a column is unknown, repeated or missing. The
        columns are t, xx, xv and vv for one axis, or t, x1x1, x1x2, x1v1, …, v2v2 for more.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "covariances.csv")
    ...     _ = path.write_text("t,xx,xv,vv\n0,4,0.5,2\n1,3,-0.25,1\n")
    ...     times, covariances, samples = read_covariances(path)
    >>> times.tolist(), samples
    ([0.0, 1.0], None)
    >>> covariances[0].tolist()
    [[4.0, 0.5], [0.5, 2.0]]
    """
    names = [columns] if isinstance(columns, str) else columns
    selection = ColumnSelection("t", names, is_variable=_is_time_name)
    table = read_table(Path(path), sheet, selection)
    with prefix_errors(path):
        if names:
            selected = {find_column(name, table.names) for name in names}
            selected.update(selection.find_variable_columns(table.names))
            table = table.select_columns(sorted(selected))
        return _assemble_covariances(table, selection.hint)


def _assemble_covariances(table: NumberTable, skip_hint: str) -> tuple[Array, Array, Array | None]:
    """Interpret the columns. `skip_hint` tells the user how to exclude an unknown one."""
    if not table.names:
        hint = f". If it holds widths: {WIDTHS_ONLY_MESSAGE}" if table.values.shape[1] < 4 else ""
        raise InputError(f"no header has one name for each filled column: {HEADER_FORMAT}{hint}")
    columns: dict[str | CovarianceEntry, Array] = {}
    unknown_names = []
    for index, (name, column) in enumerate(zip(table.names, table.values.T, strict=True)):
        if (key := _parse_column_name(name)) in columns:
            raise InputError(f"column {name!r} repeats an earlier one; remove one of the two")
        if key:
            columns[key] = column
        elif index or name not in DATA_FRAME_INDEX_NAMES:
            unknown_names.append(name)

    entries = {key: column for key, column in columns.items() if isinstance(key, tuple)}
    has_velocity = any(kind == "v" for entry in entries for kind, _ in entry)
    has_width = any(WIDTH_PATTERN.fullmatch(_normalize_name(name)) for name in unknown_names)
    if not has_velocity and (entries or has_width):
        problem = f"no column is named as a covariance with v, and {WIDTHS_ONLY_MESSAGE}"
        raise InputError(f"{problem}. Headers are {HEADER_FORMAT}")
    if not columns:
        raise InputError(f"a row above the numbers must be the header: {HEADER_FORMAT}")
    expected = f"headers are {HEADER_FORMAT}, and optionally samples"
    if unknown_names:
        fix = f". Rename it, or {skip_hint}" if skip_hint else ""
        raise InputError(f"unknown column {unknown_names[0]!r}; {expected}{fix}")
    if not entries or "time" not in columns:
        raise InputError(f"the times or the entries are missing; {expected}")
    return columns["time"], _assemble_matrices(entries), columns.get("samples")


def _parse_column_name(name: str) -> str | CovarianceEntry | None:
    """Return the entry that `name` denotes, "time", "samples", or None for any other name."""
    if match := ENTRY_PATTERN.fullmatch(VARIANCE_PATTERN.sub(r"\1\1", _normalize_name(name))):
        first_kind, first_axis, second_kind, second_axis = match.groups()
        if "p" in (first_kind, second_kind):
            raise InputError(f"column {name!r}: divide each p by the mass, and call it v = p/m")
        return (first_kind, int(first_axis or 1)), (second_kind, int(second_axis or 1))
    if _is_time_name(name):
        return "time"
    return "samples" if SAMPLES_PATTERN.fullmatch(UNIT_PATTERN.sub("", name.lower())) else None


def _is_time_name(name: str) -> bool:
    return TIME_PATTERN.fullmatch(UNIT_PATTERN.sub("", name.lower())) is not None


def _normalize_name(name: str) -> str:
    """Remove the unit, the case and the punctuation."""
    return re.sub(r"[\W_]", "", UNIT_PATTERN.sub("", name.lower()))


def _assemble_matrices(entries: dict[CovarianceEntry, Array]) -> Array:
    """Return matrices of shape (rows, 2N, 2N). An entry may be given in either order."""
    axes = [axis for entry in entries for _, axis in entry]
    first_axis = min(1, *axes)  # axes may be numbered from 0
    axis_count = max(axes) - first_axis + 1
    if axis_count > MAX_AXIS_COUNT:
        raise InputError(f"up to {MAX_AXIS_COUNT} axes can be fitted; the header has {axis_count}")
    columns = []
    for first, second in product(_list_variables(axis_count, first_axis), repeat=2):
        column = entries.get((first, second), entries.get((second, first)))
        if column is None:
            name = _format_entry((first, second), axis_count)
            raise InputError(f"column {name} is missing; every distinct entry is needed")
        columns.append(column)
    return np.column_stack(columns).reshape(-1, 2 * axis_count, 2 * axis_count)


def _list_variables(axis_count: int, first_axis: int) -> list[PhaseSpaceVariable]:
    return [(kind, first_axis + axis) for kind in "xv" for axis in range(axis_count)]


def _format_entry(entry: CovarianceEntry, axis_count: int) -> str:
    return "".join(f"{kind}{axis if axis_count > 1 else ''}" for kind, axis in entry)
