"""The linear stacker and the soft vote. On one member, the linear stacker is that member's calibration."""

from dataclasses import dataclass

import numpy as np

from textstack.features.store import Features
from textstack.members.protocol import Fitted, Job, Member, Scorer
from textstack.members.validation import Split
from textstack.table.labels import Kind

_MOST_CELLS = 1 << 21
_MOST_ROWS = 100_000
"""A few weights and one bias per class need no more rows than this."""
_BIAS_RIDGE = 0.1
_LEAST_GAIN = 0.5, 4e-4
"""A member must lower the summed log loss by this much, and by this share, to be worth predicting with."""
_TINY = 1e-7


def probabilities(scores: np.ndarray, kind: Kind) -> np.ndarray:
    """`[rows, width]` from log-odds: a softmax for multi-class, else a sigmoid."""
    if kind != "multiclass":
        # np.clip takes several times as long on a single row.
        return 1 / (1 + np.exp(np.minimum(np.maximum(-scores, -30), 30)))
    raised = np.exp(scores - scores.max(axis=1, keepdims=True))
    raised /= raised.sum(axis=1, keepdims=True)
    return raised


def log_odds(chances: np.ndarray, kind: Kind) -> np.ndarray:
    """The inverse of `probabilities`."""
    safe = np.clip(chances, _TINY, 1 - _TINY)
    return np.log(safe if kind == "multiclass" else safe / (1 - safe)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Blend(Scorer):
    """The sum of each member's scores times its weight, plus a bias."""

    members: tuple[str, ...]
    weights: np.ndarray
    """float32 `[members, width]`"""
    bias: np.ndarray
    """float32 `[width]`"""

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

    def fit(self, job: Job) -> Fitted:
        ((name, held),) = job.features.scores.items()
        ones = np.ones((1, job.target.width), np.float32)
        return Fitted(held, Blend((name,), ones, 0 * ones[0]), calibrated=True)


@dataclass(frozen=True)
class LinearStacker(Member):
    """Logistic regression on the members' scores, with no negative weight.

    A negative weight would let the stack profit from an artefact: with no signal, a held row's score runs
    against its label, because the row is missing from the counts of its own class.
    """

    ridge: float = 1.0
    light = True

    def fit(self, job: Job) -> Fitted:
        names = tuple(job.features.scores)
        members = list(job.features.scores.values())
        width = job.target.width
        sample = _sample(job)
        truth = np.ascontiguousarray(job.target.indicators(job.labels[sample]).T, np.float32)
        inputs = np.empty((len(members), *truth.shape), np.float32)
        for member, scores in enumerate(members):
            inputs[member] = scores[sample].T
        problems = (
            [slice(None)] if job.target.kind == "multiclass" else [slice(c, c + 1) for c in range(width)]
        )
        units = np.ones((len(members), width), np.float32)
        for classes in problems:
            units[:, classes] = inputs[:, classes].std(axis=(1, 2))[:, None] + 1e-3
        centres = inputs.mean(axis=2)
        inputs -= centres[..., None]
        inputs /= units[..., None]

        def fit(rows: np.ndarray, starts: list[np.ndarray]) -> tuple[Blend, list[np.ndarray]]:
            found = [
                _minimise(inputs[:, classes].take(rows, 2), truth[classes].take(rows, 1), start, self.ridge)
                for classes, start in zip(problems, starts, strict=True)
            ]
            weights = np.column_stack([point[: len(members)] for point in found]) / units
            bias = np.concatenate([point[len(members) :] for point in found]) - (weights * centres).sum(
                axis=0
            )
            if job.gaps is not None and width > 1 and len(job.gaps.measured):
                # No held row speaks for these classes, but the shipped members know them as well as any.
                for learnt in (weights, bias):
                    learnt[..., job.gaps.unmeasured] = learnt[..., job.gaps.measured].mean(-1, keepdims=True)
            return Blend(names, weights.astype(np.float32), bias.astype(np.float32)), found

        blend, optimum = fit(np.arange(len(sample)), [_first_guess(len(members), truth[c]) for c in problems])

        def held(split: Split) -> np.ndarray:
            fitted = np.zeros(len(job.labels), bool)
            fitted[split.fitted] = True
            without = fit(np.flatnonzero(fitted[sample]), optimum)[0]
            return without.apply(
                {n: job.features.scores[n].take(split.held, 0) for n in names}, len(split.held)
            )

        shares = (blend.weights * units).mean(axis=1)
        importance = dict(zip(names, (shares / max(shares.sum(), _TINY)).tolist(), strict=True))
        return Fitted(
            job.validation.gather([held(split) for split in job.validation.splits]),
            blend,
            importance,
            calibrated=True,
        )


def _sample(job: Job) -> np.ndarray:
    """The rows to learn from."""
    rows = np.arange(len(job.labels)) if job.gaps is None else np.flatnonzero(job.gaps.fair)
    width = job.target.width
    most = int(
        np.clip(_MOST_CELLS // (width if job.target.kind == "multiclass" else 1), 8 * width, _MOST_ROWS)
    )
    return rows if len(rows) <= most else np.sort(np.random.default_rng(job.seed).permutation(rows)[:most])


def _first_guess(members: int, truth: np.ndarray) -> np.ndarray:
    shares = (truth.sum(axis=1) + 1) / (truth.shape[1] + 2)
    return np.concatenate([np.full(members, 1 / members), np.log(shares / (1 - shares))])


def _minimise(inputs: np.ndarray, truth: np.ndarray, start: np.ndarray, ridge: float) -> np.ndarray:
    """Newton's method for the log loss of `softmax(weights . inputs + bias)`, with weights >= 0.

    `inputs` is `[members, classes, rows]` and `truth` is `[classes, rows]`. One class means a sigmoid, which
    is a softmax against a constant 0. A point is the weights and then the biases. The ridge pulls the
    weights towards an equal share.
    """
    members, classes, rows = inputs.shape
    flat = inputs.reshape(members, classes * rows)
    pulls = np.array([ridge] * members + [_BIAS_RIDGE] * classes)
    anchor = np.array([1 / members] * members + [0] * classes)

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        single = point.astype(np.float32)
        scores = np.dot(single[:members], flat).reshape(classes, rows) + single[members:, None]
        top = np.maximum(scores[0], 0) if classes == 1 else scores.max(axis=0)
        scores -= top
        raised = np.exp(scores)
        total = raised[0] + np.exp(-top) if classes == 1 else raised.sum(axis=0)
        raised /= total
        own = (scores[0] + top) * truth[0] - top if classes == 1 else (scores * truth).sum(axis=0)
        return (np.log(total) - own).sum(dtype=np.float64) + pulls @ (point - anchor) ** 2 / 2, raised

    point = start
    loss, chances = evaluate(point)
    for _ in range(50):
        errors = chances - truth
        gradient = np.concatenate([flat @ errors.ravel(), errors.sum(axis=1)]) + pulls * (point - anchor)
        hessian = _hessian(inputs, chances) + np.diag(pulls)
        goal = _bounded_step(hessian, gradient, point, members, 0)
        gain = -gradient @ (goal - point)
        # This close, the loss is quadratic and the step lands on the minimum.
        if gain < 0.01 + 2e-3 * loss:
            return _bounded_step(
                hessian, gradient, point, members, max(_LEAST_GAIN[0], _LEAST_GAIN[1] * loss)
            )
        for _ in range(12):
            new_loss, chances = evaluate(goal)
            if new_loss < loss:
                break
            goal = (point + goal) / 2
        else:
            break
        point, loss = goal, new_loss
    return point


def _hessian(inputs: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Of the log loss: the covariance, under `chances`, of the inputs and the class indicators."""
    members, classes, rows = inputs.shape
    weighted = inputs * chances
    means = np.concatenate([weighted.sum(axis=1), chances])
    second = np.diag(np.concatenate([np.zeros(members), chances.sum(axis=1)]))
    second[:members, :members] = weighted.reshape(members, classes * rows) @ inputs.reshape(members, -1).T
    second[:members, members:] = weighted.sum(axis=2)
    second[members:, :members] = second[:members, members:].T
    return second - means @ means.T


def _bounded_step(
    hessian: np.ndarray, gradient: np.ndarray, point: np.ndarray, members: int, least_gain: float
) -> np.ndarray:
    """The minimum of the quadratic model, with weights held at 0 one by one.

    The most negative goes first. Then, short of the last, go those that lower the loss by under `least_gain`.
    """
    wanted = hessian @ point - gradient
    free = np.arange(len(point))
    while True:
        inverse = np.linalg.inv(hessian[np.ix_(free, free)])
        values, used = inverse @ wanted[free], int((free < members).sum())
        gains = values[:used] * np.abs(values[:used]) / (2 * inverse.diagonal()[:used])
        if not used or gains.min() >= (least_gain if used > 1 else 0):
            goal = np.zeros(len(point))
            goal[free] = values
            return goal
        free = np.delete(free, gains.argmin())


@dataclass(frozen=True, eq=False)
class Vote(Scorer):
    """The mean of the members' calibrated probabilities."""

    kind: Kind
    voters: tuple[Scorer, ...]

    def scores(self, features: Features) -> np.ndarray:
        return _vote([voter.scores(features) for voter in self.voters], self.kind)


@dataclass(frozen=True)
class SoftVote(Member):
    """Every member has the same say."""

    light = True

    def fit(self, job: Job) -> Fitted:
        voters = [
            LinearStacker().fit(job.reading({name: held})) for name, held in job.features.scores.items()
        ]
        held = _vote([voter.held_scores for voter in voters], job.target.kind)
        return Fitted(held, Vote(job.target.kind, tuple(voter.scorer for voter in voters)), calibrated=True)


def _vote(scores: list[np.ndarray], kind: Kind) -> np.ndarray:
    return log_odds(np.mean([probabilities(each.astype(np.float64), kind) for each in scores], axis=0), kind)
