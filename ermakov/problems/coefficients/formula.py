"""The parser of formulas in x or t.

Python's `ast` module parses the text, and the supported nodes are compiled to nested closures of
NumPy calls, so the text is never executed as Python. The compiler folds constants and tracks which
subexpressions are linear in the variable. From this it derives where the formula may have a narrow
feature; see `ermakov.problems.coefficients.breakpoints`.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple, override

import numpy as np
lazy from scipy.special import erf

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.core.validation import require_known
from ermakov.problems.coefficients.breakpoints import EventFunction
from ermakov.problems.coefficients.capture import ImmutableValue

type UfuncLike = Callable[..., Any]  # like a ufunc, it takes and returns numbers or arrays
type LinearForm = tuple[complex, complex]  # slope and intercept

MAX_CHARACTER_COUNT = 10_000  # bounds the parser's time and memory; the manual states this limit
MAX_DEPTH = 250  # stays within Python's recursion limit; a sum of n terms has depth n
# Bounds the evaluation time: a < b < c evaluates b twice, so nested chains grow exponentially.
MAX_OPERATION_COUNT = 10_000
MAX_QUOTED_LENGTH = 80  # characters of a formula that an error message repeats
TABLE_FILENAME_PATTERN = re.compile(r".*\.(csv|tsv|xls[xmb]?|ods)", re.IGNORECASE)


def _select_branch(condition: Array, if_true: Array, if_false: Array) -> Array:
    """Return `np.where` of the arguments, but NaN where `condition` is NaN."""
    return np.where(np.isnan(condition), np.nan, np.where(condition, if_true, if_false))


def _compute_erf(x: Array) -> Array:
    """Call SciPy's erf, which is imported only if a formula uses it."""
    return erf(np.asarray(x).astype(float, casting="safe"))  # a complex operand is an error


CONSTANTS = {"pi": np.pi, "π": np.pi, "e": np.e, "i": 1j, "I": 1j}
_UFUNC_NAMES = (
    "sin cos tan sinh cosh tanh exp log log10 sqrt abs sign floor ceil asin acos atan asinh atanh"
)
FUNCTIONS: dict[str, tuple[UfuncLike, int]] = {  # each with its number of arguments
    **{name: (getattr(np, name), 1) for name in _UFUNC_NAMES.split()},
    "sech": (lambda x: 1 / np.cosh(x), 1),
    "erf": (_compute_erf, 1),
    "heaviside": (lambda x: np.heaviside(x, 1.0), 1),
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "where": (_select_branch, 3),
}
OPERATORS: dict[type, UfuncLike] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.Mod: operator.mod,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    # Truth values are the floats 0 and 1. A comparison with NaN gives NaN.
    ast.Lt: lambda a, b: np.heaviside(b - a, 0.0),
    ast.LtE: lambda a, b: np.heaviside(b - a, 1.0),
    ast.Gt: lambda a, b: np.heaviside(a - b, 0.0),
    ast.GtE: lambda a, b: np.heaviside(a - b, 1.0),
    ast.And: lambda a, b: 1.0 * np.logical_and(a, b),
    ast.Or: lambda a, b: 1.0 * np.logical_or(a, b),
}
_ONE = np.float64(1)
_LINEAR_OPERATIONS = (operator.add, operator.sub, operator.pos, operator.neg)
_SMOOTH_OPERATIONS = {*_LINEAR_OPERATIONS, operator.mul, np.sin, np.cos}
_SMOOTH_EXPONENTS = set(range(9))  # a higher power of a sine is a train of pulses
_COMPARISONS = [OPERATORS[node_type] for node_type in (ast.Lt, ast.LtE, ast.Gt, ast.GtE)]


class _Expression(NamedTuple):
    """A compiled subexpression, with the properties that the compiler tracks."""

    evaluate: UfuncLike
    linear_form: LinearForm | None  # None unless it is linear in the variable
    is_smooth: bool = True
    constant: complex | None = None  # None unless it is independent of the variable
    operation_count: int = 0


