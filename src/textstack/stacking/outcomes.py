"""What the stack's heads predicted for the out-of-fold entries."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from textstack.stacking.head import Head
from textstack.tasks.weights import Weights, weights_of

Columns = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Outcome:
    """A head, and for each entry the results of such a head that was made without that entry."""

    head: Head
    probabilities: np.ndarray
    predicted: np.ndarray
    losses: np.ndarray
    importance: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)

    def take(self, entries: np.ndarray) -> "Outcome":
        return replace(
            self,
            probabilities=self.probabilities[entries],
            predicted=self.predicted[entries],
            losses=self.losses[entries],
        )

    def with_results(self, entries: np.ndarray, other: "Outcome") -> "Outcome":
        """`other` has the results for just these entries."""
        changed = self.take(np.arange(len(self.losses)))
        changed.probabilities[entries] = other.probabilities
        changed.predicted[entries] = other.predicted
        changed.losses[entries] = other.losses
        return changed


@dataclass(frozen=True, eq=False)
class Stack:
    rows: np.ndarray
    """The row of each entry that every member scored."""
    folds: np.ndarray
    """The split of each such entry."""
    recurring: np.ndarray
    """Bool: the entry's text was among its split's train rows on purpose."""
    fair: np.ndarray
    """Bool: the entry's class was among its split's train rows, or is too rare to matter."""
    members: dict[str, Outcome]
    combiners: dict[str, Outcome]
    chosen: str
    """The member or combiner that ships."""
    final: Outcome
    """Its head is the chosen one's. Its results are those of each fold's own choice."""
    fallbacks: dict[Columns, Outcome]
    """For fewer and fewer columns, the best head that reads only those."""
    weights: Weights = None
    """Of each entry's row."""

    def outcomes(self) -> Iterator[tuple[object, Outcome]]:
        """Each outcome, under a key that is the same in any stack of the same members."""
        yield None, self.final
        yield from (self.members | self.combiners).items()
        yield from self.fallbacks.items()

    def map(self, change: Callable[[object, Outcome], Outcome]) -> "Stack":
        """`change` takes what `outcomes` yields."""
        return replace(
            self,
            members={name: change(name, outcome) for name, outcome in self.members.items()},
            combiners={name: change(name, outcome) for name, outcome in self.combiners.items()},
            final=change(None, self.final),
            fallbacks={columns: change(columns, outcome) for columns, outcome in self.fallbacks.items()},
        )

    def take(self, entries: np.ndarray) -> "Stack":
        return replace(
            self.map(lambda _, outcome: outcome.take(entries)),
            rows=self.rows[entries],
            folds=self.folds[entries],
            recurring=self.recurring[entries],
            fair=self.fair[entries],
            weights=weights_of(self.weights, entries),
        )
