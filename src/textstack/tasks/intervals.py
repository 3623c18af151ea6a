"""Conformal intervals: a new row's error is about as likely to fall anywhere among the out-of-fold errors."""

from dataclasses import dataclass

import numpy as np

from textstack.base.errors import TextstackError
from textstack.base.stored import Stored, require, require_array

_LEVELS = np.arange(1001) / 1000
_ROWS_A_BAND = 500
"""Errors differ with the prediction, so they are kept by bands of it. Each needs rows for its tails."""
_MOST_BANDS = 10


@dataclass(frozen=True, eq=False)
class Errors(Stored):
    centres: np.ndarray
    """`[bands]`: the median prediction in each, rising."""
    quantiles: np.ndarray
    """`[bands, levels]` of the true label less the prediction."""
    rows: int
    """In the smallest band."""

    @classmethod
    def of(cls, labels: np.ndarray, predicted: np.ndarray) -> "Errors":
        count = int(np.clip(len(labels) // _ROWS_A_BAND, 1, _MOST_BANDS))
        bands = np.array_split(np.argsort(predicted, kind="stable"), count)
        # This method takes the k-th of n errors for the level k / (n + 1), which is what makes it conformal.
        quantiles = [np.quantile((labels - predicted)[rows], _LEVELS, method="weibull") for rows in bands]
        return cls(
            np.array([predicted[rows[len(rows) // 2]] for rows in bands]), np.array(quantiles), len(bands[-1])
        )

    def check(self) -> None:
        require_array("centres", self.centres, np.floating, None)
        require_array("quantiles", self.quantiles, np.floating, len(self.centres), len(_LEVELS))
        require(len(self.centres) and self.rows > 0, "a band with rows")

    def interval(self, predicted: np.ndarray, coverage: float) -> np.ndarray:
        """`[rows, 2]`. As many true labels lie below it as above."""
        if not 0 < coverage < 1:
            raise TextstackError(f"--interval is a share between 0 and 1, such as 0.9, not {coverage}.")
        if coverage > (most := (self.rows - 1) / (self.rows + 1)) + 1e-9:
            raise TextstackError(
                f"The model was validated on too few rows for an interval of {coverage:g}. Ask for at most "
                f"{np.floor(most * 1000) / 1000:g}, or train on more rows."
            )
        bounds = []
        for level in ((1 - coverage) / 2, (1 + coverage) / 2):
            by_band = [np.interp(level, _LEVELS, band) for band in self.quantiles]
            bounds.append(predicted + np.interp(predicted, self.centres, by_band))
        return np.column_stack([np.minimum(bounds[0], predicted), np.maximum(bounds[1], predicted)])
