"""Compare the speed of `ek.solve` with that of baseline solvers, and measure how it scales.

pip install ".[benchmarks]"  # unpinned, since py-pde's Numba lags behind NumPy
python -m benchmarks.solver_speed --out results
"""

import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ermakov as ek
from benchmarks.baselines import (
    BaselineProblem,
    create_collocation_solver,
    create_py_pde_solver,
    create_qutip_solver,
    create_split_step_solver,
)
from benchmarks.comparison import (
    ConfiguredSolver,
    TunableBaseline,
    compare_solvers,
    measure_seconds,
)
from benchmarks.reports.solver import SizeTiming, SolverComparison, SolverSpeed, build_solver_tables
from ermakov.cli.command import create_app, run_app
from ermakov.core.arrays import Array
from ermakov.core.runtime import limit_blas_threads
from ermakov.experiments.sweep.provenance import get_provenance
from ermakov.experiments.sweep.store import write_document
from ermakov.experiments.sweep.tables import print_table
from ermakov.problems.equations import Problem

EXAMPLES_DIRECTORY = Path(__file__).parent.parent / "examples"
SUPERPOSITION = "(1 + sqrt(2)*(x^2 - 1/2)) * exp(-x^2/2)"
EXPANSION_END_TIME = 1 + 50 * np.pi  # the ramp, then a quarter period at ω = 0.01


class ComparisonCase(NamedTuple):
    """A problem in the form that each solver takes, with the baselines to compare on it.

    Attributes
    ----------
    name : str
    task : BaselineProblem
        The problem for the baselines, with the output points.
    target_error : float
        The relative L2 error that each baseline must reach.
    create_from_formulas, create_from_functions : callable
        Construct the problem for `ek.solve`, from formulas and from Python functions.
    baselines : dict of str to TunableBaseline
        By solver name.
    """

    name: str
    task: BaselineProblem
    target_error: float
    create_from_formulas: Callable[[], Problem]
    create_from_functions: Callable[[], Problem]
    baselines: dict[str, TunableBaseline]


def create_driven_case() -> ComparisonCase:
    """Return the case of a superposition in a periodically driven oscillator."""
    task = BaselineProblem(
        stiffness=lambda t: (1 + 0.7 * np.sin(np.pi * t)) ** 2,
        initial_state=lambda x: (1 + np.sqrt(2) * (x**2 - 0.5)) * np.exp(-(x**2) / 2),
        x=np.linspace(-6, 6, 201),
        t=np.linspace(0, 20, 41),
    )
    qutip = TunableBaseline(
        partial(create_qutip_solver, task),
        {"levels": [110, 124, 138, 160], "omega": [1, 1.2], "tolerance": [1e-9, 1e-10, 1e-11]},
    )
    split_step = TunableBaseline(
        partial(create_split_step_solver, task),
        {"points": [144, 160], "spacing": [0.19], "longest_step": [0.036, 0.032, 0.03]},
    )
    equation = partial(ek.Schrodinger, T=20)
    return ComparisonCase(
        name="driven oscillator to T = 20",
        task=task,
        target_error=1e-8,
        create_from_formulas=lambda: equation(
            omega2="(1 + 0.7*sin(pi*t))^2", initial=SUPERPOSITION
        ),
        create_from_functions=lambda: equation(omega2=task.stiffness, initial=task.initial_state),
        baselines={"QuTiP": qutip, "split-step": split_step},
    )


def create_expansion_case() -> ComparisonCase:
    """Return the case of a ground state that expands after ω is ramped from 1 to 0.01."""
    task = BaselineProblem(
        stiffness=lambda t: np.maximum(1 - 0.99 * t, 0.01) ** 2,
        initial_state=lambda x: np.pi**-0.25 * np.exp(-(x**2) / 2),
        x=np.linspace(-300, 300, 201),
        t=np.linspace(0, EXPANSION_END_TIME, 41),
        static_time=1,
    )
    qutip = TunableBaseline(
        partial(create_qutip_solver, task),
        {"levels": [1800], "omega": [0.01], "tolerance": [1e-10, 1e-11]},
    )
    split_step = TunableBaseline(
        partial(create_split_step_solver, task),
        {"points": [1920, 2048, 2160], "spacing": [0.5], "longest_step": [0.17, 0.143, 0.126]},
    )
    equation = partial(ek.Schrodinger, T=EXPANSION_END_TIME)
    ramp = ek.Piecewise([1], ["(1 - 0.99*t)^2", 1e-4])
    return ComparisonCase(
        name="100-fold expansion",
        task=task,
        target_error=1e-8,
        create_from_formulas=partial(equation, omega2=ramp, initial=ek.Eigenstate(0)),
        create_from_functions=lambda: equation(omega2=task.stiffness, initial=task.initial_state),
        baselines={"QuTiP": qutip, "split-step": split_step},
    )


