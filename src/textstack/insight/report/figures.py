"""The numbers behind the report's tables and charts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textstack.insight.report.held import Held
from textstack.training.decision import focused
from textstack.training.sweep import confidence

MOST_IN_MATRIX = 100
MOST_CURVES = 300
MOST_FEATURES = 12
MOST_MISTAKES = 25
LONGEST_TEXT = 400
_CHUNK = 1 << 16


def classes(held: Held) -> list[dict[str, Any]]:
    """Precision, recall, F1 and rows. A long list starts with the weakest."""
    table = [{"name": name, **row} for name, row in held.run.counts.table(held.target.classes).items()]
    return sorted(table, key=lambda row: row["f1"]) if len(table) > 10 else table


def folds(held: Held) -> list[dict[str, Any]]:
    """Precision and recall are the positive class's, or else the mean over the classes."""
    run, found = held.run, []
    for fold in np.flatnonzero(np.bincount(run.stack.folds)):
        entries = np.flatnonzero(run.stack.folds == fold)
        counts = held.counts(entries)
        precision, recall = (
            float(values[held.target.positive]) if held.target.kind == "binary" else counts.macro(values)
            for values in (counts.precision, counts.recall)
        )
        line = {"name": run.fold_names[fold], "rows": len(entries), "score": held.score(entries, held.metric)}
        auc = held.score(entries, "auc") if held.target.kind == "binary" else None
        found.append({**line, "auc": auc, "precision": precision, "recall": recall})
    return found


def importance(held: Held) -> list[tuple[str, list[tuple[str, float]]]]:
    """For each combiner and member that measures it, the largest shares."""
    facts = held.run.model.facts
    named = {f"stack: {name}": each for name, each in facts["combiners"].items()} | facts["members"]
    return [
        (name, sorted(each["importance"].items(), key=lambda item: -item[1])[:MOST_FEATURES])
        for name, each in named.items()
        if each["importance"]
    ]


def curves(held: Held) -> dict[str, Any]:
    """The counts at each threshold, from which the page's script draws the curves and fills the slider.

    A series is `hits` and `given` at each of `thresholds`, and may have the model's own threshold, `tuned`.
    """
    model, target = held.run.model, held.target
    sweep = model.sweep
    shown = np.sort(np.argsort(-sweep.hits[:, 0], kind="stable")[:MOST_CURVES])
    series = [{"hits": sweep.hits[c].tolist(), "given": sweep.given[c].tolist()} for c in shown]
    names = [sweep.names[c] for c in shown]
    if target.kind != "multiclass":
        chances, truth = focused(target, held.chances), focused(target, target.indicators(held.labels))
        thresholds = model.head().decision.thresholds
        given = chances >= thresholds
        counts = (given & (truth > 0)).sum(axis=0), given.sum(axis=0)
        for each, c in zip(series, shown, strict=True):
            each["tuned"] = [float(thresholds[c]), int(counts[0][c]), int(counts[1][c])]
    data: dict[str, Any] = {"thresholds": sweep.thresholds.tolist(), "series": series}
    if target.kind == "binary":
        data["auc"] = held.score(np.arange(len(held)), "auc")
    else:
        series.insert(0, {"hits": sweep.hits.sum(axis=0).tolist(), "given": sweep.given.sum(axis=0).tolist()})
    data["answered"] = {
        "hits": model.confidences.hits[0].tolist(),
        "given": model.confidences.given[0].tolist(),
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


def confusion(held: Held) -> Confusion:
    """Among all the classes, or those that are in the most mistakes."""
    counts = held.run.counts
    wrong = counts.given + counts.support - 2 * counts.hits
    shown = np.sort(np.argsort(-wrong.astype(np.int64), kind="stable")[:MOST_IN_MATRIX])
    size = len(shown)
    if held.target.kind == "multilabel":
        cells = np.diag(counts.hits[shown]).astype(np.int64)
        for start in range(0, len(held), _CHUNK):
            has, given = (
                part[start : start + _CHUNK].take(shown, 1) for part in (held.labels, held.predicted)
            )
            cells += ((has > given).astype(np.float32).T @ (given > has).astype(np.float32)).astype(np.int64)
    else:
        position = np.full(len(wrong), size)
        position[shown] = np.arange(size)
        pairs = position[held.labels] * (size + 1) + position[held.predicted]
        cells = np.bincount(pairs, minlength=(size + 1) ** 2).reshape(size + 1, -1)[:size, :size]
    names, support = [held.target.classes[c] for c in shown], counts.support[shown].tolist()
    off = cells - np.diag(cells.diagonal())
    worst = (divmod(cell, size) for cell in np.argsort(-off.ravel(), kind="stable")[:10].tolist())
    commonest = [(names[a], names[b], int(off[a, b]), off[a, b] / support[a]) for a, b in worst if off[a, b]]
    return Confusion(names, cells.tolist(), support, commonest)


def mistakes(held: Held) -> list[dict[str, Any]]:
    """The wrong answers that the model was surest of, each row once."""
    dataset, target = held.run.dataset, held.target
    wrong = np.flatnonzero(~held.right)
    if not len(wrong):
        return []
    chunks = np.array_split(wrong, 1 + len(wrong) * target.width // (16 * _CHUNK))
    sure = np.concatenate([confidence(target, held.chances[part], held.predicted[part]) for part in chunks])
    ids = dataset.schema.ids(dataset.frame)
    columns = (dataset.layout.texts or dataset.layout.categories)[:6]

    def names(label: np.ndarray) -> list[str]:
        return [target.classes[c] for c in (np.flatnonzero(label) if label.ndim else [label])]

    found: dict[int, dict[str, Any]] = {}
    for position in np.argsort(-sure, kind="stable"):
        entry = wrong[position]
        row = int(held.rows[entry])
        if len(found) == MOST_MISTAKES:
            break
        if row not in found:
            original = int(dataset.rows[row])
            found[row] = {
                "row": original,
                "id": None if ids is None else ids[original],
                "texts": [(name, _shortened(dataset.prepared.get_column(name)[row])) for name in columns],
                "label": names(held.labels[entry]),
                "given": names(held.predicted[entry]),
                "confidence": float(sure[position]),
            }
    return list(found.values())


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…"
