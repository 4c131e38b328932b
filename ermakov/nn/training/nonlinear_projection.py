"""The output layer of a separable network, by Gauss-Newton, for an equation that may be nonlinear.

The hidden layer is fixed. In an orthonormal basis φⱼ(ξ) of its enveloped units, the network is
F = Σ Cₖⱼ bₖ(θ) φⱼ(ξ), and the unknown C has shape (terms, basis). The loss is the squared residual
of F_θ = f(F, F′, F″) on the grid of θ and ξ, plus the squared error in the initial state.

At the time θₘ, the Jacobian of the residual by C is

    b(θₘ) ⊗ Aₘ + b′(θₘ) ⊗ Eₘ,

where Eₘ holds the basis functions and Aₘ holds minus the linearization of f applied to them. That
of the initial error is b(0) ⊗ S. The normal equations are assembled from these factors, without
forming the Jacobian. Complex quantities are split into their real and imaginary parts, because f
may depend on the conjugate of F.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array, DeviceArray, Tensor
from ermakov.core.backend import cast_array, get_namespace, to_device, to_numpy
from ermakov.nn.mlp import Layer, propagate_forward
from ermakov.nn.separable import (
    SeparableNetwork,
    SpatialOperator,
    compute_channel_factors,
    create_input_channels,
)
from ermakov.nn.training.projection import NetworkLayout
from ermakov.numerics import gauss_legendre
from ermakov.numerics.dense_linalg import factorize_cholesky

MIN_SINGULAR_VALUE = 1e-10  # relative to the largest; smaller combinations of units are dropped
RIDGE = 1e-13  # relative increase of the diagonal, which keeps JᵀJ positive definite

# All empirical. The gain of a step is the lowest loss before it, divided by the loss after it.
MAX_STEP_COUNT = 12
MIN_GAIN = 1.1  # a lower gain ends the iteration, ...
MAX_CONVERGED_LOSS = 1e-2  # ... unless the loss is still above this
MIN_REUSE_GAIN = 30  # after a step with this gain, the Cholesky factor is reused, ...
MAX_REUSE_LOSS = 1e-3  # ... unless the loss is still above this


class RightHandSide(NamedTuple):
    """The right-hand side f of an equation and its derivatives, broadcastable to (times, points).

    Attributes
    ----------
    value : ndarray
    by_jet : tuple of three scalars or arrays
        The derivatives by F, F′ and F″.
    by_conjugate : scalar or ndarray
        The derivative by the conjugate of F.
    """

    value: Array
    by_jet: tuple[complex | Array, complex | Array, complex | Array]
    by_conjugate: complex | Array = 0.0


class SlabFit(NamedTuple):
    """A network fitted on one time slab: an interval of time that has its own network.

    Attributes
    ----------
    net : SeparableNetwork
    misfit : float
        The square root of the loss, which is relative to the norm of the initial state.
    tail : float
        The relative norm of the head's last two terms, which measures the truncation in time.
    """

    net: SeparableNetwork
    misfit: float
    tail: float


# Its argument stacks F, F′ and F″, with shape (3, times, points).
type EvolutionEquation = Callable[[Array], RightHandSide]


def fit_output_layer(
    layout: NetworkLayout,
    equation: EvolutionEquation,
    initial_state: Array,
    residual_weight: float,
    is_flux: bool,
    device: str,
) -> SlabFit:
    """Fit the output layer to an evolution equation and its initial state.

    Parameters
    ----------
    layout : NetworkLayout
        The hidden layer, the head and the collocation points.
    equation : callable
        Evaluates the right-hand side f at the head's nodes and `layout.points`.
    initial_state : ndarray, shape (points,)
        F at θ = 0. Its dtype decides whether the network is real or complex.
    residual_weight : float
        The factor that converts the equation's residual to an error of F.
    is_flux : bool
        Whether the equation is ∫F_θ dξ = f, integrated from the first point, instead of F_θ = f.
    device : str
        The device of the Jacobian and its linear algebra.

    Returns
    -------
    SlabFit
        For the iterate with the lowest loss.
    """
    hidden = Layer(layout.slopes[None], -layout.slopes * layout.centers)
    squared_norm = np.abs(initial_state) ** 2 @ layout.quadrature_weights
    point_scale = np.sqrt(layout.quadrature_weights / squared_norm)
    unit_jets = _compute_unit_jets(hidden, layout.envelope, layout.points)
    basis = _compute_orthonormal_basis(point_scale[:, None] * unit_jets[0])
    jets = unit_jets @ basis  # (3, points, basis)
    lhs_basis = _integrate_units(hidden, layout) @ basis if is_flux else jets[0]
    initial_basis = point_scale[:, None] * jets[0]
    initial_target = point_scale * initial_state

    theta, time_weights = layout.head.compute_nodes()
    b, b_theta = layout.head(theta)
    b_initial = layout.head(np.zeros(1))[0][:, 0]
    scale = residual_weight * np.outer(np.sqrt(time_weights), point_scale)  # (times, points)

    is_complex = np.iscomplexobj(initial_state)
    upload = partial(to_device, device)
    phi, phi_xi, phi_xixi = upload(jets)
    device_head = (upload(b), upload(b_theta), upload(b_initial))
    E = _to_real_matrix(upload(scale)[..., None] * upload(lhs_basis), 0, is_complex)
    S = _to_real_matrix(initial_basis, 0, is_complex)

    # The initial guess is the initial state times b₀.
    C = np.zeros((len(b), basis.shape[1]), initial_state.dtype)
    C[0] = initial_target @ initial_basis
    best_C = C
    best_loss = np.inf
    solve = None
    for _ in range(MAX_STEP_COUNT):
        rhs = equation(b.T @ C @ jets.mT)
        residual = scale * (b_theta.T @ C @ lhs_basis.T - rhs.value)
        initial_error = initial_basis @ (b_initial @ C) - initial_target
        loss = float(np.linalg.norm(residual) ** 2 + np.linalg.norm(initial_error) ** 2)
        gain = best_loss / loss if loss < np.inf else 0  # also 0 for NaN
        if gain > 1:
            best_C = C
            best_loss = loss
        if gain < MIN_GAIN and (solve is None or best_loss < MAX_CONVERGED_LOSS):
            break

        by_F, by_slope, by_curvature = (upload(scale * by)[..., None] for by in rhs.by_jet)
        by_conjugate = upload(rhs.by_conjugate * scale)[..., None]
        A = -(by_F * phi + by_slope * phi_xi + by_curvature * phi_xixi)
        A = _to_real_matrix(A, -by_conjugate * phi, is_complex)
        if solve is None or gain < MIN_REUSE_GAIN or best_loss > MAX_REUSE_LOSS:
            solve = factorize_cholesky(_assemble_gram_matrix(A, E, upload(S), *device_head))
        r = upload(_to_real_vector(residual)[:, None])
        gradient = b @ to_numpy(r @ A)[:, 0] + b_theta @ to_numpy(r @ E)[:, 0]
        gradient += np.outer(b_initial, _to_real_vector(initial_error) @ S)
        step = to_numpy(solve(upload(gradient.ravel()))).reshape(gradient.shape)
        C = C - ([1, 1j] @ step.reshape(len(b), 2, -1) if is_complex else step)
    net = layout.create_network(hidden, basis @ best_C.T)
    return SlabFit(net, float(np.sqrt(best_loss)), float(np.linalg.norm(best_C[-2:])))


def _compute_orthonormal_basis(columns: Array) -> Array:
    """Return the combinations of `columns` that are orthonormal, without the negligible ones."""
    _, singular_values, Vh = np.linalg.svd(columns, full_matrices=False)
    return (Vh.T / singular_values)[:, singular_values > MIN_SINGULAR_VALUE * singular_values[0]]


def _compute_unit_jets(hidden: Layer[Array], envelope: float, xi: Array) -> Array:
    """Return the enveloped units and bias with two derivatives, as (3, points, units + 1)."""
    width = len(hidden.bias)
    identity = Layer(np.eye(width, width + 1), np.eye(width + 1)[-1])
    outputs, _ = propagate_forward(np, [hidden, identity], create_input_channels(xi))
    operators = (SpatialOperator(value=1), SpatialOperator(slope=1), SpatialOperator(curvature=1))
    factors = [compute_channel_factors(operator, xi, envelope) for operator in operators]
    return np.array([(factor * outputs).sum(axis=0) for factor in factors])


def _integrate_units(hidden: Layer[Array], layout: NetworkLayout) -> Array:
    """Integrate the enveloped units and bias from the first point to each: (points, units + 1)."""
    xi = gauss_legendre.compute_nodes(layout.points[:-1], layout.points[1:])[..., None]
    units = np.concatenate([np.tanh(xi * hidden.weight + hidden.bias), np.ones_like(xi)], axis=-1)
    panel_means = gauss_legendre.WEIGHTS @ (units * np.exp(-((xi / layout.envelope) ** 2) / 2))
    integrals = np.cumsum(np.diff(layout.points)[:, None] * panel_means, axis=0)
    return np.pad(integrals, ((1, 0), (0, 0)))


def _to_real_vector(values: Array) -> Array:
    """Return real `values` unchanged, or the real parts followed by the imaginary parts."""
    return values if np.isrealobj(values) else np.concatenate([values.real, values.imag], axis=-1)


def _to_real_matrix[M: (Array, Tensor, DeviceArray)](
    linear: M, antilinear: M | float, is_complex: bool
) -> M:
    """Return the matrix of c ↦ linear·c + antilinear·c̄, for the vectors of `_to_real_vector`."""
    if not is_complex:
        return linear
    xp = get_namespace(linear)
    m, n = linear.shape[-2:]
    total = cast_array(linear + antilinear, xp.complex128)
    difference = cast_array(linear - antilinear, xp.complex128)
    matrix = xp.empty((*linear.shape[:-2], 2 * m, 2 * n), dtype=xp.float64, device=linear.device)
    matrix[..., :m, :n] = total.real
    matrix[..., :m, n:] = -difference.imag
    matrix[..., m:, :n] = total.imag
    matrix[..., m:, n:] = difference.real
    return matrix


def _assemble_gram_matrix[M: (Array, Tensor, DeviceArray)](
    A: M, E: M, S: M, b: M, b_theta: M, b_initial: M
) -> M:
    """Return JᵀJ with a ridge, in Fortran order, as a sum of Kronecker products.

    Product p is (left[:, p] right[:, p]ᵀ) ⊗ space_grams[p]. There are four for each time, and one
    for the initial state.
    """
    xp = get_namespace(A)
    cross = A.mT @ E
    space_grams = xp.concatenate([A.mT @ A, E.mT @ E, cross, cross.mT, (S.T @ S)[None]])
    left = xp.hstack([b, b_theta, b, b_theta, b_initial[:, None]])
    right = xp.hstack([b, b_theta, b_theta, b, b_initial[:, None]])
    term_count = len(b)
    n = S.shape[1]
    gram = xp.empty((term_count, n, term_count, n), dtype=A.dtype, device=A.device)
    for k in range(term_count):
        xp.matmul(left[k] * right, space_grams.swapaxes(0, 1), out=gram[k])
    gram.reshape(-1)[:: term_count * n + 1] *= 1 + RIDGE  # the diagonal
    return gram.reshape(term_count * n, -1).T
