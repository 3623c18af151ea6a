"""The findings that `train` shows unasked. They are cheap, and an ordinary table has none."""

import numpy as np
import polars as pl

from textstack.audit.drift import sampled, shifts
from textstack.audit.repeats import conflicts, repeated
from textstack.audit.spelling import misspellings
from textstack.base.errors import listed
from textstack.base.progress import Reporter
from textstack.features.store import Layout
from textstack.training.dataset import Dataset
from textstack.training.run import Run, despite_faults

_OUTVOTED = 0.03
"""The share of rows that must contradict another. Lower would warn of the few that most tables have."""
_OVERLAP = 0.03
"""How far the share of repeated test rows must lie above the training table's own, beyond the noise."""
_STANDARD_ERRORS = 3
"""The noise allowed in that difference, so that sampling alone very rarely raises the alarm."""
_DRIFT = {"words": 0.25, "values": 0.25, "length": 0.4}
"""The distance, beyond the noise, that is worth a warning. Smaller shifts are left to `textstack audit`."""
_FEWEST_ROWS = 5
"""In a small table, a row or two would reach the shares above."""
_DRIFT_ROWS = 1_000
_OVERLAP_ROWS = 10_000
"""The samples for the two checks. More rows would show smaller effects, and slow every training."""
_SHOWN = 5
"""The most cases of one kind that are spelt out, so that they do not bury the other warnings."""


def warn_of_findings(run: Run, test: pl.DataFrame | None, reporter: Reporter) -> None:
    with despite_faults("The checks on the data could not be run", reporter.warn):
        for finding in serious(run, test):
            reporter.warn(finding)


def serious(run: Run, test: pl.DataFrame | None) -> list[str]:
    """Warnings about the training table, and about `test` as it was read."""
    dataset = run.dataset
    misspelt = misspellings(run)
    found = [each.message for each in misspelt[:_SHOWN]]
    if rest := misspelt[_SHOWN:]:
        found.append(f"More labels look misspelt: {listed((each.label for each in rest), _SHOWN)}.")
    fingerprints = _raw_fingerprints(dataset.prepared, dataset.layout)
    found += _contradictions(dataset, fingerprints)
    schema = dataset.schema
    for name in dataset.layout.dates:
        schema = schema.without(name, "a test file is expected to have later dates")
    if test is not None and test.height and schema.features:
        # The sample alone might not show how the file spells its numbers.
        schema = schema.settled(schema.evidence(schema.sources(test)))
        prepared = schema.prepare(sampled(test, _OVERLAP_ROWS))
        found += _overlap(fingerprints, _raw_fingerprints(prepared, dataset.layout))
        found += _drift(dataset, prepared)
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


def _overlap(train: np.ndarray, test: np.ndarray) -> list[str]:
    """New rows from the same source repeat training rows about as often as those repeat each other."""
    shared = pl.Series(test).is_in(pl.Series(train).implode()).to_numpy() & (test != 0)
    usual = repeated(train).mean()
    noise = _STANDARD_ERRORS * np.sqrt(usual * (1 / len(train) + 1 / len(test)))
    if shared.sum() < _FEWEST_ROWS or shared.mean() < _OVERLAP + usual + noise:
        return []
    return [
        f"Train and test overlap: {shared.mean():.1%} of the test rows have the text of a training row. "
        "A score on them will flatter the model. `textstack audit --test` lists them."
    ]


def _drift(dataset: Dataset, test: pl.DataFrame) -> list[str]:
    large = [shift for shift in shifts(dataset, test, _DRIFT_ROWS) if shift.exceeds(_DRIFT[shift.measure])]
    if not large:
        return []
    details = "; ".join(f'in "{shift.column}", {shift.detail}' for shift in large[:_SHOWN])
    return [f"The test file drifts from the training table, so the score may not hold on it: {details}."]
