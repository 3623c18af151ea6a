"""Ways to fit one scikit-learn model, each stopping at the deadline as well as that model allows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from textstack.base.progress import Deadline
from textstack.members.zoo.export import export, takes_sparse
from textstack.members.zoo.models import Guesses, ZooModel, fit_gaussian, from_network
from textstack.tasks.links import SIGMOID, SOFTMAX
from textstack.validation.splits import Split

_TREES_A_STEP = 4
_LEAST_STOPPING_ROWS = 40
"""The loss on fewer rows is noise, and would often stop a network before it has learnt."""
_LEAST_PATIENCE = 50
"""In updates. On a small table an epoch is one update, and a network has not yet started to learn."""


@dataclass(frozen=True, eq=False)
class TrainingData:
    """A split's fitted rows."""

    matrix: sparse.csr_matrix
    labels: np.ndarray
    """`[rows]` of 0 to classes - 1 with every class present, or `[rows, labels]` of 0 and 1."""
    stopping: Split
    """Positions in `matrix`, for a model that stops early."""
    deadline: Deadline


def at_once(estimator: Any, problem: TrainingData) -> ZooModel:
    matrix = problem.matrix if takes_sparse(estimator) else problem.matrix.toarray()
    return export(estimator.fit(matrix, problem.labels))


def by_trees(forest: Any, problem: TrainingData) -> ZooModel:
    """A forest that is grown in steps is the same as one grown at once."""
    if not problem.deadline.limited or forest.class_weight is not None:
        return at_once(forest, problem)
    wanted = forest.n_estimators
    for trees in [*range(_TREES_A_STEP, wanted, _TREES_A_STEP), wanted]:
        forest.set_params(n_estimators=trees, warm_start=True).fit(problem.matrix, problem.labels)
        if problem.deadline.left <= 0:
            break
    return export(forest)


def by_rounds(booster: Any, problem: TrainingData) -> ZooModel:
    return export(booster.fit(problem.matrix, problem.labels, monitor=lambda *_: problem.deadline.left <= 0))


def by_epochs(network: Any, problem: TrainingData) -> ZooModel:
    """scikit-learn's own early stopping fails on a class of one row, and splits repeated texts."""
    if network.solver == "lbfgs":
        return at_once(network, problem)
    stops = network.early_stopping and len(problem.stopping.validation_rows) >= _LEAST_STOPPING_ROWS
    fitted = problem.stopping.train_rows if stops else slice(None)
    matrix, labels = problem.matrix[fitted], problem.labels[fitted]
    watched = (
        problem.matrix[problem.stopping.validation_rows],
        problem.labels[problem.stopping.validation_rows],
    )
    classes = np.arange(labels.shape[1] if labels.ndim == 2 else problem.labels.max() + 1)
    batch = min(200 if network.batch_size == "auto" else network.batch_size, len(labels))
    patience = max(network.n_iter_no_change, math.ceil(_LEAST_PATIENCE * batch / len(labels)))
    # Given a plain seed, `partial_fit` would shuffle every epoch alike.
    shuffler = np.random.RandomState(network.random_state)
    network.set_params(early_stopping=False, batch_size=batch, random_state=shuffler)
    best, least_loss, stale = None, math.inf, 0
    for _ in range(network.max_iter):
        current = from_network(network.partial_fit(matrix, labels, classes=classes))
        loss = _log_loss(current, *watched) if stops else network.loss_
        stale = 0 if loss < least_loss - network.tol else stale + 1
        if best is None or loss < least_loss or not stops:
            best, least_loss = current, min(loss, least_loss)
        if stale > patience or problem.deadline.left <= 0:
            break
    assert best is not None
    return best


def _log_loss(model: ZooModel, matrix: sparse.csr_matrix, labels: np.ndarray) -> float:
    scores = model.scores(matrix)
    link, truth = (
        (SIGMOID, labels) if labels.ndim == 2 else (SOFTMAX, labels[:, None] == range(scores.shape[1]))
    )
    return link.loss(scores, truth)[0] / len(labels)


def gaussian(estimator: Any, problem: TrainingData) -> ZooModel:
    return fit_gaussian(problem.matrix, problem.labels, estimator.var_smoothing)


def guess(estimator: Any, problem: TrainingData) -> ZooModel:
    return Guesses(estimator.random_state, int(problem.labels.max()) + 1)
