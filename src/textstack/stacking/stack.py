"""Calibrate the members, combine them and choose. Each choice is made again without the scored fold."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from textstack.base.progress import Deadline, OutOfTime
from textstack.members.linear.blend import LinearStacker, Unchanged
from textstack.members.protocol import FitResult, Job, Member, Unsuited, check_member, second_level
from textstack.stacking.head import Head


@dataclass(frozen=True, eq=False)
class Outcome:
    """A head and its cross-fitted results, one for each scored entry."""

    head: Head
    probabilities: np.ndarray
    predicted: np.ndarray
    losses: np.ndarray
    score: float
    spread: float
    """The standard deviation of the score over the folds."""
    importance: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Stack:
    rows: np.ndarray
    """The row of each entry that every member scored."""
    folds: np.ndarray
    members: dict[str, Outcome]
    combiners: dict[str, Outcome]
    chosen: str
    """The member or combiner that ships."""
    final: Outcome
    """Its head is the chosen one's. Its results are those of each fold's own choice."""
    text_only: Outcome | None


def build_stack(
    job: Job,
    fitted: dict[str, FitResult],
    combiners: dict[str, Member],
    forced: bool,
    text_members: list[str],
) -> Stack:
    """With `forced`, the one combiner ships even if a single member is better."""
    scored = np.logical_and.reduce([~np.isnan(member.oof_scores[:, 0]) for member in fitted.values()])
    entries = None if scored.all() else np.flatnonzero(scored)
    second = second_level(job, {name: member.oof_scores for name, member in fitted.items()}, entries)
    folds = job.cv.folds[scored]
    judge = _Judge(second, folds)

    linear = LinearStacker()
    runs: list[tuple[Member, list[str]]] = [
        (Unchanged() if member.calibrated else linear, [name]) for name, member in fitted.items()
    ]
    with_columns = 0 < len(text_members) < len(fitted) and bool(job.features.layout.others)
    runs += [(linear, text_members)] * with_columns
    useful = {name: c for name, c in combiners.items() if forced or len(fitted) > 1 or not c.light}
    light = [name for name, combiner in useful.items() if combiner.light]
    runs += [(useful[name], list(fitted)) for name in light]
    # The longest runs are last in the list, so they start first.
    done = job.workers.each(lambda run: judge.run(*run), runs[::-1])[::-1]
    members = dict(zip(fitted, done, strict=False))
    combined = dict(zip(light, done[len(fitted) + with_columns :], strict=True))
    for name in [name for name in useful if name not in light]:
        try:
            # A combiner cannot be interrupted in its first steps.
            Deadline(job.deadline.at - 0.2).check()
            with job.reporter.task(f"{name} stacker", 0):
                combined[name] = judge.run(useful[name], list(fitted))
        except (Unsuited, OutOfTime) as reason:
            job.reporter.warn(
                f'The combiner "{name}" is left out: {str(reason) or "the time limit was reached"}.'
            )

    chosen, final = judge.choose(combined if forced and combined else members | combined)
    text_only = None
    if with_columns:
        text_only = judge.choose({name: members[name] for name in text_members} | {"": done[len(fitted)]})[1]
        text_only = final if chosen in text_members else text_only
    return Stack(job.cv.rows[scored], folds, members, combined, chosen, final, text_only)


class _Judge:
    """Cross-fits and scores combiners on one second-level job."""

    def __init__(self, job: Job, folds: np.ndarray) -> None:
        self.job = job
        self.splits = job.cv.splits
        self.folds = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]

    def run(self, combiner: Member, names: list[str]) -> Outcome:
        job = self.job
        reading = job.reading({name: job.features.scores[name] for name in names})
        check_member(combiner, reading)
        first = last = combiner.fit(reading)
        steps = [first.scorer]
        if not first.calibrated:
            last = LinearStacker().fit(job.reading({"stack": first.oof_scores}))
            steps.append(last.scorer)
        probabilities = job.task.link.probabilities(last.oof_scores)
        subsets = [np.arange(len(probabilities)), *(split.train_rows for split in self.splits)]
        decision, *without = job.task.tune_decisions(
            job.metric, job.labels, probabilities, subsets, every_class_measured=job.coverage is None
        )
        parts = [
            rule.apply(probabilities.take(s.validation_rows, 0))
            for rule, s in zip(without, self.splits, strict=True)
        ]
        predicted = job.cv.gather(parts)
        head = Head(first.scorer.reads(names), tuple(steps), decision)
        losses = job.task.losses(job.labels, probabilities)
        return Outcome(
            head,
            probabilities,
            predicted,
            losses,
            *self._scores(probabilities, predicted),
            first.importance,
            first.details,
        )

    def choose(self, candidates: dict[str, Outcome]) -> tuple[str, Outcome]:
        """By log loss, which ranks close candidates with less noise than F1 does. Ties go to the first."""

        def best(rows: np.ndarray | slice) -> str:
            return min(
                candidates, key=lambda name: round(candidates[name].losses[rows].sum(dtype=np.float64), 3)
            )

        name = best(slice(None))
        chosen = candidates[name]
        picks = [candidates[best(split.train_rows)] for split in self.splits]
        if all(pick is chosen for pick in picks):
            return name, chosen
        probabilities, predicted, losses = (
            self.job.cv.gather(
                [getattr(p, part)[s.validation_rows] for p, s in zip(picks, self.splits, strict=True)]
            )
            for part in ("probabilities", "predicted", "losses")
        )
        scores = self._scores(probabilities, predicted)
        return name, Outcome(
            chosen.head, probabilities, predicted, losses, *scores, chosen.importance, chosen.details
        )

    def _scores(self, probabilities: np.ndarray, predicted: np.ndarray) -> tuple[float, float]:
        job = self.job
        subsets: list[np.ndarray | slice] = [slice(None), *self.folds]
        whole, *parts = (
            job.task.score(job.metric, job.labels[rows], probabilities[rows], predicted[rows])
            for rows in subsets
        )
        known = [part for part in parts if not np.isnan(part)]
        return whole, float(np.std(known, ddof=1)) if len(known) > 1 else 0.0
