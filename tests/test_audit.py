"""`textstack audit`, and the findings that `train` shows unasked."""

import json
import subprocess
import sys
from pathlib import Path

import made_up
import numpy as np
import polars as pl
import pytest


@pytest.fixture
def audit(command):
    def run(table, *options, test=None):
        table.write_csv("train.csv")
        if test is not None:
            test.write_csv("test.csv")
            options += ("--test", "test.csv")
        return json.loads(command("audit", "train.csv", "--label", "label", "--json", *options).stdout)

    return run


@pytest.fixture
def warnings(command):
    def run(table, test=None, *options):
        table.write_csv("train.csv")
        if test is not None:
            test.write_csv("test.csv")
            options += ("--test", "test.csv")
        options += ("--members", "words-nb", "--preset", "fast", "--no-report", "--json")
        return json.loads(command("train", "train.csv", "--label", "label", *options).stdout)["warnings"]

    return run


def changed(table, column, rows, values):
    return table.with_columns(table[column].scatter(rows, values))


def in_ideographs(table):
    """Each letter becomes a Chinese character, and the spaces go."""
    letters = {ord(" "): None} | {code: 0x4E00 + 7 * code for code in range(ord("a"), ord("z") + 1)}
    return table.with_columns(pl.Series("text", [text.translate(letters) for text in table["text"]]))


@pytest.mark.parametrize(("classes", "script"), [(2, pl.DataFrame), (4, pl.DataFrame), (3, in_ideographs)])
def test_flipped_labels_come_first_with_the_right_one_suggested(audit, classes, script):
    clean = script(made_up.reviews(400, classes, noise=0))
    rows = list(range(5, 400, 40))
    noisy = changed(clean, "label", rows, ["green" if clean[r, "label"] == "red" else "red" for r in rows])
    found = audit(changed(noisy, "label", [0, 1], [None, None]))
    ranked = pl.read_csv(found["files"]["labels"])
    assert sorted(ranked["row"][:10]) == sorted(ranked["id"][:10]) == rows
    assert ranked["suggested"][:10].equals(clean["label"].gather(ranked["row"][:10]))
    assert ranked["text"].equals(clean["text"].gather(ranked["row"]))
    assert ranked["p_label"].is_sorted()
    assert [entry["row"] for entry in found["wrong_labels"]["first"]] == ranked["row"].to_list()


def test_an_extra_and_a_missing_label_are_found_in_a_multi_label_table(audit):
    clean = made_up.tagged(400)
    extra, missing = (clean["label"].index_of(label) for label in ("red", "blue|green"))
    found = audit(changed(clean, "label", [extra, missing], ["red|yellow", "blue"]), "--label-separator", "|")
    suggested = {entry["row"]: entry["suggested"] for entry in found["wrong_labels"]["first"][:2]}
    assert suggested == {extra: "red", missing: "blue|green"}
    assert found["wrong_labels"]["likely"] == 2


def test_a_rare_class_is_not_called_wrong_for_being_rare(audit):
    table = made_up.reviews(600, noise=1).with_columns(label=pl.int_range(600) % 30 == 0)
    assert audit(table)["wrong_labels"]["likely"] <= 2


def test_a_clean_table_has_no_findings(audit, command):
    found = audit(made_up.reviews(300, noise=0), test=made_up.reviews(200, seed=1, noise=0))
    assert found["wrong_labels"]["likely"] == found["conflicts"]["texts"] == 0
    assert found["misspellings"] == found["giveaways"] == found["test"]["drift"]["shifts"] == []
    assert found["test"]["overlap"]["identical"] == 0
    assert abs(found["test"]["drift"]["auc"] - 0.5) < 0.12
    shown = command("audit", "train.csv", "--label", "label", "--test", "test.csv").stdout
    assert "Misspelt labels: none." in shown


def test_repeats_are_listed_with_their_rows_and_labels(audit, command):
    table = made_up.reviews(100, noise=0)
    long = "the parcel came late and the box was badly dented on two of its corners"
    texts = [long, long.upper() + " ", long.replace("two", "too"), "", ""]
    table = changed(table, "text", [10, 20, 30, 40, 50], texts)
    table = changed(table, "label", [0, 10, 20, 30, 40, 50], [None, "red", "green", "green", "red", "green"])
    test = pl.DataFrame({"text": ["new", "new", table[7, "text"], long + "!", ""]})
    found = audit(table, "--duplicates", "copies.csv", test=test)
    assert found["conflicts"]["first"] == [{"rows": [10, 20], "labels": ["green", "red"], "text": long}]
    assert found["duplicates"]["near_with_other_label"] == 1
    copies = pl.read_csv("copies.csv").select("file", "row", "repeats_row", "identical", "label")
    assert copies.rows() == [
        ("train", 20, 10, True, "green"),
        ("train", 30, 10, False, "green"),
        ("test", 2, 7, True, None),
        ("test", 3, 10, False, None),
    ]
    shown = command("audit", "train.csv", "--label", "label", "--test", "test.csv").stdout
    assert "Overlap: 1 of 5 test rows have the text of a training row, and 1 more nearly do." in shown


