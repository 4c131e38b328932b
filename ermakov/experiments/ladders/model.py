"""One variant on one case: its inputs, loss and errors, under the fairness rules of Section 7.

All variants share the network, its initial weights, the collocation points, the rule that scales
the inputs, and the loss, which is evaluated in physical coordinates.
"""

import hashlib
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.experiments.ladders.family import SCORING_TIME_COUNT, Case, Family
from ermakov.experiments.ladders.records import LadderErrors, LadderSettings, TrainingConfig
from ermakov.nn.backbones import MLP
from ermakov.nn.input_scaler import InputScaler
from ermakov.nn.mlp import MLPArchitecture
from ermakov.nn.model import EBNet
from ermakov.nn.training import ansatz
from ermakov.nn.training.collocation import (
    CollocationPoints,
    WeightedPoints,
    concentrate_near_zero,
    sample_unit_cube,
)
from ermakov.nn.training.equation import PhysicalLoss
from ermakov.nn.training.loss import LeastSquaresLoss, LinearTerm
from ermakov.nn.training.parameters import get_mlp_parameters

# The indices of [0, T] and of [T, 2T] in the scoring times.
TRAINED_TIMES = slice(SCORING_TIME_COUNT)
EXTRAPOLATED_TIMES = slice(SCORING_TIME_COUNT - 1, None)


def sample_collocation_points(case: Case, config: TrainingConfig, seed: int) -> CollocationPoints:
    """Draw the points of the loss, in physical coordinates. They do not depend on the variant.

    Parameters
    ----------
    case : Case
        Gives the window and the final time T.
    config : TrainingConfig
        Gives the numbers of points, the training box and the biases toward x = 0 and t = 0.
    seed : int
        Scrambles the Sobol sequence of the residual's points. The other points are not random.

    Returns
    -------
    CollocationPoints
        With weights that make each term of the loss a mean square.
    """
    edge = config.box * case.window

    def map_to_box(s: Array) -> Array:
        return edge * concentrate_near_zero(s, config.center_bias)

    def create_points(x: Array, t: Array) -> WeightedPoints:
        return WeightedPoints(x, t, np.full(len(t), len(t) ** -0.5))

    unit_x, unit_t = sample_unit_cube(config.points, 2, np.random.default_rng([seed, 0])).T
    initial_x = map_to_box(np.linspace(-1, 1, config.initial_points))
    boundary_t = np.linspace(0, case.problem.T, config.boundary_points)
    residual_t = case.problem.T * unit_t**config.early_bias
    return CollocationPoints(
        residual=create_points(map_to_box(2 * unit_x - 1), residual_t),
        initial=create_points(initial_x, np.zeros_like(initial_x)),
        boundary=create_points(np.resize([-edge, edge], len(boundary_t)), boundary_t),
    )


