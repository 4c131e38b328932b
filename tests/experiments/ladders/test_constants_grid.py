"""The grid over the constants of family II."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import run_trap
import trap
from ermakov.experiments.ladders import constants_study
from ermakov.experiments.ladders.constants_grid import (
    CHOSEN_CONSTANTS,
    CONSTANTS_GRID,
    GridClaim,
    TrapConstants,
    read_grid_results,
)
from ermakov.experiments.ladders.report import build_ladder_report
from ermakov.experiments.ladders.verdict_tables import describe_grid_claim
from ermakov.experiments.ladders.verdicts import Claim, judge_part
from ermakov.experiments.sweep.options import LadderOptions
from ermakov.experiments.sweep.study import plan_studies, run_studies
from ermakov.experiments.sweep.tables import Number
from tests.experiments.tiny_family import TINY_CONFIG_UPDATES


def test_grid_has_our_constants_and_distinct_stores(tmp_path):
    assert CHOSEN_CONSTANTS in CONSTANTS_GRID
    assert len({each.get_store(tmp_path) for each in CONSTANTS_GRID}) == len(CONSTANTS_GRID)


def test_constants_set_the_coefficients():
    problem = trap.create_cases(TrapConstants(0.3, 4, 0.7))["bimodal"].problem
    t = np.array([1 / 16, 1 / 4])  # the first maxima of γ and of D
    assert_allclose(problem.gamma(t), [2.6, 2])
    assert problem.D(t)[1] == pytest.approx(1.7)


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ("HH", "holds at every point"),
        ("HPN", "depends on constants that the paper omits: holds at 1 of 3"),
        ("PNN", "holds at no point, and partly at 1 of 3"),
    ],
)
def test_claim_that_holds_on_part_of_the_grid_depends_on_constants(outcomes, expected):
    claims = [
        Claim("", [judge_part("", Number(1), Number(1), outcome == "H", outcome == "P")])
        for outcome in outcomes
    ]
    by_constants = dict(zip(CONSTANTS_GRID, claims, strict=False))
    assert describe_grid_claim(GridClaim("", by_constants)) == expected


def test_study_runs_only_if_named():
    assert not run_trap.TrapConstantsStudy.is_selected(LadderOptions())


def test_grid_is_trained_tabulated_drawn_and_rescored(tmp_path, monkeypatch):
    points = CONSTANTS_GRID[-2:]
    monkeypatch.setattr(constants_study, "CONSTANTS_GRID", points)
    config = trap.FAMILY.matched_config.model_copy(update=TINY_CONFIG_UPDATES)
    monkeypatch.setattr(run_trap, "FAMILY", replace(trap.FAMILY, matched_config=config))
    options = LadderOptions(out=tmp_path, experiments=["trap-constants"], seeds=[0], jobs=1)
    run_studies(plan_studies([run_trap.TrapConstantsStudy], options))

    grid = read_grid_results(tmp_path)
    assert list(grid) == points
    assert len({results.get_errors("gaussian", "pinn").mean for results in grid.values()}) == 2
    assert len(build_ladder_report(tmp_path).tables["trap-constants-gains"].rows) == 4
    assert (tmp_path / "figures/trap-constants.png").exists()
    changes = [change for _, change in run_trap.TrapConstantsStudy.rescore_records(tmp_path)]
    assert len(changes) == 16
    assert max(changes) < 1e-9
