"""A text's words without what changes from copy to copy: punctuation, links, @names and numbers."""

from dataclasses import dataclass

import numpy as np

from textstack.features.sparse.rows import Sparse, fill_rows
from textstack.features.store import Features
from textstack.features.text import CODE, DENSE, DIGIT, LETTER, MARK, SPACE, mix, texts
from textstack.kernels.compile import kernel, subkernel

WORD = 6
"""The length of a word. In a script without spaces each character is a token, with a part of this length."""
_IDEOGRAPH, _UNSPACED_LETTER = WORD // 2, WORD // 3
_THAI, _AFTER_MYANMAR, _KHMER, _AFTER_KHMER = 0x0E00, 0x10A0, 0x1780, 0x1800
"""The alphabets without spaces. Lao and Tibetan lie between the first two."""
_AT, _COLON, _SLASH, _LAST_ASCII = ord("@"), ord(":"), ord("/"), 0x7F


@dataclass(frozen=True, eq=False)
class Wording:
    tokens: Sparse
    """Each row's tokens in order: their hashes, with their lengths as the values."""
    lengths: np.ndarray
    """int64 `[rows]`: the sum of the tokens' lengths."""
    fingerprints: np.ndarray
    """uint64 `[rows]`: equal where the tokens are, and 0 where there are none."""


def wording(features: Features, column: str) -> Wording:
    """Not a cached feature, because it is as large as the text and is needed once."""
    text = features.get(texts, column)

    def split(keep_numbers: bool) -> tuple[Wording, int]:
        lengths, fingerprints = np.zeros(len(text), np.int64), np.zeros(len(text), np.uint64)
        numbers = []

        def fill(rows: slice, out: Sparse) -> None:
            sums = lengths[rows], fingerprints[rows]
            numbers.append(_split(text[rows].arrays, keep_numbers, out.arrays, *sums))

        tokens = fill_rows(features.workers, text.lengths, np.uint8, fill)
        return Wording(tokens, lengths, fingerprints), sum(numbers)

    found, numbers = split(keep_numbers=False)
    # In a column that is mostly numbers, such as token ids, they are the words.
    return split(keep_numbers=True)[0] if numbers * WORD > found.lengths.sum() else found


@kernel
def _split(
    text: tuple[np.ndarray, ...],
    keep_numbers: bool,
    out: tuple[np.ndarray, ...],
    lengths: np.ndarray,
    fingerprints: np.ndarray,
) -> int:
    """Write the parts of a `Wording`. Returns how many words have a digit, which makes them numbers.

    A text ends with a blank, which ends every loop here.
    """
    text_starts, text_stops, points = text
    starts, stops, hashes, token_lengths = out
    size, numbers = starts[0], 0
    for row in range(len(starts)):
        starts[row], at = size, text_starts[row]
        while at < text_stops[row]:
            point = points[at]
            at += 1
            if not point & (LETTER | DENSE):
                if point & CODE == _AT:
                    while points[at] & (LETTER | DENSE | MARK):
                        at += 1
                continue
            length = _length(point)
            state, flags = mix(np.uint64(0), np.uint64(point & CODE)), point
            while points[at] & MARK or (length == WORD and _length(points[at]) == WORD):
                state = mix(state, np.uint64(points[at] & CODE))
                flags |= points[at]
                at += 1
            is_link = points[at] & CODE == _COLON and points[at + 1] & CODE == _SLASH
            if is_link:
                while not points[at] & SPACE and points[at] & CODE <= _LAST_ASCII:
                    at += 1
            elif flags & DIGIT and not keep_numbers:
                numbers += 1
            else:
                hashes[size], token_lengths[size] = state >> np.uint64(32), length
                lengths[row] += length
                fingerprints[row] = mix(fingerprints[row], state)
                size += 1
        stops[row] = size
    return numbers


@subkernel
def _length(point: int) -> int:
    """Of the token that starts with this point."""
    code = point & CODE
    if not point & LETTER:
        return _IDEOGRAPH
    unspaced = _THAI <= code < _AFTER_MYANMAR or _KHMER <= code < _AFTER_KHMER
    return _UNSPACED_LETTER if unspaced else WORD
