"""Votes of which the label is the winner: a column of counts for each class, or one for each voter."""

from collections.abc import Iterator

import numpy as np

from textstack.leaks.evidence import LEAK, Giveaway, all_but_certain, far_fewer, shuffled_within
from textstack.leaks.sample import Sample, Suspect, constant_errors
from textstack.leaks.values import FEW_VALUES
from textstack.tasks.labels import class_key

_ROWS = 2_000
"""The rows on which votes are counted. More would find smaller effects, and take longer."""
_LEAST_CORRELATION = 0.2
"""Between a class and a column that may hold its votes."""
_CANDIDATES = 3
"""The columns tried for each class, since a table may hold both the counts and their shares."""
_MOST_TIES = 0.3
"""A tie is no mistake, so columns that tie in many rows would pass without giving anything away."""
_SURE = 0.99
"""Counts whose winner removes this share of a constant guess's errors need no other evidence. Flags do."""
_NEEDED = 0.02
"""A column takes part if shuffling it changes the winner in this share of its class's rows."""
_TIE = 0.1
"""The cost of a tie, as a share of a mistake's. It is small because a column that had no vote breaks ties."""
_SHUFFLES = 5


def by_votes(sample: Sample, suspects: list[Suspect]) -> Iterator[Giveaway]:
    if not sample.task.one_class_a_row or len(suspects) < 2:
        return
    rows = sample.balanced(_ROWS)
    classes = sample.classes[rows]
    yield from _counts(sample, [suspect for suspect in suspects if suspect.role == "number"], rows, classes)
    yield from _voters(sample, suspects, rows, classes)


def _counts(
    sample: Sample, numbers: list[Suspect], rows: np.ndarray, classes: np.ndarray
) -> Iterator[Giveaway]:
    if len(numbers) < 2:
        return
    values = np.nan_to_num([suspect.keys[rows] for suspect in numbers])
    baseline, random = constant_errors(classes), np.random.default_rng(0)
    for columns in _assignments(values, classes):
        tally = np.zeros((classes.max() + 1, len(rows)))
        tally[list(columns)] = values[list(columns.values())]
        errors, ties = _outcome(tally, classes)
        if not all_but_certain(errors, baseline) or ties > _MOST_TIES * len(rows):
            continue
        shuffles = (
            np.array([line[shuffled_within(classes, random)] for line in tally]) for _ in range(_SHUFFLES)
        )
        exact = errors <= (1 - _SURE) * baseline and len(np.unique(tally)) > 2
        if not (exact or far_fewer(errors, _mean_errors(shuffles, classes))):
            continue
        names = [numbers[column].name for owner, column in columns.items() if _matters(tally, owner, classes)]
        if len(names) > 1:
            yield _found(sample, names, errors, classes, "largest")


def _assignments(values: np.ndarray, classes: np.ndarray) -> Iterator[dict[int, int]]:
    """Ways to give each class one line of `values` as its votes."""
    sizes = np.bincount(classes)
    centred = values - values.mean(axis=1, keepdims=True)
    sums = np.array([np.bincount(classes, line) for line in centred])
    spreads = np.outer(np.square(centred).sum(axis=1), sizes * (1 - sizes / len(classes)))
    correlations = sums / np.sqrt(spreads + np.finfo(float).tiny)
    candidates = {}
    for owner in np.argsort(-sizes, kind="stable").tolist():
        best = np.argsort(-correlations[:, owner], kind="stable")[:_CANDIDATES]
        if fitting := best[correlations[best, owner] >= _LEAST_CORRELATION].tolist():
            candidates[owner] = fitting
    if len(candidates) < 2:
        return
    (first, anchors), *others = candidates.items()
    for anchor in anchors:
        columns = {first: anchor}
        for owner, fitting in others:
            free = [column for column in fitting if column not in columns.values()]
            lead = np.sign(values[free] - values[anchor])
            upsets = (lead[:, classes == first] > 0).sum(axis=1) + (lead[:, classes == owner] < 0).sum(axis=1)
            if free:
                columns[owner] = free[upsets.argmin()]
        yield columns


def _matters(tally: np.ndarray, owner: int, classes: np.ndarray) -> bool:
    shuffled = tally.copy()
    shuffled[owner] = np.random.default_rng(0).permutation(tally[owner])
    more_errors = _outcome(shuffled, classes)[0] - _outcome(tally, classes)[0]
    return more_errors > _NEEDED * int(np.count_nonzero(classes == owner))


def _voters(
    sample: Sample, suspects: list[Suspect], rows: np.ndarray, classes: np.ndarray
) -> Iterator[Giveaway]:
    positions = {class_key(name): position for position, name in enumerate(sample.task.classes)}
    every = np.arange(len(positions))[:, None]
    voters = {}
    for suspect in suspects:
        if len(suspect.sizes) < len(positions) + FEW_VALUES:
            cells = suspect.cells(np.arange(len(suspect.sizes)))
            votes = np.array([positions.get(class_key(str(cell)), -1) for cell in cells])[suspect.codes]
            if np.count_nonzero(votes >= 0) > LEAK * np.count_nonzero(~suspect.empty):
                voters[suspect.name] = (votes[rows] == every).astype(np.int16)
    if len(voters) < 2:
        return
    tally = np.sum(list(voters.values()), axis=0)
    while len(voters) > 1:
        # A column of class names may have had no vote.
        outcomes = {name: _outcome(tally - votes, classes) for name, votes in voters.items()}
        name = min(outcomes, key=lambda name: _cost(*outcomes[name]))
        if _cost(*outcomes[name]) >= _cost(*_outcome(tally, classes)):
            break
        tally = tally - voters.pop(name)
    errors, ties = _outcome(tally, classes)
    if (
        len(voters) > 1
        and all_but_certain(errors, constant_errors(classes))
        and ties <= _MOST_TIES * len(rows)
    ):
        random = np.random.default_rng(0)
        shuffles = (
            np.sum([votes[:, shuffled_within(classes, random)] for votes in voters.values()], axis=0)
            for _ in range(_SHUFFLES)
        )
        if far_fewer(errors, _mean_errors(shuffles, classes)):
            yield _found(sample, list(voters), errors, classes, "commonest")


def _cost(errors: int, ties: int) -> float:
    return errors + _TIE * ties


def _outcome(tally: np.ndarray, classes: np.ndarray) -> tuple[int, int]:
    """From `[classes, rows]` votes: how many rows' class is not among the winners, and how many tie."""
    winners = tally == tally.max(axis=0)
    wins = winners[classes, np.arange(len(classes))]
    return int((~wins).sum()), int((wins & (winners.sum(axis=0) > 1)).sum())


def _mean_errors(tallies: Iterator[np.ndarray], classes: np.ndarray) -> float:
    return float(np.mean([_outcome(tally, classes)[0] for tally in tallies]))


def _found(sample: Sample, names: list[str], errors: int, classes: np.ndarray, winner: str) -> Giveaway:
    how = (
        f'are like votes: the {winner} gives the label "{sample.task.label}" of '
        f"{1 - errors / len(classes):.1%} of the rows"
    )
    return Giveaway(tuple(names), 1 - errors / constant_errors(classes), how)
