"""Transactions in a forked process, with a fault injected at one filesystem call."""

import errno
import os
import signal
import sys

from filelock import FileLock  # noqa: F401 (imported once, and not after each fork)

from ermakov.io.output_directory import open_transaction

NEW_FILES = {"a.csv": "new a", "b.png": "new b", "added.csv": "new added"}
ALLOCATING_EVENTS = {"open", "os.mkdir", "os.link", "os.symlink"}
FILESYSTEM_EVENTS = ALLOCATING_EVENTS | {
    *("os.rename", "os.remove", "os.rmdir", "os.utime", "os.listdir", "os.scandir", "fcntl.flock")
}
# Exit statuses of the child process.
NO_FAULT, FAULT_TOLERATED, REPORTED_OLD, REPORTED_NEW, NO_REPORT, UNEXPECTED_ERROR = range(6)


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def write_new_result(directory):
    with open_transaction(directory) as transaction:
        write_files(transaction.staging_directory, NEW_FILES)
        transaction.stale_filenames.append("stale.csv")


def recover_directory(directory):
    """Run an empty transaction, which completes or rolls back an interrupted one."""
    with open_transaction(directory):
        pass


def run_with_fault(action, directory, fault, fault_index, unsupported_event=None):
    """Run `action(directory)` in a child process, and return its exit status.

    The `fault` occurs at the filesystem call with the 0-based `fault_index`. It is "kill",
    "interrupt" or "error", or "full", which also fails every later allocation. The audit event
    `unsupported_event` always fails, as on a filesystem without links.
    """
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    call_count = 0

    def inject_fault(event, arguments):
        nonlocal call_count
        if event not in FILESYSTEM_EVENTS:
            return
        call_count += 1
        if fault == "full" and call_count > fault_index and event in ALLOCATING_EVENTS:
            if event != "open" or arguments[2] & os.O_CREAT:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        elif call_count == fault_index + 1:
            if fault == "kill":
                signal.raise_signal(signal.SIGKILL)
            if fault == "interrupt":
                raise KeyboardInterrupt
            if fault == "error":
                raise OSError(errno.EIO, os.strerror(errno.EIO))
        if event == unsupported_event:
            raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    status = UNEXPECTED_ERROR
    try:
        sys.addaudithook(inject_fault)
        action(directory)
        status = FAULT_TOLERATED if call_count > fault_index else NO_FAULT
    except (OSError, KeyboardInterrupt) as error:
        note = " ".join(getattr(error, "__notes__", []))
        status = NO_REPORT
        if note:
            status = REPORTED_NEW if "All new" in note else REPORTED_OLD
    finally:
        os._exit(status)
