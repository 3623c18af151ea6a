"""Small made-up jobs for testing members without the rest of training."""

import json

import numpy as np
import polars as pl

from textstack.base.workers import Workers
from textstack.features.store import Features, Layout, Pair
from textstack.members.protocol import Job
from textstack.model.format.tree import pack, unpack
from textstack.tasks.binary import Binary
from textstack.tasks.multiclass import Multiclass
from textstack.tasks.multilabel import Multilabel
from textstack.tasks.ordinal import Ordinal
from textstack.tasks.regression import Regression
from textstack.validation.splits import CrossValidation, Split

KINDS = {task.kind: task for task in (Binary, Multiclass, Multilabel)}
EVERY_KIND = (*KINDS, Ordinal.kind, Regression.kind)
LAYOUT = Layout(("text", "reply"), ("shop",), ("price",), (), (Pair("text", "reply", False),))


def toy_job(kind="binary", rows=150, folds=3, threads=1, shuffled=False, seed=0):
    """Each class has its own words. The last class or label has one row, so one split never sees it.

    A grade is its class, and a number is its class with some noise.
    """
    random = np.random.default_rng(seed)
    classes = 2 if kind == "binary" else 4
    if kind == "multilabel":
        labels = (random.random((rows, classes)) < 0.4).astype(np.uint8)
        labels[:, -1] = np.arange(rows) == 0
        topics = [np.flatnonzero(row) for row in labels]
    else:
        labels = random.integers(min(classes, 3), size=rows).astype(np.int32)
        labels[0] = classes - 1
        topics = labels[:, None]

    def text(own):
        cues = [f"cue{topic}x{word}" for topic in own for word in random.integers(3, size=2)]
        return " ".join([*cues, *(f"word{word}" for word in random.integers(60, size=4))])

    frame = pl.DataFrame(
        {
            "text": [text(own) for own in topics],
            "reply": [text([]) for _ in topics],
            "shop": [f"shop{shop}" for shop in random.integers(rows // 4, size=rows)],
            "price": random.random(rows),
        }
    )
    every = np.arange(rows)
    splits = tuple(Split(every[every % folds != fold], every[every % folds == fold]) for fold in range(folds))
    workers = Workers(threads)
    if kind == "regression":
        labels = 100 + 10 * labels + random.normal(0, 2, rows)
        task = Regression.of("label", labels, ".", None)
    else:
        task = (KINDS | {"ordinal": Ordinal})[kind]("label", tuple("abcd"[:classes]))
    return Job(
        Features(frame, LAYOUT, workers, training=True),
        task,
        random.permutation(labels) if shuffled else labels,
        CrossValidation(splits, every),
        task.choose_metric(None if task.ordered else "macro-f1", labels),
        workers=workers,
    )


def with_member_scores(job):
    """The job of a combiner over two noisy members."""
    random = np.random.default_rng(1)
    truth = job.task.truth(job.labels)
    return job.reading({name: (2 * truth + random.normal(-1, 1, truth.shape)).astype("f4") for name in "xy"})


def fresh(features, rows=None):
    """The same rows as at prediction, with nothing cached."""
    rows = np.arange(len(features)) if rows is None else np.asarray(rows, int)
    made = Features(features.frame[rows], features.layout)
    made.scores = {name: scores[rows] for name, scores in features.scores.items()}
    return made


def reloaded(scorer):
    tree, arrays = pack(scorer)
    assert not any(array.dtype.hasobject for array in arrays.values())
    return unpack(json.loads(json.dumps(tree)), {name: array.copy() for name, array in arrays.items()})


def mean_auc(job, scores):
    """Over the classes that have more than one row. For a number, of its being above the mean."""
    from sklearn.metrics import roc_auc_score

    if job.task.kind == "multiclass":
        scores = scores - scores.mean(axis=1, keepdims=True)
    truth = job.task.truth(job.labels) > 0
    return np.mean([roc_auc_score(t, s) for t, s in zip(truth.T, scores.T, strict=True) if t.sum() > 1])
