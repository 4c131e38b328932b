"""Compare the speed of batched training and Gauss-Newton on a GPU with the same machine's CPU.

python -m benchmarks.gpu_speed --out results

A stopped benchmark resumes at its unfinished stage, if the versions and hardware are the same.
"""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib

import ermakov as ek
import quantum
import run_beyond
import trap
from benchmarks.reports import gpu
from ermakov.cli.command import create_app, run_app
from ermakov.core.backend import require_device
from ermakov.core.errors import InputError
from ermakov.core.runtime import limit_torch_threads
from ermakov.experiments.extensions.job import (
    LADDER_CONFIG_UPDATES,
    LADDER_IC_WEIGHT,
    compute_max_error,
)
from ermakov.experiments.ladders.model import VariantModel, sample_collocation_points
from ermakov.experiments.ladders.records import LadderRecord
from ermakov.experiments.ladders.results import LadderResults
from ermakov.experiments.ladders.run import LadderJob, TrainingSetup, train_runs
from ermakov.experiments.sweep.options import RunOptions
from ermakov.experiments.sweep.provenance import get_provenance
from ermakov.experiments.sweep.store import write_document
from ermakov.experiments.sweep.tables import print_table
from ermakov.nn.training.gauss_newton import minimize_residuals
from ermakov.nn.training.pointwise_loss import PointwiseLinearization
from ermakov.problems.equations import Problem
from ermakov.solvers.neural.anharmonic import TimeSlabSolution
from ermakov.solvers.neural.harmonic import HarmonicNetworkSolution

INITIAL_WEIGHT = 10  # λ_ic; fixing it skips the search on the held-out seed
LADDER_OPTIONS = ("--experiments", "ladder", "--initial-weight", str(INITIAL_WEIGHT))
FAMILIES = {family.name: family for family in (trap.FAMILY, quantum.FAMILY)}
BATCH_SIZES = (1, 3, 30, 128)  # one run, the default seeds, one ladder, and the largest batch
WARM_UP_EVALUATIONS = 150  # enough to fill the history of L-BFGS
TIMED_EVALUATIONS = 1000  # enough to outweigh the variation in set-up time
REPEAT_BELOW_SECONDS = 5  # CUDA loads kernels at first use, which would dominate a shorter task
SOLVE_TIMEOUT_SECONDS = 200
GAUSS_NEWTON_STEP_COUNT = 40  # for EB-Net without a head
PROBLEMS = {
    "II, bimodal": trap.FAMILY.cases["bimodal"].problem,
    "III, superposition": quantum.FAMILY.cases["superposition"].problem,
    "diffusion from two narrow peaks": ek.FokkerPlanck(
        D=1, gamma=1, initial="exp(-200*(x - 2)^2) + exp(-200*(x + 2)^2)", T=1
    ),
    "oscillator in level 60": ek.Schrodinger(omega2=1, initial=ek.Eigenstate(60), T=1),
    "tilted double well": run_beyond.TIME_SLAB_PROBLEMS["tilted-well"],
    "breather": run_beyond.TIME_SLAB_PROBLEMS["breather"],
}


def time_call[Result](call: Callable[[], Result]) -> tuple[float, Result]:
    """Return the wall time of `call` in seconds, and its result.

    Every timed call copies its result to the CPU, so the GPU needs no further synchronization.
    """
    start_time = time.perf_counter()
    result = call()
    return time.perf_counter() - start_time, result


