"""Solutions saved in format version 2 keep their values, and new files keep the same keys."""

import json

import pytest

import ermakov as ek
from ermakov.solutions.solution import Solution
from tests.solvers.saved_solutions import (
    CASES,
    DIRECTORY,
    assert_matches_expected,
    read_header,
    solve_case,
)

EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())


def list_key_paths(value, prefix=""):
    """Return the distinct paths of the keys in order, whatever the lengths of the lists."""
    paths = []
    if isinstance(value, dict):
        for key, entry in value.items():
            paths += [f"{prefix}/{key}", *list_key_paths(entry, f"{prefix}/{key}")]
    elif isinstance(value, list):
        for entry in value:
            paths += list_key_paths(entry, f"{prefix}[]")
    return list(dict.fromkeys(paths))


def collect_solver_keys(solution_type):
    keys = {solution_type.solver} if hasattr(solution_type, "solver") else set()
    return keys.union(*map(collect_solver_keys, solution_type.__subclasses__()))


@pytest.mark.parametrize("name", CASES)
def test_version_2_solution_keeps_its_values_and_observables(name):
    assert_matches_expected(ek.load(DIRECTORY / f"{name}.safetensors"), EXPECTED[name], 1e-9)


@pytest.mark.parametrize("name", CASES)
def test_new_solve_saves_the_same_keys_and_tensor_names(name, tmp_path):
    path = tmp_path / "solution.safetensors"
    solve_case(name).save(path)
    header, tensor_names = read_header(path)
    expected_header, expected_tensor_names = read_header(DIRECTORY / f"{name}.safetensors")
    assert header["solver"] == expected_header["solver"]
    assert list_key_paths(header) == list_key_paths(expected_header)
    assert tensor_names == expected_tensor_names


@pytest.mark.parametrize("name", CASES)
def test_loaded_solution_saves_the_same_state_and_network(name, tmp_path):
    fixture_path = DIRECTORY / f"{name}.safetensors"
    path = tmp_path / "solution.safetensors"
    ek.load(fixture_path).save(path)
    header, _ = read_header(path)
    expected_header, _ = read_header(fixture_path)
    for key in ("state", "net"):  # these include the checksum of each tensor
        assert header.get(key) == expected_header.get(key)


def test_every_solver_key_has_a_fixture():
    paths = list(DIRECTORY.glob("*.safetensors"))
    for path in paths:
        ek.load(path)  # imports the solvers that are loaded lazily
    assert {read_header(path)[0]["solver"] for path in paths} == collect_solver_keys(Solution)
