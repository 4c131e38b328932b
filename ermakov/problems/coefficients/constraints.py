"""Physical constraints on coefficients: ω² and D are symmetric, and D is not negative."""

import numpy as np

from ermakov.core.arrays import Array, Function, iterate_chunks
from ermakov.core.errors import InputError
from ermakov.problems.coefficients.matrices import CHUNK_VALUE_COUNT

SYMMETRIC_COEFFICIENTS = ("omega2", "D")
ASYMMETRY_TOLERANCE = 1e-8  # relative to the largest entry; allows a matrix of finite differences
NEGATIVE_TOLERANCE = 1e-12  # relative to a scalar's largest value; allows rounding at its zeros
# Fraction of the largest entry added to the diagonal, so that a zero there amplifies no rounding.
DIAGONAL_FLOOR = 1e-6
SCALAR_CHUNK_SIZE = 2**16  # times that are evaluated together; bounds memory


def require_symmetric(name: str, coefficient: Function, t: Array) -> None:
    """Check that a matrix coefficient is symmetric and, if it is D, positive semidefinite.

    Parameters
    ----------
    name : str
        The name of the problem's argument. The caller adds it to errors with `prefix_errors`.
    coefficient : callable
        Maps times to matrices with shape (times, N, N).
    t : ndarray, shape (times,)
        The times to check.

    Raises
    ------
    InputError
        If a check fails by more than `ASYMMETRY_TOLERANCE`.
    """
    for chunk in iterate_chunks(len(t), CHUNK_VALUE_COUNT // coefficient(t[:1]).size):
        times = t[chunk]
        M = coefficient(times)
        largest = np.abs(M).max(axis=(1, 2), keepdims=True)
        is_asymmetric = np.abs(M - M.mT) > ASYMMETRY_TOLERANCE * largest
        if is_asymmetric.any():
            index, i, j = np.argwhere(is_asymmetric)[0]
            raise InputError(
                f"it must be symmetric; at t = {times[index]:.6g} entry [{i}, {j}] is "
                f"{M[index, i, j]:.9g} and entry [{j}, {i}] is {M[index, j, i]:.9g}"
            )
        if name == "D":
            # Scaling to a unit diagonal preserves the eigenvalues' signs and removes the units.
            diagonal = np.abs(M.diagonal(axis1=1, axis2=2)[:, None])
            scale = np.sqrt(diagonal + DIAGONAL_FLOOR * largest + 1e-300)
            is_negative = np.linalg.eigvalsh(M / scale / scale.mT)[:, 0] < -ASYMMETRY_TOLERANCE
            if is_negative.any():
                index = np.where(is_negative, times, np.inf).argmin()
                raise InputError(
                    "it must not be negative in any direction; got the eigenvalue "
                    f"{np.linalg.eigvalsh(M[index])[0]:.3g} at t = {times[index]:.6g}"
                )


def require_nonnegative(coefficient: Function, t: Array) -> None:
    """Raise `InputError` if the scalar `coefficient` is negative at one of the times `t`."""
    chunks = iterate_chunks(len(t), SCALAR_CHUNK_SIZE)
    values = np.concatenate([coefficient(t[chunk]) for chunk in chunks])
    minimum = values.min()
    if minimum < 0 and minimum < -NEGATIVE_TOLERANCE * values.max():
        index = np.argmax(values < -NEGATIVE_TOLERANCE * values.max())
        raise InputError(f"it must not be negative; got {values[index]:.3g} at t = {t[index]:.6g}")
