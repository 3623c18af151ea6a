"""A linear model that goes from text to scores row by row, with no matrix in between."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from textstack.base.stored import require_array
from textstack.features.sparse.grams import Grams, GramSettings, count_row, slot_table
from textstack.features.sparse.matrix import Lookup, Vocabulary, weigh_row
from textstack.features.sparse.rows import longest_row
from textstack.features.store import Features, Layout
from textstack.features.text import texts
from textstack.kernels.compile import kernel, subkernel
from textstack.kernels.lanes import LANES, load, load_bytes, maximum, splat, store
from textstack.members.protocol import Scorer

Weights = tuple[Lookup, int, float, np.ndarray, int]
"""A block's lookup and first column, the vocabulary's `presence`, the flat levels, and their width."""

_LEVELS = 127
"""The largest int8."""
_OUTPUTS_AT_ONCE = 64
"""Bounds the memory that quantising takes when there are many classes."""
_LEAST_PEAK = 1e-12
"""Stands for the largest weight of an output whose weights are all 0, so that its step is not 0."""


@dataclass(frozen=True, eq=False)
class LinearScorer(Scorer):
    """`tfidf @ weights + bias`, where a weight is `level * |level| * step`: one byte, finest near 0."""

    vocabulary: Vocabulary
    levels: np.ndarray
    """int8 `[columns, width]`"""
    step: np.ndarray
    """float32 `[width]`"""
    bias: np.ndarray
    """float32 `[width]`"""
    light = True

    def check(self) -> None:
        require_array("bias", self.bias, np.float32, None)
        require_array("step", self.step, np.float32, len(self.bias))
        require_array("levels", self.levels, np.int8, self.vocabulary.width, len(self.bias))

    def check_use(self, layout: Layout, width: int) -> None:
        self.vocabulary.check_use(layout)
        require_array("a linear model's bias", self.bias, np.float32, width)

    @cached_property
    def _weights(self) -> list[Weights]:
        vocabulary, width = self.vocabulary, len(self.bias)
        # The last column's lanes are read whole.
        flat = np.append(self.levels, np.zeros(LANES, np.int8))
        places = zip(vocabulary.blocks, vocabulary.offsets, strict=False)
        return [(block.lookup, offset, vocabulary.presence, flat, width) for block, offset in places]

    def scores(self, features: Features) -> np.ndarray:
        width = len(self.bias)
        padded_width = 1 if width == 1 else math.ceil(width / LANES) * LANES
        totals = np.zeros((len(features), padded_width), np.float32)
        for block, weights in zip(self.vocabulary.blocks, self._weights, strict=True):
            source = block.source
            if isinstance(source, Grams):
                _add_texts(features.get(texts, source.column).arrays, source.recipe, weights, totals)
            else:
                _add_keys(source.keys(features).arrays, weights, totals)
        return totals[:, :width] * self.step + self.bias

    def weights(self, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """float32 `[columns, width]`"""
        levels = self.levels[columns].astype(np.float32)
        return levels * np.abs(levels) * self.step


def quantised(vocabulary: Vocabulary, weights: np.ndarray) -> LinearScorer:
    """From float32 `[width, columns + 1]` weights, the last of which is the bias."""
    levels = np.empty((weights.shape[1] - 1, len(weights)), np.int8)
    step = np.empty(len(weights), np.float32)
    for start in range(0, len(weights), _OUTPUTS_AT_ONCE):
        outputs = slice(start, start + _OUTPUTS_AT_ONCE)
        exact = weights[outputs, :-1]
        roots = np.abs(exact)
        step[outputs] = roots.max(axis=1, initial=_LEAST_PEAK) / _LEVELS**2
        roots /= step[outputs, None]
        np.sqrt(roots, out=roots)
        np.copysign(roots, exact, out=roots)
        levels[:, outputs] = np.rint(roots, out=roots).astype(np.int8).T
    return LinearScorer(vocabulary, levels, step, weights[:, -1].copy())


def merged(parts: list[tuple[LinearScorer, float | np.ndarray]]) -> LinearScorer:
    """The weighted sum of scorers that have the same vocabulary. A weight may be one for each class."""
    vocabulary = parts[0][0].vocabulary
    total = np.zeros((len(parts[0][0].bias), vocabulary.width + 1), np.float32)
    for scorer, weight in parts:
        total[:, :-1] += (scorer.weights() * np.float32(weight)).T
        total[:, -1] += scorer.bias * weight
    return quantised(vocabulary, total)


@kernel
def _add_texts(
    text: tuple[np.ndarray, ...], recipe: GramSettings, weights: Weights, totals: np.ndarray
) -> None:
    """Count each text's n-grams, and add their terms to its row of `totals`."""
    starts, stops, points = text
    _, longest, skip = recipe
    most = longest_row(starts, stops) * (longest + skip)
    keys, counts = np.empty(most, np.uint32), np.empty(most, np.uint8)
    columns, values, slots = np.empty(most, np.uint32), np.empty(most, np.float32), slot_table(most)
    for row in range(len(starts)):
        size = count_row(points[starts[row] : stops[row]], recipe, slots, keys, counts)
        _add_row(keys[:size], counts, weights, columns, values, totals[row])


@kernel
def _add_keys(rows: tuple[np.ndarray, ...], weights: Weights, totals: np.ndarray) -> None:
    starts, stops, keys, counts = rows
    most = longest_row(starts, stops)
    columns, values = np.empty(most, np.uint32), np.empty(most, np.float32)
    for row in range(len(starts)):
        start, stop = starts[row], stops[row]
        _add_row(keys[start:stop], counts[start:stop], weights, columns, values, totals[row])


@subkernel
def _add_row(
    keys: np.ndarray,
    counts: np.ndarray,
    weights: Weights,
    columns: np.ndarray,
    values: np.ndarray,
    totals: np.ndarray,
) -> None:
    """`totals += values @ (levels * |levels|)[columns]`, for the TF-IDF of one row's keys."""
    lookup, offset, presence, levels, width = weights
    size = np.uint64(weigh_row(keys, counts, lookup, offset, presence, columns, values))
    if width == 1:
        total = np.float32(0)
        for entry in range(size):
            level = np.float32(levels[columns[entry]])
            total += values[entry] * (level * abs(level))
        totals[0] += total
        return
    zero, blocks = splat(0), len(totals) // LANES
    for block in range(blocks):
        sums = load(totals, block)
        for entry in range(size):
            some = load_bytes(levels, columns[entry] * width + block * LANES)
            sums = sums + splat(values[entry]) * some * maximum(some, zero - some)
        store(totals, block, sums)
