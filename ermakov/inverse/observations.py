"""Prepare a measurement for the fit: crop it to the support of the states, bin it and scale it.

The box ends where the extrapolated tails of all densities vanish. The scaled units put its walls
at ±`BOX_RADIUS` and make ħ = m = 1. A *lobe* is a part of a density between two zeros. An end of
the data is *truncated* if a density is still large there.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import median_filter, uniform_filter1d

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.inverse.measurement import Measurement, describe_unit_checks
from ermakov.inverse.noise import apply_noise_floor, correct_clipping, estimate_noise

BOX_RADIUS = 5.0  # the walls are at ±BOX_RADIUS in scaled x
MAX_BIN_COUNT = 1024  # limits the run time
MIN_Z_SCORE = 5.0  # standard deviations at which a deviation is significant
MIN_NOISE = 1e-4  # the accuracy of the model, relative to the peak density or in scaled energy
# These three are relative to the peak of a density.
TAIL_DENSITY = 1e-3  # below it a density counts as a tail, however low the noise
WALL_DENSITY = 3e-5  # the value of the extrapolated tails at the walls
TRUNCATION_DENSITY = 0.2  # data that end above it end inside the well
MAX_OUTLIER_RATIO = 3.0  # peak heights by which one value may differ from its neighbors
MAX_NOISE_RATIO = 1e150  # relative to the peak density; sums of larger squares could overflow
MAX_GAP_RATIO = 3.0  # largest gap in x, relative to the range of the central 80% of the points
MAX_FLOOR_RISE = 1.0  # scaled energy: about the weakest binding whose tail fits in the box
DEFAULT_ENERGY_NOISE = 0.02  # relative to the mean level spacing


class Units(NamedTuple):
    """The scaling x = center + length·x̃ and E = offset + energy·Ẽ, which makes ħ = m = 1."""

    center: float
    length: float
    offset: float
    energy: float

    def scale_x(self, x: ArrayLike) -> Array:
        """Convert `x` from the user's unit to the scaled one."""
        return (np.asarray(x, float) - self.center) / self.length

    def unscale_x(self, x: Array) -> Array:
        """Convert the scaled `x` to the user's unit."""
        return self.center + self.length * x

    def unscale_energy(self, energies: Array) -> Array:
        """Convert the scaled `energies` to the user's unit and offset."""
        return self.offset + self.energy * energies


@dataclass(frozen=True)
class Observations:
    """The data of the fit in scaled units, with each density divided by its smoothed peak."""

    x: Array  # (points,), ascending
    densities: Array  # (states, points)
    density_noise: Array  # standard deviations, shaped like densities
    energies: Array  # (states,)
    energy_noise: Array  # standard deviations, shaped like energies
    bin_counts: Array  # the number of measured points that each x averages
    lobe_width: float  # the full width at half maximum of the ground state's tallest lobe
    is_noise_known: bool  # whether the user gave density_noise
    units: Units
    truncation_density: float = TRUNCATION_DENSITY

    @cached_property
    def smoothed(self) -> Array:
        """The moving averages of `densities`."""
        return uniform_filter1d(self.densities, _get_window_size(len(self.x)))

    @cached_property
    def support(self) -> tuple[float, float]:
        """The x between which a density is significant; infinite where the data end first."""
        smoothed_noise = self.density_noise / np.sqrt(_get_window_size(len(self.x)))
        threshold = np.clip(4 * smoothed_noise, TAIL_DENSITY, 0.3)
        is_significant = (self.smoothed > threshold).any(axis=0)
        edges = np.concatenate([[-np.inf], self.x, [np.inf]])
        return edges[is_significant.argmax()], edges[-1 - is_significant[::-1].argmax()]

    def find_well_limits(self, nodes: Array, potential: Array) -> tuple[float, float]:
        """Find the interval outside which V must not fall below the highest measured level.

        A prior extrapolates V as a polynomial, which may descend into a well past the data. The
        levels of that well would displace the measured ones, which are the lowest. So where the
        data end before the densities do, the interval ends at the first barrier past them.

        Parameters
        ----------
        nodes, potential
            Ascending x and V there, both of shape (nodes,), in scaled units.

        Returns
        -------
        tuple of float
            The left and the right limit in scaled x, either of which may be infinite.
        """
        left, right = self.support
        barrier = nodes[potential > self.energies.max()]
        if np.isinf(left):
            limit = -np.inf if 0 in self.truncated_ends else self.x[0] - self.lobe_width
            left = barrier[barrier <= self.x[0]].max(initial=limit)
        if np.isinf(right):
            limit = np.inf if -1 in self.truncated_ends else self.x[-1] + self.lobe_width
            right = barrier[barrier >= self.x[-1]].min(initial=limit)
        return left, right

    def confine_potential(self, x: Array, potential: Array, limits: tuple[float, float]) -> Array:
        """Raise V above the highest measured level outside an interval.

        The lower bound rises with the distance, since a plateau at that level would hold states
        in resonance with it.

        Parameters
        ----------
        x, potential
            Positions and V there, of one shape, in scaled units.
        limits
            The left and the right end of the interval, in scaled x.

        Returns
        -------
        Array
            V, with the shape of `x`.
        """
        distance = np.maximum(limits[0] - x, x - limits[1])
        floor = self.energies.max() + np.minimum(distance, MAX_FLOOR_RISE)
        raised: Array = np.maximum(potential, floor)
        return np.where(distance > 0, raised, potential)

    @cached_property
    def truncated_ends(self) -> list[int]:
        """The indices, 0 or −1, of the ends at which a density is still large."""
        return [end for end in (0, -1) if self.smoothed[:, end].max() > self.truncation_density]

    def reestimate_noise(self, fitted: Array) -> Observations:
        """Return the data with any unknown noise estimated from the residuals of `fitted`."""
        if self.is_noise_known:
            return self
        weights = np.sqrt(self.bin_counts)
        noise = [
            estimate_noise(self.x, weights * (measured - density), density, order=1) / weights
            for measured, density in zip(self.densities, fitted, strict=True)
        ]
        return replace(self, density_noise=np.maximum(noise, MIN_NOISE))


