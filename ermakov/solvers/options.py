"""The options that `solve` passes to a solver."""

import time
from dataclasses import dataclass, field

from ermakov.core.errors import InputError
from ermakov.problems.coefficients.inputs import parse_float

MIN_TOLERANCE = 1e-10  # below this, the rounding error of many time steps exceeds the tolerance
MAX_TOLERANCE = 0.1  # above this, two coarse solutions can agree by chance


@dataclass(frozen=True)
class SolverOptions:
    """The validated arguments of `solve`, which documents them.

    Attributes
    ----------
    start_time : float
        The value of `time.perf_counter` from which `max_seconds` counts.
    """

    method: str = "auto"
    tolerance: float | None = None
    seed: int = 0
    max_seconds: float = 60
    progress: bool = False
    device: str = "cpu"
    start_time: float = field(default_factory=lambda: time.perf_counter())


def parse_tolerance(tolerance: float | None) -> float | None:
    """Validate `tolerance`, for which None selects the default of the solver."""
    if tolerance is None:
        return None
    value = parse_float("tolerance", tolerance)
    if not MIN_TOLERANCE <= value <= MAX_TOLERANCE:
        raise InputError(
            f"tolerance must lie between {MIN_TOLERANCE:g} and {MAX_TOLERANCE:g}; got {value:g}"
        )
    return value


def parse_seed(seed: int) -> int:
    """Validate `seed`, which may be a float with an integer value."""
    value = parse_float("seed", seed)
    if value % 1 or not 0 <= value < 2**32:
        raise InputError(f"seed must be an integer from 0 to 2^32 − 1; got {seed}")
    return int(value)