@pytest.mark.parametrize(
    ("options", "lacking", "used"),
    [((), (), False), (("--category", "verdict"), (), True), ((), ("verdict",), False)],
)
def test_a_column_that_gives_the_label_away_is_named(audit, options, lacking, used):
    table = made_up.mixed().with_columns(verdict="was " + pl.col("label"))
    found = audit(table, *options, test=table.drop(lacking))
    assert [(leak["column"], leak["used"]) for leak in found["giveaways"]] == [("verdict", used)]


def test_columns_that_leak_together_are_one_finding(audit, command):
    table = made_up.reviews(300, classes=3)
    red, even = pl.col("label") == "red", pl.col("id") % 2 == 0
    table = table.with_columns(sent=pl.when(red & even).then(5), paid=pl.when(red & ~even).then(7))
    found = audit(table, "--use", "text", "--use", "sent", "--use", "paid")["giveaways"]
    assert [(leak["column"], leak["figure"], leak["used"]) for leak in found] == [
        ("sent", 1, True),
        ("paid", 1, True),
    ]
    shown = command("audit", "train.csv", "--label", "label").stdout
    assert shown.count('The columns "sent", "paid" are') == shown.count("of the others. Left out.") == 1


def test_the_score_comes_with_its_interval_or_is_null(audit, command):
    found = audit(made_up.reviews(200, noise=0.3))
    assert found["cv_interval"][0] < found["cv_score"] < found["cv_interval"][1]
    assert found["beats_guessing"] is True
    found = audit(made_up.reviews(2))
    assert found["cv_score"] is found["cv_interval"] is None
    assert "(no score)" in command("audit", "train.csv", "--label", "label").stdout


def test_drift_is_traced_to_its_columns(audit):
    test = made_up.mixed(seed=5).with_columns(
        pl.col("text").str.replace_all("a", "ü"),
        pl.col("price") + 10,
        shop=pl.lit("west"),
        label=pl.when(pl.col("id") < 3).then(pl.lit("pink")).otherwise(pl.lit("red")),
    )
    drift = audit(made_up.mixed(), test=test)["test"]["drift"]
    shifts = {(shift["column"], shift["measure"]) for shift in drift["shifts"]}
    assert shifts == {("text", "words"), ("price", "values"), ("shop", "values"), ("label", "labels")}
    assert drift["auc"] > 0.9
    assert drift["unseen_labels"] == {"pink": 3}


def test_drift_of_several_labels_counts_each_label_of_a_row(audit):
    test = made_up.tagged(400, seed=1).with_columns(label=pl.lit("blue|red"))
    [shift] = audit(made_up.tagged(400), "--label-separator", "|", test=test)["test"]["drift"]["shifts"]
    assert (shift["measure"], shift["gap"]) == ("labels", pytest.approx(0.5, abs=0.1))


def test_text_in_the_lists_is_no_formula_and_any_column_name_works(audit):
    table = made_up.reviews(100, noise=0).with_columns(text="=" + pl.col("text"), row=pl.col("id") % 3)
    table = pl.concat([table, table.head(1).with_columns(label=pl.lit("blue"))])
    table = pl.DataFrame([table["label"], table["row"], table["text"].alias("*")])
    found = audit(table, "--duplicates", "copies.csv", test=table.head(2))
    for file in (found["files"]["labels"], "copies.csv"):
        assert pl.read_csv(file).get_column("*")[0].startswith("'=")
    assert pl.read_csv(found["files"]["labels"])[0, "row"] == 100


def test_no_input_and_no_earlier_list_is_replaced(audit, command):
    first, second = (audit(made_up.reviews(40))["files"]["labels"] for _ in range(2))
    assert first != second
    before = Path("train.csv").read_bytes()
    for option in ("--out", "--duplicates"):
        refusal = command("audit", "train.csv", "--label", "label", option, "./train.csv", status=2)
        assert "would replace the input" in refusal.stderr
    assert Path("train.csv").read_bytes() == before


@pytest.mark.parametrize("rows", [0, 1])
def test_tiny_tables_and_tables_without_text_are_audited(audit, warnings, rows):
    table = made_up.reviews(6)
    assert audit(table, test=table.head(rows))["test"]["overlap"]["identical"] == rows
    assert not any("drift" in warning for warning in warnings(table, table.head(rows)))
    numbers = made_up.mixed(40).select("price", "label")
    assert audit(numbers, test=numbers.head(rows))["duplicates"]["identical"] == 0


