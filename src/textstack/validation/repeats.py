"""Which rows have the same texts."""

import numpy as np

from textstack.features.store import Features
from textstack.features.text import CODE, DENSE, SPACE, mix, texts
from textstack.kernels.compile import kernel

_FEW_WORDS = 3
_SAMPLE = 200_000


def text_fingerprints(features: Features) -> np.ndarray:
    """uint64 `[rows]`, equal where the normalised texts are equal, and 0 where all are empty."""
    fingerprints = np.zeros(len(features), np.uint64)
    either_order = {pair.second: pair.first for pair in features.layout.pairs if pair.symmetric}
    for column in _telling_columns(features):
        text = features.get(texts, column)
        salt = features.layout.texts.index(either_order.get(column, column)) + 1
        _add_fingerprints(text.points, text.starts, text.stops, salt, fingerprints)
    return fingerprints


def _telling_columns(features: Features) -> list[str]:
    """The text columns, less names or addresses beside real text: a copy from another sender is a copy."""
    layout = features.layout
    if len(layout.texts) < 2:
        return list(layout.texts)
    words: dict[str, float] = {}
    for column in layout.texts:
        text = features.get(texts, column)
        points = text.points[:_SAMPLE]
        rows = max(int(np.count_nonzero((text.starts < _SAMPLE) & (text.lengths > 0))), 1)
        # Scripts without spaces have a word in about every two dense characters, or six other ones.
        unspaced = np.count_nonzero(points & DENSE) / 3 + np.count_nonzero(points & CODE >= 0x0E00) / 6
        words[column] = float((np.count_nonzero(points & SPACE) + unspaced) / rows - 1)
    paired = {name for pair in layout.pairs for name in (pair.first, pair.second)}
    least = min(_FEW_WORDS, max(words.values()) / 2)
    return [column for column in layout.texts if column in paired or words[column] >= least]


@kernel
def _add_fingerprints(
    points: np.ndarray, starts: np.ndarray, stops: np.ndarray, salt: int, fingerprints: np.ndarray
) -> None:
    for row in range(len(starts)):
        if stops[row] > starts[row]:
            state = np.uint64(salt)
            for point in points[starts[row] : stops[row]]:
                state = mix(state, np.uint64(point & CODE))
            fingerprints[row] += state
