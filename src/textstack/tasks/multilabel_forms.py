"""Which form a multi-label target has, and the part of the task that reads and writes it."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.schema.values import as_text, each, number
from textstack.tasks.classification import Classification
from textstack.tasks.labels import (
    Encoded,
    as_lists,
    class_key,
    class_positions,
    fields,
    is_listed,
    is_together,
    single_labels,
)
from textstack.tasks.marked_forms import ColumnsForm, FlagsForm, ScoresForm, list_lengths
from textstack.tasks.marks import read_marks, spellings
from textstack.tasks.named_forms import Form, JoinedForm, ListsForm, MatrixForm, RepeatedForm
from textstack.tasks.written_lists import parsed

Empty = Literal["none", "unlabelled"]
_USUAL_SEPARATOR = "|"
_FEW_AGREE = 0.02
"""Above 0, to allow for a class that was entered twice by mistake."""


@dataclass(frozen=True)
class SpeltLabels(Classification):
    """The part of the multi-label task that reads labels, and writes them back in the form they came in."""

    form: Form = field(default_factory=ListsForm)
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


def holds_several(label: pl.Series) -> bool:
    """Whether a parsed label is multi-label by its type."""
    return is_listed(label) or (label.dtype == pl.Struct and len(label.struct.fields) > 1)


def form_of(label: pl.Series, separator: str | None = None) -> Form:
    """The form that a parsed label has."""
    separator = separator or _USUAL_SEPARATOR
    if is_listed(label):
        return _form_of_lists(label)
    if label.dtype != pl.Struct:
        return JoinedForm(separator)
    columns = fields(label)
    marks = read_marks(columns)
    if is_together(label) and np.isinf(marks).any() and are_repeats(columns):
        return RepeatedForm(tuple(label.struct.fields), separator)
    if is_together(label):
        return ColumnsForm(spellings(columns, marks))
    if np.isinf(marks).any():
        name = columns[int(np.isinf(marks).any(axis=0).argmax())].name
        raise TextstackError(
            f'The label "{label.name}" has parts ({listed(label.struct.fields, 8)}), which are not a score '
            f"from 0 to 1 for each class. Name one part, as in --label {label.name}.{name}"
        )
    return ScoresForm(_with_a_no(spellings(columns, marks)))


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
        return MatrixForm()
    items, rows = single_labels(label, None)
    values = [{"true": 1, "false": 0}.get(item, number(item)) for item in items.drop_nulls().unique()]
    if not values or not all(value is not None and 0 <= value <= 1 for value in values):
        return ListsForm()
    lengths = list_lengths(label)
    # Lists of the classes 0 and 1 have neither twice, and differ in length.
    if max(lengths) == 1 or lengths == {1, 2}:
        return ListsForm()
    commonest = int(np.bincount(np.unique(rows, return_counts=True)[1]).argmax())
    columns = [as_lists(label).explode()]
    return FlagsForm(_with_a_no(spellings(columns, read_marks(columns))) * commonest)


def _with_a_no(pairs: tuple[tuple[Any, Any], ...]) -> tuple[tuple[Any, Any], ...]:
    return tuple((type(yes)(0) if no is None else no, yes) for no, yes in pairs)
