"""Ordinary variations of a clean file all give the same table, and ambiguous files a message."""

import gzip
import io
import json
import sys
import zipfile

import polars as pl
import pytest
import xlsxwriter

from textstack.base.errors import TextstackError
from textstack.base.progress import Reporter
from textstack.io import source
from textstack.io.read import ReadOptions, read_batches, read_table

HEADER = ("id", "text", "label")
ROWS = [
    ("001", "Très bon café, merci beaucoup à toute l'équipe", "NA"),
    ("002", 'Il a dit "plus jamais" et il est parti fâché', "None"),
    ("003", "Première ligne\ndeuxième ligne; déjà vu", "007"),
    ("004", None, "NA"),
    ("005", " ça coûte £5, c'est très cher ", "NULL"),
]


def delimited(rows=(HEADER, *ROWS), separator=",", end="\n"):
    def cell(text):
        text = text or ""
        return '"' + text.replace('"', '""') + '"' if set(text) & {separator, '"', "\n"} else text

    return "".join(separator.join(map(cell, row)) + end for row in rows)


def zipped(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def parquet():
    buffer = io.BytesIO()
    pl.DataFrame(ROWS, HEADER, orient="row").write_parquet(buffer)
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(data, expect=(), name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        read.reporter = Reporter()
        return read_table(path, ReadOptions(**options), expect, read.reporter)

    return read


CLEAN = delimited()
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
VARIATIONS = {
    "clean": CLEAN,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")},
    "semicolons": delimited(separator=";"),
    "tabs": delimited(separator="\t"),
    "bars": delimited(separator="|"),
    "crlf": delimited(end="\r\n"),
    "cr": delimited(end="\r"),
    "cr cr lf": delimited(end="\r\r\n"),
    "mixed ends": delimited([HEADER], end="\r\n") + delimited(ROWS[:1], end="\r") + delimited(ROWS[1:]),
    "no last end": CLEAN.rstrip("\n"),
    "empty rows": "\n" + delimited([HEADER, *ROWS[:2], (), ("", "", ""), (" ",), *ROWS[2:], (), ()]),
    "title": "Reviews of March\nExported:,today\n\n" + CLEAN,
    "padded title": "Reviews, March;;\n;;\n" + delimited(separator=";"),
    "separator hint": "sep=;\n" + delimited(separator=";"),
    "spaced names": delimited([(" id", "text ", " label "), *ROWS]),
    "header again": delimited([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "trailing separators": delimited([HEADER]) + delimited(ROWS, end=",,\n"),
    "quotes mid-cell": CLEAN.replace('"Il a dit ""plus jamais"" et il est parti fâché"', ROWS[1][1]),
    "backslashes": CLEAN.replace('""', '\\"'),
    "space before quote": CLEAN.replace(',"', ', "'),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(**{"data/t.csv": CLEAN, "README.md": "about", "__MACOSX/._t.csv": "x"}),
    "workbook": workbook(data=[HEADER, *ROWS]),
    "workbook title": workbook(data=[("Reviews",), (), HEADER, *ROWS[:2], (), *ROWS[2:]]),
    "several sheets": workbook(notes=[("About this file",)], blank=[], data=[HEADER, *ROWS]),
    "zipped workbook": zipped(**{"t.xlsx": workbook(data=[HEADER, *ROWS])}),
    "parquet": parquet(),
    "gzipped parquet": gzip.compress(parquet()),
    "json lines": "\n\n".join(map(json.dumps, OBJECTS)),
    "json array": json.dumps(OBJECTS, indent=2),
}


@pytest.mark.parametrize("expect", [(), ("LABEL",)])
@pytest.mark.parametrize("variation", VARIATIONS)
def test_variation_reads_as_the_clean_file(read, variation, expect):
    table = read(VARIATIONS[variation], expect)
    assert (tuple(table.columns), table.rows()) == (HEADER, ROWS)


@pytest.mark.parametrize("name", ["table", "table.xlsx", "table.parquet", "t[1]*.gz"])
@pytest.mark.parametrize("variation", ["tabs", "workbook", "parquet"])
def test_the_name_does_not_decide_the_format(read, name, variation):
    assert read(VARIATIONS[variation], name=name).rows() == ROWS


@pytest.mark.parametrize("variation", ["clean", "gzip", "zip", "workbook", "parquet", "json lines"])
def test_standard_input(monkeypatch, variation):
    data = VARIATIONS[variation]
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(data.encode() if isinstance(data, str) else data))
    )
    assert pl.concat(read_batches("-", rows=2)).rows() == ROWS


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("gbk", "这个耳机的声音非常好听，价格也不贵，推荐大家购买"),
        ("shift_jis", "この映画はとても面白かったです。また見たいと思います"),
        ("iso2022_jp", "この映画はとても面白かったです。また見たいと思います"),
        ("cp949", "이 영화는 정말 재미있었습니다 다시 보고 싶어요"),
        ("cp1251", "Очень хороший товар и быстрая доставка"),
    ],
)
def test_other_scripts_encodings(read, encoding, text):
    assert read(f"text,label\n{text},1\n{text}!,0\n".encode(encoding))["text"][0] == text


