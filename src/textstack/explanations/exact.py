"""Exact contributions, for a head that is a linear blend of linear members.

Such a head's scores are a bias plus a sum over TF-IDF columns. A column's term is shared equally among the
occurrences of its n-gram, and an occurrence's share among its characters.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from textstack.explanations.pieces import cut
from textstack.explanations.result import Span
from textstack.features.sparse.cells import Cells, OverlapBins
from textstack.features.sparse.grams import SIZE, Grams
from textstack.features.sparse.masks import Masked
from textstack.features.sparse.matrix import Block, Vocabulary, tfidf
from textstack.features.sparse.pairs import SECOND, Compared
from textstack.features.sparse.rows import Sparse
from textstack.features.store import Features, Layout, Pair
from textstack.features.text import SPACE, texts
from textstack.members.linear.blend import Blend
from textstack.members.linear.scorer import LinearScorer
from textstack.model.model import Model
from textstack.stacking.head import PREVIOUS_STEP, Cascade, Head

MEASURES_OF_A_DATE = 4
"""As in `measure_names`: the date itself, then its weekday, month and hour."""
_KEYS_OF_A_MEASURE = 2
"""As in `Cells.keys`: a fine range and a coarse one."""


@dataclass(frozen=True, eq=False)
class LinearForm:
    """A head's scores are `bias` plus, for each scorer, `tfidf @ scorer.weights() * share`."""

    terms: dict[Vocabulary, list[tuple[LinearScorer, np.ndarray]]]
    bias: np.ndarray

    @classmethod
    def of(cls, model: Model, head: Head) -> "LinearForm | None":
        """None if any part of the head is not linear."""
        if isinstance(head, Cascade):
            return None
        width = model.task.width
        shares = {name: np.ones(width) for name in head.members}
        bias = np.zeros(width)
        for number, step in enumerate(head.steps):
            if not isinstance(step, Blend):
                return None
            weights = dict(zip(step.members, step.weights, strict=True))
            # The first step weighs each member. A later one weighs the step before it.
            shares = {
                name: share * weights[PREVIOUS_STEP if number else name] for name, share in shares.items()
            }
            bias = bias * weights.get(PREVIOUS_STEP, 0) + step.bias
        terms = defaultdict(list)
        for name, share in shares.items():
            scorer = model.scorers[name]
            if not isinstance(scorer, LinearScorer):
                return None
            terms[scorer.vocabulary].append((scorer, share))
            bias += share * scorer.bias
        return cls(dict(terms), bias)

    def shares(self, features: Features, row: int, direction: np.ndarray) -> "Shares":
        """What each part of one row adds to `scores @ direction`."""
        shares = Shares(features, row)
        for vocabulary, scorers in self.terms.items():
            columns, values = _row(features.get(tfidf, vocabulary), row)
            # Two n-grams of a row can hash to one column.
            columns, places = np.unique(columns, return_inverse=True)
            values = np.bincount(places, values)
            terms = values * sum(scorer.weights(columns) @ (share * direction) for scorer, share in scorers)
            offsets = vocabulary.offsets
            edges = np.searchsorted(columns, offsets)
            for block, offset, low, high in zip(vocabulary.blocks, offsets, edges, edges[1:], strict=False):
                if high > low:
                    shares.add(block, block.buckets[columns[low:high] - offset], terms[low:high])
        return shares


