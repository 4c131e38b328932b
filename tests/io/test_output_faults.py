"""A kill, Ctrl-C or OS error at each filesystem call of a transaction on an output directory."""

import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from multiprocessing import get_context

import pytest

from ermakov.io.file_swap import WORK_DIRECTORY_NAME
from ermakov.io.output_directory import LOCK_FILENAME
from tests.io.output_faults import (
    FAULT_TOLERATED,
    NEW_FILES,
    NO_FAULT,
    NO_REPORT,
    REPORTED_NEW,
    REPORTED_OLD,
    recover_directory,
    run_with_fault,
    write_files,
    write_new_result,
)

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

USER_FILES = {"notes.txt": "user", "data/a.csv": "user"}
OLD_FILES = {"a.csv": "old a", "b.png": "old b", "stale.csv": "old stale"}
KILLED = -9  # the exit status after SIGKILL


@pytest.fixture(scope="module")
def executor():
    """A small process from which to fork, since forking one that has loaded torch is slow."""
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        yield executor


def reset_directory(directory):
    shutil.rmtree(directory, ignore_errors=True)
    write_files(directory, USER_FILES | OLD_FILES)


def read_result(directory):
    """Return the result files as a reader sees them, after checking the user's files."""
    assert {name: (directory / name).read_text() for name in USER_FILES} == USER_FILES
    paths = map(directory.joinpath, OLD_FILES | NEW_FILES)
    return {path.name: path.read_text() for path in paths if path.exists()}


def assert_clean(directory, expected, allowed_names=()):
    assert read_result(directory) == expected
    names = {path.name for path in directory.iterdir()} - {*allowed_names}
    assert names == {*expected, "notes.txt", "data"}
    assert not any(path.is_symlink() for path in directory.iterdir())


def sweep_faults(executor, directory, fault, unsupported_event=None):
    """Yield the status after a fault at each call in turn, each time from the old result."""
    for fault_index in count():
        reset_directory(directory)
        arguments = write_new_result, directory, fault, fault_index, unsupported_event
        status = executor.submit(run_with_fault, *arguments).result()
        if status == NO_FAULT:
            assert_clean(directory, NEW_FILES)
            return
        yield status


def test_kill_at_any_call_shows_all_old_or_all_new_files(executor, tmp_path):
    directory = tmp_path / "out"
    is_new = []
    for status in sweep_faults(executor, directory, "kill"):
        assert status == KILLED
        visible = read_result(directory)
        assert visible in (OLD_FILES, NEW_FILES)
        is_new.append(visible == NEW_FILES)
        recover_directory(directory)
        assert_clean(directory, visible)
    assert is_new == sorted(is_new)
    assert set(is_new) == {False, True}


@pytest.mark.parametrize("unsupported_event", ["os.symlink", "os.link"])
def test_kill_without_links_never_mixes_or_loses_files(executor, tmp_path, unsupported_event):
    directory = tmp_path / "out"
    is_new = []
    for status in sweep_faults(executor, directory, "kill", unsupported_event):
        assert status == KILLED
        visible = read_result(directory)
        recover_directory(directory)
        recovered = read_result(directory)
        assert recovered in (OLD_FILES, NEW_FILES)
        assert visible.items() <= recovered.items()
        assert_clean(directory, recovered)
        is_new.append(recovered == NEW_FILES)
    assert is_new == sorted(is_new)
    assert set(is_new) == {False, True}


@pytest.mark.parametrize("unsupported_event", [None, "os.symlink"])
@pytest.mark.parametrize("fault", ["interrupt", "error", "full"])
def test_exception_at_any_call_reports_true_state(executor, tmp_path, fault, unsupported_event):
    directory = tmp_path / "out"
    statuses = set()
    for status in sweep_faults(executor, directory, fault, unsupported_event):
        statuses.add(status)
        expected = {
            REPORTED_OLD: [OLD_FILES],
            REPORTED_NEW: [NEW_FILES],
            FAULT_TOLERATED: [NEW_FILES],
            NO_REPORT: [OLD_FILES, NEW_FILES],  # while the lock is acquired or released
        }[status]
        visible = read_result(directory)
        assert visible in expected
        is_lock_fault = status in (NO_REPORT, FAULT_TOLERATED)
        assert_clean(directory, visible, [LOCK_FILENAME] if is_lock_fault else [])
    assert REPORTED_OLD in statuses
    assert (REPORTED_NEW in statuses) == (fault != "full")  # nothing is allocated after the commit


@pytest.fixture
def killed_directories(executor, tmp_path):
    """Copies of the directory after a kill just before the commit, and just after it."""
    directory = tmp_path / "out"
    copies = {}
    for _ in sweep_faults(executor, directory, "kill"):
        state = "new" if read_result(directory) == NEW_FILES else "old"
        shutil.rmtree(tmp_path / state, ignore_errors=True)
        copies[state] = shutil.copytree(directory, tmp_path / state, symlinks=True)
        if state == "new":
            break
    assert all((copy / WORK_DIRECTORY_NAME).exists() for copy in copies.values())
    return [(copies["old"], OLD_FILES), (copies["new"], NEW_FILES)]


def test_kill_during_recovery_keeps_same_result(executor, tmp_path, killed_directories):
    directory = tmp_path / "out"
    for killed_directory, expected in killed_directories:
        for fault_index in count():
            shutil.rmtree(directory)
            shutil.copytree(killed_directory, directory, symlinks=True)
            arguments = recover_directory, directory, "kill", fault_index
            status = executor.submit(run_with_fault, *arguments).result()
            assert read_result(directory) == expected
            recover_directory(directory)
            assert_clean(directory, expected)
            if status != KILLED:
                break
        assert status == NO_FAULT


def test_recovery_keeps_file_that_user_saved_after_kill(killed_directories):
    for directory, expected in killed_directories:
        (directory / "a.csv").unlink()
        (directory / "a.csv").write_text("user")
        recover_directory(directory)
        assert_clean(directory, expected | {"a.csv": "user"})
