"""A trained classifier. It needs neither scikit-learn nor LightGBM to predict."""

import os
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, unknown
from textstack.base.progress import Reporter
from textstack.base.stored import Stored, require, require_array
from textstack.base.workers import Workers
from textstack.features.store import Features, Layout
from textstack.members.protocol import Scorer
from textstack.model.format import folder as model_folder
from textstack.schema.columns import FEATURE_ROLES, Schema
from textstack.schema.frames import as_frame, as_labels, find_column
from textstack.stacking.head import STACK, Head
from textstack.tasks.protocol import Decision, Task
from textstack.tasks.sweep import Sweep
from textstack.tasks.thresholds import ThresholdDecision

_BATCH_BYTES = 4_000_000
"""Texts are scored this much at a time, so that memory does not grow with the table."""
_SMALL_BYTES = 500_000
"""Within that, a thread takes this much from text to scores without waiting for the others."""
_LEAST_BYTES = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Model(Stored):
    """`X` is a pandas, Polars or Arrow table, or a list of strings. `member` replaces the stack."""

    schema: Schema
    layout: Layout
    task: Task
    metric: str
    scorers: dict[str, Scorer]
    heads: dict[str, Head]
    """The stack's, and each member's own."""
    shares: np.ndarray
    """The share of the training rows that has each class."""
    sweep: Sweep
    confidences: Sweep
    facts: dict[str, Any]
    """What training found: scores, times, importance and library versions."""

    def check(self) -> None:
        task, layout = self.task, self.layout
        by_role = layout.texts, layout.categories, layout.numbers, layout.dates
        require(by_role == tuple(map(self.schema.named, FEATURE_ROLES)), "the schema's columns in the layout")
        require(self.metric in task.metrics, "a metric of the task")
        require(STACK in self.heads, "a head for the stack")
        require({"cv_score", "members"} <= self.facts.keys(), "the scores of training")
        require_array("shares", self.shares, np.floating, len(task.classes))
        require(len(self.sweep.names) == task.width, "a sweep for each score")
        require(len(self.confidences.names) == 1, "one sweep of confidences")
        for scorer in self.scorers.values():
            scorer.check_reads(())
        for head in self.heads.values():
            require(head.decision.task == task, "one task in all heads")
            require(set(head.members) <= self.scorers.keys(), "a scorer for each member that a head reads")
        for scorer in [
            *self.scorers.values(),
            *(step for head in self.heads.values() for step in head.steps),
        ]:
            scorer.check_use(layout, task.width)

    def __repr__(self) -> str:
        score = f"{self.metric} {self.facts['cv_score']:.4f}"
        return f"<textstack.Model of {self.task.label!r}: {len(self.classes)} classes, {score}>"

    @property
    def classes(self) -> list[str]:
        """In the order of `predict_proba`'s columns."""
        return list(self.task.classes)

    @property
    def classes_(self) -> np.ndarray:
        """The classes in the type that they had in training."""
        return self.task.values()

    @property
    def columns(self) -> dict[str, str]:
        """Each training column's role."""
        return self.schema.roles

    def predict_proba(self, X: Any, member: str | None = None) -> np.ndarray:
        """float64 `[rows, classes]`. Rows sum to 1, except for multi-label."""
        return self.task.per_class(self.probabilities(self.prepare(X), member))

    def predict(self, X: Any, member: str | None = None, **rule: float | None) -> np.ndarray:
        """Each row's label or labels, in the form that they had in training. `rule` is as for `decision`."""
        predicted = self.decision(member, **rule).apply(self.probabilities(self.prepare(X), member))
        return self.task.decode_array(predicted)

    def evaluate(self, X: Any, y: Any = None, member: str | None = None) -> dict[str, Any]:
        """Scores on labelled rows. Without `y`, the label is the column of `X` that has its training name."""
        frame = as_frame(X)
        labels = frame.get_column(find_column(self.task.label, frame.columns)) if y is None else as_labels(y)
        if len(labels) != frame.height:
            raise TextstackError(f"There are {frame.height:,} rows but {len(labels):,} labels.")
        return self.evaluate_prepared(self.prepare(frame), labels, member)

    def evaluate_prepared(
        self, prepared: pl.DataFrame, labels: pl.Series, member: str | None
    ) -> dict[str, Any]:
        probabilities = self.probabilities(prepared, member)
        return self.task.evaluation(
            self.metric,
            self.task.encode(labels),
            probabilities,
            self.decision(member).apply(probabilities),
        )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model whole or not at all. Only an earlier model is ever replaced."""
        with model_folder.writing(Path(folder), self, self.describe()):
            pass

    def describe(self) -> dict[str, Any]:
        """The content of `model.json`."""
        task = self.task
        return {
            "label": task.label,
            "kind": task.kind,
            "classes": self.classes,
            "columns": self.columns,
            "pairs": [vars(pair) for pair in self.layout.pairs],
            "metric": self.metric,
            "decision": self.heads[STACK].decision.describe(),
            **self.facts,
        }

    def head(self, member: str | None = None) -> Head:
        if (member or STACK) not in self.heads:
            raise unknown("member", str(member), self.heads, "this model")
        return self.heads[member or STACK]

    def decision(
        self,
        member: str | None = None,
        threshold: float | None = None,
        min_precision: float | None = None,
        min_recall: float | None = None,
    ) -> Decision:
        """The tuned rule, or one with this threshold, or the best one at this precision or recall."""
        tuned = self.head(member).decision
        asked = [value for value in (threshold, min_precision, min_recall) if value is not None]
        if not asked:
            return tuned
        if len(asked) > 1:
            raise TextstackError("Give only one of --threshold, --min-precision and --min-recall.")
        if not isinstance(tuned, ThresholdDecision):
            raise TextstackError(
                f"A threshold needs a binary or multi-label model, and this one has {len(self.classes)} "
                "classes. To answer only where it is sure, use --abstain."
            )
        if threshold is not None:
            if not 0 <= threshold <= 1:
                raise TextstackError(f"A threshold is a probability from 0 to 1, not {threshold}.")
            return replace(tuned, thresholds=np.full(self.task.width, threshold))
        if member not in (None, STACK):
            raise TextstackError(
                "Precision and recall were measured for the stack. With --member, use --threshold."
            )
        return replace(tuned, thresholds=self.sweep.best_at(precision=min_precision, recall=min_recall))

    def prepare(self, X: Any, where: str = "", reporter: Reporter | None = None) -> pl.DataFrame:
        """The feature columns, read as in training."""
        return self.schema.prepare(as_frame(X), where, reporter)

    def probabilities(
        self, prepared: pl.DataFrame, member: str | None = None, workers: Workers | None = None
    ) -> np.ndarray:
        """float64 `[rows, width]` probabilities for prepared rows."""
        return self.probabilities_of(prepared, [member or STACK], workers)[0]

    def probabilities_of(
        self, prepared: pl.DataFrame, members: list[str], workers: Workers | None = None
    ) -> list[np.ndarray]:
        """`probabilities` for several heads, scoring each member once."""
        heads = [self.head(member) for member in members]
        needed = dict.fromkeys(name for head in heads for name in head.members)
        workers = workers or Workers()
        found = []
        for rows in self._batches(prepared, _BATCH_BYTES):
            features = Features(rows, self.layout, workers)
            scores = self._scores(features, list(needed))
            found.append([head.probabilities(features, scores) for head in heads])
        if len(found) == 1:
            return found[0]
        empty = np.empty((0, self.task.width))
        return [np.concatenate([empty, *(batch[head] for batch in found)]) for head in range(len(heads))]

    def _scores(self, features: Features, names: list[str]) -> dict[str, np.ndarray]:
        light = [name for name in names if self.scorers[name].light]
        small = self._batches(features.frame, _SMALL_BYTES, features.workers.threads) if light else []
        scores = {}
        if len(small) > 1:

            def score(rows: pl.DataFrame) -> list[np.ndarray]:
                some = Features(rows, self.layout, features.workers)
                return [self.scorers[name].scores(some) for name in light]

            parts = features.workers.each(score, small)
            scores = dict(zip(light, map(np.concatenate, zip(*parts, strict=True)), strict=True))
        return {
            name: scores[name] if name in scores else self.scorers[name].scores(features) for name in names
        }

    def _batches(self, prepared: pl.DataFrame, size: int, threads: int = 1) -> list[pl.DataFrame]:
        """Equal slices of up to about `size` bytes: as many for each thread, if they are worth sharing."""
        if prepared.height < 2:
            return [prepared] * prepared.height
        sizes = np.full(prepared.height, 16 + self.task.width // 8)
        for name in self.layout.texts:
            sizes += prepared.get_column(name).alias("").str.len_bytes().to_numpy()
        ends = sizes.cumsum()
        threads = int(np.clip(ends[-1] // _LEAST_BYTES, 1, threads))
        slices = -(-ends[-1] // (size * threads)) * threads
        cuts = np.flatnonzero(np.diff((ends - 1) * slices // ends[-1])) + 1
        return [
            prepared.slice(start, stop - start) for start, stop in pairwise([0, *cuts.tolist(), len(sizes)])
        ]


def load(folder: str | os.PathLike[str]) -> Model:
    """Open a model folder. No code from the folder is run."""
    model = model_folder.read(Path(folder))
    if not isinstance(model, Model):
        raise TextstackError(
            f"The weights in {folder} are not a model's. Copy the folder again, or train again."
        )
    return model
