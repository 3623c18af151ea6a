"""The LightGBM stacker: trees over the members' out-of-fold scores and wide features."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from textstack.base.stored import Stored, require
from textstack.features.store import Features, Layout
from textstack.features.tabular.wide import NamedColumns
from textstack.members.linear.blend import LinearStacker
from textstack.members.protocol import Job, Scorer, Unsuited
from textstack.members.trees.wide import ScoreSource, Source, Wide
from textstack.validation.splits import CrossValidation, Split

_MOST_SCORE_COLUMNS = 64
"""Each class has its own trees over all the columns, so the cost grows as the square of the classes."""


@dataclass(frozen=True)
class MemberScores(ScoreSource):
    members: tuple[str, ...]

    def score_blocks(self, features: Features, width: int) -> Iterator[NamedColumns]:
        """A member that no tree reads may be missing from the scores."""
        blank = np.zeros((len(features), width), np.float32)
        for member in self.members:
            yield [member] * width, features.scores.get(member, blank)


@dataclass(frozen=True, eq=False)
class Embedded(Stored):
    similarities: Any
    """A `Similarities`. Its module is imported only by the stackers that use an encoder."""

    def check(self) -> None:
        from textstack.members.pretrained.frozen import Similarities

        require(isinstance(self.similarities, Similarities), "similarities between embeddings")

    def check_use(self, layout: Layout) -> None:
        self.similarities.check_use(layout)

    def width(self, layout: Layout) -> int:
        return len(self.similarities.names)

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

    def sources(self, job: Job) -> list[Source]:
        sources = super().sources(job)
        if not self.from_blend or len(job.features.scores) * job.task.width <= _MOST_SCORE_COLUMNS:
            sources.append(MemberScores(tuple(job.features.scores)))
        if self.similarities:
            from textstack.members.pretrained.frozen import similarities

            encoder = None if self.similarities == "default" else self.similarities
            sources.append(Embedded(similarities(job, encoder)))
        return sources

    def start(self, job: Job, rows: np.ndarray) -> Scorer | None:
        return blend_of(job, rows, job.features.take(rows)) if self.from_blend else None


def blend_of(job: Job, rows: np.ndarray, features: Features) -> Scorer:
    """The linear stacker fitted on `rows` alone. `features` holds those rows, and the scores to blend."""
    every = np.arange(len(rows))
    cv = CrossValidation((Split(train_rows=every, validation_rows=every[:0]),), job.cv.groups[rows])
    own = replace(job, features=features, labels=job.labels[rows], cv=cv, coverage=None)
    return LinearStacker().fit(own).scorer
