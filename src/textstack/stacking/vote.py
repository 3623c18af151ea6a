"""The soft vote."""

from dataclasses import dataclass

import numpy as np

from textstack.features.store import Features
from textstack.members.linear.blend import LinearStacker
from textstack.members.protocol import FitResult, Job, Member, Scorer
from textstack.tasks.links import Link
from textstack.tasks.protocol import Task


@dataclass(frozen=True, eq=False)
class Vote(Scorer):
    """The mean of the members' calibrated probabilities."""

    task: Task
    voters: tuple[Scorer, ...]

    def scores(self, features: Features) -> np.ndarray:
        return _vote([voter.scores(features) for voter in self.voters], self.task.link)


@dataclass(frozen=True)
class SoftVote(Member):
    """Every member has the same say."""

    light = True

    def fit(self, job: Job) -> FitResult:
        voters = [
            LinearStacker().fit(job.reading({name: held})) for name, held in job.features.scores.items()
        ]
        held = _vote([voter.oof_scores for voter in voters], job.task.link)
        return FitResult(held, Vote(job.task, tuple(voter.scorer for voter in voters)), calibrated=True)


def _vote(scores: list[np.ndarray], link: Link) -> np.ndarray:
    return link.scores(np.mean([link.probabilities(each.astype(np.float64)) for each in scores], axis=0))
