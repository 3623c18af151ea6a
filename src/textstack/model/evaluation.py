"""A model's scores on a labelled table, with the rows that it was trained on set apart."""

from dataclasses import replace
from typing import Any

import numpy as np

from textstack.base.errors import TextstackError, listed
from textstack.base.progress import Reporter
from textstack.model.answers import Answers
from textstack.tasks.labels import Encoded
from textstack.tasks.protocol import Task

_MANY_SEEN = 0.05
"""Fewer rows than this share hardly move the score, and short texts recur that often by chance."""


def evaluation(
    task: Task, metric: str, encoded: Encoded, answers: Answers, seen: np.ndarray | None, reporter: Reporter
) -> dict[str, Any]:
    """`seen` marks the rows whose texts were trained on. It is None if the model does not know them."""
    result = task.evaluation(metric, encoded, answers.probabilities, answers.predicted)
    if result["unlabelled"]:
        reporter.warn(f"{result['unlabelled']:,} rows have no label, and are not scored.")
    if result["unseen"]:
        unseen = listed((f'"{name}" ({rows:,})' for name, rows in result["unseen"].items()), 10)
        reporter.warn(
            f"The model has never seen these classes, so it cannot predict them: {unseen}. Only accuracy and "
            "F1 count that against it."
        )
    count = new_rows = None
    if seen is not None:
        count = int((seen & encoded.labelled).sum())
        new_rows = _summary(task, metric, replace(encoded, labelled=encoded.labelled & ~seen), answers)
        if count >= _MANY_SEEN * result["rows"]:
            message = (
                f"The model was trained on the texts of {count:,} of these {result['rows']:,} rows, so their "
                "score does not show how it does on new ones."
            )
            if new_rows["score"] is not None:
                message += f" On the other {new_rows['rows']:,}, {metric} is {new_rows['score']:.4f}."
            reporter.warn(message)
    return {**result, "seen_in_training": count, "new_rows": new_rows, "warnings": list(reporter.warnings)}


def _summary(task: Task, metric: str, encoded: Encoded, answers: Answers) -> dict[str, Any]:
    try:
        result = task.evaluation(metric, encoded, answers.probabilities, answers.predicted)
    except TextstackError:
        # No row is left, or none with a class that the model knows.
        return {"rows": int(encoded.labelled.sum()), "score": None, "scores": dict.fromkeys(task.metrics)}
    return {key: result[key] for key in ("rows", "score", "scores")}
