"""What the commands and the `write` methods do to an output directory."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure

import ermakov as ek
from ermakov.cli.command import run_app
from ermakov.cli.main import app
from ermakov.cli.solve_output import COMMON_FILENAMES
from ermakov.io.output_directory import open_transaction, replace_files
from tests.support import ROOT

SCALAR_PROBLEM = 'equation = "schrodinger"\nomega2 = 1\ninitial = "exp(-x^2)"\nT = 1\n'
COUPLED_PROBLEM = (
    'equation = "schrodinger"\nomega2 = [[1, 0.3], [0.3, 2]]\ninitial = "exp(-x^2 - y^2)"\nT = 1\n'
)
COMMAND_LINES = {
    "solve": "solve scalar.toml --times 5 --points 11",
    "design": "design --omega2 4 1 --T 3 --rows 11",
    "invert": "invert double_well.csv --energies 0.552 1.067 1.866",
    "identify": "identify coupled_covariances.csv",
}
# The real command, which waits for a signal after it has staged its tables. It polls, because
# Python does not handle a signal that arrives just before a blocking call until that returns.
PAUSED_COMMAND = """
import signal, time
from ermakov.cli import main, solve_output

def wait_for_signal(*arguments, **options):
    print("paused", flush=True)
    for _ in range(6000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
solve_output.save_figure = wait_for_signal
main.main()
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and symlinks")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    (tmp_path / "scalar.toml").write_text(SCALAR_PROBLEM)
    (tmp_path / "coupled.toml").write_text(COUPLED_PROBLEM)
    for filename in ("double_well.csv", "coupled_covariances.csv"):
        shutil.copy(ROOT / "examples" / filename, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fast_figures(monkeypatch):
    """Skip the rendering of figures, which takes most of a command's time."""
    monkeypatch.setattr(Figure, "savefig", lambda _, file, **options: file.write(b"figure"))


@pytest.fixture
def start_paused_command():
    processes = []

    def start_process(options):
        arguments = [sys.executable, "-c", PAUSED_COMMAND, "solve", "scalar.toml", *options.split()]
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        process = subprocess.Popen(arguments, text=True, env=environment, **pipes)
        processes.append(process)
        assert process.stdout.readline() == "paused\n"
        return process

    yield start_process
    for process in processes:
        with process:
            process.kill()


def run_command(command_line):
    run_app(app, command_line.split())


def run_solve(options="", problem="scalar"):
    run_command(f"solve {problem}.toml --times 5 --points 11 {options}")


def read_tree(directory="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(directory).rglob("*")}


def list_names(directory):
    return {path.name for path in Path(directory).iterdir()}


def raise_disk_full(*arguments, **options):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("name", COMMAND_LINES)
def test_full_disk_changes_nothing(name, fast_figures, monkeypatch):
    run_command(f"{COMMAND_LINES[name]} --out out")
    for path in Path("out").iterdir():
        path.write_text("old")
    expected = read_tree()
    monkeypatch.setattr(Figure, "savefig", raise_disk_full)
    with pytest.raises(SystemExit, match=r"No space left on device\. No files were changed in out"):
        run_command(f"{COMMAND_LINES[name]} --out out --overwrite")
    assert read_tree() == expected


@pytest.mark.parametrize("options", ["", "--out new/nested/out"])
def test_failed_command_leaves_no_directory(options):
    expected = read_tree()
    with pytest.raises(SystemExit, match="rows must be"):
        run_command(f"design --omega2 4 1 --T 3 --rows 1 {options}")
    assert read_tree() == expected


def test_protocol_write_changes_nothing_on_full_disk(fast_figures, monkeypatch):
    ek.design(omega2=(4, 1), T=3).write("out", rows=11)
    expected = read_tree()
    monkeypatch.setattr(Figure, "savefig", raise_disk_full)
    with pytest.raises(OSError, match="No space left"):
        ek.design(omega2=(4, 2), T=3).write("out", rows=11)
    assert read_tree() == expected


@pytest.mark.parametrize("name", COMMAND_LINES)
@pytest.mark.parametrize("options", ["", "--overwrite"])
def test_second_writer_fails_and_first_commits(name, options):
    with replace_files("out") as staging_directory:
        (staging_directory / "first.csv").write_text("first")
        with pytest.raises(SystemExit, match=r"^error: another command is writing to out; wait"):
            run_command(f"{COMMAND_LINES[name]} --out out {options}")
    assert list_names("out") == {"first.csv"}


@posix_only
def test_running_process_blocks_directory_until_killed(start_paused_command, fast_figures):
    run_solve("--out out")
    expected = read_tree("out")
    process = start_paused_command("--out out --overwrite")
    with pytest.raises(SystemExit, match="another command is writing"):
        run_solve("--out out --overwrite")
    process.kill()
    process.wait()
    assert expected.items() < read_tree("out").items()
    with pytest.raises(SystemExit, match="exists; give --overwrite"):
        run_solve("--out out")
    assert read_tree("out") == expected


@posix_only
def test_interrupt_keeps_old_files_and_reports_it(start_paused_command, fast_figures):
    run_solve("--out out")
    expected = read_tree()
    process = start_paused_command("--out out --overwrite")
    process.send_signal(signal.SIGINT)
    assert process.stderr.read() == "Stopped. No files were changed in out.\n"
    assert process.wait() == 130
    assert read_tree() == expected


@posix_only
def test_default_directories_differ_and_killed_one_is_reused(start_paused_command, fast_figures):
    process = start_paused_command("")
    run_solve()
    run_solve("--overwrite")
    process.kill()
    process.wait()
    run_solve()
    assert list_names("runs") == {"scalar", "scalar-2", "scalar-3"}
    for directory in Path("runs").iterdir():
        assert list_names(directory) == set(COMMON_FILENAMES)


@pytest.fixture
def covariances_path(fast_figures):
    """The covariances.csv of a coupled problem that was solved into the directory out."""
    run_solve("--out out", problem="coupled")
    return Path("out/covariances.csv")


def test_overwrite_removes_stale_covariances_and_keeps_other_files(covariances_path):
    Path("out/data").mkdir()
    Path("out/data/values.csv").write_text("user")
    Path("out/protocol.csv").write_text("another command")
    run_solve("--out out --overwrite")
    assert list_names("out") == {*COMMON_FILENAMES, "data", "protocol.csv"}
    assert Path("out/data/values.csv").read_text() == "user"


@pytest.mark.parametrize("change", ["rescaled", "annotated", "measured", "binary", "empty"])
def test_overwrite_keeps_user_covariances(covariances_path, change):
    table = pd.read_csv(covariances_path)
    content = {
        "rescaled": table.assign(v2v2=1.001 * table.v2v2).to_csv(index=False).encode(),
        "annotated": table.assign(samples=2000).to_csv(index=False).encode(),
        "measured": Path("coupled_covariances.csv").read_bytes(),
        "binary": b"\xff\xfe",
        "empty": b"",
    }[change]
    covariances_path.write_bytes(content)
    run_solve("--out out --overwrite")
    assert covariances_path.read_bytes() == content


def test_overwrite_keeps_stale_file_that_is_an_input(covariances_path):
    table = '{ table = "out/covariances.csv", column = "x1x1" }'
    Path("scalar.toml").write_text(SCALAR_PROBLEM.replace("omega2 = 1", f"omega2 = {table}"))
    run_solve("--out out --overwrite")
    assert list_names("out") == {*COMMON_FILENAMES, "covariances.csv"}


@pytest.mark.parametrize(
    "command_line",
    [
        "invert potential.csv --energies 0.552 1.067 1.866",
        "identify omega2.csv",
        "solve scalar.toml",
    ],
)
def test_overwrite_never_replaces_an_input(command_line):
    shutil.copy("double_well.csv", "potential.csv")
    shutil.copy("coupled_covariances.csv", "omega2.csv")
    Path("values.csv").write_text("t,omega2\n0,1\n1,2\n")
    table = '{ table = "values.csv" }'
    Path("scalar.toml").write_text(SCALAR_PROBLEM.replace("omega2 = 1", f"omega2 = {table}"))
    expected = read_tree()
    with pytest.raises(SystemExit, match=r"\.csv is an input and would be replaced"):
        run_command(f"{command_line} --out . --overwrite")
    assert read_tree() == expected


def test_subdirectory_with_an_output_name_is_never_replaced(fast_figures):
    Path("out/protocol.json").mkdir(parents=True)
    Path("out/protocol.json/notes.txt").write_text("user")
    expected = read_tree()
    with pytest.raises(ek.InputError, match=r"protocol\.json is a directory"):
        ek.design(omega2=(4, 1), T=3).write("out", rows=11)
    assert read_tree() == expected


def test_file_created_during_computation_is_not_overwritten(monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: Path("out/values.csv").write_text("x"))
    with pytest.raises(SystemExit, match=r"values\.csv exists; give --overwrite"):
        run_solve("--out out")
    assert read_tree("out") == {Path("out/values.csv"): b"x"}


@posix_only
@pytest.mark.parametrize("out", [".", "link"])
def test_directory_keeps_its_identity_and_gets_ordinary_files(out, fast_figures):
    Path("target").mkdir()
    Path("link").symlink_to("target")
    inode = Path(out).stat().st_ino
    run_solve(f"--out {out}")
    run_solve(f"--out {out} --overwrite")
    assert Path(out).stat().st_ino == inode
    assert Path("link").is_symlink()
    for filename in COMMON_FILENAMES:
        status = Path(out, filename).lstat()
        assert status.st_mode == Path("scalar.toml").stat().st_mode
        assert status.st_nlink == 1


@posix_only
def test_lock_covers_every_spelling_of_a_directory():
    Path("link").symlink_to("target")
    with open_transaction(Path("link")), pytest.raises(SystemExit, match="another command"):
        run_solve("--out target")


def test_file_as_output_directory_is_rejected():
    with pytest.raises(SystemExit, match=r"^error: cannot write to scalar\.toml: "):
        run_solve("--out scalar.toml")
    assert Path("scalar.toml").read_text() == SCALAR_PROBLEM
