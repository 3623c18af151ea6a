"""The whole test file against the training table: can a model tell their rows apart?"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.audit.drift import Shift, categories, sampled, shifts
from textstack.base.errors import TextstackError
from textstack.base.workers import Workers
from textstack.features.store import Features
from textstack.members.catalog import build_members
from textstack.members.protocol import Job
from textstack.schema.frames import find_column
from textstack.tasks.binary import Binary
from textstack.tasks.metrics import auc
from textstack.tasks.protocol import Task
from textstack.training.dataset import Dataset
from textstack.validation.folds import k_fold, repeat_groups
from textstack.validation.repeats import text_fingerprints

_SAMPLE_ROWS = 20_000
_FEWEST_ROWS = 30
_NOTABLE = 0.05
_SIDES = Binary("side", ("train", "test"))


@dataclass(frozen=True)
class Drift:
    auc: float | None
    """Of a model that tells test texts from training texts: 0.5 if it cannot. None for too few rows."""
    shifts: list[Shift]
    """The differences that are too large for chance."""
    unseen_labels: dict[str, int]


def compare(dataset: Dataset, test: pl.DataFrame, prepared: pl.DataFrame, workers: Workers) -> Drift:
    found, unseen = shifts(dataset, prepared, _SAMPLE_ROWS), {}
    task, labels = dataset.task, _label_column(dataset.task, test)
    if labels is not None:
        encoded = task.encode(labels)
        unseen = encoded.unseen
        names = pl.Series(task.classes)
        ours, theirs = (
            names.gather(np.nonzero(side)[1] if side.ndim == 2 else side[side >= 0]).to_frame()
            for side in (dataset.labels, encoded.labels)
        )
        if ours.height > 1 and theirs.height:
            sides = (sampled(side, _SAMPLE_ROWS).to_series() for side in (ours, theirs))
            found.append(categories(task.label, "labels", *sides))
    notable = sorted((shift for shift in found if shift.exceeds(_NOTABLE)), key=lambda shift: -shift.gap)
    return Drift(_separation(dataset, prepared, workers), notable, unseen)


def _label_column(task: Task, test: pl.DataFrame) -> pl.Series | None:
    try:
        return test.get_column(find_column(task.label, test.columns))
    except TextstackError:
        return None


def _separation(dataset: Dataset, test: pl.DataFrame, workers: Workers) -> float | None:
    rows = min(_SAMPLE_ROWS, dataset.prepared.height, test.height)
    if rows < _FEWEST_ROWS or not dataset.layout.texts:
        return None
    frame = sampled(dataset.prepared, rows).vstack(sampled(test, rows))
    features = Features(frame, dataset.layout, workers, training=True)
    sides = np.repeat(np.array([0, 1], np.int32), rows)
    validation = k_fold(sides, repeat_groups(text_fingerprints(features)), 5, 0)
    member = build_members(({"name": "words-idf", "gap": 0, "c": 0.2},))["words-idf"]
    margins = member.fit(Job(features, _SIDES, sides, validation, "auc", workers=workers)).oof_scores
    return auc(sides == 1, margins[:, 0])
