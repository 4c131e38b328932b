"""The rules that turn measurements into a verdict on a claim of the paper.

A claim has parts. It holds if every part holds, does not hold if no part holds even partly, and
holds partly otherwise. A rule gives a *point verdict* from the means over seeds. It is also applied
across the confidence interval, and the verdict is "inconclusive" if that can change it. The
thresholds were fixed before the reported seeds were trained, and must not be tuned.
docs/replication.md lists them.
"""

from collections.abc import Callable, Iterable
from enum import StrEnum
from math import isnan, log, sqrt
from typing import NamedTuple

from ermakov.experiments.sweep.intervals import create_gain_cell, estimate_product
from ermakov.experiments.sweep.tables import Number, SeedErrors, create_ratio_cell

MIN_SIGNIFICANT_RATIO = 1.2  # the smallest ratio of means that counts as a difference
MAX_SIMILAR_RATIO = 1.5  # two errors within this factor are similar
MAX_PARTLY_SIMILAR_RATIO = 3.0  # two errors within this factor are partly similar


class Verdict(StrEnum):
    """The outcome of a claim or of one of its parts, as the tables print it."""

    DOES_NOT_HOLD = "does not"
    PARTLY = "partly"
    HOLDS = "holds"
    INCONCLUSIVE = "inconclusive"
    NOT_RUN = "not run"


class ClaimPart(NamedTuple):
    """One comparison of a value in the paper with ours.

    Attributes
    ----------
    name : str
    paper, ours : Number
    point_verdict : Verdict
        The verdict on the value of `ours`.
    worst_verdict, best_verdict : Verdict
        The range of the verdicts on that value and on all those in its interval.
    """

    name: str
    paper: Number
    ours: Number
    point_verdict: Verdict
    worst_verdict: Verdict
    best_verdict: Verdict


class Claim(NamedTuple):
    """A `statement` of the paper, and the `parts` that decide it."""

    statement: str
    parts: list[ClaimPart]

    @property
    def point_verdict(self) -> Verdict:
        """The verdict without intervals, as in the paper's protocol."""
        return _combine_verdicts(part.point_verdict for part in self.parts)

    @property
    def verdict_range(self) -> tuple[Verdict, Verdict]:
        """The worst and the best verdict that the intervals allow."""
        worst = _combine_verdicts(part.worst_verdict for part in self.parts)
        return worst, _combine_verdicts(part.best_verdict for part in self.parts)

    @property
    def verdict(self) -> Verdict:
        """The one verdict that the intervals allow, or else `INCONCLUSIVE`."""
        worst, best = self.verdict_range
        return worst if worst == best else Verdict.INCONCLUSIVE


def _combine_verdicts(verdicts: Iterable[Verdict]) -> Verdict:
    distinct = set(verdicts)
    if Verdict.NOT_RUN in distinct:
        return Verdict.NOT_RUN
    return distinct.pop() if len(distinct) == 1 else Verdict.PARTLY


class ComparedError(NamedTuple):
    """One error: `ours` for each seed, and the mean in the `paper`, or NaN if it gives none."""

    ours: SeedErrors
    paper: float


def select_verdict(holds: bool, partly: bool) -> Verdict:
    """Return the verdict on a part that `holds` fully, or else `partly`, or neither."""
    return Verdict.HOLDS if holds else Verdict.PARTLY if partly else Verdict.DOES_NOT_HOLD


def judge_part(name: str, paper: Number, ours: Number, holds: bool, partly: bool) -> ClaimPart:
    """Return the part `name` for a value `ours` that does not depend on a seed.

    It shows `paper` and `ours`, and `holds` fully or `partly`.
    """
    return judge_interval(name, paper, ours, lambda _: select_verdict(holds, partly))


def judge_interval(
    name: str, paper: Number, ours: Number, rule: Callable[[float], Verdict], optimum: float = 1
) -> ClaimPart:
    """Apply a rule to a measured value and across its interval.

    Parameters
    ----------
    name : str
        The name of the part.
    paper, ours : Number
        If `ours` is NaN, every verdict is `Verdict.NOT_RUN`. If its interval is NaN, as with one
        seed, any verdict is possible.
    rule : callable
        Maps a value to its verdict. It must be monotonic on each side of `optimum`.
    optimum : float

    Returns
    -------
    ClaimPart
    """
    if isnan(ours.value):
        return ClaimPart(name, paper, ours, *[Verdict.NOT_RUN] * 3)
    low, high = ours.interval or (ours.value, ours.value)
    verdicts = [Verdict.DOES_NOT_HOLD, Verdict.HOLDS]
    if not isnan(low):
        verdicts = list(map(rule, (ours.value, low, high, min(max(optimum, low), high))))
    worst, *_, best = sorted(verdicts, key=list(Verdict).index)
    return ClaimPart(name, paper, ours, rule(ours.value), worst, best)


