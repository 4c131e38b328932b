"""Conversion between a problem and plain data, whose keys are the constructors' argument names.

Problem files and saved solutions share this representation. Only a problem file may refer to table
files, and only a saved solution may hold fitted functions and a Hermite series.
"""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ermakov.core.arrays import Array, as_finite_array
from ermakov.core.errors import InputError
from ermakov.core.validation import prefix_errors, require_known
from ermakov.numerics.hermite_series import HermiteSeries
from ermakov.problems.coefficients.base import Coefficient
from ermakov.problems.coefficients.fields import Field, FormulaField
from ermakov.problems.coefficients.fitted_field import FittedField
from ermakov.problems.coefficients.formula import Formula
from ermakov.problems.coefficients.matrices import LinearCombination
from ermakov.problems.coefficients.scalar import (
    MAX_NESTING_DEPTH,
    ConstantCoefficient,
    FittedCoefficient,
    FunctionCoefficient,
    Piecewise,
)
from ermakov.problems.coefficients.table import Table
from ermakov.problems.equations import FokkerPlanck, PorousMedium, Problem, Schrodinger
from ermakov.problems.initial_states.hermite_state import SavedHermiteState
from ermakov.problems.initial_states.named import Eigenstate, Equilibrium, Gaussian
from ermakov.problems.initial_states.sampled_state import SavedSampledState
from ermakov.problems.initial_states.samples import Samples
from ermakov.problems.problem_file import parse_problem_file
lazy from ermakov.io.tables.columns import read_profile

EQUATIONS = {kind.equation: kind for kind in (FokkerPlanck, Schrodinger, PorousMedium)}
INITIAL_STATE_KINDS = {"gaussian": Gaussian, "equilibrium": Equilibrium, "eigenstate": Eigenstate}
SERIES_KEYS = ("amplitudes", "q", "L", "k", "chirp")  # stored names of a HermiteSeries's fields
NESTING_MESSAGE = "it nests too deeply; flatten its lists and tables"


