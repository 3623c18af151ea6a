"""Reading `--pair`: `A,B` or `A,B:ordered`, where a column's name may hold commas."""

from typing import NamedTuple

from textstack.base.errors import TextstackError, unknown
from textstack.features.store import Layout
from textstack.schema.frames import find_name, loose

_ORDERED = "ordered"


class NamedPair(NamedTuple):
    first: str
    second: str
    ordered: bool


def named_pairs(asked: tuple[str, ...], layout: Layout) -> list[NamedPair]:
    """`asked` has a text for each pair, or the parts of one pair, as in `pair=("A", "B", "ordered")`."""
    if len(asked) > 1 and asked[2:] in ((), (_ORDERED,)) and _is_column(asked[0], layout):
        return [_named(asked[0], asked[1], len(asked) == 3, layout)]
    pairs: dict[frozenset[str], NamedPair] = {}
    for value in asked:
        pair = _parsed(value, layout)
        if pairs.setdefault(frozenset(pair[:2]), pair) != pair:
            raise TextstackError(f'--pair names "{pair.first}" and "{pair.second}" twice. Name them once.')
    return list(pairs.values())


def _parsed(value: str, layout: Layout) -> NamedPair:
    names = value.removesuffix(f":{_ORDERED}")
    cuts = [(names[:place], names[place + 1 :]) for place, mark in enumerate(names) if mark == ","]
    if not cuts:
        raise TextstackError(f'--pair takes two text columns, as A,B or A,B:{_ORDERED}, not "{value}".')
    # Where no cut gives two columns, one that gives one column makes the error name the other.
    first, second = max(cuts, key=lambda cut: sum(_is_column(name, layout) for name in cut))
    return _named(first, second, names != value, layout)


def _named(first: str, second: str, ordered: bool, layout: Layout) -> NamedPair:
    first, second = _text_column(first, layout), _text_column(second, layout)
    if first == second:
        raise TextstackError(f'--pair takes two different columns, not "{first}" twice.')
    return NamedPair(first, second, ordered)


def _is_column(name: str, layout: Layout) -> bool:
    return loose(name) in map(loose, layout.columns)


def _text_column(name: str, layout: Layout) -> str:
    if not _is_column(name, layout):
        raise unknown("text column", name, layout.texts, "--pair")
    column = find_name("column", name, layout.columns)
    if column not in layout.texts:
        raise TextstackError(
            f'--pair compares texts, and "{column}" was not taken as one. Name it with --text.'
        )
    return column
