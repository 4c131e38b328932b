"""The SHA256SUMS file of a deposit, in the format of `sha256sum`, and its verification.

A *deposit* is a zip archive of one commit, with checksums, as `deposit.py` builds it.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from ermakov.core.errors import InputError
from ermakov.io.files import is_os_metadata

CHECKSUM_FILENAME = "SHA256SUMS"


def format_checksums(files: Mapping[str, bytes]) -> str:
    """Return the text of SHA256SUMS for `files`, which maps relative paths to contents."""
    return "".join(f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))


def read_checksums(directory: Path) -> dict[str, str]:
    """Read the SHA256SUMS file of a deposit.

    Parameters
    ----------
    directory
        The root of the unpacked deposit.

    Returns
    -------
    dict
        The hexadecimal checksum of each relative path.

    Raises
    ------
    InputError
        If the file is missing or empty, or a line is malformed.
    """
    path = directory / CHECKSUM_FILENAME
    if not path.is_file():
        raise InputError(f"{directory.resolve()} is not an unpacked deposit: it has no {path.name}")
    lines = path.read_text("utf-8", "replace").splitlines()
    checksums = {}
    for line_number, line in enumerate(lines or [""], 1):
        if not (match := re.fullmatch(r"(?P<checksum>[0-9a-f]{64})  (?P<name>.+)", line)):
            raise InputError(f"{path} is corrupt at line {line_number}")
        checksums[match["name"]] = match["checksum"]
    return checksums


def find_changed_files(directory: Path, checksums: Mapping[str, str]) -> dict[str, str]:
    """Compare the files of a deposit with their checksums.

    Parameters
    ----------
    directory
        The root of the unpacked deposit.
    checksums
        The result of `read_checksums`.

    Returns
    -------
    dict
        "changed", "missing" or "added" for each relative path that differs, in sorted order.
    """
    added_names = set(_list_files(directory)) - {*checksums, CHECKSUM_FILENAME}
    changes = dict.fromkeys(added_names, "added")
    for name, checksum in checksums.items():
        path = directory / name
        if not path.is_file():
            changes[name] = "missing"
        elif hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
            changes[name] = "changed"
    return dict(sorted(changes.items()))


def _list_files(directory: Path) -> Iterator[str]:
    """Yield relative paths, except OS metadata and generated files such as .venv and runs."""
    gitignore = directory / ".gitignore"
    lines = gitignore.read_text("utf-8", "replace").splitlines() if gitignore.is_file() else []
    ignored_patterns = [".git", *(line.strip("/") for line in lines)]
    for entry in directory.iterdir():
        # Ignore top-level names only: a nested directory of that name could be read as results.
        if any(fnmatchcase(entry.name, pattern) for pattern in ignored_patterns):
            continue
        for path in (entry, *entry.rglob("*")):
            relative_path = path.relative_to(directory)
            if "__pycache__" in relative_path.parts or is_os_metadata(relative_path):
                continue
            if path.is_symlink() or not path.is_dir():
                yield relative_path.as_posix()
