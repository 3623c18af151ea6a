"""The numbers behind the report's tables and charts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textstack.report.out_of_fold import OutOfFold
from textstack.tasks.thresholds import ThresholdDecision

# These limits keep the page small and readable, however large the table is.
MOST_IN_MATRIX = 100
MOST_CURVES = 300
MOST_FEATURES = 12
MOST_CONFUSIONS = 10
MOST_MISTAKES = 25
MOST_QUOTED_COLUMNS = 6
LONGEST_TEXT = 400

FEW_CLASSES = 10
"""Up to this many are read at a glance. A longer list starts with the weakest, and gets a search box."""
_CELLS_AT_ONCE = 1 << 20
"""Bounds the memory for copies of the probabilities."""


def classes(oof: OutOfFold) -> list[dict[str, Any]]:
    """Precision, recall, F1 and rows. A long list starts with the weakest, unless it has an order."""
    table = [{"name": name, **row} for name, row in oof.run.counts.table(oof.task.classes).items()]
    return (
        sorted(table, key=lambda row: row["f1"])
        if len(table) > FEW_CLASSES and not oof.task.ordered
        else table
    )


def folds(oof: OutOfFold) -> list[dict[str, Any]]:
    """Precision and recall are the positive class's, or else the mean over the classes."""
    run, found = oof.run, []
    for fold in np.flatnonzero(np.bincount(run.stack.folds)):
        entries = np.flatnonzero(run.stack.folds == fold)
        precision, recall, _ = oof.task.overall(oof.counts(entries))
        line = {"name": run.fold_names[fold], "rows": len(entries), "score": oof.score(entries, oof.metric)}
        auc = oof.score(entries, "auc") if oof.task.positive is not None else None
        found.append({**line, "auc": auc, "precision": precision, "recall": recall})
    return found


def importance(oof: OutOfFold) -> list[tuple[str, list[tuple[str, float]]]]:
    """For each combiner and member that measures it, the largest shares."""
    facts = oof.run.model.facts
    named = {f"stack: {name}": each for name, each in facts["combiners"].items()} | facts["members"]
    return [
        (name, sorted(each["importance"].items(), key=lambda item: -item[1])[:MOST_FEATURES])
        for name, each in named.items()
        if each["importance"]
    ]


def curves(oof: OutOfFold) -> dict[str, Any]:
    """The counts at each threshold, from which the page's script draws the curves and fills the slider.

    A series has counts at each of `thresholds`, and may have them at the model's own threshold, as `tuned`.
    """
    model, task = oof.run.model, oof.task
    sweep = model.sweep
    shown = np.sort(np.argsort(-sweep.true_positives[:, 0], kind="stable")[:MOST_CURVES])
    series = [_counts(sweep.true_positives[c], sweep.predicted[c]) for c in shown]
    decision = model.head().decision
    if isinstance(decision, ThresholdDecision):
        reached = decision.reached(oof.probabilities)
        _, truth = task.thresholded(task.truth(oof.labels))
        true_positives, predicted = (reached & (truth > 0)).sum(axis=0), reached.sum(axis=0)
        for each, c in zip(series, shown, strict=True):
            each["tuned"] = {
                "threshold": float(decision.thresholds[c]),
                **_counts(true_positives[c], predicted[c]),
            }
    data: dict[str, Any] = {"thresholds": sweep.thresholds.tolist(), "series": series}
    if task.positive is not None:
        data["auc"] = oof.score(np.arange(len(oof)), "auc")
    else:
        pooled = _counts(sweep.true_positives.sum(axis=0), sweep.predicted.sum(axis=0))
        series.insert(0, pooled)
    data["answered"] = _counts(model.confidences.true_positives[0], model.confidences.predicted[0])
    return {"names": [sweep.names[c] for c in shown], "data": data}


def _counts(true_positives: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    return {"truePositives": true_positives.tolist(), "predicted": predicted.tolist()}


@dataclass(frozen=True)
class ConfusedPair:
    true: str
    predicted: str
    rows: int
    share: float
    """Of the true class's rows."""


@dataclass(frozen=True)
class Confusion:
    names: list[str]
    cells: list[list[int]]
    """`[true, predicted]`, as `Task.confusion` counts them."""
    support: list[int]
    commonest: list[ConfusedPair]


def confusion(oof: OutOfFold) -> Confusion:
    """Among all the classes, or those that are in the most mistakes."""
    counts = oof.run.counts
    wrong = counts.predicted + counts.support - 2 * counts.true_positives
    shown = np.sort(np.argsort(-wrong.astype(np.int64), kind="stable")[:MOST_IN_MATRIX])
    cells = oof.task.confusion(oof.labels, oof.predicted, shown)
    names, support = [oof.task.classes[c] for c in shown], counts.support[shown].tolist()
    errors = cells - np.diag(cells.diagonal())
    commonest = []
    for cell in np.argsort(-errors.ravel(), kind="stable")[:MOST_CONFUSIONS].tolist():
        true, predicted = divmod(cell, len(shown))
        if rows := int(errors[true, predicted]):
            commonest.append(ConfusedPair(names[true], names[predicted], rows, rows / support[true]))
    return Confusion(names, cells.tolist(), support, commonest)


def mistakes(oof: OutOfFold) -> list[dict[str, Any]]:
    """The wrong answers that the model was surest of, each row once."""
    task = oof.task
    wrong = np.flatnonzero(~oof.right)
    if not len(wrong):
        return []
    chunks = np.array_split(wrong, 1 + len(wrong) * task.width // _CELLS_AT_ONCE)
    confidence = np.concatenate(
        [task.confidence(oof.predicted[part], oof.probabilities[part]) for part in chunks]
    )

    def names(labels: np.ndarray, entry: int) -> list[str]:
        return [task.classes[c] for c in np.flatnonzero(task.class_counts(labels[[entry]]))]

    return [
        {
            **quoted_row(oof, entry),
            "label": names(oof.labels, entry),
            "predicted": names(oof.predicted, entry),
            "confidence": float(confidence[np.searchsorted(wrong, entry)]),
        }
        for entry in worst_entries(oof, wrong[np.argsort(-confidence, kind="stable")])
    ]


def worst_entries(oof: OutOfFold, ranked: np.ndarray) -> list[int]:
    """The first of the `ranked` entries, with each row once."""
    found: dict[int, int] = {}
    for entry in ranked:
        found.setdefault(int(oof.rows[entry]), int(entry))
        if len(found) == MOST_MISTAKES:
            break
    return list(found.values())


def quoted_row(oof: OutOfFold, entry: int) -> dict[str, Any]:
    dataset, row = oof.run.dataset, int(oof.rows[entry])
    ids, original = dataset.schema.ids(dataset.frame), int(dataset.rows[row])
    columns = (dataset.layout.texts or dataset.layout.categories)[:MOST_QUOTED_COLUMNS]
    return {
        "row": original,
        "id": None if ids is None else ids[original],
        "texts": [(name, _shortened(dataset.prepared.get_column(name)[row])) for name in columns],
    }


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…"
