"""A small convolutional network over a row's tokens. It sees word order, negation and the strongest phrase.

A token's vector is the sum of its pieces' rows in a table, over the root of their number. Filters read
windows of three tokens, and each keeps its largest output along the row. The lanes of a vector are

    place, matched, column | one label rate for each class | trainable values

The rates let it learn from a few thousand rows: it starts out knowing which words speak for which class,
and need only learn how they combine. A train row reads them with its own label taken out.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from textstack.base.errors import TextstackError
from textstack.base.stored import require, require_array
from textstack.features.sparse.matrix import Block, learn_block, numbered
from textstack.features.sparse.rows import Sparse
from textstack.features.sparse.subwords import COLUMN, MATCHED, PLACE, Subwords
from textstack.features.store import Features, Layout
from textstack.kernels.compile import kernel
from textstack.kernels.lanes import LANES, lane_array, lane_copy
from textstack.members.nets.convolution import FIXED, WINDOW, Layers, pool_rows, train_epoch
from textstack.members.nets.layers import Output, new_learner, stages
from textstack.members.protocol import FitResult, Job, Member, Scorer, Unsuited, fit_splits
from textstack.tasks.kinds import EVERY_KIND
from textstack.validation.splits import Split

_COLUMNS = 200_000
"""The most pieces. Each costs a row of the table."""
_MOST_RATES = 32
"""With more classes than this, it does without label rates."""
_LEAST_TRAINABLE = 8
"""Lanes left beside the rates. More can say more of a piece, and slow every window."""
_LANES_WITHOUT_RATES = 2 * LANES
"""With no rates, the trainable values alone must tell many classes apart."""
_FEW_CLASSES = 4
_UNITS_FOR_FEW_CLASSES, _UNITS_FOR_MORE = 48, 64
"""More units can tell more classes apart, and the time grows with them."""
_FILTER_RATE = 0.12
"""AdaGrad's rate for the filters: higher learns in fewer rows, with more noise."""
_FIRST_SQUARES = 0.1
"""Where AdaGrad's sums of squared gradients start. Higher damps the first steps."""
_FIRST_RANGE = 0.035
"""Of the random trainable values. A rare piece keeps most of its own, as noise."""
_SMOOTHING = 8
"""A piece's label rate starts from this many rows at the class's share."""
_RATE_SCALE, _RATE_FALLOFF = 1.3, 0.3
"""Rates are multiplied by `scale * classes ** -falloff`, lest many of them drown the trainable values."""
_LEAST_VARIANCE = 0.01
"""Added to a class's variance before its rates are standardised, so that a rare class's stay bounded."""
_SMALL_TABLE, _DECADES_TO_LARGE = 4000, 2
"""From this many rows, over this many factors of ten, the defaults go from cautious to quick."""
_SMALL_TABLE_RATE, _RATE_RISE = 0.3, 0.3
_SMALL_TABLE_DROPOUT, _DROPOUT_FALL = 0.3, 0.16
_ROW_STEPS = 2_000_000
"""The default epochs come near this many steps in all, to bound the time on a large table."""
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 4


def _kind_vectors() -> np.ndarray:
    """`[256, LANES]`: the fixed lanes of a token, by the value of its first piece."""
    kinds, vectors = np.arange(256), lane_array(256)
    middle = (1 + PLACE) / 2
    place = ((kinds & PLACE) - middle) / (middle - 1)  # From -1 to 1.
    matched = kinds & MATCHED > 0
    column = kinds // COLUMN - 1
    vectors[:, :FIXED] = np.column_stack([place, matched, column])
    vectors[kinds & PLACE == 0] = 0
    return vectors


_KINDS = _kind_vectors()


