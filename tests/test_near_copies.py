"""Which rows the folds keep together: near-copies, but not rows that only share a signature or a subject."""

import random
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from textstack.base.workers import Workers
from textstack.features.store import Features, Layout, Pair
from textstack.validation import passages
from textstack.validation.groups import first_equal, group_sizes, joined
from textstack.validation.repeats import find_repeats, text_fingerprints
from textstack.validation.wording import WORD, wording

SCRIPTS = {
    "latin": (0x61, 26, 6, " "),
    "cyrillic": (0x430, 32, 6, " "),
    "korean": (0xAC00, 500, 3, " "),
    "chinese": (0x4E00, 2000, 2, ""),
    "thai": (0xE01, 46, 3, ""),
}
"""The first letter, the number of letters, the letters to a word, and what stands between words."""


class Writer:
    def __init__(self, script="latin"):
        self.random = random.Random(0)
        first, letters, length, self.space = SCRIPTS[script]
        alphabet = [chr(first + step) for step in range(letters)]
        self.vocabulary = ["".join(self.random.choices(alphabet, k=length)) for _ in range(2000)]

    def words(self, count):
        return self.random.choices(self.vocabulary, k=count)

    def __call__(self, count):
        return self.space.join(self.words(count))

    def number(self):
        return self.random.randrange(10**6)

    def edited(self, words):
        place = self.random.randrange(len(words))
        return self.space.join([*words[:place], self(1), *words[place + 1 :]])


@pytest.fixture
def write():
    return Writer()


def features(pairs=(), threads=1, **columns):
    return Features(pl.DataFrame(columns), Layout(tuple(columns), pairs=pairs), Workers(threads))


def groups(pairs=(), **columns):
    return find_repeats(features(pairs, **columns)).groups.tolist()


def in_runs(size, rows):
    return [row - row % size for row in range(rows)]


def quoted(text):
    return "".join(f"\n> {line}" for line in text.splitlines())


def retweets(write):
    text = write(8)
    return [f"RT @user{write.number()}: {text}", text, f"MT @{write(1)}: {text} #{write(1)}"]


def forwards_without_their_original(write):
    text = write(8)
    return [f"{write(count)}: {text}" for count in (1, 2, 3)]


def replies(write):
    message = f"{write(6)}\n{write(6)}"
    return [f"{write(12)}{quoted(message)}", message, f"{message}\n{write(100)}"]


def thread(write):
    messages = [write(10)]
    for _ in range(19):
        messages.append(f"{write(15)}\nOn 3 May, {write(2)} wrote:{quoted(messages[-1])}")
    return write.random.sample(messages, len(messages))


def thanks_for_an_answer(write):
    question = write(12)
    answer = f"{write(40)}{quoted(question)}"
    return [question, answer, f"{write(5)}{quoted(answer)}"]


def other_links_and_numbers(write):
    parts = [write(2) for _ in range(3)]
    link = "https://example.com/{}/{}?q=x"
    return [f"{parts[0]} {write.number()} {parts[1]} {link.format(*key)} {parts[2]}" for key in ("ab", "cd")]


def edits(write):
    words = write.words(20)
    return [write.space.join(words), write.edited(words), write.edited(words)]


def many_retweets_with_comments(write):
    text = write(12)
    return [f"{write(2)} RT @{write(1)}: {text}" for _ in range(40)]


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize(
    "family",
    [
        retweets,
        forwards_without_their_original,
        replies,
        thread,
        thanks_for_an_answer,
        other_links_and_numbers,
        edits,
        many_retweets_with_comments,
    ],
)
def test_each_family_of_copies_is_one_group(family, script):
    write = Writer(script)
    families = [family(write) for _ in range(20)]
    texts = [text for each in families for text in each]
    assert groups(text=texts) == in_runs(len(families[0]), len(texts))


@pytest.mark.parametrize("script", ["latin", "chinese", "thai"])
@pytest.mark.parametrize(("signatures", "length"), [(1, 80), (15, 80), (60, 40), (200, 12)])
def test_a_signature_joins_no_rows_and_hides_no_reply(signatures, length, script):
    write = Writer(script)
    endings = [write(length) for _ in range(signatures)]
    messages = [f"{write(10)}\n{endings[row % signatures]}" for row in range(600)]
    answers = [f"{write(10)}\n{endings[-1]}{quoted(message)}" for message in messages[:20]]
    assert groups(text=messages + answers) == [*range(600), *range(20)]


