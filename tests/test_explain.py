"""Explanations add up, point at the right places in the text as it was written, and show it as text."""

import json
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser

import made_up
import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import textstack
from textstack import TextClassifier, TextstackError, TextstackWarning
from textstack.explanations.occlusion import MOST_VARIANTS
from textstack.explanations.pieces import cut
from textstack.features.text import normalise
from textstack.model.model import Model

MARKUP = '<img src=x onerror="alert(1)">[bold]&amp;\x1b[2J'


def unequal_pairs():
    table = made_up.pairs()
    return table.with_columns(second=pl.col("second") + " and then a good many further words follow here")


def chinese():
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 200)
    filler = ["".join(random.choice(list("我们今天的饭菜送到了这里"), 6)) for _ in range(400)]
    texts = [filler.pop() + ("难吃", "美味")[label] + filler.pop() for label in labels]
    return pl.DataFrame({"text": texts, "label": labels})


TABLES = {
    "binary": made_up.reviews,
    "multiclass": lambda: made_up.reviews(classes=4),
    "multilabel": made_up.tagged,
    "pairs": made_up.pairs,
    "unequal pairs": unequal_pairs,
    "mixed": made_up.mixed,
    "chinese": chinese,
}


@cache
def trained(name, linear=True):
    table = TABLES[name]()
    options = {"combiner": "linear"} if linear else {"members": "words-nb,trees", "combiner": "vote"}
    if not linear and name == "multilabel":
        options["members"] = "words-nb,chars-nb"
    separator = "|" if name == "multilabel" else None
    classifier = TextClassifier(preset="fast", folds=3, label_separator=separator, **options)
    return classifier.fit(table, "label"), table


def log_odds(model, rows, explanations, member=None):
    classes = [model.classes.index(each.of) for each in explanations]
    probabilities = model.predict_proba(rows, member)[np.arange(len(classes)), classes]
    return np.log(probabilities / (1 - probabilities))


@pytest.mark.parametrize("name", TABLES)
def test_linear_contributions_sum_to_the_models_score(name):
    classifier, table = trained(name)
    model, rows = classifier.model_, table.head(6)
    for member in model.heads.keys() - {"linear"}:
        for of in (None, model.classes[0]):
            found = classifier.explain(rows, of, member=member)
            totals = [each.base + sum(part.weight for part in each.columns) for each in found]
            assert {each.method for each in found} == {"exact"}
            assert totals == pytest.approx(log_odds(model, rows, found, member), abs=1e-3)
            assert totals == pytest.approx([each.score for each in found], abs=1e-3)
            assert [each.label for each in found] == model.predict(rows, member).tolist()
    for part in found[0].columns:
        if part.role == "text":
            assert part.weight == pytest.approx(sum(span.weight for span in part.spans))


