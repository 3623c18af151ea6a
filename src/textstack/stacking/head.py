"""The part of the stack that is saved and predicts."""

from dataclasses import dataclass

import numpy as np

from textstack.base.stored import Stored, require
from textstack.features.store import Features
from textstack.members.protocol import Scorer
from textstack.tasks.protocol import Decision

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

    def log_odds(self, features: Features, scores: dict[str, np.ndarray]) -> np.ndarray:
        for step in self.steps:
            scores = {PREVIOUS_STEP: step.scores(features.take(None, scores))}
        return scores[PREVIOUS_STEP]

    def probabilities(self, features: Features, scores: dict[str, np.ndarray]) -> np.ndarray:
        """float64 `[rows, width]`"""
        return self.decision.task.link.probabilities(self.log_odds(features, scores).astype(np.float64))
