"""The benchmarks of the networks run. CPU tensors stand in for a GPU."""

from types import SimpleNamespace

import pytest
import torch

import ebnet
import ermakov as ek
from benchmarks import (
    choose_budgets,
    gpu_speed,
    loss_speed,
    match_budgets,
    net_cases,
    net_curves,
    net_steps,
)
from benchmarks.deepxde_baseline import DeepXDESettings, search_settings
from benchmarks.reports.net_speed import NETWORK_SOLVER, ErrorCurve, NetSpeed, build_speed_tables
from benchmarks.reports.training import BudgetMatch, ConfigSearch, LossSpeed
from ermakov.core.errors import InputError
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.settings import HELD_OUT_SEED
from ermakov.experiments.sweep.store import read_document
from ermakov.solvers import solve as solve_module
from tests.support import ROOT


@pytest.fixture
def device(monkeypatch):
    """Return "cpu:0", which is the CPU to torch but takes the GPU's code path."""
    for validator_name in ("require_device", "require_device_name"):
        monkeypatch.setattr(solve_module, validator_name, lambda _: None)
    monkeypatch.delattr(torch.Tensor, "__array__")  # as on a GPU, NumPy cannot read a tensor
    return "cpu:0"


def test_gpu_benchmark_rejects_cpu(tmp_path):
    with pytest.raises(InputError, match="--device must be a GPU"):
        gpu_speed.main(out=tmp_path, device="cpu")


def test_evaluations_are_timed_on_cpu_and_for_each_batch_size(device, monkeypatch):
    monkeypatch.setattr(gpu_speed, "BATCH_SIZES", (2,))
    monkeypatch.setattr(gpu_speed, "WARM_UP_EVALUATIONS", 1)
    monkeypatch.setattr(gpu_speed, "TIMED_EVALUATIONS", 1)
    rows = gpu_speed.time_evaluations("trap", device)
    assert [(row.device, row.run_count) for row in rows] == [("cpu", 1), (device, 2)]


def test_network_solve_is_accurate_on_both_devices(device, monkeypatch):
    monkeypatch.setattr(gpu_speed, "REPEAT_BELOW_SECONDS", 0)
    result = gpu_speed.time_gauss_newton("III, superposition", device)
    assert max(result.cpu.error, result.gpu.error) < 1e-7


def test_time_slab_solve_reports_network_size(device):
    problem = ek.Schrodinger(omega2=1, g=0.1, initial="exp(-x^2/2)", T=0.05)
    size, result = gpu_speed.time_network_solve(problem, device)
    assert "time slabs of up to" in size
    assert result.error < 1e-3


def test_pointwise_training_has_equal_error_on_both_devices(device, monkeypatch):
    monkeypatch.setattr(gpu_speed, "GAUSS_NEWTON_STEP_COUNT", 2)
    _, expected = gpu_speed.time_pointwise_training(4, "cpu")
    size, actual = gpu_speed.time_pointwise_training(4, device)
    assert size == "3 × 4"
    assert actual.error == pytest.approx(expected.error, rel=1e-6)


def test_search_reproduces_archived_candidates_from_archived_errors(monkeypatch):
    expected = read_document(ROOT / "results/budget-search.json", ConfigSearch).candidates
    errors = {(entry.family, entry.training_config): entry.errors for entry in expected}

    def look_up_errors(_runner, family, configs):
        return [errors[family.name, config] for config in configs]

    monkeypatch.setattr(choose_budgets, "train_configs", look_up_errors)
    assert tuple(choose_budgets.search_configs(runner=None)) == expected


def test_search_trains_every_variant():
    def run_jobs(jobs):
        errors = SimpleNamespace(trained=0.5)
        return [SimpleNamespace(settings=job.settings, errors=errors) for job in jobs]

    runner = SimpleNamespace(run_jobs=run_jobs)
    actual = choose_budgets.train_configs(runner, ebnet.FAMILY, [ebnet.FAMILY.training_config])
    assert actual == [dict.fromkeys(ebnet.FAMILY.variants, 0.5)]


