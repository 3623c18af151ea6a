"""The order of an ordinal label's grades."""

import re

import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.schema.values import number
from textstack.tasks.labels import class_key

_SCALES = [
    "none, very low, low, medium, moderate, normal, high, very high, urgent, critical",
    "trivial, minor, moderate, major, severe, critical, blocker",
    "very negative, negative, neutral, positive, very positive",
    "strongly disagree, disagree, neutral, neither agree nor disagree, agree, strongly agree",
    "very dissatisfied, dissatisfied, neutral, satisfied, very satisfied",
    "terrible, very bad, very poor, bad, poor, fair, average, ok, good, very good, great, excellent",
    "never, rarely, sometimes, often, always",
    "a1, a2, b1, b2, c1, c2",
]
"""Words whose order everyone knows. A label may use any part of one scale."""


def in_order(grades: list[str], dtype: pl.DataType, label: str) -> list[str]:
    """From the lowest: by an Enum's order, by their numbers (as in "2" or "2 stars"), or on a usual scale."""
    keys = [class_key(grade) for grade in grades]
    places: list[list[float | None]] = [
        [number(grade) for grade in grades],
        [number(start[0]) if (start := re.match(r"-?\d+(\.\d+)?", key)) else None for key in keys],
    ]
    scales = [scale.split(", ") for scale in _SCALES]
    places += [[scale.index(key) if key in scale else None for key in keys] for scale in scales]
    if isinstance(dtype, pl.Enum):
        places.insert(0, [[class_key(each) for each in dtype.categories].index(key) for key in keys])
    for found in places:
        known = {place: grade for place, grade in zip(found, grades, strict=True) if place is not None}
        if len(known) == len(grades):
            return [known[place] for place in sorted(known)]
    raise TextstackError(
        f'The order of the grades in "{label}" is not known: {listed(grades, 8)}. Start each with its '
        'number, as in "1 poor", or give --task multiclass.'
    )
