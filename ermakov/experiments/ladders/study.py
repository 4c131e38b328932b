"""The study of one family: a ladder of model variants, trained under one protocol.

The *ladder* is the family's sequence of variants. The *protocol* is the `LadderProtocol`: the
settings that all its runs share, and each variant's loss weight λ_ic of the initial condition.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, override

from ermakov.core.errors import InputError
from ermakov.core.runtime import limit_torch_threads
from ermakov.core.validation import require_known
from ermakov.experiments.ladders.experiment import AnalysisContext, Experiment
from ermakov.experiments.ladders.family import Family
from ermakov.experiments.ladders.model import VariantModel
from ermakov.experiments.ladders.records import (
    IC_WEIGHT_CANDIDATES,
    DerivedConstants,
    LadderCost,
    LadderProtocol,
    LadderRecord,
    LadderStore,
    ResidualKind,
    TrainingConfig,
)
from ermakov.experiments.ladders.report import build_ladder_report
from ermakov.experiments.ladders.rescoring import rescore_store
from ermakov.experiments.ladders.results import FamilyResults, read_budgets
from ermakov.experiments.ladders.run import LadderJob, deserialize_weights
from ermakov.experiments.ladders.tables import build_synthesis_table
from ermakov.experiments.ladders.validation import validate_family, validate_matched_config
from ermakov.experiments.sweep.options import LadderOptions
from ermakov.experiments.sweep.settings import BUDGETS, HELD_OUT_SEED, Budget
from ermakov.experiments.sweep.study import Study
from ermakov.experiments.sweep.tables import ReportTable
from ermakov.nn.model import EBNet


class LadderStudy(Study):
    """The base class of a family's study. A subclass sets `family` and `experiments`.

    The tuning jobs try each of `IC_WEIGHT_CANDIDATES` on the held-out seed. The reported runs of
    each variant then use the λ_ic that gave its lowest error.

    Parameters
    ----------
    options : LadderOptions
        The validated command-line options.
    """

    family: ClassVar[Family]
    experiments: ClassVar[Mapping[str, Experiment]]
    record_type = LadderRecord
    build_report = staticmethod(build_ladder_report)
    options: LadderOptions

    def __init__(self, options: LadderOptions) -> None:
        super().__init__(options)
        family = self.family
        validate_family(family)
        budget = options.budget if family.matched_config else "converged"
        if budget == "matched":
            validate_matched_config(family)
        self._store = LadderStore.from_budget(options.run_directory, family.name, budget)
        requested_variants = options.requested_variants or family.variants
        self._variants = [name for name in family.variants if name in requested_variants]
        selected_names = filter(options.selects_experiment, self.experiments)
        self._selected = [self.experiments[name] for name in selected_names]
        self._runs = list(dict.fromkeys(run for each in self._selected for run in each.runs))
        config = family.get_config(budget)
        if options.quick:
            config = config.with_quick_schedule()
        self._protocol = create_ladder_protocol(family, config, options.quick, options.device)
        self._store.validate()
        for document_type in (DerivedConstants, LadderCost):
            self._store.family_store.read(document_type)
        for store in self.list_prunable_stores(options.run_directory):
            if stored_protocol := store.read(LadderProtocol):
                options.reject_quick_over_full_run(not stored_protocol.quick)
                if store == self._store:
                    self._reuse_ic_weights(stored_protocol)

    @classmethod
    @override
    def describe_experiments(cls) -> Mapping[str, str]:
        return {name: experiment.summary for name, experiment in cls.experiments.items()}

    @classmethod
    @override
    def list_variants(cls) -> Sequence[str]:
        return list(cls.family.variants)

    @override
    def save_protocol(self) -> None:
        """Store the protocol, with the best λ_ic of each variant whose tuning is complete."""
        for variant in self._variants:
            candidates = [job.settings for job in self._list_candidate_jobs(variant)]
            if self.options.initial_weight is not None:
                self._protocol.ic_weights[variant] = self.options.initial_weight
            elif all(map(self._store.has_record, candidates)):
                records = map(self._store.read_record, candidates)
                best = min(records, key=lambda record: record.errors.trained)
                self._protocol.ic_weights[variant] = best.settings.initial_weight
        self._store.write(self._protocol)

    @override
    def list_tuning_jobs(self) -> list[LadderJob]:
        needs_weights = self._runs and self.options.initial_weight is None
        if needs_weights or any(experiment.always_tunes for experiment in self._selected):
            return [job for name in self._variants for job in self._list_candidate_jobs(name)]
        return []

    @override
    def list_jobs(self) -> list[LadderJob]:
        """Return the reported runs. Before tuning, λ_ic = 1 serves to estimate their work."""
        weights = self._protocol.ic_weights
        return [
            self._create_job(case, name, residual, weights.get(name, 1), seed)
            for case, residual in self._runs
            for name in self._variants
            for seed in self.options.selected_seeds
        ]

    @override
    def analyze_results(self) -> Iterable[ReportTable]:
        results = FamilyResults.read(self._store)
        figure_directory = self.options.figure_directory
        with limit_torch_threads():
            for experiment in self._selected:
                if experiment.analyze:
                    context = AnalysisContext(self.family, results, self._store, figure_directory)
                    experiment.analyze(context)
                    results = FamilyResults.read(self._store)  # with what the analysis stored
        return [each.build_table(results) for each in self._selected if each.build_table]

    @staticmethod
    @override
    def build_summary_tables(run_directory: Path) -> Iterable[ReportTable]:
        return [build_synthesis_table(*read_budgets(run_directory))]

    @classmethod
    @override
    def rescore_records(cls, run_directory: Path) -> Iterator[tuple[LadderRecord, float]]:
        for store in cls.list_prunable_stores(run_directory):
            yield from rescore_store(cls.family, store)

    @classmethod
    @override
    def list_prunable_stores(cls, run_directory: Path) -> list[LadderStore]:
        return [LadderStore.from_budget(run_directory, cls.family.name, each) for each in BUDGETS]

    @classmethod
    def load_model(
        cls,
        run_directory: str | Path,
        case_name: str,
        variant: str,
        seed: int = 0,
        budget: Budget = "converged",
    ) -> EBNet:
        """Return a trained model of this family, as a float64 module.

        Parameters
        ----------
        run_directory : str or Path
            The directory of a run, such as ``results``.
        case_name, variant : str
            Keys of the family's `cases` and `variants`.
        seed : int
            The seed of the run, which was trained on the physical residual.
        budget : {"matched", "converged"}
            The budget of the run.

        Returns
        -------
        EBNet
            An instance of the variant, defined on [0, 2T].

        Raises
        ------
        InputError
            If the directory has no such run.
        """
        require_known("case", case_name, cls.family.cases)
        require_known("variant", variant, cls.family.variants)
        require_known("budget", budget, BUDGETS)
        store = LadderStore.from_budget(Path(run_directory), cls.family.name, budget)
        has_runs = store.read(LadderProtocol) is not None
        for record in FamilyResults.read(store).list_runs(case_name, variant) if has_runs else []:
            if record.settings.seed == seed:
                model = VariantModel.from_settings(cls.family, record.settings)
                return model.load_weights(
                    deserialize_weights(model.mlp, store.read_weights(record))
                )
        raise InputError(
            f"{run_directory} has no run of {variant} on {cls.family.name}/{case_name} "
            f"with seed {seed} at the {budget} budget"
        )

    def _create_job(
        self, case_name: str, variant: str, residual: ResidualKind, initial_weight: float, seed: int
    ) -> LadderJob:
        settings = self._protocol.create_settings(
            case_name, variant, residual, initial_weight, seed
        )
        return LadderJob(self.family, settings, self._store.name)

    def _list_candidate_jobs(self, variant: str) -> list[LadderJob]:
        case_name = self.family.hardest_case_name
        return [
            self._create_job(case_name, variant, "physical", weight, HELD_OUT_SEED)
            for weight in IC_WEIGHT_CANDIDATES
        ]

    def _reuse_ic_weights(self, stored_protocol: LadderProtocol) -> None:
        """Keep the stored λ_ic of each variant whose settings have not changed."""
        for variant, weight in stored_protocol.ic_weights.items():
            if variant in self.family.variants:
                settings = self._list_candidate_jobs(variant)[0].settings
                if stored_protocol.includes_run(settings):
                    self._protocol.ic_weights[variant] = weight


def create_ladder_protocol(
    family: Family, config: TrainingConfig, quick: bool, device: str
) -> LadderProtocol:
    """Create the protocol of the current model definitions, with no λ_ic selected yet.

    Parameters
    ----------
    family : Family
        Each of its variants is fingerprinted on each of its cases.
    config : TrainingConfig
        The configuration to train with, which may differ from the family's.
    quick : bool
        Whether the runs are a smoke test.
    device : str
        Where the runs train.

    Returns
    -------
    LadderProtocol
    """
    return LadderProtocol(
        family=family.name,
        quick=quick,
        device=device,
        training_config=config,
        fingerprints={
            case_name: {
                name: VariantModel(case, variant, config).compute_fingerprint()
                for name, variant in family.variants.items()
            }
            for case_name, case in family.cases.items()
        },
        ic_weights={},
    )
