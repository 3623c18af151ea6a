import csv
import hashlib
import json
import multiprocessing
import os
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from textstack.base.errors import TextstackError
from textstack.cli.runs import runs
from textstack.runs import FILE_NAME, read_runs, record_leaderboard, record_run

DATA = b"text,label\ngood,1\nbad,0\n"
FIELDS = {
    "model": Path("model"),
    "data": Path("train.csv"),
    "preset": "fast",
    "members": ["chars", "words"],
    "metric": "auc",
    "score": 0.875,
    "precision": 0.75,
    "recall": 0.5,
    "f1": 0.6,
    "seconds": 1.5,
}


@pytest.fixture(autouse=True)
def _working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.setenv("COLUMNS", "80")
    Path("train.csv").write_bytes(DATA)


def record(**changes):
    return record_run(**FIELDS | changes)


def command(*arguments):
    app = typer.Typer()
    app.command()(runs)
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_runs_are_numbered_and_read_back():
    assert [record(), record(score=np.float32(0.5), precision=float("nan"))] == [1, 2]
    first, second = json.loads(command("--json").stdout)
    assert first.pop("date").startswith("20")
    added = {
        "run": 1,
        "commit": None,
        "fingerprint": hashlib.sha256(DATA).hexdigest()[:12],
        "leaderboard": None,
    }
    assert first == FIELDS | added | {"model": "model", "data": "train.csv"}
    assert (second["score"], second["precision"]) == (0.5, None)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_commit_is_recorded_and_marked_when_files_have_changed():
    def git(*words):
        settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *settings, *words], text=True)

    git("init", "-q")
    git("add", "train.csv")
    git("commit", "-qm", "Add data")
    record()
    Path("train.csv").write_bytes(DATA + b"fine,1\n")
    record()
    clean, changed = read_runs().runs
    head = git("rev-parse", "HEAD")[:10]
    assert (clean.commit, changed.commit) == (head, f"{head}-dirty")
    assert clean.fingerprint != changed.fingerprint


def test_a_run_without_a_score_is_recorded_and_listed():
    record(score=None)
    assert json.loads(command("--json").stdout)[0]["score"] is None
    assert "auc" in command().stdout


def test_a_run_is_flushed_to_the_device(monkeypatch):
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.append(os.fstat(descriptor)))
    record()
    table = Path(FILE_NAME).stat()
    assert (table.st_ino, table.st_size) in [(each.st_ino, each.st_size) for each in flushed]


def test_simultaneous_trainings_lose_no_entry():
    with ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(record_run, **FIELDS | {"seconds": job}) for job in range(120)]
        numbers = {job.result(): seconds for seconds, job in enumerate(jobs)}
    assert sorted(numbers) == list(range(1, 121))
    assert {run.run: run.seconds for run in read_runs().runs} == numbers


def test_a_line_torn_anywhere_loses_nothing_else():
    record(preset="kept")
    record()
    first, second = Path(FILE_NAME).read_bytes().splitlines(keepends=True)
    for cut in range(1, len(second) - 1, 17):
        Path(FILE_NAME).write_bytes(first + second[:cut])
        record(preset="later")
        table = read_runs()
        assert ([run.preset for run in table.runs], table.damaged) == (["kept", "later"], [2])
    listing = command("--json")
    assert len(json.loads(listing.stdout)) == 2
    assert "damaged lines" in listing.stderr


def test_a_newer_format_is_refused_and_left_alone():
    newer = '{"format": 2, "id": "a"}\n'
    Path(FILE_NAME).write_text(newer)
    for action in (read_runs, record, lambda: record_leaderboard(1, 0.5)):
        with pytest.raises(TextstackError, match=r"newer textstack .* Upgrade"):
            action()
    assert Path(FILE_NAME).read_text() == newer


def test_a_table_that_cannot_be_opened_is_named():
    Path(FILE_NAME).mkdir()
    with pytest.raises(TextstackError, match=FILE_NAME):
        record()


def test_the_latest_leaderboard_score_counts():
    record()
    record()
    command("--leaderboard", "1", "0.7")
    assert "0.8123" in command("--leaderboard", "1", "0.8123").stdout
    assert [run.leaderboard for run in read_runs().runs] == [0.8123, None]
    assert record() == 3


@pytest.mark.parametrize(("run", "score", "message"), [("7", "0.5", "No run 7"), ("1", "nan", "finite")])
def test_a_wrong_leaderboard_entry_changes_nothing(run, score, message):
    record()
    before = Path(FILE_NAME).read_bytes()
    with pytest.raises(TextstackError, match=message):
        command("--leaderboard", run, score)
    assert Path(FILE_NAME).read_bytes() == before


def test_the_listing_shows_names_as_written():
    record(model=Path("[red]:cat:"), members=["[/x]"])
    shown = command().stdout
    assert all(text in shown for text in ("[red]:cat:", "[/x]", "0.8750", "0.7500"))


def test_the_export_has_every_run_and_no_formula():
    record(model=Path("=1+1"))
    record()
    record_leaderboard(2, 0.9)
    command("--csv", "runs.csv")
    first, second = csv.DictReader(Path("runs.csv").read_text("utf-8-sig").splitlines())
    assert first["model"] == "'=1+1"
    assert (second["members"], second["score"], second["leaderboard"]) == ("chars,words", "0.875", "0.9")


def test_a_folder_without_runs():
    assert "No runs" in command().stdout
    assert json.loads(command("--json").stdout) == []
    assert [path.name for path in Path().iterdir()] == ["train.csv"]
    command("--csv", "runs.csv")
    assert Path("runs.csv").read_text("utf-8-sig").startswith("run,date,commit")
