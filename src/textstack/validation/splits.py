"""Validation as a list of (fitted rows, held rows), whatever scheme made it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Split:
    """Sorted row numbers to fit on, and to score."""

    train_rows: np.ndarray
    validation_rows: np.ndarray
    """Empty for a final fit on all rows."""
    ships: bool = True
    """The saved model is the mean over the splits that ship."""


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The splits of a table. A row may be held once, many times or never.

    Out-of-fold scores have one *entry* per held row and split, ordered by row and then by split.
    """

    splits: tuple[Split, ...]
    groups: np.ndarray
    """int64 `[rows]`. Rows that share a number belong on the same side of any inner split."""

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(np.concatenate([split.validation_rows for split in self.splits]), kind="stable")

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return self.gather([split.validation_rows for split in self.splits])

    @cached_property
    def folds(self) -> np.ndarray:
        """The split of each entry."""
        return self.gather(
            [np.full(len(split.validation_rows), fold) for fold, split in enumerate(self.splits)]
        )

    def gather(self, held_values: Sequence[np.ndarray]) -> np.ndarray:
        """Put each split's values for its held rows into entry order."""
        return np.concatenate(held_values).take(self._order, axis=0)

    def refitted(self) -> "CrossValidation":
        """With one more split, on all rows, which ships in place of the others' mean."""
        whole = Split(np.arange(len(self.groups)), np.empty(0, np.int64))
        return CrossValidation((*(replace(split, ships=False) for split in self.splits), whole), self.groups)

    def over_entries(
        self, entries: np.ndarray | None, seed: int
    ) -> tuple[np.ndarray | None, "CrossValidation"]:
        """Splits of the entries (all, or the given ones) for cross-fitting, each entry held exactly once.

        Also returns each entry's row, or None if entries and rows are the same. A split fits no entry of a
        row that it holds. If only one split was scored, its entries are dealt into parts.
        """
        rows, folds = (
            (self.rows, self.folds) if entries is None else (self.rows[entries], self.folds[entries])
        )
        if entries is None and self.is_partition:
            return None, self
        groups = self.groups[rows]
        if folds.min() == folds.max():
            distinct, group_of_entry = np.unique(groups, return_inverse=True)
            dealt = group_of_entry if len(distinct) > 1 else np.arange(len(rows))
            folds = np.random.default_rng(seed).permutation(dealt.max() + 1)[dealt] % 5
        held = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        splits = (Split(np.flatnonzero(~np.isin(rows, rows[part])), part) for part in held)
        return rows, CrossValidation(tuple(splits), groups)

    @cached_property
    def is_partition(self) -> bool:
        """Whether this is plain k-fold: each row is held once and fitted in all the other splits."""
        count = len(self.groups)
        whole = all(
            len(split.validation_rows) and len(split.train_rows) + len(split.validation_rows) == count
            for split in self.splits
        )
        return whole and np.array_equal(self.rows, np.arange(count))

    def inner(self, rows: np.ndarray, share: float, seed: int) -> Split:
        """Hold about `share` of `rows`, in whole groups, for early stopping or tuning.

        With a single group, nothing is held. A rare class may be missing from either side.
        """
        groups, group_of_row = np.unique(self.groups[rows], return_inverse=True)
        rank = np.random.default_rng(seed).permutation(len(groups))
        held = rank[group_of_row] < min(max(1, round(share * len(groups))), len(groups) - 1)
        return Split(rows[~held], rows[held])
