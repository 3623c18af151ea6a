"""Whatever goes wrong, the earlier model and output stay whole."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import made_up
import polars as pl
import pytest

from textstack import TextClassifier, TextstackError, load
from textstack.training import budget

TRAIN = "train", "train.csv", "--label", "label", "--preset", "fast", "--no-report", "--out", "model"
PREDICT = "predict", "model", "train.csv", "--proba", "--out", "out.csv"
FROZEN = Path(__file__).parent / "models" / "format-1" / "first"
posix = pytest.mark.skipif(os.name != "posix", reason="signals and resource limits")


@pytest.fixture
def earlier(command):
    made_up.reviews(600).write_csv("train.csv")
    command(*TRAIN)
    command(*PREDICT)
    return command


def contents():
    visible = [path for path in Path().rglob("*") if path.is_file() and not path.parts[0].startswith(".")]
    return {path: path.read_bytes() for path in visible}


def run_after(setup, *arguments, **options):
    script = f"import os, resource, signal\n{setup}\nfrom textstack.cli import main\nmain()"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, **options
    )


def signalled(module, function, number):
    """The process gets the signal just after this function has done its work."""
    return (
        f"import textstack.{module} as m\nreal = m.{function}\n"
        f"m.{function} = lambda *a, **k: (real(*a, **k), os.kill(os.getpid(), {int(number)}))[0]"
    )


@posix
@pytest.mark.parametrize(
    ("arguments", "module", "function", "number"),
    [
        (TRAIN, "training.files", "train", signal.SIGINT),
        (TRAIN, "model.format.folder", "write_archive", signal.SIGTERM),
        (TRAIN, "training.run", "write_table", 9),
        (PREDICT, "io.write", "_delimited", signal.SIGINT),
        (PREDICT, "io.write", "_delimited", 9),
    ],
)
def test_an_interrupt_or_a_kill(earlier, arguments, module, function, number):
    made_up.reviews(600, seed=1).write_csv("train.csv")
    before = contents()
    result = run_after(signalled(module, function, number), *arguments)
    assert result.returncode == (-9 if number == 9 else 128 + number), result.stderr
    assert "Traceback" not in result.stderr
    assert contents() == before
    assert number == 9 or not list(Path().glob(".*"))


@posix
@pytest.mark.parametrize("arguments", [TRAIN, PREDICT])
def test_a_full_disk(earlier, arguments):
    before = contents()
    result = run_after("resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))", *arguments)
    assert result.returncode == 2, result.stderr
    assert "too large" in result.stderr
    assert contents() == before
    assert not list(Path().glob(".*"))


def test_only_a_model_is_replaced_and_the_users_files_in_it_are_kept(earlier):
    Path("model/notes.txt").write_text("mine")
    earlier(*TRAIN, "--seed", 1)
    assert Path("model/notes.txt").read_text() == "mine"
    Path("other").mkdir()
    Path("other/model.json").write_text('{"layers": 3}')
    before = contents()
    for place in ("other", "train.csv", "."):
        assert "--out" in earlier(*TRAIN[:-1], place, status=2).stderr
    with pytest.raises(TextstackError, match="not a textstack model"):
        load("model").save("other")
    assert contents() == before


def flipped(data):
    return data[:-99] + bytes([data[-99] ^ 1]) + data[-98:]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("weights.safetensors", lambda data: data[: len(data) // 2], "damaged"),
        ("weights.safetensors", flipped, "checksum"),
        ("weights.safetensors", None, "damaged"),
        ("model.json", lambda data: data[:40], "damaged"),
        ("model.json", lambda data: b"[]", "damaged"),
        ("model.json", None, "no model.json"),
        (
            "model.json",
            lambda data: json.dumps(json.loads(data) | {"format_version": 99}).encode(),
            "Upgrade",
        ),
    ],
)
def test_a_damaged_or_newer_model_is_refused(command, name, damage, message):
    path = Path(shutil.copytree(FROZEN, "model")) / name
    path.unlink() if damage is None else path.write_bytes(damage(path.read_bytes()))
    assert message in command("predict", "model", FROZEN / "rows.csv", status=2).stderr


def test_a_table_too_large_for_the_memory_is_refused_before_training(monkeypatch):
    monkeypatch.setattr(budget, "memory_free", lambda: 1 << 28)
    table = made_up.reviews(100).with_columns(pl.col("text") + " word" * 20_000)
    with pytest.raises(TextstackError, match=r"needs about 0\.\d GB of memory.*sample of about \d+ rows"):
        TextClassifier().fit(table, "label")
