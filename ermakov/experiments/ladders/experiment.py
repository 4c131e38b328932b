"""The definition of an experiment, and the experiments that the families have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ermakov.experiments.ladders import tables
from ermakov.experiments.ladders.cost import time_variants
from ermakov.experiments.ladders.family import Family
from ermakov.experiments.ladders.records import (
    DerivedConstants,
    LadderCost,
    LadderStore,
    ResidualKind,
)
from ermakov.experiments.ladders.references import compute_reference_constants
from ermakov.experiments.ladders.results import FamilyResults
from ermakov.experiments.sweep.provenance import get_provenance
from ermakov.experiments.sweep.tables import ReportTable

TIMED_POINT_COUNT = 4096  # collocation points of a timed step, the same for every family
TIMING_ROUND_COUNT = 25  # the minimum over the rounds is reported (empirical)
QUICK_TIMING_ROUND_COUNT = 2  # for a smoke test


class AnalysisContext(NamedTuple):
    """The inputs and the output locations of an analysis, which runs after the training."""

    family: Family
    results: FamilyResults
    store: LadderStore
    figure_directory: Path


@dataclass(frozen=True)
class Experiment:
    """One choice of ``--experiments``.

    Attributes
    ----------
    summary : str
        One line for ``--help``.
    runs : sequence of (str, str)
        The pairs (case name, residual) to train, for every variant and seed.
    always_tunes : bool
        Whether to train the candidates for λ_ic even if ``--initial-weight`` is given.
    analyze : callable, optional
        Stores measurements or draws a figure, after the training.
    build_table : callable, optional
        Returns the table to print, after the analysis.
    """

    summary: str
    runs: Sequence[tuple[str, ResidualKind]] = ()
    always_tunes: bool = False
    analyze: Callable[[AnalysisContext], None] | None = None
    build_table: Callable[[FamilyResults], ReportTable] | None = None


def list_physical_runs(family: Family) -> list[tuple[str, ResidualKind]]:
    """Return the `Experiment.runs` that train each case of `family` on the physical residual."""
    return [(case_name, "physical") for case_name in family.cases]


def create_ladder_experiments(family: Family) -> dict[str, Experiment]:
    """Return the experiments "sweep", "cost" and "ladder" of `family`."""
    return {
        "sweep": Experiment(
            "select the weight of the initial-condition loss on the held-out seed",
            always_tunes=True,
            build_table=tables.build_sweep_table,
        ),
        "cost": Experiment(
            "count the parameters and time one training step",
            analyze=_measure_cost,
            build_table=tables.build_cost_table,
        ),
        "ladder": Experiment(
            "train every variant on every initial state, and score it on [0, T] and [T, 2T]",
            runs=list_physical_runs(family),
            build_table=tables.build_ladder_table,
        ),
    }


def create_constants_experiment(
    summary: str, compute_constants: Callable[[], DerivedConstants]
) -> Experiment:
    """Return an experiment with `summary` that stores the result of `compute_constants`.

    It trains nothing, and adds the values of `compute_reference_constants`.
    """

    def store_constants(context: AnalysisContext) -> None:
        constants = compute_constants()
        values = constants.values | compute_reference_constants(context.family)
        context.store.family_store.write(DerivedConstants(values=values, series=constants.series))

    return Experiment(summary, analyze=store_constants, build_table=tables.build_constants_table)


def _measure_cost(context: AnalysisContext) -> None:
    """Time the variants and store the result, unless the stored one is for the current models."""
    family = context.family
    protocol = context.results.protocol
    stored = context.results.cost
    # Both budgets share the timings, since a step costs the same in each.
    config = protocol.training_config if protocol.quick else family.training_config
    config = config.model_copy(update={"points": TIMED_POINT_COUNT})
    if stored and stored.training_config == config:
        fingerprints = {variant: cost.fingerprint for variant, cost in stored.variants.items()}
        if fingerprints == protocol.fingerprints[family.hardest_case_name]:
            return
    round_count = QUICK_TIMING_ROUND_COUNT if protocol.quick else TIMING_ROUND_COUNT
    costs = time_variants(family, context.results.variants, config, round_count)
    cost = LadderCost(training_config=config, variants=costs, provenance=get_provenance())
    context.store.family_store.write(cost)
