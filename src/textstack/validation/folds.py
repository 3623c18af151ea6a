"""Splits: stratified k-fold, repeated random splits, splits by time, or the user's own folds."""

from itertools import pairwise

import numpy as np

from textstack.base.errors import TextstackError
from textstack.validation.splits import CrossValidation, Split

MOST_SPLITS = 100
_HUGE = 0.1
"""A text that fills more of the table than this will recur in new rows too, so it is not a group."""


def repeat_groups(fingerprints: np.ndarray) -> np.ndarray:
    """A group number for each row, shared by rows with the same non-zero fingerprint."""
    _, first, groups, sizes = np.unique(
        fingerprints, return_index=True, return_inverse=True, return_counts=True
    )
    alone = (fingerprints == 0) | (
        sizes[groups] > max(_HUGE * len(fingerprints), min(5, len(fingerprints) // 2))
    )
    return np.where(alone, np.arange(len(fingerprints)), first[groups])


def merge_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The finest grouping that keeps the groups of both together."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    size = int(max(first.max(), second.max())) + 1
    links = coo_matrix((np.ones(len(first), bool), (first, size + second)), (2 * size, 2 * size))
    return connected_components(links, directed=False)[1][first].astype(np.int64)


def k_fold(strata: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> CrossValidation:
    """Whole groups, dealt so that each fold has about the same number of rows of each stratum."""
    group_of_row, sizes, strata = _describe(strata, groups)
    folds = min(folds, len(sizes))
    _check_count(folds)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    large = sizes[shuffled] > max(1, len(groups) // 1000)
    fold_of_group = np.empty(len(sizes), np.int64)
    filled = np.zeros((strata.max() + 1, folds))
    totals = np.zeros(folds)
    for group in shuffled[large][np.argsort(-sizes[shuffled[large]], kind="stable")]:
        # An empty fold comes first, then the one with the fewest rows of this class.
        fold = fold_of_group[group] = np.lexsort((totals, filled[strata[group]], totals > 0))[0]
        filled[strata[group], fold] += sizes[group]
        totals[fold] += sizes[group]
    small = shuffled[~large][np.argsort(strata[shuffled[~large]], kind="stable")]
    fold_of_group[small] = np.argsort(totals, kind="stable")[np.arange(len(small)) % folds]
    return given_folds(fold_of_group[group_of_row], groups)


def given_folds(fold_of_row: np.ndarray, groups: np.ndarray) -> CrossValidation:
    """Folds numbered from 0. A row of fold -1 is always fitted."""
    masks = [fold_of_row == fold for fold in range(fold_of_row.max() + 1)]
    if not masks or masks[0].all():
        raise TextstackError(
            "The fold column needs at least two values, so that some rows are left to fit on."
        )
    _check_count(max(len(masks), 2))
    splits = [Split(np.flatnonzero(~held), np.flatnonzero(held)) for held in masks]
    validation = CrossValidation(tuple(splits), groups)
    return validation if fold_of_row.min() == 0 else validation.refitted()


def random_splits(
    strata: np.ndarray, groups: np.ndarray, repeats: int, share: float, seed: int
) -> CrossValidation:
    """Each split holds `share` of the groups of each stratum, drawn afresh."""
    group_of_row, sizes, strata = _describe(strata, groups)
    _check_count(max(repeats, 2) if len(sizes) > 1 else 1)
    random = np.random.default_rng(seed)
    count = int(np.clip(round(share * len(sizes)), 1, len(sizes) - 1))
    splits = []
    for _ in range(repeats):
        order = np.lexsort((random.random(len(sizes)), strata))
        held = np.zeros(len(sizes), bool)
        held[order[((np.arange(count) + random.random()) * len(sizes) / count).astype(int)]] = True
        splits.append(Split(np.flatnonzero(~held[group_of_row]), np.flatnonzero(held[group_of_row])))
    return CrossValidation(tuple(splits), groups).refitted()


def time_splits(times: np.ndarray, groups: np.ndarray, folds: int, share: float) -> CrossValidation:
    """The latest `share` of the rows in `folds` periods, each fitted on the rows before it.

    Rows of the same time stay together. A row without a time (NaN) is always fitted.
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
        held = np.flatnonzero((times >= start) & (times < stop))
        fitted = np.flatnonzero(~(times >= start) & ~np.isin(groups, groups[held]))
        if len(fitted):
            splits.append(Split(fitted, held))
    if not splits:
        raise TextstackError(
            "Every early row repeats in the latest rows, so --order-by leaves none to fit on."
        )
    return CrossValidation(tuple(splits), groups).refitted()


def restricted(validation: CrossValidation, rows: np.ndarray) -> CrossValidation | None:
    """The same splits over sorted `rows` alone, renumbered. None if too little of them is left."""
    position = np.full(len(validation.groups), -1)
    position[rows] = np.arange(len(rows))
    splits = []
    for split in validation.splits:
        fitted, held = (
            kept[kept >= 0] for kept in (position[split.train_rows], position[split.validation_rows])
        )
        if len(fitted) and (len(held) or not len(split.validation_rows)):
            splits.append(Split(fitted, held, split.ships))
    usable = any(len(split.validation_rows) for split in splits) and any(split.ships for split in splits)
    return CrossValidation(tuple(splits), validation.groups[rows]) if usable else None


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