def prepare_observations(measurement: Measurement) -> Observations:
    """Crop, bin and scale `measurement`, or raise `InputError` if it cannot be fitted."""
    x = measurement.x
    densities, noise = _normalize_densities(measurement)
    left, right, peaks = _find_walls(x, densities, noise)
    length = (right - left) / (2 * BOX_RADIUS)
    with np.errstate(all="ignore"):
        energy = np.square(measurement.hbar / length) / measurement.mass
    units = Units((left + right) / 2, length, measurement.energies[0], energy)
    is_inside = (left <= x) & (x <= right)
    _reject_position_outlier(x[is_inside])
    x = units.scale_x(x[is_inside])

    bin_starts = np.arange(len(x))
    if len(x) > MAX_BIN_COUNT:
        _, bin_starts = np.unique(np.floor(x * MAX_BIN_COUNT / (2 * BOX_RADIUS)), return_index=True)
    bin_counts = np.diff(bin_starts, append=len(x))

    def average_bins(values: Array) -> Array:
        return np.add.reduceat(values, bin_starts, axis=-1) / bin_counts

    x = average_bins(x)
    densities = average_bins(densities[:, is_inside] / peaks)
    noise = np.sqrt(average_bins((noise[:, is_inside] / peaks) ** 2) / bin_counts)
    lobe_width = _measure_lobe_width(x, densities[0], noise[0])
    energies, energy_noise = _scale_energies(measurement, units, lobe_width)
    return Observations(
        x=x,
        densities=densities,
        density_noise=np.maximum(noise, MIN_NOISE),
        energies=energies,
        energy_noise=np.maximum(energy_noise, MIN_NOISE),
        bin_counts=bin_counts,
        lobe_width=lobe_width,
        is_noise_known=measurement.density_noise is not None,
        units=units,
    )


def _normalize_densities(measurement: Measurement) -> tuple[Array, Array]:
    """Return each density and its noise, divided by the maximum of that density."""
    x = measurement.x
    densities = np.empty(measurement.densities.shape)
    noise = np.empty_like(densities)
    for n, density in enumerate(measurement.densities):
        median = median_filter(density, 3, mode="mirror")
        if median.max() <= 0:
            raise InputError(f"the density of state {n} is nowhere positive at adjacent points")
        deviations = np.abs(density - median)
        if deviations.max() > MAX_OUTLIER_RATIO * median.max():
            index = deviations.argmax()
            outlier = f"{density[index]:g} at x = {x[index]:g}"
            raise InputError(f"state {n} has the outlier {outlier}; correct or remove that point")
        densities[n] = correct_clipping(density / density.max())
        if measurement.density_noise is None:
            smoothed = uniform_filter1d(densities[n], _get_window_size(len(x)))
            noise[n] = estimate_noise(x, densities[n], smoothed, order=4)
        elif (max_noise := measurement.density_noise[n].max()) / MAX_NOISE_RATIO > density.max():
            raise InputError(
                f"density_noise reaches {max_noise:g} for state {n}, whose peak is only "
                f"{density.max():g}; give the standard deviation in the units of the densities"
            )
        else:
            noise[n] = apply_noise_floor(measurement.density_noise[n] / density.max(), densities[n])
    return densities, noise


