"""A hash of everything in Python that a kernel's machine code is made from.

Numba compiles into a kernel the functions that it calls and the constants that it reads, whichever module
they come from. They are hashed as they are in memory, since their files may have changed after the import.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator
from enum import Enum
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from textstack import __version__

# The vector operations and the compiler's options act on a kernel without its code naming them.
_OWN_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
_COMMON = hashlib.sha256(repr([_OWN_SOURCES, __version__, sys.version, np.__version__]).encode()).hexdigest()
_COVERED_BY_VERSIONS = {"numpy", *sys.stdlib_module_names}


def fingerprint(function: Callable[..., Any], *settings: Any) -> str:
    """It changes with the function's code, with all that the code reaches, and with `settings`."""
    walk = _GlobalsWalk()
    description = _COMMON, walk.function(function), walk.value(settings, set())
    return hashlib.sha256(repr(description).encode()).hexdigest()


class _GlobalsWalk:
    """Describes functions and values as nested plain data, whose `repr` is the same in every process."""

    def __init__(self) -> None:
        self._seen: set[Any] = set()

    def function(self, function: Any) -> Any:
        if function in self._seen:
            return _name(function)
        self._seen.add(function)
        code = function.__code__
        names = set(_names_in(code))
        cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
        parts = self.value((code, function.__defaults__, function.__kwdefaults__, cells), names)
        return _name(function), parts, self._named(function.__globals__, names)

    def value(self, value: Any, names: set[str]) -> Any:
        """`names` are those that the code uses, and so all that it can take from a module."""
        if isinstance(value, CodeType):
            instructions = value.co_code, value.co_exceptiontable
            return instructions, value.co_names, value.co_varnames, self.value(value.co_consts, names)
        if isinstance(value, tuple):
            return _describe_class(type(value)), [self.value(item, names) for item in value]
        if isinstance(value, ModuleType):
            return self._module(value, names)
        if isinstance(value, type):
            return _describe_class(value)
        if isinstance(value, Enum):
            return _describe_class(type(value)), value.name
        if hasattr(value, "py_func"):
            return self.function(value.py_func)
        if callable(value):
            return _name(value)
        return pickle.dumps(value)

    def _module(self, module: ModuleType, names: set[str]) -> Any:
        visit = module, frozenset(names)
        if visit in self._seen or module.__name__.partition(".")[0] in _COVERED_BY_VERSIONS:
            return module.__name__
        self._seen.add(visit)
        return module.__name__, self._named(vars(module), names)

    def _named(self, namespace: dict[str, Any], names: set[str]) -> dict[str, Any]:
        return {name: self.value(namespace[name], names) for name in sorted(names) if name in namespace}


def _names_in(code: CodeType) -> Iterator[str]:
    """Its globals and attributes, with those of its inner functions and comprehensions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _describe_class(cls: type) -> Any:
    """With the fields of a named tuple or the members of an enumeration."""
    return _name(cls), [getattr(cls, part, None) for part in ("_fields", "_field_defaults", "_member_map_")]


def _name(value: Any) -> tuple[str | None, ...]:
    return tuple(getattr(value, part, None) for part in ("__module__", "__name__"))
