"""Every number in the paper's running text, and those that the README and the manual quote."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from math import nan

from ermakov.experiments.ladders import published
from ermakov.experiments.ladders.claims import get_compared_error, list_claims
from ermakov.experiments.ladders.constants_grid import GridClaim, fails_only_at_our_constants
from ermakov.experiments.ladders.results import FamilyResults, LadderResults
from ermakov.experiments.ladders.tables import list_derived_constants
from ermakov.experiments.ladders.verdicts import Verdict
from ermakov.experiments.sweep.intervals import create_gain_cell
from ermakov.experiments.sweep.labels import get_label
from ermakov.experiments.sweep.tables import (
    Number,
    QuotedNumber,
    ReportTable,
    create_ratio_cell,
    escape_latex,
)

QUOTED_CORE_COUNT = 2  # a quoted duration is the runs' total wall time, shared by this many cores

_INTERVALS = {"trained": "[0, T]", "extrapolated": "[T, 2T]"}
# (case, variant, baseline, metric) of each quoted gain.
_QUOTED_GAINS = {
    "diffusion": [
        ("gaussian", "pinn-tau", "pinn", "trained"),
        ("gaussian", "eb-coords", "pinn", "trained"),
        ("gaussian", "eb-net", "pinn", "trained"),
        ("gaussian", "eb-net", "eb-coords", "trained"),
        ("gaussian", "eb-net", "pinn", "extrapolated"),
        ("bimodal", "eb-net", "pinn", "trained"),
    ],
    "trap": [
        (case_name, "eb-net", baseline, metric)
        for case_name in ("gaussian", "bimodal")
        for baseline in ("pinn", "eb-coords", "heat-control")
        for metric in _INTERVALS
    ],
    "quantum": [
        (case_name, "eb-net", baseline, "trained")
        for case_name in ("ground", "superposition")
        for baseline in ("pinn", "no-phase")
    ],
}
# The gains that the text prints, where the ratio of the rounded table entries differs or is lost.
_PRINTED_GAINS = {
    "trap.gaussian.eb-net.over.pinn.trained": published.SYNTHESIS_GAINS["trap"].over_pinn,
    "trap.gaussian.eb-net.over.eb-coords.trained": 40.8,
    "quantum.ground.eb-net.over.pinn.trained": published.SYNTHESIS_GAINS["quantum"].over_pinn,
    "quantum.ground.eb-net.over.no-phase.trained": (
        published.SYNTHESIS_GAINS["quantum"].from_component
    ),
}


def _generate_family_numbers(family: FamilyResults) -> Iterator[QuotedNumber]:
    """Yield the quoted gains, the mean errors and the derived constants of `family`."""
    numeral = get_label(family.name)
    for case_name, variant, baseline, metric in _QUOTED_GAINS.get(family.name, []):
        key = f"{family.name}.{case_name}.{variant}.over.{baseline}.{metric}"
        comparison = f"{get_label(variant)} over {get_label(baseline)} on {_INTERVALS[metric]}"
        better = get_compared_error(family, case_name, variant, metric)
        worse = get_compared_error(family, case_name, baseline, metric)
        ours = create_gain_cell(worse.ours, better.ours)
        printed_gain = _PRINTED_GAINS.get(key, worse.paper / better.paper)
        # For the superposition the paper gives one magnitude for all variants, and so no gain.
        paper = create_ratio_cell(nan if case_name == "superposition" else printed_gain)
        yield QuotedNumber(key, f"{numeral}, {get_label(case_name)}: {comparison}", ours, paper)
    for case_name, variant, metric in product(family.case_names, family.variants, _INTERVALS):
        error = get_compared_error(family, case_name, variant, metric)
        quantity = f"error of {get_label(variant)} on {_INTERVALS[metric]}"
        yield QuotedNumber(
            f"{family.name}.{case_name}.{variant}.{metric}",
            f"{numeral}, {get_label(case_name)}: {quantity}",
            Number(error.ours.mean),
            published.create_error_cell(family.name, error.paper),
        )
    for each in list_derived_constants(family):
        yield each._replace(key=f"{family.name}.{each.key}", meaning=f"{numeral}: {each.meaning}")


def _generate_totals(
    results: LadderResults, grid_claims: Sequence[GridClaim]
) -> Iterator[QuotedNumber]:
    """Yield the counts of runs and of verdicts, and the resources that the runs used."""
    records = results.records
    stop_reasons = Counter(record.stop_reason for record in records)
    claims = [claim for _, claim in list_claims(results)]
    verdicts = Counter(claim.verdict for claim in claims)
    constants_count = sum(
        fails_only_at_our_constants(*each, grid_claims) for each in list_claims(results)
    )
    point_verdicts = Counter(claim.point_verdict for claim in claims)
    minutes = sum(record.seconds for record in records) / (60 * QUOTED_CORE_COUNT)
    memory_mb = max((record.memory_mb for record in records), default=nan)
    totals = {
        "runs": ("training runs", len(records)),
        "runs.diverged": ("runs that diverged", stop_reasons["diverged"]),
        "runs.stalled": ("runs that found no further descent", stop_reasons["no further descent"]),
        "runs.minutes": ("minutes of training on two cores", minutes),
        "runs.cpu-minutes": ("CPU minutes", sum(record.cpu_seconds for record in records) / 60),
        "runs.megabytes": ("largest memory use of a worker (MB)", memory_mb),
        "claims": ("claims", verdicts.total()),
        "claims.hold": ("claims that hold", verdicts[Verdict.HOLDS]),
        "claims.partly": ("claims that hold partly", verdicts[Verdict.PARTLY]),
        "claims.fail": (
            "claims that do not hold",
            verdicts[Verdict.DOES_NOT_HOLD] - constants_count,
        ),
        "claims.constants": ("claims that hold only with other constants", constants_count),
        "claims.inconclusive": ("inconclusive claims", verdicts[Verdict.INCONCLUSIVE]),
        "claims.means.hold": ("claims that hold without intervals", point_verdicts[Verdict.HOLDS]),
        "claims.means.partly": (
            "claims that hold partly without intervals",
            point_verdicts[Verdict.PARTLY],
        ),
        "claims.means.fail": (
            "claims that do not hold without intervals",
            point_verdicts[Verdict.DOES_NOT_HOLD],
        ),
    }
    for key, (meaning, total) in totals.items():
        yield QuotedNumber(key, meaning, Number(total, ",.0f"))


def list_quoted_numbers(
    results: LadderResults, grid_claims: Sequence[GridClaim]
) -> list[QuotedNumber]:
    """Return the numbers of each family in `results`, followed by the totals.

    Those of the matched budget have the prefix "matched." in their keys. A claim that holds
    somewhere in `grid_claims` is not counted as failing.
    """
    numbers = [number for family in results.values() for number in _generate_family_numbers(family)]
    numbers += _generate_totals(results, grid_claims)
    if results.budget == "converged":
        return numbers
    return [
        each._replace(key=f"matched.{each.key}", meaning=f"matched budget; {each.meaning}")
        for each in numbers
    ]


def build_numbers_table(numbers: Sequence[QuotedNumber]) -> ReportTable:
    """Tabulate `numbers` with their keys."""
    return ReportTable("Numbers in the text.", ["Key", "Meaning", "Ours", "Paper"], numbers)


def format_latex_macros(numbers: Sequence[QuotedNumber]) -> str:
    r"""Return LaTeX definitions with which \ermakov{KEY} prints our value of each of `numbers`."""
    lines = [r"\newcommand{\ermakov}[1]{\csname ermakov:#1\endcsname}"]
    for number in numbers:
        value = escape_latex(str(number.ours))
        lines.append(rf"\expandafter\def\csname ermakov:{number.key}\endcsname{{{value}}}")
    return "\n".join(lines) + "\n"
