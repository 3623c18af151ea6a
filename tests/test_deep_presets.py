"""The `deep` and `best` presets from training to an exported model, on a tiny random encoder."""

import json
import shutil
from pathlib import Path

import made_up
import numpy as np
import polars as pl
import pytest
from tiny_encoders import WORDS, encoders, needs_deep  # noqa: F401

import textstack

# ruff: noqa: F811
pytestmark = needs_deep

STANDARD = {"chars-nb", "words-nb", "words-idf", "chars-idf", "words-presence", "network", "sequence"}


def reviews(rows, seed):
    """Each word is one token of the tiny encoder."""
    table = made_up.reviews(rows, seed=seed)
    words = [*(cue for cues in made_up.CUES.values() for cue in cues), *made_up.FILLER]
    tokens = dict(zip(words, WORDS, strict=False))
    texts = [" ".join(tokens[word] for word in text.split()) for text in table["text"]]
    return table.with_columns(text=pl.Series(texts))


@pytest.mark.parametrize(("preset", "pretrained"), [("deep", {"encoder"}), ("best", {"encoder", "finetune"})])
def test_a_preset_trains_its_members_and_predicts_without_the_encoders_folder(
    encoders, tmp_path, command, preset, pretrained
):
    encoder = shutil.copytree(encoders / "bert", tmp_path / "bert")
    # With few steps at its default learning rate, fine-tuning would be left out as collapsed.
    table, unseen = reviews(1500, seed=0), reviews(60, seed=1)
    fitted = textstack.TextClassifier(preset=preset, encoder=str(encoder), folds=2, threads=1)
    fitted.fit(table.select("text"), table["label"])
    assert set(fitted.member_scores_) == STANDARD | pretrained
    assert fitted.score(unseen, unseen["label"]) > 0.85
    expected = {name: fitted.model_.predict_proba(unseen, name) for name in ["stack", *pretrained]}

    fitted.save("model")
    shutil.rmtree(encoder)
    assert json.loads(Path("model/model.json").read_bytes())["preset"] == preset
    loaded = textstack.load("model")
    for name, probabilities in expected.items():
        assert probabilities[:, 0].std() > 0, name
        assert np.array_equal(loaded.predict_proba(unseen, name), probabilities), name

    command("export", "model", "exported")
    assert textstack.load("exported").predict_proba(unseen) == pytest.approx(expected["stack"], abs=1e-5)
