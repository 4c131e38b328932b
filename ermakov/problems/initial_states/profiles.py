"""The search range and the validation of a profile, in any dimension.

A profile is the function of position that a user gives as an initial state. In the messages, "it"
is the argument `initial`, whose name the caller adds with `prefix_errors`.
"""

from functools import cache

import numpy as np

from ermakov.core.arrays import Array, Function
from ermakov.core.errors import InputError

# A profile is searched for between these distances from zero; the manual states them.
MIN_DISTANCE = 1e-15
MAX_DISTANCE = 1e12
# Between these, the square of a profile's peak neither underflows nor overflows.
MIN_PEAK = 1e-100
MAX_PEAK = 1e100
ZERO_PROFILE_MESSAGE = (
    "it is zero or NaN at every probed position; check its center and width, or pass a Gaussian"
)
INVALID_DENSITY_MESSAGE = (
    "a density must have a positive mass and a positive variance; check the sign of its values"
)


@cache
def create_log_probes(count: int) -> Array:
    """Return ascending positions that cover every scale, `count` on each side of zero."""
    side = np.geomspace(MIN_DISTANCE, MAX_DISTANCE, count)
    return np.concatenate([-side[::-1], side])


def evaluate_magnitude(profile: Function, x: Array) -> Array:
    """Return |`profile`| at `x`, with zero for NaN, which 0·∞ gives far from the support."""
    return np.fmax(np.abs(profile(x)), 0)


def evaluate_validated(profile: Function, is_complex: bool, x: Array) -> Array:
    """Return the finite values of `profile` at `x`: complex if `is_complex`, and otherwise real."""
    values = profile(x)
    is_finite = np.isfinite(values)
    if not is_finite.all():
        position = _format_position(x[is_finite.argmin()])
        raise InputError(f"it is not finite at {position}; make it zero outside its support")
    if not is_complex and np.iscomplexobj(values) and values.imag.any():
        position = _format_position(x[np.abs(values.imag).argmax()])
        raise InputError(f"a density must be real; got a complex value at {position}")
    return values + 0j if is_complex else values.real


def require_bounded(x: Array, magnitudes: Array) -> None:
    """Raise `InputError` if one of the `magnitudes` at the positions `x` is infinite."""
    if np.isinf(magnitudes.max()):
        position = _format_position(x[magnitudes.argmax()])
        raise InputError(f"it must be finite and decay; it is infinite at {position}")


def require_peak_in_range(peak: float) -> None:
    """Raise `InputError` unless the largest magnitude, `peak`, can be squared safely."""
    if not MIN_PEAK < peak < MAX_PEAK:
        raise InputError(f"its peak must lie between 1e-100 and 1e100; got {peak:g}, so rescale it")


def create_heavy_tail_error(power: int, N: int) -> InputError:
    """Return the error for an infinite variance of |profile|^`power` in `N` dimensions."""
    return InputError(
        f"it has no finite second moment within |x| < {MAX_DISTANCE:g}, so no width: "
        f"{'|ψ|²' if power == 2 else 'it'} must decay faster than 1/|x|^{N + 2}"
    )


def _format_position(position: Array) -> str:
    coordinates = ", ".join(f"{coordinate:.6g}" for coordinate in np.ravel(position))
    return f"({coordinates})" if np.ndim(position) else f"x = {coordinates}"
