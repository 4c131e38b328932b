"""Family II with a tiny training configuration."""

from dataclasses import replace
from pathlib import Path

import pytest

import trap
from ermakov.cli.command import run_app
from ermakov.experiments.ladders.experiment import create_ladder_experiments
from ermakov.experiments.ladders.results import LadderResults
from ermakov.experiments.ladders.study import LadderStudy
from ermakov.experiments.sweep.study import create_study_app

TINY_CONFIG_UPDATES = {"hidden": (8, 8), "points": 64, "adam_steps": 10, "lbfgs_evaluations": 20}


def define_study(tiny_family):
    """Return a study class with the common experiments of `tiny_family`."""

    class TinyStudy(LadderStudy):
        family = tiny_family
        experiments = create_ladder_experiments(tiny_family)

    return TinyStudy


def create_study(variants=None, **config_updates):
    """Return the tiny study, with `variants` and with `config_updates` to its configuration."""
    config = trap.FAMILY.training_config.model_copy(update=TINY_CONFIG_UPDATES | config_updates)
    family = replace(
        trap.FAMILY,
        variants=variants or {name: trap.FAMILY.variants[name] for name in ("pinn", "eb-net")},
        training_config=config,
        matched_config=config.with_budget(point_count=32, evaluation_count=12),
    )
    return define_study(family)


def run_command(run_directory, *arguments, study_type=None):
    """Run the command line of `study_type` in this process."""
    app = create_study_app("tiny", "A tiny study.", study_type or create_study())
    run_app(app, ["--out", str(run_directory), *map(str, arguments)])


def get_record_times(run_directory):
    """Return the modification time of each record, by path."""
    return {path: path.stat().st_mtime_ns for path in Path(run_directory).glob("*/records/*.json")}


def read_run_results(run_directory):
    """Return the reproducible fields of each record in `run_directory`, by the run's name."""
    return {
        record.settings.name: (record.errors, record.loss_history, record.weights_sha256)
        for record in LadderResults.read(run_directory).records
    }


def run_expecting_error(run_directory, *arguments):
    """Return the one-line error of a command, after checking that it changed no record."""
    record_times = get_record_times(run_directory)
    with pytest.raises(SystemExit) as exit_info:
        run_command(run_directory, *arguments)
    assert get_record_times(run_directory) == record_times
    message = exit_info.value.code
    assert message.startswith("error: ")
    assert "\n" not in message
    return message
