"""The optimizers' backend for many runs of one shape, with each operation as a CUDA graph.

A *run* is one training of one network. An *operation* is a method of `OptimizerState`.

Every run computes every operation, and a mask lets only the active runs keep the result. An
operation is therefore always the same kernels on the same memory, so it can be captured once and
replayed. One graph launch replaces about two hundred kernel launches, and only a few scalars per
run cross between the host and the device.
"""

from collections.abc import Callable
from typing import override

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ermakov.nn import batch_reductions
from ermakov.nn.training.backend import ArgumentsByRun, Backend, StateOperation

# An operation takes the active flag and at most two scalars, and returns at most three.
BUFFER_WIDTH = 3


class TorchBatchBackend(Backend[Tensor]):
    """The backend whose tensors have a leading axis of runs. It serves one `OptimizerState`.

    Parameters
    ----------
    run_count : int
        The size of the batch.
    device : str
        A CUDA device, or "cpu:0" for CPU tensors, which are computed without graphs.
    """

    xp = torch
    matvec = staticmethod(batch_reductions.matvec)
    solve_upper = staticmethod(batch_reductions.solve_upper)

    def __init__(self, run_count: int, device: str) -> None:
        self._device = device
        self._run_indices = torch.arange(run_count, device=device)
        self._is_active = self.create_array(True)
        # A graph copies from and to fixed host buffers, which must be pinned.
        shape = (run_count, BUFFER_WIDTH)
        is_cuda = self._is_active.is_cuda
        self._host_arguments = torch.zeros(shape, dtype=torch.float64, pin_memory=is_cuda)
        self._host_results = torch.zeros(shape, dtype=torch.float64, pin_memory=is_cuda)
        self._graphs: dict[StateOperation, torch.cuda.CUDAGraph] = {}
        self._result_counts: dict[StateOperation, int] = {}

    @override
    def create_array(self, value: ArrayLike) -> Tensor:
        single = torch.tensor(np.atleast_1d(value), device=self._device)
        return single.repeat(len(self._run_indices), *[1] * single.ndim)

    @override
    def create_index(self, indices: Tensor) -> tuple[Tensor, ...]:
        return self._run_indices[:, None], indices

    @override
    def get_common_length(self, count: Tensor, max_length: int) -> int:
        return max_length

    @override
    def select_where(self, condition: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
        return torch.where(condition, if_true, if_false)

    @override
    def update_array(self, old: Tensor, new: Tensor, where: Tensor | bool = True) -> Tensor:
        return torch.where(self._create_mask(where, old.ndim), new, old, out=old)

    @override
    def update_row(self, rows: Tensor, index: Tensor, row: Tensor, where: Tensor) -> None:
        indices = (self._run_indices, index[:, 0])
        rows[indices] = self.update_array(rows[indices], row, where)

    @override
    def fill_zeros(self, array: Tensor) -> None:
        array.masked_fill_(self._create_mask(True, array.ndim), 0)

    @override
    def is_finite(self, v: Tensor) -> Tensor:
        return v.abs().amax(-1, keepdim=True) < torch.inf

    @override
    def dot(self, u: Tensor, v: Tensor) -> Tensor:
        return batch_reductions.matvec(u[:, None], v)

    @override
    def execute_operation(
        self, operation: StateOperation[Tensor], state: object, arguments: ArgumentsByRun
    ) -> dict[int, list[float]]:
        # One row per run: column 0 is 1 if the run is active, and the rest are its arguments.
        active_rows = [(1, *run_arguments) for run_arguments in arguments.values()]
        column_count = len(active_rows[0])
        host_arguments = self._host_arguments.numpy()
        host_arguments[:] = 0
        host_arguments[list(arguments), :column_count] = active_rows

        def enqueue_kernels() -> None:
            columns = self._host_arguments.to(self._device, non_blocking=True).split(1, dim=1)
            torch.gt(columns[0], 0, out=self._is_active)
            results = operation(state, *columns[1:column_count])
            self._result_counts[operation] = len(results)
            padding = columns[len(results) :]  # fills the row to BUFFER_WIDTH; never read
            self._host_results.copy_(torch.cat([*results, *padding], dim=1), non_blocking=True)

        if self._is_active.is_cuda:
            self._launch_graph(operation, enqueue_kernels)
        else:
            enqueue_kernels()
        results = self._host_results.numpy()[:, : self._result_counts[operation]].tolist()
        return {run: results[run] for run in arguments}

    def _create_mask(self, where: Tensor | bool, ndim: int) -> Tensor:
        """Return the active runs for which `where` holds, as a mask with `ndim` axes."""
        mask = self._is_active if where is True else self._is_active & where
        return mask.reshape(-1, *[1] * (ndim - 1))

    def _launch_graph(self, operation: StateOperation, enqueue_kernels: Callable[[], None]) -> None:
        """Run `operation` on the GPU, and wait for it.

        The first call runs eagerly, which compiles the kernels. The second captures the graph.
        """
        with torch.cuda.device(self._device):
            has_run_eagerly = operation in self._result_counts
            if has_run_eagerly and operation not in self._graphs:
                graph = torch.cuda.CUDAGraph()
                # torch's default capture stream belongs to the first GPU on which it was used.
                stream = torch.cuda.Stream()
                with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    enqueue_kernels()
                self._graphs[operation] = graph
            if operation in self._graphs:
                self._graphs[operation].replay()
            else:
                enqueue_kernels()
            torch.cuda.current_stream().synchronize()
