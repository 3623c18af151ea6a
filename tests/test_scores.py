"""Metrics, decision rules and sweeps against `sklearn.metrics`."""

import numpy as np
import pytest
from sklearn import metrics

from textstack import TextstackError
from textstack.table.labels import Target
from textstack.training.decision import tune_decisions
from textstack.training.metrics import score
from textstack.training.sweep import class_sweep

BINARY = Target("y", "binary", ("a", "b"))
THREE = Target("y", "multiclass", ("a", "b", "c"))
TAGS = Target("y", "multilabel", ("a", "b", "c"))


def calibrated(target, rows, seed=0, shift=0.0):
    """Probabilities, and labels drawn from them."""
    random = np.random.default_rng(seed)
    raised = np.exp(
        random.normal(0, 1.5, (rows, target.width)).round(1) - shift * np.arange(1, target.width + 1)
    )
    if target is THREE:
        chances = raised / raised.sum(axis=1, keepdims=True)
        return (random.random((rows, 1)) > chances.cumsum(axis=1)).sum(axis=1), chances
    chances = raised / (1 + raised)
    drawn = random.random(chances.shape) < chances
    return drawn.astype(np.uint8) if target is TAGS else drawn[:, 0].astype(np.int32), chances


def decision(target, metric, labels, chances):
    return tune_decisions(target, metric, labels, chances, [np.arange(len(labels))])[0]


@pytest.mark.parametrize("target", [BINARY, THREE, TAGS])
def test_metrics_equal_scikit_learns(target):
    labels, chances = calibrated(target, 500)
    predicted = decision(target, "accuracy", labels, chances).apply(chances)
    plain = chances.squeeze()
    expected = {
        "accuracy": metrics.accuracy_score(labels, predicted),
        "macro-f1": metrics.f1_score(labels, predicted, average="macro"),
        "auc": metrics.roc_auc_score(labels, plain, multi_class="ovr"),
        "logloss": metrics.log_loss(labels.ravel(), plain.ravel() if target is TAGS else plain),
    }
    if target is BINARY:
        expected["f1"] = metrics.f1_score(labels, predicted)
    assert {name: score(name, target, labels, chances, predicted) for name in expected} == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("target", "metric"), [(BINARY, "f1"), (BINARY, "macro-f1"), (THREE, "macro-f1"), (TAGS, "macro-f1")]
)
def test_a_tuned_rule_beats_the_plain_one_on_new_rows(target, metric):
    old, (labels, chances) = calibrated(target, 3000, 0, shift=2), calibrated(target, 30000, 1, shift=2)
    tuned, plain = (decision(target, name, *old).apply(chances) for name in (metric, "accuracy"))
    assert (
        score(metric, target, labels, chances, tuned) > score(metric, target, labels, chances, plain) + 0.01
    )


def test_the_positive_class_may_be_the_first():
    labels, chances = calibrated(BINARY, 2000, shift=2)
    first = Target("y", "binary", ("a", "b"), positive=0)
    mirrored = decision(first, "f1", 1 - labels, 1 - chances).apply(1 - chances)
    np.testing.assert_array_equal(1 - mirrored, decision(BINARY, "f1", labels, chances).apply(chances))


def test_too_few_rows_keep_the_plain_rule():
    labels, chances = calibrated(BINARY, 30, shift=2)
    assert decision(BINARY, "f1", labels, chances).thresholds.tolist() == [0.5]


def test_the_sweep_and_its_rules():
    labels, chances = calibrated(BINARY, 3000)
    sweep = class_sweep(BINARY, labels, chances)
    row = next(row for row in sweep.table().iter_rows(named=True) if row["threshold"] == 0.3)
    assert row["precision"] == pytest.approx(metrics.precision_score(labels, chances >= 0.3), abs=1e-4)
    assert row["recall"] == pytest.approx(metrics.recall_score(labels, chances >= 0.3), abs=1e-4)
    given = chances[:, 0] >= sweep.best_at(precision=0.85)
    precisions, recalls, _ = metrics.precision_recall_curve(labels, chances)
    assert metrics.precision_score(labels, given) >= 0.85
    assert metrics.recall_score(labels, given) == pytest.approx(recalls[precisions >= 0.85].max(), abs=0.01)
    with pytest.raises(TextstackError, match="No threshold reached a precision"):
        class_sweep(BINARY, labels, chances * 0 + 0.5).best_at(precision=0.9)
