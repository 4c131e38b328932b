"""Any text as a formula gives a result or an `InputError`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ermakov as ek
from ermakov.problems.coefficients.formula import FUNCTIONS, Formula
from tests.fuzzing import call_or_reject
from tests.problems.fuzz_corpus import NUMBERS, OPERATORS, TOKENS

INITIAL_STATE = ek.Gaussian(0, 1)


def combine_formulas(operands):
    """Return a strategy that applies one operator or function to `operands`."""

    def generate_calls(name):
        argument_count = FUNCTIONS[name][1]
        arguments = st.tuples(*[operands] * argument_count)
        return arguments.map(lambda texts: f"{name}({', '.join(texts)})")

    operations = st.builds("({}{}{})".format, operands, st.sampled_from(OPERATORS), operands)
    # `map` keeps Hypothesis from flattening the choice, so that half the results are operations.
    return operations | st.one_of(*map(generate_calls, FUNCTIONS)).map(str)


def generate_formulas(*variables):
    """Return a strategy for syntactically valid formulas in `variables`."""
    leaves = st.sampled_from(variables) | st.sampled_from(NUMBERS)
    return st.recursive(leaves, combine_formulas, max_leaves=5)


@settings(max_examples=200)
@given(generate_formulas("t") | st.lists(st.sampled_from(TOKENS)).map("".join) | st.text())
def test_any_text_gives_values_or_input_error(text):
    values = call_or_reject(lambda: Formula(text, "t")(np.linspace(-1, 1, 3)))
    assert values is None or values.shape == (3,)


@pytest.mark.parametrize("depth", [30, 1500])
@pytest.mark.parametrize(
    ("prefix", "suffix"),
    [("(", ")"), ("-", ""), ("9^", ""), ("t<", ""), ("t or ", ""), ("max(t,", ")"), ("0<(", ")<1")],
)
def test_deeply_nested_formula_gives_problem_or_input_error(prefix, suffix, depth):
    center = prefix * depth + "t" + suffix * depth
    call_or_reject(ek.FokkerPlanck, D=1, center=center, initial=INITIAL_STATE, T=1)


FORMULA_ARGUMENTS = st.one_of(
    st.tuples(st.sampled_from(["D", "gamma", "center", "T"]), generate_formulas("t")),
    st.tuples(st.just("initial"), generate_formulas("x")),
    st.tuples(st.just("drift"), generate_formulas("x", "t")),
)


@settings(max_examples=100)
@given(FORMULA_ARGUMENTS)
def test_any_formula_as_argument_gives_problem_or_input_error(argument):
    name, formula = argument
    arguments = {"D": 1, "initial": INITIAL_STATE, "T": 1, name: formula}
    call_or_reject(ek.FokkerPlanck, **arguments)
