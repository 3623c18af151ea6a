"""Texts other than the main one that were written once the label was known, such as a closing note."""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from textstack.features.main_text import texts_by_size
from textstack.features.sparse.grams import Grams
from textstack.features.store import Features, Layout
from textstack.leaks.evidence import HONEST, LEAK, Giveaway, all_but_certain, far_fewer
from textstack.leaks.sample import Sample, Suspect, constant_errors
from textstack.leaks.values import marks_most_of, rates

_ROWS, _ROWS_A_CLASS = 400, 20
_CHARACTERS = 2_000
"""The rows, and the start of each, that are read. More would find subtler notes, and take longer."""
_MESSAGE = re.compile(r"text|message|body|content|review|description|tweet|正文|内容", re.IGNORECASE)
_NOTE = re.compile(
    r"note|resol|clos(e|ing|ure)|outcome|verdict|decision|reason|rationale|justif|explanation|备注|处理",
    re.IGNORECASE,
)
_SENTENCE_BYTES = 30
"""Cells this long, on average, are sentences and not subjects or names. Bytes suit any script."""
_NAMING = 0.5
"""A note names the class in at least this share of the rows in which it is filled."""
_STRAYS = 0.05
"""At most this share of its mentions are of a class that the row does not have."""
_TEMPLATES = 0.3
"""A text written from templates has at most this many distinct cells to a row, once digits are removed."""
_FEWEST_ROWS, _SHARE_OF_A_CLASS = 4, 0.05
"""A word in fewer rows of its class than either may only mark the copies of one text, or one thread."""
_PART = 0.25
"""A text that is filled in under this share of the rows is judged only by where it is filled."""
_SURE = 0.95
"""The share of a constant guess's errors that a text must remove. It is above `LEAK` because an honest text
is often more accurate than any other column."""


