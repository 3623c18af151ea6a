"""What a user can rely on after `fit`: an honest score, and the same answer however it is asked for."""

import sys

import made_up
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer

from textstack import TextClassifier, TextstackError, load
from textstack.stacking.vote import SoftVote
from textstack.training import train

TABLES = {
    "binary": (made_up.reviews, {}),
    "multiclass": (lambda **size: made_up.reviews(classes=4, **size), {}),
    "multilabel": (made_up.tagged, {"label_separator": "|"}),
    "pairs": (made_up.pairs, {}),
    "mixed": (made_up.mixed, {}),
}


def fast(table, **options):
    return TextClassifier(preset="fast", **options).fit(table, "label")


@pytest.mark.parametrize("kind", TABLES)
def test_predictions_are_the_same_reloaded_alone_and_trained_again(kind, tmp_path):
    make, options = TABLES[kind]
    table, new = make(rows=300), make(rows=300, seed=7)
    fitted = TextClassifier(threads=2, **options).fit(table, "label")
    expected = fitted.predict_proba(new)
    assert fitted.evaluate(new)["score"] > 0.75

    fitted.save(tmp_path / "model")
    reloaded = load(tmp_path / "model")
    np.testing.assert_array_equal(reloaded.predict_proba(new), expected)
    assert reloaded.predict(new).tolist() == fitted.predict(new).tolist()
    for member in reloaded.heads:
        alone = np.vstack([reloaded.predict_proba(new[row], member) for row in range(3)])
        np.testing.assert_allclose(alone, reloaded.predict_proba(new, member)[:3], atol=1e-6)
    again = TextClassifier(threads=1, **options).fit(table, "label")
    np.testing.assert_allclose(again.predict_proba(new), expected, atol=1e-6)


@pytest.mark.parametrize("copies", [1, 5])
@pytest.mark.parametrize("options", [{}, {"preset": "fast", "repeats": 4}])
def test_shuffled_labels_score_at_chance(copies, options):
    scores = []
    for seed in range(3):
        table = made_up.mixed(400, seed).with_columns(pl.col("label").shuffle(seed)).drop("id")
        # Copies differ in case, spacing and price, so only their normalised texts tie them together.
        variants = [
            table.with_columns(pl.col("text").str.to_uppercase() + " " * copy, pl.col("price") + copy)
            if copy
            else table
            for copy in range(copies)
        ]
        scores.append(TextClassifier(metric="auc", **options).fit(pl.concat(variants), "label").cv_score_)
    assert 0.42 < np.mean(scores) < 0.54


def test_a_tuned_threshold_does_not_flatter_noise():
    table = made_up.reviews(600).with_columns(label=pl.Series(np.random.default_rng(0).random(600) < 0.2))
    share = table["label"].mean()
    assert fast(table, metric="f1").cv_score_ <= 2 * share / (1 + share) + 0.02


def test_probabilities_are_calibrated_on_new_rows():
    fitted, new = fast(made_up.reviews(3000, noise=0.4)), made_up.reviews(4000, seed=1, noise=0.4)
    probabilities, red = fitted.predict_proba(new)[:, 1], (new["label"] == "red").to_numpy()
    for rows in (probabilities < 0.5, probabilities >= 0.5):
        assert probabilities[rows].mean() == pytest.approx(red[rows].mean(), abs=0.04)
    assert fitted.cv_score_ == pytest.approx(fitted.evaluate(new)["score"], abs=0.03)


def test_a_column_that_leaks_the_label_is_left_out():
    table = made_up.reviews(noise=0.5).with_columns(outcome=pl.col("label").str.slice(0, 1))
    fitted = fast(table)
    assert fitted.columns_ == {"id": "id", "text": "text", "outcome": "ignored"}
    assert fitted.cv_score_ < 0.9
    assert any('"outcome"' in warning and "--category" in warning for warning in fitted.warnings_)
    kept = fast(table, category="outcome")
    assert kept.cv_score_ == 1
    assert kept.model_.facts["text_only_score"] < 0.9


