"""Isolation of a problem from later changes to the user's callables.

A callable is copied together with the variables that it reads. State that cannot be copied, such as
an attribute of a module or a class, is covered by a `Fingerprint`, which detects a change.
"""

import dis
import io
import pickle
import sys
from collections.abc import Buffer, Callable, Iterator
from contextlib import suppress
from functools import cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NoReturn, Self, override

import numpy as np
lazy import cloudpickle

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError

type UserFunction = Callable[..., Any]

MAX_COPIED_BYTES = 2**27  # size limit per variable; a larger one, such as a memory map, is shared
# The globals that any function needs for built-in names and imports.
_MODULE_ATTRIBUTES = ("__builtins__", "__name__", "__package__", "__spec__")
# Installed packages whose objects are copied. Copying a widget or a figure would have side effects.
_DATA_PACKAGES = frozenset(["ermakov", "numpy", "pandas", "scipy", "torch"])
_DYNAMIC_LOOKUPS = frozenset(["eval", "exec", "globals"])  # these may read any global


class ImmutableValue:
    """Base class of objects whose results never change, so that a copy may share them."""

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self


class ReadOnlyDict[Value](dict[str, Value]):
    """A dictionary of a problem's arguments, which rejects modification."""

    def _reject_change(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a problem cannot be changed; construct a new one with the new arguments")

    __setitem__ = __delitem__ = __ior__ = _reject_change
    clear = pop = popitem = setdefault = update = _reject_change

    def __reduce__(self) -> tuple[type, tuple[dict[str, Value]]]:
        return type(self), (dict(self),)


def copy_read_only(array: Array) -> Array:
    """Return a copy of `array` that cannot be written to."""
    duplicate = np.array(array)
    duplicate.flags.writeable = False
    return duplicate


class CapturedFunction(ImmutableValue):
    """A callable that keeps the closure variables, globals and attributes that it has now.

    Parameters
    ----------
    function : callable
        A function, a bound method, a `functools.partial` or any other callable object.
    copier : Copier, optional
        Makes the copy. Functions with the same copier share the copies of their variables.

    Raises
    ------
    InputError
        When it is called after a number that it reads from a class or a module has changed.
    """

    def __init__(self, function: UserFunction, copier: Copier | None = None) -> None:
        copier = copier or Copier()
        self._original = function
        self._copy = copier.copy_value(function)
        self._watched_attributes = copier.watched_attributes

    def __call__(self, *arguments: Any) -> Any:
        """Call the copy with `arguments`, after checking the attributes that it shares."""
        for (owner, name), expected in self._watched_attributes.items():
            value = getattr(owner, name, np.nan)
            if value is not expected and not np.array_equal(value, expected):
                raise InputError(
                    f"{owner.__name__}.{name} has changed since the problem was constructed; "
                    "restore its value or construct a new problem"
                )
        return self._copy(*arguments)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any]]:
        """Store the copy by value, since `pickle` would store only the original's name."""

        class FunctionPickler(cloudpickle.Pickler):
            def reducer_override(self, value: object) -> object:
                if isinstance(value, type) and not _is_library(value.__module__):
                    return NotImplemented  # by name: by value it would overwrite the user's class
                return super().reducer_override(value)

        buffer = io.BytesIO()
        try:
            FunctionPickler(buffer).dump(self._copy)
        except Exception:  # it reads a lock or an open file, so it is pickled by name
            return CapturedFunction, (self._original,)
        return _unpickle_function, (buffer.getvalue(),)


def _unpickle_function(content: bytes) -> CapturedFunction:
    return CapturedFunction(pickle.loads(content))


def capture_function(function: UserFunction, copier: Copier | None = None) -> UserFunction:
    """Return `function` as a `CapturedFunction` that uses `copier`, unless it is immutable."""
    return function if isinstance(function, ImmutableValue) else CapturedFunction(function, copier)


class _LimitedBuffer(io.BytesIO):
    """A buffer that aborts the pickling of a value above `MAX_COPIED_BYTES`."""

    @override
    def write(self, data: Buffer) -> int:
        if self.tell() + memoryview(data).nbytes > MAX_COPIED_BYTES:
            raise pickle.PicklingError(f"the value is larger than {MAX_COPIED_BYTES} bytes")
        return super().write(data)


