"""A table's texts as an encoder's tokens. Each distinct text is tokenized once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from textstack.base.progress import Reporter
from textstack.encoders.tokens import SavedTokenizer, TextOrPair, Tokens
from textstack.features.sparse.pairs import keeps_order
from textstack.features.store import Features

_CUT_TO_WARN = 0.05
"""Up to this share of the rows, cutting is only noted: most tables have a few long texts."""


@dataclass(frozen=True, eq=False)
class Distinct:
    """A value for each row, where rows with the same text share one: row `i` has `values[index[i]]`."""

    values: np.ndarray
    index: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Distinct":
        return Distinct(self.values, self.index[rows])

    def each(self) -> np.ndarray:
        return self.values[self.index]


@dataclass(frozen=True, eq=False)
class Windows:
    """The windows of a table's distinct texts."""

    tokens: list[Tokens]
    starts: np.ndarray
    """For each text, the position of its first window. The others follow it."""
    index: np.ndarray
    """For each row, the number of its text."""
    cut_rows: int
    """How many rows have a text that its windows do not hold whole."""

    @classmethod
    def of(
        cls, features: Features, tokenizer: SavedTokenizer, columns: tuple[str, ...], most: int
    ) -> "Windows":
        texts, index = _distinct_texts(features, columns)
        found = tokenizer.windows(texts, most)
        counts = np.array([len(windows) for windows, _ in found], np.int64)
        is_cut = np.array([not whole for _, whole in found], bool)
        tokens = [window for windows, _ in found for window in windows]
        return cls(tokens, counts.cumsum() - counts, index, int(is_cut[index].sum()))


def tokenized(features: Features, tokenizer: SavedTokenizer, columns: tuple[str, ...]) -> Distinct:
    """The `Tokens` of one column or of two joined, as far as the tokenizer's limit."""
    windows = Windows.of(features, tokenizer, columns, 1)
    return Distinct(np.fromiter(windows.tokens, object, len(windows.tokens)), windows.index)


def _distinct_texts(features: Features, columns: tuple[str, ...]) -> tuple[list[TextOrPair], np.ndarray]:
    """A pair that does not keep its order is sorted, so that swapping its texts changes nothing."""
    rows: list[TextOrPair] = features.column(columns[0]).to_list()
    if len(columns) == 2:
        rows = list(zip(features.column(columns[0]), features.column(columns[1]), strict=True))
        unordered = [{pair.first, pair.second} for pair in features.layout.pairs if not keeps_order(pair)]
        if {*columns} in unordered:
            rows = [(min(row), max(row)) for row in rows]
    numbers: dict[TextOrPair, int] = {}
    index = np.array([numbers.setdefault(row, len(numbers)) for row in rows], np.int64)
    return list(numbers), index


def report_truncation(
    reporter: Reporter, tokenizer: SavedTokenizer, texts: Distinct, columns: tuple[str, ...]
) -> None:
    cut = sum(text.shape[1] >= tokenizer.limit for text in texts.each())
    report_cut(reporter, columns, cut, len(texts.index), tokenizer.limit)


def report_cut(reporter: Reporter, columns: tuple[str, ...], cut: int, rows: int, limit: int) -> None:
    if cut:
        report: Callable[[str], None] = reporter.warn if cut > _CUT_TO_WARN * rows else reporter.note
        report(
            f"{' + '.join(columns)}: {cut:,} of {rows:,} rows reach the limit of {limit:,} tokens, and are "
            "read only in part."
        )
