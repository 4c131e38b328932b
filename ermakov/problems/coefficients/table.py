"""A coefficient that interpolates tabulated values."""

from pathlib import Path
from typing import Literal, get_args, override

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.interpolate import PchipInterpolator

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.core.validation import prefix_errors, require_known
from ermakov.numerics.gauss_legendre import find_panel
from ermakov.problems.coefficients.base import Coefficient, ResolvedCoefficient, restrict_edges
from ermakov.problems.coefficients.capture import Copier, copy_read_only
from ermakov.problems.coefficients.formula import Formula
from ermakov.problems.coefficients.inputs import convert_spline_errors, parse_float, validate_curve
lazy from ermakov.io.tables.columns import read_time_series

InterpolationRule = Literal["linear", "hold", "pchip"]
INTERPOLATION_RULES = get_args(InterpolationRule)
RANGE_TOLERANCE = 1e-12  # relative to a table's duration; allows rounding of a time at either end


class Table(Coefficient):
    """A coefficient that is interpolated between measured or exported values.

    A table is never extrapolated: it must cover [0, T], and any later time at which the solution
    is evaluated. Use `Table.read` to load one from a file.

    Parameters
    ----------
    times : array_like, shape (rows,)
        From 2 to 2,000,000 times in the problem's time unit, strictly ascending or descending.
    values : array_like, shape (rows,), (rows, N) or (rows, N, N)
        The coefficient at each time, in its own unit: a real number or, in N dimensions, a vector
        or a matrix.
    rule : {"linear", "hold", "pchip"}
        How to interpolate: with straight lines, by holding each value until the next time, or
        with monotone cubics, which have a continuous slope and do not overshoot the data.

    Attributes
    ----------
    times, values : ndarray
        Copies of the arguments, in ascending order of time.
    rule : str

    Raises
    ------
    InputError
        If an entry is not finite and real, the lengths differ, `times` repeats or is out of order,
        or `rule` is unknown. A call raises it for a time outside the table.

    See Also
    --------
    Piecewise : A different formula, function or table on each interval.

    Examples
    --------
    >>> Table([0, 1, 2], [5, 7, 7])([0.5, 1.0])
    array([6., 7.])
    >>> Table([0, 1, 2], [5, 7, 7], rule="hold")([0.5, 1.0])
    array([5., 7.])

    A center that moves in two dimensions:

    >>> Table([0, 2], [[0, 0], [4, 2]])(1.0)
    array([2., 1.])
    """

    def __init__(
        self, times: ArrayLike, values: ArrayLike, rule: InterpolationRule = "linear"
    ) -> None:
        require_known("rule", rule, INTERPOLATION_RULES)
        self.times, self.values = validate_curve("times", times, values, max_ndim=3)
        self.rule = rule
        self.shape = self.values.shape[1:]
        if rule == "pchip":
            with convert_spline_errors():
                self._spline = PchipInterpolator(self.times, self.values)
            self._value_range = (self.values.min(), self.values.max())

    @classmethod
    def read(
        cls,
        path: str | Path,
        column: str | None = None,
        *,
        rule: InterpolationRule = "linear",
        sheet: str | None = None,
        convert: str = "value",
        time_unit: float | str = 1,
    ) -> Table:
        r"""Read a scalar coefficient from a CSV or text file, or from a workbook.

        The times are in the column named ``t`` or ``time``, or otherwise in the first column.

        Parameters
        ----------
        path : str or Path
            The file.
        column : str, optional
            The name of the column of values; the other columns may then hold anything. It is
            required if there is more than one column besides the times.
        rule : {"linear", "hold", "pchip"}
            How to interpolate the converted values; see `Table`.
        sheet : str, optional
            The name of a workbook's sheet. It is required if several sheets hold tables.
        convert : str
            A formula in ``value`` that converts each value in the file to the coefficient.
        time_unit : float or str
            The file's time unit in the problem's time unit, as a positive number or a constant
            formula. Each time is multiplied by it. For a column that counts samples, pass the
            sample interval.

        Returns
        -------
        Table

        Raises
        ------
        InputError
            If the file cannot be read or holds no such table, the choice of column or sheet is
            ambiguous, `convert` is not a formula in ``value`` or gives a value that is not finite
            and real, or `time_unit` is not positive.

        Examples
        --------
        Convert a trap frequency in Hz against time in ms to ω² in 1/s² against time in s:

        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as directory:
        ...     path = Path(directory, "ramp.csv")
        ...     _ = path.write_text("t (ms),f (Hz),power\n0,10,1\n500,20,4\n")
        ...     omega2 = Table.read(path, "f (Hz)", convert="(2*pi*value)^2", time_unit=1e-3)
        >>> omega2.times
        array([0. , 0.5])
        >>> omega2.values.round()
        array([ 3948., 15791.])
        """
        with prefix_errors("convert"):
            conversion = Formula(str(convert), "value")
            if conversion.constant is not None:
                raise InputError(
                    f'it must be a formula in value, such as "(2*pi*value)^2"; got {convert!r}'
                )
        unit = parse_float("time_unit", time_unit, positive=True)
        times, values = read_time_series(Path(path), column, sheet, allow_sample_index=unit != 1)
        return cls(times * unit, conversion(values), rule)

    def __call__(self, t: ArrayLike) -> Array:
        """Return the interpolated values at the times `t`, with shape ``np.shape(t) + shape``."""
        t = np.asarray(t, float)
        self._require_covered(t.min(initial=np.inf), t.max(initial=-np.inf))
        if self.rule == "hold":
            held_row = np.searchsorted(self.times[1:], t, side="right")
            return self.values[held_row]
        if self.rule == "pchip":  # clipped, since rounding must not take D below zero
            return np.clip(self._spline(t), *self._value_range)
        if not self.shape:
            return np.asarray(np.interp(t, self.times, self.values))
        row = find_panel(self.times, t)
        left: Array = self.times[row]
        right: Array = self.times[row + 1]
        fraction = (t - left) / (right - left)
        fraction = np.reshape(fraction, t.shape + (1,) * len(self.shape))
        left_term: Array = (1 - fraction) * self.values[row]
        return left_term + fraction * self.values[row + 1]

    @override
    def resolve_interval(self, start: float, end: float, horizon: float) -> ResolvedCoefficient:
        self._require_covered(start, end)
        return ResolvedCoefficient(self, restrict_edges(self.times, start, end))

    @override
    def capture_inputs(self, copier: Copier) -> Coefficient:
        return self._copy_with(times=copy_read_only(self.times), values=copy_read_only(self.values))

    def _require_covered(self, start: float, end: float) -> None:
        first = self.times[0]
        last = self.times[-1]
        margin = RANGE_TOLERANCE * (last - first)
        if start < first - margin or end > last + margin:
            uncovered = start if start < first - margin else end
            raise InputError(
                f"the table covers t = {first:g} to {last:g}, not t = {uncovered:.12g}; "
                "add rows that reach that time"
            )

    def __repr__(self) -> str:
        return f"a table of {len(self.times):,} rows ({self.rule})"
