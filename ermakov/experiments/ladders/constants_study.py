"""The study that repeats family II's ladder at each point of `CONSTANTS_GRID`."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import override

from ermakov.core.errors import InputError
from ermakov.experiments.ladders import published
from ermakov.experiments.ladders.constants_figure import draw_grid_figure
from ermakov.experiments.ladders.constants_grid import (
    CHOSEN_CONSTANTS,
    CONSTANTS_GRID,
    TrapConstants,
    judge_grid_claims,
    read_grid_results,
)
from ermakov.experiments.ladders.family import Family
from ermakov.experiments.ladders.records import LadderProtocol, LadderRecord, LadderStore
from ermakov.experiments.ladders.report import build_ladder_report
from ermakov.experiments.ladders.rescoring import rescore_store
from ermakov.experiments.ladders.run import LadderJob
from ermakov.experiments.ladders.study import create_ladder_protocol
from ermakov.experiments.ladders.verdict_tables import (
    build_grid_gain_table,
    build_grid_verdict_table,
)
from ermakov.experiments.sweep.options import LadderOptions, RunOptions
from ermakov.experiments.sweep.study import Study
from ermakov.experiments.sweep.tables import ReportTable

EXPERIMENT_NAME = "trap-constants"


class ConstantsGridStudy(Study):
    """The base class of the grid's study. A subclass defines `create_family`.

    Parameters
    ----------
    options : RunOptions
        The validated command-line options. With ``--quick``, the grid has only our own constants.
    """

    record_type = LadderRecord
    weight_seed_count = 1  # three seeds would take 15 MB
    build_report = staticmethod(build_ladder_report)

    def __init__(self, options: RunOptions) -> None:
        super().__init__(options)
        if isinstance(options, LadderOptions) and (options.variants or options.initial_weight):
            raise InputError(
                f"{EXPERIMENT_NAME} trains the paper's variants with the paper's λ; "
                "omit --rungs and --initial-weight"
            )
        self._points: dict[TrapConstants, tuple[Family, LadderProtocol]] = {}
        for constants in [CHOSEN_CONSTANTS] if options.quick else CONSTANTS_GRID:
            store = constants.get_store(options.run_directory)
            store.validate()
            if stored_protocol := store.read(LadderProtocol):
                options.reject_quick_over_full_run(not stored_protocol.quick)
            family = self._create_grid_family(constants)
            config = family.get_config("matched")
            if options.quick:
                config = config.with_quick_schedule()
            protocol = create_ladder_protocol(family, config, options.quick, options.device)
            protocol.ic_weights.update(dict.fromkeys(family.variants, float(published.IC_WEIGHT)))
            self._points[constants] = family, protocol

    @staticmethod
    @abstractmethod
    def create_family(constants: TrapConstants) -> Family:
        """Return family II with `constants`."""

    @classmethod
    @override
    def describe_experiments(cls) -> Mapping[str, str]:
        return {EXPERIMENT_NAME: "family II's claims on a grid of its constants; only if named"}

    @classmethod
    @override
    def is_selected(cls, options: RunOptions) -> bool:
        return EXPERIMENT_NAME in (options.experiments or ())

    @override
    def save_protocol(self) -> None:
        for constants, (_, protocol) in self._points.items():
            constants.get_store(self.options.run_directory).write(protocol)

    @override
    def list_jobs(self) -> list[LadderJob]:
        jobs = []
        for seed, constants in product(self.options.selected_seeds, self._points):
            family, protocol = self._points[constants]
            store_name = constants.get_store(self.options.run_directory).name
            for case_name, (variant, weight) in product(family.cases, protocol.ic_weights.items()):
                settings = protocol.create_settings(case_name, variant, "physical", weight, seed)
                jobs.append(LadderJob(family, settings, store_name))
        return jobs

    @override
    def analyze_results(self) -> Iterable[ReportTable]:
        grid = read_grid_results(self.options.run_directory)
        draw_grid_figure(grid, self.options.figure_directory)
        return [build_grid_gain_table(grid), build_grid_verdict_table(judge_grid_claims(grid))]

    @classmethod
    @override
    def rescore_records(cls, run_directory: Path) -> Iterator[tuple[LadderRecord, float]]:
        for constants in CONSTANTS_GRID:
            family = cls._create_grid_family(constants)
            yield from rescore_store(family, constants.get_store(run_directory))

    @classmethod
    @override
    def list_prunable_stores(cls, run_directory: Path) -> list[LadderStore]:
        return [constants.get_store(run_directory) for constants in CONSTANTS_GRID]

    @classmethod
    def _create_grid_family(cls, constants: TrapConstants) -> Family:
        family = cls.create_family(constants)
        variants = {name: family.variants[name] for name in published.REAL_VARIANTS}
        return replace(family, name=constants.family_name, variants=variants)
