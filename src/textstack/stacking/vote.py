"""The soft vote."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from textstack.base.stored import require
from textstack.features.store import Features, Layout
from textstack.members.linear.blend import LinearStacker
from textstack.members.protocol import FitResult, Job, Member, Scorer
from textstack.tasks.kinds import EVERY_KIND
from textstack.tasks.links import Link
from textstack.tasks.protocol import Task


@dataclass(frozen=True, eq=False)
class Vote(Scorer):
    """The mean of the members' calibrated probabilities."""

    task: Task
    voters: tuple[Scorer, ...]

    def check(self) -> None:
        require(self.voters, "a voter")

    def check_use(self, layout: Layout, width: int) -> None:
        require(self.task.width == width, "the model's task in a vote")
        for voter in self.voters:
            voter.check_use(layout, width)

    def check_reads(self, given: Collection[str]) -> None:
        for voter in self.voters:
            voter.check_reads(given)

    def scores(self, features: Features) -> np.ndarray:
        return _vote([voter.scores(features) for voter in self.voters], self.task.link)


@dataclass(frozen=True)
class SoftVote(Member):
    """Every member has the same say."""

    tasks = EVERY_KIND
    light = True

    def fit(self, job: Job) -> FitResult:
        voters = [LinearStacker().fit(job.reading({name: oof})) for name, oof in job.features.scores.items()]
        oof_scores = _vote([voter.oof_scores for voter in voters], job.task.link)
        scorer = Vote(job.task, tuple(voter.scorer for voter in voters))
        return FitResult(oof_scores, scorer, calibrated=True)


def _vote(scores: list[np.ndarray], link: Link) -> np.ndarray:
    return link.scores(np.mean([link.probabilities(each.astype(np.float64)) for each in scores], axis=0))
