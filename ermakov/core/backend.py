"""Dispatch between NumPy, for the device "cpu", and torch, for any other device.

torch is imported only when a tensor is needed. These functions run in the inner loops of training,
so they dispatch with one `isinstance`: ``array_api_compat.array_namespace`` takes ten times as
long, and the array API has no transfer between libraries, contiguous copy or triangular solve.
"""

import re
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np
lazy import torch

from ermakov.core.arrays import Array, DeviceArray, Tensor
from ermakov.core.errors import InputError


def require_device_name(device: object, name: str = "device") -> None:
    """Raise `InputError` for the argument `name` unless `device` is cpu, cuda or cuda:N."""
    if not (isinstance(device, str) and re.fullmatch(r"cpu|cuda(:(0|[1-9]\d*))?", device)):
        raise InputError(f"{name} must be cpu, cuda or cuda:N; got {device!r}")


def require_device(device: str, name: str = "device") -> None:
    """Raise `InputError` for the argument `name` unless this machine can compute on `device`."""
    require_device_name(device, name)
    if device == "cpu":
        return
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    index = int(device.partition(":")[2] or 0)
    if index >= count:
        raise InputError(f"{name} {device}: torch {torch.__version__} finds {count} CUDA devices")
    if not find_spec("triton"):
        raise InputError(f"{name} {device} needs Triton; install torch's Linux build for CUDA")


def get_namespace(array: DeviceArray) -> ModuleType:
    """Return the module, numpy or torch, that `array` belongs to."""
    return np if isinstance(array, np.ndarray) else torch


def to_device(device: str, array: Array) -> DeviceArray:
    """Return `array` itself if `device` is "cpu", and otherwise a copy as a tensor on `device`."""
    if device == "cpu":
        return array
    return torch.from_numpy(np.array(array, order="C")).to(device)


def to_numpy(array: DeviceArray) -> Array:
    """Return `array` as a NumPy array, which may share its memory."""
    return array if isinstance(array, np.ndarray) else array.numpy(force=True)


def cast_array[A: (Array, Tensor, DeviceArray)](array: A, dtype: Any) -> A:
    """Convert `array` to a `dtype` of its own library, without a copy if it has that type."""
    return array.astype(dtype, copy=False) if isinstance(array, np.ndarray) else array.to(dtype)
