"""scikit-learn's contract, and what the two estimators add to it."""

import copy
import io
import pickle

import joblib
import made_up
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from textstack import TextClassifier, TextRegressor, TextstackError, load

BOTH = pytest.mark.parametrize("kind", [TextClassifier, TextRegressor])
GRADES = ["yellow", "red", "blue", "green"]
"""From the lowest: neither sorted nor on a usual scale."""
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "It compares weights with shuffled, repeated rows. Those get other folds, and the model is the "
        "mean of the folds' models."
    ),
}


def graded(rows=160, seed=0):
    """`text`, and a `label` from 0 to 3 that it tells."""
    table = made_up.reviews(rows, classes=4, seed=seed, noise=0).drop("id")
    return table.with_columns(pl.col("label").replace_strict(GRADES, range(4)))


@BOTH
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_fail_only_as_listed(kind):
    estimator = kind(preset="fast", folds=2, threads=1)
    results = check_estimator(estimator, expected_failed_checks=EXPECTED_FAILURES, on_fail=None)
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}
    assert {each["check_name"] for each in results if each["status"] == "xfail"} == EXPECTED_FAILURES.keys()
    assert sum(each["status"] == "passed" for each in results) > 45


def test_a_regressor_predicts_scores_explains_reports_and_saves(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.3, (2, 400))
    table, new = (graded(400, seed).with_columns(pl.col("label") + noise[seed]) for seed in (0, 1))
    fitted = TextRegressor(preset="fast").fit(table, "label")
    predicted, (low, high) = fitted.predict(new), fitted.predict_interval(new, 0.8).T
    assert fitted.score(new, "label") == pytest.approx(r2_score(new["label"], predicted))
    assert fitted.evaluate(new)["scores"]["rmse"] == pytest.approx(fitted.cv_score_, abs=0.06)
    assert fitted.cv_score_ < 0.45
    assert 0.72 < ((low <= new["label"].to_numpy()) & (new["label"].to_numpy() <= high)).mean() < 0.88
    highest, lowest = fitted.explain(["baran emerald", "baran lemon"])
    assert highest.score > lowest.score
    assert fitted.out_of_fold().height == 400
    fitted.report().save(tmp_path / "report.html")
    fitted.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(new), predicted)


