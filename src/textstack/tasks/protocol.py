"""What a kind of target must provide. The rest of textstack asks the task, and never which kind it is.

Three kinds of array pass through a task:

- *labels*: the label column, encoded. One entry or line for each row; each task says how.
- *scores*: what members return, `[rows, width]`.
- *probabilities*: the scores after the link, `[rows, width]`. For a number, the prediction on truth's scale.

A method that sums over rows takes their `weights`, as `weights.py` describes them.

A task without classes gives empty results for all that is about classes, so its callers need no branch.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError
from textstack.base.stored import Stored
from textstack.tasks.labels import Encoded
from textstack.tasks.links import Link
from textstack.tasks.metrics import Counts, Guess, Moments
from textstack.tasks.weights import Weights


@dataclass(frozen=True)
class Task(Stored):
    """What is predicted."""

    label: str
    """The name of the label column."""
    classes: tuple[str, ...]
    """Sorted as `numpy.unique` sorts the user's values."""
    dtype: str = "string"
    """The type of the user's values: string, integer, float or boolean."""
    positive: int | None = None
    """The position of the class that F1 and a lone probability or threshold are about, if there is one."""

    kind: ClassVar[str]
    """Its name in messages and in `model.json`."""
    link: ClassVar[Link]
    one_class_a_row: ClassVar[bool]
    ordered: ClassVar[bool] = False
    """Whether labels have an order, so that what is learnt of one tells of its neighbours."""
    metrics: ClassVar[tuple[str, ...]]

    # Encoding

    @property
    def width(self) -> int:
        """The number of scores for each row."""
        raise NotImplementedError

    @property
    def outputs(self) -> tuple[str, ...]:
        """What each score stands for."""
        raise NotImplementedError

    def encode(self, column: pl.Series) -> Encoded:
        """The user's label column as labels."""
        raise NotImplementedError

    def decode(self, labels: np.ndarray) -> pl.Series:
        """Labels in the spelling, type and form that they had in training."""
        raise NotImplementedError

    def decode_array(self, labels: np.ndarray) -> np.ndarray:
        """`decode`, as `predict` returns it in Python."""
        raise NotImplementedError

    def values(self) -> np.ndarray:
        """The classes in the user's type."""
        raise NotImplementedError

    def json_schema(self) -> dict[str, Any]:
        """Of one decoded label."""
        raise NotImplementedError

    def truth(self, labels: np.ndarray) -> np.ndarray:
        """`[rows, width]`: the probabilities that a perfect model would give. Members are fitted to these."""
        raise NotImplementedError

    def rescaled(self, metric: str | None, labels: np.ndarray) -> "Task":
        """The task with `truth` on the scale of these labels. `metric` is the user's."""
        return self

    def per_class(self, probabilities: np.ndarray) -> np.ndarray:
        """`[rows, classes]` from `[rows, width]` probabilities or truth."""
        raise NotImplementedError

    def from_class_scores(self, scores: np.ndarray) -> np.ndarray:
        """`[rows, width]` from a score for each class."""
        raise NotImplementedError

    def class_counts(self, labels: np.ndarray, weights: Weights = None) -> np.ndarray:
        """The number of rows of each class."""
        raise NotImplementedError

    def has_class(self, labels: np.ndarray, position: int) -> np.ndarray:
        """Bool `[rows]`."""
        raise NotImplementedError

    def codes(self, labels: np.ndarray) -> np.ndarray:
        """A number from 0 for each row, equal where the labels are."""
        raise NotImplementedError

    def as_classes(self, labels: np.ndarray) -> tuple["Task", np.ndarray]:
        """Unordered classes that stand for the labels, for checks and tables that count by class."""
        return self, labels

    def sides(self, truth: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
        """What a word can be typical of, and `[rows, names]`: how far each row is that."""
        return self.classes, self.per_class(truth)

    def describe(self, labels: np.ndarray) -> str:
        """The labels in a few words."""
        raise NotImplementedError

    def output_columns(self, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        """The probabilities as users get them, such as `p_<class>`."""
        raise NotImplementedError

    # Loss

    def losses(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Each row's loss. Members, combiners and settings are chosen by it."""
        raise NotImplementedError

    # Stratifying

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """A number from 0 for each row. Each fold gets an equal share of the rows of each number."""
        raise NotImplementedError

    # Metrics

    def choose_metric(self, asked: str | None, labels: np.ndarray, weights: Weights = None) -> str:
        """What the user's `--metric` means for this task, or the default."""
        raise NotImplementedError

    def score(
        self,
        metric: str,
        labels: np.ndarray,
        probabilities: np.ndarray,
        predicted: np.ndarray,
        weights: Weights = None,
    ) -> float:
        """NaN where the metric is undefined on these rows."""
        raise NotImplementedError

    def moments(
        self,
        metric: str,
        labels: np.ndarray,
        probabilities: np.ndarray,
        predicted: np.ndarray,
        weights: Weights = None,
    ) -> Moments | None:
        """The metric as a function of means over the rows. None for AUC and F1, which are not."""
        raise NotImplementedError

    def evaluation(
        self, metric: str, encoded: Encoded, probabilities: np.ndarray, predicted: np.ndarray
    ) -> dict[str, Any]:
        """Every score of some predictions, as `evaluate` gives them."""
        raise NotImplementedError

    def right(self, labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Bool `[rows]`: the prediction is wholly right."""
        raise NotImplementedError

    def counts(self, labels: np.ndarray, predicted: np.ndarray, weights: Weights = None) -> Counts:
        raise NotImplementedError

    def overall(self, counts: Counts) -> tuple[float, float, float]:
        """One precision, recall and F1 for the whole task."""
        raise NotImplementedError

    def confusion(self, labels: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """`[true, predicted]` numbers of rows, among these classes."""
        raise NotImplementedError

    def guesses(self, metric: str, labels: np.ndarray, weights: Weights = None) -> list[Guess]:
        """What always giving the commonest class scores, then a blind guess that does better, if one does."""
        raise NotImplementedError

    # The decision rule

    def plain_decision(self) -> "Decision":
        """The rule before any tuning."""
        raise NotImplementedError

    def tune_decisions(
        self,
        metric: str,
        labels: np.ndarray,
        probabilities: np.ndarray,
        subsets: list[np.ndarray],
        every_class_measured: bool = True,
        weights: Weights = None,
    ) -> list["Decision"]:
        """The best rule for the metric on each subset of the rows."""
        raise NotImplementedError

    def describe_metric(self, metric: str) -> str:
        """Sentences on what the metric implies for the predictions."""
        raise NotImplementedError

    def thresholded(self, probabilities: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
        """The classes that a threshold can apply to, and `[rows, width]` probabilities or truth for those."""
        raise NotImplementedError

    def confidence(self, predicted: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """The probability that each row's prediction is wholly right."""
        raise NotImplementedError

    # For the audit and for explanations

    def second_opinion(self, labels: np.ndarray, probabilities: np.ndarray, unlikely: float) -> "Opinion":
        """What the probabilities say of the labels. An answer below `unlikely` is not worth keeping."""
        raise NotImplementedError

    def main_class(self, predicted: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """For each row, the position of the class to explain."""
        raise NotImplementedError

    def explained(self, position: int) -> str:
        """What `log_odds` are of."""
        return self.classes[position]

    def log_odds(self, probabilities: np.ndarray, position: int) -> np.ndarray:
        """Of one class, for each row. For a number, the prediction in the label's units."""
        raise NotImplementedError

    def log_odds_form(self, probabilities: np.ndarray, position: int) -> tuple[np.ndarray, float]:
        """For one row's `[width]` probabilities: the class's log-odds are `scores @ direction + constant`."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Decision(Stored):
    """A rule from probabilities to labels."""

    task: Task

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """For `model.json` and `train --json`."""
        raise NotImplementedError

    def interval(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        """`[rows, 2]`: the bounds within which this share of the true labels lie."""
        raise TextstackError(
            f"--interval is for a regression, and this model is {self.task.kind}. Use --confidence."
        )


@dataclass(frozen=True, eq=False)
class Opinion:
    """One entry for each row."""

    suggested: np.ndarray
    """Labels."""
    differs: np.ndarray
    """Bool: the suggestion is more probable than the row's label."""
    of_label: np.ndarray
    """The probability of the row's label. For multi-label, of its least probable yes or no. For a number,
    of an error as large."""
    of_suggested: np.ndarray
    prior: np.ndarray
    """What `of_label` would be for a model that never looks at the row."""
