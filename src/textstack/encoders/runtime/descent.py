"""Gradient descent over the splits, for any network. The number of epochs comes from an inner holdout."""

import math
import time
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from textstack.base.progress import Deadline, OutOfTime
from textstack.encoders.training_plan import Fold, FoldResult, TrainingPlan
from textstack.tasks.weights import weights_of

_LOSSES = {
    "sigmoid": torch.nn.functional.binary_cross_entropy_with_logits,
    "softmax": torch.nn.functional.cross_entropy,
    "identity": partial(torch.nn.functional.huber_loss, delta=2.0),
}
"""The loss of each link, in a form that torch can differentiate."""
_WARM_UP = 0.1
"""The share of training over which the learning rate rises, so that early steps do not spoil the weights."""
_PATIENCE = 2
"""Checks on the inner holdout without a gain, before training stops. One alone may be noise."""
_SCORED_AT_ONCE = 32
"""Rows. Larger batches make fewer calls, and hold more padding."""
_SCORE_SCALES = (0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0)
"""A coarse stand-in for calibration. Most are below 1, because a network tends to be too sure."""
_LEAST_SPREAD = 0.02
"""Scores whose standard deviation over the rows is below this are taken not to depend on the text."""
_LARGEST_GRADIENT = 1.0
"""Its norm is cut to this, so that one odd batch cannot undo the pretraining."""
_SCORING_COST = 0.4
"""Scoring a token costs up to this share of training on it."""
_MOST_RESERVE = 0.6
"""Of a fold's time, for scoring. The first steps are slow, and would make the rest look unaffordable."""
_MIDWAY = 0.5
"""A point in training at which the learning rate is not 0, for steps that are only timed."""


class TorchNetwork(torch.nn.Module):
    """A classifier of the rows that it was made with. `forward(rows, dropout)` gives `[rows, width]`.

    `dropout` is the random generator for it, or None when scoring.
    """

    head: torch.nn.Linear
    sizes: np.ndarray
    """The tokens in each row."""
    shards: int = 1
    """On a CPU, a batch is split into this many parts, whatever the number of threads."""

    def groups(self, rate: float) -> list[dict[str, Any]]:
        """The trained parameters, as the optimiser takes them."""
        raise NotImplementedError

    def trainable(self) -> dict[str, torch.Tensor]:
        return {name: value for name, value in self.named_parameters() if value.requires_grad}

    def restore(self, weights: dict[str, np.ndarray]) -> None:
        with torch.no_grad():
            for name, value in self.trainable().items():
                value.copy_(torch.tensor(weights[name]))

    def snapshot(self, kind: torch.dtype = torch.float16) -> dict[str, np.ndarray]:
        return {
            name: value.detach().to("cpu", kind, copy=True).numpy()
            for name, value in self.trainable().items()
        }

    def pool(self, threads: int) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(threads if self.head.weight.is_cpu else 1)

    def batches(self, rows: np.ndarray) -> list[np.ndarray]:
        """Positions in `rows`, in batches of like length, the longest first."""
        order = np.argsort(-self.sizes[rows], kind="stable")
        return [order[start : start + _SCORED_AT_ONCE] for start in range(0, len(rows), _SCORED_AT_ONCE)]

    def score(self, rows: np.ndarray, pool: ThreadPoolExecutor) -> np.ndarray:
        """float32 `[rows, width]`"""
        scores = np.empty((len(rows), self.head.out_features), np.float32)

        def fill(batch: np.ndarray) -> None:
            with torch.no_grad():
                scores[batch] = self(rows[batch], None).cpu().numpy()

        self.eval()
        list(pool.map(fill, self.batches(rows)))
        return scores


def mean_scores(network: TorchNetwork, folds: Iterable[dict[str, np.ndarray]], threads: int) -> np.ndarray:
    """The network's scores for all its rows, averaged over the folds' weights."""
    found = []
    with network.pool(threads) as pool:
        for weights in folds:
            network.restore(weights)
            found.append(network.score(np.arange(len(network.sizes)), pool))
    return np.mean(found, axis=0)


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
        rows = np.arange(len(network.sizes))
        batches = np.array_split(rows, math.ceil(len(rows) / plan.batch))
        # The first step sets up the optimiser, so it is not timed.
        descent.step(batches[0][:2], _MIDWAY)
        start = time.perf_counter()
        for batch in batches:
            descent.step(batch, _MIDWAY)
        float(network.head.bias.detach().sum())  # A GPU has finished only when a value has been read.
    return (time.perf_counter() - start) / int(network.sizes.sum())


class _Snapshot(NamedTuple):
    """The network at one check, with its scores and loss on the rows that choose the epoch."""

    loss: float
    epochs: float
    weights: dict[str, np.ndarray]
    scores: np.ndarray


