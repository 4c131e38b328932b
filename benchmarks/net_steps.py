"""The time of one Gauss-Newton step, beside that of its linear algebra alone."""

import numpy as np
from scipy.linalg import cho_factor, cholesky_banded, qr
from scipy.linalg.blas import dsyrk

import ebnet
import trap
from benchmarks.comparison import measure_seconds
from benchmarks.net_cases import CASES
from benchmarks.reports.net_speed import StepTiming
from ermakov.experiments.extensions.job import LADDER_CONFIG_UPDATES
from ermakov.experiments.ladders.model import VariantModel, sample_collocation_points
from ermakov.nn.heads import HarmonicBasis, RelaxationBasis
from ermakov.nn.training.pointwise_loss import PointwiseLinearization
from ermakov.solvers.neural.reduced import create_reduced_equation

HEAD_NAMES = {HarmonicBasis: "harmonics", RelaxationBasis: "polynomials"}  # as stored
STEP_DAMPING = 1e-2  # the Levenberg-Marquardt damping of a timed step
STEP_REPEAT_COUNT = 7


def time_projected_step(case_name: str, stage: int) -> StepTiming:
    """Time a step of the network with a head, on the case `case_name` at the growth `stage`."""
    reduced = create_reduced_equation(CASES[case_name].problem)
    layout = reduced.create_layout(stage, np.random.default_rng(0), reduced.clock_end)
    loss = reduced.create_loss(layout)
    unit_count = len(layout.centers)
    term_count = layout.head.term_count
    n = unit_count + 1  # the features: the units and a constant
    matrix = np.random.default_rng(0).normal(size=(2 * len(layout.points) + n, 2 * n))
    band = np.ones(((layout.head.neighbor_count + 1) * n, term_count * n), order="F")
    band[0] = 2 * len(band)  # diagonal dominance makes the matrix positive definite

    def take_step() -> None:
        loss(loss.initial_weights).compute_step(STEP_DAMPING)

    def run_linear_algebra() -> None:
        Q, _ = qr(matrix[:, :n], mode="economic", check_finite=False)
        cholesky_banded(band, lower=True, check_finite=False)
        projected = Q @ (Q.T @ matrix)
        cho_factor(projected.T @ projected + np.eye(2 * n), check_finite=False)

    return StepTiming(
        network=f"{unit_count} units and {term_count} terms, {HEAD_NAMES[type(layout.head)]}",
        seconds=measure_seconds(take_step, STEP_REPEAT_COUNT),
        algebra_seconds=measure_seconds(run_linear_algebra, STEP_REPEAT_COUNT),
    )


def time_pointwise_step(width: int, depth: int = 3) -> StepTiming:
    """Time a step of family II's EB-Net without a head, with `depth` layers of `width` units."""
    updates = LADDER_CONFIG_UPDATES | {"hidden": (width,) * depth}
    config = trap.FAMILY.training_config.model_copy(update=updates)
    model = VariantModel(CASES["trap"], ebnet.DiffusiveEBNet, config)
    points = sample_collocation_points(model.case, config, seed=0)
    terms = model.create_loss_terms(points, 1, reduced=False).values()
    weights = model.initialize_weights(seed=0)
    J = PointwiseLinearization(model.mlp, terms, weights).J
    ridge = np.eye(len(weights), order="F")

    def take_step() -> None:
        PointwiseLinearization(model.mlp, terms, weights).compute_step(STEP_DAMPING)

    def run_linear_algebra() -> None:
        gram = dsyrk(1.0, J.T, beta=1.0, c=ridge, lower=True)
        cho_factor(gram, lower=True, overwrite_a=True, check_finite=False)

    return StepTiming(
        network=f"{depth} × {width} with no head",
        seconds=measure_seconds(take_step, STEP_REPEAT_COUNT),
        algebra_seconds=measure_seconds(run_linear_algebra, STEP_REPEAT_COUNT),
    )
