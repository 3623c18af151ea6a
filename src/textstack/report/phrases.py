"""Each class's telling phrases: n-grams that its rows have far more often than other rows.

They are counted on a sample of the texts, so they do not depend on which members ran.
"""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.features.sparse.grams import SIZE, Grams
from textstack.features.store import Features, Layout
from textstack.features.text import texts
from textstack.report.out_of_fold import OutOfFold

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
_OFTEN = 0.3

# Thai, Lao, Myanmar and Khmer: no spaces between words, and a character is less than a syllable.
_SPELT = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_UNSPACED = re.compile(f"[{_SPELT}\u3005\u3041-\u30fa\u30fc\u3400-\u9fff]")
_VOWELS_BEFORE, _VOWELS_AFTER = "เแโใไເແໂໃໄ\u0e31\u0eb1\u17d2", "ะาๅະາ"
_SCRAP = ("", "", "")
_APOSTROPHES = "'’"


@dataclass(frozen=True)
class Phrase:
    text: str
    inside: float
    """The share of the class's sampled rows that have it."""
    outside: float
    """The same for the other sampled rows."""
    before: str
    after: str
    """In a script without spaces, what often adjoins it. The page uses these to finish a cut word."""


def telling_phrases(oof: OutOfFold) -> dict[str, dict[str, list[Phrase]]]:
    """By class, then by text column, the most telling first."""
    dataset, names = oof.run.dataset, oof.task.classes
    columns = dataset.layout.texts[:MOST_COLUMNS]
    if not columns:
        return {}
    shown = np.sort(np.argsort(-oof.run.model.shares, kind="stable")[:MOST_CLASSES])
    size = sum(
        dataset.prepared.get_column(name)
        .alias("")
        .str.len_bytes()
        .clip(0, 2 * _LONGEST_TEXT)
        .to_numpy()
        .mean()
        for name in columns
    )
    rows = _sample(oof, shown, int((_BYTES + _BYTES_PER_CLASS * len(shown)) / (size + 8)))
    labels = dataset.labels[rows]
    has = [oof.task.has_class(labels, position) for position in shown]
    most = 12 if len(shown) <= 6 else 6
    found: dict[str, dict[str, list[Phrase]]] = {names[c]: {} for c in shown}
    for name in columns:
        column = _SampledTexts(dataset.prepared.get_column(name).alias("text").gather(rows))
        for c, members in zip(shown, has, strict=True):
            if phrases := column.phrases(members, most):
                found[names[c]][name] = phrases
    return found


def _sample(oof: OutOfFold, classes: np.ndarray, size: int) -> np.ndarray:
    """About `size` rows. Large classes are thinned first, so that small ones keep their phrases."""
    labels, shares = oof.run.dataset.labels, oof.run.model.shares
    if len(labels) <= size:
        return np.arange(len(labels))
    sizes = shares[classes] * len(labels)
    limits = np.sort(sizes)
    taken = np.minimum(sizes, limits[:, None]).sum(axis=1)
    limit = np.interp(size, np.append(0, taken), np.append(0, limits))
    rates = np.zeros(len(shares))
    rates[classes] = limit / np.maximum(sizes, 1)
    draws = oof.random().random(len(labels))
    if labels.ndim == 1:
        return np.flatnonzero(draws < rates[labels])
    candidates = ((np.flatnonzero(draws < rates[c]), c) for c in classes)
    return np.unique(np.concatenate([rows[labels[rows, c] > 0] for rows, c in candidates]))


class _SampledTexts:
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
            # Normalising splits one Thai vowel in two, which fonts then draw badly.
            before, text, after = (
                part.replace("\u0e4d\u0e32", "\u0e33") for part in self._read(grams, key, examples)
            )
            if text and not any(_overlap(text, other.text) for other in found):
                found.append(Phrase(text, inside, outside, before, after))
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
        for _, source, key, here, elsewhere in sorted(ranked):
            having = np.searchsorted(own[source].stops, np.flatnonzero(own[source].indices == key), "right")
            yield self.sources[source], key, rows[having].tolist(), here, elsewhere

    def _read(self, grams: Grams, key: int, rows: list[int]) -> tuple[str, str, str]:
        """The n-gram as a reader would quote it, or "" for a scrap, between its usual neighbours."""
        keys, spans = grams.spans(self.text, rows[0])
        start, stop = spans[(keys == key).argmax()].tolist()
        whole = self._string(rows[0])
        text = whole[start:stop]
        if grams.unit == "chars" and not re.fullmatch(f"[{_SPELT}]{{3,}}", text):
            return _SCRAP
        if _UNSPACED.search(text):
            return _grown(text, [self._string(row) for row in rows[:_EXAMPLES]])
        if whole[start - 1] in _APOSTROPHES and whole[start - 2].isalpha():
            return _SCRAP
        if ending := re.match(f"[{_APOSTROPHES}][^\\W\\d]+", whole[stop:]):
            examples = [self._string(row) for row in rows[:_EXAMPLES]]
            if sum(text + ending[0] in each for each in examples) >= _AGREEING * len(examples):
                text += ending[0]
        return _SCRAP if _ragged(text) else ("", text, "")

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


def _grown(text: str, examples: list[str]) -> tuple[str, str, str]:
    """A piece of unspaced script with what nearly always adjoins it, and then what often does."""
    sides = [example.partition(text) for example in examples]
    lefts, rights = sorted(side[0][:-13:-1] for side in sides), sorted(side[2][:12] for side in sides)
    left, right = _usual(lefts, _AGREEING), _usual(rights, _AGREEING)
    before, after = (
        _usual([each[len(taken) :] for each in ordered if each.startswith(taken)], _OFTEN)
        for ordered, taken in ((lefts, left), (rights, right))
    )
    text = left[::-1] + text + right
    return _SCRAP if _ragged(text) else (before[::-1], text, after)


def _usual(ordered: list[str], share: float) -> str:
    """The longest run of unspaced script that this share of some sorted strings start with."""
    size, shared = 1, ""
    for first, last in zip(ordered, ordered[math.ceil(share * len(ordered)) - 1 :], strict=False):
        while size <= len(first) and first[:size] == last[:size] and _UNSPACED.match(first, size - 1):
            size, shared = size + 1, first[:size]
    return shared


def _ragged(text: str) -> bool:
    """Whether it has stray punctuation, or starts or ends in the middle of a syllable."""
    if text in ("?", "!") or re.fullmatch(r"[#@]\w+", text):
        return False
    if text.count("(") != text.count(")"):
        return True
    first, last = unicodedata.category(text[0])[0], unicodedata.category(text[-1])[0]
    return first in "MP" or last == "P" or text[0] in _VOWELS_AFTER or text[-1] in _VOWELS_BEFORE


def _overlap(first: str, second: str) -> bool:
    """Whether one holds the other: as whole words where the script has spaces, else at least nearly."""
    short, long = sorted((first, second), key=len)
    if not _UNSPACED.search(short):
        return f" {short} " in f" {long} "
    spare = len(short) // 4
    return any(short[cut : len(short) - spare + cut] in long for cut in range(spare + 1))
