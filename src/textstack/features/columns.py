"""Numbers, dates, categories and overlap ratios, as keys for linear models and as numbers for trees."""

import unicodedata
import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.base.stored import Stored
from textstack.features.grams import Unit
from textstack.features.pairs import overlap_ratios, overlaps
from textstack.features.sparse import Sparse
from textstack.features.store import Features, Layout, Pair

_BINS = 16


def measure_names(layout: Layout) -> list[str]:
    parts = ("", " (weekday)", " (month)", " (hour)")
    return [*layout.numbers, *(column + part for column in layout.dates for part in parts)]


def measures(features: Features) -> np.ndarray:
    """float64 `[rows, measure_names]`: the numbers, the dates and their cycles, with NaN for a gap."""
    layout = features.layout
    found = [features.column(column).to_numpy() for column in layout.numbers]
    for column in layout.dates:
        days = features.column(column).to_numpy()
        month = np.nan_to_num(days).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12
        found += [days, (np.floor(days) + 3) % 7, np.where(np.isnan(days), np.nan, month), days % 1 * 24]
    return np.column_stack(found) if found else np.empty((len(features), 0))


def category_hashes(features: Features, column: str) -> np.ndarray:
    """uint32 `[rows]`: a hash of each value that is the same on every machine and in every version."""
    series = features.column(column)
    values = series.unique()
    hashes = [zlib.crc32(unicodedata.normalize("NFKC", value).casefold().encode()) for value in values]
    return series.replace_strict(values, hashes, return_dtype=pl.UInt32).to_numpy()


def _as_keys(values: np.ndarray) -> Sparse:
    """One key per cell of an integer `[rows, columns]`, distinct for each column and value."""
    rows, width = values.shape
    mixed = (values.astype(np.uint64) + (np.arange(1, width + 1, dtype=np.uint64) << 32)).ravel()
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> 32
    starts = np.arange(rows) * width
    return Sparse(starts, starts + width, mixed.astype(np.uint32), np.ones(rows * width, np.uint8))


@dataclass(frozen=True, eq=False)
class Cells(Stored):
    """A key for each category, and for each measure's quantile at a coarse and a fine scale."""

    edges: np.ndarray
    """`[measures, bins - 1]`"""
    title = "categories and ranges"

    def keys(self, features: Features) -> Sparse:
        cells = [features.get(category_hashes, column) for column in features.layout.categories]
        for values, edges in zip(features.get(measures).T, self.edges, strict=True):
            fine = np.where(np.isnan(values), _BINS, np.searchsorted(edges, values))
            cells += [fine, fine // 4]
        return _as_keys(np.column_stack(cells))


def learn_cells(features: Features) -> Cells:
    levels = np.arange(1, _BINS) / _BINS
    known = [values[np.isfinite(values)] for values in features.get(measures).T]
    edges = [np.quantile(values, levels) if len(values) else levels for values in known]
    return Cells(np.array(edges).reshape(-1, _BINS - 1))


@dataclass(frozen=True)
class OverlapBins(Stored):
    """A key for the bin of each of a pair's overlap ratios and counts."""

    pair: Pair
    unit: Unit
    longest: int

    @property
    def title(self) -> str:
        return f"{self.pair.first} ~ {self.pair.second}: overlap"

    def keys(self, features: Features) -> Sparse:
        counts = features.get(overlaps, self.pair, self.unit, self.longest)
        bins = np.concatenate([overlap_ratios(counts) * 10, np.log2(1 + counts) * 2], axis=2)
        return _as_keys(bins.reshape(len(bins), bins.shape[1] * bins.shape[2]))
