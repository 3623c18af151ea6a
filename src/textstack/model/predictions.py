"""Predictions as the table that users get."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError
from textstack.base.progress import Reporter
from textstack.base.workers import Workers
from textstack.model.answers import TUNED, Rule
from textstack.model.model import Model
from textstack.model.surprises import Surprises
from textstack.schema.frames import distinct_names, loose
from textstack.stacking.head import STACK
from textstack.tasks.label_columns import label_names
from textstack.tasks.labels import blanked, spread
from textstack.tasks.protocol import Task


@dataclass(frozen=True)
class Wanted:
    """What to predict with, and which columns to write."""

    member: str | None = None
    proba: bool = False
    keep: bool = False
    confidence: bool = False
    top: int = 0
    abstain: float | None = None
    rule: Rule = TUNED
    interval: float | None = None


@dataclass(frozen=True, eq=False)
class Predictor:
    """Turns batches of rows into batches of predictions."""

    model: Model
    wanted: Wanted
    where: str = ""

    def __post_init__(self) -> None:
        if self.wanted.top < 0:
            raise TextstackError(f"--top is a number of classes, not {self.wanted.top}.")
        self.model.decisions(self.wanted.member, self.wanted.rule)
        wanted = self.wanted
        by_class = {
            "--proba": wanted.proba,
            "--top": wanted.top,
            "--confidence": wanted.confidence,
            "--abstain": wanted.abstain is not None,
        }
        for option in filter(by_class.get, by_class):
            self.model.require_classes(option)
        if wanted.interval is not None:
            self.model.head(wanted.member).decision.interval(
                np.zeros((0, self.model.task.width)), wanted.interval
            )
        _ = self.least_confidences

    @cached_property
    def least_confidences(self) -> np.ndarray:
        """For the stack and each fallback, the confidence below which a row gets no label."""
        model, wanted = self.model, self.wanted
        if wanted.abstain is None:
            return np.zeros(1 + len(model.fallbacks))
        if wanted.member not in (None, STACK) or wanted.rule != TUNED:
            raise TextstackError(
                "--abstain was measured for the stack's own rule. Drop --member and the threshold."
            )
        others = [
            each.confidences.best_at(precision=wanted.abstain, strict=False) for each in model.fallbacks
        ]
        return np.concatenate([model.confidences.best_at(precision=wanted.abstain), *others])

    def free_text(self, predictions: pl.DataFrame) -> list[str]:
        """The columns that `--keep` copied, other than the id."""
        ids = self.model.schema.ids(predictions)
        tops = (f"top_{rank + 1}" for rank in range(self.wanted.top))
        made = ("confidence", *label_names(self.model.task), *tops)
        kept = predictions.columns if self.wanted.keep else []
        return [name for name in kept if name not in made and (ids is None or loose(name) != loose(ids.name))]

    def batch(
        self, frame: pl.DataFrame, reporter: Reporter | None = None, workers: Workers | None = None
    ) -> tuple[pl.DataFrame, np.ndarray, Surprises]:
        """One row for each row of `frame`, how many were given each class, and what to warn of."""
        model, wanted, task = self.model, self.wanted, self.model.task
        answers = model.answer(
            model.prepare(frame, self.where, reporter), wanted.member, wanted.rule, workers
        )
        probabilities, predicted = answers.probabilities, answers.predicted
        columns, answered = [task.decode(predicted)], np.ones(len(predicted), bool)
        if wanted.confidence or wanted.abstain is not None:
            sure = task.confidence(predicted, probabilities)
            answered = sure >= self.least_confidences[answers.heads]
            columns = [blanked(columns[0], np.flatnonzero(~answered)), pl.Series("confidence", sure)]
        if wanted.interval is not None:
            low, high = model.intervals(answers, wanted.interval, wanted.member).T
            columns += [pl.Series("low", low), pl.Series("high", high)]
        if wanted.top:
            columns += _top(task, task.per_class(probabilities), wanted.top)
        if wanted.proba:
            columns += probability_columns(task, probabilities)
        ids = model.schema.ids(frame)
        given = frame.get_columns() if wanted.keep else [] if ids is None else [ids]
        counts = task.class_counts(predicted[answered])
        return table(given, columns), counts, model.surprises(frame, answers)


def probability_columns(task: Task, probabilities: np.ndarray, prefix: str = "") -> list[pl.Series]:
    return [pl.Series(prefix + name, values) for name, values in task.output_columns(probabilities).items()]


def table(given: list[pl.Series], made: list[pl.Series]) -> pl.DataFrame:
    """The user's columns, then ours. Where a name clashes, the user's column gets "_input" after it."""
    made = [part for column in made for part in spread(column)]
    names = distinct_names([column.name for column in made])
    taken = {*names, *(column.name for column in given)}
    kept = []
    for column in given:
        name = column.name
        while name in (names if name == column.name else taken):
            name += "_input"
        kept.append(column.alias(name))
    return pl.DataFrame(kept + [column.alias(name) for column, name in zip(made, names, strict=True)])


def _top(task: Task, probabilities: np.ndarray, count: int) -> list[pl.Series]:
    order = np.argsort(-probabilities, axis=1, kind="stable")[:, :count]
    classes = pl.Series(task.classes)
    columns = []
    for rank, positions in enumerate(order.T, 1):
        columns.append(classes.gather(positions).alias(f"top_{rank}"))
        columns.append(pl.Series(f"top_{rank}_p", probabilities[np.arange(len(probabilities)), positions]))
    return columns
