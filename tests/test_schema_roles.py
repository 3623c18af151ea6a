"""Roles come from values, and new rows are read as the training rows were."""

import uuid
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from textstack.base.errors import TextstackError
from textstack.base.progress import Reporter
from textstack.base.stored import Inconsistent
from textstack.model.format.tree import pack, unpack
from textstack.schema import values
from textstack.schema.columns import Column, Schema
from textstack.schema.frames import as_frame, find_column, without
from textstack.schema.roles import infer_schema, sort_key


def table(rows=400, **columns):
    texts = [f"a sentence of several words that is number {row}" for row in range(rows)]
    return pl.DataFrame({"body": texts, **{name: list(cells) for name, cells in columns.items()}})


def repeated(*cells):
    return lambda rng, n: [cells[row % len(cells)] for row in range(n)]


def phrases(letters, length):
    return lambda rng, n: ["".join(rng.choice(list(letters), length + row % 3)) for row in range(n)]


ROLES = {
    "chinese": ("x", phrases("味道很好送餐太慢了不吃", 9), "text"),
    "thai": ("x", phrases("อาหรยมกบิ", 25), "text"),
    "repeated sentences": (
        "x",
        repeated(
            "配电箱应当保持完好并且周围不得堆放任何易燃易爆物品",
            "消防通道应当保持畅通并且不得被任何物品占用或者堵塞",
        ),
        "text",
    ),
    "short repeats": ("x", repeated("（二）电气安全", "（一）消防检查"), "category"),
    "booleans": ("x", repeated(True, False), "category"),
    "flag with missing values": ("x", repeated("yes", None), "category"),
    "counter": ("x", lambda rng, n: range(1, n + 1), "id"),
    "shuffled counter": ("x", lambda rng, n: rng.permutation(n) + 1000, "id"),
    "counter that skips": ("x", lambda rng, n: np.cumsum(rng.integers(1, 50, n)), "id"),
    "padded": ("x", lambda rng, n: [f"{row * 37:06}" for row in rng.permutation(n)], "id"),
    "long keys": ("x", lambda rng, n: rng.integers(10**17, 10**18, n), "id"),
    "uuid": ("x", lambda rng, n: [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(n)], "id"),
    "short keys": ("x", lambda rng, n: [f"t{row * 3}" for row in range(n)], "id"),
    "named id": ("reviewId", lambda rng, n: rng.integers(0, 10**6, n), "id"),
    "id of repeated rows": ("id", lambda rng, n: np.arange(n) // 3, "id"),
    "code named like an id": ("Clothing ID", lambda rng, n: rng.integers(800, 805, n), "category"),
    "votes": (
        "x",
        lambda rng, n: rng.permutation(np.unique(rng.lognormal(12, 1.5, 2 * n).astype(int)))[:n],
        "number",
    ),
    "named quantity": ("Votes", lambda rng, n: rng.permutation(5 * n)[:n], "number"),
    "revenue": ("paid", lambda rng, n: rng.random(n) * 1000, "number"),
    "age": ("x", lambda rng, n: rng.integers(18, 80, n), "number"),
    "money": ("x", repeated("1.234,50 €", "12,00 €", "n/a"), "number"),
    "dates": ("x", repeated("2024-01-31", "15/6/2017", "3 Mar 2020"), "date"),
    "typed dates": ("x", repeated(date(2024, 1, 1), date(2024, 2, 1)), "date"),
    "constant": ("x", repeated("same"), "ignored"),
    "blank": ("x", repeated(" ", None), "ignored"),
    "nearly empty": ("x", lambda rng, n: ["junk"] + [None] * (n - 1), "ignored"),
}


@pytest.mark.parametrize("rows", [20, 400])
@pytest.mark.parametrize("case", ROLES)
def test_role_is_found_whether_typed_or_text(case, rows):
    name, make, role = ROLES[case]
    frame = table(rows, **{name: make(np.random.default_rng(0), rows)})
    for form in (frame, frame.cast(pl.String)):
        assert infer_schema(form).roles == {"body": "text", name: role}


def test_a_shuffled_sample_of_a_counter_is_an_id():
    schema = infer_schema(table(x=np.random.default_rng(0).permutation(4000)[:400]))
    assert (schema.id, schema.features) == ("x", ("body",))


@pytest.mark.parametrize("cells", [["good", "bad"] * 10, [f"shop{n}.example" for n in range(20)]])
def test_one_word_texts_are_text(cells):
    assert infer_schema(pl.DataFrame({"id": range(20), "word": cells})).roles == {"id": "id", "word": "text"}


def test_options_override_roles():
    frame = table(a=range(400), b=[1, 2] * 200, c=["x", "y"] * 200, d=range(400))
    schema = infer_schema(frame, number=["A"], category=["b"], ignore=["c"], id="d")
    assert list(schema.roles.values()) == ["text", "number", "category", "ignored", "id"]
    with pytest.raises(TextstackError, match="both"):
        infer_schema(frame, text=["c"], ignore=["c"])


def test_a_column_that_the_test_file_lacks_is_no_feature():
    frame, reporter = table(a=["x", "y"] * 200, b=[1, 5] * 200), Reporter()
    schema = infer_schema(frame, test=table(2, a=[None, ""]), reporter=reporter)
    assert schema.features == ("body",)
    assert len(reporter.warnings) == 2


def test_nothing_to_learn_from():
    with pytest.raises(TextstackError, match="--text"):
        infer_schema(pl.DataFrame({"id": range(20)}))


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", ",", 1234),
        ("0.125", ",", 0.125),
        ("3,5", ".", 3.5),
        ("1.234.567", ".", 1234567),
        ("1.234,5", ".", 1234.5),
        ("1,234.5", ",", 1234.5),
        ("1\u202f234,5", ",", 1234.5),
        ("12,34,567", ".", 1234567),
        ("($1,200.00)", ".", -1200),
        ("−4,5e2", ",", -450),
        ("1.234e2", ",", 123.4),
        ("12 %", ".", 12),
        ("1,2,3", ".", None),
        ("12.03.2024", ".", None),
        ("inf", ".", None),
    ],
)
def test_number_spellings(cell, decimal, value):
    assert values.number(cell, decimal) == value


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%b-%y", "%B %d, %Y"),
        *("%Y%m%d", "%Y年%m月%d日", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%a %b %d %H:%M:%S +0000 %Y"),
        *("%y年%m月%d日", "%H:%M %m/%d/%Y", "%m. %d. %Y", "%a, %m-%d-%Y"),
    ],
)
def test_date_spellings_in_training_and_new_at_prediction(spelling):
    days = [datetime(2024, 1 + row % 12, 1 + row % 28) for row in range(100)]
    typed, spelt = table(100, day=days), table(100, day=[day.strftime(spelling) for day in days])
    expected = [float((day - datetime(1970, 1, 1)).days) for day in days]
    for training in (typed, spelt):
        assert infer_schema(training).prepare(spelt)["day"].to_list() == expected
    assert infer_schema(spelt).prepare(spelt[1])["day"].to_list() == expected[1:2]
    assert sort_key(spelt["day"]).tolist() == expected


