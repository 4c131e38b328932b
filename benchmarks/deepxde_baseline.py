"""A PINN in DeepXDE, with or without the frame, and the search for its settings.

It trains by Adam and then by L-BFGS, until a time limit.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from io import StringIO
from typing import Any, NamedTuple

import numpy as np
lazy import deepxde as dde
lazy import torch

from ermakov.core.arrays import Array, Tensor
from ermakov.experiments.ladders.family import SCORING_TIME_COUNT, Case
from ermakov.nn import FrameEmbedding
from ermakov.nn.training.collocation import concentrate_near_zero, sample_unit_cube

INITIAL_POINT_COUNT = 128
BOUNDARY_POINT_COUNT = 32
LEARNING_RATE = 5e-3
LBFGS_STEPS_PER_ROUND = 50  # the time limit is checked between rounds
INITIAL_WEIGHT = 10  # of the initial condition in the loss
LOSS_SCALE = 1e6  # torch's L-BFGS drops its curvature pairs when the loss is small


class DeepXDESettings(NamedTuple):
    """The settings that the search varies. The defaults are its starting point."""

    hidden: tuple[int, ...] = (32, 32, 32)
    activation: str = "tanh"
    dtype: str = "float32"
    points: int = 512
    center_bias: float = 0  # as in `TrainingConfig`; 0 selects DeepXDE's own uniform points
    box: float = 1.25  # the half-width of the training region, in units of the scoring window
    adam_steps: int = 300
    lbfgs_memory: int = 50

    @property
    def summary(self) -> str:
        """The network's size and the other settings that differ from the defaults."""
        changes = [
            f"{name} {value}"
            for name, value in self._asdict().items()
            if name != "hidden" and value != self._field_defaults[name]
        ]
        return ", ".join([f"{len(self.hidden)} × {self.hidden[0]}", *changes])


# The search's short trials favor small settings, so these larger ones are also run, for longer.
LARGER_SETTINGS = DeepXDESettings(hidden=(32,) * 4, points=1500, adam_steps=1000, lbfgs_memory=100)

# The greedy search tries each change in turn, and keeps it if the error at equal time is lower.
SEARCH_CHANGES: tuple[dict[str, Any], ...] = (
    {"center_bias": 3},
    {"box": 1},
    {"hidden": (20, 20, 20)},
    {"hidden": (48, 48, 48, 48)},
    {"activation": "sin"},
    {"points": 1024},
    {"dtype": "float64"},
    {"adam_steps": 1000},
    {"lbfgs_memory": 120},
)


def search_settings(measure_error: Callable[[DeepXDESettings], float]) -> DeepXDESettings:
    """Return the settings with the lowest `measure_error` that the greedy search finds."""
    best_settings = DeepXDESettings()
    best_error = measure_error(best_settings)
    for change in SEARCH_CHANGES:
        settings = best_settings._replace(**change)
        if (error := measure_error(settings)) < best_error:
            best_settings = settings
            best_error = error
    return best_settings


def train_pinn(
    case: Case, settings: DeepXDESettings, use_frame: bool, seed: int, times: Sequence[float]
) -> Iterator[tuple[float, Array]]:
    """Train the network, and report its state at several training times.

    Parameters
    ----------
    case : Case
    settings : DeepXDESettings
    use_frame : bool
        Whether to add `FrameEmbedding` through DeepXDE's two transforms.
    seed : int
    times : sequence of float
        Increasing training times in seconds. Each is exceeded by up to one round of L-BFGS, and
        the first by the rest of Adam's steps.

    Yields
    ------
    seconds : float
        The training time so far, which excludes prediction and scoring.
    values : ndarray, shape (SCORING_TIME_COUNT, len(case.x))
        u or ψ on the scoring grid.
    """
    os.environ["DDE_BACKEND"] = "pytorch"  # DeepXDE reads it on import, which the next line causes
    with redirect_stdout(StringIO()):
        dde.config.set_default_float(settings.dtype)
    dde.config.set_random_seed(seed)
    dde.optimizers.set_LBFGS_options(
        maxcor=settings.lbfgs_memory, ftol=0, gtol=0, maxiter=LBFGS_STEPS_PER_ROUND, maxfun=None
    )
    # set_LBFGS_options leaves the length of a round at its value on import.
    options = dde.optimizers.LBFGS_options
    options.update(iter_per_step=options["maxiter"], fun_per_step=options["maxfun"])
    start_time = time.perf_counter()
    model, loss_weights = _create_model(case, settings, use_frame, seed)
    model.compile("adam", lr=LEARNING_RATE, loss_weights=loss_weights, verbose=0)
    model.train(iterations=settings.adam_steps, display_every=10**6, verbose=0)
    model.compile("L-BFGS", loss_weights=loss_weights, verbose=0)
    grid = np.stack(np.meshgrid(case.x, case.t[:SCORING_TIME_COUNT]), axis=-1)
    for time_limit in times:
        while (seconds := time.perf_counter() - start_time) < time_limit:
            model.train(verbose=0)  # each round continues with the same curvature pairs
        outputs = model.predict(grid.reshape(-1, 2))
        values = outputs @ [1, 1j][: outputs.shape[1]]
        yield seconds, values.reshape(grid.shape[:2])
        start_time = time.perf_counter() - seconds


