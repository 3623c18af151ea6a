"""The audit's arithmetic against plain statements of it."""

from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest

from textstack.audit.repeats import conflicts
from textstack.features.store import Features, Layout
from textstack.tasks.binary import Binary
from textstack.tasks.multilabel import Multilabel
from textstack.validation import near


def near_repeats(originals=None, **columns):
    frame = pl.DataFrame(columns)
    features = Features(frame, Layout(tuple(columns)))
    return near.near_repeats(features, np.arange(frame.height), originals or frame.height)


def jaccard(first, second, longest):
    a, b = (
        {
            text[start : start + size]
            for size in range(2, longest + 1)
            for start in range(len(text) - size + 1)
        }
        for text in (f" {first} ", f" {second} ")
    )
    return len(a & b) / len(a | b)


@pytest.mark.parametrize(("first_letter", "longest"), [("a", 5), ("ก", 5), ("一", 3)])
def test_near_repeats_are_those_that_comparing_all_pairs_finds(first_letter, longest):
    random, letters = np.random.default_rng(0), [chr(ord(first_letter) + step) for step in range(26)]
    sources = random.choice(letters, (150, 80))
    edited = np.where(random.random(sources.shape) < 0.03, random.choice(letters, sources.shape), sources)
    texts = ["".join(row) for row in (*sources, *edited)]
    truth = np.array([jaccard(a, b, longest) for a, b in zip(texts[:150], texts[150:], strict=True)])
    original, similarity = near_repeats(text=texts)
    found = np.flatnonzero(original[150:] >= 0)
    assert (original[:150] == -1).all()
    assert (original[150:][found] == found).all()
    np.testing.assert_allclose(similarity[150:][found], truth[found], atol=0.02)
    assert set(np.flatnonzero(truth > 0.82)) <= set(found) <= set(np.flatnonzero(truth > 0.78))
    assert 20 < len(found) < 140


def test_every_text_column_must_be_near():
    rule = ["fire extinguishers must be in place, in date and within easy reach of each exit"] * 3
    report = ["all of them were checked today", "two are missing", "all of them were checked today."]
    assert near_repeats(rule=rule, report=report)[0].tolist() == [-1, -1, 0]


def test_a_table_of_one_template_needs_only_a_few_comparisons_a_row(monkeypatch):
    compared, compare = [], near._lower_to_jaccard
    monkeypatch.setattr(near, "_lower_to_jaccard", lambda *a: (compared.append(len(a[1])), compare(*a)))
    texts = [f"Your order has been sent and should arrive within three days. Ref {n}" for n in range(3000)]
    original, _ = near_repeats(1000, text=texts)
    assert (original[1:] >= 0).all()
    assert original.max() < 1000
    assert sum(compared) < 5 * len(texts)


@pytest.mark.parametrize(("kind", "shape"), [(Binary, (500,)), (Multilabel, (500, 10))])
def test_conflicts_match_a_plain_count(kind, shape):
    random = np.random.default_rng(0)
    fingerprints = random.integers(0, 200, 500).astype(np.uint64)
    labels = (random.random(shape) < 0.1).astype(np.uint8)
    votes = defaultdict(Counter)
    for row in np.flatnonzero(fingerprints):
        votes[fingerprints[row]][labels[row].tobytes()] += 1
    found = conflicts(kind("y", ("a", "b")), fingerprints, labels)
    assert sorted(found.rows) == [row for row in range(500) if len(votes.get(fingerprints[row], ())) > 1]
    assert found.outvoted == sum(tally.total() - max(tally.values()) for tally in votes.values())
