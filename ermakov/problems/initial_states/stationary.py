"""The stationary levels of a potential of any shape and scale, and a condensate's ground state.

The Hamiltonian is discretized with Fourier derivatives on a periodic box, and diagonalized as a
dense matrix. A semiclassical estimate gives the first box, which is refined in one of two ways:

- `_GrowingBox` is uniform. It grows, and its spacing shrinks, until the levels vanish at both ends
  of the box and at the edge of the band.
- `_StretchedBox` is for levels near the top of a finite well. Its spacing grows exponentially
  outside the well, so that it holds any bound level from the start, and only the spacing shrinks.

A *level* is an eigenstate, and the *band* is the range of wavenumbers that the grid resolves. A
level has two error indicators: its *tails*, which are its magnitudes at both ends of the box and at
the edge of the band, and its *rounding* error, by which it may mix with a neighboring level.
"""

from bisect import bisect_left
from typing import NamedTuple, override

import numpy as np

from ermakov.core.arrays import Array, Function
from ermakov.core.errors import InputError
from ermakov.numerics.fourier import compute_wavenumbers
from ermakov.problems.initial_states.profiles import create_log_probes

PROBE_COUNT = 2048  # points on each side of zero at which a trap is scanned, 3% apart
DEFAULT_POINT_LIMIT = 2048  # bounds the time of a dense diagonalization
MAX_POINT_COUNT = 6144  # the limit for many levels, at POINTS_PER_LEVEL each
POINTS_PER_LEVEL = 12  # empirical
TAIL_TOLERANCE = 1e-11  # largest entry of a unit vector at the ends of the box and of the band
ERROR_SAFETY_FACTOR = 10  # multiplies a level's largest error indicator; empirical
USABLE_ERROR = 1e-4  # largest error of a level whose population is reported
POINTS_PER_E_FOLDING = 12  # points over which a stretched spacing initially grows by the factor e
MIN_POINTS_PER_WELL = 16  # a shallow well is much narrower than its level's wavelength
E_FOLDING_COUNT = 16  # so that the box is some million spacings wide, and holds any bound level
PENALTY_POWER = 400  # so that only the outer few percent of the band are penalized
# A level within this fraction of the well's depth from the top counts as unbound.
MIN_BINDING_FRACTION = 1e-9
STRETCH_TOLERANCE = 1e-8  # error tolerance on a stretched grid, whose refinement costs seconds
REFINEMENT_FACTOR = 1.4  # multiplies the length of the box and divides the spacing; empirical
MAX_ITERATION_COUNT = 2000  # iterations for a condensate's ground state; empirical


class NoStationaryStateError(InputError):
    """The trap has no stationary state of the requested kind."""


class Stretch(NamedTuple):
    """A map x(s) that is the identity within `radius` of `center` and grows exponentially outside.

    A uniform grid in s then reaches the long tail of a weakly bound level with few points.
    """

    center: float = 0.0
    radius: float = np.inf
    length: float = 1.0  # the distance in s over which the spacing in x grows e-fold

    def __call__(self, s: Array) -> tuple[Array, Array]:
        """Return x and dx/ds at `s`."""
        if np.isinf(self.radius):
            return s, np.ones_like(s)
        offsets: Array = np.outer([1, -1], s - self.center)
        right, left = np.exp((offsets - self.radius) / self.length)
        return s + self.length * (right - left), 1 + right + left


class TrapLevels(NamedTuple):
    """The lowest levels of a trap on a grid.

    Attributes
    ----------
    x : ndarray, shape (points,)
        Uniformly spaced values of the argument s of `stretch`.
    states : ndarray, shape (points, levels)
        ψ·√(dx/ds) for each level, with unit norm.
    energies, errors : ndarray, shape (levels,)
        The eigenvalues without the interaction, and an error estimate for each state.
    stretch : Stretch
        The map from s to the position, which is the identity on a uniform grid.
    """

    x: Array
    states: Array
    energies: Array
    errors: Array
    stretch: Stretch


class _ClassicalExtent(NamedTuple):
    """The semiclassical estimate of the highest requested level."""

    low: float  # the outer turning points
    high: float
    wavenumber: float  # the largest classical wavenumber
    level_count: int  # the requested count, less the levels that the well is too shallow to bind
    well_depth: float
    is_near_top: bool  # whether its energy reaches `well_depth`


