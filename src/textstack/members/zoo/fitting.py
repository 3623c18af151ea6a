"""Ways to fit one scikit-learn model, each stopping at the deadline as well as that model allows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from textstack.base.progress import Deadline
from textstack.members.zoo.costs import batch_size
from textstack.members.zoo.export import export, takes_sparse
from textstack.members.zoo.models import Guesses, ZooModel, fit_gaussian, from_network
from textstack.tasks.links import SIGMOID, SOFTMAX
from textstack.tasks.weights import Weights, total_weight, weights_of
from textstack.validation.splits import Split

_TREES_A_STEP = 4
"""Between looks at the clock. Fewer keep closer to the deadline, and repeat more of the setting up."""
_LEAST_STOPPING_ROWS = 40
"""The loss on fewer rows is noise, and would often stop a network before it has learnt."""
_LEAST_PATIENCE = 50
"""In updates. On a small table an epoch is one update, and a network has not yet started to learn."""


@dataclass(frozen=True, eq=False)
class TrainingData:
    """A split's train rows."""

    matrix: sparse.csr_matrix
    labels: np.ndarray
    """`[rows]` of 0 to classes - 1 with every class present, or `[rows, labels]` of 0 and 1."""
    stopping: Split
    """Positions in `matrix`, for a model that stops early."""
    deadline: Deadline
    weights: Weights = None


def weight_parameter(estimator: Any) -> str | None:
    """The name under which its `fit` takes weights, if it does. A pipeline's last step gets them."""
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        name = weight_parameter(last)
        return name and f"{step}__{name}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def _weighing(estimator: Any, weights: Weights) -> dict[str, Any]:
    """Arguments for `fit`."""
    name = None if weights is None else weight_parameter(estimator)
    return {name: weights} if name else {}


def at_once(estimator: Any, data: TrainingData) -> ZooModel:
    matrix = data.matrix if takes_sparse(estimator) else data.matrix.toarray()
    return export(estimator.fit(matrix, data.labels, **_weighing(estimator, data.weights)))


def by_trees(forest: Any, data: TrainingData) -> ZooModel:
    """A forest that is grown in steps is the same as one grown at once."""
    if not data.deadline.limited or forest.class_weight is not None:
        return at_once(forest, data)
    wanted = forest.n_estimators
    for trees in [*range(_TREES_A_STEP, wanted, _TREES_A_STEP), wanted]:
        forest.set_params(n_estimators=trees, warm_start=True).fit(data.matrix, data.labels, data.weights)
        if data.deadline.left <= 0:
            break
    return export(forest)


def by_rounds(booster: Any, data: TrainingData) -> ZooModel:
    return export(
        booster.fit(data.matrix, data.labels, data.weights, monitor=lambda *_: data.deadline.left <= 0)
    )


def by_epochs(network: Any, data: TrainingData) -> ZooModel:
    """scikit-learn's own early stopping fails on a class of one row, and splits repeated texts."""
    if network.solver == "lbfgs":
        return at_once(network, data)
    stops = network.early_stopping and len(data.stopping.validation_rows) >= _LEAST_STOPPING_ROWS
    train_rows = data.stopping.train_rows if stops else slice(None)
    matrix, labels = data.matrix[train_rows], data.labels[train_rows]
    stopping_rows = data.stopping.validation_rows
    stopping_matrix, stopping_labels = data.matrix[stopping_rows], data.labels[stopping_rows]
    weighing = _weighing(network, weights_of(data.weights, train_rows))
    stopping_weights = weights_of(data.weights, stopping_rows)
    classes = np.arange(labels.shape[1] if labels.ndim == 2 else data.labels.max() + 1)
    batch = min(batch_size(network), len(labels))
    patience = max(network.n_iter_no_change, math.ceil(_LEAST_PATIENCE * batch / len(labels)))
    # Given a plain seed, `partial_fit` would shuffle every epoch alike.
    shuffler = np.random.RandomState(network.random_state)
    network.set_params(early_stopping=False, batch_size=batch, random_state=shuffler)
    best, least_loss, stale = None, math.inf, 0
    for _ in range(network.max_iter):
        current = from_network(network.partial_fit(matrix, labels, classes=classes, **weighing))
        loss = (
            _log_loss(current, stopping_matrix, stopping_labels, stopping_weights) if stops else network.loss_
        )
        stale = 0 if loss < least_loss - network.tol else stale + 1
        if best is None or loss < least_loss or not stops:
            best, least_loss = current, min(loss, least_loss)
        if stale > patience or data.deadline.left <= 0:
            break
    assert best is not None
    return best


def _log_loss(model: ZooModel, matrix: sparse.csr_matrix, labels: np.ndarray, weights: Weights) -> float:
    scores = model.scores(matrix)
    if labels.ndim == 2:
        total, _ = SIGMOID.loss(scores, labels, weights)
    else:
        total, _ = SOFTMAX.loss(scores, labels[:, None] == np.arange(scores.shape[1]), weights)
    return total / total_weight(weights, len(labels))


def gaussian(estimator: Any, data: TrainingData) -> ZooModel:
    return fit_gaussian(data.matrix, data.labels, estimator.var_smoothing, data.weights)


def guess(estimator: Any, data: TrainingData) -> ZooModel:
    return Guesses(estimator.random_state, int(data.labels.max()) + 1)