class Formula(ImmutableValue):
    """A function of one variable that is parsed from text.

    Parameters
    ----------
    text : str
        An expression of numbers, `CONSTANTS`, `FUNCTIONS`, ``+ - * / ^ %``, inequalities, ``and``,
        ``or`` and ``a if condition else b``.
    variable : str
        The name of the argument.
    fixed : mapping of str to float, optional
        Further names that the text may use, with their values.

    Attributes
    ----------
    constant : float, complex or None
        The value, if the formula does not depend on `variable`.
    breakpoints : set of float
        The zeros of its linear subexpressions, where steps and peaks may be.
    events : list of EventFunction
        The subexpressions from which `locate_breakpoints` finds the other breakpoints.
    is_smooth : bool
        Whether it consists only of sums, products, low powers, sines and cosines, and so cannot
        contain a narrow pulse.

    Raises
    ------
    InputError
        If `text` is not a formula, uses an unknown name or exceeds a size limit.

    Examples
    --------
    >>> formula = Formula("t^2 * (t > 1)", "t")
    >>> formula(np.array([0.5, 3.0]))
    array([0., 9.])
    >>> sorted(formula.breakpoints)
    [0.0, 1.0]
    """

    def __init__(self, text: str, variable: str, fixed: Mapping[str, float] | None = None) -> None:
        self.text = text
        self.variable = variable
        self.breakpoints: set[float] = set()
        self.events: list[EventFunction] = []
        self._constants = CONSTANTS | dict(fixed or {})
        if len(text) > MAX_CHARACTER_COUNT:
            raise self._create_error(f"exceeds {MAX_CHARACTER_COUNT:,} characters; shorten it")
        if TABLE_FILENAME_PATTERN.fullmatch(text):
            raise self._create_error('is a file name; use { table = "FILE" } or Table.read')
        if "#" in text:  # Python's parser would silently drop the rest as a comment
            raise self._create_error("may not contain '#'; remove the comment")
        source = " ".join(text.replace("^", "**").replace("−", "-").split())
        try:
            with np.errstate(all="ignore"):
                root = self._compile_node(ast.parse(source, mode="eval").body, depth=0)
        except SyntaxError, TypeError, OverflowError, RecursionError, MemoryError:
            example = f"2*sin(pi*{variable})^2"
            raise self._create_error(f"is not valid; write it in the form {example!r}") from None
        self._evaluate = root.evaluate
        self.is_smooth = root.is_smooth
        self.constant = root.constant

    def __call__(self, points: Array) -> Array:
        """Return values with the shape of `points`, which may be complex or not finite."""
        if self.constant is None:
            return self._evaluate_quietly(points)
        return np.full(np.shape(points), self.constant)

    def __repr__(self) -> str:
        return repr(self.text)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Formula, (self.text, self.variable, self._constants)

    @np.errstate(all="ignore")
    def _evaluate_quietly(self, points: Array | Sequence[Array]) -> Array:
        """Evaluate without floating-point warnings; the caller validates the values."""
        try:
            return self._evaluate(points)
        except TypeError:
            raise self._create_error("needs a real operand where it has i; remove the i") from None

    def _create_error(self, reason: str) -> InputError:
        """Return an error that quotes the formula and continues with `reason`."""
        ellipsis = "..." if len(self.text) > MAX_QUOTED_LENGTH else ""
        return InputError(f"the formula {self.text[:MAX_QUOTED_LENGTH] + ellipsis!r} {reason}")

    def _compile_name(self, name: str) -> _Expression:
        if name == self.variable:
            self.breakpoints.add(0.0)
            return _Expression(lambda points: points, (1.0, 0.0))
        if name not in self._constants:
            require_known("name", name, [self.variable, *self._constants])
        return _create_constant(_ONE * self._constants[name])

    def _compile_node(self, node: ast.expr, depth: int) -> _Expression:
        if depth > MAX_DEPTH:
            raise self._create_error(f"nests or chains over {MAX_DEPTH} operations; simplify it")

        def compile_operands(*nodes: ast.expr, chain_length: int = 1) -> list[_Expression]:
            return [self._compile_node(child, depth + chain_length) for child in nodes]

        combine = self._apply_operation
        match node:
            case ast.BinOp() if type(node.op) in OPERATORS:
                return combine(OPERATORS[type(node.op)], *compile_operands(node.left, node.right))
            case ast.Constant() if isinstance(node.value, int | float | complex):
                # As a float, so that 9^9^9^9 overflows instead of building a huge integer.
                return _create_constant(_ONE * node.value)
            case ast.Name():
                return self._compile_name(node.id)
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return combine(OPERATORS[type(op)], *compile_operands(operand))
            case ast.BoolOp(op, values):
                operands = compile_operands(*values, chain_length=len(values) - 1)
                return reduce(partial(combine, OPERATORS[type(op)]), operands)
            case ast.Compare(left, ops, others) if all(type(op) in OPERATORS for op in ops):
                operands = compile_operands(left, *others, chain_length=len(ops))
                comparisons = zip(ops, pairwise(operands), strict=True)
                conditions = [combine(OPERATORS[type(op)], *pair) for op, pair in comparisons]
                return reduce(partial(combine, operator.mul), conditions)
            case ast.IfExp(condition, if_true, if_false):
                return combine(_select_branch, *compile_operands(condition, if_true, if_false))
            case ast.Call(ast.Name(name), arguments, []):
                require_known("function", name, FUNCTIONS)
                operation, count = FUNCTIONS[name]
                if len(arguments) != count:
                    expected = f"{count} argument{'s' if count > 1 else ''}"
                    raise self._create_error(f"must pass {name} {expected}; got {len(arguments)}")
                return combine(operation, *compile_operands(*arguments))
        raise self._create_error(
            f"may not contain {ast.unparse(node)[:MAX_QUOTED_LENGTH]!r}; use numbers with a "
            "decimal point, + - * / ^ %, < <= > >=, and, or, if-else and functions such as sin"
        )

    def _apply_operation(self, operation: UfuncLike, *operands: _Expression) -> _Expression:
        """Compile ``operation(*operands)``, and record its breakpoint or its event functions."""
        constants = [operand.constant for operand in operands if operand.constant is not None]
        if len(constants) == len(operands):
            return _create_constant(operation(*constants))
        if linear_form := _combine_linear_forms(operation, operands):
            slope, intercept = linear_form
            if slope == 0:
                return _create_constant(intercept)
            if math.isfinite(root := (-intercept / slope).real):
                self.breakpoints.add(float(root))
        count = 1 + sum([operand.operation_count for operand in operands])
        if count > MAX_OPERATION_COUNT:
            raise self._create_error(f"takes over {MAX_OPERATION_COUNT:,} operations; simplify it")
        is_smooth = (
            operation in _SMOOTH_OPERATIONS
            or (operation is operator.truediv and operands[1].constant is not None)
            or (operation is operator.pow and operands[1].constant in _SMOOTH_EXPONENTS)
        )
        if not is_smooth:
            self._record_events(operation, operands)
        is_smooth = is_smooth and all(operand.is_smooth for operand in operands)
        evaluate = _create_closure(operation, operands)
        return _Expression(evaluate, linear_form, is_smooth, operation_count=count)

    def _record_events(self, operation: UfuncLike, operands: Sequence[_Expression]) -> None:
        """Record the subexpressions that determine where a non-smooth `operation` acts."""
        if operation in (*_COMPARISONS, np.minimum, np.maximum):
            operands = [self._apply_operation(operator.sub, *operands)]
        elif operation is operator.mod:
            operands = [self._apply_operation(operator.truediv, *operands)]
        elif operation is operator.truediv:
            operands = operands[1:]  # the denominator
        elif operation is _select_branch:
            operands = operands[:1]  # the condition
        at_integers = operation in (operator.mod, np.floor, np.ceil)
        for operand in operands:
            # The zero of a linear operand is already among the breakpoints.
            if operand.constant is None and (at_integers or not operand.linear_form):
                self.events.append(EventFunction(operand.evaluate, at_integers))


