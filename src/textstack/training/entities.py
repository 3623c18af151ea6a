"""Columns of customers, authors and the like, whose rows tend to share a label.

Plain folds score rows of customers that training has met. On new customers the model may do far worse.
"""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from textstack.base.progress import Reporter
from textstack.members.protocol import Job
from textstack.schema.values import value_codes
from textstack.tasks.metrics import higher_is_better
from textstack.training.dataset import Dataset
from textstack.training.recipe import Recipe
from textstack.training.scores import Scores, validated
from textstack.validation.folds import k_fold
from textstack.validation.grouped import grouped_splits

_FEWEST_VALUES = 15
"""A column with fewer values, such as a channel or a region, will have the same ones in new rows."""
_LEAST_AGREEMENT = 0.15
"""Cohen's kappa between the labels of two rows with one value."""
_LEAST_DEVIATIONS = 4
"""That agreement must also be this many standard errors above chance."""
_NOTABLE = 0.02
"""A smaller difference between two scores is not worth a second run, or a warning."""
_MOST_COLUMNS = 2
"""Each costs two runs of the light members."""
_FOLDS = 5
_PERSON = re.compile(
    r"customer|client|author|user|sender|account|patient|student|speaker|reviewer|writer|respondent|member|"
    r"employee|caller|thread|conversation|session|用户|客户|作者",
    re.IGNORECASE,
)


def score_unseen_values(
    job: Job, dataset: Dataset, recipe: Recipe | None, scores: Scores, repeats: np.ndarray | None
) -> dict[str, float]:
    """Warn of each such column on whose unseen values the score is notably worse, and return those scores.

    Without a recipe that can be fitted again, the warning has no figure.
    """
    score, found = scores.final.value, {}
    if score is None:
        return {}
    repeats = np.arange(len(job.labels)) if repeats is None else repeats
    for name, codes in _suspects(job, dataset, scores):
        cost = None if recipe is None else _cost_of_grouping(job, recipe.light(), repeats, codes)
        if cost is None:
            finding = "For one that training has not seen, the score may be far lower."
        elif _gain(job.metric, *cost) >= _NOTABLE:
            plain, found[name] = cost
            finding = (
                f"For one that training has not seen, {job.metric} is {found[name]:.3f}, not {plain:.3f}."
            )
        else:
            continue
        job.reporter.warn(
            f'Rows with the same "{name}" tend to share a label. {finding} If new rows will have new ones, '
            f'train with --group "{name}".'
        )
    return found


def _cost_of_grouping(
    job: Job, recipe: Recipe, repeats: np.ndarray, codes: np.ndarray
) -> tuple[float, float] | None:
    """The score of the same members on plain folds, and on folds that keep each value whole."""
    split_by = partial(k_fold, job.task.strata(job.labels), folds=_FOLDS, seed=job.seed)
    found = []
    for cv in (split_by(repeats), grouped_splits(split_by, repeats, codes)) if recipe.members else ():
        _, stack = recipe.fit(replace(job, cv=cv, reporter=Reporter()))
        if (score := validated(job, stack, stack.final).score()) is not None:
            found.append(score)
    return (found[0], found[1]) if len(found) == 2 else None


def _gain(metric: str, score: float, other: float) -> float:
    return score - other if higher_is_better(metric) else other - score


def _suspects(job: Job, dataset: Dataset, scores: Scores) -> list[tuple[str, np.ndarray]]:
    """Each column to try, with each row's value as a number. The one that the splits keep whole is none."""
    layout, final = dataset.layout, scores.final.value
    text_only = scores.by_outcome.get(layout.texts)
    columns_matter = final is not None and (
        text_only is None or text_only.value is None or _gain(job.metric, final, text_only.value) >= _NOTABLE
    )
    found = []
    for column in dataset.schema.columns:
        # A text can betray its author, so a column that names one counts even if the model does not read it.
        named = _PERSON.search(column.name) and column.role != "text"
        if not (named or (columns_matter and column.role == "category")):
            continue
        names, codes = value_codes(dataset.column(column.name))
        if len(names) < _FEWEST_VALUES or (agreement := _agreement(job, codes)) < _LEAST_AGREEMENT:
            continue
        found.append((agreement, column.name, codes))
    return [(name, codes) for _, name, codes in sorted(found, key=lambda each: -each[0])[:_MOST_COLUMNS]]


def _agreement(job: Job, codes: np.ndarray) -> float:
    """Kappa over pairs of rows with one value that the splits may part. 0 if chance could explain it."""
    order = np.random.default_rng(job.seed).permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    first, second = order[:-1], order[1:]
    groups = job.cv.groups
    alike = (codes[first] == codes[second]) & (codes[first] >= 0) & (groups[first] != groups[second])
    task, labels = job.task.as_classes(job.labels)
    classes = task.strata(labels)
    chance = float(np.square(np.bincount(classes) / len(classes)).sum())
    if not alike.any() or chance == 1:
        return 0.0
    excess = float((classes[first] == classes[second])[alike].mean()) - chance
    error = np.sqrt(chance * (1 - chance) / alike.sum())
    return excess / (1 - chance) if excess >= _LEAST_DEVIATIONS * error else 0.0
