"""Problem files and data files, from the command line to the files that it writes."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ermakov as ek
from ermakov.cli.command import run_app
from ermakov.cli.main import app
from tests.support import ROOT

PROBLEM_FILE = """
equation = "fokker-planck"
D = "1 + 0.5*sin(2*pi*t)"
gamma = { table = "stiffness.csv", rule = "hold" }
initial = "exp(-2*(x - 1)^2)"
T = 1
"""


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/stiffness.csv").write_text("Run 7\nt;gamma\n0;1,5\n\n0,5;3,5\n1;3,5\n")
    (tmp_path / "lab/p.toml").write_text(PROBLEM_FILE)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_solve_writes_its_files_and_overwrites_nothing(working_directory, capsys):
    run_app(app, ["solve", "lab/p.toml"])
    assert "in runs/p\n" in capsys.readouterr().out
    gamma = ek.Piecewise([0.5], [1.5, 3.5])
    expected = ek.solve(
        ek.FokkerPlanck(D="1 + 0.5*sin(2*pi*t)", gamma=gamma, initial="exp(-2*(x - 1)^2)", T=1)
    )
    table = pd.read_csv("runs/p/observables.csv")
    assert_allclose(table, expected.observables(table.t), atol=1e-12)
    last = pd.read_csv("runs/p/values.csv").query("t == 1")
    assert_allclose(last.density, expected(last.x, 1), atol=1e-12)
    assert_allclose(last.density, ek.load("runs/p/solution.safetensors")(last.x, 1), atol=1e-12)
    with pytest.raises(SystemExit, match="exists; give --overwrite"):
        run_app(app, ["solve", "lab/p.toml", "--out", "runs/p"])
    run_app(app, ["solve", "lab/p.toml"])
    assert "in runs/p-2\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gamma =", "gama =", "unknown key 'gama'; did you mean 'gamma'"),
        ("gamma =", "centre =", "did you mean 'center'"),
        ("T =", "t =", "did you mean 'T'"),
        ("T = 1", "", "T is missing"),
        ("T = 1", "T = 1,5", "line 6.* decimals a point"),
        ("T = 1", "T = 2", "gamma: the table covers t = 0 to 1, not t = 2"),
        ("T = 1", "T = true", "T must be a finite real number"),
        ("equation", "equaton", "did you mean 'equation'"),
        ("fokker-planck", "fokker_planck", "did you mean 'fokker-planck'"),
        ("rule", "rules", "gamma: unknown key 'rules'; did you mean 'rule'"),
        ("table", "tabel", "did you mean 'table'"),
        ("stiffness", "absent", "absent.csv: No such file"),
        ('rule = "hold"', 'column = "gama"', "did you mean 'gamma'"),
        (
            '"exp(-2*(x - 1)^2)"',
            '{ kind = "gaussian", mean = 0 }',
            "initial: covariance is missing",
        ),
        ('"exp(-2*(x - 1)^2)"', "[" * 2000, "nests too deeply"),
    ],
    ids=lambda text: text[:12],
)
def test_invalid_problem_file_gives_a_one_line_error(working_directory, old, new, message):
    (working_directory / "lab/p.toml").write_text(PROBLEM_FILE.replace(old, new))
    with pytest.raises(SystemExit, match=f"^error: lab/p.toml: .*{message}"):
        run_app(app, ["solve", "lab/p.toml"])
    assert not (working_directory / "runs").exists()


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.toml")), ids=lambda path: path.stem)
def test_example_problem_is_solved_within_its_tolerance(path, working_directory, capsys):
    run_app(app, ["solve", str(path), "--json"])
    result = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    tolerance = {"porous_humps": 1e-3}.get(path.stem, 1e-9 if result["method"] == "exact" else 1e-6)
    assert result["error_estimate"] < tolerance
    if not (problem := ek.read_problem(path)).is_matrix_form:  # the others have closed forms
        grid = ek.solve(problem, "grid").columns(result["T"])
        assert result["observables"]["std"][-1] == pytest.approx(grid["std"][0], rel=tolerance)


def test_output_grid_follows_a_moving_wave_packet(working_directory):
    (working_directory / "p.toml").write_text(
        'equation = "schrodinger"\nomega2 = 0\nforce = 500\ninitial = "exp(-x^2)"\nT = 3'
    )
    run_app(app, ["solve", "p.toml", "--times", "5"])
    for _, rows in pd.read_csv("runs/p/values.csv").groupby("t"):
        assert np.trapezoid(rows.density, rows.x) == pytest.approx(np.sqrt(np.pi / 2), rel=1e-5)


def test_designed_protocol_table_can_be_solved_from_a_problem_file(working_directory, capsys):
    run_app(
        app, ["design", "--omega2", "4", "1", "--center", "-1", "1", "--T", "3", "--out", "lab"]
    )
    assert "expulsive   never" in capsys.readouterr().out
    (working_directory / "lab/p.toml").write_text(
        'equation = "schrodinger"\nT = 3\ninitial = { kind = "equilibrium" }\n'
        + "".join(
            f'{c} = {{ table = "protocol.csv", column = "{c}" }}\n' for c in ("omega2", "center")
        )
    )
    quanta = ek.solve(ek.read_problem("lab/p.toml")).columns(3)["quanta"][0]
    assert quanta == pytest.approx(
        json.loads((working_directory / "lab/protocol.json").read_text())["table_residual"]
    )
    assert quanta < 1e-9


def test_invert_prints_and_writes_the_same_potential(working_directory, capsys):
    data = str(ROOT / "examples/double_well.csv")
    run_app(
        app, ["invert", data, "--energies", "-0.448", "0.067", "0.866", "--json", "--out", "fit"]
    )
    result = json.loads(capsys.readouterr().out)
    assert_allclose(result["energies"], [-0.448, 0.067, 0.866], atol=0.03)
    assert_allclose(pd.read_csv("fit/potential.csv").potential, result["potential"])


@pytest.mark.parametrize(
    ("table", "choice"),
    [
        ("n,t,gamma\n0,0,1\n1,4,3\n", ', column = "gamma"'),
        ("gamma,Time (s)\n1,0\n3,4\n", ""),
        ("seconds,T,gamma\n0,290,1\n4,300,3\n", ', column = "gamma"'),
    ],
)
def test_time_column_is_found_by_its_name(tmp_path, table, choice):
    (tmp_path / "g.csv").write_text(table)
    (tmp_path / "p.toml").write_text(
        'equation = "fokker-planck"\nD = 1\nT = 1\ninitial = "exp(-x^2)"\n'
        f'gamma = {{ table = "g.csv"{choice} }}'
    )
    assert ek.read_problem(tmp_path / "p.toml").gamma(1.0) == 1.5


def test_problem_key_inside_the_let_table_is_rejected(tmp_path):
    (tmp_path / "p.toml").write_text(
        'equation = "fokker-planck"\nD = 1\nT = 1\ninitial = "exp(-x^2)"\n[let]\nk = 3\ngamma = "k"'
    )
    with pytest.raises(ValueError, match="gamma stands below"):
        ek.read_problem(tmp_path / "p.toml")
