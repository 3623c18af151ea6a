"""Each class's telling phrases: n-grams that its rows have far more often than other rows.

They are counted on a sample of the texts, so they do not depend on which members ran.
"""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from textstack.features.sparse.grams import SIZE, Grams
from textstack.features.store import Features, Layout
from textstack.features.text import texts
from textstack.report.out_of_fold import OutOfFold
from textstack.tasks.protocol import Task

MOST_CLASSES = 200
MOST_COLUMNS = 4
"""These two bound the time, and the length of the page."""
_FEW_CLASSES = 6
_PHRASES_IF_FEW, _PHRASES_IF_MANY = 12, 6
"""For each class. With few classes, the page has room for more."""
_CANDIDATES_PER_PHRASE = 6
"""Many candidates turn out to be fragments, or to repeat a better one."""

_LONGEST_TEXT = 300
"""Characters read from each text, so that a few long texts do not use up the sample."""
_BYTES = 500_000
_BYTES_PER_CLASS = 12_000
"""The sample's text is the first, plus the second for each class. More finds rarer phrases, more slowly."""
_BYTES_PER_CHARACTER = 2
_BYTES_PER_ROW = 8
"""To estimate a row's cost: between Latin's one byte and Chinese's three, and something for an empty row."""

_MOST_WORDS = 3
_MOST_CHARACTERS = 4
"""In an n-gram. Longer ones cost more to count, and few recur."""
_SPELT_SHARE = 0.1
"""Character n-grams are counted too if more of the texts than this are in the scripts of `_SPELT`."""

_FEWEST_ROWS = 3
"""Rarer n-grams are most of all n-grams, and say little about a class."""
_LEAST_EVIDENCE = 10.8
"""The G statistic for p = 0.001."""
_LEAST_LIFT = 2
"""How many times commoner a phrase must be in the class. In a large sample, any excess is significant."""
_NEAR_ZERO = 1e-9
"""Keeps the logarithm of a count of 0 finite."""
_LONGER = 0.15
"""The bonus for each word, so that "credit card" comes before a "credit" that is hardly commoner."""

_EXAMPLES = 24
_CONTEXT = 12
"""How many of an n-gram's rows are read, and characters on each side of it, to find what adjoins it."""
_AGREEING = 0.75
"""The share of rows that counts as nearly all. Lower gives longer phrases, and merges more of them."""
_OFTEN = 0.3
"""The share of rows from which a neighbour is offered to the page, which shows it only to finish a word."""
_SPARE_ONE_IN = 4
"""An unspaced phrase repeats another even if one character in this many, at its ends, is not in it."""

# Thai, Lao, Myanmar and Khmer: no spaces between words, and a character is less than a syllable.
_SPELT = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_UNSPACED = re.compile(f"[{_SPELT}\u3005\u3041-\u30fa\u30fc\u3400-\u9fff]")
_VOWELS_BEFORE, _VOWELS_AFTER = "เแโใไເແໂໃໄ\u0e31\u0eb1\u17d2", "ะาๅະາ"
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


class _Candidate(NamedTuple):
    grams: Grams
    key: int
    rows: list[int]
    """The class's sampled rows that have it."""
    inside: float
    outside: float


class _Quote(NamedTuple):
    """A phrase between its usual neighbours."""

    before: str
    text: str
    after: str


