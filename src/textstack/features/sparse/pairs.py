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
_SAMPLE = 1000
_SIZES = 3
COUNTS = 3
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
    most, size = longest_row(first[0], first[1]), starts[0]
    slots, matched = slot_table(most), np.empty(most, np.uint8)
    for row in range(len(starts)):
        start, stop = first[0][row], first[1][row]
        mask = hold_keys(slots, first[2], start, stop)
        for entry in range(start, stop):
            matched[entry - start] = False
        starts[row] = size
        for key in second[2][second[0][row] : second[1][row]]:
            entry = slots[find_slot(slots, mask, first[2], start, key)]
            if entry >= start:
                matched[entry - start] = True
            elif not shared:
                keys[size], counts[size] = key ^ salt, 1
                size += 1
        for entry in range(start, stop):
            if matched[entry - start] == shared:
                keys[size], counts[size] = first[2][entry], 1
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


def find_pairs(features: Features) -> tuple[Pair, ...]:
    """The text columns that have more in common within a row than across rows, the closest first."""
    if len(features.layout.texts) < 2:
        return ()
    rows = np.sort(np.random.default_rng(0).permutation(len(features))[:_SAMPLE])
    sample = Features(features.frame[rows], features.layout, features.workers)
    words = {column: Grams(column, "words", 2).keys(sample) for column in features.layout.texts}
    found = []
    for first, second in combinations(words, 2):
        filled = np.flatnonzero((words[first].lengths > 0) & (words[second].lengths > 0))
        if len(filled) < 8:
            continue
        left, right = words[first][filled], words[second][filled]
        within = _jaccard(sample, left, right)
        moved = np.roll(np.arange(len(filled)), len(filled) // 2)
        across = _jaccard(sample, left, right[moved])
        excess = within - across
        if excess.mean() > max(0.01, 3 * excess.std() / np.sqrt(len(filled))):
            lengths = [np.log(sample.get(texts, column).lengths[filled]).mean() for column in (first, second)]
            ratio = float(np.exp(abs(lengths[0] - lengths[1])))
            # Symmetric columns are as long, and as close to each other's texts as to their own.
            own = _jaccard(sample, left, left[moved])
            symmetric = bool(ratio < 1.16 and across.mean() >= 0.75 * own.mean())
            found.append((excess.mean(), Pair(first, second, symmetric, uneven=ratio > 8)))
    return tuple(pair for _, pair in sorted(found, key=lambda item: -item[0])[:MOST_PAIRS])


def _jaccard(sample: Features, first: Sparse, second: Sparse) -> np.ndarray:
    shared = _compare(sample, first, second, True).lengths
    return shared / np.maximum(first.lengths + second.lengths - shared, 1)
