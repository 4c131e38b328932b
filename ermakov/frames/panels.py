"""Integration of linear ODEs in time, vectorized over panels.

A *panel* is an interval of time, and the *edges* are the endpoints of the panels.

Every frame reduces to a linear system y′ = A(t) y, where a constant component 1 of y carries any
source term. It is integrated without a loop over steps:

1. `refine_panels` divides [0, end] into panels, on each of which the coefficients are smooth and
   the motion spans at most `MAX_PANEL_PHASE` radians or e-foldings.
2. The frame solves its equations on each panel separately, at the Gauss-Legendre nodes. The result
   is the transfer matrix Mᵢ of panel i, with y(edgeᵢ₊₁) = Mᵢ y(edgeᵢ).
3. `propagate_across_panels` obtains y at every edge from the prefix products Mᵢ ⋯ M₁M₀.
4. To evaluate y(t), the frame takes one partial step from the last edge before t.

Where step 2 has no closed form, it sums the Picard series. For y″ = −ω²y that is y = Σ yₙ with
yₙ₊₁ = −∫∫ω²yₙ, and on a panel of length h the term yₙ is bounded by (ω²h²)ⁿ/(2n)! times y₀.
"""

from collections.abc import Callable
from math import factorial

import numpy as np

from ermakov.core.arrays import Array, Function, iterate_chunks
from ermakov.core.errors import InputError
from ermakov.numerics.gauss_legendre import compute_nodes, find_panel, split_panels

CHUNK_SIZE = 1024  # panels whose intermediate arrays fit in the CPU cache together
MAX_PANEL_PHASE = 2.0  # radians or e-foldings on one panel, which bounds the Picard series
MAX_PANEL_COUNT = 5_000_000  # limits the memory and the run time of a frame
MAX_WIDTH_RATIO = 1e60  # keeps the fourth power of a width within the range of double precision

# Entry n is the ω²h² at which the first term omitted after n Picard iterations is 1e-17.
_PICARD_LIMITS = np.array([(1e-17 * factorial(2 * n + 2)) ** (1 / (n + 1)) for n in range(16)])

type PanelFunction = Callable[[Array, Array], Array]  # from (starts, ends) to a row for each panel


def map_chunks(function: Callable[..., Array], *arrays: Array, size: int = CHUNK_SIZE) -> Array:
    """Return ``function(*arrays)``, computed for at most `size` rows of the `arrays` at a time."""
    if len(arrays[0]) <= size:
        return function(*arrays)
    chunks = iterate_chunks(len(arrays[0]), size)
    return np.concatenate([function(*(array[chunk] for array in arrays)) for chunk in chunks])


def refine_panels(edges: Array, compute_rate: Function, finer: bool) -> Array:
    """Subdivide panels until none spans more than `MAX_PANEL_PHASE`.

    Parameters
    ----------
    edges : ndarray, shape (panels + 1,)
    compute_rate : callable
        Maps times of shape (panels, nodes) to bounds on the radians or e-foldings per unit time,
        with a row for each panel.
    finer : bool
        Whether to use at least a third more subdivisions. Those have other nodes and other
        rounding errors, which is what an error estimate compares.

    Returns
    -------
    ndarray
        The new edges, which include `edges`.

    Raises
    ------
    InputError
        If more than `MAX_PANEL_COUNT` panels are required.
    """

    def compute_phases(start: Array, end: Array) -> Array:
        return compute_rate(compute_nodes(start, end)).max(axis=1) * (end - start)

    phases = map_chunks(compute_phases, edges[:-1], edges[1:])
    part_counts = np.maximum(np.ceil(phases / MAX_PANEL_PHASE), 1)
    panel_count = part_counts.sum()
    if panel_count > MAX_PANEL_COUNT:
        raise InputError(
            f"t = {edges[-1]:g} is too long for this trap: it spans "
            f"{MAX_PANEL_PHASE * panel_count:.2g} radians or relaxation times, and the limit is "
            f"{MAX_PANEL_PHASE * MAX_PANEL_COUNT:.0g}. Use a shorter time"
        )
    if finer:
        part_counts += np.ceil(part_counts / 3)
    elif panel_count == len(part_counts):
        return edges
    return split_panels(edges, part_counts.astype(int))


def count_picard_iterations(stiffness: float) -> int:
    """Count the Picard iterations that reach rounding error if |ω²h²| ≤ `stiffness`."""
    return int(np.searchsorted(_PICARD_LIMITS, stiffness))


def propagate_across_panels(compute_transfer: PanelFunction, edges: Array, initial: Array) -> Array:
    """Compute the solution of a linear ODE at every edge.

    Parameters
    ----------
    compute_transfer : callable
        Maps the starts and the ends of panels to their transfer matrices, of shape (panels, n, n).
    edges : ndarray, shape (panels + 1,)
    initial : ndarray, shape (n,) or (n, solutions)
        The value at ``edges[0]``.

    Returns
    -------
    ndarray, shape (panels + 1, *initial.shape)
        Overflow is silent; the caller detects it with `require_bounded_width`.
    """
    states = [initial[None]]
    with np.errstate(all="ignore"):
        for chunk in iterate_chunks(len(edges) - 1, CHUNK_SIZE):
            transfers = compute_transfer(edges[:-1][chunk], edges[1:][chunk])
            states.append(compute_prefix_products(transfers) @ states[-1][-1])
    return np.concatenate(states)


def compute_prefix_products(matrices: Array) -> Array:
    """Overwrite each Mᵢ of `matrices` with Mᵢ ⋯ M₁M₀, in log₂ n vectorized passes, and return them.

    Examples
    --------
    >>> compute_prefix_products(np.array([[[2]], [[3]], [[4]]])).ravel()
    array([ 2,  6, 24])
    """
    offset = 1
    while offset < len(matrices):
        matrices[offset:] = matrices[offset:] @ matrices[:-offset]
        offset *= 2
    return matrices


def require_bounded_width(edges: Array, ratios: Array) -> None:
    """Raise `InputError` if the width grows or shrinks by `MAX_WIDTH_RATIO` or more.

    `ratios` holds the width at each of `edges`, divided by the initial width.
    """
    is_bounded = (ratios > 1 / MAX_WIDTH_RATIO) & (ratios < MAX_WIDTH_RATIO)
    if not is_bounded.all():
        raise InputError(
            f"by t = {edges[is_bounded.argmin()]:.6g} the width has changed more than 1e60-fold; "
            "use a shorter time"
        )


def locate_times(edges: Array, t: Array) -> tuple[Array, Array]:
    """Return `t` flattened, and the index of the panel between `edges` that contains each time.

    Raises
    ------
    InputError
        If a time is outside the panels.
    """
    t = np.ravel(t).astype(float)
    if len(t) and not (t.min() >= 0 and t.max() <= edges[-1]):
        raise InputError(f"t must lie in [0, {edges[-1]:g}]; got {t.min():g} to {t.max():g}")
    return t, find_panel(edges, t)
