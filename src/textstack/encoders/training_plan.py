"""What a member sends to the child process to have a network trained, and what comes back. No torch here."""

from dataclasses import dataclass

import numpy as np

from textstack.base.progress import Deadline
from textstack.tasks.links import Link
from textstack.tasks.weights import Weights


@dataclass(frozen=True, eq=False)
class Fold:
    """One run's row numbers: to train on, to choose the epoch on, and to score."""

    splits: tuple[int, ...]
    """Positions among the job's splits. It scores the validation rows of each in turn."""
    train_rows: np.ndarray
    stopping_rows: np.ndarray
    validation_rows: np.ndarray
    ships: bool


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    truth: np.ndarray
    """`[rows, width]`"""
    link: Link
    folds: list[Fold]
    epochs: int
    batch: int
    rate: float
    seed: int
    threads: int
    deadline: Deadline
    texts: np.ndarray
    """For each row, the number of its text among those that the network was given."""
    row_weights: Weights = None
    """With a mean of 1, so that the size of a gradient does not depend on their scale."""
    device: str = "cpu"


@dataclass(frozen=True, eq=False)
class FoldResult:
    oof_scores: np.ndarray
    weights: dict[str, np.ndarray]
    """float16, and only those that were trained. Empty if the fold does not ship."""
    epochs: float
    collapsed: bool = False
