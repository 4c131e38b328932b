"""Family I of the EB-Net paper, free diffusion: Section 3 and Tables 1 to 3.

The equation is u_t = D(t) u_xx, the paper's (4). By Lemma 1 its scale function is ρ² = m₂(0) + 2τ,
where m₂ is the second moment and τ = ∫D dt. With ξ = x/ρ and θ = log(ρ/ρ₀), the ansatz
u = v(ξ, θ)/ρ gives the reduced equation v_θ = v_ξξ + (ξv)_ξ, which does not contain D (see (5)).

This script also defines the variants that family II shares. Each is an `ermakov.nn.EBNet` that
gives the same backbone F other inputs, and may multiply its output by a known prefactor.
`ermakov.experiments.ladders.model.create_module` scales those inputs by the rule of Section 7.
"""

from dataclasses import replace
from typing import override

import numpy as np
from matplotlib.axes import Axes
from torch import Tensor

from ermakov.cli.command import run_app
from ermakov.core.arrays import Array, Function
from ermakov.experiments.ladders import tables
from ermakov.experiments.ladders.experiment import (
    AnalysisContext,
    Experiment,
    create_constants_experiment,
    create_ladder_experiments,
)
from ermakov.experiments.ladders.family import SCORING_TIME_COUNT, Case, Family
from ermakov.experiments.ladders.figures import create_figure_experiment, draw_curves
from ermakov.experiments.ladders.model import compute_relative_error
from ermakov.experiments.ladders.records import DerivedConstants, TrainingConfig
from ermakov.experiments.ladders.study import LadderStudy
from ermakov.experiments.sweep.figures import get_variant_style
from ermakov.experiments.sweep.study import create_study_app
from ermakov.nn.embedding import FrameEmbedding
from ermakov.nn.model import EBNet
from ermakov.nn.tabulated_path import TabulatedPath
from ermakov.problems.coefficients.integral import RunningIntegral
from ermakov.problems.equations import DiffusionProblem, FokkerPlanck

# The variants: the rows of Table 1, which use the three clocks t, τ and θ of Section 2.3.


class PINN(EBNet):
    """The baseline, u = F(x, t), which ignores the frame."""

    @override
    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        return self.evaluate_backbone(x, t)


class PINNTau(EBNet):
    """The control of Remark 3, u = F(x, τ), with the diffusive time τ = ∫D dt."""

    @override
    def set_embedding(self, embedding: FrameEmbedding) -> None:
        super().set_embedding(embedding)
        assert isinstance(embedding.problem, DiffusionProblem)
        self.tau = TabulatedPath(RunningIntegral(embedding.problem.D, embedding.t_max))

    @override
    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        return self.evaluate_backbone(x, self.tau(t))


class EBCoords(EBNet):
    """The frame's coordinates without the prefactor: u = F(ξ, θ)."""

    @override
    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        xi, theta, _, _ = self.embedding(x, t)
        return self.evaluate_backbone(xi, theta)


class DiffusiveEBNet(EBNet):
    """EB-Net for a density, u = F(ξ, θ)/ρ: Section 2.2 with α = 1 and Λ = 1, written out."""

    @override
    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        q, rho, theta = self.embedding.frame(t)  # the center q is 0 in the paper's problems
        return self.evaluate_backbone((x - q) / rho, theta) / rho


LADDER: dict[str, type[EBNet]] = {
    "pinn": PINN,
    "pinn-tau": PINNTau,
    "eb-coords": EBCoords,
    "eb-net": DiffusiveEBNet,
}

# The problems. docs/replication.md#constants says which values the paper states, which we recovered
# from its results, and which we chose.


def create_diffusivity(
    mean: float = 1, depth: float = 0.5, frequency: float = 1, phase: float = 0
) -> Function:
    """Return D(t) = `mean` (1 + `depth` sin(2π `frequency` t + `phase`)).

    In Table 2, the first three are called D₀, a and f.
    """

    def compute_diffusivity(t: Array) -> Array:
        angle = 2 * np.pi * frequency * t + phase
        modulation = depth * np.sin(angle)
        return mean * (1 + modulation)

    return compute_diffusivity


def create_gaussian_mixture(means: list[float], std: float) -> Function:
    """Return the average of the normal densities with `means` and the standard deviation `std`."""

    def compute_density(x: Array) -> Array:
        components = np.exp(-(np.subtract.outer(x, means) ** 2) / (2 * std**2))
        return components.mean(axis=-1) / (std * np.sqrt(2 * np.pi))

    return compute_density


# The rows of Table 2. Every network trains under D1.
D1 = create_diffusivity()
TRANSFER_DIFFUSIVITIES = {
    "D2": create_diffusivity(phase=np.pi / 2),
    "D3": create_diffusivity(depth=0.9, frequency=3),
    "D4": create_diffusivity(mean=1.6),  # the only one whose τ leaves the trained range
    "D5": create_diffusivity(mean=0.4),
}
# The columns of Table 1.
INITIAL_STATES = {
    "gaussian": create_gaussian_mixture([0], std=0.5),
    "bimodal": create_gaussian_mixture([-0.8, 0.8], std=0.3),
}


