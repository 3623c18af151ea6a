"""Hashes of the training texts, so that `evaluate` can tell which of its rows the model was trained on."""

from dataclasses import dataclass

import numpy as np

from textstack.base.stored import Stored, require, require_array
from textstack.features.main_text import identifying_texts
from textstack.features.store import Features
from textstack.validation.repeats import text_fingerprints


@dataclass(frozen=True, eq=False)
class SeenTexts(Stored):
    columns: tuple[str, ...]
    fingerprints: np.ndarray
    """uint64, one for each training row."""
    rows: int

    def check(self) -> None:
        require(self.columns, "a text column")
        require_array("fingerprints", self.fingerprints, np.uint64, self.rows)

    def among(self, features: Features) -> np.ndarray:
        """Bool `[rows]`: the row has a training row's texts, apart from case and spacing."""
        fingerprints = text_fingerprints(features, self.columns)
        return np.isin(fingerprints, self.fingerprints) & (fingerprints != 0)


def remember_texts(features: Features) -> SeenTexts | None:
    columns = identifying_texts(features)
    # Sorted, so that they do not tell which row had which text.
    return (
        SeenTexts(columns, np.sort(text_fingerprints(features, columns)), len(features)) if columns else None
    )