class _Schema(NamedTuple):
    """The keys of one form of a coefficient or an initial state."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()

    @property
    def keys(self) -> list[str]:
        return [*self.required, *self.optional]


_TABLE_FILE = _Schema(("table",), ("rule", "column", "sheet", "convert", "time_unit"))
_INLINE_TABLE = _Schema(("times", "values"), ("rule",))
_PIECEWISE = _Schema(("breaks", "pieces"))
_COMBINATION = _Schema(("matrices", "factors"))
_PROFILE_FILE = _Schema(("table",), ("column", "sheet"))
_INLINE_PROFILE = _Schema(("x", "values"))
_SAMPLES = _Schema(
    ("origin", "spacing", "samples", "error", "tails"), ("before", "is_positive", "specification")
)


def read_problem(path: str | Path) -> Problem:
    """Read a problem from a TOML file.

    The key `equation` is "fokker-planck", "schrodinger" or "porous-medium". The other keys are the
    arguments of `FokkerPlanck`, `Schrodinger` or `PorousMedium`. A value is a number, a formula, a
    list of them for a vector or a matrix, or one of these inline tables:

    - ``{ times = [...], values = [...] }`` or ``{ table = "file.csv" }`` for a `Table`, with the
      other arguments of `Table` or `Table.read` as keys;
    - ``{ breaks = [...], pieces = [...] }`` for a `Piecewise`;
    - for `initial`, ``{ kind = "gaussian" }``, ``"equilibrium"`` or ``"eigenstate"`` with that
      state's arguments, or samples as ``{ x = [...], values = [...] }`` or ``{ table = "..." }``.

    A final `[let]` table defines names that the formulas may use.

    Parameters
    ----------
    path : str or Path
        The file. The paths of table files are relative to its directory.

    Returns
    -------
    Problem

    Raises
    ------
    InputError
        If the file is not valid TOML, or a key is unknown, missing or invalid. The message starts
        with `path`.

    Examples
    --------
    >>> import tempfile
    >>> text = '''
    ... equation = "fokker-planck"
    ... D = 1
    ... gamma = "rate * t"
    ... initial = { kind = "gaussian", mean = 0, covariance = 2 }
    ... T = 3
    ... [let]
    ... rate = 4
    ... '''
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = Path(directory, "ramp.toml")
    ...     _ = path.write_text(text)
    ...     read_problem(path)
    FokkerPlanck(D=1, gamma='(4) * t', center=0, initial=Gaussian(0, 2), T=3)
    """
    path = Path(path)
    with prefix_errors(path):
        try:
            return deserialize_problem(parse_problem_file(path, _list_problem_keys()), path.parent)
        except RecursionError:
            raise InputError(NESTING_MESSAGE) from None


def deserialize_problem(
    data: dict[str, Any], directory: Path | None = None, schedule_edges: Array | None = None
) -> Problem:
    """Construct a problem from plain data.

    Parameters
    ----------
    data : dict
        The content of a problem file, or the result of `serialize_problem`.
    directory : Path, optional
        The directory in which tables are found. Without it, `data` may name no file.
    schedule_edges : ndarray, optional
        The edges of the serialized problem's schedule, which are then not searched for.

    Returns
    -------
    Problem

    Raises
    ------
    InputError
        If a key is unknown, missing or invalid.
    """
    arguments = dict(data)
    if "equation" not in arguments:
        for key in arguments:
            require_known("key", key, _list_problem_keys())
        raise InputError(f"equation is missing; choose from {', '.join(EQUATIONS)}")
    equation = _lowercase_string(arguments.pop("equation"))
    require_known("equation", equation, EQUATIONS)
    problem_class = EQUATIONS[equation]
    known_keys = _list_parameters(problem_class)
    for name, value in arguments.items():
        require_known("key", name, known_keys)
        with prefix_errors(name):
            if name == "initial":
                arguments[name] = _deserialize_initial_state(value, directory)
            elif name == problem_class.field_name:
                arguments[name] = _deserialize_field(name, value, directory)
            else:
                arguments[name] = _deserialize_coefficient(value, directory)
    if schedule_edges is not None:
        return problem_class.restore(arguments, schedule_edges)
    return _call_constructor(problem_class, arguments)


def _lowercase_string(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _list_parameters(*classes: type) -> list[str]:
    return [name for cls in classes for name in inspect.signature(cls).parameters]


def _list_problem_keys() -> list[str]:
    return ["equation", *_list_parameters(*EQUATIONS.values())]


def _call_constructor[Result](
    constructor: Callable[..., Result], arguments: dict[str, Any]
) -> Result:
    """Call a public constructor, whose released argument names are also the stored keys."""
    parameters = inspect.signature(constructor).parameters
    named = [item for item in parameters.values() if item.kind is not item.VAR_KEYWORD]
    if len(named) == len(parameters):  # otherwise it takes any coefficient's name
        for name in arguments:
            require_known("key", name, parameters)
    _require_keys(arguments, [item.name for item in named if item.default is item.empty])
    return constructor(**arguments)


def _require_keys(data: dict[str, Any], keys: Iterable[str]) -> None:
    for key in keys:
        if key not in data:
            raise InputError(f"{key} is missing")


def _match_schema(data: dict[str, Any], *schemas: _Schema) -> _Schema:
    """Return the schema that shares the most keys with `data`, after validating against it."""
    schema = max(schemas, key=lambda candidate: len(data.keys() & candidate.keys))
    for key in data:
        require_known("key", key, schema.keys)
    _require_keys(data, schema.required)
    return schema


def _resolve_table_path(directory: Path | None, table: Any) -> Path:
    if directory is None or not isinstance(table, str):
        raise InputError(f"table must be the name of a file, in a problem file; got {table!r:.60}")
    return directory / table


def _deserialize_coefficient(value: Any, directory: Path | None, depth: int = 0) -> Any:
    # `depth` counts the lists of a vector or a matrix as well as nested pieces.
    if depth > 2 * MAX_NESTING_DEPTH:
        raise InputError(NESTING_MESSAGE)
    if isinstance(value, list):
        return [_deserialize_coefficient(entry, directory, depth + 1) for entry in value]
    if not isinstance(value, dict):
        return value
    if directory is None and "edges" in value:  # a saved function, of which there may be thousands
        edges = value["edges"]
        return FittedCoefficient(edges, value["values"], value["ends"], value.get("check_values"))
    schema = _match_schema(value, _TABLE_FILE, _INLINE_TABLE, _PIECEWISE, _COMBINATION)
    if schema is _TABLE_FILE:
        return Table.read(
            _resolve_table_path(directory, value["table"]),
            value.get("column"),
            rule=_lowercase_string(value.get("rule", "linear")),
            sheet=value.get("sheet"),
            convert=value.get("convert", "value"),
            time_unit=value.get("time_unit", 1),
        )
    if schema is _INLINE_TABLE:
        return Table(value["times"], value["values"], value.get("rule", "linear"))
    if schema is _COMBINATION:
        factors = _deserialize_coefficient(value["factors"], directory, depth + 1)
        return LinearCombination(value["matrices"], factors)
    breaks = value["breaks"]
    if not (isinstance(value["pieces"], list) and isinstance(breaks, list | np.ndarray)):
        raise InputError(f"breaks and pieces must be lists; got {value!r:.60}")
    if depth > MAX_NESTING_DEPTH:
        raise InputError(f"pieces may nest {MAX_NESTING_DEPTH} deep; flatten them")
    breaks = [Formula(time, "t").constant if isinstance(time, str) else time for time in breaks]
    pieces = [_deserialize_coefficient(piece, directory, depth + 1) for piece in value["pieces"]]
    return Piecewise(breaks, pieces)


def _deserialize_initial_state(value: Any, directory: Path | None) -> Any:
    if not isinstance(value, dict):
        return value
    if "series" in value and directory is None:
        return _restore_series(value)
    if "kind" in value:
        arguments = dict(value)
        kind = _lowercase_string(arguments.pop("kind"))
        require_known("kind", kind, INITIAL_STATE_KINDS)
        return _call_constructor(INITIAL_STATE_KINDS[kind], arguments)
    known_keys = ["kind", *_PROFILE_FILE.keys, *_INLINE_PROFILE.keys, *_SAMPLES.keys]
    for key in value:
        require_known("key", key, known_keys)
    schema = _match_schema(value, _PROFILE_FILE, _INLINE_PROFILE, _SAMPLES)
    if schema is _PROFILE_FILE:
        path = _resolve_table_path(directory, value["table"])
        return read_profile(path, value.get("column"), value.get("sheet"))
    if schema is _INLINE_PROFILE:
        return value["x"], value["values"]
    return _restore_samples(value)


def _restore_series(data: dict[str, Any]) -> SavedHermiteState:
    series = HermiteSeries(**{key: data["series"][key] for key in SERIES_KEYS})
    specification = _deserialize_initial_state(data.get("specification"), None)
    return SavedHermiteState(specification, data["trap"], series, data["error"])


def _restore_samples(data: dict[str, Any]) -> Samples | SavedSampledState:
    values = as_finite_array("samples", data["samples"], allow_complex=True)
    samples = Samples(data["origin"], data["spacing"], values, data["error"], data["tails"])
    if not (before := data.get("before")):  # the trap and the energy just before t = 0
        return samples
    specification = _deserialize_initial_state(data.get("specification"), None)
    is_positive = data.get("is_positive")
    return SavedSampledState(specification, before["trap"], samples, before["energy"], is_positive)


def _deserialize_field(name: str, value: Any, directory: Path | None) -> Any:
    if not isinstance(value, dict):
        return value
    if directory is not None:
        raise InputError("give a formula in x and t; got a table")
    return FittedField(name, value["x_edges"], value["t_edges"], value["basis"], value["weights"])


def serialize_problem(problem: Problem) -> dict[str, Any]:
    """Convert a problem to plain data, from which `deserialize_problem` reconstructs it.

    Parameters
    ----------
    problem : Problem

    Returns
    -------
    dict
        Numbers, strings and arrays. A function is replaced by its polynomial fit on [0, T].

    Raises
    ------
    InputError
        If the potential or the drift is a function that has no fit.
    """
    arguments = {}
    for name, coefficient in problem.schedule.values.items():
        # A function that acts only outside (0, T) has no polynomial. A table replaces it.
        ends = np.array([problem.initial.trap[name], coefficient(problem.T)])
        fallback = {"times": [0, problem.T], "values": ends, "rule": "hold"}
        arguments[name] = _serialize_coefficient(coefficient, fallback)
    if problem.field:
        arguments[problem.field.name] = _serialize_field(problem.field)
    initial = _serialize_initial_state(problem)
    return {"equation": problem.equation, **arguments, **problem.constants, "initial": initial}


def _serialize_field(field: Field) -> Any:
    if isinstance(field, FormulaField):
        return field.text
    if isinstance(field, FittedField):
        return field.export_state()
    raise InputError(
        f"{field.name} is too detailed to save as a function: it has a moving kink or jump, or "
        "noise; pass it as a formula"
    )


def _serialize_coefficient(coefficient: Coefficient, fallback: dict[str, Any]) -> Any:
    """Return the data of a resolved coefficient, with `fallback` for an unfitted function."""
    match coefficient:
        case ConstantCoefficient():
            return coefficient.value
        case FunctionCoefficient(function=Formula() as formula):
            return formula.text
        case Table(times=times, values=values, rule=rule):
            return {"times": times, "values": values, "rule": rule}
        case FittedCoefficient():
            return {
                "edges": coefficient.edges,
                "values": coefficient.values,
                "ends": coefficient.ends,
                "check_values": coefficient.check_values,
            }
        case LinearCombination():
            factors = [_serialize_coefficient(factor, {}) for factor in coefficient.factors]
            # An unfitted factor yields {}, and then `fallback` replaces the whole combination.
            if {} not in factors:
                return {"matrices": coefficient.matrices, "factors": factors}
        case Piecewise():
            pieces = [_serialize_coefficient(piece, fallback) for piece in coefficient.pieces]
            return {"breaks": coefficient.breaks, "pieces": pieces}
    return fallback


def _serialize_initial_state(problem: Problem) -> Any:
    """Return the user's argument together with the samples or the series computed from it."""
    initial = problem.initial
    specification = _serialize_specification(initial.specification)
    if problem.is_matrix_form:
        series = problem.initial_series
        if series.is_gaussian:  # it has a closed form
            return specification
        return {
            "series": {key: getattr(series, key) for key in SERIES_KEYS},
            "error": initial.error,
            "trap": initial.trap,
            "specification": specification,
        }
    samples = problem.initial_samples
    return {
        "origin": samples.origin,
        "spacing": samples.spacing,
        "samples": samples.values,
        "error": samples.error,
        "tails": samples.tails,
        "before": {"trap": initial.trap, "energy": initial.added_energy},
        "is_positive": initial.is_positive,
        "specification": specification,
    }


def _serialize_specification(initial: object) -> Any:
    """Return an `initial` argument in problem-file form, or None if it holds a function."""
    match initial:
        case str():
            return initial
        case Gaussian(mean=mean, covariance=covariance, momentum=momentum):
            return {
                "kind": "gaussian",
                "mean": mean,
                "covariance": covariance,
                "momentum": momentum,
            }
        case Equilibrium() if any(map(callable, initial.trap.values())):
            return None
        case Eigenstate():
            return {"kind": "eigenstate", "n": initial.n, **initial.trap}
        case Equilibrium():
            return {"kind": "equilibrium", **initial.trap}
        case (x, values):
            return {"x": x, "values": values}
    return None
