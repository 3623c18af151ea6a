"""From a label column to its task. A new kind of target is recognised here."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from textstack.base import limits
from textstack.base.errors import TextstackError, listed, unknown
from textstack.base.progress import Reporter
from textstack.schema.identifiers import name_says
from textstack.schema.roles import infer_schema
from textstack.schema.values import as_text, is_missing, number
from textstack.tasks.binary import Binary
from textstack.tasks.grades import in_order
from textstack.tasks.kinds import EVERY_KIND
from textstack.tasks.label_columns import with_empty
from textstack.tasks.labels import TYPES, class_key
from textstack.tasks.multiclass import Multiclass
from textstack.tasks.multilabel import Multilabel
from textstack.tasks.multilabel_forms import form_of, holds_several
from textstack.tasks.ordinal import Ordinal
from textstack.tasks.protocol import Task
from textstack.tasks.regression import Regression
from textstack.tasks.written_lists import parsed

_POSITIVE = {"1", "+1", "true", "yes", "positive", "pos", "y"}


_MOST_NUMBERED_CLASSES = 20
"""A label of more distinct numbers is a regression, unless they are codes."""
_MOSTLY_NUMBERS = 0.9
"""Such a label may have some other cells, which are then refused by name."""
_CLASS_WORDS = {"class", "category", "cat", "intent", "topic", "type", "tag", "cluster", "genre", "group"}
_AMOUNT_WORDS = {"rating", "stars", "points", "grade", "mark", "marks", "percent", "days", "hours", "minutes"}
"""The last words of names, beside those that `name_says` knows."""
_FEW_CLASSES = 15
"""Up to this many, one row for each class is a small table rather than the wrong column."""
_NEARLY_EACH = 0.8
_KIND_OF_METRIC = {"qwk": Ordinal.kind, **dict.fromkeys(Regression.metrics, Regression.kind)}
_TASKS = {task.kind: task for task in EVERY_KIND}


def learn_task(
    series: pl.Series,
    *,
    kind: str | None = None,
    metric: str | None = None,
    positive: Any = None,
    separator: str | None = None,
    empty: str | None = None,
    reporter: Reporter | None = None,
    classes_only: bool = False,
    are_codes: Callable[[], bool] = lambda: False,
) -> Task:
    """`kind` and `metric` are the user's. With `classes_only`, numbers alone never make it a regression.

    `are_codes` is asked about whole numbers that could be amounts or the codes of classes.
    """
    reporter = reporter or Reporter()
    if series.is_empty():
        raise TextstackError("The table has no rows. Add labelled rows under the header.")
    if separator == "":
        raise TextstackError('--label-separator needs a character, such as "|".')
    series = parsed(series)
    several = separator is not None or holds_several(series)
    origin = f"--task {kind}" if kind else f"--metric {metric}"
    kind = kind or _KIND_OF_METRIC.get(str(metric))
    if (
        kind
        and metric
        and metric not in (*_TASKS[kind].metrics, *(["f1"] if kind != Regression.kind else []))
    ):
        raise TextstackError(
            f"{origin} cannot be scored by {metric}. Choose from: {listed(_TASKS[kind].metrics)}."
        )
    if several and kind not in (None, Multilabel.kind):
        raise TextstackError(f'{origin} needs one label to a row, and "{series.name}" holds several.')
    if not (kind or metric or several or positive or classes_only):
        kind = _kind_of_numbers(series, are_codes, reporter)
    if kind == Regression.kind and positive is None:
        return with_empty(_regression(series, metric), empty)
    if not (several or kind == Multilabel.kind):
        return with_empty(_one_class_a_row(series, kind, positive, reporter), empty)
    task = _multilabel(series, separator, empty, reporter)
    if positive is not None:
        raise _no_positive(series.name, task.classes)
    return with_empty(task, empty)


def _kind_of_numbers(series: pl.Series, are_codes: Callable[[], bool], reporter: Reporter) -> str | None:
    """For a label of many different numbers, whether they are amounts or classes. The choice is reported."""
    cells = as_text(series).drop_nulls().unique(maintain_order=True)
    sample = [cell.strip() for cell in cells.head(1000) if not is_missing(cell)]
    values = [value for value in map(number, sample) if value is not None]
    if series.dtype == pl.Boolean or len(values) < _MOSTLY_NUMBERS * len(sample):
        return None
    fractions = any(value % 1 for value in values)
    # Fractions of which few repeat are measurements, however few the rows.
    few = max(_FEW_CLASSES, 0.2 * len(series)) if fractions else _MOST_NUMBERED_CLASSES
    if len(set(values)) <= min(few, _MOST_NUMBERED_CLASSES):
        return None
    if not fractions and (reason := _why_codes(series.name, sample, are_codes)):
        reporter.note(
            f'The numbers in "{series.name}" are taken as classes, because {reason}. For amounts give --task '
            "regression, and for grades --task ordinal."
        )
        return Multiclass.kind
    reporter.note(
        f'"{series.name}" has many different numbers, so this is a regression. For grades give --task '
        "ordinal, and for classes --task multiclass."
    )
    return Regression.kind


def _why_codes(name: str, cells: list[str], are_codes: Callable[[], bool]) -> str | None:
    last_word = set(re.findall(r"[a-z]+", name.lower())[-1:])
    if name_says(name) == "quantity" or last_word & _AMOUNT_WORDS:
        return None
    if name_says(name) in ("id", "row id", "code") or last_word & _CLASS_WORDS:
        return "of its name"
    if any(len(cell) > 1 and cell.startswith("0") and cell.isdecimal() for cell in cells):
        return "some have leading zeros"
    return "texts of one number are alike, and those of neighbouring numbers are not" if are_codes() else None


def _regression(series: pl.Series, metric: str | None) -> Regression:
    decimal = _decimal_mark(series)
    encoded = Regression(series.name, (), decimal=decimal).encode(series)
    values = encoded.labels[encoded.labelled]
    if not len(values) or values.min() == values.max():
        raise TextstackError(
            f'A regression needs two different numbers in "{series.name}". Fill it in, or name another '
            "column with --label."
        )
    return Regression.of(series.name, values, decimal, metric)


def _decimal_mark(series: pl.Series) -> str:
    """Settled as for any column of numbers, or refused."""
    if all(number(cell) is None for cell in as_text(series).drop_nulls()):
        # Encoding refuses it, and quotes a cell.
        return "."
    return infer_schema(series.to_frame(), number=[series.name]).columns[0].decimal or "."


def _multilabel(series: pl.Series, separator: str | None, empty: str | None, reporter: Reporter) -> Task:
    name = series.name
    if separator is None and not holds_several(series):
        separator = _joining_mark(_class_counts(as_text(series), name, Reporter()))
    form = form_of(series, separator)
    reading = form.read(series)
    counts = _class_counts(reading.cells, name, reporter)
    if reading.declared and counts:
        limits.check_classes(len(reading.declared), name)
        classes = list(reading.declared)
        numbered = classes == [str(position) for position in range(len(classes))]
        dtype = "integer" if numbered else "string"
    else:
        _check_classes(counts, name, several=True, ordered=False, reporter=reporter)
        classes, dtype = _sorted_classes(counts, getattr(series.dtype, "inner", series.dtype))
    if empty is None and reading.unclear.any():
        raise TextstackError(
            f'{reading.unclear.sum():,} of {len(series):,} rows have an empty cell in "{name}", such as row '
            f"{reading.unclear.argmax() + 1:,}. If that means that no class applies, give --empty none. If "
            "those rows are not labelled yet, give --empty unlabelled."
        )
    return Multilabel(name, tuple(classes), dtype, form=form)


def _sorted_classes(counts: dict[str, int], inner: pl.DataType) -> tuple[list[str], str]:
    """In the order of their type, and that type."""
    kinds = {"boolean": inner == pl.Boolean, "integer": inner.is_integer(), "float": inner.is_float()}
    dtype = next((each for each, holds in kinds.items() if holds), "string")
    dtype = "string" if dtype == "integer" and any(int(c) >= 2**63 for c in counts) else dtype
    return sorted(counts, key=TYPES[dtype][0]), dtype


def _no_positive(name: str, classes: Sequence[str]) -> TextstackError:
    return TextstackError(
        f'--positive is for a label with two classes and one to a row. "{name}" has: {listed(classes)}.'
    )


def _one_class_a_row(series: pl.Series, kind: str | None, positive: Any, reporter: Reporter) -> Task:
    name = series.name
    counts = _class_counts(as_text(series), name, reporter)
    classes, dtype = _sorted_classes(counts, series.dtype)
    _check_classes(counts, name, several=False, ordered=kind == Ordinal.kind, reporter=reporter)
    if positive is not None and (len(classes) != 2 or kind in (Ordinal.kind, Regression.kind)):
        raise _no_positive(name, classes)
    if kind == Ordinal.kind:
        return Ordinal(name, tuple(in_order(classes, series.dtype, name)), dtype)
    if kind == Binary.kind and len(classes) > 2:
        raise TextstackError(f'--task binary needs two classes, and "{name}" has: {listed(classes)}.')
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


def _check_classes(
    counts: dict[str, int], name: str, several: bool, ordered: bool, reporter: Reporter
) -> None:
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
    if classes > _FEW_CLASSES and not ordered:
        numbers = [number(spelling) for spelling in counts]
        if None not in numbers and any(value and value % 1 for value in numbers):
            quantity = f'The label "{name}" looks like a continuous number, with {classes:,} values.'
            advice = "To predict the number, give --task regression, or use TextRegressor in Python."
            if classes > 0.2 * rows or classes > limits.CLASSES:
                raise TextstackError(f"{quantity} {advice}")
            reporter.warn(f"{quantity} Each is taken as a class. {advice}")
    records = all(spelling.startswith(("{", "[{")) for spelling in counts)
    if classes > _NEARLY_EACH * rows and (classes > _FEW_CLASSES or records):
        among = f"{rows:,} labels" if several else f"{rows:,} rows"
        part = f" For a part of a JSON value, give its path, as in --label {name}.KEY." if records else ""
        raise TextstackError(
            f'The label "{name}" has {classes:,} classes in {among}, so nearly every row has its own. '
            f"Check that --label names the right column.{part or joined}"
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
