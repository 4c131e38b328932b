"""Time every feature through each interface, at a typical size and at ten times that size.

python -m benchmarks.feature_timings --out results
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from benchmarks.reports.feature_timings import FeatureTimings, ResourceUsage, Timing, build_table
from benchmarks.workloads import ERMAKOV_COMMAND, WORKLOADS, Workload
from ermakov.cli.command import create_app, run_app
from ermakov.experiments.sweep.provenance import get_provenance
from ermakov.experiments.sweep.store import write_document
from ermakov.experiments.sweep.tables import print_table

CHECKOUT_DIRECTORY = Path(__file__).resolve().parent.parent
POLL_INTERVAL_SECONDS = 0.01
ARCHIVE_COPY = "copy"  # the name of a temporary copy of results/, which the scripts may write to
# The scripts that have no size parameter: their arguments, by feature name.
FIXED_SIZE_SCRIPTS = {
    "verify_moments.py": ["verify_moments.py"],
    "verify_lr.py": ["verify_lr.py"],
    "verify_nd.py": ["verify_nd.py"],
    "make_tables_final.py": ["make_tables_final.py", ARCHIVE_COPY],
    "run_all.py rescore": ["run_all.py", "rescore", ARCHIVE_COPY],
}


def measure_process(arguments: Sequence[str], prints_seconds: bool = False) -> ResourceUsage:
    """Run Python on one thread in a new process, and measure its time and memory.

    Parameters
    ----------
    arguments : sequence of str
        The arguments of ``python``.
    prints_seconds : bool
        Take the time from the end of the process's output, instead of its total wall time.

    Returns
    -------
    ResourceUsage
        The memory is the largest polled resident size of the process and its children together.

    Raises
    ------
    RuntimeError
        If the process fails.
    """
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT_DIRECTORY), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, *arguments]
    peak_bytes = 0
    with tempfile.TemporaryFile("w+") as log:
        start_time = time.perf_counter()
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT, env=environment)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):  # a process may exit while it is inspected
                processes = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(p.memory_info().rss for p in processes))
            time.sleep(POLL_INTERVAL_SECONDS)
        wall_seconds = time.perf_counter() - start_time
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise RuntimeError(f"python {' '.join(arguments)} failed:\n{output[-2000:]}")
    seconds = float(output.split()[-1]) if prints_seconds else wall_seconds
    return ResourceUsage(seconds=seconds, megabytes=peak_bytes / 1e6)


def time_workload(workload: Workload) -> Iterator[Timing]:
    """Yield the costs of `workload` at both sizes, for each interface that it has."""
    costs_by_interface = defaultdict(list)
    for size in (workload.size, 10 * workload.size):
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            arguments = workload.prepare(size)
            if workload.call:
                call_arguments = ["-m", "benchmarks.workloads", workload.feature, str(size)]
                cost = measure_process(call_arguments, prints_seconds=True)
                costs_by_interface["import"].append(cost)
            if arguments:
                interface = "command" if arguments[:2] == ERMAKOV_COMMAND else "script"
                costs_by_interface[interface].append(measure_process(arguments))
    print(workload.feature, file=sys.stderr)
    label = f"{workload.size_name}: {workload.size:,}"
    for interface, costs in costs_by_interface.items():
        yield Timing(feature=workload.feature, interface=interface, size=label, costs=tuple(costs))


def time_features(name_filter: str) -> Iterator[Timing]:
    """Yield the timings of the features whose names contain `name_filter`."""
    for workload in WORKLOADS:
        if name_filter in workload.feature:
            yield from time_workload(workload)
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        shutil.copytree(CHECKOUT_DIRECTORY / "results", ARCHIVE_COPY)
        for feature, (script, *arguments) in FIXED_SIZE_SCRIPTS.items():
            if name_filter in feature:
                cost = measure_process([str(CHECKOUT_DIRECTORY / script), *arguments])
                yield Timing(feature=feature, interface="script", size="", costs=(cost,))


def main(*, out: Path = Path("runs"), only: str = "") -> None:
    """Write OUT/everything.json and print its table.

    Parameters
    ----------
    out
        The output directory.
    only
        Time only the features whose names contain this text, and write no file.
    """
    result = FeatureTimings(timings=tuple(time_features(only)), provenance=get_provenance())
    if not only:
        write_document(out / "everything.json", result)
    print_table(build_table(result))


if __name__ == "__main__":
    run_app(create_app("benchmarks.feature_timings", __doc__, main))
