"""What a model answers for some rows, and the rules that can replace its tuned one."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError
from textstack.tasks.protocol import Decision
from textstack.tasks.sweep import Sweep
from textstack.tasks.thresholds import ThresholdDecision


@dataclass(frozen=True, eq=False)
class Answers:
    prepared: pl.DataFrame
    probabilities: np.ndarray
    """float64 `[rows, width]`"""
    predicted: np.ndarray
    heads: np.ndarray
    """For each row, 0 for the head that was asked, or the number from 1 of the fallback that answered."""


@dataclass(frozen=True)
class Rule:
    """The tuned rule, or one with this threshold, or the best one at this precision or recall."""

    threshold: float | None = None
    min_precision: float | None = None
    min_recall: float | None = None

    def apply_to(self, tuned: Decision, sweep: Sweep | None, strict: bool = True) -> Decision:
        """Unless `strict`, a precision that no threshold reaches gives no class, and is not an error."""
        asked = [
            value for value in (self.threshold, self.min_precision, self.min_recall) if value is not None
        ]
        if not asked:
            return tuned
        if len(asked) > 1:
            raise TextstackError("Give only one of --threshold, --min-precision and --min-recall.")
        if not isinstance(tuned, ThresholdDecision):
            raise TextstackError(
                f"A threshold needs a binary or multi-label model, and this one is {tuned.task.kind}. "
                "To answer only where it is sure of a class, use --abstain."
            )
        if self.threshold is not None:
            if not 0 <= self.threshold <= 1:
                raise TextstackError(f"A threshold is a probability from 0 to 1, not {self.threshold}.")
            return replace(tuned, thresholds=np.full(tuned.task.width, self.threshold))
        if sweep is None:
            raise TextstackError(
                "Precision and recall were measured for the stack. With --member, use --threshold."
            )
        thresholds = sweep.best_at(precision=self.min_precision, recall=self.min_recall, strict=strict)
        return replace(tuned, thresholds=thresholds)


TUNED = Rule()
