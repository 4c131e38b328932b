"""Family III of the EB-Net paper, the driven quantum oscillator: the definitions of Section 5.

The equation is iψ_t = −ψ_xx/2 + ω²(t) x² ψ/2. Here ρ solves the Pinney equation (1) with c = 1,
ρ″ + ω²ρ = 1/ρ³, from ρ = 1 and ρ′ = 0. With ξ = x/ρ and θ′ = 1/ρ², the Lewis-Riesenfeld
transformation ψ = ρ^(−½) e^(iS) φ(ξ, θ) gives the reduced equation iφ_θ = −φ_ξξ/2 + ξ²φ/2.

We recovered ω(t) and T from the numbers in the paper's text. run_quantum.py runs the experiments.
"""

from typing import NamedTuple, override

import numpy as np
import torch
from torch import Tensor

from ebnet import PINN
from ermakov.core.arrays import Array
from ermakov.experiments.ladders.family import Case, Family
from ermakov.experiments.ladders.records import TrainingConfig
from ermakov.experiments.verification.residuals import create_periodic_grid, differentiate_periodic
from ermakov.frames.paths import AnalyticPath, TimePath
from ermakov.frames.quantum import FrameInitialConditions, QuantumState
from ermakov.nn.embedding import FrameEmbedding
from ermakov.nn.model import EBNet
from ermakov.nn.tabulated_path import TabulatedPath
from ermakov.problems.coefficients.integral import RunningIntegral
from ermakov.problems.equations import Schrodinger
from ermakov.solvers.solve import solve

GRID_HALF_WIDTH = 3  # in units of `Case.window`; spectral derivatives need ψ = 0 at the ends
GRID_POINT_COUNT = 384  # for the expectation values (empirical)


def compute_omega(t: Array) -> Array:
    """Return the trap frequency ω at the times `t`."""
    return 1 + 0.7 * np.sin(np.pi * t)


def compute_omega_derivative(t: Array) -> Array:
    """Return ω′ at the times `t`."""
    return 0.7 * np.pi * np.cos(np.pi * t)


# The variants: the rows of Table 5, after the PINN of family I.


class AdiabaticControl(EBNet):
    """The model ψ = ω^¼ F(x√ω, ∫ω dt), for this family's ω(t).

    It reduces the equation only if ω changes slowly. We chose the factor ω^¼ to preserve the norm.
    """

    @override
    def set_embedding(self, embedding: FrameEmbedding) -> None:
        super().set_embedding(embedding)
        end = embedding.t_max
        self.omega = TabulatedPath(AnalyticPath(compute_omega, compute_omega_derivative, end))
        self.adiabatic_phase = TabulatedPath(RunningIntegral(compute_omega, end))

    @override
    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        omega = self.omega(t)
        return omega**0.25 * self.evaluate_backbone(x * omega.sqrt(), self.adiabatic_phase(t))


class QEBNetWithoutPhase(EBNet):
    """The ablation of Table 5: ψ = ρ^(−½) F(ξ, θ)."""

    @override
    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        xi, theta, amplitude, _ = self.embedding(x, t)
        return amplitude * self.evaluate_backbone(xi, theta)


class QEBNet(EBNet):
    """EB-Net for a wavefunction, ψ = ρ^(−½) e^(iS) F(ξ, θ), written out as in Listing 2.

    This is Section 2.2 with α = ½ and Λ = e^(iS).
    """

    @override
    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        frame = self.embedding.frame(t)
        xi = (x - frame.q) / frame.rho
        S = frame.compute_phase(x)  # ρ′x²/2ρ in the paper's problems, whose center q rests at 0
        return frame.rho**-0.5 * torch.exp(1j * S) * self.evaluate_backbone(xi, frame.theta)


# hₙ is a Hermite function. The reduced solution is stationary only for the ground state (Remark 5).
INITIAL_STATES = {
    "ground": "exp(-x^2/2) / pi^0.25",  # h₀
    "superposition": "exp(-x^2/2) / pi^0.25 * (1/sqrt(2) + x^2 - 1/2)",  # (h₀ + h₂)/√2
}

# Section 7 states the network. The rest was selected by benchmarks/choose_budgets.py.
CONVERGED_CONFIG = TrainingConfig(
    hidden=(64, 64, 64, 64),
    dtype="float32",
    input_reach=1,
    points=1024,
    initial_points=128,
    boundary_points=32,
    box=1,
    center_bias=3,
    early_bias=1,
    adam_steps=2500,
    learning_rate=0.005,
    lbfgs_evaluations=18400,
    lbfgs_memory=120,
)
# benchmarks/match_budgets.py selected the budget at which our PINN has the paper's error.
MATCHED_CONFIG = CONVERGED_CONFIG.with_budget(point_count=512, evaluation_count=2800)

FAMILY = Family(
    name="quantum",
    cases={
        name: Case(
            Schrodinger(omega2=lambda t: compute_omega(t) ** 2, initial=initial_state, T=2),
            window=6,
            frame_conditions=FrameInitialConditions(rho=1),
        )
        for name, initial_state in INITIAL_STATES.items()
    },
    variants={
        "pinn": PINN,
        "adiabatic": AdiabaticControl,
        "no-phase": QEBNetWithoutPhase,
        "eb-net": QEBNet,
    },
    training_config=CONVERGED_CONFIG,
    matched_config=MATCHED_CONFIG,
)


class Expectations(NamedTuple):
    """The expectation values ⟨I⟩ and ⟨H⟩, each with shape (times,)."""

    invariant: Array
    energy: Array


def compute_expectations(
    case: Case, t: Array, frame: TimePath[QuantumState] | None = None
) -> Expectations:
    """Compute the expectation values of the Ermakov-Lewis invariant (2) and of the energy.

    The invariant is I = [(ρp − ρ′x)² + x²/ρ²]/2. Both are evaluated on a split-step solution: on
    the ansatz itself ⟨I⟩ is constant by construction, which would test nothing.

    Parameters
    ----------
    case : Case
        A case of this family.
    t : ndarray, shape (times,)
        Times in [0, 2T].
    frame : QuantumFrame, optional
        Supplies the ρ of the invariant; by default the frame of `case`.

    Returns
    -------
    Expectations
    """
    frame = frame or case.frame
    x = create_periodic_grid(GRID_HALF_WIDTH * case.window, GRID_POINT_COUNT)
    psi = solve(case.problem, "grid")(x, t)
    p_psi = -1j * differentiate_periodic(psi, x)
    t = t[:, None]
    rho = frame(t).rho
    rho_dot = frame.evaluate_derivative(t).rho

    def average_square(a_psi: Array) -> Array:
        """Return ⟨A²⟩ from `a_psi` = Aψ, for a Hermitian operator A."""
        return (abs(a_psi) ** 2).sum(axis=1) / (abs(psi) ** 2).sum(axis=1)

    kinetic_term = average_square(rho * p_psi - rho_dot * x * psi)
    return Expectations(
        invariant=(kinetic_term + average_square(x * psi / rho)) / 2,
        energy=(average_square(p_psi) + average_square(compute_omega(t) * x * psi)) / 2,
    )
