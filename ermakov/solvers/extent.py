"""The extent of an initial wavefunction in phase space, and the frame that encloses it best.

`compute_frame_conditions` minimizes the mean oscillator level, but the highest level sets the cost
of a solver. So `compute_extent` chooses the width for which the tails extend equally far in the
frame's coordinate ξ = (x − q)/ρ and in its wavenumber.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array
from ermakov.frames.quantum import FrameInitialConditions, compute_frame_conditions
from ermakov.numerics.fourier import resample_periodic
from ermakov.problems.equations import Schrodinger
from ermakov.problems.initial_states.samples import Samples

MIN_TAIL_FRACTION = 1e-13  # relative to the L2 norm; empirical, a little above rounding errors
MAX_TAIL_FRACTION = 0.5  # the search in `compute_extent` ends here, even if X·K is too large
TAIL_FRACTION_GROWTH = 1.5  # multiplies the tail fraction in each step of the search; empirical
WIDTH_TOLERANCE = 0.03  # relative; a width this close to that of the moments is replaced by it


class Extent(NamedTuple):
    """A box |x − q| ≤ X, |k| ≤ K in phase space that contains an initial wavefunction.

    Attributes
    ----------
    frame_conditions : FrameInitialConditions
        The frame, with the center q, in which the box is about square.
    dephased_samples : Samples
        ψ₀ e^(−iS/ħ), the state without the phase of the frame. The box applies to it.
    X, K : float
        The half widths of the box, in position and in wavenumber.
    tail_fraction : float
        The fraction of the L2 norm that lies beyond each of the two bounds.
    """

    frame_conditions: FrameInitialConditions
    dephased_samples: Samples
    X: float
    K: float
    tail_fraction: float


class TailProfile:
    """The fraction of the L2 norm of `values` at `coordinates` beyond each distance from zero."""

    def __init__(self, coordinates: Array, values: Array) -> None:
        order = np.argsort(-np.abs(coordinates))
        tail_sums = np.cumsum(np.abs(values[order]) ** 2) + 1e-300  # keeps the logarithm finite
        self._radii = np.abs(coordinates[order])
        self._log_fractions = np.log(tail_sums / tail_sums[-1]) / 2

    def find_radius(self, fraction: float) -> float:
        """Return the distance from zero beyond which this `fraction` of the L2 norm lies."""
        return float(np.interp(np.log(fraction), self._log_fractions, self._radii))


def compute_extent(problem: Schrodinger, max_area: float) -> Extent:
    """Bound the initial state of `problem`, truncating its tails until X·K ≤ `max_area`."""
    samples = problem.initial_samples
    conditions = compute_frame_conditions(problem)
    dephased = _remove_frame_phase(samples, conditions, problem.hbar / problem.mass)
    position_tail = TailProfile(dephased.compute_offsets(conditions.q), dephased.values)
    spectral_tail = TailProfile(dephased.k, np.fft.fft(dephased.values))
    fraction = max(samples.error / 4, MIN_TAIL_FRACTION)
    while True:
        X = position_tail.find_radius(fraction)
        K = spectral_tail.find_radius(fraction)
        if not (max_area < X * K and fraction < MAX_TAIL_FRACTION):
            break
        fraction *= TAIL_FRACTION_GROWTH
    rho = float(np.sqrt(X / K))
    if abs(rho / conditions.rho - 1) < WIDTH_TOLERANCE:
        rho = conditions.rho
    drho = conditions.drho * rho / conditions.rho  # keeps the chirp
    return Extent(conditions._replace(rho=rho, drho=drho), dephased, X, K, fraction)


def _remove_frame_phase(psi: Samples, frame: FrameInitialConditions, kappa: float) -> Samples:
    """Return ψ₀ e^(−iS/ħ), on a grid that resolves the wavenumbers that this factor adds."""
    k = frame.dq / kappa
    chirp = frame.drho / (kappa * frame.rho)
    added_wavenumber = abs(k) + abs(chirp) * np.abs(psi.compute_offsets(frame.q)).max()
    count = len(psi.values) + round(added_wavenumber * psi.length / np.pi)
    fine = replace(psi, spacing=psi.length / count, values=resample_periodic(psi.values, count))
    offsets = fine.compute_offsets(frame.q)
    return replace(fine, values=fine.values * np.exp(-1j * offsets * (k + chirp * offsets / 2)))
