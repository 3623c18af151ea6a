"""LightGBM on the commonest n-grams, the text statistics and the other columns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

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
from textstack.tasks.kinds import EVERY_KIND
from textstack.validation.splits import Split

_MOST_ROWS = 30_000
"""Past this, the linear members gain more from further rows than these few columns can."""
_MIN_ROWS = 3
"""The rows that must have an n-gram. A rarer one could seldom fill a leaf."""
_GRAMS_A_CELL = 8
_GRAMS_A_DIFFERENCE = 3
_GRAMS_A_SHARED_WORD = 20
"""For each so many n-grams there is one more column: for a value of the other columns, for a word that only
one text of a symmetric pair has, and for a word that both texts of any other pair have. Each costs time."""
_SAMPLED_CHARACTERS, _DENSE_SHARE = 100_000, 0.3
"""With more than this share of Chinese, Japanese or Korean, a column is read by characters, not by words."""
_FIXED_SETTINGS = {
    # Random columns and thresholds make the trees differ, so that their sum overfits less.
    "feature_fraction": 0.7,
    "extra_trees": True,
    # Fewer bins are quicker, and coarser.
    "max_bin": 127,
    # A leaf of a few rows of a rare class would otherwise get a huge value.
    "max_delta_step": 3.0,
}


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
    tasks = EVERY_KIND
    shrinks = True
    libraries = ("lightgbm",)

    def reads_columns(self, layout: Layout) -> set[str]:
        return set(layout.columns)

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
        joined = hstack([csr_matrix(np.nan_to_num(dense, nan=MISSING_VALUE)), present], format="csr")
        inputs = _TreeInputs(joined, dense, matrix)
        oof_scores, parts = fit_splits(job, _fit_split, (self, job, inputs, seconds_a_split(job)))
        forest = join([part.forest for part in parts], 1 / len(parts))

        gains = np.sum([part.gains for part in parts], axis=0)
        named = dict(zip(_number_names(layout), gains.tolist(), strict=False))
        starts = np.array(vocabulary.offsets) + dense.shape[1]
        for block, start, stop in zip(vocabulary.blocks, starts, starts[1:], strict=False):
            named[block.source.title] = named.get(block.source.title, 0.0) + float(gains[start:stop].sum())
        importance = {name: gain / float(gains.sum()) for name, gain in named.items() if gain > 0}
        return FitResult(oof_scores, TreesScorer(vocabulary, forest), importance)


def _learn_vocabulary(features: Features, grams: int) -> Vocabulary:
    """A text column that repeats a few values gets fewer of the columns than one that varies."""
    layout = features.layout
    variety = np.array([features.column(name).n_unique() for name in layout.texts])
    views = [(View("columns"), grams // _GRAMS_A_CELL)]
    for name, share in zip(layout.texts, variety / max(variety.sum(), 1), strict=True):
        points = features.get(texts, name).points[:_SAMPLED_CHARACTERS]
        dense = np.count_nonzero(points & DENSE) > _DENSE_SHARE * len(points)
        view = View("chars", (name,), longest=3) if dense else View("words", (name,), longest=2)
        views.append((view, int(grams * share) + 1))
    for pair in layout.pairs:
        if pair.symmetric:
            views.append(
                (View("words", pairs=(pair,), parts=("unshared",)), grams // _GRAMS_A_DIFFERENCE + 1)
            )
        else:
            views.append((View("words", pairs=(pair,), parts=("shared",)), grams // _GRAMS_A_SHARED_WORD + 1))
    vocabularies = [learn_vocabulary(features, view, _MIN_ROWS, most + 1) for view, most in views]
    return Vocabulary(tuple(block for vocabulary in vocabularies for block in vocabulary.blocks))


class _TreeInputs(NamedTuple):
    joined: Any
    """For LightGBM: a SciPy matrix of the dense columns, then the n-grams."""
    dense: np.ndarray
    grams: Sparse


def _fit_split(shared: tuple[Trees, Job, _TreeInputs, float], split: Split) -> tuple[np.ndarray, Boosted]:
    member, job, inputs, seconds = shared
    job.deadline.check()
    deadline = within(job.deadline, seconds)
    rows = np.sort(np.random.default_rng(job.seed).permutation(split.train_rows)[:_MOST_ROWS])
    settings = {
        "learning_rate": member.learning_rate,
        "num_leaves": member.leaves,
        "min_data_in_leaf": member.min_rows_in_leaf,
        "feature_fraction_bynode": member.column_share,
        **_FIXED_SETTINGS,
    }
    # A seed for each split, so that their mean averages over the random choices too.
    seed = job.seed + int(split.validation_rows[0] if len(split.validation_rows) else 0)
    boosted = boost(
        inputs.joined[rows],
        job.labels[rows],
        job.task,
        settings,
        member.rounds,
        weights=job.weights_of(rows),
        seed=seed,
        deadline=deadline,
    )
    scores = boosted.forest.totals(inputs.dense[split.validation_rows], inputs.grams[split.validation_rows])
    return scores, boosted
