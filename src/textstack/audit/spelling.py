"""Rare classes whose names look like a misspelling of a common one."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import combinations

import numpy as np

from textstack.training.run import Run

_SHORTEST_WORD = 4
"""Among shorter words, such as the codes in "plan A" and "plan B", one letter is a real difference."""
_LONGEST_NAME = 100
"""A name has a shortened form for each letter, so its cost grows with the square of its length."""
_TWO_LETTER_LENGTHS = range(8, 17)
"""Names that may differ by two letters. Shorter ones would be other words; longer ones have many forms."""
_FEW_CLASSES = 100
"""With more, dropping two letters from each name would cost too much."""
_MOST_ALIKE = 8
"""More names than this with one shortened form are codes."""
_TIMES_COMMONER = 5
"""The class that was meant has this many times the rows. Classes of like size are probably both real."""
_TIMES_COMMONER_IF_NEGATED = 25
"""The same where the change could turn the meaning round, as a real class's name often does."""
_STRAY_ROWS = 2
"""So few rows are judged by their label's spelling alone: the model cannot learn a class from them."""
_MOST_TOLD_APART = 0.25
"""If the model prefers the rare class for a larger share of its rows, the class has texts of its own."""


@dataclass(frozen=True)
class Misspelling:
    label: str
    rows: int
    meant: str
    meant_rows: int

    @property
    def message(self) -> str:
        return (
            f'The label "{self.label}" ({self.rows:,} of the rows) looks like a misspelling of '
            f'"{self.meant}" ({self.meant_rows:,}). It is a class of its own until it is corrected.'
        )


def misspellings(run: Run) -> list[Misspelling]:
    task = run.dataset.task
    counts = task.class_counts(run.dataset.labels)
    names = [_words(name) for name in task.classes]
    found = []
    for rare, neighbours in _neighbours(names).items():
        common = max(neighbours, key=lambda other: (counts[other], -other))
        rows, more = int(counts[rare]), int(counts[common])
        if not 0 < rows <= more:
            continue
        if "".join(names[rare]) == "".join(names[common]):
            misspelt = (rows, common) < (more, rare)
        elif not _one_word_differs(names[rare], names[common]) or _TIMES_COMMONER * rows > more:
            misspelt = False
        elif sum(counts[other] >= _TIMES_COMMONER * rows for other in neighbours) > 1:
            # One of a family of similar names.
            misspelt = False
        elif _may_negate(names[rare], names[common]):
            misspelt = rows <= _STRAY_ROWS and _TIMES_COMMONER_IF_NEGATED * rows <= more
        else:
            misspelt = rows <= _STRAY_ROWS or _taken_for(run, rare, common)
        if misspelt:
            found.append(Misspelling(task.classes[rare], rows, task.classes[common], more))
    return sorted(found, key=lambda each: each.label)


def _words(name: str) -> list[str]:
    """Without case, Latin accents, and the punctuation that only parts or ends words. Signs stay."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.casefold()))
    parts = r"[\s_\"'`。]+|(?<=[^\W\d])[-./](?=[^\W\d])|(?<=\w\w)[.,;]$"
    return re.sub(parts, " ", unicodedata.normalize("NFC", plain)).split()


def _neighbours(names: list[list[str]]) -> dict[int, set[int]]:
    """The names that become equal when a letter is dropped from each, or two from long ones."""
    index = defaultdict(list)
    for position, words in enumerate(names):
        name = "".join(words)
        if not 0 < len(name) <= _LONGEST_NAME:
            continue
        forms = {name, *(name[:cut] + name[cut + 1 :] for cut in range(len(name)))}
        if len(name) in _TWO_LETTER_LENGTHS and len(names) <= _FEW_CLASSES:
            forms.update(map("".join, combinations(name, len(name) - 2)))
        numbers = tuple(re.findall(r"\d+", " ".join(words)))
        for form in forms:
            index[form, numbers].append(position)
    neighbours = defaultdict(set)
    for positions in index.values():
        if 1 < len(positions) <= _MOST_ALIKE:
            for position in positions:
                neighbours[position].update(set(positions) - {position})
    return neighbours


def _one_word_differs(rare: list[str], common: list[str]) -> bool:
    if len(rare) != len(common):
        return False
    differing = [meant for written, meant in zip(rare, common, strict=True) if written != meant]
    return len(differing) == 1 and len(differing[0]) >= _SHORTEST_WORD


def _may_negate(rare: list[str], common: list[str]) -> bool:
    """Whether the change is of a kind that turns a meaning round: "irrelevant", "非常不满意", "good+"."""
    written, meant = " ".join(rare), " ".join(common)
    for change, start, stop, meant_start, meant_stop in SequenceMatcher(None, written, meant).get_opcodes():
        if change == "equal":
            continue
        starts_word = start == 0 or written[start - 1] == " "
        if starts_word or any(map(_carries_meaning, written[start:stop] + meant[meant_start:meant_stop])):
            return True
    return False


def _carries_meaning(character: str) -> bool:
    """A wide character, such as an ideograph, or one that is neither a letter nor a mark."""
    return unicodedata.east_asian_width(character) == "W" or unicodedata.category(character)[0] not in "LM"


def _taken_for(run: Run, rare: int, common: int) -> bool:
    """Whether the rare class's rows look like the common one's, and the model cannot tell them apart."""
    task, labels, probabilities = run.dataset.task, run.labels, run.stack.final.probabilities
    own = task.per_class(probabilities[task.has_class(labels, rare)])
    if not len(own) or np.mean(own[:, rare] > own[:, common]) > _MOST_TOLD_APART:
        return False
    return bool(own[:, common].mean() >= run.model.shares[common])
