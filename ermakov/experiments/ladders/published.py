"""The values that the EB-Net paper prints. They are inputs to the comparison, never to a run."""

from math import nan
from typing import NamedTuple

from ermakov.experiments.sweep.tables import Number

# The variants of the real-valued families, I and II.
REAL_VARIANTS = ("pinn", "pinn-tau", "eb-coords", "eb-net")

# Tables 1 to 4: mean relative L2 errors of REAL_VARIANTS, by (family, case, metric, residual).
_ERRORS = {
    ("diffusion", "gaussian", "trained", "physical"): (3.84e-3, 1.76e-3, 9.56e-4, 1.16e-3),
    ("diffusion", "bimodal", "trained", "physical"): (9.63e-3, 8.16e-3, 6.33e-3, 5.53e-3),
    ("diffusion", "gaussian", "trained", "reduced"): (3.64e-2, 1.99e-2, 1.05e-2, 1.04e-2),
    ("diffusion", "gaussian", "extrapolated", "physical"): (1.71e-1, 4.61e-2, nan, 3.91e-3),
    # The paper's Table 2 has its own row for D1, which differs from its Table 1.
    ("diffusion", "gaussian", "D1", "physical"): (3.32e-3, 1.83e-3, nan, 1.05e-3),
    ("diffusion", "gaussian", "D2", "physical"): (6.12e-2, 1.83e-3, nan, 8.84e-4),
    ("diffusion", "gaussian", "D3", "physical"): (5.35e-2, 1.85e-3, nan, 1.01e-3),
    ("diffusion", "gaussian", "D4", "physical"): (1.26e-1, 1.14e-2, nan, 1.81e-3),
    ("diffusion", "gaussian", "D5", "physical"): (2.26e-1, 1.62e-3, nan, 6.56e-4),
    ("trap", "gaussian", "trained", "physical"): (1.19e-2, 8.00e-2, 4.13e-2, 1.01e-3),
    ("trap", "bimodal", "trained", "physical"): (1.74e-2, 1.13e-1, 9.80e-2, 6.32e-3),
    ("trap", "gaussian", "extrapolated", "physical"): (1.21, 4.16e-1, 6.31e-1, 6.81e-3),
    ("trap", "bimodal", "extrapolated", "physical"): (1.14, 2.89e-1, 2.86, 7.09e-2),
}
# Table 5 is missing from our copy of the paper. The text gives these magnitudes for all variants.
_SUPERPOSITION_ERRORS = {"trained": 0.1, "extrapolated": 0.8}


class SynthesisGains(NamedTuple):
    """A row of Table 6: EB-Net's gain over the PINN, and the gain from its prefactor or phase."""

    over_pinn: float
    from_component: float


SYNTHESIS_GAINS = {
    # From Table 1. Table 6 prints 4.0, which is the gain of EB-coords, and 1.22, which is a loss.
    "diffusion": SynthesisGains(3.31, 0.82),
    "trap": SynthesisGains(11.7, 41.0),
    "quantum": SynthesisGains(13.7, 5.7),
}

# Section 7.
PARAMETER_COUNT = 12_737  # the number of weights of a real-valued model
IC_WEIGHT = 10  # the λ_ic that the held-out seed selected for every variant
MAX_COST_DIFFERENCE = 0.04  # the relative difference between the variants' times per step
MAX_REFERENCE_RESIDUAL = 1e-10  # the residual of the exact solutions in their equations

# Numbers in the text, as printed, under the keys that the scripts store them by.
DERIVED_CONSTANTS = {
    "diffusion": {
        "growth": "3",
        "extra-theta": "28.9",
        "residual-weight": "27",
        "reference-residual": "1e-10",
    },
    "trap": {"reference-residual": "1e-10"},
    "quantum": {
        "breathing": "2.4",
        "haste-at-0": "2.2",
        "energy-at-0": "0.500",
        "energy-at-half": "0.960",
        "invariant": "0.500",
        "invariant-drift": "2.2e-16",
        "reference-residual": "1e-10",
    },
}


def get_error(
    family: str, case_name: str, variant: str, metric: str = "trained", residual: str = "physical"
) -> float:
    """Return a published mean relative L2 error.

    Parameters
    ----------
    family, case_name, variant, residual : str
        The stored names that identify the run.
    metric : str
        "trained", "extrapolated", or a schedule of Table 2, "D1" to "D5".

    Returns
    -------
    float
        NaN if the paper gives no value.
    """
    if (family, case_name) == ("quantum", "superposition"):
        return _SUPERPOSITION_ERRORS[metric]
    row = _ERRORS.get((family, case_name, metric, residual))
    return row[REAL_VARIANTS.index(variant)] if row and variant in REAL_VARIANTS else nan


def create_error_cell(family: str, error: float) -> Number:
    """Return a cell that shows `error` with as many digits as the paper prints for `family`."""
    return Number(error, ".0e" if family == "quantum" else ".2e")
