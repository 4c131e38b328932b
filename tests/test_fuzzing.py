"""The fuzz tests accept only a deliberate `InputError`."""

import pytest

from ermakov.core.errors import InputError
from ermakov.core.validation import prefix_errors
from tests.fuzzing import call_or_reject


def raise_with_prefixes(error, prefix_count):
    if prefix_count == 0:
        raise error
    with prefix_errors("argument"):
        raise_with_prefixes(error, prefix_count - 1)


@pytest.mark.parametrize("prefix_count", [0, 1, 2])
def test_call_or_reject_accepts_only_input_error(prefix_count):
    assert call_or_reject(raise_with_prefixes, InputError("invalid"), prefix_count) is None
    with pytest.raises(ValueError, match=r"^defect$"):
        call_or_reject(raise_with_prefixes, ValueError("defect"), prefix_count)
