"""The stored formats of the Project 2 studies, in the subdirectory inverse/ of a run directory."""

from pathlib import Path
from typing import Annotated, override

from pydantic import Field

from ermakov.core.stored_model import StoredModel
from ermakov.experiments.project2.wells import NoiseLevel
from ermakov.experiments.sweep.records import RunRecord, StoredDocument
from ermakov.experiments.sweep.settings import Name, RunSettings
from ermakov.experiments.sweep.store import RunStore
from ermakov.inverse.network_config import NetworkConfig


class NetworkSettings(RunSettings):
    """Everything that determines one training run of the network."""

    well: Name
    noise: NoiseLevel
    variant: Name
    seed: int  # seeds both the noise and the initial weights
    network_config: Annotated[NetworkConfig, Field(alias="recipe")]
    fingerprint: str  # a hash of samples of the well's potential

    @property
    @override
    def label(self) -> str:
        return f"{self.well}_{self.noise}-noise_{self.variant}_seed{self.seed}"

    @property
    @override
    def qualified_name(self) -> str:
        return f"inverse/{self.name}"


class ValidationMetrics(StoredModel):
    """The errors of a trained network, and measures of its self-consistency."""

    error: float  # the RMS error of V, weighted by the mean true density
    overlap: float  # the largest |⟨ψₘ, ψₙ⟩ − δₘₙ|
    nodes: tuple[int, ...]  # the node count of each state
    residual: float  # the RMS residual of Schrödinger's equation
    learned_energy_error: float  # the largest absolute error of the trainable energies
    solved_energy_error: float  # the largest absolute error of the eigenvalues of the learned V
    solved_density_error: float  # the largest relative L2 error of the densities of the learned V


class NetworkRecord(RunRecord):
    """The result of one training run of the network."""

    settings: NetworkSettings
    validation_metrics: Annotated[ValidationMetrics, Field(alias="sanity")]
    epochs: tuple[int, ...]  # the epochs at which the losses were recorded
    loss_history: dict[str, tuple[float, ...]]  # each weighted loss term at those epochs

    @property
    @override
    def primary_error(self) -> float:
        return self.validation_metrics.error


def get_network_store(run_directory: Path) -> RunStore[NetworkRecord]:
    """Return the store of the Project 2 studies in `run_directory`."""
    return RunStore(run_directory, "inverse", NetworkRecord)


class NetworkProtocol(StoredDocument):
    """The configurations and wells of the latest study, which identify its current records."""

    filename = "variants.json"

    quick: bool  # whether the study ran with --quick
    network_configs: Annotated[dict[Name, NetworkConfig], Field(alias="recipes")]  # by variant
    fingerprints: dict[Name, str]  # by well

    def create_settings(
        self, well_name: str, noise: NoiseLevel, variant: str, seed: int
    ) -> NetworkSettings:
        """Return the settings of the run of `variant` on `well_name` with `noise` and `seed`."""
        return NetworkSettings(
            well=well_name,
            noise=noise,
            variant=variant,
            seed=seed,
            network_config=self.network_configs[variant],
            fingerprint=self.fingerprints[well_name],
        )

    def is_current(self, settings: NetworkSettings) -> bool:
        """Return whether `settings` have this protocol's configuration and potential."""
        has_config = settings.network_config == self.network_configs.get(settings.variant)
        return has_config and settings.fingerprint == self.fingerprints.get(settings.well)


class PODRank(StoredModel):
    """The number of POD modes that the solution of one case needs, for each tolerance."""

    family: Name
    case_name: Annotated[Name, Field(alias="start")]
    lab_ranks: Annotated[tuple[int, ...], Field(alias="in_the_lab")]
    frame_ranks: Annotated[tuple[int, ...], Field(alias="in_the_frame")]


class PODRanks(StoredDocument):
    """The POD ranks of every case, in the lab frame and in the Ermakov frame."""

    filename = "ranks.json"

    tolerances: tuple[float, ...]  # relative L2 errors of the reconstruction
    cases: tuple[PODRank, ...]
