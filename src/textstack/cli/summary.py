"""A training's scores as text."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from textstack.base.errors import listed
from textstack.cli.display import class_table, table_lines
from textstack.tasks.weights import weights_of
from textstack.training.run import Run

_FEW_CLASSES = 3
"""Each class takes three columns in the table of splits, so more would not fit a terminal."""


def score_summary(run: Run) -> str:
    if run.scores.verdict is None:
        return "\n".join(_closing_lines(run))
    model, facts = run.model, run.model.facts
    cascade = model.describe_cascade()
    used = f"<- used for the least sure {cascade['share']:.0%}" if cascade else "<- used"
    rows: list[list[Any]] = [
        [f"{prefix}{name}", each["score"], each["spread"], used if name == facts["chosen"] else ""]
        for prefix, part in (("", "members"), ("stack: ", "combiners"))
        for name, each in facts[part].items()
    ]
    if cascade:
        rows.append(["cascade", facts["cv_score"], facts["cv_spread"], "<- used"])
    parts = [
        table_lines(["member", model.metric, "spread", ""], rows),
        class_table(run.counts.table(model.task.classes)) if model.classes else _number_table(run),
    ]
    if run.options.repeats or run.options.order_by:
        parts.append(_split_scores(run) if model.task.ordered else _split_table(run))
    return "\n\n".join([*parts, "\n".join(_closing_lines(run))])


def _closing_lines(run: Run) -> Iterator[str]:
    model, scores, verdict = run.model, run.scores, run.scores.verdict
    where = scores.scope
    if verdict is None:
        yield f"Cross-validated {model.metric}{where}: undefined"
    else:
        yield (
            f"Cross-validated {model.metric}{where}: {verdict.score:.4f} (95% interval {verdict.low:.4f} to "
            f"{verdict.high:.4f}; guessing scores {verdict.guesses[-1].score:.4f})"
        )
    if scores.recurring is not None:
        yield f"On texts that recur: {scores.recurring:.4f}"
    for name, score in scores.unseen_values.items():
        yield f'For a "{name}" that training has not seen: {score:.4f}'
    for fallback in model.fallbacks:
        if fallback.score is not None:
            yield f"From {listed(fallback.columns)} alone: {fallback.score:.4f}"
    rule = model.head().decision.describe()
    if rule["rule"] == "threshold":
        yield f'A row is "{rule["class"]}" from a probability of {rule["threshold"]:.3f}.'


def _number_table(run: Run) -> str:
    task, final = run.model.task, run.stack.final
    weights = weights_of(run.dataset.weights, run.stack.rows)
    scores = [
        task.score(metric, run.labels, final.probabilities, final.predicted, weights)
        for metric in task.metrics
    ]
    return table_lines(["label", *task.metrics, "rows"], [[task.label, *scores, len(run.labels)]])


def _split_scores(run: Run) -> str:
    folds = run.per_fold()
    scores = np.array([fold["score"] for fold in folds], np.float64)
    rows = [[fold["fold"], score] for fold, score in zip(folds, scores.tolist(), strict=True)]
    return table_lines(["split", run.model.metric], [*rows, ["mean", float(scores.mean())]])


def _split_table(run: Run) -> str:
    """Each split and their mean: per class for a few classes, else averaged over the classes."""
    folds, classes = run.per_fold(), run.model.classes
    measures = ("precision", "recall", "f1")
    values = np.array([[[each[m] for m in measures] for each in fold["classes"].values()] for fold in folds])
    if len(classes) > _FEW_CLASSES:
        classes, values = ["mean"], values.mean(axis=1, keepdims=True)
    numbers = np.column_stack([[fold["auc"] or np.nan for fold in folds], values.reshape(len(folds), -1)])
    rows = [[fold["fold"], *line] for fold, line in zip(folds, numbers.tolist(), strict=True)]
    header = ["split", "AUC", *(f"{name} {short}" for name in classes for short in ("P", "R", "F1"))]
    return table_lines(header, [*rows, ["mean", *numbers.mean(axis=0).tolist()]])
