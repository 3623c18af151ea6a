"""What a form of multi-label target provides, and the forms that give the names of a row's classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from textstack.base.stored import Stored, require
from textstack.schema.values import each
from textstack.tasks.labels import (
    class_key,
    fields,
    is_listed,
    single_labels,
    together,
)


@dataclass(frozen=True)
class GivenClasses:
    """The classes that a label gives its rows."""

    cells: pl.Series
    """The name of each class of each row."""
    rows: np.ndarray
    """The row that each is in."""
    empty: np.ndarray
    """Bool `[rows]`: the label, or a part of it, is empty."""
    unclear: np.ndarray
    """Bool `[rows]`: those of the empty that could as well mean "no class" as "not labelled"."""
    declared: tuple[str, ...] = ()
    """Every class in its order, if the form has a place for each."""


@dataclass(frozen=True)
class Form(Stored):
    def reads(self, label: pl.Series) -> bool:
        raise NotImplementedError

    def read(self, label: pl.Series) -> GivenClasses:
        raise NotImplementedError

    def write(self, labels: np.ndarray, classes: pl.Series) -> pl.Series:
        raise NotImplementedError

    def array(self, labels: np.ndarray, classes: pl.Series) -> np.ndarray:
        """`write`, as `predict` returns it in Python."""
        return np.fromiter(self.write(labels, classes).to_list(), object, len(labels))

    def json_schema(self, classes: pl.Series) -> dict[str, Any]:
        raise NotImplementedError

    def columns(self, classes: tuple[str, ...]) -> tuple[str, ...]:
        """Their names, if the label has several."""
        return ()

    def check_width(self, width: int) -> None:
        """Raise if the form cannot write this many classes."""


@dataclass(frozen=True)
class ListsForm(Form):
    """`["billing", "login"]`"""

    def reads(self, label: pl.Series) -> bool:
        return is_listed(label)

    def read(self, label: pl.Series) -> GivenClasses:
        inner = getattr(label.dtype, "inner", None)
        declared = tuple(inner.categories) if isinstance(inner, pl.Enum) else ()
        return GivenClasses(
            *single_labels(label, None), null_rows(label), np.zeros(len(label), bool), declared
        )

    def write(self, labels: np.ndarray, classes: pl.Series) -> pl.Series:
        return pl.Series(_names(labels, classes), dtype=pl.List(classes.dtype))

    def json_schema(self, classes: pl.Series) -> dict[str, Any]:
        return {"type": "array", "items": {"enum": classes.to_list()}}


@dataclass(frozen=True)
class MatrixForm(ListsForm):
    """A matrix of 0 and 1 in Python, which `as_labels` gives as lists of an Enum."""

    def array(self, labels: np.ndarray, classes: pl.Series) -> np.ndarray:
        return labels.astype(np.int64)


@dataclass(frozen=True)
class JoinedForm(Form):
    """`billing|login`"""

    separator: str

    def reads(self, label: pl.Series) -> bool:
        return not label.dtype.is_nested()

    def read(self, label: pl.Series) -> GivenClasses:
        return _read_joined([label], self.separator)

    def write(self, labels: np.ndarray, classes: pl.Series) -> pl.Series:
        return pl.Series(
            [self.separator.join(map(str, row)) for row in _names(labels, classes)], dtype=pl.String
        )

    def json_schema(self, classes: pl.Series) -> dict[str, Any]:
        return {"type": "string", "description": f'The labels, joined by "{self.separator}".'}


@dataclass(frozen=True)
class RepeatedForm(Form):
    """A row's classes one after another, each in the next column. The last joins any that are left over."""

    names: tuple[str, ...]
    separator: str

    def check(self) -> None:
        require(len(set(self.names)) == len(self.names) > 1, "two or more different columns")

    def reads(self, label: pl.Series) -> bool:
        return not is_listed(label)

    def read(self, label: pl.Series) -> GivenClasses:
        return _read_joined(fields(label) if label.dtype == pl.Struct else [label], self.separator)

    def write(self, labels: np.ndarray, classes: pl.Series) -> pl.Series:
        rows, columns = _names(labels, classes), []
        for place, name in enumerate(self.names):
            end = None if name == self.names[-1] else place + 1
            cells = [self.separator.join(map(str, row[place:end])) or None for row in rows]
            columns.append(pl.Series(name, cells, pl.String))
        return together(columns)

    def array(self, labels: np.ndarray, classes: pl.Series) -> np.ndarray:
        return self.write(labels, classes).struct.unnest().to_numpy()

    def json_schema(self, classes: pl.Series) -> dict[str, Any]:
        return {"type": "object", "properties": {name: {"type": ["string", "null"]} for name in self.names}}

    def columns(self, classes: tuple[str, ...]) -> tuple[str, ...]:
        return self.names


def null_rows(label: pl.Series) -> np.ndarray:
    return label.alias("").is_null().to_numpy()


def _names(labels: np.ndarray, classes: pl.Series) -> list[list[Any]]:
    names = classes.to_list()
    rows: list[list[Any]] = [[] for _ in range(len(labels))]
    for row, position in np.argwhere(labels).tolist():
        rows[row].append(names[position])
    return rows


def _read_joined(columns: list[pl.Series], separator: str) -> GivenClasses:
    parts = [single_labels(column, separator) for column in columns]
    cells, rows = pl.concat([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
    filled = each(cells, lambda cell: bool(class_key(cell)), pl.Boolean).to_numpy()
    empty = np.bincount(rows[filled], minlength=len(columns[0])) == 0
    return GivenClasses(cells, rows, empty, empty)
