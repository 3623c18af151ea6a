"""How a test file's columns differ from the training table's, measured on a sample of each."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.base.workers import Workers
from textstack.features.sparse.grams import Grams
from textstack.features.store import Features, Layout
from textstack.training.dataset import Dataset

_COMMON_VALUES = 10
"""These are compared one by one and the rest together, because each further bin adds noise."""
_CHARACTERS = 300
"""Words are read from this much of each text, so that long texts cost no more."""
_BUCKET_BITS = 22
"""Known words are marked by the top bits of their 32-bit keys. More bits: fewer collisions, more memory."""
_QUOTED_CHARACTERS = 40
"""Of a value in a message, which should stay one line."""
_ROUNDING = 1e-9
"""Two differences of shares that are this close are a tie."""


@dataclass(frozen=True)
class Shift:
    column: str
    measure: str
    """words, length, values or labels."""
    distance: float
    """From 0 where the two are alike to 1 where they have nothing in common."""
    noise: float
    """Two samples of these sizes from one source would very rarely differ by more."""
    detail: str

    def exceeds(self, distance: float) -> bool:
        return self.distance > distance + self.noise


def sampled(frame: pl.DataFrame, most: int) -> pl.DataFrame:
    """Up to `most` rows, in a random order that is the same each time."""
    return frame[np.random.default_rng(0).choice(frame.height, min(most, frame.height), replace=False)]


def shifts(dataset: Dataset, test: pl.DataFrame, most: int) -> list[Shift]:
    """Every measure of each column of the prepared `test`, on up to `most` rows of each table."""
    if not test.height:
        return []
    layout = dataset.layout
    train_sample, test_sample = sampled(dataset.prepared, most), sampled(test, most)
    found = []
    for name in test.columns:
        in_train, in_test = train_sample.get_column(name).alias(""), test_sample.get_column(name).alias("")
        if name in layout.texts:
            found.append(_words(name, in_train, in_test))
            found.append(
                numbers(name, "length", in_train.str.len_chars(), in_test.str.len_chars(), "characters")
            )
        elif name in layout.categories:
            found.append(categories(name, "values", in_train, in_test))
        else:
            found.append(numbers(name, "values", in_train, in_test, "days" if name in layout.dates else ""))
    return found


def _noise(train_rows: int, test_rows: int) -> float:
    """Sampling alone takes the Kolmogorov-Smirnov statistic past this in under 1 of 1,000 trials."""
    return 2 * math.sqrt(1 / max(train_rows, 1) + 1 / max(test_rows, 1))


def _words(name: str, train: pl.Series, test: pl.Series) -> Shift:
    """How many of the test's words half the training rows know, against how many of the other half's."""
    half = len(train) // 2
    frame = pl.concat([train, test]).str.head(_CHARACTERS).to_frame("text")
    words = Grams("text", "words", 1).keys(Features(frame, Layout(("text",)), Workers(1))).compact()
    buckets = words.indices >> (32 - _BUCKET_BITS)
    seen = np.zeros(1 << _BUCKET_BITS, bool)
    seen[buckets[: words.starts[half]]] = True
    known = np.append(0, np.cumsum(seen[buckets]))
    shares = (known[words.stops] - known[words.starts]) / np.maximum(words.lengths, 1)
    usual, found = float(shares[half : len(train)].mean()), float(shares[len(train) :].mean())
    detail = f"{found:.0%} of its words are familiar, against {usual:.0%} in other training rows"
    # A mean of shares varies less than the Kolmogorov-Smirnov statistic does.
    noise = _noise(len(train) - half, len(test)) / 2
    return Shift(name, "words", max(usual - found, 0), noise, detail)


def numbers(name: str, measure: str, train: pl.Series, test: pl.Series, unit: str) -> Shift:
    """The Kolmogorov-Smirnov statistic, with missing values below all numbers."""
    train_values, test_values = _sorted_numbers(train), _sorted_numbers(test)
    points = np.concatenate([train_values, test_values])
    train_below = np.searchsorted(train_values, points, "right") / len(train)
    test_below = np.searchsorted(test_values, points, "right") / len(test)
    distance = float(np.abs(train_below - test_below).max())

    train_missing, test_missing = train.null_count() / len(train), test.null_count() / len(test)
    if abs(train_missing - test_missing) > distance / 2:
        detail = f"{test_missing:.0%} of the values are missing, against {train_missing:.0%} in training"
    else:
        found, usual = _median(test_values, unit), _median(train_values, unit)
        detail = f"the median is {found}, against {usual} in training"
    return Shift(name, measure, distance, _noise(len(train), len(test)), detail)


def _sorted_numbers(column: pl.Series) -> np.ndarray:
    return np.sort(column.cast(pl.Float64).fill_null(-np.inf).to_numpy())


def _median(ordered: np.ndarray, unit: str) -> str:
    median = ordered[len(ordered) // 2]
    if not np.isfinite(median):
        return "a missing value"
    if unit == "days":
        return str(np.datetime64(int(median), "D"))
    return f"{median:,.6g} {unit}".strip()


def categories(name: str, measure: str, train: pl.Series, test: pl.Series) -> Shift:
    """The total variation distance over the commonest values, the other known ones, and the new ones.

    Half of `train`, which is in a random order, says which are common and known. The other half is compared.
    """
    half = len(train) // 2
    counts = sorted(train[:half].alias("value").value_counts().rows(), key=lambda pair: (-pair[1], pair[0]))
    common = [value for value, _ in counts[:_COMMON_VALUES]]
    rare_bin, new_bin = len(common), len(common) + 1
    bins = {value: min(rank, rare_bin) for rank, (value, _) in enumerate(counts)}

    def shares(values: pl.Series) -> np.ndarray:
        binned = [bins.get(value, new_bin) for value in values.to_list()]
        return np.bincount(binned, minlength=new_bin + 1) / len(values)

    usual, found = shares(train[half:]), shares(test)
    differences = np.abs(found - usual)
    # In a tie, the new values are the ones to name.
    worst = new_bin if differences[new_bin] >= differences.max() - _ROUNDING else int(differences.argmax())
    names = [f'"{value[:_QUOTED_CHARACTERS]}"' if value else "a missing value" for value in common]
    names += ["a rare value", "a new value"]
    detail = f"{found[worst]:.0%} of the rows have {names[worst]}, against {usual[worst]:.0%} in training"
    return Shift(name, measure, float(differences.sum() / 2), _noise(len(train) - half, len(test)), detail)
