"""Gradient descent over the splits, for any network. The number of epochs comes from an inner holdout."""

import math
import time
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from textstack.base.progress import Deadline, OutOfTime
from textstack.encoders.training_plan import Fold, FoldResult, TrainingPlan

_LOSSES = {
    "sigmoid": torch.nn.functional.binary_cross_entropy_with_logits,
    "softmax": torch.nn.functional.cross_entropy,
}
"""The loss of each link, in a form that torch can differentiate."""
_WARM_UP = 0.1
_PATIENCE = 2
"""Checks on the inner holdout without a gain."""
_SCORED_AT_ONCE = 32
_TEMPERATURES = (0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0)
_LEAST_SPREAD = 0.02


class TorchNetwork(torch.nn.Module):
    """A classifier of the rows that it was made with. `forward(rows, noise)` gives `[rows, width]`.

    `noise` is the generator for dropout, or None when scoring.
    """

    head: torch.nn.Linear
    sizes: np.ndarray
    """The tokens in each row."""
    shards: int = 1
    """On a CPU, a batch is split into this many parts, whatever the number of threads."""

    def groups(self, rate: float) -> list[dict[str, Any]]:
        """The trained parameters, as the optimiser takes them."""
        raise NotImplementedError

    def learnt(self) -> dict[str, torch.Tensor]:
        return {name: value for name, value in self.named_parameters() if value.requires_grad}

    def restore(self, weights: dict[str, np.ndarray]) -> None:
        with torch.no_grad():
            for name, value in self.learnt().items():
                value.copy_(torch.tensor(weights[name]))

    def snapshot(self, kind: torch.dtype = torch.float16) -> dict[str, np.ndarray]:
        return {
            name: value.detach().to("cpu", kind, copy=True).numpy() for name, value in self.learnt().items()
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
        descent.step(batches[0][:2], 0.5)
        start = time.perf_counter()
        for batch in batches:
            descent.step(batch, 0.5)
        float(network.head.bias.detach().sum())  # A GPU has finished only when a value has been read.
    return (time.perf_counter() - start) / int(network.sizes.sum())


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
        self.parameters = list(self.network.learnt().values())
        groups = self.network.groups(self.plan.rate)
        self.rates = [group["lr"] for group in groups]
        self.optimiser = torch.optim.AdamW(groups, fused=self.device != "mps")
        self.mixed = None
        if self.device == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            self.mixed = torch.bfloat16 if native else torch.float16
        self.scaler = torch.amp.GradScaler("cuda", enabled=self.mixed is torch.float16)
        shares = (self.plan.truth[self.fold.train_rows].sum(0) + 0.5) / (len(self.fold.train_rows) + 1)
        prior = self.plan.link.scores(shares)
        with torch.no_grad():
            self.network.head.bias.copy_(torch.tensor(prior))

    def run(self) -> Generator[float, None, FoldResult]:
        """The learning rate rises and then falls to 0, by the steps or by the clock, whichever is ahead."""
        plan, fold, network = self.plan, self.fold, self.network
        checked = fold.stopping_rows if len(fold.stopping_rows) else fold.train_rows
        per_epoch = math.ceil(len(fold.train_rows) / plan.batch)
        start, steps, progress, next_check, trained_tokens, checks_left = time.time(), 0, 0.0, 1, 0, _PATIENCE
        budget, stepping = self.deadline.left, 0.0
        # Scoring a token costs up to 0.4 of training on it, and the last check and the held rows come after.
        last_tokens = 0.4 * (network.sizes[checked].sum() + network.sizes[fold.validation_rows].sum())
        best: tuple[float, float, Any, Any] = (math.inf, 0.0, None, None)
        for batch in self._batches(per_epoch):
            began = time.time()
            self.step(batch, max(progress, 0.5 / (per_epoch * plan.epochs)))
            steps, trained_tokens = steps + 1, trained_tokens + network.sizes[batch].sum()
            stepping += time.time() - began
            # The first steps are slow, and would make the rest look unaffordable.
            reserve = min(stepping * (last_tokens / trained_tokens + 1 / steps), 0.6 * budget)
            plan.deadline.check()
            by_clock = (time.time() - start) / (budget - reserve) if plan.deadline.limited else 0
            before, progress = (
                progress,
                min(1.0, max(progress, steps / (per_epoch * plan.epochs), by_clock)),
            )
            yield progress - before
            if progress < 1 and steps < next_check * per_epoch:
                continue
            next_check += 1
            scores = network.score(checked, self.pool)
            loss = self._calibrated_loss(scores, checked)
            checks_left -= 1
            if loss < best[0]:
                best, checks_left = (loss, steps / per_epoch, network.snapshot(), scores), _PATIENCE
            if progress >= 1 or not checks_left:
                break
        yield 1 - progress
        _, epochs, weights, scores = best
        if weights is None:
            return FoldResult(np.empty(0), {}, steps / per_epoch, collapsed=True)
        # The held rows are scored with the rounded weights that ship.
        network.restore(weights)
        held = network.score(fold.validation_rows, self.pool)
        collapsed = self._collapsed(np.concatenate([scores, held]))
        return FoldResult(held, weights if fold.ships else {}, epochs, collapsed)

    def step(self, batch: np.ndarray, progress: float) -> None:
        # torch's own dropout draws from one generator, which threads would use in no fixed order.
        self.network.train(self.device != "cpu")
        batch = batch[np.argsort(-self.network.sizes[batch], kind="stable")]
        shards = np.array_split(batch, min(len(batch), self.network.shards if self.device == "cpu" else 1))

        def gradient(rows: np.ndarray, seed: int) -> tuple[torch.Tensor, ...]:
            noise = torch.Generator().manual_seed(int(seed))
            with torch.autocast("cuda", self.mixed, enabled=self.mixed is not None):
                scores = self.network(rows, noise)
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
        torch.nn.utils.clip_grad_norm_(self.parameters, 1.0)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()

    def _batches(self, per_epoch: int) -> Iterable[np.ndarray]:
        for _ in range(self.plan.epochs):
            yield from np.array_split(self.random.permutation(self.fold.train_rows), per_epoch)

    def _loss(self, scores: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
        loss = _LOSSES[self.plan.link.name]
        return loss(scores, self.truth[torch.from_numpy(rows)].to(scores), reduction="sum")

    def _calibrated_loss(self, scores: np.ndarray, rows: np.ndarray) -> float:
        """The stack calibrates, so an epoch is not held against for being too sure."""
        return min(float(self._loss(torch.from_numpy(scores) * scale, rows)) for scale in _TEMPERATURES)

    def _collapsed(self, scores: np.ndarray) -> bool:
        """One answer for every row, with all but the same scores. A rare class gives the first alone."""
        answers = scores.argmax(1) if self.plan.link.joint else scores > 0
        alike = (answers == answers[0]).all() and scores.std(0).max() < _LEAST_SPREAD
        return bool(alike or not np.isfinite(scores).all())
