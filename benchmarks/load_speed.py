"""Compare the time of `ek.load` with that of the solve that it restores, for every solver.

python -m benchmarks.load_speed --out results
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import ermakov as ek
from benchmarks.comparison import measure_seconds
from benchmarks.reports.load_speed import LoadSpeed, LoadTiming, build_table
from ermakov.cli.command import create_app, run_app
from ermakov.core.runtime import limit_blas_threads
from ermakov.experiments.sweep.provenance import get_provenance
from ermakov.experiments.sweep.store import write_document
from ermakov.experiments.sweep.tables import print_table
from ermakov.problems.equations import Problem

REPEAT_COUNT = 3
SUPERPOSITION = "(1 + 0.6*i*x) * exp(-(x - 0.4)^2/1.7)"
COUPLED_TRAP = [[1.2, "0.3*cos(0.6*t)"], ["0.3*cos(0.6*t)", 0.9]]


def iterate_cases() -> Iterator[tuple[str, Problem, str]]:
    """Yield a name, a problem and a method for each solver, in sizes that take about a second."""
    wave: Callable[..., Problem] = partial(ek.Schrodinger, initial=SUPERPOSITION)
    density: Callable[..., Problem] = partial(ek.FokkerPlanck, D=0.6, initial="exp(-x^4)")
    plane: Callable[..., Problem] = partial(
        ek.Schrodinger, omega2=COUPLED_TRAP, initial="(x + 0.2) * exp(-(x^2 + y^2)/2)"
    )
    chain = 1.4 * np.eye(100) - 0.2 * (np.eye(100, k=1) + np.eye(100, k=-1))
    yield "ψ over 30,000 periods", wave(omega2="1 + 0.3*cos(0.7*t)", T=2e5), "exact"
    yield "u over 400,000 relaxation times", density(gamma="2 + sin(t)", T=2e5), "exact"
    yield "100 ions", ek.Schrodinger(omega2=chain, initial=ek.Eigenstate(0), T=30), "exact"
    yield "ψ in a harmonic trap", wave(omega2="1 + 0.3*cos(0.7*t)", T=50), "grid"
    yield (
        "a condensate, with a function",
        wave(omega2=1, g=2, potential=lambda x, t: 0.05 * x**4, T=5),
        "auto",
    )
    yield "a drift, as a function", density(drift=lambda x, t: np.sin(2 * x - t) - x, T=3), "auto"
    yield "a porous medium", ek.PorousMedium(D=0.7, exponent=3, initial="exp(-x^2)", T=1), "auto"
    yield "ψ in the plane", plane(T=10), "grid"
    yield "ψ by a network", wave(omega2=1, initial=ek.Eigenstate(8), T=10), "net"
    yield "a chain of networks", wave(omega2=1, g=1, T=0.5), "net"
    yield "a network in the plane", plane(T=2), "net"


def time_case(name: str, problem: Problem, method: str, path: Path) -> LoadTiming:
    """Measure the best times of `solve` and `load`.

    Parameters
    ----------
    name : str
        The name of the case.
    problem : Problem
        Its construction is timed only as part of `load`.
    method : str
        The argument of `solve`.
    path : Path
        Where to save the solution.
    """
    solve = partial(ek.solve, problem, method, progress=False)
    solve().save(path)
    return LoadTiming(
        name=name,
        method=method,
        solve_seconds=measure_seconds(solve, REPEAT_COUNT),
        load_seconds=measure_seconds(partial(ek.load, path), REPEAT_COUNT),
        megabytes=path.stat().st_size / 1e6,
    )


def main(*, out: Path = Path("runs")) -> None:
    """Write OUT/load-speed.json and print its table.

    Parameters
    ----------
    out
        The output directory.
    """
    with limit_blas_threads(), tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "solution.safetensors")
        timings = tuple(time_case(*case, path) for case in iterate_cases())
    result = LoadSpeed(timings=timings, provenance=get_provenance())
    write_document(out / "load-speed.json", result)
    print_table(build_table(result))


if __name__ == "__main__":
    run_app(create_app("benchmarks.load_speed", __doc__, main))
