"""LightGBM on the commonest n-grams, the text statistics and the other columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textstack.features.columns import measure_names, measures
from textstack.features.sparse.matrix import View, Vocabulary, learn_vocabulary, tfidf
from textstack.features.sparse.rows import Sparse
from textstack.features.store import Features, Layout
from textstack.features.tabular.statistics import statistic_names, statistics
from textstack.features.text import DENSE, texts
from textstack.members.protocol import FitResult, Job, Member, Scorer, fit_splits
from textstack.members.time_shares import seconds_a_split, within
from textstack.members.trees.boosting import MISSING_VALUE, Boosted, boost
from textstack.members.trees.forest import Forest, join
from textstack.validation.splits import Split

_MOST_ROWS = 30_000
"""Past this, the linear members gain more from further rows than these few columns can."""


def numbers(features: Features) -> np.ndarray:
    """The dense columns, float32."""
    others = features.get(measures).clip(MISSING_VALUE / 2, -MISSING_VALUE / 2)
    return np.column_stack([features.get(statistics), others]).astype(np.float32)


def _number_names(layout: Layout) -> list[str]:
    return statistic_names(layout) + measure_names(layout)


@dataclass(frozen=True, eq=False)
class TreesScorer(Scorer):
    vocabulary: Vocabulary
    forest: Forest
    light = True

    def check_use(self, layout: Layout, width: int) -> None:
        self.vocabulary.check_use(layout)
        self.forest.check_use(len(_number_names(layout)) + self.vocabulary.width, width)

    def scores(self, features: Features) -> np.ndarray:
        matrix = features.get(tfidf, self.vocabulary)
        return self.forest.totals(features.get(numbers), matrix, features.workers).astype(np.float32)


@dataclass(frozen=True)
class Trees(Member):
    """N-grams are chosen by how common they are. Chosen by the labels, they would be trusted too much."""

    grams: int = 1500
    rounds: int = 200
    learning_rate: float = 0.08
    leaves: int = 31
    min_rows_in_leaf: int = 4
    column_share: float = 0.35
    """Of the columns that a tree has drawn, the share that each split may choose from."""
    shrinks = True

    def text_only(self, layout: Layout) -> bool:
        return not layout.others

    def search_space(self) -> dict[str, tuple[float, float]]:
        return {
            "learning_rate": (0.03, 0.3),
            "leaves": (6, 64),
            "min_rows_in_leaf": (2, 60),
            "column_share": (0.05, 0.6),
        }

    def fit(self, job: Job) -> FitResult:
        from scipy.sparse import csr_matrix, hstack

        features, layout = job.features, job.features.layout
        vocabulary = features.learn(_learn_vocabulary, self.grams)
        dense, matrix = features.get(numbers), features.get(tfidf, vocabulary)
        # The trees see only whether a row has an n-gram, so a split falls at 0 whatever its TF-IDF is.
        present = matrix.to_scipy().sign()
        inputs = hstack([csr_matrix(np.nan_to_num(dense, nan=MISSING_VALUE)), present], format="csr")
        held, parts = fit_splits(job, _fit_split, (self, job, inputs, dense, matrix, seconds_a_split(job)))
        forest = join([part.forest for part in parts], 1 / len(parts))

        gains = np.sum([part.gains for part in parts], axis=0)
        named = dict(zip(_number_names(layout), gains.tolist(), strict=False))
        starts = np.array(vocabulary.offsets) + dense.shape[1]
        for block, start, stop in zip(vocabulary.blocks, starts, starts[1:], strict=False):
            named[block.source.title] = named.get(block.source.title, 0.0) + float(gains[start:stop].sum())
        importance = {name: gain / float(gains.sum()) for name, gain in named.items() if gain > 0}
        return FitResult(held, TreesScorer(vocabulary, forest), importance)


def _learn_vocabulary(features: Features, grams: int) -> Vocabulary:
    """A text column that repeats a few values gets fewer of the columns than one that varies."""
    layout = features.layout
    variety = np.array([features.column(name).n_unique() for name in layout.texts])
    views = [(View("columns"), grams // 8)]
    for name, share in zip(layout.texts, variety / max(variety.sum(), 1), strict=True):
        text = features.get(texts, name)
        dense = np.count_nonzero(text.points[:100_000] & DENSE) > 0.3 * len(text.points[:100_000])
        views.append(
            (View("chars", (name,), 3) if dense else View("words", (name,), 2), int(grams * share) + 1)
        )
    for pair in layout.pairs:
        parts: Any = ("unshared",) if pair.symmetric else ("shared",)
        views.append((View("words", (), 1, (pair,), parts=parts), grams // (3 if pair.symmetric else 20) + 1))
    return Vocabulary(
        tuple(b for view, most in views for b in learn_vocabulary(features, view, 3, most + 1).blocks)
    )


def _fit_split(
    shared: tuple[Trees, Job, Any, np.ndarray, Sparse, float], split: Split
) -> tuple[np.ndarray, Boosted]:
    member, job, inputs, dense, matrix, seconds = shared
    job.deadline.check()
    deadline = within(job.deadline, seconds)
    rows = np.sort(np.random.default_rng(job.seed).permutation(split.train_rows)[:_MOST_ROWS])
    settings = {
        "learning_rate": member.learning_rate,
        "num_leaves": member.leaves,
        "min_data_in_leaf": member.min_rows_in_leaf,
        "feature_fraction": 0.7,
        "feature_fraction_bynode": member.column_share,
        "extra_trees": True,
        "max_bin": 127,
        "max_delta_step": 3.0,
    }
    # A seed for each split, so that their mean averages over the random choices too.
    seed = job.seed + int(split.validation_rows[0] if len(split.validation_rows) else 0)
    boosted = boost(
        inputs[rows], job.labels[rows], job.task, settings, member.rounds, seed=seed, deadline=deadline
    )
    return boosted.forest.totals(dense[split.validation_rows], matrix[split.validation_rows]), boosted
