"""A file has one spelling of dates and one of numbers in each column, or it is refused."""

import io
import json
import os
import sys
import threading
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textstack
from textstack.base.errors import TextstackError, TextstackWarning
from textstack.base.progress import Reporter
from textstack.io import read as reading
from textstack.io import source
from textstack.model import streaming
from textstack.model.format.tree import pack, unpack
from textstack.schema import values
from textstack.schema.evidence import Evidence, find_evidence
from textstack.schema.roles import infer_schema, sort_key

POINTS, COMMAS, WHOLE = ["12.5", "1900.25"], ["12,5", "1900,25"], ["12", "1900", "12"]
DAY_FIRST, MONTH_FIRST, ISO = ["25/03/2024", "02/04/2024"], ["03/25/2024", "04/02/2024"], ["2024-03-25"] * 2


def day(month, number):
    return float((date(2024, month, number) - date(1970, 1, 1)).days)


def table(**columns):
    rows = max(map(len, columns.values()))
    return pl.DataFrame({"body": [f"a text of more than six words, {row}" for row in range(rows)], **columns})


def trained(**columns):
    """The schema of a table with these cells, as it comes back from a model file."""
    frame = table(**{name: [*cells, None] for name, cells in columns.items()})
    return unpack(*pack(infer_schema(frame)))


def prepared(schema, reporter=None, **columns):
    frame = schema.prepare(table(**columns), "new.csv", reporter)
    return frame.drop("body").to_dict(as_series=False)


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["1,234", "0.5"], 1234),
        (["1,234", "0,5"], 1.234),
        (["1,234", "1,234,567"], 1234),
        (["1.234", "1.234.567"], 1234),
        (["1.234", "1234.567"], 1.234),
        (["1.234", "0.125"], 1.234),
        (["1.234", "1 234,567"], 1234),
        (["1.234 €", "3,50 €"], 1234),
        (["１.２３４", "３，５"], 1234),
        (["1,200", "950", "7"], 1200),
        (["1.200", "950", "7"], 1200),
        (["$45,000", "$52,500"], 45000),
        (["3.142", "2.500"], 3.142),
        (["01/02/2024", "13/02/2024"], day(2, 1)),
        (["01/02/2024", "02/13/2024 9:30 PM"], day(1, 2)),
        (["01.02.2024", "03.04.2024"], day(2, 1)),
        (["01.02.2024", "03.14.2024"], day(1, 2)),
        (["02/02/2024", "3/3/2024"], day(2, 2)),
    ],
)
@pytest.mark.parametrize("copies", [1, 300])
def test_training_settles_a_spelling_from_any_cell(cells, first, copies):
    frame, reporter = table(x=cells[:1] * copies + cells[1:]), Reporter()
    assert infer_schema(frame, reporter=reporter).prepare(frame, reporter=reporter)["x"][0] == first
    assert not reporter.warnings


@pytest.mark.parametrize(
    ("cells", "role", "fix"),
    [
        (["01/02/2024", "03/04/2024"], "date", "2024-12-31"),
        (["01-02-24", "2024-03-25"], "date", "2024-12-31"),
        (["1,234", "5,678"], "number", "as 1234, .* as 1.2340"),
        (["45.000", "52.500"], "number", "as 45000, .* as 45.0000"),
        (["1.234 €", "5.678 €"], "number", "as 1234"),
        (["33.333", "100", "0"], "number", "as 33333"),
    ],
)
def test_a_column_that_nothing_settles_is_left_out_or_refused(cells, role, fix):
    frame, reporter = table(x=cells * 10), Reporter()
    assert infer_schema(frame, reporter=reporter).features == ("body",)
    with pytest.raises(TextstackError, match=f'"x", {cells[0]} could .*{fix}') as refusal:
        infer_schema(frame, **{role: ["x"]})
    assert reporter.warnings == [f"{refusal.value} Until then, the column is not used."]
    with pytest.raises(TextstackError, match=fix):
        sort_key(frame["x"])