def create_diffusion_case(initial_state: Function) -> Case:
    """Return free diffusion from `initial_state` under D1, with transfers to D2 to D5."""

    def create_case(D: Function) -> Case:
        problem = FokkerPlanck(D=D, initial=initial_state, T=1)
        return Case(problem, window=6)

    transfers = {name: create_case(D) for name, D in TRANSFER_DIFFUSIVITIES.items()}
    return replace(create_case(D1), transfers=transfers)


# Section 7 states the network. The rest was selected by benchmarks/choose_budgets.py.
CONVERGED_CONFIG = TrainingConfig(
    hidden=(64, 64, 64, 64),
    dtype="float32",
    input_reach=2,
    points=1024,
    initial_points=128,
    boundary_points=32,
    box=1.25,  # at 1, the zero boundary value would impose an error floor
    center_bias=3,
    early_bias=1.5,
    adam_steps=5700,
    learning_rate=0.005,
    lbfgs_evaluations=8200,
    lbfgs_memory=120,
)
# benchmarks/match_budgets.py selected the budget at which our PINN has the paper's error.
MATCHED_CONFIG = CONVERGED_CONFIG.with_budget(point_count=512, evaluation_count=1400)

FAMILY = Family(
    name="diffusion",
    cases={name: create_diffusion_case(state) for name, state in INITIAL_STATES.items()},
    variants=LADDER,
    training_config=CONVERGED_CONFIG,
    matched_config=MATCHED_CONFIG,
)
GAUSSIAN = FAMILY.cases["gaussian"]

# The experiments. The paper has no figure for this family; ours follows its Figure 1.


def compute_constants() -> DerivedConstants:
    """Compute the numbers in Sections 3.1 and 3.2 that need no training."""
    T = GAUSSIAN.problem.T
    # D1 has period T, so τ doubles from T to 2T.
    state = GAUSSIAN.frame(np.array([0, T, 2 * T]))
    growth = state.rho[1] / state.rho[0]
    values = {
        "growth": growth,
        "extra-theta": 100 * (state.theta[2] / state.theta[1] - 1),
        "residual-weight": growth**3,
        "loss-weight": growth**6,
    }
    # The errors in Table 2 of a PINN that is exact under D1, since its inputs do not depend on D.
    trained = GAUSSIAN.reference[:SCORING_TIME_COUNT]
    for name, case in GAUSSIAN.transfers.items():
        values[f"distance-{name}"] = compute_relative_error(
            trained, case.reference[:SCORING_TIME_COUNT]
        )
    return DerivedConstants(values=values)


def draw_coefficients(axes: Axes, _: AnalysisContext) -> None:
    """Plot ρ, D and θ against time on `axes`."""
    t = np.linspace(0, GAUSSIAN.frame.end, 401)
    state = GAUSSIAN.frame(t)
    curves = {r"$\rho$": state.rho, "$D$": D1(t), r"$\theta$": state.theta}
    draw_curves(axes, "Diffusivity and scale", t, curves)


def draw_transfer_errors(axes: Axes, context: AnalysisContext) -> None:
    """Plot Table 2 on `axes`: the mean error of each variant in `context` under each schedule."""
    metrics = ("trained", *TRANSFER_DIFFUSIVITIES)
    for variant in context.results.variants:
        errors = [
            context.results.get_errors("gaussian", variant, metric).mean for metric in metrics
        ]
        axes.semilogy(errors, marker="o", markersize=3, **get_variant_style(variant))
    axes.set_xticks(range(len(metrics)), [f"$D_{index + 1}$" for index in range(len(metrics))])
    axes.set(title="Transfer, Gaussian", xlabel="schedule", ylabel="relative $L^2$ error")


EXPERIMENTS = {
    "constants": create_constants_experiment(
        "compute the derived constants, which need no training", compute_constants
    ),
    **create_ladder_experiments(FAMILY),  # Table 1, and the λ_ic and the costs of Section 7
    "transfer": Experiment(  # Section 3.1
        "train under one schedule of D and score under four others (Table 2)",
        runs=[("gaussian", "physical")],
        build_table=tables.build_transfer_table,
    ),
    "reduced": Experiment(  # Section 3.2
        "train on the reduced residual as well as on the physical one (Table 3)",
        runs=[("gaussian", "physical"), ("gaussian", "reduced")],
        build_table=tables.build_reduced_table,
    ),
    "figure": create_figure_experiment(FAMILY, draw_coefficients, draw_transfer_errors),
}


class DiffusionStudy(LadderStudy):
    """The study of family I."""

    family = FAMILY
    experiments = EXPERIMENTS


if __name__ == "__main__":
    description = __doc__.splitlines()[0]
    run_app(create_study_app("ebnet.py", description, DiffusionStudy))
