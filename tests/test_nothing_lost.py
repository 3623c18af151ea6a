"""Neither an input nor a trained model is lost, whatever `--out` names and whatever fails after training."""

import errno
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import made_up
import polars as pl
import pytest
from test_atomic import failing, mount
from test_faults import contents, posix, run_after

from textstack import TextClassifier, TextstackError, load
from textstack.base.options import Options, read_config
from textstack.cli.training import run_training
from textstack.model.format import folder as model_folder
from textstack.runs import read_runs
from textstack.training import files, plan

QUICK = "--label", "label", "--preset", "fast", "--no-report"
TRAIN = "train", "train.csv", *QUICK, "--out", "model"
UNLABELLED = Path("model/unlabelled.csv")


@pytest.fixture
def command(command):
    """In a folder with a table of which a quarter has no label, and a test file."""
    rows = made_up.reviews(160)
    rows.with_columns(label=pl.when(pl.col("id") % 4 > 0).then("label")).write_csv("train.csv")
    made_up.reviews(30, seed=1).write_csv("test.csv")
    return command


@pytest.fixture
def trained(command):
    command(*TRAIN, "--test", "test.csv")
    return command


def forbid_training(monkeypatch):
    monkeypatch.setattr(files, "train", lambda *_: pytest.fail("training started"))


def correct_labels(blanks=0):
    """As a user would, in `unlabelled.csv`. Returns its new bytes."""
    rows = pl.read_csv(UNLABELLED).select("id", "text", pl.col("label").reverse())
    rows.with_columns(label=pl.when(pl.int_range(pl.len()) >= blanks).then("label")).write_csv(UNLABELLED)
    return UNLABELLED.read_bytes()


@pytest.mark.parametrize("edited", [True, False])
@pytest.mark.parametrize("link", [None, pytest.param(os.symlink, marks=posix), os.link])
def test_training_on_the_unlabelled_rows_keeps_them(trained, link, edited):
    before = correct_labels() if edited else UNLABELLED.read_bytes()
    if link:
        link(UNLABELLED, "other.csv")
    trained("train", "other.csv" if link else UNLABELLED, *QUICK, "--out", "model")
    assert UNLABELLED.read_bytes() == before
    assert load("model").facts["rows"] == 40
    assert not Path("model/predictions.csv").exists(), "the earlier model's own files go"


def test_standard_input_is_an_input_too(trained, monkeypatch):
    before = UNLABELLED.read_bytes()
    with UNLABELLED.open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        trained("train", "-", *QUICK, "--out", "model")
    assert UNLABELLED.read_bytes() == before


@pytest.mark.parametrize(
    "arguments",
    [
        (UNLABELLED,),
        ("train.csv", "--test", UNLABELLED),
        ("train.csv", "--distill", UNLABELLED),
        ("train.csv", "--test", "test.csv", "--like", "model/../model/predictions.csv"),
    ],
)
def test_an_input_under_a_name_that_the_run_writes_is_refused_before_training(
    trained, monkeypatch, arguments
):
    correct_labels(blanks=5)
    before = contents()
    forbid_training(monkeypatch)
    assert (
        "would replace the input" in trained("train", *arguments, *QUICK, "--out", "model", status=2).stderr
    )
    assert contents() == before


@pytest.mark.usefixtures("trained")
def test_the_models_own_config_repeats_the_run_but_is_not_replaced():
    config = Path("model/config.toml")
    config.write_text(mine := "# Mine\n" + config.read_text())

    def train(**changes):
        run_training(Options.of(read_config(config) | {"out": "model"} | changes), time.time(), False, config)

    train()
    with pytest.raises(TextstackError, match="would replace the input"):
        train(seed=1)
    assert (config.read_text(), len(read_runs().runs)) == (mine, 2)
    assert not list(config.parent.glob("*earlier*"))


def test_corrected_labels_outlive_training_on_the_first_table_again(trained):
    predicted, corrected = UNLABELLED.read_bytes(), []
    for blanks, copy in enumerate(["unlabelled.earlier.csv", "unlabelled.earlier-2.csv"]):
        corrected.append(correct_labels(blanks))
        assert copy in trained(*TRAIN).stderr
        assert UNLABELLED.read_bytes() == predicted
    trained(*TRAIN, "--seed", 1)
    assert sorted(path.read_bytes() for path in Path("model").glob("*earlier*")) == sorted(corrected)


@pytest.mark.parametrize("checksums", [True, False])
def test_corrected_labels_outlive_a_model_that_has_no_such_file(trained, checksums):
    if not checksums:
        description = json.loads(Path("model/model.json").read_text())
        del description["checksums"]
        Path("model/model.json").write_text(json.dumps(description))
    corrected = correct_labels()
    load("model").save("model")
    assert sorted(os.listdir("model")) == ["model.json", "unlabelled.csv", "weights.safetensors"]
    assert UNLABELLED.read_bytes() == corrected


