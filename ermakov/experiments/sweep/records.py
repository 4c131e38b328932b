"""The base classes of the JSON files in a run directory."""

from datetime import datetime
from typing import ClassVar, Literal

from ermakov.core.stored_model import StoredModel
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.settings import RunSettings

type StopReason = Literal[
    "budget spent",
    "no further descent",
    "diverged",
    "precise",  # this and the next three come from method="net"
    "out of time",
    "largest network",
    "interrupted",
    "reached T",  # a network of fixed size, fitted on one time slab after another
]


class StoredDocument(StoredModel):
    """The content of one JSON file. A subclass of which a study has one sets `filename`."""

    filename: ClassVar[str]

    format_version: Literal[1] = 1


class RunRecord(StoredDocument):
    """The fields that the record of every finished run has."""

    settings: RunSettings
    stop_reason: StopReason
    weights_sha256: str
    finished_at: datetime
    seconds: float  # wall time
    cpu_seconds: float
    memory_mb: float  # the worker's resident memory at the end of the run
    provenance: Provenance
    has_weights: bool = True  # false after `RunStore.delete_weights`

    @property
    def primary_error(self) -> float:
        """The error that progress reports and rescoring print."""
        raise NotImplementedError
