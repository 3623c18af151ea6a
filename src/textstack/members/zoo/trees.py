"""scikit-learn's trees, forests and boosted trees as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from textstack.features.sparse.rows import Sparse
from textstack.members.trees.forest import Forest, round_down
from textstack.members.zoo.models import ZooModel, log_probabilities

Totals = Literal["scores", "classes", "labels"]
"""What a forest adds up to: scores, a distribution over the classes, or a probability for each label."""


@dataclass(frozen=True, eq=False)
class ZooTrees(ZooModel):
    forest: Forest
    link: Totals

    def check_use(self, columns: int, width: int) -> None:
        self.forest.check_use(columns, width)

    def scores(self, matrix: sparse.csr_matrix) -> np.ndarray:
        starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
        totals = self.forest.totals(
            sparse=Sparse(starts[:-1], starts[1:], columns, matrix.data, matrix.shape[1])
        )
        if self.link == "labels":
            return log_probabilities(totals) - log_probabilities(1 - totals)
        return log_probabilities(totals) if self.link == "classes" else totals


def from_forest(estimator: Any) -> ZooTrees:
    """A forest, or a single decision tree."""
    trees = [member.tree_ for member in getattr(estimator, "estimators_", [estimator])]
    if estimator.n_outputs_ > 1:
        return _flatten(
            trees, [sparse.csr_matrix(tree.value[:, :, 1] / len(trees)) for tree in trees], "labels"
        )
    return _flatten(trees, [sparse.csr_matrix(tree.value[:, 0] / len(trees)) for tree in trees], "classes")


def from_adaboost(estimator: Any) -> ZooTrees:
    """SAMME: each tree gives its weight to the class that it predicts."""
    trees = [member.tree_ for member in estimator.estimators_]
    classes = estimator.n_classes_
    weights = estimator.estimator_weights_ / estimator.estimator_weights_.sum() * classes / (classes - 1) ** 2
    identity = sparse.identity(classes, format="csr")
    votes = [
        identity[tree.value[:, 0].argmax(axis=1)] * weight
        for tree, weight in zip(trees, weights, strict=False)
    ]
    return _flatten(trees, votes, "scores")


def from_gradient_boosting(estimator: Any) -> ZooTrees:
    classes = estimator.n_classes_
    # With two classes, there is one tree a round, for the second class.
    skipped = classes - estimator.estimators_.shape[1]
    identity = sparse.identity(classes, format="csr")
    trees, steps = [], []
    for (_, output), member in np.ndenumerate(estimator.estimators_):
        trees.append(member.tree_)
        step = sparse.csr_matrix(member.tree_.value[:, 0] * estimator.learning_rate)
        steps.append(step @ identity[output + skipped])
    flat = _flatten(trees, steps, "scores")
    empty = sparse.csr_matrix((1, estimator.n_features_in_), dtype=np.float32)
    wanted = np.concatenate([np.zeros(skipped), np.ravel(estimator.decision_function(empty))])
    return ZooTrees(replace(flat.forest, base=wanted - flat.scores(empty)[0]), "scores")


def _flatten(trees: Sequence[Any], values: Sequence[sparse.csr_matrix], link: Totals) -> ZooTrees:
    """Join scikit-learn `Tree`s, given each one's `[nodes, outputs]` values."""
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    nodes = np.concatenate(
        [np.column_stack([tree.feature, tree.children_left, tree.children_right]) for tree in trees]
    )
    leaf = nodes[:, 1] < 0
    nodes[:, 1:] += np.repeat(roots, sizes)[:, None]
    leaves = sparse.vstack(values, format="csr")[leaf]
    nodes[leaf] = np.column_stack([np.full(leaf.sum(), -1), leaves.indptr[:-1], leaves.indptr[1:]])
    forest = Forest(
        roots=roots.astype(np.int32),
        nodes=nodes.astype(np.int32),
        thresholds=round_down(np.concatenate([tree.threshold for tree in trees])),
        outputs=leaves.indices.astype(np.int32),
        values=leaves.data.astype(np.float32),
        base=np.zeros(leaves.shape[1]),
    )
    return ZooTrees(forest, link)
