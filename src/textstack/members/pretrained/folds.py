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
from textstack.validation.splits import Split

_INNER_SHARE = 0.08
"""Of a split's training rows, to choose the epoch on. More choose it better, and leave fewer to train on."""
_MOST_INNER_ROWS = 2000
"""They are scored after every epoch, and more would seldom change the choice."""
_LEAST_COMMON_SHARE = 0.65
"""Of a split's train rows. A run on fewer would make the member look much weaker than the one that ships."""
_PROGRESS_STEPS = 1000
"""The progress bar counts in whole steps, and the child reports fractions of a fold."""
_TIMED_BATCHES = 4
"""More would time a step better, and use up the time that is being planned."""
_TIMED_RATE = 1e-4
"""Any learning rate takes the same time."""
_TRAINING_COST = 3
"""Training on a token costs about this many times as much as scoring it."""
_LEAST_TRAINING_SHARE = 0.25
"""Of the best-trained fold's first epoch. On a busy machine, a fold's time can end within its first steps."""


def plan_of(
    job: Job, epochs: int, batch: int, rate: float, texts: np.ndarray, device: str, merged: bool = False
) -> TrainingPlan:
    """With a fold for each of the job's splits, or if `merged`, for every two that can share one."""
    folds = []
    for numbers, train_rows in _runs(job.cv.splits, merged):
        splits = [job.cv.splits[number] for number in numbers]
        inner = job.cv.inner(train_rows, min(_INNER_SHARE, _MOST_INNER_ROWS / len(train_rows)), job.seed)
        scored = np.concatenate([split.validation_rows for split in splits])
        folds.append(Fold(numbers, inner.train_rows, inner.validation_rows, scored, splits[0].ships))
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
        texts=texts,
        device=device,
        row_weights=None if job.weights is None else job.weights / job.weights.mean(),
    )


def _runs(splits: tuple[Split, ...], merged: bool) -> list[tuple[tuple[int, ...], np.ndarray]]:
    """Each run's splits and train rows. A run on the rows that two splits both train on can score both."""
    runs: list[tuple[tuple[int, ...], np.ndarray]] = []
    for number, split in enumerate(splits):
        if merged and runs and runs[-1][0] == (number - 1,) and split.ships == splits[number - 1].ships:
            common = np.intersect1d(runs[-1][1], split.train_rows)
            if len(common) >= _LEAST_COMMON_SHARE * len(split.train_rows):
                runs[-1] = (number - 1, number), common
                continue
        runs.append(((number,), split.train_rows))
    return runs


def timing_sample(
    features: Features, link: Link, width: int, batch: int, device: str
) -> tuple[np.ndarray, TrainingPlan]:
    """The rows of a few batches, and a plan for those alone. Its labels are made up: any take as long."""
    rows = np.random.default_rng(0).permutation(len(features))[: _TIMED_BATCHES * batch]
    every = np.arange(len(rows))
    truth = np.zeros((len(rows), width), np.uint8)
    truth[every, every % width] = 1
    fold = Fold(
        splits=(0,), train_rows=every, stopping_rows=every[:0], validation_rows=every[:0], ships=False
    )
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
        texts=every,
        device=device,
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


def epoch_tokens(plan: TrainingPlan, sizes: np.ndarray) -> float:
    """The work of one epoch of each fold, in trained tokens. `sizes` has the tokens of each text."""

    def tokens(rows: np.ndarray) -> int:
        return int(sizes[np.unique(plan.texts[rows])].sum())

    return sum(
        tokens(fold.train_rows) + (tokens(fold.stopping_rows) + tokens(fold.validation_rows)) / _TRAINING_COST
        for fold in plan.folds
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
    enough = _LEAST_TRAINING_SHARE * min(1, max(result.epochs for result in results))
    ran = [
        (fold, result) for fold, result in zip(plan.folds, results, strict=False) if result.epochs >= enough
    ]
    if not any(len(fold.validation_rows) for fold, _ in ran):
        raise OutOfTime
    splits = job.cv.splits
    oof_scores = [
        np.full((len(split.validation_rows), job.task.width), np.nan, np.float32) for split in splits
    ]
    for fold, result in ran:
        ends = np.cumsum([len(splits[number].validation_rows) for number in fold.splits])
        for number, scores in zip(fold.splits, np.split(result.oof_scores, ends[:-1]), strict=True):
            oof_scores[number] = scores
    shipped = [result for fold, result in ran if splits[fold.splits[0]].ships] or results
    epochs = [round(result.epochs, 2) for result in results]
    return job.cv.gather(oof_scores), [result.weights for result in shipped], epochs
