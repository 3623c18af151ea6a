"""The whole test file against the training table: can a model tell their rows apart?"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.audit.drift import Shift, categories, numbers, sampled, shifts
from textstack.base.errors import TextstackError
from textstack.base.workers import Workers
from textstack.features.store import Features
from textstack.members.catalog import build_members
from textstack.members.protocol import Job
from textstack.tasks.binary import Binary
from textstack.tasks.label_columns import label_for
from textstack.tasks.metrics import auc
from textstack.tasks.protocol import Task
from textstack.training.dataset import Dataset
from textstack.validation.folds import k_fold
from textstack.validation.repeats import repeat_groups, text_fingerprints

_SAMPLE_ROWS = 20_000
"""Of each table. More would show smaller shifts, and take longer."""
_FEWEST_ROWS = 30
"""With fewer in either table, the AUC would be mostly noise."""
_NOTABLE = 0.05
"""The distance, beyond the noise, that is listed. Large samples would otherwise show every trifle."""
_SIDES = Binary("side", ("train", "test"))
_FOLDS = 5
_MEMBER = {"name": "words-idf", "gap": 0, "c": 0.2}
"""Tells the sides apart. It has no skip-grams and one penalty, which trades some AUC for time."""


@dataclass(frozen=True)
class Drift:
    auc: float | None
    """Of a model that tells test texts from training texts: 0.5 if it cannot. None for too few rows."""
    shifts: list[Shift]
    """The differences that are too large for sampling noise."""
    unseen_labels: dict[str, int]


def compare(dataset: Dataset, test: pl.DataFrame, prepared: pl.DataFrame, workers: Workers) -> Drift:
    found, unseen = shifts(dataset, prepared, _SAMPLE_ROWS), {}
    task, labels = dataset.task, _label_column(dataset.task, test)
    if labels is not None:
        encoded = task.encode(labels)
        unseen = encoded.unseen
        found += _label_shifts(task, dataset.labels, encoded.labels)
    notable = [shift for shift in found if shift.exceeds(_NOTABLE)]
    notable.sort(key=lambda shift: -shift.distance)
    return Drift(_separation(dataset, prepared, workers), notable, unseen)


def _label_column(task: Task, test: pl.DataFrame) -> pl.Series | None:
    try:
        return label_for(task, test)
    except TextstackError:
        return None


def _label_shifts(task: Task, train: np.ndarray, test: np.ndarray) -> list[Shift]:
    if not task.classes:
        known = pl.Series(test).drop_nans()
        return [numbers(task.label, "labels", pl.Series(train), known, "")] if len(known) else []
    in_train, in_test = _sampled_classes(task, train), _sampled_classes(task, test)
    return [categories(task.label, "labels", in_train, in_test)] if len(in_train) > 1 and len(in_test) else []


def _sampled_classes(task: Task, labels: np.ndarray) -> pl.Series:
    """A sample of class names, from a list that has each class of each row."""
    rows = [np.flatnonzero(task.has_class(labels, position)) for position in range(len(task.classes))]
    positions = np.repeat(np.arange(len(rows)), [len(each) for each in rows])
    in_row_order = positions[np.argsort(np.concatenate(rows), kind="stable")]
    return sampled(pl.Series(task.classes).gather(in_row_order).to_frame(), _SAMPLE_ROWS).to_series()


def _separation(dataset: Dataset, test: pl.DataFrame, workers: Workers) -> float | None:
    rows = min(_SAMPLE_ROWS, dataset.prepared.height, test.height)
    if rows < _FEWEST_ROWS or not dataset.layout.texts:
        return None
    frame = sampled(dataset.prepared, rows).vstack(sampled(test, rows))
    features = Features(frame, dataset.layout, workers, training=True)
    sides = np.repeat(np.array([0, 1], np.int32), rows)
    cv = k_fold(sides, repeat_groups(text_fingerprints(features)), _FOLDS, seed=0)
    [member] = build_members((_MEMBER,)).values()
    oof_scores = member.fit(Job(features, _SIDES, sides, cv, "auc", workers=workers)).oof_scores
    return auc(sides == 1, oof_scores[:, 0])
