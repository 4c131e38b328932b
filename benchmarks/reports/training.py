"""Stored results and tables of the loss timings and the search for training configurations."""

from math import log, sqrt
from statistics import fmean, geometric_mean
from typing import Annotated

from pydantic import Field

from ermakov.core.stored_model import StoredModel
from ermakov.experiments.ladders.records import LadderCost, TrainingConfig
from ermakov.experiments.sweep.labels import get_label
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.records import StoredDocument
from ermakov.experiments.sweep.settings import Name
from ermakov.experiments.sweep.tables import Cell, Number, ReportTable, create_ratio_cell


class LossSpeed(StoredDocument):
    """The result of `benchmarks.loss_speed`: the cost of the loss by size and precision."""

    costs: tuple[tuple[Name, LadderCost], ...]  # each with the name of its family


class ConfigCandidate(StoredModel):
    """A candidate training configuration, with its errors on the held-out seed."""

    family: Name
    time_fraction: Annotated[float, Field(alias="time_share")]  # of the family's seconds per run
    change: dict[str, float]  # from the best settings of the previous round
    training_config: Annotated[TrainingConfig, Field(alias="budget")]
    errors: dict[Name, float]  # on the hardest case, by variant
    is_selected: Annotated[bool, Field(alias="kept")]  # whether it was the best of its round


class ConfigSearch(StoredDocument):
    """The result of `benchmarks.choose_budgets`."""

    candidates: Annotated[tuple[ConfigCandidate, ...], Field(alias="trials")]
    provenance: Provenance


class MatchCandidate(StoredModel):
    """A candidate for a matched budget, with the PINN's errors on the held-out seeds."""

    family: Name
    training_config: TrainingConfig
    errors: dict[Name, list[float]]  # by case, one for each seed
    paper_errors: dict[Name, float]  # by case

    @property
    def error_ratios(self) -> dict[str, float]:
        """The mean error of each case, divided by the paper's."""
        return {name: fmean(self.errors[name]) / paper for name, paper in self.paper_errors.items()}

    @property
    def distance(self) -> float:
        """The root mean square of the logarithms of `error_ratios`."""
        return sqrt(fmean(log(ratio) ** 2 for ratio in self.error_ratios.values()))


class BudgetMatch(StoredDocument):
    """The result of `benchmarks.match_budgets`."""

    seeds: tuple[int, ...]
    candidates: tuple[MatchCandidate, ...]
    provenance: Provenance

    def select_candidate(self, family_name: str) -> MatchCandidate:
        """Return the candidate of `family_name` that is closest to the paper."""
        candidates = (each for each in self.candidates if each.family == family_name)
        return min(candidates, key=lambda candidate: candidate.distance)


def build_match_table(result: BudgetMatch) -> ReportTable:
    """Return a table with one row for each candidate in `result`."""
    rows: list[list[Cell]] = [
        [
            get_label(candidate.family),
            Number(candidate.training_config.evaluation_count, ",.0f"),
            "; ".join(
                f"{get_label(name)}: {create_ratio_cell(ratio)}"
                for name, ratio in candidate.error_ratios.items()
            ),
            Number(candidate.distance, ".2f"),
            "yes" if candidate == result.select_candidate(candidate.family) else "",
        ]
        for candidate in result.candidates
    ]
    return ReportTable(
        f"The PINN's mean error on seeds {', '.join(map(str, result.seeds))}, relative to the "
        "paper's. The distance is the root mean square of the logarithms of these ratios.",
        ["Family", "Evaluations", "Error over the paper's", "Distance", "Selected"],
        rows,
    )


def build_search_table(result: ConfigSearch) -> ReportTable:
    """Return a table with one row for each candidate in `result`."""
    rows: list[list[Cell]] = [
        [
            get_label(candidate.family),
            Number(candidate.time_fraction, "g"),
            ", ".join(f"{name} = {value:g}" for name, value in candidate.change.items()) or "none",
            Number(geometric_mean(candidate.errors.values())),
            "yes" if candidate.is_selected else "",
        ]
        for candidate in result.candidates
    ]
    return ReportTable(
        "The search on the held-out seed: the geometric mean of the errors of all variants.",
        ["Family", "Fraction of training time", "Change", "Error", "Selected"],
        rows,
    )


def build_speed_table(result: LossSpeed) -> ReportTable:
    """Return a table with one row for each family, size and precision in `result`."""
    rows: list[list[Cell]] = []
    for family_name, cost in result.costs:
        speedups = [variant.nested_ms / variant.forward_ms for variant in cost.variants.values()]
        rows.append(
            [
                get_label(family_name),
                Number(cost.training_config.points, ",.0f"),
                cost.training_config.dtype,
                Number(cost.variants["pinn"].forward_ms, ".1f"),
                Number(cost.variants["pinn"].nested_ms, ".1f"),
                create_ratio_cell(min(speedups)),
                create_ratio_cell(max(speedups)),
            ]
        )
    columns = ["Family", "Points", "Precision", "Forward (ms)", "Nested (ms)"]
    return ReportTable(
        f"One loss and gradient of the 4 × 64 network on one core ({cost.provenance.summary}). "
        "The times are those of the PINN; the speedups range over all variants.",
        [*columns, "Minimum speedup", "Maximum speedup"],
        rows,
    )
