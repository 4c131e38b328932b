"""The paper's Tables 1 to 6 and the supporting tables, with each published value beside ours.

A *gain* is a baseline's mean error divided by a variant's. A *schedule* is a diffusivity D(t).
The builders of Tables 1 to 6 take one argument for each budget, and show the budgets side by side.
"""

from collections.abc import Sequence
from itertools import cycle, product
from math import nan
from typing import NamedTuple

from ermakov.experiments.ladders import published
from ermakov.experiments.ladders.records import IC_WEIGHT_CANDIDATES, ResidualKind, TrainingConfig
from ermakov.experiments.ladders.results import FamilyResults, LadderResults, format_divergence_note
from ermakov.experiments.sweep.intervals import create_gain_cell
from ermakov.experiments.sweep.labels import get_label
from ermakov.experiments.sweep.settings import HELD_OUT_SEED
from ermakov.experiments.sweep.tables import (
    MISSING,
    Cell,
    Number,
    QuotedNumber,
    ReportTable,
    SeedErrors,
    create_ratio_cell,
    format_seeds,
)

LADDER_TABLE_NUMBERS = {"diffusion": 1, "trap": 4, "quantum": 5}
TRANSFER_SCHEDULES = ("D2", "D3", "D4", "D5")  # the rows of Table 2 that are not trained on


class SynthesisRow(NamedTuple):
    """What the paper's Table 6 compares in one family.

    Attributes
    ----------
    case_name : str
        The initial state for which the paper gives the gains.
    control : str
        The variant that simplifies the equation without ρ.
    component, ablated_variant : str
        A component of EB-Net, and the variant that omits it.
    """

    case_name: str
    control: str
    component: str
    ablated_variant: str


SYNTHESIS_ROWS = {
    "diffusion": SynthesisRow("gaussian", "pinn-tau", "prefactor", "eb-coords"),
    "trap": SynthesisRow("gaussian", "pinn-tau", "prefactor", "eb-coords"),
    "quantum": SynthesisRow("ground", "adiabatic", "phase", "no-phase"),
}


def _build_error_table(
    caption: str, header: list[str], rows: Sequence[list[Cell]], budgets: Sequence[FamilyResults]
) -> ReportTable:
    """Tabulate the `rows` that have runs, and append the seeds of `budgets` to `caption`."""
    seed_lists = {family.budget_label: set[str]() for family in budgets}
    rows_with_runs = []
    for row in rows:
        cells = [cell for cell in row if isinstance(cell, SeedErrors)]
        for family, cell in zip(cycle(budgets), cells):
            if cell.by_seed:
                seed_lists[family.budget_label].add(format_seeds(cell.by_seed))
        if any(cell.by_seed for cell in cells):
            rows_with_runs.append(row)
    seeds = " and ".join(
        f"seeds {' or '.join(sorted(lists))} at the {budget} budget"
        for budget, lists in seed_lists.items()
        if lists
    )
    note = f"Relative L2 error, mean ± s.d. over {seeds}." if seeds else "Not run yet."
    return ReportTable(f"{caption} {note}", header, rows_with_runs)


def _name_columns(title: str, budgets: Sequence[FamilyResults]) -> list[str]:
    """Return the names of the columns that show `title` at each of `budgets`."""
    return [f"{title}, {family.budget}" for family in budgets] if len(budgets) > 1 else [title]


def _create_error_cells(
    budgets: Sequence[FamilyResults],
    case_name: str,
    variant: str,
    metric: str = "trained",
    residual: ResidualKind = "physical",
) -> list[Cell]:
    """Return the cells of our error at each of `budgets`, and that of the published one."""
    name = budgets[0].name
    our_metric = "trained" if metric == "D1" else metric
    ours = [family.get_errors(case_name, variant, our_metric, residual) for family in budgets]
    paper = published.get_error(name, case_name, variant, metric, residual)
    return [*ours, published.create_error_cell(name, paper)]


def _list_variants(budgets: Sequence[FamilyResults]) -> list[str]:
    return list(dict.fromkeys(variant for family in budgets for variant in family.variants))


