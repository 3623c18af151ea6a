"""Scores on tables that invite a wrong one: recurring texts, regular customers, few rows and no signal."""

import json

import made_up
import numpy as np
import polars as pl
import pytest

from textstack import TextClassifier
from textstack.training import nested
from textstack.validation.folds import k_fold
from textstack.validation.recurring import with_recurring


def babble(random, rows, words=12):
    """Texts that have nothing to do with each other."""
    vocabulary = ["".join(random.choice(list("abcdeghiklmnoprstu"), 6)) for _ in range(2000)]
    return [" ".join(random.choice(vocabulary, words)) for _ in range(rows)]


def alerts(seed, stamped):
    """Two tables of the same 24 texts, each with one label. `stamped` makes every row a little different."""
    random = np.random.default_rng(seed)
    services = babble(random, 24, 1)
    for _ in range(2):
        picks = random.integers(24, size=500)
        stamps = [f" at {minute}" if stamped else "" for minute in random.integers(1440, size=500)]
        texts = [
            f"The nightly backup of {services[p]} did not finish in time{s}"
            for p, s in zip(picks, stamps, strict=True)
        ]
        yield pl.DataFrame({"text": texts, "label": [f"team {pick % 3}" for pick in picks]})


@pytest.mark.parametrize("preset", ["fast", "standard"])
@pytest.mark.parametrize("seed", range(3))
def test_texts_that_recur_are_learnt_and_scored_apart(preset, seed):
    train, new = alerts(seed, stamped=False)
    fitted = TextClassifier(preset=preset, metric="accuracy", seed=seed).fit(train, "label")
    assert fitted.score(new, new["label"]) == fitted.model_.facts["recurring_score"] == 1
    assert fitted.cv_score_ < 0.6
    assert fitted.out_of_fold()["row"].to_list() == list(range(500))
    assert any("on unseen texts" in warning for warning in fitted.warnings_)


@pytest.mark.parametrize("seed", range(3))
def test_texts_that_nearly_recur_are_learnt_too(seed):
    train, new = alerts(seed, stamped=True)
    assert TextClassifier(preset="fast", seed=seed).fit(train, "label").score(new, new["label"]) > 0.98


def test_the_command_shows_both_scores(command):
    next(alerts(0, stamped=False)).write_csv("train.csv")
    result = command("train", "train.csv", "--label", "label", "--preset", "fast", "--json")
    summary = json.loads(result.stdout)
    assert f"on unseen texts: {summary['cv_score']:.4f}" in result.stderr
    assert f"On texts that recur: {summary['recurring_score']:.4f}" in result.stderr


@pytest.mark.parametrize("seed", range(5))
def test_only_the_recurring_rows_have_a_repeat_among_the_train_rows(seed):
    random = np.random.default_rng(seed)
    repeats = random.integers(150, size=300)
    cv = with_recurring(k_fold(random.integers(2, size=300), repeats, 2 + seed, seed), repeats, seed)
    for split in cv.splits:
        assert not np.intersect1d(split.train_rows, split.validation_rows).size
        trained_on = np.isin(repeats[split.validation_rows], repeats[split.train_rows])
        assert split.validation_rows[trained_on].tolist() == split.recurring_rows.tolist()
    assert cv.rows[~cv.recurring].tolist() == list(range(300))


def regulars(seed, loyalty, column="buyer"):
    """90 customers, each with a label that a share `loyalty` of their rows have. The texts say nothing."""
    random = np.random.default_rng(seed)
    customers = np.repeat(np.arange(90), 5)
    labels = np.where(
        random.random(450) < loyalty, random.permutation(90)[customers] % 2, random.integers(2, size=450)
    )
    return pl.DataFrame({column: [f"B{n}" for n in customers], "text": babble(random, 450), "label": labels})


@pytest.mark.parametrize("seed", range(3))
def test_customers_who_carry_the_label_get_a_score_for_new_ones(seed):
    fitted = TextClassifier(preset="fast", metric="accuracy").fit(regulars(seed, 0.75), "label")
    unseen = fitted.model_.facts["unseen_value_scores"]["buyer"]
    assert unseen < 0.6 < 0.72 < fitted.cv_score_
    assert any(f"{unseen:.3f}" in warning and '--group "buyer"' in warning for warning in fitted.warnings_)
    assert (
        TextClassifier(preset="fast").fit(regulars(seed, 0), "label").model_.facts["unseen_value_scores"]
        == {}
    )


def test_an_author_who_shows_only_in_the_texts_is_noticed():
    table = regulars(0, 0.9, "author").with_columns(pl.col("text") + " regards " + pl.col("author"))
    fitted = TextClassifier(preset="fast", metric="accuracy", ignore=["author"]).fit(table, "label")
    assert fitted.model_.facts["unseen_value_scores"]["author"] < fitted.cv_score_ - 0.1


