"""The loss of a separable network, with its output layer eliminated by variable projection.

For a linear equation  unit·F_θ = LF,  the residual and the error in the initial state are both
linear in the output layer W, of shape (units + 1, terms). On the grid of ξ (rows) and θ (columns),

    residual = S₀ W T₀ + S₁ W T₁ − target.

S₀ holds the enveloped hidden units and the bias at each ξ, and S₁ holds L applied to them. T₀ holds
−unit·bₖ′(θ) and T₁ holds bₖ(θ). One more column, with bₖ(0) in T₀ and zero in T₁, imposes the
initial state, and units + 1 more rows impose a weight decay. All carry the square roots of their
quadrature weights.

So for any hidden layer the best W follows from banded linear least squares, and Gauss-Newton has
only the hidden weights to update. Its Jacobian is that of the residual at fixed W, without the
part that lies in the span of the units, which a change of W would cancel.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array, DeviceArray, Tensor
from ermakov.core.backend import get_namespace, to_device, to_numpy
from ermakov.nn.heads import TimeBasis
from ermakov.nn.mlp import Layer, compute_jacobian, propagate_forward
from ermakov.nn.separable import (
    SeparableNetwork,
    SpatialOperator,
    compute_channel_factors,
    create_input_channels,
)
from ermakov.numerics.banded_linalg import multiply_real_matrix, solve_banded_least_squares
from ermakov.numerics.dense_linalg import (
    add_identity,
    factorize_cholesky,
    factorize_qr,
    solve_triangular_system,
)

WEIGHT_DECAY = 1e-14  # keeps the output layer small enough that its sum is not lost to rounding


class NetworkLayout(NamedTuple):
    """A separable network before training, with its collocation points.

    Attributes
    ----------
    centers, slopes : ndarray, shape (units,)
        Each hidden unit is initially tanh(slope·(ξ − center)).
    envelope : float
        The width σ of the Gaussian envelope.
    head : TimeBasis
    points : ndarray, shape (points,)
        The collocation points in ξ, in ascending order.
    quadrature_weights : ndarray, shape (points,)
        The weight of each point in an integral over ξ.
    """

    centers: Array
    slopes: Array
    envelope: float
    head: TimeBasis
    points: Array
    quadrature_weights: Array

    @property
    def size_megabytes(self) -> float:
        """The size of the banded normal equations, at 8 bytes an entry."""
        return 8e-6 * self.head.term_count * len(self.centers) ** 2 * (self.head.neighbor_count + 1)

    @property
    def relative_cost(self) -> float:
        """The relative cost of factorizing the normal equations."""
        return self.size_megabytes * len(self.centers)

    def create_network(self, hidden: Layer[Array], W: Array) -> SeparableNetwork:
        """Return the network with `hidden` and the output layer `W`, whose last row is the bias."""
        W = np.ascontiguousarray(W)
        return SeparableNetwork(hidden, Layer(W[:-1], W[-1]), self.envelope, self.head, self.points)


class ProjectedLoss:
    """The loss (‖LF − unit·F_θ‖² + ‖F(0) − F₀‖²)/‖F₀‖², as a function of the hidden layer.

    Its weights have shape (2·units,): the relative change a of each unit's slope, and then each
    unit's shift c. The unit is tanh((1 + a)·slope·(ξ − center) + c).

    Parameters
    ----------
    layout : NetworkLayout
    operator : SpatialOperator
        The operator L at `layout.points`.
    unit : complex
        The coefficient of F_θ in the equation, unrelated to the hidden units.
    initial_state : ndarray, shape (points,)
        F₀ at `layout.points`.
    device : str
        The device of the attributes and of the linear algebra.

    Attributes
    ----------
    factors : list of two arrays, shape (3, points, 1)
        The factors on a unit's output channels that give its columns of S₀ and S₁.
    T : tuple of two arrays, shape (terms, times + 1)
        T₀ and T₁.
    target : array, shape (points + units + 1, times + 1)
    """

    def __init__(
        self,
        layout: NetworkLayout,
        operator: SpatialOperator,
        unit: complex,
        initial_state: Array,
        device: str = "cpu",
    ) -> None:
        self.layout = layout
        self.device = device
        xi = layout.points
        row_scale = np.sqrt(layout.quadrature_weights)
        row_scale /= np.linalg.norm(row_scale * initial_state)
        self.factors = [
            to_device(device, row_scale[:, None] * compute_channel_factors(op, xi, layout.envelope))
            for op in (SpatialOperator(value=1), operator)
        ]
        theta, time_weights = layout.head.compute_nodes()
        b, b_theta = layout.head(theta)
        b_initial, _ = layout.head(np.zeros(1))
        column_scale: Array = np.sqrt(time_weights)
        derivative_columns: Array = -unit * b_theta * column_scale
        T0: Array = np.hstack([derivative_columns, b_initial])
        T1: Array = np.hstack([b * column_scale, 0 * b_initial])
        self.T = (to_device(device, T0), to_device(device, T1))
        target = np.zeros((len(xi) + len(layout.centers) + 1, len(theta) + 1), initial_state.dtype)
        target[: len(xi), -1] = row_scale * initial_state
        self.target = to_device(device, target)

    @property
    def initial_weights(self) -> Array:
        """The weights that give the hidden layer of the layout."""
        return np.zeros(2 * len(self.layout.centers))

    def __call__(self, weights: Array) -> ProjectedLinearization:
        """Solve for the output layer that is optimal for the hidden `weights`."""
        layout = self.layout
        slope_changes, shifts = weights.reshape(2, -1)
        slopes: Array = layout.slopes * (1 + slope_changes)
        hidden = Layer(slopes[None], shifts - slopes * layout.centers)
        units, unit_derivatives = self._evaluate_units(hidden)

        # Neighboring units are nearly collinear, so solve in an orthonormal basis of them.
        decay_rows = to_device(self.device, WEIGHT_DECAY * np.eye(len(shifts) + 1))
        Q, R = factorize_qr(get_namespace(units).vstack([units, decay_rows]))
        S = self.split_rows(Q)
        C, residual = solve_banded_least_squares(S, self.T, self.target, layout.head.neighbor_count)
        net = layout.create_network(hidden, to_numpy(solve_triangular_system(R, C)))
        return ProjectedLinearization(weights, net, residual, self, Q, unit_derivatives)

    def split_rows[A: (Array, Tensor, DeviceArray)](self, stacked: A) -> tuple[A, A]:
        """Split `stacked`, which has the rows of S₀, of S₁ and of the weight decay, into S₀ and S₁.

        The rows of the weight decay belong to S₁, and S₀ is padded with zeros to match.
        """
        point_count = len(self.layout.points)
        S0 = get_namespace(stacked).zeros_like(stacked[point_count:])
        S0[:point_count] = stacked[:point_count]
        return S0, stacked[point_count:]

    def _evaluate_units(self, hidden: Layer[Array]) -> tuple[DeviceArray, DeviceArray]:
        """Return S₀ above S₁, (2·points, units + 1), and its derivatives, (2·points, 2·units).

        Both come from the Jacobian of the network that sums all units: its columns for the output
        layer are the units themselves.
        """
        xp = get_namespace(self.target)
        upload = partial(to_device, self.device)
        width = len(hidden.bias)
        summation = Layer(upload(np.ones((width, 1))), upload(np.zeros(1)))
        layers = [Layer(upload(hidden.weight), upload(hidden.bias)), summation]
        _, tape = propagate_forward(xp, layers, upload(create_input_channels(self.layout.points)))
        shape = (2, len(self.layout.points), 3 * width + 1)
        J = xp.empty(shape, dtype=xp.float64, device=self.device)
        for adjoint, rows in zip(self.factors, J, strict=True):
            compute_jacobian(layers, tape, adjoint, out=rows)
        J = J.reshape(-1, 3 * width + 1)
        by_shift = J[:, width : 2 * width]
        by_slope = J[:, :width] - upload(self.layout.centers) * by_shift
        return J[:, 2 * width :], xp.hstack([upload(self.layout.slopes) * by_slope, by_shift])


@dataclass(frozen=True)
class ProjectedLinearization[A: (Array, Tensor, DeviceArray)]:
    """A `ProjectedLoss` at one hidden layer, and the Gauss-Newton step from there.

    Attributes
    ----------
    weights : ndarray, shape (2·units,)
    net : SeparableNetwork
        The network with that hidden layer and the optimal output layer.
    residual : array, shape (points + units + 1, times + 1)
    objective : ProjectedLoss
    basis : array, shape (2·points + units + 1, units + 1)
        An orthonormal basis of the columns of S₀, S₁ and the weight decay, stacked.
    unit_derivatives : array, shape (2·points, 2·units)
        For each weight, the derivative of its unit's column of S₀ and S₁.
    """

    weights: Array
    net: SeparableNetwork
    residual: A
    objective: ProjectedLoss
    basis: A
    unit_derivatives: A

    @cached_property
    def loss(self) -> float:
        """The sum of squares of `residual`."""
        return float(get_namespace(self.residual).linalg.norm(self.residual) ** 2)

    def compute_step(self, damping: float) -> Array:
        """Return the change of the weights, for `damping` relative to the mean diagonal of JᵀJ."""
        gram, gradient = self._normal_equations
        solve = factorize_cholesky(add_identity(gram, damping * gram.diagonal().mean()))
        return -to_numpy(solve(gradient))

    @cached_property
    def _normal_equations(self) -> tuple[A, A]:
        """JᵀJ and Jᵀr, without forming J.

        A weight belongs to one unit, so its column of J is a sum of two outer products, Σᵢ sᵢ ⊗ tᵢ.
        There sᵢ is the derivative of the unit's column of Sᵢ, and tᵢ is the unit's row of W Tᵢ. The
        inner product of two columns then factors into one over ξ and one over θ.
        """
        xp = get_namespace(self.basis)
        row_count = len(self.unit_derivatives)
        orthogonal_part = -self.basis @ (self.basis[:row_count].T @ self.unit_derivatives)
        unit_rows = orthogonal_part[:row_count]
        unit_rows += self.unit_derivatives
        S = self.objective.split_rows(orthogonal_part)
        W = to_device(self.objective.device, self.net.last.weight)
        WT = [W @ T for T in self.objective.T]

        def compute_gram_block(i: int, j: int) -> A:
            return S[i].T @ S[j] * xp.tile((WT[i].conj() @ WT[j].T).real, (2, 2))

        cross = compute_gram_block(0, 1)
        gram = compute_gram_block(0, 0) + cross + cross.T + compute_gram_block(1, 1)
        gradient_terms = [
            multiply_real_matrix(s.T, self.residual) * xp.tile(t.conj(), (2, 1))
            for s, t in zip(S, WT, strict=True)
        ]
        return gram, xp.stack(gradient_terms).sum((0, 2)).real
