"""Synthetic covariance records of known traps.

A *record* is a time series of covariances of (x, v) in a harmonic trap Ω²(t). The trajectories come
from SciPy's ODE solver, so the records share no code with `identify`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import solve_ivp
from scipy.linalg import block_diag
from scipy.stats import wishart

from ermakov.core.arrays import Array

WIDTH_RATIO_RANGE = 1.45, 1.55  # largest over smallest width: a change by half
STATES_PER_TRAP = 50  # initial states to try before another trap is drawn
SCORING_TIME_COUNT = 401


@dataclass(frozen=True)
class SyntheticRecord:
    """A trap with N axes, an initial state, and the times at which the state is measured."""

    name: str
    trap: Callable[[float], ArrayLike]  # Ω²(t): shape (N, N), or a scalar for one axis
    initial_covariance: ArrayLike  # (2N, 2N), at the first time
    times: Array = field(default_factory=lambda: np.linspace(0, 6, 121))

    def evaluate_omega2(self, times: Array) -> Array:
        """Return the true Ω² at `times`, shape (times, N, N)."""
        return np.array([np.atleast_2d(self.trap(t)) for t in times], float)

    @cached_property
    def propagators(self) -> Array:
        """The maps of (x, v) from the first time to each time, shape (times, 2N, 2N)."""
        size = np.shape(self.initial_covariance)[0]
        t = self.times

        def compute_rhs(time: float, state: Array) -> Array:
            x, v = np.split(state.reshape(size, size), 2)
            return np.append(v, -np.atleast_2d(self.trap(time)) @ x)

        identity = np.eye(size).ravel()
        solution = solve_ivp(compute_rhs, t[[0, -1]], identity, "DOP853", t, rtol=1e-11, atol=1e-12)
        return np.asarray(solution.y.T.reshape(-1, size, size))

    @cached_property
    def exact_covariances(self) -> Array:
        """The noiseless covariances at `times`, shape (times, 2N, 2N)."""
        return self.propagators @ np.asarray(self.initial_covariance) @ self.propagators.mT

    def draw_covariances(self, sample_count: int | None, seed: int) -> Array:
        """Draw covariances of `sample_count` new Gaussian samples at each time, from `seed`.

        The result has shape (times, 2N, 2N). A `sample_count` of None gives the exact covariances.
        """
        if sample_count is None:
            return self.exact_covariances
        L = np.linalg.cholesky(self.exact_covariances)
        W = wishart.rvs(sample_count - 1, np.eye(L.shape[1]), len(L), np.random.default_rng(seed))
        return L @ W @ L.mT / (sample_count - 1)

    @cached_property
    def scoring_times(self) -> Array:
        """The evenly spaced times at which an estimate is compared with the true Ω²."""
        return np.linspace(self.times[0], self.times[-1], SCORING_TIME_COUNT)

    @cached_property
    def true_omega2(self) -> Array:
        """Ω² at `scoring_times`."""
        return self.evaluate_omega2(self.scoring_times)

    def compute_error(self, omega2: Array) -> float:
        """Return the relative Frobenius error of the estimate `omega2` at `scoring_times`."""
        return float(np.linalg.norm(omega2 - self.true_omega2) / np.linalg.norm(self.true_omega2))

    def compute_coverage(self, lower: Array, upper: Array) -> float:
        """Return the fraction of the values of `true_omega2` between `lower` and `upper`."""
        return float(np.mean((lower <= self.true_omega2) & (self.true_omega2 <= upper)))


def evaluate_chirped_trap(t: float) -> ArrayLike:
    """Return Ω² at time `t` for the test trap of the coupled-oscillator experiment."""
    coupling = 0.35 * np.sin(0.9 * t + 0.1 * t**2)
    return [
        [1 + 0.4 * np.sin(1.1 * t + 0.15 * t**2), coupling],
        [coupling, 1.8 + 0.5 * np.cos(0.7 * t + 0.1 * t**2)],
    ]


def evaluate_three_axis_trap(t: float) -> ArrayLike:
    """Return Ω² at time `t` for a trap in which all six entries vary."""
    xy = 0.3 * np.sin(t)
    xz = 0.2 * np.cos(1.3 * t)
    yz = t / 60
    diagonal = np.diag([1 + 0.3 * np.sin(2 * t), 2 + 0.5 * np.cos(t), 3 - 0.2 * t])
    return diagonal + np.array([[0, xy, xz], [xy, 0, yz], [xz, yz, 0]])


def draw_initial_covariance(axis_count: int, seed: int = 0) -> Array:
    """Draw a well-conditioned covariance of order 1 for `axis_count` axes, from `seed`."""
    size = 2 * axis_count
    A = np.random.default_rng(seed).normal(size=(size, size))
    return A @ A.T / size + 0.3 * np.eye(size)


TWO_PEAKS = [  # the initial covariance of the coupled-oscillator experiment
    [1.37657920, 0.59033265, 0.46490999, 0.25666063],
    [0.59033265, 0.68985344, 0.25376145, 0.12115958],
    [0.46490999, 0.25376145, 0.63559665, -0.06385120],
    [0.25666063, 0.12115958, -0.06385120, 0.68676264],
]
SQUEEZED = [[1, 0.2], [0.2, 0.5]]
TEST_TRAP = SyntheticRecord("test trap", evaluate_chirped_trap, TWO_PEAKS)
OTHER_RECORDS = (
    SyntheticRecord("1-D", lambda t: 1 + 0.5 * np.sin(1.3 * t), SQUEEZED),
    SyntheticRecord("3-D", evaluate_three_axis_trap, draw_initial_covariance(3)),
    SyntheticRecord("constant", lambda t: 4, SQUEEZED),
    SyntheticRecord("ground state", lambda t: 1, np.eye(2) / 2),
    SyntheticRecord("expulsive", lambda t: -1 - 0.2 * np.sin(t), SQUEEZED),
    SyntheticRecord("jump", lambda t: 1 if t < 2.71 else 4, SQUEEZED),
    SyntheticRecord("fast drive", lambda t: 2 + np.sin(12 * t), SQUEEZED),
    SyntheticRecord("slow ramp", lambda t: 1 + t / 100, SQUEEZED, np.linspace(0, 100, 400)),
    SyntheticRecord("Paul trap", lambda t: -15 * np.cos(10 * t), SQUEEZED, np.linspace(0, 10, 301)),
    replace(
        TEST_TRAP, name="random times", times=np.sort(np.random.default_rng(0).uniform(0, 6, 121))
    ),
    replace(TEST_TRAP, name="gap of a third", times=np.delete(TEST_TRAP.times, slice(41, 80))),
    replace(TEST_TRAP, name="15 times", times=np.linspace(0, 6, 15)),
)


def generate_random_records(seed: int) -> Iterator[SyntheticRecord]:
    """Yield an endless sequence of records from `seed`.

    Each has 1 to 3 axes, and three sinusoids with amplitudes of about 0.02 to 0.3 in each entry of
    Ω². In every third record, the constant diagonal doubles in one step.
    """
    for index in count():
        yield _draw_random_record(np.random.default_rng([seed, index]), has_jump=index % 3 == 0)


def _draw_random_record(rng: np.random.Generator, has_jump: bool) -> SyntheticRecord:
    N = int(rng.choice([1, 1, 2, 2, 3]))
    T = rng.choice([2, 6, 20, 50])
    time_count = max(rng.choice([12, 25, 60, 121, 300]), T * rng.choice([3, 5]))
    is_even = rng.random() < 0.6
    times = np.linspace(0, T, time_count) if is_even else np.sort(rng.uniform(0, T, time_count))
    frequencies = rng.choice([0.3, 1, 3]) * rng.uniform(0.3, 1, (3, N, N))
    amplitudes = rng.choice([0.02, 0.1, 0.3]) * rng.normal(size=frequencies.shape)
    phases = rng.uniform(0, 2 * np.pi, frequencies.shape)
    diagonal = np.diag(rng.uniform(0.5, 3, N))
    jump_time = rng.uniform(0.2, 0.8) * T if has_jump else np.inf
    initial_covariance = draw_initial_covariance(N, int(rng.integers(999)))

    def evaluate_trap(t: float) -> Array:
        drive = np.sum(amplitudes * np.sin(frequencies * t + phases), axis=0)
        return diagonal * (1 + (t > jump_time)) + (drive + drive.T) / 2

    name = "with a jump" if has_jump else "smooth"
    return SyntheticRecord(name, evaluate_trap, initial_covariance, times)


def compute_width_ratios(covariances: Array) -> Array:
    """Return the largest over the smallest s.d. of x in `covariances` by axis, shape (N,)."""
    variances = np.diagonal(covariances, axis1=1, axis2=2)[:, : covariances.shape[1] // 2]
    return np.asarray(np.sqrt(variances.max(axis=0) / variances.min(axis=0)))


def draw_breathing_record(
    rng: np.random.Generator, axis_count: int, time_count: int, *, uneven: bool, jump: bool
) -> SyntheticRecord:
    """Draw a record whose largest width ratio lies in `WIDTH_RATIO_RANGE`.

    Parameters
    ----------
    rng
        The source of the trap, the times and the initial state.
    axis_count, time_count
        The number of axes, and of times in a duration of 6 to 15.
    uneven
        Whether the times are uniformly random instead of evenly spaced.
    jump
        Whether the diagonal of Ω² rises by 30% to 100% in one step.
    """
    while True:
        duration = rng.uniform(6, 15)
        times = np.linspace(0, duration, time_count)
        if uneven:
            times = np.sort(rng.uniform(0, duration, time_count))
        trap = _draw_trap(rng, axis_count, rng.uniform(0.2, 0.8) * duration if jump else np.inf)
        record = SyntheticRecord("breathing", trap, np.eye(2 * axis_count), times)
        equilibrium = np.linalg.cholesky(compute_thermal_covariance(trap(times[0])))
        for _ in range(STATES_PER_TRAP):
            distortion = rng.uniform(0, 0.3) * rng.normal(size=equilibrium.shape)
            factor = equilibrium @ (np.eye(2 * axis_count) + distortion)
            factors = record.propagators @ factor
            ratio = compute_width_ratios(factors @ factors.mT).max()
            if WIDTH_RATIO_RANGE[0] <= ratio <= WIDTH_RATIO_RANGE[1]:
                return replace(record, initial_covariance=factor @ factor.T)


def draw_stationary_record(
    rng: np.random.Generator, axis_count: int, time_count: int
) -> SyntheticRecord:
    """Draw from `rng` a static equilibrium on `axis_count` axes, at `time_count` even times."""
    omega2 = _draw_trap(rng, axis_count, np.inf)(0)
    times = np.linspace(0, rng.uniform(6, 15), time_count)
    return SyntheticRecord(
        "stationary", lambda t: omega2, compute_thermal_covariance(omega2), times
    )


def compute_thermal_covariance(omega2: Array) -> Array:
    """Return the covariance of (x, v) in the trap `omega2` at kT/m = 1, shape (2N, 2N)."""
    return np.asarray(block_diag(np.linalg.inv(omega2), np.eye(len(omega2))))


def _draw_trap(
    rng: np.random.Generator, axis_count: int, jump_time: float
) -> Callable[[float], Array]:
    """Draw a confining Ω²(t): a diagonal of 0.7 to 3, and two sinusoids in each entry."""
    diagonal = np.diag(rng.uniform(0.7, 3, axis_count))
    frequencies = rng.uniform(0.2, 3, (2, axis_count, axis_count))
    amplitudes = rng.uniform(0, 0.3 / axis_count, frequencies.shape)
    phases = rng.uniform(0, 2 * np.pi, frequencies.shape)
    jump_height = rng.uniform(0.3, 1)

    def evaluate_trap(t: float) -> Array:
        drive = np.sum(amplitudes * np.sin(frequencies * t + phases), axis=0)
        return np.asarray(diagonal * (1 + jump_height * (t > jump_time)) + (drive + drive.T) / 2)

    return evaluate_trap
