"""Each class's telling phrases: n-grams that its rows have far more often than other rows.

They are counted on a sample of the texts, so they do not depend on which members ran.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.features.grams import SIZE, Grams
from textstack.features.store import Features, Layout
from textstack.features.text import texts
from textstack.insight.report.held import Held

MOST_CLASSES = 200
MOST_COLUMNS = 4
_LONGEST_TEXT = 300
_BYTES = 500_000
_BYTES_PER_CLASS = 12_000
_FEWEST_ROWS = 3
_LEAST_EVIDENCE = 10.8
"""The G statistic for p = 0.001."""
_LONGER = 0.15
"""The bonus for each word, so that "credit card" comes before a "credit" that is hardly commoner."""
_EXAMPLES = 24
_AGREEING = 0.75

# Thai, Lao, Myanmar and Khmer: no spaces between words, and a character is less than a syllable.
_SPELT = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_UNSPACED = f"{_SPELT}\u3005\u3041-\u30fa\u30fc\u3400-\u9fff"
_VOWELS_BEFORE, _VOWELS_AFTER = "เแโใไເແໂໃໄ\u0e31\u0eb1\u17d2", "ะาๅະາ"
_APOSTROPHES = "'’"


@dataclass(frozen=True)
class Phrase:
    text: str
    inside: float
    """The share of the class's sampled rows that have it."""
    outside: float
    """The same for the other sampled rows."""


def telling_phrases(held: Held) -> dict[str, dict[str, list[Phrase]]]:
    """By class, then by text column, the most telling first."""
    dataset, names = held.run.dataset, held.target.classes
    columns = dataset.layout.texts[:MOST_COLUMNS]
    if not columns:
        return {}
    shown = np.sort(np.argsort(-held.run.model.shares, kind="stable")[:MOST_CLASSES])
    size = sum(
        dataset.prepared.get_column(name)
        .alias("")
        .str.len_bytes()
        .clip(0, 2 * _LONGEST_TEXT)
        .to_numpy()
        .mean()
        for name in columns
    )
    rows = _sample(held, shown, int((_BYTES + _BYTES_PER_CLASS * len(shown)) / (size + 8)))
    labels = dataset.labels[rows]
    has = labels[:, shown].T > 0 if labels.ndim == 2 else labels == shown[:, None]
    most = 12 if len(shown) <= 6 else 6
    found: dict[str, dict[str, list[Phrase]]] = {names[c]: {} for c in shown}
    for name in columns:
        column = _Column(dataset.prepared.get_column(name).alias("text").gather(rows))
        for c, members in zip(shown, has, strict=True):
            if phrases := column.phrases(members, most):
                found[names[c]][name] = phrases
    return found


def _sample(held: Held, classes: np.ndarray, size: int) -> np.ndarray:
    """About `size` rows. Large classes are thinned first, so that small ones keep their phrases."""
    labels, shares = held.run.dataset.labels, held.run.model.shares
    if len(labels) <= size:
        return np.arange(len(labels))
    sizes = shares[classes] * len(labels)
    limits = np.sort(sizes)
    taken = np.minimum(sizes, limits[:, None]).sum(axis=1)
    limit = np.interp(size, np.append(0, taken), np.append(0, limits))
    rates = np.zeros(len(shares))
    rates[classes] = limit / np.maximum(sizes, 1)
    draws = held.random().random(len(labels))
    if labels.ndim == 1:
        return np.flatnonzero(draws < rates[labels])
    candidates = ((np.flatnonzero(draws < rates[c]), c) for c in classes)
    return np.unique(np.concatenate([rows[labels[rows, c] > 0] for rows, c in candidates]))


