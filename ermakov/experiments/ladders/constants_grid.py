"""The grid over the constants of family II, which the paper omits, and the rule that reads it.

Each grid point trains the paper's four variants on both initial states at the matched budget, with
the paper's λ_ic. Each claim of Section 4 is judged at each point by the rules in `verdicts`. A
claim *depends on the constants* if its point verdict holds at some points and not at others. The
grid and this rule were fixed before its runs.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from ermakov.experiments.ladders.claims import judge_trap_claims
from ermakov.experiments.ladders.records import LadderProtocol, LadderStore
from ermakov.experiments.ladders.results import FamilyResults
from ermakov.experiments.ladders.verdicts import Claim, Verdict
from ermakov.experiments.sweep.labels import get_label


class TrapConstants(NamedTuple):
    """The constants of γ = 2(1 + a sin 2πft) and D = 1 + b sin 2πt."""

    gamma_depth: float  # a
    gamma_frequency: float  # f
    diffusivity_depth: float  # b

    @property
    def family_name(self) -> str:
        """The name of the family with these constants, with each depth in percent."""
        a, f, b = self
        return f"trap-a{100 * a:.0f}-f{f:g}-b{100 * b:.0f}"

    def get_store(self, run_directory: Path) -> LadderStore:
        """Return the store of this grid point in `run_directory`."""
        return LadderStore(run_directory, f"trap/constants/{self.family_name}")


CHOSEN_CONSTANTS = TrapConstants(gamma_depth=0.9, gamma_frequency=2, diffusivity_depth=0.5)
GRID_AXES = ((0.5, 0.9), (1, 2, 4), (0.5, 0.9))  # the values of each field of `TrapConstants`
CONSTANTS_GRID = [TrapConstants(*values) for values in product(*GRID_AXES)]


def read_grid_results(run_directory: Path) -> dict[TrapConstants, FamilyResults]:
    """Return the results of each grid point in `run_directory`, named as those of family II."""
    grid = {}
    for constants in CONSTANTS_GRID:
        store = constants.get_store(run_directory)
        if store.read(LadderProtocol):
            results = FamilyResults.read(store)
            protocol = results.protocol.model_copy(update={"family": "trap"})
            grid[constants] = replace(results, protocol=protocol, budget="matched")
    return grid


class GridClaim(NamedTuple):
    """One claim of Section 4, judged at each grid point in `by_constants`."""

    statement: str
    by_constants: dict[TrapConstants, Claim]

    @property
    def holding_count(self) -> int:
        """The number of grid points at which the point verdict holds."""
        return sum(claim.point_verdict == Verdict.HOLDS for claim in self.by_constants.values())

    @property
    def partly_count(self) -> int:
        """The number of grid points at which the point verdict holds partly."""
        return sum(claim.point_verdict == Verdict.PARTLY for claim in self.by_constants.values())

    @property
    def confirmed_count(self) -> int:
        """The number of grid points at which the claim holds across its intervals."""
        return sum(claim.verdict == Verdict.HOLDS for claim in self.by_constants.values())

    @property
    def depends_on_constants(self) -> bool:
        """Whether the point verdict holds at some grid points and not at others."""
        return 0 < self.holding_count < len(self.by_constants)


def judge_grid_claims(grid: Mapping[TrapConstants, FamilyResults]) -> list[GridClaim]:
    """Judge each claim of Section 4 at each point of `grid` where all its runs are finished."""
    claims: dict[str, GridClaim] = {}
    for constants, results in grid.items():
        for claim in judge_trap_claims(results):
            if claim.point_verdict != Verdict.NOT_RUN:
                grid_claim = claims.setdefault(claim.statement, GridClaim(claim.statement, {}))
                grid_claim.by_constants[constants] = claim
    return list(claims.values())


def fails_only_at_our_constants(scope: str, claim: Claim, grid_claims: Iterable[GridClaim]) -> bool:
    """Return whether `claim` on the family `scope` fails, but holds somewhere in `grid_claims`."""
    statements = {each.statement for each in grid_claims if each.holding_count}
    is_on_grid = scope == get_label("trap") and claim.statement in statements
    return is_on_grid and claim.verdict == Verdict.DOES_NOT_HOLD
