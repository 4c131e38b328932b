"""The training runs of a ladder, from their settings to their records and weights."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy
import torch

from ermakov.core.arrays import Array
from ermakov.core.backend import to_device
from ermakov.core.errors import InputError
from ermakov.core.runtime import limit_torch_threads
from ermakov.experiments.ladders.family import Family
from ermakov.experiments.ladders.model import (
    VariantModel,
    compute_interval_errors,
    sample_collocation_points,
)
from ermakov.experiments.ladders.records import (
    CheckpointErrors,
    LadderRecord,
    LadderSettings,
    LadderStore,
    TrainingConfig,
)
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.resources import ResourceTimer, serialize_weights
from ermakov.nn.mlp import MLPArchitecture
from ermakov.nn.training.batch import TorchBatchBackend
from ermakov.nn.training.batch_loss import BatchLoss
from ermakov.nn.training.loop import OptimizerSchedule, TrainingResult, train_batch, train_weights
from ermakov.nn.training.loss import LeastSquaresLoss, LinearTerm

MAX_GPU_BATCH_SIZE = 128  # bounds the memory of a batch, and the work that an interruption loses
MAX_HISTORY_LENGTH = 80  # the number of losses in a record: enough to plot, in a small file
# The evaluation counts at which a run is scored: two for each doubling, from 500. Scoring takes
# about as long as ten evaluations.
CHECKPOINT_COUNTS = frozenset(int(round(1000 * 2 ** (index / 2), -2)) for index in range(-2, 20))


class LadderJob(NamedTuple):
    """The run of `family` that `settings` specify. It implements `Job` and `BatchableJob`.

    `store_name` is the path of its store within a run directory; by default the family's name.
    """

    family: Family
    settings: LadderSettings
    store_name: str | None = None

    @property
    def is_complex(self) -> bool:
        """Whether the solution is complex-valued."""
        return self.family.cases[self.settings.case_name].problem.is_complex

    @property
    def work(self) -> float:
        """The product of the numbers of derivative channels (see `nn.mlp`), points and steps."""
        config = self.settings.training_config
        channel_count = 4 if self.is_complex else 3
        return channel_count * config.points * config.evaluation_count

    @property
    def batch_key(self) -> Hashable:
        """A value that is equal for the jobs that can share a batch."""
        return self.settings.training_config, self.settings.device, self.is_complex

    @property
    def max_batch_size(self) -> int:
        """The largest number of jobs in a batch. The cache of a CPU holds only one run."""
        return 1 if self.settings.device == "cpu" else MAX_GPU_BATCH_SIZE

    def get_store(self, run_directory: Path) -> LadderStore:
        """Return the job's store in `run_directory`."""
        return LadderStore(run_directory, self.store_name or self.family.name)

    def run(self, provenance: Provenance) -> tuple[LadderRecord, bytes]:
        """Train, and return a record with `provenance` and the serialized weights."""
        return self.run_batch([self], provenance)[0]

    @staticmethod
    def run_batch(
        jobs: Sequence[LadderJob], provenance: Provenance
    ) -> list[tuple[LadderRecord, bytes]]:
        """Train `jobs`, which share a `batch_key`; return their results, with `provenance`."""
        timer = ResourceTimer(provenance, len(jobs))
        settings = jobs[0].settings
        with limit_torch_threads():
            setups = [TrainingSetup.from_job(job) for job in jobs]
            results = train_runs(setups, settings.training_config, settings.device)
            summaries = list(map(_summarize_training, setups, results, strict=True))
        return [
            (LadderRecord(settings=job.settings, **fields, **timer.get_record_fields(data)), data)
            for job, (fields, data) in zip(jobs, summaries, strict=True)
        ]


class TrainingSetup(NamedTuple):
    """The inputs of one training run: the `model`, its loss `terms` and its initial `weights`."""

    model: VariantModel
    terms: Mapping[str, LinearTerm]
    weights: Array

    @classmethod
    def from_job(cls, job: LadderJob) -> Self:
        """Create the model of `job`, and draw its points and weights from the job's seed."""
        settings = job.settings
        model = VariantModel.from_settings(job.family, settings)
        points = sample_collocation_points(model.case, settings.training_config, settings.seed)
        terms = model.create_loss_terms(
            points, settings.initial_weight, settings.residual == "reduced"
        )
        return cls(model, terms, model.initialize_weights(settings.seed))


