"""The forward model: from the spline coefficients of V to the residuals and their Jacobian.

Two close levels exchange their densities under a very small change of V, which would make χ² too
steep for Gauss-Newton. So a measured state with energy E is modeled as a mixture a of the lowest
levels λ, with a penalty on (λ − E)a. The penalty is negligible among levels that are closer than a
tolerance, and excludes all other mixtures. The nuisance parameters a and E are eliminated by
variable projection.

The *nodes* are the grid points of the Hamiltonian. `observations` defines the walls and the units.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from ermakov.core.arrays import Array
from ermakov.inverse.observations import BOX_RADIUS, Observations
from ermakov.inverse.spectrum import SineBasis, Spectrum

NODES_PER_SPLINE = 1.4  # fewer would let V oscillate between the nodes
EXTRA_LEVEL_COUNT = 3  # the highest measured level may be close to one that was not measured
CURVATURE_WEIGHT = 1e-4  # weight of the penalty that determines the coefficients beyond the walls
ROTATION_ANGLES = np.linspace(0, np.pi, 16, endpoint=False)  # includes π/2, an exchange


class SplineModel:
    """V as a sum of `size` uniform cubic B-splines between the walls, for data at the scaled `x`.

    Attributes
    ----------
    basis, centers
        The B-splines as a function of scaled x, and their centers with shape (size,).
    box
        The discretization of the Hamiltonian.
    node_basis
        The B-splines at `box.nodes`, shape (nodes, size).
    data_basis
        The basis functions of `box` at `x`, shape (points, nodes).
    """

    def __init__(self, size: int, x: Array) -> None:
        self.size = size
        knots = BOX_RADIUS * (2 * np.arange(-3, size + 1) / (size - 3) - 1)
        self.basis = BSpline(knots, np.eye(size), 3)
        self.centers = knots[2:-2]
        self.box = SineBasis(-BOX_RADIUS, BOX_RADIUS, round(NODES_PER_SPLINE * size))
        self.node_basis = self.basis(self.box.nodes)
        self.data_basis = self.box.build_interpolation_matrix(x)

    def build_spline(self, coefficients: Array) -> BSpline:
        """Return V as a function of scaled x, given `coefficients` of shape (size,)."""
        return BSpline(self.basis.t, coefficients, 3)

    def fit_coefficients(self, potential: Array) -> Array:
        """Return the coefficients of the least-squares spline for `potential`, V at the nodes."""
        B = self.node_basis
        D = np.diff(np.eye(self.size), 2, axis=0)
        return np.linalg.solve(B.T @ B + CURVATURE_WEIGHT * D.T @ D, B.T @ potential)

    def confine_potential(self, potential: Array, data: Observations) -> Array:
        """Apply the lower bound that `data` imply to `potential`, which is V at the nodes."""
        limits = data.find_well_limits(self.box.nodes, potential)
        return data.confine_potential(self.box.nodes, potential, limits)

    def solve(self, coefficients: Array, data: Observations) -> Spectrum:
        """Solve for the eigenstates of the V with `coefficients`, bounded as `data` imply."""
        return self.box.solve(self.confine_potential(self.node_basis @ coefficients, data))


class Prediction(NamedTuple):
    """The model of the measured states for one V, in scaled units."""

    coefficients: Array  # (size,)
    spectrum: Spectrum
    mixtures: Array  # (states, levels); not normalized, since the densities are not
    energies: Array  # (states,)
    psi: Array  # (states, points)
    residuals: Array  # (states, points + 1 + levels), standardized: density, energy, (λ − E)a
    nuisance_jacobian: Array  # (*residuals.shape, levels + 1): the model's derivatives by a and E

    @property
    def states(self) -> Array:
        """The modeled states at the nodes, shape (states, nodes)."""
        return self.mixtures @ self.spectrum.vectors[:, : self.mixtures.shape[1]].T

    @property
    def chi_square(self) -> float:
        """The sum of the squared `residuals`."""
        return float((self.residuals**2).sum())


@dataclass(frozen=True)
class ForwardModel:
    """The map from the coefficients of `model` to the residuals of `data`."""

    model: SplineModel
    data: Observations
    level_tolerance: float  # scaled energy within which levels can mix

    def predict(self, coefficients: Array, initial_states: Array | None = None) -> Prediction:
        """Solve for the eigenstates, and fit the mixtures by two damped Gauss-Newton steps.

        Parameters
        ----------
        coefficients
            The spline coefficients of V, with shape (size,), in scaled energy.
        initial_states
            The initial guess, shape (states, nodes). By default the eigenstates are matched to
            the densities.

        Returns
        -------
        Prediction
            The fitted states and their residuals.
        """
        spectrum = self.model.solve(coefficients, self.data)
        vectors = spectrum.vectors[:, : len(self.data.energies) + EXTRA_LEVEL_COUNT]
        levels = spectrum.energies[: vectors.shape[1]]
        modes = self.model.data_basis @ vectors
        mixtures = self._match_states(modes) if initial_states is None else initial_states @ vectors
        energies = mixtures**2 @ levels / (mixtures**2).sum(axis=1)
        for _ in range(2):
            _, residuals, J = self._compute_residuals(modes, levels, mixtures, energies)
            hessian = J.mT @ J
            hessian += np.eye(len(levels) + 1) * (1e-10 * hessian + 1e-6)  # keeps it invertible
            step = np.linalg.solve(hessian, J.mT @ residuals[..., None])[..., 0]
            relative_step = np.linalg.norm(step[:, :-1], axis=1) / np.linalg.norm(mixtures, axis=1)
            step /= np.maximum(1, 3 * relative_step)[:, None]  # limits |δa| to |a|/3
            mixtures = mixtures + step[:, :-1]
            energies = energies + step[:, -1]
        psi, residuals, J = self._compute_residuals(modes, levels, mixtures, energies)
        return Prediction(coefficients, spectrum, mixtures, energies, psi, residuals, J)

    def _compute_residuals(
        self, modes: Array, levels: Array, mixtures: Array, energies: Array
    ) -> tuple[Array, Array, Array]:
        """Return the `psi`, `residuals` and `nuisance_jacobian` of a `Prediction`."""
        data = self.data
        point_count = len(modes)
        psi: Array = mixtures @ modes.T
        norms: Array = np.linalg.norm(mixtures, axis=1, keepdims=True)
        normalized: Array = mixtures / norms
        detuning: Array = (levels - energies[:, None]) / self.level_tolerance
        density_residuals: Array = (data.densities - psi**2) / data.density_noise
        energy_residuals: Array = (data.energies - energies) / data.energy_noise
        residuals = np.column_stack([density_residuals, energy_residuals, -detuning * normalized])
        J = np.zeros((*residuals.shape, len(levels) + 1))
        J[:, :point_count, :-1] = (2 * psi / data.density_noise)[..., None] * modes
        J[:, point_count, -1] = 1 / data.energy_noise
        projector = np.eye(len(levels)) - normalized[:, :, None] * normalized[:, None, :]
        J[:, point_count + 1 :, :-1] = (detuning / norms)[..., None] * projector
        J[:, point_count + 1 :, -1] = -normalized / self.level_tolerance
        return psi, residuals, J

    def _match_states(self, modes: Array) -> Array:
        """Return the lowest states as mixtures, rotating a pair if that halves its mismatch."""
        density_norms = np.linalg.norm(self.data.densities, axis=1)
        targets = self.data.densities / density_norms[:, None]
        state_count = len(targets)
        mixtures = np.eye(modes.shape[1])
        cos = np.cos(ROTATION_ANGLES)
        sin = np.sin(ROTATION_ANGLES)
        rotations = np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1)
        # Visit each pair (n, n + 1) upward, then downward. The mismatch is 1 − cosine similarity.
        for n in [*range(state_count), *reversed(range(state_count - 1))]:
            pairs = rotations @ mixtures[n : n + 2]
            densities = (pairs[:, : state_count - n] @ modes.T) ** 2
            overlaps = (densities * targets[n : n + 2]).sum(axis=2)
            mismatch = (1 - overlaps / np.linalg.norm(densities, axis=2)).sum(axis=1)
            if mismatch.min() < mismatch[0] / 2:
                mixtures[n : n + 2] = pairs[mismatch.argmin()]
        densities = (mixtures[:state_count] @ modes.T) ** 2
        scales = density_norms / np.linalg.norm(densities, axis=1)
        return np.sqrt(scales)[:, None] * mixtures[:state_count]

    def compute_jacobian(self, prediction: Prediction) -> Array:
        """Differentiate the model by the coefficients, with the nuisance parameters projected out.

        By first-order perturbation theory with W_mk = ⟨m|B_k|ψ⟩, a state gains Σ ψ_m W_mk/(E − λ_m)
        from the levels above its mixture, and (λ − E)a gains W_mk within it. Nodes at which V is
        held at its lower bound contribute nothing.

        Parameters
        ----------
        prediction
            The point of linearization.

        Returns
        -------
        Array
            Shape (prediction.residuals.size, size).
        """
        model = self.model
        levels, vectors = prediction.spectrum
        level_count = prediction.mixtures.shape[1]
        potential = model.node_basis @ prediction.coefficients
        is_free = model.confine_potential(potential, self.data) == potential
        W = vectors.T @ ((prediction.states * is_free)[..., None] * model.node_basis)
        gaps = prediction.energies[:, None] - levels[level_count:]
        amplitudes: Array = W[:, level_count:] / np.minimum(gaps, -self.level_tolerance)[..., None]
        response: Array = model.data_basis @ (vectors[:, level_count:] @ amplitudes)
        norms = np.linalg.norm(prediction.mixtures, axis=1)[:, None, None]
        density_rows: Array = (2 * prediction.psi / self.data.density_noise)[..., None] * response
        mixture_rows: Array = W[:, :level_count] / (norms * self.level_tolerance)
        J = np.concatenate([density_rows, np.zeros_like(W[:, :1]), mixture_rows], axis=1)
        Q, _ = np.linalg.qr(prediction.nuisance_jacobian)
        return (J - Q @ (Q.mT @ J)).reshape(-1, model.size)
