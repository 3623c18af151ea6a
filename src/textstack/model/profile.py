"""What the training table's columns were like, so that a model can tell when new rows are not."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.base.stored import Stored, require, require_array
from textstack.features.columns import category_hashes
from textstack.features.store import Features, Layout
from textstack.schema.values import FEW_ROWS

NEARLY_ALWAYS = 0.95
"""In a column that is filled this often, training has too few empty cells to learn what one means."""
_MOSTLY = 0.7
"""In a column that is filled this often, an empty cell may only mean that the value is not known yet."""
_LEAN, _STANDARD_ERRORS = 0.1, 4
"""Empty rows lean to a class if its share among them is this far from its usual one, and beyond chance."""


@dataclass(frozen=True, eq=False)
class Profile(Stored):
    filled: dict[str, float]
    """The share of the rows in which each column had a value."""
    categories: dict[str, np.ndarray]
    """The sorted hashes of each category column's values."""
    rare: dict[str, float]
    """For each of those: the share of the rows whose value no other row had. New rows are as often new."""
    leaning: tuple[str, ...]
    """Mostly filled columns whose empty rows lean to a class. New rows without them would all be given it."""

    def check(self) -> None:
        require(self.categories.keys() == self.rare.keys(), "a share of rare values for each category")
        for hashes in self.categories.values():
            require_array("hashes", hashes, np.uint32, None)

    def check_use(self, layout: Layout) -> None:
        require(self.filled.keys() <= set(layout.columns), "only the layout's columns in the profile")
        require(self.categories.keys() <= set(layout.categories), "only categories among the known values")

    def expects(self, column: str) -> bool:
        return self.filled.get(column, 0) >= NEARLY_ALWAYS or column in self.leaning


def learn_profile(features: Features, truth: np.ndarray) -> Profile:
    layout, categories, rare = features.layout, {}, {}
    for name in layout.categories:
        categories[name], counts = np.unique(features.get(category_hashes, name), return_counts=True)
        rare[name] = float((counts == 1).sum() / len(features))
    empty = {name: is_empty(features.frame.get_column(name)) for name in layout.columns}
    filled = {name: 1 - float(rows.mean()) for name, rows in empty.items()}
    leaning = [
        name for name in filled if _MOSTLY <= filled[name] < NEARLY_ALWAYS and _leans(truth, empty[name])
    ]
    return Profile(filled, categories, rare, tuple(leaning))


def _leans(truth: np.ndarray, rows: np.ndarray) -> bool:
    gaps = np.abs(truth[rows].mean(axis=0) - truth.mean(axis=0))
    chance = _STANDARD_ERRORS * truth.std(axis=0) / np.sqrt(rows.sum())
    return bool((gaps >= np.maximum(_LEAN, chance)).any())


def is_empty(column: pl.Series) -> np.ndarray:
    """Bool `[rows]` for a prepared column."""
    if column.dtype != pl.String:
        return column.is_null().to_numpy() if column.has_nulls() else np.zeros(len(column), bool)
    if len(column) <= FEW_ROWS:
        return np.array([not cell or cell.isspace() for cell in column.to_list()], bool)
    return ~column.alias("").str.contains(r"\S").to_numpy()
