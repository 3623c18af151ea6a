"""A network with one hidden layer on TF-IDF. Unlike in the linear members, classes share weights."""

from dataclasses import dataclass

import numpy as np

from textstack.base.errors import TextstackError
from textstack.base.kernels import kernel
from textstack.features.matrix import View, Vocabulary, learn_vocabulary, tfidf
from textstack.features.sparse import Sparse
from textstack.features.store import Features
from textstack.features.text import mix
from textstack.members.lanes import LANES, lane_array, load, maximum, splat, store
from textstack.members.linear import LinearScorer, quantised
from textstack.members.protocol import Fitted, Job, Member, Scorer, Unsuited
from textstack.members.validation import Split

_COLUMNS = 60_000
"""For characters, and again for words."""


@dataclass(frozen=True, eq=False)
class NetworkScorer(Scorer):
    hidden: LinearScorer
    weights: np.ndarray
    """float32 `[units, width]`"""
    bias: np.ndarray
    light = True

    def scores(self, features: Features) -> np.ndarray:
        return self.outputs(self.hidden.scores(features))

    def outputs(self, hidden: np.ndarray) -> np.ndarray:
        # In float64, because BLAS rounds differently for different numbers of rows.
        return (np.maximum(hidden, 0, dtype=np.float64) @ self.weights + self.bias).astype(np.float32)


@dataclass(frozen=True)
class Network(Member):
    """Trained by AdaGrad, with a share `dropout` of each row's n-grams left out."""

    units: int = 64
    learning_rate: float = 0.4
    dropout: float = 0.85
    epochs: int | None = None
    """By default from 16 on a small table down to 2 on a large one."""
    light = True

    def check(self, job: Job) -> None:
        if not (self.units >= 1 and 0 <= self.dropout < 1 and self.learning_rate > 0):
            raise TextstackError("Set units and learning_rate above 0, and dropout from 0 to below 1.")
        if not job.features.layout.texts:
            raise Unsuited("the table has no text column")

    def search_space(self) -> dict[str, tuple[float, float]]:
        return {"learning_rate": (0.05, 2.0), "dropout": (0.4, 0.93)}

    def fit(self, job: Job) -> Fitted:
        vocabulary = job.features.learn(_learn_vocabulary)
        splits = list(job.validation.splits)
        # One more network on all rows ships, which is as good as the folds' mean and a fifth of its size.
        if sum(split.ships for split in splits) > 1:
            splits.append(Split(np.arange(len(job.labels)), np.empty(0, np.int64)))
        shared = self, job, vocabulary, job.features.get(tfidf, vocabulary)
        results = job.workers.map(_fit_split, shared, splits)
        held = job.validation.gather([scores for scores, _ in results[: len(job.validation.splits)]])
        return Fitted(
            held, [scorer for (_, scorer), split in zip(results, splits, strict=True) if split.ships][-1]
        )


def _learn_vocabulary(features: Features) -> Vocabulary:
    layout = features.layout
    views = View("chars", layout.texts, 5), View("words", layout.texts, 2, layout.pairs)
    return Vocabulary(
        tuple(b for view in views for b in learn_vocabulary(features, view, 2, _COLUMNS).blocks)
    )


