"""The tables of the extension study. Errors and times are medians over seeds, unless noted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import nan
from pathlib import Path
from statistics import median
from typing import NamedTuple, Self

from ermakov.experiments.extensions import backbone_tables
from ermakov.experiments.extensions.backbone_rules import BACKBONE_EXPERIMENT
from ermakov.experiments.extensions.records import (
    ExtensionProtocol,
    ExtensionRecord,
    get_extension_store,
)
from ermakov.experiments.ladders.results import LadderResults
from ermakov.experiments.sweep.labels import get_label
from ermakov.experiments.sweep.tables import (
    Cell,
    Number,
    QuotedNumber,
    ReportTable,
    StudyReport,
    create_ratio_cell,
)

type Records = Sequence[ExtensionRecord]


class GroupKey(NamedTuple):
    """The settings that the runs of an experiment share if they differ only in their seed."""

    family: str
    case_name: str
    variant: str

    @property
    def case_label(self) -> str:
        """The family and the case, as tables show them."""
        return f"{get_label(self.family)}, {get_label(self.case_name)}"


@dataclass(frozen=True)
class ExtensionResults:
    """The current records of a run directory.

    Attributes
    ----------
    is_quick : bool
        Whether they come from a run with ``--quick``.
    records : list of ExtensionRecord
        In the order in which the experiments list them.
    paper_results : LadderResults
        The runs under the paper's protocol that have finished.
    """

    is_quick: bool
    records: list[ExtensionRecord]
    paper_results: LadderResults

    @classmethod
    def read(cls, run_directory: Path) -> Self | None:
        """Read the results in `run_directory`, or return None if the study has not run there."""
        store = get_extension_store(run_directory)
        if (protocol := store.read(ExtensionProtocol)) is None:
            return None
        by_name = {record.settings.name: record for record in store.read_records()}
        current_names = (name for names in protocol.names.values() for name in names)
        records = [by_name[name] for name in current_names if name in by_name]
        # The two optimizers are compared on the same seeds.
        settings = (record.settings for record in records)
        seeds = {each.seed for each in settings if each.experiment == "gauss-newton"}
        return cls(protocol.quick, records, LadderResults.read(run_directory).with_seeds(seeds))

    def group_records(self, experiment: str) -> dict[GroupKey, list[ExtensionRecord]]:
        """Group the records of `experiment` by family, case and variant."""
        groups: dict[GroupKey, list[ExtensionRecord]] = {}
        for record in self.records:
            settings = record.settings
            if settings.experiment == experiment:
                key = GroupKey(settings.family, settings.case_name, settings.variant)
                groups.setdefault(key, []).append(record)
        return groups

    def list_paper_errors(self, key: GroupKey) -> list[float]:
        """Return each seed's error on [0, T] for `key` under the paper's protocol."""
        if key.family not in self.paper_results:
            return []
        errors = self.paper_results[key.family].get_errors(key.case_name, key.variant)
        return list(errors.by_seed.values())


def _compute_median_error(records: Records, metric: str = "trained") -> Number:
    errors = [getattr(record.scores, metric) for record in records]
    return Number(median([error for error in errors if error is not None] or [nan]), ".1e")


def _compute_worst_error(groups: Sequence[Records], metric: str) -> Number:
    return Number(max(_compute_median_error(records, metric).value for records in groups), ".1e")


def _compute_median_seconds(records: Records) -> Number:
    return Number(median(record.training_seconds for record in records), ".2f")


def _compute_gain(groups: dict[GroupKey, list[ExtensionRecord]], key: GroupKey) -> Number:
    """Return the PINN's error on the case of `key`, divided by the error of its variant."""
    baseline = _compute_median_error(groups.get(key._replace(variant="pinn"), []))
    return create_ratio_cell(baseline.value / _compute_median_error(groups.get(key, [])).value)


def _summarize_solver(records: Records) -> list[Cell]:
    """Return the range of the error estimate divided by the error, and the training time."""
    ratios = [(record.scores.estimate or nan) / record.scores.trained for record in records]
    return [f"{min(ratios):.1f} to {max(ratios):.1f}", _compute_median_seconds(records)]


SOLVER_COLUMNS = ("Estimate over error", "Seconds")  # the columns of `_summarize_solver`


def _build_precision_table(results: ExtensionResults) -> ReportTable:
    rows: list[list[Cell]] = []
    for key, records in results.group_records("precision").items():
        errors = [_compute_median_error(records, name) for name in ("trained", "far", "transfer")]
        rows.append([key.case_label, *errors, *_summarize_solver(records)])
    caption = "The default network: the maximum over time of the error on the whole line."
    header = ["Case", "On [0, T]", "On [T, 10T]", "Under D2 to D5", *SOLVER_COLUMNS]
    return ReportTable(caption, header, rows)


def _build_random_problem_table(results: ExtensionResults) -> ReportTable:
    all_groups = list(results.group_records("unseen").values())
    rows: list[list[Cell]] = []
    # `create_random_problem` alternates between the two equations.
    for name, groups in (("Fokker-Planck", all_groups[::2]), ("Schrödinger", all_groups[1::2])):
        if records := [record for group in groups for record in group]:
            count = Number(len(groups), ".0f")
            errors = [_compute_worst_error(groups, metric) for metric in ("trained", "far")]
            max_seconds = Number(max(record.training_seconds for record in records), ".2f")
            rows.append([name, count, *errors, *_summarize_solver(records), max_seconds])
    error_columns = ["Worst on [0, T]", "Worst on [T, 10T]"]
    header = ["Equation", "Problems", *error_columns, *SOLVER_COLUMNS, "Maximum seconds"]
    return ReportTable("The default network on randomly generated problems.", header, rows)


