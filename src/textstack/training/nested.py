"""Nested folds, for a small table with little to learn.

Cross-fitting makes the stack again without the scored fold, but from scores whose members trained on that
fold. Through them the stack learns a little of the fold's labels. That is lost in any clear signal, but on a
few dozen rows it can pass for one. So there, each split fits members and a stack of its own.
"""

from contextlib import suppress

import numpy as np

from textstack.base.errors import TextstackError
from textstack.members.protocol import Job
from textstack.stacking.outcomes import Outcome, Stack
from textstack.tasks.weights import weighted_mean
from textstack.training.recipe import Recipe, inner_job

_MOST_ROWS = 2000
"""The leak shrinks with the root of the rows, while nesting takes about five times as long at any size."""
_CLEAR_EVIDENCE = 30
"""The loss, summed over the groups, that a stack must save against guessing. The leak saves a few."""


def needs_nesting(job: Job, stack: Stack) -> bool:
    unseen = ~stack.recurring & stack.fair
    if len(job.labels) > _MOST_ROWS or not unseen.any():
        return False
    rows = stack.rows[unseen]
    labels, weights = job.labels[rows], job.weights_of(rows)
    blind = np.tile(weighted_mean(job.task.truth(labels), weights), (len(rows), 1))
    saved = weighted_mean(job.task.losses(labels, blind) - stack.final.losses[unseen], weights)
    answers = len(np.unique(job.cv.groups[rows])) * len(job.task.link.problems(job.task.width))
    return bool(saved * answers < _CLEAR_EVIDENCE)


def nested(job: Job, recipe: Recipe, stack: Stack, repeats: np.ndarray | None) -> Stack:
    """`stack` with the same heads, and the results of heads that never saw the scored split."""
    folds = np.unique(stack.folds)
    with job.reporter.task("Nested folds", len(folds)) as advance:
        for fold in folds.tolist():
            # A split can be too small to be split again. It then keeps its cross-fitted results.
            with suppress(TextstackError):
                stack = _with_own_stack(job, recipe, stack, fold, repeats)
            advance(1)
    return stack


def _with_own_stack(job: Job, recipe: Recipe, stack: Stack, fold: int, repeats: np.ndarray | None) -> Stack:
    fitted, inner = recipe.fit(inner_job(job, job.cv.splits[fold].train_rows, repeats))
    heads = {key: outcome.head for key, outcome in inner.outcomes()}
    entries = np.flatnonzero(stack.folds == fold)
    features, labels = job.features.take(stack.rows[entries]), job.labels[stack.rows[entries]]
    scores = {name: member.scorer.scores(features) for name, member in fitted.items()}

    def scored_again(key: object, outcome: Outcome) -> Outcome:
        if key not in heads:
            return outcome
        head = heads[key]
        probabilities = head.probabilities(features, {name: scores[name] for name in head.members})
        losses = job.task.losses(labels, probabilities)
        return outcome.with_results(
            entries, Outcome(head, probabilities, head.decision.apply(probabilities), losses)
        )

    return stack.map(scored_again)
