"""Reference solutions in N dimensions that use no code of the package.

A Gaussian exp(−xᵀAx/2 + b·x + c) stays Gaussian in any harmonic trap, so SciPy integrates the ODEs
for A, b and c. The equations are linear, so a sum of Gaussians evolves term by term.
"""

import numpy as np
from scipy.integrate import solve_ivp


def create_mesh(*axes):
    """Return the tensor-product grid of the 1-D `axes`, with coordinates on the last axis."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)


def compute_max_error(values, expected):
    """Return the largest relative L2 distance of `values` from `expected` along the first axis."""
    pairs = zip(values, expected, strict=True)
    return max(np.linalg.norm(row - exact) / np.linalg.norm(exact) for row, exact in pairs)


class GaussianSum:
    """The function Σ exp(−xᵀAx/2 + b·x + c), with a tuple (A, b, c) for each of the `terms`."""

    def __init__(self, *terms):
        self.terms = [(np.array(A), np.array(b), c) for A, b, c in terms]
        self.N = len(self.terms[0][1])

    def __call__(self, x):
        return sum(np.exp(-np.vecdot(x, x @ A) / 2 + x @ b + c) for A, b, c in self.terms)

    def evolve_wave(self, omega2, center, force, x, t):
        """Return ψ(x, t) for ħ = m = 1. The coefficients are functions of time."""

        def compute_rates(time, A, b):
            K = omega2(time)
            x_c = center(time)
            drive = K @ x_c + force(time)
            dc = 0.5j * (b @ b - np.trace(A) - x_c @ K @ x_c)
            return 1j * (K - A @ A), 1j * (drive - A @ b), dc

        return self._evolve_terms(compute_rates, x, t)

    def evolve_density(self, D, gamma, center, x, t):
        """Return u(x, t). The coefficients are functions of time."""

        def compute_rates(time, A, b):
            diffusion = D(time)
            Gamma = gamma(time)
            drift = Gamma @ center(time)
            dA = A @ Gamma + Gamma.T @ A - 2 * A @ diffusion @ A
            db = Gamma.T @ b + A @ drift - 2 * A @ diffusion @ b
            dc = b @ diffusion @ b - np.trace(diffusion @ A) + np.trace(Gamma) - drift @ b
            return dA, db, dc

        return self._evolve_terms(compute_rates, x, t).real

    def _evolve_terms(self, compute_rates, x, t):
        """Return the sum at `x` and `t`, where `compute_rates(t, A, b)` gives A′, b′ and c′."""
        N = self.N

        def unpack_state(state):
            return state[: N * N].reshape(N, N), state[N * N : -1], state[-1]

        def compute_derivative(time, state):
            A, b, _ = unpack_state(state)
            return np.hstack([np.ravel(rate) for rate in compute_rates(time, A, b)])

        total = 0
        for A, b, c in self.terms:
            initial = np.hstack([A.ravel(), b, c]) + 0j
            result = solve_ivp(
                compute_derivative, (0, t[-1]), initial, "DOP853", t, rtol=1e-13, atol=1e-14
            )
            total = total + np.array([GaussianSum(unpack_state(state))(x) for state in result.y.T])
        return total


def sample_gaussian_sum(rng, N, is_complex, count=2):
    """Return a random `GaussianSum` of `count` terms in `N` dimensions."""

    def sample_symmetric_matrix():
        M = rng.normal(size=(N, N))
        return (M + M.T) / (2 * np.sqrt(N))

    def sample_term():
        A = np.eye(N) + 0.2 * sample_symmetric_matrix()
        if is_complex:
            A = A + 0.15j * sample_symmetric_matrix()
        b = 0.6 * rng.normal(size=N) + (0.4j * rng.normal(size=N) if is_complex else 0)
        return A, b, rng.normal() * (0.5 + 1j if is_complex else 0.5)

    return GaussianSum(*(sample_term() for _ in range(count)))


def sample_matrix_function(rng, N, mean=1.5, symmetric=True):
    """Return a function of time whose entries oscillate about `mean`·I at random frequencies."""
    scales = np.array([0.5, 2, 6])[:, None, None]
    amplitude, frequency, phase = rng.uniform(0.2, 1, (3, N, N)) * scales

    def evaluate_matrix(t):
        M = mean * np.eye(N) + amplitude * np.sin(
            frequency * np.asarray(t)[..., None, None] + phase
        )
        return (M + M.mT) / 2 if symmetric else M

    return evaluate_matrix


def sample_vector_function(rng, N):
    """Return a function of time whose `N` entries oscillate about zero at random frequencies."""
    amplitude = rng.uniform(-0.5, 0.5, N)
    frequency = rng.uniform(0.5, 2, N)
    return lambda t: amplitude * np.cos(frequency * t)
