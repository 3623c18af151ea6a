"""Text columns as normalised code points, ready for the kernels."""

import threading
import unicodedata
from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.base.kernels import kernel
from textstack.features.store import Features

# A point is a Unicode code point in the low 21 bits, with these flags above it.
CODE = (1 << 21) - 1
SPACE = 1 << 21
LETTER = 1 << 22
"""Joins its neighbours into a word: letters and digits."""
MARK = 1 << 23
"""Belongs to the character before it."""
DENSE = 1 << 24
"""A whole syllable or more, as in Chinese, Japanese and Korean."""
DIGIT = 1 << 25
UPPER = 1 << 26
"""Was a capital before case folding. N-grams do not see it."""
SYMBOL = 1 << 27
BLANK = SPACE | ord(" ")

_LONGEST_FOLDING = 3
# What each code point folds to, filled in as characters are met. Untouched pages cost no memory.
_FOLDINGS = np.zeros((0x110000, _LONGEST_FOLDING), np.int32)
# The two large blocks of plain characters, so that they need not be looked up one by one.
for _block, _kind in ((np.arange(0x4E00, 0xA000), DENSE), (np.arange(0xAC00, 0xD7A4), DENSE | LETTER)):
    _FOLDINGS[_block, 0] = _block | _kind
_FILLING = threading.Lock()


@dataclass(frozen=True, eq=False)
class Texts:
    """Row `i` is `points[starts[i]:stops[i]]`: words between single blanks, or nothing if it is empty."""

    points: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: np.ndarray | slice) -> "Texts":
        return Texts(self.points, self.starts[rows], self.stops[rows])

    @property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    def string(self, row: int) -> str:
        """The normalised text of one row, with its outer blanks."""
        return (self.points[self.starts[row] : self.stops[row]] & CODE).tobytes().decode("utf-32-le")


def texts(features: Features, column: str) -> Texts:
    """A text column after NFKC normalisation, case folding and collapsing of white space."""
    series = features.column(column)
    parts = features.workers.over(
        len(series), lambda rows: normalise(series.slice(rows.start, rows.stop - rows.start)), 2000
    )
    if len(parts) == 1:
        return parts[0]
    stops = np.cumsum(np.concatenate([part.lengths for part in parts]))
    return Texts(np.concatenate([part.points for part in parts]), np.append(0, stops[:-1]), stops)


def normalise(series: pl.Series) -> Texts:
    """`Texts` for a String series with no nulls."""
    strings = series.to_list()
    joined = "".join(strings)
    if not joined.isascii():
        strings = series.str.normalize("NFKC").to_list()
        joined = "".join(strings)
    lengths = np.fromiter(map(len, strings), np.int64, len(strings))
    codes = np.frombuffer(joined.encode("utf-32-le"), np.int32)
    with _FILLING:
        for code in _first_met(codes, _FOLDINGS).tolist():
            character = chr(code)
            folded = [ord(part) | _flags(part) | UPPER * character.isupper() for part in character.casefold()]
            _FOLDINGS[code, : len(folded)] = folded
    points = np.empty(_LONGEST_FOLDING * len(codes) + 2 * len(lengths), np.int32)
    edges = np.zeros(len(lengths) + 1, np.int64)
    _fold(codes, lengths, _FOLDINGS, points, edges)
    return Texts(points[: edges[-1]], edges[:-1], edges[1:])


def _flags(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace() or category == "Cc" or character == "\u200b":
        return SPACE
    if category[0] == "M" or category == "Cf":
        return MARK
    if category[0] not in "LN" and character != "_":
        return SYMBOL
    if unicodedata.east_asian_width(character) == "W":
        # Korean has spaces between its words. Chinese and Japanese have none, so each character is one.
        return DENSE | LETTER * unicodedata.name(character, "").startswith("HANGUL")
    return LETTER | DIGIT * (category[0] == "N")


@kernel
def _first_met(codes: np.ndarray, foldings: np.ndarray) -> np.ndarray:
    """The distinct codes that have no folding yet."""
    found = np.empty(min(len(codes), len(foldings)), np.int32)
    count = 0
    for code in codes:
        if foldings[code, 0] == 0:
            foldings[code, 0] = -1
            found[count] = code
            count += 1
    for position in range(count):
        foldings[found[position], 0] = 0
    return found[:count]


@kernel
def _fold(
    codes: np.ndarray, lengths: np.ndarray, foldings: np.ndarray, points: np.ndarray, edges: np.ndarray
) -> None:
    """Write each row's folded codes to `points[edges[row]:edges[row + 1]]`, between single blanks."""
    read = size = 0
    for row in range(len(lengths)):
        points[size] = BLANK
        size += 1
        for code in codes[read : read + lengths[row]]:
            if not foldings[code, 0] & SPACE:
                for part in range(_LONGEST_FOLDING):
                    if foldings[code, part] == 0:
                        break
                    points[size] = foldings[code, part]
                    size += 1
            elif points[size - 1] != BLANK:
                points[size] = BLANK
                size += 1
        read += lengths[row]
        if size == edges[row] + 1:
            size -= 1
        elif points[size - 1] != BLANK:
            points[size] = BLANK
            size += 1
        edges[row + 1] = size


@kernel
def mix(state: np.uint64, value: np.uint64) -> np.uint64:
    """One step of a multiplicative hash. The high 32 bits are the best mixed."""
    turned = (state << np.uint64(29)) | (state >> np.uint64(35))
    return (turned ^ value) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(0xD1B54A32D192ED03)
