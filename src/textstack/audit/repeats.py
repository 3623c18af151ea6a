"""Rows with the same text. A fingerprint is a uint64 that is equal for equal texts, and 0 for empty ones."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.audit import numbers
from textstack.tasks.protocol import Task
from textstack.validation.groups import first_equal


@dataclass(frozen=True, eq=False)
class Conflicts:
    rows: np.ndarray
    """The rows of the texts that have several labels, text by text."""
    first: np.ndarray
    """For each of those, the first row with its text."""
    outvoted: int
    """How many rows differ from the commonest label of their text, or are far from its middle number."""

    @property
    def texts(self) -> int:
        return len(np.unique(self.first))


def repeated(fingerprints: np.ndarray) -> np.ndarray:
    """Bool `[rows]`: another row has the same text."""
    return pl.Series(fingerprints).is_duplicated().to_numpy() & (fingerprints != 0)


def conflicts(task: Task, fingerprints: np.ndarray, labels: np.ndarray) -> Conflicts:
    rows = np.flatnonzero(repeated(fingerprints))
    if not len(rows):
        return Conflicts(rows, rows, 0)
    first = first_equal(fingerprints[rows])
    if task.classes:
        outvoted = np.bincount(first, minlength=len(rows)) - _most_votes(first, task.codes(labels[rows]))
    else:
        outvoted = np.bincount(first, numbers.outvoted(first, labels[rows], numbers.tolerance(labels)))
    conflicting = np.flatnonzero(outvoted[first])
    conflicting = conflicting[np.argsort(first[conflicting], kind="stable")]
    return Conflicts(rows[conflicting], rows[first[conflicting]], int(outvoted.sum()))


def disagree(task: Task, labels: np.ndarray, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Bool: each of `rows` has another label than its match in `others`."""
    if task.classes:
        return ~task.right(labels[rows], labels[others])
    return np.abs(labels[rows] - labels[others]) > numbers.tolerance(labels)


def _most_votes(first: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """At the first row of each text, the number of rows with its commonest label."""
    width = int(classes.max()) + 1
    pairs, votes = np.unique(first * width + classes, return_counts=True)
    most = np.zeros(len(first), np.int64)
    np.maximum.at(most, pairs // width, votes)
    return most
