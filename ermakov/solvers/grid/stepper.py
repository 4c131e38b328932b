"""The interface of a time stepper on a uniform periodic grid, and its extension for one dimension.

A stepper supplies trials: the results of a low-order scheme that crosses one step in n = 1, 2, 3, …
substeps. Their error is a series in (h/n)ᵖ. Richardson extrapolation to n → ∞ cancels one term of
it for each additional trial, and the effect of the last cancellation estimates the error.

This package uses these terms:

- The *field* is `problem.field`: the potential or the drift velocity added to the harmonic trap.
  A *feature* is a pulse, a jump or a barrier in it that the grid or a step may miss.
- The *schedule* holds the problem's coefficients on a time interval, which it divides into *panels*
  on which they are smooth.
- A *breakpoint* is a time that no step may cross. Those of `field.find_breakpoints` are positions.
- The *band* is the range of wavenumbers that the grid resolves.
- The *lab* coordinate is x, as opposed to ξ = (x − q)/ρ in the Ermakov *frame*.
- The *heat* is ∫∫U u_t dx dt, for a density u in the potential U.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import ClassVar, NamedTuple, Protocol, Self, override

import numpy as np

from ermakov.core.arrays import Array
from ermakov.numerics.fourier import resample_periodic
from ermakov.numerics.gauss_legendre import compute_interior_times, find_panel
from ermakov.numerics.moments import Moments
from ermakov.problems.coefficients.schedule import Schedule
from ermakov.problems.equations import Problem
from ermakov.problems.initial_states.samples import Samples
from ermakov.solutions.observables import Window
from ermakov.solvers.grid.feature_search import CompletedStep, FeatureSearch, compute_probe_shift

PROBE_COUNT = 2048  # positions between the grid points at which each step samples the field
FIELD_ROUNDING = 1e-12  # relative to the field's maximum; a smaller deviation is rounding error
# The Fourier index over the point count (Nyquist is 0.5) above which a mode is aliased; empirical.
ALIASING_CUTOFF = 0.7
DRIFT_LENGTH_DIVISOR = 10  # the domain length over the length scale in the aliasing test of a drift
ALIASING_TOLERANCE_FACTOR = 10  # aliasing in one step, in units of the tolerance; empirical
LEAPFROG_STABILITY_LIMIT = 4.0  # step size times fastest rate, above which rounding errors grow


class SampledState(Protocol):
    """An immutable solution at the points of a grid: `Samples` or `SamplesND`."""

    @property
    def values(self) -> Array:
        """The values of u or ψ, with one axis for each dimension."""

    @property
    def error(self) -> float:
        """The accumulated relative L2 error."""

    def __replace__(self, /, *, values: Array = ..., error: float = ...) -> Self: ...


class StepResult(NamedTuple):
    """The result of one time step.

    Attributes
    ----------
    values : ndarray
        The solution at the end of the step, on the same grid.
    heat : float
        ∫∫U u_t dx dt over the step for a density, and zero for a wavefunction.
    error : float
        The relative L2 error of the extrapolation one order below `values`; infinite on overflow.
    """

    values: Array
    heat: float
    error: float


class Stepper[S: SampledState](ABC):
    """An extrapolated time step for samples of type `S`, in any dimension.

    A subclass implements `_compute_trials` and, if it has a stability limit, `compute_max_step`.

    Parameters
    ----------
    problem : Problem
    schedule : Schedule, optional
        The coefficients of `problem`, if they have already been extended past T.

    Attributes
    ----------
    substep_counts : tuple of int
        The number of substeps in each trial.
    error_exponent : int
        The exponent p of the error series, which is 2 for a symmetric scheme.
    """

    substep_counts: ClassVar[tuple[int, ...]] = (1, 2, 3, 4, 5)
    error_exponent: ClassVar[int] = 2

    def __init__(self, problem: Problem, schedule: Schedule | None = None) -> None:
        self.problem = problem
        self.schedule = schedule or problem.schedule

    @property
    def order(self) -> int:
        """The order of accuracy after extrapolation."""
        return self.error_exponent * len(self.substep_counts)

    @property
    def work_limit_advice(self) -> str:
        """The likely cause or the remedy, for the message of a `WorkLimitError`."""
        if not self.problem.anharmonic_terms:
            return 'use method="exact"'
        return (
            "the initial state or the trap is discontinuous, or the solution is unbounded or needs "
            "a finer grid"
        )

    @abstractmethod
    def _compute_trials(self, samples: S, start: float, end: float) -> list[Array]:
        """Return the flattened values at `end` with the heat appended, for each substep count."""

    def take_step(self, samples: S, start: float, end: float) -> StepResult:
        """Advance `samples` from the time `start` to `end`, with no breakpoint in between."""
        with np.errstate(all="ignore"):  # a step that is too long may overflow, and is rejected
            trials = self._compute_trials(samples, start, end)
            limit, correction = extrapolate_trials(trials, self.substep_counts, self.error_exponent)
            error = float(np.linalg.norm(correction[:-1]) / np.linalg.norm(samples.values))
        values = limit[:-1].reshape(samples.values.shape)  # the last entry is the heat
        return StepResult(values, limit[-1].real, error if np.isfinite(error) else np.inf)

    def compute_max_step(self, t: float, samples: S) -> float:
        """Return the largest step size from `samples` at the time `t`.

        It covers the limits that the error estimate does not detect, such as stability.
        """
        return np.inf

    def extend_schedule(self, end: float) -> Schedule:
        """Extend the coefficients to the time `end` if necessary, and return them."""
        if end > self.schedule.end:
            self.schedule = self.problem.extend_schedule(end)
        return self.schedule

    def find_next_breakpoint(self, t: float, end: float) -> float:
        """Return the first time after `t` that no step may cross, with the schedule up to `end`."""
        edges = self.extend_schedule(end).edges
        return float(edges[find_panel(edges, t) + 1])

    def add_missed_breakpoints(
        self, start: float, end: float, states: tuple[S, S], tolerance: float
    ) -> bool:
        """Search a completed step for features of the field that it missed. By default, find none.

        Parameters
        ----------
        start, end : float
            The times of the step.
        states : tuple
            The samples at both times.
        tolerance : float
            The relative change of the state above which a feature counts.

        Returns
        -------
        bool
            Whether breakpoints were added, so that the step must be repeated.
        """
        return False


class Stepper1D(Stepper[Samples]):
    """A stepper for a scalar `problem`, with the feature search and the map from grid to lab.

    The grid's coordinate is x, unless a subclass works in a frame and overrides that map.

    Attributes
    ----------
    method : str
        The value of `Solution.method` for solutions by this stepper.
    """

    method: ClassVar[str] = "grid"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._feature_search = FeatureSearch()

    @override
    def find_next_breakpoint(self, t: float, end: float) -> float:
        panel_end = super().find_next_breakpoint(t, end)
        return min(panel_end, self._feature_search.get_next_breakpoint(t))

    @override
    def add_missed_breakpoints(
        self, start: float, end: float, states: tuple[Samples, Samples], tolerance: float
    ) -> bool:
        if not self.problem.field or self.problem.field.is_smooth:
            return False
        step = CompletedStep(start, end, states, self._sample_frame(start, end))
        return self._feature_search.add_missed_breakpoints(self.problem, step, tolerance)

    def _sample_frame(self, start: float, end: float) -> Array | None:
        """Return `CompletedStep.frame`, which is None for a grid at rest in the lab."""
        return None

    def has_unresolved_feature(
        self, start: float, end: float, samples: Samples, tolerance: float
    ) -> bool:
        """Return whether the field has a significant feature between two grid points.

        At probes between the points, the field is compared with its linear interpolation. A feature
        is a deviation that the second differences on the grid do not explain.

        Parameters
        ----------
        start, end : float
            The times of the step. The field is sampled midway between them.
        samples : Samples
            The solution at `start`.
        tolerance : float
            The relative change of the state over [0, T] above which a feature counts.
        """
        if not (field := self.problem.field):
            return False
        t = (start + end) / 2
        x = self.compute_positions(t, samples)
        spacing = x[1] - x[0]
        # Uniform probes, with a shift that depends on t, and the field's known breakpoints.
        shift = compute_probe_shift(t, self.problem.T)
        probes = x[1] + (x[-1] - x[1]) * (np.arange(PROBE_COUNT) + shift) / PROBE_COUNT
        breakpoints = field.find_breakpoints(t)
        probes = np.append(probes, breakpoints[(x[1] < breakpoints) & (breakpoints < x[-1])])
        at_probes = field.evaluate_at_time(probes, t)
        unexplained = np.zeros(len(probes))
        for nodes in (x, x + spacing / 2):  # a flux is evaluated between the points
            at_nodes = field.evaluate_at_time(nodes, t)
            # A smooth field deviates by less than the sum of the |second differences| at a node and
            # at its two neighbors.
            second_differences = np.pad(np.abs(np.diff(at_nodes, 2)), 2, "edge")
            sums = second_differences[:-2] + second_differences[1:-1] + second_differences[2:]
            deviation = np.abs(at_probes - np.interp(probes, nodes, at_nodes))
            excess = deviation - np.interp(probes, nodes, sums)
            unexplained = np.maximum(unexplained, excess - FIELD_ROUNDING * np.abs(at_nodes).max())
        magnitudes = np.abs(samples.values)
        amplitudes = np.interp(probes, x, magnitudes / magnitudes.max())
        # The scale of field × time: ħ for a potential, or a length for a drift velocity.
        impulse_scale = self.problem.constants.get("hbar", spacing)
        return bool((unexplained * amplitudes).max() * self.problem.T > tolerance * impulse_scale)

    def causes_aliasing(self, start: float, end: float, samples: Samples, tolerance: float) -> bool:
        """Return whether the field excites wavenumbers beyond the band, as a fine lattice does.

        Parameters
        ----------
        start, end : float
            The times of the step. The field is sampled midway between them.
        samples : Samples
            The solution at `start`.
        tolerance : float
            The relative error that the grid may cause.
        """
        if not (field := self.problem.field):
            return False
        t = (start + end) / 2
        x = self.compute_positions(t, samples)
        fine_count = max(PROBE_COUNT, 2 * len(x))
        fine_x = x[0] + (x[1] - x[0]) * len(x) * np.arange(fine_count) / fine_count
        # The window makes the product with the field smooth across the ends of the domain.
        values = np.hanning(fine_count) * resample_periodic(samples.values, fine_count)
        spectrum = np.fft.fft(field.evaluate_at_time(fine_x, t) * values, norm="ortho")
        cutoff = int(ALIASING_CUTOFF * len(x))
        aliased = np.linalg.norm(spectrum[cutoff:-cutoff]) * (end - start)
        # The scale of field × time: ħ for a potential, or a length for a drift velocity.
        impulse_scale = self.problem.constants.get("hbar", samples.length / DRIFT_LENGTH_DIVISOR)
        threshold = ALIASING_TOLERANCE_FACTOR * tolerance * impulse_scale
        return bool(aliased > threshold * np.linalg.norm(values))

    def create_initial_samples(self) -> Samples:
        """Return the initial state in the grid's coordinate."""
        return self.problem.initial_samples

    def compute_positions(self, t: float, samples: Samples) -> Array:
        """Return the positions in the lab of the grid points of `samples` at the time `t`."""
        return samples.compute_offsets(0)

    def evaluate_in_lab(self, t: float, samples: Samples, x: Array) -> Array:
        """Evaluate u or ψ at the lab positions `x`, from the `samples` at the time `t`."""
        return samples(x)

    def compute_lab_moments(self, t: float, samples: Samples) -> Moments:
        """Return the moments in the lab of the `samples` at the time `t`."""
        return samples.moments

    def oversample_in_lab(self, t: float, samples: Samples) -> tuple[Array, Array]:
        """Return lab positions, and u or ψ up to its phase there, from the `samples` at `t`.

        There are twice as many points as on the grid, which is enough to integrate products.
        """
        x = self.compute_positions(t, samples)
        spacing = x[1] - x[0]
        fine_x = np.linspace(x[0], x[-1] + spacing / 2, 2 * len(x))
        scale = np.sqrt(samples.spacing / spacing)  # 1/√ρ in a frame of width ρ, and 1 in the lab
        return fine_x, scale * resample_periodic(samples.values, len(fine_x))

    def compute_window(self, t: float, samples: Samples) -> Window:
        """Return the interval and the largest wavenumber in the lab of the `samples` at `t`."""
        return Window(samples.origin, samples.origin + samples.length, np.pi / samples.spacing)


