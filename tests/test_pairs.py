"""Pairs of texts whose order matters, and `--pair`."""

import made_up
import numpy as np
import polars as pl
import pytest
from tiny_encoders import encoders, needs_deep  # noqa: F401

import textstack
from textstack import TextClassifier
from textstack.base.errors import TextstackError
from textstack.features.pair_option import named_pairs
from textstack.features.sparse.pairs import TwoWayPair
from textstack.features.store import Features, Layout, Pair
from textstack.validation.repeats import text_fingerprints

# ruff: noqa: F811
FILLER = [f"word{number}" for number in range(60)]


def flipping(rows, seed=0):
    """Two texts that differ in one word. The label says which has the cue, so a swap flips it."""
    random = np.random.default_rng(seed)
    made = []
    for label in random.integers(0, 2, rows):
        words = random.choice(FILLER, random.integers(5, 9), replace=False).tolist()
        changed = words.copy()
        changed[random.integers(len(words))] = f"cue0x{random.integers(3)}"
        first, second = (changed, words) if label else (words, changed)
        made.append({"a": " ".join(first), "b": " ".join(second), "label": int(label)})
    return pl.DataFrame(made)


def contained(rows, seed=0):
    """The label says which text holds the other. No word tells it, and nor does the length of one text."""
    random = np.random.default_rng(seed)
    made = []
    for label in random.integers(0, 2, rows):
        words = random.choice(FILLER, random.integers(5, 20), replace=False).tolist()
        first, second = (words, words[1:]) if label else (words[1:], words)
        made.append({"a": " ".join(first), "b": " ".join(second), "label": int(label)})
    return pl.DataFrame(made)


def fitted(table, **options):
    return TextClassifier(folds=3, **options).fit(table.drop("label"), table["label"])


def swapped(table):
    return table.select(a="b", b="a")


def assert_learns_the_order(classifier, make):
    new = make(100, seed=1)
    labels = new["label"].to_numpy()
    assert np.mean(classifier.predict(new.drop("label")) == labels) > 0.9
    assert np.mean(classifier.predict(swapped(new)) == 1 - labels) > 0.9


@pytest.mark.parametrize("make", [flipping, contained])
@pytest.mark.parametrize("preset", ["fast", "standard"])
def test_a_label_that_flips_with_the_order_is_learnt_by_default(preset, make, tmp_path):
    classifier = fitted(make(300), preset=preset)
    assert_learns_the_order(classifier, make)
    classifier.model_.save(tmp_path / "model")
    assert textstack.load(tmp_path / "model").layout.pairs == (TwoWayPair("a", "b"),)


@pytest.mark.parametrize("member", ["pair-overlap", "pair-masks", "sequence"])
def test_a_pairs_member_sees_the_order_unless_told_not_to(member):
    table = flipping(300) if member == "sequence" else contained(300)
    assert fitted(table, members=[member]).cv_score_ > 0.9
    either = fitted(table, members=[member], pair="a,b")
    assert either.predict_proba(swapped(table)) == pytest.approx(either.predict_proba(table), abs=1e-4)


@needs_deep
def test_deep_learns_a_label_that_flips(encoders):
    classifier = fitted(flipping(300), preset="deep", encoder=str(encoders / "bert"))
    assert_learns_the_order(classifier, flipping)
    assert "encoder" in classifier.model_.facts["members"]


@needs_deep
@pytest.mark.parametrize("member", ["encoder", "word-vectors"])
def test_a_pretrained_member_alone_learns_it(encoders, member):
    assert_learns_the_order(fitted(flipping(200), members=[member], encoder=str(encoders / "bert")), flipping)


@needs_deep
def test_an_ordered_pair_of_like_texts_is_encoded_together(encoders):
    classifier = fitted(
        flipping(200), members=["encoder"], encoder=str(encoders / "bert"), pair="b,a:ordered"
    )
    assert classifier.model_.layout.pairs == (Pair("b", "a", symmetric=False),)
    assert classifier.model_.scorers["encoder"].reading.joined.columns == ("b", "a")
    assert_learns_the_order(classifier, flipping)


LAYOUT = Layout(texts=("a", "b", "c", "Name, first", "x,y"), numbers=("price",))


@pytest.mark.parametrize(
    ("asked", "pairs"),
    [
        (("a,b",), [("a", "b", False)]),
        (("B, a:ordered",), [("b", "a", True)]),
        (("Name, first,x,y:ordered",), [("Name, first", "x,y", True)]),
        (("a,b", "a,c:ordered"), [("a", "b", False), ("a", "c", True)]),
        (("x,y", "a"), [("x,y", "a", False)]),
        (("a", "b", "ordered"), [("a", "b", True)]),
    ],
)
def test_the_option_is_read(asked, pairs):
    assert named_pairs(asked, LAYOUT) == pairs


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        (("a",), "takes two text columns"),
        (("a,a",), "two different columns"),
        (("x,y,Name, frist",), 'Did you mean "Name, first"'),
        (("a,b:sorted",), 'No text column "b:sorted"'),
        (("a,price",), "Name it with --text"),
        (("a,b", "b,a:ordered"), "twice"),
    ],
)
def test_a_wrong_option_is_explained(asked, message):
    with pytest.raises(TextstackError, match=message):
        named_pairs(asked, LAYOUT)


def test_python_takes_a_pair_as_its_two_names():
    fitted = TextClassifier(preset="fast", pair=[("second", "first", "ordered")]).fit(
        made_up.pairs(60), "label"
    )
    (pair,) = fitted.model_.describe()["pairs"]
    assert (pair["first"], pair["second"], pair["keeps_order"]) == ("second", "first", True)


@pytest.mark.parametrize(("pair", "alike"), [(TwoWayPair("a", "b"), False), (Pair("a", "b", True), True)])
def test_swapped_texts_are_a_copy_for_the_audit_only_if_the_order_is_hidden(pair, alike):
    frame = pl.DataFrame({"a": ["one two", "three"], "b": ["three", "one two"]})
    features = Features(frame, Layout(("a", "b"), pairs=(pair,)))
    assert len(set(text_fingerprints(features))) == 1
    assert (len(set(text_fingerprints(features, in_order=True))) == 1) == alike