class MultivariateFormula(Formula):
    """A formula in several variables, whose `breakpoints` and `events` are not meaningful.

    Parameters
    ----------
    text : str
        As for `Formula`.
    indices : mapping of str to int
        For each variable, the index of its values in the sequence that a call receives.
    """

    def __init__(self, text: str, indices: Mapping[str, int]) -> None:
        self._indices = indices
        # The other variables are listed as constants so that an error message suggests them.
        super().__init__(text, "x", fixed={name: 0 for name in indices if name != "x"})

    def __call__(self, points: Array | Sequence[Array]) -> Array:
        """Return values with the broadcast shape of those of `points` that the formula uses."""
        return self._evaluate_quietly(points)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return MultivariateFormula, (self.text, self._indices)

    @override
    def _compile_name(self, name: str) -> _Expression:
        if name in self._indices:
            return _Expression(operator.itemgetter(self._indices[name]), None)
        return super()._compile_name(name)


def _create_constant(value: complex) -> _Expression:
    return _Expression(lambda _: value, (0.0, value), True, value)


def _create_closure(operation: UfuncLike, operands: Sequence[_Expression]) -> UfuncLike:
    """Return the function that evaluates `operands` and applies `operation` to them.

    The special cases save a call or two, which is most of the cost on a few hundred points.
    """
    match operands:
        case [_Expression(inner)]:
            return lambda points: operation(inner(points))
        case [_Expression(left, constant=None), _Expression(right, constant=None)]:
            return lambda points: operation(left(points), right(points))
        case [_Expression(left, constant=None), _Expression(constant=value)]:
            return lambda points: operation(left(points), value)
        case [_Expression(constant=value), _Expression(right)]:
            return lambda points: operation(value, right(points))
    return lambda points: operation(*[operand.evaluate(points) for operand in operands])


def _combine_linear_forms(
    operation: UfuncLike, operands: Sequence[_Expression]
) -> LinearForm | None:
    """Return the linear form of ``operation(*operands)``, or None if it is not linear."""
    forms = [operand.linear_form for operand in operands if operand.linear_form]
    if len(forms) < len(operands):
        return None
    slopes, intercepts = zip(*forms, strict=True)
    if operation in _LINEAR_OPERATIONS:
        return operation(*slopes), operation(*intercepts)
    if operation in (operator.mul, operator.truediv) and slopes[1] == 0:
        return operation(slopes[0], intercepts[1]), operation(*intercepts)
    if operation is operator.mul and slopes[0] == 0:
        return intercepts[0] * slopes[1], operation(*intercepts)
    return None
