"""When two labels that are numbers disagree. Raters seldom give the very same number, so near is alike."""

import numpy as np
import polars as pl

_APART = 0.5
"""Of the labels' interquartile range. Lower lists more real slips, and more of the raters' usual noise."""


def tolerance(labels: np.ndarray) -> float:
    """The largest difference that is not a disagreement."""
    low, high = np.quantile(labels, [0.25, 0.75])
    return _APART * float(high - low or np.abs(labels - low).mean())


def outvoted(texts: np.ndarray, labels: np.ndarray, within: float) -> np.ndarray:
    """Bool `[rows]`: the label is far from the middle one among the rows with that number in `texts`."""
    middle = pl.col("label").quantile(0.5, "lower").over("text")
    frame = pl.DataFrame({"text": texts, "label": labels})
    return frame.select((pl.col("label") - middle).abs() > within).to_series().to_numpy()
