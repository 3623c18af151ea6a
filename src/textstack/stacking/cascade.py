"""Where to cut a cascade: the fewest rows that the costly members must read to keep nearly all their gain."""

from dataclasses import dataclass, replace

import numpy as np

from textstack.members.protocol import Job
from textstack.stacking.head import Cascade, doubt
from textstack.stacking.outcomes import Outcome
from textstack.tasks.weights import weighed

_KEPT_GAIN = 0.9
"""Of the squared error that the costly members remove. Accuracy and F1 keep more: sure rows seldom flip."""
_KEPT_AUC_GAIN = 0.93
"""AUC also rests on the order of the sure rows, which their squared error hardly shows."""
_SHARES = np.arange(3, 19) / 20
"""Of the rows. Fewer would save little more time, and with more a cascade is not worth having."""
FEWEST_ROWS = 1000
"""With fewer, the sure rows show too few of the mistakes that the costly members would mend."""
_BALANCE = 0.5
"""Metrics that favour rare classes decide between the plain probabilities (0) and balanced ones (1)."""


def cascaded(job: Job, quick: Outcome, full: Outcome) -> Outcome:
    """`full` as a cascade, with its rule still to be tuned. An entry's cut is chosen without its split."""
    choice = _Choice(job, quick.probabilities, full.probabilities)
    everything = np.arange(len(job.labels))
    shift, cut = choice.on(everything)
    if cut == -np.inf:
        return full
    parts = [choice.is_sure(split.validation_rows, *choice.on(split.train_rows)) for split in job.cv.splits]
    sure = np.flatnonzero(job.cv.gather(parts))
    members = tuple(dict.fromkeys([*full.head.members, *quick.head.members]))
    share = 1 - float(choice.is_sure(everything, shift, cut).mean())
    head = Cascade(members, full.head.steps, full.head.decision, quick.head, shift, cut, share)
    return replace(full.with_results(sure, quick.take(sure)), head=head)


@dataclass(frozen=True, eq=False)
class _Choice:
    job: Job
    quick: np.ndarray
    full: np.ndarray
    """The two heads' probabilities."""

    def on(self, entries: np.ndarray) -> tuple[np.ndarray, float]:
        """The cascade's `shift` and `cut`. The cut is minus infinity if every row should go on."""
        job, link = self.job, self.job.task.link
        truth, weights = job.task.truth(job.labels[entries]), job.weights_of(entries)
        balance = _BALANCE if job.metric in ("f1", "macro-f1", "auc") else 0
        shift = -balance * link.prior(truth, weights)
        doubts = self._doubts(entries, shift)
        order = np.argsort(-doubts, kind="stable")
        quick, full = self.quick[entries], self.full[entries]
        gains = weighed((np.square(quick - truth) - np.square(full - truth)).sum(axis=1), weights)
        kept = gains[order].cumsum(dtype=np.float64)
        for last in (_SHARES * len(order)).astype(int) if len(order) else ():
            cut = float(doubts[order[last]])
            if _keeps(kept[last], kept[-1], _KEPT_GAIN) and self._keeps_auc(entries, doubts >= cut):
                return shift, cut
        return shift, -np.inf

    def is_sure(self, entries: np.ndarray, shift: np.ndarray, cut: float) -> np.ndarray:
        return self._doubts(entries, shift) < cut

    def _doubts(self, entries: np.ndarray, shift: np.ndarray) -> np.ndarray:
        link = self.job.task.link
        return doubt(link, link.scores(self.quick[entries]) + shift)

    def _keeps_auc(self, entries: np.ndarray, unsure: np.ndarray) -> bool:
        job, quick, full = self.job, self.quick[entries], self.full[entries]
        if job.metric != "auc":
            return True
        labels, weights = job.labels[entries], job.weights_of(entries)
        before, mixed, after = (
            job.task.score("auc", labels, probabilities, labels, weights)
            for probabilities in (quick, np.where(unsure[:, None], full, quick), full)
        )
        return _keeps(mixed - before, after - before, _KEPT_AUC_GAIN)


def _keeps(part: float, whole: float, share: float) -> bool:
    """Where the whole is a loss, any part that loses no more will do."""
    return bool(part >= min(share * whole, whole))
