"""Run the whole replication, and write its figures and tables.

It runs the checks of the derivations, the three families of the EB-Net paper (Sections 3 to 5) and
their synthesis (Section 6), Project 2, and our extensions of the paper.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from joblib import Parallel, cpu_count, delayed

import make_tables_final
from ermakov.cli.command import create_app, run_app
from ermakov.core.errors import InputError
from ermakov.core.runtime import limit_torch_threads
from ermakov.experiments.ladders.records import LadderStore
from ermakov.experiments.ladders.results import FamilyResults
from ermakov.experiments.ladders.study import LadderStudy
from ermakov.experiments.ladders.tables import FAMILY_TABLES
from ermakov.experiments.sweep.options import LadderOptions
from ermakov.experiments.sweep.settings import ARCHIVE_SEEDS, BUDGETS
from ermakov.experiments.sweep.store import ARCHIVE_DIRECTORY
from ermakov.experiments.sweep.study import (
    RESCORE_TOLERANCE,
    Study,
    format_help,
    plan_studies,
    run_studies,
)
from ermakov.experiments.sweep.tables import print_table
from ermakov.experiments.verification.checks import Check, report_checks

CHECK_MODULES = ("verify_nd", "verify_moments", "verify_lr")  # the slowest first


def load_studies() -> list[type[Study]]:
    """Import and return the class of every registered study."""
    return [entry.load() for entry in make_tables_final.STUDIES]


def list_archive_stages(options: LadderOptions) -> list[LadderOptions]:
    """Return the options of each stage that ``--archive`` runs, with the rest from `options`."""
    if options != replace(options, experiments=None, seeds=None, variants=None, quick=False):
        raise InputError(
            "--archive selects its own runs; omit --experiments, --seeds, --rungs and --quick"
        )
    studies = load_studies()
    ladders = [study for study in studies if issubclass(study, LadderStudy)]
    ladder_experiments = [name for study in ladders for name in study.describe_experiments()]
    other_experiments = [
        name for study in studies if study not in ladders for name in study.describe_experiments()
    ]
    return [
        *(
            replace(options, experiments=ladder_experiments, seeds=[*ARCHIVE_SEEDS], budget=budget)
            for budget in BUDGETS
        ),
        replace(options, experiments=other_experiments),  # each with its own default seeds
    ]


def _collect_checks(module_name: str) -> list[Check]:
    return list(import_module(module_name).run_checks())


def run_replication(*, options: LadderOptions = LadderOptions(), archive: bool = False) -> None:  # noqa: B008
    """Run the checks and the studies that `options` select, and write the tables.

    Parameters
    ----------
    archive
        Run everything in the archive: both budgets on ten seeds, and every other experiment.
    """
    start_time = time.monotonic()
    stages = list_archive_stages(options) if archive else [options]
    study_lists = [plan_studies(load_studies(), stage) for stage in stages]
    if options.experiments is None:
        parallel = Parallel(
            min(options.jobs or cpu_count(), len(CHECK_MODULES)), return_as="generator"
        )
        for checks in parallel(map(delayed(_collect_checks), CHECK_MODULES)):
            report_checks(checks)
    for studies in study_lists:
        run_studies(studies)
    summary_builders = (study.build_summary_tables for studies in study_lists for study in studies)
    for build_summary in dict.fromkeys(summary_builders):
        for table in build_summary(options.run_directory):
            print_table(table)
    make_tables_final.main(options.run_directory)
    print(f"Took {(time.monotonic() - start_time) / 60:.1f} minutes.")
    options.print_output_paths()


def prune_weights(run_directory: Path, /) -> None:
    """Delete the weights that the archive omits, and keep every record and table.

    The ladders and Project 2 keep their three lowest seeds, and the grid of family II its lowest.

    Parameters
    ----------
    run_directory
        The directory of the records and weights.
    """
    if not run_directory.is_dir():
        raise InputError(f"{run_directory} is not a directory")
    count = sum(study.prune_weights(run_directory) for study in load_studies())
    print(f"Deleted the weights of {count} runs.")


def rescore_runs(run_directory: Path = ARCHIVE_DIRECTORY, /, *, table: int | None = None) -> None:
    """Score the stored weights again and confirm the stored errors, without training.

    Parameters
    ----------
    run_directory
        The directory of the records and weights.
    table
        Confirm only the family behind this table of the paper, 1 to 5, and then print the table.
    """
    if table is not None and table not in FAMILY_TABLES:
        raise InputError(f"--table must be 1 to 5, and Table 6 follows from those; got {table}")
    studies = load_studies()
    ladders = {study.family.name: study for study in studies if issubclass(study, LadderStudy)}
    if table is None:
        for store in _find_ladder_stores(run_directory):
            if store.family_name not in ladders:
                raise InputError(
                    f"no model is known for {store.directory}; "
                    "add the family's study to STUDIES in make_tables_final.py"
                )
        changes = _verify_records(studies, run_directory)
    else:
        family_name, build_table = FAMILY_TABLES[table]
        stores = [
            each for each in _find_ladder_stores(run_directory) if each.family_name == family_name
        ]
        # Without any, reading the family's own store raises the error that names it.
        budgets = list(map(FamilyResults.read, stores or [LadderStore(run_directory, family_name)]))
        changes = _verify_records([ladders[family_name]], run_directory)
        print_table(build_table(*budgets))
    print(
        f"The weights of all {len(changes)} runs give their stored errors, to {max(changes):.0e}."
    )


def _find_ladder_stores(run_directory: Path) -> list[LadderStore]:
    return [store for budget in BUDGETS for store in LadderStore.find_all(run_directory, budget)]


def _verify_records(studies: Sequence[type[Study]], run_directory: Path) -> list[float]:
    """Print and return the change in each rescored record, and raise if one is too large."""
    changes = []
    with limit_torch_threads():
        for study in studies:
            for record, change in study.rescore_records(run_directory):
                changes.append(change)
                status = "ok  " if change <= RESCORE_TOLERANCE else "FAIL"
                name = record.settings.qualified_name
                error = record.primary_error
                print(f"{status} {name}: error {error:.3e}, relative change {change:.0e}")
            for reason, count in study.count_unscorable_records(run_directory).items():
                print(f"skip {count} of the runs of {study.__module__}.py: {reason}")
    if not changes:
        raise InputError(f"{run_directory} holds no runs")
    # Written with `not`, so that a NaN counts as a failure.
    if failure_count := sum(not change <= RESCORE_TOLERANCE for change in changes):
        raise InputError(
            f"{failure_count} of the {len(changes)} records in {run_directory} are not confirmed"
        )
    return changes


app = create_app("run_all.py", format_help(__doc__, load_studies()), run_replication)
app.command(rescore_runs, name="rescore")
app.command(prune_weights, name="prune")

if __name__ == "__main__":
    run_app(app)
