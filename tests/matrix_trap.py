"""A small coupled trap in two dimensions, and the points at which tests evaluate its solutions."""

import numpy as np

import ermakov as ek
from tests.packets import create_mesh

LINE = np.linspace(-7, 7, 36)
PLANE = create_mesh(LINE, LINE[1:])  # not square, so that an exchange of the axes is detected
K = np.array([[2.0, -0.6], [-0.6, 1.0]])  # Ω²
ISOTROPIC_GAUSSIAN = "exp(-(x^2 + y^2)/2)"


def create_wave_problem(**overrides):
    """Return the problem of the ground state in the trap `K`, with `overrides` of its arguments."""
    return ek.Schrodinger(**{"omega2": K, "initial": ek.Eigenstate(0), "T": 2} | overrides)
