"""Find an initial Ω² that propagates each measured covariance approximately to the next.

Linear least squares on the moment equation M′ = V − XΩ² gives several candidates. Gauss-Newton on
the mismatches between consecutive times refines the best one. Both use a weak roughness penalty.

X = cov(x, x), M = cov(x, v) and V = cov(v, v). `shooting` defines frames, defects and components.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ermakov.core.arrays import Array
from ermakov.identification import symmetric
from ermakov.identification.linearization import contract_residual_axes
from ermakov.identification.measurement import CovarianceMeasurement, split_covariance_blocks
from ermakov.identification.shooting import (
    ShootingIntegrator,
    ShootingPath,
    compute_frequency_bound,
)
from ermakov.identification.splines import SplineBasis

MAX_ITERATIONS = 40
STEP_LENGTHS = 0.5 ** np.arange(8)  # fractions of a step that the backtracking line search tries
LOSS_FLOOR = 1e-8  # a loss that is low enough for an initial guess
MIN_COST_DECREASE = 0.02  # per component of the defects; a smaller decrease ends the iteration
PENALTY_WEIGHTS = (1, 1e-2, 1e-4, 1e-6)  # roughness weights, one for each linear candidate
DIAGONAL_JITTER = 1e-12  # keeps the normal equations positive definite despite rounding


def estimate_entry_scales(data: CovarianceMeasurement) -> Array:
    """Return the plausible magnitude of each entry of the scaled Ω² in `data`, shape (entries,)."""
    return np.sqrt(np.outer(data.stiffness, data.stiffness))[np.triu_indices(data.axis_count)]


def compute_initial_guess(
    data: CovarianceMeasurement, splines: SplineBasis
) -> tuple[ShootingIntegrator, ShootingPath]:
    """Fit Ω² in the basis `splines` to consecutive pairs of covariances in `data`.

    Returns
    -------
    ShootingIntegrator
        With time steps that resolve the guess.
    ShootingPath
        The guess, with the measured covariances as its frames.
    """
    # A weak, heavy-tailed random walk: Ω² may change by its own scale in a radian of the motion.
    increments = np.diff(np.eye(splines.size), axis=0) / np.sqrt(np.diff(splines.centers))[:, None]
    diffusion_rates = estimate_entry_scales(data) ** 2 * data.max_frequency
    penalty = np.kron(np.diag(1 / diffusion_rates), increments.T @ increments)
    candidates = _solve_moment_equation(data, splines, penalty)
    frequency = max(1.0, *(compute_frequency_bound(c, data.axis_count) for c in candidates))
    integrator = ShootingIntegrator(data, splines, 1.5 * frequency)
    paths = [integrator.propagate_frames(c, data.cholesky_factors) for c in candidates]
    best_path = min(paths, key=lambda path: _compute_cost(path, penalty))
    coefficients = _minimize_cost(integrator, best_path, penalty).coefficients
    frequency = compute_frequency_bound(coefficients, data.axis_count)
    integrator = ShootingIntegrator(data, splines, 1 + 1.2 * frequency)
    return integrator, integrator.propagate_frames(coefficients, data.cholesky_factors)


def _solve_moment_equation(
    data: CovarianceMeasurement, splines: SplineBasis, penalty: Array
) -> list[Array]:
    """Fit M′ = V − XΩ² by the trapezoidal rule: a constant, then with each penalty weight."""
    t = data.scaled_times
    h = np.diff(t)[:, None, None]
    X, M, V = split_covariance_blocks(data.scaled_covariances)
    X = (X[1:] + X[:-1]) / 2
    V = (V[1:] + V[:-1]) / 2
    # Each equation is divided by the local magnitude of M.
    x2 = symmetric.get_diagonals(X)
    v2 = symmetric.get_diagonals(V) + data.stiffness * x2
    scales = np.sqrt(x2[:, :, None] * v2[:, None]) * np.sqrt(1 + h**2 * data.stiffness.max())
    target = ((h * V - np.diff(M, axis=0)) / scales).reshape(len(h), -1)
    design = (h * X)[:, None] @ symmetric.create_symmetric_basis(data.axis_count) / scales[:, None]
    design = design.reshape(len(h), -1, data.axis_count**2)
    gram = design @ design.mT
    projections = np.einsum("kea,ka->ke", design, target)

    B = splines.evaluate_basis((t[1:] + t[:-1]) / 2)
    entries = range(gram.shape[1])
    H = np.block([[(B.T @ (B * gram[:, e, f, None])).toarray() for f in entries] for e in entries])
    rhs = (B.T @ projections).T
    constant = np.linalg.solve(gram.sum(axis=0), projections.sum(axis=0))
    smoothed = [_solve_normal_equations(H + weight * penalty, rhs) for weight in PENALTY_WEIGHTS]
    return [np.outer(constant, np.ones(splines.size)), *smoothed]


def _solve_normal_equations(H: Array, rhs: Array) -> Array:
    """Solve for coefficients with the shape of `rhs`. This modifies the diagonal of `H`."""
    H[np.diag_indices_from(H)] *= 1 + DIAGONAL_JITTER
    return cho_solve(cho_factor(H), rhs.ravel()).reshape(rhs.shape)


def _compute_stein_loss(path: ShootingPath) -> float:
    """Return Stein's loss of the propagated against the measured covariances, per component.

    It is half the mean squared defect if that is small. Unlike that, it stays nearly quadratic in
    Ω² when the error is many times the narrow width of a strongly squeezed state.
    """
    logs = np.linalg.eigvalsh(symmetric.unpack_symmetric(path.defects, path.frames.shape[1]))
    logs -= logs.mean(axis=1, keepdims=True)  # no Ω² can change the volume
    return float(np.sum(np.expm1(-logs) + logs) / path.defects.size + LOSS_FLOOR)


def _compute_roughness(path: ShootingPath, penalty: Array) -> float:
    c = path.coefficients.ravel()
    return float(1 + c @ penalty @ c / c.size)


def _compute_cost(path: ShootingPath, penalty: Array) -> float:
    """Return −2 log posterior for independent defects of unknown variance."""
    data_term = path.defects.size * np.log(_compute_stein_loss(path))
    return float(data_term + path.coefficients.size * np.log(_compute_roughness(path, penalty)))


def _minimize_cost(
    integrator: ShootingIntegrator, path: ShootingPath, penalty: Array
) -> ShootingPath:
    """Run Gauss-Newton with a backtracking line search from `path`."""
    cost = _compute_cost(path, penalty)
    for _ in range(MAX_ITERATIONS):
        previous_cost = cost
        step = _compute_step(integrator, path, penalty)
        for step_length in STEP_LENGTHS:
            coefficients = path.coefficients + step_length * step
            if integrator.can_resolve(coefficients):
                trial = integrator.propagate_frames(coefficients, integrator.data.cholesky_factors)
                if (trial_cost := _compute_cost(trial, penalty)) < cost:
                    path = trial
                    cost = trial_cost
                    break
        has_stalled = previous_cost - cost < MIN_COST_DECREASE * path.defects.size
        if has_stalled or _compute_stein_loss(path) < 2 * LOSS_FLOOR:
            break
    return path


def _compute_step(integrator: ShootingIntegrator, path: ShootingPath, penalty: Array) -> Array:
    """Return the Gauss-Newton step on Σ|T|², where T maps a measured to a propagated frame."""
    c = path.coefficients
    defects = symmetric.unpack_symmetric(path.defects, path.frames.shape[1])
    T = symmetric.apply_to_eigenvalues(_compute_unit_volume_scales, defects)
    changes = T[integrator.pair_intervals, None] @ integrator.compute_sensitivities(path)
    H = _compute_stein_loss(path) / _compute_roughness(path, penalty) * penalty
    rhs = -(H @ c.ravel()).reshape(c.shape)
    H = H.reshape(c.shape + c.shape)
    # G is the block of the Jacobian for the intervals k and the splines i.
    for k, i, G in integrator.iterate_blocks(changes.reshape(*changes.shape[:2], -1)):
        H[:, i, :, i] += contract_residual_axes(G, G)
        rhs[:, i] -= contract_residual_axes(T[k].reshape(len(G), -1), G)
    return _solve_normal_equations(H.reshape(c.size, c.size), rhs)


def _compute_unit_volume_scales(logs: Array) -> Array:
    """Return exp(−logs/2), normalized to a product of 1 in each row."""
    return np.exp((logs.mean(axis=1, keepdims=True) - logs) / 2)
