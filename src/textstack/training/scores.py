"""The scores that a run reports."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textstack.members.protocol import Job
from textstack.stacking.outcomes import Outcome, Stack
from textstack.validation.verdict import Validated, Verdict, verdict


@dataclass(frozen=True)
class Score:
    value: float | None
    """None where it is undefined."""
    spread: float | None
    """Its standard deviation over the folds."""


@dataclass(frozen=True)
class Scores:
    by_outcome: dict[object, Score]
    """On unseen texts, under the keys of `Stack.outcomes`."""
    verdict: Verdict | None
    """None if the stack's score is undefined."""
    recurring: float | None
    """The stack's score on texts that its train rows had, where such repeats are common."""
    unseen_values: dict[str, float]
    """For each column of customers or the like that carries the label: the score on values not trained on."""
    common_texts: bool
    """Whether some texts are so common that they count in the main score although they were trained on."""

    @property
    def scope(self) -> str:
        """The words that tell the main score from the one on recurring texts, if there is one."""
        if self.recurring is None:
            return ""
        return " on very common or unseen texts" if self.common_texts else " on unseen texts"

    @property
    def final(self) -> Score:
        return self.by_outcome[None]

    def facts(self) -> dict[str, Any]:
        verdict = self.verdict
        return {
            "cv_score": self.final.value,
            "cv_spread": self.final.spread,
            "cv_interval": verdict and [verdict.low, verdict.high],
            "beats_guessing": verdict and verdict.finding == "better",
            "recurring_score": self.recurring,
            "unseen_value_scores": self.unseen_values,
        }


def validated(job: Job, stack: Stack, outcome: Outcome) -> Validated:
    return Validated(
        job.task, job.metric, job.labels[stack.rows], outcome.probabilities, outcome.predicted, stack.weights
    )


def score_stack(job: Job, stack: Stack, common_texts: bool) -> tuple[Stack, Scores]:
    """The stack's entries of unseen texts, which are what `oof.csv` and the report show, and the scores."""
    recurring = None
    if stack.recurring.any():
        recurring = validated(job, stack, stack.final).score(stack.recurring)
        stack = stack.take(np.flatnonzero(~stack.recurring))
    folds = [np.flatnonzero(stack.folds == fold) for fold in np.flatnonzero(np.bincount(stack.folds))]

    def score(outcome: Outcome) -> Score:
        oof = validated(job, stack, outcome)
        # If most rows' classes were never trained on, a score near 0 would say nothing of the saved model.
        value = oof.score() if stack.fair.mean() >= 0.5 else None
        if value is None:
            return Score(None, None)
        parts = [part for part in map(oof.score, folds) if part is not None]
        return Score(value, float(np.std(parts, ddof=1)) if len(parts) > 1 else 0.0)

    outcomes = dict(stack.outcomes())
    distinct = list(dict.fromkeys(outcomes.values()))
    found = dict(zip(distinct, job.workers.each(score, distinct), strict=True))
    value, judged = found[stack.final].value, None
    if value is not None:
        judged = verdict(validated(job, stack, stack.final), value, job.cv.groups[stack.rows], job.seed)
    return stack, Scores(
        {key: found[outcome] for key, outcome in outcomes.items()}, judged, recurring, {}, common_texts
    )


def warn_of_scores(job: Job, scores: Scores) -> None:
    metric, verdict = job.metric, scores.verdict
    if verdict is not None and verdict.finding == "better":
        return
    where = scores.scope
    if verdict is None:
        finding = f"The model has no score{where}: the validation rows leave its {metric} undefined."
        advice = "Give each class several rows with different texts."
    else:
        finding = (
            f"The model is no better than guessing{where}: its {metric} is {verdict.score:.3f} (95% interval "
            f"{verdict.low:.3f} to {verdict.high:.3f}), and a blind guess scores "
            f"{verdict.guesses[-1].score:.3f}."
        )
        advice = "Check the label and the columns' roles, or label more rows."
    if scores.recurring is not None:
        advice = f"On texts that it was trained on, it scores {scores.recurring:.3f}."
    job.reporter.warn(f"{finding} {advice}")