@posix
def test_predict_and_export_never_replace_the_model_that_they_read(trained):
    Path("linked").mkdir()
    for name in ("model.json", "weights.safetensors"):
        Path("linked", name).symlink_to(f"../model/{name}")
    before = contents()
    for arguments in [
        ("predict", "model", "test.csv", "--out", "model/model.json"),
        ("predict", "model", "test.csv", "--out", "linked/weights.safetensors"),
        ("predict", "model", UNLABELLED, "--out", UNLABELLED),
        ("export", "linked", "model"),
    ]:
        assert "would replace the input" in trained(*arguments, status=2).stderr
    assert contents() == before
    trained("predict", "model", "test.csv", "--out", "model/mine.csv")


@pytest.mark.parametrize("working_folder", [True, False])
def test_a_mount_point_takes_a_model_and_then_another(command, monkeypatch, tmp_path, working_folder):
    point = tmp_path / "volume"
    (point / "lost+found").mkdir(parents=True)
    mount(monkeypatch, point)
    monkeypatch.chdir(point if working_folder else tmp_path)
    out = "." if working_folder else "volume"
    command("train", tmp_path / "train.csv", *QUICK, "--out", out)
    command("train", tmp_path / "test.csv", *QUICK, "--out", out)
    assert load(out).facts["rows"] == 30
    assert (point / "lost+found").is_dir()
    assert not [*point.glob("unlabelled*"), *tmp_path.rglob(".*")]
    assert len(read_runs().runs) == 2


def test_the_working_folder_is_not_swapped_away(trained, monkeypatch):
    Path("model/work").mkdir()
    monkeypatch.chdir("model/work")
    trained("train", "../../test.csv", *QUICK, "--out", "..")
    assert (load("..").facts["rows"], len(read_runs().runs)) == (30, 1)


@pytest.mark.parametrize("out", [(), ("--out", "model"), ("--out", "new/model")])
def test_a_place_that_cannot_be_written_is_refused_before_training(trained, monkeypatch, out):
    forbid_training(monkeypatch)
    monkeypatch.setattr(os, "mkdir", failing(errno.EROFS))
    assert os.strerror(errno.EROFS) in trained("train", "train.csv", *QUICK, *out, status=2).stderr


@pytest.mark.parametrize("out", ["train.csv/model", "n" * 300])
def test_an_impossible_name_is_refused_before_training(command, monkeypatch, out):
    forbid_training(monkeypatch)
    assert "Cannot write" in command("train", "train.csv", *QUICK, "--out", out, status=2).stderr


@pytest.mark.parametrize("full", ["model", ""], ids=["the model's disk", "the working folder's too"])
def test_a_model_that_cannot_be_saved_is_kept_elsewhere(trained, monkeypatch, tmp_path_factory, full):
    write, before = model_folder.write_archive, contents()

    def write_unless_full(model, path):
        if path.is_relative_to(Path.cwd()) and path.parent.name.startswith(f".{full}"):
            failing(errno.ENOSPC)()
        write(model, path)

    monkeypatch.setattr(model_folder, "write_archive", write_unless_full)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))
    result = trained(*TRAIN, "--test", "test.csv", "--json", status=1)
    kept = Path(json.loads(result.stdout)["model"])
    assert kept.parent == Path("" if full else tempfile.tempdir)
    assert f"kept in {kept.absolute()}" in result.stderr
    assert load(kept).facts["rows"] == 120
    assert (kept / "predictions.csv").exists()
    assert read_runs().runs[-1].model == str(kept)
    assert all(path.read_bytes() == data for path, data in before.items() if path.parts[0] == "model")


class Panic(BaseException):
    """As Polars raises."""


@pytest.mark.parametrize("fault", [MemoryError, BrokenPipeError, Panic])
@pytest.mark.parametrize(
    ("step", "status", "message"),
    [
        ("audit.alarms.serious", 0, "checks on the data"),
        ("cli.training.score_summary", 0, "scores could not"),
        ("report.render", 0, "report could not"),
        ("report.Report.save", 0, "report could not"),
        ("training.files._predict_unlabelled", 0, "without a label could not"),
        ("training.files._predict_test", 1, "predictions for test.csv"),
        ("training.run.Run.summary", 1, "JSON could not"),
        ("training.run.Run.out_of_fold", 1, "kept in"),
    ],
)
def test_a_fault_after_training_is_said_and_costs_no_model(
    command, monkeypatch, step, status, message, fault
):
    def fail(*_, **__):
        raise fault

    monkeypatch.setattr(f"textstack.{step}", fail)
    report = () if step.startswith("report") else ("--no-report",)
    result = command(*TRAIN[:6], *report, "--test", "test.csv", "--json", "--out", "model", status=status)
    assert message in result.stderr
    (run,) = read_runs().runs
    assert load(run.model).facts["rows"] == 120