@dataclass(eq=False)
class Shares:
    """One row's terms, by where they come from."""

    features: Features
    row: int
    cells: dict[str | Pair, float] = field(default_factory=lambda: defaultdict(float))
    """For each column that is not text, and for how each pair overlaps."""
    _characters: dict[str, np.ndarray] = field(default_factory=dict)

    def add(self, block: Block, buckets: np.ndarray, terms: np.ndarray) -> None:
        """Share out the `terms` of the sorted `buckets` that the row has in this block."""
        source = block.source

        def shared(keys: np.ndarray, counted: np.ndarray | bool = True) -> np.ndarray:
            wanted = keys >> (32 - block.bits)
            places = np.searchsorted(buckets, wanted).clip(max=len(buckets) - 1)
            known = (buckets[places] == wanted) & counted
            occurrences = np.bincount(places, known)[places]
            return np.where(known, terms[places], 0) / np.maximum(occurrences, 1)

        if isinstance(source, OverlapBins | Masked):
            self.cells[source.pair] += float(terms.sum())
        elif isinstance(source, Cells):
            amounts = shared(_row(source.keys(self.features), self.row)[0])
            for column, amount in zip(_cell_columns(self.features.layout), amounts.tolist(), strict=True):
                self.cells[column] += amount
        elif isinstance(source, Compared):
            sides = [Grams(c, source.unit, source.longest) for c in (source.pair.first, source.pair.second)]
            (first, first_spans), (second, second_spans) = map(self._grams, sides)
            in_both = np.concatenate([np.isin(first, second), np.isin(second, first)])
            counted = in_both if source.part == "shared" else ~in_both
            salt = SECOND if source.part == "unshared" and not source.pair.symmetric else 0
            amounts = shared(np.concatenate([first, second ^ salt]), counted)
            self._spread(sides[0], first, first_spans, amounts[: len(first)])
            self._spread(sides[1], second, second_spans, amounts[len(first) :])
        elif isinstance(source, Grams):
            keys, spans = self._grams(source)
            self._spread(source, keys, spans, shared(keys))

    def spans(self, column: str) -> tuple[Span, ...]:
        """The pieces of a text column. Their weights sum to all that its n-grams add."""
        text = self.features.column(column)[self.row]
        pieces = cut(text)
        if not len(pieces):
            return ()
        characters = self._characters.get(column, np.zeros(0))
        weights = np.bincount(pieces.owners(len(characters)), characters, len(pieces)).tolist()
        spans = []
        for run in pieces.runs([range(piece, piece + 1) for piece in range(len(pieces))], weights):
            start, end = pieces.place(range(run[0], run[-1] + 1))
            spans.append(Span(start, end, text[start:end], float(sum(weights[piece] for piece in run))))
        return tuple(spans)

    def _grams(self, grams: Grams) -> tuple[np.ndarray, np.ndarray]:
        return grams.spans(self.features.get(texts, grams.column), self.row)

    def _spread(self, grams: Grams, keys: np.ndarray, spans: np.ndarray, amounts: np.ndarray) -> None:
        """Add each n-gram's amount to its characters. Blanks get none: a lone one's goes to its neighbour."""
        if not len(keys):
            return
        text = self.features.get(texts, grams.column)
        points = text.points[text.starts[self.row] : text.stops[self.row]]
        before = np.append(0, np.cumsum(points & SPACE == 0))
        count = int(before[-1])
        low = np.minimum(before[spans[:, 0]], count - 1)
        high = np.maximum(before[spans[:, 1]], low + 1)
        # A skip-gram owes nothing to the words that it skips, so its amount goes to its two ends.
        skips = (keys & SIZE == SIZE) & (grams.unit == "words")
        each = np.where(skips, 0, amounts / (high - low))
        ends = np.where(skips, amounts / 2, 0)
        found = np.cumsum(np.bincount(low, each, count + 1) - np.bincount(high, each, count + 1))[:-1]
        found += np.bincount(low, ends, count) + np.bincount(high - 1, ends, count)
        self._characters[grams.column] = self._characters.get(grams.column, 0) + found


def _row(matrix: Sparse, row: int) -> tuple[np.ndarray, np.ndarray]:
    entries = slice(matrix.starts[row], matrix.stops[row])
    return matrix.indices[entries], matrix.values[entries]


def _cell_columns(layout: Layout) -> list[str]:
    """The column of each of a row's keys in `Cells`."""
    measured = [*layout.numbers, *(column for column in layout.dates for _ in range(MEASURES_OF_A_DATE))]
    return [*layout.categories, *(column for column in measured for _ in range(_KEYS_OF_A_MEASURE))]
