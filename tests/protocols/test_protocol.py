"""Tests of `design` and `Protocol`, against closed forms and the grid solver."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import floats
from numpy.testing import assert_allclose
from scipy.constants import atomic_mass, hbar

import ermakov as ek
from ermakov.cli.command import run_app
from ermakov.cli.main import app

ION_TRANSPORT = {"frequency": 1e6, "center": (0, 3e-4), "T": 5e-6}


@pytest.mark.parametrize("T", [2e-3, 6e-3, 24.8992e-3, 24.8994e-3, 25e-3])
def test_expansion_is_expulsive_only_below_threshold_duration(T):
    protocol = ek.design(frequency=(250, 2.5), T=T)
    assert protocol.residual < 5e-11
    assert bool(protocol.expulsive) == (T < 24.8993e-3) == (protocol.stiffness_range[0] < 0)
    assert_allclose(protocol.stiffness(np.ravel(protocol.expulsive)), 0, atol=1e-4)


@given(final_omega2=floats(0.2, 5), distance=floats(-3, 3), duration_factor=floats(1, 3))
def test_grid_solver_confirms_quantum_protocol(final_omega2, distance, duration_factor):
    traps = {"omega2": (1, final_omega2), "center": (1, 1 + distance), "mass": 2}
    T = 4
    if abs(distance) > 0.1:
        T = duration_factor * ek.design(**traps, min_stiffness=0.15, max_lead=1).T
    final = ek.solve(ek.design(**traps, T=T).problem, "grid").observables(T).iloc[0]
    assert (final.quanta, final["mean"]) == pytest.approx((0, 1 + distance), abs=1e-9)


def test_grid_solver_confirms_diffusive_protocol():
    protocol = ek.design(gamma=(1, 3), center=(0, 2), D=0.5, T=0.3)
    observables = ek.solve(protocol.problem, "grid").observables([0.3, 0.5])
    assert_allclose(observables[["mean", "std"]], [[2, np.sqrt(0.5 / 3)]] * 2, atol=1e-10)
    assert protocol.residual < 1e-12
    assert 1e-12 < protocol.table_residual(101) / 50 < protocol.table_residual(11)


@pytest.mark.parametrize("trap", ["omega2", "gamma"])
@pytest.mark.parametrize("endpoints", [(1, 4), (4, 1)])
def test_shortest_protocol_attains_stiffness_bound(trap, endpoints):
    protocol = ek.design(**{trap: endpoints}, min_stiffness=-5, max_stiffness=6)
    values = protocol.table(20001)[trap]
    assert min(values.min() + 5, 6 - values.max()) == pytest.approx(0, abs=1e-5)
    with pytest.raises(ek.InputError, match=f"T must exceed {protocol.T:.8g}"):
        ek.design(**{trap: endpoints}, min_stiffness=-5, max_stiffness=6, T=0.99 * protocol.T)


def test_shortest_transport_duration_matches_closed_form():
    duration = ek.design(omega2=4, center=(0, 3), max_lead=0.5).T
    assert duration == pytest.approx(np.sqrt(3 * (10 / np.sqrt(3)) / (4 * 0.5)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"T": 1}, "give one of"),
        ({"omega2": (1, 2)}, "give T, or a bound"),
        ({"omega2": (1, -2), "T": 1}, "omega2 must be positive"),
        ({"omega2": (1, 2, 3), "T": 1}, "one value or a pair"),
        ({"omega2": (1, 2), "max_stiffness": 1.5}, "no duration.*above max_stiffness=1.5"),
        (
            {"omega2": 1, "center": (0, 1), "max_stiffness": 2},
            "a bound that this protocol can reach",
        ),
        ({"omega2": (1, 0.01), "center": (0, 1), "T": 1}, "passes through zero.*T must exceed"),
        ({"omega2": (4, 1), "center": (0, 5), "min_stiffness": 0}, "give max_lead"),
        ({"gamma": (1, 100), "max_stiffness": 100}, "overshoots that of an endpoint"),
        ({"frequency": (1e200, 2.5), "T": 1}, "frequency gives a stiffness outside"),
        ({"gamma": (1, 2), "mass": 2, "T": 1}, "mass cannot be combined with gamma"),
        ({"frequency": 1e6, "center": (0, 3e-4), "T": 5e-6, "mass": 1.44e-25}, "needs hbar"),
    ],
)
def test_design_raises_input_error_for_invalid_arguments(arguments, message):
    with pytest.raises(ek.InputError, match=message):
        ek.design(**arguments)


def test_calcium_ion_gains_quanta_from_coarse_table():
    protocol = ek.design(**ION_TRANSPORT, mass=39.9626 * atomic_mass, hbar=hbar)
    # Each change of the center's velocity displaces the coherent state.
    table = protocol.table(21)
    omega = 2 * np.pi * ION_TRANSPORT["frequency"]
    velocity_jumps = np.diff(np.diff(table.center) / np.diff(table.t), prepend=0, append=0)
    velocity = abs(velocity_jumps @ np.exp(1j * omega * table.t.to_numpy()))
    expected = protocol.constants["mass"] * velocity**2 / (2 * hbar * omega)
    assert expected == pytest.approx(0.047, abs=5e-4)
    assert protocol.table_residual(21) == pytest.approx(expected, rel=1e-6)
    assert protocol.assumed_constants == []
    assert "assumed" not in protocol.summary(21)


def test_transport_without_mass_prints_and_stores_assumption(tmp_path, capsys):
    command_line = "design --frequency 1e6 --center 0 3e-4 --T 5e-6 --rows 21"
    run_app(app, [*command_line.split(), "--out", str(tmp_path)])
    summary = capsys.readouterr().out
    assert "with 21 rows joined by lines, if mass = hbar = 1" in summary
    assert "give mass and hbar" in summary
    result = json.loads((tmp_path / "protocol.json").read_text())
    assert result["constants"] == {"mass": 1, "hbar": 1}
    assert result["assumed_constants"] == ["mass", "hbar"]
    assert result["assumption_dependent"] == ["residual", "table_residual"]


@pytest.mark.parametrize(
    ("trap", "specified", "omitted"),
    [
        ("omega2", {}, {"mass": 3, "hbar": 0.5}),
        ("omega2", {"hbar": 0.5}, {"mass": 3}),
        ("omega2", {"mass": 3}, {"hbar": 0.5}),
        ("gamma", {}, {"D": 3}),
    ],
)
@pytest.mark.parametrize(("stiffness", "center"), [((4, 2), 1), (4, (0, 1)), ((4, 2), (0, 1))])
def test_results_are_flagged_exactly_when_they_depend_on_omitted_constant(
    trap, specified, omitted, stiffness, center
):
    arguments = {trap: stiffness, "center": center, "T": 3} | specified
    protocol = ek.design(**arguments)
    result = protocol.as_dict(11)
    reference = ek.design(**arguments, **omitted).as_dict(11)
    assert result["assumed_constants"] == list(omitted)
    assert reference["assumption_dependent"] == []
    for key in ("table_residual", "work"):
        is_changed = result[key] != pytest.approx(reference[key], rel=1e-6, abs=1e-11)
        assert (key in result["assumption_dependent"]) == is_changed, key
    assert ("assumed" in repr(protocol)) == ("residual" in result["assumption_dependent"])


@pytest.mark.parametrize("trap", [{"omega2": (4, 2), "hbar": 0.5}, {"gamma": (1, 3), "D": 0.5}])
def test_pickle_round_trip_preserves_protocol(trap):
    protocol = ek.design(**trap, center=(0, 1), T=3)
    restored = pickle.loads(pickle.dumps(protocol))
    assert restored.summary(11) == protocol.summary(11)
    assert restored.table(11).equals(protocol.table(11))
    assert restored.solution.observables(1.5).equals(protocol.solution.observables(1.5))