def test_new_rows_are_read_as_in_training():
    training = table(price=["1,5", "2.000,25"] * 200, shop_id=["3", "4"] * 200)
    schema, reporter = unpack(*pack(infer_schema(training))), Reporter()
    new = {
        " SHOP_ID": [3.0, None, 9.0],
        "extra": [1, 2, 3],
        "Price": ["1.200", "1,200", "ask"],
        "body": ["a", None, ""],
    }
    assert schema.prepare(pl.DataFrame(new), reporter=reporter).to_dict(as_series=False) == {
        "body": ["a", "", ""],
        "price": [1200.0, 1.2, None],
        "shop_id": ["3", "", "9"],
    }
    assert "'ask'" in reporter.warnings[0]
    with pytest.raises(TextstackError, match=r'No column "price" in new\.csv.*--ignore'):
        schema.prepare(training.drop("price"), "new.csv")


def test_a_row_alone_is_prepared_as_in_the_table():
    columns = {
        "*": ["1.5", " 2", "1e3", None, "NaN"],
        "^n.*$": ["1.5", "-2", "+1e3", ".5", "inf"],
        "c": ["a", "3.0", " b", None, "TRUE"],
        "d": ["2024-01-05 10:30:00.25+02:00", None, "13/01/2024", "2 Feb 2021", "1999-12-31"],
    }
    frame = table(100, **{name: cells * 20 for name, cells in columns.items()})
    schema = infer_schema(frame, number=["^n.*$"])
    assert [schema.prepare(frame[row]).row(0) for row in range(5)] == schema.prepare(frame).rows()[:5]
    assert without(frame, "*").width == 4


