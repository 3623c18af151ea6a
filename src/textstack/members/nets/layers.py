"""What the two small networks share: the output layer, and the stages of training."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from textstack.base.stored import Stored, require_array
from textstack.kernels.compile import subkernel
from textstack.kernels.lanes import LANES, lane_array, load, splat, store
from textstack.members.protocol import Job
from textstack.tasks.weights import in_proportion
from textstack.validation.splits import Split

BIAS_RATE = 0.3
"""A bias moves at this share of its layer's rate. Every row moves it, so a lower share is less noisy."""
_OUTPUT_RATE = 0.2
"""AdaGrad's rate for the output layer: higher learns in fewer rows, with more noise."""
_LEAST_ERROR = 1e-4
"""An output this close to its label takes no step, which saves most of the work with many classes."""
_LARGEST_LOG_ODDS = 30
"""Keeps the sigmoid's exponential finite in float32."""
_LEAST_STAGES = 12
"""Few epochs are cut into parts, so that there are enough stages to average."""
_AVERAGED = 0.6
"""The share of the stages that are averaged: more cancels more noise, but takes in less trained weights."""
_DECAY = 0.3
"""The share by which the learning rate falls over training, so that late steps disturb less."""


_LINKS = ("sigmoid", "softmax", "identity")
_SIGMOID, _SOFTMAX, _IDENTITY = range(len(_LINKS))
_LARGEST_ERROR = 2.0
"""In standard deviations of a number. Beyond it the loss is linear (Huber), for the sake of outliers."""
_ERROR_SCALE = 0.25
"""Brings a number's errors to the size of a probability's, for which the learning rates are set."""


@dataclass(frozen=True, eq=False)
class Output(Stored):
    weights: np.ndarray
    """float32 `[units, width]`"""
    bias: np.ndarray
    """float32 `[width]`"""

    def check(self) -> None:
        require_array("bias", self.bias, np.float32, None)
        require_array("weights", self.weights, np.float32, None, len(self.bias))

    def check_use(self, units: int, width: int) -> None:
        require_array("an output layer's weights", self.weights, np.float32, units, width)

    def scores(self, hidden: np.ndarray) -> np.ndarray:
        """`max(0, hidden) @ weights + bias`"""
        # In float64, because BLAS rounds differently for different numbers of rows.
        return (np.maximum(hidden, 0, dtype=np.float64) @ self.weights + self.bias).astype(np.float32)


class Learner(NamedTuple):
    """An output layer in training. The hidden units come in blocks of lanes."""

    truth: np.ndarray
    """`[rows, width]`"""
    link: int
    """A position in `_LINKS`."""
    weights: np.ndarray
    """`[width * blocks, LANES]`"""
    bias: np.ndarray
    squares: np.ndarray
    """The sum of each output's squared gradients."""
    scores: np.ndarray
    """Scratch, `[width]`."""
    products: np.ndarray
    """Scratch, `[width, LANES]`."""

    def output(self) -> Output:
        return Output(self.weights.reshape(len(self.bias), -1).T.copy(), self.bias)


def new_learner(job: Job, split: Split, blocks: int, random: np.random.Generator) -> Learner:
    truth, width = job.task.truth(job.labels), job.task.width
    weights = lane_array(width * blocks)
    weights[:] = random.standard_normal(weights.shape) / np.sqrt(blocks * LANES)
    bias = job.task.link.prior(truth[split.train_rows], job.weights_of(split.train_rows)).astype(np.float32)
    squares, scores = np.ones((2, width), np.float32)
    return Learner(truth, _LINKS.index(job.task.link.name), weights, bias, squares, scores, lane_array(width))


def stages(
    job: Job, split: Split, epochs: int, random: np.random.Generator, weights: list[np.ndarray]
) -> Iterator[tuple[int, np.ndarray, float]]:
    """Each stage of training: its epoch, its rows, and a factor for the learning rate.

    In the end, `weights` are set to their mean over the later stages, which has less noise than the last.
    """
    parts = math.ceil(_LEAST_STAGES / epochs)
    count = epochs * parts
    sums = [np.zeros_like(array) for array in weights]
    averaged = int(_AVERAGED * count)
    for epoch in range(epochs):
        for part, rows in enumerate(np.array_split(_epoch_rows(job, split, random), parts)):
            job.deadline.check()
            stage = epoch * parts + part
            yield epoch, rows, 1 - _DECAY * stage / count
            if stage >= count - averaged:
                for total, array in zip(sums, weights, strict=True):
                    total += array
    for total, array in zip(sums, weights, strict=True):
        np.divide(total, averaged, out=array)


def _epoch_rows(job: Job, split: Split, random: np.random.Generator) -> np.ndarray:
    """A heavier row takes more steps. AdaGrad would mostly undo one longer step."""
    if job.weights is None:
        return random.permutation(split.train_rows)
    return random.permutation(in_proportion(split.train_rows, job.weights, random.random()))


@subkernel
def next_draw(draw: np.uint64) -> np.uint64:
    """A linear congruential generator with Knuth's MMIX constants. Its high 32 bits serve for dropout."""
    return draw * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@subkernel
def learn_output(learner: Learner, row: int, hidden: np.ndarray, back: np.ndarray) -> float:
    """One AdaGrad step on a row's loss. `hidden` is `[blocks, LANES]`, after its ReLU.

    Leaves the gradient of each unit before its ReLU in `back`, and returns the sum of their squares.
    """
    truth, link, weights, bias, squares, scores, products = learner
    blocks, width = len(hidden), len(bias)
    largest = np.float32(-np.inf)
    for output in range(width):
        total = splat(0)
        for block in range(blocks):
            total = total + load(hidden, block) * load(weights, output * blocks + block)
        store(products, output, total)
        score = bias[output]
        for lane in range(LANES):
            score += products[output, lane]
        scores[output] = score
        largest = max(largest, score)
    whole = np.float32(0)
    for output in range(width):
        if link == _SOFTMAX:
            scores[output] = np.exp(scores[output] - largest)
        elif link == _SIGMOID:
            scores[output] = np.exp(min(scores[output], np.float32(_LARGEST_LOG_ODDS)))
        whole += scores[output]

    for block in range(blocks):
        store(back, block, splat(0))
    for output in range(width):
        if link == _IDENTITY:
            error = (
                min(max(scores[output] - truth[row, output], -_LARGEST_ERROR), _LARGEST_ERROR) * _ERROR_SCALE
            )
        else:
            probability = scores[output] / (whole if link == _SOFTMAX else 1 + scores[output])
            error = probability - truth[row, output]
        if abs(error) < _LEAST_ERROR:
            continue
        squares[output] += error * error
        step = _OUTPUT_RATE * error / np.sqrt(squares[output])
        bias[output] -= BIAS_RATE * step
        for block in range(blocks):
            before = load(weights, output * blocks + block)
            store(back, block, load(back, block) + splat(error) * before)
            store(weights, output * blocks + block, before - splat(step) * load(hidden, block))
    square = np.float32(0)
    for block in range(blocks):
        for lane in range(LANES):
            back[block, lane] *= hidden[block, lane] > 0
            square += back[block, lane] * back[block, lane]
    return square  # type: ignore[return-value]
