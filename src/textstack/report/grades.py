"""The report's figures for grades: how far off the answers are."""

from typing import Any

import numpy as np

from textstack.report.out_of_fold import OutOfFold

_FARTHEST = 3
"""Answers this many grades off, or more, are counted together, so that a long scale gives a short table."""


def distances(oof: OutOfFold) -> dict[str, Any]:
    steps = oof.predicted.astype(np.int64) - oof.labels
    farthest = min(_FARTHEST, len(oof.task.classes) - 1)
    counts = np.bincount(steps.clip(-farthest, farthest) + farthest, minlength=2 * farthest + 1).tolist()
    return {
        "within_one": float((np.abs(steps) <= 1).mean()),
        "mean": float(np.abs(steps).mean()),
        "lines": [
            {"name": _name(step), "rows": rows, "share": rows / len(steps)}
            for step, rows in enumerate(counts, -farthest)
        ],
    }


def _name(step: int) -> str:
    if not step:
        return "Right"
    return f"{abs(step)}{' or more' if abs(step) == _FARTHEST else ''} too {'high' if step > 0 else 'low'}"
