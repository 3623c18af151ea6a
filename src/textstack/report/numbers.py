"""The report's figures for a label that is a number."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from textstack.base.errors import TextstackError
from textstack.report.figures import quoted_row, worst_entries
from textstack.report.out_of_fold import OutOfFold
from textstack.tasks.metrics import METRICS

COVERAGE = 0.9
_WIDTH, _HEIGHT = 240, 200
"""The plotting area of each chart in the templates."""
_MOST_DOTS = 1_000
_CURVE_POINTS = 41
_BINS = 25
"""More of these three show more detail, in a larger page."""
_BANDS = 5
_TAIL = 0.005
"""The share of the rows that may lie beyond each end of an axis, so that an outlier squeezes no chart."""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def over(cls, values: np.ndarray) -> "Axis":
        low, high = (
            np.quantile(values, _TAIL, method="higher"),
            np.quantile(values, 1 - _TAIL, method="lower"),
        )
        return cls(float(low), float(high)) if low < high else cls(float(low) - 1, float(low) + 1)

    @property
    def ticks(self) -> list[float]:
        return [self.low, (self.low + self.high) / 2, self.high]

    def shares(self, values: np.ndarray) -> np.ndarray:
        """How far along it each value is, from 0 to 1."""
        return ((values - self.low) / (self.high - self.low)).clip(0, 1)


def figures(oof: OutOfFold) -> dict[str, Any]:
    every, errors = np.arange(len(oof)), oof.predicted - oof.labels
    bounds = _bounds(oof)
    return {
        "scores": {METRICS[metric].title: oof.score(every, metric) for metric in oof.task.metrics},
        "median_error": float(np.median(np.abs(errors))),
        "bias": float(errors.mean()),
        "coverage": COVERAGE,
        "width": _width(bounds, every),
        "scatter": _scatter(oof, bounds),
        "histogram": _histogram(errors),
        "bands": _bands(oof, bounds),
        "largest": [
            {**quoted_row(oof, entry), "label": oof.labels[entry], "predicted": oof.predicted[entry]}
            for entry in worst_entries(oof, np.argsort(-np.abs(errors), kind="stable"))
        ],
    }


def _bounds(oof: OutOfFold) -> np.ndarray | None:
    """None with too few rows for an interval."""
    try:
        return oof.run.model.head().decision.interval(oof.probabilities, COVERAGE)
    except TextstackError:
        return None


def _width(bounds: np.ndarray | None, entries: np.ndarray) -> float | None:
    return None if bounds is None else float(np.median(np.diff(bounds[entries])))


def _scatter(oof: OutOfFold, bounds: np.ndarray | None) -> dict[str, Any]:
    axis = Axis.over(oof.labels)

    def points(entries: np.ndarray, heights: np.ndarray) -> list[str]:
        across, up = axis.shares(oof.predicted[entries]), axis.shares(heights[entries])
        return [f"{_WIDTH * x:.1f},{_HEIGHT * (1 - y):.1f}" for x, y in zip(across, up, strict=True)]

    shown = oof.random().choice(len(oof), min(len(oof), _MOST_DOTS), replace=False)
    rising = np.argsort(oof.predicted)[np.linspace(0, len(oof) - 1, _CURVE_POINTS).astype(int)]
    band = [] if bounds is None else points(rising, bounds[:, 0]) + points(rising[::-1], bounds[:, 1])
    return {"ticks": axis.ticks, "dots": points(shown, oof.labels), "band": band}


def _histogram(errors: np.ndarray) -> dict[str, Any]:
    axis = Axis.over(np.concatenate([errors, -errors]))
    counts = np.histogram(axis.shares(errors), _BINS, (0, 1))[0]
    most, step = int(counts.max()), _WIDTH / _BINS
    bars = [(step * place, _HEIGHT * count / most, count) for place, count in enumerate(counts.tolist())]
    return {"ticks": axis.ticks, "most": most, "step": step, "bars": bars}


def _bands(oof: OutOfFold, bounds: np.ndarray | None) -> list[dict[str, Any]]:
    """Equal parts of the rows, from the lowest predictions to the highest."""
    return [
        {
            "rows": len(entries),
            "predicted": float(oof.predicted[entries].mean()),
            "label": float(oof.labels[entries].mean()),
            "mae": oof.score(entries, "mae"),
            "width": _width(bounds, entries),
        }
        for entries in np.array_split(np.argsort(oof.predicted, kind="stable"), min(_BANDS, len(oof)))
    ]
