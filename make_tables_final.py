"""Generate the paper's Tables 1 to 6, the verdicts and every quoted number from a run directory.

They are written to its subdirectory tables/ as Markdown, CSV and LaTeX. For the archive, results/,
the marked passages of the README and of docs/ are updated too. Nothing is trained, and torch is not
loaded.
"""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ermakov.cli.command import create_app, run_app
from ermakov.core.errors import InputError
from ermakov.experiments.extensions.tables import build_extension_report
from ermakov.experiments.ladders.numbers import (
    QUOTED_CORE_COUNT,
    build_numbers_table,
    format_latex_macros,
)
from ermakov.experiments.ladders.report import build_ladder_report
from ermakov.experiments.project2.tables import build_network_report, build_pod_report
from ermakov.experiments.sweep.store import ARCHIVE_DIRECTORY, is_archive
from ermakov.experiments.sweep.tables import (
    SMOKE_TEST_NOTE,
    Number,
    QuotedNumber,
    StudyReport,
    format_csv,
    format_latex,
    format_markdown,
)
from ermakov.io.files import is_os_metadata, write_atomically
lazy import ebnet
lazy import pod
lazy import run_beyond
lazy import run_quantum
lazy import run_trap
lazy import tise_inverse
lazy from benchmarks.reports.registry import build_benchmark_report
lazy from ermakov.experiments.sweep.study import Study


class StudyEntry(NamedTuple):
    """An entry of `STUDIES`.

    Attributes
    ----------
    load : callable
        Imports and returns the study's class.
    build_report : callable, optional
        The class's `Study.build_report`. If it is given, this script does not call `load`, which
        may import torch.
    """

    load: Callable[[], type[Study]]
    build_report: Callable[[Path], StudyReport] | None = None


# The registry of studies. run_all.py runs and rescores them in order; this script tabulates them.
STUDIES = [
    StudyEntry(lambda: ebnet.DiffusionStudy, build_ladder_report),
    StudyEntry(lambda: run_trap.TrapStudy, build_ladder_report),
    StudyEntry(lambda: run_quantum.QuantumStudy, build_ladder_report),
    StudyEntry(lambda: run_trap.TrapConstantsStudy, build_ladder_report),
    StudyEntry(lambda: tise_inverse.NetworkStudy, build_network_report),
    StudyEntry(lambda: pod.define_study(), build_pod_report),
    StudyEntry(lambda: run_beyond.ExtensionStudy, build_extension_report),
]

# A checkout has the benchmarks beside this file. The wheel does not include them.
HAS_BENCHMARKS = (Path(__file__).parent / "benchmarks/reports/registry.py").exists()
TABLE_FORMATS = {"md": format_markdown, "csv": format_csv, "tex": format_latex}
PASSAGE_PATTERN = re.compile(r"<!--([\w.-]+)-->.*?<!--/-->", re.DOTALL)  # <!--KEY-->text<!--/-->


def build_reports(run_directory: Path) -> list[StudyReport]:
    """Return the reports on `run_directory` of the studies and, in a checkout, the benchmarks."""
    builders = [entry.build_report or entry.load().build_report for entry in STUDIES]
    if HAS_BENCHMARKS:
        builders.append(build_benchmark_report)
    return [build_report(run_directory) for build_report in dict.fromkeys(builders)]


def compute_training_hours(run_directory: Path) -> QuotedNumber:
    """Return the training time of all records in `run_directory`, in hours on two cores.

    Files that are not run records are ignored. Each study's report validates its own records.
    """
    seconds = 0.0
    for path in sorted(run_directory.glob("*/**/records/*.json")):
        if not any(map(is_os_metadata, path.relative_to(run_directory).parts)):
            with suppress(ValueError):  # the file is not JSON
                match json.loads(path.read_bytes()):
                    case {"weights_sha256": str(), "seconds": float(run_seconds)}:
                        seconds += run_seconds
    hours = Number(seconds / (3600 * QUOTED_CORE_COUNT), ".1f")
    return QuotedNumber("all-runs.hours", "hours of training on two cores, for all studies", hours)


def fill_passages(document_path: Path, passages: Mapping[str, str]) -> str:
    """Return the text at `document_path`, with each marked passage taken from `passages` by key."""

    def replace_passage(match: re.Match[str]) -> str:
        key = match[1]
        if key in passages:
            return f"<!--{key}-->{passages[key]}<!--/-->"
        if HAS_BENCHMARKS:
            raise InputError(f"{document_path} quotes {key!r}, which is not a generated key")
        return match[0]  # it may be a benchmark's table

    try:
        text = document_path.read_text(encoding="utf-8")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{document_path} has an invalid byte at offset {error.start}; save it as UTF-8"
        ) from None
    return PASSAGE_PATTERN.sub(replace_passage, text)


def generate_files(run_directory: Path) -> dict[Path, str]:
    """Return the expected content of each file that is generated from `run_directory`."""
    reports = build_reports(run_directory)
    tables = {name: table for report in reports for name, table in report.tables.items()}
    if not tables:
        raise InputError(f"{run_directory} is not a run directory: it holds no results")
    numbers = [number for report in reports for number in report.quoted_numbers]
    numbers.append(compute_training_hours(run_directory))
    tables["numbers"] = build_numbers_table(numbers)
    if any(report.is_quick for report in reports):
        tables = {name: table.with_note(SMOKE_TEST_NOTE) for name, table in tables.items()}

    files = {
        run_directory / "tables" / f"{name}.{suffix}": format_table(table)
        for name, table in tables.items()
        for suffix, format_table in TABLE_FORMATS.items()
    }
    files[run_directory / "tables" / "numbers.tex"] = format_latex_macros(numbers)

    if is_archive(run_directory):
        numbers += [number for report in reports for number in report.benchmark_numbers]
        passages = {name: f"\n{format_markdown(table)}" for name, table in tables.items()}
        passages |= {number.key: str(number.ours) for number in numbers}
        passages |= {f"{number.key}.paper": str(number.paper) for number in numbers}
        for path in [*Path().glob("README.md"), *sorted(Path().glob("docs/[!.]*.md"))]:
            files[path] = fill_passages(path, passages)
    return files


def main(run_directory: Path = ARCHIVE_DIRECTORY, /, *, check: bool = False) -> None:
    """Write the generated files that are missing or out of date.

    Parameters
    ----------
    run_directory
        The run directory, which holds the records.
    check
        Write nothing, and fail if any generated file or passage is out of date.
    """
    stale_files = {
        path: content
        for path, content in generate_files(run_directory).items()
        if not path.exists() or path.read_bytes() != content.encode()
    }
    if check and stale_files:
        paths = ", ".join(map(str, stale_files))
        raise InputError(f"out of date: {paths}; run this without --check")
    for path, content in stale_files.items():
        write_atomically(path, content)
    status = f"{len(stale_files)} files written" if stale_files else "up to date"
    print(f"Tables: {run_directory / 'tables'} ({status})")


if __name__ == "__main__":
    run_app(create_app("make_tables_final.py", __doc__, main))
