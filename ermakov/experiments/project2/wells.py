"""Known potentials and noisy data generated from them, for studies, benchmarks and tests.

The true states solve −ψ″/2 + Vψ = Eψ by three-point finite differences on a wide, fine grid. No
estimator uses that discretization, so the data favor none of them. Archived runs depend on the
order of the random draws and of the floating-point operations in this module.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Literal, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import eigh_tridiagonal

from ermakov.core.arrays import Array, Function

NoiseLevel = Literal["original", "low"]
NOISE_LEVELS: tuple[NoiseLevel, ...] = ("original", "low")

GRID = np.linspace(-5, 5, 256)  # the grid of the original Project 2
MAX_POTENTIAL = 1e4  # V is clipped here, because a steep wall would dominate the rounding error
MIN_DENSITY_FRACTION = 0.01  # relative to the peak density; below it the data barely constrain V
MIN_MASS_ON_GRID = 0.995  # the probability that each state of a random well must have on GRID


class NoisySpectrum(NamedTuple):
    """Noisy measurements of a well: the first arguments of `invert`, in its order."""

    x: Array  # (points,)
    densities: Array  # (states, points); the noise makes some values negative
    energies: Array  # (states,)
    density_noise: Array  # (states,): the standard deviation of the noise on each density
    energy_noise: float  # the standard deviation of the noise on each energy


@dataclass(frozen=True, eq=False)
class Well:
    """A known potential with its lowest eigenstates, in units with ħ = m = 1.

    Attributes
    ----------
    name : str
        The name in records and tables.
    potential : callable
        V(x), defined on [−12, 12].
    state_count : int
        The number of eigenstates.
    """

    name: str
    potential: Function
    state_count: int = 3

    @cached_property
    def _eigenstates(self) -> tuple[Array, CubicSpline]:
        """The energies, and a spline of the normalized wavefunctions."""
        x, step = np.linspace(-12, 12, 8001, retstep=True)
        diagonal = 1 / step**2 + np.minimum(self.potential(x), MAX_POTENTIAL)
        off_diagonal = np.full(len(x) - 1, -0.5 / step**2)
        energies, vectors = eigh_tridiagonal(
            diagonal, off_diagonal, select="i", select_range=(0, self.state_count - 1)
        )
        return energies, CubicSpline(x, vectors.T / np.sqrt(step), axis=1)

    @property
    def energies(self) -> Array:
        """The true energies in increasing order, of shape (states,)."""
        return self._eigenstates[0]

    def evaluate_states(self, x: Array = GRID) -> Array:
        """Return the true wavefunctions at `x`, of shape (states, points), with arbitrary signs."""
        return self._eigenstates[1](x)

    def evaluate_densities(self, x: Array = GRID) -> Array:
        """Return the true densities at `x`, of shape (states, points)."""
        return self.evaluate_states(x) ** 2

    def sample_data(self, noise_level: NoiseLevel, seed: int, x: Array = GRID) -> NoisySpectrum:
        """Add independent Gaussian noise to the true densities and energies.

        Parameters
        ----------
        noise_level : {"original", "low"}
            "original" has the standard deviations of Project 2: 0.02 on the densities and 0.05 on
            the energies. "low" has 1% of each density's peak, and 0.01.
        seed : int
            The seed of the noise.
        x : ndarray, shape (points,)
            The points at which the densities are sampled.

        Returns
        -------
        NoisySpectrum
        """
        true_densities = self.evaluate_densities(x)
        if noise_level == "original":
            density_noise = np.full(self.state_count, 0.02)
            energy_noise = 0.05
        else:
            density_noise = 0.01 * true_densities.max(axis=1)
            energy_noise = 0.01
        rng = np.random.default_rng(seed)
        densities = rng.normal(true_densities, density_noise[:, None])
        energies = rng.normal(self.energies, energy_noise)
        return NoisySpectrum(x, densities, energies, density_noise, energy_noise)

    def compute_error(self, estimate: Array, x: Array = GRID) -> Array:
        """Return the RMS error of V, weighted by the mean true density, with no offset removed.

        Parameters
        ----------
        estimate : ndarray, shape (..., points)
            One or more estimates of V at `x`.
        x : ndarray, shape (points,)
            The points of the average.

        Returns
        -------
        ndarray, shape (...)
        """
        squared_errors = (estimate - self.potential(x)) ** 2
        weights = self.evaluate_densities(x).mean(axis=0)
        return np.sqrt(np.average(squared_errors, axis=-1, weights=weights))

    def compute_coverage(self, lower: Array, upper: Array, x: Array = GRID) -> float:
        """Return the fraction of the points `x` at which V lies between `lower` and `upper`.

        Only points where the mean true density exceeds `MIN_DENSITY_FRACTION` of its peak count.
        """
        density = self.evaluate_densities(x).mean(axis=0)
        V = self.potential(x)
        is_covered = (lower <= V) & (upper >= V)
        return float(is_covered[density > MIN_DENSITY_FRACTION * density.max()].mean())


# The original Project 2 has only the harmonic well.
_BENCHMARK_POTENTIALS: dict[str, Function] = {
    "harmonic": lambda x: x**2 / 2,
    "quartic": lambda x: x**4 / 4,
    "morse": lambda x: 8 * (1 - np.exp(-0.4 * (x + 1))) ** 2,
    "double-well": lambda x: 0.1 * (x**2 - 4) ** 2 + 0.15 * x,
    "poschl-teller": lambda x: -10 / np.cosh(x) ** 2,
}
BENCHMARK_WELLS = {name: Well(name, potential) for name, potential in _BENCHMARK_POTENTIALS.items()}
# Its steep edges test an estimator's assumption that V is smooth.
NEAR_SQUARE_WELL = Well("near-square", lambda x: 3 * (np.tanh((abs(x) - 2) / 0.1) + 1))


def _evaluate_gaussian(x: Array, center: float, width: float) -> Array:
    return np.exp(-((x - center) ** 2) / (2 * width**2))


# Each sampler draws its parameters uniformly, between a list of lower and one of upper bounds.
def _sample_finite_well(rng: np.random.Generator) -> Function:
    depth, width, center, power = rng.uniform([4, 0.7, -1, 1], [25, 2, 1, 2])
    return lambda x: -depth * np.exp(-((((x - center) ** 2 + 0.01) / (2 * width**2)) ** power))


def _sample_narrow_feature(rng: np.random.Generator) -> Function:
    stiffness, height, center, width = rng.uniform([0.7, -5, -1.5, 0.15], [3, 4, 1.5, 0.4])
    return lambda x: stiffness * x**2 / 2 + height * _evaluate_gaussian(x, center, width)


def _sample_asymmetric_well(rng: np.random.Generator) -> Function:
    rate, slope, center = rng.uniform([0.6, 1, -2], [2.5, 5, -0.5])
    sign = rng.choice([-1, 1])
    return lambda x: slope * (np.exp(-rate * (sign * x - center)) / rate + sign * x - center)


def _sample_several_minima(rng: np.random.Generator) -> Function:
    stiffness, depth, wavenumber, phase = rng.uniform([0.4, 0.5, 1.5, 0], [1.5, 4, 4, 2 * np.pi])
    return lambda x: stiffness * x**2 / 2 + depth * np.cos(wavenumber * x + phase)


def _sample_double_well(rng: np.random.Generator) -> Function:
    barrier, distance, tilt = rng.uniform([1, 1.2, -0.5], [6, 2.4, 0.5])
    return lambda x: barrier * ((x / distance) ** 2 - 1) ** 2 + tilt * x


def _sample_rugged_well(rng: np.random.Generator) -> Function:
    peaks = rng.uniform([-3, -3, 0.3], [3, 3, 1], (5, 3))

    def evaluate_potential(x: Array) -> Array:
        terms = [height * _evaluate_gaussian(x, center, width) for height, center, width in peaks]
        return 0.4 * x**2 + sum(terms)

    return evaluate_potential


_POTENTIAL_SAMPLERS: dict[str, Callable[[np.random.Generator], Function]] = {
    "finite": _sample_finite_well,
    "narrow": _sample_narrow_feature,
    "asymmetric": _sample_asymmetric_well,
    "several-minima": _sample_several_minima,
    "two-wells": _sample_double_well,
    "rugged": _sample_rugged_well,
}


def generate_random_wells(seed: int) -> Iterator[Well]:
    """Yield smooth random wells from `seed` without end, cycling through six kinds.

    A well is sampled again until its three lowest states lie within `GRID`.
    """
    rng = np.random.default_rng(seed)
    for index in count():
        for kind, sample_potential in _POTENTIAL_SAMPLERS.items():
            while True:
                well = Well(f"{kind}-{index}", sample_potential(rng))
                if np.trapezoid(well.evaluate_densities(), GRID).min() > MIN_MASS_ON_GRID:
                    break
            yield well