def telling_phrases(oof: OutOfFold) -> dict[str, dict[str, list[Phrase]]]:
    """By class, then by text column, the most telling first. A number has its lowest and highest range."""
    dataset = oof.run.dataset
    columns = dataset.layout.texts[:MOST_COLUMNS]
    if not columns:
        return {}
    task, labels = oof.task.as_classes(dataset.labels)
    names = list(task.classes)
    shown = np.sort(np.argsort(-task.class_counts(labels), kind="stable")[:MOST_CLASSES])
    row_bytes = sum(_mean_bytes(dataset.prepared.get_column(name)) for name in columns) + _BYTES_PER_ROW
    rows = _sample(
        task, labels, shown, int((_BYTES + _BYTES_PER_CLASS * len(shown)) / row_bytes), oof.random()
    )
    if not oof.task.classes:
        shown = shown[[0, -1]]
        names[0], names[-1] = f"Low: {names[0]}", f"High: {names[-1]}"
    labels = labels[rows]
    has = [task.has_class(labels, position) for position in shown]
    most = _PHRASES_IF_FEW if len(shown) <= _FEW_CLASSES else _PHRASES_IF_MANY
    found: dict[str, dict[str, list[Phrase]]] = {names[c]: {} for c in shown}
    for name in columns:
        column = _SampledTexts(dataset.prepared.get_column(name).alias("text").gather(rows))
        for c, in_class in zip(shown, has, strict=True):
            if phrases := column.phrases(in_class, most):
                found[names[c]][name] = phrases
    return found


def _mean_bytes(column: pl.Series) -> float:
    """Of the part of each text that is read."""
    return column.alias("").str.len_bytes().clip(0, _BYTES_PER_CHARACTER * _LONGEST_TEXT).to_numpy().mean()


def _sample(
    task: Task, labels: np.ndarray, classes: np.ndarray, size: int, random: np.random.Generator
) -> np.ndarray:
    """About `size` rows. Large classes are thinned first, so that small ones keep their phrases."""
    if len(labels) <= size:
        return np.arange(len(labels))
    sizes = task.class_counts(labels)[classes]
    limits = np.sort(sizes)
    taken = np.minimum(sizes, limits[:, None]).sum(axis=1)
    limit = np.interp(size, np.append(0, taken), np.append(0, limits))
    rates = limit / np.maximum(sizes, 1)
    draws = random.random(len(labels))
    kept = np.zeros(len(labels), bool)
    for position, rate in zip(classes, rates, strict=True):
        rows = np.flatnonzero(task.has_class(labels, position))
        kept[rows[draws[rows] < rate]] = True
    return np.flatnonzero(kept)


class _SampledTexts:
    """The n-grams of one sampled text column."""

    def __init__(self, cells: pl.Series) -> None:
        cells = cells.str.head(_LONGEST_TEXT)
        features = Features(cells.to_frame(), Layout(("text",)))
        self.text = features.get(texts, "text")
        self.strings: dict[int, str] = {}
        self.sources = [Grams("text", "words", _MOST_WORDS)]
        if cells.str.contains(f"[{_SPELT}]").sum() / max(len(cells), 1) > _SPELT_SHARE:
            self.sources.append(Grams("text", "chars", _MOST_CHARACTERS))
        self.keys = [grams.keys(features) for grams in self.sources]
        self.totals = [_frequent(keys.compact().indices, _FEWEST_ROWS) for keys in self.keys]

    def phrases(self, in_class: np.ndarray, most: int) -> list[Phrase]:
        """`in_class` is bool `[rows]`: the rows of one class."""
        rows = np.flatnonzero(in_class)
        if len(rows) in (0, len(in_class)):
            return []
        found: list[Phrase] = []
        covered: list[set[int]] = []
        for candidate in self._candidates(rows, _CANDIDATES_PER_PHRASE * most):
            own = set(candidate.rows)
            if any(len(own & other) > _AGREEING * len(own | other) for other in covered):
                continue
            quote = self._quote(candidate.grams, candidate.key, candidate.rows)
            if quote is None:
                continue
            # Normalising splits one Thai vowel in two, which fonts then draw badly.
            before, text, after = (part.replace("\u0e4d\u0e32", "\u0e33") for part in quote)
            if not any(_overlap(text, other.text) for other in found):
                found.append(Phrase(text, candidate.inside, candidate.outside, before, after))
                covered.append(own)
                if len(found) == most:
                    break
        return found

    def _candidates(self, rows: np.ndarray, most: int) -> Iterator[_Candidate]:
        """The best `most` n-grams of each source, the best first."""
        others = len(self.text) - len(rows)
        own = [keys[rows].compact() for keys in self.keys]
        ranked = []
        for source, (every, totals) in enumerate(self.totals):
            keys, inside = _frequent(own[source].indices, _FEWEST_ROWS)
            outside = totals[np.searchsorted(every, keys)] - inside
            merit = _merit(inside, outside, len(rows), others) * (1 + _LONGER * (keys & SIZE))
            best = np.argsort(-merit, kind="stable")[: min(most, np.count_nonzero(merit > 0))]
            ranked += [
                (-merit[at], source, keys[at], inside[at] / len(rows), outside[at] / others) for at in best
            ]
        for _, source, key, here, elsewhere in sorted(ranked):
            having = np.searchsorted(own[source].stops, np.flatnonzero(own[source].indices == key), "right")
            yield _Candidate(self.sources[source], key, rows[having].tolist(), here, elsewhere)

    def _quote(self, grams: Grams, key: int, rows: list[int]) -> _Quote | None:
        """The n-gram as a reader would quote it, or None for a fragment."""
        keys, spans = grams.spans(self.text, rows[0])
        start, stop = spans[(keys == key).argmax()].tolist()
        whole = self._string(rows[0])
        text = whole[start:stop]
        if grams.unit == "chars" and not re.fullmatch(f"[{_SPELT}]{{3,}}", text):
            return None
        if _UNSPACED.search(text):
            return _grown(text, [self._string(row) for row in rows[:_EXAMPLES]])
        if whole[start - 1] in _APOSTROPHES and whole[start - 2].isalpha():
            return None
        if ending := re.match(f"[{_APOSTROPHES}][^\\W\\d]+", whole[stop:]):
            examples = [self._string(row) for row in rows[:_EXAMPLES]]
            if sum(text + ending[0] in each for each in examples) >= _AGREEING * len(examples):
                text += ending[0]
        return None if _ragged(text) else _Quote("", text, "")

    def _string(self, row: int) -> str:
        if row not in self.strings:
            self.strings[row] = self.text.string(row)
        return self.strings[row]


