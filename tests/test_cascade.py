"""The sparse stack answers the rows that it is sure of, and a costly member reads only the others."""

from dataclasses import dataclass, replace

import made_up
import numpy as np
import polars as pl
import pytest

import textstack
from textstack import TextClassifier, TextRegressor
from textstack.members import catalog
from textstack.members.protocol import FitResult, Member, Scorer
from textstack.stacking import cascade
from textstack.stacking.head import Cascade
from textstack.tasks.kinds import EVERY_KIND

READ = []


@dataclass(frozen=True, eq=False)
class LengthScorer(Scorer):
    costly = True

    def scores(self, features):
        READ.append(len(features))
        spaces = features.column("text").str.count_matches(" ").to_numpy()
        return (spaces % 2 - 0.5).astype(np.float32)[:, None]


@dataclass(frozen=True)
class Oracle(Member):
    """It knows whether a text has an odd number of spaces, which n-grams do not tell."""

    tasks = EVERY_KIND

    def fit(self, job):
        return FitResult(LengthScorer().scores(job.features)[job.cv.rows], LengthScorer())


def table(rows, seed, plain=0.7):
    """A share `plain` of the texts also name their label."""
    random = np.random.default_rng(seed)
    texts = [made_up.sentence(random, "x") for _ in range(rows)]
    labels = np.array([text.count(" ") % 2 for text in texts])
    cues = np.where(random.random(rows) < plain, np.array(["even", "odd"])[labels], "x")
    return pl.DataFrame(
        {"text": [t.replace("x", cue) for t, cue in zip(texts, cues, strict=True)], "y": labels}
    )


@pytest.fixture
def fit(monkeypatch):
    imported = catalog._imported
    monkeypatch.setitem(catalog.MEMBERS, "oracle", ("oracle", {}))
    monkeypatch.setattr(catalog, "_imported", lambda path: Oracle if path == "oracle" else imported(path))

    def fit(rows, estimator=TextClassifier, **options):
        members = ["words-nb", "words-presence", "oracle"]
        return estimator(members=members, combiner="linear", **options).fit(rows, "y")

    return fit


def test_only_the_unsure_rows_reach_the_costly_member(fit):
    fitted, new = fit(table(1000, 0)), table(500, 1)
    assert fitted.model_.describe()["cascade"]["share"] == pytest.approx(0.3, abs=0.08)
    READ.clear()
    assert fitted.score(new, new["y"]) == pytest.approx(fitted.cv_score_, abs=0.03)
    assert fitted.cv_score_ > 0.96
    assert sum(READ) == pytest.approx(150, abs=45)


def test_a_rows_answer_depends_neither_on_its_batch_nor_on_which_scores_are_at_hand(fit):
    model, new = fit(table(1000, 0)).model_, table(40, 1)
    together = model.predict_proba(new)
    assert np.vstack([model.predict_proba(new[row]) for row in range(40)]) == pytest.approx(
        together, abs=1e-6
    )
    eager, _ = model.probabilities_of(model.prepare(new), [model.head(), model.head("linear")])
    assert eager[:, 0] == pytest.approx(together[:, 1], abs=1e-6)


def test_the_option_ships_the_combiners_own_head(fit):
    on, off, new = fit(table(1000, 0)), fit(table(1000, 0), no_cascade=True), table(100, 1)
    assert off.model_.describe()["cascade"] is None
    assert np.array_equal(off.predict_proba(new), on.model_.predict_proba(new, "linear"))


def test_there_is_none_where_every_row_gains_or_the_label_is_a_number(fit):
    assert not isinstance(fit(table(1000, 0, plain=0)).model_.head(), Cascade)
    assert not isinstance(fit(table(1000, 0), TextRegressor).model_.head(), Cascade)


def test_the_score_is_the_cascades_and_each_cut_is_chosen_without_the_scored_rows(fit, monkeypatch):
    seen = []

    def poor_cut(choice, entries):
        seen.append(len(entries))
        return np.zeros(1), float(np.quantile(choice._doubts(entries, 0), 0.95))

    monkeypatch.setattr(cascade._Choice, "on", poor_cut)
    fitted, new = fit(table(1000, 0)), table(1000, 1)
    assert seen == pytest.approx([1000, *[800] * 5], abs=10)
    assert fitted.cv_score_ < 0.93
    assert fitted.score(new, new["y"]) == pytest.approx(fitted.cv_score_, abs=0.04)


def test_a_cascade_into_one_member_is_explained(fit):
    model = fit(table(1000, 0)).model_
    alone = model.head("oracle")
    head = replace(model.head(), steps=alone.steps)
    (explained,) = textstack.explain(replace(model, heads=model.heads | {"stack": head}), table(1, 1))
    assert explained.method == "occlusion"


def test_a_small_table_gets_none(fit):
    assert not isinstance(fit(table(500, 0)).model_.head(), Cascade)
