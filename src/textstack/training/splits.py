"""The validation that the options ask for."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from textstack.base.errors import TextstackError, listed
from textstack.base.options import Options
from textstack.base.progress import Reporter
from textstack.features.store import Features
from textstack.members.protocol import Job
from textstack.schema.roles import sort_key
from textstack.schema.values import value_codes
from textstack.training.dataset import Dataset
from textstack.validation import folds
from textstack.validation.coverage import Coverage, find_coverage
from textstack.validation.grouped import grouped_splits
from textstack.validation.repeats import Repeats, find_repeats
from textstack.validation.splits import CrossValidation

_HOLDOUT = 0.3
"""The default share of validation rows in a random split. More steady the score, and leave fewer to train."""
_LATEST = 0.5
"""The default share of rows that splits by time validate. More leave the first period less to train on."""
_FEW_VALIDATION_ROWS = 50
"""With fewer, one row moves an accuracy by over two points."""
_DOMINANT_GROUP = 0.5
"""A group with more of the rows than this outweighs all the other folds together."""


@dataclass(frozen=True, eq=False)
class Splitting:
    cv: CrossValidation
    fold_names: list[str]
    """Of each split that has validation rows."""
    repeats: np.ndarray | None
    """A number for each row, shared by rows that repeat each other. None if the user's folds ignore that."""
    common_texts: bool
    """Whether some texts are so common that they are in every fold."""


def make_splits(dataset: Dataset, features: Features, options: Options, reporter: Reporter) -> Splitting:
    repeats = find_repeats(features)
    _describe_repeats(repeats, options, reporter)
    if options.fold_column:
        names, codes = value_codes(dataset.column(options.fold_column), never="-1")
        reporter.note(f'Validation: the {len(names)} folds in "{options.fold_column}".')
        return Splitting(folds.given_folds(codes, repeats.groups), names, None, False)
    split_by = partial(_splits, dataset, options, reporter)
    if options.group:
        cv = grouped_splits(split_by, repeats.groups, value_codes(dataset.column(options.group))[1])
        largest = np.bincount(cv.groups).max() / len(cv.groups)
        if largest > _DOMINANT_GROUP:
            reporter.warn(
                f'One "{options.group}" has {largest:.0%} of the rows, so the score is mostly its own.'
            )
    else:
        cv = split_by(repeats.groups)
    names = [str(fold) for fold in range(_scored_splits(cv))]
    return Splitting(cv, names, repeats.groups, repeats.everywhere > 0)


def _describe_repeats(repeats: Repeats, options: Options, reporter: Reporter) -> None:
    rows = len(repeats.groups)
    message = f"{repeats.identical / rows:.1%} of the rows repeat an earlier row's text"
    if repeats.near:
        message += f", and {repeats.near / rows:.1%} more nearly do"
    if repeats.identical + repeats.near > repeats.everywhere:
        message += ". Your folds may separate them" if options.fold_column else ". Repeats stay in one fold"
    reporter.note(f"{message}.")
    if repeats.everywhere and not options.fold_column:
        tell = reporter.warn if repeats.everywhere > rows / 2 else reporter.note
        tell(
            f"{repeats.everywhere:,} rows repeat a text that fills over a tenth of the table. Such texts are "
            "in every fold. The score holds only if new rows have them as often."
        )


def check_coverage(job: Job, options: Options) -> Coverage | None:
    """Refuse splits that the user chose if they cannot score the model, and warn of what any splits miss."""
    task, cv = job.task, job.cv
    coverage = find_coverage(task, job.labels, cv)
    labels = job.labels[cv.rows if coverage is None else cv.rows[coverage.fair]]
    chosen = options.group or options.fold_column or options.order_by or options.repeats or options.holdout
    if chosen and (not len(labels) or (task.one_class_a_row and labels.min() == labels.max())):
        raise TextstackError(
            "These splits cannot score the model: the validation rows have fewer than two of the train rows' "
            "classes. Hold out more rows, or split by a column that does not follow the label."
        )
    if coverage is not None and len(coverage.unmeasured):
        names = listed((f'"{task.classes[position]}"' for position in coverage.unmeasured), 5)
        job.reporter.warn(
            f"No split both trains and validates on {names}. The model learns such a class from all rows, "
            "but the score does not tell how well, and its probability is not calibrated."
        )
    if 0 < len(labels) < min(_FEW_VALIDATION_ROWS, len(job.labels) / 2):
        job.reporter.warn(f"Only {len(labels)} rows can be scored, so the score is unreliable.")
    return coverage


def _splits(dataset: Dataset, options: Options, reporter: Reporter, groups: np.ndarray) -> CrossValidation:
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
    return cv


def _scored_splits(cv: CrossValidation) -> int:
    return sum(len(split.validation_rows) > 0 for split in cv.splits)
