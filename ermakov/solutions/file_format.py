"""The file format of a saved solution: its problem, and what the solver computed on [0, T].

The file is safetensors. Its one metadata entry is JSON, in which {"array": name} stands for a
tensor. The *header* is that JSON with its tensors inserted. Each tensor has a checksum, and so has
the JSON, except in the earliest files of version 1.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.io.files import write_atomically

FORMAT_VERSION = 2
METADATA_KEY = "ermakov.solution"

type StoredState = dict[str, Any]  # numbers, arrays, lists and dictionaries, under stored names


def write_solution_file(path: Path, header: StoredState) -> None:
    """Write `header` to `path` atomically, with each array in it as a tensor."""
    tensors: dict[str, Array] = {}

    def store_array(array: Array) -> Any:
        if not array.ndim:
            return array.item()
        name = str(len(tensors))
        tensors[name] = np.ascontiguousarray(array).view(float)
        checksum = _compute_checksum(tensors[name])
        return {"array": name, "complex": np.iscomplexobj(array), "sha256": checksum}

    header = {"format_version": FORMAT_VERSION} | header
    document = json.loads(json.dumps(header, default=store_array))
    metadata = {METADATA_KEY: json.dumps(document | {"sha256": _compute_checksum(document)})}
    write_atomically(path, safetensors.numpy.save(tensors, metadata))


def read_solution_file(path: str | Path) -> StoredState:
    """Return the header in the file at `path`, with its arrays, after verifying every checksum."""
    with report_corruption(), safetensors.safe_open(path, "np") as file:
        text = file.metadata()[METADATA_KEY]
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (no dict)
        version = json.loads(text)["format_version"]
    if version not in (1, FORMAT_VERSION):
        raise InputError(f"format version {version} needs a later ermakov; upgrade the package")
    with report_corruption():
        return _parse_header(text, tensors)


def _compute_checksum(data: Array | dict[str, Any]) -> str:
    content = json.dumps(data).encode() if isinstance(data, dict) else data.data
    return hashlib.sha256(content).hexdigest()


@contextmanager
def report_corruption() -> Iterator[None]:
    """Convert any exception to `InputError`: a file that `save` wrote fails only if corrupt."""
    try:
        yield
    except OSError as error:
        raise InputError(error.strerror or "there is no such file") from None
    except Exception as error:
        raise InputError(f"the file is corrupt, or is not a saved solution ({error})") from error


def _parse_header(text: str, tensors: dict[str, Array]) -> dict[str, Any]:
    """Return the JSON with its tensors in place, after verifying every checksum."""

    def fetch_array(entry: dict[str, Any]) -> Any:
        if "array" not in entry:
            return entry
        array = tensors[entry["array"]]
        if _compute_checksum(array) != entry["sha256"]:
            raise InputError("an array fails its checksum")
        return array.view(complex if entry["complex"] else float)

    document = json.loads(text)
    checksum = document.pop("sha256", None)
    # Only a file of version 1 may have no checksum.
    if checksum != _compute_checksum(document) and (
        checksum is not None or document["format_version"] != 1
    ):
        raise InputError("the header fails its checksum")
    return json.loads(text, object_hook=fetch_array)
