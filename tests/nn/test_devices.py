"""Batches and Gauss-Newton in torch: on CPU tensors everywhere, and on a GPU where there is one."""

from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import ebnet
import ermakov as ek
import quantum
import run_all
import run_beyond
import tise_inverse
import trap
from benchmarks.reports import gpu
from ermakov.cli import main
from ermakov.cli.command import run_app
from ermakov.core.backend import to_device, to_numpy
from ermakov.experiments.extensions.job import ExtensionJob
from ermakov.experiments.extensions.records import ExtensionSettings
from ermakov.experiments.ladders.records import LadderSettings
from ermakov.experiments.ladders.results import LadderResults
from ermakov.experiments.ladders.run import LadderJob, TrainingSetup, train_runs
from ermakov.experiments.sweep import jobs
from ermakov.experiments.sweep.local import LocalWorkers
from ermakov.experiments.sweep.options import RunOptions
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.store import write_document
from ermakov.experiments.sweep.tables import create_ratio_cell
from ermakov.nn import batch_reductions
from ermakov.nn.heads import HarmonicBasis, RelaxationBasis
from ermakov.nn.training.batch import TorchBatchBackend
from ermakov.nn.training.batch_loss import BatchLoss
from ermakov.nn.training.loop import OptimizerSchedule, train_batch, train_weights
from ermakov.nn.training.loss import LeastSquaresLoss
from ermakov.numerics import banded_linalg
from ermakov.solvers import solve as methods
from tests.experiments import tiny_family
from tests.nn.test_heads import create_banded_problem
from tests.support import ROOT

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
parametrize_families = pytest.mark.parametrize(
    "family", [ebnet.FAMILY, quantum.FAMILY], ids=["real", "complex"]
)
EMPTY_PROVENANCE = Provenance(commit=None, versions={}, hardware={})
SHORT_TRAINING = {"points": 100, "adam_steps": 6, "lbfgs_evaluations": 24, "lbfgs_memory": 7}


@pytest.fixture(params=["cpu:0", pytest.param("cuda", marks=requires_gpu)])
def device(request, monkeypatch):
    """Return a torch device. "cpu:0" is the CPU to torch, but takes the GPU's code path here."""
    if request.param == "cpu:0":
        for validator_name in ("require_device", "require_device_name"):
            monkeypatch.setattr(methods, validator_name, lambda _: None)
    monkeypatch.delattr(torch.Tensor, "__array__")  # as on a GPU, NumPy cannot read a tensor
    return request.param


def create_jobs(family, device, seeds=(0, 1), **overrides):
    """Return short training jobs for two variants, with each of `seeds`."""
    create_settings = partial(
        LadderSettings,
        family=family.name,
        case_name=family.hardest_case_name,
        residual="physical",
        device=device,
        training_config=family.training_config.model_copy(update=SHORT_TRAINING | overrides),
        fingerprint="",
    )
    return [
        LadderJob(
            family, create_settings(variant=variant, initial_weight=initial_weight, seed=seed)
        )
        for variant, initial_weight in (("pinn", 1), ("eb-net", 10))
        for seed in seeds
    ]


