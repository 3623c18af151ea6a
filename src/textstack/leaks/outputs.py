"""Columns that textstack itself wrote, in a table made from its predictions or its audit."""

import re
from collections import defaultdict
from itertools import product

import numpy as np
import polars as pl

from textstack.schema.columns import Column
from textstack.tasks.labels import class_key
from textstack.tasks.protocol import Task

_CLASH = re.compile(r"(_input)+$")
"""What `predict --keep` adds to the name of a column that it writes anew."""
_PROBABILITY = re.compile(r"(?P<member>.+:)?p_(?P<name>.+)")
_SURENESS = re.compile(r"confidence|p_label|p_suggested|top_\d+_p")
_CLASS = re.compile(r"suggested|top_\d+")
_NUMBER = re.compile(r"(.+:)?predicted|suggested")
_ROUNDING = 0.02
"""How far from 1 a row's probabilities may add up, once a spreadsheet has rounded them."""


def own_outputs(prepared: pl.DataFrame, columns: list[Column], task: Task) -> list[str]:
    """The columns with both the name and the kind of values that textstack writes."""
    names = {column.name: _CLASH.sub("", column.name) for column in columns}
    found = set() if task.classes else _predicted_numbers(prepared, names)
    families = defaultdict(list)
    for name, plain in names.items():
        probability = _PROBABILITY.fullmatch(plain)
        if (probability or _SURENESS.fullmatch(plain)) and _are_probabilities(prepared.get_column(name)):
            if not probability or _SURENESS.fullmatch(plain) or _are_classes([probability["name"]], task):
                found.add(name)
            if probability:
                families[probability["member"]].append(name)
        elif _CLASS.fullmatch(plain):
            has_probability = {f"p_{plain}", f"{plain}_p"} & set(names.values())
            if has_probability or _are_classes(prepared.get_column(name).alias("").unique().to_list(), task):
                found.add(name)
        elif plain == "likely_wrong":
            found.add(name)
    # The classes may have been renamed or merged since.
    found.update(name for family in families.values() if _add_up_to_one(prepared, family) for name in family)
    if found:
        found.update(name for name, plain in names.items() if plain in ("row", "fold"))
    return [name for name in names if name in found]


def _predicted_numbers(prepared: pl.DataFrame, names: dict[str, str]) -> set[str]:
    """Predictions of a number, and the two ends of their interval. `names` gives each column's plain name."""
    numbers = {name: plain for name, plain in names.items() if prepared.get_column(name).dtype == pl.Float64}
    found = {name for name, plain in numbers.items() if _NUMBER.fullmatch(plain)}
    lows, highs = ([name for name, plain in numbers.items() if plain == end] for end in ("low", "high"))
    for low, high in product(lows, highs):
        if (prepared.get_column(low) <= prepared.get_column(high)).all():
            found |= {low, high}
    return found


def _are_probabilities(column: pl.Series) -> bool:
    return column.dtype == pl.Float64 and bool(column.alias("").is_between(0, 1).all())


def _are_classes(values: list, task: Task) -> bool:
    return {class_key(str(value)) for value in values if value not in (None, "")} <= set(
        map(class_key, task.classes)
    )


def _add_up_to_one(prepared: pl.DataFrame, names: list[str]) -> bool:
    totals = np.sum([prepared.get_column(name).to_numpy() for name in names], axis=0)
    totals = totals[~np.isnan(totals)]
    return len(names) > 1 and len(totals) > 0 and bool((np.abs(totals - 1) <= _ROUNDING).all())
