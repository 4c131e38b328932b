"""The control flow of L-BFGS and of its line search, for one run.

Each iteration searches along d = −Hg (see `hessian`) for a step size α that meets the weak Wolfe
conditions on φ(α) = loss(w + αd):

    φ(α) − φ(0) ≤ c₁ α φ′(0)    (sufficient decrease, or the Armijo condition)
    φ′(α) ≥ c₂ φ′(0)            (curvature)

The search starts at α = 1 and extends α until it brackets an acceptable step. It then shrinks the
bracket by the secant method on φ′, or by bisection while φ′ does not change sign in it. If the
search fails, the curvature pairs are discarded; if it fails for steepest descent too, L-BFGS stops.
No tolerance is absolute, so the scale of the loss does not decide when it stops.

Both functions are generators: they yield an `OptimizerState` method with its arguments, and are
sent its results. See `optimizer_state`.
"""

from math import inf, isfinite, nan

from ermakov.nn.training.optimizer_state import OptimizerState, Routine

WOLFE_DECREASE = 1e-4  # c₁, the usual value for quasi-Newton methods
WOLFE_CURVATURE = 0.9  # c₂, likewise
MAX_TRIAL_COUNT = 25  # evaluations in one line search; empirical
EXTRAPOLATION_FACTOR = 4  # multiplies the step size until there is a bracket; empirical
# The minimum distance of a trial from either end, as a fraction of the bracket, so that it shrinks.
BRACKET_MARGIN = 0.1


def search_line(
    initial_loss: float, initial_slope: float, rtol: float, losses: list[float], max_trials: int
) -> Routine[bool]:
    """Search along the current direction for a step that meets the Wolfe conditions.

    Parameters
    ----------
    initial_loss, initial_slope : float
        φ(0) and φ′(0).
    rtol : float
        A relative change in the loss below `rtol` may be rounding error. The slope then decides
        whether the loss decreased.
    losses : list of float
        The loss of each trial is appended to it.
    max_trials : int
        The maximum number of evaluations.

    Returns
    -------
    bool
        Whether the last trial is acceptable.
    """
    if not initial_slope < 0:  # also for NaN
        return False
    lower = 0.0
    lower_slope = initial_slope
    upper = inf
    upper_slope = nan
    step_size = 1.0
    for _ in range(max_trials):
        loss, slope = yield OptimizerState.evaluate_step, (step_size,)
        losses.append(loss)
        change = loss - initial_loss
        meets_armijo = change <= WOLFE_DECREASE * step_size * initial_slope
        # Within rounding error of the loss, φ′(α) ≤ c₂|φ′(0)| replaces sufficient decrease.
        meets_slope_test = slope <= -WOLFE_CURVATURE * initial_slope
        has_decreased = meets_armijo or (change <= rtol * abs(initial_loss) and meets_slope_test)
        if not (has_decreased and isfinite(slope)):
            upper = step_size
            upper_slope = slope
        elif slope < WOLFE_CURVATURE * initial_slope:
            lower = step_size
            lower_slope = slope
        else:
            return True
        if upper == inf:
            step_size *= EXTRAPOLATION_FACTOR
        else:
            fraction = lower_slope / (lower_slope - upper_slope) if upper_slope > 0 else 0.5
            fraction = min(max(fraction, BRACKET_MARGIN), 1 - BRACKET_MARGIN)
            step_size = lower + (upper - lower) * fraction
    return False


def run_lbfgs(losses: list[float], max_evaluations: int, loss_rtol: float) -> Routine[None]:
    """Descend from the best weights so far, until no step is found or no evaluation is left.

    Parameters
    ----------
    losses : list of float
        The losses so far. The loss of each evaluation is appended to it.
    max_evaluations : int
        The length of `losses` at which to stop.
    loss_rtol : float
        The relative change in the loss below which it may be rounding error.
    """
    loss, slope, pair_count = yield OptimizerState.start_lbfgs, ()
    while len(losses) < max_evaluations:
        max_trials = min(max_evaluations - len(losses), MAX_TRIAL_COUNT)
        if (yield from search_line(loss, slope, loss_rtol, losses, max_trials)):
            loss, slope, pair_count = yield OptimizerState.accept_step, ()
        elif pair_count:
            loss, slope, pair_count = yield OptimizerState.reset_hessian, ()
        else:
            return
