"""`train`, `predict`, `evaluate`, `thresholds` and `export`, as a user runs them."""

import io
import json
import subprocess
import sys
from pathlib import Path

import made_up
import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from textstack import load

QUICK = "--label", "label", "--preset", "fast", "--no-report"


@pytest.fixture
def files(command):
    made_up.mixed(400).write_csv("train.csv")
    made_up.mixed(60, seed=1).with_columns(pl.col("id").cast(pl.String).str.zfill(4)).write_csv("new.csv")
    return command


@pytest.fixture
def trained(files):
    files("train", "train.csv", *QUICK, "--out", "model")
    return files


def table(result):
    return pl.read_csv(io.StringIO(result.stdout), schema_overrides={"id": pl.String})


def test_train_prints_one_object_that_its_files_bear_out(files):
    result = files("train", "train.csv", *QUICK, "--json", "--metric", "auc", "--test", "new.csv")
    summary, folder = json.loads(result.stdout), Path("textstack-model")
    assert (summary["rows"], summary["classes"], summary["metric"]) == (400, ["green", "red"], "auc")
    assert summary["columns"].items() >= {"id": "id", "text": "text", "price": "number"}.items()
    assert "price" in result.stderr
    assert "precision" in result.stderr
    oof = pl.read_csv(folder / "oof.csv")
    assert oof.columns == ["row", "id", "fold", "label", "p_green", "p_red"]
    assert oof["row"].to_list() == list(range(400))
    assert summary["cv_score"] == pytest.approx(roc_auc_score(oof["label"] == "red", oof["p_red"]))
    by_member = pl.read_csv(folder / "members-oof.csv")
    for name, score in summary["members"].items():
        assert score == pytest.approx(roc_auc_score(oof["label"] == "red", by_member[f"{name}:p_red"]))
    assert pl.read_csv(folder / "members-test.csv").height == 60
    assert (folder / "predictions.csv").read_text() == files("predict", folder, "new.csv", "--proba").stdout
    assert "Cross-validated auc" in (folder / "train.log").read_text()
    assert json.loads((folder / "model.json").read_text())["format_version"] == 2
    assert json.loads(files("train", "train.csv", *QUICK, "--json").stdout)["model"] == "textstack-model-2"


@pytest.mark.parametrize(("value", "expected"), [(0.5, "p_red"), ("red", "label")])
def test_like_copies_the_samples_order_and_kind(files, value, expected):
    ids = pl.read_csv("new.csv", infer_schema=False)["id"].reverse()
    pl.DataFrame({"id": ids, "Answer": value}).write_csv("sample.csv")
    files("train", "train.csv", *QUICK, "--out", "model", "--test", "new.csv", "--like", "sample.csv")
    written = files("predict", "model", "new.csv", "--like", "sample.csv")
    assert Path("model/predictions.csv").read_text() == written.stdout
    plain = table(files("predict", "model", "new.csv", "--proba")).reverse()
    assert table(written).rows() == plain.select("id", expected).rows()


def test_a_column_that_the_test_file_lacks_is_no_feature(files):
    pl.read_csv("new.csv").drop("price").write_csv("new.csv")
    summary = json.loads(files("train", "train.csv", *QUICK, "--json", "--test", "new.csv").stdout)
    assert summary["columns"]["price"] == "ignored"


def test_the_saved_config_repeats_the_run(files):
    Path("run.toml").write_text(
        'label = "label"\nseed = 3\nrepeats = 3\nno-report = true\ncombiner = "vote"\n'
        'members = ["words-nb", {name = "short", kind = "chars-idf", longest = 2, c = 0.3}]\n'
    )
    first = files("train", "train.csv", "--config", "run.toml", "--seed", 4, "--out", "a")
    assert "mean" in first.stdout
    assert "seed = 4" in Path("a/config.toml").read_text()
    files("train", "--config", "a/config.toml", "--out", "b")
    assert Path("a/oof.csv").read_text() == Path("b/oof.csv").read_text()
    assert list(load("b").scorers) == ["words-nb", "short"]


