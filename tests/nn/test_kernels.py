"""The Triton kernels without a GPU: run by Triton's interpreter, and compiled for a CUDA target."""

import json
from collections import defaultdict
from functools import partial

import pytest
import torch

from tests.support import run_python

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402

from ermakov.nn import kernels  # noqa: E402

POINTER_TYPES = {torch.float32: "*fp32", torch.float64: "*fp64"}
HOPPER_TARGET = GPUTarget("cuda", arch=90, warp_size=32)
MAX_ERROR_EPSILONS = 20  # the rounding error of sums of up to 70 terms


def create_kernel_cases(dtype):
    """Return pairs of a kernel call and torch's result, on sizes that leave partial tiles."""
    randn = partial(torch.randn, dtype=dtype, generator=torch.Generator().manual_seed(0))
    A = randn(2, 2, 70, 19)
    B = randn(2, 19, 5)
    v = randn(2, 19)
    S = A[0].mT @ A[0]
    return [
        (partial(kernels.matmul, A, B.expand(2, -1, -1, -1)), A @ B),
        (partial(kernels.matmul, A.mT, A), A.mT @ A),
        (partial(kernels.matvec, A[1], v, False), torch.einsum("rij,rj->ri", A[1], v)),
        (partial(kernels.matvec, B, v, True), torch.einsum("rij,ri->rj", B, v)),
        (partial(kernels.solve_upper, S, v, False), torch.linalg.solve(S.triu(), v)),
        (partial(kernels.solve_upper, S, v, True), torch.linalg.solve(S.tril(), v)),
    ]


def compute_kernel_errors():
    """Return each case's relative error, in units of the machine epsilon of its type."""
    return [
        float((run_kernel() - expected).norm() / expected.norm()) / torch.finfo(dtype).eps
        for dtype in POINTER_TYPES
        for run_kernel, expected in create_kernel_cases(dtype)
    ]


def test_interpreted_kernels_match_torch(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")  # read on import, so it needs a new process
    result = run_python("-m", __name__)
    assert result.returncode == 0, result.stderr
    errors = json.loads(result.stdout)
    assert len(errors) == 12
    assert all(error < MAX_ERROR_EPSILONS for error in errors), errors


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("dtype", POINTER_TYPES, ids=str)
def test_kernels_compile_for_cuda_without_tf32(dtype, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    compiled_kernels = []

    def compile_kernel(kernel, *arguments, **options):
        signature = {}
        constants = {}
        for parameter, value in zip(kernel.params, arguments, strict=True):
            if parameter.is_constexpr:
                signature[parameter.name] = "constexpr"
                constants[parameter.name] = value
            else:
                signature[parameter.name] = (
                    POINTER_TYPES[dtype] if torch.is_tensor(value) else "i32"
                )
        source = triton.compiler.ASTSource(kernel, signature, constants)
        compiled_kernels.append(triton.compile(source, target=HOPPER_TARGET, options=options))

    for name in ("_matmul_kernel", "_matvec_kernel", "_substitution_kernel"):
        # kernel[grid](...) compiles the kernel instead of launching it.
        kernel = getattr(kernels, name)
        monkeypatch.setattr(kernels, name, defaultdict(lambda k=kernel: partial(compile_kernel, k)))
    cases = create_kernel_cases(dtype)
    for run_kernel, _ in cases:
        run_kernel()
    assert len(compiled_kernels) == len(cases)
    for compiled_kernel in compiled_kernels:
        assert compiled_kernel.asm["cubin"]
        assert ".tf32" not in compiled_kernel.asm["ptx"]


if __name__ == "__main__":
    print(json.dumps(compute_kernel_errors()))
