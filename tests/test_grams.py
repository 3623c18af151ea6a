"""The counter, TF-IDF and pair features against scikit-learn and plain Python sets."""

import unicodedata
from collections import Counter
from dataclasses import replace

import made_up
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from toy_jobs import toy_job

from textstack.base.stored import Inconsistent
from textstack.base.workers import Workers
from textstack.features.sparse.grams import Grams
from textstack.features.sparse.masks import Masked
from textstack.features.sparse.matrix import View, learn_vocabulary, tfidf
from textstack.features.sparse.pairs import Compared, TwoWayPair, find_pairs
from textstack.features.store import Features, Layout, Pair
from textstack.features.tabular.statistics import statistics
from textstack.features.tabular.wide import FAMILIES, learn_wide
from textstack.features.text import texts
from textstack.validation.repeats import text_fingerprints

SENTENCES = [
    "The cat sat on the mat, the end",
    "a b a b a",
    "Größe und GRÖSSE",
    "I x 1 é",
    "привет мир привет",
    "",
    "the mat",
]


def features(pairs=(), threads=1, **columns):
    frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    return Features(frame, Layout(texts=tuple(columns), pairs=pairs), Workers(threads))


def padded(text):
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return f" {' '.join(words)} " if words else ""


def rows_of(sparse):
    return [
        dict(zip(sparse.indices[a:b].tolist(), sparse.values[a:b].tolist(), strict=True))
        for a, b in zip(sparse.starts, sparse.stops, strict=True)
    ]


def columns_of(rows):
    """Each key's count in each row, with the keys themselves left out."""
    return Counter(tuple(row.get(key, 0) for row in rows) for key in set().union(*rows))


def words_of(text):
    table = features(text=[text])
    normal = table.get(texts, "text")
    return [normal.string(0)[a:b] for a, b in Grams("text", "words", 1).spans(normal, 0)[1]]


@pytest.mark.parametrize(
    ("unit", "longest", "reference"),
    [
        ("chars", 5, {"analyzer": "char", "ngram_range": (1, 5)}),
        ("words", 2, {"token_pattern": r"\w+|[^\w\s]", "ngram_range": (1, 2)}),
    ],
)
def test_counts_equal_count_vectorizers(unit, longest, reference):
    sentences = SENTENCES + made_up.reviews(40)["text"].to_list()
    expected = CountVectorizer(preprocessor=padded, **reference).fit_transform(sentences).toarray()
    found = rows_of(Grams("text", unit, longest).keys(features(text=sentences)))
    assert columns_of(found) == Counter(map(tuple, expected.T.tolist()))


def test_dense_scripts_get_three_characters():
    sentences = ["我们今天去北京", "今天天气很好"]
    (first, _), normal = sentences, features(text=sentences).get(texts, "text")
    grams = {normal.string(0)[a:b].strip() for a, b in Grams("text", "chars", 5).spans(normal, 0)[1]}
    expected = CountVectorizer(analyzer="char", ngram_range=(1, 3)).fit([first]).vocabulary_
    assert grams - {""} == set(expected)


def test_tfidf_equals_scikit_learns():
    sentences = [f"{text} {text[:5]}" for text in made_up.reviews(40)["text"]]
    table = features(text=sentences)
    matrix = table.get(tfidf, learn_vocabulary(table, View("words", ("text",), 1))).to_scipy()
    expected = TfidfVectorizer(sublinear_tf=True, min_df=2, token_pattern=r"\w+").fit_transform(sentences)
    assert matrix.shape == expected.shape
    np.testing.assert_allclose((matrix @ matrix.T).toarray(), (expected @ expected.T).toarray(), atol=2e-3)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I am a cat!", ["i", "am", "a", "cat", "!"]),
        ("好吃ok", ["好", "吃", "ok"]),
        ("किताब पढ़ो", ["किताब", "पढ़ो"]),
        ("ที่นี่ ดี", ["ที่นี่", "ดี"]),
        ("영화 좋다", ["영화", "좋다"]),
        ("Ｃａｆｅ\u0301\tSTRAẞE", ["café", "strasse"]),
    ],
)
def test_words_keep_single_characters_and_marks(text, words):
    assert words_of(text) == words


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(
        st.text(st.characters(categories=["L", "M", "N", "P", "S", "Zs"], max_codepoint=0x2FFF)), min_size=1
    )
)
def test_normalisation_is_nfkc_then_case_folding(sentences):
    normal = features(text=sentences).get(texts, "text")
    expected = [" ".join(text.casefold().split()) for text in pl.Series(sentences).str.normalize("NFKC")]
    assert [normal.string(row).strip() for row in range(len(sentences))] == expected


