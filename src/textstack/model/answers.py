"""What a model answers for some rows, and the rules that can replace its tuned one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, unknown
from textstack.tasks.labels import class_key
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

    threshold: float | Mapping[Any, float] | None = None
    """For every class, or by class. Other classes get that of the key None, or else keep their own."""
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
            by_class = self.threshold if isinstance(self.threshold, Mapping) else {None: self.threshold}
            return replace(tuned, thresholds=_changed_thresholds(tuned, by_class))
        if sweep is None:
            raise TextstackError(
                "Precision and recall were measured for the stack. With --member, use --threshold."
            )
        thresholds = sweep.best_at(precision=self.min_precision, recall=self.min_recall, strict=strict)
        return replace(tuned, thresholds=thresholds)


def _changed_thresholds(tuned: ThresholdDecision, by_class: Mapping[Any, float]) -> np.ndarray:
    for value in by_class.values():
        if not 0 <= value <= 1:
            raise TextstackError(f"A threshold is a probability from 0 to 1, not {value}.")
    width = tuned.task.width
    thresholds = np.full(width, float(by_class[None])) if None in by_class else tuned.thresholds.copy()
    names = tuned.task.thresholded(np.zeros((0, width)))[0]
    places = {class_key(name): place for place, name in enumerate(names)}
    for name in by_class.keys() - {None}:
        if class_key(str(name)) not in places:
            raise unknown("class", str(name), names, "this model's thresholds")
        thresholds[places[class_key(str(name))]] = by_class[name]
    return thresholds


TUNED = Rule()
