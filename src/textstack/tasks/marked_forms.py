"""The forms of multi-label target that give a yes or a no for each class."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError
from textstack.base.stored import require
from textstack.tasks.labels import (
    as_lists,
    fields,
    is_listed,
    together,
)
from textstack.tasks.marks import read_marks
from textstack.tasks.named_forms import Form, GivenClasses, null_rows


@dataclass(frozen=True)
class MarkedForm(Form):
    """A yes or a no for each class."""

    spellings: tuple[tuple[Any, Any], ...]
    """The no and the yes of each. A no of None is an empty cell."""

    def check_width(self, width: int) -> None:
        require(len(self.spellings) == width, "a yes and a no for each class")
        for no, yes in self.spellings:
            require(isinstance(yes, str | int | float), "a plain value for yes")
            require(no is None or type(no) is type(yes), "a no of the type of its yes")

    def reads(self, label: pl.Series) -> bool:
        return label.dtype == pl.Struct

    def _columns(self, labels: np.ndarray, classes: pl.Series) -> list[pl.Series]:
        return [
            pl.Series(pair).gather(labels[:, place]).alias(str(classes[place]))
            for place, pair in enumerate(self.spellings)
        ]

    def write(self, labels: np.ndarray, classes: pl.Series) -> pl.Series:
        return together(self._columns(labels, classes))

    def json_schema(self, classes: pl.Series) -> dict[str, Any]:
        by_class = zip(classes, self.spellings, strict=True)
        return {"type": "object", "properties": {str(name): {"enum": list(pair)} for name, pair in by_class}}


@dataclass(frozen=True)
class ColumnsForm(MarkedForm):
    """A column for each class."""

    def read(self, label: pl.Series) -> GivenClasses:
        columns = fields(label)
        marks = _checked_marks(columns)
        blank = np.isnan(marks)
        if self.spellings[0][0] is None:
            return _read_marked(columns, marks, blank.all(axis=1), blank.all(axis=1))
        return _read_marked(columns, marks, blank.any(axis=1), blank.any(axis=1) & ~blank.all(axis=1))

    def array(self, labels: np.ndarray, classes: pl.Series) -> np.ndarray:
        return pl.DataFrame(self._columns(labels, classes)).to_numpy()

    def columns(self, classes: tuple[str, ...]) -> tuple[str, ...]:
        return classes


@dataclass(frozen=True)
class ScoresForm(MarkedForm):
    """`{"billing": 1.0, "login": 0.0}`"""

    def read(self, label: pl.Series) -> GivenClasses:
        columns = fields(label)
        marks = _checked_marks(columns)
        if not (marks < 0.5).any():
            # Objects that never say no leave out the classes that do not apply.
            return _read_marked(columns, marks, null_rows(label), np.zeros(len(label), bool))
        blank = np.isnan(marks)
        return _read_marked(columns, marks, blank.any(axis=1), blank.any(axis=1) & ~blank.all(axis=1))


@dataclass(frozen=True)
class FlagsForm(MarkedForm):
    """`[1, 0, 1]`. The classes are the positions."""

    def reads(self, label: pl.Series) -> bool:
        return is_listed(label) and not isinstance(getattr(label.dtype, "inner", None), pl.Enum)

    def read(self, label: pl.Series) -> GivenClasses:
        if other := list_lengths(label) - {len(self.spellings)}:
            raise TextstackError(
                f'The lists in "{label.name}" need a 0 or 1 for each of {len(self.spellings)} classes, but '
                f"one has {min(other)} items. Make them equally long."
            )
        columns = _by_position(label, len(self.spellings))
        return _read_marked(columns, _checked_marks(columns), null_rows(label), np.zeros(len(label), bool))

    def write(self, labels: np.ndarray, classes: pl.Series) -> pl.Series:
        return pl.Series(self.array(labels, classes)).arr.to_list()

    def array(self, labels: np.ndarray, classes: pl.Series) -> np.ndarray:
        return np.array(self.spellings[0])[labels]

    def json_schema(self, classes: pl.Series) -> dict[str, Any]:
        size = {"minItems": len(classes), "maxItems": len(classes)}
        return {"type": "array", "items": {"enum": list(self.spellings[0])}, **size}


def list_lengths(label: pl.Series) -> set[int]:
    return set(as_lists(label).list.len().unique().to_list()) - {0, None}


def _by_position(label: pl.Series, width: int) -> list[pl.Series]:
    lists = as_lists(label)
    return [lists.list.get(place, null_on_oob=True).alias(str(place)) for place in range(width)]


def _checked_marks(columns: list[pl.Series]) -> np.ndarray:
    marks = read_marks(columns)
    if np.isinf(marks).any():
        row, place = np.argwhere(np.isinf(marks))[0].tolist()
        raise TextstackError(
            f'"{columns[place].name}" holds {str(columns[place][row])[:40]!r} in row {row + 1:,}. A label in '
            "several parts needs a yes or a no in each, such as 1 or 0. Correct the cell, or train a model "
            "for each part."
        )
    return marks


def _read_marked(
    columns: list[pl.Series], marks: np.ndarray, empty: np.ndarray, unclear: np.ndarray
) -> GivenClasses:
    names = tuple(column.name for column in columns)
    rows, places = np.nonzero(marks >= 0.5)
    return GivenClasses(pl.Series(names).gather(places), rows, empty, unclear, names)
