"""Comparing two text columns: which ones to compare, what they share, and by how much."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from textstack.base.stored import Stored
from textstack.features.sparse.grams import (
    SIZE,
    Grams,
    Unit,
    find_slot,
    hold_keys,
    require_longest,
    slot_table,
)
from textstack.features.sparse.rows import Sparse, fill_rows, longest_row
from textstack.features.store import Features, Layout, Pair
from textstack.features.text import texts
from textstack.kernels.compile import kernel

MOST_PAIRS = 3
"""Each pair adds features to most members, and the possible pairs grow as the square of the columns."""
_SAMPLE_ROWS = 1000
"""For finding pairs. More would find fainter ones, and take longer."""
_FEWEST_FILLED = 8
"""Rows that have both texts. Fewer give no usable standard error."""
_LEAST_EXCESS, _STANDARD_ERRORS = 0.01, 3
"""A pair's Jaccard index within rows must pass that across rows by both: enough to matter, and not luck."""
_SYMMETRIC_LENGTH_RATIO, _SYMMETRIC_OVERLAP = 1.16, 0.75
"""Looser bounds find more symmetric pairs, and wrongly hide the order of more that are not."""
_UNEVEN_LENGTH_RATIO = 8
"""Past this, nearly all of the longer text is unshared, whatever the shorter one says."""
_SIZES = 3
"""The sizes of n-gram whose overlap is measured. Each adds six features."""
COUNTS = 3
"""Of the figures of one overlap, this many are counts, and as many more are ratios."""
SECOND = 0x5BD1E990
"""Turns a key into another of the same size, to tell the second text's n-grams from the first's."""


@dataclass(frozen=True)
class Compared(Stored):
    """The n-grams that both texts of a pair have, or that only one has."""

    pair: Pair
    part: Literal["shared", "unshared"]
    unit: Unit
    longest: int

    def check(self) -> None:
        require_longest(self.longest)

    def check_use(self, layout: Layout) -> None:
        layout.require_texts(self.pair.first, self.pair.second)

    @property
    def title(self) -> str:
        return f"{self.pair.first} ~ {self.pair.second}: {self.part} n-grams"

    def keys(self, features: Features) -> Sparse:
        return features.get(_compared, self)


def _compared(features: Features, source: Compared) -> Sparse:
    first, second = _both(features, source.pair, source.unit, source.longest)
    salt = 0 if source.pair.symmetric else SECOND
    return _compare(features, first, second, source.part == "shared", salt)


def _both(features: Features, pair: Pair, unit: Unit, longest: int) -> list[Sparse]:
    return [Grams(column, unit, longest).keys(features) for column in (pair.first, pair.second)]


def _compare(features: Features, first: Sparse, second: Sparse, shared: bool, salt: int = 0) -> Sparse:
    def fill(rows: slice, out: Sparse) -> None:
        _split_keys(first[rows].arrays, second[rows].arrays, shared, salt, out.arrays)

    return fill_rows(features.workers, first.lengths + second.lengths, np.uint8, fill)


@kernel
def _split_keys(
    first: tuple[np.ndarray, ...],
    second: tuple[np.ndarray, ...],
    shared: bool,
    salt: int,
    out: tuple[np.ndarray, ...],
) -> None:
    """Write each row's intersection, or its symmetric difference with the second's keys salted."""
    starts, stops, keys, counts = out
    first_starts, first_stops, first_keys, _ = first
    second_starts, second_stops, second_keys, _ = second
    most, size = longest_row(first_starts, first_stops), starts[0]
    slots, matched = slot_table(most), np.empty(most, np.uint8)
    for row in range(len(starts)):
        start, stop = first_starts[row], first_stops[row]
        mask = hold_keys(slots, first_keys, start, stop)
        for entry in range(start, stop):
            matched[entry - start] = False
        starts[row] = size
        for key in second_keys[second_starts[row] : second_stops[row]]:
            entry = slots[find_slot(slots, mask, first_keys, start, key)]
            if entry >= start:
                matched[entry - start] = True
            elif not shared:
                keys[size], counts[size] = key ^ salt, 1
                size += 1
        for entry in range(start, stop):
            if matched[entry - start] == shared:
                keys[size], counts[size] = first_keys[entry], 1
                size += 1
        stops[row] = size


