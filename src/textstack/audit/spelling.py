"""Rare classes whose names look like a slip for a common one."""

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
_FEW_CLASSES = 100
_LONGEST_NAME = 100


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
            slip = (rows, common) < (more, rare)
        elif not _one_word_differs(names[rare], names[common]) or 5 * rows > more:
            slip = False
        elif sum(counts[other] >= 5 * rows for other in neighbours) > 1:
            # One of a family of similar names.
            slip = False
        elif _may_negate(names[rare], names[common]):
            slip = rows <= 2 and 25 * rows <= more
        else:
            slip = rows <= 2 or _taken_for(run, rare, common)
        if slip:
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
        if 8 <= len(name) <= 16 and len(names) <= _FEW_CLASSES:
            forms.update(map("".join, combinations(name, len(name) - 2)))
        numbers = tuple(re.findall(r"\d+", " ".join(words)))
        for form in forms:
            index[form, numbers].append(position)
    neighbours = defaultdict(set)
    for positions in index.values():
        # Many names with one form are codes.
        if 1 < len(positions) <= 8:
            for position in positions:
                neighbours[position].update(set(positions) - {position})
    return neighbours


def _one_word_differs(rare: list[str], common: list[str]) -> bool:
    differing = [(ours, theirs) for ours, theirs in zip(rare, common, strict=False) if ours != theirs]
    return len(rare) == len(common) and len(differing) == 1 and len(differing[0][1]) >= _SHORTEST_WORD


def _may_negate(rare: list[str], common: list[str]) -> bool:
    """Whether the change is of a kind that turns a meaning round: "irrelevant", "非常不满意", "good+"."""
    ours, theirs = " ".join(rare), " ".join(common)
    changes = [change for change in SequenceMatcher(None, ours, theirs).get_opcodes() if change[0] != "equal"]
    changed = "".join(ours[a:b] + theirs[c:d] for _, a, b, c, d in changes)
    at_start = any(ours[:a][-1:] in ("", " ") for _, a, *_ in changes)
    return at_start or any(
        unicodedata.east_asian_width(letter) == "W" or unicodedata.category(letter)[0] not in "LM"
        for letter in changed
    )


def _taken_for(run: Run, rare: int, common: int) -> bool:
    """Whether the rare class's rows look like the common one's, and the model cannot tell them apart."""
    task, labels, probabilities = run.dataset.task, run.labels, run.stack.final.probabilities
    own = task.per_class(probabilities[task.has_class(labels, rare)])
    if not len(own) or np.mean(own[:, rare] > own[:, common]) > 0.25:
        return False
    return bool(own[:, common].mean() >= run.model.shares[common])
