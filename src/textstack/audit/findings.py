"""Run every check on a table and, if there is one, its test file."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from textstack.audit.comparison import Drift, compare
from textstack.audit.label_issues import LabelIssues, find_label_issues
from textstack.audit.repeats import Conflicts, conflicts
from textstack.audit.spelling import Misspelling, misspellings
from textstack.base.options import Options
from textstack.base.progress import Deadline, Reporter
from textstack.base.workers import Workers
from textstack.features.store import Features
from textstack.leaks.columns import Leak, find_leaks
from textstack.schema.columns import Column, Schema
from textstack.schema.frames import lined_up
from textstack.training.dataset import Dataset, make_dataset
from textstack.training.inputs import read_further, read_labelled
from textstack.training.run import Run
from textstack.training.train import train
from textstack.validation.groups import first_equal
from textstack.validation.near import near_repeats
from textstack.validation.repeats import text_fingerprints


@dataclass(frozen=True, eq=False)
class Copies:
    """Rows whose text repeats, or nearly repeats, that of an earlier training row."""

    rows: np.ndarray
    originals: np.ndarray
    similarity: np.ndarray
    identical: np.ndarray


@dataclass(frozen=True, eq=False)
class TestFileFindings:
    frame: pl.DataFrame
    prepared: pl.DataFrame
    copies: Copies
    drift: Drift


@dataclass(frozen=True, eq=False)
class Findings:
    """Training rows are counted among the labelled ones: `run.dataset.rows` gives their place in the file."""

    run: Run
    label_issues: LabelIssues
    conflicts: Conflicts
    copies: Copies
    misspellings: list[Misspelling]
    leaks: list[Leak]
    test: TestFileFindings | None


def audit(options: Options, reporter: Reporter, workers: Workers) -> Findings:
    """Of `options.data` and `options.test`. The out-of-fold predictions are those of the `fast` preset."""
    options = replace(options, preset="fast")
    frame, label, unasked = read_labelled(options, reporter)
    test = None
    if options.test:
        test = lined_up(read_further(options.test, options, (), reporter), frame.columns)
    dataset = make_dataset(frame, label, options, reporter, test, unasked=unasked)
    prepared = None if test is None else dataset.schema.prepare(test, str(options.test), reporter)
    run = train(dataset, options, reporter, workers, Deadline())

    with reporter.task("Comparing the texts", 0):
        fingerprints, copies, overlap = _copies(dataset, prepared, workers)
        test_findings = None
        if test is not None and prepared is not None:
            test_findings = TestFileFindings(
                test, prepared, overlap, compare(dataset, test, prepared, workers)
            )
    return Findings(
        run=run,
        label_issues=find_label_issues(dataset.task, dataset.labels, run.stack.final.probabilities),
        conflicts=conflicts(dataset.task, fingerprints, dataset.labels),
        copies=copies,
        misspellings=misspellings(run),
        leaks=dataset.leaks + _other_leaks(dataset),
        test=test_findings,
    )


def _copies(
    dataset: Dataset, test: pl.DataFrame | None, workers: Workers
) -> tuple[np.ndarray, Copies, Copies]:
    """The training rows' fingerprints, and the copies of training rows in each of the two tables."""
    count = dataset.prepared.height
    frame = dataset.prepared if test is None else dataset.prepared.vstack(test)
    features = Features(frame, dataset.layout, workers)
    fingerprints = text_fingerprints(features, in_order=True)
    first, every = first_equal(fingerprints), np.arange(len(fingerprints))
    distinct = np.flatnonzero((first == every) & (fingerprints != 0))
    near, near_similarity = near_repeats(features, distinct, count)
    identical = first < np.minimum(every, count)
    originals = np.where(identical, first, near[first])
    similarity = np.where(identical, 1.0, near_similarity[first])

    def within(start: int, stop: int) -> Copies:
        rows = start + np.flatnonzero(originals[start:stop] >= 0)
        return Copies(rows - start, originals[rows], similarity[rows], identical[rows])

    return fingerprints[:count], within(0, count), within(count, len(fingerprints))


def _other_leaks(dataset: Dataset) -> list[Leak]:
    """Among the columns that training does not judge: those that the user kept, and the unused ones."""
    schema, known = dataset.schema, {leak.column for leak in dataset.leaks}
    used = [column for column in schema.columns if column.name in schema.features]
    unused = [
        Column(column.name, "category")
        for column in schema.columns
        if column.role == "ignored" and not column.chosen and column.name not in known
    ]
    if not unused and not any(column.chosen for column in used):
        return []
    values = [column.read(dataset.column(column.name)).alias(column.name) for column in unused]
    prepared = pl.DataFrame([*dataset.prepared.get_columns(), *values])
    found = find_leaks(prepared, Schema((*used, *unused)), *dataset.task.as_classes(dataset.labels))
    judged = {column.name for column in used if not column.chosen}
    return [leak for leak in found if leak.column not in judged]