def _frequent(keys: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys that occur at least `least` times, and their counts."""
    keys = np.sort(keys)
    ahead = least - 1
    repeated, counts = np.unique(keys[ahead:][keys[ahead:] == keys[:-ahead]], return_counts=True)
    return repeated, counts + ahead


def _merit(inside: np.ndarray, outside: np.ndarray, rows: int, others: int) -> np.ndarray:
    """The log of how much likelier an n-gram is inside the class, times the root of its rows there.

    0 where sampling noise could explain the difference.
    """
    observed = np.array([inside, outside, rows - inside, others - outside])
    share = (inside + outside) / (rows + others)
    expected = np.array([share * rows, share * others, (1 - share) * rows, (1 - share) * others])
    ratios = np.maximum(observed, _NEAR_ZERO) / np.maximum(expected, _NEAR_ZERO)
    evidence = 2 * (observed * np.log(ratios)).sum(axis=0)
    lift = np.log((inside + 1) / rows / (outside / others + 1 / rows))
    return np.where(
        evidence >= _LEAST_EVIDENCE, np.maximum(lift - np.log(_LEAST_LIFT), 0) * np.sqrt(inside), 0
    )


def _grown(text: str, examples: list[str]) -> _Quote | None:
    """A piece of unspaced script with what nearly always adjoins it, and then what often does."""
    sides = [example.partition(text) for example in examples]
    # The left side is read backwards, away from the piece.
    left, before = _continuation([head[-_CONTEXT:][::-1] for head, _, _ in sides])
    right, after = _continuation([tail[:_CONTEXT] for _, _, tail in sides])
    text = left[::-1] + text + right
    return None if _ragged(text) else _Quote(before[::-1], text, after)


def _continuation(contexts: list[str]) -> tuple[str, str]:
    """What nearly all of these start with, and what often comes next."""
    ordered = sorted(contexts)
    start = _usual(ordered, _AGREEING)
    rests = [each.removeprefix(start) for each in ordered if each.startswith(start)]
    return start, _usual(rests, _OFTEN)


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
    spare = len(short) // _SPARE_ONE_IN
    return any(short[cut : len(short) - spare + cut] in long for cut in range(spare + 1))