def test_numbers_and_categories_add_to_the_text():
    fitted = fast(made_up.mixed(1500), metric="auc")
    assert fitted.columns_ == {
        "id": "id",
        "text": "text",
        "shop": "category",
        "price": "number",
        "day": "date",
    }
    assert fitted.cv_score_ > fitted.model_.facts["text_only_score"] + 0.03


def test_missing_values_new_categories_and_other_columns_at_prediction():
    fitted, new = fast(made_up.mixed()), made_up.mixed(20, seed=3)
    as_text = new.cast(pl.String).with_columns(extra=1).select(reversed([*new.columns, "extra"]))
    np.testing.assert_array_equal(fitted.predict_proba(as_text), fitted.predict_proba(new))
    odd = pl.DataFrame(
        {"text": ["", None], "shop": ["west", None], "price": [None, 1e300], "day": [None, None]}
    )
    assert np.isfinite(fitted.predict_proba(odd)).all()
    assert fitted.predict_proba(new.clear()).shape == (0, 2)
    with pytest.raises(TextstackError, match='No column "text"'):
        fitted.predict(new.drop("text"))


@pytest.mark.parametrize("options", [{"group": "batch"}, {"fold_column": "batch"}])
def test_groups_and_given_folds_are_kept(options):
    table = made_up.reviews().with_columns(batch=pl.col("id") % 7 + 10)
    fitted = fast(table, **options)
    oof = fitted.out_of_fold().with_columns(table["batch"])
    assert oof.group_by("batch").agg(pl.col("fold").n_unique())["fold"].max() == 1
    assert fitted.columns_["batch"] == "ignored"
    assert (oof["fold"] == oof["batch"].cast(pl.String)).all() == ("fold_column" in options)


def test_validation_by_time_notices_a_change_that_folds_hide():
    table = made_up.reviews(600, noise=0)
    swapped = pl.col("label").replace({"red": "green", "green": "red"})
    table = table.with_columns(label=pl.when(pl.col("id") >= 480).then(swapped).otherwise("label"))
    by_time = fast(table, order_by="id", holdout=0.2)
    assert by_time.cv_score_ < 0.55 < 0.75 < fast(table).cv_score_
    assert by_time.out_of_fold()["row"].to_list() == list(range(480, 600))


@pytest.mark.parametrize("when", ["early", "late"])
def test_a_class_that_no_split_measures_is_still_predicted(when):
    table = made_up.reviews(400, classes=3, noise=0)
    time = pl.when(pl.col("label") == "blue").then(-1 if when == "early" else 999).otherwise("id")
    fitted = TextClassifier(order_by="time", holdout=0.5).fit(table.with_columns(time=time), "label")
    assert any('No split both trains and validates on "blue"' in warning for warning in fitted.warnings_)
    assert fitted.evaluate(made_up.reviews(300, classes=3, seed=1, noise=0))["score"] > 0.95


@pytest.mark.parametrize("options", [{"order_by": "side", "holdout": 0.2}, {"group": "side"}])
def test_splits_that_follow_the_label_are_refused(options):
    table = made_up.reviews(noise=0).with_columns(side=pl.col("label").rank("dense"))
    with pytest.raises(TextstackError, match="cannot score the model"):
        fast(table, **options)


def test_a_copy_from_another_sender_is_a_repeat():
    table = made_up.reviews(100).drop("id").with_columns(pl.col("label").shuffle(0))
    senders = pl.Series([f"{made_up.FILLER[row % 30]}{row}@example.com" for row in range(400)])
    fitted = fast(pl.concat([table] * 4).with_columns(sender=senders), metric="auc", text=["text", "sender"])
    assert fitted.cv_score_ < 0.65
    assert any(line.startswith("75.0% of the rows repeat") for line in fitted.run_.log)


def test_texts_too_common_to_group_are_reported():
    fitted = fast(pl.concat([made_up.reviews(8).drop("id")] * 30), text="text")
    assert any(line.startswith("96.7% of the rows repeat") for line in fitted.run_.log)
    assert any("in every fold" in warning for warning in fitted.warnings_)