class _GrowingBox:
    """A uniform grid, extended at each end that a level reaches."""

    centering_levels = slice(None)  # their mean density locates a center of symmetry
    stretch = Stretch()

    def __init__(self, extent: _ClassicalExtent, spacing: float, margin: float) -> None:
        self.low = extent.low - margin
        self.high = extent.high + margin
        self.spacing = spacing

    @property
    def point_count(self) -> int:
        """The number of grid points, which is odd so that the grid has a central point."""
        return 2 * int((self.high - self.low) / self.spacing / 2) + 17

    def center_on(self, center: float) -> None:
        """Extend the box so that it is symmetric about `center`."""
        radius = max(self.high - center, center - self.low)
        self.low = center - radius
        self.high = center + radius
        self.stretch = self.stretch._replace(center=center)

    def exclude_unbound(self, energies: Array, tails: Array, rounding_errors: Array) -> Array:
        """Return a mask of the levels known to be unbound, and zero their error indicators."""
        return np.zeros(len(energies), bool)

    def refine_grid(self, tails: Array, errors: Array) -> bool:
        """Adapt to the bound levels' `tails` and `errors`; return False if that is not needed."""
        left, right, band_edge = tails.max(axis=1)
        margin = (REFINEMENT_FACTOR - 1) * (self.high - self.low) / 2
        self.low -= margin * (left > TAIL_TOLERANCE)
        self.high += margin * (right > TAIL_TOLERANCE)
        # Refine the spacing unless the tails at the ends of the box dominate the error.
        if band_edge > max(TAIL_TOLERANCE, left / 10, right / 10):
            self.spacing /= REFINEMENT_FACTOR
        return True


class _StretchedBox(_GrowingBox):
    """A stretched grid that holds every bound level, so that only its spacing is refined."""

    centering_levels = slice(2)

    def __init__(self, extent: _ClassicalExtent, spacing: float) -> None:
        width = extent.high - extent.low
        spacing = min(spacing, width / MIN_POINTS_PER_WELL)
        center = (extent.low + extent.high) / 2
        self.stretch = Stretch(center, width / 2, POINTS_PER_E_FOLDING * spacing)
        self._max_energy = extent.well_depth * (1 - MIN_BINDING_FRACTION)
        super().__init__(extent, spacing, E_FOLDING_COUNT * self.stretch.length)

    @override
    def exclude_unbound(self, energies: Array, tails: Array, rounding_errors: Array) -> Array:
        is_unbound = energies >= self._max_energy
        tails[:, is_unbound] = 0
        rounding_errors[: len(energies)][is_unbound] = 0
        rounding_errors[len(energies) :] = 0
        return is_unbound

    @override
    def refine_grid(self, tails: Array, errors: Array) -> bool:
        self.spacing /= REFINEMENT_FACTOR
        return not errors.max(initial=0) < STRETCH_TOLERANCE


