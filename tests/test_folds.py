import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textstack import TextstackError
from textstack.validation import folds
from textstack.validation.repeats import repeat_groups


def apart(cv, groups):
    return all(not set(groups[split.train_rows]) & set(groups[split.validation_rows]) for split in cv.splits)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), min_size=2), st.integers(2, 7))
def test_k_fold_validates_each_row_once_and_keeps_groups_whole(rows, count):
    labels, groups = np.array([*rows, (0, 31)]).T
    cv = folds.k_fold(labels, groups, count, 0)
    assert cv.is_partition
    assert apart(cv, groups)
    assert len(cv.splits) == min(count, len(set(groups)))


def test_folds_are_stratified_even_with_large_groups():
    random = np.random.default_rng(0)
    groups = np.concatenate([np.repeat(np.arange(20), 40), np.arange(20, 3000)])
    labels = (random.random(3000) < 0.1)[groups].astype(int)
    validated = [labels[split.validation_rows] for split in folds.k_fold(labels, groups, 5, 0).splits]
    assert np.ptp([len(part) for part in validated]) <= 45
    assert np.ptp([part.sum() for part in validated]) <= 41


def test_empty_texts_and_a_huge_group_are_not_groups():
    fingerprints = np.array([0] * 8 + [7] * 50 + [9] * 3 + list(range(100, 139)), np.uint64)
    assert sorted(np.unique(repeat_groups(fingerprints), return_counts=True)[1])[-2:] == [1, 3]


def test_user_groups_and_repeats_are_joined():
    joined = folds.merge_groups(np.array([0, 0, 2, 3, 4]), np.array([0, 1, 1, 2, 3]))
    assert joined[0] == joined[1] == joined[2]
    assert len(set(joined)) == 3


def test_random_splits_differ_and_only_the_refit_ships():
    labels, groups = np.arange(200) % 4 == 0, np.arange(200)
    *scored, refit = folds.random_splits(labels.astype(int), groups, 9, 0.3, 0).splits
    assert len({split.validation_rows.tobytes() for split in scored}) == 9
    assert {
        (len(split.validation_rows), labels[split.validation_rows].sum(), split.ships) for split in scored
    } == {(60, 15, False)}
    assert (len(refit.train_rows), len(refit.validation_rows), refit.ships) == (200, 0, True)


def test_cross_fitting_never_trains_on_a_validation_row():
    cv = folds.random_splits(np.arange(90) % 2, np.arange(90), 6, 0.3, 0)
    rows, second = cv.over_entries(None, 0)
    assert apart(second, rows)
    assert np.array_equal(second.rows, np.arange(len(rows)))


def test_time_splits_train_only_on_the_past():
    times = np.random.default_rng(0).integers(0, 40, 300).astype(float)
    groups = np.arange(300) % 280
    cv = folds.time_splits(times, groups, 4, 0.5)
    assert len(cv.splits) == 5
    assert all(times[split.train_rows].max() < times[split.validation_rows].min() for split in cv.splits[:-1])
    assert apart(cv, groups)


def test_impossible_splits_are_refused():
    with pytest.raises(TextstackError, match="one group"):
        folds.k_fold(np.arange(10) % 2, np.zeros(10, int), 5, 0)
    with pytest.raises(TextstackError, match="use --group"):
        folds.given_folds(np.arange(500), np.arange(500))
    with pytest.raises(TextstackError, match="two different values"):
        folds.time_splits(np.ones(10), np.arange(10), 3, 0.5)
