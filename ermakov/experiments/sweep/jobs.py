"""The interface of a job, and the grouping of jobs into batches for the workers.

A *job* trains one network with one set of settings. A *batch* is the jobs that one worker trains
together, and the *run directory* holds the records and weights that they return.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from math import ceil
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from ermakov.core.runtime import retain_freed_memory
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.records import RunRecord
from ermakov.experiments.sweep.settings import RunSettings
from ermakov.experiments.sweep.store import RunStore

type JobBatch = Sequence[Job[Any]]
type JobResults = list[tuple[RunRecord, bytes]]  # each job's record and serialized weights


class Job[RecordT: RunRecord](Protocol):
    """One training run. It must be picklable, because it is sent to a worker."""

    @property
    def settings(self) -> RunSettings:
        """Everything that determines the results. Equal settings identify the same run."""

    @property
    def work(self) -> float:
        """A number roughly proportional to the run time, to order jobs and estimate time left."""

    def get_store(self, run_directory: Path, /) -> RunStore[RecordT]:
        """Return the part of `run_directory` that stores this job's results."""

    def run(self, provenance: Provenance) -> tuple[RecordT, bytes]:
        """Train, and return a record with `provenance` and the weights in safetensors format."""


@runtime_checkable
class BatchableJob(Protocol):
    """A job that can train together with others."""

    @property
    def batch_key(self) -> Hashable:
        """A value that is equal for the jobs that can share a batch."""

    @property
    def max_batch_size(self) -> int:
        """The largest number of such jobs in a batch."""

    @staticmethod
    def run_batch(jobs: Sequence[Any], provenance: Provenance) -> JobResults:
        """Train `jobs` as one batch, and return their results in order, with `provenance`."""


def split_into_batches(jobs: Sequence[Job[Any]], worker_count: int) -> list[JobBatch]:
    """Split jobs into batches, each for one worker.

    Parameters
    ----------
    jobs : sequence of Job
        Jobs with distinct settings. Those with one `batch_key` are divided evenly into one batch
        per worker, or into more if a batch would exceed their `max_batch_size`.
    worker_count : int
        The number of workers.

    Returns
    -------
    list of JobBatch
    """
    groups: dict[Hashable, list[Job[Any]]] = defaultdict(list)
    for job in jobs:
        key = job.batch_key if isinstance(job, BatchableJob) else job.settings
        groups[key].append(job)
    batches: list[JobBatch] = []
    for group in groups.values():
        max_size = group[0].max_batch_size if isinstance(group[0], BatchableJob) else 1
        batch_count = max(worker_count, ceil(len(group) / max_size))
        batches += [group[offset::batch_count] for offset in range(min(batch_count, len(group)))]
    return batches


def run_batch(batch: JobBatch, provenance: Provenance) -> JobResults:
    """Train `batch` in this process, and return its results in order, with `provenance`."""
    retain_freed_memory()
    first_job = batch[0]
    if isinstance(first_job, BatchableJob):
        return first_job.run_batch(batch, provenance)
    return [job.run(provenance) for job in batch]
