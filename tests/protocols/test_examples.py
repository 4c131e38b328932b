"""The scripts in examples/ reproduce known values and save their figures."""

import runpy

import numpy as np
import pytest

from tests.support import ROOT

# For each script, the expected value and the absolute tolerance of its global variables.
EXPECTED_VALUES = {
    "frictionless_cooling": {"quanta": (0, 5e-11), "shortest_duration": (0.0248993, 5e-8)},
    "sudden_quench": {"quanta": (24.5025, 1e-9), "ground_population": (0.19801980, 5e-9)},
    "optimal_dragging": {"optimal_work": (25 / 3, 1e-10), "ramp_work": (9.196986, 5e-7)},
    "swift_equilibration": {"variance_ratio": (1, 1e-12)},
    "paul_trap": {"critical_q": (0.908046334, 5e-10), "beta": (0.21605913, 5e-9)},
    "ion_transport": {"quanta": ([0, 116.637, 0.0060653], [1e-9, 5e-4, 5e-8])},
}


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    """Return a function that runs a script in a temporary directory and returns its globals."""
    monkeypatch.chdir(tmp_path)

    def run_script(name):
        variables = runpy.run_path(ROOT / f"examples/{name}.py")
        assert (tmp_path / f"{name}.png").stat().st_size > 10_000
        return variables

    return run_script


@pytest.mark.parametrize("name", EXPECTED_VALUES)
def test_example_reproduces_known_values(name, run_example):
    variables = run_example(name)
    for variable_name, (expected, tolerance) in EXPECTED_VALUES[name].items():
        actual = variables[variable_name]
        assert (abs(np.subtract(actual, expected)) < tolerance).all(), actual


def test_erasure_work_approaches_landauer_bound(run_example):
    variables = run_example("bit_erasure")
    fast, medium, slow = variables["work_by_duration"].values()
    assert 0.9 * np.log(2) < variables["landauer_bound"] < slow
    assert slow < min(medium, 2 * np.log(2)) < fast
