"""Saved solutions of format version 1, which hold a problem and a network but no solver state.

The *field* is the potential or the drift velocity that is added to the harmonic trap. Version 1
tabulates it on *panels*: intervals of t and of x, each with the same Gauss-Legendre nodes.
"""

from functools import partial
from typing import Any

import numpy as np

from ermakov.core.arrays import Array
from ermakov.numerics import gauss_legendre
from ermakov.problems.coefficients.fitted_field import compress_rows
from ermakov.problems.coefficients.integral import RunningIntegral
from ermakov.problems.equations import Problem
from ermakov.problems.initial_states.sampled_state import compute_initial_energy
from ermakov.problems.initial_states.samples import Samples
from ermakov.problems.serialization import deserialize_problem
from ermakov.solutions.observables import compute_harmonic_energy
from ermakov.solutions.solution import Solution
from ermakov.solvers.registry import select_solver
from ermakov.solvers.solve import solve_without_warning

ENERGY_TOLERANCE = 1e-8  # relative difference within which two energies are considered equal


def load_version_1(header: dict[str, Any]) -> Solution:
    """Restore the network that `header` holds, or else solve its problem again."""
    description = dict(header["problem"])
    for name in ("potential", "drift"):
        if isinstance(description.get(name), dict):
            field = description[name]
            description[name] = _convert_field(field["x_edges"], field["t_edges"], field["values"])
    problem = deserialize_problem(description)
    initial = description["initial"]
    if not problem.is_complex and isinstance(initial, dict) and "before" in initial:
        before = initial["before"] | {"energy": _convert_drift_energy(problem)}
        problem = deserialize_problem(description | {"initial": initial | {"before": before}})

    if header["method"] == "net":
        module = select_solver(problem, "net").get_module()
        solution = module.restore_solution(problem, header | {"state": None})
    else:
        solution = solve_without_warning(problem, header["method"], header.get("tolerance"))
    if "sha256" not in header:  # with no checksum, evaluate now to detect corruption
        solution.columns([0, problem.T])
    return solution


def _convert_field(x_edges: Array, t_edges: Array, values: Array) -> dict[str, Array]:
    """Convert version 1's `values`, at all nodes in t and x, to the arrays of a `FittedField`."""
    node_count = gauss_legendre.NODE_COUNT
    panels = values.reshape(len(t_edges) - 1, node_count, -1)
    at_start, at_end = gauss_legendre.compute_interpolation_weights(np.array([0.0, 1.0]))
    end_rows = np.array([at_start @ panels[0], at_end @ panels[-1]])
    # Each panel of x is approximated relative to its own magnitude, or to the median if larger.
    sizes = np.abs(values).reshape(-1, len(x_edges) - 1, node_count).max(axis=(0, 2))
    sizes = np.maximum(sizes, np.median(sizes) or sizes.max() or 1).repeat(node_count)
    basis, weights = compress_rows([*panels, end_rows], sizes)
    return {"x_edges": x_edges, "t_edges": t_edges, "basis": basis, "weights": weights}


def _convert_drift_energy(problem: Problem) -> float:
    """Return the initial added energy relative to the potential's minimum, not to x = 0.

    Version 1 stores the energy relative to x = 0, and not the drift before t = 0. Either that is
    the problem's drift, or the initial state is its Boltzmann density. The stored energy determines
    which; the result is NaN if it cannot.
    """
    initial = problem.initial
    samples = problem.initial_samples
    field = problem.field
    if field is None and initial.added_energy == 0:
        return 0.0
    trap = {name: float(value) for name, value in initial.trap.items()}
    harmonic_energy = float(compute_harmonic_energy(initial.moments, **trap))
    boltzmann_energy = _compute_boltzmann_energy(samples, trap["D"]) - harmonic_energy
    if field is None:
        return boltzmann_energy
    drift_energy = compute_initial_energy(field, trap, samples)
    if np.isclose(drift_energy, boltzmann_energy, ENERGY_TOLERANCE, ENERGY_TOLERANCE * trap["D"]):
        return drift_energy
    if not field.x_range[0] < 0 < field.x_range[1]:
        return np.nan
    # Recompute version 1's energy ⟨U⟩ for the problem's drift, with U(x) = −∫₀ˣ drift dx.
    x, weights = samples.oversample(3)
    integral = RunningIntegral(partial(field.evaluate_at_time, t=0), max(x[-1], 0), min(x[0], 0))
    version_1_energy = integral(np.array(0.0)) - integral(x) @ weights / weights.sum()
    is_same_drift = np.isclose(
        version_1_energy, initial.added_energy, ENERGY_TOLERANCE, ENERGY_TOLERANCE * trap["D"]
    )
    return drift_energy if is_same_drift else boltzmann_energy


def _compute_boltzmann_energy(samples: Samples, D: float) -> float:
    """Return ⟨U − min U⟩ = D (log max u − ⟨log u⟩) for a density u ∝ exp(−U/D)."""
    x = samples.compute_offsets(0)
    # The maximum of u lies within one spacing of the largest sample.
    near_peak = x[samples.values.argmax()] + samples.spacing * np.linspace(-1, 1, 2**15 + 1)
    _, density = samples.oversample(4)
    density = density[density > 0]
    return float(D * (np.log(samples(near_peak).max()) - density @ np.log(density) / density.sum()))
