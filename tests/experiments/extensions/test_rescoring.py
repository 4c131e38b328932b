"""Rescoring of the plain weights files that version 0.1.0 stored."""

import shutil
from collections import Counter

import pytest

import run_beyond
from ermakov.experiments.extensions import rescoring
from ermakov.experiments.extensions.records import get_extension_store
from ermakov.experiments.sweep.study import RESCORE_TOLERANCE
from tests.support import ROOT


@pytest.fixture(scope="module")
def archived_runs():
    return list(run_beyond.read_stored_runs(ROOT / "results"))


@pytest.fixture
def superposition_runs(archived_runs):
    """The default run and two ablations of a problem whose frame width depends on rounding."""
    labels = (
        "precision_quantum_superposition_default_seed0",
        "parts_quantum_superposition_no-head_seed0",
        "parts_quantum_superposition_raw-clock_seed0",
    )
    runs = {run.record.settings.label: run for run in archived_runs}
    return [runs[label] for label in labels]


def test_rescore_detects_edited_error(tmp_path):
    shutil.copytree(ROOT / "tests/data/v1/records/run/beyond", tmp_path / "beyond")
    store = get_extension_store(tmp_path)
    for record in store.read_records():
        scores = record.scores.model_copy(update={"trained": 1.01 * record.scores.trained})
        store.write_record(record.model_copy(update={"scores": scores}), store.read_weights(record))
    changes = [change for _, change in run_beyond.ExtensionStudy.rescore_records(tmp_path)]
    assert [change > RESCORE_TOLERANCE for change in changes] == [True] * 6


def test_recovered_frame_reproduces_errors_of_every_variant(superposition_runs):
    for run in rescoring.complete_states(superposition_runs):
        assert rescoring.measure_change(run) < RESCORE_TOLERANCE / 100


def test_wavefunction_without_default_run_is_skipped(superposition_runs):
    (reason,) = rescoring.complete_states(superposition_runs[1:2])
    assert "no default run" in reason


def test_archive_skips_only_runs_with_incomplete_weights(archived_runs):
    reasons = Counter(run for run in rescoring.complete_states(archived_runs) if type(run) is str)
    assert sorted(reasons.values()) == [18, 30, 39]
