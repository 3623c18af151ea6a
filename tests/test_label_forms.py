"""Multi-label targets as people keep them, and numbers that may be classes or amounts."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from textstack import load
from textstack.base.errors import TextstackError
from textstack.base.options import Options
from textstack.base.progress import Reporter
from textstack.model.format.tree import pack, unpack
from textstack.schema.frames import as_labels
from textstack.tasks.label_columns import take_label
from textstack.tasks.labels import spread
from textstack.tasks.learn import learn_task
from textstack.training.labelling import learn_labels

QUICK = "--preset", "fast", "--no-report", "--folds", "3"
WORDS = {"fruit": ["apple", "pear"], "tools": ["saw", "drill"], "birds": ["wren", "crow"]}
CLASSES = list(WORDS)
NEW = [["fruit"], ["birds", "tools"], []]


def tagged(rows=150):
    random = np.random.default_rng(0)
    tags = [sorted(random.choice(CLASSES, random.integers(3), replace=False).tolist()) for _ in range(rows)]
    return [text_of(row, random) for row in tags], tags


def text_of(tags, random):
    filler = random.choice(
        ["we", "saw_it", "there", "today", "some", "near", "old", "one", "more"], 5
    ).tolist()
    return " ".join([*(word for tag in tags for word in WORDS[tag]), *filler]).replace("saw_it", "found")


def flags(tags):
    return [int(name in tags) for name in CLASSES]


FORMS = {
    "columns": (CLASSES, lambda tags: list(map(str, flags(tags)))),
    "ticks": (CLASSES, lambda tags: ["x" * flag for flag in flags(tags)]),
    "flags": (["label"], lambda tags: [json.dumps(flags(tags))]),
    "lists": (["label"], lambda tags: [json.dumps(tags)]),
    "joined": (["label"], lambda tags: ["|".join(tags)]),
    "repeated": (["Labels", "Labels"], lambda tags: [*tags, "", ""][:2]),
    "cats": (["cats"], lambda tags: [json.dumps({name: float(name in tags) for name in CLASSES})]),
}
AMBIGUOUS = ("ticks", "joined", "repeated")


def write(path, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows(rows)


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def table_in(form):
    """Writes train.csv and new.csv, and returns the options that name the label."""
    header, cells = FORMS[form]
    write(
        "train.csv",
        [["text", *header], *([text, *cells(tags)] for text, tags in zip(*tagged(), strict=True))],
    )
    write("new.csv", [["text"], *([text_of(tags, np.random.default_rng(1))] for tags in NEW)])
    options = [part for name in dict.fromkeys(header) for part in ("--label", name)]
    return options + ["--label-separator", "|"] * (form == "joined")


@pytest.mark.parametrize("form", FORMS)
def test_a_form_is_learnt_predicted_scored_and_trained_on_again(command, form):
    (header, cells), options = FORMS[form], table_in(form)
    if form in AMBIGUOUS:
        assert "--empty none" in command("train", "train.csv", *options, *QUICK, status=2).stderr
        options += ["--empty", "none"]
    summary = json.loads(command("train", "train.csv", *options, *QUICK, "--out", "m", "--json").stdout)
    assert sorted(summary["classes"]) == (["0", "1", "2"] if form == "flags" else sorted(CLASSES))
    assert summary["rows"] == 150
    assert rows_of(command("predict", "m", "new.csv").stdout) == [header, *map(cells, NEW)]
    assert rows_of(Path("m/oof.csv").read_text())[0][2 : 2 + len(header)] == header
    scored = json.loads(command("evaluate", "m", "train.csv", "--json").stdout)
    assert (scored["rows"], scored["score"]) == (150, 1)
    command("predict", "m", "train.csv", "--abstain", "0.9")

    write("texts.csv", [["text"], *([text] for text in tagged()[0])])
    for suffix in ("csv", "jsonl", "parquet", "xlsx"):
        command("predict", "m", "texts.csv", "--keep", "--proba", "--out", f"own.{suffix}")
        assert json.loads(command("evaluate", "m", f"own.{suffix}", "--json").stdout)["rows"] == 150
        again = json.loads(command("train", f"own.{suffix}", *options, *QUICK, "--json").stdout)
        assert (again["classes"], again["rows"]) == (summary["classes"], 150)


def test_label_columns_in_a_submission_in_python_and_under_thresholds(command):
    command("train", "train.csv", *table_in("columns"), *QUICK, "--out", "m")
    write("labels.csv", [CLASSES[::-1], *[[0, 0, 0]] * 3])
    write("shares.csv", [CLASSES, *[[0.5] * 3] * 3])
    filled = rows_of(command("predict", "m", "new.csv", "--like", "labels.csv").stdout)
    assert filled[1:] == [["0", "0", "1"], ["1", "1", "0"], ["0", "0", "0"]]
    assert 0.5 < float(rows_of(command("predict", "m", "new.csv", "--like", "shares.csv").stdout)[1][0]) < 1

    def predicted(*thresholds, status=0):
        return command(
            "predict", "m", "new.csv", *(f"--threshold={each}" for each in thresholds), status=status
        )

    assert rows_of(predicted("tools=0").stdout)[1] == ["1", "1", "0"]
    assert rows_of(predicted("Fruit=1", "0").stdout)[3] == ["0", "1", "1"]
    assert 'Did you mean "tools"' in predicted("tool=0.2", status=2).stderr
    assert "takes a probability" in predicted("tools", status=2).stderr
    model, new = load("m"), pl.read_csv("new.csv")
    assert model.predict(new, threshold={"birds": 0}).tolist()[0] == ["1", "0", "1"]
    assert model.evaluate(pl.read_csv("train.csv"))["score"] == 1
    assert model.evaluate(pl.read_csv("train.csv"), CLASSES)["score"] == 1
    assert model.evaluate(new, np.array([flags(tags) for tags in NEW]))["score"] == 1


@pytest.mark.parametrize(
    ("no", "yes"), [(0, 1), (False, True), ("No", "Yes"), (None, "x"), (-1, 1), (0.0, 1.0)]
)
def test_columns_come_back_in_their_own_spelling(no, yes):
    frame = pl.DataFrame({"b": [yes, no, yes], "a": [no, yes, yes], "never": [no, no, no]})
    frame = frame.cast({"never": frame["a"].dtype})
    _, label = take_label(frame, frame.columns)
    task = unpack(*pack(learn_task(label)))
    labels = task.encode(label).labels
    assert labels.tolist() == [[1, 0, 0], [0, 1, 0], [1, 1, 0]]
    assert pl.DataFrame(spread(task.decode(labels))).equals(frame)


def test_empty_is_asked_for_only_where_a_row_could_be_read_both_ways():
    label = take_label(pl.DataFrame({"a": [1, 0, None, 1], "b": [0, 1, None, None]}), ["a", "b"])[1]
    assert learn_task(label[:3]).encode(label[:3]).labelled.tolist() == [True, True, False]
    with pytest.raises(TextstackError, match=r"1 of 4 rows.*--empty none"):
        learn_task(label)
    assert learn_task(label, empty="none").encode(label).labelled.all()
    assert learn_task(label, empty="unlabelled").encode(label).labelled.tolist() == [True, True, False, False]
    assert learn_task(pl.Series("y", ["a|b", "a"]), separator="|").classes == ("a", "b")


@pytest.mark.parametrize(
    "cell", ["['a b', 'c']", '["a b","c"]', "['a b' 'c']", "('a b', 'c')", "{'c', 'a b'}", "[a b, c]"]
)
def test_lists_written_in_a_cell(cell):
    label = pl.Series("y", [cell, "[]", None, "['c']"])
    task = learn_task(label)
    encoded = task.encode(label)
    assert task.decode(encoded.labels).to_list() == [["a b", "c"], [], [], ["c"]]
    assert encoded.labelled.tolist() == [True, True, False, True]


def test_what_only_looks_like_several_labels():
    assert learn_task(pl.Series("y", ["[BUG]", "[DOCS]"])).classes == ("[BUG]", "[DOCS]")
    assert learn_task(pl.Series("y", ["[A],[B]", "[A]"]), separator=",").classes == ("[A]", "[B]")
    assert learn_task(pl.Series("y", [[0], [0, 1], [1]])).decode(np.array([[0, 1]])).to_list() == [[1]]
    for second in (["a", "b", "b"], ["x", "y", None]):
        frame = pl.DataFrame({"label": ["a", "b", "a"], "label_2": second})
        assert take_label(frame, ["label"])[0].columns == ["label_2"]


def test_typed_flags_scores_and_matrices_come_back_as_they_were():
    for values in ([[1, 0, 1], [0, 1, 0]], [{"a": 1.0, "b": 0.0}, {"a": 0.0, "b": 1.0}]):
        for label in (pl.Series("y", values), as_labels(values)):
            task = learn_task(label)
            assert task.decode_array(task.encode(label).labels).tolist() == values


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (pl.Series("y", [[f"tag {row}"] for row in range(40)]), "nearly every row"),
        (pl.Series("y", [json.dumps([{"id": row, "choice": "a"}]) for row in range(8)]), "nearly every row"),
        (pl.Series("y", [[0, 1, 1], [1, 0, 0], [1, 0]]), "equally long"),
        (pl.Series("y", [{"by": "Ann", "class": "a"}]), "--label y.by"),
        (take_label(pl.DataFrame({"a": [1, 2, 3], "b": [2, 3, 1]}), ["a", "b"])[1], "a yes or a no"),
    ],
)
def test_refusals(label, message):
    with pytest.raises(TextstackError, match=message):
        learn_task(label)


def test_a_small_table_may_have_one_row_for_each_class():
    assert len(learn_task(pl.Series("y", list("abcdefgh"))).classes) == 8
    assert len(learn_task(pl.Series("y", [[name] for name in "abcdefgh"])).classes) == 8


def test_one_of_several_label_columns_is_not_learnt_from_the_others_in_silence():
    texts, tags = tagged(30)
    frame = pl.DataFrame([flags(row) for row in tags], CLASSES, orient="row").with_columns(
        text=pl.Series(texts)
    )
    for options, warned in ((Options(), True), (Options(ignore=("tools", "birds")), False)):
        reporter = Reporter()
        learn_labels(*take_label(frame, ["fruit"]), options, reporter)
        assert any("tools, birds" in warning for warning in reporter.warnings) == warned


@pytest.mark.parametrize(
    ("name", "spread_of_words", "kind"),
    [
        ("y", 0, "multiclass"),
        ("y", 6, "regression"),
        ("y", 500, "regression"),
        ("rating", 0, "regression"),
        ("intent", 6, "multiclass"),
    ],
)
def test_whole_numbers_are_classes_if_their_name_or_the_texts_say_so(name, spread_of_words, kind):
    random = np.random.default_rng(0)
    values = random.integers(40, size=500)
    topics = np.c_[
        values[:, None] + random.normal(0, spread_of_words, (500, 3)), random.normal(2000, 20, (500, 5))
    ]
    letters = str.maketrans("-0123456789", "zabcdefghij")
    texts = [" ".join(map(str, row)).translate(letters) for row in topics.astype(int)]
    task, _ = learn_labels(pl.DataFrame({"text": texts}), pl.Series(name, values), Options(), Reporter())
    assert task.kind == kind


def test_a_regression_fills_a_submission_and_has_no_class_table(command):
    texts, tags = tagged()
    amounts = [len(row) + place / 1000 for place, row in enumerate(tags)]
    write("train.csv", [["text", "size"], *zip(texts, ["", *amounts[1:]], strict=True)])
    write("new.csv", [["id", "text"], ["a1", "we found one"], ["a2", "apple pear wren crow"]])
    write("sample.csv", [["id", "guess"], ["a2", 0.5], ["a1", 0.5]])
    given = "--test", "new.csv", "--like", "sample.csv"
    trained = command("train", "train.csv", "--label", "size", *QUICK, *given, "--out", "m", "--json")
    assert json.loads(trained.stdout)["kind"] == "regression"
    filled = rows_of(command("predict", "m", "new.csv", "--like", "sample.csv").stdout)
    assert filled == rows_of(Path("m/predictions.csv").read_text())
    assert float(filled[1][1]) > 1 > float(filled[2][1])
    assert rows_of(Path("m/unlabelled.csv").read_text())[0] == ["row", "text", "size"]
    assert command("evaluate", "m", "train.csv").stdout.split()[0] == "metric"


def test_a_number_with_a_unit_is_refused_by_its_cell():
    with pytest.raises(TextstackError, match=r"'3 kg'.*no unit"):
        learn_task(pl.Series("mass", ["3 kg", "4 kg", "9 kg"]), kind="regression")
