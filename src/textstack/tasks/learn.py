"""From a label column to its task. A new kind of target is recognised here."""

from collections import Counter, defaultdict
from typing import Any

import polars as pl

from textstack.base import limits
from textstack.base.errors import TextstackError, listed, unknown
from textstack.base.progress import Reporter
from textstack.schema.values import number
from textstack.tasks.binary import Binary
from textstack.tasks.labels import TYPES, class_key, is_listed, single_labels
from textstack.tasks.multiclass import Multiclass
from textstack.tasks.multilabel import Multilabel
from textstack.tasks.protocol import Task

_POSITIVE = {"1", "+1", "true", "yes", "positive", "pos", "y"}


def learn_task(
    series: pl.Series, *, positive: Any = None, separator: str | None = None, reporter: Reporter | None = None
) -> Task:
    """The classes of a label column. Rows without a label are left out of the count."""
    reporter, name = reporter or Reporter(), series.name
    if series.is_empty():
        raise TextstackError("The table has no rows. Add labelled rows under the header.")
    if separator == "":
        raise TextstackError('--label-separator needs a character, such as "|".')
    several = separator is not None or is_listed(series)
    counts = _class_counts(single_labels(series, separator)[0], name, reporter)
    inner: Any = getattr(series.dtype, "inner", series.dtype)
    if several and isinstance(inner, pl.Enum):
        # The columns of an indicator matrix, which keep their order.
        classes = inner.categories.to_list()
        dtype = "integer" if classes == [str(position) for position in range(len(classes))] else "string"
    else:
        kinds = {"boolean": inner == pl.Boolean, "integer": inner.is_integer(), "float": inner.is_float()}
        dtype = next((kind for kind, holds in kinds.items() if holds), "string")
        dtype = "string" if dtype == "integer" and any(int(c) >= 2**63 for c in counts) else dtype
        classes = sorted(counts, key=TYPES[dtype][0])
    _check_classes(counts, name, several, reporter)
    if positive is not None and (several or len(classes) != 2):
        raise TextstackError(
            f'--positive is for a label with two classes and one to a row. "{name}" has: {listed(classes)}.'
        )
    if several:
        return Multilabel(name, tuple(classes), dtype, separator=separator)
    if len(classes) > 2:
        return Multiclass(name, tuple(classes), dtype)
    return Binary(name, tuple(classes), dtype, _positive(classes, counts, positive, name))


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