def test_predict_for_a_backlog(trained):
    plain = trained("predict", "model", "new.csv")
    assert table(plain).columns == ["id", "label"]
    assert table(plain)["id"][0] == "0000"
    assert "in training" in plain.stderr
    full = table(trained("predict", "model", "new.csv", "--keep", "--confidence", "--top", 2, "--proba"))
    assert full.columns[:4] == ["id", "text", "label_input", "shop"]
    assert (full["top_1_p"] == full.select(pl.max_horizontal("p_red", "p_green")).to_series()).all()
    assert (full["confidence"] == np.where(full["label"] == "red", full["p_red"], full["p_green"])).all()
    for name, read in (
        ("p.parquet", pl.read_parquet),
        ("p.jsonl", pl.read_ndjson),
        ("p.xlsx", pl.read_excel),
    ):
        trained("predict", "model", "new.csv", "--out", name)
        assert read(name).rows() == table(plain).rows()


def test_kept_text_does_not_become_a_formula(trained):
    pl.read_csv("new.csv").with_columns(text="=" + pl.col("text"), id=pl.lit("-a")).write_csv("new.csv")
    kept = table(trained("predict", "model", "new.csv", "--keep"))
    assert kept["text"].str.starts_with("'=").all()
    assert set(kept["id"]) == {"-a"}


def test_rules_hold_on_new_rows_without_training_again(command):
    made_up.mixed(3000).write_csv("train.csv")
    (new := made_up.mixed(12000, seed=1)).write_csv("new.csv")
    command("train", "train.csv", *QUICK, "--out", "model", "--positive", "red")
    strict = table(command("predict", "model", "new.csv", "--threshold", 0.9, "--proba"))
    assert ((strict["label"] == "red") == (strict["p_red"] >= 0.9)).all()
    precise = table(command("predict", "model", "new.csv", "--min-precision", 0.93))["label"] == "red"
    assert (new["label"].filter(precise) == "red").mean() == pytest.approx(0.93, abs=0.025)
    sure = table(command("predict", "model", "new.csv", "--abstain", 0.93))["label"]
    assert 0 < sure.null_count() < 12000
    assert (sure == new["label"]).mean() == pytest.approx(0.93, abs=0.025)
    assert len(command("thresholds", "model").stdout.splitlines()) == 20


def test_evaluate_counts_unseen_classes_as_wrong(trained):
    new = pl.read_csv("new.csv")
    truth = ["blue"] * 5 + new["label"].to_list()[5:]
    new.with_columns(label=pl.Series(truth)).write_csv("new.csv")
    result = trained("evaluate", "model", "new.csv", "--json")
    found = json.loads(result.stdout)
    assert found["unseen"] == {"blue": 5}
    assert "never seen" in result.stderr
    assert found["score"] == pytest.approx(f1_score(truth, load("model").predict(new), average="macro"))


def test_unlabelled_rows_are_counted_and_predicted(command):
    rows = made_up.reviews(noise=0)
    rows.with_columns(label=pl.when(pl.col("id") % 10 > 0).then("label")).write_csv("train.csv")
    summary = json.loads(command("train", "train.csv", *QUICK, "--out", "model", "--json").stdout)
    assert summary["rows"] == 180
    assert any("20 of 200 rows have no label" in warning for warning in summary["warnings"])
    assert (
        pl.read_csv("model/unlabelled.csv").select("row", "label").rows()
        == rows[::10].select("id", "label").rows()
    )
    oof = pl.read_csv("model/oof.csv")
    assert (oof["row"] == oof["id"]).all()


