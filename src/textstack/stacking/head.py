"""The part of the stack that is saved and predicts."""

from dataclasses import dataclass

import numpy as np

from textstack.base.stored import Stored, require, require_array
from textstack.features.store import Features
from textstack.members.protocol import Scorer
from textstack.tasks.links import Link
from textstack.tasks.protocol import Decision

Scores = dict[str, np.ndarray]
Scorers = dict[str, Scorer]

STACK = "stack"
"""The name of the head that predicts unless a member is asked for."""
PREVIOUS_STEP = "stack"
"""The name under which a head's later steps read the scores of the one before. Saved models hold it."""


@dataclass(frozen=True, eq=False)
class Head(Stored):
    """One way from members' scores to probabilities and labels."""

    members: tuple[str, ...]
    steps: tuple[Scorer, ...]
    """The first reads the members. A later one reads the one before it, as `PREVIOUS_STEP`."""
    decision: Decision

    def check(self) -> None:
        require(self.steps, "a step from scores to log-odds")
        self.steps[0].check_reads(self.members)
        for step in self.steps[1:]:
            step.check_reads((PREVIOUS_STEP,))

    @property
    def first_members(self) -> tuple[str, ...]:
        """Those whose scores it needs for every row."""
        return self.members

    def log_odds(self, features: Features, scores: Scores, scorers: Scorers | None = None) -> np.ndarray:
        """`scorers` stand in for any member that is not in `scores`, and not among `first_members`."""
        for step in self.steps:
            scores = {PREVIOUS_STEP: step.scores(features.take(None, scores))}
        return scores[PREVIOUS_STEP]

    def probabilities(self, features: Features, scores: Scores, scorers: Scorers | None = None) -> np.ndarray:
        """float64 `[rows, width]`"""
        log_odds = self.log_odds(features, scores, scorers)
        return self.decision.task.link.probabilities(log_odds.astype(np.float64))


@dataclass(frozen=True, eq=False)
class Cascade(Head):
    """A quick head answers the rows that it is sure of, so the costly members score only the others."""

    quick: Head
    shift: np.ndarray
    """`[width]`, added to the quick head's log-odds for their `doubt`, so that rare classes count more."""
    cut: float
    """The `doubt` from which a row goes on to all the members."""
    share: float
    """Of the out-of-fold rows, those that did."""

    def check(self) -> None:
        super().check()
        require_array("shift", self.shift, np.floating, self.decision.task.width)
        require(type(self.quick) is Head, "a plain head in a cascade")
        require(set(self.quick.members) <= set(self.members), "the quick head's members among the cascade's")

    @property
    def first_members(self) -> tuple[str, ...]:
        return self.quick.members

    def log_odds(self, features: Features, scores: Scores, scorers: Scorers | None = None) -> np.ndarray:
        link = self.decision.task.link
        log_odds = self.quick.log_odds(features, scores).copy()
        rows = np.flatnonzero(doubt(link, log_odds + self.shift) >= self.cut)
        if len(rows):
            unsure = Features(features.frame[rows], features.layout, features.workers)
            late = {name: scorer for name, scorer in (scorers or {}).items() if name not in scores}
            own = {
                name: late[name].scores(unsure) if name in late else scores[name][rows]
                for name in self.members
            }
            log_odds[rows] = super().log_odds(unsure, own)
        return log_odds


def doubt(link: Link, log_odds: np.ndarray) -> np.ndarray:
    """For each row, the variance of its truth, summed over the outputs, if the log-odds are right."""
    diagonal, coupling = link.curvature(link.probabilities(log_odds))
    return (diagonal - coupling**2).sum(axis=1)
