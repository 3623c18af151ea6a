"""The wide features that are learnt from labels: counts of each class's keywords, and label rates.

Both are a table with a line for each key: a word, or a whole cell. A row sums the lines of its keys.
"""

import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from textstack.base.stored import Stored, require, require_array
from textstack.features.columns import category_hashes
from textstack.features.segment import flatten, words
from textstack.features.store import Features, Layout
from textstack.features.tabular.wide import LABEL_FAMILIES
from textstack.members.protocol import Job
from textstack.tasks.weights import Weights, weighed, weighted_mean, weighted_variance, weights_of

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_PARTS = 5
"""A train row's values come from the other parts. With more, they are nearer to a new row's, and slower."""
_KEYWORDS_A_CLASS = 200
"""More reach more rows, and say less about each."""
_LEAST_Z_SCORE = 2
"""The standard deviations by which a word must favour a class to be its keyword."""
_PRIOR_ROWS = 10
"""A label rate starts from this many rows at the overall rate, so that a rare value says little."""
_LEAST_ROWS_A_VALUE = 2
"""On average, for a text to have a label rate. A value in one row has no other row to learn from."""


@dataclass(frozen=True, eq=False)
class LabelTable(Stored):
    family: str
    """One of `LABEL_FAMILIES`."""
    column: str
    keys: np.ndarray
    """uint32 hashes, sorted."""
    table: np.ndarray
    """float32 `[keys, names]`"""
    names: list[str]

    def check(self) -> None:
        require(self.family in LABEL_FAMILIES, "a family that is learnt from labels")
        require_array("keys", self.keys, np.uint32, None)
        require((self.keys[:-1] < self.keys[1:]).all(), "distinct, sorted keys")
        require_array("table", self.table, np.float32, len(self.keys), len(self.names))

    def check_use(self, layout: Layout) -> None:
        readable = layout.texts if self.family == "keywords" else layout.texts + layout.categories
        require(self.column in readable, f'a column "{self.column}" that can have {self.family}')

    def values(self, features: Features) -> np.ndarray:
        return _incidence(features, self.family, self.column, self.keys) @ self.table


def label_columns(features: Features, family: str) -> list[str]:
    """The columns that a family reads. A text has a label rate if its values repeat, as a category's do."""
    layout = features.layout
    if family == "keywords":
        return list(layout.texts)
    most_values = len(features) / _LEAST_ROWS_A_VALUE
    repeating = [text for text in layout.texts if features.column(text).n_unique() <= most_values]
    return [*layout.categories, *repeating]


def learn_table(job: Job, rows: np.ndarray, family: str, column: str) -> tuple[LabelTable, np.ndarray]:
    """The table learnt from `rows`, and their own values.

    A row's values come from a table learnt without its group. Otherwise they would hold its label, and a
    model would trust them far more than it can on new rows.
    """
    keys = job.features.learn(_all_keys, family, column)
    incidence = job.features.get(_all_incidence, family, column)[rows]
    truth, classes = job.task.truth(job.labels[rows]).astype(np.float32), job.task.outputs
    if family == "keywords":
        # A rate says as much about either of two classes, but each has keywords of its own.
        classes, truth = job.task.sides(truth)
    weights = job.weights_of(rows)
    learn = _keywords if family == "keywords" else _rates
    groups, group_of_row = np.unique(job.cv.groups[rows], return_inverse=True)
    part_of_row = np.random.default_rng(job.seed).permutation(len(groups))[group_of_row] % _PARTS
    values = np.zeros(truth.shape, np.float32)
    for part in range(_PARTS):
        inside = part_of_row == part
        if inside.any() and not inside.all():
            values[inside] = incidence[inside] @ learn(
                incidence[~inside], truth[~inside], weights_of(weights, ~inside)
            )
    table = learn(incidence, truth, weights)
    used = table.any(axis=1)
    what = "keywords" if family == "keywords" else "rate"
    names = [f"{column}: {what} of {job.task.label} {name}" for name in classes]
    return LabelTable(family, column, keys[used], table[used], names), values


def _excess(incidence: "csr_matrix", truth: np.ndarray, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """For each key, how many more of its rows are of each class than its share predicts, and its rows."""
    rows = incidence.T @ weighed(np.ones((len(truth), 1)), weights)
    shares = weighted_mean(truth.astype(np.float64), weights)
    return incidence.T @ weighed(truth, weights) - rows * shares, rows


def _keywords(incidence: "csr_matrix", truth: np.ndarray, weights: Weights) -> np.ndarray:
    """1 for the words that a class most surely has more than its share of."""
    excess, rows = _excess(incidence, truth, weights)
    z_scores = excess / np.sqrt((rows + 1) * weighted_variance(truth.astype(np.float64), weights) + 1)
    table = np.zeros(excess.shape, np.float32)
    for output, scores in enumerate(z_scores.T):
        sure = np.flatnonzero(scores >= _LEAST_Z_SCORE)
        table[sure[np.argsort(-scores[sure], kind="stable")[:_KEYWORDS_A_CLASS]], output] = 1
    return table


def _rates(incidence: "csr_matrix", truth: np.ndarray, weights: Weights) -> np.ndarray:
    """A value's label rate less the overall rate, shrunk towards 0. So a value never seen has 0."""
    excess, rows = _excess(incidence, truth, weights)
    return (excess / (rows + _PRIOR_ROWS)).astype(np.float32)


def _row_keys(features: Features, family: str, column: str) -> tuple[np.ndarray, np.ndarray]:
    """The row and the hash of each distinct key of each row."""
    if family == "rates":
        return np.arange(len(features)), features.get(category_hashes, column)
    found = flatten(features.get(words, column).list.unique(maintain_order=True))
    distinct = found["word"].unique()
    hashes = pl.Series([zlib.crc32(word.encode()) for word in distinct], dtype=pl.UInt32)
    # With no words at all, `replace_strict` returns strings.
    return found["row"].to_numpy(), found["word"].replace_strict(distinct, hashes).cast(pl.UInt32).to_numpy()


def _all_keys(features: Features, family: str, column: str) -> np.ndarray:
    return np.unique(_row_keys(features, family, column)[1])


def _all_incidence(features: Features, family: str, column: str) -> "csr_matrix":
    return _incidence(features, family, column, features.learn(_all_keys, family, column))


def _incidence(features: Features, family: str, column: str, keys: np.ndarray) -> "csr_matrix":
    """`[rows, keys]`: 1 where the row has the key."""
    from scipy.sparse import csr_matrix

    rows, hashes = _row_keys(features, family, column)
    known = np.isin(hashes, keys)
    cells = rows[known], np.searchsorted(keys, hashes[known])
    return csr_matrix((np.ones(known.sum(), np.float32), cells), (len(features), len(keys)))