@dataclass
class _Descent:
    network: TorchNetwork
    plan: TrainingPlan
    fold: Fold
    pool: ThreadPoolExecutor
    deadline: Deadline
    random: np.random.Generator = field(init=False)

    def __post_init__(self) -> None:
        self.random = np.random.default_rng(self.plan.seed)
        torch.manual_seed(self.plan.seed)
        self.device = self.network.head.weight.device.type
        self.truth = torch.tensor(self.plan.truth, device=self.network.head.weight.device)
        self.parameters = list(self.network.trainable().values())
        groups = self.network.groups(self.plan.rate)
        self.rates = [group["lr"] for group in groups]
        self.optimiser = torch.optim.AdamW(groups, fused=self.device != "mps")
        self.mixed = None
        if self.device == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            self.mixed = torch.bfloat16 if native else torch.float16
        self.scaler = torch.amp.GradScaler("cuda", enabled=self.mixed is torch.float16)
        # Half a row of each outcome keeps the bias of a class with no row finite.
        rows = self.fold.train_rows
        prior = self.plan.link.prior(self.plan.truth[rows], weights_of(self.plan.row_weights, rows))
        with torch.no_grad():
            self.network.head.bias.copy_(torch.tensor(prior.astype(np.float32)))

    def run(self) -> Generator[float, None, FoldResult]:
        """The learning rate rises and then falls to 0, by the steps or by the clock, whichever is ahead."""
        plan, fold, network = self.plan, self.fold, self.network
        stopping_rows = fold.stopping_rows if len(fold.stopping_rows) else fold.train_rows
        per_epoch = math.ceil(len(fold.train_rows) / plan.batch)
        all_steps = per_epoch * plan.epochs
        # The last check and the validation rows are scored after the last step, and need time too.
        scored_tokens = network.sizes[stopping_rows].sum() + network.sizes[fold.validation_rows].sum()
        start, budget = time.time(), self.deadline.left
        steps = trained_tokens = 0
        progress = step_time = 0.0
        checks_left = _PATIENCE
        best: _Snapshot | None = None
        for batch in self._batches(per_epoch):
            began = time.time()
            # Half a step in, because the learning rate is 0 at the very start.
            self.step(batch, max(progress, 0.5 / all_steps))
            steps += 1
            trained_tokens += network.sizes[batch].sum()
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
            scores = network.score(stopping_rows, self.pool)
            loss = self._calibrated_loss(scores, stopping_rows)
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
        oof_scores = network.score(fold.validation_rows, self.pool)
        collapsed = self._collapsed(np.concatenate([best.scores, oof_scores]))
        return FoldResult(oof_scores, best.weights if fold.ships else {}, best.epochs, collapsed)

    def step(self, batch: np.ndarray, progress: float) -> None:
        # torch's own dropout draws from one generator, which threads would use in no fixed order.
        self.network.train(self.device != "cpu")
        batch = batch[np.argsort(-self.network.sizes[batch], kind="stable")]
        shards = np.array_split(batch, min(len(batch), self.network.shards if self.device == "cpu" else 1))

        def gradient(rows: np.ndarray, seed: int) -> tuple[torch.Tensor, ...]:
            dropout = torch.Generator().manual_seed(int(seed))
            with torch.autocast("cuda", self.mixed, enabled=self.mixed is not None):
                scores = self.network(rows, dropout)
            loss = self.scaler.scale(self._loss(scores.float(), rows) / len(batch))
            return torch.autograd.grad(loss, self.parameters, materialize_grads=True)

        gradients = self.pool.map(gradient, shards, self.random.integers(1 << 62, size=len(shards)))
        for parameter, first in zip(self.parameters, next(gradients), strict=True):
            parameter.grad = first.contiguous()
        for others in gradients:
            for parameter, other in zip(self.parameters, others, strict=True):
                parameter.grad += other
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate * min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
        self.scaler.unscale_(self.optimiser)
        torch.nn.utils.clip_grad_norm_(self.parameters, _LARGEST_GRADIENT)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()

    def _batches(self, per_epoch: int) -> Iterable[np.ndarray]:
        for _ in range(self.plan.epochs):
            yield from np.array_split(self.random.permutation(self.fold.train_rows), per_epoch)

    def _loss(self, scores: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
        loss, truth = _LOSSES[self.plan.link.name], self.truth[torch.from_numpy(rows)].to(scores)
        if self.plan.row_weights is None:
            return loss(scores, truth, reduction="sum")
        losses = loss(scores, truth, reduction="none").reshape(len(rows), -1).sum(1)
        return losses @ torch.from_numpy(self.plan.row_weights[rows]).to(scores)

    def _calibrated_loss(self, scores: np.ndarray, rows: np.ndarray) -> float:
        """The stack calibrates, so being too sure does not count against an epoch."""
        return min(float(self._loss(torch.from_numpy(scores) * scale, rows)) for scale in _SCORE_SCALES)

    def _collapsed(self, scores: np.ndarray) -> bool:
        """One answer for every row, with all but the same scores. A rare class gives the first alone."""
        answers = scores.argmax(1) if self.plan.link.joint else scores > 0
        alike = (answers == answers[0]).all() and scores.std(0).max() < _LEAST_SPREAD
        return bool(alike or not np.isfinite(scores).all())
