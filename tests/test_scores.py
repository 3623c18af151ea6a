"""Metrics, decision rules and sweeps against `sklearn.metrics`."""

import numpy as np
import pytest
from sklearn import metrics

from textstack import TextstackError
from textstack.tasks.binary import Binary
from textstack.tasks.multiclass import Multiclass
from textstack.tasks.multilabel import Multilabel
from textstack.tasks.sweep import class_sweep

BINARY = Binary("y", ("a", "b"))
THREE = Multiclass("y", ("a", "b", "c"))
TAGS = Multilabel("y", ("a", "b", "c"))


def calibrated(task, rows, seed=0, shift=0.0):
    """Probabilities, and labels drawn from them."""
    random = np.random.default_rng(seed)
    raised = np.exp(random.normal(0, 1.5, (rows, task.width)).round(1) - shift * np.arange(1, task.width + 1))
    if task is THREE:
        probabilities = raised / raised.sum(axis=1, keepdims=True)
        return (random.random((rows, 1)) > probabilities.cumsum(axis=1)).sum(axis=1), probabilities
    probabilities = raised / (1 + raised)
    drawn = random.random(probabilities.shape) < probabilities
    return drawn.astype(np.uint8) if task is TAGS else drawn[:, 0].astype(np.int32), probabilities


def decision(task, metric, labels, probabilities):
    return task.tune_decisions(metric, labels, probabilities, [np.arange(len(labels))])[0]


@pytest.mark.parametrize("task", [BINARY, THREE, TAGS])
def test_metrics_equal_scikit_learns(task):
    labels, probabilities = calibrated(task, 500)
    predicted = decision(task, "accuracy", labels, probabilities).apply(probabilities)
    plain = probabilities.squeeze()
    expected = {
        "accuracy": metrics.accuracy_score(labels, predicted),
        "macro-f1": metrics.f1_score(labels, predicted, average="macro"),
        "auc": metrics.roc_auc_score(labels, plain, multi_class="ovr"),
        "logloss": metrics.log_loss(labels.ravel(), plain.ravel() if task is TAGS else plain),
    }
    if task is BINARY:
        expected["f1"] = metrics.f1_score(labels, predicted)
    assert {name: task.score(name, labels, probabilities, predicted) for name in expected} == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("task", "metric"), [(BINARY, "f1"), (BINARY, "macro-f1"), (THREE, "macro-f1"), (TAGS, "macro-f1")]
)
def test_a_tuned_rule_beats_the_plain_one_on_new_rows(task, metric):
    old, (labels, probabilities) = calibrated(task, 3000, 0, shift=2), calibrated(task, 30000, 1, shift=2)
    tuned, plain = (decision(task, name, *old).apply(probabilities) for name in (metric, "accuracy"))
    assert (
        task.score(metric, labels, probabilities, tuned)
        > task.score(metric, labels, probabilities, plain) + 0.01
    )


def test_the_positive_class_may_be_the_first():
    labels, probabilities = calibrated(BINARY, 2000, shift=2)
    first = Binary("y", ("a", "b"), positive=0)
    mirrored = decision(first, "f1", 1 - labels, 1 - probabilities).apply(1 - probabilities)
    np.testing.assert_array_equal(
        1 - mirrored, decision(BINARY, "f1", labels, probabilities).apply(probabilities)
    )


def test_too_few_rows_keep_the_plain_rule():
    labels, probabilities = calibrated(BINARY, 30, shift=2)
    assert decision(BINARY, "f1", labels, probabilities).thresholds.tolist() == [0.5]


def test_the_sweep_and_its_rules():
    labels, probabilities = calibrated(BINARY, 3000)
    sweep = class_sweep(BINARY, labels, probabilities)
    row = next(row for row in sweep.table().iter_rows(named=True) if row["threshold"] == 0.3)
    assert row["precision"] == pytest.approx(metrics.precision_score(labels, probabilities >= 0.3), abs=1e-4)
    assert row["recall"] == pytest.approx(metrics.recall_score(labels, probabilities >= 0.3), abs=1e-4)
    given = probabilities[:, 0] >= sweep.best_at(precision=0.85)
    precisions, recalls, _ = metrics.precision_recall_curve(labels, probabilities)
    assert metrics.precision_score(labels, given) >= 0.85
    assert metrics.recall_score(labels, given) == pytest.approx(recalls[precisions >= 0.85].max(), abs=0.01)
    with pytest.raises(TextstackError, match="No threshold reached a precision"):
        class_sweep(BINARY, labels, probabilities * 0 + 0.5).best_at(precision=0.9)
