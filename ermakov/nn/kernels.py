"""Triton kernels whose order of summation does not depend on the number of runs in the batch.

cuBLAS and torch select their kernels by the batch size, and L-BFGS amplifies a change of rounding
until the run differs as much as one with another seed. Here the tile sizes depend only on the shape
of one run, and each program computes one output tile of one run. `batch_reductions` documents the
public functions.

In the kernels, i and j index the output's rows and columns and k indexes the sum. A parameter such
as `A_STRIDE_I` is the stride of A along i, in elements.
"""

# Triton reads a kernel's annotations as its own types, so pointer parameters have none.
# ruff: noqa: ANN001, ANN202
# mypy: ignore-errors

import triton
import triton.language as tl
from torch import Tensor

# Stated explicitly because Triton's default, and with it the rounding, depends on its version.
LAUNCH_OPTIONS = {"enable_fp_fusion": True}

# A change of any tile size changes the rounding.
MIN_TILE_SIZE = 16  # the smallest side that tl.dot accepts on every GPU
MATVEC_TILE_AREA = 2048  # matrix entries that one program loads at a time; empirical


def _choose_tile_size(length: int, max_size: int, min_size: int = MIN_TILE_SIZE) -> int:
    """Return the power of two that covers `length`, clipped to [`min_size`, `max_size`]."""
    return max(min_size, min(triton.next_power_of_2(length), max_size))


def matmul(A: Tensor, B: Tensor) -> Tensor:
    """Multiply `A`, (channels, runs, m, k), by `B`, (channels, runs, k, n), with any strides."""
    channel_count, run_count, m, k = A.shape
    n = B.shape[-1]
    out = A.new_empty(channel_count, run_count, m, n)
    # A long sum has a small output, which needs smaller tiles to occupy the whole GPU.
    max_side, max_depth = (32, 64) if k > m else (64, 32)
    tile_m = _choose_tile_size(m, max_side)
    tile_n = _choose_tile_size(n, max_side)
    tile_k = _choose_tile_size(k, max_depth)
    grid = (triton.cdiv(m, tile_m) * triton.cdiv(n, tile_n), run_count, channel_count)
    strides = (*A.stride()[:2], *B.stride()[:2], *A.stride()[2:], *B.stride()[2:])
    _matmul_kernel[grid](A, B, out, *strides, m, n, k, tile_m, tile_n, tile_k, **LAUNCH_OPTIONS)
    return out


@triton.jit
def _matmul_kernel(
    A, B, out, a_stride_channel, a_stride_run, b_stride_channel, b_stride_run,
    A_STRIDE_I: tl.constexpr, A_STRIDE_K: tl.constexpr,
    B_STRIDE_K: tl.constexpr, B_STRIDE_J: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr,
):  # fmt: skip
    run = tl.program_id(1).to(tl.int64)
    channel = tl.program_id(2).to(tl.int64)
    tiles_per_row = (N + TILE_N - 1) // TILE_N
    i = (tl.program_id(0) // tiles_per_row * TILE_M + tl.arange(0, TILE_M))[:, None]
    j = (tl.program_id(0) % tiles_per_row * TILE_N + tl.arange(0, TILE_N))[None, :]
    A += channel * a_stride_channel + run * a_stride_run
    B += channel * b_stride_channel + run * b_stride_run
    total = tl.zeros((TILE_M, TILE_N), out.dtype.element_ty)
    for start in range(0, K, TILE_K):
        k = start + tl.arange(0, TILE_K)
        a = tl.load(A + i * A_STRIDE_I + k[None, :] * A_STRIDE_K, (i < M) & (k[None, :] < K), 0.0)
        b = tl.load(B + k[:, None] * B_STRIDE_K + j * B_STRIDE_J, (k[:, None] < K) & (j < N), 0.0)
        # The default for single precision, TF32, keeps only three digits.
        total = tl.dot(a, b, total, input_precision="ieee", out_dtype=out.dtype.element_ty)
    out += (channel * tl.num_programs(1) + run) * (M * N)
    tl.store(out + i * N + j, total, (i < M) & (j < N))


def matvec(matrix: Tensor, v: Tensor, transposed: bool) -> Tensor:
    """Multiply each run's `matrix`, or its transpose if `transposed`, by its vector in `v`."""
    run_count, m, k = matrix.mT.shape if transposed else matrix.shape
    strides = (1, m) if transposed else (k, 1)
    # Tiles extend along the contiguous axis: several outputs if transposed, and otherwise one.
    tile_m = _choose_tile_size(m, 128 if m > k else 16, min_size=1) if transposed else 1
    tile_k = _choose_tile_size(k, MATVEC_TILE_AREA // tile_m)
    out = matrix.new_empty(run_count, m)
    grid = (triton.cdiv(m, tile_m), run_count)
    tensors = (matrix.contiguous(), v.contiguous(), out)
    _matvec_kernel[grid](*tensors, *strides, m, k, tile_m, tile_k, **LAUNCH_OPTIONS)
    return out


@triton.jit
def _matvec_kernel(
    A, v, out, STRIDE_I: tl.constexpr, STRIDE_K: tl.constexpr,
    M: tl.constexpr, K: tl.constexpr, TILE_M: tl.constexpr, TILE_K: tl.constexpr,
):  # fmt: skip
    run = tl.program_id(1).to(tl.int64)
    i = tl.program_id(0) * TILE_M + tl.arange(0, TILE_M)
    A += run * (M * K)
    total = tl.zeros((TILE_M, TILE_K), out.dtype.element_ty)
    for start in range(0, K, TILE_K):
        k = (start + tl.arange(0, TILE_K))[None, :]
        a = tl.load(A + i[:, None] * STRIDE_I + k * STRIDE_K, (i[:, None] < M) & (k < K), 0.0)
        total += a * tl.load(v + run * K + k, k < K, 0.0)
    tl.store(out + run * M + i, tl.sum(total, 1), i < M)


def solve_upper(symmetric: Tensor, v: Tensor, transposed: bool) -> Tensor:
    """Return R⁻¹`v`, or R⁻ᵀ`v` if `transposed`, for each run's upper triangle R of `symmetric`."""
    run_count, n = v.shape
    out = v.new_empty(v.shape)
    tensors = (symmetric.contiguous(), v.contiguous(), out)
    tile = _choose_tile_size(n, tl.TRITON_MAX_TENSOR_NUMEL)  # one tile holds the whole vector
    _substitution_kernel[(run_count,)](*tensors, n, tile, transposed, num_warps=1, **LAUNCH_OPTIONS)
    return out


@triton.jit
def _substitution_kernel(A, v, out, N: tl.constexpr, TILE: tl.constexpr, FORWARD: tl.constexpr):
    # Each step eliminates unknown j from the unsolved equations. A is symmetric, so its contiguous
    # row j serves as column j of either triangle.
    run = tl.program_id(0).to(tl.int64)
    i = tl.arange(0, TILE)
    A += run * (N * N)
    x = tl.load(v + run * N + i, i < N, 0.0)
    inverse_diagonal = 1 / tl.load(A + i * (N + 1), i < N, 1.0)
    for step in tl.range(0, N, loop_unroll_factor=8):  # unrolled, so that the loads overlap
        if FORWARD:
            j = step
            is_unsolved = (i > j) & (i < N)
        else:
            j = N - 1 - step
            is_unsolved = i < j
        column = tl.load(A + j * N + i, is_unsolved, 0.0)
        x -= column * tl.sum(tl.where(i == j, x * inverse_diagonal, 0.0), 0)
    tl.store(out + run * N + i, x * inverse_diagonal, i < N)
