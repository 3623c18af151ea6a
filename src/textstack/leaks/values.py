"""Columns whose values alone give the label, or one class."""

import math
from collections.abc import Iterator

import numpy as np

from textstack.leaks.evidence import CLEAR, LEAK, Giveaway, all_but_certain, few_strays, quoted
from textstack.leaks.sample import Sample, Suspect, constant_errors

FEW_VALUES = 30
"""With more values than this, rows may seldom share one, so numbers and dates are judged by neighbours."""
_LEAST_INFORMATION = 10
"""Under this many nats of label information, as in 14 balanced rows, a perfect match could be luck."""
_CLUSTERED = 0.45
"""How far, from chance at 0 to 1, rows next to each other in value must agree for a closer look."""
_ROWS_A_CUSTOMER, _LOYAL = 10, 0.97
"""A category of many values with fewer rows each is like a list of customers, who are known beforehand and
may well repeat their label. It is a leak only from this figure on."""
_PART = 0.25
"""A column that is filled in at least this share of the rows is also judged on those alone."""
_MOST_OF_A_CLASS, _STRAYS = 0.7, 0.01
"""Values that give away a part of a class must cover this much of it, with this share of other rows."""
_HONEST_RATE = 0.05
"""An honest value is taken to occur in the other classes at least at this share of its rate in its own."""


def by_label(sample: Sample, suspects: list[Suspect]) -> Iterator[Giveaway]:
    """Goodman and Kruskal's lambda on held-out rows: of all rows, or else of those that have a value."""
    if _information(sample.classes) < _LEAST_INFORMATION:
        return
    alone = f'alone gives the label "{sample.task.label}" of'
    for suspect in suspects:
        right, given = held_out_right(suspect.codes, sample.classes, suspect.ordered), ~suspect.empty
        figure = 1 - int((~right).sum()) / constant_errors(sample.classes)
        if figure >= (_LOYAL if _like_customers(suspect) else LEAK):
            yield Giveaway((suspect.name,), figure, f"{alone} {right.mean():.1%} of held-out rows")
        elif _PART <= given.mean() < 1 and not _like_customers(suspect):
            errors, baseline = int((~right[given]).sum()), constant_errors(sample.classes[given])
            if all_but_certain(errors, baseline):
                how = f"{alone} {right[given].mean():.1%} of the held-out rows in which it is filled"
                yield Giveaway((suspect.name,), 1 - errors / baseline, how)


def by_class(sample: Sample, suspects: list[Suspect]) -> Iterator[Giveaway]:
    for suspect in suspects:
        if not _like_customers(suspect) and (found := _one_class(sample, suspect)):
            yield found


def _one_class(sample: Sample, suspect: Suspect) -> Giveaway | None:
    for place in clustered(suspect.codes if suspect.ordered else _pooled(suspect.codes), sample.members):
        member, name = sample.members[place], sample.names[place]
        right = held_out_right(suspect.codes, member, suspect.ordered)
        errors, baseline = int((~right).sum()), constant_errors(member)
        if all_but_certain(errors, baseline, len(sample.names)):
            how = f'alone tells whether the label is "{name}" in {right.mean():.1%} of held-out rows'
            return Giveaway((suspect.name,), 1 - errors / baseline, how)
        if not suspect.ordered and (found := _own_values(sample, suspect, place)):
            return found
    return None


def _own_values(sample: Sample, suspect: Suspect, place: int) -> Giveaway | None:
    """A value or two that only one class has, such as the status "refunded", though not in all its rows."""
    member = sample.members[place]
    hits = np.bincount(suspect.codes[member], minlength=len(suspect.sizes))
    own = (hits >= LEAK * suspect.sizes) & (hits >= _PART * member.sum())
    marked = own[suspect.codes]
    if not marks_most_of(marked, member, len(sample.names)):
        return None
    values = quoted(suspect.cells(np.flatnonzero(own)))
    return Giveaway(
        (suspect.name,),
        float(marked[member].mean()),
        f"is {values} {rates(marked, member, sample.names[place])}",
    )


