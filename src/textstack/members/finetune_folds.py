"""A job as a lesson for the child process, and its answer as held scores. For fine-tuning and the TextCNN."""

from dataclasses import replace
from typing import Any

import numpy as np

from textstack.base.progress import OutOfTime
from textstack.members.protocol import Job, Unsuited
from textstack.neural import process
from textstack.neural.lessons import Fold, Lesson, Trained

_INNER_SHARE = 0.1
_MOST_INNER_ROWS = 2000
_PROGRESS_STEPS = 1000
_TIMED_BATCHES = 2


def lesson_of(job: Job, epochs: int, batch: int, rate: float) -> Lesson:
    """With a fold for each of the job's splits."""
    folds = []
    for number, split in enumerate(job.validation.splits):
        inner = job.validation.inner(
            split.fitted, min(_INNER_SHARE, _MOST_INNER_ROWS / len(split.fitted)), job.seed
        )
        folds.append(Fold(number, inner.fitted, inner.held, split.held, split.ships))
    truth, exclusive = job.target.indicators(job.labels), job.target.kind == "multiclass"
    return Lesson(truth, exclusive, folds, epochs, batch, rate, job.seed, job.workers.threads, job.deadline)


def timing_sample(lesson: Lesson) -> tuple[np.ndarray, Lesson]:
    """The rows of a few batches, and the lesson for those rows alone."""
    rows = np.random.default_rng(0).permutation(len(lesson.truth))[: _TIMED_BATCHES * lesson.batch]
    every = np.arange(len(rows))
    return rows, replace(
        lesson, truth=lesson.truth[rows], folds=[Fold(0, every, every[:0], every[:0], False)]
    )


def epoch_tokens(folds: list[Fold], sizes: np.ndarray) -> float:
    """The work of one epoch of each fold, in trained tokens. Scoring one costs about a third as much."""
    return sum(
        sizes[fold.fitted].sum() + (sizes[fold.inner].sum() + sizes[fold.held].sum()) / 3 for fold in folds
    )


def only_first(lesson: Lesson) -> Lesson:
    """One holdout in place of the folds."""
    return replace(lesson, folds=[next(fold for fold in lesson.folds if len(fold.held))])


def teach(
    job: Job, title: str, function: str, arguments: tuple[Any, ...], lesson: Lesson
) -> tuple[np.ndarray, list[dict[str, np.ndarray]], list[float]]:
    """Held scores, with NaN for splits that were not run; the weights that ship; each fold's epochs."""
    if job.deadline.limited:
        # The folds that finish may not be those that were meant to ship.
        lesson = replace(lesson, folds=[replace(fold, ships=True) for fold in lesson.folds])
    done = 0.0
    with job.reporter.task(title, _PROGRESS_STEPS) as advance:

        def progress(folds: float) -> None:
            nonlocal done
            before, done = done, done + folds * _PROGRESS_STEPS / len(lesson.folds)
            advance(round(done) - round(before))

        results: list[Trained] = process.call(function, *arguments, lesson, each=progress)
    if results[-1].collapsed:
        raise Unsuited(
            f"it collapsed to one class in fold {len(results)}, after {results[-1].epochs:.1f} epochs. "
            "A lower learning_rate, more rows or more time may help"
        )
    ran = {fold.split: result for fold, result in zip(lesson.folds, results, strict=False)}
    # On a busy machine, one fold's share of the time can end within its first steps.
    enough = min(1, max(result.epochs for result in results)) / 4
    ran = {number: result for number, result in ran.items() if result.epochs >= enough}
    splits = job.validation.splits
    if not any(len(splits[number].held) for number in ran):
        raise OutOfTime
    held = [np.full((len(split.held), job.target.width), np.nan, np.float32) for split in splits]
    for number, result in ran.items():
        held[number] = result.held_scores
    shipped = [result for number, result in ran.items() if splits[number].ships] or results
    epochs = [round(result.epochs, 2) for result in results]
    return job.validation.gather(held), [result.weights for result in shipped], epochs
