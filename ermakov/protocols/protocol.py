"""`design`, which computes a trap protocol, and `Protocol`, which verifies and exports it.

A *protocol* varies a harmonic trap in time so that one trap's ground state or equilibrium becomes
another's. Its *schedule* is the stiffness (ω² or γ) and the center as functions of t. A *transport*
is a protocol that moves the center, and a trap is *expulsive* while its stiffness is negative.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.figure import Figure
lazy from pandas import DataFrame

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.io.files import format_csv, format_json, write_atomically
from ermakov.io.output_directory import replace_files
from ermakov.problems.coefficients.inputs import MAX_ROW_COUNT, parse_float
from ermakov.problems.coefficients.scalar import CoefficientLike
from ermakov.problems.coefficients.table import Table
from ermakov.problems.equations import FokkerPlanck, Problem, Schrodinger
from ermakov.problems.initial_states.named import Equilibrium
from ermakov.protocols.bounds import ProtocolBounds, find_extrema, find_negative_intervals
from ermakov.protocols.shortcuts import FrictionlessShortcut, Shortcut, SwiftShortcut, TrapSchedule
from ermakov.solutions.solution import Solution
from ermakov.solvers.solve import solve_without_warning
lazy from ermakov.io.plotting import save_figure

OUTPUT_FILENAMES = ("protocol.csv", "protocol.json", "protocol.png")
DEFAULT_ROW_COUNT = 1001  # a table with 1000 equal intervals
CONSTANT_NAMES = {"omega2": ("mass", "hbar"), "gamma": ("D",)}  # by the name of the stiffness

# Ratios and powers of stiffnesses in this range neither overflow nor underflow a double.
MIN_STIFFNESS = 1e-60
MAX_STIFFNESS = 1e60

type Endpoints = float | Sequence[float]  # one value, or a pair (initial, final)


class Protocol:
    """A schedule of a harmonic trap's stiffness and center, with the solve that verifies it.

    Create one with `design`. The stiffness is ω² (1/time²) for a wavefunction, and γ (1/time) for a
    density. Times and lengths are in the units of the arguments of `design`. The schedule does not
    depend on mass, hbar or D, but the solve does.

    Attributes
    ----------
    T : float
        The duration.
    problem : Schrodinger or FokkerPlanck
        The forward problem, from the ground state or the equilibrium of the initial trap.
    solution : Solution
        The solution of `problem` by the method "exact".
    constants : dict of str to float
        The mass and hbar, or the D, of that problem.
    assumed_constants : list of str
        The names of the constants that were not specified, and are taken as 1.

    Examples
    --------
    >>> protocol = design(omega2=(4, 1), T=0.5)
    >>> protocol.stiffness([0, 0.5]).round(12)
    array([4., 1.])
    >>> len(protocol.expulsive)  # the number of intervals with a negative stiffness
    1
    >>> protocol.residual < 1e-10
    True
    >>> list(protocol.table(rows=11).columns)
    ['t', 'omega2', 'center']
    """

    def __init__(self, shortcut: Shortcut, T: float, constants: dict[str, float]) -> None:
        self.T = T
        self._shortcut = shortcut
        self._schedule = schedule = TrapSchedule(shortcut, T)
        self._is_quantum = isinstance(shortcut, FrictionlessShortcut)
        self._stiffness_name = "omega2" if self._is_quantum else "gamma"
        self._specified_constants = constants
        self.constants = dict.fromkeys(CONSTANT_NAMES[self._stiffness_name], 1.0) | constants
        self.assumed_constants = [name for name in self.constants if name not in constants]
        self.problem = self._build_problem(schedule.compute_stiffness, schedule.compute_center)
        self.solution = solve_without_warning(self.problem, "exact")

    def __reduce__(self) -> tuple[type[Protocol], tuple[Shortcut, float, dict[str, float]]]:
        return type(self), (self._shortcut, self.T, self._specified_constants)

    def __repr__(self) -> str:
        return self.summary()

    def stiffness(self, t: ArrayLike) -> Array:
        """Return ω² or γ at the times `t`, with their shape. It is constant outside [0, T]."""
        return self._schedule.compute_stiffness(t)

    def center(self, t: ArrayLike) -> Array:
        """Return the center at the times `t`, with their shape. It is constant outside [0, T]."""
        return self._schedule.compute_center(t)

    @cached_property
    def stiffness_range(self) -> tuple[float, float]:
        """The minimum and the maximum of ω² or γ during the protocol."""
        return find_extrema(lambda s: self._shortcut.compute_stiffness(s, self.T))

    @cached_property
    def expulsive(self) -> list[tuple[float, float]]:
        """The time intervals (start, end) in which the stiffness is negative."""
        intervals = find_negative_intervals(lambda s: self._shortcut.compute_stiffness(s, self.T))
        return [(self.T * start, self.T * end) for start, end in intervals]

    @cached_property
    def residual(self) -> float:
        """The distance of `solution` from the target state at time T.

        For a wavefunction it is the mean number of quanta. For a density it is the Euclidean norm
        of the errors of the mean and the standard deviation, divided by the equilibrium width.
        For a transport it depends on mass/hbar or on D, and takes `assumed_constants` as 1.
        """
        return self._compute_residual(self.solution)

    def table_residual(self, rows: int = DEFAULT_ROW_COUNT) -> float:
        """Compute `residual` for the linear interpolation of `table`.

        Parameters
        ----------
        rows : int
            The number of rows in the table.

        Returns
        -------
        float
            The residual, in quanta or in equilibrium widths. For a transport it is proportional to
            mass/hbar or to 1/√D, so it holds only in units where `assumed_constants` are 1.
        """
        columns = self._sample_columns(rows)
        stiffness = Table(columns["t"], columns[self._stiffness_name])
        problem = self._build_problem(stiffness, Table(columns["t"], columns["center"]))
        return self._compute_residual(solve_without_warning(problem, "exact"))

    def table(self, rows: int = DEFAULT_ROW_COUNT) -> DataFrame:
        """Sample the schedule at equally spaced times from 0 to T.

        Parameters
        ----------
        rows : int
            The number of times, at least 2.

        Returns
        -------
        pandas.DataFrame
            The columns are "t", "omega2" or "gamma", and "center".

        Raises
        ------
        InputError
            If `rows` is not an integer from 2 to the row limit of a `Table`.
        """
        return DataFrame(self._sample_columns(rows))

    def plot(self) -> Figure:
        """Return the figure of `solution`, which shows the trap and the state that follows it."""
        return self.solution.plot()

    def as_dict(self, rows: int = DEFAULT_ROW_COUNT) -> dict[str, Any]:
        """Return the content of protocol.json, with a table of `rows` rows.

        "assumption_dependent" lists the keys whose values depend on "assumed_constants".
        """
        dependent_keys = ["residual", "table_residual"] if self._residuals_need_assumption else []
        initial_stiffness, final_stiffness = self._shortcut.stiffnesses
        # The work is ħ·Δω/2 for ψ. For u only the change of stiffness does work that scales with D.
        if initial_stiffness != final_stiffness and {"hbar", "D"} & set(self.assumed_constants):
            dependent_keys.append("work")
        return {
            "format_version": 1,
            "equation": self.problem.equation,
            "T": self.T,
            "stiffness_range": self.stiffness_range,
            "expulsive": self.expulsive,
            "residual": self.residual,
            "table_residual": self.table_residual(rows),
            "work": self.solution.columns(self.T)["work"][0],
            "constants": dict(self.constants),
            "assumed_constants": list(self.assumed_constants),
            "assumption_dependent": dependent_keys,
            "table": self._sample_columns(rows),
        }

    def write(self, folder: str | Path, rows: int = DEFAULT_ROW_COUNT) -> None:
        """Write protocol.csv, protocol.json and protocol.png: all of them, or on failure none.

        Parameters
        ----------
        folder : str or Path
            The output directory. Files of those names are replaced, and others are left unchanged.
        rows : int
            The number of rows in the table.
        """
        with replace_files(folder) as staging_directory:
            csv_text = format_csv(self._sample_columns(rows))
            write_atomically(staging_directory / "protocol.csv", csv_text)
            write_atomically(staging_directory / "protocol.json", format_json(self.as_dict(rows)))
            save_figure(self.plot(), staging_directory, "protocol", dpi=110, formats=["png"])

    def summary(self, rows: int = DEFAULT_ROW_COUNT) -> str:
        """Return the text that `ermakov design` prints for a table of `rows` rows."""
        intervals = ", ".join(f"t = {start:.6g} to {end:.6g}" for start, end in self.expulsive)
        unit = "quanta left" if self._is_quantum else "widths from equilibrium"
        stiffnesses = "{:.6g} to {:.6g}".format(*self._shortcut.stiffnesses)
        low, high = self.stiffness_range
        lines = {
            "duration": f"{self.T:.8g}",
            self._stiffness_name: f"{stiffnesses}, staying between {low:.6g} and {high:.6g}",
            "center": "{:.6g} to {:.6g}".format(*self._shortcut.centers),
            "expulsive": intervals or "never",
            "solved": f"{self.residual:.1e} {unit}",
            "as a table": f"{self.table_residual(rows):.1e} with {rows:,} rows joined by lines",
        }
        if self._residuals_need_assumption:
            assumption = " = ".join([*self.assumed_constants, "1"])
            scaling = "mass/hbar" if self._is_quantum else "1/√D"
            lines["solved"] += f", if {assumption}"
            lines["as a table"] += f", if {assumption}"
            lines["assumed"] = (
                f"{assumption}. A transport's residual scales as {scaling}; "
                f"give {' and '.join(self.assumed_constants)} for your own system"
            )
        title = "Frictionless protocol" if self._is_quantum else "Swift equilibration"
        return "\n".join([title, *(f"  {label:12}{text}" for label, text in lines.items())])

    @property
    def _residuals_need_assumption(self) -> bool:
        """Whether the residuals depend on `assumed_constants`.

        They do for a transport, whose error is a length relative to a width set by the constants.
        """
        return bool(self.assumed_constants and self._shortcut.distance)

    def _build_problem(self, stiffness: CoefficientLike, center: CoefficientLike) -> Problem:
        """Build the forward problem. A coefficient with equal endpoints becomes a constant."""
        initial_stiffness, final_stiffness = self._shortcut.stiffnesses
        if initial_stiffness == final_stiffness:
            stiffness = initial_stiffness
        if not self._shortcut.distance:
            center = self._shortcut.centers[0]
        arguments: dict[str, Any] = {"center": center, "initial": Equilibrium(), "T": self.T}
        # No default is passed to Schrodinger, so that it can reject an SI mass without hbar.
        arguments.update(self._specified_constants if self._is_quantum else self.constants)
        if self._is_quantum:
            return Schrodinger(omega2=stiffness, **arguments)
        return FokkerPlanck(gamma=stiffness, **arguments)

    def _compute_residual(self, solution: Solution) -> float:
        final = {name: column[0] for name, column in solution.columns(self.T).items()}
        if self._is_quantum:
            return float(abs(final["quanta"]))
        std = np.sqrt(self.constants["D"] / self._shortcut.stiffnesses[1])
        return float(np.hypot(final["mean"] - self._shortcut.centers[1], final["std"] - std) / std)

    def _sample_columns(self, rows: int) -> dict[str, Array]:
        if parse_float("rows", rows) not in range(2, MAX_ROW_COUNT + 1):
            raise InputError(f"rows must be an integer from 2 to {MAX_ROW_COUNT:,}; got {rows}")
        t = np.linspace(0, self.T, int(rows))
        return {"t": t, self._stiffness_name: self.stiffness(t), "center": self.center(t)}


def design(
    *,
    omega2: Endpoints | None = None,
    frequency: Endpoints | None = None,
    gamma: Endpoints | None = None,
    center: Endpoints = 0,
    T: float | None = None,
    D: float | None = None,
    mass: float | None = None,
    hbar: float | None = None,
    min_stiffness: float | None = None,
    max_stiffness: float | None = None,
    max_lead: float | None = None,
) -> Protocol:
    """Design a protocol that takes one harmonic trap's ground state or equilibrium to another's.

    The width and the mean position of the state follow polynomials in t/T, and the trap is derived
    from them. Give exactly one of `omega2`, `frequency` and `gamma`. Each of these, and `center`,
    is one value or a pair (initial, final). Any consistent system of units is valid.

    Parameters
    ----------
    omega2 : float or pair of float, optional
        The squared angular frequency ω² of a `Schrodinger` problem, in 1/time².
    frequency : float or pair of float, optional
        The frequency ω/2π, in 1/time, as an alternative to `omega2`.
    gamma : float or pair of float, optional
        The relaxation rate γ of a `FokkerPlanck` problem, in 1/time.
    center : float or pair of float
        The position of the trap. A pair of different values requests a transport.
    T : float, optional
        The duration. By default it is the shortest for which these polynomials satisfy the bounds.
    D, mass, hbar : float, optional
        The diffusion coefficient (length²/time) with `gamma`; otherwise the mass, and ħ
        (mass·length²/time). The schedule does not depend on them, but a transport's residuals, the
        work and the plot do. One that is omitted is taken as 1, and listed in
        `Protocol.assumed_constants`.
    min_stiffness, max_stiffness : float, optional
        Bounds on γ, or on ω² (also with `frequency`). A minimum of 0 forbids an expulsive trap.
    max_lead : float, optional
        A bound on the distance between the trap's center and the state's mean position.

    Returns
    -------
    Protocol
        The schedule, with the forward solve that verifies it.

    Raises
    ------
    InputError
        If an argument is invalid; if the protocol of duration `T` violates a bound, or is a
        transport whose stiffness passes through zero; or if `T` is omitted and the bounds define no
        shortest duration.

    Examples
    --------
    The shortest expansion from 250 Hz to 2.5 Hz during which the trap is never expulsive:

    >>> round(design(frequency=(250, 2.5), min_stiffness=0).T, 7)
    0.0248993

    A transport of a Brownian particle that ends in equilibrium after half a relaxation time:

    >>> protocol = design(gamma=1, center=(0, 2), D=0.5, T=0.5)
    >>> protocol.center([0, 0.25, 0.5]).round(12)
    array([0. , 8.5, 2. ])
    """
    traps = {"omega2": omega2, "frequency": frequency, "gamma": gamma}
    trap_names = [name for name, value in traps.items() if value is not None]
    if len(trap_names) != 1:
        raise InputError(f"give one of omega2, frequency and gamma; got {trap_names or 'none'}")
    trap_name = trap_names[0]
    stiffnesses = _parse_stiffnesses(trap_name, traps[trap_name])
    shortcut_type = FrictionlessShortcut if gamma is None else SwiftShortcut
    shortcut = shortcut_type(stiffnesses, _parse_endpoints("center", center))

    constants = _parse_specified({"D": D, "mass": mass, "hbar": hbar}, positive=True)
    for name in constants:
        if name not in CONSTANT_NAMES["omega2" if gamma is None else "gamma"]:
            raise InputError(f"{name} cannot be combined with {trap_name}; omit {name}")
    limits = {"min_stiffness": min_stiffness, "max_stiffness": max_stiffness, "max_lead": max_lead}
    bounds = ProtocolBounds(**_parse_specified(limits))

    if T is None:
        if bounds == ProtocolBounds():
            raise InputError(f"give T, or a bound that determines it: {', '.join(limits)}")
        return Protocol(shortcut, bounds.find_shortest_duration(shortcut), constants)
    T = parse_float("T", T, positive=True)
    if violation := bounds.find_violation(shortcut, T):
        threshold = bounds.find_threshold_duration(shortcut)
        raise InputError(f"with T={T:g} {violation}; T must exceed {threshold:.8g}")
    return Protocol(shortcut, T, constants)


def _parse_specified(values: dict[str, float | None], positive: bool = False) -> dict[str, float]:
    """Parse the arguments that are not None."""
    specified = {name: value for name, value in values.items() if value is not None}
    return {name: parse_float(name, value, positive) for name, value in specified.items()}


def _parse_stiffnesses(name: str, argument: Endpoints | None) -> tuple[float, float]:
    """Return the initial and final ω² or γ, from the argument omega2, frequency or gamma."""
    initial, final = _parse_endpoints(name, argument, positive=True)
    if name == "frequency":
        initial = 4 * np.pi**2 * initial * initial  # initial**2 could raise OverflowError
        final = 4 * np.pi**2 * final * final
    if not MIN_STIFFNESS < min(initial, final) <= max(initial, final) < MAX_STIFFNESS:
        raise InputError(
            f"{name} gives a stiffness outside {MIN_STIFFNESS:g} to {MAX_STIFFNESS:g}; "
            f"got {initial:g} and {final:g}. Use another unit of time"
        )
    return initial, final


def _parse_endpoints(name: str, argument: Any, positive: bool = False) -> tuple[float, float]:
    """Return the pair (initial, final), from such a pair or from one value for both."""
    entries = argument if np.ndim(argument) else [argument]
    values = [parse_float(name, entry, positive) for entry in entries]
    if len(values) not in (1, 2):
        raise InputError(f"{name} must be one value or a pair (initial, final); got {len(values)}")
    return values[0], values[-1]
