"""Conversion of users' arrays, iteration in chunks, and the lazy tensor types."""

import numpy as np
import pytest

from ermakov.core.arrays import as_finite_array, iterate_chunks
from ermakov.core.errors import InputError
from tests.support import run_python


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["a"], "x must be an array of numbers"),
        ([[1], [1, 2]], "x must be an array of numbers"),
        ([10**400], "x must be an array of numbers"),
        ([1j], "must be real"),
        (np.ma.array([1, 2], mask=[False, True]), "x must have no masked entries"),
        ([[0, 1], [np.inf, 2]], r"x must be finite; x\[1, 0\] is inf"),
        (np.nan, "x must be finite; got nan"),
    ],
)
def test_as_finite_array_raises_input_error_for_invalid_values(values, message):
    with pytest.raises(InputError, match=message):
        as_finite_array("x", values)


@pytest.mark.parametrize(
    ("dtype", "expected"), [(int, float), (float, float), (np.complex64, complex)]
)
def test_as_finite_array_returns_double_precision_copy(dtype, expected):
    values = np.ones(2, dtype)
    array = as_finite_array("x", values, allow_complex=True)
    assert array.dtype == expected
    assert not np.shares_memory(array, values)


def test_iterate_chunks_accepts_zero_count_and_zero_size():
    assert list(iterate_chunks(0, 4)) == [slice(0, 4)]
    assert list(iterate_chunks(2, 0)) == [slice(0, 1), slice(1, 2)]


def test_tensor_types_and_numpy_dispatch_do_not_load_torch():
    code = """if True:
        import sys
        import numpy as np
        from ermakov.core.arrays import DeviceArray, Tensor
        from ermakov.core.backend import to_device
        from ermakov.numerics.banded_linalg import solve_banded_least_squares
        from ermakov.numerics.dense_linalg import add_identity, factorize_cholesky
        identity = to_device("cpu", np.eye(2))
        solve_banded_least_squares([identity], [identity], identity, 0)
        factorize_cholesky(add_identity(identity, 1))(np.ones(2))
        assert "torch" not in sys.modules
    """
    result = run_python("-c", code)
    assert result.returncode == 0, result.stderr
