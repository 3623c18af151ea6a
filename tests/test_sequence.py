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
from textstack.kernels.lanes import LANES, lane_array, lane_copy
from textstack.members.nets.convolution import FIXED, WINDOW, Layers, train_epoch
from textstack.members.nets.layers import _OUTPUT_RATE, BIAS_RATE, Learner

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


def finite_differences(loss, array, step=1e-6):
    """The gradient of `loss()` in each value of an array that it reads."""
    gradient = np.empty(array.shape)
    for place in np.ndindex(array.shape):
        value = array[place]
        array[place] = value + step
        above = loss()
        array[place] = value - step
        gradient[place] = (above - loss()) / (2 * step)
        array[place] = value
    return gradient


@pytest.mark.parametrize(
    ("softmax", "truth", "dropout"),
    [(False, [1], 0.0), (False, [1, 0, 1], 0.0), (True, [0, 1, 0], 0.0), (True, [0, 1, 0], 0.3)],
)
def test_a_training_step_follows_the_gradient_of_the_log_loss(softmax, truth, dropout):
    random = np.random.default_rng(0)
    lanes, units, width = 2 * LANES, 2 * LANES, len(truth)
    # Seven tokens, each starting where its kind is not 0. Without dropout, some share a piece.
    kinds = np.array([1, 2, 0, 0, 3, 0, 4, 5, 0, 0, 6, 0, 7], np.uint8)
    pieces = np.arange(len(kinds), dtype=np.uint32) % (len(kinds) if dropout else 10)
    firsts = np.flatnonzero(kinds)
    kind_vectors = lane_array(256)
    kind_vectors[:, :FIXED] = random.normal(size=(256, FIXED))
    shares, scales = random.uniform(0.2, 0.8, (2, width)).astype(np.float32)
    table = random.normal(0, 0.5, (pieces.max() + 1, lanes))
    filters, offsets = random.normal(0, 0.1, (WINDOW * lanes, units)), random.normal(-0.5, 0.3, units)
    weights, bias = random.normal(0, 0.3, (width, units)), random.normal(0, 0.3, width)

    layers = Layers(kind_vectors, lane_copy(table), lane_copy(filters), lane_copy(offsets))
    by_unit = lane_copy(filters.T)
    learner = Learner(
        truth=np.array([truth], np.uint8),
        link=int(softmax),
        weights=lane_copy(weights),
        bias=bias.astype(np.float32),
        squares=np.ones(width, np.float32),
        scores=np.empty(width, np.float32),
        products=lane_array(width),
    )
    # A piece may take several steps. With sums this large, AdaGrad divides each of them by 1e4.
    piece_squares, unit_squares = np.full(len(table), 1e8, np.float32), np.ones(units, np.float32)
    row = np.array([0]), np.array([len(pieces)]), pieces, kinds
    squares, settings = (piece_squares, unit_squares), (1e4, 1.0, dropout)
    train_epoch(row, np.array([0]), 0, settings, (shares, scales), layers, by_unit, squares, learner)

    def step(before, after):
        return before.astype(np.float32) - after.reshape(before.shape)

    kept = step(table, layers.table).any(axis=1)[pieces]
    assert kept.all() == (dropout == 0)

    def loss():
        tokens = np.add.reduceat(table[pieces] * kept[:, None], firsts)
        tokens /= np.sqrt(np.diff(firsts, append=len(pieces)))[:, None] * (1 - dropout)
        tokens[:, FIXED : FIXED + width] -= tokens[:, :1] * (truth - shares) * scales
        tokens[:, 0] = 0
        tokens[:, :LANES] += kind_vectors[kinds[firsts]]
        windows = np.hstack([tokens[:-2], tokens[1:-1], tokens[2:]])
        scores = weights @ np.maximum(windows @ filters + offsets, 0).max(axis=0) + bias
        return (np.logaddexp.reduce(scores) if softmax else np.logaddexp(0, scores).sum()) - scores @ truth

    def assert_close(found, expected):
        assert np.abs(expected).max() > 0.01
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)

    of_table = finite_differences(loss, table)
    of_table[:, : FIXED + width] = 0  # The fixed lanes and the label rates are not trained.
    # The table's step leaves out dropout's scale: one factor for all pieces, which AdaGrad mostly cancels.
    assert_close(step(table, layers.table), of_table * (1 - dropout))

    of_offsets = finite_differences(loss, offsets)
    assert 0 < np.count_nonzero(of_offsets) < units  # The ReLU stops some units.
    unit_rates = 1 / np.sqrt(1 + of_offsets**2)
    assert_close(step(offsets, layers.offsets), BIAS_RATE * unit_rates * of_offsets)
    assert_close(step(filters, layers.filters), unit_rates * finite_differences(loss, filters))
    assert np.array_equal(by_unit.reshape(units, -1).T, layers.filters.reshape(filters.shape))

    of_bias = finite_differences(loss, bias)
    output_rates = _OUTPUT_RATE / np.sqrt(1 + of_bias**2)
    assert_close(step(bias, learner.bias), BIAS_RATE * output_rates * of_bias)
    assert_close(step(weights, learner.weights), output_rates[:, None] * finite_differences(loss, weights))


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
