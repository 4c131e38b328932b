"""The reduced porous medium equation, in cells of fixed mass that move with the medium.

In the Ermakov frame, the density v(ξ, θ) moves the edge of a cell by ξ_θ = −∂(vⁿ)/∂m − ξ, where m
is the mass to its left. So a front is an edge, the mass is exact, and the density is positive. This
equation has no coefficient, and is integrated once, up to its stationary state.
"""

from typing import NamedTuple, Self

import numpy as np
lazy from scipy.integrate import odeint

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.numerics.gauss_legendre import find_panel, split_panels
from ermakov.problems.coefficients.integral import RunningIntegral
from ermakov.solutions.file_format import StoredState

# The partition samples the cumulative mass at this many points; empirical.
SAMPLES_PER_PANEL = 8
SAMPLES_PER_CELL = 16
# The least fraction of the mass in a cell, times the squared cell count. A front would compress a
# lighter cell to no purpose.
MIN_CELL_MASS_FACTOR = 0.3
TAIL_MASS_FRACTION = 0.01  # the mass outside the cells at either end, over that least mass
STATIONARY_THETA = 25.0  # transients decay at least as exp(−θ), to 1e-11
MAX_LOG_PRESSURE = 300  # keeps the pressure of a trial step from overflowing
# The values of θ at which the edges are stored; empirical.
FIRST_THETA_FRACTION = 0.01  # the first positive θ, over the fastest initial time scale
MAX_FIRST_THETA = 1e-4
BASE_GEOMETRIC_TIME_COUNT = 96  # plus one for every eight times of the transient
BASE_TRANSIENT_TIME_COUNT = 64  # plus one for every four cells
TRANSIENT_THETA = 4  # the end of the transient, in which a front crosses the tails
# The error of a logarithmic width is a relative one already, so the absolute tolerance governs.
LOG_WIDTH_RTOL = 1e-10
LOG_WIDTH_ATOL_FACTOR = 0.2  # the absolute tolerance times the cell count; empirical
MAX_STEP_COUNT = 20_000  # ODE steps between two stored values of θ


class LagrangianCells(NamedTuple):
    """The motion of cells of fixed mass in the frame.

    Attributes
    ----------
    masses : ndarray of shape (cells,)
    theta : ndarray of shape (times,)
        Ascending values of the clock.
    edges : ndarray of shape (times, cells + 1)
        The edges in ξ at each `theta`.
    """

    masses: Array
    theta: Array
    edges: Array

    def export_state(self) -> StoredState:
        """Return the constructor's arguments under their stored names."""
        return {"masses": self.masses, "theta": self.theta, "edges": self.edges}

    @classmethod
    def restore_state(cls, stored: StoredState) -> Self:
        """Rebuild the cells from the `stored` result of `export_state`."""
        return cls(masses=stored["masses"], theta=stored["theta"], edges=stored["edges"])

    def interpolate_edges(self, theta: float) -> Array:
        """Return the edges at `theta`: linear between stored times, and constant after the last."""
        position = np.interp(theta, self.theta, np.arange(len(self.theta)))
        row = min(int(position), len(self.theta) - 2)
        return self.edges[row] + (position - row) * (self.edges[row + 1] - self.edges[row])

    def evaluate_density(self, xi: Array, theta: float) -> Array:
        """Return v at the positions `xi` and the clock `theta`.

        It is linear in each cell, with van Leer's slope, which preserves its mass and its sign.
        """
        edges = self.interpolate_edges(theta)
        widths = np.diff(edges)
        centers = (edges[1:] + edges[:-1]) / 2
        means = self.masses / widths
        distances = np.diff(centers, prepend=edges[0], append=edges[-1])
        edge_slopes = np.diff(means, prepend=0, append=0) / distances
        slope_sums = edge_slopes[:-1] + edge_slopes[1:]
        slope_products = np.maximum(edge_slopes[:-1] * edge_slopes[1:], 0)
        slopes = 2 * slope_products / np.where(slope_sums, slope_sums, 1)
        slopes = np.clip(slopes, -2 * means / widths, 2 * means / widths)
        clipped_xi = np.clip(xi, edges[0], edges[-1])
        cell = find_panel(edges, xi)
        density = means[cell] + slopes[cell] * (clipped_xi - centers[cell])
        return np.maximum(density, 0) * (clipped_xi == xi)

    def compute_averages(self, exponent: float) -> Array:
        """Return ⟨ξ⟩, ⟨ξ²⟩ and ⟨vⁿ⁻¹⟩ for n = `exponent`, with shape (3, times)."""
        edge_masses = _compute_edge_masses(self.masses)
        powers = (self.masses / np.diff(self.edges)) ** (exponent - 1)
        sums = [self.edges @ edge_masses, self.edges**2 @ edge_masses, powers @ self.masses]
        return np.array(sums) / self.masses.sum()


def _compute_edge_masses(masses: Array) -> Array:
    """Assign half the mass of each cell to each of its edges."""
    return np.convolve(masses, [0.5, 0.5])


