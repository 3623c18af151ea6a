"""How a table spells a multi-label target."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from textstack.tasks.classification import Classification
from textstack.tasks.labels import NO_LABEL, Encoded, class_positions, is_listed, single_labels


@dataclass(frozen=True)
class SpeltLabels(Classification):
    """The part of the multi-label task that reads labels, and writes them back in the form they came in."""

    separator: str | None = None
    """What joined the classes in a cell of the training table. None if they came as lists."""

    def encode(self, column: pl.Series) -> Encoded:
        cells, rows = single_labels(column, self.separator)
        positions, unseen = class_positions(cells, self.classes)
        labels = np.zeros((len(column), self.width), np.uint8)
        labels[rows[positions >= 0], positions[positions >= 0]] = 1
        if is_listed(column):
            return Encoded(labels, column.alias("").is_not_null().to_numpy(), unseen)
        return Encoded(labels, np.bincount(rows[positions != NO_LABEL], minlength=len(column)) > 0, unseen)

    def decode(self, labels: np.ndarray) -> pl.Series:
        names = self.typed_classes.to_list()
        rows: list[list[Any]] = [[] for _ in range(len(labels))]
        for row, position in np.argwhere(labels).tolist():
            rows[row].append(names[position])
        if self.separator is not None:
            return pl.Series(self.label, [self.separator.join(map(str, row)) for row in rows], pl.String)
        return pl.Series(self.label, rows, pl.List(self.typed_classes.dtype))

    def decode_array(self, labels: np.ndarray) -> np.ndarray:
        return np.fromiter(self.decode(labels).to_list(), object, len(labels))

    def json_schema(self) -> dict[str, Any]:
        if self.separator is None:
            return {"type": "array", "items": {"enum": self.values().tolist()}}
        return {"type": "string", "description": f'The labels, joined by "{self.separator}".'}
