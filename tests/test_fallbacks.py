"""Rows that lack a side column, and what a model says of tables that are unlike its training table."""

import json
import warnings
from functools import cache

import made_up
import numpy as np
import polars as pl
import pytest

from textstack import TextClassifier, TextstackError, TextstackWarning, load
from textstack.model.compact import compact


def tickets(rows, seed):
    """A weak text, a weak subject, and a category that is always filled and agrees with 85% of the labels."""
    random = np.random.default_rng(seed)
    table = made_up.reviews(rows, seed=seed, noise=0.5).drop("id")
    red = (table["label"] == "red").to_numpy()
    subjects = [
        " ".join(random.choice(made_up.FILLER, 2))
        + (" urgent" if is_red == (random.random() < 0.7) else " later")
        for is_red in red
    ]
    return table.with_columns(
        subject=pl.Series(subjects),
        shop=pl.Series(np.where(red == (random.random(rows) < 0.85), "north", "south")),
        coupon=pl.Series(random.choice(["", "A", "B"], rows)),
    )


@cache
def trained(preset="fast"):
    return TextClassifier(preset=preset, metric="accuracy", text=["text", "subject"]).fit(
        tickets(800, 0), "label"
    )


def said(call, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*arguments)
    assert {(each.category, each.filename) for each in caught} <= {(TextstackWarning, __file__)}
    return [str(each.message) for each in caught]


pytestmark = pytest.mark.filterwarnings("ignore::textstack.TextstackWarning")


@pytest.mark.parametrize("preset", ["fast", "standard"])
@pytest.mark.parametrize(("lacking", "fallback"), [("shop", 0), ("subject", 1)])
def test_the_fallbacks_score_holds_without_the_column(preset, lacking, fallback):
    model, new = trained(preset).model_, tickets(2000, 1)
    absent = model.evaluate(new.drop(lacking))
    score = model.fallbacks[fallback].score
    assert absent["score"] == pytest.approx(score, abs=0.04)
    assert score < model.facts["cv_score"] - 0.04
    [warning] = absent["warnings"]
    assert f'no "{lacking}"' in warning
    assert f"{score:.3f}" in warning
    empty = new.with_columns(pl.lit(None, pl.String).alias(lacking))
    assert np.array_equal(model.predict_proba(empty), model.predict_proba(new.drop(lacking)))


def test_a_row_is_answered_alike_in_any_company():
    model, new = trained().model_, tickets(12, 2)
    new[[1, 5], "shop"], new[[2, 5], "subject"] = " ", ""
    assert model.answer(model.prepare(new)).heads.tolist() == [0, 1, 2, 0, 0, 2, *[0] * 6]
    alone = np.concatenate([model.predict_proba(new[row]) for row in range(12)])
    np.testing.assert_allclose(model.predict_proba(new), alone, atol=1e-6)
    assert model.predict(new).tolist() == [model.predict(new[row])[0] for row in range(12)]


def test_a_column_that_training_often_lacked_is_simply_empty():
    model, new = trained().model_, tickets(50, 3).with_columns(coupon=pl.lit(""))
    assert not model.answer(model.prepare(new)).heads.any()
    assert said(model.predict, new)[0].startswith('50 of 50 rows have no "coupon", against 3')


def test_an_empty_cell_that_leaned_to_a_class_does_not_decide_new_rows():
    table, new = tickets(800, 0), tickets(300, 3)
    emptied = (table["label"] == "red").to_numpy() & (np.random.default_rng(0).random(800) < 0.3)
    table = table.with_columns(shop=pl.when(~emptied).then("shop"))
    model = TextClassifier(preset="fast", text=["text", "subject"], category=["shop"]).fit(table, "label")
    assert list(model.predict(new.with_columns(shop=pl.lit("")))) == list(model.predict(new.drop("shop")))


def test_an_export_and_a_bare_list_of_texts_use_the_fallback(tmp_path):
    model, new = trained().model_, tickets(30, 4)
    compact(model).save(tmp_path / "small")
    assert np.array_equal(
        load(tmp_path / "small").predict_proba(new["text"].to_list()), model.predict_proba(new["text"])
    )


def test_a_fallback_has_its_own_threshold():
    table = tickets(3000, 5).filter((pl.col("label") == "green") | (pl.int_range(pl.len()) % 5 == 0))
    model = TextClassifier(preset="fast", metric="f1", ignore=["subject"]).fit(table, "label").model_
    threshold = model.fallbacks[0].head.decision.thresholds[0]
    assert threshold != model.head().decision.thresholds[0]
    texts = table.select("text")
    assert np.array_equal(model.predict(texts) == "red", model.predict_proba(texts)[:, 1] >= threshold)


def test_what_cannot_be_done_without_is_refused_and_not_to_be_added_empty():
    model, new = trained().model_, tickets(5, 6)
    with pytest.raises(TextstackError, match=r'No column "text".*with its values'):
        model.predict(new.drop("text"))
    with pytest.raises(TextstackError, match='no column "shop"'):
        model.predict(new.drop("shop"), member="columns")


def test_ordinary_rows_get_no_warning():
    assert said(trained().predict, tickets(300, 7)) == []


def test_empty_texts_new_categories_and_totals_are_said_alike_everywhere(command, monkeypatch):
    monkeypatch.setattr("textstack.model.streaming._CELLS_AT_ONCE", 7)
    new = tickets(30, 8).drop("label")
    new[[3, 20], "shop"] = "west"
    new[4, "text"], new[4, "subject"] = "", ""
    new = pl.concat([new, pl.DataFrame({"text": ["Total"]})], how="diagonal")
    new.write_csv("new.csv")
    trained().save("model")
    from_python = said(trained().predict, new)
    assert any(warning.startswith("1 of 31 rows has no text") for warning in from_python)
    assert any(
        warning.startswith('2 of 31 rows have a "shop" that training never') for warning in from_python
    )
    assert any(
        warning.startswith("Row 30 (counted from 0) looks like a row of totals") for warning in from_python
    )
    lines = command("predict", "model", "new.csv").stderr.splitlines()
    assert [line.removeprefix("Warning: ") for line in lines if line.startswith("Warning")] == from_python


def test_evaluate_scores_apart_the_rows_that_were_not_trained_on(command):
    old, new = tickets(800, 0).head(100), tickets(60, 9)
    pl.concat([old.with_columns(pl.col("text").str.to_uppercase()), new]).write_csv("both.csv")
    trained().save("model")
    found = json.loads(command("evaluate", "model", "both.csv", "--json").stdout)
    assert (found["rows"], found["seen_in_training"], found["new_rows"]["rows"]) == (160, 100, 60)
    assert found["new_rows"]["scores"] == trained().evaluate(new)["scores"]
    assert "100 of these 160" in found["warnings"][0]
    assert "trained on 100 of these rows" in command("evaluate", "model", "both.csv").stdout
    assert trained().evaluate(old)["new_rows"]["score"] is None

    command("export", "model", "small")
    assert load("small").seen is None
    assert json.loads(command("evaluate", "small", "both.csv", "--json").stdout)["seen_in_training"] is None
