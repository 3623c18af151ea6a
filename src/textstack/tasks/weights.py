"""Arithmetic over weighted rows.

Weights are positive, `[rows]`, and on the scale of rows: a weight of 2 is as much evidence as two rows.
They are int64 where they stand for repeats, float64 otherwise, and None where every row weighs 1.
"""

from typing import Any, Literal

import numpy as np

Weights = np.ndarray | None


def weights_of(weights: Weights, rows: np.ndarray | slice) -> Weights:
    return None if weights is None else weights[rows]


def total_weight(weights: Weights, rows: int) -> float:
    """Of all the `rows`."""
    return rows if weights is None else weights.sum().item()


def weighed(values: np.ndarray, weights: Weights) -> np.ndarray:
    """`values` is `[rows, ...]`. Floats keep their precision."""
    if weights is None:
        return values
    factors = weights.astype(values.dtype) if values.dtype.kind == "f" else weights
    return (values.T * factors).T


def weighted_mean(values: np.ndarray, weights: Weights) -> Any:
    """Over the first axis."""
    return np.average(values, axis=0, weights=weights)


def weighted_variance(values: np.ndarray, weights: Weights) -> Any:
    """Over the first axis."""
    return weighted_mean(np.square(values - weighted_mean(values, weights)), weights)


def tally(codes: np.ndarray, weights: Weights, size: int = 0) -> np.ndarray:
    """The weight of the rows with each code from 0."""
    sums = np.bincount(codes, weights, size)
    return sums if weights is None else sums.astype(weights.dtype)


def in_order(values: np.ndarray, weights: Weights) -> tuple[np.ndarray, Weights]:
    """The values sorted, with their weights."""
    if weights is None:
        return np.sort(values), None
    order = np.argsort(values)
    return values[order], weights[order]


def weight_below(
    limits: np.ndarray, values: np.ndarray, weights: Weights, side: Literal["left", "right"] = "left"
) -> np.ndarray:
    """`numpy.searchsorted`, in the weights of the sorted `values`."""
    places = np.searchsorted(values, limits, side)
    return places if weights is None else np.concatenate([[0], np.cumsum(weights)])[places]


def in_proportion(rows: np.ndarray, weights: Weights, offset: float = 0.5) -> np.ndarray:
    """Each of `rows` as often as its weight says. `weights` is for the whole table.

    Fractions carry over to the next row, so any run of `rows` is within one row of its weight. With an
    `offset` drawn from 0 to 1, each row's expected count is its weight. Weights with a mean below 1 are
    scaled up to it, so that light rows do not vanish.
    """
    if weights is None:
        return rows
    own = weights[rows]
    ends = np.floor(np.cumsum(own / min(own.mean(), 1)) + offset).astype(np.int64)
    return np.repeat(rows, np.diff(ends, prepend=0))