def test_a_regressor_takes_two_whole_numbers_as_numbers():
    fitted = TextRegressor(preset="fast").fit(graded()["text"], graded()["label"] // 2)
    assert len(set(fitted.predict(graded()))) > 2


@pytest.mark.parametrize("options", [{"task": "regression"}, {"metric": "rmse"}])
@pytest.mark.parametrize("table", [graded(), made_up.reviews()])
def test_a_classifier_points_a_regression_to_the_regressor(table, options):
    with pytest.raises(TextstackError, match="Use TextRegressor"):
        TextClassifier(**options).fit(table, "label")


@pytest.mark.parametrize("options", [{"task": "ordinal"}, {"metric": "qwk"}])
@pytest.mark.parametrize("form", ["name", "series", "table"])
def test_an_ordered_categorical_keeps_its_order(form, options):
    table = made_up.reviews(160, classes=4, noise=0).to_pandas()
    table["label"] = pd.Categorical(table["label"], ["unused", *GRADES], ordered=True)
    y = {"name": "label", "series": table["label"], "table": table[["label"]]}[form]
    fitted = TextClassifier(preset="fast", **options).fit(table, y)
    assert fitted.classes_.tolist() == GRADES
    assert (fitted.classes_[fitted.predict_proba(table).argmax(axis=1)] == table["label"]).mean() > 0.9
    assert fitted.score(table, y) > 0.9


def test_an_ordered_categorical_of_plain_classes_is_sorted_and_keeps_its_type():
    table, estimator = graded(), TextClassifier(preset="fast")
    words = pd.Categorical.from_codes(table["label"].to_numpy(), GRADES, ordered=True)
    assert estimator.fit(table["text"], words).classes_.tolist() == sorted(GRADES)
    numbers = pd.Categorical(table["label"].to_numpy(), ordered=True)
    assert estimator.fit(table["text"], numbers).classes_.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("by_name", [True, False])
def test_label_columns_are_one_target_and_no_features(by_name):
    names = ["red", "blue", "green"]
    table = made_up.tagged().select(
        "text", *(pl.col("label").str.contains(name).cast(int).alias(name) for name in names)
    )
    y = names if by_name else table[names]
    fitted = TextClassifier(preset="fast").fit(table, y)
    assert fitted.columns_ == {"text": "text"}
    assert fitted.classes_.tolist() == names
    assert fitted.predict(table.select(text=pl.lit("ruby mossy"))).tolist() == [[1, 0, 1]]
    assert fitted.score(table, y) > 0.9
    assert fitted.score(table, y, np.ones(table.height)) == pytest.approx(fitted.score(table, y))


@BOTH
def test_the_features_seen_in_fit(kind):
    table, estimator = graded().with_columns(shop=pl.lit("north")), kind(preset="fast")
    for X in (table, table.to_pandas(), table.to_arrow(), table.to_dicts()):
        estimator.fit(X, "label", np.ones(160), groups=np.arange(160) // 2)
        assert (estimator.n_features_in_, estimator.feature_names_in_.tolist()) == (2, ["text", "shop"])
    estimator.fit(table["text"].to_list(), table["label"])
    assert estimator.n_features_in_ == 1
    assert not hasattr(estimator, "feature_names_in_")


def test_every_column_of_an_array_of_numbers_is_a_feature():
    y = np.arange(60) % 2
    X = np.column_stack([np.arange(60), y])
    assert TextClassifier(preset="fast").fit(X, y).columns_ == {"1": "number", "2": "number"}


@BOTH
def test_weights_decide_between_labels_that_disagree(kind):
    table = made_up.reviews(300, noise=0)
    red, trusted = (table["label"] == "red").to_numpy(), np.arange(300) % 3 == 0
    y = np.where(trusted, red, ~red).astype(int)
    fitted = kind(preset="fast").fit(table["text"], y, np.where(trusted, 20, 1))
    assert ((fitted.predict(table["text"]) > 0.5) == red).mean() > 0.9
    assert fitted.columns_ == {"text": "text", "sample_weight": "ignored"}


@pytest.mark.parametrize(("kind", "reference"), [(TextClassifier, accuracy_score), (TextRegressor, r2_score)])
def test_score_weighs_the_rows_that_have_a_label(kind, reference):
    table, weights = graded(), np.random.default_rng(0).random(160)
    fitted, y = kind(preset="fast").fit(table, "label"), table["label"].shuffle(0).to_list()
    expected = reference(y[1:], fitted.predict(table)[1:], sample_weight=weights[1:])
    assert fitted.score(table, [None, *y[1:]], weights) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [
        ({}, ["ann", "bob"] * 80, "groups="),
        ({}, [1, -1] * 80, "0 or more"),
        ({}, [1, None] * 80, "finite"),
        ({}, [1, 2], "160 rows"),
        ({"weight": "text"}, [1] * 160, "Keep one"),
    ],
)
def test_wrong_weights_are_refused(options, weights, message):
    with pytest.raises(TextstackError, match=message):
        TextClassifier(**options).fit(graded(), "label", weights)


def test_groups_keep_rows_together():
    groups = np.arange(160) % 10
    folds = TextRegressor(preset="fast").fit(graded(), "label", groups=groups).out_of_fold()["fold"]
    assert len(set(zip(groups, folds, strict=True))) == 10


@BOTH
@pytest.mark.parametrize("routing", [False, True])
def test_searches_and_pipelines_pass_on_the_weights(kind, routing):
    X, y, weights = graded().to_pandas()[["text"]], graded()["label"].to_numpy(), 1 + np.arange(160) % 2
    with sklearn.config_context(enable_metadata_routing=routing):
        estimator, step = kind(preset="fast"), kind.__name__.lower()
        if routing:
            estimator.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(FunctionTransformer(), estimator)
        given = {"sample_weight" if routing else f"{step}__sample_weight": weights}
        assert cross_val_score(pipeline, X, y, cv=KFold(2), params=given).min() > 0.7
        search = GridSearchCV(pipeline, {f"{step}__folds": [2, 3]}, cv=KFold(2)).fit(X, y, **given)
    assert search.best_score_ > 0.7
    assert search.best_estimator_[-1].run_.dataset.frame["sample_weight"].to_list() == weights.tolist()


@pytest.fixture(scope="module", params=[TextClassifier, TextRegressor])
def private(request):
    """An estimator whose warnings quote cells, its table, and cells that must not get out."""
    table = made_up.reviews(240, noise=0.3)
    red, rows = (table["label"] == "red").to_numpy(), np.arange(240)
    labels = np.where(rows % 40 == 0, table["label"].str.to_uppercase(), table["label"])
    table = table.with_columns(
        id=pl.Series([f"case-{row:05}" for row in rows]),
        price=pl.Series(["ask Zebulon", *map(str, rows[1:] % 17)]),
        outcome=pl.Series(np.where(red, "refunded", "dismissed")),
        label=pl.Series(labels if request.param is TextClassifier else red * 2.5),
    )
    fitted = request.param(number="price").fit(table, "label")
    quoted = ["Zebulon", *(["GREEN"] if request.param is TextClassifier else [])]
    assert all(word in " ".join(fitted.warnings_) for word in (*quoted, '"outcome"'))
    return fitted, table[1:20], [*quoted, "refunded", "dismissed", "case-00007", "crimson", table["text"][3]]


def dumped(estimator):
    joblib.dump(estimator, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("dump", [pickle.dumps, dumped])
def test_a_pickle_holds_training_text_only_if_asked(private, dump):
    fitted, new, cells = private
    fitted.explain(new)
    plain, asked = dump(fitted), dump(copy.copy(fitted).set_params(pickle_rows=True))
    encodings = ("utf-8", "utf-32-le")
    assert [cell for cell in cells for each in encodings if cell.encode(each) in plain] == []
    assert [cell for cell in cells if cell.encode() not in asked] == []
    assert joblib.load(io.BytesIO(asked)).out_of_fold().equals(fitted.out_of_fold())


def test_an_unpickled_estimator_does_all_that_needs_no_rows(private, tmp_path):
    fitted, new, _ = private
    warnings = list(fitted.warnings_)
    loaded = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(fitted))))
    assert fitted.warnings_ == fitted.model_.facts["warnings"] == warnings
    assert "pickle_rows" in loaded.warnings_[0]
    assert loaded.evaluate(new) == fitted.evaluate(new)
    assert [each.columns for each in loaded.explain(new)] == [each.columns for each in fitted.explain(new)]
    loaded.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(new), fitted.predict(new))
    for method in (loaded.report, loaded.out_of_fold):
        with pytest.raises(TextstackError, match="pickle_rows=True"):
            method()


def test_a_copy_keeps_the_rows_and_a_clone_is_unfitted(private):
    fitted, new, _ = private
    other = copy.deepcopy(fitted)
    assert other.out_of_fold().equals(fitted.out_of_fold())
    assert other.warnings_ == fitted.warnings_
    assert other.warnings_ is not fitted.warnings_
    np.testing.assert_array_equal(other.predict(new), fitted.predict(new))
    assert vars(clone(fitted)) == fitted.get_params()
