"""The LightGBM stacker: trees over the members' out-of-fold scores and wide features."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from textstack.base.errors import TextstackError
from textstack.base.stored import Stored, require
from textstack.features.store import Features, Layout
from textstack.features.tabular.wide import NamedColumns
from textstack.members.linear.blend import LinearStacker
from textstack.members.protocol import Job, Scorer, Unsuited
from textstack.members.trees.wide import ScoreSource, Source, Wide
from textstack.validation.splits import CrossValidation, Split

_MOST_SCORE_COLUMNS = 64
"""Each class has its own trees over all the columns, so the cost grows as the square of the classes."""
_BOUNDED = ("n_estimators", "learning_rate", "max_depth", "min_child_samples", "reg_alpha", "reg_lambda")
_BOUND = 1 << 31
"""LightGBM keeps whole numbers in 32 bits, and a larger rate or penalty has no use."""
_FEWEST_SAMPLED_ROWS = 10
"""LightGBM fails on an empty sample, and a split within a split has only some of the rows."""
_SMALL_SUBSAMPLE = 0.5
"""A share from here up is never refused, so that the default and the tuned ones suit a table of any size."""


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
        from textstack.members.pretrained.similarities import Similarities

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
        for name in _BOUNDED:
            if not abs(value := getattr(self, name)) < _BOUND:
                raise TextstackError(f'The setting "{name}" must be below {_BOUND:,}, not {value!r}.')
        self._check_similarities(job)
        super().check(job)
        rows = min(len(job.cv.rows), self.max_rows or len(job.cv.rows))
        if self.subsample < _SMALL_SUBSAMPLE and self.subsample * rows < _FEWEST_SAMPLED_ROWS:
            raise TextstackError(
                f'The setting "subsample" is {self.subsample!r}, which leaves fewer than '
                f"{_FEWEST_SAMPLED_ROWS} of the {rows:,} rows for a tree. Raise it."
            )
        if job.coverage is not None:
            raise Unsuited("the splits do not measure every class, and it would learn to ignore some")

    def _check_similarities(self, job: Job) -> None:
        if not self.similarities:
            return
        from textstack.encoders import hub
        from textstack.encoders.errors import require_encoder

        has_pairs = bool(job.features.layout.pairs)
        # "default" stands for a member's encoder if one runs, so the default one may never be needed.
        is_named = self.similarities != "default"
        if has_pairs or is_named:
            require_encoder()
        if is_named:
            try:
                hub.locate(self.similarities)
            except TextstackError as error:
                raise TextstackError(f'The setting "similarities" cannot be used. {error}') from error
        if not has_pairs:
            job.reporter.warn('The setting "similarities" has no effect: the table has no pair of texts.')

    @property
    def refits(self) -> bool:
        return self.from_blend

    def sources(self, job: Job) -> list[Source]:
        sources = super().sources(job)
        if not self.from_blend or len(job.features.scores) * job.task.width <= _MOST_SCORE_COLUMNS:
            sources.append(MemberScores(tuple(job.features.scores)))
        if self.similarities:
            from textstack.members.pretrained.similarities import similarities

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
