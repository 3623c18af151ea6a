"""How a table spells a multi-label target. Each form reads such a label, and writes predictions like it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.base.stored import Stored, require
from textstack.schema.values import as_text, each, number
from textstack.tasks.classification import Classification
from textstack.tasks.labels import (
    Encoded,
    class_key,
    class_positions,
    fields,
    is_listed,
    is_together,
    single_labels,
    together,
)
from textstack.tasks.marks import read_marks, spellings
from textstack.tasks.written_lists import parsed

Empty = Literal["none", "unlabelled"]
_USUAL_SEPARATOR = "|"
_FEW_AGREE = 0.02
"""Above 0, to allow for a class that was entered twice by mistake."""


@dataclass(frozen=True)
class Reading:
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

    def read(self, label: pl.Series) -> Reading:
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
class Lists(Form):
    """`["billing", "login"]`"""

    def reads(self, label: pl.Series) -> bool:
        return is_listed(label)

    def read(self, label: pl.Series) -> Reading:
        inner = getattr(label.dtype, "inner", None)
        declared = tuple(inner.categories) if isinstance(inner, pl.Enum) else ()
        return Reading(*single_labels(label, None), _nulls(label), np.zeros(len(label), bool), declared)

    def write(self, labels: np.ndarray, classes: pl.Series) -> pl.Series:
        return pl.Series(_names(labels, classes), dtype=pl.List(classes.dtype))

    def json_schema(self, classes: pl.Series) -> dict[str, Any]:
        return {"type": "array", "items": {"enum": classes.to_list()}}


@dataclass(frozen=True)
class Matrix(Lists):
    """A matrix of 0 and 1 in Python, which `as_labels` gives as lists of an Enum."""

    def array(self, labels: np.ndarray, classes: pl.Series) -> np.ndarray:
        return labels.astype(np.int64)


@dataclass(frozen=True)
class Joined(Form):
    """`billing|login`"""

    separator: str

    def reads(self, label: pl.Series) -> bool:
        return not label.dtype.is_nested()

    def read(self, label: pl.Series) -> Reading:
        return _read_joined([label], self.separator)

    def write(self, labels: np.ndarray, classes: pl.Series) -> pl.Series:
        return pl.Series(
            [self.separator.join(map(str, row)) for row in _names(labels, classes)], dtype=pl.String
        )

    def json_schema(self, classes: pl.Series) -> dict[str, Any]:
        return {"type": "string", "description": f'The labels, joined by "{self.separator}".'}


@dataclass(frozen=True)
class Repeated(Form):
    """A row's classes one after another, each in the next column. The last joins any that are left over."""

    names: tuple[str, ...]
    separator: str

    def check(self) -> None:
        require(len(set(self.names)) == len(self.names) > 1, "two or more different columns")

    def reads(self, label: pl.Series) -> bool:
        return not is_listed(label)

    def read(self, label: pl.Series) -> Reading:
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


@dataclass(frozen=True)
class Marked(Form):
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
class Columns(Marked):
    """A column for each class."""

    def read(self, label: pl.Series) -> Reading:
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
class Scores(Marked):
    """`{"billing": 1.0, "login": 0.0}`"""

    def read(self, label: pl.Series) -> Reading:
        columns = fields(label)
        marks = _checked_marks(columns)
        if not (marks < 0.5).any():
            # Objects that never say no leave out the classes that do not apply.
            return _read_marked(columns, marks, _nulls(label), np.zeros(len(label), bool))
        blank = np.isnan(marks)
        return _read_marked(columns, marks, blank.any(axis=1), blank.any(axis=1) & ~blank.all(axis=1))


@dataclass(frozen=True)
class Flags(Marked):
    """`[1, 0, 1]`. The classes are the positions."""

    def reads(self, label: pl.Series) -> bool:
        return is_listed(label) and not isinstance(getattr(label.dtype, "inner", None), pl.Enum)

    def read(self, label: pl.Series) -> Reading:
        if other := _lengths(label) - {len(self.spellings)}:
            raise TextstackError(
                f'The lists in "{label.name}" need a 0 or 1 for each of {len(self.spellings)} classes, but '
                f"one has {min(other)} items. Make them equally long."
            )
        columns = _by_position(label, len(self.spellings))
        return _read_marked(columns, _checked_marks(columns), _nulls(label), np.zeros(len(label), bool))

    def write(self, labels: np.ndarray, classes: pl.Series) -> pl.Series:
        return pl.Series(self.array(labels, classes)).arr.to_list()

    def array(self, labels: np.ndarray, classes: pl.Series) -> np.ndarray:
        return np.array(self.spellings[0])[labels]

    def json_schema(self, classes: pl.Series) -> dict[str, Any]:
        size = {"minItems": len(classes), "maxItems": len(classes)}
        return {"type": "array", "items": {"enum": list(self.spellings[0])}, **size}


def holds_several(label: pl.Series) -> bool:
    """Whether a parsed label is multi-label by its type."""
    return is_listed(label) or (label.dtype == pl.Struct and len(label.struct.fields) > 1)


