"""Columns that give the label away."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.schema.columns import Schema
from textstack.tasks.protocol import Task

LEAK = 0.9
"""The share of the errors of always guessing the commonest class that a column alone must remove."""
_MOST_ROWS = 20_000
_GLANCE_ROWS = 1_000
_FEW_VALUES = 30
# Under this many nats of label information, as in 14 balanced rows, a perfect match could be luck.
_LEAST_EVIDENCE = 10


@dataclass(frozen=True)
class Leak:
    column: str
    figure: float
    """The share of the commonest-class guess's errors that the column removes, on rows left out."""
    message: str


def find_leaks(prepared: pl.DataFrame, schema: Schema, task: Task, labels: np.ndarray) -> list[Leak]:
    """The columns, other than texts and those whose role the user gave, that all but determine the label."""
    suspects = [c for c in schema.columns if c.role in ("category", "number", "date") and not c.chosen]
    if not suspects:
        return []
    rows = np.random.default_rng(0).permutation(len(labels))[:_MOST_ROWS]
    classes = task.codes(labels[rows]).astype(np.int64)
    texts = None
    found = []
    for column in suspects:
        values = prepared.get_column(column.name).alias("")
        if len(rows) > 2 * _GLANCE_ROWS and _plainly_harmless(
            values[rows[:_GLANCE_ROWS]], classes[:_GLANCE_ROWS]
        ):
            continue
        codes = _codes(values[rows])
        many = codes.max(initial=0) >= _FEW_VALUES
        guess = _by_neighbour if many and column.role != "category" else _by_value
        figure, accuracy = _judged(guess(codes, classes), classes)
        if figure >= LEAK and many and schema.named("text"):
            # Copies of a row share its label and its every value, which says nothing about new rows.
            if texts is None:
                named = {
                    str(n): prepared.get_column(name)[rows] for n, name in enumerate(schema.named("text"))
                }
                texts = pl.DataFrame(named).hash_rows()
            first = pl.DataFrame({"text": texts, "value": codes}).hash_rows().is_first_distinct().to_numpy()
            figure, accuracy = _judged(guess(codes[first], classes[first]), classes[first])
        if figure >= LEAK:
            message = (
                f'The column "{column.name}" alone gives the label "{task.label}" of {accuracy:.1%} of '
                "held-out rows, so it is left out. If it is known before the label is, keep it with "
                f'--{column.role} "{column.name}".'
            )
            found.append(Leak(column.name, figure, message))
    return found


def _codes(column: pl.Series) -> np.ndarray:
    """Each value's rank among the distinct values, with 0 for a gap."""
    return column.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def _plainly_harmless(values: pl.Series, classes: np.ndarray) -> bool:
    """Whether, even fitted to these very rows, a class for each value gets many of them wrong."""
    codes, errors = _codes(values), len(classes) - np.bincount(classes).max()
    return errors >= 30 and len(classes) - _commonest(codes, classes)[0].sum() > errors / 2


def _commonest(codes: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each value's largest class size, each (value, class) pair's value and size, and each row's pair."""
    width = classes.max(initial=0) + 1
    pairs, pair, count = np.unique(codes * width + classes, return_inverse=True, return_counts=True)
    most = np.zeros(codes.max(initial=0) + 1, np.int64)
    np.maximum.at(most, pairs // width, count)
    return most, pairs // width, count, pair


def _by_value(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each row, whether its class is the commonest among the other rows with its value."""
    # Values that occur once are pooled: a remark that only one class ever has gives that class away.
    codes = np.where(np.bincount(codes)[codes] == 1, codes.max(initial=0) + 1, codes)
    most, value, count, pair = _commonest(codes, classes)
    rivals = np.bincount(value, count >= most[value] - 1, len(most))
    wins = (count == most[value]) & (rivals[value] == 1) & (count > 1)
    return wins[pair]


def _by_neighbour(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each row in order of value, whether most of the four rows around it have its class."""
    ordered = classes[np.argsort(codes, kind="stable")]
    padded = np.pad(ordered, 2, mode="reflect")
    agree = [padded[start : start + len(ordered)] == ordered for start in (0, 1, 3, 4)]
    return (np.sum(agree, axis=0) > 2) | (agree[0] & agree[1]) | (agree[2] & agree[3])


def _judged(right: np.ndarray, classes: np.ndarray) -> tuple[float, float]:
    """Goodman and Kruskal's lambda for these guesses, and their accuracy."""
    counts = np.bincount(classes)
    counts = counts[counts > 0]
    if -(counts * np.log(counts / max(1, len(classes)))).sum() < _LEAST_EVIDENCE:
        return 0.0, 0.0
    return float((right.sum() - counts.max()) / (len(classes) - counts.max())), float(right.mean())
