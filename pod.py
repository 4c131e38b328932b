"""Weighted proper orthogonal decomposition (POD): step 7 of the Project 2 architecture.

The experiments apply it to the learned states and raw outputs of the Project 2 network, and to
exact solutions in the lab frame and in the Ermakov frame.
"""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import override

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from ermakov.core.arrays import Array, as_finite_array
from ermakov.core.errors import InputError
from ermakov.numerics.points import compute_trapezoid_weights
lazy import quantum
lazy import tise_inverse
lazy import trap
lazy from ermakov.cli.command import run_app
lazy from ermakov.experiments.ladders.family import Case
lazy from ermakov.experiments.project2.frame_ranks import compare_frame_ranks
lazy from ermakov.experiments.project2.job import NetworkJob
lazy from ermakov.experiments.project2.records import NetworkRecord
lazy from ermakov.experiments.project2.tables import build_pod_report, build_rank_table
lazy from ermakov.experiments.project2.wells import GRID
lazy from ermakov.experiments.sweep.figures import create_figure, draw_heatmap
lazy from ermakov.experiments.sweep.store import RunStore
lazy from ermakov.experiments.sweep.study import Study, create_study_app
lazy from ermakov.experiments.sweep.tables import ReportTable
lazy from ermakov.frames.quantum import QuantumState

EQUALITY_TOLERANCE = 1e-5  # singular values with a smaller relative gap differ only by rounding
NULL_TOLERANCE = 1e-12  # relative to the largest singular value; smaller ones are rounding error
CURVE_COLORS = ("#332288", "#44AA99", "#CC6677", "#999933")  # a panel shows this many curves

EXPERIMENTS = {
    "pod-states": "POD of the network's orthonormal states and of its raw outputs",
    "pod-frames": "POD of families II and III, in the lab frame and in the Ermakov frame",
}


class DegenerateSpectrumWarning(UserWarning):
    """Some POD modes are determined only up to a rotation among themselves."""