def test_contributions_sum_where_n_grams_share_a_bucket():
    classifier, table = trained("binary")
    noise = "".join(np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz "), 5000))
    [found] = classifier.explain(" ".join([*table["text"].head(30), noise]), member="chars-nb")
    assert found.base + found.columns[0].weight == pytest.approx(found.score, abs=1e-4)


def test_both_kinds_of_pair_are_covered_and_their_overlap_counts():
    for name, symmetric in (("pairs", True), ("unequal pairs", False)):
        classifier, table = trained(name)
        assert [pair.symmetric for pair in classifier.model_.layout.pairs] == [symmetric]
        overlaps = np.array([each.columns[-1].weight for each in classifier.explain(table.head(30), of=1)])
        same = table["label"].head(30).to_numpy() == 1
        assert overlaps[same].mean() > overlaps[~same].mean() + 1


@pytest.mark.parametrize("linear", [True, False])
@pytest.mark.parametrize("name", ["binary", "multiclass", "multilabel"])
def test_top_spans_matter_more_than_random_spans_when_removed(name, linear):
    classifier, table = trained(name, linear)
    texts = table["text"].head(25).to_list()
    found = classifier.explain(texts)
    assert found[0].method == ("exact" if linear else "occlusion")
    random = np.random.default_rng(0)

    def lost_without(spans):
        left = [text[: s.start] + text[s.end :] for text, s in zip(texts, spans, strict=True)]
        return np.mean([each.score for each in found] - log_odds(classifier.model_, left, found))

    top = [each.strongest(1)[0][1] for each in found]
    drawn = [each.columns[0].spans[random.integers(len(each.columns[0].spans))] for each in found]
    assert lost_without(top) > 3 * abs(lost_without(drawn))
    assert np.mean([span.text in made_up.CUES[each.of] for span, each in zip(top, found, strict=True)]) > 0.85


@pytest.mark.parametrize("method", ["exact", "occlusion"])
def test_spans_lie_in_the_text_as_it_was_written(method):
    text = "  Straße ﬃ ㈱ﷺ\t\n İ e\u0301 👩‍👩‍👧 ｶﾞ \u200b  ＣＲＩＭＳＯＮ ½ ß"
    [found] = trained("binary")[0].explain(text, "red", method=method)
    assert found.columns[0].value == text
    assert all(text[span.start : span.end] == span.text for span in found.columns[0].spans)
    assert found.strongest(1)[0][1].text == "ＣＲＩＭＳＯＮ"
    assert "👩‍👩‍👧" in [span.text for span in found.columns[0].spans]


@pytest.mark.parametrize("method", ["exact", "occlusion"])
def test_characters_of_an_unspaced_script_join_into_a_word(method):
    # With kana in it, the text is taken for Japanese, for which there is no dictionary.
    for found in trained("chinese")[0].explain(["今天的饭菜美味送到了", "これは美味です"], method=method):
        assert (found.label, found.strongest(1)[0][1].text) == (1, "美味")


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.text(
        st.characters(exclude_categories=["Cs", "Cn"]) | st.sampled_from("ｶﾞㄱㅏ㉠e\u0301´ 'เกำ\u200d🇩ß美味")
    )
)
@example("㉠ㅏ ｶﾞ <\u0338 \u0301 \u0b47\u0b3e น้ำ")
def test_pieces_normalise_alone_as_they_do_together(text):
    def normal(part):
        return normalise([part]).string(0).replace(" ", "")

    pieces = cut(text)
    parts = [normal(text[start:end]) for start, end in pieces.bounds]
    assert "".join(parts) == normal(text)
    if parts:
        assert pieces.owners(len(normal(text))).tolist() == [n for n, part in enumerate(parts) for _ in part]


@pytest.mark.filterwarnings("ignore:3 of 3 rows have no text")
@pytest.mark.parametrize("method", ["exact", "occlusion"])
def test_each_column_is_credited_with_its_own_cell(method):
    classifier, _ = trained("mixed")
    row = {"text": "", "shop": "north", "price": 30.0, "day": "2024-03-01"}
    rows = [row, row | {"shop": "south"}, row | {"price": 12.0}]
    found = classifier.explain(rows, "red", member="columns", method=method)
    first, south, cheap = ({part.column: part.weight for part in each.columns} for each in found)
    assert [part.value for part in found[0].columns] == list(row.values())
    assert first["text"] == 0
    assert first["shop"] > 0 > south["shop"]
    assert first["price"] > cheap["price"]
    assert (cheap["shop"], south["price"]) == pytest.approx((first["shop"], first["price"]), rel=0.15)


