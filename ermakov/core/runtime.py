"""Process-wide settings of native libraries: thread limits and the allocator's thresholds.

The thread count changes the order of sums, and so the last digits of a result. The thresholds of
glibc's allocator decide whether a training loop causes page faults.
"""

import ctypes
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController
lazy import torch

ACCELERATE_PATH = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
BLAS_THREADING_SINGLE_THREADED = 1  # from <vecLib/thread_api.h>

# Parameter numbers of mallopt, from <malloc.h>.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3

# The upper limits of glibc's own dynamic thresholds on 64-bit systems; see mallopt(3).
MMAP_THRESHOLD_BYTES = 32 * 2**20
TRIM_THRESHOLD_BYTES = 2 * MMAP_THRESHOLD_BYTES


@contextmanager
def limit_blas_threads(controller: ThreadpoolController | None = None) -> Iterator[None]:
    """Limit BLAS, LAPACK and OpenMP to one thread, and restore the previous limits on exit.

    Parameters
    ----------
    controller : ThreadpoolController, optional
        The libraries to limit besides Accelerate. By default, all that are loaded now. A caller
        that enters this context often can pass one instance to avoid the search each time.
    """
    with (controller or ThreadpoolController()).limit(limits=1), _limit_accelerate_threads():
        yield


@contextmanager
def limit_torch_threads() -> Iterator[None]:
    """Limit torch, BLAS and OpenMP to one thread, and restore the previous limits on exit."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with limit_blas_threads():
            yield
    finally:
        torch.set_num_threads(previous_thread_count)


@contextmanager
def _limit_accelerate_threads() -> Iterator[None]:
    """Limit Accelerate, which threadpoolctl does not support, for the calling thread.

    ``BLASSetThreading`` exists from macOS 15. Earlier versions have only the environment variable
    ``VECLIB_MAXIMUM_THREADS``, which must be set before the process starts.
    """
    accelerate = ctypes.CDLL(ACCELERATE_PATH) if sys.platform == "darwin" else None
    if accelerate is None or not hasattr(accelerate, "BLASSetThreading"):
        yield
        return
    previous_mode = accelerate.BLASGetThreading()
    accelerate.BLASSetThreading(BLAS_THREADING_SINGLE_THREADED)
    try:
        yield
    finally:
        accelerate.BLASSetThreading(previous_mode)


@cache
def retain_freed_memory() -> None:
    """Make glibc reuse freed blocks of up to 32 MiB, for the rest of this process.

    Every evaluation of a loss allocates and frees the same temporary arrays. If glibc returns them
    to the kernel, the next evaluation faults each page in again. glibc normally raises its
    thresholds to prevent that, but not if the environment sets ``MALLOC_TRIM_THRESHOLD_``, as
    Dask does for its workers. Other C libraries have no such thresholds and are left unchanged.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
        libc.mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES)