def _build_ablation_table(experiment: str, caption: str, results: ExtensionResults) -> ReportTable:
    rows: list[list[Cell]] = []
    for key, records in results.group_records(experiment).items():
        weight_count = Number(records[0].parameter_count, ",.0f")
        errors = [_compute_median_error(records, name) for name in ("trained", "extrapolated")]
        seconds = _compute_median_seconds(records)
        rows.append([key.case_label, get_label(key.variant), weight_count, *errors, seconds])
    header = ["Case", "Network", "Weights", "On [0, T]", "On [T, 2T]", "Seconds"]
    return ReportTable(caption, header, rows)


def _build_time_slab_table(results: ExtensionResults) -> ReportTable:
    rows = [
        [get_label(key.case_name), _compute_median_error(records), *_summarize_solver(records)]
        for key, records in results.group_records("chains").items()
    ]
    caption = "Anharmonic problems: the maximum over time of the network's error on the whole line."
    return ReportTable(caption, ["Problem", "On [0, T]", *SOLVER_COLUMNS], rows)


def _build_anharmonic_table(results: ExtensionResults) -> ReportTable:
    groups = results.group_records("anharmonic")
    variants = ("pinn", "eb-coords", "eb-net")
    rows: list[list[Cell]] = []
    for key in dict.fromkeys(key._replace(variant="eb-net") for key in groups):
        by_variant = (groups.get(key._replace(variant=variant), []) for variant in variants)
        errors = map(_compute_median_error, by_variant)
        rows.append([key.case_label, *errors, _compute_gain(groups, key)])
    caption = "Errors on [0, T] under Gauss-Newton, in the paper's error measure."
    return ReportTable(caption, ["Case", *map(get_label, variants), "Gain of EB-Net"], rows)


def _build_coupled_table(results: ExtensionResults) -> ReportTable:
    groups = results.group_records("coupled")
    rows: list[list[Cell]] = []
    for key, records in groups.items():
        labels = [key.case_name.removeprefix("levels-"), get_label(key.variant)]
        weight_count = Number(median(record.parameter_count for record in records), ",.0f")
        accuracy = [_compute_median_error(records), _compute_gain(groups, key)]
        rows.append([*labels, weight_count, *accuracy, *_summarize_solver(records)])
    caption = "Two peaks in the coupled trap: the maximum error over time, against the grid solver."
    header = ["Levels", "Variant", "Weights", "On [0, T]", "Gain over the PINN", *SOLVER_COLUMNS]
    return ReportTable(caption, header, rows)


def _build_gauss_newton_table(results: ExtensionResults) -> ReportTable:
    groups = results.group_records("gauss-newton")
    rows: list[list[Cell]] = []
    for key, records in groups.items():
        errors = [record.scores.trained for record in records]
        paper_error = median(results.list_paper_errors(key) or [nan])
        paper_baseline = median(results.list_paper_errors(key._replace(variant="pinn")) or [nan])
        row: list[Cell] = [
            key.case_label,
            get_label(key.variant),
            _compute_median_error(records),
            f"{Number(min(errors), '.0e')} to {Number(max(errors), '.0e')}",
            _compute_median_error(records, "extrapolated"),
            _compute_gain(groups, key),
            create_ratio_cell(paper_baseline / paper_error),
        ]
        rows.append(row)
    caption = "The paper's model variants under Gauss-Newton, in the paper's error measure."
    gain_columns = ["Gain over the PINN", "Under the paper's protocol"]
    header = ["Case", "Variant", "On [0, T]", "Over seeds", "On [T, 2T]", *gain_columns]
    return ReportTable(caption, header, rows)


TABLE_BUILDERS: dict[str, Callable[[ExtensionResults], ReportTable]] = {
    "precision": _build_precision_table,
    "unseen": _build_random_problem_table,
    "parts": partial(_build_ablation_table, "parts", "One component changed, at one network size."),
    "horizon": partial(_build_ablation_table, "horizon", "Networks trained only on [0, T]."),
    "gauss-newton": _build_gauss_newton_table,
    "chains": _build_time_slab_table,
    "anharmonic": _build_anharmonic_table,
    "coupled": _build_coupled_table,
    BACKBONE_EXPERIMENT: lambda results: backbone_tables.build_gain_table(results.records),
}


def _list_quoted_numbers(results: ExtensionResults) -> list[QuotedNumber]:
    """Return the default network's worst error and time over the paper's cases."""
    groups = list(results.group_records("precision").values())
    if not groups:
        return []
    error = max(_compute_worst_error(groups, metric).value for metric in ("trained", "far"))
    seconds = max(_compute_median_seconds(records).value for records in groups)
    prefix = "the default network, worst case:"
    return [
        QuotedNumber("net.error", f"{prefix} error on [0, 10T]", Number(error, ".1e")),
        QuotedNumber("net.seconds", f"{prefix} seconds of training", Number(seconds, ".2f")),
    ]


def build_extension_report(run_directory: Path) -> StudyReport:
    """Return the quoted numbers and the table of each experiment with runs in `run_directory`."""
    results = ExtensionResults.read(run_directory)
    if results is None:
        return StudyReport({})
    tables = {
        f"net-{experiment}": build_table(results)
        for experiment, build_table in TABLE_BUILDERS.items()
        if results.group_records(experiment)
    }
    tables |= backbone_tables.build_detail_tables(results.records)
    numbers = _list_quoted_numbers(results) + backbone_tables.list_quoted_numbers(results.records)
    return StudyReport(tables, results.is_quick, numbers)
