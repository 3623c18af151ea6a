"""Which rows have the same texts."""

from dataclasses import dataclass

import numpy as np

from textstack.features.store import Features
from textstack.features.text import CODE, DENSE, SPACE, mix, texts
from textstack.kernels.compile import kernel

_FEW_WORDS = 3
"""A column of fewer words a row, beside one with over twice as many, is taken for names or addresses."""
_SAMPLE = 200_000
"""The characters of a column from which its words a row are estimated. More are surer, and slower."""
_FIRST_UNSPACED = 0x0E00
"""The code point of Thai, the first of the scripts without spaces."""
_DENSE_PER_WORD = 3
_UNSPACED_PER_WORD = 6
"""Characters to a word without spaces. Dense ones count under both, so about two of them make a word."""


_COMMON_SHARE = 0.1
"""A text that fills more of the table than this will recur in new rows too, so it is not a group."""
_ALWAYS_GROUPED = 5
"""This many copies are a group even in a table so small that they fill over `_COMMON_SHARE` of it."""


def text_fingerprints(features: Features, columns: tuple[str, ...] | None = None) -> np.ndarray:
    """uint64 `[rows]`, equal where the normalised texts are equal, and 0 where all are empty."""
    fingerprints = np.zeros(len(features), np.uint64)
    either_order = {pair.second: pair.first for pair in features.layout.pairs if pair.symmetric}
    for column in _content_columns(features) if columns is None else columns:
        text = features.get(texts, column)
        salt = features.layout.texts.index(either_order.get(column, column)) + 1
        _add_fingerprints(text.points, text.starts, text.stops, salt, fingerprints)
    return fingerprints


def _content_columns(features: Features) -> list[str]:
    """The text columns, less names or addresses beside real text: a copy from another sender is a copy."""
    layout = features.layout
    if len(layout.texts) < 2:
        return list(layout.texts)
    words: dict[str, float] = {}
    for column in layout.texts:
        text = features.get(texts, column)
        points = text.points[:_SAMPLE]
        rows = max(int(np.count_nonzero((text.starts < _SAMPLE) & (text.lengths > 0))), 1)
        unspaced = (
            np.count_nonzero(points & DENSE) / _DENSE_PER_WORD
            + np.count_nonzero((points & CODE) >= _FIRST_UNSPACED) / _UNSPACED_PER_WORD
        )
        words[column] = float((np.count_nonzero(points & SPACE) + unspaced) / rows - 1)
    paired = {name for pair in layout.pairs for name in (pair.first, pair.second)}
    least = min(_FEW_WORDS, max(words.values()) / 2)
    return [column for column in layout.texts if column in paired or words[column] >= least]


@kernel
def _add_fingerprints(
    points: np.ndarray, starts: np.ndarray, stops: np.ndarray, salt: int, fingerprints: np.ndarray
) -> None:
    """Add a salted hash of each row's code points to `fingerprints`. A sum ignores the columns' order."""
    for row in range(len(starts)):
        if stops[row] > starts[row]:
            state = np.uint64(salt)
            for point in points[starts[row] : stops[row]]:
                state = mix(state, np.uint64(point & CODE))
            fingerprints[row] += state


def repeat_groups(fingerprints: np.ndarray) -> np.ndarray:
    """A group number for each row, shared by rows with the same non-zero fingerprint."""
    _, first, groups, sizes = np.unique(
        fingerprints, return_index=True, return_inverse=True, return_counts=True
    )
    rows = len(fingerprints)
    largest_group = max(_COMMON_SHARE * rows, min(_ALWAYS_GROUPED, rows // 2))
    alone = (fingerprints == 0) | (sizes[groups] > largest_group)
    return np.where(alone, np.arange(rows), first[groups])


@dataclass(frozen=True, eq=False)
class Repeats:
    groups: np.ndarray
    """int64 `[rows]`: the first of the rows that belong in one fold with this one."""
    identical: int
    """The rows that repeat an earlier row's text."""
    near: int
    """The further rows that nearly do."""
    everywhere: int
    """Those of them that are in no group, because their text is too common to keep in one fold."""


def find_repeats(features: Features) -> Repeats:
    fingerprints = text_fingerprints(features)
    groups = repeat_groups(fingerprints)
    filled = np.sort(fingerprints[fingerprints > 0])
    identical = int((filled[1:] == filled[:-1]).sum())
    return Repeats(groups, identical, 0, identical - int((groups != np.arange(len(groups))).sum()))
