"""Select each family's matched budget: the one at which our PINN has the paper's PINN error.

The candidates are the family's converged configuration with `POINT_COUNT` collocation points and
each of `EVALUATION_COUNTS`. Only the plain PINN is trained, with the paper's λ_ic, on seeds that
are never reported. The candidate with the smallest `MatchCandidate.distance` is selected. The
search goes from short to long, and stops once the PINN is more accurate than the paper's on every
case. The selections are the `MATCHED_CONFIG` in ebnet.py, trap.py and quantum.py.

    python -m benchmarks.match_budgets --out results
"""

from collections.abc import Iterator
from math import isnan
from pathlib import Path

from joblib import cpu_count

import ebnet
import quantum
import trap
from benchmarks.reports.training import BudgetMatch, MatchCandidate
from ermakov.cli.command import create_app, run_app
from ermakov.experiments.ladders import published
from ermakov.experiments.ladders.family import Family
from ermakov.experiments.ladders.run import LadderJob
from ermakov.experiments.ladders.study import create_ladder_protocol
from ermakov.experiments.sweep.local import LocalWorkers
from ermakov.experiments.sweep.provenance import get_provenance
from ermakov.experiments.sweep.runner import JobRunner
from ermakov.experiments.sweep.settings import HELD_OUT_SEED
from ermakov.experiments.sweep.store import write_document

RUN_DIRECTORY = Path("runs/matched-budgets")
EVALUATION_COUNTS = (500, 700, 1000, 1400, 2000, 2800, 4000, 5700, 8000, 11300)  # in steps of √2
POINT_COUNT = 512  # the smallest number in a converged configuration
SEEDS = (HELD_OUT_SEED, HELD_OUT_SEED + 1, HELD_OUT_SEED + 2)


def train_candidates(runner: JobRunner, family: Family) -> Iterator[MatchCandidate]:
    """Train the PINN of `family` on `runner`, and yield each candidate with its errors."""
    errors = {name: published.get_error(family.name, name, "pinn") for name in family.cases}
    paper_errors = {name: error for name, error in errors.items() if not isnan(error)}
    for evaluation_count in EVALUATION_COUNTS:
        config = family.training_config.with_budget(POINT_COUNT, evaluation_count)
        protocol = create_ladder_protocol(family, config, quick=False, device="cpu")
        settings = [
            protocol.create_settings(case_name, "pinn", "physical", published.IC_WEIGHT, seed)
            for case_name in paper_errors
            for seed in SEEDS
        ]
        records = runner.run_jobs([LadderJob(family, each) for each in settings])
        candidate = MatchCandidate(
            family=family.name,
            training_config=config,
            errors={
                name: [each.errors.trained for each in records if each.settings.case_name == name]
                for name in paper_errors
            },
            paper_errors=paper_errors,
        )
        yield candidate
        if max(candidate.error_ratios.values()) < 1:
            return


def main(*, out: Path = RUN_DIRECTORY) -> None:
    """Run the search, resuming from runs/matched-budgets, and write OUT/budget-match.json.

    Parameters
    ----------
    out
        The output directory.
    """
    provenance = get_provenance()
    runner = JobRunner(RUN_DIRECTORY, LocalWorkers(cpu_count()))
    families = (ebnet.FAMILY, trap.FAMILY, quantum.FAMILY)
    candidates = [each for family in families for each in train_candidates(runner, family)]
    result = BudgetMatch(seeds=SEEDS, candidates=tuple(candidates), provenance=provenance)
    write_document(out / "budget-match.json", result)
    for family in families:
        print(f"{family.name}: {result.select_candidate(family.name).training_config}")


if __name__ == "__main__":
    run_app(create_app("benchmarks.match_budgets", __doc__, main))
