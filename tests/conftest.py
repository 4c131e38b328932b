"""Settings that make every test deterministic: seeded Hypothesis examples and one thread."""

import pytest
from hypothesis import settings

from ermakov.core.runtime import limit_torch_threads

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=8, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _limit_threads():
    with limit_torch_threads():
        yield
