"""Time make run and make paper from start to finish, without the installation of .venv.

python -m benchmarks.reproduction_time --out results
"""

import subprocess
from functools import partial
from pathlib import Path

from benchmarks.comparison import measure_seconds
from benchmarks.reports.reproduction_time import ReproductionTime, build_table
from ermakov.cli.command import create_app, run_app
from ermakov.core.errors import InputError
from ermakov.experiments.sweep.provenance import get_provenance
from ermakov.experiments.sweep.store import write_document
from ermakov.experiments.sweep.tables import print_table

RUN_DIRECTORIES = {"run": Path("runs/quick"), "paper": Path("runs/paper")}  # by make's target


def main(*, out: Path = Path("runs")) -> None:
    """Write OUT/reproduction-time.json and print its table. The runs remain in runs/.

    Parameters
    ----------
    out
        The output directory.
    """
    for directory in RUN_DIRECTORIES.values():
        if directory.exists():
            raise InputError(f"{directory} exists, so make would resume from it; move it first")
    seconds = {}
    for target in RUN_DIRECTORIES:
        command = ["make", "--old-file", ".venv/ready", target]
        seconds[target] = measure_seconds(partial(subprocess.run, command, check=True))
    result = ReproductionTime(seconds=seconds, provenance=get_provenance())
    write_document(out / "reproduction-time.json", result)
    print_table(build_table(result))


if __name__ == "__main__":
    run_app(create_app("benchmarks.reproduction_time", __doc__, main))
