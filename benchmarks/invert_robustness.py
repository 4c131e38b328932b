"""Count how often `invert` fails on valid input, and how fast it rejects a wrong x.

python -m benchmarks.invert_robustness --out results

`benchmarks/well_draws.py` gives the rules of a draw. Every draw counts. A draw fails if `invert`
raises ValueError or its reduced χ² exceeds 2. Seeds below 800,000 were used in development.
"""

import time
import warnings
from collections.abc import Callable
from itertools import count, islice
from math import nan
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cyclopts.types import NonNegativeInt
from joblib import Parallel, delayed

import ermakov as ek
from benchmarks.reports.invert_robustness import (
    DrawSummary,
    RobustnessStudy,
    WrongInputSummary,
    build_robustness_tables,
)
from benchmarks.well_draws import POTENTIAL_SAMPLERS, sample_draw
from ermakov.cli.command import create_app, run_app
from ermakov.core.arrays import Array
from ermakov.experiments.sweep.provenance import get_provenance
from ermakov.experiments.sweep.store import write_document
from ermakov.experiments.sweep.tables import print_table

FIRST_SEED = 800_000
MAX_CHI2 = 2.0  # reduced
SCORED_DENSITY = 0.01  # of the peak of the mean density: V is scored where it is higher
TRUNCATED_DENSITY = 0.2  # of a density's peak: data that end higher are reported as truncated
MIN_WRONG_X_STATE_COUNT = 3  # fewer states may lie in separate wells, which fit any scale of x
WRONG_X_GENERATORS: dict[str, Callable[[Array, Array], Array]] = {
    "row index": lambda x, densities: np.arange(len(x)),
    "time stamp": lambda x, densities: 1.8e9 + 60 * np.arange(len(x)),
    "density column": lambda x, densities: densities[0],
    "x in units 1,000 times larger": lambda x, densities: x / 1000,
    "x in bohr, not ångström": lambda x, densities: x * 1.8897,
}


class DrawScore(NamedTuple):
    """The outcome of one draw. `chi2`, `error` and `coverage` are NaN if it was rejected."""

    seed: int
    kind: str
    is_truncated: bool
    cpu_seconds: float
    chi2: float = nan
    error: float = nan
    coverage: float = nan
    has_warning: bool = False


def _time_invert(arguments: dict[str, Any]) -> tuple[ek.Fit | None, float]:
    """Return the fit, or None if it was rejected, and the processor time in seconds."""
    start_time = time.process_time()
    try:
        with warnings.catch_warnings(action="ignore", category=ek.DoubtfulFitWarning):
            fit = ek.invert(**arguments)
    except ValueError:
        fit = None
    return fit, time.process_time() - start_time


def _score_draw(seed: int) -> DrawScore:
    draw = sample_draw(seed)
    densities = draw.arguments["densities"]
    is_truncated = (TRUNCATED_DENSITY * densities.max(axis=1) < densities[:, [0, -1]].T).any()
    fit, cpu_seconds = _time_invert(draw.arguments)
    score = DrawScore(seed, draw.kind, bool(is_truncated), cpu_seconds)
    if fit is None:
        return score
    is_scored = draw.mean_density > SCORED_DENSITY * draw.mean_density.max()
    x = draw.arguments["x"][is_scored]
    potential = draw.potential[is_scored]
    relative_error = (fit.potential(x) - potential) / draw.level_spacing
    lower, upper = fit.band(x)
    mean_squared_error = np.average(relative_error**2, weights=draw.mean_density[is_scored])
    error = np.sqrt(mean_squared_error)
    is_covered = (lower <= potential) & (potential <= upper)
    coverage = np.mean(is_covered)
    return score._replace(
        chi2=fit.chi2, error=error, coverage=coverage, has_warning=bool(fit.doubts)
    )


def _summarize_draws(group: str, scores: list[DrawScore]) -> DrawSummary:
    fitted = [score for score in scores if not np.isnan(score.chi2)]
    return DrawSummary(
        group=group,
        draw_count=len(scores),
        rejected_seeds=tuple(score.seed for score in scores if np.isnan(score.chi2)),
        high_chi2_seeds=tuple(score.seed for score in fitted if score.chi2 > MAX_CHI2),
        warned_seeds=tuple(score.seed for score in fitted if score.has_warning),
        max_chi2=max(score.chi2 for score in fitted),
        median_error=float(np.median([score.error for score in fitted])),
        mean_coverage=float(np.mean([score.coverage for score in fitted])),
        median_cpu_seconds=float(np.median([score.cpu_seconds for score in scores])),
        max_cpu_seconds=max(score.cpu_seconds for score in scores),
    )


def _summarize_wrong_x(name: str, inputs: list[dict[str, Any]]) -> WrongInputSummary:
    outcomes = [
        _time_invert(valid | {"x": WRONG_X_GENERATORS[name](valid["x"], valid["densities"])})
        for valid in inputs
    ]
    return WrongInputSummary(
        name=name,
        draw_count=len(outcomes),
        rejected_count=sum(fit is None for fit, _ in outcomes),
        warned_count=sum(bool(fit and fit.doubts) for fit, _ in outcomes),
        median_cpu_seconds=float(np.median([seconds for _, seconds in outcomes])),
        max_cpu_seconds=max(seconds for _, seconds in outcomes),
    )


def main(
    *,
    out: Path = Path("runs"),
    draws: NonNegativeInt = 5000,
    wrong_draws: NonNegativeInt = 50,
    first_seed: NonNegativeInt = FIRST_SEED,
    jobs: int = -1,
) -> None:
    """Write OUT/invert-robustness.json and print its tables.

    Parameters
    ----------
    out
        The output directory.
    draws
        The number of valid draws.
    wrong_draws
        The number of draws for each kind of wrong x.
    first_seed
        The seeds are consecutive from this one.
    jobs
        The number of processes; -1 for one per core.
    """
    provenance = get_provenance()
    seeds = range(first_seed, first_seed + draws)
    scores = Parallel(jobs, verbose=1)(delayed(_score_draw)(seed) for seed in seeds)
    groups = {
        kind: [score for score in scores if score.kind == kind] for kind in POTENTIAL_SAMPLERS
    }
    groups["all"] = scores
    groups["of which truncated"] = [score for score in scores if score.is_truncated]
    inputs = (sample_draw(seed).arguments for seed in count(first_seed))
    eligible = (valid for valid in inputs if len(valid["energies"]) >= MIN_WRONG_X_STATE_COUNT)
    selected = list(islice(eligible, wrong_draws))
    study = RobustnessStudy(
        first_seed=first_seed,
        chi2_limit=MAX_CHI2,
        valid=tuple(_summarize_draws(name, group) for name, group in groups.items() if group),
        wrong_x=tuple(_summarize_wrong_x(name, selected) for name in WRONG_X_GENERATORS),
        provenance=provenance,
    )
    write_document(out / "invert-robustness.json", study)
    for table in build_robustness_tables(study).values():
        print_table(table)


if __name__ == "__main__":
    run_app(create_app("benchmarks.invert_robustness", __doc__, main))
