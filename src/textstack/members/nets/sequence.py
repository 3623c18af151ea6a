"""A small convolutional network over a row's tokens. It sees word order, negation and the strongest phrase.

A token's vector is the sum of its pieces' rows in a table, over the root of their number. Filters read
windows of three tokens, and each keeps its largest output along the row. The lanes of a vector are

    place, matched, column | one label rate for each class | learnt values

The rates let it learn from a few thousand rows: it starts out knowing which words speak for which class,
and need only learn how they combine. A fitted row reads them with its own label taken out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from textstack.base.errors import TextstackError
from textstack.features.sparse.matrix import Block, learn_block, numbered
from textstack.features.sparse.rows import Sparse
from textstack.features.sparse.subwords import COLUMN, MATCHED, PLACE, Subwords
from textstack.features.store import Features
from textstack.kernels.compile import kernel
from textstack.kernels.lanes import LANES, lane_array, lane_copy
from textstack.members.nets.convolution import FIXED, WINDOW, Layers, pool_rows, train_epoch
from textstack.members.nets.layers import Output, new_learner, stages
from textstack.members.protocol import FitResult, Job, Member, Scorer, Unsuited, fit_splits
from textstack.validation.splits import Split

_COLUMNS = 200_000
_MOST_RATES = 32
"""With more classes than this, it does without label rates."""
_LEAST_LEARNT = 8
_FILTER_RATE = 0.12
_SMOOTHING = 8
"""A piece's label rate starts from this many rows at the class's share."""


def _kind_vectors() -> np.ndarray:
    """`[256, LANES]`: the fixed lanes of a token, by the value of its first piece."""
    kinds, vectors = np.arange(256), lane_array(256)
    vectors[:, :FIXED] = np.column_stack(
        [((kinds & PLACE) - 8) / 7, kinds & MATCHED > 0, kinds // COLUMN - 1]
    )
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

    @cached_property
    def _layers(self) -> Layers:
        return Layers(_KINDS, *map(lane_copy, (self.table, self.filters, self.offsets)))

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
        size = float(np.clip(np.log10(rows / 4000) / 2, 0, 1))
        return (
            self.epochs or int(np.clip(round(2_000_000 / rows), 2, 4)),
            self.learning_rate or 0.3 + 0.3 * size,
            float(0.3 - 0.16 * size if self.dropout is None else self.dropout),
        )

    def fit(self, job: Job) -> FitResult:
        block = job.features.learn(_learn_pieces)
        rows = job.features.get(numbered, block)
        job.features.forget(block, block.source)
        held, (scorer,) = fit_splits(job, _fit_split, (self, job, block, rows), refit=True)
        return FitResult(held, scorer)


def _learn_pieces(features: Features) -> Block:
    source = Subwords(features.layout.texts, next(iter(features.layout.pairs), None))
    return learn_block(source, source.keys(features), 2, _COLUMNS)


def _fit_split(
    shared: tuple[Sequence, Job, Block, Sparse], split: Split
) -> tuple[np.ndarray, SequenceScorer]:
    member, job, block, rows = shared
    random, width = np.random.default_rng(job.seed), job.task.width
    rates = width if width <= _MOST_RATES else 0
    lanes = LANES * (-(-(FIXED + rates + _LEAST_LEARNT) // LANES) if rates else 2)
    blocks = -(-(member.units or (48 if width <= 4 else 64)) // LANES)
    learner = new_learner(job, split, blocks, random)

    table = lane_array(rows.width * lanes // LANES)
    values = table.reshape(rows.width, lanes)
    values[:, FIXED + rates :] = 0.035 * (
        random.random((rows.width, lanes - FIXED - rates), np.float32) - 0.5
    )
    excess, seen, shares, scales = _label_excess(rows, learner.truth[:, :rates], split.train_rows)
    # Less its own label, a fitted row's rate is (excess - (label - share)) / (seen - 1 + smoothing).
    values[:, 0] = 1 / (seen - 1 + _SMOOTHING)
    values[:, FIXED : FIXED + rates] = excess * scales * values[:, :1]

    filters = random.standard_normal((WINDOW * lanes, blocks * LANES)) / np.sqrt(WINDOW * lanes)
    layers = Layers(_KINDS, table, lane_copy(filters), lane_array(blocks))
    squares = np.full(rows.width, 0.1, np.float32), np.full(blocks * LANES, 0.1, np.float32)
    by_unit = lane_copy(filters.T)
    epochs, rate, dropout = member.schedule(len(split.train_rows))
    weights = [table, layers.filters, layers.offsets, learner.weights, learner.bias]
    for epoch, order, decay in stages(job, split, epochs, random, weights):
        settings = rate * decay, _FILTER_RATE * decay, dropout
        train_epoch(rows.arrays, order, epoch, settings, (shares, scales), layers, by_unit, squares, learner)

    values[:, 0] = 0
    values[:, FIXED : FIXED + rates] = excess * scales / (seen + _SMOOTHING)[:, None]
    output = learner.output()
    held = _scores(layers, output, rows[split.validation_rows], job.features)
    filters = layers.filters.reshape(filters.shape)
    return held, SequenceScorer(block, values.astype(np.float16), filters, layers.offsets.ravel(), output)


def _label_excess(rows: Sparse, truth: np.ndarray, fitted: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each piece, its fitted rows of each class beyond the class's share, and all its fitted rows.

    Also each class's share, and its scale: lower with more classes, lest the rates drown the learnt values.
    """
    hits, seen = np.zeros((rows.width, truth.shape[1]), np.float32), np.zeros(rows.width, np.float32)
    _count_labels(
        rows.arrays, np.ascontiguousarray(truth), fitted, hits, seen, np.full(rows.width, -1, np.int32)
    )
    shares = truth[fitted].mean(axis=0, dtype=np.float32)
    scales = 1.3 * max(len(shares), 1) ** -0.3 / np.sqrt(shares * (1 - shares) + 0.01)
    return hits - seen[:, None] * shares, seen, shares, scales


@kernel
def _count_labels(
    rows: tuple[np.ndarray, ...],
    truth: np.ndarray,
    fitted: np.ndarray,
    hits: np.ndarray,
    seen: np.ndarray,
    last_row: np.ndarray,
) -> None:
    starts, stops, columns, _ = rows
    for row in fitted:
        for column in columns[starts[row] : stops[row]]:
            if last_row[column] != row:
                last_row[column] = row
                seen[column] += 1
                for output in range(truth.shape[1]):
                    hits[column, output] += truth[row, output]