def _fit_split(
    shared: tuple[Network, Job, Vocabulary, Sparse], split: Split
) -> tuple[np.ndarray, NetworkScorer]:
    member, job, vocabulary, matrix = shared
    random = np.random.default_rng(job.seed)
    truth = job.target.indicators(job.labels)
    width, blocks = job.target.width, -(-member.units // LANES)
    first, second, offsets = lane_array(matrix.width * blocks), lane_array(width * blocks), lane_array(blocks)
    second[:] = random.standard_normal(second.shape) / np.sqrt(blocks * LANES)
    offsets[:] = 0.05
    shares = (truth[split.fitted].sum(axis=0) + 1) / (len(split.fitted) + 2)
    bias = np.log(shares / (1 - shares)).astype(np.float32)
    squares = np.full(matrix.width, 0.1, np.float32), np.ones(width, np.float32)
    scratch = lane_array(blocks), lane_array(blocks), lane_array(width)
    epochs = member.epochs or int(np.clip(round(1000 / np.sqrt(len(split.fitted))), 2, 16))
    for epoch in range(epochs):
        job.deadline.check()
        rate = member.learning_rate * (1 - 0.8 * epoch / epochs)
        order, softmax = random.permutation(split.fitted), job.target.kind == "multiclass"
        layers = first, offsets, second
        _epoch(
            matrix.arrays, truth, order, softmax, rate, member.dropout, epoch, layers, bias, squares, scratch
        )

    units = blocks * LANES
    hidden = quantised(vocabulary, np.vstack([first.reshape(-1, units), offsets.reshape(1, units)]).T)
    scorer = NetworkScorer(hidden, second.reshape(width, units).T.copy(), bias)
    return scorer.outputs(hidden.apply(matrix[split.held], job.workers)), scorer


@kernel
def _epoch(
    matrix: tuple[np.ndarray, ...],
    truth: np.ndarray,
    order: np.ndarray,
    softmax: bool,
    rate: float,
    dropout: float,
    epoch: int,
    layers: tuple[np.ndarray, ...],
    bias: np.ndarray,
    squares: tuple[np.ndarray, ...],
    scratch: tuple[np.ndarray, ...],
) -> None:
    """One gradient step per row on the log loss of `max(0, x @ first + offsets) @ second.T + bias`.

    The hidden units come in blocks of lanes: `first` is `[columns * blocks, LANES]` and `second` is
    `[width * blocks, LANES]`. `squares` sums the squared gradients of each column and of each output.
    """
    starts, stops, columns, values = matrix
    first, offsets, second = layers
    column_squares, output_squares = squares
    hidden, back, products = scratch
    blocks, width = len(offsets), len(bias)
    kept = np.empty(np.max(stops - starts) + 1, np.uint64)
    errors = np.empty(width, np.float32)
    boost, cut = np.float32(1 / (1 - dropout)), np.uint64(dropout * 2**32)
    for row in order:
        count, draw = 0, mix(np.uint64(row), np.uint64(epoch))
        for entry in range(starts[row], stops[row]):
            kept[count] = entry
            draw = draw * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            count += int(draw >> np.uint64(32) >= cut)
        for block in range(blocks):
            total = splat(0)
            for entry in kept[:count]:
                total = total + splat(values[entry]) * load(first, columns[entry] * blocks + block)
            store(hidden, block, maximum(total * splat(boost) + load(offsets, block), splat(0)))
            store(back, block, splat(0))

        largest = np.float32(-np.inf)
        for output in range(width):
            total = splat(0)
            for block in range(blocks):
                total = total + load(hidden, block) * load(second, output * blocks + block)
            store(products, output, total)
            score = bias[output]
            for lane in range(LANES):
                score += products[output, lane]
            errors[output], largest = score, max(largest, score)
        whole = np.float32(0)
        for output in range(width):
            errors[output] = np.exp(
                errors[output] - largest if softmax else min(errors[output], np.float32(30))
            )
            whole += errors[output]

        for output in range(width):
            error = errors[output] / (whole if softmax else 1 + errors[output]) - truth[row, output]
            if abs(error) < 1e-4:
                continue
            output_squares[output] += error * error
            step = 0.2 * error / np.sqrt(output_squares[output])
            bias[output] -= 0.3 * step
            for block in range(blocks):
                weights = load(second, output * blocks + block)
                store(back, block, load(back, block) + splat(error) * weights)
                store(second, output * blocks + block, weights - splat(step) * load(hidden, block))
        square = np.float32(0)
        for block in range(blocks):
            for lane in range(LANES):
                back[block, lane] *= hidden[block, lane] > 0
                square += back[block, lane] * back[block, lane]
        for entry in kept[:count]:
            column, value = columns[entry], values[entry] * boost
            column_squares[column] += square * value * value
            change = splat(np.float32(rate) * value / np.sqrt(column_squares[column]))
            for block in range(blocks):
                place = column * blocks + block
                store(first, place, load(first, place) - change * load(back, block))
