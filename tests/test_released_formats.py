"""What release 0.1.0 wrote still opens, and gives the same answers. Only the public interface is used."""

import json
import re
import shutil
import tomllib
from importlib.util import find_spec
from pathlib import Path

import made_up
import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file

import textstack

MODELS = Path(__file__).parent / "models" / "format-1"
RUNS = Path(__file__).parent / "models" / "runs-1"
NAMES = sorted(path.name for path in MODELS.iterdir() if path.is_dir())
EXACT = 1e-5
NEVER_IN_A_MODEL = {
    "members.protocol:Fitted",  # Only in the files that resume a training.
    "members.zoo_export:Live",  # Saving it fails, by design.
}


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def stored(folder, kind=None):
    """The typed nodes of a model's JSON tree."""
    nodes = []

    def note(node):
        nodes.append(node)
        return node

    json.loads(load_file(folder / "weights.safetensors")["tree"].tobytes(), object_hook=note)
    return [node for node in nodes if "$type" in node and kind in (None, node["$type"])]


def other_scikit_learn(folder):
    """Whether the model holds a skops file, which needs the minor version that wrote it."""
    import sklearn

    saved = stored(folder, "members.zoo_export:Skops")
    return any(node["version"].split(".")[:2] != sklearn.__version__.split(".")[:2] for node in saved)


def tolerance(folder, member):
    """Another CPU may round a frozen encoder's 16-bit vectors otherwise, and its 8-bit inputs too."""
    if not folder.name.startswith("encoder") or member == "word-vectors":
        return EXACT
    return {"finetune": 1e-4, "textcnn": 1e-4, "encoder-float32": 2e-3}.get(member, 2e-2)


@pytest.fixture(params=NAMES)
def folder(request, tmp_path, monkeypatch):
    """A frozen model, in a new place."""
    source = MODELS / request.param
    if request.param.startswith("encoder"):
        # torch must not be imported beside LightGBM, so it is only looked for.
        if not all(map(find_spec, ["torch", "transformers", "onnxruntime", "onnx"])):
            pytest.skip("needs the deep extra")
        monkeypatch.setenv("TEXTSTACK_DEVICE", "cpu")
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    if other_scikit_learn(source):
        with pytest.raises(textstack.TextstackError, match="scikit-learn"):
            textstack.load(source).predict(pl.read_csv(source / "rows.csv"))
        pytest.skip("refused, as documented: it needs the scikit-learn that saved it")
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copytree(source, tmp_path / request.param))


def assert_predicts_as_released(model, folder):
    rows, labels = pl.read_csv(folder / "rows.csv"), read_json(folder / "labels.json")
    for name, expected in read_json(folder / "expected.json").items():
        member = None if name == "stack" else name
        probabilities = model.predict_proba(rows, member)
        np.testing.assert_allclose(
            probabilities, expected, rtol=0, atol=tolerance(folder, name), err_msg=name
        )
        # A row that an encoder's rounding has moved may have crossed a threshold.
        steady = np.flatnonzero(np.abs(probabilities - expected).max(axis=1) <= EXACT)
        given = model.predict(rows, member).tolist()
        # As JSON, so that 1, 1.0 and True differ.
        assert [json.dumps(given[row]) for row in steady] == [json.dumps(labels[name][row]) for row in steady]


def test_a_model_and_each_member_predict_as_they_did(folder):
    model, description = textstack.load(folder), read_json(folder / "model.json")
    assert model.classes == description["classes"]
    assert model.columns == description["columns"]
    assert model.metric == description["metric"]
    assert_predicts_as_released(model, folder)


def test_a_model_that_is_saved_again_predicts_as_it_did(folder):
    textstack.load(folder).save("again")
    assert_predicts_as_released(textstack.load("again"), folder)


