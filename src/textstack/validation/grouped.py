"""Splits that keep apart both the user's groups and repeated texts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from textstack.validation.folds import merge_groups
from textstack.validation.splits import CrossValidation

_LARGEST_CHAIN = 0.1
"""A text that two groups share joins them. Past this share of the rows, such chains unbalance the folds."""
_LEAST_KEPT = 0.5
"""If a split would keep less of its train rows, every group has the same texts, and new groups will too."""


def grouped_splits(
    split_by: Callable[[np.ndarray], CrossValidation], repeats: np.ndarray, codes: np.ndarray
) -> CrossValidation:
    """`codes` has each row's group, or -1 for none. `split_by` makes splits that keep groups whole."""
    merged, own = merge_groups(repeats, codes), merge_groups(np.arange(len(codes)), codes)
    if np.bincount(merged).max() <= max(_LARGEST_CHAIN * len(codes), np.bincount(own).max()):
        return split_by(merged)
    cv = split_by(own)
    # So each split does without the train rows that repeat one of its validation rows.
    kept = [
        split.train_rows[~np.isin(repeats[split.train_rows], repeats[split.validation_rows])]
        for split in cv.splits
    ]
    if any(
        len(rows) < _LEAST_KEPT * len(split.train_rows) for rows, split in zip(kept, cv.splits, strict=True)
    ):
        return cv
    splits = (replace(split, train_rows=rows) for split, rows in zip(cv.splits, kept, strict=True))
    return CrossValidation(tuple(splits), own).refitted()
