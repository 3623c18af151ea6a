"""The families of wide features, and those of them that need no label."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from textstack.base.blas import one_blas_thread
from textstack.base.stored import Stored, require, require_array
from textstack.features.columns import category_hashes, measure_names, measures
from textstack.features.sparse.matrix import MIN_ROWS, View, Vocabulary, learn_vocabulary, tfidf
from textstack.features.sparse.rows import Sparse
from textstack.features.store import Features, Layout, Pair
from textstack.features.tabular import wide_text
from textstack.features.tabular.statistics import statistic_names, statistics

NamedColumns = tuple[list[str], np.ndarray]
"""Names, and `[rows, names]` values with NaN for a missing value."""


class _Family(NamedTuple):
    compute: Callable[..., pl.DataFrame]
    width: int
    """The number of columns that it makes of one text, or of one pair."""


_OF_TEXT = {
    "lengths": _Family(wide_text.lengths, 3),
    "textrank": _Family(wide_text.keyword_ranks, 2),
}
_OF_PAIR = {
    "lengths": _Family(wide_text.length_ratios, 3),
    "substrings": _Family(wide_text.substrings, 5),
    "overlap": _Family(wide_text.word_overlap, 4),
    "textrank": _Family(wide_text.keyword_overlap, 4),
}
LABEL_FAMILIES = ("keywords", "rates")
FAMILIES = ("statistics", *_OF_PAIR, "svd", "columns", *LABEL_FAMILIES)

_COMPONENTS = 16
"""Of each text's SVD. More tell more about the text, and give every tree more columns to search."""
_SVD_ROWS, _SVD_COLUMNS = 50_000, 30_000
"""The sample of rows and the commonest words that the SVD sees. They bound its time and its saved size."""
_SVD_ITERATIONS = 4
"""More make the random SVD more exact, and each is another pass over the sample."""
_GRAM_CHARACTERS = 3
_GRAM_ROWS, _GRAM_COLUMNS = 3, 10_000
"""The fewest rows that an n-gram needs, and the most n-grams. Rarer ones cost time, and seldom split."""


@dataclass(frozen=True, eq=False)
class Projection(Stored):
    """A text's word TF-IDF, along its leading singular vectors."""

    column: str
    vocabulary: Vocabulary
    components: np.ndarray
    """float32 `[words, width]`"""
    width: int
    """Saved too, because with one component fewer the trees would read later columns in others' places."""

    def check(self) -> None:
        require_array("components", self.components, np.float32, self.vocabulary.width, self.width)

    def check_use(self, layout: Layout) -> None:
        layout.require_texts(self.column)
        self.vocabulary.check_use(layout)

    def block(self, features: Features) -> NamedColumns:
        names = [f"{self.column}: SVD {number + 1}" for number in range(self.width)]
        return names, features.get(_project, self)


def _project(features: Features, projection: Projection) -> np.ndarray:
    return features.get(tfidf, projection.vocabulary).to_scipy() @ projection.components


def _learn_projection(features: Features, column: str) -> Projection:
    from sklearn.utils.extmath import randomized_svd

    vocabulary = features.learn(learn_vocabulary, View("words", (column,)), MIN_ROWS, _SVD_COLUMNS)
    sample = np.random.default_rng(0).permutation(len(features))[:_SVD_ROWS]
    matrix = features.get(tfidf, vocabulary)[sample].to_scipy()
    if not matrix.nnz:
        return Projection(column, vocabulary, np.zeros((vocabulary.width, 0), np.float32), 0)
    # A tree's threshold would turn the last bit of a threaded sum into a different result.
    with one_blas_thread():
        _, _, directions = randomized_svd(
            matrix, min(_COMPONENTS, *matrix.shape), n_iter=_SVD_ITERATIONS, random_state=0
        )
    return Projection(column, vocabulary, directions.T.astype(np.float32, order="C"), len(directions))


