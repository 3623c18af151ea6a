"""Groups of rows, written as an int64 array that has for each row the first row of its group."""

import numpy as np


def first_equal(values: np.ndarray) -> np.ndarray:
    """The groups of equal values. A zero is in no group."""
    groups = np.arange(len(values))
    order = np.argsort(values)
    ordered = values[order]
    opens = np.ones(len(values), bool)
    opens[1:] = (ordered[1:] != ordered[:-1]) | (ordered[1:] == 0)
    if not opens.all():
        groups[order] = np.minimum.reduceat(order, np.flatnonzero(opens))[np.cumsum(opens) - 1]
    return groups


def joined(groups: np.ndarray, links: np.ndarray) -> np.ndarray:
    """The groups after joining those of the two rows in each column of `links`, which is `[2, links]`.

    SciPy's connected components would take longer to import than a small table takes to train.
    """
    groups = groups.copy()
    while (links := groups[links]).size:
        links = links[:, links[0] != links[1]]
        moved = links.max(axis=0)
        np.minimum.at(groups, moved, links.min(axis=0))
        while ((further := groups[groups[moved]]) != groups[moved]).any():
            groups[moved] = further
        groups = groups[groups]
    return groups


def links_of(groups: np.ndarray) -> np.ndarray:
    """The links for `joined` that make these groups."""
    rows = np.flatnonzero(groups != np.arange(len(groups)))
    return np.stack([rows, groups[rows]])


def group_sizes(groups: np.ndarray) -> np.ndarray:
    """For each row, the number of rows in its group."""
    return np.bincount(groups)[groups]
