"""Categories, ranges of numbers and dates, and overlap ratios, as keys for linear models."""

from dataclasses import dataclass

import numpy as np

from textstack.base.stored import Stored, require, require_array
from textstack.features.columns import category_hashes, measure_names, measures
from textstack.features.sparse.grams import Unit, gram_key, require_longest
from textstack.features.sparse.pairs import COUNTS, overlaps
from textstack.features.sparse.rows import Sparse
from textstack.features.store import Features, Layout, Pair
from textstack.features.text import mix
from textstack.kernels.compile import kernel

_BINS = 16
"""Quantiles of a number. More follow it more closely, with fewer rows in each to learn from."""
_FINE_BINS_A_COARSE = 4
"""The coarse bins let neighbouring fine ones share what they learn."""
_RATIO_BINS, _BINS_A_DOUBLING = 10, 2
"""For an overlap's ratios and its counts. As with `_BINS`, finer bins each hold fewer rows."""


def _as_keys(values: np.ndarray) -> Sparse:
    """One key per cell of `[rows, columns]` values from 0 up, distinct for each column and whole number."""
    rows, width = values.shape
    edges = np.arange(0, rows * width + 1, width)
    keys = Sparse(edges[:-1], edges[1:], np.empty(rows * width, np.uint32), np.empty(rows * width, np.uint8))
    _hash_cells(values.astype(np.uint64, order="C"), keys.indices, keys.values)
    return keys


@kernel
def _hash_cells(values: np.ndarray, keys: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            entry = row * values.shape[1] + column
            keys[entry] = gram_key(mix(mix(np.uint64(0), np.uint64(column)), values[row, column]), 1)
            counts[entry] = 1


@dataclass(frozen=True, eq=False)
class Cells(Stored):
    """A key for each category, and for each measure's quantile at a coarse and a fine scale."""

    edges: np.ndarray
    """`[measures, bins - 1]`"""
    title = "categories and ranges"

    def check(self) -> None:
        require_array("edges", self.edges, np.floating, None, _BINS - 1)

    def check_use(self, layout: Layout) -> None:
        require(layout.others, "a column that is not text")
        require(len(self.edges) == len(measure_names(layout)), "bin edges for each number and date")

    def keys(self, features: Features) -> Sparse:
        cells = [features.get(category_hashes, column) for column in features.layout.categories]
        for values, edges in zip(features.get(measures).T, self.edges, strict=True):
            # A missing value has a bin of its own, after the last.
            fine = np.where(np.isnan(values), _BINS, np.searchsorted(edges, values))
            cells += [fine, fine // _FINE_BINS_A_COARSE]
        return _as_keys(np.column_stack(cells))


def learn_cells(features: Features) -> Cells:
    levels = np.arange(1, _BINS) / _BINS
    known = [values[np.isfinite(values)] for values in features.get(measures)[features.repeated()].T]
    edges = [np.quantile(values, levels) if len(values) else levels for values in known]
    return Cells(np.array(edges).reshape(-1, _BINS - 1))


@dataclass(frozen=True)
class OverlapBins(Stored):
    """A key for the bin of each of a pair's overlap ratios and counts."""

    pair: Pair
    unit: Unit
    longest: int

    def check(self) -> None:
        require_longest(self.longest)

    def check_use(self, layout: Layout) -> None:
        layout.require_texts(self.pair.first, self.pair.second)

    @property
    def title(self) -> str:
        return f"{self.pair.first} ~ {self.pair.second}: overlap"

    def keys(self, features: Features) -> Sparse:
        found = features.get(overlaps, self.pair, self.unit, self.longest)
        bins = found * _RATIO_BINS
        bins[..., :COUNTS] = np.log2(1 + found[..., :COUNTS]) * _BINS_A_DOUBLING
        return _as_keys(bins.reshape(len(bins), bins.shape[1] * bins.shape[2]))
