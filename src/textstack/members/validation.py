"""Validation as a list of (fitted rows, held rows), whatever scheme made it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Split:
    """Sorted row numbers to fit on, and to score."""

    fitted: np.ndarray
    held: np.ndarray
    """Empty for a final fit on all rows."""
    ships: bool = True
    """The saved model is the mean over the splits that ship."""


@dataclass(frozen=True, eq=False)
class Validation:
    """The splits of a table. A row may be held once, many times or never.

    Out-of-fold scores have one *entry* per held row and split, ordered by row and then by split.
    """

    splits: tuple[Split, ...]
    groups: np.ndarray
    """int64 `[rows]`. Rows that share a number belong on the same side of any inner split."""

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(np.concatenate([split.held for split in self.splits]), kind="stable")

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return self.gather([split.held for split in self.splits])

    @cached_property
    def folds(self) -> np.ndarray:
        """The split of each entry."""
        return self.gather([np.full(len(split.held), fold) for fold, split in enumerate(self.splits)])

    def gather(self, held_values: Sequence[np.ndarray]) -> np.ndarray:
        """Put each split's values for its held rows into entry order."""
        return np.concatenate(held_values)[self._order]

    def inner(self, rows: np.ndarray, share: float, seed: int) -> Split:
        """Hold about `share` of `rows`, in whole groups, for early stopping or tuning.

        With a single group, nothing is held. A rare class may be missing from either side.
        """
        groups, group_of_row = np.unique(self.groups[rows], return_inverse=True)
        rank = np.random.default_rng(seed).permutation(len(groups))
        held = rank[group_of_row] < min(max(1, round(share * len(groups))), len(groups) - 1)
        return Split(rows[~held], rows[held])
