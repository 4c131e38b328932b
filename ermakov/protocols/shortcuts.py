"""Shortcuts to adiabaticity: prescribe the motion of the state, and solve for the trap.

The width and the mean position q of the state follow polynomials in s = t/T, where T is the
duration. Their equations of motion then give the trap's stiffness and center explicitly.
A prime denotes d/dt, and ρ is the state's width. The *stiffness* is ω² or γ, the *lead* is the
trap's center minus q, and a *transport* is a protocol that moves the center.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike

from ermakov.core.arrays import Array, as_finite_array

CUBIC = Polynomial([0, 0, 3, -2])  # from 0 to 1, with zero slope at both ends
QUINTIC = Polynomial([0, 0, 0, 10, -15, 6])  # from 0 to 1, with zero slope and curvature there
CUBIC_SLOPE = CUBIC.deriv()
QUINTIC_SLOPE = QUINTIC.deriv()
QUINTIC_CURVATURE = QUINTIC.deriv(2)


def _interpolate_endpoints(endpoints: tuple[float, float], ramp: Polynomial, s: Array) -> Array:
    """Interpolate between `endpoints` along `ramp`, at the fractions `s`.

    Each endpoint is weighted separately, so that a small one is not lost in the rounding error of
    a large one.
    """
    return endpoints[0] * ramp(1 - s) + endpoints[1] * ramp(s)


@dataclass(frozen=True)
class Shortcut(ABC):
    """A family of protocols between two harmonic traps, with one member for each duration T.

    The methods return arrays with the shape of s, which must lie in [0, 1].

    Attributes
    ----------
    stiffnesses : tuple of float
        The initial and final ω² or γ, both positive.
    centers : tuple of float
        The initial and final centers of the trap.
    """

    stiffnesses: tuple[float, float]
    centers: tuple[float, float]

    @property
    def distance(self) -> float:
        """The signed displacement of the trap. It is nonzero for a transport."""
        return self.centers[1] - self.centers[0]

    @property
    @abstractmethod
    def time_scale(self) -> float:
        """The characteristic time, 1/ω or 1/γ, of the weaker of the two traps."""

    @abstractmethod
    def compute_stiffness(self, s: Array, T: float) -> Array:
        """Return ω² or γ at the fractions `s` of the duration `T`."""

    @abstractmethod
    def compute_lead(self, s: Array, T: float) -> Array:
        """Return the trap's center minus q, at the fractions `s` of the duration `T`."""

    def compute_center(self, s: Array, T: float) -> Array:
        """Return the trap's center at the fractions `s` of the duration `T`."""
        return self.centers[0] + self.distance * QUINTIC(s) + self.compute_lead(s, T)


class FrictionlessShortcut(Shortcut):
    """A quantum protocol that takes each level of the initial trap to that level of the final one.

    With the relative width b = ρ/ρ₀, the Ermakov-Pinney equation gives ω² = ω₀²/b⁴ − b″/b. The trap
    leads the mean position by q″/ω².
    """

    @property
    @override
    def time_scale(self) -> float:
        return float(1 / np.sqrt(min(self.stiffnesses)))

    @override
    def compute_stiffness(self, s: Array, T: float) -> Array:
        initial, final = self.stiffnesses
        expansion = (initial / final) ** 0.25
        b = _interpolate_endpoints((1, expansion), QUINTIC, s)
        return initial / b**4 - (expansion - 1) * QUINTIC_CURVATURE(s) / (T**2 * b)

    @override
    def compute_lead(self, s: Array, T: float) -> Array:
        if not self.distance:  # the stiffness may then pass through zero
            return 0 * s
        return self.distance * QUINTIC_CURVATURE(s) / (T**2 * self.compute_stiffness(s, T))


class SwiftShortcut(Shortcut):
    """A diffusive protocol that takes the equilibrium of the initial trap to that of the final one.

    With K = D/ρ², the equation of the variance gives γ = K + K′/(2K). The trap leads the mean
    position by q′/γ.
    """

    @property
    @override
    def time_scale(self) -> float:
        return 1 / min(self.stiffnesses)

    @override
    def compute_stiffness(self, s: Array, T: float) -> Array:
        initial, final = self.stiffnesses
        K = _interpolate_endpoints(self.stiffnesses, CUBIC, s)
        return K + (final - initial) * CUBIC_SLOPE(s) / (2 * T * K)

    @override
    def compute_lead(self, s: Array, T: float) -> Array:
        if not self.distance:  # the stiffness may then pass through zero
            return 0 * s
        return self.distance * QUINTIC_SLOPE(s) / (T * self.compute_stiffness(s, T))


@dataclass(frozen=True)
class TrapSchedule:
    """The stiffness and the center of `shortcut` as functions of t, for the duration `T`.

    Unlike closures, its bound methods are coefficients that can be pickled.
    """

    shortcut: Shortcut
    T: float

    def compute_stiffness(self, t: ArrayLike) -> Array:
        """Return ω² or γ, with the shape of `t`. It is constant outside [0, T]."""
        return self.shortcut.compute_stiffness(self._normalize_time(t), self.T)

    def compute_center(self, t: ArrayLike) -> Array:
        """Return the trap's center, with the shape of `t`. It is constant outside [0, T]."""
        return self.shortcut.compute_center(self._normalize_time(t), self.T)

    def _normalize_time(self, t: ArrayLike) -> Array:
        return np.clip(as_finite_array("t", t) / self.T, 0, 1)
