"""Ablations of the network solver for harmonic traps, each with one component changed.

Each variant learns F(ξ, θ) from a reduced equation alone. A `HeadedVariant` changes the layout or
the optimizer of the solver's separable network. A `ClockInputVariant` replaces that network by an
MLP that takes the clock as an input.

The separable network is F = exp(−ξ²/2σ²) Σₖ gₖ(ξ) bₖ(θ), in the frame's coordinate ξ and *clock* θ.
The Gaussian is its *envelope*, and the fixed time basis bₖ its *head*. A *compact clock* is a
bounded function of θ: exp(−θ) for a density, and cos θ and sin θ for a wavefunction.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.stats import qmc
from torch import Tensor

from ermakov.core.arrays import Array
from ermakov.core.backend import get_namespace, to_device, to_numpy
from ermakov.experiments.extensions.records import ExtensionSettings
from ermakov.experiments.sweep.records import StopReason
from ermakov.frames.diffusive import DiffusiveFrame
from ermakov.frames.quantum import QuantumFrame
from ermakov.nn.heads import PolynomialBasis
from ermakov.nn.mlp import Layer, MLPArchitecture, propagate_backward, propagate_forward
from ermakov.nn.separable import SeparableNetwork, create_input_channels
from ermakov.nn.training.ansatz import create_residual_term, create_value_term
from ermakov.nn.training.collocation import WeightedPoints, concentrate_near_zero
from ermakov.nn.training.equation import evaluate_equation
from ermakov.nn.training.gauss_newton import minimize_residuals
from ermakov.nn.training.loop import OptimizerSchedule, train_weights
from ermakov.nn.training.pointwise_loss import PointwiseLinearization, ResidualTerm
from ermakov.nn.training.projection import NetworkLayout
from ermakov.problems.equations import FokkerPlanck, Problem, Schrodinger
from ermakov.problems.initial_states.named import Equilibrium
from ermakov.solutions.file_format import StoredState
from ermakov.solutions.solution import Solution
from ermakov.solvers.neural.growth import iterate_networks
from ermakov.solvers.neural.reduced import ReducedEquation, ReducedField
from ermakov.solvers.neural.serialization import export_network, restore_network

STAGE = 1  # the size of the networks with a head, as an index into the solver's sizes

# These empirical values apply to the networks without a head.
HIDDEN_WIDTHS = (16, 16, 16)
RESIDUAL_POINT_COUNT = 1024
INITIAL_POINT_COUNT = 128
INITIAL_RESIDUAL_FACTOR = 3  # multiplies the misfit of the initial condition
MAX_TRAINING_XI = 7.0
CENTER_BIAS = 1.5  # concentrates the collocation points near ξ = 0


class VariantSetup(NamedTuple):
    """The `reduced` equation of a run with `settings`, and its `frame` on [0, 2T]."""

    reduced: ReducedEquation
    frame: DiffusiveFrame | QuantumFrame
    settings: ExtensionSettings

    @property
    def final_theta(self) -> float:
        """The clock at t = T."""
        return float(self.frame(np.array(self.reduced.problem.T)).theta)


class TrainedRun(NamedTuple):
    """The result of training.

    Attributes
    ----------
    weights : dict of ndarray
        The trained parameters, as real arrays.
    stop_reason : StopReason
        Why the training ended.
    state : dict or Solution
        Everything that scoring needs, or a solution whose header holds it.
    """

    weights: dict[str, Array]
    stop_reason: StopReason
    state: StoredState | Solution


def collect_weights(net: SeparableNetwork) -> dict[str, Array]:
    """Return the layers of `net` as real arrays, under their names in a plain weights file."""
    names = ("hidden.weight", "hidden.bias", "last.weight", "last.bias")
    arrays = (np.ascontiguousarray(array).view(float) for array in (*net.hidden, *net.last))
    return dict(zip(names, arrays, strict=True))


def _create_run(net: SeparableNetwork, stop_reason: StopReason) -> TrainedRun:
    return TrainedRun(collect_weights(net), stop_reason, export_network(net))


def _train_all_layers(setup: VariantSetup, layout: NetworkLayout) -> TrainedRun:
    networks = iterate_networks(setup.reduced, layout, setup.settings.device)
    net = next(networks)
    try:
        while True:
            net = next(networks)
    except StopIteration as stop:
        return _create_run(net, stop.value)


def _train_last_layer(setup: VariantSetup, layout: NetworkLayout) -> TrainedRun:
    """Solve for the last layer, and take no Gauss-Newton step."""
    net = next(iterate_networks(setup.reduced, layout, setup.settings.device))
    return _create_run(net, "budget spent")


def _train_with_adam_and_lbfgs(setup: VariantSetup, layout: NetworkLayout) -> TrainedRun:
    """Minimize the same loss with the paper's optimizers, from a last layer of zeros."""
    loss = setup.reduced.create_loss(layout)
    initial_net = loss(loss.initial_weights).net
    dtype = initial_net.last.weight.dtype
    reals_per_term = 1 + setup.reduced.problem.is_complex
    mlp = MLPArchitecture((1, initial_net.width, layout.head.term_count * reals_per_term))
    weights = np.zeros(mlp.parameter_count)
    # The flat weights begin with the hidden layer: one weight and one bias for each unit.
    weights[: 2 * initial_net.width] = np.append(initial_net.hidden.weight, initial_net.hidden.bias)

    # These optimizers converge far better if the head's terms are orthonormal in time.
    time_factors = [to_numpy(T) for T in loss.T]
    gram = sum(T @ T.conj().T for T in time_factors)
    mixing = np.linalg.inv(np.linalg.cholesky(gram))
    # Copies an array to the device, whose array namespace is xp.
    move: Callable[[Any], Any] = partial(to_device, setup.settings.device)
    # The residual is a sum of terms with a factor S in space and a factor T in time.
    terms = [(move(S), move(mixing @ T)) for S, T in zip(loss.factors, time_factors, strict=True)]
    inputs = move(create_input_channels(layout.points))
    target = move(loss.target[: len(layout.points)])
    xp = get_namespace(inputs)

    def compute_loss_and_gradient(flat_weights: Array) -> tuple[float, Array]:
        layers = mlp.get_layers(move(flat_weights))
        gradient = move(np.zeros_like(flat_weights))
        outputs, tape = propagate_forward(xp, layers, inputs)
        products = [(S * outputs).sum(0).view(target.dtype) @ T for S, T in terms]
        residual = sum(products) - target
        adjoint = sum(S * (residual @ T.conj().T).view(xp.float64) for S, T in terms)
        propagate_backward(layers, tape, 2 * adjoint, mlp.get_layers(gradient))
        return float(xp.linalg.norm(residual) ** 2), to_numpy(gradient)

    schedule = OptimizerSchedule(
        adam_steps=2 * setup.settings.steps,
        learning_rate=1e-3,
        lbfgs_evaluations=10 * setup.settings.steps,
        lbfgs_memory=120,
    )
    training = train_weights(compute_loss_and_gradient, weights, schedule)
    hidden, last = mlp.get_layers(training.weights)
    last = Layer(last.weight.view(dtype) @ mixing, last.bias.view(dtype) @ mixing)
    return _create_run(replace(initial_net, hidden=hidden, last=last), training.stop_reason)