@pytest.mark.parametrize("text", ["see +AB12CD34-X", "call +AGEAYgBj- now", "set ~{<:Ky2;S{#~} aside"])
def test_ascii_that_could_be_an_escaped_encoding_stays_as_typed(read, text):
    assert read(f"text,label\nplain,a\n{text},b\n")["text"][1] == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("words", ["disk is full", "le disque est déjà très chargé à cette heure"])
@pytest.mark.parametrize(
    "start", ["\x1b[1;33mWARN\x1b[0m", "\x1b[33mWARN\x1b(B\x1b[m", "\x1b]0;job\a", "W\bWA\bA"]
)
def test_log_lines_keep_their_terminal_codes(read, start, words, encoding):
    rows = [(f"{start} {words} {number}", "ab"[number % 2]) for number in range(120)]
    assert read(delimited([("text", "label"), *rows]).encode(encoding), ["label"]).rows() == rows


@pytest.mark.parametrize("first", ["plain", "page\fbreak", "<meta charset=koi8-r>"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_first_accent_far_into_the_file(read, monkeypatch, encoding, first):
    monkeypatch.setattr(source, "BLOCK_BYTES", 300_000)
    plain = f"text,label\n{first},a\n" + "plain words,a\n" * 45_000
    table = read(f'{plain}"{ROWS[0][1]}",b\n'.encode(encoding))
    assert table.row(-1) == (ROWS[0][1], "b")


@pytest.mark.parametrize("variation", ["clean", "crlf", "utf-16", "quotes mid-cell", "json lines", "gzip"])
@pytest.mark.parametrize("size", [64, 101, 150])
def test_rows_survive_any_block_boundary(read, monkeypatch, variation, size):
    monkeypatch.setattr(source, "BLOCK_BYTES", size)
    assert (
        read(VARIATIONS[variation], ["label"], encoding="utf-16" if "16" in variation else "utf-8").rows()
        == ROWS
    )


def test_bare_return_inside_a_cell_is_text(read):
    assert read("id,text,label\n1,one\rtwo,a\n2,three,b\n").rows() == [
        ("1", "one\rtwo", "a"),
        ("2", "three", "b"),
    ]


@pytest.mark.parametrize(
    "texts",
    [
        ['"never closed', "plain", 'a 5" nail', '"Hi" she said "bye"', "plain too", "end"],
        ["plain", "plain too", '"opens here', "swallowed", 'closes here"', "end"],
        ["plain", "plain too", '"opens here', 'closes here"', "more", "end"],
        ["plain", "plain too", "more", "and more", "still more", '"cut off'],
    ],
)
@pytest.mark.parametrize("separator", "\t,")
def test_stray_quotes_lose_no_row(read, texts, separator):
    rows = [(text, "ab"[number % 2]) for number, text in enumerate(texts)]
    assert read("\n".join(map(separator.join, [("text", "label"), *rows]))).rows() == rows


def test_a_letter_whose_lines_hold_one_comma_stays_one_cell(read):
    rows = [("a", "Hello\nThanks, Bob"), ("b", "fine"), ("a", "good")]
    assert read(delimited([("label", "text"), *rows])).rows() == rows


def test_options_override_what_is_found(read):
    assert read('a:b\n"x":"y"\n', separator=":", quotes=False).rows() == [('"x"', '"y"')]
    assert read("a,b\né,1\n", encoding="latin-1").rows() == [("Ã©", "1")]
    book = workbook(first=[("a",), ("x",)], second=[("b",), ("y",)])
    assert read(book, sheet="SECOND").columns == read(book, sheet="2").columns == ["b"]


def test_without_a_header_columns_are_numbered(read):
    table = read(delimited(ROWS, ";"), header=False)
    assert (table.columns, table.rows()) == (["1", "2", "3"], ROWS)


@pytest.mark.parametrize("label", ["3", "label"])
def test_a_missing_header_names_the_option(read, label):
    with pytest.raises(TextstackError, match="--no-header"):
        read(delimited(ROWS), [label])


def test_a_label_value_further_down_is_not_taken_for_the_header(read):
    assert read("text,kind\nhello,a\nbye,label\nagain,label\n", ["label"]).height == 3


@pytest.mark.parametrize("expect", [(), ("text",)])
def test_one_column_keeps_its_commas_and_its_empty_texts(read, expect):
    table = read('text\nwell, well, well\n\nplain\n""\nyes, sir\nlast\n\n\n', expect)
    assert table["text"].to_list() == ["well, well, well", None, "plain", None, "yes, sir", "last"]


def test_an_empty_row_is_kept_where_every_column_is_an_input(read):
    assert read("title,body\na,b\n,\n\nc,d\n", ["title", "body"]).rows() == [
        ("a", "b"),
        (None, None),
        ("c", "d"),
    ]


def test_any_column_names(read):
    names = ["*", "^a.*$", "名前", 'say "hi", ok', "", "x", "x"]
    assert read(delimited([names, "1234567"])).columns == [*names[:4], "column_5", "x", "x_2"]


def test_a_short_line_is_padded_and_named(read):
    assert read('id,text,label\n1,"a\nb",x\n2,c\n3,d,y\n').row(1) == ("2", "c", None)
    assert "Line 4" in read.reporter.warnings[0]


def test_workbook_cells_come_as_typed(read):
    assert read(workbook(s=[("a", "b"), (1, 2.5), ("007", 123456789012345)])).rows() == [
        ("1", "2.5"),
        ("007", "123456789012345"),
    ]


def test_a_number_in_a_workbook_cannot_be_taken_for_thousands(read):
    rows = [(), ("Weights",), (), ("name", "typed", "text"), ("a", 1.125, "1.125"), ("b", 950, "2.500")]
    assert read(workbook(s=[(None, *row) for row in rows]), ["name"]).rows() == [
        ("a", 1.125, "1.125"),
        ("b", 950.0, "2.500"),
    ]


def test_json_keeps_types_and_mixed_values(read):
    table = read('{"n": 1, "tags": ["a"], "id": 1}\n{"n": 2, "tags": [], "id": "007", "late": true}\n')
    assert table.rows() == [(1, ["a"], "1", None), (2, [], "007", True)]


def test_json_blocks_may_differ_in_keys_and_types(read, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 32)
    table = read('{"*": 1, "tags": "a"}\n' * 3 + '{"*": 1.5, "tags": ["b", "c"], "late": 1}\n')
    assert table.rows()[2:] == [(1.0, ["a"], None), (1.5, ["b", "c"], 1)]


def test_a_folder_of_parquet_files(tmp_path):
    for name, numbers in {"b.parquet": [3], "a.parquet": [1, 2], "_index.parquet": [9]}.items():
        pl.DataFrame({"n": numbers}).write_parquet(tmp_path / name)
    assert pl.concat(read_batches(tmp_path, rows=1))["n"].to_list() == [1, 2, 3]


def test_a_header_alone_gives_one_empty_batch(tmp_path):
    (tmp_path / "t.csv").write_text("id,text\n")
    assert [batch.shape for batch in read_batches(tmp_path / "t.csv")] == [(0, 2)]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("", {}, "is empty"),
        ("\n \n", {}, "is empty"),
        ("text,label\na,x\nb, c,y\n", {}, "Line 3 .* 3 cells.*--separator"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "0xE8.*--encoding"),
        (CLEAN, {"encoding": "klingon"}, "--encoding takes"),
        (CLEAN, {"separator": "::"}, "--separator takes"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), {}, "not a table"),
        (VARIATIONS["gzip"][:-20], {}, "damaged archive"),
        (VARIATIONS["workbook"][:-200], {}, "damaged archive"),
        (VARIATIONS["parquet"][:-20], {}, "damaged Parquet"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), {}, "not a workbook"),
        (zipped(**{"train.csv": CLEAN, "test.csv": CLEAN}), {}, "train.csv, test.csv"),
        (workbook(may=[HEADER, *ROWS], june=[HEADER, *ROWS]), {}, "may, june.*--sheet"),
        (VARIATIONS["workbook"], {"sheet": "date"}, 'Did you mean "data"'),
        ('{"label": 1}\n{"label": \n', {}, "Line 2 .* not valid JSON"),
        ('{"label": 1}\n[1]\n', {}, "Line 2 .* not an object"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_refusal_names_the_cause(read, data, options, message):
    with pytest.raises(TextstackError, match=message):
        read(data, ["label"], **options)


def test_a_missing_file(tmp_path):
    with pytest.raises(TextstackError, match="no file"):
        read_table(tmp_path / "gone.csv")
