"""Comparing two text columns: which ones to compare, what they share, and by how much."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from textstack.base.stored import Stored
from textstack.features.pair_option import named_pairs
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
_ALIKE_LENGTH_RATIO, _ALIKE_OVERLAP = 1.16, 0.75
"""Looser bounds give more pairs a symmetric reading too, which helps only texts of one kind."""
_UNEVEN_LENGTH_RATIO = 8
"""Past this, nearly all of the longer text is unshared, whatever the shorter one says."""
_SIZES = 3
"""The sizes of n-gram whose overlap is measured. Each adds six features."""
COUNTS = 3
"""Of the figures of one overlap, this many are counts, and as many more are ratios."""
SECOND = 0x5BD1E990
"""Turns a key into another of the same size, to tell the second text's n-grams from the first's."""


@dataclass(frozen=True)
class TwoWayPair(Pair):
    """Two texts of one kind. Only the labels can tell whether their order matters.

    It has all that a symmetric pair has, and ordered features as well, so each fold learns which to use.
    """

    symmetric: bool = True


def keeps_order(pair: Pair) -> bool:
    return isinstance(pair, TwoWayPair) or not pair.symmetric


def readings(pair: Pair) -> tuple[bool, ...]:
    """For each way in which the pair is read, whether that way is symmetric. Its own way comes first."""
    return (True, False) if isinstance(pair, TwoWayPair) else (pair.symmetric,)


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
    """float32 `[rows, readings * sizes, 6]`: three counts and three ratios for each size of n-gram.

    The counts are of those that are shared, only first and only second. The ratios are the Jaccard index and
    the share of each text that is shared. In a symmetric reading, the text with fewer counts as the first.
    """
    first, second = _both(features, pair, unit, longest)
    shared = Compared(pair, "shared", unit, longest).keys(features)
    parts = []
    for symmetric in readings(pair):
        found = np.zeros((len(first), min(longest, _SIZES), 2 * COUNTS), np.float32)
        _measure_overlaps((shared.arrays, first.arrays, second.arrays), symmetric, found)
        parts.append(found)
    return np.concatenate(parts, axis=1)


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
    """The pairs that `asked`, the values of `--pair`, names. If it is empty, those that are found."""
    if not asked:
        return find_pairs(features)
    pairs = []
    for first, second, ordered in named_pairs(asked, features.layout):
        uneven = ordered and features.learn(likeness, first, second).uneven
        pairs.append(Pair(first, second, not ordered, uneven))
    return tuple(pairs)


def find_pairs(features: Features) -> tuple[Pair, ...]:
    """The text columns that have more in common within a row than across rows, the closest first."""
    found = []
    for first, second in combinations(features.layout.texts, 2):
        measured = features.learn(likeness, first, second)
        if measured.excess:
            pair = (
                TwoWayPair(first, second) if measured.alike else Pair(first, second, False, measured.uneven)
            )
            found.append((measured.excess, pair))
    return tuple(pair for _, pair in sorted(found, key=lambda item: -item[0])[:MOST_PAIRS])


class Likeness(NamedTuple):
    """How two text columns compare. It sees no label."""

    excess: float = 0.0
    """Their Jaccard index within rows, less that across rows. 0 if that is too small to trust."""
    alike: bool = False
    """They hold texts of one kind: as long, and as close to each other's texts as to their own."""
    uneven: bool = False


def likeness(features: Features, first: str, second: str) -> Likeness:
    sample = features.learn(_sample)
    left, right = (Grams(column, "words", 2).keys(sample) for column in (first, second))
    filled = np.flatnonzero((left.lengths > 0) & (right.lengths > 0))
    if len(filled) < _FEWEST_FILLED:
        return Likeness()
    left, right = left[filled], right[filled]
    moved = np.roll(np.arange(len(filled)), len(filled) // 2)
    across, own = _jaccard(sample, left, right[moved]), _jaccard(sample, left, left[moved])
    excess = _jaccard(sample, left, right) - across
    least = max(_LEAST_EXCESS, _STANDARD_ERRORS * excess.std() / np.sqrt(len(filled)))
    lengths = [np.log(sample.get(texts, column).lengths[filled]).mean() for column in (first, second)]
    ratio = float(np.exp(abs(lengths[0] - lengths[1])))
    return Likeness(
        excess=float(excess.mean()) if excess.mean() > least else 0.0,
        alike=bool(ratio < _ALIKE_LENGTH_RATIO and across.mean() >= _ALIKE_OVERLAP * own.mean()),
        uneven=ratio > _UNEVEN_LENGTH_RATIO,
    )


def _sample(features: Features) -> Features:
    rows = np.sort(np.random.default_rng(0).permutation(len(features))[:_SAMPLE_ROWS])
    return Features(features.frame[rows], features.layout, features.workers)


def _jaccard(sample: Features, first: Sparse, second: Sparse) -> np.ndarray:
    shared = _compare(sample, first, second, True).lengths
    return shared / np.maximum(first.lengths + second.lengths - shared, 1)