@dataclass(frozen=True, repr=False)
class POD:
    """The result of `weighted_pod`, for which ``snapshots == modes @ coefficients``.

    The modes are orthonormal in the inner product ⟨f, g⟩ = Σ wᵢ f(xᵢ)* g(xᵢ). Their number is the
    smaller of the numbers of points and snapshots.

    Attributes
    ----------
    x : ndarray, shape (points,)
        The grid, in the order given.
    weights : ndarray, shape (points,)
        The weights wᵢ of the trapezoidal rule, which include the spacing Δx.
    singular_values : ndarray, shape (modes,)
        The σ_k, in decreasing order.
    modes : ndarray, shape (points, modes)
        The modes u_k at `x`, one in each column.
    coefficients : ndarray, shape (modes, snapshots)
        The overlaps C_kn = ⟨u_k, ψ_n⟩ of the modes with the snapshots.
    composition : ndarray, shape (snapshots, modes)
        The matrix V_nk of right singular vectors, with orthonormal columns.
    degenerate : list of list of int
        The indices of each group of modes whose singular values agree to within the tolerance.
    """

    x: Array
    weights: Array
    singular_values: Array
    modes: Array
    coefficients: Array
    composition: Array
    degenerate: list[list[int]]

    @property
    def energy_fractions(self) -> Array:
        """The fraction σ_k² / Σσ_j² of the snapshots' squared norm in each mode."""
        energies = (self.singular_values / self.singular_values[0]) ** 2
        return energies / energies.sum()

    def modes_needed(self, error: float) -> int:
        """Count the leading modes that reconstruct the snapshots to a given accuracy.

        Parameters
        ----------
        error : float
            The largest acceptable relative L2 error, over all snapshots together.

        Returns
        -------
        int
            The smallest sufficient number of modes.
        """
        # Entry j is the squared relative error of omitting the last j + 1 modes.
        truncated_fractions = np.cumsum(self.energy_fractions[::-1])
        return int(np.count_nonzero(truncated_fractions > error**2))

    @property
    def note(self) -> str:
        """A message that explains a degenerate spectrum; empty if `degenerate` is empty."""
        if not self.degenerate:
            return ""
        groups = " and ".join(f"{group[0]} to {group[-1]}" for group in self.degenerate)
        return (
            f"The spectrum is degenerate: modes {groups} share a singular value, as those of "
            "orthonormal snapshots do. Any rotation of them is equally valid, so their mixing is "
            "arbitrary. Modes whose values agree to rounding error were aligned with the reference."
        )

    def __repr__(self) -> str:
        values = np.array2string(self.singular_values, precision=4, threshold=8)
        summary = f"POD of {len(self.composition)} snapshots; singular values {values}"
        return f"{summary}\n{self.note}".strip()

    def draw(self, figure: Figure) -> None:
        """Draw the steps of the decomposition, as in Project 2's diagram "POD Diagnostics".

        Parameters
        ----------
        figure : matplotlib.figure.Figure
            An empty figure, which receives 3 × 3 panels. They show the first four snapshots and
            modes, with and without the weights, the spectrum, and four matrices. Complex values
            are shown by their real part or their modulus.
        """
        panels = figure.subplots(3, 3).ravel()
        sqrt_weights = np.sqrt(self.weights)[:, None]
        snapshots = self.modes @ self.coefficients
        prefix = "Re " if np.iscomplexobj(snapshots) else ""
        curve_panels = [
            (r"Snapshots $\psi_n$", "n", snapshots),
            (r"Weighted, $\sqrt{w\Delta x}\,\psi_n$", "n", sqrt_weights * snapshots),
            ("Euclidean modes $u_k$", "k", sqrt_weights * self.modes),
            (r"Aligned modes $u_k/\sqrt{w\Delta x}$", "k", self.modes),
        ]
        order = np.argsort(self.x)
        for axes, (title, symbol, columns) in zip(panels[:4], curve_panels, strict=True):
            for index, curve in enumerate(columns[order, : len(CURVE_COLORS)].T.real):
                label = f"${symbol}={index}$"
                axes.plot(self.x[order], curve, color=CURVE_COLORS[index], label=label)
            axes.set(title=prefix + title, xlabel="$x$")
            axes.legend(handlelength=0.8, handletextpad=0.4)
        self._draw_spectrum(panels[4])
        V = self.composition
        draw_heatmap(panels[5], self.coefficients.real, prefix + "Overlaps $C_{kn}$", "$k$", "$n$")
        draw_heatmap(panels[6], V.real, prefix + "Composition $V_{nk}$", "$n$", "$k$")
        title = r"Orthogonality $|\langle v_j, v_k\rangle|$"
        draw_heatmap(panels[7], abs(V.conj().T @ V), title, "$j$", "$k$")
        draw_heatmap(panels[8], abs(V), r"Projections $|\langle e_n, v_k\rangle|$", "$n$", "$k$")

    def _draw_spectrum(self, axes: Axes) -> None:
        """Draw the singular values, on a logarithmic scale if they span over two decades."""
        sigma = self.singular_values
        axes.plot(sigma, "o", color=CURVE_COLORS[0], markersize=3)
        title = "Spectrum: degenerate" if self.degenerate else "Spectrum"
        axes.set(title=title, xlabel="$k$", ylabel=r"$\sigma_k$")
        if sigma[-1] < sigma[0] / 100:
            axes.set_yscale("log")
        else:
            axes.set_ylim(0, 1.2 * sigma[0])
        axes.locator_params(axis="x", integer=True)


