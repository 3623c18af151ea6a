"""The rows on which columns are judged, with their labels and values as arrays."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from textstack.leaks.evidence import quoted
from textstack.schema.columns import Column
from textstack.schema.values import is_missing
from textstack.tasks.protocol import Task

_USUAL_ROWS, _MOST_ROWS = 3_000, 20_000
_ROWS_A_CLASS = 100
"""The sample grows until it should hold this many rows of the rarest class. More are surer, and slower."""
_FEWEST_ROWS = 10
"""A class with fewer rows in the sample, or with fewer outside it, is not judged against the rest."""
_STOCK_TEXT = 0.02
_STOCK_ROWS = 10
"""A text in more than this share, and this number, of the rows is a phrase that different cases share."""
_COMMON_VALUES = 30
"""Placeholders are looked for among this many of a column's commonest values."""
_NOTHING = frozenset({"0", "false", "no", "nil", "n.a.", "unknown", "not applicable", "(blank)", "[]", "无"})
_NAMED_CLASSES = 5
_HUGE = 1e100
"""Larger numbers would overflow in sums of squares."""


class Suspect:
    """One column, in the rows of the sample."""

    def __init__(self, column: Column, values: pl.Series) -> None:
        self.name, self.role, self.values = column.name, column.role, values
        self.ordered = column.role in ("number", "date")
        self.keys = values.to_numpy().clip(-_HUGE, _HUGE) if self.ordered else values.hash().to_numpy()
        """Numbers and dates, with NaN for a missing one, or the hashes of strings."""
        _, self.codes, self.sizes = np.unique(self.keys, return_inverse=True, return_counts=True)

    def cells(self, codes: np.ndarray) -> list:
        """The values that these codes stand for."""
        rows = np.empty(len(self.sizes), np.int64)
        rows[self.codes] = np.arange(len(self.codes))
        return self.values.gather(rows[codes]).to_list()

    @cached_property
    def _common(self) -> dict[int, str]:
        codes = np.argsort(-self.sizes, kind="stable")[:_COMMON_VALUES]
        return dict(zip(codes.tolist(), self.cells(codes), strict=True))

    def _having(self, codes: list[int]) -> np.ndarray:
        wanted = np.zeros(len(self.sizes), bool)
        wanted[codes] = True
        return wanted[self.codes]

    @cached_property
    def empty(self) -> np.ndarray:
        """The rows with no value, or with the likes of N/A."""
        if self.ordered:
            return np.isnan(self.keys)
        return self._having([code for code, cell in self._common.items() if is_missing(cell)])

    @cached_property
    def filled(self) -> np.ndarray:
        """The rows that are not empty, and have no placeholder such as 0 or false."""
        if self.ordered:
            return ~self.empty & (self.keys != 0)
        nothing = [code for code, cell in self._common.items() if cell.strip().lower() in _NOTHING]
        return ~self.empty & ~self._having(nothing)


class Partition:
    """A division of the rows into classes. A class without a name is "the rest"."""

    def __init__(self, codes: np.ndarray, names: list[str]) -> None:
        self.codes, self.names = codes, names
        self.sizes = np.bincount(codes, minlength=len(names))

    def rows_of(self, chosen: np.ndarray) -> str:
        """Words for the rows of the classes where `chosen` is true."""
        inside, outside = ([self.names[code] for code in np.flatnonzero(side)] for side in (chosen, ~chosen))
        if all(outside) and (len(outside) < len(inside) or not all(inside)):
            return f"the rows not labelled {quoted(outside, _NAMED_CLASSES)}"
        return f"the rows labelled {quoted(inside, _NAMED_CLASSES)}"


class Sample:
    """Rows in random order, with the copies of a row counted once."""

    def __init__(self, prepared: pl.DataFrame, columns: list[Column], task: Task, labels: np.ndarray) -> None:
        self.task = task
        rows = _some_rows(task, labels)
        places = pl.Series(rows, dtype=pl.UInt32)
        values = [prepared.get_column(column.name).alias("").gather(places) for column in columns]
        first = _first_copies(columns, values, task.codes(labels[rows]))
        if not first.all():
            rows, values = rows[first], [each.filter(first) for each in values]
        self.labels = labels[rows]
        self.columns = list(map(Suspect, columns, values))
        self.classes = task.codes(self.labels).astype(np.int64)
        """Equal where the whole labels are."""
        counts = task.class_counts(self.labels)
        judged = np.flatnonzero(np.minimum(counts, len(rows) - counts) >= _FEWEST_ROWS)
        positions = judged[np.argsort(-counts[judged], kind="stable")].tolist()
        self.names = [task.classes[position] for position in positions]
        """The classes that are judged against the rest, from the largest."""
        members = [task.has_class(self.labels, position) for position in positions]
        self.members = np.array(members, bool).reshape(len(judged), len(rows))
        """Bool `[names, rows]`."""

    def __len__(self) -> int:
        return len(self.labels)

    def partitions(self) -> Iterator[Partition]:
        """The classes. Where a row may have several: each against the rest, and then their sets."""
        if self.task.one_class_a_row:
            yield Partition(self.classes, list(self.task.classes))
            return
        for name, member in zip(self.names, self.members, strict=True):
            yield Partition(member.astype(np.int64), ["", name])
        examples = self.labels[np.unique(self.classes, return_index=True)[1]]
        yield Partition(self.classes, [str(label) for label in self.task.decode(examples).to_list()])

    def strata(self, place: int) -> np.ndarray:
        """The classes within which honest columns are independent, when judging the one at this place."""
        return self.classes if self.task.one_class_a_row else self.members[place].astype(np.int64)

    def balanced(self, size: int) -> np.ndarray:
        """At most about `size` rows, with as many of each class as it has, up to an equal share."""
        strata = self.task.strata(self.labels)
        order, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
        places = np.arange(len(order)) - (sizes.cumsum() - sizes)[strata[order]]
        return np.sort(order[np.argsort(places, kind="stable")[:size]])


def constant_errors(classes: np.ndarray) -> int:
    """Of always guessing the commonest class."""
    return len(classes) - int(np.bincount(classes).max(initial=0))


def _some_rows(task: Task, labels: np.ndarray) -> np.ndarray:
    counts = task.class_counts(labels)
    rarest = counts[counts >= _FEWEST_ROWS].min(initial=len(labels))
    size = np.clip(_ROWS_A_CLASS * len(labels) // rarest, _USUAL_ROWS, _MOST_ROWS)
    return np.random.default_rng(0).choice(len(labels), min(size, len(labels)), replace=False)


def _first_copies(columns: list[Column], values: list[pl.Series], classes: np.ndarray) -> np.ndarray:
    """Copies of a row share its label and its values, which says nothing about new rows."""
    texts = [each for column, each in zip(columns, values, strict=True) if column.role == "text"]
    if not texts:
        return np.ones(len(classes), bool)
    keys = _row_hashes(texts)
    _, codes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if len(sizes) == len(classes):
        return np.ones(len(classes), bool)
    stock = sizes[codes] > max(_STOCK_ROWS, _STOCK_TEXT * len(classes))
    if stock.any():
        keys = np.where(stock, _row_hashes(values), keys)
    return pl.Series(keys + classes.astype(np.uint64)).is_first_distinct().to_numpy()


def _row_hashes(values: list[pl.Series]) -> np.ndarray:
    return pl.DataFrame({str(place): each for place, each in enumerate(values)}).hash_rows().to_numpy()
