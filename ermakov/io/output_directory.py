"""Transactions on an output directory: one writer at a time, and all of its files or none.

A transaction takes a file lock, lets the caller write to a staging directory, and then publishes
the staged files with a `FileSwap`.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path

lazy import filelock

from ermakov.core.errors import InputError
from ermakov.io.file_swap import WORK_DIRECTORY_NAME, FileSwap
from ermakov.io.files import is_os_metadata

LOCK_FILENAME = ".ermakov.lock"
TRANSACTION_NAMES = (LOCK_FILENAME, WORK_DIRECTORY_NAME)


class DirectoryLockedError(OSError):
    """Another process or thread is writing to the output directory."""


class OutputTransaction:
    """A locked output directory, as `open_transaction` yields it.

    Attributes
    ----------
    directory : Path
        The output directory, as it was given.
    staging_directory : Path
        The empty directory in which to write the new files.
    stale_filenames : list of str
        Files of the previous result that the commit removes. Empty until the caller adds some.
    """

    def __init__(self, directory: Path, staging_directory: Path) -> None:
        self.directory = directory
        self.staging_directory = staging_directory
        self.stale_filenames: list[str] = []

    def check_replaceable(
        self, filenames: Collection[str], overwrite: bool, input_paths: Collection[Path] = ()
    ) -> None:
        """Raise `InputError` if writing `filenames` would replace a protected file.

        Parameters
        ----------
        filenames
            The names that will be written.
        overwrite
            Whether existing files may be replaced. A directory or an input never may.
        input_paths
            The files from which the result is computed.
        """
        for path in map(self.directory.joinpath, filenames):
            if path.is_dir():
                raise InputError(f"{path} is a directory; move it or choose another --out")
            if is_input_file(path, input_paths):
                raise InputError(f"{path} is an input and would be replaced; give another --out")
            if os.path.lexists(path) and not overwrite:
                raise InputError(f"{path} exists; give --overwrite or another --out")


def is_input_file(path: Path, input_paths: Collection[Path]) -> bool:
    """Return whether `path` is the same file as one of `input_paths`, under any spelling."""
    return path.exists() and any(other.exists() and path.samefile(other) for other in input_paths)


@contextmanager
def replace_files(output_directory: str | Path) -> Iterator[Path]:
    """Replace a set of files in a directory: all of them, or on any exception none.

    Parameters
    ----------
    output_directory
        The directory, which is created if necessary. Its other files are left unchanged.

    Yields
    ------
    Path
        The staging directory in which to write the files.

    Raises
    ------
    OSError
        If the directory is unwritable, or another writer holds its lock.
    InputError
        If a subdirectory has the name of a staged file.
    """
    directory = Path(output_directory)
    if directory.parent.name == WORK_DIRECTORY_NAME:  # already a staging directory
        yield directory
        return
    with open_transaction(directory) as transaction:
        yield transaction.staging_directory


@contextmanager
def open_transaction(directory: Path) -> Iterator[OutputTransaction]:
    """Lock and recover `directory`, and commit the staged files if the block raises nothing.

    An OSError or KeyboardInterrupt gains a note that says which files the directory holds.

    Parameters
    ----------
    directory
        The output directory. If it is absent it is created, and removed again if it stays empty.

    Yields
    ------
    OutputTransaction
        The locked directory and its staging directory.

    Raises
    ------
    DirectoryLockedError
        If another writer holds the lock. The call does not wait for it.
    """
    resolved_directory = directory.resolve()
    swap = FileSwap(resolved_directory)
    with ExitStack() as stack:
        with _report_unwritable_directory(directory):
            stack.enter_context(_create_directory(resolved_directory))
            stack.enter_context(_lock_directory(directory))
        try:
            with _report_unwritable_directory(directory):
                swap.begin_swap()
            transaction = OutputTransaction(directory, swap.staging_directory)
            yield transaction
            transaction.check_replaceable(swap.list_staged_files(), overwrite=True)
            swap.commit_swap(transaction.stale_filenames)
            swap.finish_swap()
        except BaseException as error:
            if swap.is_committed:
                note = f"All new files were written in {directory}."
            else:
                note = f"No files were changed in {directory}."
            try:
                swap.finish_swap()
            except OSError:
                note += " The next command that writes there completes the cleanup."
            if isinstance(error, OSError | KeyboardInterrupt):
                error.add_note(note)
            raise


@contextmanager
def open_unused_directory(base_path: Path, overwrite: bool) -> Iterator[OutputTransaction]:
    """Open a transaction on the first of NAME, NAME-2, … that is unlocked and has no files.

    Parameters
    ----------
    base_path
        The directory NAME.
    overwrite
        Whether to use NAME even if it has files, unless it is locked. It applies only to NAME.

    Yields
    ------
    OutputTransaction
        As for `open_transaction`.
    """
    for index in count(1):
        directory = base_path if index == 1 else Path(f"{base_path}-{index}")
        may_overwrite = overwrite and index == 1
        needs_recovery = any(os.path.lexists(directory / name) for name in TRANSACTION_NAMES)
        if not (may_overwrite or needs_recovery or _is_unused(directory)):
            continue
        with ExitStack() as stack:
            try:
                transaction = stack.enter_context(open_transaction(directory))
            except DirectoryLockedError:
                continue
            except PermissionError:
                if may_overwrite or not directory.exists():
                    raise
                continue  # another user's directory, in a shared parent
            # Check again under the lock, since another writer may have finished in between.
            if may_overwrite or _is_unused(directory):
                yield transaction
                return


def _is_unused(directory: Path) -> bool:
    """Return whether `directory` is absent, or has only OS metadata and transaction files."""
    if not directory.is_dir():
        return not os.path.lexists(directory)
    try:
        names = [path.name for path in directory.iterdir()]
    except PermissionError:
        return False
    return all(name in TRANSACTION_NAMES or is_os_metadata(name) for name in names)


@contextmanager
def _report_unwritable_directory(directory: Path) -> Iterator[None]:
    """Name the output directory in an OS error, instead of a hidden file in it."""
    try:
        yield
    except OSError as error:
        if error.strerror is None:
            raise
        raise type(error)(f"cannot write to {directory}: {error.strerror}") from error


@contextmanager
def _create_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and its parents, and on exit remove those of them that are empty."""
    new_paths = list(takewhile(lambda path: not path.exists(), (directory, *directory.parents)))
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for path in new_paths:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold an OS lock, which ends with its process: a lock file left by a kill blocks nothing."""
    lock_path = directory.resolve() / LOCK_FILENAME
    try:
        lock = filelock.FileLock(lock_path).acquire(blocking=False)
    except filelock.Timeout:
        raise DirectoryLockedError(
            f"another command is writing to {directory}; wait for it or choose another --out"
        ) from None
    with lock:
        try:
            yield
        finally:
            # Unlink while holding the lock, so that no other writer's lock file is removed. This
            # fails on Windows, where filelock removes the file on release.
            with suppress(OSError):
                lock_path.unlink()
