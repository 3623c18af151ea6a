"""The findings that `train` shows unasked. They are cheap, and an ordinary table has none."""

import numpy as np
import polars as pl

from textstack.audit.drift import sampled, shifts
from textstack.audit.repeats import conflicts, repeated
from textstack.audit.spelling import misspellings
from textstack.base.errors import listed
from textstack.features.store import Layout
from textstack.training.dataset import Dataset
from textstack.training.run import Run

_OUTVOTED = 0.03
_OVERLAP = 0.03
_DRIFT = {"words": 0.25, "values": 0.25, "length": 0.4}
_FEWEST_ROWS = 5
_SAMPLE_ROWS = 1_000
_SHOWN = 5


def serious(run: Run, test: pl.DataFrame | None) -> list[str]:
    """Warnings about the training table, and about `test` as it was read."""
    dataset = run.dataset
    slips = misspellings(run)
    found = [slip.message for slip in slips[:_SHOWN]]
    if rest := slips[_SHOWN:]:
        found.append(f"More labels look misspelt: {listed((slip.label for slip in rest), _SHOWN)}.")
    fingerprints = _raw_fingerprints(dataset.prepared, dataset.layout)
    found += _contradictions(dataset, fingerprints)
    schema = dataset.schema
    for name in dataset.layout.dates:
        schema = schema.without(name, "a test file is expected to have later dates")
    if test is not None and test.height and schema.features:
        prepared = schema.prepare(sampled(test, 10 * _SAMPLE_ROWS))
        found += _overlap(fingerprints, _raw_fingerprints(prepared, dataset.layout)) + _drift(
            dataset, prepared
        )
    return found


def _raw_fingerprints(prepared: pl.DataFrame, layout: Layout) -> np.ndarray:
    """Of the texts as typed, because normalising them again would cost more than all the rest."""
    texts = [prepared.get_column(name).alias(str(place)) for place, name in enumerate(layout.texts)]
    if not texts:
        return np.zeros(prepared.height, np.uint64)
    empty = np.logical_and.reduce([(text == "").to_numpy() for text in texts])
    return np.where(empty, np.uint64(0), pl.DataFrame(texts).hash_rows().to_numpy())


def _contradictions(dataset: Dataset, fingerprints: np.ndarray) -> list[str]:
    # A text may rightly have another label in another category: a review, once for each aspect.
    for name in dataset.layout.categories:
        value = dataset.prepared.get_column(name).alias("").hash().to_numpy()
        fingerprints = np.where(fingerprints == 0, fingerprints, fingerprints * np.uint64(31) + value)
    found = conflicts(dataset.task, fingerprints, dataset.labels)
    if found.outvoted < max(_FEWEST_ROWS, _OUTVOTED * len(fingerprints)):
        return []
    return [
        f"{len(found.rows):,} rows have identical texts with different labels, so at least "
        f"{found.outvoted / len(dataset.rows):.1%} of all rows contradict another. "
        "`textstack audit` lists them."
    ]


def _overlap(ours: np.ndarray, theirs: np.ndarray) -> list[str]:
    """New rows from the same source repeat training rows about as often as those repeat each other."""
    shared = pl.Series(theirs).is_in(pl.Series(ours).implode()).to_numpy() & (theirs != 0)
    usual = repeated(ours).mean()
    noise = 3 * np.sqrt(usual * (1 / len(ours) + 1 / len(theirs)))
    if shared.sum() < _FEWEST_ROWS or shared.mean() < _OVERLAP + usual + noise:
        return []
    return [
        f"Train and test overlap: {shared.mean():.1%} of the test rows have the text of a training row. "
        "A score on them will flatter the model. `textstack audit --test` lists them."
    ]


def _drift(dataset: Dataset, test: pl.DataFrame) -> list[str]:
    large = [shift for shift in shifts(dataset, test, _SAMPLE_ROWS) if shift.exceeds(_DRIFT[shift.measure])]
    if not large:
        return []
    details = "; ".join(f'in "{shift.column}", {shift.detail}' for shift in large[:_SHOWN])
    return [f"The test file drifts from the training table, so the score may not hold on it: {details}."]