def find_lowest_levels(
    V: Function, hints: Array, count: int, kinetic_factor: float, g: float, may_stretch: bool
) -> TrapLevels:
    """Find the lowest levels of −kinetic_factor·ψ″ + Vψ + g|ψ|²ψ; with g, only the ground state.

    Parameters
    ----------
    V : callable
        The potential at an array of x.
    hints : ndarray
        Positions near which V may have a narrow well.
    count : int
        The number of levels to find.
    kinetic_factor : float
        ħ²/2m.
    g : float
        The interaction, for a state of unit norm.
    may_stretch : bool
        Whether the grid may be nonuniform, which levels near the top of a finite well need.

    Returns
    -------
    TrapLevels
        It has fewer than `count` levels if V binds fewer. A level that is unbound, or that rounding
        mixes with a neighbor, has a large error.

    Raises
    ------
    NoStationaryStateError
        If V has no lowest point, or a condensate does not converge.
    InputError
        If the first grid already exceeds the limit on the point count.
    """
    x, values = _scan_potential(V, hints)
    V_min = values.min()
    extent = _estimate_classical_extent(x, values - V_min, count, kinetic_factor, g)
    count = extent.level_count
    # The band must hold the tail in wavenumber, which is relatively shorter for a high level.
    spacing = np.pi / (extent.wavenumber * min(5, 1.15 + 10 / count ** (2 / 3)))
    box = _GrowingBox(extent, spacing, margin=4 / extent.wavenumber)
    if may_stretch and extent.is_near_top:
        box = _StretchedBox(extent, spacing)
    point_limit = np.clip(POINTS_PER_LEVEL * count, DEFAULT_POINT_LIMIT, MAX_POINT_COUNT)
    best = None
    is_symmetric = False
    while box.point_count <= point_limit:
        s, step = np.linspace(box.low, box.high, box.point_count, retstep=True)
        x, jacobian = box.stretch(s)
        H = kinetic_factor * _build_kinetic_matrix(step, jacobian)
        # High on a steep wall the state is zero, and a larger value would only add rounding.
        max_potential: float = 100 * H.diagonal().max()
        potential: Array = np.minimum(V(x) - V_min, max_potential)
        H[np.diag_indices(len(s))] += potential
        diagonalize = _diagonalize_by_parity if is_symmetric else _diagonalize_hamiltonian
        # An even count, since diagonalization by parity returns pairs of levels.
        energies, states, rounding_errors = diagonalize(H, count + count % 2)
        density = (states[:, box.centering_levels] ** 2).mean(axis=1)
        states = states[:, :count]
        if g:
            states, rounding_errors[0] = _solve_condensate(H, g / step, np.abs(states[:, 0]))
        tails = _measure_tails(states)
        is_unbound = box.exclude_unbound(energies[:count], tails, rounding_errors)
        largest_tails: Array = tails.max(axis=0)
        errors: Array = np.maximum(largest_tails, rounding_errors[:count])
        errors *= ERROR_SAFETY_FACTOR
        errors[is_unbound] = np.inf
        # Keep the latest of the grids with the most usable levels.
        if best is None or (errors < USABLE_ERROR).sum() >= (best.errors < USABLE_ERROR).sum():
            states = states / np.sqrt(step)
            best = TrapLevels(s, states, energies[:count] + V_min, errors, box.stretch)
        is_nearly_resolved = tails.max() < 1e3 * TAIL_TOLERANCE
        if rounding_errors.max() > TAIL_TOLERANCE and not is_symmetric and is_nearly_resolved:
            # Tunneling splits a pair by less than rounding, so only parity can separate them.
            center = density @ x
            asymmetry = np.abs(V(2 * center - x) - V(x)) @ density
            if is_symmetric := asymmetry < 1e-9 * (V(x) - V_min) @ density:
                box.center_on(center)
                continue
        if tails.max() <= TAIL_TOLERANCE or not box.refine_grid(tails, errors[~is_unbound]):
            break
    if best is None:
        raise InputError(
            f"the lowest {count:,} levels need {box.point_count:,} points, and the limit is "
            f"{point_limit:,}: the trap is too wide for so short a wavelength"
        )
    return best


def _scan_potential(V: Function, hints: Array) -> tuple[Array, Array]:
    """Return positions at every scale around the minimum of `V`, and the values there."""
    probes = create_log_probes(PROBE_COUNT)
    next_x = np.union1d(probes, hints)
    for _ in range(3):  # each further pass adds probes around the lowest point so far
        x = next_x
        with np.errstate(all="ignore"):
            values = np.nan_to_num(V(x), nan=np.inf, posinf=np.inf, neginf=-np.inf)
        if values.min() >= min(values[0], values[-1]):
            raise NoStationaryStateError(
                "a stationary state requires a confining trap, but the potential has no lowest "
                "point. Pass a potential with a global minimum or another initial state."
            )
        next_x = np.union1d(x, x[values == values.min()].mean() + probes)
    return x, values


def _estimate_classical_extent(
    x: Array, V: Array, count: int, kinetic_factor: float, g: float
) -> _ClassicalExtent:
    """Apply the Bohr-Sommerfeld and Thomas-Fermi rules to a potential whose minimum is zero."""
    cell_lengths = np.gradient(x)

    def count_levels(energy: float) -> float:
        wavenumbers: Array = np.sqrt(np.maximum(energy - V, 0) / kinetic_factor)
        return wavenumbers @ cell_lengths / np.pi + 0.5

    def is_sufficient(energy: float) -> bool:
        # The Thomas-Fermi density is excess/g, and its norm must exceed 1.
        excess: Array = np.maximum(energy - V, 0)
        return count_levels(energy) > count and excess @ cell_lengths > g

    # Bisect a geometric grid for the lowest sufficient energy.
    energies: Array = 2.0 ** np.arange(-400, 400, 0.25)
    index = bisect_left(energies, True, hi=len(energies) - 1, key=is_sufficient)
    energy: float = energies[index]
    depth = min(V[0], V[-1])
    if is_near_top := energy >= depth:
        # The rule may miss the last level or two, and a well's far tails must not size the box.
        count = int(min(count, 1.01 * count_levels(depth * (1 - 1e-12)) + 2))
        energy = depth * (1 - 0.5 / count)
    allowed = x[energy >= V]
    wavenumber = np.sqrt(energy / kinetic_factor)
    return _ClassicalExtent(allowed[0], allowed[-1], wavenumber, count, depth, is_near_top)