@pytest.mark.parametrize(("usual", "odd"), [(POINTS, "7,25"), (COMMAS, "1,000,000"), (DAY_FIRST, "4/13/24")])
def test_one_cell_in_the_other_spelling_is_a_conflict(usual, odd):
    cells = [*usual * 2000, odd]
    for attempt in (
        lambda: infer_schema(table(x=cells)),
        lambda: sort_key(pl.Series("x", cells)),
        lambda: prepared(trained(x=usual), x=cells),
    ):
        with pytest.raises(TextstackError, match="one way") as refusal:
            attempt()
        assert f"{usual[0]} has" in str(refusal.value)
        assert f"{odd} has" in str(refusal.value)
    assert infer_schema(table(x=cells), ignore=["x"]).features == ("body",)


@pytest.mark.parametrize(("usual", "junk"), [(POINTS, "see 1,5 above"), (DAY_FIRST, "02/31/2024")])
def test_a_cell_that_cannot_be_read_shows_nothing(usual, junk):
    assert prepared(trained(x=usual), x=[junk, *usual])["x"][0] is None


@pytest.mark.parametrize(
    ("training", "new", "first", "differs"),
    [
        (DAY_FIRST, ["12/01/2024", "12/25/2024"], day(12, 1), True),
        (MONTH_FIRST, ["12/01/2024", "25/12/2024"], day(1, 12), True),
        (DAY_FIRST, ["12/01/2024", "2024-12-25"], day(1, 12), False),
        (MONTH_FIRST, ["12/01/2024"], day(12, 1), False),
        (["03.25.2024", "04.02.2024"], ["12.01.2024"], day(12, 1), False),
        (ISO, ["12/01/2024", "12/25/2024"], day(12, 1), False),
        (POINTS, ["1.900", "950,50"], 1900, True),
        (COMMAS, ["1,900", "950.50"], 1900, True),
        (POINTS, ["1.900"], 1.9, False),
        (COMMAS, ["1.900", "950"], 1900, False),
        (COMMAS, [1.125, 950.0], 1.125, False),
        ([0.5, 2.0], ["1.125"], 1.125, False),
        (WHOLE, ["1.900", "950"], 1900, False),
    ],
)
def test_a_new_file_is_read_by_its_own_spelling_or_else_as_in_training(training, new, first, differs):
    reporter = Reporter()
    assert prepared(trained(x=training), reporter, x=new)["x"][0] == first
    assert [f"as {new[-1]} shows" in warning for warning in reporter.warnings] == [True] * differs


@pytest.mark.parametrize(
    ("training", "new", "cause"),
    [
        (ISO, ["01/02/2024"], "no other date"),
        (WHOLE, ["1.900"], "no other number"),
        ([12, 1900, 12], ["1,900"], "no other number"),
        (POINTS, ["1.900", "950"], "a decimal comma, but training had a decimal point"),
        (MONTH_FIRST, ["01.02.2024"], "the day first, but training had the month first"),
    ],
)
def test_a_new_file_that_training_does_not_settle_is_refused(training, new, cause):
    with pytest.raises(TextstackError, match=f"new.csv, {new[0]} could .*{cause}"):
        prepared(trained(x=training), x=new)


def test_a_column_that_shows_nothing_follows_the_others_of_its_file():
    unclear = ["01/02/2024", "03/04/2024"]
    assert prepared(trained(a=MONTH_FIRST, b=unclear), a=ISO, b=unclear)["b"][0] == day(1, 2)
    assert prepared(trained(a=DAY_FIRST, b=DAY_FIRST), a=MONTH_FIRST, b=unclear)["b"][0] == day(1, 2)
    assert prepared(trained(a=POINTS, b=POINTS), a=COMMAS, b=["1.900", "2.000"])["b"][0] == 1900
    # Not one that was spelt otherwise in training, and none if they disagree.
    assert prepared(trained(a=MONTH_FIRST, b=DAY_FIRST), a=MONTH_FIRST, b=unclear)["b"][0] == day(2, 1)
    assert "c" not in trained(a=MONTH_FIRST, b=DAY_FIRST, c=unclear).features