def weighted_pod(
    x: ArrayLike, snapshots: ArrayLike, reference: ArrayLike | None = None, tolerance: float = 5e-3
) -> POD:
    """Compute the proper orthogonal decomposition of functions sampled on a grid.

    The snapshot matrix Ψ is weighted by the trapezoidal rule and factored as √(wΔx) Ψ = U Σ Vᴴ. The
    modes U/√(wΔx) are then orthonormal as functions of x, whatever the spacing of the grid.

    Parameters
    ----------
    x : array_like, shape (points,)
        Two or more distinct points, in any order and with any spacing.
    snapshots : array_like, shape (points, snapshots)
        Real or complex functions at `x`, one in each column.
    reference : array_like, shape (points, references), optional
        Functions to align the modes with; by default the snapshots. The alignment fixes what the
        factorization leaves free: the sign or phase of each mode, and the rotation within a group
        of equal singular values.
    tolerance : float, optional
        Singular values within this relative distance are reported as degenerate, because an error
        of that size in the data or in the quadrature determines their modes.

    Returns
    -------
    POD
        The modes, singular values and coefficients.

    Raises
    ------
    InputError
        If an array has the wrong shape or is not finite, `x` repeats a point, or every snapshot is
        zero.

    Warns
    -----
    DegenerateSpectrumWarning
        If the spectrum is degenerate, as that of orthonormal snapshots always is.

    Examples
    --------
    Three snapshots that are combinations of two functions need two modes.

    >>> x = np.linspace(0, np.pi, 50)
    >>> snapshots = np.column_stack([3 * np.sin(x), 4 * np.sin(x), np.sin(2 * x)])
    >>> result = weighted_pod(x, snapshots)
    >>> result.energy_fractions.round(3)
    array([0.962, 0.038, 0.   ])
    >>> result.modes_needed(1e-9)
    2
    >>> np.allclose(result.modes @ result.coefficients, snapshots)
    True
    """
    x = as_finite_array("x", x)
    distinct_count = len(np.unique(x))
    if x.ndim != 1 or distinct_count < max(len(x), 2):
        raise InputError(
            "x must be one-dimensional, with two or more points that all differ; "
            f"got shape {x.shape} with {distinct_count} distinct values"
        )
    snapshots = _validate_columns("snapshots", snapshots, x)
    reference = snapshots if reference is None else _validate_columns("reference", reference, x)
    if not snapshots.any():
        raise InputError("snapshots are all zero; pass at least one nonzero column")

    # The comments name the steps of Project 2's diagram "POD Diagnostics".
    # L² spatial weighting, and Euclidean SVD.
    weights = compute_trapezoid_weights(x)
    sqrt_weights = np.sqrt(weights)[:, None]
    weighted_snapshots = sqrt_weights * snapshots
    U, sigma, Vh = np.linalg.svd(weighted_snapshots, full_matrices=False)
    # Phase and sign alignment, extended to rotations within a degenerate group.
    weighted_reference = sqrt_weights * reference
    overlaps = U.conj().T @ weighted_reference
    rotation = np.zeros((len(sigma), len(sigma)), overlaps.dtype)
    for group in _group_singular_values(sigma, EQUALITY_TOLERANCE):
        rotation[np.ix_(group, group)] = _solve_procrustes(overlaps[group])
    # Physical mode recovery, the overlap matrix, and the temporal modes.
    modes = U @ rotation / sqrt_weights
    unaligned_coefficients = sigma[:, None] * Vh
    coefficients = rotation.conj().T @ unaligned_coefficients
    composition = Vh.conj().T @ rotation
    degenerate = [group for group in _group_singular_values(sigma, tolerance) if len(group) > 1]
    result = POD(x, weights, sigma, modes, coefficients, composition, degenerate)
    if degenerate:
        warnings.warn(result.note, DegenerateSpectrumWarning, stacklevel=2)
    return result


def _validate_columns(name: str, values: ArrayLike, x: Array) -> Array:
    """Return the argument `name` as a finite, nonempty matrix with a row for each point of `x`."""
    array = as_finite_array(name, values, allow_complex=True)
    if array.ndim != 2 or len(array) != len(x) or not array.size:
        expected = f"shape ({len(x)}, count), with one function per column"
        raise InputError(f"{name} must have {expected}; got shape {array.shape}")
    return array


