"""Splits: stratified k-fold, repeated random splits, splits by time, or the user's own folds."""

from itertools import pairwise

import numpy as np

from textstack.base.errors import TextstackError
from textstack.validation.splits import CrossValidation, Split

MOST_SPLITS = 100
"""Each split fits every member again. Far more than this is likely a column of groups given as folds."""
_LARGE_GROUP_PARTS = 1000
"""A group of over one part in this many of the rows is placed by itself: slower, but the folds stay even."""


def merge_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The finest grouping that keeps the groups of both together. -1 in `second` is no group."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    second = np.where(second < 0, second.max() + 1 + np.arange(len(second)), second)
    size = int(max(first.max(), second.max())) + 1
    links = coo_matrix((np.ones(len(first), bool), (first, size + second)), (2 * size, 2 * size))
    return connected_components(links, directed=False)[1][first].astype(np.int64)


def k_fold(strata: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> CrossValidation:
    """Whole groups, dealt so that each fold has about the same number of rows of each stratum."""
    group_of_row, sizes, strata = _describe(strata, groups)
    folds = min(folds, len(sizes))
    _check_count(folds)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    large = sizes[shuffled] > max(1, len(groups) // _LARGE_GROUP_PARTS)
    fold_of_group = np.empty(len(sizes), np.int64)
    filled = np.zeros((strata.max() + 1, folds))
    totals = np.zeros(folds)
    largest_first = shuffled[large][np.argsort(-sizes[shuffled[large]], kind="stable")]
    for group in largest_first:
        # An empty fold comes first, then the one with the fewest rows of this class.
        fold = np.lexsort((totals, filled[strata[group]], totals > 0))[0]
        fold_of_group[group] = fold
        filled[strata[group], fold] += sizes[group]
        totals[fold] += sizes[group]
    small = shuffled[~large][np.argsort(strata[shuffled[~large]], kind="stable")]
    fold_of_group[small] = np.argsort(totals, kind="stable")[np.arange(len(small)) % folds]
    return given_folds(fold_of_group[group_of_row], groups)


def given_folds(fold_of_row: np.ndarray, groups: np.ndarray) -> CrossValidation:
    """Folds numbered from 0. A row of fold -1 is always a train row."""
    masks = [fold_of_row == fold for fold in range(fold_of_row.max() + 1)]
    if not masks or masks[0].all():
        raise TextstackError(
            "The fold column needs at least two values, so that some rows are left to fit on."
        )
    _check_count(max(len(masks), 2))
    cv = CrossValidation(tuple(_validating(mask) for mask in masks), groups)
    return cv if fold_of_row.min() == 0 else cv.refitted()


def random_splits(
    strata: np.ndarray, groups: np.ndarray, repeats: int, share: float, seed: int
) -> CrossValidation:
    """Each split validates on `share` of the groups of each stratum, drawn afresh."""
    group_of_row, sizes, strata = _describe(strata, groups)
    _check_count(max(repeats, 2) if len(sizes) > 1 else 1)
    random = np.random.default_rng(seed)
    count = int(np.clip(round(share * len(sizes)), 1, len(sizes) - 1))
    splits = []
    for _ in range(repeats):
        order = np.lexsort((random.random(len(sizes)), strata))
        # Even steps through groups sorted by stratum take the same share of each.
        steps = ((np.arange(count) + random.random()) * len(sizes) / count).astype(int)
        chosen = np.zeros(len(sizes), bool)
        chosen[order[steps]] = True
        splits.append(_validating(chosen[group_of_row]))
    return CrossValidation(tuple(splits), groups).refitted()


def time_splits(times: np.ndarray, groups: np.ndarray, folds: int, share: float) -> CrossValidation:
    """The latest `share` of the rows in `folds` periods, each trained on the rows before it.

    Rows of the same time stay together. A row without a time (NaN) is always a train row.
    """
    _check_count(max(folds, 2))
    known = np.sort(times[~np.isnan(times)])
    later = known[known > known[0]] if len(known) else known
    if not len(later):
        raise TextstackError("The --order-by column needs at least two different values.")
    cuts = known[((1 - share + share * np.arange(folds) / folds) * len(known)).astype(int)]
    cuts = np.append(np.unique(np.maximum(cuts, later[0])), np.inf)
    splits = []
    for start, stop in pairwise(cuts):
        validation_rows = np.flatnonzero((times >= start) & (times < stop))
        train_rows = np.flatnonzero(~(times >= start) & ~np.isin(groups, groups[validation_rows]))
        if len(train_rows):
            splits.append(Split(train_rows, validation_rows))
    if not splits:
        raise TextstackError(
            "Every early row repeats in the latest rows, so --order-by leaves none to fit on."
        )
    return CrossValidation(tuple(splits), groups).refitted()


def restricted(cv: CrossValidation, rows: np.ndarray) -> CrossValidation | None:
    """The same splits over sorted `rows` alone, renumbered. None if too little of them is left."""
    position = np.full(len(cv.groups), -1)
    position[rows] = np.arange(len(rows))

    def renumbered(old_rows: np.ndarray) -> np.ndarray:
        new_rows = position[old_rows]
        return new_rows[new_rows >= 0]

    splits = []
    for split in cv.splits:
        train_rows, validation_rows = renumbered(split.train_rows), renumbered(split.validation_rows)
        is_refit = not len(split.validation_rows)
        if len(train_rows) and (len(validation_rows) or is_refit):
            splits.append(Split(train_rows, validation_rows, split.ships))
    usable = any(len(split.validation_rows) for split in splits) and any(split.ships for split in splits)
    return CrossValidation(tuple(splits), cv.groups[rows]) if usable else None


def _validating(mask: np.ndarray) -> Split:
    """The split that validates on the rows of `mask`, and trains on the rest."""
    return Split(np.flatnonzero(~mask), np.flatnonzero(mask))


def _describe(strata: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's group, each group's size, and the stratum of its first row."""
    _, first, group_of_row, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    return group_of_row, sizes, strata[first]


def _check_count(splits: int) -> None:
    if splits < 2:
        raise TextstackError("All rows are in one group, so none can be held out. Add rows, or drop --group.")
    if splits > MOST_SPLITS:
        raise TextstackError(
            f"{splits:,} splits are more than the limit of {MOST_SPLITS}. Ask for fewer. "
            "If they are a column's values, use --group to keep the rows of each together."
        )
