"""Gradient descent over the splits, for any network. The number of epochs comes from an inner holdout."""

import math
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from textstack.base.progress import Deadline, OutOfTime
from textstack.encoders.pytorch.network import TorchNetwork
from textstack.encoders.pytorch.steps import Stepper
from textstack.encoders.training_plan import Fold, FoldResult, TrainingPlan
from textstack.tasks.weights import weights_of

_LOSSES = {
    "sigmoid": torch.nn.functional.binary_cross_entropy_with_logits,
    "softmax": torch.nn.functional.cross_entropy,
    "identity": partial(torch.nn.functional.huber_loss, delta=2.0),
}
"""The loss of each link, in a form that torch can differentiate."""
_PATIENCE = 2
"""Checks on the inner holdout without a gain, before training stops. One alone may be noise."""
_SCORE_SCALES = (0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0)
"""A coarse stand-in for calibration. Most are below 1, because a network tends to be too sure."""
_LEAST_SPREAD = 0.02
"""Scores whose standard deviation over the rows is below this are taken not to depend on the text."""
_SCORING_COST = 0.4
"""Scoring a token costs up to this share of training on it."""
_MOST_RESERVE = 0.6
"""Of a fold's time, for scoring. The first steps are slow, and would make the rest look unaffordable."""
_MIDWAY = 0.5
"""A point in training at which the learning rate is not 0, for steps that are only timed."""
_MOST_COPIES = 3
"""A text counts as at most this many rows, so that a very common one does not swamp its batch."""
_SORTED_BATCHES = 4
"""This many batches are sorted by length together. More would save padding, and make batches less random."""
_HEAD_PENALTY, _HEAD_STEPS = 100.0, 40
"""For the head's first fit. It is held back, so that the layers below it still have errors to learn from."""


def train_folds(network: TorchNetwork, plan: TrainingPlan) -> Generator[float, None, list[FoldResult]]:
    """Yields the progress in folds. Under a deadline each fold gets an equal share of the time left, and
    the list is shorter than `plan.folds` if the later ones could not be run."""
    start = network.snapshot(torch.float32)
    done: list[FoldResult] = []
    with network.pool(plan.threads) as pool:
        for fold in plan.folds:
            network.restore(start)
            deadline = Deadline.after(plan.deadline.left / (len(plan.folds) - len(done)))
            try:
                done.append((yield from _Descent(network, plan, fold, pool, deadline).run()))
            except OutOfTime:
                if not done:
                    raise
                break
            if done[-1].collapsed:
                break
    return done


def step_seconds(network: TorchNetwork, plan: TrainingPlan) -> float:
    """The wall-clock cost of training on one token, timed on a few steps. It spoils the weights."""
    with network.pool(plan.threads) as pool:
        descent = _Descent(network, plan, plan.folds[0], pool, Deadline())
        batches = list(descent.batches())
        # The first step sets up the optimiser, so it is not timed.
        descent.stepper.step(batches[0], _MIDWAY, 0)
        start = time.perf_counter()
        for batch in batches:
            descent.stepper.step(batch, _MIDWAY, 0)
        float(network.head.bias.detach().sum())  # A GPU has finished only when a value has been read.
    return (time.perf_counter() - start) / int(network.sizes[descent.examples.texts].sum())


class _Snapshot(NamedTuple):
    """The network at one check, with its scores and loss on the rows that choose the epoch."""

    loss: float
    epochs: float
    weights: dict[str, np.ndarray]
    scores: np.ndarray


class _Examples:
    """Some rows as their distinct texts, each with the mean truth and the weight of its rows."""

    def __init__(self, plan: TrainingPlan, rows: np.ndarray) -> None:
        self.texts, example, copies = np.unique(plan.texts[rows], return_inverse=True, return_counts=True)
        row_weights = np.ones(len(rows)) if plan.row_weights is None else plan.row_weights[rows]
        weights = np.bincount(example, row_weights)
        self.truth = np.zeros((len(self.texts), plan.truth.shape[1]), np.float32)
        np.add.at(self.truth, example, plan.truth[rows] * (row_weights / weights[example])[:, None])
        self.weights = weights * np.minimum(1, _MOST_COPIES / copies)
        self._loss = _LOSSES[plan.link.name]

    def loss(self, scores: torch.Tensor, chosen: np.ndarray | slice = slice(None)) -> torch.Tensor:
        losses = self._loss(scores, torch.from_numpy(self.truth[chosen]).to(scores), reduction="none")
        return losses.reshape(len(scores), -1).sum(1) @ torch.from_numpy(self.weights[chosen]).to(scores)