def _build_kinetic_matrix(step: float, jacobian: Array) -> Array:
    """Return −d²/dx² for values of ψ·√jacobian on a periodic grid with an odd point count."""
    count = len(jacobian)
    k = compute_wavenumbers(count, step)
    lags = np.subtract.outer(np.arange(count), np.arange(count))
    if (jacobian == 1).all():
        return np.fft.ifft(k**2).real[lags]
    derivative: Array = np.fft.ifft(1j * k).real[lags]
    derivative /= np.sqrt(np.outer(jacobian, jacobian))
    # The derivative jumps at the edge of the band, where a spurious state would have a low energy.
    band_edge = np.abs(k).max()
    penalty = band_edge**2 * (k / band_edge) ** PENALTY_POWER
    return derivative.T @ derivative + np.fft.ifft(penalty).real[lags]


def _diagonalize_hamiltonian(H: Array, count: int) -> tuple[Array, Array, Array]:
    """Return the lowest energies and states, and how far rounding may mix each with a neighbor."""
    energies, states = np.linalg.eigh(H)
    gaps = np.diff(energies[: count + 1])
    gaps_below: Array = np.append(np.inf, gaps[:-1])
    nearest_gaps: Array = np.minimum(gaps, gaps_below)
    rounding_errors = 1e-16 * energies[-1] / np.maximum(nearest_gaps, 1e-300)
    return energies[:count], states[:, :count], rounding_errors


def _diagonalize_by_parity(H: Array, count: int) -> tuple[Array, Array, Array]:
    """Diagonalize the even and odd blocks of a mirror-symmetric `H`, whose levels alternate."""
    identity = np.eye(len(H))
    blocks = []
    for parity in (1, -1):
        size = len(H) // 2 + (parity > 0)  # only an even state is nonzero at the center
        basis: Array = (identity + parity * identity[::-1])[:, :size]
        basis /= np.linalg.norm(basis, axis=0)
        H_block = basis.T @ H @ basis
        energies, states, rounding_errors = _diagonalize_hamiltonian(H_block, count // 2)
        blocks.append((energies, basis @ states, rounding_errors))
    energies, states, rounding_errors = (np.stack(pair, -1) for pair in zip(*blocks, strict=True))
    return energies.ravel(), states.reshape(len(H), -1), rounding_errors.ravel()


def _measure_tails(states: Array) -> Array:
    """Return each state's magnitude at the left end, right end and band edge: shape (3, levels)."""
    edge_count = len(states) // 24 + 1
    spectra = np.abs(np.fft.rfft(states, axis=0, norm="ortho"))
    edge_values: list[Array] = [states[:edge_count], states[-edge_count:], spectra[-edge_count:]]
    return np.abs(edge_values).max(axis=1)


def _solve_condensate(H: Array, g: float, psi: Array) -> tuple[Array, float]:
    """Return the ground state of H + g·ψ² as a column, and its rounding error.

    Implicit steps in imaginary time lead from `psi` to the lowest state, and Newton's method with
    a constraint on the norm finishes.
    """
    identity = np.eye(len(psi))
    ramp: Array = np.linspace(-1, 1, len(psi))
    psi = psi * (1 + 0.01 * ramp)  # attraction may break a symmetry
    for _ in range(MAX_ITERATION_COUNT):
        psi /= np.linalg.norm(psi)
        H_total: Array = H + np.diag(g * psi**2)
        mu = float(psi @ H_total @ psi)  # the chemical potential
        energy_scale = float(psi @ H @ psi) + abs(g) * float(np.sum(psi**4))
        residual: Array = H_total @ psi - mu * psi
        if np.linalg.norm(residual) / energy_scale < 1e-3:
            # Newton step for (ψ, μ). The border of the system keeps the correction orthogonal to ψ.
            curvature: Array = np.diag(2 * g * psi**2)
            jacobian: Array = H_total + curvature - mu * identity
            border: Array = energy_scale * psi
            system = np.block([[jacobian, -border[:, None]], [border, 0]])
            correction: Array = np.linalg.solve(system, np.append(residual, 0))[:-1]
            step_length = np.linalg.norm(correction)
            # Accept only a small step that keeps ψ nonnegative, as a ground state is.
            if step_length < 0.05 and (psi - correction).min() > -1e-3:
                psi = psi - correction
                if step_length < 1e-9:
                    return psi[:, None] / np.linalg.norm(psi), 1e-13
                continue
        # An implicit step in imaginary time. The shift offsets any attraction, so that the matrix
        # stays positive definite.
        shift: float = energy_scale + max(-g, 0) * psi.max() ** 2
        psi = np.linalg.solve(H_total + shift * identity, psi)
    raise NoStationaryStateError(
        f"the condensate's ground state does not converge in {MAX_ITERATION_COUNT} iterations; "
        "reduce |g| or pass another initial state"
    )
