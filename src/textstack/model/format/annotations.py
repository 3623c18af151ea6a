"""Whether a value from a file has the type that its field declares."""

import types
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints


@cache
def field_types(owner: type) -> dict[str, Any]:
    return get_type_hints(owner)


def matches(value: Any, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return True
    if origin in (Union, types.UnionType):
        return any(matches(value, option) for option in arguments)
    if origin is Literal:
        return value in arguments
    if origin is None:
        return isinstance(value, (int, float) if annotation is float else annotation)
    if not isinstance(value, origin):
        return False
    if origin is dict:
        return all(matches(entry, arguments[1]) for entry in value.values())
    if origin is tuple and Ellipsis not in arguments:
        return len(value) == len(arguments) and all(map(matches, value, arguments))
    return all(matches(entry, arguments[0]) for entry in value)
