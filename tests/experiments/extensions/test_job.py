"""The records and weights files that new runs of run_beyond.py store."""

import pytest

import run_beyond
from ermakov.experiments.sweep.options import RunOptions
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.study import RESCORE_TOLERANCE

PROVENANCE = Provenance(commit=None, versions={}, hardware={})


def create_quick_job(run_directory, experiment, variant):
    """Save the protocol of `experiment`, and return its first job with `variant`."""
    options = RunOptions(out=run_directory, quick=True, experiments=[experiment])
    study = run_beyond.ExtensionStudy(options)
    study.save_protocol()
    return next(job for job in study.list_jobs() if job.settings.variant == variant)


@pytest.mark.parametrize(
    ("experiment", "variant", "expected_stop_reason"),
    [
        ("unseen", "default", "precise"),
        ("precision", "default", "precise"),
        ("horizon", "raw-input", "budget spent"),
        ("parts", "last-layer-only", "budget spent"),
        ("chains", "default", "precise"),
        ("coupled", "per-axis", "reached T"),
    ],
)
def test_new_run_stores_stop_reason_and_can_be_rescored(
    experiment, variant, expected_stop_reason, tmp_path
):
    job = create_quick_job(tmp_path, experiment, variant)
    record, weights = job.run(PROVENANCE)
    assert record.stop_reason == expected_stop_reason
    job.get_store(tmp_path).write_record(record, weights)
    ((_, change),) = run_beyond.ExtensionStudy.rescore_records(tmp_path)
    assert change <= RESCORE_TOLERANCE


def test_repeated_run_stores_identical_weights_file(tmp_path):
    job = create_quick_job(tmp_path, "precision", "default")
    assert job.run(PROVENANCE)[1] == job.run(PROVENANCE)[1]
