"""The base class of every study, and the command line that runs any of them.

Every script takes the same steps: `plan_studies` validates the options and the run directory, and
`run_studies` trains the runs that are missing, analyzes them and prints their tables.

A study's *protocol* is the stored document that identifies its current records; it is unrelated to
`ermakov.protocols`. *Rescoring* recomputes a record's errors from its stored weights.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

from cyclopts import App

from ermakov.cli.command import create_app
from ermakov.core.errors import InputError
from ermakov.experiments.sweep.jobs import Job
from ermakov.experiments.sweep.options import LadderOptions, RunOptions
from ermakov.experiments.sweep.records import RunRecord
from ermakov.experiments.sweep.runner import JobRunner
from ermakov.experiments.sweep.settings import DEFAULT_SEEDS, HELD_OUT_SEED
from ermakov.experiments.sweep.store import RunStore
from ermakov.experiments.sweep.tables import ReportTable, StudyReport, print_table
from ermakov.io.files import require_writable_directory

RESCORE_TOLERANCE = 1e-6  # the relative change that rescoring may make in a stored error


class Study(ABC):
    """A set of named experiments, with their jobs, records, tables and figures.

    An instance belongs to one command: its constructor validates the run directory and trains
    nothing. The class and static methods need only a run directory.

    Parameters
    ----------
    options : RunOptions
        The validated command-line options.

    Attributes
    ----------
    record_type : type of RunRecord
        What the jobs return. Consecutive studies with the same one share a queue of jobs.
    weight_seed_count : int
        The number of reported seeds whose weights `prune_weights` keeps.
    """

    record_type: ClassVar[type[RunRecord]]
    weight_seed_count: ClassVar[int] = len(DEFAULT_SEEDS)

    def __init__(self, options: RunOptions) -> None:
        self.options = options

    @classmethod
    @abstractmethod
    def describe_experiments(cls) -> Mapping[str, str]:
        """Return a one-line summary of each experiment, by its name for ``--experiments``."""

    @classmethod
    def list_variants(cls) -> Sequence[str]:
        """Return the model variants that ``--rungs`` selects from; by default none."""
        return ()

    @classmethod
    def is_selected(cls, options: RunOptions) -> bool:
        """Return whether `options` request any experiment of this study."""
        variants = options.requested_variants
        if variants and cls.list_variants():
            if set(variants).isdisjoint(cls.list_variants()):
                return False
        elif variants and not options.experiments:
            return False  # --rungs alone selects only the studies that have variants
        return any(map(options.selects_experiment, cls.describe_experiments()))

    @abstractmethod
    def save_protocol(self) -> None:
        """Store what distinguishes the current records from older ones in the run directory.

        It is called before the tuning jobs, and again after them.
        """

    def list_tuning_jobs(self) -> Sequence[Job[Any]]:
        """Return the jobs whose results determine those of `list_jobs`; by default none."""
        return ()

    @abstractmethod
    def list_jobs(self) -> Sequence[Job[Any]]:
        """Return the jobs of the selected experiments, including those that are finished."""

    @abstractmethod
    def analyze_results(self) -> Iterable[ReportTable]:
        """Write the measurements and figures of the selected experiments; return their tables."""

    @staticmethod
    @abstractmethod
    def build_report(run_directory: Path) -> StudyReport:
        """Return every table that the files in `run_directory` suffice for."""

    @staticmethod
    def build_summary_tables(run_directory: Path) -> Iterable[ReportTable]:
        """Return the tables that compare the related studies in `run_directory`, if any."""
        return ()

    @classmethod
    @abstractmethod
    def rescore_records(cls, run_directory: Path) -> Iterator[tuple[RunRecord, float]]:
        """Score the weights in `run_directory` again, without training.

        Yields
        ------
        record : RunRecord
            A current record.
        change : float
            The largest relative change in its errors, to compare with `RESCORE_TOLERANCE`.
        """

    @classmethod
    def count_unscorable_records(cls, run_directory: Path) -> Counter[str]:
        """Count the records in `run_directory` that `rescore_records` omits, by reason."""
        return Counter(
            "their weights were pruned"
            for store in cls.list_prunable_stores(run_directory)
            for record in store.read_records()
            if not record.has_weights
        )

    @classmethod
    def list_prunable_stores(cls, run_directory: Path) -> Iterable[RunStore[Any]]:
        """Return the stores in `run_directory` that `prune_weights` applies to; by default none."""
        return ()

    @classmethod
    def prune_weights(cls, run_directory: Path) -> int:
        """Delete the weights in `run_directory` that the archive omits, and return their count.

        Each store keeps the held-out seed and its `weight_seed_count` lowest other seeds.
        """
        count = 0
        for store in cls.list_prunable_stores(run_directory):
            records = [record for record in store.read_records() if record.has_weights]
            seeds = sorted({record.settings.seed for record in records} - {HELD_OUT_SEED})
            for record in records:
                if record.settings.seed in seeds[cls.weight_seed_count :]:
                    store.delete_weights(record)
                    count += 1
        return count


def plan_studies(study_types: Sequence[type[Study]], options: RunOptions) -> list[Study]:
    """Create the studies that the options select, after every check that needs no training.

    Parameters
    ----------
    study_types : sequence of type of Study
        The studies to select from.
    options : RunOptions
        The command-line options.

    Returns
    -------
    list of Study
        In the order of `study_types`.

    Raises
    ------
    InputError
        If an option is invalid, nothing is selected, or the run directory cannot be used.
    """
    options.validate(_describe_experiments(study_types), _list_variants(study_types))
    studies = [study_type(options) for study_type in study_types if study_type.is_selected(options)]
    if not studies:
        raise InputError(
            f"no family has both one of --experiments {options.experiments} and one of "
            f"--rungs {options.requested_variants}; omit one of the two options"
        )
    require_writable_directory(options.figure_directory)
    return studies


def run_studies(studies: Sequence[Study]) -> None:
    """Train the missing runs of `studies`, analyze the results and print their tables."""
    # A shared queue keeps the workers busy, but only jobs of one kind have comparable `work`.
    for _, members in groupby(studies, key=lambda study: study.record_type):
        group = list(members)
        _train_studies(group)
        for study in group:
            for table in study.analyze_results():
                print_table(table)


def _train_studies(studies: Sequence[Study]) -> None:
    options = studies[0].options
    runner = JobRunner(options.run_directory, options.workers)
    for study in studies:
        study.save_protocol()
    if tuning_jobs := [job for study in studies for job in study.list_tuning_jobs()]:
        runner.run_jobs(tuning_jobs, [job for study in studies for job in study.list_jobs()])
        for study in studies:
            study.save_protocol()
    runner.run_jobs([job for study in studies for job in study.list_jobs()])


def create_study_app(name: str, description: str, study_type: type[Study]) -> App:
    """Create the command line of one study.

    Parameters
    ----------
    name, description : str
        Shown by ``--help``.
    study_type : type of Study
        The study to run. If it has variants, the options are those of `LadderOptions`.

    Returns
    -------
    App
        To pass to `run_app`.
    """

    def run_study(*, options: RunOptions = RunOptions()) -> None:  # noqa: B008 (it is frozen)
        run_studies(plan_studies([study_type], options))
        options.print_output_paths()

    def run_ladder(*, options: LadderOptions = LadderOptions()) -> None:  # noqa: B008
        run_study(options=options)

    main = run_ladder if study_type.list_variants() else run_study
    return create_app(name, format_help(description, [study_type]), main)


def format_help(description: str, study_types: Sequence[type[Study]]) -> str:
    """Return `description`, followed by the variants and the experiments of `study_types`."""
    paragraphs = [description.strip()]
    if variants := _list_variants(study_types):
        paragraphs.append(f"Variants: {', '.join(variants)}")
    experiments = _describe_experiments(study_types)
    paragraphs += [
        "A stopped run resumes when the same command is given again.",
        "Experiments:",
        "\n".join(f"- {name}: {summary}" for name, summary in experiments.items()),
    ]
    return "\n\n".join(paragraphs)


def _describe_experiments(study_types: Sequence[type[Study]]) -> dict[str, str]:
    experiments: dict[str, str] = {}
    for study_type in study_types:
        experiments |= study_type.describe_experiments()
    return experiments


def _list_variants(study_types: Sequence[type[Study]]) -> list[str]:
    variants = (name for study_type in study_types for name in study_type.list_variants())
    return list(dict.fromkeys(variants))
