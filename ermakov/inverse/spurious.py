"""Keep unmeasured levels above the measured ones, which are the lowest by assumption.

The misfit does not depend on V where the densities vanish. A prior may therefore put a well there
at no cost. Its spurious level is invisible to Gauss-Newton, but shifts the index of each level
above it.
"""

import numpy as np

from ermakov.core.arrays import Array
from ermakov.inverse.forward import ForwardModel, Prediction
from ermakov.inverse.spectrum import Spectrum

MAX_MEASURED_WEIGHT = 0.5  # an eigenstate with less weight in the measured states is spurious
MIN_OCCUPIED_DENSITY = 0.1  # relative to the peak density; above it the data determine V
# A spurious level is raised LEVEL_CLEARANCE/lobe_width², about a tenth of a level spacing, above
# the highest measured one. This avoids a resonance between the two.
LEVEL_CLEARANCE = 0.25
MAX_PROJECTION_COUNT = 8  # a level is concave in V, so each Newton step falls short


def find_spurious_levels(forward: ForwardModel, spectrum: Spectrum, reference: Prediction) -> Array:
    """Find the levels below the highest measured one that belong to no measured state.

    A level that lies where the densities are large is not spurious. It is a state that the caller
    skipped, and must remain for the diagnosis to report.

    Parameters
    ----------
    forward
        Supplies the noise of the energies, within which the order of two levels is unknown.
    spectrum
        The eigenstates to examine.
    reference
        Supplies the measured states and their energies, for the same V or a nearby one.

    Returns
    -------
    Array
        Ascending indices into `spectrum.energies`.
    """
    indices = _find_unmeasured_levels(forward, spectrum, reference)
    return indices[~_is_occupied(forward, spectrum, indices)] if len(indices) else indices


def has_skipped_level(forward: ForwardModel, prediction: Prediction) -> bool:
    """Test whether `prediction` has an unmeasured low level where the densities determine V."""
    indices = _find_unmeasured_levels(forward, prediction.spectrum, prediction)
    return bool(_is_occupied(forward, prediction.spectrum, indices).any())


def _find_unmeasured_levels(
    forward: ForwardModel, spectrum: Spectrum, reference: Prediction
) -> Array:
    threshold = reference.energies.max() - forward.data.energy_noise.max() - forward.level_tolerance
    level_count = np.searchsorted(spectrum.energies, threshold)
    if level_count <= np.count_nonzero(reference.energies < threshold):
        return np.array([], int)
    states = reference.states / np.linalg.norm(reference.mixtures, axis=1, keepdims=True)
    overlaps: Array = states @ spectrum.vectors[:, :level_count]
    weights = (overlaps**2).sum(axis=0)
    return np.flatnonzero(weights < MAX_MEASURED_WEIGHT)


def _is_occupied(forward: ForwardModel, spectrum: Spectrum, indices: Array) -> Array:
    """Test, for each of the levels at `indices`, whether it lies where a density is large."""
    max_density = forward.data.smoothed.max(axis=0)
    envelope = np.interp(forward.model.box.nodes, forward.data.x, max_density, left=0, right=0)
    weights = (envelope > MIN_OCCUPIED_DENSITY) @ spectrum.vectors[:, indices] ** 2
    return weights > MAX_MEASURED_WEIGHT


def raise_spurious_levels(
    forward: ForwardModel, coefficients: Array, reference: Prediction, covariance: Array
) -> Array:
    """Raise all spurious levels by the change of V that is most probable under `covariance`.

    Parameters
    ----------
    forward, reference
        As for `find_spurious_levels`.
    coefficients
        The spline coefficients of V, with shape (size,), in scaled energy.
    covariance
        The covariance of `coefficients`, with shape (size, size).

    Returns
    -------
    Array
        The new coefficients; equal to `coefficients` if no level is spurious.
    """
    target = reference.energies.max() + LEVEL_CLEARANCE / forward.data.lobe_width**2
    for _ in range(MAX_PROJECTION_COUNT):
        spectrum = forward.model.solve(coefficients, forward.data)
        indices = find_spurious_levels(forward, spectrum, reference)
        if not len(indices):
            break
        gradient = spectrum.vectors[:, indices[0]] ** 2 @ forward.model.node_basis
        direction = covariance @ gradient
        deficit = target - spectrum.energies[indices[0]]
        coefficients = coefficients + deficit * direction / (gradient @ direction)
    return coefficients
