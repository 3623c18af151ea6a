"""The rows being trained on or predicted, with each feature computed at most once."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl

from textstack.base.stored import Stored, require
from textstack.base.workers import Workers

Value = TypeVar("Value")
_LARGE_CHARACTERS = 8_000_000
"""On a table with more text than this, the memory that a feature holds matters more than making it again."""
_MISSING = object()


@dataclass(frozen=True)
class Pair(Stored):
    """Two text columns worth comparing. If `symmetric`, swapping them should not change the label."""

    first: str
    second: str
    symmetric: bool
    uneven: bool = False
    """One text is many times the other's length, so what they do not share is just the longer one again."""

    def check(self) -> None:
        require(self.first != self.second, "two different columns")


@dataclass(frozen=True)
class Layout(Stored):
    """The feature columns of a prepared table, by role."""

    texts: tuple[str, ...] = ()
    """String, with "" for a missing value."""
    categories: tuple[str, ...] = ()
    """String, with "" for a missing value."""
    numbers: tuple[str, ...] = ()
    """Float64, with null for a missing value."""
    dates: tuple[str, ...] = ()
    """Float64 days since 1970, with null for a missing value."""
    pairs: tuple[Pair, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.texts + self.others

    @property
    def others(self) -> tuple[str, ...]:
        """The columns that are not text."""
        return self.categories + self.numbers + self.dates

    def check(self) -> None:
        columns = self.texts + self.others
        require(len(set(columns)) == len(columns), "one role for each column")
        for pair in self.pairs:
            self.require_texts(pair.first, pair.second)

    def require_texts(self, *columns: str) -> None:
        """On loading: raise `Inconsistent` unless these are text columns."""
        for column in columns:
            require(column in self.texts, f'a text column "{column}"')


class Features:
    """A prepared table and a cache of what has been computed from it.

    A feature is a function `compute(features, *arguments)` that sees no label. Training and predicting
    call the same functions. Members share a cached value, so nothing may change it.
    """

    def __init__(
        self,
        frame: pl.DataFrame,
        layout: Layout,
        workers: Workers | None = None,
        training: bool = False,
        weights: np.ndarray | None = None,
    ) -> None:
        self.frame = frame
        self._rows = frame.height
        self.layout = layout
        self.workers = workers or Workers()
        self.training = training
        self.weights = weights
        """Of the training rows, as `tasks/weights.py` describes them."""
        self.scores: dict[str, np.ndarray] = {}
        """For a combiner: each member's scores, float32 `[rows, width]`."""
        self._source: tuple[Features, np.ndarray | None] | None = None
        self._values: dict[tuple[Any, ...], Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def __len__(self) -> int:
        return self._rows

    @cached_property
    def characters(self) -> int:
        """The length of all the texts together."""
        return sum(int(self.column(name).str.len_chars().cast(pl.Int64).sum()) for name in self.layout.texts)

    def repeated(self, rows: np.ndarray | None = None) -> np.ndarray:
        """These rows (None for all), each as often as a whole weight says. For whatever counts rows.

        Other weights repeat nothing: a word is no commoner for being in one heavy row.
        """
        rows = np.arange(len(self)) if rows is None else rows
        if self.weights is None or self.weights.dtype.kind == "f":
            return rows
        return np.repeat(rows, self.weights[rows])

    def column(self, name: str) -> pl.Series:
        """Nameless, because Polars reads a name such as "*" as a pattern."""
        return self.frame.get_column(name).alias("")

    def get(self, compute: Callable[..., Value], *arguments: Hashable) -> Value:
        """A feature with one entry per row, in which a row depends on no other row.

        The value must support `value[row_numbers]`.
        """
        if self._source is None:
            return self._once((compute, arguments), lambda: compute(self, *arguments))
        source, rows = self._source
        whole: Any = source.get(compute, *arguments)
        return whole if rows is None else self._once((compute, arguments), lambda: whole[rows])

    def learn(self, compute: Callable[..., Value], *arguments: Hashable) -> Value:
        """Something learnt from all training rows without their labels, such as a vocabulary."""
        return self._whole_table().get(compute, *arguments)

    def computed(self, compute: Callable[..., Any]) -> list[tuple[Any, ...]]:
        """The arguments for which this feature is in the cache, the earliest first. It computes nothing."""
        return [arguments for function, arguments in list(self._whole_table()._values) if function is compute]

    def take(self, rows: np.ndarray | None, scores: dict[str, np.ndarray] | None = None) -> "Features":
        """These rows (None for all), sharing this cache. `scores` are already in the order of `rows`."""
        frame = self.frame if rows is None else self.frame[rows]
        weights = self.weights if rows is None or self.weights is None else self.weights[rows]
        taken = Features(frame, self.layout, self.workers, self.training, weights)
        taken._source = (self, rows)
        if scores is None:
            scores = {name: found if rows is None else found[rows] for name, found in self.scores.items()}
        taken.scores = scores
        return taken

    def sample(self, rows: np.ndarray) -> "Features":
        """These rows as a training table of their own, with its own cache."""
        weights = None if self.weights is None else self.weights[rows]
        return Features(self.frame[rows], self.layout, self.workers, training=True, weights=weights)

    def forget(self, *arguments: Hashable) -> None:
        """On a large table, free the features made from these arguments, to be made again if needed."""
        if self.characters > _LARGE_CHARACTERS:
            for key in [key for key in list(self._values) if set(key[1]) & set(arguments)]:
                self._values.pop(key, None)

    def _whole_table(self) -> "Features":
        """The table that these rows were taken from."""
        return self if self._source is None else self._source[0]._whole_table()

    def _once(self, key: tuple[Any, ...], make: Callable[[], Value]) -> Value:
        value: Any = self._values.get(key, _MISSING)
        if value is not _MISSING:
            return value
        with self._locks.setdefault(key, threading.Lock()):
            value = self._values.get(key, _MISSING)
            if value is _MISSING:
                value = self._values[key] = make()
            return value

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_values": {}, "_locks": {}}
