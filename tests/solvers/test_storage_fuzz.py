"""A corrupt solution file gives a usable solution or an `InputError`."""

import json
from functools import cache

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import ermakov as ek
from ermakov.solutions.file_format import METADATA_KEY
from tests.fuzzing import call_or_reject, mutate_tree, splice_content, write_file
from tests.problems.fuzz_corpus import VALUES
from tests.support import ROOT

INITIAL_STATE = ek.Gaussian(0, 1)
HEADER_LENGTH_BYTES = 8  # a safetensors file starts with the length of its JSON header
SOLUTION_FACTORIES = {
    "version_1": lambda: ek.load(ROOT / "tests/data/solution-v1.safetensors"),
    "fitted_field": lambda: ek.solve(
        ek.FokkerPlanck(D=1, drift=lambda x, t: -np.tanh(x), initial=INITIAL_STATE, T=0.01),
        tolerance=0.01,
    ),
    "coupled": lambda: ek.solve(
        ek.FokkerPlanck(D=np.eye(2), initial=lambda x: np.exp(-(x**2).sum(-1)), T=1)
    ),
    "harmonic_network": lambda: ek.solve(
        ek.Schrodinger(omega2=2, initial=INITIAL_STATE, T=1), "net", tolerance=0.01, progress=False
    ),
    "anharmonic_network": lambda: ek.solve(
        ek.FokkerPlanck(D=1, drift="-x^3", initial=INITIAL_STATE, T=0.01),
        "net",
        tolerance=0.1,
        progress=False,
    ),
}
SOLUTION_NAMES = st.sampled_from(list(SOLUTION_FACTORIES))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("solutions")


@cache
def save_solution(directory, name):
    """Solve and save the named problem once, and return the path."""
    path = directory / f"{name}.safetensors"
    SOLUTION_FACTORIES[name]().save(path)
    return path


def evaluate_file(path):
    """Return the summary of the saved solution, and its value at the origin at time T."""
    solution = ek.load(path)
    origin = np.zeros(solution.problem.dimension if solution.problem.is_matrix_form else ())
    return str(solution), solution(origin, solution.problem.T).tolist()


@settings(max_examples=60)
@given(SOLUTION_NAMES, st.data())
def test_corrupt_header_gives_same_solution_or_input_error(directory, name, data):
    path = save_solution(directory, name)
    content = path.read_bytes()
    # Only the header is modified: the arrays are so much larger that they would get most changes.
    header_end = HEADER_LENGTH_BYTES + int.from_bytes(content[:HEADER_LENGTH_BYTES], "little")
    fragments = st.sampled_from([b"0", b"7", b"-", b"\xff", b'"'])
    header = data.draw(splice_content(content[:header_end], fragments))
    corrupt_path = write_file(directory / "corrupt", header + content[header_end:])
    result = call_or_reject(evaluate_file, corrupt_path)
    assert result is None or result == evaluate_file(path)


@settings(max_examples=60)
@given(SOLUTION_NAMES, st.data())
def test_mutated_header_without_checksum_gives_solution_or_input_error(directory, name, data):
    path = save_solution(directory, name)
    with safetensors.safe_open(path, "np") as file:
        header = json.loads(file.metadata()[METADATA_KEY])
    header.pop("sha256", None)
    metadata = {METADATA_KEY: json.dumps(data.draw(mutate_tree(header, VALUES | st.none())))}
    content = safetensors.numpy.save(safetensors.numpy.load_file(path), metadata)
    call_or_reject(evaluate_file, write_file(directory / "mutated", content))