def form_of(label: pl.Series, separator: str | None = None) -> Form:
    """The form that a parsed label has."""
    separator = separator or _USUAL_SEPARATOR
    if is_listed(label):
        return _form_of_lists(label)
    if label.dtype != pl.Struct:
        return Joined(separator)
    columns = fields(label)
    marks = read_marks(columns)
    if is_together(label) and np.isinf(marks).any() and are_repeats(columns):
        return Repeated(tuple(label.struct.fields), separator)
    if is_together(label):
        return Columns(spellings(columns, marks))
    if np.isinf(marks).any():
        name = columns[int(np.isinf(marks).any(axis=0).argmax())].name
        raise TextstackError(
            f'The label "{label.name}" has parts ({listed(label.struct.fields, 8)}), which are not a score '
            f"from 0 to 1 for each class. Name one part, as in --label {label.name}.{name}"
        )
    return Scores(_with_a_no(spellings(columns, marks)))


def are_repeats(columns: list[pl.Series]) -> bool:
    """Whether columns hold classes from one list, each at most once in a row.

    Two annotators would often agree, and a class and its subclass would have no value in common.
    """
    first, *others = (each(as_text(column), class_key, pl.String).to_numpy() for column in columns)
    later = np.concatenate(others)
    filled = later != ""
    if not filled.any():
        return True
    shared = set(first) & set(later[filled])
    agreeing = (later == np.tile(first, len(others)))[filled].mean()
    quantities = filled.all() and all(number(cell) is not None for cell in shared)
    return bool(shared) and agreeing < _FEW_AGREE and not quantities


def _form_of_lists(label: pl.Series) -> Form:
    if isinstance(getattr(label.dtype, "inner", None), pl.Enum):
        return Matrix()
    items, rows = single_labels(label, None)
    values = [{"true": 1, "false": 0}.get(item, number(item)) for item in items.drop_nulls().unique()]
    if not values or not all(value is not None and 0 <= value <= 1 for value in values):
        return Lists()
    lengths = _lengths(label)
    # Lists of the classes 0 and 1 have neither twice, and differ in length.
    if max(lengths) == 1 or lengths == {1, 2}:
        return Lists()
    commonest = int(np.bincount(np.unique(rows, return_counts=True)[1]).argmax())
    columns = [_as_lists(label).explode()]
    return Flags(_with_a_no(spellings(columns, read_marks(columns))) * commonest)


def _with_a_no(pairs: tuple[tuple[Any, Any], ...]) -> tuple[tuple[Any, Any], ...]:
    return tuple((type(yes)(0) if no is None else no, yes) for no, yes in pairs)


def _as_lists(label: pl.Series) -> pl.Series:
    return label.alias("").arr.to_list() if label.dtype == pl.Array else label.alias("")


def _lengths(label: pl.Series) -> set[int]:
    return set(_as_lists(label).list.len().unique().to_list()) - {0, None}


def _by_position(label: pl.Series, width: int) -> list[pl.Series]:
    lists = _as_lists(label)
    return [lists.list.get(place, null_on_oob=True).alias(str(place)) for place in range(width)]


def _nulls(label: pl.Series) -> np.ndarray:
    return label.alias("").is_null().to_numpy()


def _names(labels: np.ndarray, classes: pl.Series) -> list[list[Any]]:
    names = classes.to_list()
    rows: list[list[Any]] = [[] for _ in range(len(labels))]
    for row, position in np.argwhere(labels).tolist():
        rows[row].append(names[position])
    return rows


def _read_joined(columns: list[pl.Series], separator: str) -> Reading:
    parts = [single_labels(column, separator) for column in columns]
    cells, rows = pl.concat([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
    filled = each(cells, lambda cell: bool(class_key(cell)), pl.Boolean).to_numpy()
    empty = np.bincount(rows[filled], minlength=len(columns[0])) == 0
    return Reading(cells, rows, empty, empty)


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
) -> Reading:
    names = tuple(column.name for column in columns)
    rows, places = np.nonzero(marks >= 0.5)
    return Reading(pl.Series(names).gather(places), rows, empty, unclear, names)


@dataclass(frozen=True)
class SpeltLabels(Classification):
    """The part of the multi-label task that reads labels, and writes them back in the form they came in."""

    form: Form = Lists()
    empty: Empty = "unlabelled"
    """What an empty cell means."""

    def check(self) -> None:
        super().check()
        self.form.check_width(self.width)

    def encode(self, column: pl.Series) -> Encoded:
        """The column may be in another form than training had."""
        column = parsed(column)
        reading = (self.form if self.form.reads(column) else form_of(column)).read(column)
        numbered = tuple(map(str, range(self.width)))
        by_position = reading.declared == numbered and not set(numbered) & set(self.classes)
        positions, unseen = class_positions(reading.cells, numbered if by_position else self.classes)
        labels = np.zeros((len(column), self.width), np.uint8)
        labels[reading.rows[positions >= 0], positions[positions >= 0]] = 1
        labelled = ~reading.empty | (self.empty == "none")
        labels[~labelled] = 0
        return Encoded(labels, labelled, unseen)

    def decode(self, labels: np.ndarray) -> pl.Series:
        return self.form.write(labels, self.typed_classes).alias(self.label)

    def decode_array(self, labels: np.ndarray) -> np.ndarray:
        return self.form.array(labels, self.typed_classes)

    def json_schema(self) -> dict[str, Any]:
        return self.form.json_schema(self.typed_classes)
