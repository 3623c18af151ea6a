"""The example configs, run through the command on a made-up table with the contests' columns."""

import json
import tomllib
from pathlib import Path

import polars as pl
import pytest
import tomli_w
from toy_jobs import toy_job

from textstack.base.options import read_config
from textstack.members.catalog import build_members
from textstack.stacking.catalog import build_combiner

EXAMPLES = Path(__file__).parent.parent / "examples"


def train_shrunk(command, name):
    """Every member and setting of the config, with few trees, splits and trials."""
    job = toy_job(rows=200)
    columns = {"content": "text", "level_4": "reply", "level_1": "shop", "level_2": "shop", "level_3": "shop"}
    table = job.features.frame.select(**columns, label=pl.Series(job.labels))
    # The texts of a pair share words.
    table = table.with_columns(level_4=pl.col("level_4") + " " + pl.col("content").str.tail(13))
    (table if name.startswith("hazard") else table.select("content", "label")).write_csv("train.csv")
    config = tomllib.loads((EXAMPLES / name).read_text())
    config |= {"tune": 1, "folds": 2} if "tune" in config else {"repeats": 1}
    for member in (member for member in config["members"] if isinstance(member, dict)):
        member |= {"n_estimators": 5} if "n_estimators" in member else {}
    Path("config.toml").write_text(tomli_w.dumps(config))
    arguments = ["train", "train.csv", "--config", "config.toml", "--out", "model", "--json", "--no-report"]
    summary = json.loads(command(*arguments).stdout)
    assert not [warning for warning in summary["warnings"] if "left out" in warning]
    assert len(command("predict", "model", "train.csv").stdout.splitlines()) == 201
    return summary


@pytest.mark.parametrize(
    "name", ["kesci.toml", "kesci-vote-mixed.toml", "kesci-vote-forests.toml", "hazard.toml"]
)
def test_a_contest_config_trains_all_its_members(command, name):
    assert train_shrunk(command, name)["cv_score"] > 0.8


def test_the_deep_hazard_config_names_valid_members_and_settings():
    config = read_config(EXAMPLES / "hazard-deep.toml")
    members = build_members(config["members"])
    assert [member.columns for member in members.values()] == [("content",), ("level_4", "content")]
    assert build_combiner(config["combiner"])[1].similarities == members["pair"].encoder
