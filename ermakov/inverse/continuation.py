"""Continue an initial guess of V past an end at which the data are truncated.

The unmeasured part of the well acts on the data only through each state's phase at the end. So
each end is solved alone: the states are integrated inward from the wall under many candidate
continuations at once, and compared with the densities next to the end.

A *node* is a grid point; a sign change of a state is called a *zero*. A *depth* is the distance
from the end into the data, and is negative past the end.
"""

from itertools import product

import numpy as np

from ermakov.core.arrays import Array
from ermakov.inverse.forward import SplineModel
from ermakov.inverse.observations import Observations

POWERS = (2, 3, 6)  # exponents of the distance: from a parabola to an almost hard wall
SLOPE_OFFSETS = (-1, -0.5, -0.25, -0.1, 0, 0.1, 0.25, 0.5, 1)  # in well depths per lobe width
RISE_DISTANCE_COUNT = 40  # distances about 10% apart, an error that Gauss-Newton soon corrects
MAX_RISE = 10.0  # well depths above the highest level: impenetrable, yet smooth enough to fit
MAX_STEP_CURVATURE = 1.0  # upper limit on 2(V − E)h²: keeps the recurrence stable and finite
SHORTLIST_LENGTH = 3  # candidates per end that are compared by their levels


def continue_potential(
    potential: Array, model: SplineModel, data: Observations, ends: list[int], margin: float
) -> Array:
    """Replace V near and past the given ends by the continuation that best explains the data.

    Parameters
    ----------
    potential
        V at `model.box.nodes`, in scaled units.
    model, data
        The discretization and the observations.
    ends
        Indices into `data.x`: 0, −1 or both.
    margin
        The scaled distance from an end within which `potential` is unreliable.

    Returns
    -------
    Array
        V at the same nodes.
    """

    def compute_level_misfit(candidate: Array) -> float:
        levels = model.box.solve(candidate).energies[: len(data.energies)]
        return float(np.linalg.norm((levels - data.energies) / data.energy_noise))

    shortlists = [_select_corrections(potential, model, data, end, margin) for end in ends]
    candidates = (potential + sum(corrections) for corrections in product(*shortlists))
    return min(candidates, key=compute_level_misfit)


def _select_corrections(
    potential: Array, model: SplineModel, data: Observations, end: int, margin: float
) -> list[Array]:
    """Return the best additive corrections to V at one end, one for each count of zeros.

    The densities fix a phase only modulo π, so the caller must choose the count by the levels.
    """
    direction = 1 if end == 0 else -1
    depths = (direction * (model.box.nodes - data.x[end]))[::direction]  # negative past the end
    candidates = _build_candidates(potential[::direction], depths - margin, data)
    comparison_depth = min(margin + data.lobe_width / 2, np.ptp(data.x) / 2)
    node_count = np.searchsorted(depths, comparison_depth) + 1
    states = _integrate_inward(candidates[:node_count], data.energies, depths[1] - depths[0])

    data_depths = (direction * (data.x - data.x[end]))[::direction]
    is_compared = depths[:node_count] >= 0
    compared_depths = depths[:node_count][is_compared]
    measured = np.column_stack(
        [np.interp(compared_depths, data_depths, row[::direction]) for row in data.densities]
    )
    predicted = states[is_compared] ** 2
    # Scaling a predicted density to fit best reduces the squared misfit by overlap²/|predicted|².
    overlap = np.einsum("xcn,xn->cn", predicted, measured)
    explained = (np.maximum(overlap, 0) ** 2 / (predicted**2).sum(axis=0)).sum(axis=1)

    is_sign_change = np.diff(np.signbit(states), axis=0)
    unmeasured_zero_counts = is_sign_change[~is_compared[:-1]].sum(axis=0)
    # By Sturm's theorem, state n has n zeros in all.
    is_possible = (unmeasured_zero_counts <= np.arange(len(data.energies))).all(axis=1)
    ranking = np.argsort(-explained * is_possible)
    zero_counts = is_sign_change.sum(axis=(0, 2))
    _, first_ranks = np.unique(zero_counts[ranking], return_index=True)
    shortlist = ranking[np.sort(first_ranks)[:SHORTLIST_LENGTH]]
    return [candidates[::direction, index] - potential for index in shortlist]


def _build_candidates(potential: Array, depths: Array, data: Observations) -> Array:
    """Return V + slope·d + amplitude·(d/r)^power at negative `depths`, as (nodes, candidates).

    d is the distance past the anchor, the first node at a non-negative depth. The amplitude makes V
    exceed the highest level by half the well's depth at the rise distance d = r, unless the slope
    alone nearly does.
    """
    anchor = np.searchsorted(depths, 0)
    step = depths[1] - depths[0]
    distances = np.maximum(depths[anchor] - depths, 0)[:, None]
    highest_level = data.energies.max()
    is_measured = (depths >= 0) & (depths < np.ptp(data.x))
    well_depth = max(highest_level - potential[is_measured].min(), 1 / data.lobe_width**2)
    power, slope_offset, rise_distance = np.reshape(
        np.meshgrid(
            POWERS, SLOPE_OFFSETS, np.geomspace(3 * step, distances.max(), RISE_DISTANCE_COUNT)
        ),
        (3, -1),
    )
    slope = (potential[anchor] - potential[anchor + 1]) / step
    slope = slope + slope_offset * well_depth / data.lobe_width
    amplitude = highest_level + well_depth / 2 - potential[anchor] - slope * rise_distance
    rise = np.maximum(amplitude, well_depth / 10) * (distances / rise_distance) ** power
    continued = np.minimum(
        potential[anchor] + slope * distances + rise, highest_level + MAX_RISE * well_depth
    )
    return np.where(distances > 0, continued, potential[:, None])


def _integrate_inward(potentials: Array, energies: Array, step: float) -> Array:
    """Integrate from the wall by Numerov's recurrence; return (nodes, candidates, states)."""
    curvature = 2 * step**2 * (potentials[..., None] - energies)
    curvature = np.clip(curvature, -3 * MAX_STEP_CURVATURE, MAX_STEP_CURVATURE)
    factors = 2 + curvature / (1 - curvature / 12)
    states = np.ones_like(factors)
    states[1] = factors[0]
    for index in range(2, len(states)):
        states[index] = factors[index - 1] * states[index - 1] - states[index - 2]
    return states / np.abs(states[-2:]).max(axis=0)
