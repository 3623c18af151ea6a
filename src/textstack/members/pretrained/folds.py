"""For fine-tuning and the TextCNN: a job as a plan for the child process, and its answer as scores."""

from dataclasses import replace
from typing import Any

import numpy as np

from textstack.base.progress import Deadline, OutOfTime
from textstack.base.stored import require, require_array
from textstack.encoders import process
from textstack.encoders.training_plan import Fold, FoldResult, TrainingPlan
from textstack.features.store import Features
from textstack.members.protocol import Job, Unsuited
from textstack.tasks.links import Link

_INNER_SHARE = 0.1
"""Of a split's training rows, to choose the epoch on. More choose it better, and leave fewer to train on."""
_MOST_INNER_ROWS = 2000
"""They are scored after every epoch, and more would seldom change the choice."""
_PROGRESS_STEPS = 1000
"""The progress bar counts in whole steps, and the child reports fractions of a fold."""
_TIMED_BATCHES = 2
"""More would time a step better, and use up the time that is being planned."""
_TIMED_RATE = 1e-4
"""Any learning rate takes the same time."""
_TRAINING_COST = 3
"""Training on a token costs about this many times as much as scoring it."""
_LEAST_TRAINING_SHARE = 0.25
"""Of the best-trained fold's first epoch. On a busy machine, a fold's time can end within its first steps."""


def plan_of(job: Job, epochs: int, batch: int, rate: float) -> TrainingPlan:
    """With a fold for each of the job's splits."""
    folds = []
    for number, split in enumerate(job.cv.splits):
        share = min(_INNER_SHARE, _MOST_INNER_ROWS / len(split.train_rows))
        inner = job.cv.inner(split.train_rows, share, job.seed)
        folds.append(
            Fold(number, inner.train_rows, inner.validation_rows, split.validation_rows, split.ships)
        )
    return TrainingPlan(
        truth=job.task.truth(job.labels),
        link=job.task.link,
        folds=folds,
        epochs=epochs,
        batch=batch,
        rate=rate,
        seed=job.seed,
        threads=job.workers.threads,
        deadline=job.deadline,
        row_weights=None if job.weights is None else job.weights / job.weights.mean(),
    )


def timing_sample(features: Features, link: Link, width: int, batch: int) -> tuple[np.ndarray, TrainingPlan]:
    """The rows of a few batches, and a plan for those alone. Its labels are made up: any take as long."""
    rows = np.random.default_rng(0).permutation(len(features))[: _TIMED_BATCHES * batch]
    every = np.arange(len(rows))
    truth = np.zeros((len(rows), width), np.uint8)
    truth[every, every % width] = 1
    fold = Fold(split=0, train_rows=every, stopping_rows=every[:0], validation_rows=every[:0], ships=False)
    return rows, TrainingPlan(
        truth=truth,
        link=link,
        folds=[fold],
        epochs=1,
        batch=batch,
        rate=_TIMED_RATE,
        seed=0,
        threads=features.workers.threads,
        deadline=Deadline(),
    )


def check_folds(folds: list[dict[str, np.ndarray]], shapes: dict[str, tuple[int, ...]]) -> None:
    """On loading: each fold has these weights and no others. torch would broadcast some wrong shapes."""
    for fold in folds:
        require(fold.keys() == shapes.keys(), "the network's trained weights in each fold")
        for name, shape in shapes.items():
            require_array(name, fold[name], np.float16, *shape)


def output_width(folds: list[dict[str, np.ndarray]]) -> int:
    """The number of scores that the folds' networks give a row."""
    require(folds and "head.bias" in folds[0], "a fold with a head")
    return folds[0]["head.bias"].size


def epoch_tokens(folds: list[Fold], sizes: np.ndarray) -> float:
    """The work of one epoch of each fold, in trained tokens."""
    return sum(
        sizes[fold.train_rows].sum()
        + (sizes[fold.stopping_rows].sum() + sizes[fold.validation_rows].sum()) / _TRAINING_COST
        for fold in folds
    )


def only_first(plan: TrainingPlan) -> TrainingPlan:
    """One holdout in place of the folds."""
    return replace(plan, folds=[next(fold for fold in plan.folds if len(fold.validation_rows))])


def train_in_child(
    job: Job, title: str, function: str, arguments: tuple[Any, ...], plan: TrainingPlan
) -> tuple[np.ndarray, list[dict[str, np.ndarray]], list[float]]:
    """Out-of-fold scores, NaN for splits that were not run; the weights that ship; each fold's epochs."""
    if job.deadline.limited:
        # The folds that finish may not be those that were meant to ship.
        plan = replace(plan, folds=[replace(fold, ships=True) for fold in plan.folds])
    done = 0.0
    with job.reporter.task(title, _PROGRESS_STEPS) as advance:

        def progress(folds: float) -> None:
            nonlocal done
            before, done = done, done + folds * _PROGRESS_STEPS / len(plan.folds)
            advance(round(done) - round(before))

        results: list[FoldResult] = process.call(function, *arguments, plan, each=progress)
    if results[-1].collapsed:
        raise Unsuited(
            f"it collapsed to one class in fold {len(results)}, after {results[-1].epochs:.1f} epochs. "
            "A lower learning_rate, more rows or more time may help"
        )
    ran = {fold.split: result for fold, result in zip(plan.folds, results, strict=False)}
    enough = _LEAST_TRAINING_SHARE * min(1, max(result.epochs for result in results))
    ran = {number: result for number, result in ran.items() if result.epochs >= enough}
    splits = job.cv.splits
    if not any(len(splits[number].validation_rows) for number in ran):
        raise OutOfTime
    oof_scores = [
        np.full((len(split.validation_rows), job.task.width), np.nan, np.float32) for split in splits
    ]
    for number, result in ran.items():
        oof_scores[number] = result.oof_scores
    shipped = [result for number, result in ran.items() if splits[number].ships] or results
    epochs = [round(result.epochs, 2) for result in results]
    return job.cv.gather(oof_scores), [result.weights for result in shipped], epochs
