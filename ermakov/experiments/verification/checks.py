"""The checks of the verification scripts, and their report with one line for each.

A check compares a residual with a tolerance. Most statements also have a deliberately wrong
version, whose residual must be large: it shows that the check is able to fail.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
import sympy as sp

from ermakov.cli.command import create_app, run_app
from ermakov.core.errors import InputError

# A wrong version must exceed this, so that rounding error above the tolerance cannot reject it.
MIN_REJECTED_RESIDUAL = 1e-3


class Check(NamedTuple):
    """The result of checking one statement.

    Attributes
    ----------
    statement : str
        The claim, as the report prints it.
    residual : float
        The size of its violation. A check with a NaN or infinite residual fails.
    tolerance : float
        The largest residual that passes; zero for a symbolic check.
    is_wrong_version : bool
        Whether the statement is deliberately wrong. The check then passes if the residual exceeds
        `MIN_REJECTED_RESIDUAL`.
    """

    statement: str
    residual: float
    tolerance: float = 0.0
    is_wrong_version: bool = False

    def expect_failure(self) -> Self:
        """Return this check, marked as that of a deliberately wrong statement."""
        return self._replace(is_wrong_version=True)

    @property
    def passed(self) -> bool:
        """Whether a correct statement was confirmed, or a wrong one rejected."""
        if self.is_wrong_version:
            return MIN_REJECTED_RESIDUAL < self.residual < np.inf
        return self.residual <= self.tolerance

    def __str__(self) -> str:
        kind = "numeric " if self.tolerance else "symbolic"
        bound = f"≤ {self.tolerance:.0e}" if self.tolerance else "= 0"
        statement = self.statement
        if self.is_wrong_version:
            bound = f"> {MIN_REJECTED_RESIDUAL:.0e}"
            statement = f"rejects: {statement}"
        outcome = "PASS" if self.passed else "FAIL"
        return f"{outcome}  {kind}  residual {self.residual:.1e}  tolerance {bound:<7}  {statement}"


def check_zero(statement: str, expression: sp.Expr) -> Check:
    """Check symbolically that an expression is identically zero.

    Parameters
    ----------
    statement : str
        The claim that the identity proves.
    expression : sympy.Expr
        The difference between its two sides.

    Returns
    -------
    Check
        The residual is 0 if `expression` simplifies to zero. Otherwise it is positive: the absolute
        value at a fixed random point.
    """
    remainder = sp.simplify(sp.expand(expression))
    if remainder == 0:
        return Check(statement, 0.0)
    unknowns = remainder.atoms(sp.Subs, sp.Derivative, sp.core.function.AppliedUndef, sp.Symbol)
    rng = np.random.default_rng(0)
    point = {unknown: sp.Float(rng.uniform(0.5, 1.5)) for unknown in sorted(unknowns, key=str)}
    return Check(statement, max(abs(complex(remainder.xreplace(point))), np.finfo(float).tiny))


def check_nonzero(statement: str, expression: sp.Expr) -> Check:
    """Check that `expression`, the residual of a deliberately wrong `statement`, is not zero."""
    return check_zero(statement, expression).expect_failure()


def differentiate_in_time(expression: sp.Expr, rates: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """Return d/dt of `expression` by the chain rule; `rates` maps each symbol to its own d/dt."""
    return sum(sp.diff(expression, symbol) * rate for symbol, rate in rates.items())


def report_checks(checks: Iterable[Check]) -> None:
    """Print each of `checks` as soon as it is computed.

    Raises
    ------
    InputError
        After the last check, if any failed. A script then exits with status 1 and no traceback.
    """
    outcomes = []
    for check in checks:
        print(check, flush=True)
        outcomes.append(check.passed)
    if not all(outcomes):
        raise InputError(f"{outcomes.count(False)} of {len(outcomes)} checks failed")
    print(f"All {len(outcomes)} checks passed.")


def run_verification_script(
    name: str, description: str, run_checks: Callable[[], Iterable[Check]]
) -> None:
    """Run a command line that reports `run_checks`, with `name` and `description` as its help."""
    run_app(create_app(name, description, lambda: report_checks(run_checks())))
