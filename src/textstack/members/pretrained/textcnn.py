"""A TextCNN whose token vectors start from a pretrained encoder's table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textstack.base.stored import Stored, require, require_array, require_indices
from textstack.encoders import process
from textstack.encoders.checkpoint import TokenTable
from textstack.encoders.cnn import cnn_scores, weight_shapes
from textstack.encoders.devices import on_device
from textstack.encoders.errors import require_deep
from textstack.encoders.training_plan import TrainingPlan
from textstack.features.dense.tokenized import report_truncation, tokenized
from textstack.features.dense.vectors import positions
from textstack.features.main_text import texts_by_size
from textstack.features.store import Features, Layout
from textstack.members.pretrained import choice
from textstack.members.pretrained.folds import (
    check_folds,
    epoch_tokens,
    only_first,
    output_width,
    plan_of,
    timing_sample,
    train_in_child,
)
from textstack.members.protocol import FitResult, Job, Member, Scorer
from textstack.tasks.kinds import EVERY_KIND

_AXES = 128
"""Read of each token's vector. The time of a step grows in proportion."""
_MOST_TUNED_TOKENS = 8000
"""Each fold saves a vector for each, and a rare token gives too little to learn one from."""
_MOST_COLUMNS = 3
"""Each text column has its own filters, so each adds to the time."""


@dataclass(frozen=True, eq=False)
class CNNInputs(Stored):
    """A network, less its trained weights."""

    table: TokenTable
    columns: tuple[str, ...]
    tuned: np.ndarray
    """The tokens whose vectors are trained: the commonest of the training table."""
    filters: int

    def check(self) -> None:
        require(self.columns, "a column to read")
        require(self.filters >= 1, "at least one filter")
        require_array("tuned", self.tuned, np.signedinteger, None)
        require_indices("tuned tokens", self.tuned, len(self.table.vectors))

    def weight_shapes(self, width: int) -> dict[str, tuple[int, ...]]:
        axes = min(_AXES, self.table.vectors.shape[1])
        return weight_shapes(len(self.tuned), axes, len(self.columns), self.filters, width)

    def arguments(self, features: Features) -> tuple[Any, ...]:
        """For `encoders.pytorch.textcnn`: only the vectors that these rows need, the tuned ones first."""
        columns = [positions(features, self.table, column) for column in self.columns]
        used = np.concatenate([tokens for column in columns for tokens in column])
        order = np.concatenate([self.tuned, np.setdiff1d(used, self.tuned)])
        place = np.zeros(len(self.table.vectors), np.int32)
        place[order] = np.arange(len(order))
        placed = [[place[tokens] for tokens in column] for column in columns]
        return self.table.vectors[order, :_AXES], len(self.tuned), placed, self.filters


@dataclass(frozen=True, eq=False)
class CNNScorer(Scorer):
    shape: CNNInputs
    folds: list[dict[str, np.ndarray]]
    costly = True

    def check(self) -> None:
        check_folds(self.folds, self.shape.weight_shapes(output_width(self.folds)))

    def check_use(self, layout: Layout, width: int) -> None:
        layout.require_texts(*self.shape.columns)
        require(output_width(self.folds) == width, f"a head with {width} scores")

    def scores(self, features: Features) -> np.ndarray:
        if not len(features):
            return np.empty((0, output_width(self.folds)), np.float32)
        table, tuned, columns, _ = self.shape.arguments(features)
        return np.mean([cnn_scores(table, tuned, columns, fold) for fold in self.folds], axis=0)


@dataclass(frozen=True)
class TextCNN(Member):
    """See docs/transformers.md."""

    encoder: str | None = None
    filters: int = 64
    epochs: int = 5
    batch: int = 64
    learning_rate: float = 2e-3
    tasks = EVERY_KIND
    shrinks = slow = True

    def check(self, job: Job) -> None:
        choice.check_positive(self, "filters", "epochs", "batch", "learning_rate")
        choice.check_text(job)
        require_deep("Training a TextCNN")
        choice.check_encoder(job, self.encoder)

    def seconds(self, job: Job) -> float:
        inputs = self._inputs(job)
        return self.epochs * on_device(
            lambda device: self._epoch_seconds(job, inputs, self._plan(job, device)), job.reporter
        )

    def fit(self, job: Job) -> FitResult:
        return on_device(lambda device: self._fit(job, device), job.reporter)

    def _fit(self, job: Job, device: str) -> FitResult:
        inputs, plan = self._inputs(job), self._plan(job, device)
        tokenizer = inputs.table.vocabulary
        for column in inputs.columns:
            report_truncation(
                job.reporter, tokenizer, job.features.get(tokenized, tokenizer, (column,)), (column,)
            )
        if job.deadline.limited and self._epoch_seconds(job, inputs, plan) > job.deadline.left:
            job.reporter.note("The TextCNN has time for one holdout, and not for all the folds.")
            plan = only_first(plan)
        oof_scores, folds, epochs = train_in_child(
            job, "TextCNN", "textcnn:train", inputs.arguments(job.features), plan
        )
        return FitResult(
            oof_scores, CNNScorer(inputs, folds), details={"columns": list(inputs.columns), "epochs": epochs}
        )

    def _plan(self, job: Job, device: str) -> TrainingPlan:
        return plan_of(job, self.epochs, self.batch, self.learning_rate, np.arange(len(job.labels)), device)

    def _inputs(self, job: Job) -> CNNInputs:
        table = choice.load_table(choice.encoder_name(job, self.encoder))
        pairs = [(pair.first, pair.second) for pair in job.features.layout.pairs]
        columns = pairs[0] if pairs else tuple(job.features.learn(texts_by_size)[:_MOST_COLUMNS])
        counts = np.bincount(
            np.concatenate([row for name in columns for row in positions(job.features, table, name)])
        )
        commonest = np.argsort(-counts, kind="stable")[:_MOST_TUNED_TOKENS]
        return CNNInputs(table, columns, commonest[counts[commonest] > 1], self.filters)

    def _epoch_seconds(self, job: Job, inputs: CNNInputs, plan: TrainingPlan) -> float:
        rows, sample = timing_sample(job.features, job.task.link, job.task.width, self.batch, plan.device)
        speed = process.call("textcnn:speed", *inputs.arguments(job.features.take(rows)), sample)
        sizes = [
            [len(row) for row in positions(job.features, inputs.table, column)] for column in inputs.columns
        ]
        return speed * epoch_tokens(plan, np.sum(sizes, axis=0))
