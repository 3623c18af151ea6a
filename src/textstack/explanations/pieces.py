"""Cut a text as the user wrote it into pieces that can be highlighted, and find them in its normal form."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from textstack.features.text import CODE, DENSE, LETTER, MARK, SPACE, normalise

# Each character becomes one letter for its kind. No piece ends where NFKC could compose two characters or
# where a font would join them, so a piece normalises alone as it does within its text.
# The kinds: l letter, u letter of an unspaced script, p vowel written before its consonant, m mark,
# j joiner, a apostrophe, f half of a flag, s symbol.
_PIECE = re.compile(r"(?P<unspaced>[pu](?:(?<=p)u)?[mj]*)|l(?:[lmj]|a(?=l))*|ff?[mj]*|[samj](?:js|[mj])*")
_SPECIAL = {
    "\u200d": "j",
    **dict.fromkeys("'’", "a"),
    # Thai and Lao vowels, which are written before or after the consonant that they belong to.
    **dict.fromkeys("เแโใไເແໂໃໄ", "p"),
    **dict.fromkeys("ะาະາ", "m"),
    # The two halves of a flag, and skin tones.
    **dict.fromkeys(map(chr, range(0x1F1E6, 0x1F200)), "f"),
    **dict.fromkeys(map(chr, range(0x1F3FB, 0x1F400)), "m"),
}
_UNSPACED = ("THAI", "LAO", "KHMER", "MYANMAR")
_HAN, _KANA = re.compile("[\u4e00-\u9fff]+"), re.compile("[\u3041-\u3096]")
_LONGEST_RUN = 8
"""The most unspaced characters that join into one span, so that it stays about a word."""
_ALIKE = 3
"""They join if their weights are within this factor. Larger gives longer spans that hide more."""
_CACHED_CHARACTERS = 1 << 14
"""Room for the characters in common use in any script, with a bound for a server that runs for long."""


@dataclass(frozen=True, eq=False)
class Pieces:
    """Words and symbols, or single characters where words cannot be told apart. White space is in none."""

    text: str
    bounds: np.ndarray
    """`[pieces, 2]`: start and end, in code points."""
    unspaced: np.ndarray

    def __len__(self) -> int:
        return len(self.bounds)

    def owners(self, points: int) -> np.ndarray:
        """The piece that each of the normalised text's `points` characters, other than blanks, came from."""
        normal = normalise([self.text[start:end] for start, end in self.bounds.tolist()])
        ends = np.append(0, np.cumsum(normal.points & SPACE == 0))[normal.stops]
        return np.searchsorted(ends, np.arange(points), side="right").clip(max=len(self) - 1)

    def runs(self, ranges: list[range], weights: list[float]) -> list[list[int]]:
        """Positions in `ranges`, with touching characters of like weight together, as they form a word."""
        runs: list[list[int]] = []
        for position, (pieces, weight) in enumerate(zip(ranges, weights, strict=True)):
            first = pieces.start
            if (
                position
                and len(pieces) == len(ranges[position - 1]) == 1
                and len(runs[-1]) < _LONGEST_RUN
                and self.unspaced[first - 1 : first + 1].all()
                and self.bounds[first - 1, 1] == self.bounds[first, 0]
                and weight
                and all(1 / _ALIKE < weights[other] / weight < _ALIKE for other in runs[-1])
            ):
                runs[-1].append(position)
            else:
                runs.append([position])
        return runs

    def place(self, pieces: range) -> tuple[int, int]:
        """Where these pieces start and end in the text."""
        return int(self.bounds[pieces.start, 0]), int(self.bounds[pieces.stop - 1, 1])


def cut(text: str) -> Pieces:
    marked = text if _KANA.search(text) else _HAN.sub(_chinese_words, text)
    found = list(_PIECE.finditer(marked.translate({ord(c): _kind(c) for c in set(marked)})))
    bounds = np.array([match.span() for match in found], np.int64).reshape(-1, 2)
    return Pieces(text, bounds, np.array([match.lastgroup is not None for match in found], bool))


def _chinese_words(run: re.Match[str]) -> str:
    """A stand-in of the same length, in which each word is a symbol with marks, and so one piece."""
    import rjieba

    return "".join("#" + "\u0301" * (len(word) - 1) for word in rjieba.cut(run[0]))


@lru_cache(maxsize=_CACHED_CHARACTERS)
def _kind(character: str) -> str:
    if character in _SPECIAL:
        return _SPECIAL[character]
    points = normalise([character]).points
    if not len(points):
        return " "
    point = int(points[1])
    if point & MARK:
        return "m"
    if point & LETTER:
        return "u" if unicodedata.name(chr(point & CODE), "").startswith(_UNSPACED) else "l"
    return "u" if point & DENSE else "s"
