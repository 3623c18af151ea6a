"""Hashed character and word n-grams, counted straight from code points."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from textstack.base.kernels import kernel
from textstack.base.stored import Stored
from textstack.features.sparse import Sparse, fill_rows
from textstack.features.store import Features
from textstack.features.text import CODE, DENSE, LETTER, MARK, SPACE, Texts, mix, texts

Unit = Literal["chars", "words"]

SIZE = 7
"""A key is 29 bits of hash, above 3 bits that hold the size of its n-gram."""


@dataclass(frozen=True)
class Grams(Stored):
    """The n-grams of one text column.

    Character n-grams run across blanks, up to `longest` characters. A dense character (Chinese, Japanese,
    Korean) counts double unless it is the last, so 5 means three of them. A word is a run of letters,
    digits and marks, or one ideograph or symbol. With `gap`, two words also form a pair when up to that
    many words stand between them.
    """

    column: str
    unit: Unit
    longest: int
    gap: int = 0

    @property
    def title(self) -> str:
        return f"{self.column}: n-grams"

    def keys(self, features: Features) -> Sparse:
        """Each row's distinct keys, and how often each occurs."""
        return features.get(count_grams, self)

    def spans(self, text: Texts, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The key of each n-gram in a row, and `[n-grams, 2]` positions of its start and end."""
        points = text.points[text.starts[row] : text.stops[row]]
        room = len(points) * (self.longest + self.gap)
        keys, spans = np.empty(room, np.uint32), np.empty((room, 2), np.int32)
        found = _emit(points, self.unit == "words", self.longest, self.gap, keys, spans)
        return keys[:found], spans[:found]


def count_grams(features: Features, grams: Grams) -> Sparse:
    text = features.get(texts, grams.column)
    return count_points(features, text, grams.unit == "words", grams.longest, grams.gap)


def word_sequences(features: Features, column: str) -> Sparse:
    """The key of each word of a text, in order and with repeats."""
    return count_points(features, features.get(texts, column), words=True, longest=1, distinct=False)


def count_points(
    features: Features, text: Texts, words: bool, longest: int, gap: int = 0, distinct: bool = True
) -> Sparse:
    room = text.lengths * (longest + gap)

    def fill(rows: slice, out: Sparse) -> None:
        most = int(room[rows].max())
        scratch = np.empty(most, np.uint32), np.empty((0, 2), np.int32), slot_table(most)
        some = text.starts[rows], text.stops[rows], text.points
        _count(some, words, longest, gap, distinct, *scratch, out.arrays)

    return fill_rows(features.workers, room, np.uint8, fill)


def slot_table(most: int) -> np.ndarray:
    """An empty hash table for `find_slot`, for rows of up to `most` keys."""
    return np.full(max(4096, 1 << (4 * most).bit_length()), -1, np.int64)


@kernel
def slot_mask(keys: int) -> int:
    """One less than the number of slots to use for a row, so that short rows stay in the cache."""
    size = 4096
    while size < 4 * keys:
        size *= 2
    return size - 1


@kernel
def find_slot(slots: np.ndarray, mask: int, keys: np.ndarray, start: int, key: int) -> int:
    """The slot that holds the position of `key` in `keys`, or else the free slot for it.

    Positions before `start` belong to earlier rows and count as free, so the table is never cleared.
    """
    slot = (key >> 3) & mask
    while slots[slot] >= start and keys[slots[slot]] != key:
        slot = (slot + 1) & mask
    return slot


@kernel
def _key(state: np.uint64, size: int) -> np.uint32:
    return np.uint32((mix(state, np.uint64(size)) >> np.uint64(35) << np.uint64(3)) | np.uint64(size))


@kernel
def _emit(
    points: np.ndarray, words: bool, longest: int, gap: int, keys: np.ndarray, spans: np.ndarray
) -> int:
    """Write the key of every n-gram of one text, and its span if `spans` has room. Returns their number."""
    found = 0
    locate = len(spans) > 0
    if not words:
        for start in range(len(points)):
            state = np.uint64(0)
            used = 0
            end = start
            while used < longest and end < len(points):
                state = mix(state, np.uint64(points[end] & CODE))
                used += 2 if points[end] & DENSE else 1
                end += 1
                keys[found] = _key(state, end - start)
                if locate:
                    spans[found, 0], spans[found, 1] = start, end
                found += 1
        return found

    hashes = np.empty(len(points), np.uint64)
    begins = np.empty(len(points), np.int32)
    word = end = 0
    while end < len(points):
        start = end
        end += 1
        if points[start] & SPACE:
            continue
        state = mix(np.uint64(0), np.uint64(points[start] & CODE))
        joins = LETTER | MARK if points[start] & LETTER else MARK
        while end < len(points) and points[end] & joins:
            state = mix(state, np.uint64(points[end] & CODE))
            end += 1
        hashes[word], begins[word] = state, start
        for back in range(min(longest + gap, word + 1)):
            if back >= longest:
                keys[found] = _key(mix(hashes[word], hashes[word - back]), SIZE)
            else:
                state = mix(state, hashes[word - back]) if back else state
                keys[found] = _key(state, back + 1)
            if locate:
                spans[found, 0], spans[found, 1] = begins[word - back], end
            found += 1
        word += 1
    return found


@kernel
def _count(
    text: tuple[np.ndarray, ...],
    words: bool,
    longest: int,
    gap: int,
    distinct: bool,
    emitted: np.ndarray,
    no_spans: np.ndarray,
    slots: np.ndarray,
    out: tuple[np.ndarray, ...],
) -> None:
    """Write each text's keys in order of appearance: if `distinct`, each once and with its count."""
    text_starts, text_stops, points = text
    starts, stops, keys, counts = out
    size = starts[0]
    for row in range(len(starts)):
        found = _emit(points[text_starts[row] : text_stops[row]], words, longest, gap, emitted, no_spans)
        mask = slot_mask(found)
        start = starts[row] = size
        for key in emitted[:found]:
            slot = find_slot(slots, mask, keys, start, key)
            if slots[slot] < start or not distinct:
                slots[slot] = size
                keys[size] = key
                counts[size] = 1
                size += 1
            elif counts[slots[slot]] < 255:
                counts[slots[slot]] += 1
        stops[row] = size