def _group_singular_values(sigma: Array, tolerance: float) -> list[list[int]]:
    """Group the indices of the values within the relative `tolerance` of their group's largest.

    Each value at the level of rounding error forms a group of its own.
    """
    groups = [[0]]
    for index in range(1, len(sigma)):
        group_maximum = sigma[groups[-1][0]]
        if sigma[index] > max((1 - tolerance) * group_maximum, NULL_TOLERANCE * sigma[0]):
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def _solve_procrustes(overlaps: Array) -> Array:
    """Return the unitary matrix that best aligns modes with the references that they overlap most.

    `overlaps` has shape (modes, references). For a single mode, the result is the sign or phase
    that makes its largest overlap positive.
    """
    ranking = np.argsort(-np.linalg.norm(overlaps, axis=0), kind="stable")
    nearest_references = np.sort(ranking[: len(overlaps)])
    left, _, right = np.linalg.svd(overlaps[:, nearest_references])
    matched_count = len(right)  # modes may outnumber references
    aligned = left[:, :matched_count] @ right
    left[:, :matched_count] = aligned
    return left


def decompose_states(job: NetworkJob, run_directory: Path, figure_directory: Path) -> None:
    """Print the POD of the states and of the raw outputs of a trained network, and draw each.

    Parameters
    ----------
    job : NetworkJob
        The finished run. The modes are aligned with the true states of its well.
    run_directory, figure_directory : Path
        Where its weights are stored, and where to save the figures.
    """
    learned = job.load_system(run_directory)
    true_states = job.well.evaluate_states().T
    for name, snapshots in (("states", learned.states), ("raw-outputs", learned.raw_states)):
        with warnings.catch_warnings(action="ignore", category=DegenerateSpectrumWarning):
            result = weighted_pod(GRID, snapshots.T, reference=true_states)
        print(f"{name}: {result}")
        with create_figure(figure_directory, f"pod-{name}", height=6.2) as figure:
            result.draw(figure)


def decompose_solution(case: Case) -> tuple[POD, POD]:
    """Return the POD of the solution u(x, t) of `case`, and that of its reduced form in ξ."""
    x = np.linspace(-2, 2, 401) * case.window
    xi = np.linspace(-9, 9, 301)

    def evaluate_reduced(t: float) -> Array:
        """Return Φ(ξ) = ρ^α u / Λ at time `t`, as in section 2.2 of the EB-Net paper."""
        state = case.frame(np.array(t))
        points = state.q + state.rho * xi
        u = case.solution(points, np.array([t]))[0]
        if isinstance(state, QuantumState):
            return np.sqrt(state.rho) * np.exp(-1j * state.compute_phase(points)) * u
        return state.rho * u

    lab_pod = weighted_pod(x, case.solution(x, case.t).T)
    return lab_pod, weighted_pod(xi, np.transpose([evaluate_reduced(t) for t in case.t]))


def define_study() -> type[Study]:
    """Return the class of the POD study. It is defined on demand, because its base loads torch."""

    class PODStudy(tise_inverse.NetworkStudy):
        """The POD experiments, which share one run with the network's study."""

        title = "The POD study"
        build_report = staticmethod(build_pod_report)

        @classmethod
        @override
        def describe_experiments(cls) -> Mapping[str, str]:
            return EXPERIMENTS

        @override
        def save_protocol(self) -> None:
            if self.list_jobs():
                super().save_protocol()

        @override
        def list_jobs(self) -> list[NetworkJob]:
            is_selected = self.options.selects_experiment("pod-states")
            return [self.create_job("harmonic")] if is_selected else []

        @override
        def analyze_results(self) -> Iterator[ReportTable]:
            figure_directory = self.options.figure_directory
            for job in self.list_jobs():
                decompose_states(job, self.options.run_directory, figure_directory)
            if self.options.selects_experiment("pod-frames"):
                families = (trap.FAMILY, quantum.FAMILY)
                ranks = compare_frame_ranks(families, decompose_solution, figure_directory)
                self.store.write(ranks)
                yield build_rank_table(ranks)

        @classmethod
        @override
        def rescore_records(cls, run_directory: Path) -> Iterator[tuple[NetworkRecord, float]]:
            return iter(())  # the network's study rescores the shared run

        @classmethod
        @override
        def list_prunable_stores(cls, run_directory: Path) -> list[RunStore[NetworkRecord]]:
            return []  # likewise

    return PODStudy


if __name__ == "__main__":
    run_app(create_study_app("pod.py", __doc__, define_study()))
