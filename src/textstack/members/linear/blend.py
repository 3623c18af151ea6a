"""The linear blend of scores: the default combiner, each member's calibration, and the mix of penalties."""

from dataclasses import dataclass

import numpy as np

from textstack.base.errors import TextstackError
from textstack.base.stored import require, require_array
from textstack.features.store import Features, Layout
from textstack.members.protocol import FitResult, Job, Member, Scorer
from textstack.tasks.kinds import EVERY_KIND
from textstack.tasks.links import Link
from textstack.tasks.weights import Weights, weighed, weighted_variance, weights_of
from textstack.validation.splits import Split

_MOST_CELLS = 1 << 21
"""Rows times the classes that share a loss. It bounds the time and memory of a step."""
_LEAST_ROWS_A_CLASS = 8
"""However many classes there are, each bias needs some rows."""
_MOST_ROWS = 100_000
"""A few weights and one bias per class need no more rows than this."""
_BIAS_RIDGE = 0.1
"""Keeps finite the bias of a class with no row, and fixes the constant that softmax leaves free."""
_LEAST_GAIN, _LEAST_GAIN_SHARE = 0.5, 4e-4
"""A member must lower the summed log loss by this much, and by this share, to be worth predicting with."""
_CLOSE_GAIN, _CLOSE_GAIN_SHARE = 0.01, 2e-3
"""A step that promises under this, plus this share of the loss, is the last: the loss is nearly quadratic."""
_MOST_STEPS, _MOST_HALVINGS = 50, 12
"""Bounds on Newton's steps, and on the tries to shorten one that raises the loss."""
_LEAST_DEVIATION = 1e-3
"""Added to a member's standard deviation, so that constant scores can be standardised."""
_TIE_BREAK = 0.05
"""If no member earns a weight, the first keeps this much for each standard deviation of its scores.

That hardly moves a probability, but a model of a few rows then follows the text and is not a constant.
"""


@dataclass(frozen=True, eq=False)
class Blend(Scorer):
    """The sum of each member's scores times its weight, plus a bias."""

    members: tuple[str, ...]
    weights: np.ndarray
    """float32 `[members, width]`"""
    bias: np.ndarray
    """float32 `[width]`"""

    def check(self) -> None:
        require(len(set(self.members)) == len(self.members), "each member once")
        require_array("bias", self.bias, np.float32, None)
        require_array("weights", self.weights, np.float32, len(self.members), len(self.bias))

    def check_use(self, layout: Layout, width: int) -> None:
        require_array("a blend's bias", self.bias, np.float32, width)

    def scores(self, features: Features) -> np.ndarray:
        return self.apply(features.scores, len(features))

    def reads(self, members: list[str]) -> tuple[str, ...]:
        return tuple(name for name, weights in zip(self.members, self.weights, strict=True) if weights.any())

    def apply(self, scores: dict[str, np.ndarray], rows: int) -> np.ndarray:
        """A member with no weight may be missing from `scores`."""
        total = np.empty((rows, len(self.bias)), np.float32)
        total[:] = self.bias
        for name, weights in zip(self.members, self.weights, strict=True):
            if name in scores:
                total += scores[name] * weights
        return total


@dataclass(frozen=True)
class Unchanged(Member):
    """The calibration of one member whose scores need none."""

    tasks = EVERY_KIND

    def fit(self, job: Job) -> FitResult:
        ((name, oof_scores),) = job.features.scores.items()
        weights, bias = np.ones((1, job.task.width), np.float32), np.zeros(job.task.width, np.float32)
        return FitResult(oof_scores, Blend((name,), weights, bias), calibrated=True)


