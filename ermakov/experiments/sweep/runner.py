"""Resumable parallel training: workers return results, and the parent stores each on arrival."""

from collections.abc import Sequence
from contextlib import closing
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from ermakov.experiments.sweep.cluster import ClusterWorkers
from ermakov.experiments.sweep.jobs import Job
from ermakov.experiments.sweep.local import LocalWorkers
from ermakov.experiments.sweep.records import RunRecord


class JobRunner:
    """Trains the jobs that have no record in a run directory, and reports on standard error.

    Parameters
    ----------
    run_directory : Path
        Where the records and weights are stored.
    workers : LocalWorkers or ClusterWorkers
        Where the jobs run.
    """

    def __init__(self, run_directory: Path, workers: LocalWorkers | ClusterWorkers) -> None:
        self._run_directory = run_directory
        self._workers = workers
        self._console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
        self._finished_count = 0
        self._finished_work = 0.0
        self._finished_seconds = 0.0

    def run_jobs[RecordT: RunRecord](
        self, jobs: Sequence[Job[RecordT]], later_jobs: Sequence[Job[RecordT]] = ()
    ) -> list[RecordT]:
        """Train the jobs that have no record yet, the longest first.

        Parameters
        ----------
        jobs : sequence of Job
            Jobs with equal settings are trained once.
        later_jobs : sequence of Job
            The jobs of a later call. They only count toward the estimate of the time left.

        Returns
        -------
        list of RunRecord
            The record of each of `jobs`, in order.
        """
        if pending_jobs := sorted(self._select_unfinished(jobs), key=lambda job: -job.work):
            self._train_jobs(pending_jobs, self._select_unfinished(later_jobs))
        return [job.get_store(self._run_directory).read_record(job.settings) for job in jobs]

    def _select_unfinished(self, jobs: Sequence[Job[Any]]) -> list[Job[Any]]:
        return [
            job
            for settings, job in {job.settings: job for job in jobs}.items()
            if not job.get_store(self._run_directory).has_record(settings)
        ]

    def _train_jobs(self, jobs: list[Job[Any]], later_jobs: list[Job[Any]]) -> None:
        jobs_by_settings = {job.settings: job for job in jobs}
        total_count = self._finished_count + len(jobs) + len(later_jobs)
        total_work = self._finished_work + sum(job.work for job in jobs + later_jobs)
        columns = (BarColumn(), TimeElapsedColumn(), "{task.description}")
        is_hidden = not self._console.is_terminal
        bar = Progress(*columns, console=self._console, transient=True, disable=is_hidden)
        with bar, closing(self._workers.run(jobs)) as batch_results:
            task_id = bar.add_task("training", total=total_work, completed=int(self._finished_work))
            for record, weights in chain.from_iterable(batch_results):
                job = jobs_by_settings[record.settings]
                store = job.get_store(self._run_directory)
                store.write_record(record, weights)
                self._finished_count += 1
                self._finished_work += job.work
                self._finished_seconds += record.seconds
                status = self._format_status(total_count, total_work)
                bar.update(task_id, completed=self._finished_work, description=status)
                self._console.print(f"[{status}] {store.name} {_format_record(record)}")

    def _format_status(self, total_count: int, total_work: float) -> str:
        # The remaining work, at the mean time per unit of the finished work.
        worker_seconds = self._finished_seconds * (total_work / self._finished_work - 1)
        time_left = timedelta(seconds=round(worker_seconds / self._workers.size))
        return f"{self._finished_count}/{total_count}, {time_left} left"


def _format_record(record: RunRecord) -> str:
    early_stop = "" if record.stop_reason == "budget spent" else f" ({record.stop_reason})"
    label = record.settings.label.replace("_", " ")
    return f"{label}: error {record.primary_error:.2e} in {record.seconds:.0f} s{early_stop}"
