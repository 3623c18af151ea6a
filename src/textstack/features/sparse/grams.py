"""Hashed character and word n-grams, counted straight from code points."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from textstack.base.stored import Stored, require
from textstack.features.sparse.rows import Sparse, fill_rows, longest_row
from textstack.features.store import Features, Layout
from textstack.features.text import CODE, DENSE, LETTER, MARK, SPACE, Texts, mix, texts
from textstack.kernels.compile import kernel, subkernel

Unit = Literal["chars", "words"]
GramSettings = tuple[bool, int, int]
"""`Grams` as kernels take them: whether the unit is words, `longest`, and the most words skipped."""

SIZE = 7
"""A key is 29 bits of hash, above 3 bits that hold the size of its n-gram."""
EMPTY = -1
"""A slot of a hash table that holds nothing."""
_FEWEST_SLOTS, _SLOTS_A_KEY = 4096, 4
"""An emptier table has fewer collisions, and takes more of the CPU's cache."""
_LONGEST = SIZE - 1
"""The size `SIZE` itself marks a pair of words with skipped words between them."""
_MOST_SKIPPED = 6
"""The limit of the setting `gap`. Each word that may be skipped needs room for one more key a word."""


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

    def check(self) -> None:
        require_longest(self.longest)
        require(0 <= self.gap <= _MOST_SKIPPED, f"a gap from 0 to {_MOST_SKIPPED}")

    def check_use(self, layout: Layout) -> None:
        layout.require_texts(self.column)

    @property
    def title(self) -> str:
        return f"{self.column}: n-grams"

    @property
    def recipe(self) -> GramSettings:
        return self.unit == "words", self.longest, self.gap

    def keys(self, features: Features) -> Sparse:
        """Each row's distinct keys, and how often each occurs."""
        return features.get(count_grams, self)

    def spans(self, text: Texts, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The key of each n-gram in a row, and `[n-grams, 2]` positions of its start and end."""
        points = text.points[text.starts[row] : text.stops[row]]
        room = len(points) * (self.longest + self.gap)
        keys, spans = np.empty(room, np.uint32), np.empty((room, 2), np.uint32)
        found = _emit(points, self.recipe, keys, spans.ravel())
        return keys[:found], spans[:found].astype(np.int32)


def require_longest(longest: int) -> None:
    """On loading: raise `Inconsistent` unless a key can hold the size of the longest n-gram."""
    require(1 <= longest <= _LONGEST, f"a longest n-gram from 1 to {_LONGEST}")


def count_grams(features: Features, grams: Grams) -> Sparse:
    text = features.get(texts, grams.column)
    return count_points(features, text, grams.unit == "words", grams.longest, grams.gap)


def word_sequences(features: Features, column: str) -> Sparse:
    """The key of each word of a text, in order and with repeats."""
    return count_points(features, features.get(texts, column), words=True, longest=1, distinct=False)


def count_points(
    features: Features, text: Texts, words: bool, longest: int, skip: int = 0, distinct: bool = True
) -> Sparse:
    def fill(rows: slice, out: Sparse) -> None:
        _count(text[rows].arrays, (words, longest, skip), distinct, out.arrays)

    return fill_rows(features.workers, text.lengths * (longest + skip), np.uint8, fill)


@subkernel
def slot_table(most: int) -> np.ndarray:
    """An empty hash table for `find_slot` or `count_row`, for rows of up to `most` keys."""
    slots = np.empty(slot_mask(most) + 1, np.int64)
    for slot in range(len(slots)):
        slots[slot] = EMPTY
    return slots


@subkernel
def slot_mask(keys: int) -> int:
    """One less than the number of slots to use for a row, so that short rows stay in the cache."""
    size = _FEWEST_SLOTS
    while size < _SLOTS_A_KEY * keys:
        size *= 2
    return size - 1


@subkernel
def find_slot(slots: np.ndarray, mask: int, keys: np.ndarray, start: int, key: np.uint32) -> int:
    """The slot that holds the position of `key` in `keys`, or else the free slot for it.

    Positions before `start` belong to earlier rows and count as free, so the table is never cleared.
    """
    slot = int(key >> 3) & mask
    while slots[slot] >= start and keys[slots[slot]] != key:
        slot = (slot + 1) & mask
    return slot


@subkernel
def hold_keys(slots: np.ndarray, keys: np.ndarray, start: int, stop: int) -> int:
    """Put the distinct `keys[start:stop]` where `find_slot` finds them, and return the mask to give it."""
    mask = slot_mask(stop - start)
    for entry in range(start, stop):
        slots[find_slot(slots, mask, keys, start, keys[entry])] = entry
    return mask


@subkernel
def next_word(points: np.ndarray, after: int) -> tuple[int, int, np.uint64]:
    """The start, end and hash of the first word from `after`, which is before the text's last blank."""
    start = after + (points[after] & SPACE != 0)
    state = mix(np.uint64(0), np.uint64(points[start] & CODE))
    joins = LETTER | MARK if points[start] & LETTER else MARK
    end = start + 1
    while end < len(points) and points[end] & joins:
        state = mix(state, np.uint64(points[end] & CODE))
        end += 1
    return start, end, state


@subkernel
def gram_key(state: np.uint64, size: int) -> np.uint32:
    """The top 29 bits of the hash, above the size."""
    return np.uint32((mix(state, np.uint64(size)) >> np.uint64(35) << np.uint64(3)) | np.uint64(size))


@kernel
def _emit(points: np.ndarray, recipe: GramSettings, keys: np.ndarray, spans: np.ndarray) -> int:
    """Write the key of every n-gram of one text, and its span if `spans` has room. Returns their number."""
    words, longest, skip = recipe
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
                keys[found] = gram_key(state, end - start)
                if locate:
                    spans[2 * found], spans[2 * found + 1] = start, end
                found += 1
        return found

    hashes, begins = np.empty(len(points), np.int64), np.empty(len(points), np.int64)
    word = end = 0
    while end < len(points) - 1:
        start, end, state = next_word(points, end)
        hashes[word], begins[word] = state, start
        for back in range(min(longest + skip, word + 1)):
            earlier = np.uint64(hashes[word - back])
            if back >= longest:
                keys[found] = gram_key(mix(np.uint64(hashes[word]), earlier), SIZE)
            else:
                state = mix(state, earlier) if back else state
                keys[found] = gram_key(state, back + 1)
            if locate:
                spans[2 * found], spans[2 * found + 1] = begins[word - back], end
            found += 1
        word += 1
    return found


@subkernel
def count_row(
    points: np.ndarray, recipe: GramSettings, slots: np.ndarray, keys: np.ndarray, counts: np.ndarray
) -> int:
    """Write one text's distinct keys in order of appearance, and their counts. Returns their number.

    A slot holds a key above its count, plus `EMPTY`. `slots` is empty before and after.
    """
    found = _emit(points, recipe, keys, keys[:0])
    mask, size, half = np.uint64(slot_mask(found)), np.uint64(0), np.uint64(32)
    for entry in range(np.uint64(found)):
        key = np.uint64(keys[entry])
        slot = (key >> np.uint64(3)) & mask
        content = np.uint64(slots[slot] - EMPTY)
        # Whether a key is new cannot be predicted, so only a collision takes a branch.
        while min(content, (content >> half) ^ key):
            slot = (slot + np.uint64(1)) & mask
            content = np.uint64(slots[slot] - EMPTY)
        slots[slot] = content | (key << half)
        keys[size] = slot
        size += np.uint64(content == 0)
    for entry in range(size):
        slot = keys[entry]
        content, slots[slot] = np.uint64(slots[slot] - EMPTY), EMPTY
        keys[entry], counts[entry] = content >> half, min(np.uint32(content), 255)
    return np.int64(size)  # type: ignore[return-value]


@kernel
def _count(
    text: tuple[np.ndarray, ...], recipe: GramSettings, distinct: bool, out: tuple[np.ndarray, ...]
) -> None:
    """Write each text's keys in order of appearance: if `distinct`, each once and with its count."""
    text_starts, text_stops, points = text
    starts, stops, keys, counts = out
    _, longest, skip = recipe
    slots = slot_table(longest_row(text_starts, text_stops) * (longest + skip))
    size = starts[0]
    for row in range(len(starts)):
        starts[row], own = size, points[text_starts[row] : text_stops[row]]
        if distinct:
            size += count_row(own, recipe, slots, keys[size:], counts[size:])
        else:
            size += _emit(own, recipe, keys[size:], keys[:0])
            for entry in range(starts[row], size):
                counts[entry] = 1
        stops[row] = size