def judge_ratio(name: str, ours: Number, paper: float) -> ClaimPart:
    """Judge the part `name`, that the ratio `ours` confirms `paper`, which is NaN if unpublished.

    It holds if `ours` reaches half of `paper`, and partly if it reaches half or the square root of
    `paper`. Both also require `MIN_SIGNIFICANT_RATIO`.
    """
    target = 0 if isnan(paper) else paper
    threshold = max(MIN_SIGNIFICANT_RATIO, target / 2)
    partial_threshold = max(MIN_SIGNIFICANT_RATIO, min(sqrt(target), target / 2))

    def judge_value(ratio: float) -> Verdict:
        return select_verdict(ratio >= threshold, ratio >= partial_threshold)

    return judge_interval(name, create_ratio_cell(paper), ours, judge_value)


def judge_gain(
    name: str, better: ComparedError, worse: ComparedError, paper: float | None = None
) -> ClaimPart:
    """Judge the part `name`, that `better` is lower than `worse`, by the rule of `judge_ratio`.

    The published gain is `paper`, by default the ratio of the two published errors. The point
    verdict holds only if `better` is lower on every seed.
    """
    if paper is None:
        paper = worse.paper / better.paper
    part = judge_ratio(name, create_gain_cell(worse.ours, better.ours), paper)
    low = better.ours.by_seed
    high = worse.ours.by_seed
    on_every_seed = low.keys() == high.keys() and all(low[seed] < high[seed] for seed in low)
    if part.point_verdict == Verdict.HOLDS and not on_every_seed:
        return part._replace(point_verdict=Verdict.PARTLY)
    return part


def judge_no_worse(name: str, error: ComparedError, baseline: ComparedError) -> ClaimPart:
    """Judge the part `name`, that `error` is lower than `baseline` or similar to it."""
    return _judge_deviation(name, error, baseline, lambda ratio: ratio)


def judge_similarity(name: str, error: ComparedError, baseline: ComparedError) -> ClaimPart:
    """Judge the part `name`, that `error` is neither much above nor much below `baseline`."""
    return _judge_deviation(name, error, baseline, lambda ratio: max(ratio, 1 / ratio))


def _judge_deviation(
    name: str, error: ComparedError, baseline: ComparedError, to_factor: Callable[[float], float]
) -> ClaimPart:
    def judge_value(ratio: float) -> Verdict:
        factor = to_factor(ratio)
        return select_verdict(factor <= MAX_SIMILAR_RATIO, factor <= MAX_PARTLY_SIMILAR_RATIO)

    paper = create_ratio_cell(error.paper / baseline.paper)
    return judge_interval(name, paper, create_gain_cell(error.ours, baseline.ours), judge_value)


def judge_magnitude(name: str, ours: Number, paper: Number) -> ClaimPart:
    """Judge the part `name`, that `ours` has the order of magnitude of `paper`.

    It holds within a factor of 3, and partly within a factor of 5.
    """

    def judge_value(value: float) -> Verdict:
        factor = max(value / paper.value, paper.value / value)
        return select_verdict(holds=factor <= 3, partly=factor <= 5)

    return judge_interval(name, paper, ours, judge_value, optimum=paper.value)


def judge_gain_fraction(
    name: str, baseline: ComparedError, control: ComparedError, best: ComparedError
) -> ClaimPart:
    """Judge the part `name`, that `control` gives much of the gain of `best` over `baseline`.

    It holds if the control's gain is significant and is at least 40% of the total gain on a
    logarithmic scale, and partly from 20%.
    """
    log_total = log(max(baseline.ours.mean / best.ours.mean, MIN_SIGNIFICANT_RATIO))
    fraction = log(baseline.ours.mean / control.ours.mean) / log_total
    # To first order, the fraction scatters as log(control's gain) − fraction·log(total gain).
    factors = ((baseline, 1 - fraction), (control, -1), (best, fraction))
    _, *ends = estimate_product(*((error.ours.by_seed, power) for error, power in factors))
    ours = Number(fraction, ".0%").with_interval(*(fraction + log(end) / log_total for end in ends))
    paper = log(baseline.paper / control.paper) / log(baseline.paper / best.paper)

    def judge_value(value: float) -> Verdict:
        is_significant = value * log_total >= log(MIN_SIGNIFICANT_RATIO)
        return select_verdict(is_significant and value >= 0.4, is_significant and value >= 0.2)

    return judge_interval(name, Number(paper, ".0%"), ours, judge_value)