def overlaps(features: Features, pair: Pair, unit: Unit, longest: int) -> np.ndarray:
    """float32 `[rows, sizes, 6]`: three counts and three ratios for each size of n-gram.

    The counts are of those that are shared, only first and only second. The ratios are the Jaccard index and
    the share of each text that is shared. In a symmetric pair, the text with fewer counts as the first.
    """
    first, second = _both(features, pair, unit, longest)
    shared = Compared(pair, "shared", unit, longest).keys(features)
    found = np.zeros((len(first), min(longest, _SIZES), 2 * COUNTS), np.float32)
    _measure_overlaps((shared.arrays, first.arrays, second.arrays), pair.symmetric, found)
    return found


@kernel
def _measure_overlaps(sides: tuple[tuple[np.ndarray, ...], ...], symmetric: bool, found: np.ndarray) -> None:
    """Fill `found` as `overlaps` describes, from the keys that are shared, the first's and the second's."""
    for row in range(len(found)):
        for side in range(COUNTS):
            starts, stops, keys, _ = sides[side]
            for entry in range(starts[row], stops[row]):
                if keys[entry] & SIZE <= found.shape[1]:
                    found[row, (keys[entry] & SIZE) - 1, side] += 1
        for size in range(found.shape[1]):
            figures = found[row, size]
            shared, first, second = figures[0], figures[1], figures[2]
            if symmetric and first > second:
                first, second = second, first
            figures[1], figures[2] = first - shared, second - shared
            figures[3] = shared / max(first + second - shared, 1)
            figures[4], figures[5] = shared / max(first, 1), shared / max(second, 1)


def choose_pairs(features: Features, asked: tuple[str, ...]) -> tuple[Pair, ...]:
    """`asked` has the values of `--pair`."""
    return find_pairs(features)


def find_pairs(features: Features) -> tuple[Pair, ...]:
    """The text columns that have more in common within a row than across rows, the closest first."""
    if len(features.layout.texts) < 2:
        return ()
    rows = np.sort(np.random.default_rng(0).permutation(len(features))[:_SAMPLE_ROWS])
    sample = Features(features.frame[rows], features.layout, features.workers)
    words = {column: Grams(column, "words", 2).keys(sample) for column in features.layout.texts}
    found = []
    for first, second in combinations(words, 2):
        filled = np.flatnonzero((words[first].lengths > 0) & (words[second].lengths > 0))
        if len(filled) < _FEWEST_FILLED:
            continue
        left, right = words[first][filled], words[second][filled]
        within = _jaccard(sample, left, right)
        moved = np.roll(np.arange(len(filled)), len(filled) // 2)
        across = _jaccard(sample, left, right[moved])
        excess = within - across
        if excess.mean() <= max(_LEAST_EXCESS, _STANDARD_ERRORS * excess.std() / np.sqrt(len(filled))):
            continue
        lengths = [np.log(sample.get(texts, column).lengths[filled]).mean() for column in (first, second)]
        ratio = float(np.exp(abs(lengths[0] - lengths[1])))
        # Symmetric columns are as long, and as close to each other's texts as to their own.
        own = _jaccard(sample, left, left[moved])
        symmetric = bool(ratio < _SYMMETRIC_LENGTH_RATIO and across.mean() >= _SYMMETRIC_OVERLAP * own.mean())
        found.append((excess.mean(), Pair(first, second, symmetric, uneven=ratio > _UNEVEN_LENGTH_RATIO)))
    return tuple(pair for _, pair in sorted(found, key=lambda item: -item[0])[:MOST_PAIRS])


def _jaccard(sample: Features, first: Sparse, second: Sparse) -> np.ndarray:
    shared = _compare(sample, first, second, True).lengths
    return shared / np.maximum(first.lengths + second.lengths - shared, 1)