def train_runs(
    setups: Sequence[TrainingSetup], config: TrainingConfig, device: str
) -> list[TrainingResult]:
    """Train networks of one shape by Adam and then L-BFGS.

    Parameters
    ----------
    setups : sequence of TrainingSetup
        The runs to train.
    config : TrainingConfig
        Gives the optimizer schedule and the precision.
    device : str
        On ``cpu``, whose cache holds one run, they train in sequence; elsewhere as one batch.

    Returns
    -------
    list of TrainingResult
        In the order of `setups`.

    Raises
    ------
    InputError
        If the batch does not fit in the memory of `device`.
    """
    mlp = setups[0].model.mlp
    schedule = OptimizerSchedule(
        adam_steps=config.adam_steps,
        learning_rate=config.learning_rate,
        lbfgs_evaluations=config.lbfgs_evaluations,
        lbfgs_memory=config.lbfgs_memory,
        dtype=config.dtype,
        checkpoints=CHECKPOINT_COUNTS,
    )
    if device == "cpu":
        return [
            train_weights(LeastSquaresLoss(mlp, setup.terms, config.dtype), setup.weights, schedule)
            for setup in setups
        ]
    try:
        loss = BatchLoss(mlp, [setup.terms.values() for setup in setups], config.dtype, device)
        weights = to_device(device, np.array([setup.weights for setup in setups]))
        return train_batch(TorchBatchBackend(len(setups), device), loss, weights, schedule)
    except torch.OutOfMemoryError:
        raise InputError(
            f"{device} has too little free memory for {len(setups)} runs at once; "
            "pass fewer --seeds or --rungs at a time"
        ) from None


def _summarize_training(
    setup: TrainingSetup, result: TrainingResult
) -> tuple[dict[str, Any], bytes]:
    """Return the fields of the record that depend on `result`, and the serialized weights."""
    model = setup.model
    dtype = model.training_config.dtype
    weights = result.weights.astype(dtype)
    with np.errstate(all="ignore"):
        term_values, _ = LeastSquaresLoss(model.mlp, setup.terms, dtype).evaluate_terms(weights)
    best_losses = np.fmin.accumulate(result.losses).tolist()
    counts = np.unique(np.linspace(1, len(best_losses), MAX_HISTORY_LENGTH).round().astype(int))
    history = [(count, _drop_nonfinite(best_losses[count - 1])) for count in counts.tolist()]
    checkpoints = []
    for count, checkpoint_weights in result.checkpoints.items():
        if count < len(best_losses):
            errors = compute_interval_errors(model.predict(checkpoint_weights), model.case)
            checkpoints.append(CheckpointErrors(evaluation_count=count, **errors))
    fields = {
        "errors": model.score(weights),
        "stop_reason": result.stop_reason,
        "evaluation_count": len(best_losses),
        "loss_terms": {name: _drop_nonfinite(value) for name, value in term_values.items()},
        "loss_history": tuple(history),
        "parameter_count": len(weights),
        "checkpoints": tuple(checkpoints),
    }
    return fields, serialize_weights(_get_layer_views(model.mlp, weights))


def _drop_nonfinite(value: float) -> float | None:
    return value if np.isfinite(value) else None


def _get_layer_views(mlp: MLPArchitecture, weights: Array) -> dict[str, Array]:
    """Return views of the flat `weights`, under their names in a safetensors file."""
    return {
        f"layer{index}.{name}": view
        for index, layer in enumerate(mlp.get_layers(weights))
        for name, view in (("weight", layer.weight), ("bias", layer.bias))
    }


def deserialize_weights(mlp: MLPArchitecture, data: bytes) -> Array:
    """Return the flat float64 weights of `mlp` from `data`, the content of a safetensors file."""
    arrays = safetensors.numpy.load(data)
    weights = np.empty(mlp.parameter_count)
    for name, view in _get_layer_views(mlp, weights).items():
        view[:] = arrays[name]
    return weights
