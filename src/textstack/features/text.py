"""Text columns as normalised code points, ready for the kernels."""

import unicodedata
from dataclasses import dataclass

import numpy as np

from textstack.features.store import Features
from textstack.kernels.compile import kernel, subkernel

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
_UNSTABLE = 1 << 28
"""Only in `_FOLDINGS`: NFKC may join this character to its neighbour, or turn it into several."""
BLANK = SPACE | ord(" ")

_LEAST_ROWS_A_THREAD = 2000
"""Fewer are not worth handing to another thread."""
_LONGEST_FOLDING = 3
"""Unicode's case folding turns one character into at most three."""
# What each code point folds to, filled in as characters are met. Untouched pages cost no memory.
_FOLDINGS = np.zeros((0x110000, _LONGEST_FOLDING), np.int32)
# The two large blocks of plain characters, so that they need not be looked up one by one.
for _block, _kind in ((np.arange(0x4E00, 0xA000), DENSE), (np.arange(0xAC00, 0xD7A4), DENSE | LETTER)):
    _FOLDINGS[_block, 0] = _block | _kind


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

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The form in which kernels take it."""
        return self.starts, self.stops, self.points

    def string(self, row: int) -> str:
        """The normalised text of one row, with its outer blanks."""
        return (self.points[self.starts[row] : self.stops[row]] & CODE).tobytes().decode("utf-32-le")


def texts(features: Features, column: str) -> Texts:
    """A text column after NFKC normalisation, case folding and collapsing of white space."""
    series = features.frame.get_column(column)

    def some(rows: slice) -> Texts:
        whole = rows.stop - rows.start == len(features)
        return normalise((series if whole else series[rows]).to_list())

    parts = features.workers.over(len(features), some, _LEAST_ROWS_A_THREAD)
    if len(parts) == 1:
        return parts[0]
    stops = np.cumsum(np.concatenate([part.lengths for part in parts]))
    return Texts(np.concatenate([part.points for part in parts]), np.append(0, stops[:-1]), stops)


def normalise(strings: list[str]) -> Texts:
    """NFKC is slow, and for most characters it depends on nothing else. So a table maps them one by one, and
    only the rows with other characters go through the full algorithm.
    """
    text, unstable = _folded(strings)
    if not len(unstable):
        return text
    strings = strings.copy()
    for row in unstable.tolist():
        strings[row] = unicodedata.normalize("NFKC", strings[row])
    return _folded(strings)[0]


def _folded(strings: list[str]) -> tuple[Texts, np.ndarray]:
    """The strings through `_FOLDINGS`, and the rows that have an unstable character."""
    lengths = np.fromiter(map(len, strings), np.int64, len(strings))
    codes = np.frombuffer("".join(strings).encode("utf-32-le"), np.int32)
    points = np.empty(_LONGEST_FOLDING * len(codes) + 2 * len(lengths), np.int32)
    edges, unstable = np.empty(len(lengths) + 1, np.int64), np.empty(len(lengths), np.int64)
    while (count := _fold(codes, lengths, _FOLDINGS, points, edges, unstable)) < 0:
        met = np.flatnonzero(np.bincount(codes))
        for code in met[_FOLDINGS[met, 0] == 0].tolist():
            folded = _folding(chr(code))
            # The first point goes in last, because other threads take it as the sign that all are there.
            _FOLDINGS[code, 1 : len(folded)] = folded[1:]
            _FOLDINGS[code, 0] = folded[0]
    return Texts(points[: edges[-1]], edges[:-1], edges[1:]), unstable[:count]


def _folding(character: str) -> list[int]:
    normal, first = unicodedata.normalize("NFKC", character), unicodedata.normalize("NFKD", character)[0]
    # Marks, and the vowels and final consonants of Korean, combine with the character before them.
    joins = unicodedata.category(first)[0] == "M" or "\u1160" <= first <= "\u11ff"
    plain = normal if len(normal) == 1 else character
    case = UPPER if plain.isupper() else 0
    folded = [ord(part) | _flags(part) | case for part in plain.casefold()]
    if joins or len(normal) > 1:
        folded[0] |= _UNSTABLE
    return folded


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
        return DENSE | LETTER if unicodedata.name(character, "").startswith("HANGUL") else DENSE
    return LETTER | DIGIT if category[0] == "N" else LETTER


@kernel
def _fold(
    codes: np.ndarray,
    lengths: np.ndarray,
    foldings: np.ndarray,
    points: np.ndarray,
    edges: np.ndarray,
    unstable: np.ndarray,
) -> int:
    """Write each row's folded codes to `points[edges[row]:edges[row + 1]]`, between single blanks.

    Lists the unstable rows and returns their number, or -1 at a code that has no folding yet.
    """
    read = size = count = edges[0] = 0
    for row in range(len(lengths)):
        points[size] = BLANK
        size += 1
        flags = 0
        for position in range(read, read + lengths[row]):
            code = np.uint32(codes[position])
            first = foldings[code, 0]
            if first == 0:
                return -1
            flags |= first
            if not first & SPACE:
                for part in range(_LONGEST_FOLDING):
                    if foldings[code, part] == 0:
                        break
                    points[size] = foldings[code, part] & ~_UNSTABLE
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
        if flags & _UNSTABLE:
            unstable[count] = row
            count += 1
    return count


@subkernel
def mix(state: np.uint64, value: np.uint64) -> np.uint64:
    """One step of a multiplicative hash. The high 32 bits are the best mixed."""
    turned = (state << np.uint64(29)) | (state >> np.uint64(35))
    return (turned ^ value) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(0xD1B54A32D192ED03)