def test_loss_benchmark_writes_every_family(tmp_path, monkeypatch):
    provenance = Provenance(commit=None, versions={}, hardware={"processor": "", "blas": ""})
    monkeypatch.setattr(loss_speed, "get_provenance", lambda: provenance)
    monkeypatch.setattr(loss_speed, "SIZES", [(8, "float32", 1)])
    loss_speed.main(out=tmp_path)
    costs = read_document(tmp_path / "speed.json", LossSpeed).costs
    parameter_counts = {name: cost.variants["pinn"].parameters for name, cost in costs}
    assert parameter_counts == {"diffusion": 12_737, "trap": 12_737, "quantum": 12_802}


def test_timed_steps_have_archived_network_sizes(monkeypatch):
    monkeypatch.setattr(net_steps, "STEP_REPEAT_COUNT", 1)
    archive = read_document(ROOT / "results/net-speed.json", NetSpeed)
    timings = [net_steps.time_projected_step(name, stage=2) for name in ("trap", "quantum")]
    timings.append(net_steps.time_pointwise_step(16))
    assert {timing.network for timing in timings} < {step.network for step in archive.steps}


def test_error_curve_of_network_solver_converges(monkeypatch):
    monkeypatch.setattr(net_curves, "TIMEOUTS_SECONDS", (60,))
    curves = net_curves.measure_network_curves("quantum")
    assert len(curves) == 3
    assert max(curve.errors[0] for curve in curves) < 1e-7


@pytest.mark.parametrize("case_name", net_cases.CASES)
def test_fourier_baselines_solve_the_same_problems(case_name, monkeypatch):
    monkeypatch.setattr(net_cases, "POINT_COUNTS", (96,))
    monkeypatch.setattr(net_cases, "HALF_WIDTH_FACTORS", (1.5,))
    monkeypatch.setattr(net_cases, "TOLERANCES", (1e-4, 1e-9))
    monkeypatch.setattr(net_curves, "REPEAT_COUNT", 1)
    for curve in net_curves.measure_fourier_curves(case_name):
        assert curve.errors[-1] < 1e-6
        assert list(curve.errors) == sorted(curve.errors, reverse=True)
        assert list(curve.seconds) == sorted(curve.seconds)


def test_deepxde_search_keeps_only_changes_that_lower_the_error():
    def measure_error(settings):
        return abs(settings.center_bias - 3) + settings.points + (settings.dtype == "float32")

    assert search_settings(measure_error) == DeepXDESettings(center_bias=3, dtype="float64")


def test_solvers_are_compared_at_the_lowest_error_that_both_reach():
    curves = [
        ErrorCurve(case="trap", solver_name=name, seconds=seconds, errors=errors)
        for name, seconds, errors in [
            (NETWORK_SOLVER, (1, 2), (1e-3, 1e-8)),
            ("weak", (10, 40), (1e-1, 1e-4)),
            ("weak", (10, 10), (1e-1, 1e-2)),
            ("strong", (0.1, 1, 9), (1e-4, 1e-9, 1e-12)),
        ]
    ]
    provenance = Provenance(commit=None, versions={}, hardware={"processor": "", "blas": ""})
    result = NetSpeed(curves=curves, steps=(), provenance=provenance)
    _, weak, strong = build_speed_tables(result)["net-peers"].rows
    assert str(weak[3]) == "1.0e-3 [1.0e-4, 1.0e-2]"
    assert strong[-1].value == pytest.approx(0.5)
    assert weak[4].value == pytest.approx(20)


def test_matched_budgets_are_those_that_the_declared_rule_selects():
    result = read_document(ROOT / "results/budget-match.json", BudgetMatch)
    for family in net_cases.FAMILIES:
        assert family.matched_config == result.select_candidate(family.name).training_config


def test_budget_match_trains_only_pinn_and_stops_below_published_error():
    def run_jobs(jobs):
        assert {job.settings.variant for job in jobs} == {"pinn"}
        assert min(job.settings.seed for job in jobs) == HELD_OUT_SEED
        errors = SimpleNamespace(trained=4 / jobs[0].settings.training_config.evaluation_count)
        return [SimpleNamespace(settings=job.settings, errors=errors) for job in jobs]

    candidates = match_budgets.train_candidates(SimpleNamespace(run_jobs=run_jobs), ebnet.FAMILY)
    counts = [candidate.training_config.evaluation_count for candidate in candidates]
    assert counts == [500, 700, 1000, 1400]  # 4/1400 is the first below Table 1's 3.84e-3
