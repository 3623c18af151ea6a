"""Comparing two text columns: which ones to compare, what they share, and by how much."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from textstack.base.kernels import kernel
from textstack.base.stored import Stored
from textstack.features.grams import SIZE, Grams, Unit, find_slot, slot_mask, slot_table
from textstack.features.sparse import Sparse, fill_rows
from textstack.features.store import Features, Pair
from textstack.features.text import texts

MOST_PAIRS = 3
_SAMPLE = 1000
_SIZES = 3
SECOND = 0x5BD1E990
"""Turns a key into another of the same size, to tell the second text's n-grams from the first's."""


@dataclass(frozen=True)
class Compared(Stored):
    """The n-grams that both texts of a pair have, or that only one has."""

    pair: Pair
    part: Literal["shared", "unshared"]
    unit: Unit
    longest: int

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
    room = first.lengths + second.lengths

    def fill(rows: slice, out: Sparse) -> None:
        most = int(room[rows].max())
        scratch = slot_table(most), np.zeros(most, np.bool_)
        _split_keys(first[rows].arrays, second[rows].arrays, shared, salt, *scratch, out.arrays)

    return fill_rows(features.workers, room, np.uint8, fill)


@kernel
def _split_keys(
    first: tuple[np.ndarray, ...],
    second: tuple[np.ndarray, ...],
    shared: bool,
    salt: int,
    slots: np.ndarray,
    matched: np.ndarray,
    out: tuple[np.ndarray, ...],
) -> None:
    """Write each row's intersection, or its symmetric difference with the second's keys salted."""
    starts, stops, keys, counts = out
    size = starts[0]
    for row in range(len(starts)):
        start, stop = first[0][row], first[1][row]
        mask = slot_mask(stop - start)
        for entry in range(start, stop):
            slots[find_slot(slots, mask, first[2], start, first[2][entry])] = entry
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


@kernel
def _count_sizes(rows: tuple[np.ndarray, ...], counts: np.ndarray) -> None:
    """`counts[row, size - 1]` is the number of keys of that size, for the sizes that it has room for."""
    starts, stops, keys, _ = rows
    for row in range(len(starts)):
        for key in keys[starts[row] : stops[row]]:
            if key & SIZE <= counts.shape[1]:
                counts[row, (key & SIZE) - 1] += 1


def overlaps(features: Features, pair: Pair, unit: Unit, longest: int) -> np.ndarray:
    """float32 `[rows, sizes, 3]`: for each n-gram size, how many are shared, only first and only second.

    In a symmetric pair, the smaller of the last two comes first.
    """
    sides = [Compared(pair, "shared", unit, longest).keys(features), *_both(features, pair, unit, longest)]
    counts = np.zeros((3, len(features), min(longest, _SIZES)), np.float32)
    for side, out in zip(sides, counts, strict=True):
        _count_sizes(side.arrays, out)
    counts[1:] -= counts[0]
    if pair.symmetric:
        counts[1], counts[2] = np.minimum(counts[1], counts[2]), np.maximum(counts[1], counts[2])
    return counts.transpose(1, 2, 0)


def overlap_ratios(counts: np.ndarray) -> np.ndarray:
    """From `overlaps`, `[rows, sizes, 3]`: the Jaccard index and the share of each text that is shared."""
    shared, first, second = counts[..., 0], counts[..., 1], counts[..., 2]
    wholes = np.stack([shared + first + second, shared + first, shared + second], axis=-1)
    return shared[..., None] / np.maximum(wholes, 1)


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
