"""Serialization of jobs for a worker that shares no file system with the client.

The worker must have the same versions of this package and its libraries. The code of the scripts
is pickled by value with each batch.
"""

import hashlib
import platform
import sys
from functools import cache
from importlib.metadata import packages_distributions, version
from pathlib import Path
from types import ModuleType

lazy import cloudpickle

from ermakov.experiments.sweep.jobs import JobBatch

PACKAGE_DIRECTORY = Path(__file__).parents[2]


def get_code_versions() -> dict[str, str]:
    """Return a digest of this package's source files and the versions that affect results."""
    paths = PACKAGE_DIRECTORY.rglob("*.py")
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(PACKAGE_DIRECTORY).as_posix() for path in paths):
        source = (PACKAGE_DIRECTORY / name).read_text(encoding="utf-8")
        digest.update(f"{name}\n{source}".encode())
    return {
        "ermakov source": digest.hexdigest()[:12],
        "Python": ".".join(platform.python_version_tuple()[:2]),  # scripts are sent as bytecode
        # "+cpu" and "+cu130" are builds of one version.
        **{name: version(name).partition("+")[0] for name in ("numpy", "scipy", "torch")},
    }


def serialize_batch(batch: JobBatch) -> bytes:
    """Pickle `batch` with the code of any script by value, so that no worker imports a script."""
    scripts = [module for name, module in list(sys.modules.items()) if _is_script(name, module)]
    for module in scripts:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(batch)
    finally:
        for module in scripts:
            cloudpickle.unregister_pickle_by_value(module)


def _is_script(name: str, module: ModuleType) -> bool:
    """Return whether a module is a Python file outside this package, the libraries and Python."""
    if name.partition(".")[0] in _list_installed_modules() or not isinstance(module, ModuleType):
        return False
    attributes = vars(module)  # getattr would load a lazy module
    return attributes.get("__name__") == name and str(attributes.get("__file__")).endswith(".py")


@cache
def _list_installed_modules() -> frozenset[str]:
    distributions = packages_distributions()
    # The scripts are installed with this package, but a user may have edited them.
    libraries = (name for name in distributions if "ermakov" not in distributions[name])
    return frozenset([*libraries, *sys.stdlib_module_names, "ermakov"])
