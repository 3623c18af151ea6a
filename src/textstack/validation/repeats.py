"""Which rows have the same texts, or nearly, and so belong in one fold."""

from dataclasses import dataclass

import numpy as np

from textstack.features.sparse.pairs import keeps_order
from textstack.features.store import Features
from textstack.features.text import CODE, DENSE, SPACE, mix, texts
from textstack.kernels.compile import kernel
from textstack.validation.bodies import find_bodies
from textstack.validation.copies import copy_groups
from textstack.validation.groups import first_equal, group_sizes, joined, links_of
from textstack.validation.wording import wording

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


def text_fingerprints(
    features: Features, columns: tuple[str, ...] | None = None, in_order: bool = False
) -> np.ndarray:
    """uint64 `[rows]`, equal where the normalised texts are equal, and 0 where all are empty.

    Two texts of one kind may stand in either order. With `in_order`, only if the model cannot see the order.
    """
    fingerprints = np.zeros(len(features), np.uint64)
    either_order = {
        pair.second: pair.first
        for pair in features.layout.pairs
        if pair.symmetric and not (in_order and keeps_order(pair))
    }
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
    return _widest([first_equal(fingerprints)])


def _most_rows(rows: int) -> float:
    """The size of the largest group that is allowed."""
    return max(_COMMON_SHARE * rows, min(_ALWAYS_GROUPED, rows // 2))


def _widest(levels: list[np.ndarray]) -> np.ndarray:
    """Of ever wider groupings, each row's widest group that is not too large."""
    groups = np.arange(len(levels[0]))
    for level in levels:
        groups = np.where(group_sizes(level) <= _most_rows(len(groups)), level, groups)
    return groups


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
    exact = first_equal(text_fingerprints(features))
    levels = [exact]
    for links in _near_links(features):
        levels.append(joined(levels[-1], links))
    groups = _widest(levels)
    identical, grouped = _repeating(exact), _repeating(_widest([exact]))
    return Repeats(groups, identical, _repeating(groups) - grouped, identical - grouped)


def _repeating(groups: np.ndarray) -> int:
    """The number of rows that are not the first of their group."""
    return int(np.count_nonzero(groups != np.arange(len(groups))))


def _near_links(features: Features) -> list[np.ndarray]:
    """For each level of `copy_groups`, links between rows that are copies in a body or in every column."""
    most_rows = _most_rows(len(features))
    wordings = {name: wording(features, name) for name in _content_columns(features)}
    levels = {name: copy_groups(each, most_rows, features.workers) for name, each in wordings.items()}
    if len(levels) < 2:
        return [links_of(groups) for column in levels.values() for groups in column]
    bodies = find_bodies(wordings, features.layout.pairs, most_rows)
    cells = {name: text_fingerprints(features, (name,)) for name in levels}
    found = []
    for level in range(len(next(iter(levels.values())))):
        groupings = [_widest(levels[name][: level + 1]) for name in bodies]
        groupings.append(_in_every_column([(cells[name], levels[name][level]) for name in levels]))
        found.append(np.hstack([links_of(groups) for groups in groupings]))
    return found


def _in_every_column(columns: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The groups of rows that are equal or in one group in each column, from its fingerprints and groups."""
    rows = len(columns[0][0])
    common, filled = np.zeros(rows, np.int64), np.zeros(rows, bool)
    for fingerprints, groups in columns:
        # Texts that are too short to be near-copies can still be equal, and so can empty ones.
        groups = joined(groups, links_of(first_equal(fingerprints + np.uint64(1))))
        common = first_equal(common * rows + groups + 1)
        filled |= fingerprints > 0
    return np.where(filled, common, np.arange(rows))