def train_mlp(
    mlp: MLPArchitecture, terms: Sequence[ResidualTerm], weights: Array, settings: ExtensionSettings
) -> TrainedRun:
    """Train `mlp` on `terms` from `weights`, with the step limit and the device of `settings`."""
    linearize_loss = partial(PointwiseLinearization, mlp, terms, device=settings.device)
    weights, _, stop_reason, _ = minimize_residuals(linearize_loss, weights, settings.steps)
    return TrainedRun({"weights": weights}, stop_reason, {"weights": weights})


class HeadedVariant(NamedTuple):
    """A separable network. By default, it is the solver's own at one stage.

    Attributes
    ----------
    optimize : callable
        Trains a network from its layout.
    stage : int
        The solver's index of the network's size.
    trains_past_final_time : bool
        If false, no collocation point lies after T, so later times are extrapolated.
    has_envelope : bool
        If false, the envelope is constant.
    has_compact_clock : bool
        If false, the head consists of polynomials in θ, trained on [0, T].
    """

    optimize: Callable[[VariantSetup, NetworkLayout], TrainedRun] = _train_all_layers
    stage: int = STAGE
    trains_past_final_time: bool = True
    has_envelope: bool = True
    has_compact_clock: bool = True

    def create_layout(self, setup: VariantSetup) -> NetworkLayout:
        """Lay out the untrained network for `setup`."""
        theta_end = setup.reduced.clock_end
        if not self.trains_past_final_time:
            theta_end = min(setup.final_theta, theta_end)
        rng = np.random.default_rng(setup.settings.seed)
        layout = setup.reduced.create_layout(self.stage, rng, theta_end)
        if not self.has_compact_clock:
            layout = layout._replace(
                head=PolynomialBasis(layout.head.term_count, setup.final_theta)
            )
        return layout if self.has_envelope else layout._replace(envelope=np.inf)

    def train(self, setup: VariantSetup) -> TrainedRun:
        """Train the network for `setup`."""
        return self.optimize(setup, self.create_layout(setup))

    def restore(self, setup: VariantSetup, state: StoredState) -> ReducedField:
        """Return F(ξ, θ) from the `state` that `train` returned for `setup`."""
        return restore_network(state, type(self.create_layout(setup).head))


