"""The `ermakov` command, with the subcommands solve, design, invert and identify.

Each subcommand's docstring is its ``--help`` text. The numerical modules are imported lazily, so
that ``--help`` does not load NumPy.
"""

import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter
lazy import numpy as np

from ermakov.cli.command import MULTIPLE_VALUES, create_app, run_app
from ermakov.core.errors import InputError
from ermakov.io.files import format_json, record_input_paths
lazy from ermakov.cli import solve_output
lazy from ermakov.identification.datafile import read_covariances
lazy from ermakov.identification.fit import OUTPUT_FILENAMES as TRAP_FILENAMES
lazy from ermakov.identification.fit import identify
lazy from ermakov.inverse.datafile import read_densities
lazy from ermakov.inverse.fit import OUTPUT_FILENAMES as FIT_FILENAMES
lazy from ermakov.inverse.fit import invert
lazy from ermakov.io.output_directory import (
    OutputTransaction,
    is_input_file,
    open_transaction,
    open_unused_directory,
)
lazy from ermakov.problems.serialization import read_problem
lazy from ermakov.protocols.protocol import OUTPUT_FILENAMES as PROTOCOL_FILENAMES
lazy from ermakov.protocols.protocol import design
lazy from ermakov.solvers.solve import solve

# The limit on --times × --points, since values.csv is formatted in memory.
MAX_OUTPUT_ROW_COUNT = 10_000_000

app = create_app("ermakov", "Solve a trap, design a protocol, or recover a trap from measurements.")


