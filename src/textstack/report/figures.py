"""The numbers behind the report's tables and charts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textstack.report.out_of_fold import OutOfFold
from textstack.tasks.thresholds import ThresholdDecision

MOST_IN_MATRIX = 100
MOST_CURVES = 300
MOST_FEATURES = 12
MOST_MISTAKES = 25
LONGEST_TEXT = 400
_CHUNK = 1 << 16


def classes(oof: OutOfFold) -> list[dict[str, Any]]:
    """Precision, recall, F1 and rows. A long list starts with the weakest."""
    table = [{"name": name, **row} for name, row in oof.run.counts.table(oof.task.classes).items()]
    return sorted(table, key=lambda row: row["f1"]) if len(table) > 10 else table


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

    A series is `hits` and `given` at each of `thresholds`, and may have the model's own threshold, `tuned`.
    """
    model, task = oof.run.model, oof.task
    sweep = model.sweep
    shown = np.sort(np.argsort(-sweep.true_positives[:, 0], kind="stable")[:MOST_CURVES])
    series = [{"hits": sweep.true_positives[c].tolist(), "given": sweep.predicted[c].tolist()} for c in shown]
    names = [sweep.names[c] for c in shown]
    decision = model.head().decision
    if isinstance(decision, ThresholdDecision):
        thresholds, given = decision.thresholds, decision.reached(oof.probabilities)
        _, truth = task.thresholded(task.truth(oof.labels))
        counts = (given & (truth > 0)).sum(axis=0), given.sum(axis=0)
        for each, c in zip(series, shown, strict=True):
            each["tuned"] = [float(thresholds[c]), int(counts[0][c]), int(counts[1][c])]
    data: dict[str, Any] = {"thresholds": sweep.thresholds.tolist(), "series": series}
    if task.positive is not None:
        data["auc"] = oof.score(np.arange(len(oof)), "auc")
    else:
        series.insert(
            0,
            {
                "hits": sweep.true_positives.sum(axis=0).tolist(),
                "given": sweep.predicted.sum(axis=0).tolist(),
            },
        )
    data["answered"] = {
        "hits": model.confidences.true_positives[0].tolist(),
        "given": model.confidences.predicted[0].tolist(),
    }
    return {"names": names, "data": data}


@dataclass(frozen=True)
class Confusion:
    names: list[str]
    cells: list[list[int]]
    """`[true, given]`. For multi-label, off the diagonal: rows that miss one and wrongly get the other."""
    support: list[int]
    commonest: list[tuple[str, str, int, float]]
    """True class, given class, rows, and their share of the true class."""


def confusion(oof: OutOfFold) -> Confusion:
    """Among all the classes, or those that are in the most mistakes."""
    counts = oof.run.counts
    wrong = counts.predicted + counts.support - 2 * counts.true_positives
    shown = np.sort(np.argsort(-wrong.astype(np.int64), kind="stable")[:MOST_IN_MATRIX])
    size = len(shown)
    cells = oof.task.confusion(oof.labels, oof.predicted, shown)
    names, support = [oof.task.classes[c] for c in shown], counts.support[shown].tolist()
    off = cells - np.diag(cells.diagonal())
    worst = (divmod(cell, size) for cell in np.argsort(-off.ravel(), kind="stable")[:10].tolist())
    commonest = [(names[a], names[b], int(off[a, b]), off[a, b] / support[a]) for a, b in worst if off[a, b]]
    return Confusion(names, cells.tolist(), support, commonest)


def mistakes(oof: OutOfFold) -> list[dict[str, Any]]:
    """The wrong answers that the model was surest of, each row once."""
    dataset, task = oof.run.dataset, oof.task
    wrong = np.flatnonzero(~oof.right)
    if not len(wrong):
        return []
    chunks = np.array_split(wrong, 1 + len(wrong) * task.width // (16 * _CHUNK))
    sure = np.concatenate([task.confidence(oof.predicted[part], oof.probabilities[part]) for part in chunks])
    ids = dataset.schema.ids(dataset.frame)
    columns = (dataset.layout.texts or dataset.layout.categories)[:6]

    def names(label: np.ndarray) -> list[str]:
        return [task.classes[c] for c in (np.flatnonzero(label) if label.ndim else [label])]

    found: dict[int, dict[str, Any]] = {}
    for position in np.argsort(-sure, kind="stable"):
        entry = wrong[position]
        row = int(oof.rows[entry])
        if len(found) == MOST_MISTAKES:
            break
        if row not in found:
            original = int(dataset.rows[row])
            found[row] = {
                "row": original,
                "id": None if ids is None else ids[original],
                "texts": [(name, _shortened(dataset.prepared.get_column(name)[row])) for name in columns],
                "label": names(oof.labels[entry]),
                "given": names(oof.predicted[entry]),
                "confidence": float(sure[position]),
            }
    return list(found.values())


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…"