def time_evaluations(family_name: str, device: str) -> list[gpu.StepTimes]:
    """Time one evaluation of a batch with its optimizer step.

    The time is the increase per added evaluation, which excludes compilation and graph capture.

    Parameters
    ----------
    family_name : str
        A key of `FAMILIES`.
    device : str
        The GPU: ``cuda`` or ``cuda:N``.

    Returns
    -------
    list of StepTimes
        Milliseconds for one run on one CPU core, then for each of `BATCH_SIZES` on `device`.
    """
    family = FAMILIES[family_name]
    case = family.cases[family.hardest_case_name]
    model = VariantModel(case, family.variants["eb-net"], family.training_config)
    runs = []
    for seed in range(max(BATCH_SIZES)):
        points = sample_collocation_points(case, family.training_config, seed)
        terms = model.create_loss_terms(points, INITIAL_WEIGHT, reduced=False)
        runs.append(TrainingSetup(model, terms, model.initialize_weights(seed)))

    def time_training(device: str, batch_size: int, adam: int = 0, lbfgs: int = 0) -> float:
        counts = {
            "adam_steps": WARM_UP_EVALUATIONS + adam,
            "lbfgs_evaluations": WARM_UP_EVALUATIONS + lbfgs,
        }
        config = family.training_config.model_copy(update=counts)
        return time_call(partial(train_runs, runs[:batch_size], config, device))[0]

    def time_batch(device: str, batch_size: int) -> gpu.StepTimes:
        time_training(device, batch_size)  # compiles the kernels
        baseline_seconds = time_training(device, batch_size)
        adam_seconds = time_training(device, batch_size, adam=TIMED_EVALUATIONS)
        lbfgs_seconds = time_training(device, batch_size, lbfgs=TIMED_EVALUATIONS)
        return gpu.StepTimes(
            family=family_name,
            device=device,
            run_count=batch_size,
            adam_ms=1e3 * (adam_seconds - baseline_seconds) / TIMED_EVALUATIONS,
            lbfgs_ms=1e3 * (lbfgs_seconds - baseline_seconds) / TIMED_EVALUATIONS,
        )

    return [time_batch("cpu", 1), *(time_batch(device, size) for size in BATCH_SIZES)]


def time_ladder(device: str) -> tuple[gpu.LadderTiming, LadderRecord]:
    """Time the command that trains family II's ladder.

    Parameters
    ----------
    device : str
        ``cpu``, ``cuda`` or ``cuda:N``.

    Returns
    -------
    timing : LadderTiming
        The command's wall time in seconds, and the errors of its runs.
    record : LadderRecord
        The record of one run, for `check_batch_independence`.
    """
    with TemporaryDirectory() as output_directory:
        command = [sys.executable, "-m", "run_trap", *LADDER_OPTIONS]
        command += ["--device", device, "--out", output_directory]
        seconds, _ = time_call(partial(subprocess.check_output, command))
        results = LadderResults.read(Path(output_directory))["trap"]
    entries = []
    for case_name in results.case_names:
        for variant in results.variants:
            errors = results.get_errors(case_name, variant).by_seed
            entries.append(gpu.VariantErrors(case_name=case_name, variant=variant, errors=errors))
    timing = gpu.LadderTiming(
        device=device,
        worker_count=RunOptions(device=device).workers.size,
        run_count=len(results.records),
        seconds=seconds,
        entries=tuple(entries),
    )
    return timing, results.list_runs("bimodal", "eb-net")[-1]


def check_batch_independence(batched_record: LadderRecord) -> bool:
    """Train a run of family II again, in a batch of one.

    Parameters
    ----------
    batched_record : LadderRecord
        The record of a run that was trained in a larger batch.

    Returns
    -------
    bool
        Whether the weights are identical, bit for bit.
    """
    record, _ = LadderJob(trap.FAMILY, batched_record.settings).run(batched_record.provenance)
    return record.weights_sha256 == batched_record.weights_sha256


def time_network_solve(problem: Problem, device: str) -> tuple[str, gpu.SolveResult]:
    """Solve `problem` by a network on `device`; return the network's size and the result."""
    solve = partial(ek.solve, max_seconds=SOLVE_TIMEOUT_SECONDS, progress=False, device=device)
    seconds, solution = time_call(partial(solve, problem, "net"))
    if isinstance(solution, TimeSlabSolution):
        widths = [slab.model.net.width for slab in solution.trajectory.slabs]
        size = f"{len(widths)} time slabs of up to {max(widths)} units"
    else:
        assert isinstance(solution, HarmonicNetworkSolution)
        size = f"{solution.net.width} units and {solution.net.head.term_count} terms"
    return size, gpu.SolveResult(seconds=seconds, error=compute_max_error(problem, solution, 0, 1))


