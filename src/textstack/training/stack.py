"""Calibrate the members, combine them and choose. Each choice is made again without the scored fold."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from textstack.base.progress import Deadline, OutOfTime
from textstack.base.stored import Stored
from textstack.features.store import Features
from textstack.members.blend import LinearStacker, Unchanged, probabilities
from textstack.members.protocol import Fitted, Job, Member, Scorer, Unsuited, second_level
from textstack.training.decision import Decision, tune_decisions
from textstack.training.metrics import log_losses, score


@dataclass(frozen=True, eq=False)
class Head(Stored):
    """One way from members' scores to probabilities and labels."""

    members: tuple[str, ...]
    steps: tuple[Scorer, ...]
    """The first reads the members. A later one reads the one before it, as "stack"."""
    decision: Decision

    def log_odds(self, features: Features, scores: dict[str, np.ndarray]) -> np.ndarray:
        for step in self.steps:
            scores = {"stack": step.scores(features.take(None, scores))}
        return scores["stack"]

    def chances(self, features: Features, scores: dict[str, np.ndarray]) -> np.ndarray:
        """float64 `[rows, width]`"""
        return probabilities(self.log_odds(features, scores).astype(np.float64), self.decision.target.kind)


@dataclass(frozen=True, eq=False)
class Outcome:
    """A head and its cross-fitted results, one for each scored entry."""

    head: Head
    chances: np.ndarray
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
    job: Job, fitted: dict[str, Fitted], combiners: dict[str, Member], forced: bool, text_members: list[str]
) -> Stack:
    """With `forced`, the one combiner ships even if a single member is better."""
    scored = np.logical_and.reduce([~np.isnan(member.held_scores[:, 0]) for member in fitted.values()])
    entries = None if scored.all() else np.flatnonzero(scored)
    second = second_level(job, {name: member.held_scores for name, member in fitted.items()}, entries)
    folds = job.validation.folds[scored]
    judge = _Judge(second, folds)

    linear = LinearStacker()
    tasks: list[tuple[Member, list[str]]] = [
        (Unchanged() if member.calibrated else linear, [name]) for name, member in fitted.items()
    ]
    with_columns = 0 < len(text_members) < len(fitted) and bool(job.features.layout.others)
    tasks += [(linear, text_members)] * with_columns
    useful = {name: c for name, c in combiners.items() if forced or len(fitted) > 1 or not c.light}
    light = [name for name, combiner in useful.items() if combiner.light]
    tasks += [(useful[name], list(fitted)) for name in light]
    # The longest tasks are last in the list, so they start first.
    done = job.workers.each(lambda task: judge.run(*task), tasks[::-1])[::-1]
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
    return Stack(job.validation.rows[scored], folds, members, combined, chosen, final, text_only)


class _Judge:
    """Cross-fits and scores combiners on one second-level job."""

    def __init__(self, job: Job, folds: np.ndarray) -> None:
        self.job = job
        self.splits = job.validation.splits
        self.folds = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]

    def run(self, combiner: Member, names: list[str]) -> Outcome:
        job = self.job
        reading = job.reading({name: job.features.scores[name] for name in names})
        combiner.check(reading)
        first = last = combiner.fit(reading)
        steps = [first.scorer]
        if not first.calibrated:
            last = LinearStacker().fit(job.reading({"stack": first.held_scores}))
            steps.append(last.scorer)
        chances = probabilities(last.held_scores, job.target.kind)
        subsets = [np.arange(len(chances)), *(split.fitted for split in self.splits)]
        # Offsets tuned without some classes would only take rows from them or hand rows to them.
        metric = "accuracy" if job.gaps is not None and job.target.kind == "multiclass" else job.metric
        decision, *without = tune_decisions(job.target, metric, job.labels, chances, subsets)
        parts = [rule.apply(chances.take(s.held, 0)) for rule, s in zip(without, self.splits, strict=True)]
        predicted = job.validation.gather(parts)
        head = Head(first.scorer.reads(names), tuple(steps), decision)
        losses = log_losses(job.target, job.labels, chances)
        return Outcome(
            head,
            chances,
            predicted,
            losses,
            *self._scores(chances, predicted),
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
        picks = [candidates[best(split.fitted)] for split in self.splits]
        if all(pick is chosen for pick in picks):
            return name, chosen
        chances, predicted, losses = (
            self.job.validation.gather(
                [getattr(p, part)[s.held] for p, s in zip(picks, self.splits, strict=True)]
            )
            for part in ("chances", "predicted", "losses")
        )
        scores = self._scores(chances, predicted)
        return name, Outcome(
            chosen.head, chances, predicted, losses, *scores, chosen.importance, chosen.details
        )

    def _scores(self, chances: np.ndarray, predicted: np.ndarray) -> tuple[float, float]:
        job = self.job
        subsets: list[np.ndarray | slice] = [slice(None), *self.folds]
        whole, *parts = (
            score(job.metric, job.target, job.labels[rows], chances[rows], predicted[rows])
            for rows in subsets
        )
        known = [part for part in parts if not np.isnan(part)]
        return whole, float(np.std(known, ddof=1)) if len(known) > 1 else 0.0