def partition_mass(cumulative_mass: RunningIntegral, cell_count: int) -> tuple[Array, Array]:
    """Divide a density u into cells.

    The cells are uniform in ∫u^⅓ dx, which resolves the tails, and are graded toward every vacuum.

    Parameters
    ----------
    cumulative_mass : RunningIntegral
        The integral of u up to x.
    cell_count : int
        The number of cells.

    Returns
    -------
    masses : ndarray of shape (cell_count,)
        They sum to the total mass.
    edges : ndarray of shape (cell_count + 1,)
        The edges in x.
    """
    panel_edges = cumulative_mass.edges
    x = split_panels(panel_edges, np.full(len(panel_edges) - 1, SAMPLES_PER_PANEL))
    sample_count = SAMPLES_PER_CELL * cell_count
    x = np.union1d(x, np.linspace(cumulative_mass.start, cumulative_mass.end, sample_count))
    mass = np.maximum.accumulate(cumulative_mass(x))
    total_mass = mass[-1]
    mass_increments = np.diff(mass)
    squared_spacings = np.diff(x) ** 2
    monitor_increments = np.cbrt(mass_increments * squared_spacings)
    monitor = np.append(0, np.cumsum(monitor_increments))  # ∫u^⅓ dx
    monitor_in_vacuum = monitor[1:][mass_increments == 0]
    vacuum_monitor = np.unique([0, *monitor_in_vacuum, monitor[-1]])
    vacuum_indices = np.arange(len(vacuum_monitor))

    # The integer part of a position counts the vacuums (intervals with u = 0) to its left. The sin²
    # of its fractional part concentrates the edges at both ends of each occupied interval.
    uniform = np.linspace(0, 1, cell_count + 1)
    positions = np.interp(uniform * monitor[-1], vacuum_monitor, vacuum_indices)
    positions = np.floor(positions) + np.sin(np.pi / 2 * (positions % 1)) ** 2
    edge_monitor = np.interp(positions, vacuum_indices, vacuum_monitor)
    fractions = np.interp(edge_monitor, monitor, mass / total_mass)

    # Add the least mass to each cell and the tail mass to both ends, and normalize again.
    min_fraction = MIN_CELL_MASS_FACTOR / cell_count**2
    fractions += min_fraction * (TAIL_MASS_FRACTION + cell_count * uniform)
    fractions /= 1 + min_fraction * (cell_count + 2 * TAIL_MASS_FRACTION)
    edges = np.interp(fractions, mass / total_mass, x)
    min_mass = TAIL_MASS_FRACTION * min_fraction * total_mass
    masses = np.maximum(np.diff(cumulative_mass(edges)), min_mass)
    return masses * (total_mass / masses.sum()), edges


def integrate_cells(masses: Array, edges: Array, exponent: float) -> LagrangianCells:
    """Move the cells from θ = 0 to `STATIONARY_THETA`.

    The unknowns are the logarithms of the widths, so that no width becomes negative. The center of
    mass decays as exp(−θ), which fixes the positions.

    Parameters
    ----------
    masses : ndarray of shape (cells,)
    edges : ndarray of shape (cells + 1,)
        The initial edges in ξ.
    exponent : float
        The exponent n of the pressure vⁿ.

    Raises
    ------
    InputError
        If the integration fails.
    """
    edge_masses = _compute_edge_masses(masses)
    max_log_width = MAX_LOG_PRESSURE / exponent

    def compute_cell_state(log_widths: Array) -> tuple[Array, Array, Array]:
        """Return the widths, the pressures, and the strain rates that the pressures cause."""
        widths = np.exp(np.clip(log_widths, -max_log_width, max_log_width))
        pressures = np.concatenate([[0], (masses / widths) ** exponent, [0]])
        forces = pressures[:-1] - pressures[1:]
        velocities = forces / edge_masses
        return widths, pressures[1:-1], (velocities[1:] - velocities[:-1]) / widths

    def compute_rate(log_widths: Array, _theta: float) -> Array:
        _, _, strain_rates = compute_cell_state(log_widths)
        return strain_rates - 1

    def compute_jacobian(log_widths: Array, _theta: float) -> Array:
        """Return the three diagonals of the Jacobian of `compute_rate`.

        Finite differences would lose the slow motion beside a compressed cell.
        """
        widths, pressures, strain_rates = compute_cell_state(log_widths)
        bulk_moduli = exponent * pressures
        left = bulk_moduli / edge_masses[:-1]
        right = bulk_moduli / edge_masses[1:]
        diagonal = -(left + right) / widths - strain_rates
        return np.array([left / np.roll(widths, 1), diagonal, right / np.roll(widths, -1)])

    initial_log_widths = np.log(np.diff(edges))
    theta = _select_output_times(np.abs(compute_rate(initial_log_widths, 0)).max(), len(masses))
    log_widths, report = odeint(
        compute_rate,
        initial_log_widths,
        theta,
        Dfun=compute_jacobian,
        ml=1,
        mu=1,
        rtol=LOG_WIDTH_RTOL,
        atol=LOG_WIDTH_ATOL_FACTOR / len(masses),
        mxstep=MAX_STEP_COUNT,
        full_output=True,
    )
    if "successful" not in report["message"]:
        raise InputError(
            f"initial cannot be integrated in {len(masses):,} cells; pass a smoother density. "
            f"The ODE solver reports: {report['message']}"
        )
    offsets = np.pad(np.cumsum(np.exp(log_widths), axis=1), ((0, 0), (1, 0)))
    first_moments = np.exp(-theta) * (edges @ edge_masses)
    offset_moments = offsets @ edge_masses
    left_ends = (first_moments - offset_moments) / edge_masses.sum()
    return LagrangianCells(masses, theta, offsets + left_ends[:, None])


def _select_output_times(fastest_rate: float, cell_count: int) -> Array:
    """Return the values of θ at which to store the edges.

    A jump in the initial state acts at every early time scale, which needs geometric times. A front
    then sweeps through the tails, which needs more times during that transient.
    """
    transient_count = BASE_TRANSIENT_TIME_COUNT + cell_count // 4
    geometric_count = BASE_GEOMETRIC_TIME_COUNT + transient_count // 8
    first_theta = min(FIRST_THETA_FRACTION / fastest_rate, MAX_FIRST_THETA)
    geometric = np.geomspace(first_theta, STATIONARY_THETA, geometric_count)
    return np.union1d(geometric, TRANSIENT_THETA * np.linspace(0, 1, transient_count) ** 3)
