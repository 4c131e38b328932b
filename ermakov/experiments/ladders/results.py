"""The results in a run directory: errors over seeds, for the runs of the current protocol.

The *protocol* is the stored `LadderProtocol`: the settings of a family's latest sweep.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from math import nan
from pathlib import Path
from typing import Self

from ermakov.core.errors import InputError
from ermakov.experiments.ladders.records import (
    DerivedConstants,
    LadderCost,
    LadderProtocol,
    LadderRecord,
    LadderStore,
    ResidualKind,
    VariantCost,
)
from ermakov.experiments.sweep.settings import BUDGETS, HELD_OUT_SEED, Budget
from ermakov.experiments.sweep.tables import SeedErrors

_FAMILY_ORDER = {"diffusion": 0, "trap": 1, "quantum": 2}  # the paper's; other families follow


def collect_seed_errors(records: list[LadderRecord], metric: str = "trained") -> SeedErrors:
    """Return the `metric` of `records`: "trained", "extrapolated" or a transfer schedule's name."""
    by_seed = {}
    for record in records:
        errors = record.errors
        by_metric = {"trained": errors.trained, "extrapolated": errors.extrapolated}
        by_seed[record.settings.seed] = (by_metric | errors.transfer)[metric]
    return SeedErrors(by_seed, _count_diverged_runs(records))


def _count_diverged_runs(records: Iterable[LadderRecord]) -> int:
    return sum(record.stop_reason == "diverged" for record in records)


@dataclass(frozen=True)
class FamilyResults:
    """The stored results of one family.

    Attributes
    ----------
    protocol : LadderProtocol
        The settings of the latest sweep.
    records : list of LadderRecord
        The runs that match `protocol`, including those on the held-out seed.
    derived_constants : dict
        The values of `DerivedConstants`; empty if they were not computed.
    cost : LadderCost or None
        The times per step, if they were measured.
    budget : {"matched", "converged"}
        The budget of `protocol`.
    """

    protocol: LadderProtocol
    records: list[LadderRecord]
    derived_constants: dict[str, float]
    cost: LadderCost | None
    budget: Budget = "converged"

    @classmethod
    def read(cls, store: LadderStore) -> Self:
        """Read the results in `store`, and raise `InputError` if it has no protocol."""
        protocol = store.read(LadderProtocol)
        if protocol is None:
            raise InputError(f"{store.directory} has no protocol.json; train that family first")
        records = [each for each in store.read_records() if protocol.includes_run(each.settings)]
        constants = store.family_store.read(DerivedConstants)
        cost = store.family_store.read(LadderCost)
        return cls(protocol, records, constants.values if constants else {}, cost, store.budget)

    def with_seeds(self, seeds: Collection[int]) -> Self:
        """Return a copy with only the records of `seeds` and of the held-out seed."""
        kept_seeds = {*seeds, HELD_OUT_SEED}
        records = [record for record in self.records if record.settings.seed in kept_seeds]
        return replace(self, records=records)

    @property
    def seeds(self) -> set[int]:
        """The seeds of the reported runs."""
        return {record.settings.seed for record in self.records} - {HELD_OUT_SEED}

    @property
    def name(self) -> str:
        """The name of the family."""
        return self.protocol.family

    @property
    def budget_label(self) -> str:
        """The name of the budget in tables, which is "quick" for a smoke test."""
        return "quick" if self.protocol.quick else self.budget

    @property
    def case_names(self) -> list[str]:
        """The names of the cases, with the hardest last."""
        return list(self.protocol.fingerprints)

    @property
    def variants(self) -> list[str]:
        """The names of the variants, in the order of the ladder."""
        return list(self.protocol.fingerprints[self.case_names[0]])

    @property
    def variant_costs(self) -> dict[str, VariantCost]:
        """The cost of each variant that was timed."""
        return self.cost.variants if self.cost else {}

    def list_runs(
        self, case_name: str, variant: str, residual: ResidualKind = "physical"
    ) -> list[LadderRecord]:
        """Return the reported runs of `variant` on `case_name` and `residual`, sorted by seed.

        These are the runs at the variant's selected λ_ic, on any seed but the held-out one.
        """
        records = [
            record
            for record in self._filter_records(variant, self.protocol.ic_weights.get(variant))
            if record.settings.seed != HELD_OUT_SEED
            and (record.settings.case_name, record.settings.residual) == (case_name, residual)
        ]
        return sorted(records, key=lambda record: record.settings.seed)

    def get_errors(
        self,
        case_name: str,
        variant: str,
        metric: str = "trained",
        residual: ResidualKind = "physical",
    ) -> SeedErrors:
        """Return the `metric` of the reported runs of `variant` on `case_name` and `residual`."""
        return collect_seed_errors(self.list_runs(case_name, variant, residual), metric)

    def get_tuning_errors(self, variant: str, initial_weight: float) -> SeedErrors:
        """Return the error of `variant` on the held-out seed, with λ_ic = `initial_weight`."""
        records = self._filter_records(variant, initial_weight)
        held_out = [record for record in records if record.settings.seed == HELD_OUT_SEED]
        return collect_seed_errors(held_out)

    def get_constant(self, name: str) -> float:
        """Return the derived constant `name`, or NaN if it was not computed."""
        return self.derived_constants.get(name, nan)

    def _filter_records(self, variant: str, weight: float | None) -> list[LadderRecord]:
        return [
            record
            for record in self.records
            if record.settings.variant == variant and record.settings.initial_weight == weight
        ]


class LadderResults(dict[str, FamilyResults]):
    """The results of every family in a run directory at one budget, by name."""

    @classmethod
    def read(cls, run_directory: Path, budget: Budget = "converged") -> Self:
        """Read every family in `run_directory` at `budget`, in the order of the paper."""
        stores = LadderStore.find_all(run_directory, budget)
        stores.sort(key=lambda store: _FAMILY_ORDER.get(store.family_name, len(_FAMILY_ORDER)))
        return cls({store.family_name: FamilyResults.read(store) for store in stores})

    def with_seeds(self, seeds: Collection[int]) -> Self:
        """Return a copy with only the records of `seeds` and of the held-out seed."""
        return type(self)({name: family.with_seeds(seeds) for name, family in self.items()})

    @property
    def budget(self) -> Budget:
        """The budget of the results, which must not be empty."""
        return next(iter(self.values())).budget

    @property
    def records(self) -> list[LadderRecord]:
        """The records of all families."""
        return [record for family in self.values() for record in family.records]


def format_divergence_note(budgets: Iterable[LadderResults]) -> str:
    """Return a sentence on the diverged runs of `budgets`, if any, to append to a caption."""
    count = sum(_count_diverged_runs(results.records) for results in budgets)
    return f" {count} of the runs diverged; see the table of each family." if count else ""


def read_budgets(run_directory: Path) -> list[LadderResults]:
    """Return the results of each budget that `run_directory` has, in the order of `BUDGETS`.

    A budget with only a smoke test is omitted if the other one has a full run.
    """
    budgets = list(filter(None, (LadderResults.read(run_directory, budget) for budget in BUDGETS)))
    full_budgets = [
        results for results in budgets if not all(each.protocol.quick for each in results.values())
    ]
    return full_budgets or budgets
