"""The tables of the Project 2 studies, built from the records of a run directory."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from operator import attrgetter
from pathlib import Path
from statistics import median
from typing import Self

from ermakov.experiments.project2.records import (
    NetworkProtocol,
    NetworkRecord,
    PODRanks,
    get_network_store,
)
from ermakov.experiments.project2.wells import NOISE_LEVELS
from ermakov.experiments.sweep.intervals import estimate_product
from ermakov.experiments.sweep.labels import get_label
from ermakov.experiments.sweep.tables import (
    Cell,
    Number,
    ReportTable,
    StudyReport,
    create_ratio_cell,
    format_seeds,
)

# The column name and number format of each field of ValidationMetrics that is shown as a median.
_METRIC_COLUMNS = {
    "learned_energy_error": ("Error of learned E", ".3f"),
    "solved_energy_error": ("Error of re-solved E", ".3f"),
    "solved_density_error": ("Error of re-solved ρ", ".3f"),
    "residual": ("Residual", ".3f"),
    "overlap": ("Overlap", ".0e"),
}


@dataclass(frozen=True)
class NetworkResults:
    """The protocol of the latest network study, and the records that match it."""

    protocol: NetworkProtocol
    records: list[NetworkRecord]

    @classmethod
    def read(cls, run_directory: Path) -> Self | None:
        """Return the results in `run_directory`, or None if it has no network study."""
        store = get_network_store(run_directory)
        protocol = store.read(NetworkProtocol)
        if protocol is None:
            return None
        records = [run for run in store.read_records() if protocol.is_current(run.settings)]
        return cls(protocol, records)

    def select_runs(self, well_name: str, noise: str, variant: str) -> list[NetworkRecord]:
        """Return the records of `variant` on `well_name` with `noise`, one for each seed."""
        get_key = attrgetter("well", "noise", "variant")
        return [run for run in self.records if get_key(run.settings) == (well_name, noise, variant)]


def _format_divergence(runs: Sequence[NetworkRecord]) -> str:
    diverged_count = sum(run.stop_reason == "diverged" for run in runs)
    return f" ({diverged_count} diverged)" if diverged_count else ""


def build_network_table(results: NetworkResults) -> ReportTable:
    """Tabulate the metrics of the tuned variant in `results`, for each well and noise level."""
    rows = []
    for well_name, noise in product(results.protocol.fingerprints, NOISE_LEVELS):
        runs = results.select_runs(well_name, noise, "tuned")
        if not runs:
            continue
        row: list[Cell] = [get_label(well_name), noise, Number(len(runs), ".0f")]
        error = median(run.validation_metrics.error for run in runs)
        row.append(Number(error, ".3f", _format_divergence(runs)))
        for name, (_, format_spec) in _METRIC_COLUMNS.items():
            values = [getattr(run.validation_metrics, name) for run in runs]
            row.append(Number(median(values), format_spec))
        node_counts = {" ".join(map(str, run.validation_metrics.nodes)) for run in runs}
        cpu_seconds = Number(max(run.cpu_seconds for run in runs), ".0f")
        rows.append([*row, " or ".join(sorted(node_counts)), cpu_seconds])
    metric_names = [name for name, _ in _METRIC_COLUMNS.values()]
    columns = ["Potential", "Noise", "Seeds", "Error of V", *metric_names, "Nodes", "CPU seconds"]
    caption = (
        "The Project 2 network: medians over the seeds, and the CPU time of the longest run. "
        "A run in a batch counts an equal fraction of the batch's time."
    )
    return ReportTable(caption, columns, rows)


def _collect_ablation_runs(results: NetworkResults) -> dict[str, list[list[NetworkRecord]]]:
    """Return the runs of each trained variant at the original noise level, in a list for each well.

    The tuned variant may have more seeds than the others, so it is restricted to theirs.
    """
    seeds = {run.settings.seed for run in results.records if run.settings.variant != "tuned"}
    records = [run for run in results.records if run.settings.seed in seeds]
    ablation = NetworkResults(results.protocol, records)
    well_names = results.protocol.fingerprints
    runs_by_variant = {
        variant: [ablation.select_runs(name, "original", variant) for name in well_names]
        for variant in results.protocol.network_configs
    }
    return {variant: runs for variant, runs in runs_by_variant.items() if any(runs)}


def _get_errors_by_seed(runs: Sequence[NetworkRecord]) -> dict[int, float]:
    return {run.settings.seed: run.validation_metrics.error for run in runs}


def build_ablation_table(results: NetworkResults) -> ReportTable:
    """Tabulate the error of V in `results` for each variant and well, with its interval."""
    seeds: set[int] = set()
    rows = []
    for variant, runs_by_well in _collect_ablation_runs(results).items():
        row: list[Cell] = [variant]
        for runs in runs_by_well:
            errors = _get_errors_by_seed(runs)
            seeds.update(errors)
            mean, *interval = estimate_product((errors, 1))
            row.append(Number(mean, ".3f", _format_divergence(runs)).with_interval(*interval))
        rows.append(row)
    caption = (
        f"The error of V at the original noise level: geometric means over seeds "
        f"{format_seeds(seeds)}, with 95% intervals. Every row is our own implementation."
    )
    return ReportTable(caption, ["Variant", *map(get_label, results.protocol.fingerprints)], rows)


def build_ablation_effect_table(results: NetworkResults) -> ReportTable:
    """Tabulate each variant's error in `results` relative to the tuned one, over all wells."""
    runs_by_variant = _collect_ablation_runs(results)
    tuned_runs = runs_by_variant.pop("tuned", [])
    rows: list[list[Cell]] = []
    for variant, runs_by_well in runs_by_variant.items() if tuned_runs else ():
        ratio, low, high = estimate_product(
            *((_get_errors_by_seed(runs), 1 / len(runs_by_well)) for runs in runs_by_well),
            *((_get_errors_by_seed(runs), -1 / len(tuned_runs)) for runs in tuned_runs),
        )
        effect = "worse" if low > 1 else "better" if high < 1 else "inconclusive"
        rows.append([variant, create_ratio_cell(ratio).with_interval(low, high), effect])
    caption = (
        "The error of V divided by that of the tuned variant: the geometric mean over the "
        "potentials and the seeds, with its 95% interval, paired by seed."
    )
    return ReportTable(caption, ["Variant", "Error over tuned", "Effect"], rows)


