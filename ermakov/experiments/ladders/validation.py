"""The validation of a user-defined family, before any model is built."""

import re

import torch

from ermakov.core.errors import InputError
from ermakov.core.validation import prefix_errors
from ermakov.experiments.ladders.family import Case, Family
from ermakov.experiments.ladders.model import VariantModel, sample_collocation_points
from ermakov.experiments.ladders.records import TrainingConfig
from ermakov.experiments.sweep.settings import NAME_PATTERN
from ermakov.frames.factory import create_frame_path
from ermakov.nn.model import EBNet
from ermakov.nn.training.ansatz import has_product_form

RESERVED_NAMES = ("beyond", "figures", "inverse", "matched", "tables")  # of other subdirectories
BUDGET_FIELDS = ("points", "adam_steps", "lbfgs_evaluations")  # of `TrainingConfig`


def validate_family(family: Family) -> None:
    """Raise `InputError` if `family` has an invalid name, case or variant."""
    with prefix_errors(f"family {family.name!r}"):
        if family.name in RESERVED_NAMES:
            raise InputError("the name is reserved in a run directory; choose another")
        if not (family.cases and family.variants):
            raise InputError("cases and variants must each have at least one entry")
        transfer_names = [name for case in family.cases.values() for name in case.transfers]
        for name in (family.name, *family.cases, *family.variants, *transfer_names):
            if not re.fullmatch(NAME_PATTERN, name):
                raise InputError(f"the name {name!r} may have only a-z, A-Z, 0-9 and inner hyphens")
        for case_name, case in family.cases.items():
            with prefix_errors(f"case {case_name!r}"):
                _validate_case(case)
            for name, variant in family.variants.items():
                with prefix_errors(f"variant {name!r}"):
                    _validate_variant(variant, case, family.training_config)


def _validate_case(case: Case) -> None:
    problem = case.problem
    if problem.is_matrix_form:
        raise InputError("problem must be one-dimensional; pass scalar coefficients, not matrices")
    if terms := problem.anharmonic_terms:
        raise InputError(
            f"the loss has the residual of a harmonic trap, and would omit {terms[0]}; "
            'use solve(problem, method="net")'
        )
    with prefix_errors("problem is scored up to 2T"):
        problem.extend_schedule(2 * problem.T)
    create_frame_path(problem, problem.T, case.frame_conditions)


def _validate_variant(variant: type[EBNet], case: Case, config: TrainingConfig) -> None:
    if not (isinstance(variant, type) and issubclass(variant, EBNet)):
        raise InputError(f"a variant must be a subclass of ermakov.nn.EBNet; got {variant!r}")
    model = VariantModel(case, variant, config)
    points = sample_collocation_points(case, config, seed=0)
    extra_count = sum(map(torch.numel, model.module.parameters())) - model.mlp.parameter_count
    if extra_count or not has_product_form(model.module, model.create_loss(points, 1)):
        raise InputError(
            "forward must return evaluate_backbone(...) times a nonzero factor, with no parameters "
            "besides the backbone's; train any other model with train_pinn"
        )


def validate_matched_config(family: Family) -> None:
    """Raise `InputError` if the two budgets of `family` differ in more than points and steps."""
    converged = family.training_config
    counts = {name: getattr(converged, name) for name in BUDGET_FIELDS}
    if family.get_config("matched").model_copy(update=counts) != converged:
        raise InputError(
            f"family {family.name!r}: matched_config may differ from training_config only in "
            f"{', '.join(BUDGET_FIELDS)}; use training_config.with_budget(...), or None"
        )
