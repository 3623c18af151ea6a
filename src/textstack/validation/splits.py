"""Validation as a list of (train rows, validation rows), whatever scheme made it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

_CROSS_FIT_PARTS = 5
"""The parts into which a lone split's entries are dealt. More leave more to train on, and cost more fits."""


@dataclass(frozen=True, eq=False)
class Split:
    """Sorted row numbers to train on, and to score."""

    train_rows: np.ndarray
    validation_rows: np.ndarray
    """Empty for a final fit on all rows."""
    ships: bool = True
    """The saved model is the mean over the splits that ship."""
    recurring_rows: np.ndarray | None = None
    """Those of the validation rows that were chosen for having a repeat among the train rows."""


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The splits of a table. A row may be validated once, many times or never.

    Out-of-fold scores have one *entry* per validation row and split, ordered by row and then by split.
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

    @cached_property
    def recurring(self) -> np.ndarray:
        """Bool for each entry: it is one of its split's `recurring_rows`."""
        if all(split.recurring_rows is None for split in self.splits):
            return np.zeros(len(self.rows), bool)
        return self.gather(
            [
                np.isin(split.validation_rows, () if split.recurring_rows is None else split.recurring_rows)
                for split in self.splits
            ]
        )

    def gather(self, split_values: Sequence[np.ndarray]) -> np.ndarray:
        """Put each split's values for its validation rows into entry order."""
        return np.concatenate(split_values).take(self._order, axis=0)

    def refitted(self) -> "CrossValidation":
        """With a last split on all rows, which ships in place of the mean of the others."""
        if any(not len(split.validation_rows) for split in self.splits):
            return self
        whole = Split(np.arange(len(self.groups)), np.empty(0, np.int64))
        return CrossValidation((*(replace(split, ships=False) for split in self.splits), whole), self.groups)

    def over_entries(
        self, entries: np.ndarray | None, seed: int
    ) -> tuple[np.ndarray | None, "CrossValidation"]:
        """Splits of the entries (all, or the given ones) for cross-fitting. Each is validated exactly once.

        Also returns each entry's row, or None if entries and rows are the same. A split trains on no entry
        of a row that it validates. If only one split was scored, its entries are dealt into parts.
        """
        if entries is None and self.is_partition:
            return None, self
        rows, folds = self.rows, self.folds
        if entries is not None:
            rows, folds = rows[entries], folds[entries]
        groups = self.groups[rows]
        if folds.min() == folds.max():
            distinct, group_of_entry = np.unique(groups, return_inverse=True)
            dealt = group_of_entry if len(distinct) > 1 else np.arange(len(rows))
            folds = np.random.default_rng(seed).permutation(dealt.max() + 1)[dealt] % _CROSS_FIT_PARTS
        splits = []
        for fold in np.unique(folds):
            validation_entries = np.flatnonzero(folds == fold)
            train_entries = np.flatnonzero(~np.isin(rows, rows[validation_entries]))
            splits.append(Split(train_entries, validation_entries))
        return rows, CrossValidation(tuple(splits), groups)

    @cached_property
    def is_partition(self) -> bool:
        """Whether this is plain k-fold: each row is validated by one split and trains all the others."""
        count = len(self.groups)
        whole = all(
            len(split.validation_rows) and len(split.train_rows) + len(split.validation_rows) == count
            for split in self.splits
        )
        return whole and np.array_equal(self.rows, np.arange(count))

    def inner(self, rows: np.ndarray, share: float, seed: int) -> Split:
        """Hold out about `share` of `rows`, in whole groups, for early stopping or tuning.

        With a single group, nothing is held out. A rare class may be missing from either side.
        """
        groups, group_of_row = np.unique(self.groups[rows], return_inverse=True)
        rank = np.random.default_rng(seed).permutation(len(groups))
        validation_groups = min(max(1, round(share * len(groups))), len(groups) - 1)
        is_validation = rank[group_of_row] < validation_groups
        return Split(rows[~is_validation], rows[is_validation])
