"""A sequence of networks that covers time slab by slab, for a scalar problem.

Outside a harmonic trap, no clock maps all times to a bounded interval. Each network therefore
covers one time interval, a *slab*, and starts from the final state of the previous one. Its hidden
units are placed where that state needs them, and Gauss-Newton trains its last layer. After a failed
fit, the slab is shortened or the units are placed more densely.

The *misfit* of a fit is the square root of its loss. Its *tail* is the relative norm of its last
two terms in time, which measures their truncation. The *field* is the added potential or drift.
"""

from bisect import bisect_right
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ermakov.nn.heads import PolynomialBasis
from ermakov.nn.separable import SeparableNetwork, SpatialOperator
from ermakov.nn.training.nonlinear_projection import SlabFit, fit_output_layer
from ermakov.nn.training.projection import NetworkLayout
from ermakov.numerics import gauss_legendre
from ermakov.numerics.fourier import compute_wavenumbers, resample_periodic
from ermakov.problems.equations import Schrodinger
from ermakov.problems.initial_states.samples import Samples
from ermakov.solvers.extent import TailProfile
from ermakov.solvers.grid.integrator import Snapshot, WorkLimitError
from ermakov.solvers.grid.stepper import Stepper1D
from ermakov.solvers.neural import slab_equations
from ermakov.solvers.neural.error_estimate import create_validation_quadrature
from ermakov.solvers.neural.layout import DOMAIN_RADIUS, build_layout, compute_local_wavenumbers
from ermakov.solvers.neural.training import WORK_EXPONENT, TimeSlab, TrainingTimer

# These values are empirical, as are the adaptation's thresholds and the layout's formulas.
TERM_COUNT = 9  # polynomials in time, on each slab
INITIAL_SLAB_COUNT = 8  # T over the longest duration that the first slab may have
MAX_UNKNOWN_COUNT = 6000  # real weights in the last layer of one network
MAX_SAMPLE_COUNT = 2**14  # samples of the state at one time
MAX_FAILURE_COUNT = 14  # failed fits of one slab
DURATION_GROWTH = 1.5  # multiplies the duration after a fit with a small tail
DURATION_REDUCTION = 0.8  # multiplies the duration after a failed fit that gets more units
REFINEMENT_GROWTH = 1.15  # multiplies the density of the hidden units after such a fit
REFINEMENT_DECAY = 1.05  # divides that density after a fit with a small misfit

# The support radius in the length scale at which the envelope has wavenumbers of about 1.
SCALED_RADIUS = 6


class CenteredNetwork(NamedTuple):
    """The model of one time slab, on which the solution is net(ξ − center, t − start)."""

    center: float
    net: SeparableNetwork


