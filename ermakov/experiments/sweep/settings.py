"""The settings of a run: everything that determines its results, and therefore its file name."""

import hashlib
from typing import Annotated, Literal

from pydantic import Field

from ermakov.core.stored_model import StoredModel

# The seed that selects training configurations and loss weights. Reported means exclude it.
HELD_OUT_SEED = 100
DEFAULT_SEEDS = (0, 1, 2)  # the paper's protocol has three seeds
ARCHIVE_SEEDS = range(10)  # of the ladders, under run_all.py --archive

# How long a ladder trains: until its PINN has the paper's error, or until it has nearly converged.
Budget = Literal["matched", "converged"]
BUDGETS: tuple[Budget, ...] = ("matched", "converged")

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9-]*$"  # safe in a file name
Name = Annotated[str, Field(pattern=NAME_PATTERN)]


class RunSettings(StoredModel):
    """The base class of the settings of one run."""

    @property
    def label(self) -> str:
        """A readable summary of the settings that differ between the runs of a study."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        """A file name with a hash of the settings. It omits defaults, so fields can be added."""
        serialized = self.model_dump_json(exclude_defaults=True)
        return f"{self.label}_{hashlib.sha256(serialized.encode()).hexdigest()[:10]}"

    @property
    def qualified_name(self) -> str:
        """The name that messages show, with the family or study of the run where it is known."""
        return self.name