@dataclass(frozen=True)
class LinearStacker(Member):
    """Logistic or linear regression on the members' scores, with no negative weight.

    A negative weight would let the stack profit from an artefact: with no signal, a validation row's score
    runs against its label, because the row is missing from the counts of its own class.
    """

    ridge: float = 1.0
    tasks = EVERY_KIND
    light = True

    def check(self, job: Job) -> None:
        if not 0 < self.ridge < np.inf:
            raise TextstackError(f'The setting "ridge" must be above 0, not {self.ridge}.')

    def fit(self, job: Job) -> FitResult:
        names = tuple(job.features.scores)
        members = list(job.features.scores.values())
        width = job.task.width
        sample = _sample(job)
        if not len(sample):
            return _equal_blend(job)
        truth = np.ascontiguousarray(job.task.truth(job.labels[sample]).T, np.float32)
        inputs = np.empty((len(members), *truth.shape), np.float32)
        for member, scores in enumerate(members):
            inputs[member] = scores[sample].T
        problems, row_weights = job.task.link.problems(width), job.weights_of(sample)
        deviations = np.ones((len(members), width), np.float32)
        for classes in problems:
            deviations[:, classes] = _deviations(inputs[:, classes], row_weights)[:, None] + _LEAST_DEVIATION
        centres = np.average(inputs, axis=2, weights=row_weights)
        inputs -= centres[..., None]
        inputs /= deviations[..., None]

        def fit(rows: np.ndarray, starts: list[np.ndarray]) -> tuple[Blend, list[np.ndarray]]:
            found = [
                _minimise(
                    job.task.link,
                    inputs[:, classes].take(rows, 2),
                    truth[classes].take(rows, 1),
                    start,
                    self.ridge,
                    weights_of(row_weights, rows),
                )
                for classes, start in zip(problems, starts, strict=True)
            ]
            weights = np.column_stack([point[: len(members)] for point in found])
            weights[0, ~weights.any(axis=0)] = _TIE_BREAK
            weights = weights / deviations
            bias = np.concatenate([point[len(members) :] for point in found])
            bias -= (weights * centres).sum(axis=0)
            coverage = job.coverage
            if coverage is not None and width > 1 and len(coverage.measured):
                # No validation row has these classes, but the shipped members know them as well as any.
                weights[:, coverage.unmeasured] = weights[:, coverage.measured].mean(axis=1, keepdims=True)
                bias[coverage.unmeasured] = bias[coverage.measured].mean()
            return Blend(names, weights.astype(np.float32), bias.astype(np.float32)), found

        equal_shares = np.full(len(members), 1 / len(members))
        guesses = [
            np.concatenate([equal_shares, job.task.link.prior(truth[classes].T, row_weights)])
            for classes in problems
        ]
        blend, optimum = fit(np.arange(len(sample)), guesses)

        def validation_scores(split: Split) -> np.ndarray:
            is_train = np.zeros(len(job.labels), bool)
            is_train[split.train_rows] = True
            own_blend, _ = fit(np.flatnonzero(is_train[sample]), optimum)
            rows = split.validation_rows
            return own_blend.apply(
                {name: job.features.scores[name].take(rows, 0) for name in names}, len(rows)
            )

        shares = (blend.weights * deviations).mean(axis=1)
        importance = dict(zip(names, (shares / (shares.sum() or 1)).tolist(), strict=True))
        oof_scores = job.cv.gather([validation_scores(split) for split in job.cv.splits])
        return FitResult(oof_scores, blend, importance, calibrated=True)


def _equal_blend(job: Job) -> FitResult:
    """With no row to learn from, as when each class has a single row: the mean of the standardised scores."""
    scores, width = job.features.scores, job.task.width
    deviations = np.array([each.std() + _LEAST_DEVIATION for each in scores.values()], np.float32)
    weights = np.repeat(1 / (len(scores) * deviations[:, None]), width, axis=1)
    blend = Blend(tuple(scores), weights, np.zeros(width, np.float32))
    return FitResult(
        blend.scores(job.features), blend, dict.fromkeys(scores, 1 / len(scores)), calibrated=True
    )


