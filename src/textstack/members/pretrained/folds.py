"""A job as a plan for the child process, and its answer as held scores. For fine-tuning and the TextCNN."""

from dataclasses import replace
from typing import Any

import numpy as np

from textstack.base.progress import OutOfTime
from textstack.encoders import process
from textstack.encoders.training_plan import Fold, FoldResult, TrainingPlan
from textstack.members.protocol import Job, Unsuited

_INNER_SHARE = 0.1
_MOST_INNER_ROWS = 2000
_PROGRESS_STEPS = 1000
_TIMED_BATCHES = 2


def plan_of(job: Job, epochs: int, batch: int, rate: float) -> TrainingPlan:
    """With a fold for each of the job's splits."""
    folds = []
    for number, split in enumerate(job.cv.splits):
        inner = job.cv.inner(
            split.train_rows, min(_INNER_SHARE, _MOST_INNER_ROWS / len(split.train_rows)), job.seed
        )
        folds.append(
            Fold(number, inner.train_rows, inner.validation_rows, split.validation_rows, split.ships)
        )
    truth, link = job.task.truth(job.labels), job.task.link
    return TrainingPlan(truth, link, folds, epochs, batch, rate, job.seed, job.workers.threads, job.deadline)


def timing_sample(plan: TrainingPlan) -> tuple[np.ndarray, TrainingPlan]:
    """The rows of a few batches, and the plan for those rows alone."""
    rows = np.random.default_rng(0).permutation(len(plan.truth))[: _TIMED_BATCHES * plan.batch]
    every = np.arange(len(rows))
    return rows, replace(plan, truth=plan.truth[rows], folds=[Fold(0, every, every[:0], every[:0], False)])


def epoch_tokens(folds: list[Fold], sizes: np.ndarray) -> float:
    """The work of one epoch of each fold, in trained tokens. Scoring one costs about a third as much."""
    return sum(
        sizes[fold.train_rows].sum()
        + (sizes[fold.stopping_rows].sum() + sizes[fold.validation_rows].sum()) / 3
        for fold in folds
    )


def only_first(plan: TrainingPlan) -> TrainingPlan:
    """One holdout in place of the folds."""
    return replace(plan, folds=[next(fold for fold in plan.folds if len(fold.validation_rows))])


def train_in_child(
    job: Job, title: str, function: str, arguments: tuple[Any, ...], plan: TrainingPlan
) -> tuple[np.ndarray, list[dict[str, np.ndarray]], list[float]]:
    """Held scores, with NaN for splits that were not run; the weights that ship; each fold's epochs."""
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
    # On a busy machine, one fold's share of the time can end within its first steps.
    enough = min(1, max(result.epochs for result in results)) / 4
    ran = {number: result for number, result in ran.items() if result.epochs >= enough}
    splits = job.cv.splits
    if not any(len(splits[number].validation_rows) for number in ran):
        raise OutOfTime
    held = [np.full((len(split.validation_rows), job.task.width), np.nan, np.float32) for split in splits]
    for number, result in ran.items():
        held[number] = result.oof_scores
    shipped = [result for number, result in ran.items() if splits[number].ships] or results
    epochs = [round(result.epochs, 2) for result in results]
    return job.cv.gather(held), [result.weights for result in shipped], epochs
