"""The cells of a label column: when two spellings are one class, and the classes in a cell."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError
from textstack.schema.values import as_text, category, each

NO_LABEL, UNKNOWN_CLASS = -2, -1
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
TYPES: dict[str, tuple[Any, Any]] = {
    "string": (str, pl.String),
    "integer": (int, pl.Int64),
    "float": (float, pl.Float64),
    "boolean": ("true".__eq__, pl.Boolean),
}


@dataclass(frozen=True)
class Encoded:
    """A label column as arrays."""

    labels: np.ndarray
    """For every row. -1, or for multi-label no 1, where the label is missing or is not a known class."""
    labelled: np.ndarray
    """Bool `[rows]`: the row has a label, known or not."""
    unseen: dict[str, int]
    """How often each class that the task does not know occurs."""

    def scored_rows(self, label: str) -> np.ndarray:
        """`labelled`, or a refusal if no row is."""
        if not self.labelled.any():
            raise TextstackError(f'No row has a label in "{label}", so there is nothing to score against.')
        return self.labelled

    def evaluation(self, metric: str, scores: dict[str, float], classes: dict[str, Any]) -> dict[str, Any]:
        """What `evaluate` gives, with None for an undefined score."""
        defined = {name: value if np.isfinite(value) else None for name, value in scores.items()}
        return {
            "rows": int(self.labelled.sum()),
            "unlabelled": int((~self.labelled).sum()),
            "metric": metric,
            "score": defined[metric],
            "scores": defined,
            "classes": classes,
            "unseen": self.unseen,
        }


def class_key(spelling: str) -> str:
    """What two spellings of one class have in common."""
    if not spelling.isascii():
        spelling = unicodedata.normalize("NFC", spelling.translate(_FULL_WIDTH))
    return category(spelling).casefold()


def is_listed(series: pl.Series) -> bool:
    return series.dtype in (pl.List, pl.Array)


def as_lists(series: pl.Series) -> pl.Series:
    return series.alias("").arr.to_list() if series.dtype == pl.Array else series.alias("")


def single_labels(series: pl.Series, separator: str | None) -> tuple[pl.Series, np.ndarray]:
    """Every single label as a string, and the row that it is in."""
    rows = np.arange(len(series))
    if is_listed(series):
        lists = as_lists(series)
    elif separator is not None:
        lists = as_text(series).str.split(separator)
    else:
        return as_text(series), rows
    lengths = lists.list.len().fill_null(0).to_numpy()
    return as_text(lists.filter(lengths > 0).explode()), np.repeat(rows, lengths)


def class_positions(cells: pl.Series, classes: tuple[str, ...]) -> tuple[np.ndarray, dict[str, int]]:
    """Each cell's position in `classes`, `NO_LABEL` or `UNKNOWN_CLASS`; and the count of each unknown class.

    Case, outer spaces and type do not matter: 1, 1.0 and "1" are one class.
    """
    known = {class_key(name): position for position, name in enumerate(classes)}

    def position(cell: str) -> int:
        key = class_key(cell)
        return known.get(key, UNKNOWN_CLASS) if key else NO_LABEL

    positions = each(cells, position, pl.Int32).to_numpy()
    unknown = cells.filter(positions == UNKNOWN_CLASS).to_list()
    return positions, dict(Counter(cell.strip() for cell in unknown))


def together(columns: Sequence[pl.Series]) -> pl.Series:
    """Several label columns as one: a Struct named after its fields, which is how `spread` knows it."""
    return pl.DataFrame(columns).to_struct(", ".join(column.name for column in columns))


def is_together(label: pl.Series) -> bool:
    return label.dtype == pl.Struct and label.name == ", ".join(label.struct.fields)


def spread(label: pl.Series) -> list[pl.Series]:
    """The columns that a label has in a table."""
    return fields(label) if is_together(label) else [label]


def fields(label: pl.Series) -> list[pl.Series]:
    return label.struct.unnest().get_columns()


def blanked(label: pl.Series, rows: np.ndarray) -> pl.Series:
    """With null in these rows. `Series.scatter` cannot do that in every nested type."""
    places = pl.Series(np.arange(len(label))).scatter(rows, None)
    return label.alias("").gather(places).alias(label.name)
