"""What the binary and multi-class tasks have in common: each row has one class."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError
from textstack.schema.values import as_text
from textstack.tasks.classification import NEAR_ZERO, Classification, f1_of_always
from textstack.tasks.labels import NO_LABEL, Encoded, class_positions, is_listed
from textstack.tasks.metrics import Counts, Guess
from textstack.tasks.protocol import Opinion
from textstack.tasks.weights import Weights, tally, weights_of


@dataclass(frozen=True)
class SingleLabel(Classification):
    """Labels are int32 `[rows]` of positions in `classes`, with -1 for a missing or unknown class."""

    one_class_a_row = True

    def encode(self, column: pl.Series) -> Encoded:
        if is_listed(column):
            raise TextstackError(
                f'The label "{self.label}" holds lists, but the model has one class to a row.'
            )
        positions, unseen = class_positions(as_text(column), self.classes)
        return Encoded(np.maximum(positions, -1), positions != NO_LABEL, unseen)

    def decode(self, labels: np.ndarray) -> pl.Series:
        positions = pl.Series(labels) if labels.min(initial=0) >= 0 else pl.Series(labels).replace(-1, None)
        return self.typed_classes.gather(positions).alias(self.label)

    def decode_array(self, labels: np.ndarray) -> np.ndarray:
        return self.values()[labels]

    def json_schema(self) -> dict[str, Any]:
        return {"enum": self.values().tolist()}

    def class_counts(self, labels: np.ndarray, weights: Weights = None) -> np.ndarray:
        return tally(labels, weights, len(self.classes))

    def has_class(self, labels: np.ndarray, position: int) -> np.ndarray:
        return labels == position

    def codes(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def known(self, labels: np.ndarray) -> np.ndarray:
        return labels >= 0

    def right(self, labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return labels == predicted

    def counts(self, labels: np.ndarray, predicted: np.ndarray, weights: Weights = None) -> Counts:
        right, known = labels == predicted, slice(None) if labels.min(initial=0) >= 0 else labels >= 0
        return Counts(
            true_positives=self.class_counts(labels[right], weights_of(weights, right)),
            predicted=self.class_counts(predicted, weights),
            support=self.class_counts(labels[known], weights_of(weights, known)),
        )

    def confusion(self, labels: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> np.ndarray:
        size = len(classes)
        position = np.full(len(self.classes), size)
        position[classes] = np.arange(size)
        pairs = position[labels] * (size + 1) + position[predicted]
        return np.bincount(pairs, minlength=(size + 1) ** 2).reshape(size + 1, -1)[:size, :size]

    def blind_guesses(
        self, metric: str, labels: np.ndarray, shares: np.ndarray, weights: Weights = None
    ) -> tuple[float, Guess | None]:
        if metric == "accuracy":
            return float(shares.max()), None
        occurring = int(np.count_nonzero(shares))
        return float(f1_of_always(shares).max() / occurring), Guess("random", 1 / occurring)

    def second_opinion(self, labels: np.ndarray, probabilities: np.ndarray, unlikely: float) -> Opinion:
        by_class, rows = self.per_class(probabilities), np.arange(len(labels))
        suggested = by_class.argmax(axis=1)
        of_label, of_suggested = by_class[rows, labels], by_class[rows, suggested]
        shares = self.class_counts(labels) / len(labels)
        return Opinion(suggested, of_label < of_suggested, of_label, of_suggested, shares[labels])

    def main_class(self, predicted: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return predicted

    def log_odds(self, probabilities: np.ndarray, position: int) -> np.ndarray:
        by_class = self.per_class(probabilities)
        # Near a probability of 1, the sum of the others keeps the digits that 1 - p would lose.
        others = np.delete(by_class, position, axis=1).sum(axis=1)
        return np.log(by_class[:, position] + NEAR_ZERO) - np.log(others + NEAR_ZERO)
