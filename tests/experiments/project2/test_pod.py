"""Tests of the weighted proper orthogonal decomposition in pod.py."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import booleans, integers
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.stats import unitary_group

import quantum
from ermakov.core.errors import InputError
from pod import DegenerateSpectrumWarning, decompose_solution, weighted_pod

X = np.linspace(0, np.pi, 201)
# Three orthonormal functions, one in each column.
SINES = np.sqrt(2 / np.pi) * np.sin(np.outer(X, [1, 2, 3]))


@given(
    seed=integers(0, 999),
    point_count=integers(2, 30),
    snapshot_count=integers(1, 12),
    is_complex=booleans(),
)
def test_factors_are_orthonormal_and_reconstruct_snapshots_on_any_grid(
    seed, point_count, snapshot_count, is_complex
):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, point_count)
    snapshots = rng.normal(size=(point_count, snapshot_count))
    if is_complex:
        snapshots = snapshots + 1j * rng.normal(size=snapshots.shape)
    original_snapshots = snapshots.copy()
    order = np.argsort(x)
    pod = weighted_pod(x, snapshots)
    identity = np.eye(min(point_count, snapshot_count))

    def compute_overlaps(f, g):
        return np.trapezoid(f.conj()[order, :, None] * g[order, None, :], x[order], axis=0)

    assert (snapshots == original_snapshots).all()
    assert np.iscomplexobj(pod.modes) == is_complex
    assert_allclose(pod.modes @ pod.coefficients, snapshots, atol=1e-11)
    assert_allclose(compute_overlaps(pod.modes, pod.modes), identity, atol=1e-11)
    assert_allclose(compute_overlaps(pod.modes, snapshots), pod.coefficients, atol=1e-11)
    assert_allclose(pod.composition.conj().T @ pod.composition, identity, atol=1e-11)
    assert_allclose(
        pod.singular_values[:, None] * pod.composition.conj().T, pod.coefficients, atol=1e-11
    )


def test_known_spectrum_is_recovered_with_aligned_phases():
    mixing = unitary_group.rvs(5, random_state=0)[:3]
    pod = weighted_pod(X, SINES * [4, 2, 1] @ mixing, reference=SINES)
    assert_allclose(pod.singular_values, [4, 2, 1, 0, 0], atol=1e-12)
    assert_allclose(pod.modes[:, :3], SINES, atol=1e-11)
    assert_allclose(pod.energy_fractions[:3], np.array([16, 4, 1]) / 21)
    assert [pod.modes_needed(error) for error in (0.5, 0.4, 0.2, 1e-9)] == [1, 2, 3, 3]
    assert not pod.degenerate


def test_orthonormal_snapshots_are_degenerate_and_aligned_with_reference():
    mixed = SINES @ unitary_group.rvs(3, random_state=1)
    with pytest.warns(DegenerateSpectrumWarning, match="mixing is arbitrary"):
        default_pod = weighted_pod(X, mixed)
        aligned_pod = weighted_pod(X, mixed, reference=SINES)
    assert default_pod.degenerate == [[0, 1, 2]]
    assert_allclose(default_pod.modes, mixed, atol=1e-12)
    assert_allclose(aligned_pod.modes, SINES, atol=1e-12)
    assert_allclose(aligned_pod.modes @ aligned_pod.coefficients, mixed, atol=1e-12)


@pytest.mark.parametrize(
    ("x", "snapshots", "message"),
    [
        (X, SINES.T, "one function per column"),
        (X.round(1), SINES, "all differ"),
        (X, SINES * np.nan, "finite"),
        (X, 0 * SINES, "all zero"),
    ],
)
def test_invalid_arguments_raise_input_error(x, snapshots, message):
    with pytest.raises(InputError, match=message):
        weighted_pod(x, snapshots)


def test_degenerate_spectrum_is_detected_despite_quadrature_error():
    x = np.random.default_rng(0).uniform(0, np.pi, 200)
    with pytest.warns(DegenerateSpectrumWarning):
        assert weighted_pod(x, np.sin(np.outer(x, [1, 2, 3]))).degenerate == [[0, 1, 2]]


def test_superposition_of_two_levels_has_rank_two_in_ermakov_frame():
    lab_pod, frame_pod = decompose_solution(quantum.FAMILY.cases["superposition"])
    assert frame_pod.modes_needed(1e-8) == 2
    assert lab_pod.modes_needed(1e-8) > 20
    figure = Figure()
    lab_pod.draw(figure)
    assert sum(bool(axes.get_title()) for axes in figure.axes) == 9
