"""Any modification of a problem file gives a problem or an `InputError`."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ermakov as ek
from tests.fuzzing import call_or_reject, mutate_tree, splice_content, write_file
from tests.problems.fuzz_corpus import PROBLEM_TEXTS, PROBLEM_TREES, TOKENS, VALUES

REPLACEMENTS = VALUES | st.sampled_from(PROBLEM_TREES)
FRAGMENTS = st.sampled_from([*TOKENS, "12:00:00"])


@pytest.fixture(scope="module")
def problem_path(tmp_path_factory):
    """The path of a problem file, beside the tables that `PROBLEM_TEXTS` name."""
    directory = tmp_path_factory.mktemp("problem")
    (directory / "ramp.csv").write_text("t,a,b\n0,1,2\n1,2,3\n9,3,1\n")
    (directory / "start.csv").write_text("".join(f"{x},{np.exp(-x * x)}\n" for x in range(-6, 7)))
    return directory / "problem.toml"


def format_toml(value):
    if isinstance(value, dict):
        entries = (f"{key} = {format_toml(entry)}" for key, entry in value.items())
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(format_toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


@pytest.mark.parametrize("text", PROBLEM_TEXTS, ids=range(len(PROBLEM_TEXTS)))
def test_unmodified_problem_file_is_valid(problem_path, text):
    assert ek.read_problem(write_file(problem_path, text)).T > 0


@settings(max_examples=300)
@given(st.one_of(mutate_tree(tree, REPLACEMENTS) for tree in PROBLEM_TREES))
def test_mutated_entry_gives_problem_or_input_error(problem_path, tree):
    text = "\n".join(f"{key} = {format_toml(value)}" for key, value in tree.items())
    call_or_reject(ek.read_problem, write_file(problem_path, text))


@settings(max_examples=100)
@given(st.one_of(splice_content(text, FRAGMENTS) for text in PROBLEM_TEXTS))
def test_spliced_text_gives_problem_or_input_error(problem_path, text):
    call_or_reject(ek.read_problem, write_file(problem_path, text))
