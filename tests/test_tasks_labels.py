"""Labels come back as the user spelt and typed them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from textstack.base.errors import TextstackError
from textstack.base.progress import Reporter
from textstack.model.format.tree import pack, unpack
from textstack.schema.frames import as_labels
from textstack.tasks.learn import learn_task


@pytest.mark.parametrize("copies", [1, 40])
@pytest.mark.parametrize(
    "y", [["NA", "None", "007", "7", "nan"], [10, 2, -1], [True, False], [0.5, 1.0, 2.0], ["好", "坏", "*"]]
)
def test_labels_round_trip_in_spelling_and_type(y, copies):
    series = as_labels(y * copies)
    task = unpack(*pack(learn_task(series)))
    labels = task.encode(series).labels
    classes, positions = np.unique(y * copies, return_inverse=True)
    assert (task.values().tolist(), labels.tolist()) == (classes.tolist(), positions.tolist())
    assert labels.dtype == np.int32
    assert task.decode(labels).equals(series, check_dtypes=True)
    assert task.encode(series.cast(pl.String)).labels.tolist() == labels.tolist()


def test_case_and_outer_spaces_merge_with_a_message():
    reporter = Reporter()
    task = learn_task(pl.Series("y", ["Spam", "Spam", "spam ", "ｓｐａｍ", "ham"]), reporter=reporter)
    assert task.classes == ("Spam", "ham")
    assert '"Spam" = "spam "' in reporter.warnings[0]


def test_missing_and_unseen_labels():
    encoded = learn_task(pl.Series("y", ["a", "b", None, " "])).encode(pl.Series(["B", None, " ", "c", "c"]))
    assert encoded.labels.tolist() == [1, -1, -1, -1, -1]
    assert encoded.labelled.tolist() == [True, False, False, True, True]
    assert encoded.unseen == {"c": 2}


@pytest.mark.parametrize(
    ("y", "asked", "positive"),
    [
        ([1, 1, 0], None, "1"),
        (["Yes", "Yes", "no"], None, "Yes"),
        ([True, True, False], None, "true"),
        (["fraud", "ok", "ok"], None, "fraud"),
        (["fraud", "ok", "ok"], "OK", "ok"),
        ([True, False], False, "false"),
    ],
)
def test_positive_class(y, asked, positive):
    task = learn_task(pl.Series("y", y), positive=asked)
    assert task.classes[task.positive] == positive


def test_joined_labels():
    series, reporter = pl.Series("y", ["b| a", "a", None, "c|b|"]), Reporter()
    assert learn_task(series, reporter=reporter).kind == "multiclass"
    assert '--label-separator "|"' in reporter.warnings[0]
    task = learn_task(series, separator="|", empty="unlabelled")
    encoded = task.encode(series)
    assert encoded.labelled.tolist() == [True, True, False, True]
    assert task.decode(encoded.labels).to_list() == ["a|b", "a", "", "b|c"]


def test_a_comma_in_a_class_name_is_not_taken_for_a_join():
    reporter = Reporter()
    learn_task(pl.Series("y", ["Food, drink", "Arts/crafts", "Sport"]), reporter=reporter)
    assert not reporter.warnings


def test_lists_and_sets_are_multilabel():
    series = as_labels([{10, 2}, [], (2,), None])
    task = learn_task(series)
    encoded = task.encode(series)
    assert encoded.labelled.tolist() == [True, True, True, False]
    assert task.decode(encoded.labels).to_list() == [[2, 10], [], [2], []]


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame, np.ndarray.tolist])
def test_an_indicator_matrix_keeps_its_columns_and_their_order(kind):
    matrix = np.eye(14, 12, -1, dtype=int) * (np.arange(12) != 5)
    series = as_labels(kind(matrix))
    task = learn_task(series)
    assert task.values().tolist() == list(range(12))
    assert (task.encode(series).labels == matrix).all()


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([], {}, "no rows"),
        ([None, None], {}, "No row has a label"),
        (["a", "A"], {}, "only one class"),
        ([n / 7 for n in range(100)], {"kind": "multiclass"}, "continuous"),
        ([f"text {n}" for n in range(100)], {}, "nearly every row"),
        ([n // 3 for n in range(18_000)], {"kind": "multiclass"}, "limit of 5,000"),
        (["ham", "spam"], {"positive": "spm"}, 'Did you mean "spam"'),
        (["a", "b", "c"], {"positive": "a"}, "two classes"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(TextstackError, match=message):
        learn_task(as_labels(y), **options)
