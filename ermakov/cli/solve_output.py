"""The files and the JSON object that `ermakov solve` produces."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import numpy as np

from ermakov.core.arrays import Array
from ermakov.identification.measurement import MAX_AXIS_COUNT
from ermakov.io.files import format_csv, format_json, write_atomically
from ermakov.problems.equations import Problem
from ermakov.solutions.solution import Solution
from ermakov.solutions.solution_nd import SolutionND
lazy from ermakov.identification.datafile import tabulate_covariances
lazy from ermakov.io.plotting import save_figure
lazy from ermakov.solutions.plotting import compute_common_grid, compute_moving_grids
lazy from ermakov.solvers.storage import load

COMMON_FILENAMES = ("observables.csv", "values.csv", "solution.png", "solution.safetensors")
COVARIANCE_FILENAME = "covariances.csv"
MAX_MARGINAL_COUNT = 4  # limits the size of values.csv, which has one block of rows for each axis
# The largest difference, relative to σᵢσⱼ, at which a covariance in a file matches the solution's.
# It exceeds the rounding error of another machine or version, and is smaller than any manual edit.
COVARIANCE_TOLERANCE = 1e-9
# All times share one grid if it is less than this many times as wide as the narrowest density's.
MAX_GRID_WIDTH_RATIO = 10


def list_filenames(problem: Problem) -> tuple[str, ...]:
    """Return the output files of `problem`; a coupled quantum trap adds the input of `identify`."""
    is_identifiable = problem.is_complex and 1 < problem.dimension <= MAX_AXIS_COUNT
    return (*COMMON_FILENAMES, COVARIANCE_FILENAME) if is_identifiable else COMMON_FILENAMES


def format_solution_json(solution: Solution, t: Array) -> str:
    """Return the output of ``--json``, with the observables of `solution` at the times `t`."""
    fields = {
        "format_version": 1,
        "equation": solution.problem.equation,
        "method": solution.method,
        "T": solution.problem.T,
        "error_estimate": solution.error_estimate,
        "observables": solution.columns(t),
    }
    return format_json(fields)


def write_solution(solution: Solution, directory: Path, t: Array, point_count: int) -> None:
    """Write the files that `list_filenames` names.

    Parameters
    ----------
    solution
        The solution to tabulate, plot and save.
    directory
        The directory in which to write.
    t
        The times of the tables, shape (times,).
    point_count
        The number of positions in values.csv for each time and axis.
    """
    observables = solution.columns(t)
    if isinstance(solution, SolutionND):
        values = _tabulate_marginals(solution, observables, point_count)
    else:
        values = _tabulate_values(solution, observables, point_count)
    write_atomically(directory / "observables.csv", format_csv(observables))
    write_atomically(directory / "values.csv", format_csv(values))
    if COVARIANCE_FILENAME in list_filenames(solution.problem):
        covariances = tabulate_covariances(t, solution.covariance(t))
        write_atomically(directory / COVARIANCE_FILENAME, format_csv(covariances))
    solution.save(directory / "solution.safetensors")
    save_figure(solution.plot(), directory, "solution", dpi=110, formats=["png"])


def _tabulate_marginals(
    solution: SolutionND, observables: dict[str, Array], point_count: int
) -> dict[str, Array]:
    """Return the columns of values.csv in N dimensions: the marginal densities, axis by axis."""
    t = observables["t"]
    blocks = []
    for axis in range(min(solution.problem.dimension, MAX_MARGINAL_COUNT)):
        moments = {"t": t} | {name: observables[f"{name}_{axis + 1}"] for name in ("mean", "std")}
        x, density = _sample_on_grid(partial(solution.marginal, axes=axis), moments, point_count)
        labels = {"t": np.repeat(t, point_count), "axis": np.full(x.size, axis + 1)}
        blocks.append(labels | {"x": x, "density": density})
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def _tabulate_values(
    solution: Solution, observables: dict[str, Array], point_count: int
) -> dict[str, Array]:
    """Return the columns of values.csv in one dimension."""
    x, u = _sample_on_grid(solution, observables, point_count)
    coordinates = {"t": np.repeat(observables["t"], point_count), "x": x}
    if solution.problem.is_complex:
        return coordinates | {"real": u.real, "imag": u.imag, "density": abs(u) ** 2}
    return coordinates | {"density": u}


def _sample_on_grid(
    function: Callable[[Array, Array], Array], moments: dict[str, Array], point_count: int
) -> tuple[Array, Array]:
    """Return x and `function(x, t)` on uniform grids that cover the density.

    `moments` has the columns t, mean and std. Both results have shape (times * point_count,), with
    x varying fastest. All times share one grid, unless that would not resolve the density.
    """
    t = moments["t"]
    common_grid = compute_common_grid(moments, point_count)
    moving_grids = compute_moving_grids(moments, point_count)
    if np.ptp(common_grid) < MAX_GRID_WIDTH_RATIO * np.ptp(moving_grids, axis=1).min():
        return np.tile(common_grid, len(t)), function(common_grid, t).ravel()
    return moving_grids.ravel(), np.concatenate(list(map(function, moving_grids, t, strict=True)))


def find_stale_files(output_directory: Path, filenames: Collection[str]) -> list[Path]:
    """Find the files of the directory's previous solution that the new one does not replace.

    Parameters
    ----------
    output_directory
        The directory, still with the previous result.
    filenames
        The files of the new result.

    Returns
    -------
    list of Path
        The stale files. Each is identified by its content, so a covariances.csv that the user
        wrote or edited is not included.
    """
    path = output_directory / COVARIANCE_FILENAME
    if COVARIANCE_FILENAME in filenames or not path.is_file() or path.is_symlink():
        return []
    try:
        return [path] if _matches_saved_solution(path) else []
    except OSError, ValueError:  # no readable previous solution, or not a table of numbers
        return []


def _matches_saved_solution(covariances_path: Path) -> bool:
    """Return whether `write_solution` writes this table for the solution saved beside it."""
    t = _parse_csv(covariances_path.with_name("observables.csv")).get("t")
    columns = _parse_csv(covariances_path)
    if t is None or not np.array_equal(columns.get("t", []), t):
        return False
    solution = load(covariances_path.with_name("solution.safetensors"))
    if COVARIANCE_FILENAME not in list_filenames(solution.problem):
        return False
    covariances = solution.covariance(t)
    std = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    scales = tabulate_covariances(t, std[:, :, None] * std[:, None, :])
    expected = tabulate_covariances(t, covariances)
    return list(columns) == list(expected) and all(
        np.allclose(column, expected[name], 0, COVARIANCE_TOLERANCE * scales[name], equal_nan=True)
        for name, column in columns.items()
    )


def _parse_csv(path: Path) -> dict[str, Array]:
    """Parse the output of `format_csv`. Raise ValueError for any other layout."""
    header, *rows = (line.split(",") for line in path.read_text("utf-8").splitlines())
    values = np.array([[float(cell or "nan") for cell in row] for row in rows])
    return dict(zip(header, values.T, strict=True))