def build_ladder_table(*budgets: FamilyResults) -> ReportTable:
    """Tabulate each variant's errors in one family: Table 1, 4 or 5 if it is one of the paper's."""
    name = budgets[0].name
    caption = f"The ladder of family {get_label(name)}."
    if number := LADDER_TABLE_NUMBERS.get(name):
        caption = f"Table {number}. {caption}"
    rows = []
    for case_name in dict.fromkeys(name for family in budgets for name in family.case_names):
        for variant in _list_variants(budgets):
            trained = _create_error_cells(budgets, case_name, variant)
            extrapolated = _create_error_cells(budgets, case_name, variant, "extrapolated")
            rows.append([get_label(case_name), get_label(variant), *trained, *extrapolated])
    header = ["Initial state", "Variant", *_name_columns("On [0, T]", budgets), "Paper"]
    header += [*_name_columns("On [T, 2T]", budgets), "Paper, on [T, 2T]"]
    return _build_error_table(caption, header, rows, budgets)


def build_transfer_table(*budgets: FamilyResults) -> ReportTable:
    """Build Table 2: the errors of family I under each schedule of D, and on [T, 2T]."""
    titles = {"D1": "D1 (training)", "extrapolated": "D1 on [T, 2T]"}
    rows: list[list[Cell]] = []
    for metric in ("D1", *TRANSFER_SCHEDULES, "extrapolated"):
        for variant in _list_variants(budgets):
            cells = _create_error_cells(budgets, "gaussian", variant, metric)
            rows.append([titles.get(metric, metric), get_label(variant), *cells])
    caption = "Table 2. Family I, Gaussian initial state: trained under D1, and not retrained."
    header = ["Scored under", "Variant", *_name_columns("Ours", budgets), "Paper"]
    return _build_error_table(caption, header, rows, budgets)


def build_reduced_table(*budgets: FamilyResults) -> ReportTable:
    """Build Table 3: the errors of family I after training on each kind of residual."""
    rows = []
    for variant in _list_variants(budgets):
        physical = _create_error_cells(budgets, "gaussian", variant)
        reduced = _create_error_cells(budgets, "gaussian", variant, residual="reduced")
        rows.append([get_label(variant), *physical, *reduced])
    caption = "Table 3. Family I, Gaussian initial state: trained on each kind of residual."
    header = ["Variant", *_name_columns("Physical", budgets), "Paper, physical"]
    header += [*_name_columns("Reduced", budgets), "Paper, reduced"]
    return _build_error_table(caption, header, rows, budgets)


def compute_gain(family: FamilyResults, case_name: str, variant: str, baseline: str) -> Number:
    """Divide the mean error of `baseline` by that of `variant`, for `case_name` of `family`."""
    return create_gain_cell(*(family.get_errors(case_name, name) for name in (baseline, variant)))


def build_synthesis_table(*budgets: LadderResults) -> ReportTable:
    """Build Table 6: the gains of the control, of EB-Net and of one component."""
    rows: list[list[Cell]] = []
    for name, row in SYNTHESIS_ROWS.items():
        families = [results[name] for results in budgets if name in results]
        for case_name, family in product(families[0].case_names if families else (), families):
            paper = published.SYNTHESIS_GAINS[name]
            if case_name != row.case_name:
                paper = published.SynthesisGains(nan, nan)
            control_gain = compute_gain(family, case_name, row.control, "pinn")
            eb_net_gain = compute_gain(family, case_name, "eb-net", "pinn")
            component_gain = compute_gain(family, case_name, "eb-net", row.ablated_variant)
            labels = map(get_label, (name, case_name, family.budget_label, row.control))
            pinn_cells = (control_gain, eb_net_gain, create_ratio_cell(paper.over_pinn))
            component_cells = (component_gain, create_ratio_cell(paper.from_component))
            rows.append([*labels, *pinn_cells, row.component, *component_cells])
    caption = "Table 6. Ratios of mean errors on [0, T], with 95% intervals. Above 1 is a gain."
    header = ["Family", "Initial state", "Budget", "Control", "Control over PINN"]
    header += ["EB-Net over PINN", "Paper", "Component", "Gain from the component"]
    return ReportTable(
        caption + format_divergence_note(budgets), [*header, "Paper, component"], rows
    )


