"""A number for each row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError
from textstack.base.stored import require
from textstack.schema.values import as_text, is_missing, numbers
from textstack.tasks.intervals import Errors
from textstack.tasks.labels import Encoded
from textstack.tasks.links import IDENTITY
from textstack.tasks.metrics import Counts, Guess, Moments, centred_ranks, numeric_moments
from textstack.tasks.multiclass import Multiclass
from textstack.tasks.protocol import Decision, Opinion, Task
from textstack.tasks.weights import Weights, in_proportion, weighted_mean

_KNOTS = 65
"""Points on the curve from values to ranks. More follow it more closely, and make `model.json` no clearer."""
_STRATA = 10
"""Ranges of the label that each fold gets an equal share of."""
_RANGES = 5
"""Ranges that stand for classes. With more, even a close copy of the label would often miss its range."""
_ROWS_A_BAND = 200
"""An error is judged among the rows of a like prediction. Fewer follow uneven noise more closely, noisily."""
_MEDIAN_T = (2 / 3) ** 0.5
"""The median size of Student's t with 2 degrees of freedom."""
_LEAST_STEP = 1e-6
"""Of a score, to measure a slope over."""


@dataclass(frozen=True)
class Regression(Task):
    """Labels are float64 `[rows]`, with NaN for a missing one.

    Members learn them on a scale of mean 0 and deviation 1, along the line through `knots` and `levels`.
    Predictions come back along the same line, so they stay within the range of the training labels.
    """

    knots: tuple[float, ...] = ()
    """Rising values of the label."""
    levels: tuple[float, ...] = ()
    """The truth at each."""
    decimal: str = "."
    """The mark that is a decimal point in 1,234 or 1.234."""

    kind = "regression"
    link = IDENTITY
    one_class_a_row = False
    ordered = True
    metrics = ("rmse", "mae", "spearman")

    @classmethod
    def of(cls, label: str, values: np.ndarray, decimal: str, metric: str | None) -> "Regression":
        """For MAE and Spearman, members learn the labels' ranks, which no outlier can sway."""
        if metric in ("mae", "spearman"):
            # An outlier as the last knot would draw the most extreme predictions towards it.
            tail = 0.5 / (_KNOTS - 1)
            low, high = np.quantile(values, [tail, 1 - tail], method="nearest")
            ordered = np.sort(values.clip(low, high) if low < high else values)
            knots, places = np.unique(
                ordered[np.linspace(0, len(values) - 1, _KNOTS).astype(int)], return_index=True
            )
            ranks = centred_ranks(ordered)
            levels = ranks[np.linspace(0, len(values) - 1, _KNOTS).astype(int)[places]] / ranks.std()
        else:
            knots = np.array([values.min(), values.max()])
            levels = (knots - values.mean()) / values.std()
        return cls(
            label, (), "float", knots=tuple(knots.tolist()), levels=tuple(levels.tolist()), decimal=decimal
        )

    def check(self) -> None:
        require(not self.classes and self.positive is None, "no classes")
        require(len(self.knots) == len(self.levels) > 1, "a level for each of two or more knots")

    @property
    def width(self) -> int:
        return 1

    @property
    def outputs(self) -> tuple[str, ...]:
        return (self.label,)

    def encode(self, column: pl.Series) -> Encoded:
        values = numbers(column, self.decimal).to_numpy()
        unread = as_text(column).filter(np.isnan(values)).drop_nulls().unique(maintain_order=True)
        if example := next((cell for cell in unread if not is_missing(cell)), None):
            raise TextstackError(
                f'The label "{self.label}" is a number, but a cell holds {example[:40]!r}. Write it as a '
                "number with no unit, or leave it empty."
            )
        return Encoded(values, ~np.isnan(values), {})

    def decode(self, labels: np.ndarray) -> pl.Series:
        return pl.Series(self.label, labels, pl.Float64)

    def decode_array(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def json_schema(self) -> dict[str, Any]:
        return {"type": "number"}

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return np.interp(labels, self.knots, self.levels).astype(np.float32)[:, None]

    def rescaled(self, metric: str | None, labels: np.ndarray) -> Task:
        return self.of(self.label, labels, self.decimal, metric)

    def predicted(self, probabilities: np.ndarray) -> np.ndarray:
        """The inverse of `truth`."""
        return np.interp(probabilities[:, 0], self.levels, self.knots)

    def codes(self, labels: np.ndarray) -> np.ndarray:
        return np.unique(labels, return_inverse=True)[1]

    def as_classes(self, labels: np.ndarray) -> tuple[Task, np.ndarray]:
        ranges = _ranges(labels, _RANGES)
        bounds = (
            (part.min(), part.max()) for part in (labels[ranges == each] for each in range(ranges.max() + 1))
        )
        names = tuple(f"{low:.6g}" if low == high else f"{low:.6g} to {high:.6g}" for low, high in bounds)
        return Multiclass(self.label, names), ranges

    def sides(self, truth: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
        return ("low", "high"), np.hstack([-truth, truth])

    def describe(self, labels: np.ndarray) -> str:
        return f"from {labels.min():,.6g} to {labels.max():,.6g}, mean {labels.mean():,.6g}"

    def output_columns(self, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        return {"predicted": self.predicted(probabilities)}

    def losses(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return np.square(probabilities - self.truth(labels))[:, 0] / 2

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return _ranges(labels, _STRATA)

    def choose_metric(self, asked: str | None, labels: np.ndarray, weights: Weights = None) -> str:
        return asked or "rmse"

    def moments(
        self,
        metric: str,
        labels: np.ndarray,
        probabilities: np.ndarray,
        predicted: np.ndarray,
        weights: Weights = None,
    ) -> Moments:
        return numeric_moments(metric, labels, predicted, weights)

    def score(
        self,
        metric: str,
        labels: np.ndarray,
        probabilities: np.ndarray,
        predicted: np.ndarray,
        weights: Weights = None,
    ) -> float:
        return self.moments(metric, labels, probabilities, predicted, weights).score(weights)

    def evaluation(
        self, metric: str, encoded: Encoded, probabilities: np.ndarray, predicted: np.ndarray
    ) -> dict[str, Any]:
        rows = encoded.scored_rows(self.label)
        scores = {
            name: self.score(name, encoded.labels[rows], probabilities, predicted[rows])
            for name in self.metrics
        }
        return encoded.evaluation(metric, scores, {})

    def right(self, labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return labels == predicted

    def guesses(self, metric: str, labels: np.ndarray, weights: Weights = None) -> list[Guess]:
        if metric == "rmse":
            constant = float(weighted_mean(labels, weights))
        else:
            constant = float(np.median(labels[in_proportion(np.argsort(labels), weights)]))
        score = (
            0.0
            if metric == "spearman"
            else numeric_moments(metric, labels, np.array(constant)).score(weights)
        )
        return [Guess("constant", score, f"{constant:,.6g}")]

    def plain_decision(self) -> Decision:
        return RegressionDecision(self, None)

    def tune_decisions(
        self,
        metric: str,
        labels: np.ndarray,
        probabilities: np.ndarray,
        subsets: list[np.ndarray],
        every_class_measured: bool = True,
        weights: Weights = None,
    ) -> list[Decision]:
        """There is nothing to tune, but the rule for the first subset, which ships, keeps its errors."""
        rows, predicted = subsets[0], self.predicted(probabilities)
        validated = len(rows)
        if weights is not None:
            # In the order of the errors, so that rounding the weights barely moves a quantile.
            rows = in_proportion(rows[np.argsort((labels - predicted)[rows], kind="stable")], weights)
        errors = Errors.of(labels[rows], predicted[rows])
        # A heavy row is still one error.
        errors = replace(errors, rows=min(errors.rows, validated))
        return [RegressionDecision(self, errors), *[self.plain_decision()] * (len(subsets) - 1)]

    def describe_metric(self, metric: str) -> str:
        return ""

    def confidence(self, predicted: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        raise TextstackError(
            "A number has no probability of being right. For its likely range, use --interval 0.9."
        )

    def second_opinion(self, labels: np.ndarray, probabilities: np.ndarray, unlikely: float) -> Opinion:
        """Errors are taken to follow Student's t with 2 degrees of freedom, whose tails spare honest rows."""
        predicted = self.predicted(probabilities)
        errors, usual = np.abs(labels - predicted), np.empty(len(labels))
        bands = int(np.clip(len(labels) // _ROWS_A_BAND, 1, _STRATA))
        for rows in np.array_split(np.argsort(predicted, kind="stable"), bands):
            # Where most labels are one value, such as 0, a band's own errors can be next to nothing.
            usual[rows] = max(np.median(errors[rows]), np.median(errors)) or errors.mean() or 1
        t = _MEDIAN_T * errors / usual
        of_label, certain = 1 - t / np.sqrt(t * t + 2), np.ones(len(labels))
        return Opinion(predicted, of_label < unlikely, of_label, certain, certain)

    def main_class(self, predicted: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return np.zeros(len(predicted), np.int64)

    def explained(self, position: int) -> str:
        return self.label

    def log_odds(self, probabilities: np.ndarray, position: int) -> np.ndarray:
        return self.predicted(probabilities)

    def log_odds_form(self, probabilities: np.ndarray, position: int) -> tuple[np.ndarray, float]:
        """The straight line from the typical label to this prediction, however the scale bends between."""
        score = float(probabilities[0]) if abs(probabilities[0]) > _LEAST_STEP else _LEAST_STEP
        typical, predicted = np.interp([0, score], self.levels, self.knots)
        return np.array([(predicted - typical) / score]), float(typical)

    # A number has no classes.

    def values(self) -> np.ndarray:
        return np.empty(0)

    def per_class(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[:, :0]

    def class_counts(self, labels: np.ndarray, weights: Weights = None) -> np.ndarray:
        return np.empty(0, np.int64)

    def counts(self, labels: np.ndarray, predicted: np.ndarray, weights: Weights = None) -> Counts:
        return Counts(*np.empty((3, 0), np.int64))

    def overall(self, counts: Counts) -> tuple[float, float, float]:
        return np.nan, np.nan, np.nan

    def thresholded(self, probabilities: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
        return (), probabilities[:, :0]


def _ranges(labels: np.ndarray, most: int) -> np.ndarray:
    """Each row's range, numbered from 0. Ranges have about as many rows, and equal labels share one."""
    ranges = ((centred_ranks(labels) + 0.5) * most).astype(np.int64)
    return np.unique(ranges, return_inverse=True)[1].astype(np.int32)


@dataclass(frozen=True, eq=False)
class RegressionDecision(Decision):
    task: Regression
    errors: Errors | None
    """Out of fold."""

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        return self.task.predicted(probabilities)

    def describe(self) -> dict[str, Any]:
        return {"rule": "the predicted number", "lowest": self.task.knots[0], "highest": self.task.knots[-1]}

    def interval(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        if self.errors is None:
            return super().interval(probabilities, coverage)
        bounds = self.errors.interval(self.apply(probabilities), coverage)
        return bounds.clip(self.task.knots[0], self.task.knots[-1])