def test_a_message_that_is_only_a_signature_does_not_chain_its_senders_threads(write):
    texts, signatures = [], [write(20) for _ in range(40)]
    for row in range(120):
        question = write(40)
        texts += [question, f"{write(10)}\n{signatures[row % 40]}{quoted(question)}"]
    assert groups(text=texts + signatures) == [*in_runs(2, 240), *range(240, 280)]


@pytest.mark.parametrize(("forms", "slots", "words"), [(1, 1, 1), (15, 1, 5), (15, 3, 2)])
def test_fillings_of_a_form_stay_apart(write, forms, slots, words):
    parts = [[write(12) for _ in range(slots + 1)] for _ in range(forms)]
    fillings = iter(write.vocabulary * 2)

    def filled(form):
        return " ".join(f"{part} {next(fillings)} {write(words - 1)}" for part in form[:-1]) + f" {form[-1]}"

    assert groups(text=[filled(parts[row % forms]) for row in range(600)]) == list(range(600))


def test_common_phrases_and_paraphrases_stay_apart(write):
    phrase = "thank you very much indeed"
    texts = [
        phrase,
        *(f"{write(10)} {phrase}" for _ in range(3)),
        "how long does it take for my card to arrive",
        "how long does it take for my transfer to arrive",
        "when can I expect the new card to arrive",
        "can I expect the new card soon",
        "bad bad bad bad bad bad bad bad bad bad bad bad bad bad",
        "not bad bad bad bad",
        "room 12",
        "room 14",
        *(write(10) for _ in range(100)),
    ]
    assert groups(text=texts) == list(range(len(texts)))


def test_a_small_vocabulary_and_a_huge_text_make_no_copies(write):
    write.vocabulary = write.vocabulary[:30]
    assert groups(text=[write(100_000), *(write(12) for _ in range(1000))]) == list(range(1001))


def test_numbers_are_words_where_a_column_has_little_else(write):
    write.vocabulary = [str(number) for number in range(2000)]
    texts = [text for _ in range(30) for text in replies(write)]
    assert groups(text=texts) == in_runs(3, 90)


@pytest.mark.parametrize("script", ["latin", "chinese"])
@pytest.mark.parametrize(
    ("beside", "pairs"), [(4, ()), (12, ()), (60, ()), (8, (Pair("other", "body", symmetric=False),))]
)
def test_one_body_is_a_group_whatever_is_beside_it(beside, pairs, script):
    write = Writer(script)
    bodies = [write.words(18) for _ in range(50)]
    body = [text for words in bodies for text in (*[write.space.join(words)] * 2, write.edited(words))]
    assert groups(pairs, other=[write(beside) for _ in body], body=body) == in_runs(3, 150)


def test_a_default_body_joins_no_rows(write):
    body = [text for _ in range(20) for text in [write(20)] * 3] + [write(20)] * 100 + [""] * 10
    assert groups(subject=[write(4) for _ in body], body=body) == [*in_runs(3, 60), *range(60, 170)]


