"""LightGBM on the most telling n-grams, the text statistics and the other columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textstack.features.columns import measure_names, measures
from textstack.features.matrix import View, Vocabulary, learn_vocabulary, tfidf
from textstack.features.sparse import Sparse
from textstack.features.statistics import statistic_names, statistics
from textstack.features.store import Features, Layout
from textstack.members.boosting import GAP, Boosted, boost, renumbered
from textstack.members.forest import Forest, join
from textstack.members.protocol import Fitted, Job, Member, Scorer, fit_splits
from textstack.members.validation import Split

_MOST_ROWS = 40_000
"""Past this, the linear members gain more from further rows than these few columns can."""
_CANDIDATES = 20_000


def numbers(features: Features) -> np.ndarray:
    """The dense columns, float32."""
    limit = np.finfo(np.float32).max
    others = features.get(measures).clip(-limit, limit)
    return np.column_stack([features.get(statistics), others]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class TreesScorer(Scorer):
    vocabulary: Vocabulary
    forest: Forest

    def scores(self, features: Features) -> np.ndarray:
        matrix = features.get(tfidf, self.vocabulary)
        return self.forest.totals(features.get(numbers), matrix, features.workers).astype(np.float32)


@dataclass(frozen=True)
class Trees(Member):
    """Each split keeps the `grams` sparse columns that depend most on its own rows' labels."""

    grams: int = 400
    rounds: int | None = None
    learning_rate: float = 0.12
    leaves: int = 20
    min_rows_in_leaf: int = 8
    column_share: float = 0.25

    def text_only(self, layout: Layout) -> bool:
        return not layout.others

    def search_space(self) -> dict[str, tuple[float, float]]:
        return {
            "learning_rate": (0.03, 0.3),
            "leaves": (6, 64),
            "min_rows_in_leaf": (3, 60),
            "column_share": (0.1, 1.0),
        }

    def fit(self, job: Job) -> Fitted:
        features, layout = job.features, job.features.layout
        vocabulary = features.learn(_learn_vocabulary)
        dense, matrix = features.get(numbers), features.get(tfidf, vocabulary)
        held, parts = fit_splits(job, _fit_split, (self, job, dense, matrix))
        forest = join([part.forest for part in parts], 1 / len(parts))

        gains = np.sum([part.gains for part in parts], axis=0)
        named = dict(zip(statistic_names(layout) + measure_names(layout), gains.tolist(), strict=False))
        starts = np.array(vocabulary.offsets) + dense.shape[1]
        for block, start, stop in zip(vocabulary.blocks, starts, starts[1:], strict=False):
            named[block.source.title] = named.get(block.source.title, 0.0) + float(gains[start:stop].sum())
        importance = {name: gain / float(gains.sum()) for name, gain in named.items() if gain > 0}
        return Fitted(held, TreesScorer(vocabulary, forest), importance)


def _learn_vocabulary(features: Features) -> Vocabulary:
    layout = features.layout
    views = [View("words", layout.texts, 2, layout.pairs), View("chars", layout.texts, 3), View("columns")]
    return Vocabulary(
        tuple(b for view in views for b in learn_vocabulary(features, view, 4, _CANDIDATES).blocks)
    )


def _fit_split(shared: tuple[Trees, Job, np.ndarray, Sparse], split: Split) -> tuple[np.ndarray, Boosted]:
    from scipy.sparse import csr_matrix, hstack

    member, job, dense, matrix = shared
    job.deadline.check()
    rows = np.sort(np.random.default_rng(job.seed).permutation(split.fitted)[:_MOST_ROWS])
    sparse = matrix[rows].to_scipy(sort=False)
    kept = _most_telling(sparse, job.target.indicators(job.labels[rows]), member.grams)
    inputs = hstack([csr_matrix(np.nan_to_num(dense[rows], nan=GAP)), sparse[:, kept]], format="csr")
    settings = {
        "learning_rate": member.learning_rate,
        "num_leaves": member.leaves,
        "min_data_in_leaf": min(member.min_rows_in_leaf, max(1, len(rows) // 10)),
        "feature_fraction": member.column_share,
        "max_bin": 31,
        "lambda_l2": 1.0,
    }
    rounds = member.rounds or (150 if job.features.layout.pairs else 80)
    boosted = boost(
        inputs, job.labels[rows], job.target, settings, rounds, seed=job.seed, deadline=job.deadline
    )
    columns = np.concatenate([np.arange(dense.shape[1]), dense.shape[1] + kept])
    gains = np.zeros(dense.shape[1] + matrix.width)
    gains[columns] = boosted.gains
    forest = renumbered(boosted.forest, columns)
    return forest.totals(dense[split.held], matrix[split.held]), Boosted(forest, gains, boosted.rounds)


def _most_telling(matrix: Any, truth: np.ndarray, count: int) -> np.ndarray:
    """The columns whose presence has the largest chi-squared with the classes."""
    present = matrix.sign()
    rows = np.asarray(present.sum(axis=0)).reshape(-1, 1) + 1.0
    shares = (truth.sum(axis=0) + 0.5) / (len(truth) + 1)
    excess = present.T @ truth.astype(np.float32) - (rows - 1) * shares
    chi2 = excess**2 / ((rows + 5) * (1 - rows / (len(truth) + 2)) * shares * (1 - shares))
    return np.sort(np.argsort(-chi2.sum(axis=1), kind="stable")[:count])
