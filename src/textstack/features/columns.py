"""Numbers, dates and categories as arrays."""

import unicodedata
import zlib

import numpy as np
import polars as pl

from textstack.features.store import Features, Layout
from textstack.schema.values import each

_FIRST_WEEKDAY = 3
"""Day 0, the first of January 1970, was a Thursday, and Monday is weekday 0."""


def measure_names(layout: Layout) -> list[str]:
    parts = ("", " (weekday)", " (month)", " (hour)")
    return [*layout.numbers, *(column + part for column in layout.dates for part in parts)]


def measures(features: Features) -> np.ndarray:
    """float64 `[rows, measure_names]`: the numbers, the dates and their cycles, with NaN if missing."""
    layout = features.layout
    found = [features.column(column).to_numpy() for column in layout.numbers]
    for column in layout.dates:
        days = features.column(column).to_numpy()
        month = np.nan_to_num(days).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12
        weekday, hour = (np.floor(days) + _FIRST_WEEKDAY) % 7, days % 1 * 24
        found += [days, weekday, np.where(np.isnan(days), np.nan, month), hour]
    return np.column_stack(found) if found else np.empty((len(features), 0))


def category_hashes(features: Features, column: str) -> np.ndarray:
    """uint32 `[rows]`: a hash of each value that is the same on every machine and in every version."""
    return each(features.column(column), _category_hash, pl.UInt32).to_numpy()


def _category_hash(value: str) -> int:
    return zlib.crc32(unicodedata.normalize("NFKC", value).casefold().encode())
