from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.utils.class_weight import compute_sample_weight
from toy_jobs import KINDS, fresh, mean_auc, reloaded, toy_job, with_member_scores

from textstack.base.errors import TextstackError
from textstack.features.segment import words
from textstack.features.store import Features, Layout, Pair
from textstack.features.tabular.wide import FAMILIES, learn_wide
from textstack.features.tabular.wide_text import longest_common_substring, textrank
from textstack.members.linear.blend import LinearStacker
from textstack.members.trees.wide import Wide, balanced_weights
from textstack.members.trees.wide_labels import learn_table
from textstack.stacking.trees import TreeStacker


def table(first, second=None, symmetric=False):
    frame = pl.DataFrame({"a": first, "b": second or first})
    return Features(frame, Layout(("a", "b"), pairs=(Pair("a", "b", symmetric),)))


def named(features, families=FAMILIES):
    blocks = learn_wide(features, families, features.layout.pairs).blocks(features)
    return {name: column for names, values in blocks for name, column in zip(names, values.T, strict=True)}


def test_words_in_several_scripts():
    texts = ["灭火器过期，Ｎｏ.3 Größe", "नमस्ते दुनिया", "한국어 말", "ดีมาก", "", "?!"]
    assert words(table(texts), "a").to_list() == [
        ["灭火器", "过期", "no", "3", "größe"],
        ["नमस्ते", "दुनिया"],
        ["한국어", "말"],
        ["ดี", "ีม", "มา", "าก"],
        [],
        [],
    ]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab火", max_size=20), st.text("ab火", max_size=20))
def test_longest_common_substring_agrees_with_difflib(first, second):
    expected = SequenceMatcher(None, first, second, autojunk=False).find_longest_match().size
    assert longest_common_substring(first, second) == expected


def test_longest_common_substring_of_texts_too_long_for_a_quadratic_method():
    assert longest_common_substring("ab" * 30_000 + "c", "ba" * 30_000) == 59_999


def test_features_of_a_pair():
    found = named(table(["The exit is blocked, again. Fix it!", ""], ["exit is BLOCKED", "fine"]))
    expected = {
        "a: characters": [35, 0],
        "a: words": [7, 0],
        "a: clauses": [3, 0],
        "a ~ b: longest common substring": [15, 0],
        "a ~ b: a is contained": [0, 0],
        "a ~ b: b is contained": [1, 0],
        "a ~ b: shared words": [3, 0],
        "a ~ b: Jaccard index of words": [3 / 7, 0],
        "a ~ b: shared TextRank keywords": [3, 0],
    }
    for name, values in expected.items():
        assert found[name] == pytest.approx(values), name


def test_a_symmetric_pair_has_the_same_features_either_way_round():
    first, second = ["how do I pay", "a b"], ["how to pay, please", "a b c"]
    forward, backward = named(table(first, second, True)), named(table(second, first, True))
    compared = [name for name in forward if "~" in name]
    assert len(compared) > 15
    assert all(forward[name] == pytest.approx(backward[name]) for name in compared)


def test_textrank_is_pagerank_on_each_text_alone():
    tokens = ["a", "b", "c", "hub", "d", "e", "f", "g", "hub", "h", "i", "j"]
    distinct = list(dict.fromkeys(tokens))
    graph = np.zeros((len(distinct), len(distinct)))
    for i, j in np.ndindex(len(tokens), len(tokens)):
        graph[distinct.index(tokens[i]), distinct.index(tokens[j])] += (
            abs(i - j) < 5 and tokens[i] != tokens[j]
        )
    exact = np.linalg.solve(np.eye(len(graph)) - 0.85 * graph / graph.sum(axis=0), np.full(len(graph), 0.15))
    found = textrank(table(["a b", " ".join(tokens), "", "hub"]), "a")
    assert found["keywords"][1][0] == "hub"
    assert found["ranks"][1].to_list() == pytest.approx(np.sort(exact)[::-1][:5], abs=1e-3)
    assert found["keywords"].list.len().to_list() == [2, 5, 0, 1]


def test_there_are_sixteen_svd_components_for_each_text():
    assert len(named(toy_job().features, ("svd",))) == 2 * 16


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("family", "column"), [("keywords", "text"), ("rates", "shop")])
def test_no_row_sees_its_own_label_or_a_validation_label(kind, family, column):
    job = toy_job(kind)
    split = job.cv.splits[0]
    table, values = learn_table(job, split.train_rows, family, column)
    assert values.any()

    def learnt_after_changing(rows):
        labels = job.labels.copy()
        labels[rows] = labels[rows] == 0
        return learn_table(replace(job, labels=labels), split.train_rows, family, column)

    assert np.array_equal(learnt_after_changing(split.validation_rows)[0].table, table.table)
    for position in range(10):
        assert np.array_equal(
            learnt_after_changing(split.train_rows[position])[1][position], values[position]
        )


