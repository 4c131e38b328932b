"""Integer options are never rounded, and only a user's error loses its traceback."""

from pathlib import Path

import numpy as np
import pytest

import run_all
from ermakov.cli import main as cli
from ermakov.cli.command import create_app, run_app
from ermakov.core.errors import InputError


@pytest.mark.parametrize(
    ("app", "command_line", "option", "literal"),
    [
        (cli.app, "solve problem.toml --seed 1.7", "--seed", "1.7"),
        (cli.app, "solve problem.toml --times=10.5", "--times", "10.5"),
        (cli.app, "solve problem.toml --points 2015e-1", "--points", "2015e-1"),
        (cli.app, "design --omega2 1 2 --T 1 --rows 20.5", "--rows", "20.5"),
        (cli.app, "invert data.csv --energies 0.5 --seed -0.2", "--seed", "-0.2"),
        (cli.app, "identify data.csv --samples 99.9", "--samples", "99.9"),
        (run_all.app, "--seeds 0 1.5 2", "--seeds", "1.5"),
        (run_all.app, "--seeds [0,1.5]", "--seeds", "1.5"),
        (run_all.app, "--jobs 1.00000000000000000001", "--jobs", "1.00000000000000000001"),
        (run_all.app, "rescore --table 3.9", "--table", "3.9"),
    ],
)
def test_fraction_is_rejected(app, command_line, option, literal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as exit_info:
        run_app(app, command_line.split())
    assert exit_info.value.code == f"error: {option} must be an integer; got {literal}"


@pytest.mark.parametrize(
    ("literal", "expected"), [("7", 7), ("2.0", 2), ("1e3", 1000), ("1_000", 1000), ("0x1e", 30)]
)
def test_exact_integer_is_accepted_beside_other_types(literal, expected):
    calls = []

    def main(path: Path, count: int, /, *, seed: int, scale: float, verbose: bool) -> None:
        calls.append((path, count, seed, scale, verbose))

    app = create_app("example", "An example.", main)
    run_app(app, ["1.5", literal, "--seed", literal, "--scale", "1.5", "--verbose"])
    assert calls == [(Path("1.5"), expected, expected, 1.5, True)]


def test_fraction_is_rejected_for_positional_argument():
    def main(count: int, /) -> None:
        pytest.fail(f"called with {count=}")

    with pytest.raises(SystemExit, match=r"COUNT must be an integer; got 2\.5"):
        run_app(create_app("example", "An example.", main), ["2.5"])


def run_failing_app(error):
    def main() -> None:
        raise error

    run_app(create_app("example", "An example.", main), [])


@pytest.mark.parametrize("error_type", [InputError, OSError])
def test_user_error_is_one_line_with_its_notes(error_type):
    error = error_type("first line\n  second line")
    error.add_note("A note.")
    with pytest.raises(SystemExit) as exit_info:
        run_failing_app(error)
    assert exit_info.value.code == "error: first line second line. A note."


@pytest.mark.parametrize("error_type", [ValueError, np.linalg.LinAlgError, TypeError, KeyError])
def test_other_exception_propagates(error_type):
    error = error_type("a defect")
    with pytest.raises(error_type) as error_info:
        run_failing_app(error)
    assert error_info.value is error
