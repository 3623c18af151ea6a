"""A network with one hidden layer on TF-IDF. Unlike in the linear members, classes share weights."""

import math
from dataclasses import dataclass

import numpy as np

from textstack.base.errors import TextstackError
from textstack.features.sparse.matrix import View, Vocabulary, learn_vocabulary, tfidf
from textstack.features.sparse.rows import Sparse, longest_row
from textstack.features.store import Features, Layout
from textstack.features.text import mix
from textstack.kernels.compile import kernel
from textstack.kernels.lanes import LANES, lane_array, load, maximum, splat, store
from textstack.members.linear.scorer import LinearScorer, quantised
from textstack.members.nets.layers import Learner, Output, learn_output, new_learner, next_draw, stages
from textstack.members.protocol import FitResult, Job, Member, Scorer, Unsuited, fit_splits
from textstack.tasks.kinds import EVERY_KIND
from textstack.validation.splits import Split

_COLUMNS = 60_000
"""For characters, and again for words. Each column costs a weight for every hidden unit."""
_FIRST_OFFSET = 0.05
"""The weights start at 0, so without a positive offset no gradient would pass the ReLU."""
_FIRST_SQUARES = 0.1
"""Where AdaGrad's sums of squared gradients start. Higher damps a column's first steps."""
_EPOCHS_TIMES_ROOT_ROWS = 1000
"""By default the epochs are this over the root of the rows: a small table needs more, and they cost less."""
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 16


@dataclass(frozen=True, eq=False)
class NetworkScorer(Scorer):
    hidden: LinearScorer
    output: Output
    light = True

    def check_use(self, layout: Layout, width: int) -> None:
        units = len(self.hidden.bias)
        self.hidden.check_use(layout, units)
        self.output.check_use(units, width)

    def scores(self, features: Features) -> np.ndarray:
        return self.output.scores(self.hidden.scores(features))


@dataclass(frozen=True)
class Network(Member):
    """Trained by AdaGrad, with a share `dropout` of each row's n-grams left out."""

    units: int = 64
    learning_rate: float = 0.4
    dropout: float = 0.85
    epochs: int | None = None
    """By default from 16 on a small table down to 2 on a large one."""
    tasks = EVERY_KIND
    light = True

    def check(self, job: Job) -> None:
        if not (self.units >= 1 and 0 <= self.dropout < 1 and self.learning_rate > 0):
            raise TextstackError("Set units and learning_rate above 0, and dropout from 0 to below 1.")
        if not job.features.layout.texts:
            raise Unsuited("the table has no text column")

    def search_space(self) -> dict[str, tuple[float, float]]:
        return {"learning_rate": (0.05, 2.0), "dropout": (0.4, 0.93)}

    def fit(self, job: Job) -> FitResult:
        vocabulary = job.features.learn(_learn_vocabulary)
        shared = self, job, vocabulary, job.features.get(tfidf, vocabulary)
        # One network on all rows is as good as the folds' mean, and a fifth of its size.
        oof_scores, (scorer,) = fit_splits(job, _fit_split, shared, refit=True)
        return FitResult(oof_scores, scorer)


def _learn_vocabulary(features: Features) -> Vocabulary:
    layout = features.layout
    chars = View("chars", layout.texts, longest=5)
    words = View("words", layout.texts, longest=2, pairs=layout.pairs)
    vocabularies = [learn_vocabulary(features, view, min_rows=2, most=_COLUMNS) for view in (chars, words)]
    return Vocabulary(tuple(block for vocabulary in vocabularies for block in vocabulary.blocks))


def _default_epochs(rows: int) -> int:
    return int(np.clip(round(_EPOCHS_TIMES_ROOT_ROWS / np.sqrt(rows)), _FEWEST_EPOCHS, _MOST_EPOCHS))


def _fit_split(
    shared: tuple[Network, Job, Vocabulary, Sparse], split: Split
) -> tuple[np.ndarray, NetworkScorer]:
    member, job, vocabulary, matrix = shared
    random = np.random.default_rng(job.seed)
    blocks = math.ceil(member.units / LANES)
    first, offsets = lane_array(matrix.width * blocks), lane_array(blocks)
    offsets[:] = _FIRST_OFFSET
    learner = new_learner(job, split, blocks, random)
    squares = np.full(matrix.width, _FIRST_SQUARES, np.float32)
    scratch = lane_array(blocks), lane_array(blocks)
    epochs = member.epochs or _default_epochs(len(job.features.repeated(split.train_rows)))
    for epoch, order, decay in stages(job, split, epochs, random, [first, learner.weights, learner.bias]):
        rate = member.learning_rate * decay
        _epoch(matrix.arrays, order, rate, member.dropout, epoch, (first, offsets), squares, learner, scratch)

    units = blocks * LANES
    hidden = quantised(vocabulary, np.vstack([first.reshape(-1, units), offsets.reshape(1, units)]).T)
    scorer = NetworkScorer(hidden, learner.output())
    return scorer.scores(job.features.take(split.validation_rows)), scorer


@kernel
def _epoch(
    matrix: tuple[np.ndarray, ...],
    order: np.ndarray,
    rate: float,
    dropout: float,
    epoch: int,
    layer: tuple[np.ndarray, ...],
    column_squares: np.ndarray,
    learner: Learner,
    scratch: tuple[np.ndarray, ...],
) -> None:
    """One gradient step per row on the log loss of the output layer over `max(0, x @ first + offsets)`.

    The hidden units come in blocks of lanes: `first` is `[columns * blocks, LANES]`. `column_squares` sums
    the squared gradients of each column.
    """
    starts, stops, columns, values = matrix
    first, offsets = layer
    hidden, back = scratch
    blocks = len(offsets)
    kept = np.empty(longest_row(starts, stops) + 1, np.uint64)
    boost, cut = np.float32(1 / (1 - dropout)), np.uint64(dropout * 2**32)
    for row in order:
        count, draw = 0, mix(np.uint64(row), np.uint64(epoch))
        for entry in range(starts[row], stops[row]):
            kept[count] = entry
            draw = next_draw(draw)
            count += int(draw >> np.uint64(32) >= cut)
        for block in range(blocks):
            total = splat(0)
            for entry in kept[:count]:
                total = total + splat(values[entry]) * load(first, columns[entry] * blocks + block)
            store(hidden, block, maximum(total * splat(boost) + load(offsets, block), splat(0)))
        square = learn_output(learner, row, hidden, back)
        for entry in kept[:count]:
            column, value = columns[entry], values[entry] * boost
            column_squares[column] += square * value * value
            change = splat(np.float32(rate) * value / np.sqrt(column_squares[column]))
            for block in range(blocks):
                place = column * blocks + block
                store(first, place, load(first, place) - change * load(back, block))
