"""A workload of adjustable size for each feature, on inputs that were not used for tuning.

``python -m benchmarks.workloads FEATURE SIZE`` prints the seconds of a workload's Python call, on
input files in the working directory. `benchmarks.feature_timings` runs it in a separate process,
whose memory use is then that of the workload.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ermakov as ek
from benchmarks.comparison import measure_seconds
from ermakov.core.arrays import Array
lazy from benchmarks.trap_records import SyntheticRecord, draw_initial_covariance
lazy from ermakov.experiments.project2.wells import generate_random_wells
lazy from ermakov.identification.datafile import read_covariances, tabulate_covariances
lazy from ermakov.inverse.datafile import read_densities
lazy from pod import weighted_pod

SEED = 2028
FIRST_TRAINING_SEED = 200
SAMPLE_COUNT = 5000  # of each measured covariance
ERMAKOV_COMMAND = ["-m", "ermakov"]
LADDER_OPTIONS = ("--rungs", "eb-net", "--initial-weight", "10")
# To limit the total time, a call is repeated less often the longer its warm-up takes.
THREE_REPEATS_BELOW_SECONDS = 1.5
ONE_REPEAT_BELOW_SECONDS = 5


class Workload(NamedTuple):
    """One feature's task, as a command, as a Python call, or both.

    Attributes
    ----------
    feature : str
        The unique name.
    size_name : str
        The quantity that the size measures.
    size : int
        Its typical value.
    prepare : callable
        Takes a size, writes the input files to the working directory, and returns the arguments of
        ``python``. They are empty if the feature has no command.
    call : callable, optional
        Takes a size and performs the same task through the Python API.
    """

    feature: str
    size_name: str
    size: int
    prepare: Callable[[int], list[str]]
    call: Callable[[int], object] | None = None


def _create_solve_workload(
    name: str, size_name: str, size: int, format_problem: Callable[[int], str], method: str = "auto"
) -> Workload:
    """Return a workload that solves the problem file whose text `format_problem` returns."""

    def write_problem(size: int) -> list[str]:
        Path("problem.toml").write_text(format_problem(size))
        return [*ERMAKOV_COMMAND, "solve", "problem.toml", "--method", method]

    def solve_problem(_size: int) -> object:
        problem = ek.read_problem("problem.toml")
        solution = ek.solve(problem, method, progress=False)
        t = np.linspace(0, problem.T, 101)
        x = np.linspace(-6, 6, 201)
        values = solution.marginal(x, t) if problem.is_matrix_form else solution(x, t)
        return values, solution.columns(t), solution.error_estimate

    return Workload(f"solve, {name}", size_name, size, write_problem, solve_problem)


def _create_script_workload(module: str, experiment: str, *options: str) -> Workload:
    """Return a workload that runs a study's smoke test, whose size is the number of seeds."""

    def build_arguments(seed_count: int) -> list[str]:
        seeds = [str(FIRST_TRAINING_SEED + index) for index in range(seed_count)]
        arguments = ["-m", module, "--quick", "--experiments", experiment, *options]
        return [*arguments, "--jobs", "1", "--seeds", *seeds]

    return Workload(f"{module}.py --quick, {experiment}", "seeds", 1, build_arguments)


def _write_csv(filename: str, columns: dict[str, Array]) -> None:
    table = np.column_stack(list(columns.values()))
    np.savetxt(filename, table, "%.9g", ",", header=",".join(columns), comments="")


def _format_wavefunction(T: int, extra_lines: str = "") -> str:
    trap = 'omega2 = "1.3 + 0.4*cos(0.83*t)"\ncenter = "0.5*sin(0.37*t)"'
    initial = 'initial = "(1 + 0.6*i*x) * exp(-(x - 0.4)^2/1.7)"'
    return f'equation = "schrodinger"\n{trap}\n{initial}\nT = {T}\n{extra_lines}'


def _format_condensate(T: int) -> str:
    return _format_wavefunction(T, 'g = 2\npotential = "0.02*x^4"')


def _format_density(T: int, gamma: str = '"1.2 + 0.7*sin(1.9*t)"') -> str:
    initial = 'initial = "(0.3 + x^2) * exp(-(x + 0.2)^2)"'
    return f'equation = "fokker-planck"\nD = 0.6\ngamma = {gamma}\n{initial}\nT = {T}\n'


def _format_density_with_drift(T: int) -> str:
    return _format_density(T) + 'drift = "0.8*sin(2*x)"'


def _prepare_tabulated_density(row_count: int) -> str:
    """Write a noisy table of γ, and return the text of a problem file that refers to it."""
    noise = np.random.default_rng(SEED).normal(size=row_count)
    _write_csv("gamma.csv", {"t": np.linspace(0, 10, row_count), "gamma": 1 + 0.1 * noise})
    return _format_density(T=10, gamma='{ table = "gamma.csv" }')


def _format_porous_medium(T: int) -> str:
    initial = 'initial = "max(0, 1 - x^2) * (1.2 + x)"'
    return f'equation = "porous-medium"\nD = 0.7\nexponent = 2\n{initial}\nT = {T}'


