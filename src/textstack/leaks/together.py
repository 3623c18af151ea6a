"""Columns from which a class was worked out: by a table of two, the difference of two, or a weighted sum."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from textstack.leaks.evidence import Giveaway, all_but_certain, far_fewer, shuffled_within
from textstack.leaks.linear import best_columns, design, held_out_errors, rough_errors
from textstack.leaks.sample import Sample, Suspect, constant_errors
from textstack.leaks.values import FEW_VALUES, clustered, held_out_right

_ROWS = 800
"""The rows that the rules are fitted to. More would find rules of more columns, and take longer."""
_MOST_CLASSES = 20
"""The largest classes are judged. Those rows hold too few of any other."""
_MOST_PAIRS = 200
"""In a wide table, the pairs of columns that stand nearest each other are tried."""
_ROUGHLY = 0.5
"""For a closer look, a rough fit may leave this share of a constant guess's errors."""
_ROUGHLY_DEPENDENT = 1.3
"""It must also make this many times as many errors once the columns are shuffled within each class."""

Rule = Callable[[np.ndarray, np.ndarray], np.ndarray]


def by_pairs(sample: Sample, suspects: list[Suspect]) -> Iterator[Giveaway]:
    if len(suspects) < 2:
        return
    rows = sample.balanced(_ROWS)
    members = sample.members[:_MOST_CLASSES, rows]
    pairs = (pair for gap in range(1, len(suspects)) for pair in zip(suspects, suspects[gap:], strict=False))
    for first, second in islice(pairs, _MOST_PAIRS):
        for rule, left, right in _rules(first, second, rows):
            codes, ordered = rule(left, right), rule is _difference
            for place in clustered(codes, members):
                member = members[place]
                errors = int((~held_out_right(codes, member, ordered)).sum())
                if not all_but_certain(errors, constant_errors(member), len(members)):
                    continue
                moved = shuffled_within(sample.strata(place)[rows], np.random.default_rng(0))
                if far_fewer(errors, (~held_out_right(rule(left, right[moved]), member, ordered)).sum()):
                    yield _found(sample, (first.name, second.name), place, errors, member)


def _rules(
    first: Suspect, second: Suspect, rows: np.ndarray
) -> Iterator[tuple[Rule, np.ndarray, np.ndarray]]:
    """Ways to make one code of two columns, each with the values that it reads."""
    if first.role == second.role:
        yield _difference if first.ordered else _equal, first.keys[rows], second.keys[rows]
    left, right = _few_codes(first), _few_codes(second)
    if left is not None and right is not None:
        yield _crossed, left[rows], right[rows]


def _few_codes(suspect: Suspect) -> np.ndarray | None:
    if len(suspect.sizes) < FEW_VALUES:
        return suspect.codes
    return None if suspect.filled.all() else suspect.filled.astype(np.int64)


def _difference(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.unique(left - right, return_inverse=True)[1]


def _equal(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left == right).astype(np.int64)


def _crossed(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left * FEW_VALUES + right


def by_sums(sample: Sample, suspects: list[Suspect]) -> Iterator[Giveaway]:
    if len(suspects) < 2 or not sample.names:
        return
    rows = sample.balanced(_ROWS)
    members = sample.members[:_MOST_CLASSES, rows]
    blocks = design(suspects, rows, members)
    if len(blocks) < 2:
        return
    random = np.random.default_rng(0)
    for place, rough in enumerate(rough_errors(blocks, members)):
        member, strata = members[place], sample.strata(place)[rows]
        baseline = constant_errors(member)
        if rough >= _ROUGHLY * baseline:
            continue
        shuffled = {name: block[shuffled_within(strata, random)] for name, block in blocks.items()}
        if rough_errors(shuffled, member[None])[0] <= _ROUGHLY_DEPENDENT * rough:
            continue
        names = best_columns(blocks, member)
        if len(names) < 2:
            continue
        errors = held_out_errors([blocks[name] for name in names], member)
        if all_but_certain(errors, baseline, len(members)) and far_fewer(
            errors, held_out_errors([shuffled[name] for name in names], member)
        ):
            yield _found(sample, tuple(names), place, errors, member)
            return


def _found(sample: Sample, names: tuple[str, ...], place: int, errors: int, member: np.ndarray) -> Giveaway:
    how = (
        f'together tell whether the label is "{sample.names[place]}" in {1 - errors / len(member):.1%} of '
        "held-out rows"
    )
    return Giveaway(names, 1 - errors / constant_errors(member), how)
