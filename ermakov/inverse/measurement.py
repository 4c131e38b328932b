"""Validate the arguments of `invert`, and sort them by x."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ermakov.core.arrays import Array, as_finite_array, require_entries
from ermakov.core.errors import InputError
from ermakov.core.validation import get_default_hbar

MAX_STATE_COUNT = 20
MAX_POINT_COUNT = 2_000_000
MIN_POINTS_PER_STATE = 5
MIN_POINT_COUNT = 16
# Limits that detect a density passed as x. The first two are relative to the peak of that column.
MAX_DENSITY_BASELINE = 0.2  # the lowest value of a noisy density is this close to 0
MAX_DENSITY_TAIL = 0.35  # limit on both ends and the median; a scan out and back has median 0.5
MAX_ROUGHNESS_RATIO = 3.0  # sorting by a true position does not make a density rougher at all


@dataclass(frozen=True)
class Measurement:
    """The arguments of `invert`, sorted by x, in the user's units. An unknown noise is None."""

    x: Array  # (points,)
    densities: Array  # (states, points)
    energies: Array  # (states,)
    density_noise: Array | None  # shaped like densities
    energy_noise: Array | None  # shaped like energies
    mass: float
    hbar: float


def validate_measurement(
    x: ArrayLike,
    densities: ArrayLike,
    energies: ArrayLike,
    density_noise: ArrayLike | None,
    energy_noise: ArrayLike | None,
    mass: float,
    hbar: float | None,
) -> Measurement:
    """Copy and sort the arguments of `invert`, which documents them, or raise `InputError`."""
    x = as_finite_array("x", x)
    densities = np.atleast_2d(as_finite_array("densities", densities))
    energies = np.atleast_1d(as_finite_array("energies", energies))
    _validate_shapes(x, densities, energies)
    order = np.argsort(x, kind="stable")
    _require_position(x, densities, order)
    if indices := find_duplicate(x):
        first, second = indices
        raise InputError(f"x must not repeat; x[{first}] and x[{second}] are both {x[first]:g}")
    for name, value in (("mass", mass), ("hbar", 1 if hbar is None else hbar)):
        if _as_positive_array(name, value).ndim:
            raise InputError(f"{name} must be one number; got shape {np.shape(value)}")
    hbar = get_default_hbar(float(mass)) if hbar is None else float(hbar)

    if density_noise is not None:
        noise = _as_positive_array("density_noise", density_noise, allow_zero=True)
        if noise.shape == energies.shape:
            noise = noise[:, None]
        density_noise = _broadcast_noise("density_noise", noise, densities.shape)[:, order]
        if not density_noise.any(axis=1).all():
            raise InputError(
                "density_noise must be positive somewhere on each state; got all zeros"
            )
    if energy_noise is not None:
        noise = _as_positive_array("energy_noise", energy_noise, allow_zero=True)
        energy_noise = _broadcast_noise("energy_noise", noise, energies.shape)
    return Measurement(
        x[order], densities[:, order], energies, density_noise, energy_noise, float(mass), hbar
    )


def describe_unit_checks(measurement: Measurement) -> str:
    """Return the advice for a `measurement` whose x and energies are on different scales."""
    return (
        f"Check that x, which runs from {measurement.x[0]:.10g} to {measurement.x[-1]:.10g}, is "
        f"the position and not a row index or a time stamp, and that mass={measurement.mass:g} and "
        f"hbar={measurement.hbar:g} are in the units of x and the energies"
    )


def _resembles_density(x: Array) -> bool:
    """Test whether x, in input order, rises smoothly from about zero to a peak and falls again."""
    peak = x.max()
    if not -MAX_DENSITY_BASELINE * peak < x.min() < MAX_DENSITY_BASELINE * peak:
        return False
    profile = x / peak
    has_tails = max(profile[0], profile[-1], np.median(profile)) < MAX_DENSITY_TAIL
    # Rows in random order have a mean squared difference of twice the variance.
    return bool(has_tails and np.mean(np.diff(profile) ** 2) < profile.var() / 2)


def _require_position(x: Array, densities: Array, order: Array) -> None:
    """Reject an x that is a density column. `order` is the permutation that sorts it."""
    if _resembles_density(x):
        raise InputError(
            f"x is not the position: it rises to {x.max():g} at index {x.argmax()} and falls "
            "again, as a density does. Pass the position column as x; if this is it, sort the rows"
        )
    input_variation = np.abs(np.diff(densities)).sum(axis=1)
    sorted_variation = np.abs(np.diff(densities[:, order])).sum(axis=1)
    is_scrambled = sorted_variation > MAX_ROUGHNESS_RATIO * input_variation
    if is_scrambled.any():
        state = is_scrambled.argmax()
        raise InputError(
            f"x is not the position: sorting the rows by x makes the density of state {state} "
            f"{sorted_variation[state] / input_variation[state]:.2g} times rougher. "
            "Pass the position column as x, not a density column"
        )


def find_duplicate(x: Array) -> list[int]:
    """Return the indices of two equal entries of `x`, or an empty list if all differ."""
    order = np.argsort(x, kind="stable")
    repeats = np.flatnonzero(np.diff(x[order]) == 0)
    return order[repeats[0] : repeats[0] + 2].tolist() if len(repeats) else []


def _validate_shapes(x: Array, densities: Array, energies: Array) -> None:
    for name, values in (("x", x), ("energies", energies)):
        if values.ndim != 1:
            raise InputError(f"{name} must be one-dimensional; got shape {values.shape}")
    if densities.ndim != 2 or densities.shape[1] != len(x):
        hint = "; transpose it" if densities.shape[0] == len(x) else ""
        raise InputError(
            f"densities must have shape (states, {len(x)}), one row for each state; "
            f"got {densities.shape}{hint}"
        )
    state_count = len(densities)
    if len(energies) != state_count:
        raise InputError(f"there are {state_count} densities but {len(energies)} energies")
    if not 1 <= state_count <= MAX_STATE_COUNT:
        raise InputError(f"densities must hold 1 to {MAX_STATE_COUNT} states; got {state_count}")
    min_count = max(MIN_POINT_COUNT, MIN_POINTS_PER_STATE * state_count)
    if not min_count <= len(x) <= MAX_POINT_COUNT:
        raise InputError(f"x must have {min_count} to {MAX_POINT_COUNT:,} points; got {len(x):,}")


def _as_positive_array(name: str, values: ArrayLike, allow_zero: bool = False) -> Array:
    array = as_finite_array(name, values)
    is_valid = array >= 0 if allow_zero else array > 0
    require_entries(name, "non-negative" if allow_zero else "positive", array, is_valid)
    return array


def _broadcast_noise(name: str, values: Array, shape: tuple[int, ...]) -> Array:
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise InputError(
            f"{name} must be one number, one for each state or of shape {shape}; got {values.shape}"
        ) from None