@dataclass(frozen=True, eq=False)
class SequenceScorer(Scorer):
    block: Block
    table: np.ndarray
    """float16 `[pieces + 1, lanes]`. The last row stands for every unknown piece."""
    filters: np.ndarray
    """float32 `[WINDOW * lanes, units]`"""
    offsets: np.ndarray
    """float32 `[units]`"""
    output: Output
    light = True

    def check(self) -> None:
        # The kernels rely on the padding of tokens, which gives even an empty row a whole window.
        source = self.block.source
        require(isinstance(source, Subwords) and source.columns, "the tokens of some text columns")
        require_array("table", self.table, np.float16, len(self.block.buckets) + 1, None)
        require_array("offsets", self.offsets, np.float32, None)
        lanes, units = self.table.shape[1], len(self.offsets)
        for size in (lanes, units):
            require(size > 0 and size % LANES == 0, f"lanes and units in blocks of {LANES}")
        require_array("filters", self.filters, np.float32, WINDOW * lanes, units)

    def check_use(self, layout: Layout, width: int) -> None:
        self.block.check_use(layout)
        self.output.check_use(len(self.offsets), width)

    @cached_property
    def _layers(self) -> Layers:
        return Layers(_KINDS, lane_copy(self.table), lane_copy(self.filters), lane_copy(self.offsets))

    def scores(self, features: Features) -> np.ndarray:
        return _scores(self._layers, self.output, features.get(numbered, self.block), features)


def _scores(layers: Layers, output: Output, rows: Sparse, features: Features) -> np.ndarray:
    pooled = np.empty((len(rows), len(output.weights)), np.float32)
    features.workers.over(len(rows), lambda some: pool_rows(rows[some].arrays, layers, pooled[some]))
    return output.scores(pooled)


@dataclass(frozen=True)
class Sequence(Member):
    """Trained by AdaGrad, with a share `dropout` of each token's pieces left out."""

    units: int | None = None
    """By default 48, or 64 with more than four classes."""
    learning_rate: float | None = None
    """By default from 0.3 on a small table up to 0.6 on a large one."""
    dropout: float | None = None
    """By default from 0.3 on a small table down to 0.14 on a large one."""
    epochs: int | None = None
    """By default 4, and down to 2 past half a million rows."""
    tasks = EVERY_KIND
    light = True

    def check(self, job: Job) -> None:
        sizes = [size for size in (self.units, self.epochs, self.learning_rate) if size is not None]
        if not (min(sizes, default=1) > 0 and 0 <= (self.dropout or 0) < 1):
            raise TextstackError(
                "Set units, epochs and learning_rate above 0, and dropout from 0 to below 1."
            )
        if not job.features.layout.texts:
            raise Unsuited("the table has no text column")

    def search_space(self) -> dict[str, tuple[float, float]]:
        return {"learning_rate": (0.05, 1.5), "dropout": (0.1, 0.7)}

    def schedule(self, rows: int) -> tuple[int, float, float]:
        """The epochs, learning rate and dropout. With more rows, overfitting is less to be feared."""
        size = float(np.clip(np.log10(rows / _SMALL_TABLE) / _DECADES_TO_LARGE, 0, 1))
        epochs = self.epochs or int(np.clip(round(_ROW_STEPS / rows), _FEWEST_EPOCHS, _MOST_EPOCHS))
        rate = self.learning_rate or _SMALL_TABLE_RATE + _RATE_RISE * size
        dropout = _SMALL_TABLE_DROPOUT - _DROPOUT_FALL * size if self.dropout is None else self.dropout
        return epochs, rate, float(dropout)

    def fit(self, job: Job) -> FitResult:
        block = job.features.learn(_learn_pieces)
        rows = job.features.get(numbered, block)
        job.features.forget(block, block.source)
        oof_scores, (scorer,) = fit_splits(job, _fit_split, (self, job, block, rows), refit=True)
        return FitResult(oof_scores, scorer)


def _learn_pieces(features: Features) -> Block:
    source = Subwords(features.layout.texts, next(iter(features.layout.pairs), None))
    return learn_block(features, source, min_rows=2, most=_COLUMNS)


