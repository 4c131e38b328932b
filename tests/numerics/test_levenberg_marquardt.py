"""The Levenberg-Marquardt iteration, on Rosenbrock's function."""

from itertools import islice

import numpy as np
from numpy.testing import assert_allclose

from ermakov.numerics.levenberg_marquardt import iterate_levenberg_marquardt

INITIAL_GUESS = np.array([-1.2, 1.0])


class RosenbrockLinearization:
    """The loss 100(y − x²)² + (1 − x)², whose minimum is 0 at (1, 1)."""

    def __init__(self, weights):
        x, y = weights
        self.weights = weights
        self.residual = np.array([10 * (y - x**2), 1 - x])
        self.J = np.array([[-20 * x, 10], [-1, 0]])
        self.loss = self.residual @ self.residual

    def compute_step(self, damping):
        return -np.linalg.solve(self.J.T @ self.J + damping * np.eye(2), self.J.T @ self.residual)


def test_iteration_converges_monotonically_and_terminates():
    iterator = iterate_levenberg_marquardt(RosenbrockLinearization, INITIAL_GUESS)
    iterates = list(islice(iterator, 500))
    assert len(iterates) < 500
    assert iterates[0].weights is INITIAL_GUESS
    assert (np.diff([iterate.loss for iterate in iterates]) <= 0).all()
    assert_allclose(iterates[-1].weights, [1, 1], atol=1e-12)


def test_failed_factorization_increases_damping_until_limit():
    dampings = []

    class SingularLinearization(RosenbrockLinearization):
        def compute_step(self, damping):
            dampings.append(damping)
            raise np.linalg.LinAlgError

    iterates = list(iterate_levenberg_marquardt(SingularLinearization, INITIAL_GUESS, 1000))
    assert all(iterate is iterates[0] for iterate in iterates)
    assert_allclose(dampings, [1e-2, 1e1, 1e4, 1e7])