def build_sweep_table(family: FamilyResults) -> ReportTable:
    """Tabulate each variant's held-out error in `family` against the weight λ_ic."""
    selected_weights = family.protocol.ic_weights
    rows: list[list[Cell]] = []
    for variant in family.variants:
        if variant in selected_weights:
            errors = [family.get_tuning_errors(variant, weight) for weight in IC_WEIGHT_CANDIDATES]
            rows.append([get_label(variant), *errors, Number(selected_weights[variant], "g")])
    caption = (
        f"Family {get_label(family.name)}: error against the weight λ of the initial-condition "
        f"loss, for the {get_label(family.case_names[-1])} initial state "
        f"on the held-out seed {HELD_OUT_SEED}, at the {family.budget_label} budget."
    )
    header = ["Variant", *(f"λ = {weight:g}" for weight in IC_WEIGHT_CANDIDATES), "Selected"]
    return ReportTable(caption, header, rows)


def build_cost_table(family: FamilyResults) -> ReportTable:
    """Tabulate each variant's parameter count and time per step in `family`."""
    caption = f"Family {get_label(family.name)}: one loss and gradient on one core"
    if family.cost:
        config = family.cost.training_config
        caption += f" at {config.points:,} points in {config.dtype}"
    rows: list[list[Cell]] = []
    for variant, cost in family.variant_costs.items():
        times = [Number(cost.forward_ms, ".1f"), Number(cost.nested_ms, ".1f")]
        speedup = create_ratio_cell(cost.nested_ms / cost.forward_ms)
        rows.append([get_label(variant), Number(cost.parameters, ",.0f"), *times, speedup])
    header = ["Variant", "Parameters", "Forward channels (ms)", "Nested autograd (ms)", "Speedup"]
    return ReportTable(f"{caption}.", header, rows)


def list_derived_constants(family: FamilyResults) -> list[QuotedNumber]:
    """Return the numbers that follow from the equation of `family`, under their stored keys."""
    printed = published.DERIVED_CONSTANTS.get(family.name, {})
    numbers = []
    for key, value in family.derived_constants.items():
        ours = Number(value, ".1e" if value < 1e-2 else "#.4g")
        numbers.append(QuotedNumber(key, get_label(key), ours, printed.get(key, MISSING)))
    return numbers


def build_constants_table(family: FamilyResults) -> ReportTable:
    """Tabulate the numbers that follow from the equation of `family`."""
    caption = f"Family {get_label(family.name)}: derived constants, which need no training."
    rows = [(each.meaning, each.ours, each.paper) for each in list_derived_constants(family)]
    return ReportTable(caption, ["Quantity", "Ours", "Paper"], rows)


def build_config_table(*budgets: LadderResults) -> ReportTable:
    """Tabulate the training configuration of each family at each of `budgets`, by stored key."""
    names = dict.fromkeys(name for results in budgets for name in results)
    families = [results[name] for name in names for results in budgets if name in results]
    rows = []
    for name, field in TrainingConfig.model_fields.items():
        values = [getattr(family.protocol.training_config, name) for family in families]
        cells = [f"{value:g}" if isinstance(value, float) else str(value) for value in values]
        rows.append([field.alias or name, *cells])
    caption = "The training configuration that all variants of a family share."
    columns = [f"{get_label(family.name)}, {family.budget}" for family in families]
    return ReportTable(caption, ["Setting", *columns], rows)


# The paper's tables that depend on one family: the family's name and the builder, by table number.
FAMILY_TABLES = {
    **{number: (name, build_ladder_table) for name, number in LADDER_TABLE_NUMBERS.items()},
    2: ("diffusion", build_transfer_table),
    3: ("diffusion", build_reduced_table),
}
