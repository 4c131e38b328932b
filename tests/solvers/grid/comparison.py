"""The measure of error in the tests of the grid solvers."""

import numpy as np


def compute_max_error(values, expected):
    """Return the largest relative L2 distance between the rows of `values` and of `expected`."""
    return np.max(np.linalg.norm(values - expected, axis=-1) / np.linalg.norm(expected, axis=-1))
