"""What a member sends to the child process to have a network trained, and what comes back. No torch here."""

from dataclasses import dataclass

import numpy as np

from textstack.base.progress import Deadline


@dataclass(frozen=True, eq=False)
class Fold:
    """Row numbers: `fitted` to train on, `inner` to choose the epoch, and `held` to score."""

    split: int
    fitted: np.ndarray
    inner: np.ndarray
    held: np.ndarray
    ships: bool


@dataclass(frozen=True, eq=False)
class Lesson:
    truth: np.ndarray
    """uint8 `[rows, width]`"""
    exclusive: bool
    """Whether the scores go through one softmax, and not a sigmoid each."""
    folds: list[Fold]
    epochs: int
    batch: int
    rate: float
    seed: int
    threads: int
    deadline: Deadline


@dataclass(frozen=True, eq=False)
class Trained:
    held_scores: np.ndarray
    weights: dict[str, np.ndarray]
    """float16, and only those that were trained. Empty if the fold does not ship."""
    epochs: float
    collapsed: bool = False
