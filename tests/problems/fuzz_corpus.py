"""Valid problem files, and the tokens and values with which the fuzz tests corrupt them."""

import tomllib

import numpy as np
from hypothesis import strategies as st

from tests.fuzzing import iterate_entries

NUMBERS = ["0", "1", "2", "0.5", "-1", "1e308", "1e-320", "1e999", "9" * 400, "i", "pi", "True"]
OPERATORS = [*"+-*/^%<>", "<=", " and ", " or ", " if t else "]
TOKENS = [*NUMBERS[:7], *OPERATORS, *"tx(),.[]'\"\\:=_ \n\0²−é", "sin(", "floor(", "erf(", "lambda"]

PROBLEM_TEXTS = [
    """equation = "schrodinger"
    omega2 = { breaks = [1, "1 + dark"], pieces = ["w^2", 0, { times = [0, 9], values = [1, 2] }] }
    center = { table = "ramp.csv", column = "a", rule = "pchip", convert = "value", time_unit = 1 }
    initial = { kind = "eigenstate", n = 2, omega2 = 4 }
    mass = 1
    T = 2
    let = { w = 2, dark = 0.3 }""",
    """equation = "fokker-planck"
    D = 1
    gamma = { table = "ramp.csv", column = "b" }
    drift = "-x^3"
    initial = { table = "start.csv" }
    T = 1""",
    """equation = "porous-medium"
    exponent = 2
    D = "1 + t"
    initial = { x = [-3, -2, -1, 0, 1, 2, 3], values = [0, 1, 2, 3, 2, 1, 0] }
    T = 1""",
    """equation = "schrodinger"
    omega2 = [[2, "t"], ["t", { times = [0, 1], values = [3, 4] }]]
    center = [0, "t"]
    initial = { kind = "gaussian", mean = [0, 1], covariance = [[1, 0], [0, 1]], momentum = [0, 1] }
    T = 1""",
    """equation = "fokker-planck"
    D = [[1, 0], [0, 2]]
    gamma = { times = [0, 1], values = [[[1, 0], [0, 1]], [[2, 0], [0, 1]]] }
    initial = { kind = "equilibrium", gamma = 2 }
    T = 1""",
]
PROBLEM_TREES = list(map(tomllib.loads, PROBLEM_TEXTS))
KEYS = sorted(
    {key for tree in PROBLEM_TREES for _, key in iterate_entries(tree) if isinstance(key, str)}
)
KEYS += ["sheet", "edges", "ends", "matrices", "factors", "trap", "series", "samples", "self"]
SCALARS = [0, 1, -1, 2.5, 1e308, 1e-320, 10**400, np.inf, np.nan, True]
SCALARS += ["", "t", "x", "i", "1/0", "ramp.csv", ".", "\0", "a" * 999, "gaussian"]


def nest_values(values):
    return st.lists(values, max_size=3) | st.dictionaries(st.sampled_from(KEYS), values, max_size=3)


VALUES = st.sampled_from(SCALARS) | st.recursive(
    st.sampled_from(SCALARS), nest_values, max_leaves=4
)