@pytest.mark.parametrize("method", ["auto", "occlusion"])
@pytest.mark.parametrize("linear", [True, False])
@pytest.mark.parametrize("lacking", ["absent", "empty"])
def test_each_row_is_explained_by_the_head_that_answers_it(lacking, linear, method):
    classifier, table = trained("mixed", linear)
    rows = table.head(4).with_columns(price=pl.when(pl.int_range(4) % 2 == 0).then("price"))
    rows = rows.drop("price") if lacking == "absent" else rows
    with pytest.warns(TextstackWarning) as from_explain:
        found = classifier.explain(rows, "red", method=method)
    with pytest.warns(TextstackWarning) as from_predict:
        labels = classifier.predict(rows).tolist()
    with pytest.warns(TextstackWarning):
        probabilities = classifier.predict_proba(rows)[:, 1].tolist()
    assert [str(each.message) for each in from_explain] == [str(each.message) for each in from_predict]
    assert from_explain[0].filename == __file__
    assert [(each.label, each.probability) for each in found] == list(zip(labels, probabilities, strict=True))
    for each in found:
        by_fallback = lacking == "absent" or each.row % 2 == 1
        weights = {part.column: part.weight for part in each.columns}
        assert (each.method == "exact") == (method == "auto" and (linear or by_fallback))
        if by_fallback:
            assert [weights[name] for name in ("shop", "price", "day")] == pytest.approx([0] * 3, abs=1e-5)
        if each.method == "exact":
            assert each.base + sum(weights.values()) == pytest.approx(each.score, abs=1e-3)


def test_emptying_a_column_does_not_hand_the_row_to_a_fallback():
    classifier, table = trained("mixed")
    row = table.head(1)
    [found] = classifier.explain(row, method="occlusion")
    without_fallbacks = replace(classifier.model_, fallbacks=())
    with pytest.warns(TextstackWarning):
        [emptied] = log_odds(without_fallbacks, row.with_columns(shop=pl.lit("")), [found])
    assert found.columns[1].weight == pytest.approx(found.score - emptied, abs=1e-4)


@pytest.mark.filterwarnings("ignore::textstack.TextstackWarning")
def test_the_exact_method_is_refused_only_where_the_answering_head_is_not_linear():
    classifier, table = trained("mixed", linear=False)
    model = classifier.model_
    assert textstack.explain(model, "crimson", method="exact")[0].method == "exact"
    [fallback] = model.fallbacks
    heads = model.heads | {"stack": fallback.head}
    swapped = replace(model, heads=heads, fallbacks=(replace(fallback, head=model.head()),))
    assert textstack.explain(swapped, table.head(1), method="exact")[0].method == "exact"
    with pytest.raises(TextstackError, match="Row 0 lacks a column, and the fallback"):
        textstack.explain(swapped, "crimson", method="exact")


def test_an_occlusion_weight_is_what_the_row_loses():
    classifier, table = trained("multiclass", linear=False)
    text = table["text"][0]
    [found] = classifier.explain(text)
    left = [text[: span.start] + text[span.end :] for span in found.columns[0].spans]
    lost = found.score - log_odds(classifier.model_, left, [found] * len(left))
    assert [span.weight for span in found.columns[0].spans] == pytest.approx(lost, abs=1e-4)


def test_occlusion_finds_a_word_in_a_long_text_at_a_bounded_cost(monkeypatch):
    classifier, _ = trained("binary")
    words = np.random.default_rng(0).choice(made_up.FILLER, 1500).tolist()
    scored, probabilities = [], Model.probabilities_of
    monkeypatch.setattr(
        Model,
        "probabilities_of",
        lambda m, rows, *rest: scored.append(len(rows)) or probabilities(m, rows, *rest),
    )
    [found] = classifier.explain(" ".join([*words[:900], "crimson", *words[900:]]), "red", method="occlusion")
    assert found.strongest(1)[0][1].text == "crimson"
    assert sum(scored) <= 3 * MOST_VARIANTS + 1


@pytest.mark.parametrize("method", ["exact", "occlusion"])
def test_empty_texts_and_tables(method):
    classifier, table = trained("pairs")
    with pytest.warns(TextstackWarning, match="no text"):
        [found] = classifier.explain([{"first": None, "second": " \n"}], method=method)
    assert [part.spans for part in found.columns[:2]] == [(), ()]
    assert classifier.explain(table.clear(), method=method) == []