@pytest.mark.parametrize(
    ("words", "copies", "beside", "pairs"),
    [
        pytest.param(7, 3, 30, (), id="subject"),
        pytest.param(25, 30, 6, (), id="category"),
        pytest.param(16, 10, 6, (Pair("same", "other", symmetric=False),), id="category in a pair"),
        pytest.param(12, 3, 10, (Pair("same", "other", symmetric=False),), id="premise"),
        pytest.param(30, 3, 30, (Pair("same", "other", symmetric=True),), id="question"),
    ],
)
def test_a_text_that_is_no_body_joins_no_rows(write, words, copies, beside, pairs):
    same = [text for _ in range(600 // copies) for text in [write(words)] * copies]
    assert groups(pairs, same=same, other=[write(beside) for _ in same]) == list(range(600))


def test_a_pair_is_a_copy_if_both_sides_are(write):
    first = [text for _ in range(30) for text in retweets(write)]
    second = [text for _ in range(20) for text in retweets(write)] + ["yes"] * 15 + [""] * 15
    pairs = (Pair("first", "second", symmetric=True),)
    assert groups(pairs, first=first, second=second) == in_runs(3, 90)


def test_a_chain_that_is_too_large_falls_back_to_its_closer_copies(write):
    parts = [write(10) for _ in range(60)]
    # Each text quotes two of the parts, and so links them all.
    chain = [*parts, *(f"{one} {write(8)} {other}" for one, other in pairwise(parts))]
    found = groups(text=[*chain, f"RT {parts[5]}", parts[7]])
    assert found == [*range(len(chain)), 5, 7]


def test_the_counts_tell_identical_near_and_common_texts_apart(write):
    text = write(10)
    texts = [
        text,
        text.upper(),
        f"RT {text}",
        f"RT {text}",
        *["ok"] * 30,
        "",
        "",
        *(write(9) for _ in range(64)),
    ]
    found = find_repeats(features(text=texts))
    assert (found.identical, found.near, found.everywhere) == (31, 1, 29)
    assert found.groups.tolist() == [0, 0, 0, 0, *range(4, 100)]


@pytest.mark.parametrize("texts", [[""] * 4, ["@", "a:", "http://", "?!"], ["one"]])
def test_a_table_without_words_has_no_copies(texts):
    assert groups(text=texts) == groups(text=texts, other=texts) == list(range(len(texts)))


def test_threads_do_not_change_the_groups(write, monkeypatch):
    texts = [text for _ in range(300) for text in retweets(write) + replies(write)]
    monkeypatch.setattr(passages, "_LEAST_TEXTS_A_THREAD", 100)
    assert find_repeats(features(threads=3, text=texts)).groups.tolist() == in_runs(3, len(texts))


def overlaps(texts, most_rows=np.inf):
    tokens = wording(features(text=texts), "text").tokens
    batches = passages.judge_overlaps(tokens, np.ones(len(texts), np.int64), most_rows, np.array, Workers(1))
    return passages.Overlaps(*np.hstack(batches))


def test_a_table_of_one_template_needs_only_a_few_comparisons_a_row(write):
    template = write(30)
    found = overlaps([f"{template} {write(2)}" for _ in range(6000)])
    assert set(found.text) == set(range(6000))
    assert len(found.text) < 10 * 6000


def test_overlaps_match_a_plain_count(write):
    source = write.vocabulary[:400]
    starts = [write.random.randrange(380) for _ in range(150)]
    texts = [write.edited(source[start : start + 20]).split() for start in starts]
    texts = [text for text in texts if len(set(text)) == len(text)]
    shingles = [[tuple(text[at : at + 3]) for at in range(18)] for text in texts]
    found = overlaps([" ".join(text) for text in texts])
    expected = {}
    for text, own in enumerate(shingles):
        for other, others in enumerate(shingles):
            places = [at for at, shingle in enumerate(own) if shingle in others]
            if other != text and len(places) >= 6:
                covered = "".join(".x"[any(0 <= word - at < 3 for at in places)] for word in range(20))
                runs = sum(at - 1 not in places for at in places)
                gap = max(map(len, covered.split("x")))
                expected[text, other] = (covered.count("x") * WORD, runs, gap * WORD)
    pairs, figures = zip(found.text, found.other, strict=True), (found.shared, found.runs, found.gap)
    assert dict(zip(pairs, zip(*figures, strict=True), strict=True)) == expected
    assert len(expected) > 500


def test_joined_groups_are_the_connected_components():
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    links = np.random.default_rng(0).integers(2000, size=(2, 1100))
    _, components = connected_components(coo_matrix((np.ones(1100), links), (2000, 2000)), directed=False)
    found = joined(joined(np.arange(2000), links[:, :500]), links[:, 500:])
    assert found.tolist() == first_equal(components + 1).tolist()
    assert group_sizes(found).max() > 100


def test_fingerprints_keep_the_values_that_models_have_saved():
    assert text_fingerprints(features(text=["A  b", ""]), ("text",)).tolist() == [17350402456298691215, 0]
