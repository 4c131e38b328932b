"""The stored formats of the extension study."""

from pathlib import Path
from typing import Annotated, override

from pydantic import Field, NonNegativeInt, PositiveInt

from ermakov.core.stored_model import StoredModel
from ermakov.experiments.sweep.records import RunRecord, StoredDocument
from ermakov.experiments.sweep.settings import Name, RunSettings
from ermakov.experiments.sweep.store import RunStore


class ExtensionSettings(RunSettings):
    """The settings of one run. `family` may also name a group of problems without a `Family`."""

    experiment: Name
    family: Name
    case_name: Annotated[Name, Field(alias="start")]
    variant: Name
    seed: NonNegativeInt
    # The limit on Gauss-Newton steps for an MLP. It also scales the "adam-lbfgs" schedule.
    steps: PositiveInt
    fingerprint: str  # the digest of its `RunFingerprint`
    device: str = "cpu"

    @property
    @override
    def label(self) -> str:
        return f"{self.experiment}_{self.family}_{self.case_name}_{self.variant}_seed{self.seed}"

    @property
    @override
    def qualified_name(self) -> str:
        return f"{self.family}/{self.name}"


class ExtensionErrors(StoredModel):
    """The relative L2 errors of one run. None means that an error was not computed."""

    trained: float  # on [0, T]
    extrapolated: float | None = None  # on [T, 2T]
    far: float | None = None  # on [T, 10T]
    transfer: float | None = None  # the largest on [0, T] over `Case.transfers`
    estimate: float | None = None  # the solver's estimate of `trained`


class ExtensionRecord(RunRecord):
    """The result of one run."""

    settings: ExtensionSettings
    scores: ExtensionErrors
    parameter_count: Annotated[int, Field(alias="parameters")]  # the number of real weights
    training_seconds: float  # CPU time, including the setup and excluding the scoring

    @property
    @override
    def primary_error(self) -> float:
        return self.scores.trained


class RunFingerprint(StoredModel):
    """Numerical samples that identify the problem and the training of one case and variant."""

    algorithm_version: PositiveInt
    values: tuple[float, ...]  # compared with a tolerance
    digest: str  # a hash of the above, used in the settings of a run and never recomputed


class ExtensionProtocol(StoredDocument):
    """The names of the current runs of each experiment, which distinguish them from older ones."""

    filename = "current.json"

    quick: bool
    names: dict[Name, tuple[str, ...]]
    # By "experiment/family/case/variant". Version 0.1.0 stored none, so its runs are repeated.
    fingerprints: dict[str, RunFingerprint] = Field(default_factory=dict)


def get_extension_store(run_directory: Path) -> RunStore[ExtensionRecord]:
    """Return the extension study's part of `run_directory`."""
    return RunStore(run_directory, "beyond", ExtensionRecord)
