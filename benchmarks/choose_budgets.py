"""Choose each family's training configuration on the held-out seed.

A greedy search changes one setting at a time, at equal cost, and keeps the change if it lowers the
geometric mean of the errors of all variants on the hardest case. Sampling and schedule are searched
at a quarter of the training time. The number of points determines overfitting, so it is searched at
the full time. The selected configurations are hard-coded in ebnet.py, trap.py and quantum.py.

    python -m benchmarks.choose_budgets --out results
"""

from pathlib import Path
from statistics import geometric_mean

from joblib import cpu_count

import ebnet
import quantum
import trap
from benchmarks.reports.training import ConfigCandidate, ConfigSearch
from ermakov.cli.command import create_app, run_app
from ermakov.experiments.ladders.family import Family
from ermakov.experiments.ladders.records import TrainingConfig
from ermakov.experiments.ladders.run import LadderJob
from ermakov.experiments.ladders.study import create_ladder_protocol
from ermakov.experiments.sweep.local import LocalWorkers
from ermakov.experiments.sweep.provenance import get_provenance
from ermakov.experiments.sweep.runner import JobRunner
from ermakov.experiments.sweep.settings import HELD_OUT_SEED
from ermakov.experiments.sweep.store import write_document

# Values by the stored keys of `TrainingConfig`, and "adam_share": Adam's fraction of the time.
type SearchSettings = dict[str, float]

RUN_DIRECTORY = Path("runs/budgets")
INITIAL_WEIGHT = 10  # λ_ic for every variant
# With these times, the replication's 129 runs take about 70 minutes on two cores.
SECONDS_PER_RUN = {ebnet.FAMILY: 48, trap.FAMILY: 54, quantum.FAMILY: 96}

# An empirical model of the seconds per evaluation. It is fixed, so that the search is repeatable.
EVALUATION_OVERHEAD_SECONDS = 3e-4
SECONDS_PER_REAL_POINT = 2.6e-6
SECONDS_PER_COMPLEX_POINT = 3.5e-6
LBFGS_OVERHEAD_SECONDS = 1e-4
SECONDS_PER_LBFGS_PAIR = 6e-6

INITIAL_SETTINGS: SearchSettings = {
    "input_reach": 2,
    "points": 512,
    "box": 1.25,
    "centre_bias": 2,
    "early_bias": 1.5,
    "adam_share": 0.1,
    "learning_rate": 5e-3,
    "lbfgs_memory": 50,
}
# (fraction of SECONDS_PER_RUN, the changes to compare with the best settings so far)
SEARCH_ROUNDS: list[tuple[float, list[SearchSettings]]] = [
    (0.25, [{"input_reach": 1}, {"input_reach": 4}]),
    (0.25, [{"adam_share": 0.35}, {"learning_rate": 1.5e-2}]),
    (0.25, [{"box": 1}]),
    (0.25, [{"centre_bias": 1}, {"centre_bias": 3}]),
    (0.25, [{"early_bias": 1}, {"early_bias": 2.2}]),
    (0.25, [{"lbfgs_memory": 20}, {"lbfgs_memory": 120}]),
    (1.0, [{"points": 1024}, {"points": 2048}]),
]


def create_config(family: Family, seconds: float, settings: SearchSettings) -> TrainingConfig:
    """Return the configuration of `family` with `settings` and as many steps as fit `seconds`."""
    updates = dict(settings)
    adam_fraction = updates.pop("adam_share")
    is_complex = family.cases[family.hardest_case_name].problem.is_complex
    point_seconds = SECONDS_PER_COMPLEX_POINT if is_complex else SECONDS_PER_REAL_POINT
    adam_seconds = EVALUATION_OVERHEAD_SECONDS + point_seconds * settings["points"]
    history_seconds = SECONDS_PER_LBFGS_PAIR * settings["lbfgs_memory"]
    lbfgs_seconds = adam_seconds + LBFGS_OVERHEAD_SECONDS + history_seconds
    updates["adam_steps"] = round(adam_fraction * seconds / adam_seconds, -2)
    updates["lbfgs_evaluations"] = round((1 - adam_fraction) * seconds / lbfgs_seconds, -2)
    return TrainingConfig.model_validate(family.training_config.model_dump() | updates)


def create_jobs(family: Family, config: TrainingConfig) -> list[LadderJob]:
    """Return a job with `config` for each variant of `family`, on its hardest case."""
    protocol = create_ladder_protocol(family, config, quick=False, device="cpu")
    case_name = family.hardest_case_name
    jobs = []
    for variant in family.variants:
        settings = protocol.create_settings(
            case_name, variant, "physical", INITIAL_WEIGHT, HELD_OUT_SEED
        )
        jobs.append(LadderJob(family, settings))
    return jobs


def train_configs(
    runner: JobRunner, family: Family, configs: list[TrainingConfig]
) -> list[dict[str, float]]:
    """Train `family` on `runner` with each of `configs`, and return its errors by variant."""
    job_lists = [create_jobs(family, config) for config in configs]
    runner.run_jobs([job for jobs in job_lists for job in jobs])  # one call occupies all workers
    return [
        {record.settings.variant: record.errors.trained for record in runner.run_jobs(jobs)}
        for jobs in job_lists
    ]


def search_configs(runner: JobRunner) -> list[ConfigCandidate]:
    """Run the greedy search on `runner`, and return every candidate in the order of evaluation."""
    best_settings = {family: dict(INITIAL_SETTINGS) for family in SECONDS_PER_RUN}
    candidates = []
    for time_fraction, alternatives in SEARCH_ROUNDS:
        changes = [{}, *alternatives]
        for family, settings in best_settings.items():
            seconds = time_fraction * SECONDS_PER_RUN[family]
            configs = [create_config(family, seconds, settings | change) for change in changes]
            errors = train_configs(runner, family, configs)
            means = [geometric_mean(by_variant.values()) for by_variant in errors]
            for index, change in enumerate(changes):
                print(f"{family.name} {change or 'best so far'}: {means[index]:.2e}", flush=True)
                candidate = ConfigCandidate(
                    family=family.name,
                    time_fraction=time_fraction,
                    change=change,
                    training_config=configs[index],
                    errors=errors[index],
                    is_selected=means[index] == min(means),
                )
                candidates.append(candidate)
            settings.update(changes[means.index(min(means))])
    return candidates


def main(*, out: Path = RUN_DIRECTORY) -> None:
    """Run the search, resuming from runs/budgets, and write OUT/budget-search.json.

    Parameters
    ----------
    out
        The output directory.
    """
    provenance = get_provenance()
    candidates = search_configs(JobRunner(RUN_DIRECTORY, LocalWorkers(cpu_count())))
    result = ConfigSearch(candidates=tuple(candidates), provenance=provenance)
    write_document(out / "budget-search.json", result)
    for candidate in candidates:
        if candidate.is_selected and candidate.time_fraction == 1:
            print(f"{candidate.family}: {candidate.training_config}")


if __name__ == "__main__":
    run_app(create_app("benchmarks.choose_budgets", __doc__, main))
