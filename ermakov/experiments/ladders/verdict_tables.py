"""The tables of the verdicts on the paper's claims: by budget, and on family II's grid."""

from collections.abc import Mapping, Sequence

from ermakov.experiments.ladders.claims import list_claims
from ermakov.experiments.ladders.constants_grid import (
    GridClaim,
    TrapConstants,
    fails_only_at_our_constants,
)
from ermakov.experiments.ladders.results import FamilyResults, LadderResults, format_divergence_note
from ermakov.experiments.ladders.tables import compute_gain
from ermakov.experiments.ladders.verdicts import Claim, Verdict
from ermakov.experiments.sweep.labels import get_label
from ermakov.experiments.sweep.settings import DEFAULT_SEEDS
from ermakov.experiments.sweep.tables import MISSING, Cell, Number, ReportTable, format_seeds

DEPENDS_ON_CONSTANTS = "depends on constants that the paper omits"
# The (variant, baseline) of each gain in the table of the grid.
GRID_GAINS = (("eb-net", "pinn"), ("pinn", "pinn-tau"), ("eb-net", "eb-coords"))


def _format_verdict(claim: Claim) -> str:
    if claim.verdict == Verdict.INCONCLUSIVE:
        return "inconclusive (from {} to {})".format(*claim.verdict_range)
    return claim.verdict


def _qualify_failure(scope: str, claim: Claim, grid_claims: Sequence[GridClaim]) -> str:
    is_qualified = fails_only_at_our_constants(scope, claim, grid_claims)
    return "not at our constants" if is_qualified else claim.verdict


def _describe_seeds(results: LadderResults) -> str:
    seeds = " or ".join(dict.fromkeys(format_seeds(family.seeds) for family in results.values()))
    return f"seeds {seeds} at the {next(iter(results.values())).budget_label} budget"


def build_verdict_table(results: LadderResults) -> ReportTable:
    """Tabulate the verdict on each claim that concerns the families in `results`."""
    rows = []
    for scope, claim in list_claims(results):
        values = "; ".join(f"{part.name}: {part.ours} ({part.paper})" for part in claim.parts)
        rows.append([scope, claim.statement, _format_verdict(claim), values, claim.point_verdict])
    caption = (
        f"The paper's claims, on {_describe_seeds(results)}. Ratios are of mean errors, with 95% "
        "intervals in brackets and the paper's value in parentheses."
    )
    header = ["Family", "Claim", "Verdict", "Ours (paper)", "Without intervals"]
    return ReportTable(caption + format_divergence_note([results]), header, rows)


def build_summary_table(
    budgets: Sequence[LadderResults], grid_claims: Sequence[GridClaim]
) -> ReportTable:
    """Tabulate each claim's verdict at each of `budgets`, on three seeds and in `grid_claims`."""
    columns: dict[str, dict[tuple[str, str], str]] = {}
    for results in budgets:
        columns[results.budget.capitalize()] = {
            (scope, claim.statement): _qualify_failure(scope, claim, grid_claims)
            for scope, claim in list_claims(results)
        }
    for results in budgets:
        columns[f"Three seeds, {results.budget}"] = {
            (scope, claim.statement): claim.point_verdict
            for scope, claim in list_claims(results.with_seeds(DEFAULT_SEEDS))
        }
    if grid_claims:
        columns["Other constants"] = {
            (get_label("trap"), claim.statement): describe_grid_claim(claim)
            for claim in grid_claims
        }
    seeds = {seed for results in budgets for family in results.values() for seed in family.seeds}
    paper_seeds = seeds.intersection(DEFAULT_SEEDS)
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    rows = [[*key, *(column.get(key, MISSING) for column in columns.values())] for key in keys]
    caption = (
        f"The verdicts across 95% intervals, on {' and '.join(map(_describe_seeds, budgets))}. "
        f"The three-seed columns have no intervals, and use seeds {format_seeds(paper_seeds)}."
    )
    return ReportTable(
        caption + format_divergence_note(budgets), ["Family", "Claim", *columns], rows
    )


def describe_grid_claim(claim: GridClaim) -> str:
    """Return where on the grid `claim` holds, without intervals."""
    if claim.depends_on_constants:
        return (
            f"{DEPENDS_ON_CONSTANTS}: holds at {claim.holding_count} of {len(claim.by_constants)}"
        )
    if claim.holding_count:
        return "holds at every point"
    return f"holds at no point, and partly at {claim.partly_count} of {len(claim.by_constants)}"


def _create_constant_cells(constants: TrapConstants) -> list[Cell]:
    return [Number(value, "g") for value in constants]


def build_grid_verdict_table(claims: Sequence[GridClaim]) -> ReportTable:
    """Tabulate where on the grid each of `claims` holds."""
    rows: list[list[Cell]] = []
    for claim in claims:
        holding_points = [
            "({:g}, {:g}, {:g})".format(*constants) + "*" * (judged.verdict == Verdict.HOLDS)
            for constants, judged in claim.by_constants.items()
            if judged.point_verdict == Verdict.HOLDS
        ]
        counts = (
            claim.holding_count,
            claim.confirmed_count,
            claim.partly_count,
            len(claim.by_constants),
        )
        cells = [Number(count, ".0f") for count in counts]
        rows.append([claim.statement, *cells, ", ".join(holding_points) or MISSING])
    caption = (
        "The grid points (a, f, b) at which each claim on family II holds without intervals. An "
        "asterisk marks those at which it also holds across its 95% intervals."
    )
    header = [
        "Claim",
        "Holds",
        "Holds across the intervals",
        "Holds partly",
        "Points",
        "Where it holds",
    ]
    return ReportTable(caption, header, rows)


def build_grid_gain_table(grid: Mapping[TrapConstants, FamilyResults]) -> ReportTable:
    """Tabulate the PINN's error and `GRID_GAINS` for each initial state at each point of `grid`."""
    rows: list[list[Cell]] = [
        [
            *_create_constant_cells(constants),
            get_label(case_name),
            results.get_errors(case_name, "pinn"),
            *(compute_gain(results, case_name, *pair) for pair in GRID_GAINS),
        ]
        for constants, results in grid.items()
        for case_name in results.case_names
    ]
    seeds = format_seeds(seed for results in grid.values() for seed in results.seeds)
    caption = (
        "Family II with γ = 2(1 + a sin 2πft) and D = 1 + b sin 2πt, at the matched budget on "
        f"seeds {seeds}. Ratios are of mean errors on [0, T], with 95% intervals."
    )
    gain_names = ["{} over {}".format(*map(get_label, pair)) for pair in GRID_GAINS]
    return ReportTable(caption, ["a", "f", "b", "Initial state", "PINN", *gain_names], rows)