def marks_most_of(marked: np.ndarray, member: np.ndarray, tried: int) -> bool:
    """Whether most rows of a class are marked, and all but no others."""
    inside, hits, strays = int(member.sum()), int(marked[member].sum()), int(marked[~member].sum())
    if hits < _MOST_OF_A_CLASS * inside or strays > _STRAYS * min(hits, len(member) - inside):
        return False
    evidence = few_strays(strays, hits + strays, inside, len(member) - inside, _HONEST_RATE)
    return evidence >= CLEAR + math.log(tried)


def rates(marked: np.ndarray, member: np.ndarray, name: str) -> str:
    inside, outside = marked[member].mean(), marked[~member].mean()
    return f'in {inside:.1%} of the rows labelled "{name}" and in {outside:.1%} of the others'


def clustered(codes: np.ndarray, members: np.ndarray) -> np.ndarray:
    """A quick screen: the classes whose rows tend to stand next to each other when sorted by code."""
    # NumPy sorts 16-bit integers in linear time. A sample has fewer rows, and so fewer codes, than they hold.
    ordered = members.take(np.argsort(codes.astype(np.uint16), kind="stable"), axis=1)
    changes = np.count_nonzero(ordered[:, 1:] != ordered[:, :-1], axis=1)
    sizes = np.count_nonzero(members, axis=1)
    by_chance = 2 * sizes * (1 - sizes / len(codes))
    return np.flatnonzero(changes <= (1 - _CLUSTERED) * by_chance)


def held_out_right(codes: np.ndarray, classes: np.ndarray, ordered: bool) -> np.ndarray:
    """For each row, whether the other rows with its code, or with the nearest codes, give its class."""
    if ordered and codes.max() >= FEW_VALUES:
        return _right_by_neighbours(codes, classes)
    return _right_by_value(_pooled(codes), classes)


def _right_by_value(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each row, whether its class is the commonest among the other rows with its value."""
    width = int(classes.max(initial=0)) + 1
    cells, cell_of_row, size = np.unique(codes * width + classes, return_inverse=True, return_counts=True)
    value = cells // width
    largest = np.zeros(codes.max(initial=0) + 1, np.int64)
    np.maximum.at(largest, value, size)
    # With the row itself left out, its class must still be ahead of every other.
    near_the_top = np.bincount(value, size >= largest[value] - 1, len(largest))
    wins = (size == largest[value]) & (near_the_top[value] == 1) & (size > 1)
    return wins[cell_of_row]


def _right_by_neighbours(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each row, whether the two rows before it in order of value, or the two after it, have its class."""
    order = np.argsort(codes.astype(np.uint16), kind="stable")
    ordered = classes[order]
    padded = np.concatenate([ordered[2:0:-1], ordered, ordered[-2:-4:-1]])
    before = (padded[:-4] == ordered) & (padded[1:-3] == ordered)
    after = (padded[3:-1] == ordered) & (padded[4:] == ordered)
    right = np.empty(len(codes), bool)
    right[order] = before | after
    return right


def _like_customers(suspect: Suspect) -> bool:
    repeated = suspect.sizes[suspect.sizes > 1]
    return (
        not suspect.ordered and len(repeated) >= FEW_VALUES and float(np.median(repeated)) < _ROWS_A_CUSTOMER
    )


def _pooled(codes: np.ndarray) -> np.ndarray:
    """Values that occur once become one: a remark that only one class ever has leaks that class."""
    return np.where(np.bincount(codes)[codes] == 1, codes.max(initial=0) + 1, codes)


def _information(classes: np.ndarray) -> float:
    counts = np.bincount(classes)
    counts = counts[counts > 0]
    return float(-(counts * np.log(counts / len(classes))).sum())