def train_jobs(batch, device):
    return train_runs(
        [TrainingSetup.from_job(job) for job in batch], batch[0].settings.training_config, device
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_batch_reductions_match_torch(device, dtype):
    rng = np.random.default_rng(0)

    def draw_tensor(*shape):
        return to_device(device, rng.normal(size=shape)).to(dtype)

    tolerance = 1000 * torch.finfo(dtype).eps
    assert_close = partial(torch.testing.assert_close, rtol=tolerance, atol=tolerance)
    A = draw_tensor(2, 3, 70, 37)
    B = draw_tensor(3, 37, 5)
    v = draw_tensor(3, 37)
    assert_close(batch_reductions.matmul(A, B), A @ B)
    assert_close(batch_reductions.matmul(A.mT, A), A.mT @ A)
    assert_close(batch_reductions.matvec(A[1], v), (A[1] @ v[..., None])[..., 0])
    assert_close(batch_reductions.matvec(B, v, transposed=True), (v[:, None] @ B)[:, 0])
    symmetric = A[0].mT @ A[0]
    for transposed, triangle in ((False, symmetric.triu()), (True, symmetric.tril())):
        solution = batch_reductions.solve_upper(symmetric, v, transposed)
        assert_close((triangle @ solution[..., None])[..., 0], v)


@parametrize_families
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-4)])
def test_batch_loss_matches_single_run_losses(family, device, dtype, tolerance):
    runs = [TrainingSetup.from_job(job) for job in create_jobs(family, device)]
    mlp = runs[0].model.mlp
    weights = np.array([run.weights for run in runs])
    weights += np.random.default_rng(0).normal(0, 0.1, weights.shape)  # makes the biases nonzero
    batch_loss = BatchLoss(mlp, [run.terms.values() for run in runs], dtype, device)
    losses, gradients = map(to_numpy, batch_loss(to_device(device, weights)))
    for run, run_weights, loss, gradient in zip(runs, weights, losses, gradients, strict=True):
        expected_loss, expected_gradient = LeastSquaresLoss(mlp, run.terms, dtype)(run_weights)
        assert_allclose(loss, expected_loss, rtol=tolerance)
        gradient_error = np.linalg.norm(gradient - expected_gradient)
        assert gradient_error < tolerance * np.linalg.norm(expected_gradient)


@parametrize_families
def test_batch_training_matches_cpu_training(family, device):
    batch = create_jobs(family, device, dtype="float64")
    for actual, expected in zip(train_jobs(batch, device), train_jobs(batch, "cpu"), strict=True):
        assert_allclose(actual.losses, expected.losses, rtol=1e-6)
        assert_allclose(actual.weights, expected.weights, atol=1e-7)


@parametrize_families
def test_run_is_bit_identical_alone_and_in_any_batch(family, device):
    def train_to_bytes(batch):
        return [(result.weights.tobytes(), result.losses) for result in train_jobs(batch, device)]

    full_batch = create_jobs(family, device)
    expected = train_to_bytes(full_batch)
    assert len({weights for weights, _ in expected}) == 4
    assert train_to_bytes(full_batch[3:]) == expected[3:]
    assert train_to_bytes(full_batch[2::-1]) == expected[2::-1]


def test_batch_returns_record_for_each_job(device):
    def summarize_results(results):
        return [
            (record.settings, record.loss_history, record.errors, weights)
            for record, weights in results
        ]

    batch = create_jobs(trap.FAMILY, device, seeds=[0])
    expected = summarize_results([job.run(EMPTY_PROVENANCE) for job in batch])
    assert summarize_results(LadderJob.run_batch(batch, EMPTY_PROVENANCE)) == expected


def test_runs_have_independent_line_search_history_and_stop_reason(device):
    # Quadratic losses Σ k w²: one is well conditioned, one is ill conditioned, and one overflows.
    curvatures = np.array([[1.0, 1, 1, 1], [1, 1e2, 1e4, 1e6], [1e308, 1e308, 1, 1]])
    schedule = OptimizerSchedule(3, 0.1, lbfgs_evaluations=40, lbfgs_memory=2)
    initial_weights = np.full((3, 4), 2.0)

    def train_runs(run_indices):
        k = to_device(device, curvatures[run_indices])

        def evaluate_quadratics(w):
            return batch_reductions.matvec((k * w)[:, None], w), 2 * k * w

        backend = TorchBatchBackend(len(run_indices), device)
        weights = to_device(device, initial_weights[run_indices])
        return train_batch(backend, evaluate_quadratics, weights, schedule)

    results = train_runs([0, 1, 2])
    stop_reasons = [result.stop_reason for result in results]
    assert stop_reasons == ["no further descent", "budget spent", "diverged"]
    for run, k in enumerate(curvatures):
        batched = results[run]
        (single,) = train_runs([run])
        assert_array_equal(single.weights, batched.weights)
        assert single.losses == batched.losses
        on_cpu = train_weights(
            lambda w, k=k: (k * w @ w, 2 * k * w), initial_weights[run], schedule
        )
        assert on_cpu.stop_reason == batched.stop_reason
        assert_allclose(batched.losses[:15], on_cpu.losses[:15], rtol=1e-6, atol=1e-20)