def create_breathing_case() -> ComparisonCase:
    """Return the case of a bimodal density under oscillating stiffness and diffusion."""

    def compute_stiffness(t: Array) -> Array:
        modulation = np.sin(4 * np.pi * t)
        return 2 * (1 + 0.9 * modulation)

    def compute_initial_density(x: Array) -> Array:
        right_exponent = -((x - 0.8) ** 2) / 0.18
        left_exponent = -((x + 0.8) ** 2) / 0.18
        return np.exp(right_exponent) + np.exp(left_exponent)

    task = BaselineProblem(
        stiffness=compute_stiffness,
        initial_state=compute_initial_density,
        x=np.linspace(-4, 4, 201),
        t=np.linspace(0, 1, 41),
        D=lambda t: 1 + 0.5 * np.sin(2 * np.pi * t),
    )
    py_pde = TunableBaseline(
        partial(create_py_pde_solver, task),
        {"cells": [5937, 7000], "half_width": [5.3], "tolerance": [1e-8, 1e-9]},
    )
    collocation = TunableBaseline(
        partial(create_collocation_solver, task),
        {"points": [52, 56, 64], "half_width": [4.8, 5.2], "tolerance": [1e-6, 1e-7, 1e-8]},
    )
    return ComparisonCase(
        name="breathing trap",
        task=task,
        target_error=1e-6,
        create_from_formulas=lambda: ek.FokkerPlanck(
            D="1 + 0.5*sin(2*pi*t)",
            gamma="2*(1 + 0.9*sin(4*pi*t))",
            initial="exp(-(x - 0.8)^2/0.18) + exp(-(x + 0.8)^2/0.18)",
            T=1,
        ),
        create_from_functions=lambda: ek.FokkerPlanck(
            D=task.D, gamma=task.stiffness, initial=task.initial_state, T=1
        ),
        baselines={"py-pde": py_pde, "Fourier collocation": collocation},
    )


def compare_case(case: ComparisonCase) -> SolverComparison:
    """Time `ek.solve` and the baselines on `case`, with the grid solver as the reference."""
    problem = case.create_from_formulas()
    x = case.task.x
    t = case.task.t

    def configure_solver(settings: str, create_problem: Callable[[], Problem]) -> ConfiguredSolver:
        return ConfiguredSolver(settings, lambda: ek.solve(create_problem())(x, t))

    solvers = {
        "ermakov": configure_solver("formulas", case.create_from_formulas),
        "ermakov, with its scan": configure_solver("functions", case.create_from_functions),
        "ermakov, without stating it": configure_solver("a stated problem", lambda: problem),
    }
    reference = ek.solve(problem, "grid")(x, t)
    return compare_solvers(case.name, case.target_error, reference, solvers, case.baselines)


def iterate_scaling_cases() -> Iterator[tuple[str, int, Callable[[], Array]]]:
    """Yield the name of a quantity that grows, its value, and a call that solves at that size."""

    def solve_wavefunction(
        omega2: str | float | ek.Table, T: float, point_count: int = 201, time_count: int = 41
    ) -> Array:
        problem = ek.Schrodinger(omega2=omega2, initial=SUPERPOSITION, T=T)
        return ek.solve(problem)(np.linspace(-6, 6, point_count), np.linspace(0, T, time_count))

    def solve_density(gamma: str | ek.Table, point_count: int = 201, time_count: int = 41) -> Array:
        problem = ek.FokkerPlanck(D=1, gamma=gamma, initial="(1 + x^2)*exp(-x^2)", T=10)
        return ek.solve(problem)(np.linspace(-6, 6, point_count), np.linspace(0, 10, time_count))

    drive = "1 + 0.3*cos(0.7*t)"
    for count in (10, 100, 1000, 10_000, 100_000):
        yield "periods, ψ", count, partial(solve_wavefunction, drive, 2 * np.pi * count)
    for row_count in (100, 10_000, 100_000, 1_000_000):
        t = np.linspace(0, 10, row_count)
        table = ek.Table(t, np.random.default_rng(0).uniform(0.5, 1.5, row_count))
        yield "table rows, ψ", row_count, partial(solve_wavefunction, table, 10)
        yield "table rows, u", row_count, partial(solve_density, table)
    for count in (100, 1000, 3000):
        yield "output values, ψ", count**2, partial(solve_wavefunction, drive, 10, count, count)
        yield "output values, u", count**2, partial(solve_density, drive, count, count)
    for factor in (10, 100, 10_000):  # a free wave packet's width grows in proportion to T
        yield "expansion, ψ", factor, partial(solve_wavefunction, omega2=0, T=factor)


def measure_scaling(quantity: str, size: int, call: Callable[[], Array]) -> SizeTiming:
    """Return the best time and peak allocation of `call`, labeled with `quantity` and `size`."""
    tracemalloc.start()
    traced_seconds = measure_seconds(call)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    seconds = measure_seconds(call, repeat_count=5 if traced_seconds < 0.5 else 1)
    return SizeTiming(quantity=quantity, size=size, seconds=seconds, megabytes=peak_bytes / 1e6)


def time_commands() -> Iterator[tuple[str, float]]:
    """Yield the arguments of typical ``ermakov`` commands, each with its best time in seconds."""
    commands = [["--help"], ["design", "--frequency", "250", "2.5", "--T", "0.006"]]
    commands += [["solve", str(path)] for path in sorted(EXAMPLES_DIRECTORY.glob("*.toml"))]
    with tempfile.TemporaryDirectory() as output_directory:
        for arguments in commands:
            command = [sys.executable, "-m", "ermakov", *arguments]
            if arguments != ["--help"]:
                command += ["--out", output_directory, "--overwrite"]
            seconds = measure_seconds(partial(subprocess.check_output, command), repeat_count=3)
            yield " ".join(Path(argument).name for argument in arguments), seconds


def main(*, out: Path = Path("runs")) -> None:
    """Write OUT/solver-speed.json and print its tables.

    Parameters
    ----------
    out
        The output directory.
    """
    cases = create_driven_case(), create_expansion_case(), create_breathing_case()
    with limit_blas_threads():
        comparisons = tuple(map(compare_case, cases))
        sizes = tuple(measure_scaling(*case) for case in iterate_scaling_cases())
    commands = tuple(time_commands())
    result = SolverSpeed(
        comparisons=comparisons, sizes=sizes, commands=commands, provenance=get_provenance()
    )
    write_document(out / "solver-speed.json", result)
    for table in build_solver_tables(result).values():
        print_table(table)


if __name__ == "__main__":
    run_app(create_app("benchmarks.solver_speed", __doc__, main))
