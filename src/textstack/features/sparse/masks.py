"""Where two texts differ: each with its shared words masked, and with its other words masked."""

from dataclasses import dataclass

import numpy as np

from textstack.base.stored import Stored
from textstack.features.sparse.grams import (
    count_points,
    find_slot,
    hold_keys,
    slot_table,
    word_sequences,
)
from textstack.features.sparse.pairs import Compared, readings
from textstack.features.sparse.rows import Sparse, longest_row
from textstack.features.store import Features, Layout, Pair
from textstack.features.text import CODE, Texts
from textstack.kernels.compile import kernel

_LONGEST = 3
"""Words in an n-gram: enough for a masked word with a neighbour on each side."""
_PADDING = _LONGEST - 1
"""Zeros before, between and after a row's masked texts, so that no n-gram reaches into two of them."""


@dataclass(frozen=True)
class Masked(Stored):
    """The word n-grams of "how _ _ cook rice" and of "_ do I _ _": what changed, and in what setting."""

    pair: Pair

    def check_use(self, layout: Layout) -> None:
        layout.require_texts(self.pair.first, self.pair.second)

    @property
    def title(self) -> str:
        return f"{self.pair.first} ~ {self.pair.second}: masked n-grams"

    def keys(self, features: Features) -> Sparse:
        return features.get(_masked_keys, self)


def _masked_keys(features: Features, source: Masked) -> Sparse:
    pair = source.pair
    first, second = (features.get(word_sequences, column) for column in (pair.first, pair.second))
    shared = Compared(pair, "shared", "words", 1).keys(features)
    # Each text is written twice, and four texts have five stretches of padding around them.
    each = 2 * (first.lengths + second.lengths) + 5 * _PADDING
    lengths = each * len(readings(pair))
    stops = np.cumsum(lengths)
    masked = Texts(np.zeros(int(lengths.sum()), np.int32), stops - lengths, stops)
    for number, symmetric in enumerate(readings(pair)):
        starts = masked.starts + number * each
        _mask((first.arrays, second.arrays), shared.arrays, symmetric, starts, masked.points)
    return count_points(features, masked, words=False, longest=_LONGEST)


@kernel
def _mask(
    sides: tuple[tuple[np.ndarray, ...], ...],
    shared: tuple[np.ndarray, ...],
    symmetric: bool,
    starts: np.ndarray,
    points: np.ndarray,
) -> None:
    """Write each row's four masked texts with one point a word, to be counted like characters."""
    shared_starts, shared_stops, shared_keys, _ = shared
    slots = slot_table(longest_row(shared_starts, shared_stops))
    for row in range(len(starts)):
        start, stop = shared_starts[row], shared_stops[row]
        mask = hold_keys(slots, shared_keys, start, stop)
        position = starts[row] + _PADDING
        for side in range(2):
            word_starts, word_stops, word_keys, _ = sides[side]
            words = word_keys[word_starts[row] : word_stops[row]]
            salt = 1 if symmetric else 1 + 2 * side
            after = len(words) + _PADDING
            for word in range(len(words)):
                both = slots[find_slot(slots, mask, shared_keys, start, words[word])] >= start
                code = np.int64(words[word]) >> 3
                points[position + word] = (salt + (0 if both else code)) & CODE
                points[position + after + word] = (salt + 1 + (code if both else 0)) & CODE
            position += 2 * after