def test_rows_without_a_label_have_a_say():
    whole = table(x=["01/02/2024", "03/04/2024", "03/25/2024"])
    assert infer_schema(whole[:2], whole=whole).prepare(whole[0])["x"][0] == day(1, 2)


NUMBERS = st.from_regex(r"[-$(]?[0-9]{1,4}([., '][0-9]{1,4}){0,2}(e2| €|%|\))?", fullmatch=True)
DATES = st.from_regex(r"(Mon |9:30 )?[0-3]?[0-9]([-/. ]|\. )[0-3]?[0-9][-/. ](20)?24( 9:30)?", fullmatch=True)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(NUMBERS, DATES)
def test_a_cell_is_ambiguous_just_if_its_two_readings_differ(number, spelt_date):
    differs = values.number(number, ".") != values.number(number, ",")
    assert bool(find_evidence(pl.Series([number]), "number").ambiguous) == differs
    differs = values.days(spelt_date, True) != values.days(spelt_date, False)
    assert bool(find_evidence(pl.Series([spelt_date]), "date").ambiguous) == differs


@pytest.mark.parametrize("cells", [["7", "1.200", None, "950"], ["1.200", "950", "2.5", "3,5"]])
def test_the_evidence_of_batches_adds_up(cells):
    whole = find_evidence(pl.Series(cells), "number")
    added = sum((find_evidence(pl.Series([cell]), "number") for cell in cells), Evidence())
    assert added.shown == whole.shown
    assert whole.shown or added.hints == whole.hints


def orders(seed, rows=200):
    """The label tells the half of the year, and whether the price is high. The text tells nothing."""
    rng = np.random.default_rng(seed)
    months, numbers, prices = rng.integers(1, 13, rows), rng.integers(1, 29, rows), rng.uniform(1, 3000, rows)
    return pl.DataFrame(
        {
            "body": [" ".join(rng.choice(["red", "blue", "cup", "pen", "box"], 7)) for _ in range(rows)],
            "sent": [f"{number:02}/{month:02}/2024" for number, month in zip(numbers, months, strict=True)],
            "price": [f"{price:.2f}" for price in prices],
            "label": [
                f"{'autumn' if month > 6 else 'spring'}-{'high' if price > 1500 else 'low'}"
                for month, price in zip(months, prices, strict=True)
            ],
        }
    )


def new_rows(sent, price):
    return pl.DataFrame({"body": "red cup", "sent": sent, "price": price, "label": "autumn-high"})


# Only the last row shows that the month comes first, and that the point marks thousands.
OTHER = new_rows(["11/02/2024"] * 11 + ["11/30/2024"], ["2.700"] * 11 + ["2.700,50"])
PLAIN = new_rows(["2024-11-02"] * 11 + ["2024-11-30"], ["2700"] * 11 + ["2700.5"])
BOTH = new_rows(["30/11/2024"] + ["11/02/2024"] * 10 + ["11/30/2024"], "2700")
TRAIN = ("train", "train.csv", "--label", "label", "--date", "sent", "--number", "price", "--no-report")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    frame, folder = orders(0), tmp_path_factory.mktemp("spellings") / "model"
    classifier = textstack.TextClassifier(preset="fast", date=["sent"], number=["price"])
    classifier.fit(frame.drop("label"), frame["label"]).save(folder)
    return folder


@pytest.fixture
def files(command):
    for name, frame in {"other": OTHER, "plain": PLAIN, "both": BOTH, "train": orders(0)}.items():
        frame.write_csv(f"{name}.csv")


@pytest.fixture(params=[1, 5, 1000])
def any_batches(request, monkeypatch):
    monkeypatch.setattr(streaming, "_BATCH_ROWS", request.param)
    monkeypatch.setattr(source, "BLOCK_BYTES", 100 * request.param)
    monkeypatch.setattr(reading, "_PARQUET_ROWS", request.param)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_model_is_right_on_a_file_in_the_other_spelling(command, files, seed):
    orders(seed).write_csv("train.csv")
    command(*TRAIN, "--preset", "fast", "--metric", "accuracy", "--out", "model")
    result = json.loads(command("evaluate", "model", "other.csv", "--json").stdout)
    assert result["score"] == 1
    assert any("the month first, as 11/30/2024 shows" in warning for warning in result["warnings"])
    assert any("a decimal comma, as 2.700,50 shows" in warning for warning in result["warnings"])


