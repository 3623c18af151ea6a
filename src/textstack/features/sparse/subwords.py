"""A row as a sequence of tokens, each a bag of hashed pieces: the token itself and its character n-grams."""

from dataclasses import dataclass

import numpy as np

from textstack.base.stored import Stored, require
from textstack.features.sparse.grams import find_slot, gram_key, hold_keys, next_word, slot_table
from textstack.features.sparse.pairs import Compared, keeps_order
from textstack.features.sparse.rows import Sparse, fill_rows, longest_row
from textstack.features.store import Features, Layout, Pair
from textstack.features.text import CODE, DENSE, MARK, SPACE, mix, texts
from textstack.kernels.compile import kernel, subkernel

# The value of a token's first piece describes the token. That of its other pieces is 0.
PLACE = 15
"""From 1 to 15 along its text, or 0 for padding."""
MATCHED = 16
"""The other text of the pair has its word too."""
COLUMN = 32
"""Times its column's number, from 1 to 7."""

PADDING = 2
"""Tokens before, between and after the texts, so that no window of three reaches into two of them."""
_MOST_PIECES = 5
"""The room that is set aside for each character."""
_LAST_COLUMN = 7
"""The largest number that fits in a piece's byte. Later columns share it."""
_LONGEST_WORD, _CHUNK = 14, 3
"""A longer run of letters is cut into chunks. A lower limit would cut more real words too."""
_HANGUL, _HANGUL_END, _FINALS = 0xAC00, 0xD7A4, 28
"""Unicode's Korean syllables. Each run of `_FINALS` differs only in its last consonant."""


@dataclass(frozen=True)
class Subwords(Stored):
    """The tokens of `columns`, in order. The texts of `pair` are told apart if it keeps their order.

    A token is a word, a symbol, or a Chinese, Japanese or Korean character. A run of letters too long for a
    word, as in Thai, is cut into short tokens.
    """

    columns: tuple[str, ...]
    pair: Pair | None = None
    title = "tokens in order"

    def check(self) -> None:
        require(self.columns, "a column to read")
        if self.pair:
            require({self.pair.first, self.pair.second} <= set(self.columns), "the pair among the columns")

    def check_use(self, layout: Layout) -> None:
        layout.require_texts(*self.columns)

    def keys(self, features: Features) -> Sparse:
        return features.get(_subwords, self)


def _subwords(features: Features, source: Subwords) -> Sparse:
    pair = source.pair
    paired = (pair.first, pair.second) if pair else ()
    numbers = {name: min(number, _LAST_COLUMN) for number, name in enumerate(source.columns, 1)}
    if pair and not keeps_order(pair):
        numbers[pair.second] = numbers[pair.first]
    columns = {name: features.get(texts, name) for name in source.columns}
    shared = Compared(pair, "shared", "words", 1).keys(features) if pair else None

    def fill(rows: slice, out: Sparse) -> None:
        for name, text in columns.items():
            words = shared[rows] if shared and name in paired else Sparse.empty(len(out), np.uint8)
            _append_tokens(text[rows].arrays, numbers[name] * COLUMN, words.arrays, out.arrays)

    room = sum(_MOST_PIECES * text.lengths + PADDING for text in columns.values())
    return fill_rows(features.workers, np.add(room, PADDING), np.uint8, fill)


@kernel
def _append_tokens(
    text: tuple[np.ndarray, ...],
    column: int,
    shared: tuple[np.ndarray, ...],
    out: tuple[np.ndarray, ...],
) -> None:
    """Add one text's pieces and the padding to the end of each row. `shared` has the words to mark."""
    starts, stops, keys, kinds = out
    text_starts, text_stops, text_points = text
    shared_starts, shared_stops, shared_keys, _ = shared
    slots = slot_table(longest_row(shared_starts, shared_stops))
    for row in range(len(starts)):
        points = text_points[text_starts[row] : text_stops[row]]
        first, last = shared_starts[row], shared_stops[row]
        mask = hold_keys(slots, shared_keys, first, last)
        size = _pad(keys, kinds, stops[row]) if stops[row] == starts[row] else stops[row]
        end = 0
        while end < len(points) - 1:
            start, end, state = next_word(points, end)
            word, kind = gram_key(state, 1), column
            if last > first and slots[find_slot(slots, mask, shared_keys, first, word)] >= first:
                kind |= MATCHED
            left = start
            while left < end:
                dense = points[left] & DENSE != 0
                if dense:
                    right = left + 1
                elif end - start > _LONGEST_WORD:
                    right = min(left + _CHUNK, end)
                else:
                    right = end
                while right < end and points[right] & MARK:
                    right += 1
                opening = size
                if right - left == end - start:
                    keys[size] = word
                    size += 1
                # The blank after a word counts as its last character.
                stop = right + (points[right] & SPACE != 0)
                size = _write_grams(points, 0 if dense else start - 1, left, stop, dense, keys, size)
                code = points[left] & CODE
                if _HANGUL <= code < _HANGUL_END:
                    # Endings and respellings change a syllable's last consonant and leave the rest.
                    # Sizes 6 and 7 keep these keys apart from those of n-grams.
                    keys[size] = gram_key(np.uint64(code), 6)
                    keys[size + 1] = gram_key(np.uint64((code - _HANGUL) // _FINALS), 6)
                    keys[size + 2] = gram_key(np.uint64((code - _HANGUL) % _FINALS), 7)
                    size += 3
                for entry in range(opening, size):
                    kinds[entry] = 0
                kinds[opening] = kind | (1 + PLACE * left // len(points))
                left = right
        stops[row] = _pad(keys, kinds, size)


@subkernel
def _write_grams(
    points: np.ndarray, floor: int, left: int, right: int, dense: bool, keys: np.ndarray, size: int
) -> int:
    """Write the n-grams that end in `points[left:right]` and start at `floor` or later.

    They have 2 or 3 characters if `dense`, else 3 to 5.
    """
    shortest, longest = (2, 3) if dense else (3, 5)
    for end in range(left + 1, right + 1):
        state = np.uint64(1)
        for length in range(1, min(longest, end - floor) + 1):
            state = mix(state, np.uint64(points[end - length] & CODE))
            if length >= shortest:
                keys[size] = gram_key(state, length)
                size += 1
    return size


@subkernel
def _pad(keys: np.ndarray, kinds: np.ndarray, size: int) -> int:
    for entry in range(size, size + PADDING):
        keys[entry], kinds[entry] = 0, COLUMN
    return size + PADDING