def test_jobs_of_equal_shape_are_grouped_into_tasks(monkeypatch):
    def get_task_sizes(device, worker_count):
        all_jobs = create_jobs(trap.FAMILY, device, range(5)) + create_jobs(quantum.FAMILY, device)
        tasks = jobs.split_into_batches(all_jobs, worker_count)
        scheduled_settings = {job.settings for task in tasks for job in task}
        assert scheduled_settings == {job.settings for job in all_jobs}
        assert all(len({job.batch_key for job in task}) == 1 for task in tasks)
        return list(map(len, tasks))

    assert get_task_sizes("cpu", 2) == [1] * 14
    assert get_task_sizes("cuda", 1) == [10, 4]
    assert get_task_sizes("cuda", 5) == [2] * 5 + [1] * 4
    monkeypatch.setattr("ermakov.experiments.ladders.run.MAX_GPU_BATCH_SIZE", 4)
    assert get_task_sizes("cuda", 1) == [4, 3, 3, 4]


@pytest.mark.parametrize(
    "head", [HarmonicBasis(7, 2 * np.pi), HarmonicBasis(4, 3), RelaxationBasis(11, 40, 0.2)]
)
def test_block_factorization_matches_banded_solution(head, device, monkeypatch):
    monkeypatch.setattr(banded_linalg, "BLOCK_SIZE", 10)
    monkeypatch.setattr(banded_linalg, "PASS_COUNT", 1)  # refinement would conceal a wrong factor
    arrays = create_banded_problem(head)
    tensors = [to_device(device, array) for array in arrays]
    actual, _ = banded_linalg.solve_banded_least_squares(*tensors, head.neighbor_count)
    expected, _ = banded_linalg.solve_banded_least_squares(*arrays, head.neighbor_count)
    assert_allclose(to_numpy(actual), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("problem", "tolerance"),
    [
        (trap.FAMILY.cases["bimodal"].problem, 1e-7),
        (quantum.FAMILY.cases["superposition"].problem, 1e-7),
        (ek.FokkerPlanck(D=1, gamma=1, drift="-x^3", initial="exp(-x^2)", T=0.1), 1e-2),
        (ek.Schrodinger(omega2=1, g=1, initial="exp(-x^2)", T=0.1), 1e-2),
    ],
    ids=["density", "wavefunction", "drift", "condensate"],
)
def test_network_solver_matches_cpu_solution(problem, tolerance, device, monkeypatch):
    solve_problem = partial(ek.solve, problem, "net", tolerance=tolerance, progress=False)
    x = np.linspace(-3, 3, 31)
    expected = solve_problem()(x, problem.T)
    monkeypatch.setattr("scipy.linalg.cho_factor", None)  # rules out a fallback to SciPy
    solution = solve_problem(device=device)
    assert solution.error_estimate < 1.1 * tolerance
    assert_allclose(solution(x, problem.T), expected, atol=tolerance / 10)


@pytest.mark.parametrize(
    ("family", "variant"),
    [
        (trap.FAMILY, "eb-net"),
        (quantum.FAMILY, "no-head"),
        (quantum.FAMILY, "adam-lbfgs"),
        (run_beyond.POROUS_FAMILY, "eb-net"),
    ],
    ids=["eb-net", "no-head", "adam-lbfgs", "porous"],
)
def test_extension_training_matches_cpu_training(family, variant, device):
    def train_on_device(device):
        settings = ExtensionSettings(
            experiment="any",
            family=family.name,
            case_name=family.hardest_case_name,
            variant=variant,
            seed=0,
            steps=2,
            fingerprint="",
            device=device,
        )
        problem = family.cases[family.hardest_case_name].problem
        weights = ExtensionJob(problem, family, settings)._train().weights
        return np.concatenate([array.ravel() for array in weights.values()])

    actual = train_on_device(device)
    expected = train_on_device("cpu")
    assert_allclose(actual, expected, atol=1e-6)
    assert (actual != expected).any()  # torch rounds differently, which shows that it was used


