"""Read a table with a column of x and a column for the density of each state."""

import re
from collections.abc import Sequence
from pathlib import Path

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.inverse.measurement import find_duplicate
from ermakov.io.tables.columns import read_columns


def read_densities(
    path: str | Path, sheet: str | None = None, columns: Sequence[str] = ()
) -> tuple[Array, Array]:
    r"""Read the arguments of `invert` from a text table, an instrument's file or a workbook.

    Parameters
    ----------
    path
        The file.
    sheet
        The sheet of a workbook, if several hold tables.
    columns
        The column names of the states, lowest first. By default all columns except x are read.

    Returns
    -------
    x : ndarray, shape (points,)
        The positions, in the unit and the order of the file.
    densities : ndarray, shape (states, points)
        The density of each state, not normalized. Without `columns`, names that are numbered from
        0 or 1 (rho0, rho1, …) determine the order of the states.

    Raises
    ------
    InputError
        If the table is malformed, lacks one of `columns`, or repeats a value of x.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "densities.csv")
    ...     _ = path.write_text("x,rho1,rho0\n-1,0.4,0.2\n0,0.0,0.6\n1,0.4,0.2\n")
    ...     x, densities = read_densities(path)
    >>> x
    array([-1.,  0.,  1.])
    >>> densities
    array([[0.2, 0.6, 0.2],
           [0.4, 0. , 0.4]])
    """
    table = read_columns(Path(path), "x", columns, sheet, may_be_index=not columns)
    x = table.values[:, 0]
    densities = table.values.T[1:]
    if indices := find_duplicate(x):
        first_row, second_row = table.row_numbers[indices]
        raise InputError(
            f"{path}: x = {x[indices[0]]:g} is repeated, in rows {first_row} and {second_row}; "
            "delete or average the repeats, or save x with more digits"
        )
    if not columns and (numbers := _parse_state_numbers(table.names[1:])):
        densities = densities[sorted(range(len(numbers)), key=numbers.__getitem__)]
    return x, densities


def _parse_state_numbers(names: list[str]) -> list[int]:
    """Return the n of names such as rho0, rho1, …, or [] unless they count from 0 or 1."""
    matches = [re.fullmatch(r"[^\d-]*(\d{1,3})\D*", name) for name in names]
    numbers = [int(match[1]) for match in matches if match]
    sequences = [list(range(first, first + len(names))) for first in (0, 1)]
    return numbers if sorted(numbers) in sequences else []