def time_pointwise_training(width: int, device: str) -> tuple[str, gpu.SolveResult]:
    """Train family II's EB-Net of `width` on `device`; return the network's size and the result."""
    updates = LADDER_CONFIG_UPDATES | {"hidden": (width,) * 3}
    config = trap.FAMILY.training_config.model_copy(update=updates)
    model = VariantModel(trap.FAMILY.cases["bimodal"], trap.FAMILY.variants["eb-net"], config)
    points = sample_collocation_points(model.case, config, seed=0)
    terms = list(model.create_loss_terms(points, LADDER_IC_WEIGHT, reduced=False).values())
    linearize = partial(PointwiseLinearization, model.mlp, terms, device=device)
    train = partial(minimize_residuals, linearize, model.initialize_weights(seed=0))
    seconds, result = time_call(partial(train, GAUSS_NEWTON_STEP_COUNT))
    error = model.score(result.weights).trained
    return f"3 × {width}", gpu.SolveResult(seconds=seconds, error=error)


# By name, functions of the device.
GAUSS_NEWTON_TASKS = {name: partial(time_network_solve, PROBLEMS[name]) for name in PROBLEMS} | {
    f"II, EB-Net, {GAUSS_NEWTON_STEP_COUNT} steps, width {n}": partial(time_pointwise_training, n)
    for n in (16, 32)
}


def time_gauss_newton(task_name: str, device: str) -> gpu.SolveComparison:
    """Time one Gauss-Newton task on one CPU core and on a GPU.

    Parameters
    ----------
    task_name : str
        A key of `GAUSS_NEWTON_TASKS`.
    device : str
        The GPU: ``cuda`` or ``cuda:N``.

    Returns
    -------
    SolveComparison
        The wall time in seconds and the relative L2 error on each device.
    """
    run_task = GAUSS_NEWTON_TASKS[task_name]
    network_size, cpu_result = run_task("cpu")
    _, gpu_result = run_task(device)
    if cpu_result.seconds < REPEAT_BELOW_SECONDS:
        _, cpu_result = run_task("cpu")
        _, gpu_result = run_task(device)
    return gpu.SolveComparison(task=task_name, size=network_size, cpu=cpu_result, gpu=gpu_result)


def main(*, out: Path = Path("runs"), device: str = "cuda") -> None:
    """Write OUT/gpu-speed.json and print its tables.

    Parameters
    ----------
    out
        The output directory.
    device
        The GPU: cuda or cuda:N.
    """
    if device == "cpu":
        raise InputError("--device must be a GPU, cuda or cuda:N; got 'cpu'")
    require_device(device, "--device")
    provenance = get_provenance(device)
    cache_directory = out / "gpu-speed-cache"
    cache = joblib.Memory(cache_directory / joblib.hash(provenance.model_dump()), verbose=0).cache
    gpu_ladder, batched_record = cache(time_ladder)(device)
    cpu_ladder, _ = cache(time_ladder)("cpu")
    with limit_torch_threads():
        step_times = [row for name in FAMILIES for row in cache(time_evaluations)(name, device)]
        result = gpu.GpuSpeed(
            step_times=tuple(step_times),
            cpu_ladder=cpu_ladder,
            gpu_ladder=gpu_ladder,
            alone_equals_batched=cache(check_batch_independence)(batched_record),
            solves=tuple(cache(time_gauss_newton)(name, device) for name in GAUSS_NEWTON_TASKS),
            provenance=provenance,
        )
    write_document(out / gpu.FILENAME, result)
    shutil.rmtree(cache_directory)
    for table in gpu.build_tables(out).values():
        print_table(table)


if __name__ == "__main__":
    run_app(create_app("benchmarks.gpu_speed", __doc__, main))
