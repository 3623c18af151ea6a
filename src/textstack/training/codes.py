"""Whether the texts show that a label's whole numbers are the codes of classes, not amounts.

With an amount, rows of one value are hardly more alike than rows of neighbouring values. With codes they
are far more alike, and a neighbour is as any other class.
"""

import numpy as np
import polars as pl

from textstack.schema.values import numbers

_MOST_VALUES, _ROWS_A_VALUE, _CHARACTERS, _BUCKETS = 200, 20, 300, 1 << 13
"""The sample, and the width of its word vectors. More of each give a surer answer in more time."""
_FEWEST_VALUES = 10
"""With fewer values that have two texts, most could stand out by chance."""
_DEVIATIONS = 3
"""How far from a half the share of values that stand out must be. For an amount, about half do by chance."""
_NEIGHBOURS_SHARE = 0.5
"""Of a value's likeness to itself, the most that its neighbours may have. Classes that were numbered
alphabetically have neighbours on like topics, so this is well above 0."""
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]|\p{Thai}{1,3}|\p{L}+"
"""Without digits, since a text may quote its amount."""


def are_codes(frame: pl.DataFrame, label: pl.Series) -> bool:
    texts = [column.alias("") for column in frame.iter_columns() if column.dtype == pl.String]
    if not texts:
        return False
    sample = _sample(max(texts, key=lambda column: column.str.len_bytes().sum()), numbers(label, "."))
    if sample["value"].n_unique() < _FEWEST_VALUES:
        return False
    sums, rows = _word_vectors(sample)
    # The mean cosine between two rows of two values, without that of a row with itself.
    likeness = (sums @ sums.T - np.diag(rows)) / (np.outer(rows, rows) - np.diag(rows))
    own, adjacent = np.diag(likeness), np.diag(likeness, 1)
    near = (np.r_[adjacent[0], adjacent] + np.r_[adjacent, adjacent[-1]]) / 2
    anywhere = (likeness.sum(axis=1) - own) / (len(own) - 1)
    stand_out = (own > near).sum() > (len(own) + _DEVIATIONS * np.sqrt(len(own))) / 2
    return bool(stand_out and np.median(near - anywhere) < _NEIGHBOURS_SHARE * np.median(own - anywhere))


def _sample(texts: pl.Series, values: pl.Series) -> pl.DataFrame:
    """The words of some rows of each value that has two different texts, with the values numbered from 0."""
    table = pl.DataFrame({"value": values, "text": texts}).drop_nulls()
    place = pl.int_range(pl.len())
    table = table.filter(place.shuffle(seed=0).over("value") < _ROWS_A_VALUE)
    words = pl.col("text").str.head(_CHARACTERS).str.to_lowercase().str.extract_all(_WORD)
    table = table.select("value", word=words).filter(pl.col("word").list.len() > 0)
    table = table.unique(maintain_order=True).filter(pl.len().over("value") > 1)
    return table.with_columns(pl.col("value").rank("dense") - 1).filter(pl.col("value") < _MOST_VALUES)


def _word_vectors(sample: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """`[values, buckets]`: the sum of each value's rows, as IDF vectors of length 1. And how many."""
    values = sample["value"].to_numpy().astype(np.int64)
    words = sample.with_row_index("row").explode("word")
    buckets = words["word"].rank("dense").to_numpy() % _BUCKETS
    rows, buckets = np.divmod(
        np.unique(words["row"].to_numpy().astype(np.int64) * _BUCKETS + buckets), _BUCKETS
    )
    weights = np.log((1 + len(values)) / np.bincount(buckets)[buckets])
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    counts = np.bincount(values)
    sums = np.bincount(values[rows] * _BUCKETS + buckets, weights, len(counts) * _BUCKETS)
    return sums.reshape(len(counts), _BUCKETS), counts