class Copier:
    """A deep copy that, unlike `copy.deepcopy`, also copies functions at any depth.

    Attributes
    ----------
    watched_attributes : dict
        The numbers and arrays that copied functions read from the user's classes and modules,
        which stay shared, keyed by the owner and the attribute's name.
    """

    def __init__(self) -> None:
        self.watched_attributes: dict[tuple[type | ModuleType, str], Any] = {}
        self._copies: dict[int, Any] = {}
        self._originals: list[object] = []  # kept alive, so that their ids are not reused

    def copy_value[Value](self, value: Value) -> Value:
        """Return a copy of `value`, or `value` itself if it is immutable or cannot be copied."""
        if isinstance(value, int | float | complex | str | np.ufunc) or _is_shared(value):
            return value
        if id(value) not in self._copies:
            self._originals.append(value)
            if isinstance(value, FunctionType):
                self._copy_function(value)
            else:
                self._copies[id(value)] = value  # until the copy exists, in case of a cycle
                self._copies[id(value)] = self._copy_object(value)
        return self._copies[id(value)]

    def _copy_object(self, value: object) -> object:
        """Pickle `value` in memory, with functions and shared objects passed by reference."""
        references: list[object] = []

        def store_reference(part: object) -> int | None:
            is_copied_once = isinstance(part, FunctionType | np.ndarray) and part is not value
            if not (is_copied_once or _is_shared(part)):
                return None
            references.append(self.copy_value(part))
            return len(references) - 1

        buffer = _LimitedBuffer()
        pickler = pickle.Pickler(buffer, pickle.HIGHEST_PROTOCOL)
        pickler.persistent_id = store_reference  # type: ignore[method-assign]
        try:
            pickler.dump(value)
            buffer.seek(0)
            unpickler = pickle.Unpickler(buffer)
            unpickler.persistent_load = references.__getitem__  # type: ignore[method-assign]
            return unpickler.load()
        except Exception:  # a lock or an open file cannot be copied; the fingerprint covers it
            return value

    def _copy_function(self, function: FunctionType) -> None:
        """Copy `function` with its globals, closure and defaults, and record it in `_copies`."""
        source = function.__globals__
        namespace = {name: source[name] for name in _MODULE_ATTRIBUTES if name in source}
        cells = tuple(CellType() for _ in function.__closure__ or ())
        duplicate = FunctionType(function.__code__, namespace, function.__name__, closure=cells)
        self._copies[id(function)] = duplicate  # before its variables, which may refer to it

        names = set(_list_names(function.__code__))
        if names & _DYNAMIC_LOOKUPS:
            namespace.update(source)
        variables = [source[name] for name in names & source.keys()]
        for name in names & source.keys():
            namespace[name] = self.copy_value(source[name])
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # a variable that is not assigned yet has an empty cell
                variables.append(original.cell_contents)
                cell.cell_contents = self.copy_value(original.cell_contents)
        duplicate.__defaults__ = tuple(map(self.copy_value, function.__defaults__ or ()))
        duplicate.__kwdefaults__ = self._copy_entries(function.__kwdefaults__ or {})
        duplicate.__dict__ = self._copy_entries(function.__dict__)
        for owner in variables:
            if isinstance(owner, type | ModuleType) and not _is_library(_get_module_name(owner)):
                self._watch_attributes(owner, names, function.__code__)

    def _copy_entries(self, entries: dict[str, object]) -> dict[str, object]:
        return {name: self.copy_value(value) for name, value in entries.items()}

    def _watch_attributes(self, owner: type | ModuleType, names: set[str], code: CodeType) -> None:
        """Record the attributes that `code` reads, except a counter that it assigns itself."""
        instructions = dis.get_instructions(code)
        assigned = {op.argval for op in instructions if op.opname == "STORE_ATTR"}
        for name in (names - assigned) & vars(owner).keys():
            value = vars(owner)[name]
            if isinstance(value, int | float | complex | np.number | np.ndarray):
                self.watched_attributes[owner, name] = self.copy_value(value)


def _get_module_name(owner: type | ModuleType) -> str:
    return owner.__name__ if isinstance(owner, ModuleType) else owner.__module__


@cache
def _is_library(module_name: str) -> bool:
    """Return whether a module belongs to Python, to an installed package or to `ermakov`."""
    package = module_name.partition(".")[0]
    if package in ("__main__", "__mp_main__"):
        return False
    filename = str(getattr(sys.modules.get(package), "__file__", ""))
    return "-packages" in filename or package == "ermakov" or package in sys.stdlib_module_names


def _is_shared(value: object) -> bool:
    """Return whether `value` is shared by reference instead of being copied."""
    if isinstance(value, FunctionType):
        return _is_library(str(value.__globals__.get("__name__")))
    if isinstance(value, type | ModuleType | ImmutableValue) or type(value) is object:
        return True
    package = type(value).__module__.partition(".")[0]
    is_data = package in _DATA_PACKAGES or package in sys.stdlib_module_names
    return not is_data and _is_library(package)


def _list_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names that `code` and its nested functions use."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_names(constant)
