"""Family II of the EB-Net paper, diffusion in a breathing trap: the definitions of Section 4.

The equation is u_t = D(t) u_xx + γ(t) (xu)_x. By Lemma 4 its second moment obeys m₂′ = 2D − 2γm₂.
With ρ = √m₂ and θ′ = D/ρ², which `DiffusiveFrame` computes in place of the paper's Listing 1, the
reduced equation is that of family I. So are the variants (`PINN`, `PINNTau`, `EBCoords` and
`DiffusiveEBNet` in ebnet.py), apart from one control that we add.

The paper states neither D nor γ, so we chose them. run_trap.py runs the experiments.
"""

from functools import partial
from typing import override

import numpy as np
from torch import Tensor

from ebnet import INITIAL_STATES, LADDER, create_diffusivity
from ermakov.core.arrays import Array
from ermakov.experiments.ladders.constants_grid import CHOSEN_CONSTANTS, TrapConstants
from ermakov.experiments.ladders.family import Case, Family
from ermakov.experiments.ladders.records import TrainingConfig
from ermakov.nn.embedding import FrameEmbedding
from ermakov.nn.model import EBNet
from ermakov.nn.tabulated_path import TabulatedPath
from ermakov.problems.coefficients.integral import RunningIntegral
from ermakov.problems.equations import FokkerPlanck


def compute_stiffness(t: Array, constants: TrapConstants = CHOSEN_CONSTANTS) -> Array:
    """Return the trap stiffness γ at the times `t`, with the depth and frequency of `constants`."""
    angle = 2 * np.pi * constants.gamma_frequency * t
    return 2 * (1 + constants.gamma_depth * np.sin(angle))


class HeatControl(EBNet):
    """The model u = e^Γ F(x e^Γ, ∫D e^(2Γ) dt), with Γ = ∫γ dt.

    F then obeys the plain heat equation. This is the control that Remark 3 calls for: like PINN-τ
    in family I, it removes the coefficients without using ρ. The paper does not have it.
    """

    @override
    def set_embedding(self, embedding: FrameEmbedding) -> None:
        super().set_embedding(embedding)
        problem = embedding.problem
        assert isinstance(problem, FokkerPlanck)
        Gamma = RunningIntegral(problem.gamma, embedding.t_max)
        heat_time = RunningIntegral(lambda t: problem.D(t) * np.exp(2 * Gamma(t)), embedding.t_max)
        self.Gamma = TabulatedPath(Gamma)
        self.heat_time = TabulatedPath(heat_time)

    @override
    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        scale = self.Gamma(t).exp()
        return scale * self.evaluate_backbone(scale * x, self.heat_time(t))


def create_cases(constants: TrapConstants) -> dict[str, Case]:
    """Return a case for each initial state, with the D and γ of `constants`."""
    D = create_diffusivity(depth=constants.diffusivity_depth)
    gamma = partial(compute_stiffness, constants=constants)
    return {
        name: Case(FokkerPlanck(D=D, gamma=gamma, initial=initial_state, T=1), window=4)
        for name, initial_state in INITIAL_STATES.items()
    }


# Section 7 states the network. The rest was selected by benchmarks/choose_budgets.py.
CONVERGED_CONFIG = TrainingConfig(
    hidden=(64, 64, 64, 64),
    dtype="float32",
    input_reach=1,
    points=512,
    initial_points=128,
    boundary_points=32,
    box=1.25,
    center_bias=2,
    early_bias=1.5,
    adam_steps=3300,
    learning_rate=0.005,
    lbfgs_evaluations=19800,
    lbfgs_memory=120,
)
# benchmarks/match_budgets.py selected the budget at which our PINN has the paper's error.
MATCHED_CONFIG = CONVERGED_CONFIG.with_budget(point_count=512, evaluation_count=2000)

FAMILY = Family(
    name="trap",
    cases=create_cases(CHOSEN_CONSTANTS),  # D is then the D1 of family I
    variants={**LADDER, "heat-control": HeatControl},
    training_config=CONVERGED_CONFIG,
    matched_config=MATCHED_CONFIG,
)