def test_keywords_are_the_words_of_their_class():
    job = toy_job()
    table, _ = learn_table(job, np.arange(150), "keywords", "text")
    new = Features(pl.DataFrame({"text": ["cue0x0 cue0x1 cue0x1 cue1x2", "unseen"]}), job.features.layout)
    assert table.values(new).tolist() == [[2, 1], [0, 0]]


def test_importance_names_what_decides_the_label():
    job = toy_job()
    job = replace(job, labels=(job.features.frame["price"] > 0.5).to_numpy().astype(np.int32))
    importance = Wide(n_estimators=20).fit(job).importance
    assert next(iter(importance)) == "price"
    assert sum(importance.values()) == pytest.approx(1)


def test_character_grams_alone_are_enough_to_learn_from():
    job = toy_job()
    fitted = Wide(families=(), grams=("text",), n_estimators=20).fit(job)
    assert mean_auc(job, fitted.oof_scores) > 0.95
    assert len(fitted.importance) == 1


def test_the_stacker_finds_an_interaction_that_the_linear_one_cannot():
    job = toy_job(rows=600)
    turned = np.where(job.features.frame["price"] > 0.4, 1, -1)
    job = job.reading({"member": (turned * (2 * job.labels - 1)).astype(np.float32)[:, None]})
    assert mean_auc(job, LinearStacker().fit(job).oof_scores) < 0.7
    assert mean_auc(job, TreeStacker(("columns",)).fit(job).oof_scores) > 0.95


@pytest.mark.parametrize("kind", KINDS)
def test_the_stacker_stops_early_without_its_validation_labels(kind):
    job = with_member_scores(toy_job(kind))
    stacker = TreeStacker(
        FAMILIES,
        n_estimators=200,
        early_stopping_rounds=5,
        stop_on="auc",
        class_weight="balanced",
        min_child_samples=5,
    )
    rows = job.cv.splits[1].validation_rows
    labels = job.labels.copy()
    labels[rows] = labels[rows] == 0
    first, second = stacker.fit(job), stacker.fit(replace(job, labels=labels))
    assert max(first.details["trees"]) < stacker.n_estimators
    assert np.array_equal(first.oof_scores[rows], second.oof_scores[rows])


def test_the_stacker_predicts_when_its_blend_reads_no_member(monkeypatch):
    """Release 0.1.0 saved such models: it had no tie-break."""
    monkeypatch.setattr("textstack.members.linear.blend._TIE_BREAK", 0)
    job = toy_job()
    job = job.reading({"backwards": (1 - 2 * job.labels).astype(np.float32)[:, None]})
    scorer = TreeStacker().fit(job).scorer
    assert scorer.reads(["backwards"]) == ()
    assert np.array_equal(scorer.scores(job.features.take(None, {})), scorer.scores(job.features))


def test_empty_texts_and_unseen_values_are_scored():
    job = toy_job()
    scorer = Wide(n_estimators=5).fit(job).scorer
    odd = fresh(job.features, [0])
    odd.frame = odd.frame.with_columns(
        text=pl.lit(""), reply=pl.lit("新"), shop=pl.lit("new"), price=pl.lit(None, pl.Float64)
    )
    assert np.isfinite(scorer.scores(odd)).all()


def test_a_text_column_without_words_is_fitted_and_saved():
    job = toy_job()
    features = Features(job.features.frame.with_columns(reply=pl.lit("?!")), job.features.layout)
    scorer = Wide(n_estimators=5).fit(replace(job, features=features)).scorer
    assert np.array_equal(reloaded(scorer).scores(fresh(features)), scorer.scores(features))


def test_class_weights_are_scikit_learns():
    labels = np.array([0, 0, 0, 2, 3, 3])
    assert balanced_weights(labels) == pytest.approx(compute_sample_weight("balanced", labels))


@pytest.mark.parametrize(
    ("member", "said"),
    [
        (Wide(families=("keyword",)), 'Did you mean "keywords"'),
        (Wide(pairs=(("text", "replies"),)), 'Did you mean "reply"'),
        (Wide(pairs=("text", "reply")), "first"),
        (Wide(grams=("txt",)), 'Did you mean "text"'),
        (TreeStacker(subsample=1.5), "subsample"),
    ],
)
def test_a_wrong_setting_is_refused(member, said):
    with pytest.raises(TextstackError, match=said):
        member.check(toy_job())
