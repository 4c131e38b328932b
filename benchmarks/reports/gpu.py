"""The stored timings of a GPU and of the same machine's CPU, and their tables."""

from pathlib import Path
from statistics import fmean
from typing import Annotated

from pydantic import Field

from ermakov.core.stored_model import StoredModel
from ermakov.experiments.sweep.labels import get_label
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.records import StoredDocument
from ermakov.experiments.sweep.settings import Name
from ermakov.experiments.sweep.store import read_document
from ermakov.experiments.sweep.tables import (
    Cell,
    Number,
    ReportTable,
    SeedErrors,
    create_ratio_cell,
)

FILENAME = "gpu-speed.json"


class StepTimes(StoredModel):
    """The milliseconds for one evaluation of a batch of runs, including the optimizer step."""

    family: Name
    device: str
    run_count: Annotated[int, Field(alias="runs")]
    adam_ms: float
    lbfgs_ms: float


class VariantErrors(StoredModel):
    """The relative L2 errors of one variant on one case."""

    case_name: Annotated[Name, Field(alias="start")]
    variant: Annotated[Name, Field(alias="rung")]
    errors: dict[int, float]  # on [0, T], by seed


class LadderTiming(StoredModel):
    """The wall time of a training command, including Python's start-up, and its errors."""

    device: str
    worker_count: Annotated[int, Field(alias="workers")]
    run_count: Annotated[int, Field(alias="runs")]
    seconds: float
    entries: tuple[VariantErrors, ...]


class SolveResult(StoredModel):
    """The wall time and the relative L2 error of a Gauss-Newton task on one device."""

    seconds: float
    error: float


class SolveComparison(StoredModel):
    """The results of a Gauss-Newton task on both devices."""

    task: str
    size: str  # of the network that was trained on the CPU
    cpu: SolveResult
    gpu: SolveResult


class GpuSpeed(StoredDocument):
    """The result of `benchmarks.gpu_speed`."""

    step_times: Annotated[tuple[StepTimes, ...], Field(alias="paces")]
    cpu_ladder: LadderTiming
    gpu_ladder: LadderTiming
    alone_equals_batched: bool  # whether a run of `gpu_ladder` has identical weights on its own
    solves: tuple[SolveComparison, ...]
    provenance: Provenance


def build_tables(run_directory: Path) -> dict[str, ReportTable]:
    """Return the tables by name, or none if `run_directory` has no result file."""
    if not (run_directory / FILENAME).exists():
        return {}
    result = read_document(run_directory / FILENAME, GpuSpeed)
    return {
        "gpu-paces": _build_step_table(result),
        "gpu-ladder": _build_ladder_table(result),
        "gpu-errors": _build_error_table(result),
        "gpu-solves": _build_solve_table(result),
    }


def _build_step_table(result: GpuSpeed) -> ReportTable:
    cpu_times = {times.family: times for times in result.step_times if times.device == "cpu"}
    rows: list[list[Cell]] = [
        [
            get_label(times.family),
            "one core" if times.device == "cpu" else "GPU",
            str(times.run_count),
            Number(times.adam_ms, ".2f"),
            Number(times.lbfgs_ms, ".2f"),
            create_ratio_cell(cpu_times[times.family].adam_ms * times.run_count / times.adam_ms),
            create_ratio_cell(cpu_times[times.family].lbfgs_ms * times.run_count / times.lbfgs_ms),
        ]
        for times in result.step_times
    ]
    return ReportTable(
        "One evaluation of a batch with its optimizer step, and the speedup over one core "
        f"({result.provenance.hardware['gpu']}; {result.provenance.summary}).",
        ["Family", "Device", "Runs", "Adam (ms)", "L-BFGS (ms)", "Adam speedup", "L-BFGS speedup"],
        rows,
    )


def _build_ladder_table(result: GpuSpeed) -> ReportTable:
    cpu = result.cpu_ladder
    timings = {f"{cpu.worker_count} cores": cpu, "GPU and one core": result.gpu_ladder}
    rows: list[list[Cell]] = []
    for device, timing in timings.items():
        speedup = create_ratio_cell(cpu.seconds / timing.seconds)
        rows.append([device, str(timing.run_count), Number(timing.seconds, ".0f"), speedup])
    verdict = "bit-identical" if result.alone_equals_batched else "DIFFERENT"
    return ReportTable(
        "Wall time of `run_trap.py --experiments ladder --initial-weight 10`, with full training. "
        f"Repeating one GPU run in a batch of one gave {verdict} weights.",
        ["Device", "Runs", "Time (s)", "Speedup"],
        rows,
    )


def _build_error_table(result: GpuSpeed) -> ReportTable:
    rows: list[list[Cell]] = [
        [
            get_label(cpu.case_name),
            get_label(cpu.variant),
            SeedErrors(cpu.errors),
            SeedErrors(gpu.errors),
            create_ratio_cell(fmean(gpu.errors.values()) / fmean(cpu.errors.values())),
        ]
        for cpu, gpu in zip(result.cpu_ladder.entries, result.gpu_ladder.entries, strict=True)
    ]
    caption = "Errors on [0, T] of the runs on each device, over three seeds."
    return ReportTable(caption, ["Initial state", "Variant", "CPU", "GPU", "GPU / CPU"], rows)


def _build_solve_table(result: GpuSpeed) -> ReportTable:
    rows: list[list[Cell]] = [
        [
            solve.task,
            solve.size,
            Number(solve.cpu.seconds, ".2f"),
            Number(solve.gpu.seconds, ".2f"),
            create_ratio_cell(solve.cpu.seconds / solve.gpu.seconds),
            Number(solve.cpu.error, ".1e"),
            Number(solve.gpu.error, ".1e"),
        ]
        for solve in result.solves
    ]
    return ReportTable(
        "Gauss-Newton on one core and on the GPU, with torch imported and CUDA initialized.",
        ["Task", "Network", "CPU (s)", "GPU (s)", "Speedup", "CPU error", "GPU error"],
        rows,
    )