@app.command(name="solve")
def run_solve(
    file: Path,
    /,
    *,
    method: Literal["auto", "exact", "frame", "grid", "net"] = "auto",
    tolerance: float | None = None,
    seed: int = 0,
    max_seconds: float = 60,
    device: str = "cpu",
    times: int = 101,
    points: int = 201,
    out: Path | None = None,
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Solve the Fokker-Planck, Schrödinger or porous-medium problem in a TOML file.

    Writes observables.csv, values.csv, solution.png and solution.safetensors, and for a coupled
    quantum trap covariances.csv, which the identify command reads.

    Parameters
    ----------
    file
        The problem file, with the equation, its coefficients, the initial state and T.
    method
        The solver: exact propagation in a harmonic trap, time stepping in the Ermakov frame or on
        a laboratory grid, or a neural network.
    tolerance
        The target relative error of a network, or of any solver for an anharmonic problem.
    seed
        The random seed of the network.
    max_seconds
        The time limit for training the network. Ctrl-C stops sooner, and keeps the best weights.
    device
        The device that trains the network: cpu, cuda or cuda:N.
    times
        The number of evenly spaced times in [0, T] to write.
    points
        The number of evenly spaced positions to write at each time.
    out
        The output directory. By default it is runs/NAME for NAME.toml, and with --json no files
        are written.
    overwrite
        Replace existing output files.
    json
        Print the observables as one JSON object instead of a summary.
    """
    if min(times, points) < 2 or times * points > MAX_OUTPUT_ROW_COUNT:
        raise InputError(
            "--times and --points must be 2 or more, with a product up to "
            f"{MAX_OUTPUT_ROW_COUNT:,}; got {times} and {points}"
        )
    with record_input_paths() as input_paths:
        problem = read_problem(file)
    filenames = solve_output.list_filenames(problem)
    t = np.linspace(0, problem.T, times)
    with _open_output(out, file.stem, filenames, input_paths, overwrite, json) as output:
        solution = solve(
            problem, method, tolerance=tolerance, seed=seed, max_seconds=max_seconds, device=device
        )
        if output:
            solve_output.write_solution(solution, output.staging_directory, t, points)
            for path in solve_output.find_stale_files(output.directory, filenames):
                if not is_input_file(path, input_paths):
                    output.stale_filenames.append(path.name)
        if json:
            text = solve_output.format_solution_json(solution, t)
        else:
            text = _format_summary(solution, filenames, output)
    print(text, end="")


@app.command(name="design")
def run_design(
    *,
    omega2: Annotated[list[float] | None, MULTIPLE_VALUES] = None,
    frequency: Annotated[list[float] | None, MULTIPLE_VALUES] = None,
    gamma: Annotated[list[float] | None, MULTIPLE_VALUES] = None,
    center: Annotated[list[float] | None, MULTIPLE_VALUES] = None,
    T: Annotated[float | None, Parameter(name=["--T", "--duration"])] = None,
    D: Annotated[float | None, Parameter(name="--D")] = None,
    mass: float | None = None,
    hbar: float | None = None,
    min_stiffness: float | None = None,
    max_stiffness: float | None = None,
    max_lead: float | None = None,
    rows: int = 1001,
    out: Path | None = None,
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Design frictionless expansion, compression or transport, or swift equilibration.

    Give one of --omega2, --frequency and --gamma. Writes the schedule of the trap to protocol.csv,
    with protocol.json and protocol.png.

    Parameters
    ----------
    omega2
        The squared angular frequency of a quantum trap: one value, or the initial and the final.
    frequency
        The frequency ω/2π of a quantum trap: one value, or the initial and the final.
    gamma
        The stiffness of a trap on a diffusing particle: one value, or the initial and the final.
    center
        The initial and the final position of the trap, for transport.
    T
        The duration. By default it is the shortest that satisfies the bounds.
    D
        The diffusivity, by default 1. It affects the work and the residuals of a transport, but
        not the schedule.
    mass
        The particle's mass, by default 1. It affects the quanta that a transport excites, but not
        the schedule.
    hbar
        The reduced Planck constant in the units of mass, center and T, by default 1. It affects
        the quanta and the work, but not the schedule.
    min_stiffness
        The lower bound on omega2 or gamma. Zero forbids an expulsive trap.
    max_stiffness
        The upper bound on omega2 or gamma.
    max_lead
        The upper bound on the distance from the trap's center to the mean position.
    rows
        The number of rows in the schedule.
    out
        The output directory. By default it is runs/design, and with --json no files are written.
    overwrite
        Replace existing output files.
    json
        Print the protocol as one JSON object instead of a summary.
    """
    protocol = design(
        omega2=omega2,
        frequency=frequency,
        gamma=gamma,
        center=center or 0,
        T=T,
        D=D,
        mass=mass,
        hbar=hbar,
        min_stiffness=min_stiffness,
        max_stiffness=max_stiffness,
        max_lead=max_lead,
    )
    with _open_output(out, "design", PROTOCOL_FILENAMES, [], overwrite, json) as output:
        if output:
            protocol.write(output.staging_directory, rows)
        if json:
            text = format_json(protocol.as_dict(rows))
        else:
            text = _format_summary(protocol.summary(rows), PROTOCOL_FILENAMES, output)
    print(text, end="")


@app.command(name="invert")
def run_invert(
    file: Path,
    /,
    *,
    energies: Annotated[list[float], MULTIPLE_VALUES],
    density_noise: Annotated[list[float] | None, MULTIPLE_VALUES] = None,
    energy_noise: Annotated[list[float] | None, MULTIPLE_VALUES] = None,
    mass: float = 1,
    hbar: float | None = None,
    method: Literal["spline", "net"] = "spline",
    seed: int = 0,
    sheet: str | None = None,
    columns: Annotated[list[str] | None, MULTIPLE_VALUES] = None,
    out: Path | None = None,
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Estimate the potential V(x), with a 95% band, from densities and energies.

    Writes potential.csv, fit.json, fit.png and fit.pdf.

    Parameters
    ----------
    file
        A table (CSV, TSV, aligned text or xlsx) with a column of x, then the density of each
        state, ground state first.
    energies
        The energy of each state, ground state first.
    density_noise
        The standard deviation of the densities: one value, or one for each state. By default it
        is estimated from the data.
    energy_noise
        The standard deviation of the energies: one value, or one for each state. By default it is
        2% of the mean level spacing, or of ħω/4 for the ground state's width if that is larger.
    mass
        The particle's mass, in the units of x and the energies.
    hbar
        The reduced Planck constant, in the same units. By default it is 1, but a mass in kg
        requires it.
    method
        The estimator: a spline, or the slower and less precise Project-2 network.
    seed
        The random seed of the network's weights.
    sheet
        The name of the worksheet to read, if several contain tables.
    columns
        The names of the density columns, ground state first, if the file has others beside x.
    out
        The output directory. By default it is runs/NAME for NAME.csv, and with --json no files
        are written.
    overwrite
        Replace existing output files.
    json
        Print the result as one JSON object instead of a summary.
    """
    x, densities = read_densities(file, sheet, columns or ())
    if len(densities) > len(energies) and not columns:
        raise InputError(
            f"{file} has {len(densities)} columns beside x, for {len(energies)} energies; "
            "give one energy for each state, or name the states with --columns"
        )
    with _open_output(out, file.stem, FIT_FILENAMES, [file], overwrite, json) as output:
        noise_stds = (density_noise, energy_noise)
        fit = invert(x, densities, energies, *noise_stds, mass, hbar, method=method, seed=seed)
        if output:
            fit.write(output.staging_directory)
        text = format_json(fit.as_dict()) if json else _format_summary(fit, FIT_FILENAMES, output)
    print(text, end="")


@app.command(name="identify")
def run_identify(
    file: Path,
    /,
    *,
    samples: int | None = None,
    sheet: str | None = None,
    columns: Annotated[list[str] | None, MULTIPLE_VALUES] = None,
    out: Path | None = None,
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Estimate the trap Ω²(t), with a 95% band, from covariances of x and v = p/m over time.

    Writes omega2.csv, trap.json, trap.png and trap.pdf.

    Parameters
    ----------
    file
        A table (CSV, TSV, aligned text or xlsx) with the columns t, xx, xv, vv for one axis, or
        t, x1x1, x1x2, x1v1 and so on for several.
    samples
        The number of samples from which each covariance was computed, if the file has no samples
        column. By default the noise is estimated from the data.
    sheet
        The name of the worksheet to read, if several contain tables.
    columns
        The names of the covariance and samples columns, if the file has others beside t.
    out
        The output directory. By default it is runs/NAME for NAME.csv, and with --json no files
        are written.
    overwrite
        Replace existing output files.
    json
        Print the result as one JSON object instead of a summary.
    """
    times, covariances, sample_counts = read_covariances(file, sheet, columns or ())
    if samples is not None and sample_counts is not None:
        raise InputError(f"{file} has a samples column; omit --samples {samples}")
    with _open_output(out, file.stem, TRAP_FILENAMES, [file], overwrite, json) as output:
        fit = identify(times, covariances, samples if sample_counts is None else sample_counts)
        if output:
            fit.write(output.staging_directory)
        text = format_json(fit.as_dict()) if json else _format_summary(fit, TRAP_FILENAMES, output)
    print(text, end="")


@contextmanager
def _open_output(
    output_directory: Path | None,
    default_name: str,
    filenames: Collection[str],
    input_paths: Collection[Path],
    overwrite: bool,
    prints_json: bool,
) -> Iterator[OutputTransaction | None]:
    """Lock and check the output directory before the computation; yield None for --json alone."""
    if output_directory is None and prints_json:
        yield None
        return
    if output_directory is None:
        transaction = open_unused_directory(Path("runs", default_name), overwrite)
    else:
        transaction = open_transaction(output_directory)
    with transaction as output:
        output.check_replaceable(filenames, overwrite, input_paths)
        yield output
        # The lock does not stop other programs from creating a file during the computation.
        output.check_replaceable(filenames, overwrite, input_paths)


def _format_summary(
    result: object, filenames: Collection[str], output: OutputTransaction | None
) -> str:
    assert output is not None  # only --json has no output directory
    return f"{result}\nWrote {', '.join(filenames)} in {output.directory}\n"


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Replace `warnings.showwarning`, to omit the category and the source line."""
    print(f"warning: {message}", file=sys.stderr)


def main() -> None:
    """Run the `ermakov` command on ``sys.argv``, with each warning as one line."""
    with warnings.catch_warnings():
        warnings.showwarning = _print_warning
        run_app(app)
