"""The workloads of `benchmarks.feature_timings` have valid inputs and run."""

import importlib.util

import numpy as np
import pytest

import ermakov as ek
from benchmarks import feature_timings, workloads
from benchmarks.reports.feature_timings import FeatureTimings, ResourceUsage
from ermakov.cli.main import app
from ermakov.experiments.sweep.store import read_document
from tests.support import ROOT

WORKLOADS = {workload.feature: workload for workload in workloads.WORKLOADS}


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_features_match_archived_result():
    archive = read_document(ROOT / "results/everything.json", FeatureTimings)
    expected = list(dict.fromkeys(timing.feature for timing in archive.timings))
    assert [*WORKLOADS, *feature_timings.FIXED_SIZE_SCRIPTS] == expected
    for script, *_ in feature_timings.FIXED_SIZE_SCRIPTS.values():
        assert (ROOT / script).exists()


@pytest.mark.parametrize("feature", [name for name in WORKLOADS if name != "weighted POD"])
def test_command_of_workload_is_valid(feature):
    workload = WORKLOADS[feature]
    _, module, *arguments = workload.prepare(workload.size)
    assert importlib.util.find_spec(module)
    if module == "ermakov":
        app.parse_args(arguments, exit_on_error=False)
    if arguments[0] == "solve":
        assert ek.read_problem(arguments[1]).T > 0


@pytest.mark.parametrize("feature", ["solve, ψ", "solve, u", "solve, ψ in the plane"])
def test_solve_workload_is_accurate(feature):
    WORKLOADS[feature].prepare(1)
    values, _, error_estimate = WORKLOADS[feature].call(1)
    assert values.shape == (101, 201)
    assert error_estimate < 1e-8


@pytest.mark.parametrize(("feature", "size"), [("invert", 200), ("identify", 40)])
def test_estimator_workload_returns_ordered_band(feature, size):
    WORKLOADS[feature].prepare(size)
    lower, upper = WORKLOADS[feature].call(size)
    assert len(lower) == size
    assert np.all(lower < upper)


def test_workload_is_measured_at_both_sizes_through_each_interface(monkeypatch):
    def echo_size(arguments, prints_seconds=False):
        return ResourceUsage(seconds=1, megabytes=int(arguments[-1]))

    monkeypatch.setattr(feature_timings, "measure_process", echo_size)
    timings = feature_timings.time_workload(WORKLOADS["design"])
    actual = {timing.interface: [cost.megabytes for cost in timing.costs] for timing in timings}
    assert actual == {"import": [1001, 10_010], "command": [1001, 10_010]}


def test_python_call_is_measured_in_subprocess():
    arguments = ["-m", "benchmarks.workloads", "weighted POD", "30"]
    assert feature_timings.measure_process(arguments, prints_seconds=True).megabytes > 1


def test_failed_process_raises_with_its_output():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        feature_timings.measure_process(["-c", "1/0"])
