"""One scikit-learn model over every split, for any kind of target, whatever classes a split lacks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from textstack.base.blas import one_blas_thread
from textstack.base.errors import TextstackError
from textstack.base.stored import require, require_array, require_indices
from textstack.features.sparse.matrix import Vocabulary, tfidf
from textstack.features.store import Features, Layout
from textstack.members.protocol import FitResult, Job, MeanScorer, Scorer, fit_splits
from textstack.members.time_shares import seconds_a_split, within
from textstack.members.zoo.export import UnsavedEstimator
from textstack.members.zoo.fitting import TrainingData, weight_parameter
from textstack.members.zoo.models import LEAST_PROBABILITY, ZooModel
from textstack.tasks.protocol import Task
from textstack.validation.splits import Split

_NEVER = math.log(LEAST_PROBABILITY)
"""The score of a class or label that no train row has."""
_STOPPING_SHARE = 0.1
"""Of a split's train rows, for a network to stop on: scikit-learn's own default."""


@dataclass(frozen=True, eq=False)
class EstimatorSetup:
    """An unfitted estimator, and how to use it."""

    estimator: Any
    fit: Callable[[Any, TrainingData], ZooModel]
    joint: bool
    """It learns all the labels of a multi-label target at once."""
    vocabularies: tuple[Vocabulary, ...]


def joined_tfidf(features: Features, vocabularies: tuple[Vocabulary, ...]) -> sparse.csr_matrix:
    return sparse.hstack([features.get(tfidf, words).to_scipy() for words in vocabularies], format="csr")


@dataclass(frozen=True, eq=False)
class ZooScorer(Scorer):
    """One split's models, each with the classes or labels that it scores."""

    vocabularies: tuple[Vocabulary, ...]
    task: Task
    constants: np.ndarray
    """`[classes]`: the score of a class or label that did not vary in the train rows."""
    models: list[tuple[np.ndarray, ZooModel]]

    def check(self) -> None:
        require(self.vocabularies, "a vocabulary")
        columns = sum(vocabulary.width for vocabulary in self.vocabularies)
        require(columns, "a column to read")
        require_array("constants", self.constants, np.float64, len(self.task.classes))
        for classes, model in self.models:
            require_array("a model's classes", classes, np.integer, None)
            require_indices("a model's classes", classes, len(self.constants))
            require((classes[:-1] < classes[1:]).all(), "a model's classes in order")
            require(len(classes) >= (2 if self.task.one_class_a_row else 1), "a model with classes to score")
            # The model of one label scores its no and its yes.
            model.check_use(columns, max(len(classes), 2))

    def check_use(self, layout: Layout, width: int) -> None:
        require(self.task.width == width, "the model's task in a member of the zoo")
        for vocabulary in self.vocabularies:
            vocabulary.check_use(layout)

    def scores(self, features: Features) -> np.ndarray:
        return self.apply(features.get(joined_tfidf, self.vocabularies))

    def apply(self, matrix: sparse.csr_matrix) -> np.ndarray:
        scores = np.tile(self.constants, (matrix.shape[0], 1))
        if matrix.shape[0]:
            for classes, model in self.models:
                found = model.scores(matrix)
                scores[:, classes] = np.diff(found) if len(classes) == 1 else found
        return self.task.from_class_scores(scores).astype(np.float32)


def fit_estimator(job: Job, setup: EstimatorSetup) -> FitResult:
    if job.weights is not None and not weight_parameter(setup.estimator):
        job.reporter.warn(
            f"{type(setup.estimator).__name__} takes no sample_weight, so it learns as if all rows weighed "
            "the same. Its calibration and its score still use the weights."
        )
    job.features.get(joined_tfidf, setup.vocabularies)
    # The splits are what runs in parallel, and BLAS sums in an order that depends on its threads.
    with one_blas_thread():
        oof_scores, parts = fit_splits(job, _fit_split, (job, setup, seconds_a_split(job)))
    for model in (model for part in parts for _, model in part.models):
        if isinstance(model, UnsavedEstimator):
            job.reporter.warn(
                f"{type(setup.estimator).__name__} can predict but cannot be saved safely: "
                f"{model.unsafe.reason}. To save the model, train it without this member."
            )
    return FitResult(oof_scores, MeanScorer(parts))


def _fit_split(shared: tuple[Job, EstimatorSetup, float], split: Split) -> tuple[np.ndarray, ZooScorer]:
    from sklearn.base import clone

    job, setup, seconds = shared
    matrix = job.features.get(joined_tfidf, setup.vocabularies)
    rows = matrix[split.train_rows]
    inner = job.cv.inner(split.train_rows, _STOPPING_SHARE, job.seed)
    stopping = Split(
        np.searchsorted(split.train_rows, inner.train_rows),
        np.searchsorted(split.train_rows, inner.validation_rows),
    )
    constants, problems = _problems(job, job.labels[split.train_rows], setup.joint)
    models = []
    for classes, labels in problems:
        job.deadline.check()
        deadline = within(job.deadline, seconds / len(problems))
        try:
            data = TrainingData(rows, labels, stopping, deadline, job.weights_of(split.train_rows))
            model = setup.fit(clone(setup.estimator), data)
        except (ValueError, TypeError, AttributeError) as error:
            raise TextstackError(
                f"{type(setup.estimator).__name__} could not be fitted on a TF-IDF matrix of "
                f"{rows.shape[0]:,} rows and {rows.shape[1]:,} columns. Change its settings or leave it out. "
                f"It said: {error}"
            ) from error
        models.append((classes, model))
    scorer = ZooScorer(setup.vocabularies, job.task, constants, models)
    return scorer.apply(matrix[split.validation_rows]), scorer


def _problems(
    job: Job, labels: np.ndarray, joint: bool
) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """`ZooScorer.constants`, and for each model to fit, what it scores and its `TrainingData.labels`."""
    if job.task.one_class_a_row:
        present, renumbered = np.unique(labels, return_inverse=True)
        constants = np.full(len(job.task.classes), _NEVER)
        constants[present] = 0
        if len(present) < 2:
            return constants, []
        return constants, [(present, renumbered)]
    constants = np.where(labels.all(axis=0), -_NEVER, _NEVER)
    varying = np.flatnonzero(labels.any(axis=0) & ~labels.all(axis=0))
    if joint and len(varying) > 1:
        return constants, [(varying, labels[:, varying])]
    return constants, [(np.array([label]), labels[:, label]) for label in varying]