def _reject_position_outlier(x: Array) -> None:
    """Reject a distant x, such as one without its decimal point, which would stretch the box."""
    low, high = x[[len(x) // 10, -1 - len(x) // 10]]
    if np.diff(x).max() > MAX_GAP_RATIO * (high - low):
        outlier = x[0] if low - x[0] > x[-1] - high else x[-1]
        raise InputError(f"x = {outlier:g} lies far from the rest ({low:g} to {high:g}); remove it")


def _measure_lobe_width(x: Array, density: Array, noise: Array) -> float:
    """Return the full width at half maximum of the tallest lobe."""
    # Average over two more points for each 2.5% of noise.
    smoothed = uniform_filter1d(density, 1 + 2 * int(np.median(noise) / 0.025))
    peak_index = smoothed.argmax()
    low_indices = np.flatnonzero(smoothed < smoothed[peak_index] / 2)
    right = min(x[low_indices[low_indices > peak_index]], default=x[-1])
    return right - max(x[low_indices[low_indices < peak_index]], default=x[0])


def _scale_energies(measured: Measurement, units: Units, lobe_width: float) -> tuple[Array, Array]:
    """Return the energies and their noise in scaled units, after checking their range and order."""
    quantum = 4 * np.log(2) / lobe_width**2  # ħω of an oscillator with that lobe width
    span = np.ptp(measured.energies)
    if not (1e-250 < units.energy < 1e250 and span < 1e4 * quantum * units.energy):
        raise InputError(
            f"mass, hbar, x and the energies are not in the same units: the energies span {span:g},"
            f" where a state this wide has levels about {quantum * units.energy:.1g} apart. "
            f"{describe_unit_checks(measured)}"
        )
    energies = (measured.energies - units.offset) / units.energy
    if measured.energy_noise is None:
        spacing = max(np.ptp(energies) / max(len(energies) - 1, 1), quantum / 4)
        noise = np.full_like(energies, DEFAULT_ENERGY_NOISE * spacing)
    else:
        noise = measured.energy_noise / units.energy
    # Noise may swap two close levels, but not two that it resolves.
    is_descending = -np.diff(energies) > MIN_Z_SCORE * np.hypot(noise[1:], noise[:-1])
    if is_descending.any():
        high, low = measured.energies[is_descending.argmax() :][:2]
        raise InputError(f"energies must ascend to within energy_noise; {low:g} follows {high:g}")
    return energies, noise


def _get_window_size(point_count: int) -> int:
    """Return the odd length of a moving average over about 1/40 of `point_count`."""
    return 2 * (point_count // 80) + 1


def _find_walls(x: Array, densities: Array, noise: Array) -> tuple[float, float, Array]:
    """Return the left and the right end of the box, and the peaks with shape (states, 1)."""
    support_size = len(x)
    for _ in range(6):  # a narrower support allows less smoothing, which narrows it again
        window_size = _get_window_size(support_size)
        smoothed = uniform_filter1d(densities, window_size)
        peaks = smoothed.max(axis=1, keepdims=True)
        smoothed_noise = np.sqrt(np.abs(uniform_filter1d(noise**2, window_size)) / window_size)
        if states := np.flatnonzero((smoothed < 4 * smoothed_noise).all(axis=1)).tolist():
            raise InputError(f"the density of state {states[0]} does not rise above its noise")
        threshold = np.clip(MIN_Z_SCORE * smoothed_noise / peaks, TAIL_DENSITY, 0.8)
        support = np.flatnonzero((smoothed / peaks > threshold).any(axis=0))
        previous_size = support_size
        support_size = int(np.ptp(support)) + 1
        if support_size > previous_size / 2:
            break
    envelope = (smoothed / peaks).max(axis=0)
    extent = x[support[-1]] - x[support[0]]
    if support_size < 2 * len(densities) + 3:
        raise InputError(f"the densities cover only {support_size} points; a finer grid is needed")

    def extrapolate_tail(edge: int, direction: int) -> float:
        """Continue the exponential decay from the outermost high density to the index `edge`."""
        height = max(envelope[edge], TAIL_DENSITY)
        if edge in (0, len(x) - 1) and height > TRUNCATION_DENSITY:
            return x[edge] + direction * 1.2 * extent  # a truncated end has no tail to continue
        inner_height = min(max(0.3, 4 * height), 1)
        inner = np.flatnonzero(envelope >= inner_height)[-1 if direction > 0 else 0]
        decay_length = abs(x[edge] - x[inner]) / max(np.log(envelope[inner] / height), 0.1)
        margin = np.clip(decay_length * np.log(height / WALL_DENSITY), 0.1 * extent, 0.75 * extent)
        return x[edge] + direction * margin

    return extrapolate_tail(int(support[0]), -1), extrapolate_tail(int(support[-1]), +1), peaks