class _SideText:
    """A text column in some rows of the sample."""

    def __init__(self, suspect: Suspect, sample: Sample, rows: np.ndarray) -> None:
        self.name = suspect.name
        self.cells = suspect.values.gather(rows).str.head(_CHARACTERS)
        self.filled = suspect.filled[rows]
        self.names, self.members = sample.names, sample.members[:, rows]
        self.named_like_note = bool(_NOTE.search(self.name))
        self.named_like_message = _is_message(self.name)

    @cached_property
    def sentences(self) -> bool:
        return bool(self.cells.str.len_bytes().sum() >= _SENTENCE_BYTES * max(self.filled.sum(), 1))

    @cached_property
    def from_templates(self) -> bool:
        return self.cells.str.replace_all("[0-9]+", "").n_unique() <= _TEMPLATES * self.filled.sum()

    @cached_property
    def mentions(self) -> np.ndarray:
        """Bool `[classes, rows]`: the text has the class's name."""
        cells = self.cells.str.to_lowercase().str.replace_all("[_-]", " ")
        names = [re.sub("[_-]", " ", name.lower()) for name in self.names]
        found = [cells.str.contains(name, literal=True).to_numpy() for name in names]
        return np.array(found, bool).reshape(self.members.shape)

    @cached_property
    def naming(self) -> float:
        """How often a filled row names its class. 0 if rows name other classes too."""
        hits = np.count_nonzero(self.mentions & self.members)
        if hits < _ROWS_A_CLASS or hits < (1 - _STRAYS) * self.mentions.sum():
            return 0.0
        return float(hits / np.count_nonzero(self.members[:, self.filled]))

    @cached_property
    def words(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the number of each word, and pair of words, in each cell."""
        features = Features(pl.DataFrame({"text": self.cells}), Layout(("text",)))
        keys = Grams("text", "words", 2).keys(features).compact()
        rows = np.repeat(np.arange(len(keys)), keys.lengths)
        return rows, np.unique(keys.indices[: len(rows)], return_inverse=True)[1]

    def right(self, classes: np.ndarray, common_words: bool = False) -> np.ndarray:
        """For each row, whether its most telling word, judged from the other rows, points to its class."""
        rows, words = self.words
        width = int(classes.max()) + 1
        cells, cell, size = np.unique(words * width + classes[rows], return_inverse=True, return_counts=True)
        word, totals = cells // width, np.bincount(words)
        if common_words:
            least = np.maximum(_FEWEST_ROWS, _SHARE_OF_A_CLASS * np.bincount(classes))
            size = np.where(size >= least[cells % width], size, 0)
        largest, second = np.zeros((2, len(totals)), np.int64)
        np.maximum.at(largest, word, size)
        leads = size == largest[word]
        leads &= np.bincount(word, leads, len(totals))[word] == 1
        np.maximum.at(second, word, np.where(leads, 0, size))
        # The row itself is left out, and two rows of no class are added so that a rare word counts for less.
        of_own = (size - 1) / (totals[word] + 1)
        of_other = np.where(leads, second[word], largest[word]) / (totals[word] + 1)
        own, other = np.zeros((2, len(classes)))
        np.maximum.at(own, rows, of_own[cell])
        np.maximum.at(other, rows, of_other[cell])
        return own > other

    def best_word(self, member: np.ndarray) -> np.ndarray:
        """The rows with the word that best tells this class from the rest."""
        rows, words = self.words
        marked = np.zeros(len(member), bool)
        if len(words):
            marked[rows[words == np.bincount(words, np.where(member, 1, -1)[rows]).argmax()]] = True
        return marked


def beside_the_fullest(texts: list[Suspect]) -> list[Suspect]:
    """The texts to judge by where they are filled: all but the one that most rows are about."""

    def claim(text: Suspect) -> tuple[bool, bool, int]:
        written = int(np.count_nonzero(text.filled & (text.codes != text.sizes.argmax())))
        return _is_message(text.name) and 2 * written > len(text.codes), not _NOTE.search(text.name), written

    fullest = max(texts, key=claim, default=None)
    return [text for text in texts if text is not fullest]


def _is_message(name: str) -> bool:
    return bool(_MESSAGE.search(name)) and not _NOTE.search(name)


def by_words(sample: Sample, texts: list[Suspect], suspects: list[Suspect]) -> Iterator[Giveaway]:
    """Judge those of the `texts` that are `suspects`."""
    if len(texts) < 2 or not set(texts) & set(suspects):
        return
    rows = sample.balanced(max(_ROWS, _ROWS_A_CLASS * len(sample.names)))
    read = {text.name: _SideText(text, sample, rows) for text in texts}
    features = Features(pl.DataFrame({name: text.cells for name, text in read.items()}), Layout(tuple(read)))
    main = _main([read[name] for name in texts_by_size(features)])
    for suspect in suspects:
        text = read.get(suspect.name)
        if text is None or text is main or text.filled.mean() < _PART:
            continue
        if (
            found := _names_class(text, main)
            or _tells_label(sample, text, main, rows)
            or _marks_class(text, main)
        ):
            yield found


def _main(by_size: list[_SideText]) -> _SideText:
    """The largest text, unless it looks like a note on another that is written freely."""
    for place, text in enumerate(by_size):
        others = [other for other in by_size[place + 1 :] if other.filled.mean() >= LEAK]
        if not any(_is_note_on(text, other) for other in others):
            break
    return text


def _is_note_on(text: _SideText, other: _SideText) -> bool:
    if not other.named_like_message and (
        text.named_like_message or other.named_like_note or not other.sentences
    ):
        return False
    if text.named_like_note or text.naming >= max(_NAMING, 2 * other.naming):
        return True
    return text.from_templates and not other.from_templates


def _names_class(text: _SideText, main: _SideText) -> Giveaway | None:
    if (text.sentences or text.named_like_note) and text.naming >= _NAMING and main.naming < text.naming / 2:
        how = f"names the class in {text.naming:.1%} of the rows in which it is filled"
        return Giveaway((text.name,), text.naming, how)
    return None


def _tells_label(sample: Sample, text: _SideText, main: _SideText, rows: np.ndarray) -> Giveaway | None:
    classes = sample.classes[rows]
    # A class of a few rows has no common word.
    judged = (
        text.filled & (np.bincount(classes[text.filled], minlength=classes.max() + 1) > _FEWEST_ROWS)[classes]
    )
    right, baseline = text.right(classes, common_words=True)[judged], constant_errors(classes[judged])
    errors = int((~right).sum())
    if not _sure(errors, baseline):
        return None
    main_right = main.right(classes)[judged]
    if not _far_better(errors, int((~main_right).sum()), baseline):
        return None
    how = (
        f'alone gives the label "{sample.task.label}" of {right.mean():.1%} of the held-out rows in which it '
        f'is filled, against {main_right.mean():.1%} for "{main.name}"'
    )
    return Giveaway((text.name,), 1 - errors / baseline, how)


def _marks_class(text: _SideText, main: _SideText) -> Giveaway | None:
    """A word that one class has, and all but no other."""
    for name, member in zip(text.names, text.members, strict=True):
        marked, baseline = text.best_word(member), constant_errors(member)
        errors = int((marked != member).sum())
        if (text.named_like_note and marks_most_of(marked, member, len(text.names))) or (
            _sure(errors, baseline, len(text.names))
            and _far_better(errors, int((~main.right(member.astype(np.int64))).sum()), baseline)
        ):
            how = f"has a word that is {rates(marked, member, name)}"
            return Giveaway((text.name,), float(marked[member].mean()), how)
    return None


def _sure(errors: int, baseline: int, tried: int = 1) -> bool:
    return errors <= (1 - _SURE) * baseline and all_but_certain(errors, baseline, tried)


def _far_better(errors: int, main_errors: int, baseline: int) -> bool:
    """A text that is merely as good as the main one is honest."""
    return main_errors >= HONEST * baseline and far_fewer(errors, main_errors)
