"""The validation that the options ask for."""

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.base.options import Options
from textstack.base.progress import Reporter
from textstack.features.store import Features
from textstack.schema.roles import sort_key
from textstack.schema.values import as_text, category, each, number
from textstack.training.dataset import Dataset
from textstack.validation import folds
from textstack.validation.coverage import find_coverage
from textstack.validation.repeats import text_fingerprints
from textstack.validation.splits import CrossValidation

_HOLDOUT = 0.3
"""The default share of validation rows in a random split. More steady the score, and leave fewer to train."""
_LATEST = 0.5
"""The default share of rows that splits by time validate. More leave the first period less to train on."""
_FEW_VALIDATION_ROWS = 50
"""With fewer, one row moves an accuracy by over two points."""
_DOMINANT_GROUP = 0.5
"""A group with more of the rows than this outweighs all the other folds together."""


def make_validation(
    dataset: Dataset, features: Features, options: Options, reporter: Reporter
) -> tuple[CrossValidation, list[str]]:
    """The splits, and the name of each one that has validation rows."""
    cv, names = _splits(dataset, _groups(dataset, features, options, reporter), options, reporter)
    _check_coverage(dataset, cv, reporter)
    return cv, names


def _groups(dataset: Dataset, features: Features, options: Options, reporter: Reporter) -> np.ndarray:
    fingerprints = text_fingerprints(features)
    groups = folds.repeat_groups(fingerprints)
    filled = np.sort(fingerprints[fingerprints > 0])
    repeats = int((filled[1:] == filled[:-1]).sum())
    grouped = int((groups != np.arange(len(groups))).sum())
    apart = (
        "Your folds may separate them." if options.fold_column else "Repeats stay on one side of each split."
    )
    share = f"{repeats / len(groups):.1%} of the rows repeat an earlier row's text."
    reporter.note(f"{share} {apart}" if grouped else share)
    if repeats > grouped and not options.fold_column:
        tell = reporter.warn if repeats - grouped > len(groups) / 2 else reporter.note
        tell(
            f"{repeats - grouped:,} rows repeat a text that fills over a tenth of the table. Such texts are "
            "in every fold. The score holds only if new rows have them as often."
        )
    if options.group:
        names, codes = _codes(dataset.column(options.group))
        # A row without a group is a group of its own.
        given = np.where(codes < 0, len(names) + np.arange(len(codes)), codes)
        groups = folds.merge_groups(groups, given)
        largest = np.bincount(groups).max() / len(groups)
        if largest > _DOMINANT_GROUP:
            reporter.warn(
                f"One group, with the groups that share texts with it, has {largest:.0%} of the rows."
            )
    return groups


def _check_coverage(dataset: Dataset, cv: CrossValidation, reporter: Reporter) -> None:
    task = dataset.task
    coverage = find_coverage(task, dataset.labels, cv)
    labels = dataset.labels[cv.rows if coverage is None else cv.rows[coverage.fair]]
    if not len(labels) or (task.one_class_a_row and labels.min() == labels.max()):
        raise TextstackError(
            "These splits cannot score the model: the validation rows have fewer than two of the train rows' "
            "classes. Hold out more rows, or split by a column that does not follow the label."
        )
    if coverage is not None and len(coverage.unmeasured):
        names = listed((f'"{task.classes[position]}"' for position in coverage.unmeasured), 5)
        reporter.warn(
            f"No split both trains and validates on {names}. The model learns such a class from all rows, "
            "but the score does not tell how well, and its probability is not calibrated."
        )
    if len(labels) < min(_FEW_VALIDATION_ROWS, len(dataset.labels) / 2):
        reporter.warn(f"Only {len(labels)} rows are held out, so the score is unreliable.")


def _splits(
    dataset: Dataset, groups: np.ndarray, options: Options, reporter: Reporter
) -> tuple[CrossValidation, list[str]]:
    if options.fold_column:
        names, codes = _codes(dataset.column(options.fold_column), never="-1")
        reporter.note(f'Validation: the {len(names)} folds in "{options.fold_column}".')
        return folds.given_folds(codes, groups), names
    strata = dataset.task.strata(dataset.labels)
    if options.order_by:
        times = sort_key(dataset.column(options.order_by), reporter)
        periods = 1 if options.holdout else options.folds
        cv = folds.time_splits(times, groups, periods, options.holdout or _LATEST)
        scheme = (
            f'the latest rows by "{options.order_by}" in {_scored_splits(cv)} periods, '
            "each trained on earlier rows"
        )
    elif options.repeats or options.holdout:
        share = options.holdout or _HOLDOUT
        cv = folds.random_splits(strata, groups, options.repeats or 1, share, options.seed)
        scheme = f"{_scored_splits(cv)} random splits that hold out {share:.0%}"
    else:
        cv = folds.k_fold(strata, groups, options.folds, options.seed)
        scheme = f"{_scored_splits(cv)} stratified folds"
        if options.group:
            scheme += f', grouped by "{options.group}"'
    reporter.note(f"Validation: {scheme}.")
    return cv, [str(fold) for fold in range(_scored_splits(cv))]


def _scored_splits(cv: CrossValidation) -> int:
    return sum(len(split.validation_rows) > 0 for split in cv.splits)


def _codes(column: pl.Series, never: str = "") -> tuple[list[str], np.ndarray]:
    """A column's distinct values in order, and each row's position among them: -1 if missing or `never`."""
    cells = each(as_text(column), category, pl.String)
    names = sorted(set(cells.unique().to_list()) - {"", never}, key=lambda name: (number(name) or 0, name))
    positions = {name: position for position, name in enumerate(names)}
    return names, each(cells, lambda cell: positions.get(cell, -1), pl.Int64).to_numpy()
