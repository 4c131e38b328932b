"""Tests of deposit.py: building a deposit from a commit, and using it without git."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

import deposit
import ermakov
from ermakov.cli.command import run_app
from tests.checkout import commit_all, create_checkout, run_git
from tests.support import ROOT, run_python

CHECKOUT_FILES = {
    ".ci/run": "#!/bin/sh\n",
    ".gitignore": (ROOT / ".gitignore").read_text(),
    "ermakov/core/version.py": '__version__ = "7.1"\n',
    "results/ρ and θ.json": "{}\n",
    "results/trap/facts.json": '{"theta": 1}\n',
}
ZIP_PATH = Path("dist/ermakov-7.1.zip")
OS_METADATA = (
    ".DS_Store",
    "results/.DS_Store",
    "results/._ρ and θ.json",
    "results/trap/Thumbs.db",
    "ermakov/desktop.ini",
    "empty/Desktop.ini",
    "__MACOSX/results/trap/._facts.json",
)


def write_file(directory, name, text="new"):
    (directory / name).parent.mkdir(parents=True, exist_ok=True)
    (directory / name).write_text(text)


def run_deposit(*arguments):
    run_app(deposit.app, list(map(str, arguments)))


def get_exit_message(*arguments):
    """Run deposit.py with `arguments` that must fail, and return its error message."""
    with pytest.raises(SystemExit) as exit_info:
        run_deposit(*arguments)
    return exit_info.value.code


@pytest.fixture
def small_checkout(tmp_path, monkeypatch):
    """A checkout of a few files, as the working directory."""
    directory = tmp_path / "small"
    for name, text in CHECKOUT_FILES.items():
        write_file(directory, name, text)
    (directory / ".ci/run").chmod(0o755)
    monkeypatch.chdir(commit_all(directory))
    return directory


@pytest.fixture
def unpacked_deposit(small_checkout, tmp_path, capsys):
    """The directory into which the deposit of that checkout is unpacked."""
    run_deposit()
    shutil.unpack_archive(ZIP_PATH, tmp_path)
    capsys.readouterr()
    return tmp_path / "ermakov-7.1"


def test_results_are_smaller_than_50_mb():
    files = [path for path in ROOT.glob("results/**/*") if path.is_file()]
    assert 0 < sum(path.stat().st_size for path in files) < 50e6


def test_full_deposit_verifies_regenerates_tables_and_rescores(tmp_path):
    built = run_python("deposit.py", "--out", tmp_path, cwd=create_checkout(tmp_path / "source"))
    assert built.returncode == 0, built.stderr
    directory = tmp_path / f"ermakov-{ermakov.__version__}"
    shutil.unpack_archive(f"{directory}.zip", tmp_path)
    shutil.rmtree(tmp_path / "source")
    for name in ("CITATION.cff", "LICENSE", "requirements.txt", "figures/trap.pdf"):
        assert (directory / name).read_bytes() == (ROOT / name).read_bytes()

    shutil.rmtree(directory / "results/tables")
    incomplete = run_python("deposit.py", "verify", cwd=directory)
    assert incomplete.returncode == 1
    assert "missing: results/tables/table4.md" in incomplete.stdout
    assert run_python("make_tables_final.py", cwd=directory).returncode == 0
    restored = run_python("deposit.py", "verify", cwd=directory)
    assert restored.returncode == 0, restored.stdout

    # One variant is enough here: the checksums tie the rest to what `make rescore` confirms.
    shutil.copytree(
        directory / "results/trap",
        directory / "runs/one/trap",
        ignore=shutil.ignore_patterns("matched", "constants"),
    )
    for record in directory.glob("runs/one/trap/records/*.json"):
        if not record.name.startswith("gaussian_eb-net_"):
            record.unlink()
    rescored = run_python("run_all.py", "rescore", "runs/one", cwd=directory)
    assert rescored.returncode == 0
    assert "give their stored errors" in rescored.stdout


def test_deposit_contains_committed_files_only(small_checkout):
    write_file(small_checkout, "runs/quick/facts.json")
    run_deposit()
    with zipfile.ZipFile(ZIP_PATH) as archive:
        entries = archive.infolist()
        modes = {entry.filename.split("/", 1)[1]: entry.external_attr >> 16 for entry in entries}
        assert archive.read("ermakov-7.1/COMMIT").decode().strip() == run_git(
            ".", "rev-parse", "HEAD"
        )
        assert {entry.date_time for entry in entries} == {(2001, 2, 3, 4, 5, 6)}
    expected_modes = dict.fromkeys([*CHECKOUT_FILES, "COMMIT", "SHA256SUMS"], 0o100644)
    assert modes == expected_modes | {".ci/run": 0o100755}


def test_deposit_is_independent_of_time_zone_and_git_config(small_checkout, tmp_path, monkeypatch):
    run_deposit()
    clone = tmp_path / "other"
    write_file(tmp_path, "attributes", "*.json eol=crlf\n")
    settings = ["core.autocrlf=true", f"core.attributesFile={tmp_path}/attributes", "tar.umask=111"]
    options = [f"--config={setting}" for setting in settings]
    run_git(tmp_path, "clone", "--quiet", *options, small_checkout, clone)
    assert b"\r\n" in (clone / "results/trap/facts.json").read_bytes()
    monkeypatch.setenv("TZ", "FAR-13")
    assert run_python(ROOT / "deposit.py", cwd=clone).returncode == 0
    assert (clone / ZIP_PATH).read_bytes() == ZIP_PATH.read_bytes()


@pytest.mark.parametrize("name", ["results/trap/facts.json", "notes.txt"])
@pytest.mark.parametrize("staged", [False, True])
def test_build_rejects_and_lists_uncommitted_changes(small_checkout, name, staged):
    run_git(small_checkout, "config", "status.showUntrackedFiles", "no")
    write_file(small_checkout, name)
    if staged:
        run_git(small_checkout, "add", name)
    assert get_exit_message().endswith(f"the changes to {name}")
    assert not ZIP_PATH.parent.exists()


def test_build_rejects_symbolic_link(small_checkout):
    (small_checkout / "latest").symlink_to("results")
    commit_all(small_checkout)
    assert "latest is a link" in get_exit_message()


def test_build_rejects_deposit_nested_in_checkout(unpacked_deposit, small_checkout, monkeypatch):
    monkeypatch.chdir(shutil.move(unpacked_deposit, small_checkout / "runs"))
    assert "root of an ermakov checkout" in get_exit_message()


def test_failed_write_preserves_previous_deposit(small_checkout, monkeypatch):
    def raise_disk_full(_):
        raise OSError("No space left on device")

    run_deposit()
    previous_content = ZIP_PATH.read_bytes()
    write_file(small_checkout, "notes.txt")
    commit_all(small_checkout)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert "No space left" in get_exit_message()
    assert list(ZIP_PATH.parent.iterdir()) == [ZIP_PATH]
    assert ZIP_PATH.read_bytes() == previous_content


def test_verify_lists_changed_missing_and_added_files(unpacked_deposit, capsys):
    write_file(unpacked_deposit, "results/trap/facts.json", '{"theta": 2}\n')
    (unpacked_deposit / "COMMIT").unlink()
    write_file(unpacked_deposit, ".hidden")
    write_file(unpacked_deposit, "results/runs/facts.json")
    (unpacked_deposit / "results/link").symlink_to("trap")
    assert get_exit_message("verify", unpacked_deposit).endswith(".hidden is added, and 4 more")
    assert capsys.readouterr().out.splitlines() == [
        "added: .hidden",
        "missing: COMMIT",
        "added: results/link",
        "added: results/runs/facts.json",
        "changed: results/trap/facts.json",
    ]


def test_verify_ignores_generated_directories(unpacked_deposit, capsys):
    for name in (".venv/ready", "runs/a.json", "ermakov.egg-info/a", "ermakov/__pycache__/a.pyc"):
        write_file(unpacked_deposit, name)
    run_deposit("verify", unpacked_deposit)
    assert f"All {len(CHECKOUT_FILES) + 1} files match" in capsys.readouterr().out


def test_verify_ignores_file_manager_metadata(unpacked_deposit, capsys):
    for name in OS_METADATA:
        write_file(unpacked_deposit, name)
    run_deposit("verify", unpacked_deposit)
    assert f"All {len(CHECKOUT_FILES) + 1} files match" in capsys.readouterr().out
    write_file(unpacked_deposit, "results/my.DS_Store.json")
    assert get_exit_message("verify", unpacked_deposit).endswith(
        "results/my.DS_Store.json is added"
    )


def test_build_ignores_file_manager_metadata(small_checkout):
    run_deposit()
    expected = ZIP_PATH.read_bytes()
    for name in OS_METADATA:
        write_file(small_checkout, name)
    run_deposit()
    assert ZIP_PATH.read_bytes() == expected


@pytest.mark.parametrize(("content", "line"), [(b"", 1), (b"0" * 64 + b"  a\n\xff\n", 2)])
def test_verify_rejects_corrupt_checksum_file(unpacked_deposit, content, line):
    (unpacked_deposit / "SHA256SUMS").write_bytes(content)
    assert get_exit_message("verify", unpacked_deposit).endswith(f"is corrupt at line {line}")


def test_verify_rejects_directory_without_checksums(small_checkout):
    assert "not an unpacked deposit" in get_exit_message("verify")


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="needs sha256sum")
def test_sha256sum_accepts_checksum_file(unpacked_deposit):
    subprocess.run(
        ["sha256sum", "--check", "--strict", "SHA256SUMS"], cwd=unpacked_deposit, check=True
    )
