"""Which of a table's texts are bodies: a row that copies another's is a copy, whatever its other texts."""

import numpy as np

from textstack.features.store import Pair
from textstack.validation.groups import first_equal, group_sizes
from textstack.validation.wording import WORD, Wording

_SUBJECT = 10 * WORD
"""A column of shorter texts, beside longer ones, is taken for subjects or titles."""
_SENTENCE = 20 * WORD
"""A column of shorter texts is taken for one side of a pair, unless its partner is under half as long."""
_MOST_COPIES, _MOST_COPIES_IN_A_PAIR = 20, 5
"""A column whose typical text has more copies is a category. More would let in small tables' categories, and
fewer would miss a body under many subjects."""


def find_bodies(wordings: dict[str, Wording], pairs: tuple[Pair, ...], most_rows: float) -> list[str]:
    """A text that over `most_rows` rows have is a default, and says nothing about its column."""
    # An uneven pair is a title and its body.
    pairs = tuple(pair for pair in pairs if not pair.uneven)
    lengths = {name: _median(each.lengths[each.lengths > 0]) for name, each in wordings.items()}
    varied = [
        name for name, each in wordings.items() if not _is_category(each, _pairs_of(name, pairs), most_rows)
    ]
    least = min(_SUBJECT, max((lengths[name] for name in varied), default=0))

    def stands_alone(name: str, pair: Pair) -> bool:
        partner = pair.second if name == pair.first else pair.first
        return not pair.symmetric and lengths[name] >= min(_SENTENCE, 2 * lengths[partner])

    return [
        name
        for name in varied
        if lengths[name] >= least and all(stands_alone(name, pair) for pair in _pairs_of(name, pairs))
    ]


def _pairs_of(name: str, pairs: tuple[Pair, ...]) -> list[Pair]:
    return [pair for pair in pairs if name in (pair.first, pair.second)]


def _is_category(wording: Wording, pairs: list[Pair], most_rows: float) -> bool:
    copies = group_sizes(first_equal(wording.fingerprints))[wording.lengths > 0]
    typical = _median(copies[copies <= most_rows])
    return not 0 < typical <= (_MOST_COPIES_IN_A_PAIR if pairs else _MOST_COPIES)


def _median(values: np.ndarray) -> float:
    return float(np.median(values)) if len(values) else 0.0