def test_the_table_of_characters_agrees_with_nfkc_where_neighbours_join():
    random = np.random.default_rng(0)
    changed = [chr(code) for code in range(0x80, 0x1FC00) if unicodedata.decomposition(chr(code))]
    joining = list("aeㅋㅠㄱㅏ가각ｶﾞﾟかำํ่\u0301\u0327\u1100\u1161\u11a8\u0b47\u0b3e\u0cc6\u0cd5")
    sentences = [f"{random.choice(joining)}{character}{random.choice(joining)}" for character in changed]
    sentences += changed + [first + second for first in joining for second in joining]
    normal = features(text=sentences).get(texts, "text")
    assert [normal.string(row) for row in range(len(sentences))] == list(map(padded, sentences))


def test_threads_and_other_rows_change_no_count():
    sentences = made_up.reviews(4500)["text"].to_list()
    grams = Grams("text", "chars", 5)
    together = rows_of(grams.keys(features(threads=3, text=sentences)))
    assert together[-600:] == rows_of(grams.keys(features(text=sentences[-600:])))


def test_compared_is_set_intersection_and_difference():
    table = made_up.pairs(60)
    both = features(first=table["first"], second=table["second"])
    first, second = (rows_of(Grams(column, "words", 2).keys(both)) for column in ("first", "second"))
    pair = Pair("first", "second", True)
    shared, unshared = (
        rows_of(Compared(pair, part, "words", 2).keys(both)) for part in ("shared", "unshared")
    )
    for row in range(60):
        assert set(shared[row]) == first[row].keys() & second[row].keys()
        assert set(unshared[row]) == first[row].keys() ^ second[row].keys()


@pytest.mark.parametrize("symmetric", [True, False])
def test_order_matters_only_in_an_asymmetric_pair(symmetric):
    pair = Pair("first", "second", symmetric)
    a, b = "how do I cook rice", "how to cook brown rice well"
    both = features((pair,), first=[a, b], second=[b, a])
    for source in (Compared(pair, "unshared", "chars", 3), Masked(pair)):
        forwards, backwards = rows_of(source.keys(both))
        assert (forwards == backwards) == symmetric
    assert (len(set(text_fingerprints(both))) == 1) == symmetric
    assert np.array_equal(*statistics(both)[:, 20:]) == symmetric


def test_masks_ignore_which_words_are_shared_in_one_half():
    pair = Pair("first", "second", True)
    both = features((pair,), first=["p not q", "x not y", "x very y"], second=["p q", "x y", "x y"])
    one, two, three = (set(row) for row in rows_of(Masked(pair).keys(both)))
    assert one & two - three, "the same change in another setting"
    assert two & three - one, "another change in the same setting"


def test_pairs_are_found_from_the_data():
    table = made_up.pairs(300)
    other = made_up.reviews(300, seed=5)["text"]
    assert find_pairs(features(first=table["first"], other=other, second=table["second"])) == (
        TwoWayPair("first", "second"),
    )
    opening = [" ".join(text.split()[:2]) for text in other]
    assert find_pairs(features(title=opening, body=other)) == (Pair("title", "body", False),)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("families", [FAMILIES, *((family,) for family in FAMILIES)])
def test_wide_columns_know_their_width(families, symmetric):
    table = toy_job(rows=30).features
    wide = learn_wide(table, families, (Pair("text", "reply", symmetric),))
    assert wide.width(table.layout) == sum(values.shape[1] for _, values in wide.blocks(table))


@pytest.mark.parametrize(
    "view",
    [
        View("columns"),
        View("chars", ("reply",), 3),
        *(
            View("words", pairs=(Pair("text", "reply", False),), parts=(part,))
            for part in ("shared", "overlap", "masked")
        ),
    ],
)
def test_a_vocabulary_needs_its_columns_in_their_roles(view):
    table = toy_job(rows=30).features
    vocabulary = learn_vocabulary(table, view)
    vocabulary.check_use(table.layout)
    with pytest.raises(Inconsistent):
        vocabulary.check_use(Layout(texts=("text", "price"), categories=("reply", "shop")))


def test_a_block_needs_its_buckets_in_order_and_in_range():
    (block,) = learn_vocabulary(features(text=SENTENCES), View("chars", ("text",), 3)).blocks
    block.check()
    for buckets in (block.buckets[::-1], block.buckets + (1 << block.bits), block.buckets[:-1]):
        with pytest.raises(Inconsistent):
            replace(block, buckets=buckets).check()


def test_the_cache_says_what_it_has_without_computing():
    table = features(first=SENTENCES, second=SENTENCES)
    some = table.take(np.arange(3))
    assert some.computed(texts) == []
    table.get(texts, "second")
    some.get(texts, "first")
    assert some.computed(texts) == table.computed(texts) == [("second",), ("first",)]
    assert table.computed(statistics) == []


@pytest.mark.parametrize("rows", [3, 7, 15, 16, 17, 100])
def test_a_projection_of_any_table_is_accepted_whole_and_not_shortened(rows):
    text = [" ".join(f"word{row // 2}x{word}" for word in range(20)) for row in range(rows)]
    (projection,) = learn_wide(features(text=text), ("svd",), ()).learnt
    projection.check()
    with pytest.raises(Inconsistent, match="components"):
        replace(projection, components=projection.components[:, : max(1, projection.width - 2)]).check()
