"""Columns that are filled in, or cleared, only for some classes."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from textstack.leaks.evidence import CLEAR, EXACT, HONEST, Giveaway, few_strays
from textstack.leaks.sample import Partition, Sample, Suspect

_NEVER = 0.04
"""The other classes may have a mark at this share of the rate, since some labels are changed afterwards."""
_STRAYS = 0.2
"""Also, at most this share of the marked rows may be theirs. It matters where the marked class is rare."""
_SOME, _MOST = 0.15, 0.5
"""The share of their classes' rows that must be marked. `_SOME` is for values in a minority of the classes:
a gap, or a value that most classes have, says less about when it came to be."""
_FEWEST_MARKS = 5


class _MarkedRows(NamedTuple):
    """The rows in which a column stands out."""

    column: str
    rows: np.ndarray
    state: str
    """As in "the column is ..."."""


def by_fill(sample: Sample, suspects: list[Suspect]) -> Iterator[Giveaway]:
    marks = [each for suspect in suspects for each in _marks(suspect) if each.rows.sum() >= _FEWEST_MARKS]
    marks = [each for each in marks if not each.rows.all()]
    partitions = list(sample.partitions()) if marks else []
    for partition in partitions:
        confined = defaultdict(list)
        for each in marks:
            if (classes := _confined_to(each.rows, partition, len(partitions))) is not None:
                confined[classes.tobytes(), each.state].append(each)
        for (packed, _), group in confined.items():
            yield from _judged(group, np.frombuffer(packed, bool), partition, len(partitions))


def _marks(suspect: Suspect) -> Iterator[_MarkedRows]:
    yield _MarkedRows(suspect.name, suspect.filled, "filled")
    yield _MarkedRows(suspect.name, suspect.empty, "empty")
    # Any value may be the placeholder: -1, 1900-01-01, "no complaint".
    commonest = suspect.sizes.argmax()
    usual = suspect.codes == commonest
    if suspect.sizes[commonest] >= _FEWEST_MARKS and suspect.filled[usual.argmax()]:
        yield _MarkedRows(suspect.name, ~suspect.empty & ~usual, "different from the commonest value")


def _confined_to(marked: np.ndarray, partition: Partition, tried: int) -> np.ndarray | None:
    """The classes outside which there is all but no mark. None if there are no such, or it could be luck."""
    counts = np.bincount(partition.codes[marked], minlength=len(partition.sizes))
    rates = counts / np.maximum(partition.sizes, 1)
    # Weighted by the marks, so that a class of a few rows does not set the typical rate.
    classes = rates >= HONEST * (counts @ rates) / counts.sum()
    inside, outside = partition.sizes[classes].sum(), partition.sizes[~classes].sum()
    hits, strays = counts[classes].sum(), counts[~classes].sum()
    if not outside or strays / outside > _NEVER * hits / inside or strays > _STRAYS * counts.sum():
        return None
    luck = few_strays(strays, hits + strays, inside, outside, 1) < _needed(classes, partition, tried)
    return None if luck else classes


def _needed(classes: np.ndarray, partition: Partition, tried: int) -> float:
    """The evidence to ask for, given the number of ways in which as many classes could have been picked."""
    ways = math.comb(int(np.count_nonzero(partition.sizes)), int(classes.sum()))
    return CLEAR + math.log(ways * tried)


def _judged(
    group: list[_MarkedRows], classes: np.ndarray, partition: Partition, tried: int
) -> Iterator[Giveaway]:
    """Columns whose marks are confined to the same classes count together."""
    marked, member = np.logical_or.reduce([each.rows for each in group]), classes[partition.codes]
    inside, outside = int(member.sum()), int((~member).sum())
    hits, strays = int((marked & member).sum()), int((marked & ~member).sum())
    state, minority = group[0].state, 2 * classes.sum() <= np.count_nonzero(partition.sizes)
    if hits < (_SOME if minority and state == "filled" else _MOST) * inside:
        return
    evidence = few_strays(strays, hits + strays, inside, outside, HONEST) * (1 if strays else EXACT)
    if evidence >= _needed(classes, partition, tried):
        verb = "is" if len(group) == 1 else "are, between them,"
        yield Giveaway(
            tuple(each.column for each in group),
            hits / inside,
            f"{verb} {state} in {hits / inside:.1%} of {partition.rows_of(classes)} and in "
            f"{strays / outside:.1%} of the others",
        )
