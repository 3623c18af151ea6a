"""Validation rows whose texts recur, for a table where many do.

Splits keep repeats together, so they show the stack only how its members do on unseen texts. If those cannot
be predicted, the stack would ignore the members, and with them all that they know of the texts that recur. So
each split also validates a few rows whose repeats it trains on. That takes no further fit.
"""

from dataclasses import replace

import numpy as np

from textstack.validation.splits import CrossValidation

COMMON_REPEATS = 0.1
"""The share of the rows that must have a repeat. With fewer, they would hardly move the stack's weights."""
_LEAST_TURNS = 5
"""A split gives up at most one in this many of a text's rows, so that it still learns the text."""


def with_recurring(cv: CrossValidation, repeats: np.ndarray, seed: int) -> CrossValidation:
    """`repeats` has a number for each row, shared by the rows that repeat each other."""
    sizes = np.bincount(repeats)
    rows = np.flatnonzero(sizes[repeats] > 1)
    if len(rows) < COMMON_REPEATS * len(repeats):
        return cv
    # In this order a text's rows are neighbours, so they take their turns in different splits.
    random = np.random.default_rng(seed)
    rows = rows[np.lexsort((random.random(len(rows)), random.permutation(len(sizes))[repeats[rows]]))]
    turns = np.full(len(repeats), -1)
    turns[rows] = np.arange(len(rows)) % max(len(cv.splits), _LEAST_TURNS)
    splits = []
    for number, split in enumerate(cv.splits):
        train = split.train_rows
        moved = turns[train] == number
        moved &= np.bincount(repeats[train[~moved]], minlength=len(sizes))[repeats[train]] > 0
        if len(split.validation_rows) and moved.any():
            validation = np.union1d(split.validation_rows, train[moved])
            split = replace(
                split, train_rows=train[~moved], validation_rows=validation, recurring_rows=train[moved]
            )
        splits.append(split)
    return CrossValidation(tuple(splits), cv.groups)
