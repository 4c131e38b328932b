"""Detection of Dask workers that cannot make progress."""

import sys
import time
from collections.abc import Mapping
from typing import Any

from ermakov.core.errors import InputError

# Longer than the 5 s between heartbeats on a large cluster, and enough for a worker to spill its
# data and resume. A worker that is still paused holds only memory that Dask cannot free.
PAUSE_TIMEOUT_SECONDS = 10

type WorkerInfo = Mapping[str, Any]


class WorkerMonitor:
    """Tracks, over successive polls, the workers that Dask has paused for their memory use.

    A paused worker finishes its current task and starts no other. Dask neither reassigns the tasks
    in its queue nor tells the client.

    Parameters
    ----------
    scheduler_address : str
        The address to name in messages.
    """

    def __init__(self, scheduler_address: str) -> None:
        self._scheduler_address = scheduler_address
        self._idle_since: dict[str, float] = {}
        self._reported_addresses: set[str] = set()
        self._had_workers = True

    def find_stalled_workers(self, workers: Mapping[str, WorkerInfo]) -> list[str]:
        """Find the workers that have been paused and idle for `PAUSE_TIMEOUT_SECONDS`.

        Each newly stalled worker, and the absence of any worker, is reported on standard error.

        Parameters
        ----------
        workers : mapping
            ``Client.scheduler_info()["workers"]``: each worker's state, by address.

        Returns
        -------
        list of str
            The addresses of the stalled workers.

        Raises
        ------
        InputError
            If every worker is stalled.
        """
        if self._had_workers and not workers:
            print(f"Waiting for a worker to join {self._scheduler_address}", file=sys.stderr)
        self._had_workers = bool(workers)

        now = time.monotonic()
        self._idle_since = {
            address: self._idle_since.get(address, now)
            for address, worker in workers.items()
            if worker["status"] == "paused"
            and not worker["metrics"]["task_counts"].get("executing")
        }
        stalled_addresses = [
            address
            for address, idle_since in self._idle_since.items()
            if now - idle_since >= PAUSE_TIMEOUT_SECONDS
        ]
        if workers and len(stalled_addresses) == len(workers):
            raise InputError(
                "Dask has paused every worker for its memory use "
                f"({_format_memory_use(workers[stalled_addresses[0]])}); restart the workers with "
                "a larger --memory-limit and repeat this command; finished runs are kept"
            )
        for address in set(stalled_addresses) - self._reported_addresses:
            print(
                f"Dask has paused a worker ({_format_memory_use(workers[address])}); "
                "the other workers take its runs. Restart it with a larger --memory-limit",
                file=sys.stderr,
            )
        self._reported_addresses = set(stalled_addresses)
        return stalled_addresses


def _format_memory_use(worker: WorkerInfo) -> str:
    return (
        f"worker {worker['name']} uses {worker['metrics']['memory'] / 1e6:.0f} MB "
        f"of its limit of {worker['memory_limit'] / 1e6:.0f} MB"
    )