@requires_gpu
def test_sweep_runs_on_gpu(tmp_path):
    tiny_family.run_command(tmp_path, "--experiments", "ladder", "--device", "cuda")
    records = LadderResults.read(tmp_path).records
    assert len(records) == 18
    assert all(record.settings.device == "cuda" for record in records)
    assert all(record.provenance.hardware["gpu"] for record in records)


@pytest.mark.parametrize(
    ("method", "device", "message"),
    [
        ("net", "gpu", "must be cpu, cuda or cuda:N; got 'gpu'"),
        ("net", 0, "must be cpu, cuda or cuda:N; got 0"),
        ("net", "cuda:99", "CUDA devices"),
        ("auto", "cuda", 'needs the method "net"'),
    ],
)
def test_solve_rejects_unusable_device(method, device, message):
    with pytest.raises(ValueError, match=message):
        ek.solve(trap.FAMILY.cases["gaussian"].problem, method, device=device)


def test_planar_network_runs_only_on_cpu(tmp_path):
    study = run_beyond.ExtensionStudy(RunOptions(out=tmp_path, quick=True, device="cuda"))
    job = next(study.iterate_jobs("coupled"))
    assert job.settings.device == "cpu"
    with pytest.raises(ValueError, match="only on the CPU"):
        ek.solve(job.problem, "net", device="cuda")


def test_commands_report_missing_gpu_in_one_line(tmp_path):
    solve_arguments = ["solve", str(ROOT / "examples" / "breathing_trap.toml"), "--method", "net"]
    for app, arguments in ((main.app, solve_arguments), (run_all.app, [])):
        with pytest.raises(SystemExit, match=r"^error: -*device cuda:99: .* CUDA devices$"):
            run_app(app, [*arguments, "--out", str(tmp_path / "out"), "--device", "cuda:99"])


def test_gpu_benchmark_tables_report_ratios_to_cpu(tmp_path):
    def create_ladder(device, seconds, error):
        entry = gpu.VariantErrors(
            case_name="bimodal", variant="eb-net", errors={0: error, 1: 2 * error}
        )
        return gpu.LadderTiming(
            device=device, worker_count=1, run_count=2, seconds=seconds, entries=[entry]
        )

    cpu_outcome = gpu.SolveResult(seconds=7, error=1e-9)
    gpu_outcome = gpu.SolveResult(seconds=1, error=1e-9)
    hardware = dict.fromkeys(["processor", "blas", "gpu"], "any")
    measurements = gpu.GpuSpeed(
        step_times=[
            gpu.StepTimes(family="trap", device="cpu", run_count=1, adam_ms=2, lbfgs_ms=3),
            gpu.StepTimes(family="trap", device="cuda", run_count=4, adam_ms=1, lbfgs_ms=2),
        ],
        cpu_ladder=create_ladder("cpu", 10, 1e-4),
        gpu_ladder=create_ladder("cuda", 2, 4e-4),
        alone_equals_batched=True,
        solves=[gpu.SolveComparison(task="any", size="any", cpu=cpu_outcome, gpu=gpu_outcome)],
        provenance=EMPTY_PROVENANCE.model_copy(update={"hardware": hardware}),
    )
    write_document(tmp_path / gpu.FILENAME, measurements)
    last_rows = [table.rows[-1] for table in gpu.build_tables(tmp_path).values()]
    step_row, ladder_row, error_row, solve_row = last_rows
    ratios = [*step_row[-2:], ladder_row[-1], error_row[-1], solve_row[4]]
    assert ratios == list(map(create_ratio_cell, [8, 6, 5, 4, 7]))


def test_project2_falls_back_to_cpu_with_notice(tmp_path, capsys):
    study = tise_inverse.NetworkStudy(RunOptions(out=tmp_path, device="cuda", jobs=3))
    assert study.options.workers == LocalWorkers(3, "cpu")
    assert "runs on the CPU" in capsys.readouterr().err
