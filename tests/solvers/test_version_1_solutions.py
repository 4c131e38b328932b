"""Solutions saved in format version 1 open with the values that they had when they were saved."""

import json
from pathlib import Path

import pytest

import ermakov as ek
from tests.solvers.saved_solutions import assert_matches_expected

DIRECTORY = Path(__file__).parents[1] / "data/v1/solutions"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
# Version 1 counted the potential of a drift from x = 0, and gave a network's error as the work of a
# static drift. tests/solutions/test_work.py checks the `work` of these cases against new solves.
DRIFT_CASES = ("exact-density-function-quench", "grid-drift-function", "net-chain-density")


@pytest.mark.parametrize("name", EXPECTED)
def test_version_1_solution_keeps_its_values_and_observables(name):
    expected = EXPECTED[name]
    solution = ek.load(DIRECTORY / f"{name}.safetensors")

    # Version 1 holds no grid, so loading repeats the integration, to the same tolerance.
    is_integrated = solution.method in ("grid", "frame")
    tolerance = 1e-10 + is_integrated * min(expected["error_estimate"], 1e-5)
    values = None
    if name == "coupled-wave-thermal":
        values = solution.marginal(expected["x"], expected["columns"]["t"], [0, 1])
    skipped_columns = ["work"] if name in DRIFT_CASES else []
    assert_matches_expected(solution, expected, tolerance, values, skipped_columns)
