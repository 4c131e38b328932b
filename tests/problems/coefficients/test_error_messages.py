"""Errors about coefficients and fields name the argument and the value that was received."""

import numpy as np
import pytest

import ermakov as ek
from ermakov.core.errors import InputError
from ermakov.problems.coefficients.formula import MAX_CHARACTER_COUNT
from ermakov.problems.coefficients.inputs import parse_float


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gamma": "2t"}, r"gamma: the formula '2t' is not valid; write it in the form '2\*sin"),
        ({"gamma": "ramp.csv"}, r"gamma: the formula 'ramp\.csv' is a file name.*Table\.read"),
        ({"gamma": "t # s"}, "gamma: the formula 't # s' may not contain '#'; remove"),
        ({"gamma": "t == 1"}, "gamma: the formula 't == 1' may not contain 't == 1'; use"),
        ({"gamma": "max(t)"}, r"gamma: the formula 'max\(t\)' must pass max 2 arguments; got 1"),
        ({"gamma": "erf(i*t)"}, r"gamma: the formula 'erf\(i\*t\)' needs a real operand"),
        ({"gamma": "t" * (MAX_CHARACTER_COUNT + 1)}, r"'t{80}\.\.\.' exceeds 10,000 characters"),
        ({"gamma": "log(t)"}, "gamma: it is not finite at t = 0; got -inf"),
        ({"gamma": "1 + i"}, r"gamma: it is not real at t = 0; got 1\+1j"),
        ({"gamma": lambda t: None}, "gamma: the function must return one number.*dtype object"),
        ({"center": [1, 2]}, "center: give a number.*got an object of type list"),
        ({"drift": lambda x: x}, r"drift: a function must take .*\(x, t\); got \(x\)"),
        ({"D": -2}, "D: it must not be negative; got -2 at t = 0"),
        ({"D": [[1, 2], [2, 1]]}, "D: it must not be negative.*eigenvalue -1 at t = 0"),
        ({"D": [[1, 0], [0, "2t"]]}, r"D: entry \[1, 1\]: the formula '2t'"),
        ({"D": lambda t: np.full((2, 2), np.inf)}, "D: it is not finite and real.*got inf"),
        ({"D": ek.Table([0, 0.5], [1, 1])}, r"D: the table covers .*, not t = 1; add rows"),
    ],
)
def test_invalid_coefficient_is_reported_with_its_value(arguments, message):
    defaults = {"D": 1, "initial": ek.Gaussian(0, 1), "T": 1}
    with pytest.raises(InputError, match=message):
        ek.FokkerPlanck(**defaults | arguments)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("2*t", r"T must be a finite real number; got '2\*t', a function of t"),
        ("i", "T must be a finite real number; got 1j"),
        (True, "T must be a finite real number; got True"),
        (np.nan, "T must be a finite real number; got nan"),
        ("1,5", "T: the formula '1,5' may not contain .*decimal point"),
        ("-1/2", r"T must be positive; got -0\.5"),
    ],
)
def test_parse_float_reports_invalid_value(value, message):
    with pytest.raises(InputError, match=message):
        parse_float("T", value, positive=True)


@pytest.mark.parametrize(
    ("coefficient_type", "arguments", "message"),
    [
        (ek.Table, ([0, 1, 2], [1, 2]), r"same length.*got shapes \(3,\) and \(2,\)"),
        (ek.Table, ([0, 2, 1], [1, 2, 3]), "times must be distinct and in order; 1 follows 2"),
        (ek.Piecewise, ([2, 1], [0, 1, 2]), r"ascending times; got \[2\., 1\.\]"),
        (ek.Piecewise, ([1], [0, 1, 2]), "one more entry than breaks.*got lengths 3 and 1"),
    ],
)
def test_constructor_reports_inconsistent_arguments(coefficient_type, arguments, message):
    with pytest.raises(InputError, match=message):
        coefficient_type(*arguments)
