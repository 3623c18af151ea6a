"""What a run fits, so that it can be fitted again on other rows or other splits."""

from dataclasses import dataclass, replace

import numpy as np

from textstack.base.progress import Reporter
from textstack.features.main_text import main_texts
from textstack.members.protocol import FitResult, Job, Member
from textstack.stacking.outcomes import Columns, Stack
from textstack.stacking.stack import build_stack
from textstack.training.plan import Runner
from textstack.validation.coverage import find_coverage, shipping_every_class
from textstack.validation.folds import k_fold
from textstack.validation.recurring import with_recurring

_INNER_FOLDS = 4
"""For a stack within a split. More would train it on more rows, and each costs a fit of every member."""


@dataclass(frozen=True)
class Recipe:
    members: dict[str, Member]
    combiners: dict[str, Member]
    forced: bool
    """The one combiner ships even if a single member is better."""
    cascade: bool = False

    def stack(self, job: Job, fitted: dict[str, FitResult]) -> Stack:
        return build_stack(
            job, fitted, self.combiners, self.forced, self._fallback_members(job, list(fitted)), self.cascade
        )

    def fit(self, job: Job) -> tuple[dict[str, FitResult], Stack]:
        fitted = Runner(job, self.members).run()
        return fitted, self.stack(job, fitted)

    def light(self) -> "Recipe":
        """Only what is quick to fit."""
        members, combiners = (
            {name: each for name, each in part.items() if each.light}
            for part in (self.members, self.combiners)
        )
        return Recipe(members, combiners, forced=False)

    def _fallback_members(self, job: Job, names: list[str]) -> dict[Columns, list[str]]:
        """For all the texts, and then for the main ones: the members that read nothing else."""
        layout, found = job.features.layout, {}
        for columns in (layout.texts, job.features.learn(main_texts)):
            able = [name for name in names if self.members[name].reads_columns(layout) <= set(columns)]
            if able and len(columns) < len(layout.columns):
                found[columns] = able
        return found


def inner_job(job: Job, rows: np.ndarray, repeats: np.ndarray | None = None) -> Job:
    """A job that says nothing and sees only these rows, in folds of their own."""
    labels = job.labels[rows]
    cv = k_fold(job.task.strata(labels), job.cv.groups[rows], _INNER_FOLDS, job.seed)
    if repeats is not None:
        cv = with_recurring(cv, repeats[rows], job.seed)
    cv = shipping_every_class(cv, find_coverage(job.task, labels, cv))
    return replace(job, features=job.features.take(rows), labels=labels, cv=cv, reporter=Reporter())
