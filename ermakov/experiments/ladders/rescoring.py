"""The errors of a ladder's runs, computed again from their stored weights."""

from collections.abc import Iterator

import numpy as np

from ermakov.core.errors import InputError
from ermakov.experiments.ladders.family import Family
from ermakov.experiments.ladders.model import VariantModel
from ermakov.experiments.ladders.records import (
    LadderErrors,
    LadderProtocol,
    LadderRecord,
    LadderStore,
)
from ermakov.experiments.ladders.results import FamilyResults
from ermakov.experiments.ladders.run import deserialize_weights


def rescore_store(family: Family, store: LadderStore) -> Iterator[tuple[LadderRecord, float]]:
    """Yield each current record of `family` that has weights in `store`, and its relative change.

    Raises
    ------
    InputError
        If `family` lacks the case or the variant of a record.
    """
    if store.read(LadderProtocol) is None:
        return
    for record in FamilyResults.read(store).records:
        settings = record.settings
        if settings.case_name not in family.cases or settings.variant not in family.variants:
            raise InputError(
                f"no model is known for {settings.qualified_name}; "
                "add its case and its variant to the family"
            )
        if record.has_weights:
            model = VariantModel.from_settings(family, settings)
            errors = model.score(deserialize_weights(model.mlp, store.read_weights(record)))
            yield record, _compute_relative_change(record.errors, errors)


def _compute_relative_change(stored: LadderErrors, rescored: LadderErrors) -> float:
    """Return the largest relative change in an error, or infinity if the error counts differ."""
    stored_values, rescored_values = (
        [errors.trained, errors.extrapolated, *errors.by_time, *errors.transfer.values()]
        for errors in (stored, rescored)
    )
    if len(stored_values) != len(rescored_values):
        return np.inf
    return float(np.abs(np.divide(stored_values, rescored_values) - 1).max())
