"""The LightGBM stacker: trees over the members' out-of-fold scores and wide features."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from textstack.base.stored import Stored
from textstack.features.store import Features
from textstack.features.tabular.wide import NamedColumns
from textstack.members.linear.blend import LinearStacker
from textstack.members.protocol import Job, Scorer, Unsuited
from textstack.members.trees.wide import ColumnSource, Wide
from textstack.validation.splits import CrossValidation, Split

_MOST_SCORE_COLUMNS = 64


@dataclass(frozen=True)
class MemberScores(Stored):
    members: tuple[str, ...]

    def blocks(self, features: Features) -> Iterator[NamedColumns]:
        """A member that no tree reads may be missing from the scores."""
        blank = np.zeros_like(next(iter(features.scores.values())))
        for member in self.members:
            yield [member] * blank.shape[1], features.scores.get(member, blank)


@dataclass(frozen=True, eq=False)
class Embedded(Stored):
    similarities: Any
    """From `members.encoder.similarities`."""

    def blocks(self, features: Features) -> Iterator[NamedColumns]:
        yield list(self.similarities.names), self.similarities.values(features)


@dataclass(frozen=True)
class TreeStacker(Wide):
    """By default, a few small trees correct the linear stacker, so there is little for them to spoil."""

    families: tuple[str, ...] = ()
    """No family pays for its time across the task suite: see docs/members.md."""
    max_rows: int | None = 50_000
    n_estimators: int = 30
    early_stopping_rounds: int = 0
    learning_rate: float = 0.1
    num_leaves: int = 6
    min_child_samples: int = 40
    colsample_bytree: float = 1.0
    reg_lambda: float = 30.0
    from_blend: bool = True
    """Boost from the linear stacker's scores, not from nothing."""
    similarities: str | None = None
    """An encoder whose embeddings of each pair's texts are compared, or "default"."""

    def check(self, job: Job) -> None:
        if job.coverage is not None:
            raise Unsuited("the splits do not measure every class, and it would learn to ignore some")
        super().check(job)

    @property
    def refits(self) -> bool:
        return self.from_blend

    def sources(self, job: Job) -> list[ColumnSource]:
        sources = super().sources(job)
        # Each class has its own trees over all the columns, so the cost grows as the square of the classes.
        if not self.from_blend or len(job.features.scores) * job.task.width <= _MOST_SCORE_COLUMNS:
            sources.append(MemberScores(tuple(job.features.scores)))
        if self.similarities:
            from textstack.members.pretrained.frozen import similarities

            sources.append(
                Embedded(similarities(job, None if self.similarities == "default" else self.similarities))
            )
        return sources

    def start(self, job: Job, rows: np.ndarray) -> Scorer | None:
        return blend_of(job, rows, job.features.take(rows)) if self.from_blend else None


def blend_of(job: Job, rows: np.ndarray, features: Features) -> Scorer:
    """The linear stacker fitted on `rows` alone. `features` holds those rows, and the scores to blend."""
    every = np.arange(len(rows))
    validation = CrossValidation((Split(every, every[:0]),), job.cv.groups[rows])
    return (
        LinearStacker()
        .fit(replace(job, features=features, labels=job.labels[rows], cv=validation, coverage=None))
        .scorer
    )