def _create_model(
    case: Case, settings: DeepXDESettings, use_frame: bool, seed: int
) -> tuple[dde.Model, list[float]]:
    """Return the untrained model, and the weights of its residual, initial and boundary losses."""
    problem = case.problem
    half_width = settings.box * case.window
    real_dtype = dde.config.real(torch)
    components = range(2 if problem.is_complex else 1)  # the real and imaginary parts
    domain = dde.geometry.GeometryXTime(
        dde.geometry.Interval(-half_width, half_width), dde.geometry.TimeDomain(0, problem.T)
    )
    operator: list[Tensor] = []  # the coefficients are computed once, since the points are fixed

    def compute_residual(points: Tensor, y: Tensor) -> list[Tensor]:
        if not operator:
            for coefficient in problem.create_operator(*points.detach().double().numpy().T):
                dtype = real_dtype.to_complex() if np.iscomplexobj(coefficient) else real_dtype
                operator.append(torch.tensor(coefficient[:, None], dtype=dtype))
        jets = [
            (
                y[:, n : n + 1],
                dde.grad.jacobian(y, points, i=n, j=1),
                dde.grad.jacobian(y, points, i=n, j=0),
                dde.grad.hessian(y, points, component=n, i=0, j=0),
            )
            for n in components
        ]
        jet = map(torch.complex, *jets, strict=True) if problem.is_complex else jets[0]
        u, u_t, u_x, u_xx = jet
        residual = operator[0] * u_t + operator[1] * u_xx + operator[2] * u_x + operator[3] * u
        return [residual.real, residual.imag] if problem.is_complex else [residual]

    def create_initial_condition(component: int) -> dde.icbc.IC:
        def evaluate_component(points: Array) -> Array:
            values = problem.initial(points[:, :1].astype(float))
            return np.imag(values) if component else np.real(values)

        return dde.icbc.IC(domain, evaluate_component, _is_selected, component=component)

    conditions = [create_initial_condition(n) for n in components]
    for n in components:
        conditions.append(dde.icbc.DirichletBC(domain, lambda _: 0, _is_selected, component=n))
    anchors = None
    if settings.center_bias:
        unit_x, unit_t = sample_unit_cube(settings.points, 2, np.random.default_rng(seed)).T
        x = half_width * concentrate_near_zero(2 * unit_x - 1, settings.center_bias)
        anchors = np.column_stack([x, problem.T * unit_t])
    uniform_count = 0 if settings.center_bias else settings.points
    point_counts = uniform_count, BOUNDARY_POINT_COUNT, INITIAL_POINT_COUNT
    data = dde.data.TimePDE(domain, compute_residual, conditions, *point_counts, anchors=anchors)
    sizes = [2, *settings.hidden, len(components)]
    network = dde.nn.FNN(sizes, settings.activation, "Glorot normal")
    if use_frame:
        embedding = FrameEmbedding(problem)
        network.apply_feature_transform(embedding.feature_transform)
        network.apply_output_transform(embedding.output_transform)
    else:
        scale = torch.tensor([2 / case.window, 2 / problem.T], dtype=real_dtype)
        offset = torch.tensor([0, 1], dtype=real_dtype)
        network.apply_feature_transform(lambda points: points * scale - offset)
    loss_weights = [LOSS_SCALE * weight for weight in (1, INITIAL_WEIGHT, 1) for _ in components]
    return dde.Model(data, network), loss_weights


def _is_selected(_point: Array, is_on_boundary: bool) -> bool:
    """Apply a condition wherever DeepXDE finds the spatial boundary or the initial time."""
    return is_on_boundary
