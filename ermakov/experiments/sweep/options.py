"""The command-line options of the studies, and their validation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Annotated, override

from cyclopts import Parameter
from joblib import cpu_count

from ermakov.cli.command import MULTIPLE_VALUES
from ermakov.core.errors import InputError
from ermakov.experiments.sweep.cluster import ClusterWorkers
from ermakov.experiments.sweep.local import LocalWorkers
from ermakov.experiments.sweep.settings import DEFAULT_SEEDS, HELD_OUT_SEED, Budget
from ermakov.experiments.sweep.store import ARCHIVE_DIRECTORY, is_archive
from ermakov.experiments.sweep.tables import SMOKE_TEST_NOTE


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options of every study. Each field's docstring is its text in ``--help``."""

    quick: bool = False
    """Run a smoke test: one seed and very few training steps."""
    out: Path | None = None
    """The run directory. By default runs/paper, or runs/quick with --quick."""
    experiments: Annotated[list[str] | None, MULTIPLE_VALUES] = None
    """Which experiments to run, from the list above. By default all."""
    seeds: Annotated[list[int] | None, MULTIPLE_VALUES] = None
    """The seeds themselves, not their number. By default 0 1 2, or 0 with --quick."""
    jobs: int | None = None
    """Worker processes; they do not change the numbers. By default one a core, or one on a GPU."""
    scheduler: str | None = None
    """Train on the workers of the Dask scheduler at this address, such as tcp://node:8786."""
    device: str = "cpu"
    """cpu, cuda or cuda:N."""

    @property
    def run_directory(self) -> Path:
        """The directory of the records, weights and tables."""
        return self.out or Path("runs", "quick" if self.quick else "paper")

    @property
    def figure_directory(self) -> Path:
        """The directory of the figures. Those of the archive are kept outside it."""
        return Path("figures") if is_archive(self.run_directory) else self.run_directory / "figures"

    @property
    def selected_seeds(self) -> Sequence[int]:
        """The distinct seeds to train, in increasing order."""
        return sorted(set(self.seeds or (DEFAULT_SEEDS[:1] if self.quick else DEFAULT_SEEDS)))

    @property
    def requested_variants(self) -> list[str] | None:
        """The value of ``--rungs``, or None if it was not given."""
        return None

    @property
    def workers(self) -> LocalWorkers | ClusterWorkers:
        """The workers that ``--jobs``, ``--scheduler`` and ``--device`` specify."""
        if self.scheduler is not None:
            return ClusterWorkers(self.scheduler, self.device)
        return LocalWorkers(self.jobs or (cpu_count() if self.device == "cpu" else 1), self.device)

    def selects_experiment(self, experiment: str) -> bool:
        """Return whether `experiment` is to be run."""
        return self.experiments is None or experiment in self.experiments

    def validate(self, experiments: Collection[str], variants: Collection[str]) -> None:
        """Check every option, and that the workers are available.

        Parameters
        ----------
        experiments, variants : collection of str
            The valid values of ``--experiments`` and ``--rungs``.

        Raises
        ------
        InputError
            For the first invalid option.
        """
        _require_known_names("--experiments", "experiment", self.experiments, experiments)
        _require_known_names("--rungs", "variant", self.requested_variants, variants)
        for seed in self.selected_seeds:
            if not 0 <= seed < 2**32:
                raise InputError(f"--seeds must lie between 0 and 2^32 − 1; got {seed}")
            if seed == HELD_OUT_SEED:
                raise InputError(f"--seeds cannot include {seed}, the held-out seed")
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"--jobs must be at least 1; got {self.jobs}")
        if self.quick and self.run_directory.resolve().is_relative_to(ARCHIVE_DIRECTORY.resolve()):
            raise InputError(
                f"--quick never writes to the archive {ARCHIVE_DIRECTORY}/; choose another --out"
            )
        if self.scheduler is not None and self.jobs is not None:
            raise InputError("--jobs does not apply with --scheduler: start more workers instead")
        if self.scheduler is not None and not self.scheduler.strip():
            raise InputError("--scheduler must be an address, such as tcp://node:8786; got ''")
        self.workers.validate()

    def reject_quick_over_full_run(self, has_full_run: bool) -> None:
        """Raise `InputError` for ``--quick`` if `has_full_run` is true of the run directory."""
        if self.quick and has_full_run:
            raise InputError(f"{self.run_directory} holds a full run; give --quick another --out")

    def print_output_paths(self) -> None:
        """Print the directories that were written, and a warning after a smoke test."""
        print(f"Records and weights: {self.run_directory}")
        if any(self.figure_directory.glob("[!.]*.pdf")):
            print(f"Figures: {self.figure_directory}")
        if self.quick:
            print(SMOKE_TEST_NOTE)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class LadderOptions(RunOptions):
    """The options of a study that compares model variants."""

    variants: Annotated[list[str] | None, MULTIPLE_VALUES, Parameter(name="--rungs")] = None
    """Which model variants to train, from the list above. By default all."""
    initial_weight: float | None = None
    """Use this λ_ic for every variant instead of choosing it on the held-out seed."""
    budget: Budget = "converged"
    """How long the ladders train. At the matched budget, our PINN has the paper's error."""

    @property
    @override
    def requested_variants(self) -> list[str] | None:
        return self.variants

    @override
    def validate(self, experiments: Collection[str], variants: Collection[str]) -> None:
        super().validate(experiments, variants)
        weight = self.initial_weight
        if weight is not None and not (isfinite(weight) and weight > 0):
            raise InputError(f"--initial-weight must be a positive number; got {weight}")


def _require_known_names(
    option: str, noun: str, requested: list[str] | None, known: Collection[str]
) -> None:
    for name in requested or []:
        if name not in known:
            choices = ", ".join(known)
            raise InputError(f"{option}: there is no {noun} {name!r}; choose from {choices}")
