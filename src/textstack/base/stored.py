"""Trained objects as JSON plus plain arrays, so that loading one runs no code from the file."""

import dataclasses
from importlib import import_module
from typing import Any

import numpy as np

_PACKAGE = "textstack."


class Stored:
    """Marks a dataclass that may be saved.

    Its fields may hold None, booleans, numbers, strings, bytes, NumPy arrays, other `Stored` objects, and
    lists, tuples and string-keyed dicts of those. Its module and name are part of the model format.
    """


def pack(value: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """Split `value` into a JSON tree and the arrays it names. A shared object or array is kept once."""
    arrays: dict[str, np.ndarray] = {}
    seen: dict[int, Any] = {}

    def visit(item: Any) -> Any:
        if id(item) in seen:
            return seen[id(item)]
        if isinstance(item, np.ndarray | bytes):
            name = str(len(arrays))
            raw = isinstance(item, bytes)
            arrays[name] = np.frombuffer(item, np.uint8) if raw else np.asarray(item, order="C")
            seen[id(item)] = {"$bytes" if raw else "$array": name}
            return seen[id(item)]
        if isinstance(item, Stored) and dataclasses.is_dataclass(item):
            number = len(seen)
            seen[id(item)] = {"$same": number}
            kind = f"{type(item).__module__.removeprefix(_PACKAGE)}:{type(item).__name__}"
            fields = {f.name: visit(getattr(item, f.name)) for f in dataclasses.fields(item) if f.init}
            return {"$type": kind, "$id": number, **fields}
        if isinstance(item, dict):
            return {"$dict": {key: visit(entry) for key, entry in item.items()}}
        if isinstance(item, tuple):
            return {"$tuple": [visit(entry) for entry in item]}
        if isinstance(item, list):
            return [visit(entry) for entry in item]
        if isinstance(item, np.generic):
            return visit(item.item())
        if isinstance(item, float) and not np.isfinite(item):
            return {"$float": str(item)}
        if item is None or isinstance(item, bool | int | float | str):
            return item
        raise TypeError(f"{type(item).__name__} cannot be stored")

    return visit(value), arrays


def unpack(tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The inverse of `pack`. It builds only textstack's own `Stored` classes."""
    built: dict[int, Any] = {}

    def visit(item: Any) -> Any:
        match item:
            case list():
                return [visit(entry) for entry in item]
            case {"$array": name}:
                return arrays[name]
            case {"$bytes": name}:
                return arrays[name].tobytes()
            case {"$same": number}:
                return built[number]
            case {"$dict": entries}:
                return {key: visit(entry) for key, entry in entries.items()}
            case {"$tuple": entries}:
                return tuple(visit(entry) for entry in entries)
            case {"$float": text}:
                return float(text)
            case {"$type": kind, "$id": number, **fields}:
                built[number] = _stored_class(kind)(**{str(key): visit(each) for key, each in fields.items()})
                return built[number]
        return item

    return visit(tree)


def _stored_class(kind: str) -> type:
    module, _, name = kind.partition(":")
    found = getattr(import_module(_PACKAGE + module), name)
    if not (isinstance(found, type) and issubclass(found, Stored)):
        raise TypeError(f"{kind} is not a stored type")
    return found
