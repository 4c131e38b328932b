"""The Jacobian J of the whitened residuals with respect to Ω², in square-root form.

`shooting` defines entries, components and defects.
"""

import numpy as np
from scipy.linalg import solve_triangular

from ermakov.core.arrays import Array
from ermakov.identification.noise import CovarianceNoise
from ermakov.identification.shooting import ShootingIntegrator, ShootingPath
from ermakov.identification.symmetric import pack_symmetric
from ermakov.numerics.least_squares import compute_matrix_root


def linearize_path(
    integrator: ShootingIntegrator, path: ShootingPath, noise: CovarianceNoise, columns: Array
) -> tuple[Array, Array]:
    """Reduce the least-squares problems Jc ≈ z, for each z in `columns`, to Rc ≈ y.

    A change G_k in the defect of interval k shifts every later residual, less the mean shift. So
    JᵀJ = Σ G_kᵀ K_kl G_l, with the Brownian-bridge kernel K_kl = a_k b_l for k ≤ l. Here a_k is
    the fraction of the weight before interval k, and b_l is the weight after interval l. This
    product form needs only one pass over the record.

    Parameters
    ----------
    integrator, path
        The time steps, and the trajectory about which to linearize.
    noise
        The noise model that defines the whitening.
    columns
        Whitened residuals of zero weighted mean, shape (times, components, columns).

    Returns
    -------
    R : Array
        Shape (rank, entries, splines), with RᵀR = JᵀJ.
    Y : Array
        Shape (rank, columns), with RᵀY = Jᵀ columns.
    """
    shape: tuple[int, ...] = path.coefficients.shape
    size = path.coefficients.size
    weights = noise.weights
    fractions_before: Array = weights.cumsum()[:-1] / weights.sum()
    weights_after = _sum_later_rows(weights)
    columns_after = _sum_later_rows(np.sqrt(weights)[:, None, None] * columns)
    defect_changes: Array = 2 * pack_symmetric(integrator.compute_sensitivities(path))
    half_gram: Array = np.zeros(shape + shape)  # the terms with k < l, and half of those with k = l
    gradients: Array = np.zeros((*shape, columns.shape[2]))
    earlier_sum: Array = np.zeros((len(noise.whitening), *shape))
    for k, i, G in integrator.iterate_blocks(defect_changes @ noise.whitening):
        left: Array = fractions_before[k].reshape(-1, 1, 1, 1) * G
        right: Array = weights_after[k].reshape(-1, 1, 1, 1) * G
        earlier_left: Array = earlier_sum[..., : i.stop]
        right_sum: Array = right.sum(axis=0)
        between_blocks: Array = np.tensordot(earlier_left, right_sum, (0, 0))
        half_gram[:, : i.stop, :, i] += between_blocks
        half_gram[:, i, :, i] += contract_residual_axes(left.cumsum(axis=0) - left / 2, right)
        earlier_sum[..., i] += left.sum(axis=0)
        gradients[:, i] += contract_residual_axes(G, columns_after[k])
    half_gram = half_gram.reshape(size, size)
    R, pivots = compute_matrix_root(half_gram + half_gram.T)
    Y = solve_triangular(R[:, pivots], gradients.reshape(size, -1)[pivots], trans="T")
    return R.reshape(-1, *shape), Y


def contract_residual_axes(left: Array, right: Array) -> Array:
    """Sum the products of `left` and `right` over their first two axes: time and component."""
    return np.tensordot(left, right, ((0, 1), (0, 1)))


def _sum_later_rows(values: Array) -> Array:
    """Return the sum of values[k + 1:] for each k but the last."""
    return values[::-1].cumsum(axis=0)[-2::-1]
