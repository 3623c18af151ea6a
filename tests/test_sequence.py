"""The `sequence` member and its tokens, and the row-by-row scorers against their NumPy statements."""

import made_up
import numpy as np
import polars as pl
import pytest
from test_grams import features

from textstack import TextClassifier
from textstack.features.sparse.matrix import numbered, tfidf
from textstack.features.sparse.subwords import COLUMN, MATCHED, PLACE, Subwords
from textstack.features.store import Features, Pair

ODD = ["", "!", "好吃 ok", "한국어 ㅋㅋ", "ที่นี่อาหารอร่อยมากเลยนะครับ", "a" * 3000, "é" * 40 + "\u0301" * 40]


def tokens_of(sparse, row):
    """The kind and the keys of each token that is not padding."""
    keys, kinds = (array[sparse.starts[row] : sparse.stops[row]] for array in sparse.arrays[2:])
    firsts = np.flatnonzero(kinds)
    tokens = zip(kinds[firsts].tolist(), np.split(keys, firsts[1:]), strict=True)
    return [(kind, tuple(own.tolist())) for kind, own in tokens if kind & PLACE]


@pytest.mark.parametrize(
    ("text", "count"),
    [("", 0), ("not bad, no", 4), ("很好吃", 3), ("한국어 좋다", 5), ("abcdefghijklmnopqr", 6)],
)
def test_a_token_is_a_word_a_symbol_a_dense_character_or_part_of_a_long_run(text, count):
    assert len(tokens_of(Subwords(("text",)).keys(features(text=[text])), 0)) == count


def test_a_word_has_the_same_pieces_wherever_it_stands():
    first, other, last = tokens_of(Subwords(("text",)).keys(features(text=["Walking walked walking"])), 0)
    assert first[1] == last[1] != other[1]
    assert set(first[1]) & set(other[1])
    assert first[0] & PLACE < other[0] & PLACE < last[0] & PLACE


@pytest.mark.parametrize("symmetric", [True, False])
def test_a_pairs_tokens_say_their_side_and_whether_the_other_has_them(symmetric):
    pair = Pair("a", "b", symmetric)
    found = Subwords(("a", "b"), pair).keys(features((pair,), a=["x y", "y z"], b=["y z", "w"]))
    assert [bool(kind & MATCHED) for kind, _ in tokens_of(found, 0)] == [False, True, True, False]
    assert [kind // COLUMN for kind, _ in tokens_of(found, 0)] == (
        [1, 1, 1, 1] if symmetric else [1, 1, 2, 2]
    )
    assert not any(kind & MATCHED for kind, _ in tokens_of(found, 1))


def test_a_row_keeps_to_its_room():
    together = Subwords(("text",)).keys(features(text=ODD))
    assert (together.stops[:-1] <= together.starts[1:]).all()
    assert together.stops[-1] <= len(together.indices)
    for row, text in enumerate(ODD):
        assert tokens_of(together, row) == tokens_of(Subwords(("text",)).keys(features(text=[text])), 0)


def fitted(member, classes):
    table = made_up.reviews(80, classes=min(classes, 4))
    labels = table["label"] if classes <= 4 else pl.Series("label", np.arange(80) % classes)
    model = TextClassifier(members=[member], folds=2).fit(table.select("text"), labels).model_
    return model.scorers[member], Features(model.prepare(table["text"].to_list() + ODD), model.layout)


@pytest.mark.parametrize("classes", [2, 3, 20, 40])
def test_scores_are_a_convolution_with_max_pooling(classes):
    scorer, table = fitted("sequence", classes)
    rows, expected = table.get(numbered, scorer.block), []
    for start, stop in zip(rows.starts, rows.stops, strict=True):
        firsts = np.flatnonzero(rows.values[start:stop])
        tokens = np.add.reduceat(scorer.table[rows.indices[start:stop]].astype(float), firsts)
        tokens /= np.sqrt(np.diff(firsts, append=stop - start))[:, None]
        kinds = rows.values[start + firsts].astype(int)
        fixed = np.column_stack([((kinds & PLACE) - 8) / 7, kinds & MATCHED > 0, kinds // COLUMN - 1])
        tokens[:, :3] += fixed * (kinds & PLACE > 0)[:, None]
        windows = np.hstack([tokens[:-2], tokens[1:-1], tokens[2:]])
        hidden = np.maximum(windows @ scorer.filters + scorer.offsets, 0).max(axis=0)
        expected.append(hidden @ scorer.output.weights + scorer.output.bias)
    np.testing.assert_allclose(scorer.scores(table), expected, atol=1e-3)


@pytest.mark.parametrize("classes", [2, 3, 20])
@pytest.mark.parametrize("member", ["chars-nb", "words-idf", "words-presence"])
def test_linear_scores_are_tfidf_times_weights(member, classes):
    scorer, table = fitted(member, classes)
    expected = table.get(tfidf, scorer.vocabulary).to_scipy() @ scorer.weights() + scorer.bias
    np.testing.assert_allclose(scorer.scores(table), expected, atol=1e-4)


def test_it_learns_negation_across_a_word_where_a_bag_of_word_pairs_cannot():
    random = np.random.default_rng(0)
    good, negated = random.integers(0, 2, (2, 3000))
    texts = [
        " ".join([*random.choice(made_up.FILLER, 2), ("so", "not")[no], random.choice(made_up.FILLER), word])
        for no, word in zip(negated, np.where(good, "good", "bad"), strict=True)
    ]
    facts = TextClassifier(members=["words-nb", "sequence"]).fit(texts, good ^ negated).model_.facts
    assert facts["members"]["sequence"]["score"] > 0.95 > 0.6 > facts["members"]["words-nb"]["score"]


def test_the_stack_does_not_predict_with_a_member_that_adds_nothing():
    members = ["words-nb", "random"]
    model = TextClassifier(members=members, combiner="lightgbm").fit(made_up.reviews(600), "label").model_
    assert model.head().members == ("words-nb",)
    assert (model.predict(["ba crimson ko", "mi olive"]) == ["red", "green"]).all()
