"""The function that a Dask worker calls for each batch of jobs."""

import pickle
import threading
from functools import cache

lazy from distributed import get_worker  # an optional dependency, which only a worker needs

from ermakov.core.backend import require_device
from ermakov.core.errors import InputError
from ermakov.experiments.sweep.jobs import JobResults, run_batch
from ermakov.experiments.sweep.provenance import Provenance, get_provenance
from ermakov.experiments.sweep.serialization import get_code_versions

# A worker keeps the modules that it has imported, whatever happens to their files afterward.
IMPORTED_CODE_VERSIONS = get_code_versions()
# Thread limits, warning filters and the CPU clock belong to the whole process.
TRAINING_LOCK = threading.Lock()


def run_serialized_batch(batch: bytes, client_versions: dict[str, str], device: str) -> JobResults:
    """Train a batch of jobs on the current Dask worker.

    Parameters
    ----------
    batch : bytes
        The result of `serialize_batch`.
    client_versions : dict
        The result of `get_code_versions` on the client.
    device : str
        The device that the jobs train on.

    Returns
    -------
    JobResults

    Raises
    ------
    InputError
        If the worker has other code than the client, or lacks `device`.
    """
    worker = get_worker()
    task_key = worker.get_current_task()
    for worker_versions in (IMPORTED_CODE_VERSIONS, get_code_versions()):
        differences = [
            f"{name} {worker_versions.get(name)}, not {expected}"
            for name, expected in client_versions.items()
            if worker_versions.get(name) != expected
        ]
        if differences:
            raise InputError(
                f"worker {worker.name} has {'; '.join(differences)}: "
                "install the same there and restart it"
            )
    require_device(device, f"worker {worker.name} cannot use --device")
    with TRAINING_LOCK:
        if worker.state.tasks[task_key].state == "cancelled":  # while it waited for the lock
            raise InterruptedError("the task was canceled")
        return run_batch(pickle.loads(batch), _get_worker_provenance(device, str(worker.name)))


@cache
def _get_worker_provenance(device: str, worker_name: str) -> Provenance:
    provenance = get_provenance(device)
    return provenance.model_copy(update={"hardware": provenance.hardware | {"worker": worker_name}})
