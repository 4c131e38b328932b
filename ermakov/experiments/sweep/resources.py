"""What every run stores besides its errors: its resource usage and its weights."""

import hashlib
import time
from datetime import UTC, datetime
from typing import Any

import psutil
import safetensors.numpy

from ermakov.core.arrays import Array
from ermakov.experiments.sweep.provenance import Provenance


def serialize_weights(weights: dict[str, Array]) -> bytes:
    """Return the named arrays `weights` as the bytes of a safetensors file."""
    # With more than one key of metadata, the bytes would differ from save to save.
    return safetensors.numpy.save(weights, metadata={"format_version": "1"})


class ResourceTimer:
    """Measures a run from the timer's creation, for the fields that all records share.

    Parameters
    ----------
    provenance : Provenance
        Stored in the record.
    run_count : int
        The number of runs in the batch. Each is assigned an equal fraction of its time.
    """

    def __init__(self, provenance: Provenance, run_count: int = 1) -> None:
        self._provenance = provenance
        self._run_count = run_count
        self._start_time = time.perf_counter()
        self._start_cpu_time = time.process_time()

    def get_record_fields(self, serialized_weights: bytes) -> dict[str, Any]:
        """Return the `RunRecord` arguments of a run that ends now with `serialized_weights`."""
        return {
            "weights_sha256": hashlib.sha256(serialized_weights).hexdigest(),
            "finished_at": datetime.now(UTC),
            "seconds": (time.perf_counter() - self._start_time) / self._run_count,
            "cpu_seconds": (time.process_time() - self._start_cpu_time) / self._run_count,
            "memory_mb": psutil.Process().memory_info().rss / 1e6,
            "provenance": self._provenance,
        }
