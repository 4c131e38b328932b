"""Adam and L-BFGS for one run, against torch, the BFGS formula and functions with known minima."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis.strategies import integers
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

import quantum
import trap
from ermakov.experiments.ladders.run import LadderJob
from ermakov.experiments.ladders.study import create_ladder_protocol
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.nn.training.backend import NumpyBackend
from ermakov.nn.training.hessian import InverseHessian
from ermakov.nn.training.loop import OptimizerSchedule, train_weights

INITIAL_WEIGHTS = np.full(6, -1.2)
SCHEDULE = OptimizerSchedule(
    adam_steps=5, learning_rate=1e-2, lbfgs_evaluations=300, lbfgs_memory=10
)


def evaluate_rosenbrock(weights):
    return rosen(weights), rosen_der(weights)


def minimize_objective(objective, **overrides):
    return train_weights(objective, INITIAL_WEIGHTS, SCHEDULE._replace(**overrides))


def test_adam_matches_torch_with_cosine_decay():
    iterates = []

    def record_iterate(weights):
        iterates.append(weights)
        return evaluate_rosenbrock(weights)

    minimize_objective(record_iterate, adam_steps=40, learning_rate=0.05, lbfgs_evaluations=0)
    assert len(iterates) == 40
    expected = torch.tensor(INITIAL_WEIGHTS, requires_grad=True)
    optimizer = torch.optim.Adam([expected], lr=0.05)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 40)
    for actual in iterates:
        assert_allclose(actual, expected.detach(), rtol=1e-10)
        expected.grad = torch.tensor(rosen_der(expected.detach().numpy()))
        optimizer.step()
        scheduler.step()


@given(seed=integers(0, 99), pair_count=integers(1, 11))
def test_compact_inverse_hessian_matches_bfgs_updates(seed, pair_count):
    rng = np.random.default_rng(seed)
    memory = 4
    steps = rng.normal(size=(pair_count, 9))
    gradient_changes = steps * rng.uniform(0.5, 3, steps.shape)
    pairs = list(zip(steps, gradient_changes, strict=True))
    hessian = InverseHessian(NumpyBackend(), memory, size=9, dtype="float64")
    for s, y in pairs:
        hessian.add_pair(s, -y)  # has negative curvature, so it must be skipped
        hessian.add_pair(s, y)

    s, y = pairs[-1]
    H = np.eye(9) * (s @ y) / (y @ y)
    for s, y in pairs[-memory:]:
        V = np.eye(9) - np.outer(y, s) / (s @ y)
        H = V.T @ H @ V + np.outer(s, s) / (s @ y)
    g = rng.normal(size=9)
    assert_allclose(hessian.multiply_gradient(g), H @ g, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-16, 1e-8, 1, 1e8])
def test_lbfgs_converges_for_any_loss_scale(scale):
    result = minimize_objective(lambda w: (scale * rosen(w), scale * rosen_der(w)))
    assert_allclose(result.weights, 1, atol=1e-8)


def test_training_uses_exactly_the_scheduled_evaluations():
    result = minimize_objective(evaluate_rosenbrock, lbfgs_evaluations=17)
    assert len(result.losses) == 22
    assert result.stop_reason == "budget spent"


def test_training_stops_at_minimum():
    result = minimize_objective(lambda w: (w @ w, 2 * w), lbfgs_evaluations=10_000)
    assert result.stop_reason == "no further descent"
    assert result.weights @ result.weights < 1e-30


def test_divergence_returns_best_finite_weights():
    result = minimize_objective(lambda w: (np.cosh(w).sum(), np.sinh(w)), learning_rate=1e3)
    assert result.stop_reason == "diverged"
    assert_allclose(result.weights, INITIAL_WEIGHTS)


def test_line_search_backtracks_from_non_finite_loss():
    def evaluate_log_barrier(w):
        return (-np.log(-w) - 50 * w).sum(), -1 / w - 50

    assert_allclose(minimize_objective(evaluate_log_barrier).weights, -1 / 50, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "case_name", "max_error"),
    [(trap.FAMILY, "gaussian", 0.02), (quantum.FAMILY, "ground", 0.15)],
)
def test_short_run_learns_solution_without_global_random_state(family, case_name, max_error):
    config = family.training_config.with_quick_schedule().model_copy(
        update={"adam_steps": 300, "lbfgs_evaluations": 1000}
    )
    protocol = create_ladder_protocol(family, config, quick=True, device="cpu")
    numpy_state = np.random.get_state()[1]  # noqa: NPY002
    torch_state = torch.get_rng_state()
    settings = protocol.create_settings(case_name, "eb-net", "physical", 10, seed=7)
    record, _ = LadderJob(family, settings).run(Provenance(commit=None, versions={}, hardware={}))
    assert record.errors.trained < max_error
    assert (np.random.get_state()[1] == numpy_state).all()  # noqa: NPY002
    assert torch.equal(torch.get_rng_state(), torch_state)