@pytest.mark.parametrize("linear", [True, False])
def test_an_exported_model_explains_as_the_whole_one_does(linear, command):
    classifier, table = trained("multiclass", linear)
    classifier.model_.save("model")
    command("export", "model", "small")
    [small], [whole] = textstack.explain(textstack.load("small"), table[0]), classifier.explain(table[0])
    assert small.method == whole.method
    weights = [[span.weight for span in each.columns[0].spans] for each in (small, whole)]
    assert weights[0] == pytest.approx(weights[1], abs=0.05)


def test_mistakes_name_their_cause():
    classifier, _ = trained("binary", linear=False)
    with pytest.raises(TextstackError, match='Did you mean "green"'):
        classifier.explain("a", "gren")
    with pytest.raises(TextstackError, match="choose a linear member: words-nb"):
        classifier.explain("a", method="exact")
    with pytest.raises(TextstackError, match="Row 1 has 200,001 characters"):
        classifier.explain(["a", "a" * 200_001])


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    table = made_up.reviews().rename({"text": MARKUP}).with_columns(label=pl.col("label") + MARKUP)
    classifier = TextClassifier(members="words-nb", folds=2).fit(table, "label")
    folder = tmp_path_factory.mktemp("explain") / "model"
    classifier.model_.save(folder)
    return folder


def test_markup_stays_text_in_html(marked_up):
    found = textstack.explain(textstack.load(marked_up), f"crimson {MARKUP}")
    for html in (found.to_html(), found._repr_html_(), found[0]._repr_html_()):
        tags, shown, parser = [], [], HTMLParser()
        parser.handle_starttag, parser.handle_data = lambda tag, _, tags=tags: tags.append(tag), shown.append
        parser.feed(html)
        assert "mark" in tags
        assert "img" not in tags
        assert "".join(shown).count(MARKUP) == 4


def test_escapes_stay_text_in_a_terminal(marked_up, command, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    out = command("explain", marked_up, f"crimson {MARKUP}\x07\x9b\u202e").stdout
    assert "mcrimson\x1b[0m" in out
    assert "[bold]" in out
    assert not any(escape in out for escape in ("\x1b[2J", "\x07", "\x9b", "\u202e"))


def test_the_command_explains_a_file_or_a_typed_row(command, tmp_path):
    classifier, table = trained("mixed")
    classifier.model_.save("model")
    table.head(5).write_csv("rows.csv")
    expected = [each.to_dict() for each in classifier.explain(table.head(5))]

    def printed(*arguments):
        return json.loads(command("explain", "model", *arguments, "--json").stdout)

    assert printed("rows.csv", "--html", "why.html") == expected
    assert (tmp_path / "why.html").read_text(encoding="utf-8").count("<section") == 5
    assert printed("rows.csv", "--limit", 2) == expected[:2]
    assert printed("rows.csv", "--row", 3, "--row", 1) == expected[1::2]
    cells = [f"--cell={name}={table[name][0]}" for name in ("shop", "price", "day")]
    assert printed(table["text"][0], *cells) == printed("--text", table["text"][0], *cells) == expected[:1]
    typed = command("explain", "model", "so crimson", "--class", "green")
    assert 'Against: "crimson"' in typed.stdout
    assert "Left empty: shop, price, day" in typed.stderr
    for arguments, cause in [
        (["missing.csv"], "missing.csv"),
        (["rows.csv", "--row", 5], "no row 5"),
        (["rows.csv", "--html", "rows.csv"], "would replace the input"),
        (["a", "--text", "b"], "more texts than text columns"),
        (["--cell", "shop"], "COLUMN=VALUE"),
        ([], "Give a text or a table"),
    ]:
        assert cause in command("explain", "model", *arguments, status=2).stderr
