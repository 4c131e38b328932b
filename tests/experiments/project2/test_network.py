"""Tests of the Project 2 network and of its study in tise_inverse.py."""

import runpy
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import make_tables_final
import run_all
import tise_inverse
from ermakov.cli.command import run_app
from ermakov.core.runtime import limit_torch_threads
from ermakov.experiments.project2.job import MAX_BATCH_SIZE, LearnedSystem, count_nodes
from ermakov.experiments.project2.wells import BENCHMARK_WELLS, GRID, Well
from ermakov.experiments.sweep.study import create_study_app
from ermakov.inverse.network import (
    NetworkOutputs,
    PotentialNetwork,
    compute_signed_roots,
    orthonormalize_states,
    train_networks,
)
from ermakov.inverse.network_config import TUNED_CONFIG
from ermakov.numerics.points import compute_trapezoid_weights
from tests.experiments.tiny_family import get_record_times
from tests.support import ROOT

HARMONIC = BENCHMARK_WELLS["harmonic"]
UNORDERED_ENERGIES = np.array([3, 1, 2.0])


def test_gram_schmidt_orthonormalizes_in_weighted_inner_product():
    weights = torch.tensor(compute_trapezoid_weights(GRID))
    raw_states = torch.tensor(np.random.default_rng(0).normal(size=(5, 256)))
    states = orthonormalize_states(raw_states, weights)
    assert_allclose((states * weights) @ states.T, np.eye(5), atol=1e-8)


def test_residual_of_exact_states_converges_at_second_order():
    def compute_max_residual(point_count):
        x = np.linspace(-5, 5, point_count)
        psi = torch.tensor(HARMONIC.evaluate_states(x))
        exact = NetworkOutputs(torch.tensor(x**2 / 2), psi, psi, torch.tensor(HARMONIC.energies))
        return (
            PotentialNetwork(x, HARMONIC.energies, TUNED_CONFIG, 0)
            .compute_residual(exact)
            .abs()
            .max()
        )

    ratio = float(compute_max_residual(65) / compute_max_residual(129))
    assert np.log2(ratio) == pytest.approx(2, abs=0.1)


def test_broadcast_fault_averages_residual_over_all_point_pairs():
    config = TUNED_CONFIG.with_updates(broadcast_fault=True)
    network = PotentialNetwork(GRID, HARMONIC.energies, config, 0)
    V, _, psi, E = network()
    pairwise_terms = (V[1:-1, None] - E[:, None, None]) * psi[:, None, 1:-1]
    residual = pairwise_terms - network.compute_second_derivative(psi)[:, None, :] / 2
    physics_loss = network.compute_losses(psi, E)["physics"]
    assert physics_loss.item() == pytest.approx(residual.square().mean().item(), rel=1e-4)


def test_linspace_initialization_ignores_measured_energies():
    config = TUNED_CONFIG.with_updates(energy_start="linspace", energy_gain=10)
    network = PotentialNetwork(GRID, UNORDERED_ENERGIES, config, 0)
    assert_allclose(network().energies, [0.5, 1.5, 2.5], rtol=1e-6)


def test_order_loss_penalizes_unordered_energies():
    network = PotentialNetwork(GRID, UNORDERED_ENERGIES, TUNED_CONFIG, 0)
    assert network.compute_losses(torch.zeros(3, 256), torch.zeros(3))["order"] == 2


def test_initial_guess_of_state_n_has_n_nodes():
    well = Well("stiff", lambda x: x**2, state_count=6)
    initial_guesses = compute_signed_roots(well.sample_data("original", 0).densities)
    assert [count_nodes(psi) for psi in initial_guesses] == list(range(6))


@pytest.mark.parametrize("state_count", [1, 4])
def test_training_recovers_potential_for_any_state_count(state_count):
    well = Well("harmonic", HARMONIC.potential, state_count)
    data = well.sample_data("low", 0)
    network = PotentialNetwork(GRID, data.energies, TUNED_CONFIG.with_updates(epochs=1500), 0)
    train_networks([network], data.densities[None], data.energies[None])
    metrics = LearnedSystem.from_network(network).compute_metrics(well)
    assert metrics.error < 0.15
    assert metrics.nodes == tuple(range(state_count))
    assert metrics.overlap < 1e-6


def train_seeds(variant, seeds, corrupt_seed=None):
    """Return the weights and the history of each of `seeds`, after a short training as a batch."""
    config = tise_inverse.NETWORK_CONFIGS[variant].with_updates(epochs=10, prefit_epochs=3)
    data = [HARMONIC.sample_data("original", seed) for seed in seeds]
    networks = [PotentialNetwork(GRID, HARMONIC.energies, config, seed) for seed in seeds]
    energies = np.array([each.energies for each in data])
    densities = np.array([each.densities for each in data])
    energies[np.equal(seeds, corrupt_seed), 0] = np.inf
    with limit_torch_threads():
        histories = train_networks(networks, densities, energies)
    weights = [torch.cat([*map(torch.flatten, each.parameters.values())]) for each in networks]
    return dict(zip(seeds, zip(weights, histories, strict=True), strict=True))


@pytest.mark.parametrize("variant", ["tuned", "original"])
def test_network_in_batch_equals_network_alone_even_if_another_diverges(variant):
    batch = train_seeds(variant, range(MAX_BATCH_SIZE), corrupt_seed=1)
    for seed in (0, 2, MAX_BATCH_SIZE - 1):
        weights, history = train_seeds(variant, [seed])[seed]
        assert torch.equal(batch[seed][0], weights)
        assert batch[seed][1] == history
        assert not history.diverged
    assert batch[1][1].diverged
    assert batch[1][0].isfinite().all()


def test_original_config_matches_project2_settings():
    original = tise_inverse.ORIGINAL_CONFIG
    assert (original.width, original.epochs, original.learning_rate) == (64, 6000, 5e-3)
    assert original.data_weight == 1.5
    assert original.physics_weight == 0.5
    assert original.smoothness_weight == 0.25
    assert original.order_weight == 1


@pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")
def test_scripts_share_records_that_tabulate_and_rescore(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tise_inverse, "QUICK_EPOCH_LIMITS", {"epochs": 40, "prefit_epochs": 10})
    options = ["--quick", "--jobs", "1", "--out", str(tmp_path), "--experiments"]
    monkeypatch.setattr(sys, "argv", ["pod.py", *options, "pod-states"])
    runpy.run_path(str(ROOT / "pod.py"), run_name="__main__")
    assert "degenerate" in capsys.readouterr().out
    pod_record_times = get_record_times(tmp_path)
    app = create_study_app("tise_inverse.py", tise_inverse.__doc__, tise_inverse.NetworkStudy)
    run_app(app, [*options, "ablation"])
    assert "smoke test" in capsys.readouterr().out
    assert len(pod_record_times) == 1
    assert len(get_record_times(tmp_path)) == 10
    assert pod_record_times.items() <= get_record_times(tmp_path).items()
    make_tables_final.main(tmp_path)
    assert "| original |" in (tmp_path / "tables" / "ablation.md").read_text()
    run_all.rescore_runs(tmp_path)
    assert "all 10 runs give their stored errors" in capsys.readouterr().out
