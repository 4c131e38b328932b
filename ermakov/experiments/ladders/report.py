"""Every table and quoted number of the ladders in a run directory. Torch is not loaded."""

from collections.abc import Sequence
from pathlib import Path

from ermakov.experiments.ladders.constants_grid import judge_grid_claims, read_grid_results
from ermakov.experiments.ladders.numbers import list_quoted_numbers
from ermakov.experiments.ladders.results import LadderResults, read_budgets
from ermakov.experiments.ladders.tables import (
    FAMILY_TABLES,
    build_config_table,
    build_constants_table,
    build_cost_table,
    build_ladder_table,
    build_sweep_table,
    build_synthesis_table,
)
from ermakov.experiments.ladders.verdict_tables import (
    build_grid_gain_table,
    build_grid_verdict_table,
    build_summary_table,
    build_verdict_table,
)
from ermakov.experiments.sweep.settings import DEFAULT_SEEDS
from ermakov.experiments.sweep.tables import ReportTable, StudyReport


def _build_paper_tables(budgets: Sequence[LadderResults]) -> dict[str, ReportTable]:
    """Return Tables 1 to 6, and the ladder of each family that is not the paper's."""
    tables: dict[str, ReportTable] = {}
    for name in dict.fromkeys(name for results in budgets for name in results):
        families = [results[name] for results in budgets if name in results]
        paper_tables = {
            f"table{number}": build_table(*families)
            for number, (family_name, build_table) in FAMILY_TABLES.items()
            if family_name == name
        }
        tables |= paper_tables or {f"ladder-{name}": build_ladder_table(*families)}
    return tables | {"table6": build_synthesis_table(*budgets)}


def _build_budget_tables(budgets: Sequence[LadderResults]) -> dict[str, ReportTable]:
    """Return the tables of `budgets`, which must not be empty, without those of the grid."""
    tables = _build_paper_tables(budgets) | {"budgets": build_config_table(*budgets)}
    seeds = {seed for results in budgets for family in results.values() for seed in family.seeds}
    if seeds > set(DEFAULT_SEEDS):
        three_seeds = _build_paper_tables([each.with_seeds(DEFAULT_SEEDS) for each in budgets])
        tables |= {f"{name}-three-seeds": table for name, table in three_seeds.items()}
    for results in budgets:
        suffix = "" if results.budget == "converged" else f"-{results.budget}"
        tables[f"verdicts{suffix}"] = build_verdict_table(results)
        for name, family in results.items():
            tables[f"sweep-{name}{suffix}"] = build_sweep_table(family)
            tables[f"cost-{name}"] = build_cost_table(family)
            tables[f"facts-{name}"] = build_constants_table(family)
    return tables


def build_ladder_report(run_directory: Path) -> StudyReport:
    """Tabulate every family in `run_directory`, whether or not its study is registered."""
    budgets = read_budgets(run_directory)
    grid = read_grid_results(run_directory)
    grid_claims = judge_grid_claims(grid)
    tables = {}
    if budgets:
        tables = _build_budget_tables(budgets)
        tables["verdict-summary"] = build_summary_table(budgets, grid_claims)
    if grid:
        tables["trap-constants"] = build_grid_verdict_table(grid_claims)
        tables["trap-constants-gains"] = build_grid_gain_table(grid)
    families = [*grid.values(), *(family for results in budgets for family in results.values())]
    is_quick = any(family.protocol.quick for family in families)
    numbers = [
        number for results in budgets for number in list_quoted_numbers(results, grid_claims)
    ]
    return StudyReport(tables, is_quick, numbers)