def build_rank_table(ranks: PODRanks) -> ReportTable:
    """Tabulate `ranks`, with a row for each case and a column for each tolerance."""
    rows: list[list[Cell]] = []
    for case in ranks.cases:
        pairs = zip(case.lab_ranks, case.frame_ranks, strict=True)
        cells = [f"{lab_rank} → {frame_rank}" for lab_rank, frame_rank in pairs]
        rows.append([get_label(case.family), get_label(case.case_name), *cells])
    caption = (
        "The number of POD modes that reconstruct the exact solution on [0, 2T] to each relative "
        "error: lab frame → Ermakov frame."
    )
    tolerances = [str(Number(tolerance, ".0e")) for tolerance in ranks.tolerances]
    return ReportTable(caption, ["Family", "Initial state", *tolerances], rows)


def build_network_report(run_directory: Path) -> StudyReport:
    """Return the tables of the network's runs in `run_directory`."""
    results = NetworkResults.read(run_directory)
    if results is None:
        return StudyReport({})
    tables = {
        "network": build_network_table(results),
        "ablation": build_ablation_table(results),
        "ablation-effects": build_ablation_effect_table(results),
    }
    return StudyReport(tables, results.protocol.quick)


def build_pod_report(run_directory: Path) -> StudyReport:
    """Return the table of the POD ranks in `run_directory`."""
    ranks = get_network_store(run_directory).read(PODRanks)
    return StudyReport({"pod-ranks": build_rank_table(ranks)} if ranks else {})
