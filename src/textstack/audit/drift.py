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
_CHARACTERS = 300


@dataclass(frozen=True)
class Shift:
    column: str
    measure: str
    """words, length, values or labels."""
    gap: float
    """From 0 where the two are alike to 1 where they have nothing in common."""
    noise: float
    """Two samples of these sizes from one source would very rarely differ by more."""
    detail: str

    def exceeds(self, gap: float) -> bool:
        return self.gap > gap + self.noise


def sampled(frame: pl.DataFrame, most: int) -> pl.DataFrame:
    """Up to `most` rows, in a random order that is the same each time."""
    return frame[np.random.default_rng(0).choice(frame.height, min(most, frame.height), replace=False)]


def shifts(dataset: Dataset, test: pl.DataFrame, most: int) -> list[Shift]:
    """Every measure of each column of the prepared `test`, on up to `most` rows of each table."""
    if not test.height:
        return []
    layout, sides = dataset.layout, (sampled(dataset.prepared, most), sampled(test, most))
    found = []
    for name in test.columns:
        ours, theirs = (side.get_column(name).alias("") for side in sides)
        if name in layout.texts:
            lengths = ours.str.len_chars(), theirs.str.len_chars()
            found += [_words(name, ours, theirs), _numbers(name, "length", *lengths, "characters")]
        elif name in layout.categories:
            found.append(categories(name, "values", ours, theirs))
        else:
            found.append(_numbers(name, "values", ours, theirs, "days" * (name in layout.dates)))
    return found


def _noise(ours: int, theirs: int) -> float:
    """Chance takes the Kolmogorov-Smirnov statistic past this in under 1 of 1,000 trials."""
    return 2 * math.sqrt(1 / max(ours, 1) + 1 / max(theirs, 1))


def _words(name: str, ours: pl.Series, theirs: pl.Series) -> Shift:
    """How many of the test's words half the training rows know, against how many of the other half's."""
    half = len(ours) // 2
    frame = pl.concat([ours, theirs]).str.head(_CHARACTERS).to_frame("text")
    words = Grams("text", "words", 1).keys(Features(frame, Layout(("text",)), Workers(1))).compact()
    seen = np.zeros(1 << 22, bool)
    seen[words.indices[: words.starts[half]] >> 10] = True
    known = np.append(0, np.cumsum(seen[words.indices >> 10]))
    shares = (known[words.stops] - known[words.starts]) / np.maximum(words.lengths, 1)
    usual, found = float(shares[half : len(ours)].mean()), float(shares[len(ours) :].mean())
    detail = f"{found:.0%} of its words are familiar, against {usual:.0%} in other training rows"
    # A mean of shares varies less than a largest gap does.
    return Shift(name, "words", max(usual - found, 0), _noise(len(ours) - half, len(theirs)) / 2, detail)


def _numbers(name: str, measure: str, ours: pl.Series, theirs: pl.Series, unit: str) -> Shift:
    """The Kolmogorov-Smirnov statistic, with gaps below all numbers."""
    sides = [np.sort(side.cast(pl.Float64).fill_null(-np.inf).to_numpy()) for side in (ours, theirs)]
    below = [np.searchsorted(side, np.concatenate(sides), "right") / len(side) for side in sides]

    def middle(side: np.ndarray) -> str:
        median = side[len(side) // 2]
        if not np.isfinite(median):
            return "a gap"
        return str(np.datetime64(int(median), "D")) if unit == "days" else f"{median:,.6g} {unit}".strip()

    detail = f"the median is {middle(sides[1])}, against {middle(sides[0])} in training"
    empty = [side.null_count() / len(side) for side in (ours, theirs)]
    gap = float(np.abs(below[0] - below[1]).max())
    if abs(empty[0] - empty[1]) > gap / 2:
        detail = f"{empty[1]:.0%} of the cells are gaps, against {empty[0]:.0%} in training"
    return Shift(name, measure, gap, _noise(len(ours), len(theirs)), detail)


def categories(name: str, measure: str, ours: pl.Series, theirs: pl.Series) -> Shift:
    """The total variation distance over the commonest values, the other known ones, and the new ones.

    Half of `ours`, which is in a random order, says which are common and known. The other half is compared.
    """
    half = len(ours) // 2
    tally = sorted(ours[:half].alias("value").value_counts().rows(), key=lambda pair: (-pair[1], pair[0]))
    common = [value for value, _ in tally[:_COMMON_VALUES]]
    bins = {value: min(rank, len(common)) for rank, (value, _) in enumerate(tally)}
    usual, found = (
        np.bincount([bins.get(value, len(common) + 1) for value in side.to_list()], minlength=len(common) + 2)
        / len(side)
        for side in (ours[half:], theirs)
    )
    gaps = np.abs(found - usual)
    worst = int(gaps.argmax() if gaps[-1] < gaps.max() - 1e-9 else -1)
    what = [*(f'"{value[:40]}"' if value else "a gap" for value in common), "a rare value", "a new value"]
    detail = f"{found[worst]:.0%} of the rows have {what[worst]}, against {usual[worst]:.0%} in training"
    return Shift(name, measure, float(gaps.sum() / 2), _noise(len(ours) - half, len(theirs)), detail)
