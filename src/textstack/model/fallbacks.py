"""Heads that do without side columns, for the rows that lack one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from textstack.base.stored import Stored
from textstack.features.store import Layout
from textstack.model.profile import Profile, is_empty
from textstack.stacking.head import Head
from textstack.tasks.sweep import Sweep, check_sweeps


@dataclass(frozen=True, eq=False)
class Fallback(Stored):
    """It has a calibration, a decision rule and a score of its own."""

    columns: tuple[str, ...]
    """All that it reads."""
    head: Head
    score: float | None
    sweep: Sweep
    confidences: Sweep

    def check(self) -> None:
        check_sweeps(self.head.decision.task, self.sweep, self.confidences)

    def describe(self) -> dict[str, Any]:
        return {"columns": list(self.columns), "score": self.score, "decision": self.head.decision.describe()}


def lacking(prepared: pl.DataFrame, column: str, profile: Profile) -> np.ndarray | bool:
    """The rows that need a head without this column: it is absent, or empty where training had values."""
    if column not in prepared:
        return True
    return is_empty(prepared.get_column(column)) if profile.expects(column) else False


def choose_heads(
    prepared: pl.DataFrame, layout: Layout, profile: Profile, fallbacks: Sequence[tuple[str, ...]]
) -> np.ndarray:
    """For each row, 0 for the stack, or the number from 1 of the first fallback that needs nothing it lacks.

    `fallbacks` has the columns that each reads, and each reads fewer than the one before.
    """
    heads, read = np.zeros(prepared.height, np.int64), layout.columns
    for number, columns in enumerate(fallbacks, 1):
        for column in read:
            if column not in columns:
                heads[lacking(prepared, column, profile)] = number
        read = columns
    return heads