def test_the_simpler_model_is_used_when_the_stack_is_no_better(monkeypatch):
    table, members = made_up.reviews().with_columns(shop=pl.col("id") % 3), ["words-nb", "columns"]
    assert fast(table, members=members, combiner="vote").model_.facts["chosen"] == "vote"
    monkeypatch.setattr(train, "choose_combiners", lambda *_: {"vote": SoftVote()})
    fitted = fast(table, members=members)
    assert fitted.model_.facts["chosen"] == "words-nb"
    assert fitted.cv_score_ == fitted.member_scores_["words-nb"]


def test_twenty_rows_and_classes_of_one_row():
    table = pl.concat([made_up.reviews(19, noise=0), made_up.reviews(1).with_columns(label=pl.lit("rare"))])
    fitted = TextClassifier().fit(table.drop("id"), "label")
    assert fitted.classes_.tolist() == ["green", "rare", "red"]
    assert any('"rare" (1)' in warning for warning in fitted.warnings_)
    assert not any("left out" in warning for warning in fitted.warnings_)
    np.testing.assert_allclose(fitted.predict_proba(table).sum(axis=1), 1)


def test_scikit_learn_can_drive_it():
    table = made_up.reviews()
    X, y = table["text"].to_list(), (table["label"] == "red").to_numpy().astype(int)
    estimator = TextClassifier(preset="fast", metric="auc", members=["words-nb"])
    assert clone(estimator).get_params() == estimator.get_params()
    assert cross_val_score(estimator, X, y, cv=2, scoring="roc_auc").min() > 0.9
    pipeline = Pipeline([("text", FunctionTransformer(lambda frame: frame[["text"]])), ("model", estimator)])
    search = GridSearchCV(pipeline, {"model__folds": [2, 3]}, cv=2).fit(table.to_pandas(), y)
    assert search.best_score_ > 0.9
    assert search.predict(table.to_pandas()).dtype == y.dtype


def test_it_can_be_constructed_under_a_debugger():
    def trace(frame, event, argument):
        # Reading `f_locals` adds the newest variables to the dict that `locals()` returned.
        len(frame.f_locals)
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        estimator = TextClassifier(folds=3)
    finally:
        sys.settrace(earlier)
    assert vars(estimator) == TextClassifier(folds=3).get_params()


def test_labels_come_back_in_the_form_given():
    table = made_up.tagged()
    X, lists = table["text"].to_list(), table["label"].str.split("|").to_list()
    new = ["ruby navy"]
    estimator = TextClassifier(preset="fast")
    assert estimator.fit(X, lists).predict(new).tolist() == [["blue", "red"]]
    assert estimator.fit(X, MultiLabelBinarizer().fit_transform(lists)).predict(new).tolist() == [
        [1, 0, 1, 0]
    ]
    assert fast(table, label_separator="|").predict(new).tolist() == ["blue|red"]
    assert estimator.fit(pd.Series(X), ["red" in tags for tags in lists]).predict(new).tolist() == [True]


cells = st.one_of(st.none(), st.text(max_size=12))
rows = st.tuples(cells, cells, st.none() | st.floats(), st.sampled_from(["NA", "007", "None", "=1", "a,b"]))


@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    st.lists(rows, max_size=30), st.lists(st.text(max_size=4), min_size=3, max_size=3, unique_by=str.strip)
)
def test_any_table_survives_fit_save_load_and_predict(tmp_path, drawn, suffixes):
    names = [f"{start}{suffix}" for start, suffix in zip("^*n", suffixes, strict=True)]
    table = [*drawn, *(("word", "x", 1.0, label) for label in ("NA", "007") * 2)]
    *columns, labels = zip(*table, strict=True)
    types = pl.String, pl.String, pl.Float64
    X = pl.DataFrame([pl.Series(*column) for column in zip(names, columns, types, strict=True)])
    fitted = TextClassifier(preset="fast", text=names[0], category=names[1], number=names[2]).fit(X, labels)
    fitted.save(tmp_path / "model")
    probabilities = load(tmp_path / "model").predict_proba(X)
    np.testing.assert_array_equal(probabilities, fitted.predict_proba(X))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert set(fitted.predict(X)) <= set(labels)
    assert not any("left out" in warning for warning in fitted.warnings_)