@pytest.mark.parametrize("preset", ["fast", "standard"])
@pytest.mark.parametrize("classes", [2, 4])
def test_one_row_a_class_gives_a_working_model_without_a_score(preset, classes, command):
    cues = {name: " ".join(words) for name, words in list(made_up.CUES.items())[:classes]}
    pl.DataFrame({"text": [f"a {cue} thing" for cue in cues.values()], "label": list(cues)}).write_csv(
        "train.csv"
    )
    result = command("train", "train.csv", "--label", "label", "--preset", preset, "--out", "model", "--json")
    summary = json.loads(result.stdout)
    assert [summary[key] for key in ("cv_score", "cv_interval", "beats_guessing")] == [None] * 3
    assert "report.html" in summary["files"]
    made_up.reviews(80, classes, noise=0).write_csv("new.csv")
    assert json.loads(command("evaluate", "model", "new.csv", "--json").stdout)["scores"]["accuracy"] > 0.85
    assert json.loads(command("runs", "--json").stdout)[0]["score"] is None


@pytest.mark.parametrize("seed", range(3))
def test_a_model_that_only_guesses_says_so(seed):
    labels = np.where(np.arange(600) % 40, "fine", "fraud")
    fitted = TextClassifier(preset="fast", metric="accuracy").fit(
        babble(np.random.default_rng(seed), 600), labels
    )
    assert fitted.cv_interval_[0] < fitted.cv_score_ < fitted.cv_interval_[1]
    assert fitted.beats_guessing_ is False
    assert any("no better than guessing" in warning for warning in fitted.warnings_)


def test_a_model_that_has_learnt_beats_guessing():
    fitted = TextClassifier(preset="fast").fit(made_up.reviews(60), "label")
    assert fitted.beats_guessing_ is True
    assert fitted.warnings_ == []


@pytest.mark.parametrize("preset", ["fast", "standard"])
def test_on_a_small_table_a_folds_labels_do_not_reach_its_predictions(preset, monkeypatch):
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {"text": babble(random, 60), "label": random.integers(2, size=60), "fold": np.arange(60) % 5}
    )
    flipped = table.with_columns(
        label=pl.when(pl.col("fold") == 0).then(1 - pl.col("label")).otherwise("label")
    )

    def moved():
        first, second = (
            TextClassifier(preset=preset, metric="auc", fold_column="fold").fit(each, "label").out_of_fold()
            for each in (table, flipped)
        )
        return (first["p_1"] - second["p_1"]).abs().filter(first["fold"] == "0").max()

    assert moved() == 0
    monkeypatch.setattr(nested, "_MOST_ROWS", 0)
    assert moved() > 0.001


def test_python_gives_the_commands_warnings(command):
    table = made_up.reviews(200)
    table[0, "label"] = "gren"
    table.write_csv("train.csv")
    summary = json.loads(
        command("train", "train.csv", "--label", "label", "--preset", "fast", "--json").stdout
    )
    assert any("misspelling" in warning for warning in summary["warnings"])
    assert TextClassifier(preset="fast").fit(table, "label").warnings_ == summary["warnings"]


def with_shared_thanks(table):
    """Every customer also wrote one of a few texts, which chain them all together."""
    thanks = pl.Series(babble(np.random.default_rng(9), 12) * 8).head(90)
    return table.with_columns(
        table["text"]
        .scatter(np.arange(90) * 5, thanks)
        .scatter(np.arange(90) * 5 + 1, thanks.gather(np.arange(90) // 8))
    )


def test_texts_that_chain_the_groups_do_not_collapse_the_folds():
    table = with_shared_thanks(regulars(0, 0.75))
    fitted = TextClassifier(preset="fast", group="buyer").fit(table, "label")
    oof = fitted.out_of_fold().with_columns(table["buyer"])
    assert oof["fold"].value_counts()["count"].to_list() == [90] * 5
    assert oof.group_by("buyer").agg(pl.col("fold").n_unique())["fold"].max() == 1
    assert fitted.model_.facts["unseen_value_scores"] == {}


@pytest.mark.parametrize("options", [{"order_by": "day"}, {"group": "day"}, {"fold_column": "part"}])
def test_customers_are_noticed_under_any_other_splits(options):
    rows = np.random.default_rng(0).permutation(450)
    table = regulars(1, 0.75).with_columns(day=rows // 3, part=rows % 4)
    fitted = TextClassifier(preset="fast", metric="accuracy", ignore=["day", "part"], **options).fit(
        table, "label"
    )
    assert fitted.model_.facts["unseen_value_scores"]["buyer"] < 0.6


def test_a_score_is_not_called_one_on_unseen_texts_if_common_texts_are_in_it():
    table = next(alerts(0, stamped=False))
    table = pl.concat([table, *[table.head(1)] * 100])
    assert (
        TextClassifier(preset="fast").fit(table, "label").run_.scores.scope
        == " on very common or unseen texts"
    )


def test_there_is_no_score_if_most_classes_have_one_row():
    texts = babble(np.random.default_rng(0), 11)
    assert TextClassifier(preset="fast").fit(texts, [*"abcdefghij", "a"]).cv_score_ is None