def test_export_keeps_predictions_and_nothing_else(trained):
    trained("export", "model", "small")
    assert {path.name for path in Path("small").iterdir()} == {"model.json", "weights.safetensors"}
    arguments = "new.csv", "--proba", "--abstain", 0.8
    assert trained("predict", "small", *arguments).stdout == trained("predict", "model", *arguments).stdout
    words = made_up.mixed(400)["text"][0].encode()
    assert not any(words in path.read_bytes() for path in Path("small").iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("missing.csv", "--label", "label"), "missing.csv"),
        (("train.csv",), "Name the label column with --label"),
        (("train.csv", "--label", "lable"), 'Did you mean "label"?'),
        (("one.csv", "--label", "label"), "only one class"),
        (("train.csv", *QUICK, "--members", "tres"), 'Did you mean "trees"?'),
        (("train.csv", *QUICK, "--metric", "f2"), 'Did you mean "f1"?'),
        (("train.csv", *QUICK, "--config", "key.toml"), 'Did you mean "folds"?'),
        (("train.csv", *QUICK, "--config", "setting.toml"), 'Did you mean "leaves"?'),
        (("train.csv", *QUICK, "--config", "type.toml"), "takes a whole number"),
        (("train.csv", *QUICK, "--folds", 1), "at least 2"),
        (("train.csv", *QUICK, "--folds", 3, "--repeats", 2), "Keep one"),
        (("train.csv", *QUICK, "--test", "renamed.csv"), 'The text column "text"'),
        (("train.csv", *QUICK, "--like", "new.csv"), "--test"),
        (("train.csv", *QUICK, "--text", "label"), "is the label"),
        (("train.csv", *QUICK, "--test", "absent.csv"), "absent.csv"),
    ],
)
def test_a_mistake_names_its_cause_and_writes_nothing(files, arguments, message):
    made_up.reviews().with_columns(label=pl.lit("red")).write_csv("one.csv")
    made_up.mixed().rename({"text": "body"}).write_csv("renamed.csv")
    Path("key.toml").write_text("fold = 3")
    Path("type.toml").write_text('folds = "three"')
    Path("setting.toml").write_text('members = [{name = "trees", leafs = 3}]')
    before = set(Path().iterdir())
    assert message in files("train", *arguments, status=2).stderr
    assert set(Path().iterdir()) == before


def test_a_missing_column_leaves_the_earlier_output(trained):
    Path("out.csv").write_text("earlier")
    pl.read_csv("new.csv").drop("text").write_csv("new.csv")
    assert 'No column "text"' in trained("predict", "model", "new.csv", "--out", "out.csv", status=2).stderr
    assert Path("out.csv").read_text() == "earlier"


def test_the_real_command_reads_standard_input_and_stays_light(trained):
    script = (
        "import atexit, sys; from textstack.cli import main;"
        "heavy = {'sklearn', 'lightgbm', 'torch'};"
        "atexit.register(lambda: print(heavy & set(sys.modules), file=sys.stderr)); main()"
    )

    def run(*arguments):
        rows = Path("new.csv").read_text()
        return subprocess.run(
            [sys.executable, "-c", script, *arguments], input=rows, capture_output=True, text=True
        )

    piped = run("predict", "model", "-")
    assert piped.stdout == trained("predict", "model", "new.csv").stdout
    assert piped.stderr.endswith("set()\n")
    assert run("train", "train.csv", *QUICK[:-1]).stderr.endswith("set()\n")
    mistake = run("predict", "nowhere", "-")
    assert (mistake.returncode, len(mistake.stderr.splitlines())) == (2, 1)


def test_like_is_not_misled_by_a_label_and_an_id_named_like_probabilities(command):
    made_up.reviews(100).rename({"label": "p_red", "id": "p_green"}).write_csv("train.csv")
    pl.DataFrame({"p_green": [7, 3], "text": ["ba crimson ko", "mi olive su"]}).write_csv("new.csv")
    pl.DataFrame({"p_green": [3, 7], "score": 0.5}).write_csv("sample.csv")
    command("train", "train.csv", "--preset", "fast", "--label", "p_red", "--id", "p_green", "--out", "model")
    written = pl.read_csv(io.StringIO(command("predict", "model", "new.csv", "--like", "sample.csv").stdout))
    assert written["p_green"].to_list() == [3, 7]
    assert written["score"][0] < 0.5 < written["score"][1]
