"""Links: the way from a member's scores to probabilities or numbers, and the loss that training minimises."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from textstack.tasks.weights import Weights, total_weight, weighed

LEAST_PROBABILITY = 1e-7
"""Probabilities are held this far from 0 and 1 before a logarithm: about the precision of float32."""
_LARGEST_LOG_ODDS = 30
"""Beyond this a probability is 0 or 1 in float32, and the exponential could overflow."""


@dataclass(frozen=True)
class Link:
    """Every array is `[rows, width]`."""

    name: ClassVar[str]
    """A library that has its own losses, such as LightGBM or torch, is matched to the link by this name."""
    joint: ClassVar[bool]
    """Whether all outputs share one loss. Otherwise each output is a problem of its own."""

    yes_or_no: ClassVar[bool] = True
    """Whether the truth is 0 or 1. Otherwise it is any number."""

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        """The inverse of `probabilities`, in float32."""
        raise NotImplementedError

    def loss(
        self, scores: np.ndarray, truth: np.ndarray, weights: Weights = None
    ) -> tuple[float, np.ndarray]:
        """The loss summed over the rows, and the probabilities. A row's gradient is their error."""
        raise NotImplementedError

    def curvature(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`(d, c)`: in one problem, the Hessian of a row's loss by its scores is `diag(d) - outer(c, c)`."""
        return probabilities, probabilities

    def prior(self, truth: np.ndarray, weights: Weights = None) -> np.ndarray:
        """`[width]` scores to start from, before anything is known of a row."""
        shares = (weighed(truth, weights).sum(axis=0) + 1) / (total_weight(weights, len(truth)) + 2)
        return np.log(shares / (1 - shares))

    def problems(self, width: int) -> list[slice]:
        """The groups of outputs that can be fitted apart."""
        return [slice(0, width)] if self.joint else [slice(output, output + 1) for output in range(width)]


@dataclass(frozen=True)
class Sigmoid(Link):
    """Each score is the log-odds of its own yes or no."""

    name = "sigmoid"
    joint = False

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        # np.clip takes several times as long on a single row.
        return 1 / (1 + np.exp(np.minimum(np.maximum(-scores, -_LARGEST_LOG_ODDS), _LARGEST_LOG_ODDS)))

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        safe = np.clip(probabilities, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        return np.log(safe / (1 - safe)).astype(np.float32)

    def loss(
        self, scores: np.ndarray, truth: np.ndarray, weights: Weights = None
    ) -> tuple[float, np.ndarray]:
        largest = np.maximum(scores, 0)
        raised = np.exp(scores - largest)
        total = raised + np.exp(-largest)
        raised /= total
        return _summed(np.log(total) + largest - scores * truth, weights), raised


@dataclass(frozen=True)
class Softmax(Link):
    """The scores are log-probabilities, up to a constant for each row."""

    name = "softmax"
    joint = True

    yes_or_no: ClassVar[bool] = True
    """Whether the truth is 0 or 1. Otherwise it is any number."""

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        raised = np.exp(scores - scores.max(axis=1, keepdims=True))
        raised /= raised.sum(axis=1, keepdims=True)
        return raised

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        return np.log(np.clip(probabilities, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)).astype(np.float32)

    def loss(
        self, scores: np.ndarray, truth: np.ndarray, weights: Weights = None
    ) -> tuple[float, np.ndarray]:
        shifted = scores - scores.max(axis=1, keepdims=True)
        raised = np.exp(shifted)
        total = raised.sum(axis=1, keepdims=True)
        raised /= total
        return _summed(np.log(total[:, 0]) - (shifted * truth).sum(axis=1), weights), raised


@dataclass(frozen=True)
class Identity(Link):
    """The score is the prediction, and the loss is half the squared error."""

    name = "identity"
    joint = False
    yes_or_no = False

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.astype(np.float32)

    def loss(
        self, scores: np.ndarray, truth: np.ndarray, weights: Weights = None
    ) -> tuple[float, np.ndarray]:
        return _summed(np.square(scores - truth), weights) / 2, scores

    def curvature(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.ones_like(probabilities), np.zeros_like(probabilities)

    def prior(self, truth: np.ndarray, weights: Weights = None) -> np.ndarray:
        return weighed(truth, weights).sum(axis=0) / (total_weight(weights, len(truth)) or 1)


def _summed(losses: np.ndarray, weights: Weights) -> float:
    return float(weighed(losses, weights).sum(dtype=np.float64))


SIGMOID, SOFTMAX, IDENTITY = Sigmoid(), Softmax(), Identity()