def extrapolate_trials(
    trials: list[Array], substep_counts: tuple[int, ...], exponent: int
) -> tuple[Array, Array]:
    """Extrapolate the results of one step to substeps of zero length.

    Parameters
    ----------
    trials : list of ndarray, each of shape (size,)
    substep_counts : tuple of int
        The number of substeps in each trial, ascending.
    exponent : int
        The errors of the trials are a series in this power of the substep.

    Returns
    -------
    limit : ndarray of shape (size,)
    correction : ndarray of shape (size,)
        The difference between `limit` and the extrapolation without the first trial.
    """
    weights = _compute_extrapolation_weights(substep_counts, exponent)
    lower_order_weights = np.append(0, _compute_extrapolation_weights(substep_counts[1:], exponent))
    rows = np.array(trials)
    return rows[0] + weights @ (rows - rows[0]), (weights - lower_order_weights) @ rows


@cache
def _compute_extrapolation_weights(counts: tuple[int, ...], p: int) -> Array:
    """Return the weights of the trials that cancel the terms in hᵖ, h²ᵖ and so on.

    They are the Lagrange weights at zero for the nodes 1/nᵖ, with n in `counts`.
    """
    return np.array([np.prod([n**p / (n**p - m**p) for m in counts if m != n]) for n in counts])