def record_backbone_coordinates(module: EBNet, x: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """Return the space coordinate and the clock that `module` uses at (`x`, `t`), unscaled."""
    calls = []
    with module.scaler.register_forward_pre_hook(lambda _, arguments: calls.append(arguments)):
        module(x, t)
    if len(calls) != 1:
        raise InputError(f"forward must call evaluate_backbone once; got {len(calls)} calls")
    return calls[0]


def create_module(
    case: Case, variant: type[EBNet], backbone: nn.Module, input_reach: float
) -> EBNet:
    """Return `variant` around `backbone` for `case`, with the input scaling of all variants.

    On [0, T] the clock spans [−1, 1], and the space input at the window's edge has the RMS value
    `input_reach`.
    """
    module = variant(case.embedding, backbone)
    t = torch.tensor(case.t[TRAINED_TIMES])
    space, clock = record_backbone_coordinates(module, torch.full_like(t, case.window), t)
    module.scaler = InputScaler(space.square().mean().sqrt().item() / input_reach, clock)
    return module


def predict_on_grid(module: EBNet, case: Case, times: slice = slice(None)) -> Array:
    """Return `module` at these `times` of the scoring grid of `case`, as (times, positions)."""
    with torch.no_grad():
        return module(torch.tensor(case.x), torch.tensor(case.t[times, None])).numpy()


def compute_interval_errors(u: Array, case: Case) -> dict[str, float]:
    """Return the relative L2 errors "trained" and "extrapolated" of `u`, on the grid of `case`."""
    return {
        name: compute_relative_error(u[times], case.reference[times])
        for name, times in (("trained", TRAINED_TIMES), ("extrapolated", EXTRAPOLATED_TIMES))
    }


def score_module(module: EBNet, case: Case) -> LadderErrors:
    """Return the relative L2 errors of `module` for `case`, and for its transfers."""
    u = predict_on_grid(module, case)
    transfer_errors = {}
    for name, other in case.transfers.items():
        transferred = module.with_problem(other.problem, other.problem.T)
        transfer_errors[name] = compute_relative_error(
            predict_on_grid(transferred, other, TRAINED_TIMES), other.reference[TRAINED_TIMES]
        )
    return LadderErrors(
        **compute_interval_errors(u, case),
        by_time=tuple(map(compute_relative_error, u, case.reference, strict=True)),
        transfer=transfer_errors,
    )


class VariantModel:
    """A variant around the paper's MLP for one case, whose weights are passed as one flat array.

    Parameters
    ----------
    case : Case
        The problem to solve.
    variant : subclass of EBNet
    training_config : TrainingConfig
        Gives the hidden layers and `input_reach`.

    Attributes
    ----------
    mlp : MLPArchitecture
        The backbone's shape, with two outputs for a complex problem and otherwise one.
    module : EBNet
        The model in float64. `load_weights` sets its parameters.
    """

    def __init__(self, case: Case, variant: type[EBNet], training_config: TrainingConfig) -> None:
        self.case = case
        self.training_config = training_config
        output_count = 2 if case.problem.is_complex else 1
        self.mlp = MLPArchitecture((2, *training_config.hidden, output_count))
        with torch.random.fork_rng(devices=[]):  # `load_weights` replaces these initial values
            backbone = MLP(2, output_count, training_config.hidden).double()
        self.module = create_module(case, variant, backbone, training_config.input_reach)

    @classmethod
    def from_settings(cls, family: Family, settings: LadderSettings) -> Self:
        """Create the model of `family` that `settings` specify."""
        case = family.cases[settings.case_name]
        return cls(case, family.variants[settings.variant], settings.training_config)

    def initialize_weights(self, seed: int) -> Array:
        """Return Xavier-initialized weights, which for one `seed` are the same for all variants."""
        return self.mlp.initialize_xavier(np.random.default_rng([seed, 1]))

    def load_weights(self, weights: Array) -> EBNet:
        """Write the flat `weights` into `module`, and return it."""
        get_mlp_parameters(self.module.backbone).set_weights(weights)
        return self.module

    def create_loss(
        self, points: CollocationPoints, initial_weight: float, reduced: bool = False
    ) -> PhysicalLoss:
        """Create the loss mean |residual|² + λ_ic mean |u − u₀|² + mean |u at the box's edges|².

        Parameters
        ----------
        points : CollocationPoints
            Where each term is evaluated.
        initial_weight : float
            The weight λ_ic.
        reduced : bool
            Whether to use the residual of the reduced equation, as in Section 3.2.

        Returns
        -------
        PhysicalLoss
        """
        if reduced:  # the physical residual is (θ′/ρ) times the reduced one, and θ′/ρ = D/ρ³
            t = points.residual.t
            factor = self.case.frame(t).rho / self.case.frame.evaluate_derivative(t).theta
            points = points._replace(residual=points.residual.scale_weights(factor))
        return PhysicalLoss(self.case.problem, points, initial_weight)

    def create_loss_terms(
        self, points: CollocationPoints, initial_weight: float, reduced: bool = False
    ) -> dict[str, LinearTerm]:
        """Return the terms of `create_loss`, with the same arguments, for a linear equation."""
        loss = self.create_loss(points, initial_weight, reduced)
        return ansatz.get_linear_terms(ansatz.create_loss_terms(self.module, loss))

    def predict(self, weights: Array) -> Array:
        """Return u for `weights` on the scoring grid, with shape (times, positions)."""
        return predict_on_grid(self.load_weights(weights), self.case)

    def score(self, weights: Array) -> LadderErrors:
        """Return the relative L2 errors of `weights` against the reference solutions."""
        return score_module(self.load_weights(weights), self.case)

    def compute_fingerprint(self) -> str:
        """Hash a small sample of the loss and of the transfer cases' ρ, rounded to seven digits.

        An edit to a constant, a variant or the loss thereby counts as a changed setting. The
        sample is arbitrary, but any change to it invalidates every stored record.
        """
        sample_config = self.training_config.model_copy(update={"points": 8})
        points = sample_collocation_points(self.case, sample_config, seed=0)
        terms = self.create_loss_terms(points, initial_weight=3, reduced=True)
        loss = LeastSquaresLoss(self.mlp, terms, "float64")
        term_values, _ = loss.evaluate_terms(self.initialize_weights(seed=0))
        t = self.case.problem.T * np.array([0.0713, 0.4591, 0.9377])
        samples = [list(term_values.values())]
        samples += [case.frame(t).rho for case in self.case.transfers.values()]
        text = " ".join(f"{number:.6e}" for number in np.concatenate(samples))
        return hashlib.sha256(text.encode()).hexdigest()[:12]


def compute_relative_error(value: Array, reference: Array) -> float:
    """Return ‖`value` − `reference`‖ / ‖`reference`‖, in the L2 norm over all elements."""
    return float(np.linalg.norm(value - reference) / np.linalg.norm(reference))
