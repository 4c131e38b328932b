"""The stored formats of a ladder: run records, sweep settings, derived constants and timings.

A *family* is a set of cases, model variants and a `TrainingConfig`. Its *ladder* is its sequence of
variants, from the PINN to EB-Net. A *case* is one problem, scored on the *window*
|x| ≤ `Case.window`. A *run* trains one variant on one case with one seed.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self, override

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from ermakov.core.errors import InputError
from ermakov.core.stored_model import StoredModel
from ermakov.experiments.sweep.provenance import Provenance
from ermakov.experiments.sweep.records import RunRecord, StoredDocument
from ermakov.experiments.sweep.settings import Budget, Name, RunSettings
from ermakov.experiments.sweep.store import RunStore
from ermakov.io.files import is_os_metadata

IC_WEIGHT_CANDIDATES = (1.0, 10.0, 100.0)  # for λ_ic, the loss weight of the initial condition

# The residual of the equation in (x, t), or that of the reduced equation in (ξ, θ).
ResidualKind = Literal["physical", "reduced"]


class TrainingConfig(StoredModel):
    """The network, collocation points and optimizer schedule that a family's variants share."""

    hidden: tuple[PositiveInt, ...]  # the width of each hidden layer
    dtype: Literal["float32", "float64"]
    # The spatial input is scaled so that its RMS over [0, T] at x = window has this value.
    input_reach: PositiveFloat

    points: PositiveInt  # the number of collocation points of the residual
    initial_points: PositiveInt  # the number of points at t = 0
    boundary_points: PositiveInt  # the total number of points at x = ±box·window
    box: PositiveFloat  # the half-width of the training box, in units of the scoring window
    # x ∝ sinh(center_bias·s) for uniform s in [−1, 1]
    center_bias: Annotated[PositiveFloat, Field(alias="centre_bias")]
    early_bias: PositiveFloat  # t ∝ s^early_bias for uniform s in [0, 1]

    adam_steps: PositiveInt
    learning_rate: PositiveFloat  # the initial rate of Adam, before its cosine decay
    lbfgs_evaluations: NonNegativeInt  # the limit on loss evaluations, line search included
    lbfgs_memory: PositiveInt  # the number of curvature pairs

    @property
    def evaluation_count(self) -> int:
        """The limit on loss evaluations, in Adam and L-BFGS together."""
        return self.adam_steps + self.lbfgs_evaluations

    def with_budget(self, point_count: int, evaluation_count: int) -> Self:
        """Return a copy with `point_count` and `evaluation_count`, in the same proportions."""
        adam_steps = round(evaluation_count * self.adam_steps / self.evaluation_count)
        counts = {"adam_steps": adam_steps, "lbfgs_evaluations": evaluation_count - adam_steps}
        return self.model_copy(update={"points": point_count, **counts})

    def with_quick_schedule(self) -> Self:
        """Return a copy that trains in a second or two: too briefly to compare variants."""
        counts = {"points": 256, "adam_steps": 150, "lbfgs_evaluations": 300, "lbfgs_memory": 30}
        return self.model_copy(update=counts)


class LadderSettings(RunSettings):
    """The settings of one run of a ladder."""

    family: Name
    case_name: Annotated[Name, Field(alias="start")]
    variant: Annotated[Name, Field(alias="rung")]
    residual: ResidualKind
    initial_weight: PositiveFloat  # λ_ic, the loss weight of the initial condition
    seed: NonNegativeInt
    device: str
    training_config: Annotated[TrainingConfig, Field(alias="budget")]
    # A hash of the implemented equation, initial state, embedding and loss; it detects stale runs.
    fingerprint: str

    @property
    @override
    def label(self) -> str:
        model = f"{self.case_name}_{self.variant}_{self.residual}"
        return f"{model}_w{self.initial_weight:g}_seed{self.seed}"

    @property
    @override
    def qualified_name(self) -> str:
        return f"{self.family}/{self.name}"


class LadderErrors(StoredModel):
    """The relative L2 errors of one run against the reference solutions."""

    trained: float  # on [0, T]
    extrapolated: float  # on [T, 2T]
    by_time: tuple[float, ...]  # at each scoring time of [0, 2T]
    transfer: dict[Name, float]  # on [0, T] for each of `Case.transfers`, without retraining


class CheckpointErrors(StoredModel):
    """The relative L2 errors of a run's best weights after `evaluation_count` loss evaluations."""

    evaluation_count: int
    trained: float  # on [0, T]
    extrapolated: float  # on [T, 2T]


class LadderRecord(RunRecord):
    """The record of one run. Errors and losses are those of its best finite weights."""

    settings: LadderSettings
    errors: LadderErrors
    evaluation_count: Annotated[int, Field(alias="evaluations")]  # the number of loss evaluations
    loss_terms: dict[str, float | None]  # None where a loss was not finite
    loss_history: tuple[tuple[int, float | None], ...]  # (evaluations, lowest loss so far)
    parameter_count: Annotated[int, Field(alias="parameters")]
    checkpoints: tuple[CheckpointErrors, ...] = ()  # before the end of the training

    @property
    def primary_error(self) -> float:
        """The error on [0, T]."""
        return self.errors.trained


