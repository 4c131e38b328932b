"""The eigensolver, and the reference states of the other tests, against closed forms."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import mathieu_b

from ermakov.experiments.project2.wells import BENCHMARK_WELLS, GRID
from ermakov.inverse.spectrum import SineBasis

HARMONIC = BENCHMARK_WELLS["harmonic"]


def test_sine_basis_matches_mathieu_eigenvalues():
    box = SineBasis(0, np.pi, 60)
    assert_allclose(
        2 * box.solve(np.cos(2 * box.nodes)).energies[:9],
        mathieu_b(np.arange(1, 10), 1),
        atol=1e-10,
    )


def test_reference_states_match_closed_forms():
    assert_allclose(HARMONIC.energies, [0.5, 1.5, 2.5], atol=1e-5)
    assert_allclose(BENCHMARK_WELLS["poschl-teller"].energies, [-8, -4.5, -2], atol=1e-4)
    assert_allclose(
        HARMONIC.evaluate_densities()[0], np.exp(-(GRID**2)) / np.sqrt(np.pi), atol=1e-5
    )
