"""The label column: its classes, and the way between the user's spelling and arrays."""

import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, listed, unknown
from textstack.base.progress import Reporter
from textstack.base.stored import Stored
from textstack.table import limits
from textstack.table.values import as_text, category, each, number

Kind = Literal["binary", "multiclass", "multilabel"]
_POSITIVE = {"1", "+1", "true", "yes", "positive", "pos", "y"}
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_TYPES: dict[str, tuple[Any, Any]] = {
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
    """How often each class that the target does not know occurs."""


@dataclass(frozen=True)
class Target(Stored):
    """What is predicted.

    Encoded labels are int32 `[rows]` of positions in `classes`, or, for multi-label, uint8
    `[rows, classes]` of 0 and 1.
    """

    name: str
    kind: Kind
    classes: tuple[str, ...]
    """Sorted as `numpy.unique` sorts the user's values."""
    positive: int = 1
    """For a binary target, the position in `classes` of the class that F1 and thresholds are about."""
    separator: str | None = None
    dtype: str = "string"
    """The type of the user's values: string, integer, float or boolean."""

    @property
    def width(self) -> int:
        """The number of scores per row. A binary target has one: the log-odds of `classes[1]`."""
        return 1 if self.kind == "binary" else len(self.classes)

    def indicators(self, labels: np.ndarray) -> np.ndarray:
        """Encoded labels as uint8 `[rows, width]`: 1 where that score should be high."""
        if self.kind == "multiclass":
            return (labels[:, None] == np.arange(self.width)).view(np.uint8)
        return labels.reshape(len(labels), self.width).astype(np.uint8, copy=False)

    def values(self) -> np.ndarray:
        """The classes in the user's type."""
        return self._typed().to_numpy()

    def _typed(self) -> pl.Series:
        convert, dtype = _TYPES[self.dtype]
        return pl.Series(self.name, [convert(name) for name in self.classes], dtype)

    def encode(self, series: pl.Series) -> Encoded:
        """Labels as arrays. Case, outer spaces and type do not matter: 1, 1.0 and "1" are one class."""
        positions = {class_key(name): position for position, name in enumerate(self.classes)}
        missing, unknown_class = -2, -1

        def position(cell: str) -> int:
            key = class_key(cell)
            return positions.get(key, unknown_class) if key else missing

        if _is_listed(series) and self.kind != "multilabel":
            raise TextstackError(
                f'The label "{self.name}" holds lists, but the model has one class to a row.'
            )
        cells, rows = _items(series, self.separator)
        codes = each(cells, position, pl.Int32).to_numpy()
        unseen = dict(Counter(cell.strip() for cell in cells.filter(codes == unknown_class).to_list()))
        if self.kind != "multilabel":
            return Encoded(np.maximum(codes, -1), codes != missing, unseen)
        labels = np.zeros((len(series), len(self.classes)), np.uint8)
        labels[rows[codes >= 0], codes[codes >= 0]] = 1
        if _is_listed(series):
            return Encoded(labels, series.alias("").is_not_null().to_numpy(), unseen)
        return Encoded(labels, np.bincount(rows[codes != missing], minlength=len(series)) > 0, unseen)

    def decode(self, labels: np.ndarray, joined: bool = True) -> pl.Series:
        """Encoded labels in the user's spelling and type. Multi-label is joined if it can be, else lists."""
        classes = self._typed().alias("")
        if self.kind != "multilabel":
            known = pl.Series(labels) if labels.min(initial=0) >= 0 else pl.Series(labels).replace(-1, None)
            return classes.gather(known).alias(self.name)
        names = classes.to_list()
        rows: list[list[Any]] = [[] for _ in range(len(labels))]
        for row, position in np.argwhere(labels).tolist():
            rows[row].append(names[position])
        if joined and self.separator is not None:
            return pl.Series(self.name, [self.separator.join(map(str, row)) for row in rows], pl.String)
        return pl.Series(self.name, rows, pl.List(classes.dtype))


def class_key(spelling: str) -> str:
    """What two spellings of one class have in common."""
    if not spelling.isascii():
        spelling = unicodedata.normalize("NFC", spelling.translate(_FULL_WIDTH))
    return category(spelling).casefold()


def learn_target(
    series: pl.Series, *, positive: Any = None, separator: str | None = None, reporter: Reporter | None = None
) -> Target:
    """The classes of a label column. Rows without a label are left out of the count."""
    reporter, name = reporter or Reporter(), series.name
    if series.is_empty():
        raise TextstackError("The table has no rows. Add labelled rows under the header.")
    if separator == "":
        raise TextstackError('--label-separator needs a character, such as "|".')
    several = separator is not None or _is_listed(series)
    counts = _class_counts(_items(series, separator)[0], name, reporter)
    inner: Any = getattr(series.dtype, "inner", series.dtype)
    if several and isinstance(inner, pl.Enum):
        # The columns of an indicator matrix, which keep their order.
        classes = inner.categories.to_list()
        dtype = "integer" if classes == [str(position) for position in range(len(classes))] else "string"
    else:
        kinds = {"boolean": inner == pl.Boolean, "integer": inner.is_integer(), "float": inner.is_float()}
        dtype = next((kind for kind, holds in kinds.items() if holds), "string")
        dtype = "string" if dtype == "integer" and any(int(c) >= 2**63 for c in counts) else dtype
        classes = sorted(counts, key=_TYPES[dtype][0])
    _check_classes(counts, name, several, reporter)
    if positive is not None and (several or len(classes) != 2):
        raise TextstackError(
            f'--positive is for a label with two classes and one to a row. "{name}" has: {listed(classes)}.'
        )
    if several:
        return Target(name, "multilabel", tuple(classes), separator=separator, dtype=dtype)
    if len(classes) > 2:
        return Target(name, "multiclass", tuple(classes), dtype=dtype)
    return Target(name, "binary", tuple(classes), _positive(classes, counts, positive, name), dtype=dtype)


def _is_listed(series: pl.Series) -> bool:
    return series.dtype in (pl.List, pl.Array)


def _items(series: pl.Series, separator: str | None) -> tuple[pl.Series, np.ndarray]:
    """Every single label as a string, and the row that it is in."""
    rows = np.arange(len(series))
    if _is_listed(series):
        lists = series.alias("").arr.to_list() if series.dtype == pl.Array else series.alias("")
    elif separator is not None:
        lists = as_text(series).str.split(separator)
    else:
        return as_text(series), rows
    lengths = lists.list.len().fill_null(0).to_numpy()
    return as_text(lists.filter(lengths > 0).explode()), np.repeat(rows, lengths)


def _class_counts(cells: pl.Series, name: str, reporter: Reporter) -> dict[str, int]:
    """The rows of each class, under its commonest spelling."""
    tally = cells.drop_nulls().value_counts(name="rows")
    if tally.height > 10 * limits.CLASSES:
        limits.check_classes(tally.height, name)
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for spelling, rows in sorted(tally.rows()):
        spellings[class_key(spelling)][spelling] = rows
    spellings.pop("", None)
    groups = {group.most_common(1)[0][0].strip(): group for group in spellings.values()}
    merged = [" = ".join(f'"{form}"' for form in group) for group in groups.values() if len(group) > 1]
    if merged:
        reporter.warn(f"Labels that differ only in case or outer spaces are one class: {listed(merged, 8)}.")
    return {spelling: group.total() for spelling, group in groups.items()}


def _check_classes(counts: dict[str, int], name: str, several: bool, reporter: Reporter) -> None:
    classes, rows = len(counts), sum(counts.values())
    if not classes:
        raise TextstackError(
            f'No row has a label in "{name}". Fill it in, or name another column with --label.'
        )
    if classes == 1:
        raise TextstackError(
            f'The label "{name}" has only one class, "{next(iter(counts))}". A classifier needs two: '
            "add rows of another class, or name another column with --label."
        )
    mark = None if several else _joining_mark(counts)
    joined = f' If a cell holds several labels, give --label-separator "{mark}".' if mark else ""
    if classes > 15:
        numbers = [number(spelling) for spelling in counts]
        if None not in numbers and any(value and value % 1 for value in numbers):
            quantity = f'The label "{name}" looks like a continuous number, with {classes:,} values.'
            advice = "textstack predicts classes: group the values into ranges, or name another --label."
            if classes > 0.2 * rows or classes > limits.CLASSES:
                raise TextstackError(f"{quantity} {advice}")
            reporter.warn(f"{quantity} Each is taken as a class. {advice}")
        if classes > 0.8 * rows and not several:
            raise TextstackError(
                f'The label "{name}" has {classes:,} classes in {rows:,} rows, so nearly every row has its '
                f"own. Check that --label names the right column.{joined}"
            )
    try:
        limits.check_classes(classes, name)
    except TextstackError as error:
        raise TextstackError(f"{error}{joined}") from None
    if mark:
        example = next(spelling for spelling in counts if mark in spelling)
        reporter.warn(f'Labels such as "{example}" look joined, and each is taken as one class.{joined}')


def _joining_mark(counts: dict[str, int]) -> str | None:
    """The character that seems to join labels: the parts around it also occur alone or in other places."""
    for mark in "|,;+/":
        split = [[part.strip(" []'\"") for part in spelling.split(mark)] for spelling in counts]
        firsts = {parts[0] for parts in split}
        joined = [parts for parts in split if len(parts) > 1]
        if joined and 2 * sum(any(part in firsts for part in parts[1:]) for parts in joined) >= len(joined):
            return mark
    return None


def _positive(classes: list[str], counts: dict[str, int], asked: Any, name: str) -> int:
    keys = [class_key(spelling) for spelling in classes]
    if asked is not None:
        if class_key(str(asked)) not in keys:
            raise unknown("class", str(asked), classes, f'the label "{name}"')
        return keys.index(class_key(str(asked)))
    spelt = [key in _POSITIVE for key in keys]
    return spelt.index(True) if sum(spelt) == 1 else int(counts[classes[1]] <= counts[classes[0]])