class LadderProtocol(StoredDocument):
    """The settings of a family's latest sweep. They distinguish its records from older ones.

    This is the experimental protocol, which is unrelated to `ermakov.protocols`.
    """

    filename = "protocol.json"

    family: Name
    quick: bool
    device: str
    training_config: Annotated[TrainingConfig, Field(alias="budget")]
    fingerprints: dict[Name, dict[Name, str]]  # by case, then by variant in the ladder's order
    # λ_ic by variant, added as each is selected.
    ic_weights: Annotated[dict[Name, float], Field(alias="initial_weights")]

    def create_settings(
        self, case_name: str, variant: str, residual: ResidualKind, initial_weight: float, seed: int
    ) -> LadderSettings:
        """Return the settings of one run under this protocol.

        Parameters
        ----------
        case_name, variant : str
            Keys of `fingerprints`.
        residual : {"physical", "reduced"}
            The residual to train on.
        initial_weight : float
            The weight λ_ic.
        seed : int
            The seed of the collocation points and of the network's initialization.

        Returns
        -------
        LadderSettings
        """
        return LadderSettings(
            family=self.family,
            case_name=case_name,
            variant=variant,
            residual=residual,
            initial_weight=initial_weight,
            seed=seed,
            device=self.device,
            training_config=self.training_config,
            fingerprint=self.fingerprints[case_name][variant],
        )

    def includes_run(self, run: LadderSettings) -> bool:
        """Return whether `run` follows this protocol, with any residual, λ_ic and seed."""
        if run.variant not in self.fingerprints.get(run.case_name, {}):
            return False
        return run == self.create_settings(
            run.case_name, run.variant, run.residual, run.initial_weight, run.seed
        )


class DerivedConstants(StoredDocument):
    """Numbers that follow from a family's equation, with no training."""

    filename = "facts.json"

    values: dict[str, float]  # `sweep.labels.get_label` describes each key
    series: dict[str, tuple[float, ...]] = Field(default_factory=dict)  # sampled functions of time


class VariantCost(StoredModel):
    """A variant's parameter count, and its times for one loss and gradient in milliseconds."""

    fingerprint: str
    parameters: int
    forward_ms: float  # with the forward-mode derivatives of `nn.mlp`
    nested_ms: float  # with nested autograd


class LadderCost(StoredDocument):
    """The time of one loss and gradient, by forward-mode derivatives and by nested autograd."""

    filename = "cost.json"

    training_config: Annotated[TrainingConfig, Field(alias="budget")]
    variants: Annotated[dict[Name, VariantCost], Field(alias="rungs")]
    provenance: Provenance


@dataclass(frozen=True)
class LadderStore(RunStore[LadderRecord]):
    """The files of one family at one budget.

    The converged budget is stored in the family's subdirectory, beside the constants and timings
    that both budgets share. The matched budget is one level below.
    """

    record_type: type[LadderRecord] = LadderRecord

    @classmethod
    def from_budget(cls, run_directory: Path, family_name: str, budget: Budget) -> Self:
        """Return the store of `family_name` at `budget` in `run_directory`."""
        suffix = "" if budget == "converged" else f"/{budget}"
        return cls(run_directory, family_name + suffix)

    @classmethod
    def find_all(cls, run_directory: Path, budget: Budget = "converged") -> list[Self]:
        """Return the store at `budget` of each family in `run_directory`, sorted by name.

        Raises
        ------
        InputError
            If `run_directory` is itself the subdirectory of a family.
        """
        for subdirectory in (run_directory, run_directory / "matched"):
            if (subdirectory / LadderProtocol.filename).exists():
                family_directory = (
                    subdirectory.parent if subdirectory.name == "matched" else subdirectory
                )
                raise InputError(
                    f"{run_directory} is one family's subdirectory; "
                    f"give the run directory, {family_directory.parent}"
                )
        names = (path.name for path in sorted(run_directory.glob("*/")))
        stores = (cls.from_budget(run_directory, name, budget) for name in names)
        return [
            store
            for store in stores
            if not is_os_metadata(store.family_name)
            and (store.directory / LadderProtocol.filename).exists()
        ]

    @property
    def family_name(self) -> str:
        """The name of the family, which is that of its subdirectory of the run directory."""
        return self.name.partition("/")[0]

    @property
    def budget(self) -> Budget:
        """The budget of the runs in this store."""
        return "matched" if self.name.endswith("/matched") else "converged"

    @property
    def family_store(self) -> LadderStore:
        """The store that holds the family's `DerivedConstants` and `LadderCost`."""
        return LadderStore(self.run_directory, self.family_name)