def _fit_split(
    shared: tuple[Sequence, Job, Block, Sparse], split: Split
) -> tuple[np.ndarray, SequenceScorer]:
    member, job, block, rows = shared
    random, width = np.random.default_rng(job.seed), job.task.width
    rates = width if width <= _MOST_RATES else 0
    lanes = LANES * math.ceil((FIXED + rates + _LEAST_TRAINABLE) / LANES) if rates else _LANES_WITHOUT_RATES
    default_units = _UNITS_FOR_FEW_CLASSES if width <= _FEW_CLASSES else _UNITS_FOR_MORE
    blocks = math.ceil((member.units or default_units) / LANES)
    learner = new_learner(job, split, blocks, random)

    table = lane_array(rows.width * lanes // LANES)
    values = table.reshape(rows.width, lanes)
    noise = random.random((rows.width, lanes - FIXED - rates), np.float32) - 0.5
    values[:, FIXED + rates :] = _FIRST_RANGE * noise
    train_rows = job.features.repeated(split.train_rows)
    excess, seen, shares, scales = _label_counts(rows, learner.truth[:, :rates], train_rows)
    # Less its own label, a train row's rate is (excess - (label - share)) / (seen - 1 + smoothing).
    values[:, 0] = 1 / (seen - 1 + _SMOOTHING)
    values[:, FIXED : FIXED + rates] = excess * scales * values[:, :1]

    filters = random.standard_normal((WINDOW * lanes, blocks * LANES)) / np.sqrt(WINDOW * lanes)
    layers = Layers(_KINDS, table, lane_copy(filters), lane_array(blocks))
    piece_squares = np.full(rows.width, _FIRST_SQUARES, np.float32)
    unit_squares = np.full(blocks * LANES, _FIRST_SQUARES, np.float32)
    squares = piece_squares, unit_squares
    by_unit = lane_copy(filters.T)
    epochs, rate, dropout = member.schedule(len(train_rows))
    weights = [table, layers.filters, layers.offsets, learner.weights, learner.bias]
    for epoch, order, decay in stages(job, split, epochs, random, weights):
        settings = rate * decay, _FILTER_RATE * decay, dropout
        train_epoch(rows.arrays, order, epoch, settings, (shares, scales), layers, by_unit, squares, learner)

    values[:, 0] = 0
    values[:, FIXED : FIXED + rates] = excess * scales / (seen + _SMOOTHING)[:, None]
    output = learner.output()
    scores = _scores(layers, output, rows[split.validation_rows], job.features)
    filters = layers.filters.reshape(filters.shape)
    return scores, SequenceScorer(block, values.astype(np.float16), filters, layers.offsets.ravel(), output)


class _LabelCounts(NamedTuple):
    excess: np.ndarray
    """`[pieces, classes]`: a piece's train rows of a class, beyond the class's share."""
    seen: np.ndarray
    """`[pieces]`: all its train rows."""
    shares: np.ndarray
    """`[classes]`"""
    scales: np.ndarray
    """`[classes]`: the factor for each class's rates."""


def _label_counts(rows: Sparse, truth: np.ndarray, train_rows: np.ndarray) -> _LabelCounts:
    counts, seen = np.zeros((rows.width, truth.shape[1]), np.float32), np.zeros(rows.width, np.float32)
    last_place = np.full(rows.width, -1, np.int32)
    _count_labels(rows.arrays, np.ascontiguousarray(truth), train_rows, counts, seen, last_place)
    shares = truth[train_rows].mean(axis=0, dtype=np.float32)
    deviations = np.sqrt(truth[train_rows].var(axis=0, dtype=np.float32) + _LEAST_VARIANCE)
    scales = _RATE_SCALE * max(len(shares), 1) ** -_RATE_FALLOFF / deviations
    return _LabelCounts(counts - seen[:, None] * shares, seen, shares, scales)


@kernel
def _count_labels(
    rows: tuple[np.ndarray, ...],
    truth: np.ndarray,
    train_rows: np.ndarray,
    counts: np.ndarray,
    seen: np.ndarray,
    last_place: np.ndarray,
) -> None:
    """For each distinct piece of a train row, add 1 to `seen[piece]` and the labels to `counts[piece]`."""
    starts, stops, columns, _ = rows
    for place in range(len(train_rows)):
        row = train_rows[place]
        for column in columns[starts[row] : stops[row]]:
            if last_place[column] != place:
                last_place[column] = place
                seen[column] += 1
                for output in range(truth.shape[1]):
                    counts[column, output] += truth[row, output]
