"""Cheap numbers about each text and each pair, for trees."""

import numpy as np

from textstack.features.sparse.grams import Grams
from textstack.features.sparse.pairs import overlaps
from textstack.features.store import Features, Layout, Pair
from textstack.features.text import CODE, DENSE, DIGIT, SPACE, SYMBOL, UPPER, texts
from textstack.kernels.compile import kernel

TEXT_STATISTICS = (
    "length",
    "blanks",
    "digits",
    "capitals",
    "symbols",
    "dense characters",
    "question marks",
    "exclamation marks",
    "repeated characters",
    "distinct words",
)
_OVERLAPS = ("shared", "only first", "only second", "Jaccard", "share of first", "share of second")
_UNITS = (("chars", 5, 3), ("words", 2, 2))
"""Each unit, its longest n-gram, and the number of sizes of n-gram that `overlaps` then measures."""
_SHARES = slice(TEXT_STATISTICS.index("blanks"), TEXT_STATISTICS.index("question marks"))
_QUESTION_MARK, _EXCLAMATION_MARK = ord("?"), ord("!")
PAIR_STATISTICS = (
    *(
        f"{size + 1}-{unit} {name}"
        for unit, _, sizes in _UNITS
        for size in range(sizes)
        for name in _OVERLAPS
    ),
    "common start",
    "common end",
    "length difference",
    "length ratio",
)


def text_statistics(features: Features, column: str) -> np.ndarray:
    """float32 `[rows, TEXT_STATISTICS]`. Blanks to dense characters are shares of the length."""
    text = features.get(texts, column)
    found = np.zeros((len(text), len(TEXT_STATISTICS)), np.float32)
    _tally(text.points, text.starts, text.stops, found)
    found[:, _SHARES] /= np.maximum(found[:, :1], 1)
    found[:, TEXT_STATISTICS.index("distinct words")] = Grams(column, "words", 1).keys(features).lengths
    return found


@kernel
def _tally(points: np.ndarray, starts: np.ndarray, stops: np.ndarray, found: np.ndarray) -> None:
    """Count all of `TEXT_STATISTICS` but the last, in their order, leaving out each text's outer blanks."""
    for row in range(len(starts)):
        for position in range(starts[row] + 1, stops[row] - 1):
            point = points[position]
            found[row, 0] += 1
            found[row, 1] += point & SPACE != 0
            found[row, 2] += point & DIGIT != 0
            found[row, 3] += point & UPPER != 0
            found[row, 4] += point & SYMBOL != 0
            found[row, 5] += point & DENSE != 0
            found[row, 6] += point & CODE == _QUESTION_MARK
            found[row, 7] += point & CODE == _EXCLAMATION_MARK
            found[row, 8] += point == points[position - 1] and point == points[position + 1]


def pair_statistics(features: Features, pair: Pair) -> np.ndarray:
    """float32 `[rows, PAIR_STATISTICS]`. For a symmetric pair, the order of the texts does not matter."""
    found = []
    for unit, longest, sizes in _UNITS:
        # Trees see the order in each text's own columns. A second reading here would only dilute the first.
        first_reading = features.get(overlaps, pair, unit, longest)[:, :sizes]
        found.append(first_reading.reshape(len(features), len(_OVERLAPS) * sizes))
    first, second = features.get(texts, pair.first), features.get(texts, pair.second)
    ends = np.zeros((len(first), 2), np.float32)
    _common_ends(first.arrays, second.arrays, ends)
    lengths = np.column_stack([first.lengths, second.lengths]) + 1
    if pair.symmetric:
        lengths.sort(axis=1)
    found += [ends, lengths[:, 1] - lengths[:, 0], lengths[:, 0] / lengths[:, 1]]
    return np.column_stack(found).astype(np.float32)


@kernel
def _common_ends(first: tuple[np.ndarray, ...], second: tuple[np.ndarray, ...], ends: np.ndarray) -> None:
    """How many characters two texts share at their start, and at their end."""
    first_starts, first_stops, first_points = first
    second_starts, second_stops, second_points = second
    for row in range(len(ends)):
        left = first_points[first_starts[row] : first_stops[row]]
        right = second_points[second_starts[row] : second_stops[row]]
        shorter = min(len(left), len(right))
        start = end = 0
        while start < shorter and left[start] & CODE == right[start] & CODE:
            start += 1
        while end < shorter and left[-1 - end] & CODE == right[-1 - end] & CODE:
            end += 1
        ends[row, 0], ends[row, 1] = start, end


def statistic_names(layout: Layout) -> list[str]:
    return [
        *(f"{column}: {name}" for column in layout.texts for name in TEXT_STATISTICS),
        *(f"{pair.first} ~ {pair.second}: {name}" for pair in layout.pairs for name in PAIR_STATISTICS),
    ]


def statistics(features: Features) -> np.ndarray:
    """float32 `[rows, statistic_names]`, for all texts and pairs."""
    found = [features.get(text_statistics, column) for column in features.layout.texts]
    found += [features.get(pair_statistics, pair) for pair in features.layout.pairs]
    return np.column_stack([np.empty((len(features), 0), np.float32), *found])
