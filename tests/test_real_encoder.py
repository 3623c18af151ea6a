"""The real all-MiniLM-L6-v2, on model-written sentences. Run with `pytest -m download`."""

import numpy as np
import polars as pl
import pytest
from toy_jobs import fresh, mean_auc, reloaded, toy_job

from textstack.features.dense.embeddings import Embedding
from textstack.features.store import Features, Layout
from textstack.members.pretrained.choice import load_checkpoint
from textstack.members.pretrained.finetune import FineTune
from textstack.members.pretrained.frozen import EncoderHead
from textstack.members.pretrained.inputs import cosines

pytestmark = pytest.mark.download

NAME = "sentence-transformers/all-MiniLM-L6-v2"
FOODS = [
    "bread",
    "cheese",
    "soup",
    "pasta",
    "rice",
    "salad",
    "pizza",
    "cake",
    "stew",
    "curry",
    "noodles",
    "pie",
    "yogurt",
    "omelette",
    "sushi",
]
TOOLS = [
    "hammer",
    "drill",
    "wrench",
    "saw",
    "chisel",
    "pliers",
    "spanner",
    "ladder",
    "shovel",
    "axe",
    "clamp",
    "crowbar",
    "trowel",
    "vise",
    "lathe",
]
FRAMES = ["I ordered the {} yesterday.", "Where is my {}?", "The {} was fine, thanks.", "Please send more {}"]


@pytest.fixture
def job(monkeypatch, tmp_path):
    """Each fold holds nouns that the others lack, so only pretrained knowledge can sort them."""
    monkeypatch.setenv("TEXTSTACK_CACHE", str(tmp_path))
    made = toy_job(rows=120, folds=3, threads=2)
    texts = [frame.format(noun) for frame in FRAMES for noun in FOODS + TOOLS]
    made.labels[:] = [noun in TOOLS for _ in FRAMES for noun in FOODS + TOOLS]
    features = Features(pl.DataFrame({"text": texts}), Layout(("text",)), made.workers, training=True)
    return type(made)(features, made.task, made.labels, made.cv, made.metric, workers=made.workers)


def test_eight_bits_keep_the_embeddings(job):
    exact, rounded = (
        Embedding(load_checkpoint(NAME, None, 128, kind), ("text",)) for kind in ("float32", "int8")
    )
    assert rounded.checkpoint.rounded
    vectors = [view.vectors(job.features).each().astype(np.float32) for view in (exact, rounded)]
    assert cosines(*vectors).min() > 0.99


@pytest.mark.parametrize("member", [EncoderHead(NAME), FineTune(NAME, trained_layers=2, batch=8)])
def test_unseen_words_are_sorted_by_meaning_whatever_the_batch(job, member):
    member.check(job)
    fitted = member.fit(job)
    assert mean_auc(job, fitted.oof_scores) > 0.9
    scores, loaded = fitted.scorer.scores(job.features), reloaded(fitted.scorer)
    for row in (0, 50, 119):
        assert loaded.scores(fresh(job.features, [row])) == pytest.approx(scores[[row]], abs=1e-4)
