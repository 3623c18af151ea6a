"""Cells that say yes or no to one class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from textstack.schema.values import as_text, each, is_missing, number
from textstack.tasks.labels import class_key

_YES = ("true", "yes", "y", "t", "x", "✓", "✔", "checked", "selected")
_NO = ("false", "no", "n", "f", "unchecked", "not selected")
_WORDS = dict.fromkeys(_YES, 1.0) | dict.fromkeys(_NO, 0.0)


def read_marks(columns: Sequence[pl.Series]) -> np.ndarray:
    """`[rows, columns]` from 0 for no to 1 for yes. An empty cell is NaN, and any other is infinite."""
    marks = np.column_stack([_marks(column) for column in columns])
    # Beside 1 alone, -1 is a no. Beside 0 too, it is a third answer.
    marks[marks == -1] = np.inf if (marks == 0).any() else 0
    return marks


def _marks(column: pl.Series) -> np.ndarray:
    # Survey tools write a ticked box as the name of its column.
    words = {class_key(column.name): 1.0} if number(column.name) is None else {}
    words |= _WORDS

    def mark(cell: str) -> float:
        if is_missing(cell):
            return np.nan
        value = words.get(class_key(cell), number(cell))
        return value if value is not None and (0 <= value <= 1 or value == -1) else np.inf

    return each(as_text(column), mark, pl.Float64).to_numpy()


def spellings(columns: Sequence[pl.Series], marks: np.ndarray) -> tuple[tuple[Any, Any], ...]:
    """Each column's no and yes, in its own type. Where no cell of any column says no, that is None."""
    own = [
        [_commonest(column, marks[:, place] == mark) for mark in (0, 1)]
        for place, column in enumerate(columns)
    ]
    found = []
    for column, pair in zip(columns, own, strict=True):
        kind = next((type(value) for value in pair if value is not None), None)
        kind = kind or (float if column.dtype.is_numeric() else str)
        # A column that lacks one of the two borrows it from another of its type.
        no, yes = (
            next((other[mark] for other in (pair, *own) if isinstance(other[mark], kind)), mark)
            for mark in (0, 1)
        )
        found.append((kind(no) if (marks < 0.5).any() else None, kind(yes)))
    return tuple(found)


def _commonest(column: pl.Series, rows: np.ndarray) -> Any:
    if not rows.any():
        return None
    value = column.alias("").filter(rows).mode().sort()[0]
    return value if isinstance(value, str | int | float) else str(value)