def _format_planar_trap(T: int) -> str:
    trap = 'omega2 = [[1.2, "0.3*cos(0.6*t)"], ["0.3*cos(0.6*t)", "0.9 + 0.2*sin(0.5*t)"]]'
    initial = 'initial = "(x + 0.5*i*y + 0.2) * exp(-(x^2 + y^2)/2)"'
    return f'equation = "schrodinger"\n{trap}\n{initial}\nT = {T}'


def _format_ion_chain(N: int) -> str:
    entries_by_distance = {0: "1.4 + 0.2*sin(0.7*t)", 1: -0.2}
    rows = [[entries_by_distance.get(abs(j - k), 0) for k in range(N)] for j in range(N)]
    return f'equation = "schrodinger"\nomega2 = {rows}\ninitial = {{ kind = "eigenstate" }}\nT = 30'


def _prepare_design(row_count: int) -> list[str]:
    options = ["--frequency", "310", "7", "--min-stiffness", "0", "--rows", str(row_count)]
    return [*ERMAKOV_COMMAND, "design", *options]


def _call_design(row_count: int) -> object:
    protocol = ek.design(frequency=(310, 7), min_stiffness=0)
    return protocol.table(row_count), protocol.table_residual(row_count)


def _prepare_invert(point_count: int) -> list[str]:
    well = next(generate_random_wells(SEED))
    draw = well.sample_data("low", SEED, np.linspace(-5, 5, point_count))
    columns = {f"state {n}": density for n, density in enumerate(draw.densities)}
    _write_csv("densities.csv", {"x": draw.x} | columns)
    np.save("energies.npy", draw.energies)
    options = [f"--energies={energy}" for energy in draw.energies]
    return [*ERMAKOV_COMMAND, "invert", "densities.csv", *options]


def _call_invert(_point_count: int) -> object:
    x, densities = read_densities("densities.csv")
    return ek.invert(x, densities, np.load("energies.npy")).band(x)


def _prepare_identify(time_count: int) -> list[str]:
    def compute_omega2(t: float) -> Array:
        return np.diag([1.3 + 0.3 * np.cos(1.7 * t), 2.1]) + 0.2 * np.sin(0.6 * t)

    times = np.linspace(0, 8, time_count)
    record = SyntheticRecord("workload", compute_omega2, draw_initial_covariance(2, SEED), times)
    covariances = record.draw_covariances(SAMPLE_COUNT, SEED)
    _write_csv("covariances.csv", tabulate_covariances(times, covariances))
    return [*ERMAKOV_COMMAND, "identify", "covariances.csv", "--samples", str(SAMPLE_COUNT)]


def _call_identify(_time_count: int) -> object:
    times, covariances, _ = read_covariances("covariances.csv")
    return ek.identify(times, covariances, SAMPLE_COUNT).band(times)


def _call_weighted_pod(point_count: int) -> object:
    x = np.linspace(-5, 5, point_count)
    return weighted_pod(x, np.random.default_rng(SEED).normal(size=(point_count, 20)))


WORKLOADS = (
    _create_solve_workload("ψ", "T", 50, _format_wavefunction),
    _create_solve_workload("u", "T", 50, _format_density),
    _create_solve_workload("u from a table", "rows", 10_000, _prepare_tabulated_density),
    _create_solve_workload("ψ on the grid", "T", 10, _format_wavefunction, "grid"),
    _create_solve_workload("u on the grid", "T", 3, _format_density, "grid"),
    _create_solve_workload("ψ by a network", "T", 10, _format_wavefunction, "net"),
    _create_solve_workload("a condensate", "T", 5, _format_condensate),
    _create_solve_workload("an added drift", "T", 3, _format_density_with_drift),
    _create_solve_workload("a porous medium", "T", 1, _format_porous_medium),
    _create_solve_workload("ψ in the plane", "T", 10, _format_planar_trap),
    _create_solve_workload("a network in the plane", "T", 2, _format_planar_trap, "net"),
    _create_solve_workload("a chain of ions", "ions", 10, _format_ion_chain),
    Workload("design", "rows", 1001, _prepare_design, _call_design),
    Workload("invert", "points", 500, _prepare_invert, _call_invert),
    Workload("identify", "times", 150, _prepare_identify, _call_identify),
    Workload("weighted POD", "points", 10_000, lambda _: [], _call_weighted_pod),
    _create_script_workload("ebnet", "ladder", *LADDER_OPTIONS),
    _create_script_workload("run_trap", "ladder", *LADDER_OPTIONS),
    _create_script_workload("run_quantum", "ladder", *LADDER_OPTIONS),
    _create_script_workload("tise_inverse", "potentials"),
    _create_script_workload("run_beyond", "precision"),
)


def time_python_call(feature: str, size: int) -> float:
    """Return the best time in seconds of the Python call of `feature` at `size`."""
    calls = {workload.feature: workload.call for workload in WORKLOADS if workload.call}
    call = partial(calls[feature], size)
    warm_up_seconds = measure_seconds(call)
    if warm_up_seconds >= ONE_REPEAT_BELOW_SECONDS:
        return warm_up_seconds
    return measure_seconds(call, 3 if warm_up_seconds < THREE_REPEATS_BELOW_SECONDS else 1)


if __name__ == "__main__":
    print(time_python_call(sys.argv[1], int(sys.argv[2])))