class TimeSlabNetwork:
    """A `Trajectory` of one network for each time slab, which trains more slabs on demand.

    Parameters
    ----------
    stepper : Stepper1D
        Supplies the problem, the coordinates and the search for narrow features. It takes no step.
    tolerance : float
        The relative misfit that is allowed on each slab.
    seed : int
        Perturbs the positions of the hidden units.
    device : str
        The device for the Gauss-Newton steps.

    Attributes
    ----------
    slabs : list of TimeSlab
        The consecutive slabs from t = 0 that have been trained.
    """

    def __init__(
        self, stepper: Stepper1D, tolerance: float, seed: int, device: str = "cpu"
    ) -> None:
        self.stepper = stepper
        self.tolerance = tolerance
        self.slabs: list[TimeSlab[CenteredNetwork]] = []
        self._device = device
        self._rng = np.random.default_rng(seed)
        self._max_duration = stepper.problem.T / INITIAL_SLAB_COUNT  # limits the next slab
        self._refinement = 1.0  # multiplies the density of the units
        self._cumulative_heats = [0.0]  # the heat at the start of each slab, computed on demand

    @property
    def times(self) -> list[float]:
        """The start time of each slab."""
        return [slab.start for slab in self.slabs]

    def clear_cache(self) -> None:
        """Discard the heat, which was computed from the problem's drift."""
        self._cumulative_heats = [0.0]

    def train_slabs(self, end: float, timer: TrainingTimer | None = None) -> None:
        """Train more slabs until they cover the time `end`, within the limit of `timer`.

        Raises
        ------
        WorkLimitError
            If the largest network cannot fit a slab.
        TrainingTimeoutError
            If a fit would exceed the time limit.
        """
        while not self.slabs or self.slabs[-1].end < end:
            self.slabs.append(self._train_next_slab(max(end, self.stepper.problem.T), timer))

    def compute_snapshot(self, t: float) -> Snapshot:
        """Return the state at the time `t`, in the coordinates of the stepper."""
        self.train_slabs(t)
        index = bisect_right(self.times, t) - 1
        heat = 0.0 if self.stepper.problem.is_complex else self._accumulate_heat(index, t)
        return Snapshot(t, _sample_slab(self.slabs[index], t), heat)

    def _accumulate_heat(self, index: int, t: float) -> float:
        """Return the heat on [0, `t`], where `t` lies in the slab with this `index`."""
        heats = self._cumulative_heats
        for slab in self.slabs[len(heats) - 1 : index]:
            heats.append(heats[-1] + self._compute_heat(slab, slab.end))
        return heats[index] + self._compute_heat(self.slabs[index], t)

    def _compute_heat(self, slab: TimeSlab[CenteredNetwork], end: float) -> float:
        """Integrate ∫∫U u_t dx dt = −∫∫vJ dx dt up to `end`, with v = −U_x and the flux J."""
        net = slab.model.net
        xi, weights = create_validation_quadrature(net)
        x = slab.model.center + xi
        duration = end - slab.start
        t = slab.start + duration * gauss_legendre.NODE_FRACTIONS
        outputs = net.apply_operators(xi, SpatialOperator(1), SpatialOperator(slope=1))
        jet = (outputs @ net.head(t - slab.start)[0]).swapaxes(1, 2)
        negative_flux = slab_equations.create_flux_equation(self.stepper, x, t)(jet).value
        velocity = slab_equations.compute_drift_velocity(self.stepper, x, t)
        return duration * gauss_legendre.WEIGHTS @ (velocity * negative_flux) @ weights

    def _train_next_slab(
        self, horizon: float, timer: TrainingTimer | None
    ) -> TimeSlab[CenteredNetwork]:
        """Fit a slab after the last one, with the schedule extended up to `horizon`."""
        stepper = self.stepper
        slabs = self.slabs
        start = slabs[-1].end if slabs else 0.0
        state = _sample_slab(slabs[-1], start) if slabs else stepper.create_initial_samples()
        previous_misfit = np.inf
        failure_count = 0
        while failure_count < MAX_FAILURE_COUNT:
            end = self._choose_slab_end(start, stepper.find_next_breakpoint(start, horizon))
            predicted_state = self._add_field_response(state, start, end)
            center, layout = self._create_layout(predicted_state, end - start)
            unknown_count = len(layout.centers) * TERM_COUNT * (1 + stepper.problem.is_complex)
            if unknown_count > MAX_UNKNOWN_COUNT:
                break
            if timer:
                timer.start_step(unknown_count**WORK_EXPONENT)
            fit = self._fit_network(layout, center, state, start)
            slab = TimeSlab(start, end, CenteredNetwork(center, fit.net))
            is_accepted = fit.misfit <= self.tolerance
            final_state = _sample_slab(slab, end) if is_accepted else state
            if stepper.add_missed_breakpoints(start, end, (state, final_state), self.tolerance):
                continue
            if is_accepted:
                self._adapt_after_success(fit, end - start)
                return slab
            self._adapt_after_failure(fit, end - start, previous_misfit)
            previous_misfit = fit.misfit
            failure_count += 1
        raise WorkLimitError(f"at t = {start:.3g} the largest network cannot fit the solution")

    def _choose_slab_end(self, start: float, next_breakpoint: float) -> float:
        """Divide the time up to the breakpoint equally, so that no very short slab remains."""
        # Subtracting 1e-9 keeps a rounding error from adding a slab.
        slab_count = np.ceil((next_breakpoint - start) / self._max_duration - 1e-9)
        if slab_count <= 1:
            return next_breakpoint
        return start + (next_breakpoint - start) / slab_count

    def _adapt_after_success(self, fit: SlabFit, duration: float) -> None:
        """Lengthen the next slab and remove units, if the fit is well within the tolerance."""
        if fit.tail < self.tolerance / 10:
            self._max_duration = max(self._max_duration, DURATION_GROWTH * duration)
        if fit.misfit < self.tolerance / 3:
            self._refinement = max(self._refinement / REFINEMENT_DECAY, 1)

    def _adapt_after_failure(self, fit: SlabFit, duration: float, previous_misfit: float) -> None:
        """Halve the slab if the tail or the misfit is large or the fit stalls; else add units."""
        if fit.tail > fit.misfit / 5 or fit.misfit > min(0.1, 0.85 * previous_misfit):
            self._max_duration = duration / 2
        else:
            self._max_duration = DURATION_REDUCTION * duration
            self._refinement *= REFINEMENT_GROWTH

    def _add_field_response(self, state: Samples, start: float, end: float) -> Samples:
        """Add the detail that the potential or drift will create on the slab, to first order."""
        problem = self.stepper.problem
        if not (field := problem.field):
            return state
        count = max(len(state.values), MAX_SAMPLE_COUNT // 2)
        values = resample_periodic(state.values, count)
        state = replace(state, spacing=state.length / count, values=values)
        if self.stepper.has_unresolved_feature(start, end, state, self.tolerance):
            raise WorkLimitError(
                f"at t = {start:.3g} the {field.name} has a feature too narrow for a network"
            )
        midpoint = (start + end) / 2
        x = self.stepper.compute_positions(midpoint, state)
        k = compute_wavenumbers(count, x[1] - x[0])
        # Each Fourier mode responds with its source over the sum of 1/duration and its own rate.
        source = np.fft.fft(field.evaluate_at_time(x, midpoint) * values)
        if isinstance(problem, Schrodinger):
            damping = problem.hbar / (end - start) + (problem.hbar * k) ** 2 / (2 * problem.mass)
            return replace(state, values=values + np.fft.ifft(source / damping))
        D, _, _ = self.stepper.schedule(midpoint)
        damping = 1 / (end - start) + D * k**2
        return replace(state, values=values - np.fft.ifft(1j * k * source / damping).real)

    def _create_layout(self, state: Samples, duration: float) -> tuple[float, NetworkLayout]:
        """Return the center of `state`, and a layout around it that resolves its detail."""
        # The relative norm that the layout may leave unresolved.
        fraction = max(self.tolerance / self._refinement**2, state.error)
        midpoint = state.origin + state.length / 2
        cumulative = np.cumsum(np.abs(state.values) ** 2)
        quantiles = [fraction**2, 1 - fraction**2]
        support = np.interp(quantiles, cumulative / cumulative[-1], state.compute_offsets(midpoint))
        center = midpoint + support.mean()
        radius = 0.6 * np.ptp(support) * self._refinement**0.5

        length_scale = radius / SCALED_RADIUS
        origin = (state.origin - center) / length_scale
        scaled = replace(state, origin=origin, spacing=state.spacing / length_scale)
        max_k = max(TailProfile(scaled.k, np.fft.fft(state.values)).find_radius(fraction), 4)
        grid, grid_k = compute_local_wavenumbers(scaled, max_k, fraction)
        xi = DOMAIN_RADIUS * SCALED_RADIUS * np.linspace(-1, 1, 4001)
        min_k = np.where(np.abs(xi) < SCALED_RADIUS, 3, 0.2)
        k = np.maximum(np.interp(xi, grid, grid_k, left=0, right=0), min_k)
        max_spacing = 2 * length_scale / (self._refinement * k)
        head = PolynomialBasis(TERM_COUNT, duration)
        return center, build_layout(length_scale * xi, max_spacing, radius, head, self._rng)

    def _fit_network(
        self, layout: NetworkLayout, center: float, state: Samples, start: float
    ) -> SlabFit:
        """Train the last layer on the slab that begins with `state` at the time `start`."""
        problem = self.stepper.problem
        xi = center + layout.points
        t = start + layout.head.compute_nodes()[0]
        values = state(xi)
        duration = layout.head.theta_end
        if problem.is_complex:
            equation = slab_equations.create_wave_equation(self.stepper, xi, t)
            residual_weight = duration
        else:
            equation = slab_equations.create_flux_equation(self.stepper, xi, t)
            D, _, _ = self.stepper.schedule(t)
            diffusivity = D.max() * values.max() ** (problem.exponent - 1)
            # An error in the flux changes the density over the diffusion length.
            residual_weight = duration / max(np.sqrt(diffusivity * duration), layout.envelope / 10)
        is_flux = not problem.is_complex
        return fit_output_layer(layout, equation, values, residual_weight, is_flux, self._device)


def _sample_slab(slab: TimeSlab[CenteredNetwork], t: float) -> Samples:
    """Evaluate `slab` at the time `t`, on a uniform grid that resolves its collocation points."""
    net = slab.model.net
    # A power of two with 1.5 to 3 samples in the smallest gap between collocation points.
    resolution = 3 * np.ptp(net.points) / np.diff(net.points).min()
    count = min(2 ** int(np.log2(resolution)), MAX_SAMPLE_COUNT)
    xi, spacing = np.linspace(net.points[0], net.points[-1], count, retstep=True)
    values = net(xi[None], np.array([t - slab.start]))[0]
    return Samples(slab.model.center + xi[0], spacing, values)
