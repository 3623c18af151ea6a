"""A TextCNN whose token vectors start from a pretrained encoder's table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textstack.base.stored import Stored
from textstack.features.embeddings import say_truncated, tokenized
from textstack.features.store import Features
from textstack.features.vectors import positions
from textstack.members import encoder_choice as choice
from textstack.members.finetune_folds import epoch_tokens, lesson_of, only_first, teach, timing_sample
from textstack.members.protocol import Fitted, Job, Member, Scorer
from textstack.neural import process
from textstack.neural.checkpoint import TokenTable
from textstack.neural.lessons import Lesson

_AXES = 128
_MOST_TUNED_TOKENS = 8000
_MOST_COLUMNS = 3


@dataclass(frozen=True, eq=False)
class Shape(Stored):
    """A network, less its trained weights."""

    table: TokenTable
    columns: tuple[str, ...]
    tuned: np.ndarray
    """The tokens whose vectors are trained: the commonest of the training table."""
    filters: int

    def arguments(self, features: Features) -> tuple[Any, ...]:
        """For `neural.textcnn`: only the vectors that these rows need, the tuned ones first."""
        columns = [positions(features, self.table, column) for column in self.columns]
        used = np.concatenate([tokens for column in columns for tokens in column])
        order = np.concatenate([self.tuned, np.setdiff1d(used, self.tuned)])
        place = np.zeros(len(self.table.vectors), np.int32)
        place[order] = np.arange(len(order))
        placed = [[place[tokens] for tokens in column] for column in columns]
        return self.table.vectors[order, :_AXES], len(self.tuned), placed, self.filters


@dataclass(frozen=True, eq=False)
class CNNScorer(Scorer):
    shape: Shape
    folds: list[dict[str, np.ndarray]]

    def scores(self, features: Features) -> np.ndarray:
        if not len(features):
            return np.empty((0, len(self.folds[0]["head.bias"])), np.float32)
        return process.call(
            "textcnn:score", *self.shape.arguments(features), self.folds, features.workers.threads
        )


@dataclass(frozen=True)
class TextCNN(Member):
    """See docs/transformers.md."""

    encoder: str | None = None
    filters: int = 64
    epochs: int = 5
    batch: int = 64
    learning_rate: float = 2e-3
    shrinks = True

    def check(self, job: Job) -> None:
        choice.check_positive(self, "filters", "epochs", "batch", "learning_rate")
        choice.check_encoder(job, self.encoder)

    def seconds(self, job: Job) -> float:
        return self.epochs * self._epoch_seconds(job, self._shape(job), self._lesson(job))

    def fit(self, job: Job) -> Fitted:
        shape, lesson = self._shape(job), self._lesson(job)
        vocabulary = shape.table.vocabulary
        for column in shape.columns:
            say_truncated(
                job.reporter, vocabulary, job.features.get(tokenized, vocabulary, (column,)), (column,)
            )
        if job.deadline.limited and self._epoch_seconds(job, shape, lesson) > job.deadline.left:
            job.reporter.note("The TextCNN has time for one holdout, and not for all the folds.")
            lesson = only_first(lesson)
        held, folds, epochs = teach(job, "TextCNN", "textcnn:train", shape.arguments(job.features), lesson)
        return Fitted(
            held, CNNScorer(shape, folds), details={"columns": list(shape.columns), "epochs": epochs}
        )

    def _lesson(self, job: Job) -> Lesson:
        return lesson_of(job, self.epochs, self.batch, self.learning_rate)

    def _shape(self, job: Job) -> Shape:
        table = choice.load_table(choice.encoder_name(job, self.encoder))
        pairs = [(pair.first, pair.second) for pair in job.features.layout.pairs]
        columns = pairs[0] if pairs else tuple(choice.text_columns(job.features)[:_MOST_COLUMNS])
        counts = np.bincount(
            np.concatenate([row for name in columns for row in positions(job.features, table, name)])
        )
        commonest = np.argsort(-counts, kind="stable")[:_MOST_TUNED_TOKENS]
        return Shape(table, columns, commonest[counts[commonest] > 1], self.filters)

    def _epoch_seconds(self, job: Job, shape: Shape, lesson: Lesson) -> float:
        rows, sample = timing_sample(lesson)
        speed = process.call("textcnn:speed", *shape.arguments(job.features.take(rows)), sample)
        sizes = [
            [len(row) for row in positions(job.features, shape.table, column)] for column in shape.columns
        ]
        return speed * epoch_tokens(lesson.folds, np.sum(sizes, axis=0))
