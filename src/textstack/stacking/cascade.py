"""Where to cut a cascade: the fewest rows that the costly members must read to keep nearly all their gain."""

from dataclasses import replace

import numpy as np

from textstack.members.protocol import Job
from textstack.stacking.head import Cascade, doubt
from textstack.stacking.outcomes import Outcome
from textstack.tasks.weights import weighed

_KEPT_GAIN = 0.95
"""Of the squared error that the costly members remove. More would send them many more rows for little."""
_SHARES = np.arange(3, 19) / 20
"""Of the rows. Fewer would save little more time, and with more a cascade is not worth having."""


def cascaded(job: Job, quick: Outcome, full: Outcome) -> Outcome:
    """`full` as a cascade, with its rule still to be tuned. An entry's cut is chosen without its split."""
    doubts = doubt(job.task.link, quick.probabilities)
    gains = weighed(_errors(job, quick) - _errors(job, full), job.weights)
    cut = _cut(doubts, gains)
    if cut == -np.inf:
        return full
    cuts = [
        np.full(len(split.validation_rows), _cut(doubts[split.train_rows], gains[split.train_rows]))
        for split in job.cv.splits
    ]
    sure = np.flatnonzero(doubts < job.cv.gather(cuts))
    members = tuple(dict.fromkeys([*full.head.members, *quick.head.members]))
    share = float((doubts >= cut).mean())
    head = Cascade(members, full.head.steps, full.head.decision, quick.head, cut, share)
    return replace(full.with_results(sure, quick.take(sure)), head=head)


def _errors(job: Job, outcome: Outcome) -> np.ndarray:
    return np.square(outcome.probabilities - job.task.truth(job.labels)).sum(axis=1)


def _cut(doubts: np.ndarray, gains: np.ndarray) -> float:
    """The least doubt of a row that is sent on, or minus infinity if all should be."""
    order = np.argsort(-doubts, kind="stable")
    kept = gains[order].cumsum(dtype=np.float64)
    for last in (_SHARES * len(order)).astype(int) if len(order) else ():
        if kept[last] >= min(_KEPT_GAIN * kept[-1], kept[-1]):
            return float(doubts[order[last]])
    return -np.inf
