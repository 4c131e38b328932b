"""Project 2: a network that learns V, its states and their energies from noisy densities.

The study follows the steps of the Project 2 architecture diagram; docs/project2.md describes it.
"""

# Where each step of the diagram is implemented:
#   0, 1    the equation and the synthetic data     ermakov.experiments.project2.wells
#   2 to 4  the ansatz, Gram-Schmidt, the residual  ermakov.inverse.network
#   5, 6    the total loss and Adam                 ermakov.inverse.network
#   7       the validation metrics                  ermakov.experiments.project2.job
#   7       the POD analysis                        pod.py

import hashlib
import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import override

from ermakov.cli.command import run_app
from ermakov.experiments.project2.figures import draw_potentials, draw_run
from ermakov.experiments.project2.job import NetworkJob
from ermakov.experiments.project2.records import NetworkProtocol, NetworkRecord, get_network_store
from ermakov.experiments.project2.tables import (
    NetworkResults,
    build_ablation_effect_table,
    build_ablation_table,
    build_network_report,
    build_network_table,
)
from ermakov.experiments.project2.wells import BENCHMARK_WELLS, GRID, NOISE_LEVELS, NoiseLevel
from ermakov.experiments.sweep.options import RunOptions
from ermakov.experiments.sweep.store import RunStore
from ermakov.experiments.sweep.study import Study, create_study_app
from ermakov.experiments.sweep.tables import ReportTable
from ermakov.inverse.network_config import TUNED_CONFIG, NetworkConfig

# The ablation. Each entry reverts one difference between our tuned network and the original.
REVERSIONS: dict[str, dict[str, object]] = {
    "broadcast-fault": {"broadcast_fault": True},
    "relative-smoothness": {"smoothness": "relative", "smoothness_weight": 0.25},
    "width-64": {"width": 64},
    "constant-rate": {"schedule": "constant", "learning_rate": 5e-3, "epochs": 6000},
    "no-gain-on-V": {"potential_gain": 1},
    "full-physics-weight": {"physics_weight": 0.5},
    "no-ramp": {"physics_ramp": 0},
    "no-prefit": {"prefit_epochs": 0},
    "linspace-energies": {"energy_start": "linspace"},
    "free-ends": {"ends_weight": 0},
}
ORIGINAL_CONFIG = TUNED_CONFIG.with_updates(**ChainMap(*REVERSIONS.values()))
NETWORK_CONFIGS = {
    "tuned": TUNED_CONFIG,
    **{name: TUNED_CONFIG.with_updates(**updates) for name, updates in REVERSIONS.items()},
    "fast-linspace-energies": TUNED_CONFIG.with_updates(energy_start="linspace", energy_gain=10),
    # Step 5 of the diagram also feeds the states into the smoothness loss.
    "smooth-states": TUNED_CONFIG.with_updates(state_smoothness_weight=0.25),
    "faintly-smooth-states": TUNED_CONFIG.with_updates(state_smoothness_weight=1e-4),
    # The original without its two faults: the array shapes, and the singular smoothness loss.
    "minimal-repair": ORIGINAL_CONFIG.with_updates(
        broadcast_fault=False, smoothness="plain", smoothness_weight=1e-6
    ),
    "original": ORIGINAL_CONFIG,
}
ABLATION_SEEDS = range(5)
QUICK_EPOCH_LIMITS = {"epochs": 400, "prefit_epochs": 100}  # --quick is only a smoke test
QUICK_VARIANTS = ("tuned", "original")

EXPERIMENTS = {
    "potentials": "the network on five potentials, at two noise levels",
    "ablation": "each change from the original network reverted; by default on seeds 0 to 4",
}


