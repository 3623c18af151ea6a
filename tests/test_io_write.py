"""What is written reads back unchanged, here and in other readers."""

import csv
import io
import zipfile

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textstack.base.errors import TextstackError
from textstack.io.read import ReadOptions, read_batches, read_table
from textstack.io.submission import check_like, ids_for, like
from textstack.io.write import write_table
from textstack.schema.frames import loose
from textstack.tasks.binary import Binary

CHARACTERS = st.sampled_from(list(",;\t|\"'\n\r \\=0a好é")) | st.characters(exclude_categories=["Cs", "Cn"])
CELLS = st.none() | st.text(CHARACTERS, min_size=1, max_size=8)
NAMES = st.text(CHARACTERS, min_size=1, max_size=5).filter(lambda name: name == name.strip() and loose(name))


@st.composite
def tables(draw):
    names = draw(
        st.lists(NAMES.filter(lambda name: "\ufeff" not in name), min_size=1, max_size=4, unique_by=loose)
    )
    rows = st.tuples(*[CELLS] * len(names)).filter(lambda row: list(row) != names)
    return pl.DataFrame(
        draw(st.lists(rows, min_size=1, max_size=8)), dict.fromkeys(names, pl.String), orient="row"
    )


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.jsonl", "t.json", "t.parquet"])
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(table=tables())
def test_any_table_round_trips(tmp_path_factory, name, table):
    path = tmp_path_factory.getbasetemp() / name
    assert write_table(table.iter_slices(3), path) == table.height
    options = ReadOptions(encoding="utf-8", separator="\t" if "tsv" in name else ",")
    back = pl.concat(read_batches(path, options, table.columns, rows=2))
    assert (back.columns, back.rows()) == (table.columns, table.rows())


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_standard_library_writes_is_read(tmp_path_factory, rows, separator, quoting):
    rows = [(f"r{number}", *row) for number, row in enumerate(rows)]
    path = tmp_path_factory.getbasetemp() / "standard.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([("id", "a", "b"), *rows])
    assert read_table(path, ReadOptions(encoding="utf-8"), ["a"]).rows() == rows


RISKY = [
    "=1+1",
    "+SUM(A1)",
    "-2+3",
    "@cmd",
    " =A1",
    "<r><t>x</t></r>",
    "-5",
    "a\r\nb _x0041_ http://a.example",
]
TABLE = pl.DataFrame({"id": RISKY, "text": RISKY})


def test_free_text_is_no_formula_in_csv_and_ids_are_untouched(capsys):
    write_table([TABLE], None, free_text=["text"])
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out, newline="")))
    assert [row["id"] for row in rows] == RISKY
    assert [row["text"] for row in rows] == ["'" + text for text in RISKY[:5]] + RISKY[5:]


def test_a_workbook_holds_strings_and_no_formula(tmp_path):
    table = TABLE.with_columns(big=2**60 + 1, p=0.25)
    write_table(table.iter_slices(3), tmp_path / "t.xlsx", free_text=["text"])
    assert read_table(tmp_path / "t.xlsx").rows() == table.cast(pl.String).rows()
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "t.xlsx").read("xl/worksheets/sheet1.xml")


def test_a_workbook_refuses_a_text_that_it_would_cut(tmp_path):
    with pytest.raises(TextstackError, match="32,767"):
        write_table([pl.DataFrame({"text": ["a" * 40_000]})], tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


def test_parquet_keeps_types_that_only_later_batches_show(tmp_path):
    batches = [pl.DataFrame({"n": [None], "*": [["a"]]}), pl.DataFrame({"n": [3], "*": [["b", "c"]]})]
    write_table(batches, tmp_path / "t.parquet")
    assert pl.read_parquet(tmp_path / "t.parquet").rows() == [(None, ["a"]), (3, ["b", "c"])]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet", "t.jsonl"])
def test_an_interrupted_write_leaves_the_earlier_file(tmp_path, name):
    def batches():
        yield TABLE
        raise KeyboardInterrupt

    (tmp_path / name).write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_table(batches(), tmp_path / name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "earlier")]


BINARY = Binary("label", ("0", "1"))
IDS = pl.Series("id", ["01", "02"])
PREDICTIONS = pl.DataFrame({"label": ["1", "0"], "p_0": [0.1, 0.8], "p_1": [0.9, 0.2]})


@pytest.mark.parametrize(
    ("columns", "metric", "values"),
    [
        ({"Pred": ["0.5", "0.5"]}, None, [(0.2,), (0.9,)]),
        ({"Pred": ["0.0", "0.0"]}, None, [(0.2,), (0.9,)]),
        ({"task": ["0", "0"]}, None, [("0",), ("1",)]),
        ({"task": ["0", "0"]}, "auc", [(0.2,), (0.9,)]),
        ({"1": ["0", "0"], "0": ["1", "1"]}, None, [(0.2, 0.8), (0.9, 0.1)]),
    ],
)
def test_a_submission_copies_the_samples_order_and_kind_of_value(columns, metric, values):
    sample = pl.DataFrame({"ID": ["02", "01"], **columns})
    filled = like(sample, PREDICTIONS, IDS, BINARY, metric)
    assert filled.columns == sample.columns
    assert filled.rows() == [("02", *values[0]), ("01", *values[1])]


def test_a_submission_matches_ids_that_training_never_had():
    sample = pl.DataFrame({"key": ["2", "1"], "label": ["0", "0"]})
    ids = ids_for(sample, pl.DataFrame({"text": ["a", "b"], "Key": [1, 2]}), None)
    assert like(sample, PREDICTIONS, ids, BINARY).rows() == [("2", "0"), ("1", "1")]


@pytest.mark.parametrize(
    ("sample", "ids", "message"),
    [
        ({"id": ["01", "03"], "y": ["0", "0"]}, IDS, "lacks .1: 03"),
        ({"id": ["01"], "y": ["0"]}, IDS, "lacks .1: 02"),
        ({"id": ["01", "02"], "y": ["0", "0"]}, pl.Series("id", ["01", "01"]), "repeat"),
        ({"id": ["01"], "y": ["0"]}, None, "1 rows, but there are 2"),
        ({"id": ["01", "02"], "y": ["0", "0"], "z": ["0", "0"]}, IDS, "Cannot tell"),
    ],
)
def test_a_sample_that_does_not_fit_is_refused(sample, ids, message):
    with pytest.raises(TextstackError, match=message):
        check_like(pl.DataFrame(sample), ids, BINARY, rows=2)
