"""The two formats of a run's weights file. Both are safetensors.

A file with a header has the format of a saved solution, so it can hold the time basis, the frame
and the time slabs beside the layers. A plain file holds only named arrays. That suffices for a
model variant of a family, and version 0.1.0 wrote it for every run.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import safetensors.numpy

from ermakov.solutions.file_format import (
    METADATA_KEY,
    StoredState,
    read_solution_file,
    write_solution_file,
)


def serialize_header(header: StoredState) -> bytes:
    """Return the bytes of a file that holds `header` and the arrays in it."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "weights")
        write_solution_file(path, header)
        return path.read_bytes()


def deserialize_state(content: bytes) -> StoredState:
    """Return the header in the file `content`, or the named arrays of a plain file."""
    if METADATA_KEY.encode() not in content:
        return safetensors.numpy.load(content)
    with TemporaryDirectory() as directory:
        path = Path(directory, "weights")
        path.write_bytes(content)
        return read_solution_file(path)


def has_header(state: StoredState) -> bool:
    """Return whether `state`, a result of `deserialize_state`, is a header."""
    return "format_version" in state
