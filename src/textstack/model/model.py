"""A trained classifier. It needs neither scikit-learn nor LightGBM to predict."""

import os
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, unknown
from textstack.base.progress import PythonWarnings, Reporter
from textstack.base.stored import Stored, require, require_array
from textstack.base.workers import Workers
from textstack.features.sparse.pairs import keeps_order
from textstack.features.store import Features, Layout
from textstack.members.protocol import Scorer
from textstack.model.answers import TUNED, Answers, Rule
from textstack.model.evaluation import evaluation
from textstack.model.fallbacks import Fallback, choose_heads
from textstack.model.format import folder as model_folder
from textstack.model.profile import Profile
from textstack.model.seen import SeenTexts
from textstack.model.surprises import Surprises
from textstack.schema.columns import FEATURE_ROLES, Schema
from textstack.schema.frames import as_frame, as_labels
from textstack.stacking.head import STACK, Cascade, Head
from textstack.tasks.label_columns import columns_named_by, label_for, label_names, with_empty
from textstack.tasks.protocol import Decision, Task
from textstack.tasks.sweep import Sweep, check_sweeps

_BATCH_BYTES = 4_000_000
"""Texts are scored this much at a time, so that memory does not grow with the table."""
_SMALL_BYTES = 500_000
"""Within that, a thread takes this much from text to scores without waiting for the others."""
_LEAST_BYTES = 10_000
"""Less than this is scored sooner than it can be handed to another thread."""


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
    fallbacks: tuple[Fallback, ...]
    """Each reads fewer columns than the one before."""
    profile: Profile
    seen: SeenTexts | None
    """None in an exported model."""

    def check(self) -> None:
        task, layout = self.task, self.layout
        by_role = layout.texts, layout.categories, layout.numbers, layout.dates
        require(by_role == tuple(map(self.schema.named, FEATURE_ROLES)), "the schema's columns in the layout")
        require(self.metric in task.metrics, "a metric of the task")
        require(STACK in self.heads, "a head for the stack")
        require({"cv_score", "members"} <= self.facts.keys(), "the scores of training")
        require_array("shares", self.shares, np.floating, len(task.classes))
        check_sweeps(task, self.sweep, self.confidences)
        for scorer in self.scorers.values():
            scorer.check_reads(())
        self.profile.check_use(layout)
        layout.require_texts(*(self.seen.columns if self.seen else ()))
        read = set(layout.columns)
        for fallback in self.fallbacks:
            require(set() < set(fallback.columns) < read, "fewer columns in each fallback")
            read = set(fallback.columns)
        heads = [*self.heads.values(), *(fallback.head for fallback in self.fallbacks)]
        heads += [head.quick for head in heads if isinstance(head, Cascade)]
        for head in heads:
            require(head.decision.task == task, "one task in all heads")
            require(set(head.members) <= self.scorers.keys(), "a scorer for each member that a head reads")
        for scorer in [
            *self.scorers.values(),
            *(step for head in heads for step in head.steps),
        ]:
            scorer.check_use(layout, task.width)

    def __repr__(self) -> str:
        score = (
            "no score" if self.facts["cv_score"] is None else f"{self.metric} {self.facts['cv_score']:.4f}"
        )
        size = f"{len(self.classes)} classes" if self.classes else "a number"
        return f"<textstack.Model of {self.task.label!r}: {size}, {score}>"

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
        self.require_classes("predict_proba")
        return self.task.per_class(self.answer_table(X, member).probabilities)

    def predict(self, X: Any, member: str | None = None, **rule: Any) -> np.ndarray:
        """Each row's label or labels, in the form that they had in training. `rule` is as for `Rule`."""
        return self.task.decode_array(self.answer_table(X, member, Rule(**rule)).predicted)

    def predict_interval(self, X: Any, coverage: float = 0.9, member: str | None = None) -> np.ndarray:
        """For a regression, float64 `[rows, 2]`: bounds within which this share of the true numbers lie."""
        return self.intervals(self.answer_table(X, member), coverage, member)

    def intervals(self, answers: Answers, coverage: float, member: str | None = None) -> np.ndarray:
        bounds = self.head(member).decision.interval(answers.probabilities, coverage)
        for number in np.unique(answers.heads[answers.heads > 0]).tolist():
            rows = answers.heads == number
            bounds[rows] = self.numbered_head(number).decision.interval(answers.probabilities[rows], coverage)
        return bounds

    def evaluate(
        self, X: Any, y: Any = None, member: str | None = None, empty: str | None = None
    ) -> dict[str, Any]:
        """Scores on labelled rows. `y` is the labels or their columns in `X`, by default as in training.

        An empty multi-label cell means what it did in training, unless `empty` is given.
        """
        frame = as_frame(X)
        names = columns_named_by(y, frame)
        labels = label_for(self.task, frame, names) if names or y is None else as_labels(y)
        if len(labels) != frame.height:
            raise TextstackError(f"There are {frame.height:,} rows but {len(labels):,} labels.")
        return self.evaluate_table(frame, labels, member, Reporter(), empty=empty)

    def evaluate_table(
        self,
        frame: pl.DataFrame,
        labels: pl.Series,
        member: str | None,
        reporter: Reporter,
        where: str = "",
        empty: str | None = None,
    ) -> dict[str, Any]:
        encoded = with_empty(self.task, empty).encode(labels)
        answers = self.answer_table(frame, member, reporter=reporter, where=where)
        features = Features(self.completed(answers.prepared), self.layout)
        seen = None if self.seen is None else self.seen.among(features)
        return evaluation(self.task, self.metric, encoded, answers, seen, reporter)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model whole or not at all. Only an earlier model is ever replaced."""
        with model_folder.writing(Path(folder), self, self.describe()):
            pass

    def describe(self) -> dict[str, Any]:
        """The content of `model.json`."""
        task = self.task
        return {
            "label": task.label,
            "label_columns": list(label_names(task)),
            "kind": task.kind,
            "classes": self.classes,
            "columns": self.columns,
            "pairs": [vars(pair) | {"keeps_order": keeps_order(pair)} for pair in self.layout.pairs],
            "metric": self.metric,
            "decision": self.heads[STACK].decision.describe(),
            "cascade": self.describe_cascade(),
            "fallbacks": [fallback.describe() for fallback in self.fallbacks],
            **self.facts,
        }

    def describe_cascade(self) -> dict[str, Any] | None:
        head = self.head()
        return {"share": head.share, "first": list(head.first_members)} if isinstance(head, Cascade) else None

    def require_classes(self, what: str) -> None:
        if not self.task.classes:
            raise TextstackError(
                f"{what} needs a model of classes, and this one predicts a number. For the range in which "
                "that lies, use --interval 0.9, or predict_interval in Python."
            )

    def head(self, member: str | None = None) -> Head:
        if (member or STACK) not in self.heads:
            raise unknown("member", str(member), self.heads, "this model")
        return self.heads[member or STACK]

    def decisions(self, member: str | None = None, rule: Rule = TUNED) -> list[Decision]:
        """The rule for the stack or the member, then for each of its fallbacks."""
        if member not in (None, STACK):
            return [rule.apply_to(self.head(member).decision, None)]
        own = rule.apply_to(self.head().decision, self.sweep)
        return [
            own,
            *(rule.apply_to(each.head.decision, each.sweep, strict=False) for each in self.fallbacks),
        ]

    def prepare(self, X: Any, where: str = "", reporter: Reporter | None = None) -> pl.DataFrame:
        """The feature columns, read as in training. A side column that `X` lacks is left out."""
        return self.schema.prepare(as_frame(X), where, reporter, optional=self.side_columns)

    @cached_property
    def side_columns(self) -> tuple[str, ...]:
        """Those that a fallback can do without."""
        needed = self.fallbacks[-1].columns if self.fallbacks else self.layout.columns
        return tuple(name for name in self.layout.columns if name not in needed)

    def completed(self, prepared: pl.DataFrame) -> pl.DataFrame:
        """With an empty column for each one that was left out."""
        if prepared.width == len(self.layout.columns):
            return prepared
        return self.schema.with_empty_columns(prepared)

    def choose_heads(self, prepared: pl.DataFrame, member: str | None = None) -> np.ndarray:
        """For each row, 0 for the stack or the member, or the number from 1 of the fallback that it needs."""
        if member in (None, STACK):
            return choose_heads(
                prepared, self.layout, self.profile, [each.columns for each in self.fallbacks]
            )
        if absent := [name for name in self.layout.columns if name not in prepared]:
            raise TextstackError(
                f'The table has no column "{absent[0]}". Drop --member: the stack can do without.'
            )
        return np.zeros(prepared.height, np.int64)

    def numbered_head(self, number: int, member: str | None = None) -> Head:
        """The head that a number from `choose_heads` stands for."""
        return self.fallbacks[number - 1].head if number else self.head(member)

    def answer(
        self,
        prepared: pl.DataFrame,
        member: str | None = None,
        rule: Rule = TUNED,
        workers: Workers | None = None,
    ) -> Answers:
        """Each prepared row's probabilities and labels, from the head that suits it."""
        decisions, heads = self.decisions(member, rule), self.choose_heads(prepared, member)
        complete = self.completed(prepared)
        if not heads.any():
            (probabilities,) = self.probabilities_of(complete, [self.head(member)], workers)
            return Answers(prepared, probabilities, decisions[0].apply(probabilities), heads)
        probabilities = np.zeros((prepared.height, self.task.width))
        predicted = decisions[0].apply(probabilities)
        for number in np.unique(heads).tolist():
            rows = np.flatnonzero(heads == number)
            (probabilities[rows],) = self.probabilities_of(
                complete[rows], [self.numbered_head(number)], workers
            )
            predicted[rows] = decisions[number].apply(probabilities[rows])
        return Answers(prepared, probabilities, predicted, heads)

    def answer_table(
        self,
        X: Any,
        member: str | None = None,
        rule: Rule = TUNED,
        reporter: Reporter | None = None,
        where: str = "",
        workers: Workers | None = None,
    ) -> Answers:
        """`answer` for a whole table as the user gave it. Without a reporter, warnings are Python's."""
        frame, reporter = as_frame(X), reporter or PythonWarnings()
        answers = self.answer(self.prepare(frame, where, reporter), member, rule, workers)
        self.warn_of(self.surprises(frame, answers), reporter)
        return answers

    def surprises(self, frame: pl.DataFrame, answers: Answers) -> Surprises:
        return Surprises.of(frame, answers.prepared, self.layout, self.profile, answers.heads)

    def warn_of(self, surprises: Surprises, reporter: Reporter) -> None:
        for warning in surprises.warnings(
            self.layout, self.profile, self.fallbacks, self.metric, self.facts["cv_score"]
        ):
            reporter.warn(warning)

    def probabilities_of(
        self, prepared: pl.DataFrame, heads: list[Head], workers: Workers | None = None
    ) -> list[np.ndarray]:
        """float64 `[rows, width]` from each head, for rows with every column. Each member is scored once."""
        needed = dict.fromkeys(name for head in heads for name in head.first_members)
        workers = workers or Workers()
        found = []
        for rows in self._batches(prepared, _BATCH_BYTES):
            features = Features(rows, self.layout, workers)
            scores = self._scores(features, list(needed))
            found.append([head.probabilities(features, scores, self.scorers) for head in heads])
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
