"""Size-limited reads, atomic writes, and the CSV and JSON formats of results."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from ermakov.core.errors import InputError
lazy from ermakov.core.arrays import Array

# The names that Finder and Explorer add to directories, in lower case. "._*" holds a file's
# extended attributes outside Apple's filesystems, and "__macosx" holds those in a zip archive.
OS_METADATA_PATTERNS = (".ds_store", "._*", "__macosx", "thumbs.db", "desktop.ini")

_input_paths: ContextVar[list[Path]] = ContextVar("input_paths")


@contextmanager
def record_input_paths() -> Iterator[list[Path]]:
    """Yield a list that collects each path that `read_limited_bytes` reads in the block."""
    paths: list[Path] = []
    with _input_paths.set(paths):
        yield paths


def read_limited_bytes(path: Path, max_bytes: int) -> bytes:
    """Read a file of limited size.

    Parameters
    ----------
    path
        A file, or a pipe, whose size is not known in advance.
    max_bytes
        The size limit.

    Returns
    -------
    bytes
        The whole content.

    Raises
    ------
    InputError
        If the file is unreadable or too large. The caller adds `path` to the message.
    """
    if "\0" in str(path):
        raise InputError("a file name must not contain a null character")
    _input_paths.get([]).append(path)
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(error.strerror) from None
    if len(content) > max_bytes:
        raise InputError(f"the file is larger than {max_bytes // 10**6} MB; reduce its size")
    return content


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write a file so that a killed process leaves either the old content or the new.

    Parameters
    ----------
    path
        The file. Its parent directories are created if necessary.
    content
        Bytes, or text, which is encoded as UTF-8 with no translation of line endings.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with temporary_path.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def require_writable_directory(directory: Path) -> None:
    """Create `directory` if necessary, and raise `InputError` if no file can be created in it."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise InputError(f"cannot write to {directory}: {error.strerror}") from error


def is_os_metadata(relative_path: str | PurePath) -> bool:
    """Return whether a path is a file manager's metadata, which every reader must ignore.

    Parameters
    ----------
    relative_path
        A file name, or a path relative to the directory that is being read. Each of its
        components is tested.
    """
    parts = [part.lower() for part in PurePath(relative_path).parts]
    return any(fnmatchcase(part, pattern) for part in parts for pattern in OS_METADATA_PATTERNS)


def format_csv(columns: Mapping[str, Array]) -> str:
    """Format `columns`, named 1-D arrays of equal length, at full precision; NaN is left empty."""
    cells_by_column = (map(repr, column.tolist()) for column in columns.values())
    body = "\n".join(map(",".join, zip(*cells_by_column, strict=True)))
    return ",".join(columns) + "\n" + body.replace("nan", "") + "\n"


def format_json(data: object) -> str:
    """Format `data` as one line of JSON. A 1-D array becomes a list, with null for NaN."""

    def convert_array(array: Array) -> list[float | None]:
        return [None if value != value else value for value in array.tolist()]  # NaN != NaN

    return json.dumps(data, default=convert_array) + "\n"