def compute_leapfrog_trials[S: SampledState](
    stepper: Stepper[S], compute_rate: Callable[..., Array], u: Array, start: float, end: float
) -> list[Array]:
    """Integrate a density and its heat across one step by Gragg's modified midpoint method.

    Parameters
    ----------
    stepper : Stepper
        It supplies the coefficients and the substep counts. A substep is two leapfrog stages.
    compute_rate : callable
        Maps (state, D, gamma, center) to the time derivative of the state, which is the flattened
        density with the heat appended.
    u : ndarray
        The density at `start`.
    start, end : float
        The times of the step.

    Returns
    -------
    list of ndarray, each of shape (u.size + 1,)
        The state at `end`, for each substep count.
    """
    trials = []
    for count in stepper.substep_counts:
        substep = (end - start) / count
        times = compute_interior_times(start, end, np.arange(2 * count) / (2 * count))
        first_coefficients, *later_coefficients = zip(*stepper.schedule(times), strict=True)
        previous = np.append(u, 0)  # the heat starts at 0
        state = previous + substep / 2 * compute_rate(previous, *first_coefficients)
        for coefficients in later_coefficients:
            following = previous + substep * compute_rate(state, *coefficients)
            previous = state
            state = following
        trials.append(state)
    return trials


def compute_phase_factor(phase: Array) -> Array:
    """Return exp(−i·`phase`), faster than the complex exponential does."""
    factor = np.empty(phase.shape, complex)
    factor.real = np.cos(phase)
    factor.imag = -np.sin(phase)
    return factor
