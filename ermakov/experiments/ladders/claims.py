"""The claims of the paper, each with the comparisons that decide it by the rules in `verdicts`.

A *gain* is a baseline's mean error divided by a variant's. D1 to D5 are the *schedules* D(t) of the
paper's Table 2; every network of family I is trained under D1.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from math import nan, prod

from ermakov.experiments.ladders import published
from ermakov.experiments.ladders.records import IC_WEIGHT_CANDIDATES, ResidualKind
from ermakov.experiments.ladders.results import FamilyResults, LadderResults
from ermakov.experiments.ladders.tables import SYNTHESIS_ROWS, TRANSFER_SCHEDULES
from ermakov.experiments.ladders.verdicts import (
    MIN_SIGNIFICANT_RATIO,
    Claim,
    ClaimPart,
    ComparedError,
    judge_gain,
    judge_gain_fraction,
    judge_interval,
    judge_magnitude,
    judge_no_worse,
    judge_part,
    judge_ratio,
    judge_similarity,
    select_verdict,
)
from ermakov.experiments.sweep.intervals import (
    create_gain_cell,
    create_scatter_ratio_cell,
    estimate_product,
)
from ermakov.experiments.sweep.labels import get_label
from ermakov.experiments.sweep.tables import Number, create_ratio_cell

# Like the rules in `verdicts`, these were fixed before the reported seeds were trained.
MAX_INVARIANT_DRIFT = 1e-8  # the largest change in ⟨I⟩ for which it counts as constant
MIN_GAIN_GROWTH = 1.1  # the factor by which the gain must grow from one family to the next
MAX_PARTLY_EQUAL_COST = 0.1  # the relative range of step times that counts as partly equal


def get_compared_error(
    family: FamilyResults,
    case_name: str,
    variant: str,
    metric: str = "trained",
    residual: ResidualKind = "physical",
) -> ComparedError:
    """Return our error and the published one.

    Parameters
    ----------
    family : FamilyResults
        Our results.
    case_name, variant, residual : str
        They select the runs.
    metric : str
        As for `collect_seed_errors`, or "D1" for the training schedule's row of Table 2. That is
        our "trained" error, but the paper's value differs from the one in its Table 1.

    Returns
    -------
    ComparedError
    """
    ours = family.get_errors(case_name, variant, "trained" if metric == "D1" else metric, residual)
    paper = published.get_error(family.name, case_name, variant, metric, residual)
    return ComparedError(ours, paper)


def _judge_each_case(
    family: FamilyResults, better: str, worse: str, metric: str = "trained"
) -> list[ClaimPart]:
    """Judge, for each initial state, whether the variant `better` is more accurate than `worse`."""
    get_error = partial(get_compared_error, family, metric=metric)
    return [
        judge_gain(get_label(case), get_error(case, better), get_error(case, worse))
        for case in family.case_names
    ]


def _judge_diffusion_claims(family: FamilyResults) -> Iterator[Claim]:
    """Yield the claims of Section 3, on Tables 1 to 3."""
    get_error = partial(get_compared_error, family)
    get_gaussian = partial(get_error, "gaussian")
    physical = {variant: get_gaussian(variant) for variant in published.REAL_VARIANTS}

    # Table 1 and Remark 3.
    parts = _judge_each_case(family, "eb-net", "pinn")
    yield Claim("EB-Net is more accurate than the PINN.", parts)
    parts = _judge_each_case(family, "eb-coords", "pinn")
    yield Claim("The coordinates alone improve on the PINN.", parts)
    errors = (physical["pinn"], physical["pinn-tau"], physical["eb-coords"])
    parts = [judge_gain_fraction("Gaussian", *errors)]
    yield Claim("Diffusive time alone gives much of the gain.", parts)
    parts = [
        judge_similarity(get_label(case), get_error(case, "eb-net"), get_error(case, "eb-coords"))
        for case in family.case_names
    ]
    yield Claim("The prefactor makes no difference.", parts)

    # Section 3.1 and Table 2. Only D4 leaves the trained range of τ.
    in_range = ("D2", "D3", "D5")
    parts = [
        judge_no_worse(f"{get_label(name)} {D}", get_gaussian(name, D), get_gaussian(name, "D1"))
        for name in ("pinn-tau", "eb-net")
        for D in in_range
    ]
    yield Claim("PINN-τ and EB-Net transfer to schedules within the trained range of τ.", parts)
    parts = [
        judge_no_worse(D, get_gaussian("pinn-tau", D), get_gaussian("eb-net", D)) for D in in_range
    ]
    yield Claim("Under those schedules PINN-τ is as accurate as EB-Net.", parts)
    trained = get_gaussian("pinn", "D1")
    parts = [judge_gain(D, trained, get_gaussian("pinn", D)) for D in TRANSFER_SCHEDULES]
    yield Claim("The PINN does not transfer.", parts)
    parts = [judge_gain("D4", get_gaussian("eb-net", "D4"), get_gaussian("pinn-tau", "D4"))]
    yield Claim("EB-Net is more accurate than PINN-τ beyond the trained range of τ.", parts)
    extrapolated = get_gaussian("eb-net", "extrapolated")
    parts = [
        judge_gain(f"over {get_label(name)}", extrapolated, get_gaussian(name, "extrapolated"))
        for name in ("pinn", "pinn-tau")
    ]
    yield Claim("EB-Net extrapolates best for the Gaussian initial state.", parts)

    # Section 3.2 and Table 3.
    reduced = {variant: get_gaussian(variant, residual="reduced") for variant in physical}
    parts = []
    for variant, error in reduced.items():
        ours = create_gain_cell(error.ours, physical[variant].ours)
        paper = create_ratio_cell(error.paper / physical[variant].paper)
        parts.append(judge_magnitude(get_label(variant), ours, paper))
    yield Claim("The reduced residual makes every variant about ten times worse.", parts)
    parts = [
        judge_gain("PINN-τ over PINN", reduced["pinn-tau"], reduced["pinn"]),
        judge_gain("EB-coords over PINN-τ", reduced["eb-coords"], reduced["pinn-tau"]),
        judge_similarity("EB-Net similar to EB-coords", reduced["eb-net"], reduced["eb-coords"]),
    ]
    yield Claim("The reduced residual preserves the ranking of the variants.", parts)


def judge_trap_claims(family: FamilyResults) -> Iterator[Claim]:
    """Yield the claims of Section 4, on Table 4, for `family`."""
    parts = _judge_each_case(family, "eb-net", "pinn")
    yield Claim("EB-Net is more accurate than the PINN.", parts)
    parts = _judge_each_case(family, "pinn", "pinn-tau")
    yield Claim("Diffusive time is worse than physical time.", parts)
    errors = {
        variant: family.get_errors("gaussian", variant) for variant in published.REAL_VARIANTS
    }
    tau_errors = errors.pop("pinn-tau")
    parts = [
        judge_ratio(f"over {get_label(name)}", create_scatter_ratio_cell(tau_errors, other), 10)
        for name, other in errors.items()
    ]
    yield Claim("PINN-τ scatters ten times more over seeds than any other variant.", parts)
    yield Claim("The prefactor is essential.", _judge_each_case(family, "eb-net", "eb-coords"))
    get_bimodal = partial(get_compared_error, family, "bimodal")
    parts = [judge_gain("bimodal", get_bimodal("pinn"), get_bimodal("eb-coords"))]
    yield Claim("For the bimodal initial state, EB-coords is worse than the PINN.", parts)
    parts = _judge_each_case(family, "eb-net", "pinn", "extrapolated")
    yield Claim("EB-Net extrapolates far better than the PINN.", parts)


def _judge_quantum_claims(family: FamilyResults) -> Iterator[Claim]:
    """Yield the claims of Section 5, on Table 5."""
    get_error = partial(get_compared_error, family)
    get_ground = partial(get_error, "ground")
    gains = published.SYNTHESIS_GAINS["quantum"]
    eb_net = get_ground("eb-net")
    parts = [judge_gain("ground state", eb_net, get_ground("pinn"), gains.over_pinn)]
    yield Claim("EB-Net is more accurate than the PINN.", parts)
    parts = [judge_gain("ground state", eb_net, get_ground("no-phase"), gains.from_component)]
    yield Claim("The phase is essential.", parts)
    parts = [
        judge_gain(get_label(case), get_error(case, "pinn"), get_error(case, "adiabatic"), nan)
        for case in family.case_names
    ]
    yield Claim("The adiabatic control is worse than the PINN.", parts)

    # Remark 5 and the section on limitations.
    for statement, metric in (
        ("Every variant has an error near 0.1 on the superposition.", "trained"),
        ("No variant extrapolates the superposition.", "extrapolated"),
    ):
        parts = []
        for variant in ("pinn", "adiabatic", "no-phase", "eb-net"):
            error = get_error("superposition", variant, metric)
            paper = Number(error.paper, ".0e")
            _, low, high = estimate_product((error.ours.by_seed, 1))
            ours = Number(error.ours.mean, ".1e").with_interval(low, high)
            parts.append(judge_magnitude(get_label(variant), ours, paper))
        yield Claim(statement, parts)
    extrapolated = get_ground("eb-net", "extrapolated")
    yield Claim(
        "EB-Net extrapolates better than the PINN where the reduced solution is stationary.",
        [judge_gain("ground state", extrapolated, get_ground("pinn", "extrapolated"))],
    )

    drift = family.get_constant("invariant-drift")
    initial_energy = family.get_constant("energy-at-0")
    energy_varies = family.get_constant("energy-largest") > MIN_SIGNIFICANT_RATIO * initial_energy
    holds = energy_varies and drift < MAX_INVARIANT_DRIFT
    paper = Number(float(published.DERIVED_CONSTANTS["quantum"]["invariant-drift"]), ".1e")
    parts = [judge_part("drift", paper, Number(drift, ".1e"), holds, partly=False)]
    yield Claim("⟨I⟩ is constant while ⟨H⟩ varies.", parts)


def _judge_cross_family_claims(results: LadderResults) -> Iterator[Claim]:
    """Yield the claims of Section 6, on Table 6, and those of Section 7."""
    families = [results[name] for name in SYNTHESIS_ROWS]
    parts = [_judge_gain_growth(earlier, later) for earlier, later in pairwise(families)]
    yield Claim("The gain over the PINN grows from family to family.", parts)

    real_records = results["diffusion"].records + results["trap"].records
    counts = {record.parameter_count for record in real_records}
    paper = Number(published.PARAMETER_COUNT, ",.0f")
    ours = Number(max(counts, default=nan), ",.0f")
    parts = [judge_part("parameters", paper, ours, counts == {paper.value}, len(counts) == 1)]
    yield Claim("Every real-valued model has the same number of parameters.", parts)

    parts = [_judge_equal_cost(family) for family in families]
    yield Claim("A step by nested autograd costs the same for every variant, within 4%.", parts)

    paper = Number(published.MAX_REFERENCE_RESIDUAL, ".0e")
    parts = []
    for family in families:
        ours = Number(family.get_constant("reference-residual"), ".1e")
        holds = ours.value <= paper.value
        parts.append(judge_part(get_label(family.name), paper, ours, holds, partly=False))
    yield Claim("The exact solutions satisfy their equations to 1e-10.", parts)

    best_weights = [
        min(IC_WEIGHT_CANDIDATES, key=lambda weight: family.get_tuning_errors(variant, weight).mean)
        for family in families
        for variant in family.variants
        if all(family.get_tuning_errors(variant, weight).by_seed for weight in IC_WEIGHT_CANDIDATES)
    ]
    match_count = best_weights.count(published.IC_WEIGHT)
    ours = Number(match_count / len(best_weights) if best_weights else nan, ".0%")
    parts = [judge_part("variants", Number(1, ".0%"), ours, ours.value == 1, ours.value >= 0.5)]
    yield Claim("The held-out seed selects λ = 10 for every variant.", parts)


def _judge_gain_growth(earlier: FamilyResults, later: FamilyResults) -> ClaimPart:
    factors = [
        (family.get_errors(SYNTHESIS_ROWS[family.name].case_name, variant), sign * power)
        for family, sign in ((later, 1), (earlier, -1))
        for variant, power in (("pinn", 1), ("eb-net", -1))
    ]
    _, low, high = estimate_product(*((errors.by_seed, power) for errors, power in factors))
    growth = prod(errors.mean**power for errors, power in factors)
    gains = published.SYNTHESIS_GAINS
    return judge_interval(
        f"{get_label(later.name)} over {get_label(earlier.name)}",
        paper=create_ratio_cell(gains[later.name].over_pinn / gains[earlier.name].over_pinn),
        ours=create_ratio_cell(growth).with_interval(low, high),
        rule=lambda value: select_verdict(holds=value >= MIN_GAIN_GROWTH, partly=value > 1),
    )


def _judge_equal_cost(family: FamilyResults) -> ClaimPart:
    times = [cost.nested_ms for cost in family.variant_costs.values()]
    paper = Number(published.MAX_COST_DIFFERENCE, ".0%")
    ours = Number(max(times) / min(times) - 1 if times else nan, ".1%")
    partly = ours.value <= MAX_PARTLY_EQUAL_COST
    return judge_part(get_label(family.name), paper, ours, ours.value <= paper.value, partly)


_CLAIMS_BY_FAMILY = {
    "diffusion": _judge_diffusion_claims,
    "trap": judge_trap_claims,
    "quantum": _judge_quantum_claims,
}


def list_claims(results: LadderResults) -> list[tuple[str, Claim]]:
    """Return (scope, claim) for each claim on `results`. A scope is a family's numeral or "all"."""
    claims = [
        (get_label(name), claim)
        for name, judge_claims in _CLAIMS_BY_FAMILY.items()
        if name in results
        for claim in judge_claims(results[name])
    ]
    if results.keys() >= SYNTHESIS_ROWS.keys():
        claims += [("all", claim) for claim in _judge_cross_family_claims(results)]
    return claims
