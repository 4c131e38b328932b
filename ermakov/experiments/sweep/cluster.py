"""Training on the workers of a Dask scheduler, with one Dask task for each batch of jobs."""

import logging
import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from queue import Empty, SimpleQueue
from typing import Any

lazy from distributed import Client, Future, KilledWorker  # an optional dependency

from ermakov.core.backend import require_device_name
from ermakov.core.errors import InputError
from ermakov.experiments.sweep.jobs import Job, JobBatch, JobResults, split_into_batches
from ermakov.experiments.sweep.serialization import get_code_versions, serialize_batch
from ermakov.experiments.sweep.worker_monitor import WorkerInfo, WorkerMonitor

CONNECT_TIMEOUT_SECONDS = 3  # short, so that a mistyped address fails promptly
POLL_INTERVAL_SECONDS = 1  # negligible load on the scheduler, and short relative to a run


@dataclass
class ClusterWorkers:
    """The workers of a Dask scheduler.

    Parameters
    ----------
    address : str
        The scheduler's address, such as ``tcp://node:8786``.
    device : str
        The device on which each worker trains: ``cpu``, ``cuda`` or ``cuda:N``.
    size : int
        The number of workers that are not paused, at least 1. `run` updates it.
    """

    address: str
    device: str = "cpu"
    size: int = 1

    def validate(self) -> None:
        """Raise `InputError` if `device` is malformed or the scheduler does not answer.

        Workers can join and leave, so each checks its own code and device at every task.
        """
        require_device_name(self.device, "--device")
        with self._connect():
            pass

    def run(self, jobs: Sequence[Job[Any]]) -> Generator[JobResults]:
        """Train `jobs` on the workers. Closing the generator cancels the unfinished tasks.

        The tasks of a worker that dies or stays paused are repeated on another.

        Parameters
        ----------
        jobs : sequence of Job
            The jobs, in order of decreasing priority.

        Yields
        ------
        list of (record, bytes)
            The records and serialized weights of one batch, in order of completion.

        Raises
        ------
        InputError
            If every worker stays paused, a task kills several workers, or the scheduler is lost.
        """
        with self._connect() as client:
            try:
                monitor = WorkerMonitor(self.address)
                self._wait_for_workers(client, monitor)
                yield from self._run_batches(client, monitor, split_into_batches(jobs, self.size))
            except KilledWorker as error:
                raise InputError(
                    f"{error.allowed_failures + 1} workers died during the same run, the last "
                    f"being {error.last_worker.name}; if their logs show that they exceeded their "
                    "memory, restart them with a larger --memory-limit; finished runs are kept"
                ) from None
            except ImportError as error:
                raise InputError(f"a worker lacks this version of ermakov: {error}") from None
            except (CancelledError, OSError) as error:
                raise InputError(
                    f"lost the scheduler at {self.address} ({error}); finished runs are kept"
                ) from None

    def _run_batches(
        self, client: Client, monitor: WorkerMonitor, batches: Sequence[JobBatch]
    ) -> Iterator[JobResults]:
        entry_point = _create_entry_point()
        code_versions = get_code_versions()
        pending: dict[Future, int] = {}  # the index of each future's batch
        completed: SimpleQueue[Future] = SimpleQueue()

        def submit_task(index: int) -> None:
            arguments = (serialize_batch(batches[index]), code_versions, self.device)
            future = client.submit(entry_point, *arguments, pure=False, priority=-index)
            pending[future] = index
            future.add_done_callback(completed.put)

        def resubmit_tasks(worker_addresses: list[str]) -> None:
            assigned_keys = client.processing()
            keys = {key for address in worker_addresses for key in assigned_keys.get(address, ())}
            for future in [future for future in pending if future.key in keys]:
                future.cancel()
                submit_task(pending.pop(future))

        for index in range(len(batches)):
            submit_task(index)
        while pending:
            try:
                future = completed.get(timeout=POLL_INTERVAL_SECONDS)
            except Empty:
                if stalled_addresses := monitor.find_stalled_workers(self._poll_workers(client)):
                    resubmit_tasks(stalled_addresses)
                continue
            if future in pending:  # otherwise it was canceled and resubmitted
                del pending[future]
                yield future.result()
                future.release()  # or Dask would train it again if its worker died
                self._poll_workers(client)

    def _wait_for_workers(self, client: Client, monitor: WorkerMonitor) -> None:
        # Client.wait_for_workers counts only running workers, so it would block on paused ones.
        while not (workers := self._poll_workers(client)):
            if client.status != "running":
                raise ConnectionError("the connection closed before a worker joined")
            monitor.find_stalled_workers(workers)
            time.sleep(POLL_INTERVAL_SECONDS)
        if any(worker["nthreads"] > 1 for worker in workers.values()):
            hint = "A worker trains one run at a time: start them with --nworkers N --nthreads 1"
            print(hint, file=sys.stderr)

    def _poll_workers(self, client: Client) -> dict[str, WorkerInfo]:
        """Fetch each worker's state by address, and update `size`."""
        workers = client.scheduler_info(n_workers=-1)["workers"]
        self.size = max(sum(worker["status"] != "paused" for worker in workers.values()), 1)
        return workers

    @contextmanager
    def _connect(self) -> Iterator[Client]:
        if not find_spec("distributed"):
            raise InputError('--scheduler needs Dask: pip install "ermakov[cluster]"')
        logger = logging.getLogger("distributed")
        previous_level = logger.level
        logger.setLevel(logging.CRITICAL + 1)  # Dask logs tracebacks for the errors reported here
        try:
            try:
                client = Client(self.address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(f"no Dask scheduler answers at {self.address}: {error}") from None
            with client:
                yield client
        finally:
            logger.setLevel(previous_level)


def _create_entry_point() -> Callable[..., JobResults]:
    """Return a local function, which is pickled by value: the scheduler needs no `ermakov`."""

    # Neither its annotations nor its globals may refer to the package, not even to InputError.
    def run_ermakov_batch(*arguments: Any) -> Any:
        from ermakov.experiments.sweep.worker import run_serialized_batch

        return run_serialized_batch(*arguments)

    return run_ermakov_batch
