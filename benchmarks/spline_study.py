"""The spline estimator on the benchmark potentials, on random wells, and at large sizes.

python -m benchmarks.spline_study --out results
"""

import time
import warnings
from itertools import islice, product
from pathlib import Path

import numpy as np
from cyclopts.types import NonNegativeInt
from joblib import Parallel, delayed

import ermakov as ek
from benchmarks.reports.spline import SplineStudy, WellScore, build_spline_tables
from ermakov.cli.command import create_app, run_app
from ermakov.core.arrays import Array
from ermakov.core.runtime import limit_blas_threads
from ermakov.experiments.project2.wells import (
    BENCHMARK_WELLS,
    GRID,
    NEAR_SQUARE_WELL,
    NOISE_LEVELS,
    NoiseLevel,
    Well,
    generate_random_wells,
)
from ermakov.experiments.sweep.provenance import get_provenance
from ermakov.experiments.sweep.store import write_document
from ermakov.experiments.sweep.tables import print_table
from ermakov.inverse.evidence import scan_priors
from ermakov.inverse.observations import BOX_RADIUS

WELLS_SEED = 7  # the priors were chosen on the wells of seeds 0 to 2
BENCHMARK_DRAW_COUNT = 200  # for each named well and noise level
SEED_STRIDE = 1000  # between the first seeds of successive wells
HINDSIGHT_ORDERS = (2, 3, 4)  # of the difference penalties of the baseline
# The numbers of points and of states of the timed fits.
SIZES = [(256, 3), (2_560, 3), (100_000, 3), (1_000_000, 3), (256, 10), (100_000, 10)]


def _compute_baseline_potentials(fit: ek.Fit) -> Array:
    """Return V on `GRID` for each order and amplitude of penalty, to first order about `fit`."""
    model = fit.estimate.model
    data = fit.estimate.data
    scans = scan_priors(fit.estimate.system, HINDSIGHT_ORDERS, local_orders=())
    x = data.units.scale_x(GRID)
    basis = model.basis(np.clip(x, -BOX_RADIUS, BOX_RADIUS))
    V = np.concatenate([scan.means for scan in scans]) @ basis.T
    limits = data.find_well_limits(model.box.nodes, model.node_basis @ fit.estimate.coefficients)
    return data.units.unscale_energy(data.confine_potential(x, V, limits))


def _score_well(well: Well, noise: NoiseLevel, seeds: range) -> WellScore:
    errors = []
    baseline_errors = []
    coverages = []
    cpu_seconds = []
    warned_count = 0
    for seed in seeds:
        draw = well.sample_data(noise, seed)
        start_time = time.process_time()
        with warnings.catch_warnings(action="ignore", category=ek.DoubtfulFitWarning):
            fit = ek.invert(*draw)
        V = fit.potential(GRID)
        band = fit.band(GRID)
        cpu_seconds.append(time.process_time() - start_time)
        warned_count += bool(fit.doubts)
        errors.append(float(well.compute_error(V)))
        coverages.append(well.compute_coverage(*band))
        baseline_errors.append(well.compute_error(_compute_baseline_potentials(fit)))
    return WellScore(
        well=well.name,
        noise=noise,
        draws=len(seeds),
        error=float(np.median(errors)),
        worst_error=max(errors),
        hindsight_error=np.median(baseline_errors, axis=0).min(),
        coverage=float(np.mean(coverages)),
        doubtful=warned_count,
        milliseconds=1e3 * float(np.median(cpu_seconds)),
    )


def _time_fit(point_count: int, state_count: int) -> float:
    """Return the processor time in seconds of a fit and its band, as the minimum of two runs."""
    x = np.linspace(-5, 5, point_count)
    draw = Well("stiff", lambda x: x**2, state_count).sample_data("low", 0, x)
    cpu_seconds = []
    for _ in range(2):
        start_time = time.process_time()
        ek.invert(draw.x, draw.densities, draw.energies).band(draw.x)
        cpu_seconds.append(time.process_time() - start_time)
    return min(cpu_seconds)


def main(
    *, out: Path = Path("runs"), wells: NonNegativeInt = 200, draws: NonNegativeInt = 20
) -> None:
    """Write OUT/spline.json and print its tables.

    Parameters
    ----------
    out
        The output directory.
    wells
        The number of random wells.
    draws
        The number of noise draws for each random well.
    """
    provenance = get_provenance()
    named_cases = list(product((*BENCHMARK_WELLS.values(), NEAR_SQUARE_WELL), NOISE_LEVELS))
    tasks = [(well, noise, BENCHMARK_DRAW_COUNT) for well, noise in named_cases]
    tasks += [(well, "low", draws) for well in islice(generate_random_wells(WELLS_SEED), wells)]
    scores = Parallel(-1)(
        delayed(_score_well)(well, noise, range(SEED_STRIDE * n, SEED_STRIDE * n + draw_count))
        for n, (well, noise, draw_count) in enumerate(tasks)
    )
    with limit_blas_threads():
        timings = tuple((*size, _time_fit(*size)) for size in SIZES)
    study = SplineStudy(
        benchmark=scores[: len(named_cases)],
        random=scores[len(named_cases) :],
        seconds_by_size=timings,
        provenance=provenance,
    )
    write_document(out / "spline.json", study)
    for table in build_spline_tables(study).values():
        print_table(table)


if __name__ == "__main__":
    run_app(create_app("benchmarks.spline_study", __doc__, main))