def test_the_command_prints_what_it_did(folder, command):
    """The options read the stored sweeps, which plain predictions do not."""
    for options, printed in read_json(folder / "outputs.json").items():
        output = command("predict", folder, folder / "rows.csv", *options.split()).stdout
        now, then = (pl.read_csv(text.encode(), infer_schema=False) for text in (output, printed))
        assert (now.columns, now.height) == (then.columns, then.height)
        for name in then.columns:
            if name.startswith("p_") or name == "confidence":
                figures = (table[name].cast(float) for table in (now, then))
                np.testing.assert_allclose(*figures, rtol=0, atol=tolerance(folder, "stack"))
            elif tolerance(folder, "stack") == EXACT:
                assert now[name].to_list() == then[name].to_list(), options


def test_the_command_predicts_with_each_member(folder, command):
    columns = [f"p_{name}" for name in read_json(folder / "model.json")["classes"]]
    for name, expected in read_json(folder / "expected.json").items():
        if name != "stack":
            output = command("predict", folder, folder / "rows.csv", "--proba", "--member", name).stdout
            probabilities = pl.read_csv(output.encode())[columns].to_numpy()
            np.testing.assert_allclose(
                probabilities, expected, rtol=0, atol=tolerance(folder, name), err_msg=name
            )


def test_a_model_can_be_exported(folder, command):
    command("export", folder, "shipped")
    probabilities = textstack.load("shipped").predict_proba(pl.read_csv(folder / "rows.csv"))
    expected = read_json(folder / "expected.json")["stack"]
    np.testing.assert_allclose(probabilities, expected, rtol=0, atol=tolerance(folder, "stack"))


def test_a_saved_config_still_trains(command):
    config = MODELS / "binary" / "config.toml"
    table = made_up.mixed(90).with_columns(sent=pl.col("day").reverse(), note=pl.lit("none"))
    table.write_csv(tomllib.loads(config.read_text("utf-8"))["data"])
    command("train", "--config", config, "--out", "again")
    assert textstack.load("again").metric == "f1"


def test_the_models_use_every_stored_type_and_field():
    recorded = read_json(MODELS / "types.json")
    types = {name.removeprefix("textstack."): set(fields) for name, fields in recorded.items()}
    used = {node["$type"]: set(node) - {"$type", "$id"} for name in NAMES for node in stored(MODELS / name)}
    assert len(types) == 57
    assert used == {name: fields for name, fields in types.items() if name not in NEVER_IN_A_MODEL}


@pytest.fixture
def runs(command):
    """The frozen table, in the working folder. Returns a function that lists it, in the release's fields."""
    shutil.copy(RUNS / "table.jsonl", "textstack-runs.jsonl")
    fields = list(read_json(RUNS / "expected.json")[0])

    def listed():
        result = command("runs", "--json")
        assert not result.stderr
        return [{field: run[field] for field in fields} for run in json.loads(result.stdout)]

    return listed


def test_the_table_of_runs_opens_whole(runs, command):
    assert runs() == read_json(RUNS / "expected.json")

    command("runs", "--csv", "runs.csv")
    now, then = (pl.read_csv(path, infer_schema=False) for path in ("runs.csv", RUNS / "expected.csv"))
    assert now[then.columns].equals(then)

    shown = command("runs").stdout
    for figure in re.findall(r"\d\.\d{4}", (RUNS / "expected.txt").read_text("utf-8")):
        assert figure in shown
    assert Path("textstack-runs.jsonl").read_bytes() == (RUNS / "table.jsonl").read_bytes()


def test_the_table_of_runs_can_be_added_to(runs, command):
    made_up.reviews(60).write_csv("train.csv")
    command("train", "train.csv", "--label", "label", "--preset", "fast", "--no-report", "--out", "model")
    command("runs", "--leaderboard", 2, 0.25)
    expected = read_json(RUNS / "expected.json")
    expected[1]["leaderboard"] = 0.25
    *earlier, added = runs()
    assert earlier == expected
    assert (added["run"], added["data"]) == (4, "train.csv")
