"""Recovery of a uniform grid from values that were printed with too few digits to differ.

Each printed value confines its grid points to within half a unit of its last digit. The origin and
the spacing of the grid are a solution of these linear inequalities.
"""

import re

import numpy as np

from ermakov.core.arrays import Array
from ermakov.io.tables.number_table import NumberTable

# The minimum number of repeats, which are rows with the same printed value as the previous row.
# Fewer may be duplicated rows or jumps in a uniform table, which also fit a finer grid.
MIN_REPEAT_COUNT = 4
# A signal's changes at the repeats and elsewhere count as similar up to this ratio.
MAX_CHANGE_RATIO = 2
TIE_TOLERANCE = 1e-6  # in units of the last digit: a tie may have been rounded either way
BISECTION_STEP_COUNT = 64  # resolves the spacing to double precision
MAX_SIGNIFICANT_DIGITS = 17  # enough to identify any double
LOG_TOLERANCE = 1e-14  # keeps the rounded logarithm of a power of ten from falling below it


def restore_uniform_grid(table: NumberTable) -> Array:
    """Return the first column, with repeats caused by rounding replaced by a uniform grid.

    The grid must round to every printed value. Repeats that look intentional are kept: a few
    isolated ones, the same count of every value, or those at which the other columns jump or
    are duplicated.

    Parameters
    ----------
    table
        The independent variable, then the signals.

    Returns
    -------
    ndarray, shape (rows,)
        The restored grid, or else the first column unchanged.
    """
    printed = table.values[:, 0]
    is_repeat = printed[1:] == printed[:-1]
    if is_repeat.sum() < MIN_REPEAT_COUNT:
        return printed
    # The first and the last row of each run of equal printed values.
    first_indices = np.flatnonzero(np.append(True, ~is_repeat))
    last_indices = np.append(first_indices[1:], len(printed)) - 1
    sign = 1 if printed[-1] > printed[0] else -1
    centers = sign * printed[first_indices]
    cells = table.get_printed_cells(0, first_indices)
    with np.errstate(all="ignore"):  # values near 1e308 overflow, and then fit no grid
        if (
            cells is None
            or not (np.diff(centers) > 0).all()
            or np.ptp(last_indices - first_indices) == 0
            or any(_has_jumps(signal, is_repeat) for signal in table.values.T[1:])
        ):
            return printed
        radii = (0.5 + TIE_TOLERANCE) * _compute_resolutions(cells, centers)
        grid = _fit_grid(first_indices, last_indices, centers, radii)
        if grid is None:
            return printed
        origin, spacing = grid
        return sign * (origin + spacing * np.arange(len(printed)))


def _has_jumps(signal: Array, is_repeat: Array) -> bool:
    """Return whether `signal` changes differently at the repeats than between them."""
    repeat_indices = np.flatnonzero(is_repeat)
    window = slice(max(repeat_indices[0] - 1, 0), repeat_indices[-1] + 2)
    changes = np.diff(signal)[window]
    at_repeats = changes[is_repeat[window]]
    elsewhere = changes[~is_repeat[window]]
    # One set of changes is much smaller than the other, or all of the opposite sign.
    return any(
        MAX_CHANGE_RATIO * np.abs(first).max() < np.median(np.abs(second))
        or first.max() < 0 < second.min()
        for first, second in ((at_repeats, elsewhere), (elsewhere, at_repeats))
    )


def _compute_resolutions(cells: list[str], values: Array) -> Array:
    """Return the unit of the last digit of each cell, allowing for omitted trailing zeros.

    The column is taken to have the most significant digits and the most decimals of any cell.
    """
    digits = [re.sub(r"[eEdD].*|\D", "", cell) for cell in cells]
    digit_counts = np.array([len(text.lstrip("0") or text) for text in digits])
    is_zero = values == 0
    exponents = np.floor(np.log10(np.abs(np.where(is_zero, 1, values))) + LOG_TOLERANCE)
    # A value with the decimal exponent e and d significant digits has the unit 10^(e + 1 − d).
    finest = 10.0 ** (exponents + 1 - digit_counts).min()
    resolutions = 10.0 ** (exponents + 1 - digit_counts[~is_zero].max())
    return np.where(is_zero, finest, np.maximum(resolutions, finest))


def _fit_grid(
    first_indices: Array, last_indices: Array, centers: Array, radii: Array
) -> tuple[float, float] | None:
    """Return the origin and spacing of a grid within `radii` of `centers`, or None if none is.

    Each center applies to the grid points from its first index to its last.
    """
    lower = centers - radii
    upper = centers + radii

    # A record that starts at the printed t = 0 must still cover it, so that origin is preferred.
    origin = centers[0]
    min_spacing = ((lower[1:] - origin) / first_indices[1:]).max()
    max_spacing = ((upper - origin) / last_indices).min()
    if 0 < min_spacing <= max_spacing < np.inf:
        return origin, _find_shortest_decimal(min_spacing, max_spacing)

    # The width of the range of valid origins is concave in the spacing; bisect for its maximum.
    min_spacing = 0.0
    max_spacing = (upper[-1] - lower[0]) / last_indices[-1]
    for _ in range(BISECTION_STEP_COUNT):
        spacing = (min_spacing + max_spacing) / 2
        min_origins = lower - spacing * first_indices
        max_origins = upper - spacing * last_indices
        # The derivative of that width is the difference between these two indices.
        if first_indices[min_origins.argmax()] > last_indices[max_origins.argmin()]:
            min_spacing = spacing
        else:
            max_spacing = spacing
    if not -np.inf < min_origins.max() <= max_origins.min() < np.inf:
        return None
    return (min_origins.max() + max_origins.min()) / 2, spacing


def _find_shortest_decimal(lower: float, upper: float) -> float:
    """Return the number in [lower, upper] with the fewest digits, as sample intervals have."""
    middle = (lower + upper) / 2
    candidates = (float(f"{middle:.{count}e}") for count in range(MAX_SIGNIFICANT_DIGITS))
    return next((candidate for candidate in candidates if lower <= candidate <= upper), lower)
