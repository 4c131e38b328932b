"""Time one loss and gradient, by forward derivatives and by nested autograd, in the same run.

python -m benchmarks.loss_speed --out results
"""

from pathlib import Path

import ebnet
import quantum
import trap
from benchmarks.reports.training import LossSpeed, build_speed_table
from ermakov.cli.command import create_app, run_app
from ermakov.experiments.ladders.cost import time_variants
from ermakov.experiments.ladders.records import LadderCost
from ermakov.experiments.sweep.provenance import get_provenance
from ermakov.experiments.sweep.store import write_document
from ermakov.experiments.sweep.tables import print_table

# (collocation points, dtype, timing rounds)
SIZES = [(512, "float32", 30), (4096, "float32", 15), (4096, "float64", 5), (40960, "float32", 2)]


def main(*, out: Path = Path("runs")) -> None:
    """Write OUT/speed.json and print its table.

    Parameters
    ----------
    out
        The output directory.
    """
    provenance = get_provenance()
    costs = []
    for family in (ebnet.FAMILY, trap.FAMILY, quantum.FAMILY):
        for point_count, dtype, round_count in SIZES:
            updates = {"points": point_count, "dtype": dtype}
            config = family.training_config.model_copy(update=updates)
            variants = time_variants(family, family.variants, config, round_count)
            cost = LadderCost(training_config=config, variants=variants, provenance=provenance)
            costs.append((family.name, cost))
    result = LossSpeed(costs=tuple(costs))
    write_document(out / "speed.json", result)
    print_table(build_speed_table(result))


if __name__ == "__main__":
    run_app(create_app("benchmarks.loss_speed", __doc__, main))