def _sample(job: Job) -> np.ndarray:
    """The rows to learn from."""
    rows = np.arange(len(job.labels)) if job.coverage is None else np.flatnonzero(job.coverage.fair)
    width = job.task.width
    cells_a_row = width if job.task.link.joint else 1
    most = int(np.clip(_MOST_CELLS // cells_a_row, _LEAST_ROWS_A_CLASS * width, _MOST_ROWS))
    return rows if len(rows) <= most else np.sort(np.random.default_rng(job.seed).permutation(rows)[:most])


def _deviations(inputs: np.ndarray, row_weights: Weights) -> np.ndarray:
    """Each member's standard deviation, from `[members, classes, rows]`."""
    if row_weights is None:
        return inputs.std(axis=(1, 2))
    cells = inputs.reshape(len(inputs), -1).T
    return np.sqrt(weighted_variance(cells, np.tile(row_weights, inputs.shape[1])))


def _minimise(
    link: Link,
    inputs: np.ndarray,
    truth: np.ndarray,
    start: np.ndarray,
    ridge: float,
    row_weights: Weights = None,
) -> np.ndarray:
    """Newton's method for the link's loss on `weights . inputs + bias`, with weights >= 0.

    `inputs` is `[members, classes, rows]` and `truth` is `[classes, rows]`. A point is the weights and
    then the biases. The ridge pulls the weights towards an equal share.
    """
    members, classes, rows = inputs.shape
    flat = inputs.reshape(members, classes * rows)
    pulls = np.array([ridge] * members + [_BIAS_RIDGE] * classes)
    anchor = np.array([1 / members] * members + [0] * classes)

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        single = point.astype(np.float32)
        scores = np.dot(single[:members], flat).reshape(classes, rows) + single[members:, None]
        loss, probabilities = link.loss(scores.T, truth.T, row_weights)
        return loss + pulls @ (point - anchor) ** 2 / 2, probabilities.T

    point = start
    loss, probabilities = evaluate(point)
    for _ in range(_MOST_STEPS):
        errors = weighed((probabilities - truth).T, row_weights).T
        gradient = np.concatenate([flat @ errors.ravel(), errors.sum(axis=1)]) + pulls * (point - anchor)
        hessian = _hessian(inputs, *link.curvature(probabilities), row_weights) + np.diag(pulls)
        goal = _bounded_step(hessian, gradient, point, members, least_gain=0)
        gain = -gradient @ (goal - point)
        if gain < _CLOSE_GAIN + _CLOSE_GAIN_SHARE * loss:
            return _bounded_step(
                hessian, gradient, point, members, max(_LEAST_GAIN, _LEAST_GAIN_SHARE * loss)
            )
        for _ in range(_MOST_HALVINGS):
            new_loss, probabilities = evaluate(goal)
            if new_loss < loss:
                break
            goal = (point + goal) / 2
        else:
            break
        point, loss = goal, new_loss
    return point


def _hessian(
    inputs: np.ndarray, diagonal: np.ndarray, coupling: np.ndarray, row_weights: Weights
) -> np.ndarray:
    """Of the loss by the weights and biases, from the `[classes, rows]` parts of `Link.curvature`."""
    members, classes, rows = inputs.shape
    if row_weights is not None:
        factors = row_weights.astype(np.float32)
        diagonal, coupling = diagonal * factors, coupling * np.sqrt(factors)
    weighted = inputs * diagonal
    coupled = weighted if coupling is diagonal else inputs * coupling
    means = np.concatenate([coupled.sum(axis=1), coupling])
    second = np.diag(np.concatenate([np.zeros(members), diagonal.sum(axis=1)]))
    second[:members, :members] = weighted.reshape(members, classes * rows) @ inputs.reshape(members, -1).T
    second[:members, members:] = weighted.sum(axis=2)
    second[members:, :members] = second[:members, members:].T
    return second - means @ means.T


def _bounded_step(
    hessian: np.ndarray, gradient: np.ndarray, point: np.ndarray, members: int, least_gain: float
) -> np.ndarray:
    """The minimum of the quadratic model, with weights fixed at 0 one by one.

    The most negative goes first. Then, short of the last, go those that lower the loss by under `least_gain`.
    """
    wanted = hessian @ point - gradient
    free = np.arange(len(point))
    while True:
        inverse = np.linalg.inv(hessian[np.ix_(free, free)])
        values = inverse @ wanted[free]
        used = int((free < members).sum())
        gains = values[:used] * np.abs(values[:used]) / (2 * inverse.diagonal()[:used])
        if not used or gains.min() >= (least_gain if used > 1 else 0):
            goal = np.zeros(len(point))
            goal[free] = values
            return goal
        free = np.delete(free, gains.argmin())