@dataclass(frozen=True, eq=False)
class Codes(Stored):
    """A category's values, numbered from the commonest. One that training never saw is missing."""

    column: str
    hashes: np.ndarray
    """Sorted."""
    codes: np.ndarray
    width = 1

    def check(self) -> None:
        require_array("hashes", self.hashes, np.uint32, None)
        require_array("codes", self.codes, np.float32, len(self.hashes))
        require(len(self.hashes), "at least one category")
        require((self.hashes[:-1] < self.hashes[1:]).all(), "hashes in rising order")

    def check_use(self, layout: Layout) -> None:
        require(self.column in layout.categories, f'a category column "{self.column}"')

    def block(self, features: Features) -> NamedColumns:
        hashes = features.get(category_hashes, self.column)
        at = np.searchsorted(self.hashes, hashes) % len(self.hashes)
        codes = np.where(self.hashes[at] == hashes, self.codes[at], np.nan)
        return [f"{self.column}: code"], codes[:, None]


def _learn_codes(features: Features, column: str) -> Codes:
    hashes, counts = np.unique(features.get(category_hashes, column), return_counts=True)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return Codes(column, hashes, ranks.astype(np.float32))


@dataclass(frozen=True, eq=False)
class WideColumns(Stored):
    """The chosen families that need no label."""

    families: tuple[str, ...]
    pairs: tuple[Pair, ...]
    learnt: list[Projection | Codes]
    """The parts that were fitted to the training table."""

    def check(self) -> None:
        require(set(self.families) <= set(FAMILIES), "known families of wide features")

    def check_use(self, layout: Layout) -> None:
        for pair in self.pairs:
            layout.require_texts(pair.first, pair.second)
        for part in self.learnt:
            part.check_use(layout)

    def width(self, layout: Layout) -> int:
        """The number of columns that `blocks` yields, without computing them."""
        width = sum(part.width for part in self.learnt)
        if "statistics" in self.families:
            width += len(statistic_names(layout))
        if "columns" in self.families:
            width += len(measure_names(layout))
        for family in self.families:
            if family in _OF_TEXT:
                width += _OF_TEXT[family].width * len(layout.texts)
            if family in _OF_PAIR:
                width += _OF_PAIR[family].width * len(self.pairs)
        return width

    def blocks(self, features: Features) -> Iterator[NamedColumns]:
        layout = features.layout
        if "statistics" in self.families:
            yield statistic_names(layout), features.get(statistics)
        if "columns" in self.families:
            yield measure_names(layout), features.get(measures)
        for family in self.families:
            if family in _OF_TEXT:
                for column in layout.texts:
                    yield _named(column, features.get(_OF_TEXT[family].compute, column))
            if family in _OF_PAIR:
                for pair in self.pairs:
                    yield _named(
                        f"{pair.first} ~ {pair.second}", features.get(_OF_PAIR[family].compute, pair)
                    )
        yield from (part.block(features) for part in self.learnt)


def learn_wide(features: Features, families: tuple[str, ...], pairs: tuple[Pair, ...]) -> WideColumns:
    fitted: list[Projection | Codes] = []
    if "svd" in families:
        fitted += [features.learn(_learn_projection, column) for column in features.layout.texts]
    if "columns" in families:
        fitted += [features.learn(_learn_codes, column) for column in features.layout.categories]
    return WideColumns(families, pairs, fitted)


def learn_grams(features: Features, columns: tuple[str, ...]) -> Vocabulary:
    """The commonest runs of up to three letters, or two Chinese characters."""
    return learn_vocabulary(features, View("chars", columns, _GRAM_CHARACTERS), _GRAM_ROWS, _GRAM_COLUMNS)


def gram_presence(features: Features, vocabulary: Vocabulary) -> Sparse:
    """1 where a row has an n-gram. TF-IDF values would mostly tell a tree how long the text is."""
    matrix = features.get(tfidf, vocabulary).compact()
    return replace(matrix, values=np.ones_like(matrix.values))


def _named(source: str, frame: pl.DataFrame) -> NamedColumns:
    return [f"{source}: {name}" for name in frame.columns], frame.cast(pl.Float32).to_numpy()
