"""Calibrate the members, combine them and choose. Each choice is made again without the scored fold."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from textstack.base.progress import Deadline, OutOfTime
from textstack.members.linear.blend import LinearStacker, Unchanged
from textstack.members.protocol import FitResult, Job, Member, Unsuited, check_member, second_level
from textstack.stacking.head import PREVIOUS_STEP, Head

_SECONDS_TO_START = 0.2
"""A combiner cannot be interrupted in its first steps, so it is not started with less time than this."""
_LOSS_DECIMALS = 3
"""Summed losses that agree to this many decimals tie, so that rounding errors do not choose."""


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
    """The split of each such entry."""
    members: dict[str, Outcome]
    combiners: dict[str, Outcome]
    chosen: str
    """The member or combiner that ships."""
    final: Outcome
    """Its head is the chosen one's. Its results are those of each fold's own choice."""
    text_only: Outcome | None
    """The best of the members that read only text, and their blend, if other members read more."""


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
    if with_columns:
        runs.append((linear, text_members))
    # A light combiner of one member would only calibrate it again.
    useful = {
        name: combiner
        for name, combiner in combiners.items()
        if forced or len(fitted) > 1 or not combiner.light
    }
    light = [name for name, combiner in useful.items() if combiner.light]
    runs += [(useful[name], list(fitted)) for name in light]
    # The longest runs are last in the list, so they start first.
    outcomes = reversed(job.workers.each(lambda run: judge.run(*run), reversed(runs)))
    members = {name: next(outcomes) for name in fitted}
    text_blend = next(outcomes) if with_columns else None
    combined = {name: next(outcomes) for name in light}
    for name in [name for name in useful if name not in light]:
        try:
            Deadline(job.deadline.at - _SECONDS_TO_START).check()
            with job.reporter.task(f"{name} stacker", 0):
                combined[name] = judge.run(useful[name], list(fitted))
        except (Unsuited, OutOfTime) as reason:
            job.reporter.warn(
                f'The combiner "{name}" is left out: {str(reason) or "the time limit was reached"}.'
            )

    chosen, final = judge.choose(combined if forced and combined else members | combined)
    text_only = None
    if text_blend is not None:
        _, best_of_text = judge.choose({name: members[name] for name in text_members} | {"": text_blend})
        text_only = final if chosen in text_members else best_of_text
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
            last = LinearStacker().fit(job.reading({PREVIOUS_STEP: first.oof_scores}))
            steps.append(last.scorer)
        probabilities = job.task.link.probabilities(last.oof_scores)
        subsets = [np.arange(len(probabilities)), *(split.train_rows for split in self.splits)]
        decision, *split_decisions = job.task.tune_decisions(
            job.metric, job.labels, probabilities, subsets, every_class_measured=job.coverage is None
        )
        parts = [
            rule.apply(probabilities.take(split.validation_rows, 0))
            for rule, split in zip(split_decisions, self.splits, strict=True)
        ]
        predicted = job.cv.gather(parts)
        score, spread = self._score_and_spread(probabilities, predicted)
        return Outcome(
            head=Head(first.scorer.reads(names), tuple(steps), decision),
            probabilities=probabilities,
            predicted=predicted,
            losses=job.task.losses(job.labels, probabilities),
            score=score,
            spread=spread,
            importance=first.importance,
            details=first.details,
        )

    def choose(self, candidates: dict[str, Outcome]) -> tuple[str, Outcome]:
        """By log loss, which ranks close candidates with less noise than F1 does. Ties go to the first."""

        def best(rows: np.ndarray | slice) -> str:
            return min(
                candidates,
                key=lambda name: round(candidates[name].losses[rows].sum(dtype=np.float64), _LOSS_DECIMALS),
            )

        name = best(slice(None))
        chosen = candidates[name]
        picks = [candidates[best(split.train_rows)] for split in self.splits]
        if all(pick is chosen for pick in picks):
            return name, chosen
        probabilities = self._each_from_its_split([pick.probabilities for pick in picks])
        predicted = self._each_from_its_split([pick.predicted for pick in picks])
        losses = self._each_from_its_split([pick.losses for pick in picks])
        score, spread = self._score_and_spread(probabilities, predicted)
        return name, replace(
            chosen,
            probabilities=probabilities,
            predicted=predicted,
            losses=losses,
            score=score,
            spread=spread,
        )

    def _each_from_its_split(self, arrays: list[np.ndarray]) -> np.ndarray:
        """Given an array of all entries for each split, each entry's value in that of its own split."""
        parts = [array[split.validation_rows] for array, split in zip(arrays, self.splits, strict=True)]
        return self.job.cv.gather(parts)

    def _score_and_spread(self, probabilities: np.ndarray, predicted: np.ndarray) -> tuple[float, float]:
        job = self.job

        def score(rows: np.ndarray | slice) -> float:
            return job.task.score(job.metric, job.labels[rows], probabilities[rows], predicted[rows])

        known = [value for value in map(score, self.folds) if not np.isnan(value)]
        spread = float(np.std(known, ddof=1)) if len(known) > 1 else 0.0
        return score(slice(None)), spread
