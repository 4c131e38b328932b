"""One training run of the network on a known well, and the metrics that validate it.

These are steps 1 to 6 and the "sanity checks" of step 7 in the Project 2 architecture diagram.
"""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy
import torch

from ermakov.core.arrays import Array
from ermakov.core.runtime import limit_torch_threads
from ermakov.experiments.project2.records import (
    NetworkRecord,
    NetworkSettings,
    ValidationMetrics,
    get_network_store,
)
from ermakov.experiments.project2.wells import GRID, NoisySpectrum, Well
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.resources import ResourceTimer, serialize_weights
from ermakov.experiments.sweep.store import RunStore
from ermakov.inverse.network import PotentialNetwork, train_networks
from ermakov.inverse.spectrum import SineBasis
from ermakov.numerics.points import compute_trapezoid_weights

NODE_THRESHOLD = 0.05  # relative to a state's peak; smaller oscillations do not count as nodes
MAX_BATCH_SIZE = 15  # a larger batch is hardly faster for each run, and an interruption loses it


class LearnedSystem(NamedTuple):
    """A network's outputs on `GRID`, and the eigenstates of its learned potential.

    The learned energies mostly copy the measured ones, so only the eigenstates test the potential.
    """

    potential: Array  # (points,)
    raw_states: Array  # (states, points), before Gram-Schmidt orthonormalization
    states: Array  # (states, points), orthonormal
    energies: Array  # (states,)
    residual: Array  # the residual of Schrödinger's equation at the interior points
    solved_energies: Array  # (states,): the eigenvalues for `potential`
    solved_densities: Array  # (states, points): the corresponding densities

    @classmethod
    def from_network(cls, network: PotentialNetwork) -> Self:
        """Evaluate `network`, and solve the eigenvalue problem for its potential."""
        network = network.copy_as_float64()  # so that every machine gets the same metrics
        outputs = network()
        V, raw_states, states, energies = (output.numpy() for output in outputs)
        residual = network.compute_residual(outputs).numpy()
        basis = SineBasis(GRID[0], GRID[-1], len(GRID) - 2)
        eigenvalues, vectors = basis.solve(V[1:-1])
        state_count = len(energies)
        densities = (basis.build_interpolation_matrix(GRID) @ vectors[:, :state_count]).T ** 2
        return cls(V, raw_states, states, energies, residual, eigenvalues[:state_count], densities)

    @property
    def overlaps(self) -> Array:
        """The matrix ⟨ψₘ, ψₙ⟩ of the states, by the trapezoidal rule."""
        return (self.states * compute_trapezoid_weights(GRID)) @ self.states.T

    def compute_metrics(self, well: Well) -> ValidationMetrics:
        """Compare the outputs with the true potential, energies and densities of `well`."""
        densities = well.evaluate_densities()
        distances = np.linalg.norm(self.solved_densities - densities, axis=1)
        return ValidationMetrics(
            error=float(well.compute_error(self.potential)),
            overlap=abs(self.overlaps - np.eye(len(self.states))).max(),
            nodes=tuple(map(count_nodes, self.states)),
            residual=np.sqrt(np.mean(self.residual**2)),
            learned_energy_error=abs(self.energies - well.energies).max(),
            solved_energy_error=abs(self.solved_energies - well.energies).max(),
            solved_density_error=(distances / np.linalg.norm(densities, axis=1)).max(),
        )


def count_nodes(psi: Array) -> int:
    """Count the sign changes of `psi` among its values above `NODE_THRESHOLD` of its peak."""
    signs = np.sign(psi[abs(psi) > NODE_THRESHOLD * abs(psi).max()])
    return int(np.count_nonzero(np.diff(signs)))


class NetworkJob(NamedTuple):
    """The training of the network on `well` with `settings`. It is a `BatchableJob`."""

    well: Well
    settings: NetworkSettings

    @property
    def work(self) -> float:
        """An empirical estimate of the run time, in the units of `LadderJob.work`."""
        config = self.settings.network_config
        return 20 * (config.epochs + config.prefit_epochs) * (40 + config.width)

    @property
    def batch_key(self) -> Hashable:
        """A value that is equal for the jobs that can share a batch."""
        return self.settings.network_config, self.well.state_count

    @property
    def max_batch_size(self) -> int:
        """The largest number of jobs in a batch."""
        return MAX_BATCH_SIZE

    @property
    def data(self) -> NoisySpectrum:
        """The noisy densities and energies to train on."""
        return self.well.sample_data(self.settings.noise, self.settings.seed)

    def get_store(self, run_directory: Path) -> RunStore[NetworkRecord]:
        """Return the part of `run_directory` that stores this job's results."""
        return get_network_store(run_directory)

    def _create_network(self) -> PotentialNetwork:
        config = self.settings.network_config
        return PotentialNetwork(GRID, self.data.energies, config, self.settings.seed)

    def run(self, provenance: Provenance) -> tuple[NetworkRecord, bytes]:
        """Train, and return a record with `provenance` and the weights in safetensors format."""
        return self.run_batch([self], provenance)[0]

    @staticmethod
    def run_batch(
        jobs: Sequence[NetworkJob], provenance: Provenance
    ) -> list[tuple[NetworkRecord, bytes]]:
        """Train `jobs`, which share a `batch_key`; return their results, with `provenance`."""
        timer = ResourceTimer(provenance, len(jobs))
        densities = np.array([job.data.densities for job in jobs])
        energies = np.array([job.data.energies for job in jobs])
        results = []
        with limit_torch_threads():
            networks = [job._create_network() for job in jobs]
            histories = train_networks(networks, densities, energies)
            for job, network, history in zip(jobs, networks, histories, strict=True):
                arrays = {name: value.numpy() for name, value in network.parameters.items()}
                weights = serialize_weights(arrays)
                record = NetworkRecord(
                    settings=job.settings,
                    validation_metrics=LearnedSystem.from_network(network).compute_metrics(
                        job.well
                    ),
                    stop_reason="diverged" if history.diverged else "budget spent",
                    epochs=tuple(history.epochs),
                    loss_history={name: tuple(values) for name, values in history.terms.items()},
                    **timer.get_record_fields(weights),
                )
                results.append((record, weights))
        return results

    def load_system(self, run_directory: Path) -> LearnedSystem:
        """Evaluate the network with the weights that this job stored in `run_directory`."""
        store = self.get_store(run_directory)
        weights = safetensors.numpy.load(store.read_weights(store.read_record(self.settings)))
        network = self._create_network()
        for name, parameter in network.parameters.items():
            parameter.copy_(torch.from_numpy(weights[name]))
        return LearnedSystem.from_network(network)
