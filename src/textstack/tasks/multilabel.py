"""Any number of classes to a row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textstack.tasks.classification import NEAR_ZERO, f1_of_always
from textstack.tasks.links import SIGMOID
from textstack.tasks.metrics import Counts, Guess
from textstack.tasks.multilabel_forms import SpeltLabels
from textstack.tasks.protocol import Decision, Opinion
from textstack.tasks.thresholds import ThresholdDecision, tune_thresholds
from textstack.tasks.weights import Weights, tally, total_weight, weighted_mean

_ROWS_AT_ONCE = 1 << 16
"""Few enough for a float32 product to count them exactly, in little memory."""


@dataclass(frozen=True)
class Multilabel(SpeltLabels):
    """Labels are uint8 `[rows, classes]` of 0 and 1."""

    kind = "multilabel"
    link = SIGMOID
    one_class_a_row = False
    plain_rule = "each label of probability 0.5 or more"

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return labels.astype(np.uint8, copy=False)

    def class_counts(self, labels: np.ndarray, weights: Weights = None) -> np.ndarray:
        return labels.sum(axis=0, dtype=np.int64) if weights is None else weights @ labels

    def has_class(self, labels: np.ndarray, position: int) -> np.ndarray:
        return labels[:, position] > 0

    def codes(self, labels: np.ndarray) -> np.ndarray:
        packed = np.ascontiguousarray(np.packbits(labels, axis=1))
        return np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Each row's rarest class."""
        return labels[:, np.argsort(labels.sum(axis=0), kind="stable")].argmax(axis=1)

    def known(self, labels: np.ndarray) -> np.ndarray:
        return np.ones(len(labels), bool)

    def right(self, labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return (labels == predicted).all(axis=1)

    def counts(self, labels: np.ndarray, predicted: np.ndarray, weights: Weights = None) -> Counts:
        return Counts(*(self.class_counts(part, weights) for part in (labels & predicted, predicted, labels)))

    def confusion(self, labels: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Off the diagonal: rows that miss one class and wrongly get the other."""
        cells = np.zeros((len(classes), len(classes)), np.int64)
        for start in range(0, len(labels), _ROWS_AT_ONCE):
            has, given = (
                part[start : start + _ROWS_AT_ONCE].take(classes, 1) for part in (labels, predicted)
            )
            missed, wrongly_given = (has > given).astype(np.float32), (given > has).astype(np.float32)
            cells += (missed.T @ wrongly_given).astype(np.int64) + np.diag(self.class_counts(has & given))
        return cells

    def entropy(self, shares: np.ndarray) -> float:
        return super().entropy(np.concatenate([shares, 1 - shares])) / self.width

    def blind_guesses(
        self, metric: str, labels: np.ndarray, shares: np.ndarray, weights: Weights = None
    ) -> tuple[float, Guess | None]:
        if metric == "accuracy":
            alone = self.has_class(labels, int(shares.argmax())) & (labels.sum(axis=1) == 1)
            commonest_set = tally(self.codes(labels), weights).max() / total_weight(weights, len(labels))
            return float(weighted_mean(alone, weights)), Guess("commonest set", float(commonest_set))
        always, occurring = f1_of_always(shares), max(int(np.count_nonzero(shares)), 1)
        return float(always.max() / occurring), Guess("every label", float(always.sum() / occurring))

    def plain_decision(self) -> Decision:
        return MultilabelDecision(self, np.full(self.width, 0.5))

    def tune_for_f1(
        self,
        metric: str,
        labels: np.ndarray,
        probabilities: np.ndarray,
        subsets: list[np.ndarray],
        weights: Weights = None,
    ) -> list[Decision]:
        found = tune_thresholds(self, labels, probabilities, subsets, both_sides=False, weights=weights)
        return [MultilabelDecision(self, thresholds) for thresholds in found]

    def second_opinion(self, labels: np.ndarray, probabilities: np.ndarray, unlikely: float) -> Opinion:
        rows, shares = np.arange(len(labels)), self.class_counts(labels) / len(labels)
        agreement = self.agreement(labels, probabilities)
        worst = agreement.argmin(axis=1)
        of_label = agreement[rows, worst]
        prior = np.where(labels[rows, worst], shares[worst], 1 - shares[worst])
        # Only improbable answers change, and a row that would have no label gets its most probable one.
        suggested = labels ^ (agreement <= np.maximum(of_label, unlikely)[:, None])
        bare = np.flatnonzero(~suggested.any(axis=1))
        suggested[bare, probabilities[bare].argmax(axis=1)] = 1
        differs = (of_label < 0.5) & ~self.right(labels, suggested)
        return Opinion(suggested, differs, of_label, 1 - of_label, prior)

    def main_class(self, predicted: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """The likeliest class that was given, or the likeliest of all if none was."""
        return (probabilities + predicted).argmax(axis=1)

    def log_odds(self, probabilities: np.ndarray, position: int) -> np.ndarray:
        own = probabilities[:, position]
        return np.log(own + NEAR_ZERO) - np.log(1 - own + NEAR_ZERO)

    def log_odds_form(self, probabilities: np.ndarray, position: int) -> tuple[np.ndarray, float]:
        return (np.arange(self.width) == position).astype(np.float64), 0.0


@dataclass(frozen=True, eq=False)
class MultilabelDecision(ThresholdDecision):
    """A row gets each class whose probability reaches its threshold."""

    task: Multilabel

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        return self.reached(probabilities).view(np.uint8)

    def describe(self) -> dict[str, Any]:
        thresholds = dict(zip(self.task.classes, self.thresholds.tolist(), strict=True))
        return {"rule": "a threshold per label", "thresholds": thresholds}