class _Column:
    """The n-grams of one sampled text column."""

    def __init__(self, cells: pl.Series) -> None:
        cells = cells.str.head(_LONGEST_TEXT)
        features = Features(cells.to_frame(), Layout(("text",)))
        self.text = features.get(texts, "text")
        self.strings: dict[int, str] = {}
        self.sources = [Grams("text", "words", 3)]
        if cells.str.contains(f"[{_SPELT}]").sum() > len(cells) / 10:
            self.sources.append(Grams("text", "chars", 4))
        self.keys = [grams.keys(features) for grams in self.sources]
        self.totals = [_tally(keys.compact().indices, _FEWEST_ROWS) for keys in self.keys]

    def phrases(self, members: np.ndarray, most: int) -> list[Phrase]:
        """`members` is bool `[rows]`: the rows of one class."""
        rows = np.flatnonzero(members)
        if len(rows) in (0, len(members)):
            return []
        found: list[Phrase] = []
        covered: list[set[int]] = []
        for grams, key, examples, inside, outside in self._candidates(rows, 6 * most):
            own = set(examples)
            if any(len(own & other) > _AGREEING * len(own | other) for other in covered):
                continue
            text = self._read(grams, key, examples)
            if text and not any(_overlap(text, other.text) for other in found):
                found.append(Phrase(text, inside, outside))
                covered.append(own)
                if len(found) == most:
                    break
        return found

    def _candidates(
        self, rows: np.ndarray, most: int
    ) -> Iterator[tuple[Grams, int, list[int], float, float]]:
        """The best n-grams: each one's source, key, rows, and shares inside and outside the class."""
        others = len(self.text) - len(rows)
        own = [keys[rows].compact() for keys in self.keys]
        ranked = []
        for source, (every, totals) in enumerate(self.totals):
            keys, inside = _tally(own[source].indices, _FEWEST_ROWS)
            outside = totals[np.searchsorted(every, keys)] - inside
            merit = _merit(inside, outside, len(rows), others) * (1 + _LONGER * (keys & SIZE))
            best = np.argsort(-merit, kind="stable")[: min(most, np.count_nonzero(merit > 0))]
            ranked += [
                (-merit[at], source, keys[at], inside[at] / len(rows), outside[at] / others) for at in best
            ]
        for _, source, key, *shares in sorted(ranked):
            having = np.searchsorted(own[source].stops, np.flatnonzero(own[source].indices == key), "right")
            yield self.sources[source], key, rows[having].tolist(), *shares

    def _read(self, grams: Grams, key: int, rows: list[int]) -> str:
        """The n-gram as a reader would quote it, or "" if it is only a scrap."""
        keys, spans = grams.spans(self.text, rows[0])
        start, stop = spans[(keys == key).argmax()]
        whole = self._string(rows[0])
        text = whole[start:stop]
        if grams.unit == "chars" and not re.fullmatch(f"[{_SPELT}]{{3,}}", text):
            return ""
        if re.search(f"[{_UNSPACED}]", text):
            sides = [self._string(row).partition(text) for row in rows[:_EXAMPLES]]
            before = _usual([side[0][:-13:-1] for side in sides])[::-1]
            text = _whole_syllables(before + text + _usual([side[2][:12] for side in sides]))
        elif whole[start - 1] in _APOSTROPHES and whole[start - 2].isalpha():
            return ""
        elif ending := re.match(f"[{_APOSTROPHES}][^\\W\\d]+", whole[stop:]):
            text += ending[0]
        edges = {unicodedata.category(end)[0] for end in text[:1] + text[-1:]}
        if "P" in edges and text not in ("?", "!") and not re.fullmatch(r"[#@]\w+", text):
            return ""
        return text

    def _string(self, row: int) -> str:
        if row not in self.strings:
            self.strings[row] = self.text.string(row)
        return self.strings[row]


def _tally(keys: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys that occur at least `least` times, and their counts."""
    keys = np.sort(keys)
    ahead = least - 1
    repeated, counts = np.unique(keys[ahead:][keys[ahead:] == keys[:-ahead]], return_counts=True)
    return repeated, counts + ahead


def _merit(inside: np.ndarray, outside: np.ndarray, rows: int, others: int) -> np.ndarray:
    """The log of how much likelier an n-gram is inside the class, times the root of its rows there.

    0 where chance could explain the difference.
    """
    observed = np.array([inside, outside, rows - inside, others - outside])
    share = (inside + outside) / (rows + others)
    expected = np.array([share * rows, share * others, (1 - share) * rows, (1 - share) * others])
    evidence = 2 * (observed * np.log(np.maximum(observed, 1e-9) / np.maximum(expected, 1e-9))).sum(axis=0)
    lift = np.log((inside + 1) / rows / (outside / others + 1 / rows))
    return np.where(evidence >= _LEAST_EVIDENCE, np.maximum(lift - np.log(2), 0) * np.sqrt(inside), 0)


def _usual(continuations: list[str]) -> str:
    """The longest run of unspaced script that most of them start with. It turns a scrap into a word."""
    ordered = sorted(continuations)
    reach = int(np.ceil(_AGREEING * len(ordered))) - 1
    size, shared = 1, ""
    for first, last in zip(ordered, ordered[reach:], strict=False):
        while size <= len(first) and first[:size] == last[:size]:
            size, shared = size + 1, first[:size]
    return re.split(f"[^{_UNSPACED}]", shared, maxsplit=1)[0]


def _whole_syllables(text: str) -> str:
    """The text, unless it starts or ends in the middle of a syllable."""
    broken = text[0] in _VOWELS_AFTER or unicodedata.category(text[0])[0] == "M" or text[-1] in _VOWELS_BEFORE
    return "" if broken else text


def _overlap(first: str, second: str) -> bool:
    """Whether one holds the other, as whole words where the script has spaces."""
    if not re.search(f"[{_UNSPACED}]", first):
        first, second = f" {first} ", f" {second} "
    return first in second or second in first
