"""Columns that leak the label: alone, they predict it almost without error."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from textstack.schema.columns import Schema
from textstack.tasks.protocol import Task

LEAK = 0.9
"""The share of the errors of always guessing the commonest class that a column alone must remove."""
_MOST_ROWS = 20_000
"""The sample on which a column is judged. More rows are surer for rare classes, and slower."""
_SCREEN_ROWS = 1_000
"""A first look at this many rows clears most columns of a large table cheaply."""
_SCREEN_ERRORS = 30
"""That look clears none unless guessing makes this many errors there: a share of fewer is too noisy."""
_FEW_VALUES = 30
"""From this many values on, rows may seldom share one, so numbers and dates are judged by neighbours."""
_LEAST_EVIDENCE = 10
"""Under this many nats of label information, as in 14 balanced rows, a perfect match could be luck."""


@dataclass(frozen=True)
class Leak:
    column: str
    figure: float
    """The share of the commonest-class guess's errors that the column removes, on rows left out."""
    message: str


class _Contingency(NamedTuple):
    """The cells of a table of values against classes that have any row."""

    value: np.ndarray
    """Each cell's value."""
    size: np.ndarray
    """Each cell's number of rows."""
    cell_of_row: np.ndarray
    largest: np.ndarray
    """For each value, the size of its largest cell."""


def find_leaks(prepared: pl.DataFrame, schema: Schema, task: Task, labels: np.ndarray) -> list[Leak]:
    """The columns, other than texts and those whose role the user gave, that all but determine the label."""
    suspects = [c for c in schema.columns if c.role in ("category", "number", "date") and not c.chosen]
    if not suspects:
        return []
    rows = np.random.default_rng(0).permutation(len(labels))[:_MOST_ROWS]
    classes = task.codes(labels[rows]).astype(np.int64)
    screen = len(rows) > 2 * _SCREEN_ROWS
    texts = None
    found = []
    for column in suspects:
        values = prepared.get_column(column.name).alias("")
        if screen and _plainly_harmless(values[rows[:_SCREEN_ROWS]], classes[:_SCREEN_ROWS]):
            continue
        codes = _codes(values[rows])
        many = codes.max(initial=0) >= _FEW_VALUES
        guess = _by_neighbour if many and column.role != "category" else _by_value
        figure, accuracy = _lambda_and_accuracy(guess(codes, classes), classes)
        if figure >= LEAK and many and schema.named("text"):
            # Copies of a row share its label and its every value, which says nothing about new rows.
            if texts is None:
                texts = _text_hashes(prepared, schema, rows)
            first = pl.DataFrame({"text": texts, "value": codes}).hash_rows().is_first_distinct().to_numpy()
            figure, accuracy = _lambda_and_accuracy(guess(codes[first], classes[first]), classes[first])
        if figure >= LEAK:
            message = (
                f'The column "{column.name}" alone gives the label "{task.label}" of {accuracy:.1%} of '
                "held-out rows, so it is left out. If it is known before the label is, keep it with "
                f'--{column.role} "{column.name}".'
            )
            found.append(Leak(column.name, figure, message))
    return found


def _text_hashes(prepared: pl.DataFrame, schema: Schema, rows: np.ndarray) -> pl.Series:
    texts = [prepared.get_column(name)[rows] for name in schema.named("text")]
    return pl.DataFrame({str(position): text for position, text in enumerate(texts)}).hash_rows()


def _codes(column: pl.Series) -> np.ndarray:
    """Each value's rank among the distinct values, with 0 for a missing one."""
    return column.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def _plainly_harmless(values: pl.Series, classes: np.ndarray) -> bool:
    """Whether, even fitted to these very rows, a class for each value gets many of them wrong."""
    baseline_errors = len(classes) - np.bincount(classes).max()
    if baseline_errors < _SCREEN_ERRORS:
        return False
    errors = len(classes) - _contingency(_codes(values), classes).largest.sum()
    return errors > baseline_errors / 2


def _contingency(codes: np.ndarray, classes: np.ndarray) -> _Contingency:
    width = classes.max(initial=0) + 1
    cells, cell_of_row, size = np.unique(codes * width + classes, return_inverse=True, return_counts=True)
    value = cells // width
    largest = np.zeros(codes.max(initial=0) + 1, np.int64)
    np.maximum.at(largest, value, size)
    return _Contingency(value, size, cell_of_row, largest)


def _by_value(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each row, whether its class is the commonest among the other rows with its value."""
    # Values that occur once are pooled: a remark that only one class ever has leaks that class.
    codes = np.where(np.bincount(codes)[codes] == 1, codes.max(initial=0) + 1, codes)
    table = _contingency(codes, classes)
    largest = table.largest[table.value]
    # With the row itself left out, its class must still be ahead of every other.
    near_the_top = np.bincount(table.value, table.size >= largest - 1, len(table.largest))
    wins = (table.size == largest) & (near_the_top[table.value] == 1) & (table.size > 1)
    return wins[table.cell_of_row]


def _by_neighbour(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each row in order of value, whether the two rows before it or the two after it have its class."""
    ordered = classes[np.argsort(codes, kind="stable")]
    padded = np.pad(ordered, 2, mode="reflect")
    before = (padded[:-4] == ordered) & (padded[1:-3] == ordered)
    after = (padded[3:-1] == ordered) & (padded[4:] == ordered)
    return before | after


def _lambda_and_accuracy(right: np.ndarray, classes: np.ndarray) -> tuple[float, float]:
    """Goodman and Kruskal's lambda for these guesses, and their accuracy."""
    counts = np.bincount(classes)
    counts = counts[counts > 0]
    information = -(counts * np.log(counts / max(1, len(classes)))).sum()
    if information < _LEAST_EVIDENCE:
        return 0.0, 0.0
    return float((right.sum() - counts.max()) / (len(classes) - counts.max())), float(right.mean())
