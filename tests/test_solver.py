"""The lane solver, the linear stacker and the tree walker against scikit-learn, LightGBM and NumPy."""

from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from toy_jobs import KINDS, toy_job

from textstack.base.stored import Inconsistent
from textstack.features.sparse.rows import Sparse
from textstack.kernels.lanes import LANES, lane_array
from textstack.members.linear import svm
from textstack.members.linear.blend import _minimise
from textstack.members.linear.scorer import quantised
from textstack.members.linear.solver import BIAS_SCALE, naive_bayes_scales, solve
from textstack.members.trees.boosting import boost
from textstack.members.trees.forest import Forest
from textstack.tasks.binary import Binary
from textstack.tasks.links import SIGMOID
from textstack.tasks.multiclass import Multiclass

ROWS, COLUMNS = 120, 40


def problem():
    """Each lane leaves out other rows, as many of each class, so its bias starts at 0 like liblinear's."""
    random = np.random.default_rng(0)
    matrix = sparse.random(ROWS, COLUMNS, 0.2, "csr", np.float32, random_state=0)
    order = np.argsort(matrix @ random.normal(size=COLUMNS) + random.normal(0, 0.5, ROWS))
    signs = lane_array(ROWS)
    signs[order] = np.repeat([-1, 1], ROWS // 2)[:, None]
    for lane in range(LANES):
        signs[order[lane % 4 :: 4], lane] = 0
    edges = matrix.indptr.astype(np.int64)
    rows = Sparse(edges[:-1], edges[1:], matrix.indices.astype(np.uint32), matrix.data, COLUMNS)
    return matrix.toarray(), rows, signs, [random.permutation(ROWS) for _ in range(400)]


@pytest.mark.parametrize("scaled", [False, True])
def test_every_lane_equals_liblinear(scaled):
    dense, rows, signs, orders = problem()
    costs = np.geomspace(0.02, 2, LANES)
    squares = lane_array(COLUMNS)
    squares[:] = np.random.default_rng(1).uniform(0.2, 2, squares.shape) if scaled else 1
    margins = solve(rows, signs, costs, squares if scaled else None, orders).margins(rows)
    for lane in range(LANES):
        seen, inputs = signs[:, lane] != 0, dense * np.sqrt(squares[:, lane])
        reference = LinearSVC(
            C=costs[lane], intercept_scaling=BIAS_SCALE**0.5, tol=1e-7, dual=True, max_iter=9999
        )
        expected = reference.fit(inputs[seen], signs[seen, lane]).decision_function(inputs)
        np.testing.assert_allclose(margins[:, lane], expected, atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scaling", ["idf", "nb"])
def test_a_splits_validation_labels_do_not_reach_its_scores(scaling, kind):
    job, member = toy_job(kind), svm.Linear("words", scaling, c=0.5)
    rows = job.cv.splits[1].validation_rows
    labels = job.labels.copy()
    labels[rows] = labels[rows] == 0

    def changes():
        """The most that the other labels move a score: in this split, and in those that train on them."""
        moved = np.abs(member.fit(replace(job, labels=labels)).oof_scores - member.fit(job).oof_scores)
        return moved[rows].max(), np.delete(moved, rows, axis=0).max()

    own, others = changes()
    assert own == 0 < others


def test_naive_bayes_scales_follow_their_formula():
    dense, rows, signs, _ = problem()
    idf = np.linspace(1, 3, COLUMNS, dtype=np.float32)[:, None]
    p, q = (dense.T > 0) @ (signs > 0).astype(float), (dense.T > 0) @ (signs < 0).astype(float)
    share = (p.sum(axis=0) + 1) / ((p + q).sum(axis=0) + 2)
    expected = np.log((p / share + 2) / (q / (1 - share) + 2)) ** 2 / idf
    mass = (p + q) * idf**2
    expected *= mass.sum(axis=0) / (mass * expected).sum(axis=0)
    np.testing.assert_allclose(naive_bayes_scales(rows, signs, idf[:, 0].copy()), expected, atol=1e-4)


def test_one_byte_weights_barely_move_a_score():
    dense, _, _, _ = problem()
    weights = np.random.default_rng(0).standard_t(3, (3, COLUMNS + 1)).astype(np.float32)
    scorer, exact = quantised(None, weights), dense @ weights[:, :-1].T + weights[:, -1]
    assert np.abs(dense @ scorer.weights() + scorer.bias - exact).max() < 0.04 * exact.std()


def test_the_stacker_is_logistic_regression_without_negative_weights():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(3, 1, 4000)).astype(np.float32)
    truth = (random.logistic(size=4000) < 1.5 * inputs[0] + 0.5 * inputs[1] - inputs[2] - 1).astype(
        np.float32
    )
    found = _minimise(SIGMOID, inputs, truth, np.array([0.3, 0.3, 0.3, 0.0]), ridge=1e-6)
    reference = LogisticRegression(C=1e6).fit(inputs[:2, 0].T, truth[0])
    np.testing.assert_allclose(found, [*reference.coef_[0], 0, *reference.intercept_], atol=5e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_forest_predicts_as_lightgbm_does(classes):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(300, 4)).astype(np.float32)
    labels = (inputs[:, :classes] + random.normal(size=(300, classes))).argmax(axis=1)
    task = (Binary if classes == 2 else Multiclass)("y", tuple("abc"[:classes]))
    found = boost(inputs, labels, task, {"num_leaves": 5}, 8).forest.totals(inputs)
    reference = lightgbm.LGBMClassifier(num_leaves=5, n_estimators=8, verbosity=-1, n_jobs=1).fit(
        inputs, labels
    )
    np.testing.assert_allclose(found, reference.predict(inputs, raw_score=True).reshape(300, -1), atol=1e-5)


def two_trees(**changes):
    """A tree with two branches and three leaves, then a lone leaf."""
    nodes = [[0, 1, 2], [1, 3, 4], [-1, 0, 1], [-1, 1, 2], [-1, 2, 3], [-1, 3, 4]]
    fields = {"roots": [0, 5], "nodes": nodes, "outputs": [0, 1, 0, 1]}
    for name, (place, value) in changes.items():
        fields[name][place] = value
    return Forest(
        **{name: np.array(values, np.int32) for name, values in fields.items()},
        thresholds=np.zeros(6, np.float32),
        values=np.ones(4, np.float32),
        base=np.zeros(2),
    )


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"nodes": (1, [1, 3, 0])}, "one parent"),
        ({"nodes": (1, [1, 1, 4])}, "one parent"),
        ({"roots": (1, 0)}, "one parent"),
        ({"nodes": (1, [1, 3, 6])}, "children from 0 to 5"),
        ({"nodes": (1, [1, 3, -2])}, "children from 0 to 5"),
        ({"nodes": (5, [-1, 3, 5])}, "values in turn"),
        ({"nodes": (2, [-1, -1, 1])}, "values in turn"),
        ({"nodes": (slice(2, 4), [[-1, 0, 9], [-1, 9, 2]])}, "values in turn"),
        ({"outputs": (0, 2)}, "outputs from 0 to 1"),
        ({"nodes": (1, [2, 3, 4])}, "only 2 columns"),
    ],
)
def test_a_forest_that_would_loop_or_leave_its_arrays_is_refused(change, said):
    def load(forest):
        forest.check()
        forest.check_use(columns=2, width=2)

    load(two_trees())
    with pytest.raises(Inconsistent, match=said):
        load(two_trees(**change))