def test_a_file_without_header_or_label_lines_up_with_training():
    training = pl.DataFrame({"1": range(20), "3": table(20)["body"], "4": [1.5, 7.0] * 10})
    new = pl.DataFrame({"1": ["r"], "2": ["hello"], "3": ["2.5"]})
    schema = infer_schema(training, test=new)
    assert (schema.prepare(new).to_dicts(), schema.ids(new).to_list()) == ([{"3": "hello", "4": 2.5}], ["r"])


def test_a_single_feature_accepts_a_bare_list():
    assert infer_schema(table()).prepare(as_frame(["hello"])).to_dicts() == [{"body": "hello"}]


COLUMNS = {"text": ["a", None], "n": [1.5, None]}


@pytest.mark.parametrize(
    "X",
    [
        COLUMNS,
        pd.DataFrame(COLUMNS, index=[7, 7]),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).astype({"text": "category", "n": object}),
        pl.LazyFrame(COLUMNS),
        pa.table(COLUMNS),
        [{"text": "a", "n": 1.5}, {"n": float("nan")}],
    ],
)
def test_tables_of_any_library(X):
    assert as_frame(X).to_dict(as_series=False) == COLUMNS


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, pd.Series, pl.Series, pa.array])
def test_columns_of_any_library(kind):
    assert as_frame(kind(["a", "b"])).to_dict(as_series=False) == {"text": ["a", "b"]}


def test_awkward_python_values():
    frame = as_frame(
        pd.DataFrame(
            {0: ["a", 3, np.nan], (1, 2): [2**70, 1, 2], "s": pd.Series(["\ud83d", "b", "c"], dtype=object)}
        )
    )
    assert frame.to_dict(as_series=False) == {
        "0": ["a", "3", None],
        "(1, 2)": [str(2**70), "1", "2"],
        "s": ["?", "b", "c"],
    }
    assert as_frame(np.array([["a", 1], ["b", 2]], object)).to_dicts()[0] == {"1": "a", "2": 1}
    for wrong in ("one text", None, 3):
        with pytest.raises(TextstackError, match="Expected a table"):
            as_frame(wrong)


def test_find_column():
    assert find_column("label", ["Label", "label"]) == "label"
    assert find_column(" LABEL", ["id", "Label"]) == "Label"
    with pytest.raises(TextstackError, match='Did you mean "label"'):
        find_column("lable", ["id", "label"])


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (Schema((Column("a", "text"), Column("a", "number"))), "distinct column names"),
        (Schema((Column("a", "text"),), id="b"), "the id among the columns"),
        (Schema((Column("a", "number", decimal=";"),)), "decimal mark"),
        (Schema((Column("a", "number", decimal=""),)), "decimal mark"),
        (Schema((Column("a", "number", settled=True),)), "can overrule"),
    ],
)
def test_a_schema_that_training_cannot_have_made_is_not_loaded(schema, message):
    with pytest.raises(Inconsistent, match=message):
        unpack(*pack(schema))


def test_a_schema_with_or_without_its_id_is_loaded():
    schema = infer_schema(table(id=range(400)))
    assert schema.id == "id"
    for each in (schema, schema.without("id", "used for --group")):
        assert unpack(*pack(each)) == each
