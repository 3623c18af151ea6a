"""The findings as tables to work through, and as JSON. Rows are numbered from 0, as in their files."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from textstack.audit.findings import Copies, Findings
from textstack.audit.repeats import disagree
from textstack.io.write import write_table
from textstack.model.predictions import table
from textstack.tasks.protocol import Task
from textstack.training.dataset import Dataset

_LISTED = 100
"""The most entries in a list of the JSON. The tables hold all."""


def write_label_issues(findings: Findings, path: Path) -> None:
    dataset, found = findings.run.dataset, findings.label_issues
    made = [
        pl.Series("row", dataset.rows[found.rows]),
        _readable(dataset.task, dataset.labels[found.rows]),
        _readable(dataset.task, found.suggested).alias("suggested"),
        pl.Series("p_label", found.of_label.astype(np.float64)),
        *([pl.Series("p_suggested", found.of_suggested.astype(np.float64))] if dataset.task.classes else []),
        pl.Series("likely_wrong", found.likely),
    ]
    ids = dataset.schema.ids(dataset.frame)
    id_names = [] if ids is None else [ids.name]
    names = [*id_names, *dataset.schema.features]
    given = [_taken(dataset.frame.get_column(name), dataset.rows[found.rows]) for name in names]
    columns = table(given, made).get_columns()
    id_columns, cells = columns[: len(id_names)], columns[len(id_names) : len(given)]
    row, *issue = columns[len(given) :]
    write_table([pl.DataFrame([row, *id_columns, *issue, *cells])], path, [cell.name for cell in cells])


def write_copies(findings: Findings, path: Path) -> None:
    dataset, test = findings.run.dataset, findings.test
    parts = [_copy_table(dataset, findings.copies, dataset.prepared, "train")]
    if test:
        parts.append(_copy_table(dataset, test.copies, test.prepared, "test"))
    columns = parts[0].columns
    write_table(parts, path, free_text=columns[columns.index("repeated_label") + 1 :])


def _copy_table(dataset: Dataset, copies: Copies, prepared: pl.DataFrame, file: str) -> pl.DataFrame:
    """Training rows with another label than their original come first. Test rows keep their order."""
    in_train = file == "train"
    first_key = ~_disagree(dataset, copies) if in_train else copies.rows
    order = np.lexsort((copies.originals, ~copies.identical, first_key))
    rows, originals = copies.rows[order], copies.originals[order]
    repeated_labels = _readable(dataset.task, dataset.labels[originals])
    labels = _readable(dataset.task, dataset.labels[rows]) if in_train else repeated_labels.clear(len(rows))
    columns = [
        pl.Series("file", [file] * len(rows), pl.String),
        pl.Series("row", dataset.rows[rows] if in_train else rows),
        pl.Series("repeats_row", dataset.rows[originals]),
        pl.Series("identical", copies.identical[order]),
        pl.Series("similarity", copies.similarity[order].round(3)),
        labels.alias("label"),
        repeated_labels.alias("repeated_label"),
    ]
    for name in dataset.layout.texts:
        repeated = _taken(dataset.prepared.get_column(name), originals)
        columns += [_taken(prepared.get_column(name), rows), repeated.alias(f"repeated_{name}")]
    return table([], columns)


def _readable(task: Task, labels: np.ndarray) -> pl.Series:
    """As in training, but a label in several parts is a list of its classes, which fits one column."""
    decoded = task.decode(labels)
    if decoded.dtype != pl.Struct:
        return decoded
    names = [[task.classes[position] for position in np.flatnonzero(row)] for row in labels]
    return pl.Series("labels", names, pl.List(pl.String))


def _taken(column: pl.Series, rows: np.ndarray) -> pl.Series:
    return column.alias("").gather(rows).alias(column.name)


def _disagree(dataset: Dataset, copies: Copies) -> np.ndarray:
    return disagree(dataset.task, dataset.labels, copies.rows, copies.originals)


def summary(findings: Findings) -> dict[str, Any]:
    """What `audit --json` prints, apart from the files and the warnings."""
    run, copies = findings.run, findings.copies
    dataset, near = run.dataset, ~copies.identical
    return {
        "rows": len(dataset.rows),
        "metric": run.model.metric,
        **{key: run.model.facts[key] for key in ("cv_score", "cv_interval", "beats_guessing")},
        "wrong_labels": _label_issues(findings),
        "conflicts": _conflicts(findings),
        "duplicates": {
            **_copies(dataset, copies, dataset.rows),
            "near_with_other_label": int((near & _disagree(dataset, copies)).sum()),
        },
        "misspellings": [asdict(each) for each in findings.misspellings],
        "giveaways": [
            {
                "column": leak.column,
                "figure": leak.figure,
                "finding": leak.finding,
                "used": leak.column in dataset.schema.features,
            }
            for leak in findings.leaks
        ],
        "test": _test(findings),
    }


def _texts(dataset: Dataset, row: int) -> str:
    return " | ".join(dataset.prepared.get_column(name)[int(row)] for name in dataset.layout.texts)


def _label_issues(findings: Findings) -> dict[str, Any]:
    dataset, found = findings.run.dataset, findings.label_issues
    rows = found.rows[:_LISTED]
    labels = _readable(dataset.task, dataset.labels[rows]).to_list()
    suggested = _readable(dataset.task, found.suggested[:_LISTED]).to_list()
    first = [
        {
            "row": int(dataset.rows[row]),
            "label": labels[place],
            "suggested": suggested[place],
            "p_label": float(found.of_label[place]),
            "text": _texts(dataset, row),
        }
        for place, row in enumerate(rows)
    ]
    return {"doubted": len(found.rows), "likely": int(found.likely.sum()), "first": first}


def _conflicts(findings: Findings) -> dict[str, Any]:
    dataset, found = findings.run.dataset, findings.conflicts
    _, starts, sizes = np.unique(found.first, return_index=True, return_counts=True)
    first = []
    for group in np.argsort(-sizes, kind="stable")[:_LISTED]:
        rows = found.rows[starts[group] : starts[group] + sizes[group]]
        labels = _readable(dataset.task, np.unique(dataset.labels[rows], axis=0)).to_list()
        first.append(
            {
                "rows": dataset.rows[rows[:_LISTED]].tolist(),
                "labels": labels,
                "text": _texts(dataset, rows[0]),
            }
        )
    return {"texts": found.texts, "rows": len(found.rows), "outvoted": found.outvoted, "first": first}


def _copies(dataset: Dataset, copies: Copies, places: np.ndarray) -> dict[str, Any]:
    first = [
        {
            "row": int(places[copies.rows[copy]]),
            "repeats_row": int(dataset.rows[copies.originals[copy]]),
            "identical": bool(copies.identical[copy]),
            "similarity": float(copies.similarity[copy]),
        }
        for copy in np.argsort(copies.identical, kind="stable")[:_LISTED]
    ]
    return {"identical": int(copies.identical.sum()), "near": int((~copies.identical).sum()), "first": first}


def _test(findings: Findings) -> dict[str, Any] | None:
    if (test := findings.test) is None:
        return None
    shifts = [
        {"column": shift.column, "measure": shift.measure, "gap": shift.distance, "detail": shift.detail}
        for shift in test.drift.shifts
    ]
    return {
        "rows": test.frame.height,
        "overlap": _copies(findings.run.dataset, test.copies, np.arange(test.frame.height)),
        "drift": {"auc": test.drift.auc, "shifts": shifts, "unseen_labels": test.drift.unseen_labels},
    }
