"""The help and the error output of the `ermakov` command."""

import inspect

import pytest

from ermakov.cli import main
from ermakov.cli.command import run_app
from tests.support import ROOT, run_python

PROBLEM = b'equation = "schrodinger"\nomega2 = 1\ninitial = "exp(-x^2)"\nT = 1\n'


@pytest.mark.parametrize("name", ["solve", "design", "invert", "identify"])
def test_help_describes_every_option(name, capsys):
    run_app(main.app, [name, "--help"])
    help_text = capsys.readouterr().out
    function = main.app[name].default_command
    documented_names = inspect.getdoc(function).splitlines()
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.name in documented_names
        if parameter.kind is parameter.KEYWORD_ONLY:
            assert f"--{parameter.name.replace('_', '-')} " in help_text


def test_help_does_not_import_numpy():
    script = "import sys; from ermakov.cli.main import main; main(); print('numpy' in sys.modules)"
    assert run_python("-c", script, "solve", "--help").stdout.splitlines()[-1] == "False"


@pytest.mark.parametrize(
    ("command_line", "content", "message"),
    [
        ("solve input.toml", b"T = = 1", "formulas need quotes"),
        ("solve input.toml", b"\xff\xfe\xfa", "UTF-8"),
        ("solve input.toml --times 1", PROBLEM, "must be 2 or more.*got 1 and 201"),
        ("solve input.toml --seed inf", PROBLEM, "--seed"),
        ("solve input.toml --tolerance small", PROBLEM, "--tolerance"),
        ("invert input.csv --energies 1", b"x,n\n0,1\n1,\xff2\n2,3\n", "row 3, column 2"),
        ("invert input.csv --energies 1", b"x,n\n0,1\n1,1e999\n2,3\n", "row 3, column 2"),
        ("identify input.csv", b"t," + b"x" * 200_000, "not a text table"),
        ("identify input.xlsx", b"t,xx\n", "corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_input_exits_with_one_line(command_line, content, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = command_line.split()
    (tmp_path / arguments[1]).write_bytes(content)
    with pytest.raises(SystemExit, match=rf"\Aerror: .*{message}.*\Z"):
        run_app(main.app, arguments)


def test_process_prints_input_error_without_traceback(tmp_path):
    result = run_python("-m", "ermakov", "solve", tmp_path / "absent.toml")
    assert result.returncode == 1
    assert result.stderr.startswith("error: ")
    assert result.stderr.count("\n") == 1


def test_process_prints_defect_with_traceback():
    script = "from ermakov.cli import main; main.read_problem = lambda _: float('x'); main.main()"
    result = run_python("-c", script, "solve", ROOT / "examples/breathing_trap.toml")
    assert result.returncode == 1
    assert result.stderr.startswith("Traceback")
    assert result.stderr.splitlines()[-1].startswith("ValueError: ")
