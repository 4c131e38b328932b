"""Array types, conversion of users' arrays, and iteration in chunks.

The aliases are evaluated lazily, so importing `Tensor` from this module does not load torch. Use
``torch.Tensor`` in `isinstance`.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import torch

from ermakov.core.errors import InputError

type Array = NDArray[Any]
type Tensor = torch.Tensor
type DeviceArray = Array | Tensor  # an Array on the device "cpu", and a Tensor on any other
type Function = Callable[[Array], Array]


def as_finite_array(name: str, values: ArrayLike, allow_complex: bool = False) -> Array:
    """Convert a user's argument to a finite array in double precision.

    Parameters
    ----------
    name : str
        The name of the argument, for error messages.
    values : array_like
        The value of the argument, of any shape.
    allow_complex : bool
        Whether complex entries are valid.

    Returns
    -------
    ndarray
        A copy of `values`: complex128 if they are complex, and float64 otherwise.

    Raises
    ------
    InputError
        If an entry is not numeric, not finite, masked, or complex without `allow_complex`.

    Examples
    --------
    >>> as_finite_array("t", [0, 1])
    array([0., 1.])
    >>> as_finite_array("t", [0, np.nan])
    Traceback (most recent call last):
    ermakov.core.errors.InputError: t must be finite; t[1] is nan
    """
    try:
        array = np.asarray(values)
        is_complex = np.iscomplexobj(array)
        if is_complex and not allow_complex:
            raise TypeError("they must be real")
        array = array.astype(complex if is_complex else float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if np.ma.is_masked(values):
        raise InputError(f"{name} must have no masked entries; remove or fill them")
    require_entries(name, "finite", array, np.isfinite(array))
    return array


def require_entries(name: str, requirement: str, array: Array, is_valid: Array) -> None:
    """Raise `InputError` for the first entry of `array` at which the mask `is_valid` is false.

    The message reads "`name` must be `requirement`", followed by the entry's index and value.
    """
    if not is_valid.all():
        index = tuple(np.argwhere(~is_valid)[0].tolist())
        location = f"{name}{list(index)} is" if index else "got"
        raise InputError(f"{name} must be {requirement}; {location} {array[index]:g}")


def iterate_chunks(count: int, chunk_size: int) -> Iterator[slice]:
    """Return consecutive slices of length `chunk_size` (at least 1) that cover range(`count`).

    There is one slice even if `count` is 0, so that the results can always be concatenated.

    Examples
    --------
    >>> ["abcde"[chunk] for chunk in iterate_chunks(5, 2)]
    ['ab', 'cd', 'e']
    """
    chunk_size = max(chunk_size, 1)
    return (slice(start, start + chunk_size) for start in range(0, max(count, 1), chunk_size))