class _Descent:
    def __init__(
        self,
        network: TorchNetwork,
        plan: TrainingPlan,
        fold: Fold,
        pool: ThreadPoolExecutor,
        deadline: Deadline,
    ) -> None:
        self.network, self.plan, self.fold, self.pool, self.deadline = network, plan, fold, pool, deadline
        self.random = np.random.default_rng(plan.seed)
        torch.manual_seed(plan.seed)
        self.examples = _Examples(plan, fold.train_rows)
        self.per_epoch = math.ceil(len(self.examples.texts) / plan.batch)
        self._start_head()
        self.stepper = Stepper(network, self.examples.texts, self.examples.loss, plan.rate, pool)

    def run(self) -> Generator[float, None, FoldResult]:
        """The learning rate rises and then falls to 0, by the steps or by the clock, whichever is ahead."""
        plan, fold, network, per_epoch = self.plan, self.fold, self.network, self.per_epoch
        stopping = _Examples(plan, fold.stopping_rows if len(fold.stopping_rows) else fold.train_rows)
        validation_texts, all_steps = plan.texts[fold.validation_rows], per_epoch * plan.epochs
        # The last check and the validation rows are scored after the last step, and need time too.
        scored_tokens = network.sizes[stopping.texts].sum() + network.sizes[np.unique(validation_texts)].sum()
        start, budget = time.time(), self.deadline.left
        steps = trained_tokens = 0
        progress = step_time = 0.0
        checks_left = _PATIENCE
        best: _Snapshot | None = None
        for batch in self.batches():
            began = time.time()
            # Half a step in, because the learning rate is 0 at the very start.
            self.stepper.step(batch, max(progress, 0.5 / all_steps), int(self.random.integers(1 << 62)))
            steps += 1
            trained_tokens += network.sizes[self.examples.texts[batch]].sum()
            step_time += time.time() - began
            plan.deadline.check()
            before, progress = progress, max(progress, steps / all_steps)
            if plan.deadline.limited:
                reserve = step_time * (_SCORING_COST * scored_tokens / trained_tokens + 1 / steps)
                usable = budget - min(reserve, _MOST_RESERVE * budget)
                progress = min(1.0, max(progress, (time.time() - start) / usable))
            yield progress - before
            if progress < 1 and steps % per_epoch:
                continue
            scores = network.score(stopping.texts, self.pool)
            # The stack calibrates, so being too sure does not count against an epoch.
            loss = min(float(stopping.loss(torch.from_numpy(scores) * scale)) for scale in _SCORE_SCALES)
            checks_left -= 1
            if loss < (best.loss if best else math.inf):
                best = _Snapshot(loss, steps / per_epoch, network.snapshot(), scores)
                checks_left = _PATIENCE
            if progress >= 1 or not checks_left:
                break
        yield 1 - progress
        if best is None:
            return FoldResult(np.empty(0), {}, steps / per_epoch, collapsed=True)
        # The validation rows are scored with the rounded weights that ship.
        network.restore(best.weights)
        oof_scores = network.score(validation_texts, self.pool)
        collapsed = self._collapsed(np.concatenate([best.scores, oof_scores]))
        return FoldResult(oof_scores, best.weights if fold.ships else {}, best.epochs, collapsed)

    def batches(self) -> Iterator[np.ndarray]:
        """Of examples, for every epoch. Those in a batch are of like length."""
        sizes = self.network.sizes[self.examples.texts]
        for _ in range(self.plan.epochs):
            drawn = np.array_split(self.random.permutation(len(sizes)), self.per_epoch)
            for start in range(0, len(drawn), _SORTED_BATCHES):
                some = drawn[start : start + _SORTED_BATCHES]
                examples = np.concatenate(some)
                batches = np.array_split(examples[np.argsort(sizes[examples], kind="stable")], len(some))
                yield from (batches[number] for number in self.random.permutation(len(some)))

    def _start_head(self) -> None:
        """From the classes' shares, and from a fit on the untrained network where that is at hand.

        A head that starts at random first drags the pretrained layers towards itself (Kumar et al. 2022).
        """
        plan, rows, head = self.plan, self.fold.train_rows, self.network.head
        prior = plan.link.prior(plan.truth[rows], weights_of(plan.row_weights, rows))
        with torch.no_grad():
            head.bias.copy_(torch.tensor(prior.astype(np.float32)))
        if self.network.pooled is None:
            return
        pooled = self.network.pooled[self.examples.texts]
        optimiser = torch.optim.LBFGS(head.parameters(), max_iter=_HEAD_STEPS, line_search_fn="strong_wolfe")

        def objective() -> torch.Tensor:
            optimiser.zero_grad()
            loss = self.examples.loss(head(pooled)) + _HEAD_PENALTY / 2 * head.weight.square().sum()
            (loss / len(pooled)).backward()
            return loss.detach() / len(pooled)

        optimiser.step(objective)
        optimiser.zero_grad()

    def _collapsed(self, scores: np.ndarray) -> bool:
        """One answer for every row, with all but the same scores. A rare class gives the first alone."""
        answers = scores.argmax(1) if self.plan.link.joint else scores > 0
        alike = (answers == answers[0]).all() and scores.std(0).max() < _LEAST_SPREAD
        return bool(alike or not np.isfinite(scores).all())
