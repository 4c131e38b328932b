"""The contract of every fuzz test, and the strategies that mutate valid input.

Any input must give a result or an `InputError` within a time limit.
"""

import copy
import signal
import traceback
import warnings

import pytest
from hypothesis import strategies as st

from ermakov.core.errors import InputError
from ermakov.core.validation import prefix_errors

TIMEOUT_SECONDS = 10  # of CPU time, which does not depend on the machine's load


def call_or_reject(function, *arguments, **options):
    """Return the result of `function`, or None if it deliberately raises `InputError`."""
    previous_handler = signal.signal(signal.SIGPROF, _fail_on_timeout)
    signal.setitimer(signal.ITIMER_PROF, TIMEOUT_SECONDS)
    try:
        with warnings.catch_warnings(action="ignore"):  # numbers near 1e308 may overflow
            return function(*arguments, **options)
    except InputError as error:
        if not isinstance(original := _find_original_error(error), InputError):
            raise original from None
        return None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous_handler)


def _fail_on_timeout(signal_number, frame):
    pytest.fail(f"the call exceeded {TIMEOUT_SECONDS} s of CPU time")


def _find_original_error(error):
    """Undo `prefix_errors`, which also converts NumPy's errors about shapes and axes."""
    while traceback.extract_tb(error.__traceback__)[-1].name == prefix_errors.__name__:
        error = error.__context__
    return error


def write_file(path, content):
    """Write text or bytes to `path`, and return `path`."""
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@st.composite
def splice_content(draw, content, fragments):
    """Insert or overwrite up to three `fragments` in text or bytes, and sometimes truncate it."""
    for _ in range(draw(st.integers(1, 3))):
        index = draw(st.integers(0, len(content)))
        fragment = draw(fragments)
        removed_length = draw(st.sampled_from([len(fragment), 0, 5]))
        content = content[:index] + fragment + content[index + removed_length :]
    return content[: draw(st.sampled_from([None] * 9 + [len(content) // 2]))]


def iterate_entries(tree):
    """Yield the parent and the key of each entry in nested dictionaries and lists."""
    for key in range(len(tree)) if isinstance(tree, list) else tree:
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from iterate_entries(tree[key])


@st.composite
def mutate_tree(draw, tree, values):
    """Copy `tree` with one entry deleted, or replaced by another entry or by one of `values`."""
    tree = copy.deepcopy(tree)
    entry_list = list(iterate_entries(tree))
    entries = st.integers(0, len(entry_list) - 1).map(entry_list.__getitem__)
    parent, key = draw(entries)
    mutation = draw(st.sampled_from(["replace"] * 4 + ["delete", "copy"]))
    if mutation == "delete":
        del parent[key]
    elif mutation == "copy":
        source_parent, source_key = draw(entries)
        parent[key] = copy.deepcopy(source_parent[source_key])
    else:
        parent[key] = draw(values)
    return tree