class ClockInputVariant(NamedTuple):
    """A deeper MLP without a head, whose inputs are ξ and the clock.

    Attributes
    ----------
    has_compact_clock : bool
        If true, the clock input is exp(−θ) for a density, and cos θ and sin θ for a wavefunction.
        Otherwise it is θ.
    trains_past_final_time : bool
        If false, no collocation point lies after T, so later times are extrapolated.
    """

    has_compact_clock: bool = True
    trains_past_final_time: bool = True

    def train(self, setup: VariantSetup) -> TrainedRun:
        """Train the network for `setup`."""
        seed = setup.settings.seed
        theta_end = self._get_theta_end(setup)
        sampler = qmc.Halton(2, rng=np.random.default_rng([seed, 0]))
        space_fractions, time_fractions = sampler.random(RESIDUAL_POINT_COUNT).T
        xi = _map_to_xi(2 * space_fractions - 1)
        # The reduced equation is the lab-frame equation with unit coefficients.
        equation: Problem
        if setup.reduced.problem.is_complex:
            equation = Schrodinger(omega2=1, initial=Equilibrium(), T=1)
            theta = theta_end * time_fractions
        else:
            equation = FokkerPlanck(D=1, gamma=1, initial=Equilibrium(), T=1)
            # 1 − exp(−θ) is proportional to time_fractions², which concentrates points at θ = 0.
            theta = -np.log1p(np.expm1(-theta_end) * time_fractions**2)
        ansatz = partial(self._evaluate_ansatz, setup, theta_end)
        weights = np.full(len(xi), len(xi) ** -0.5)
        operator = evaluate_equation(equation, xi, theta, weights)
        initial_xi = _map_to_xi(np.linspace(-1, 1, INITIAL_POINT_COUNT))
        weights = np.full(len(initial_xi), INITIAL_RESIDUAL_FACTOR * len(initial_xi) ** -0.5)
        initial_values = setup.reduced.evaluate_initial_state(initial_xi)
        terms = [
            create_residual_term(ansatz, operator, xi, theta),
            create_value_term(
                ansatz, WeightedPoints(initial_xi, 0 * initial_xi, weights), initial_values
            ),
        ]
        mlp = self._create_mlp(setup)
        weights = mlp.initialize_xavier(np.random.default_rng([seed, 1]))
        return train_mlp(mlp, terms, weights, setup.settings)

    def restore(self, setup: VariantSetup, state: StoredState) -> ReducedField:
        """Return F(ξ, θ) from the `state` that `train` returned for `setup`."""
        ansatz = partial(self._evaluate_ansatz, setup, self._get_theta_end(setup))
        mlp = self._create_mlp(setup)
        layers = mlp.get_layers(state["weights"])

        def evaluate_rows(xi: Array, theta: Array) -> Array:
            z, factor = ansatz(torch.tensor(xi.ravel()), torch.tensor(theta.repeat(xi.shape[1])))
            outputs, _ = propagate_forward(np, layers, z.numpy()[None])
            F = outputs.view(mlp.get_output_dtype(float))
            return (factor.numpy() * F.ravel()).reshape(xi.shape)

        return evaluate_rows

    def _get_theta_end(self, setup: VariantSetup) -> float:
        return setup.reduced.clock_end if self.trains_past_final_time else setup.final_theta

    def _evaluate_ansatz(
        self, setup: VariantSetup, theta_end: float, xi: Tensor, theta: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the MLP's inputs, scaled to order one, and the factor on its output."""
        factor = torch.exp(-(xi**2) / 4)
        if not self.has_compact_clock:
            clocks = [2 * theta / theta_end - 1]
        elif setup.reduced.problem.is_complex:
            clocks = [theta.cos(), theta.sin()]
            factor = factor * torch.exp(-0.5j * theta)
        else:
            clocks = [2 * torch.exp(-theta) - 1]
        return torch.stack([xi / 3, *clocks], dim=-1), factor

    def _create_mlp(self, setup: VariantSetup) -> MLPArchitecture:
        is_complex = setup.reduced.problem.is_complex
        input_count = 3 if self.has_compact_clock and is_complex else 2
        return MLPArchitecture((input_count, *HIDDEN_WIDTHS, 1 + is_complex))


def _map_to_xi(positions: Array) -> Array:
    """Map `positions` in [−1, 1] to the training range of ξ."""
    return MAX_TRAINING_XI * concentrate_near_zero(positions, CENTER_BIAS)


VARIANTS: dict[str, HeadedVariant | ClockInputVariant] = {
    "complete": HeadedVariant(),
    "last-layer-only": HeadedVariant(_train_last_layer),
    "adam-lbfgs": HeadedVariant(_train_with_adam_and_lbfgs),
    "raw-clock": HeadedVariant(has_compact_clock=False),
    "no-envelope": HeadedVariant(has_envelope=False),
    "no-head": ClockInputVariant(),
    "head": HeadedVariant(trains_past_final_time=False),
    "larger-head": HeadedVariant(stage=STAGE + 1, trains_past_final_time=False),
    "periodic-input": ClockInputVariant(trains_past_final_time=False),
    "raw-input": ClockInputVariant(has_compact_clock=False, trains_past_final_time=False),
}
