"""What a check finds, and the tests that tell a leak from luck and from a column that is merely useful."""

import math
from typing import NamedTuple

import numpy as np

from textstack.base.errors import listed

LEAK = 0.9
"""The share of the errors of a constant guess that a column must remove."""
HONEST = 0.2
"""An honest column is taken to leave at least this share of those errors. A leak must be clearly under it."""
CLEAR = 5.0
"""The evidence, in nats, for "clearly": odds of about 150 to 1. Less finds leaks in smaller tables, and
costs more of them an honest column."""
_FAR = 0.5
"""One rule is far better than another if it clearly makes under this share of its errors."""
EXACT = 1.75
"""A rule with no exception at all is given this many times the evidence: useful columns are seldom exact."""


class Giveaway(NamedTuple):
    """Columns that give the label away, alone or together."""

    columns: tuple[str, ...]
    figure: float
    """The share of a constant guess's errors that they remove, or of a class's rows that they give away."""
    how: str
    """The rest of a sentence whose subject is the columns."""


def quoted(names: list[str] | tuple[str, ...], most: int = 20) -> str:
    return listed((f'"{name}"' for name in names), most)


def shortfall(errors: float, expected: float) -> float:
    """The evidence, in nats, that a Poisson count of errors has a mean below `expected`."""
    if errors >= expected:
        return 0.0
    return expected - errors + errors * math.log(errors / expected) if errors else EXACT * expected


def few_strays(strays: int, marked: int, inside: int, outside: int, ratio: float) -> float:
    """The evidence, in nats, that rows outside a group get a mark at under `ratio` times the rate inside it.

    Of the `marked` rows, `strays` are outside.
    """
    expected, share = ratio * outside / (ratio * outside + inside), strays / max(marked, 1)
    if share >= expected or not inside:
        return 0.0
    of_strays = share * math.log(share / expected) if strays else 0
    return marked * (of_strays + (1 - share) * math.log((1 - share) / (1 - expected)))


def all_but_certain(errors: int, baseline: int, tried: int = 1) -> bool:
    """Whether a rule's errors are few enough for a leak, though it is the best of `tried` rules."""
    return errors <= (1 - LEAK) * baseline and shortfall(errors, HONEST * baseline) >= CLEAR + math.log(tried)


def far_fewer(errors: int, other_errors: float) -> bool:
    return shortfall(errors, _FAR * other_errors) >= CLEAR


def shuffled_within(classes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each row, a row of the same class, each once.

    Several honest columns can be very accurate together, but their mistakes are their own, so shuffling each
    in this way changes little. If the label was worked out from them, their mistakes cancel, until shuffled.
    """
    rows = np.empty(len(classes), np.int64)
    rows[np.argsort(classes, kind="stable")] = np.argsort(classes + random.random(len(classes)) / 2)
    return rows
