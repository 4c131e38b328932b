"""Training in worker processes on the local machine."""

import os
import signal
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil
from joblib import Parallel, delayed, parallel_config

from ermakov.core.backend import require_device
from ermakov.experiments.sweep.jobs import Job, JobResults, run_batch, split_into_batches
from ermakov.experiments.sweep.provenance import get_provenance

PARENT_POLL_INTERVAL_SECONDS = 0.5  # bounds how long an orphaned worker keeps training


@dataclass(frozen=True)
class LocalWorkers:
    """A pool of worker processes.

    Parameters
    ----------
    size : int
        The maximum number of processes. With 1, jobs run in the calling process.
    device : str
        The device on which each worker trains: ``cpu``, ``cuda`` or ``cuda:N``.
    """

    size: int
    device: str = "cpu"

    def validate(self) -> None:
        """Raise `InputError` if this machine lacks `device`."""
        require_device(self.device, "--device")

    def run(self, jobs: Sequence[Job[Any]]) -> Generator[JobResults]:
        """Train `jobs` in the worker processes.

        Parameters
        ----------
        jobs : sequence of Job
            The jobs, in the order in which to start them.

        Yields
        ------
        list of (record, bytes)
            The records and serialized weights of one batch, in order of completion.
        """
        batches = split_into_batches(jobs, self.size)
        provenance = get_provenance(self.device)
        # This sets VECLIB_MAXIMUM_THREADS in the workers, Accelerate's only limit before macOS 15.
        with parallel_config("loky", inner_max_num_threads=1):
            parallel = Parallel(
                min(self.size, len(batches)),
                return_as="generator_unordered",
                batch_size=1,
                initializer=_initialize_worker,
                initargs=(os.getpid(),),
            )
        return parallel(delayed(run_batch)(batch, provenance) for batch in batches)


def _initialize_worker(parent_pid: int) -> None:
    """Ignore Ctrl-C, which the parent handles, and exit when the parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    # On Windows, os.getppid() keeps returning the PID of a dead parent. Process.wait() would block
    # on a zombie, and is_running() also detects a reused PID.
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(PARENT_POLL_INTERVAL_SECONDS)
    os._exit(1)
