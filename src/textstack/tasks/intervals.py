"""Conformal intervals: a new row's error is about as likely to fall anywhere among the out-of-fold errors."""

from dataclasses import dataclass, replace

import numpy as np

from textstack.base.errors import TextstackError
from textstack.base.stored import Stored, require, require_array

_LEVELS = np.arange(1001) / 1000
_ROWS_A_BAND = 500
"""Errors differ with the prediction, so they are kept by bands of it. Each needs rows for its tails."""
_MOST_BANDS = 10
_TRIED_COVERAGES = np.arange(26) / 25
_MOST_TRIED_ROWS = 20_000
"""More of either would place the levels more exactly, and take longer."""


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
        centres = np.array([predicted[rows[len(rows) // 2]] for rows in bands])
        errors = cls(centres, np.array(quantiles), len(bands[-1]))
        some = slice(None, None, 1 + len(labels) // _MOST_TRIED_ROWS)
        return errors._recalibrated(labels[some], predicted[some]) if count > 1 else errors

    def _recalibrated(self, labels: np.ndarray, predicted: np.ndarray) -> "Errors":
        """With the levels moved so that an interval holds the share of these labels that it claims to.

        Between the bands' centres a bound is interpolated. Where many labels lie at an end of their scale, it
        then runs along that end and misses none of them.
        """
        bounds = (self._bounds(predicted, coverage) for coverage in _TRIED_COVERAGES)
        held = [np.mean((low <= labels) & (labels <= high)) for low, high in bounds]
        needed = np.interp(np.abs(2 * _LEVELS - 1), held, _TRIED_COVERAGES)
        levels = (1 + np.sign(_LEVELS - 0.5) * needed) / 2
        return replace(
            self, quantiles=np.array([np.interp(levels, _LEVELS, band) for band in self.quantiles])
        )

    def check(self) -> None:
        require_array("centres", self.centres, np.floating, None)
        require_array("quantiles", self.quantiles, np.floating, len(self.centres), len(_LEVELS))
        require(len(self.centres) and self.rows > 0, "a band with rows")

    def interval(self, predicted: np.ndarray, coverage: float) -> np.ndarray:
        """`[rows, 2]`. As many labels lie below it as above, unless they crowd at an end of their scale."""
        if not 0 < coverage < 1:
            raise TextstackError(f"--interval is a share between 0 and 1, such as 0.9, not {coverage}.")
        if coverage > (most := (self.rows - 1) / (self.rows + 1)) + 1e-9:
            raise TextstackError(
                f"The model was validated on too few rows for an interval of {coverage:g}. Ask for at most "
                f"{np.floor(most * 1000) / 1000:g}, or train on more rows."
            )
        return np.column_stack(self._bounds(predicted, coverage))

    def _bounds(self, predicted: np.ndarray, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        bounds = []
        for level in ((1 - coverage) / 2, (1 + coverage) / 2):
            by_band = [np.interp(level, _LEVELS, band) for band in self.quantiles]
            bounds.append(predicted + np.interp(predicted, self.centres, by_band))
        return np.minimum(bounds[0], predicted), np.maximum(bounds[1], predicted)