@pytest.mark.parametrize("writer", ["write_csv", "write_parquet", "write_ndjson"])
@pytest.mark.parametrize("piped", [False, True])
def test_predict_settles_the_spelling_before_any_batch(
    command, files, model, any_batches, monkeypatch, writer, piped
):
    getattr(OTHER, writer)("new")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("new").read_bytes())))
    result = command("predict", model, "-" if piped else "new", "--proba")
    assert result.stdout == command("predict", model, "plain.csv", "--proba").stdout
    assert result.stderr.count("is read with") == 2


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_predict_reads_a_named_pipe_once(command, files, model, any_batches):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_text, args=[OTHER.write_csv()], daemon=True).start()
    assert command("predict", model, "pipe").stdout == command("predict", model, "plain.csv").stdout


def test_a_batch_is_not_judged_by_itself(command, files, model, any_batches):
    """The first five rows alone would be refused, since they look like counts in thousands."""
    new_rows("2024-11-02", ["950", "1.125"] * 5 + ["2.5"]).write_csv("new.csv")
    new_rows("2024-11-02", ["950", "1.1250"] * 5 + ["2.5"]).write_csv("plain.csv")
    outputs = {command("predict", model, name, "--proba").stdout for name in ("new.csv", "plain.csv")}
    assert len(outputs) == 1


@pytest.mark.parametrize("arguments", [["predict"], ["evaluate"], ["explain", "--limit", 1]])
def test_a_conflict_is_refused_before_any_output(command, files, model, any_batches, arguments):
    result = command(*arguments, model, "both.csv", status=2)
    assert "30/11/2024 has the day first, but 11/30/2024 has the month first" in result.stderr
    assert not result.stdout


def test_explain_reads_a_row_as_predict_does(command, files, model, any_batches):
    other, plain = (
        command("explain", model, name, "--row", 7, "--json") for name in ("other.csv", "plain.csv")
    )
    assert other.stdout == plain.stdout
    assert "the month first" in other.stderr


def test_explain_warns_as_predict_does(command, model):
    PLAIN.drop("price").write_csv("new.csv")
    for name in ("predict", "explain"):
        assert '12 of 12 rows have no "price"' in command(name, model, "new.csv").stderr


def test_what_is_said_of_a_file_is_said_once(command, files, model, any_batches):
    Path("new.csv").write_text(OTHER.write_csv().replace("\n", "\n,,,\n", 1))
    assert command("predict", model, "new.csv").stderr.count("Empty rows skipped") == 1


def test_typed_columns_need_no_first_pass(command, model, monkeypatch):
    new_rows([date(2024, 11, 2)], [2700.5]).write_parquet("new.parquet")
    monkeypatch.delattr(streaming._Spellings, "add")
    command("predict", model, "new.parquet")


def test_a_test_file_has_its_own_spelling(command, files):
    result = command(*TRAIN, "--preset", "fast", "--test", "other.csv", "--out", "model")
    assert "the month first" in result.stderr
    assert set(pl.read_csv("model/predictions.csv")["label"]) == {"autumn-high"}


@pytest.mark.parametrize("option", ["--test", "--distill"])
def test_a_further_file_with_a_conflict_is_refused(command, files, option):
    result = command(*TRAIN, "--members", "chars-nb", option, "both.csv", "--out", "model", status=2)
    assert '"sent" of both.csv, 30/11/2024 has the day first' in result.stderr


def test_python_reads_a_table_as_the_command_reads_a_file(model):
    loaded = textstack.load(model)
    with pytest.warns(TextstackWarning, match="is read with"):
        assert np.array_equal(loaded.predict_proba(OTHER), loaded.predict_proba(PLAIN))
    with pytest.raises(TextstackError, match="11/30/2024 has the month first"):
        loaded.predict(BOTH)
