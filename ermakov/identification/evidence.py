"""Select the prior of one entry of Ω² by its Bayesian evidence, and compute the error covariance.

The data enter as a `LinearSystem` for the coefficients of that entry, in units of its scale. The
prior is a fixed part (a free constant and any events) plus one kernel at one amplitude. Events are
added greedily while their Bayes factor is large enough.

An *entry* is one element of the matrix Ω²(t), expanded in splines with coefficients c. A prior is
stored as a *factor* F, with covariance FFᵀ. A *kernel* is a factor for variation over the whole
record. An *event* is a step function, a pulse or a periodic drive (see `priors`). A *scan* is an
`EvidenceScan`: one kernel's evidence at every amplitude.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp, softmax

from ermakov.core.arrays import Array
from ermakov.identification.priors import EventDictionary
from ermakov.numerics.bayesian_regression import (
    EvidenceScan,
    MarginalSystem,
    compute_mixture_covariance,
    select_best_scan,
)
from ermakov.numerics.least_squares import LinearSystem, compress_factor, marginalize_columns

# Candidate kernel amplitudes a, relative to the entry's scale, ten per decade. Their prior is
# ∝ √min(a, 1/a), so that variation below the noise is not assumed to be absent.
AMPLITUDES = 10 ** np.arange(-9, 2.1, 0.1)
AMPLITUDE_LOG_PRIOR = -np.abs(np.log(AMPLITUDES)) / 2
# An event explains variation, so it is tried at these index offsets below the best amplitude.
AMPLITUDE_OFFSETS = np.array([0, 1, 2, 3, 5, 8, 12, 20, 40])
MIN_EVENT_LOG_ODDS = 1.5  # log Bayes factor that admits one more event
MAX_NEW_EVENTS = 3  # in one call of `select_prior`
ROUNDING_MARGIN = 1e-13  # keeps a difference of squared norms positive
DETECTION_THRESHOLD = 3  # posterior standard deviations at which an amplitude is detected
TEMPERING = 0.5  # exponent of the evidence: no prior is exact, so worse ones also affect the band
MIN_KERNEL_WEIGHT = 1e-3  # a less probable kernel is omitted from the band
# Log Bayes factor below which the band omits a further step. Smooth entries give −2 to −5, and
# including the step there would change the band by a few percent at twice its cost.
MIN_STEP_LOG_ODDS = -1


@dataclass(frozen=True)
class EntryPrior:
    """The prior of one entry in units of its scale, and the scans from which it was selected."""

    fixed_factor: Array  # a free constant, and the events
    kernel_factor: Array  # the selected kernel times its amplitude
    event_count: int = 0
    scans: Sequence[EvidenceScan] = ()

    @property
    def factor(self) -> Array:
        """The factor of the whole prior covariance, shape (splines, parameters)."""
        return np.hstack([self.fixed_factor, self.kernel_factor])


def select_prior(
    system: LinearSystem,
    previous: EntryPrior,
    kernels: Sequence[Array],
    events: EventDictionary,
    max_event_count: int,
) -> EntryPrior:
    """Select the kernel and amplitude with the largest evidence, and add any supported events.

    Parameters
    ----------
    system
        The data on this entry.
    previous
        The prior of the previous iteration, whose events are kept.
    kernels, events
        The candidates.
    max_event_count
        The limit on the number of events, including those of `previous`.
    """
    fixed_factor = previous.fixed_factor
    event_count = previous.event_count
    while True:
        marginal = MarginalSystem(system, fixed_factor)
        scans = _scan_kernels(marginal, kernels)
        best = select_best_scan(scans)
        if event_count >= min(max_event_count, previous.event_count + MAX_NEW_EVENTS):
            break
        log_evidence, squared_heights = _score_events(marginal.R @ events.shapes, scans)
        log_evidence += events.log_prior
        if logsumexp(log_evidence) < best.log_evidence.max() + MIN_EVENT_LOG_ODDS:
            break
        fixed_factor = _add_event(fixed_factor, events, log_evidence, squared_heights)
        event_count += 1
    return EntryPrior(fixed_factor, best.kernel * AMPLITUDES[best.best_index], event_count, scans)


def compute_error_covariance(
    system: LinearSystem, prior: EntryPrior, events: EventDictionary, estimate: Array
) -> Array:
    """Compute E[(c − estimate)(c − estimate)ᵀ] over all kernels, allowing for one more step.

    A step whose evidence is below `MIN_EVENT_LOG_ODDS` is fitted as a smooth ramp, and the
    posterior of `prior` alone would exclude the true values on both sides of it.

    Parameters
    ----------
    system
        The data on this entry, linearized about the final fit.
    prior
        The selected prior. Its scans may come from an earlier linearization.
    events
        The source of the candidate steps.
    estimate
        The fitted coefficients in units of the entry's scale, shape (splines,).

    Returns
    -------
    Array
        Shape (splines, splines).
    """
    marginal = MarginalSystem(system, prior.fixed_factor)
    covariance = _average_posteriors(marginal, prior.scans, estimate)
    log_evidence, squared_heights = _score_events(marginal.R @ events.steps, prior.scans)
    best_log_evidence = select_best_scan(prior.scans).log_evidence.max()
    log_odds = logsumexp(log_evidence) - np.log(len(log_evidence)) - best_log_evidence
    if log_odds < MIN_STEP_LOG_ODDS:
        return covariance
    step_factor = _add_event(prior.fixed_factor, events, log_evidence, squared_heights)
    marginal = MarginalSystem(system, step_factor)
    step_scans = _scan_kernels(marginal, [scan.kernel for scan in prior.scans])
    step_covariance = _average_posteriors(marginal, step_scans, estimate)
    return covariance + expit(TEMPERING * log_odds) * (step_covariance - covariance)


def compute_undetectable_variance(R: Array, sinusoids: Array) -> float:
    """Return A²/2, the mean square of a sinusoid whose amplitude A is at the detection limit.

    A is `DETECTION_THRESHOLD` posterior standard deviations, at the median precision over the
    columns of `sinusoids`. `R` is the matrix of the entry's `LinearSystem`.

    The evidence prefers a prior without such an oscillation, whose posterior is then too narrow.
    """
    # R.sum(axis=1) is the response to a constant, which is integrated out.
    responses = marginalize_columns(R.sum(axis=1, keepdims=True), R @ sinusoids)
    precisions = 1 + np.sum(responses**2, axis=0)
    return float(DETECTION_THRESHOLD**2 / 2 / np.median(precisions))


def _scan_kernels(system: MarginalSystem, kernels: Sequence[Array]) -> list[EvidenceScan]:
    return [EvidenceScan(system, kernel, AMPLITUDES, AMPLITUDE_LOG_PRIOR) for kernel in kernels]


def _score_events(responses: Array, scans: Sequence[EvidenceScan]) -> tuple[Array, Array]:
    """Return the log evidence and mean squared height of each event under its best kernel.

    `responses` is the marginal R times the shapes of the events, with a column for each. An event
    with a standard normal height is a rank-one update of a scan.

    Let r be a column of `responses`, and C the covariance of y under a scan, so that
    C⁻¹ = I − U diag(1 − shrinkage) Uᵀ. The height has the posterior precision p = 1 + rᵀC⁻¹r and
    mean h = rᵀC⁻¹y/p. The log Bayes factor is (h²p − log p)/2, and the mean squared height is
    h² + 1/p.
    """
    squared_norms = np.sum(responses**2, axis=0)
    log_evidence = []
    squared_heights = []
    for scan in scans:
        amplitude_indices = np.maximum(scan.best_index - AMPLITUDE_OFFSETS, 0)
        shrinkage = scan.shrinkage[amplitude_indices]
        Ut_r = scan.U.T @ responses
        precisions = 1 + squared_norms * (1 + ROUNDING_MARGIN) - (1 - shrinkage) @ Ut_r**2
        heights = ((shrinkage * scan.projections) @ Ut_r + scan.residual @ responses) / precisions
        log_odds = (heights**2 * precisions - np.log(precisions)) / 2
        log_evidence.extend(scan.log_evidence[amplitude_indices, None] + log_odds)
        squared_heights.extend(heights**2 + 1 / precisions)
    best_indices = np.argmax(log_evidence, axis=0), np.arange(len(squared_norms))
    return np.array(log_evidence)[best_indices], np.array(squared_heights)[best_indices]


def _add_event(
    fixed_factor: Array, events: EventDictionary, log_evidence: Array, squared_heights: Array
) -> Array:
    """Extend `fixed_factor` by one event of uncertain shape.

    `log_evidence` and `squared_heights` cover the leading columns of `events.shapes`: either all of
    them, or only the steps.
    """
    variances = np.zeros(events.shapes.shape[1])
    variances[: len(log_evidence)] = softmax(TEMPERING * log_evidence) * squared_heights
    return compress_factor(np.hstack([fixed_factor, events.create_prior_factor(variances)]))


def _average_posteriors(
    system: MarginalSystem, scans: Sequence[EvidenceScan], estimate: Array
) -> Array:
    """Return the second moment about `estimate` in `system`, with the weights of `scans`."""
    weights = softmax(TEMPERING * np.array([scan.log_evidence for scan in scans]))
    included = np.flatnonzero(weights.sum(axis=1) >= MIN_KERNEL_WEIGHT)
    posteriors = _scan_kernels(system, [scans[index].kernel for index in included.tolist()])
    return compute_mixture_covariance(posteriors, weights[included], estimate)
