"""The problems behind tests/data/v2/solutions, and the checks that all format versions share.

`python -m tests.saved_solutions` writes the fixture of each case that has none. It never replaces
a fixture, because a fixture stands for the files that users already have.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import safetensors
from numpy.testing import assert_allclose

import ermakov as ek

DIRECTORY = Path(__file__).parents[1] / "data/v2/solutions"
MATRIX = np.array([[2.0, 0.3], [0.3, 1.0]])
X = np.linspace(-9, 9, 513)
GAUSSIAN = "exp(-x^2/2)"
NET = {"method": "net", "tolerance": 0.05, "progress": False}


def _create_density(**arguments):
    return ek.FokkerPlanck(**{"D": 1, "gamma": 1, "initial": GAUSSIAN, "T": 0.2} | arguments)


def _create_wave(**arguments):
    return ek.Schrodinger(**{"omega2": 1, "initial": GAUSSIAN, "T": 0.2} | arguments)


# For each case: a function that creates the problem, and the options of `solve`.
CASES = {
    "exact-density-tables-samples": (
        lambda: _create_density(
            D=ek.Table([0, 0.1, 0.2], [1, 2, 1.5], rule="pchip"),
            gamma=ek.Table([0, 0.2], [1, 2]),
            center=ek.Table([0, 0.1, 0.2], [0, 1, 1], rule="hold"),
            initial=(X, np.exp(-(X**2) / 2)),
        ),
        {},
    ),
    "exact-density-function-equilibrium": (
        lambda: _create_density(gamma=lambda t: 1 + np.sin(t), initial=ek.Equilibrium(gamma=2)),
        {},
    ),
    "exact-density-gaussian": (lambda: _create_density(initial=ek.Gaussian(0.3, 0.5)), {}),
    "exact-wave-piecewise-eigenstate": (
        lambda: _create_wave(
            omega2=ek.Piecewise([0.1], [2, "1 + t"]), mass=2, initial=ek.Eigenstate(1, omega2=1)
        ),
        {},
    ),
    "exact-wave-initial-function": (
        lambda: _create_wave(force="t", hbar=0.5, initial=lambda x: np.exp(1j * x - x**2)),
        {},
    ),
    "harmonic-grid": (lambda: _create_density(gamma=2), {"method": "grid"}),
    "refined-grid-drift-formula": (
        lambda: _create_density(drift="-0.1*x^3"),
        {"method": "grid", "tolerance": 1e-3},
    ),
    "refined-frame-potential-function": (
        lambda: _create_wave(g=0.5, potential=lambda x, t: 0.02 * x**2 * (1 + t)),
        {"method": "frame", "tolerance": 1e-3},
    ),
    "porous-cells": (
        lambda: ek.PorousMedium(D=1, initial=GAUSSIAN, T=0.2),
        {"tolerance": 0.05},
    ),
    "coupled-density-equilibrium": (
        lambda: _create_density(gamma=MATRIX, initial=ek.Equilibrium(gamma=2 * MATRIX)),
        {},
    ),
    "coupled-wave-entries-gaussian": (
        lambda: _create_wave(
            omega2=[["2 + t", 0.3], [0.3, 1]],
            center=[0, "t"],
            initial=ek.Gaussian([0.2, 0], np.eye(2), [0, 0.5]),
        ),
        {},
    ),
    "coupled-wave-function-eigenstate": (
        lambda: _create_wave(omega2=lambda t: MATRIX * (1 + t), initial=ek.Eigenstate([1, 0])),
        {},
    ),
    "coupled-wave-table-formula": (
        lambda: _create_wave(
            omega2=ek.Table([0, 0.2], [MATRIX, 2 * MATRIX]), initial="(1 + x)*exp(-(x^2 + y^2)/2)"
        ),
        {},
    ),
    "coupled-grid": (
        lambda: _create_wave(omega2=MATRIX, initial=ek.Eigenstate(0), T=0.05),
        {"method": "grid", "tolerance": 1e-3},
    ),
    "net-density": (lambda: _create_density(gamma=2), NET),
    "net-wave": (lambda: _create_wave(omega2=2), NET),
    "net-chain-density": (lambda: _create_density(drift="-0.1*x^3"), NET),
    "net-chain-wave": (lambda: _create_wave(g=0.5), NET),
    "coupled-net": (lambda: _create_wave(omega2=MATRIX, initial=ek.Eigenstate(0)), NET),
}


def solve_case(name):
    make_problem, options = CASES[name]
    with warnings.catch_warnings(action="error", category=ek.AccuracyWarning):
        return ek.solve(make_problem(), **options)


def read_header(path):
    """Return the JSON header of a saved solution, and the names of its tensors."""
    with safetensors.safe_open(path, "np") as file:
        return json.loads(file.metadata()["ermakov.solution"]), set(file.keys())


def assert_matches_expected(solution, expected, tolerance, values=None, skipped_columns=()):
    """Compare a loaded solution with its entry in expected.json, to the absolute `tolerance`."""
    assert solution.method == expected["method"]
    assert solution.error_estimate == expected["error_estimate"]
    t = expected["columns"]["t"]
    if values is None:
        values = solution(expected["x"], t)
    assert_allclose(values, expected["real"] + 1j * np.array(expected["imag"]), 0, tolerance)
    columns = solution.columns(t)
    assert list(columns) == list(expected["columns"])
    for key in columns.keys() - set(skipped_columns):
        assert_allclose(columns[key], expected["columns"][key], 0, 10 * tolerance, err_msg=key)


def write_missing_fixtures():
    path = DIRECTORY / "expected.json"
    expected = json.loads(path.read_text()) if path.exists() else {}
    for name in CASES:
        if name in expected:
            continue
        solution = solve_case(name)
        solution.save(DIRECTORY / f"{name}.safetensors")
        t = solution.problem.T * np.array([0, 0.4, 1])
        x = np.linspace(-1.5, 1.5, 5)
        if solution.problem.is_matrix_form:
            x = np.column_stack([x, 0.3 - x / 2])
        values = solution(x, t)
        expected[name] = {
            "method": solution.method,
            "error_estimate": solution.error_estimate,
            "x": x.tolist(),
            "real": values.real.tolist(),
            "imag": values.imag.tolist(),
            "columns": {key: column.tolist() for key, column in solution.columns(t).items()},
        }
        lines = (f"{json.dumps(key)}: {json.dumps(entry)}" for key, entry in expected.items())
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write_missing_fixtures()