def test_a_fault_in_the_table_of_runs_is_only_a_warning(command, monkeypatch):
    monkeypatch.setattr("textstack.runs.FileLock", lambda path: 1 / 0)
    assert "not in the table of runs" in command(*TRAIN).stderr


@posix
def test_a_kill_while_predicting_leaves_a_draft_that_loads(command):
    setup = "import textstack.training.files as m\nm._predict_test = lambda *_: os.kill(os.getpid(), 9)"
    assert run_after(setup, *TRAIN, "--test", "test.csv").returncode == -9
    (draft,) = Path().glob(".model.partial-*")
    assert load(draft).facts["rows"] == 120


@posix
@pytest.mark.parametrize(("arguments", "status"), [((), 0), (("--json",), 0), (("--folds", "1"), 2)])
def test_a_closed_pipe_costs_nothing(command, arguments, status):
    reading, writing = os.pipe()
    os.close(reading)
    line = [sys.executable, "-m", "textstack", *TRAIN, *arguments]
    assert subprocess.run(line, stdout=writing, stderr=writing).returncode == status
    os.close(writing)
    if not status:
        assert load("model").facts["rows"] == 120
        assert len(read_runs().runs) == 1


@posix
def test_a_closed_standard_error_leaves_the_json_alone(command):
    line = ["sh", "-c", '"$@" 2>&-', "sh", sys.executable, "-m", "textstack", *TRAIN, "--json"]
    assert json.loads(subprocess.check_output(line))["rows"] == 120


def test_a_member_out_of_memory_fails_the_command(command):
    setup = (
        "from textstack.members.linear.svm import Linear\nfit = Linear.fit\n"
        "Linear.fit = lambda self, job: bytes(1 << 62) if self.unit == 'words' else fit(self, job)"
    )
    result = run_after(setup, *TRAIN)
    assert (result.returncode, Path("model").exists()) == (1, False)
    assert 'Error: The member "words-nb" seems to have run out of memory' in result.stderr


@pytest.mark.parametrize("tune", [0, 2])
@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("linear", "ridge", 0),
        ("vote", "ridge", 1),
        ("lightgbm", "num_leaves", 1),
        ("lightgbm", "grams", ["third"]),
        ("lightgbm", "learning_rate", float("inf")),
        ("lightgbm", "min_child_samples", 1 << 31),
        ("lightgbm", "subsample", 1e-4),
        ("lightgbm", "similarities", "."),
    ],
)
def test_a_wrong_combiner_setting_is_refused_before_training(
    monkeypatch, tmp_path, name, setting, value, tune
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("textstack.encoders.errors.require_encoder", lambda: None)
    monkeypatch.setattr(plan.Runner, "run", lambda self: pytest.fail("training started"))
    with pytest.raises(TextstackError, match=setting):
        TextClassifier(combiner={"name": name, setting: value}, tune=tune).fit(made_up.pairs(), "label")


def test_a_model_keeps_the_warnings_and_an_export_drops_them(command):
    rows = made_up.reviews(100, noise=0)
    table = pl.concat([rows, rows.head(20).with_columns(pl.col("label").reverse())]).drop("id")
    table.write_csv("train.csv")
    table.head(60).write_csv("test.csv")
    fitted = TextClassifier(preset="fast").fit(table, "label")
    fitted.save("fitted")
    said = json.loads(command(*TRAIN, "--test", "test.csv", "--json").stdout)["warnings"]
    assert any("identical texts" in warning for warning in fitted.warnings_)
    assert set(said) > set(fitted.warnings_), "the command also warns of the test file"
    for folder, warnings in (("model", said), ("fitted", fitted.warnings_)):
        assert load(folder).facts["warnings"] == warnings
        assert json.loads(Path(folder, "model.json").read_text())["warnings"] == warnings
    command("export", "model", "shipped")
    assert not any(b"identical texts" in path.read_bytes() for path in Path("shipped").iterdir())
    assert load("shipped").seen is None


def test_a_model_without_a_score_is_saved_and_recorded(command):
    made_up.reviews(4, classes=4, noise=0).write_csv("train.csv")
    assert json.loads(command(*TRAIN, "--metric", "auc", "--json").stdout)["cv_score"] is None
    assert [run.score for run in read_runs().runs] == [None]
