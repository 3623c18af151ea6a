"""Trained objects as a JSON tree and the arrays that it names."""

import dataclasses
from typing import Any

import numpy as np

from textstack.base.stored import Inconsistent, Stored, require
from textstack.model.format.annotations import field_types, matches
from textstack.model.format.types import TYPES, Fields, UnknownType, tag_of

_MOST_USES = 20_000_000
"""A shared object's parts count at each use, since nested sharing could double the work without end."""


def pack(value: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """An array is named by its path, such as `/scorers/chars-nb/levels`. What is shared is kept once."""
    arrays: dict[str, np.ndarray] = {}
    seen: dict[int, Any] = {}

    def visit(item: Any, path: str) -> Any:
        if id(item) in seen:
            return seen[id(item)]
        if isinstance(item, np.ndarray | bytes):
            # A member's name may itself hold a slash.
            while path in arrays:
                path += "+"
            raw = isinstance(item, bytes)
            arrays[path] = np.frombuffer(item, np.uint8) if raw else np.asarray(item, order="C")
            seen[id(item)] = {"$bytes" if raw else "$array": path}
            return seen[id(item)]
        if isinstance(item, Stored) and dataclasses.is_dataclass(item):
            number, tag = len(seen), tag_of(type(item))
            seen[id(item)] = {"$same": number}
            names = [field.name for field in dataclasses.fields(item) if field.init]
            fields = {name: visit(getattr(item, name), f"{path}/{name}") for name in names}
            return {"$type": tag, "$version": TYPES[tag].version, "$id": number, **fields}
        if isinstance(item, dict):
            return {"$dict": {key: visit(entry, f"{path}/{key}") for key, entry in item.items()}}
        if isinstance(item, tuple | list):
            entries = [visit(entry, f"{path}/{place}") for place, entry in enumerate(item)]
            return {"$tuple": entries} if isinstance(item, tuple) else entries
        if isinstance(item, np.generic):
            return visit(item.item(), path)
        if isinstance(item, float) and not np.isfinite(item):
            return {"$float": str(item)}
        if item is None or isinstance(item, bool | int | float | str):
            return item
        raise TypeError(f"{type(item).__name__} cannot be stored")

    return visit(value, ""), arrays


def unpack(tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The inverse of `pack`. It builds only the classes in `TYPES`."""
    built: dict[int, Any] = {}
    sizes: dict[int, int] = {}
    uses = 0

    def visit(item: Any) -> Any:
        nonlocal uses
        match item:
            case list():
                return [visit(entry) for entry in item]
            case {"$array": name}:
                return arrays[name]
            case {"$bytes": name}:
                return arrays[name].tobytes()
            case {"$same": number}:
                uses += sizes[number]
                require(uses <= _MOST_USES, f"at most {_MOST_USES:,} uses of objects")
                return built[number]
            case {"$dict": entries}:
                return {key: visit(entry) for key, entry in entries.items()}
            case {"$tuple": entries}:
                return tuple(visit(entry) for entry in entries)
            case {"$float": text}:
                return float(text)
            case {"$type": tag, "$version": version, "$id": number, **fields}:
                before, uses = uses, uses + 1
                built[number] = _build(tag, version, {str(key): visit(each) for key, each in fields.items()})
                sizes[number] = uses - before
                return built[number]
        return item

    return visit(tree)


def _build(tag: str, version: int, fields: Fields) -> Any:
    if tag not in TYPES:
        raise UnknownType(f'the type "{tag}"')
    stored = TYPES[tag]
    require(version >= 1, "a version from 1")
    if version > stored.version:
        raise UnknownType(f'version {version} of the type "{tag}"')
    for upgrade in stored.upgrades[version - 1 :]:
        fields = upgrade(fields)
    owner = stored.load_class()
    try:
        for name, value in fields.items():
            declared = field_types(owner)
            require(name in declared and matches(value, declared[name]), f'another kind of value in "{name}"')
        built = owner(**fields)
        built.check()
    except Inconsistent as error:
        raise Inconsistent(f'in a "{tag}", {error}') from None
    return built