@pytest.mark.parametrize(
    ("common", "rare", "rows", "misspelt"),
    [
        ("Negative", "Neative", 1, True),
        ("Negative", "Negaitve", 6, True),
        ("Negative", "Negetiv", 1, True),
        ("spam", "spm", 2, True),
        ("not spam", "not_spam", 30, True),
        ("négatif", "negatif", 30, True),
        ("отзыв", "отзвы", 1, True),
        ("产品质量", "产品质亮", 1, True),
        ("relevant", "irrelevant", 6, False),
        ("非常满意", "非常不满意", 6, False),
        ("正面", "负面", 1, False),
        ("level 10", "level 11", 1, False),
        ("plan A", "plan B", 1, False),
        ("1", "-1", 1, False),
        ("1.5", "15", 1, False),
        ("C", "C++", 1, False),
    ],
)
def test_which_labels_look_misspelt(warnings, common, rare, rows, misspelt):
    table = made_up.reviews(200, noise=0).with_columns(pl.col("label").replace("red", common))
    table = changed(table, "label", (table["label"] == common).arg_true()[:rows], [rare] * rows)
    said = [warning for warning in warnings(table) if "misspelling" in warning]
    assert [f'"{rare}" ({rows} ' in warning for warning in said] == ([True] if misspelt else [])


def test_a_similar_name_with_texts_of_its_own_is_no_misspelling(warnings):
    table = made_up.reviews(300, 3, noise=0).filter((pl.col("label") != "blue") | (pl.col("id") < 45))
    assert warnings(table.with_columns(pl.col("label").replace({"red": "Iran", "blue": "Iraq"}))) == []


def test_train_warns_of_contradictions_overlap_and_drift(warnings):
    table = made_up.reviews(300)
    [said] = warnings(pl.concat([table, table.head(30).with_columns(pl.col("label").reverse())]))
    assert "identical texts with different labels" in said
    [said] = warnings(table, pl.concat([table.head(20), made_up.reviews(180, seed=1)]))
    assert "10.0% of the test rows" in said
    [said] = warnings(table, in_ideographs(table))
    assert "0% of its words are familiar" in said


@pytest.mark.parametrize("seed", range(4))
def test_train_raises_no_false_alarm(warnings, seed):
    # Texts that recur at the same rate in new rows, and later dates, are both ordinary.
    table = made_up.mixed(400, seed)
    usual = np.flatnonzero(np.random.default_rng(seed).random(400) < 0.3)
    table = changed(table, "text", usual, "all fine, " + table["label"].gather(usual)).sort("day")
    assert warnings(table.head(300), table.tail(100 // (1 + 3 * seed))) == []


def test_the_alarms_import_no_heavy_library(tmp_path):
    made_up.mixed().write_csv(tmp_path / "table.csv")
    script = """
import sys
from textstack.cli.app import app
app("train table.csv --label label --test table.csv --preset fast --no-report".split(), standalone_mode=False)
assert not {"sklearn", "lightgbm", "scipy.sparse", "scipy.stats"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "overlap" in done.stderr


@pytest.mark.parametrize("form", ["columns", "flags", "scores"])
def test_every_multi_label_form_is_audited_reported_and_explained(command, tmp_path, form):
    marks = np.random.default_rng(0).integers(0, 2, (200, 3))
    words = np.array(["parcel", "invoice", "password"])
    texts = [
        f"note {row % 150} is about the {' and the '.join(words[own > 0])}" for row, own in enumerate(marks)
    ]
    table = pl.DataFrame({"text": texts, **dict(zip("abc", marks.T, strict=True))})
    table[0, "a"] = 1 - table[0, "a"]
    table = table.vstack(table[1].with_columns(b=1 - pl.col("b")))
    labels = ["--label", "a", "--label", "b", "--label", "c"]
    if form != "columns":
        joined = pl.struct if form == "scores" else pl.concat_list
        table, labels = table.select("text", y=joined("a", "b", "c")), ["--label", "y"]
    table.write_ndjson(tmp_path / "t.jsonl")
    table.tail(40).write_ndjson(tmp_path / "new.jsonl")
    said = command("audit", "t.jsonl", *labels, "--test", "new.jsonl", "--duplicates", "d.csv").stdout
    assert "{" not in said
    assert 0 in pl.read_csv(tmp_path / "textstack-audit.csv")["row"][:3]
    assert "could not be" not in command("train", "t.jsonl", *labels, "--preset", "fast", "--out", "m").stderr
    said = command("explain", "m", "note 1 is about the parcel and the password").stdout
    assert said.startswith("Row 0: 0, 2\n" if form == "flags" else "Row 0: a, c\n")
