"""Ways to fit one scikit-learn model, each stopping at the deadline as well as that model allows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from textstack.base.progress import Deadline
from textstack.members.validation import Split
from textstack.members.zoo_export import export, takes_sparse
from textstack.members.zoo_models import Guesses, Predictor, fit_gaussian, from_network

_TREES_A_STEP = 4
_LEAST_STOPPING_ROWS = 40
"""The loss on fewer rows is noise, and would often stop a network before it has learnt."""
_LEAST_PATIENCE = 50
"""In updates. On a small table an epoch is one update, and a network has not yet started to learn."""


@dataclass(frozen=True, eq=False)
class Problem:
    """A split's fitted rows."""

    matrix: sparse.csr_matrix
    labels: np.ndarray
    """`[rows]` of 0 to classes - 1 with every class present, or `[rows, labels]` of 0 and 1."""
    stopping: Split
    """Positions in `matrix`, for a model that stops early."""
    deadline: Deadline


def at_once(estimator: Any, problem: Problem) -> Predictor:
    matrix = problem.matrix if takes_sparse(estimator) else problem.matrix.toarray()
    return export(estimator.fit(matrix, problem.labels))


def by_trees(forest: Any, problem: Problem) -> Predictor:
    """A forest that is grown in steps is the same as one grown at once."""
    if not problem.deadline.limited or forest.class_weight is not None:
        return at_once(forest, problem)
    wanted = forest.n_estimators
    for trees in [*range(_TREES_A_STEP, wanted, _TREES_A_STEP), wanted]:
        forest.set_params(n_estimators=trees, warm_start=True).fit(problem.matrix, problem.labels)
        if problem.deadline.left <= 0:
            break
    return export(forest)


def by_rounds(booster: Any, problem: Problem) -> Predictor:
    return export(booster.fit(problem.matrix, problem.labels, monitor=lambda *_: problem.deadline.left <= 0))


def by_epochs(network: Any, problem: Problem) -> Predictor:
    """scikit-learn's own early stopping fails on a class of one row, and splits repeated texts."""
    if network.solver == "lbfgs":
        return at_once(network, problem)
    stops = network.early_stopping and len(problem.stopping.held) >= _LEAST_STOPPING_ROWS
    fitted = problem.stopping.fitted if stops else slice(None)
    matrix, labels = problem.matrix[fitted], problem.labels[fitted]
    watched = problem.matrix[problem.stopping.held], problem.labels[problem.stopping.held]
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


def _log_loss(model: Predictor, matrix: sparse.csr_matrix, labels: np.ndarray) -> float:
    scores = model.scores(matrix)
    if labels.ndim == 2:
        return float(np.sum(np.logaddexp(0, scores) - labels * scores)) / len(labels)
    return -float(special.log_softmax(scores, axis=1)[np.arange(len(labels)), labels].mean())


def gaussian(estimator: Any, problem: Problem) -> Predictor:
    return fit_gaussian(problem.matrix, problem.labels, estimator.var_smoothing)


def guess(estimator: Any, problem: Problem) -> Predictor:
    return Guesses(estimator.random_state, int(problem.labels.max()) + 1)