class NetworkStudy(Study):
    """The network on the benchmark potentials, and its ablation.

    Parameters
    ----------
    options : RunOptions
        The validated command-line options. The network trains on the CPU for any `device`.
    """

    title = "The Project 2 network"
    record_type = NetworkRecord
    build_report = staticmethod(build_network_report)

    def __init__(self, options: RunOptions) -> None:
        if options.device != "cpu":
            print(f"{self.title} has no GPU code, so it runs on the CPU.", file=sys.stderr)
        super().__init__(replace(options, device="cpu"))
        self.store = get_network_store(options.run_directory)
        self.store.validate()
        if stored_protocol := self.store.read(NetworkProtocol):
            options.reject_quick_over_full_run(not stored_protocol.quick)
        self._protocol = create_network_protocol(options.quick)

    @classmethod
    @override
    def describe_experiments(cls) -> Mapping[str, str]:
        return EXPERIMENTS

    @override
    def save_protocol(self) -> None:
        self.store.write(self._protocol)

    def create_job(
        self,
        well_name: str,
        noise: NoiseLevel = "original",
        variant: str = "tuned",
        seed: int | None = None,
    ) -> NetworkJob:
        """Return the job of `variant` on `well_name` with `noise` and `seed` (default: first)."""
        seed = self.options.selected_seeds[0] if seed is None else seed
        settings = self._protocol.create_settings(well_name, noise, variant, seed)
        return NetworkJob(BENCHMARK_WELLS[well_name], settings)

    @override
    def list_jobs(self) -> list[NetworkJob]:
        options = self.options
        ablation_seeds = (
            options.selected_seeds if options.seeds or options.quick else ABLATION_SEEDS
        )
        jobs = []
        for well_name in BENCHMARK_WELLS:
            if self.options.selects_experiment("potentials"):
                for noise, seed in product(NOISE_LEVELS, self.options.selected_seeds):
                    jobs.append(self.create_job(well_name, noise, seed=seed))
            if self.options.selects_experiment("ablation"):
                for variant, seed in product(self._protocol.network_configs, ablation_seeds):
                    jobs.append(self.create_job(well_name, variant=variant, seed=seed))
        return jobs

    @override
    def analyze_results(self) -> Iterator[ReportTable]:
        directories = (self.options.run_directory, self.options.figure_directory)
        results = NetworkResults.read(self.options.run_directory)
        assert results is not None
        if self.options.selects_experiment("potentials"):
            draw_run(self.create_job("harmonic"), *directories)
            draw_potentials([self.create_job(name) for name in BENCHMARK_WELLS], *directories)
            yield build_network_table(results)
        if self.options.selects_experiment("ablation"):
            yield build_ablation_table(results)
            yield build_ablation_effect_table(results)

    @classmethod
    @override
    def rescore_records(cls, run_directory: Path) -> Iterator[tuple[NetworkRecord, float]]:
        results = NetworkResults.read(run_directory)
        for record in results.records if results else []:
            if not record.has_weights:
                continue
            well = BENCHMARK_WELLS[record.settings.well]
            learned = NetworkJob(well, record.settings).load_system(run_directory)
            error = learned.compute_metrics(well).error
            yield record, abs(record.validation_metrics.error / error - 1)

    @classmethod
    @override
    def list_prunable_stores(cls, run_directory: Path) -> list[RunStore[NetworkRecord]]:
        return [get_network_store(run_directory)]


def create_network_protocol(quick: bool) -> NetworkProtocol:
    """Return the current configurations and wells; if `quick`, two variants with few epochs."""
    configs = NETWORK_CONFIGS
    if quick:
        configs = {name: _limit_epochs(configs[name]) for name in QUICK_VARIANTS}
    fingerprints = {}
    for name, well in BENCHMARK_WELLS.items():
        # Seven digits keep the hash independent of the platform's rounding.
        samples = " ".join(f"{V:.6e}" for V in well.potential(GRID[::15]))
        fingerprints[name] = hashlib.sha256(samples.encode()).hexdigest()[:12]
    return NetworkProtocol(quick=quick, network_configs=configs, fingerprints=fingerprints)


def _limit_epochs(config: NetworkConfig) -> NetworkConfig:
    counts = {name: min(limit, getattr(config, name)) for name, limit in QUICK_EPOCH_LIMITS.items()}
    return config.with_updates(**counts)


if __name__ == "__main__":
    run_app(create_study_app("tise_inverse.py", __doc__, NetworkStudy))
