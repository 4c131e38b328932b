"""`invert(method="net")`: train the network, and diagnose its V with the spline's forward model."""

import numpy as np

from ermakov.core.errors import InputError
from ermakov.core.runtime import limit_torch_threads
from ermakov.inverse.estimator import MAX_LEVEL_TOLERANCE, Estimate
from ermakov.inverse.forward import ForwardModel
from ermakov.inverse.misfit import diagnose_fit
from ermakov.inverse.network import PotentialNetwork, train_networks
from ermakov.inverse.network_config import TUNED_CONFIG
from ermakov.inverse.observations import BOX_RADIUS

POINT_COUNT = 256  # the size of the grid in Project 2


def estimate_by_network(spline: Estimate, seed: int) -> Estimate:
    """Train a network from `seed` on the data of the estimate `spline`.

    The network has no error model, so the covariance is that of `spline` plus the outer product of
    the difference between the two estimates.
    """
    model = spline.model
    data = spline.data
    x = np.linspace(-BOX_RADIUS, BOX_RADIUS, POINT_COUNT)
    densities = np.array([np.interp(x, data.x, row, left=0, right=0) for row in data.densities])
    densities /= np.expand_dims(np.trapezoid(densities, x), 1)
    with limit_torch_threads():
        network = PotentialNetwork(x, data.energies, TUNED_CONFIG, seed)
        if train_networks([network], densities[None], data.energies[None])[0].diverged:
            raise InputError(f'the network diverged for {seed=}; try another, or method="spline"')
        potential = np.interp(model.box.nodes, x, network().potential.detach().numpy())
    coefficients = model.fit_coefficients(potential)
    prediction = ForwardModel(model, data, MAX_LEVEL_TOLERANCE).predict(coefficients)
    difference = coefficients - spline.coefficients
    return spline._replace(
        coefficients=coefficients,
        covariance=spline.covariance + np.outer(difference, difference),
        densities=prediction.psi**2,
        diagnosis=diagnose_fit(data, prediction, converged=True),
    )
