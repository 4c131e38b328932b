"""Loading of saved solutions."""

from pathlib import Path

from ermakov.core.validation import prefix_errors
from ermakov.problems.serialization import deserialize_problem
from ermakov.solutions.file_format import read_solution_file, report_corruption
from ermakov.solutions.solution import Solution
from ermakov.solvers.registry import restore_from_header
lazy from ermakov.solvers.migration import load_version_1


def load(path: str | Path) -> Solution:
    """Read a file that `Solution.save` wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or Path
        A file of format version 1 or 2. Version 1 holds no solver state, so it is solved again
        unless it holds a network.

    Returns
    -------
    Solution
        A solution with the saved values and observables. An `AccuracyWarning` is issued again.

    Raises
    ------
    InputError
        If the file is missing, corrupt, or in a later format.
    """
    with prefix_errors(path):
        header = read_solution_file(path)
        with report_corruption():
            if header["format_version"] == 1:
                solution = load_version_1(header)
            else:
                edges = header["schedule_edges"]
                problem = deserialize_problem(header["problem"], schedule_edges=edges)
                solution = restore_from_header(problem, header)
                solution.failure_reason = header["failure_reason"]
            solution.error_estimate = float(header["error_estimate"])
    solution.warn_if_inaccurate()
    return solution
