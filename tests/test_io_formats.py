"""Nested JSON, tools' exports, fastText, folders, Arrow and surveys, and formats that are refused."""

import gzip
import io
import json
import pickle
import random
import sqlite3
import zlib
from contextlib import closing

import pandas as pd
import polars as pl
import pytest
from test_io_read import delimited, workbook, zipped

import textstack
from textstack.base.errors import TextstackError
from textstack.base.progress import Reporter
from textstack.io import source
from textstack.io.read import ReadOptions, read_batches, read_table
from textstack.schema.frames import as_frame, as_labels
from textstack.schema.roles import infer_schema

WORDS = {"fruit": "apple pear plum mango", "tool": "saw drill hammer wrench", "bird": "owl wren crow heron"}


def examples():
    rng = random.Random(0)
    filler = ["i", "saw", "a", "the", "very", "old", "new", "one", "there", "today"]
    return [
        (" ".join(rng.sample(WORDS[kind].split(), 3) + rng.choices(filler, k=5)), kind)
        for kind in list(WORDS) * 20
    ]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def annotation(*choices, question="kind", **more):
    return {"result": [{"from_name": question, "value": {"choices": list(choices)}}], **more}


def task(*annotations, text="words", id=1):
    return {"id": id, "data": {"text": text}, "annotations": list(annotations), "created_at": f"2024-{id}"}


@pytest.fixture
def read(tmp_path):
    def read(data, expect=(), **options):
        (tmp_path / "file").write_bytes(data.encode() if isinstance(data, str) else data)
        read.reporter = Reporter()
        return read_table(tmp_path / "file", ReadOptions(**options), expect, read.reporter)

    return read


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)


NUMBERED = [(number, text, kind) for number, (text, kind) in enumerate(examples())]
QUALTRICS = [
    ("ResponseId", "Progress", "Q1", "Q2"),
    (
        "Response ID",
        "Progress",
        "What did you see there, and what was it like to see it?",
        "What kind was it?",
    ),
    tuple(json.dumps({"ImportId": name}) for name in ("_recordId", "progress", "QID1", "QID2")),
]
ANSWERS = [(f"R_{n * 7919:x}", str(90 + n % 7), text, kind) for n, text, kind in NUMBERED]
CASES = {
    "label studio": ("annotations", json.dumps([task(annotation(k), text=t, id=n) for n, t, k in NUMBERED])),
    "label studio min": (
        "kind",
        json.dumps(
            [
                {"text": t, "id": n, "kind": k, "annotator": n % 2, "annotation_id": n, "lead_time": n / 8}
                for n, t, k in NUMBERED
            ]
        ),
    ),
    "fasttext": ("label", "".join(f"__label__{kind} {text}\n" for text, kind in examples())),
    "folders": ("label", {f"{kind}/what we saw on day {n}.txt": text for n, text, kind in NUMBERED}),
    "meta": (
        "label",
        lines({"text": t, "meta": {"n": n % 7}, "_input_hash": -(n**5), "label": k} for n, t, k in NUMBERED),
    ),
    "prodigy": (
        "accept",
        lines(
            {"text": t, "accept": [k], "answer": "accept", "options": [{"id": n}], "_timestamp": 1e9 + n}
            for n, t, k in NUMBERED
        ),
    ),
    "survey": ("Q2", delimited([*QUALTRICS, *ANSWERS])),
}


@pytest.mark.parametrize("case", CASES)
def test_an_export_trains_a_model_that_predicts_plain_text(command, tmp_path, case):
    label, data = CASES[case]
    write_files(tmp_path, {f"data/{k}": v for k, v in data.items()} if case == "folders" else {"data": data})
    (tmp_path / "new.csv").write_text("text\n" + "\n".join(WORDS.values()))
    command("train", "data", "--label", label, "--preset", "fast", "--out", "model", "--no-report")
    assert len(textstack.load("model").schema.features) == 1
    assert pl.read_csv("model/oof.csv").height == len(NUMBERED)
    assert pl.read_csv(command("predict", "model", "new.csv").stdout.encode())[label].to_list() == list(WORDS)
    command("evaluate", "model", "data")


NESTED = [
    {"review": {"body": "good", "by": {"age": 30}}, "cats": {"a": 1.0, "b": 0.0}},
    {"review": {"body": "bad", "by": None}, "cats": {"a": 0.0, "b": 1.0}},
    {"review": None, "cats": None},
]


def columnar(write, **options):
    buffer = io.BytesIO()
    getattr(pl.DataFrame(NESTED), write)(buffer, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        lines(NESTED).encode(),
        json.dumps(NESTED).encode("utf-16"),
        columnar("write_parquet"),
        columnar("write_ipc", compression="zstd"),
        columnar("write_ipc_stream"),
        gzip.compress(columnar("write_ipc")),
        NESTED,
        pl.DataFrame(NESTED),
        pd.DataFrame(NESTED),
    ],
    ids=["lines", "array", "parquet", "arrow", "stream", "gzip", "dicts", "polars", "pandas"],
)
def test_objects_become_dotted_columns_and_scores_stay_whole(read, data):
    table = read(data, ["cats"]) if isinstance(data, bytes) else as_frame(data)
    assert table["review.body"].to_list() == ["good", "bad", None]
    assert table["review.by.age"].to_list() == [30, None, None]
    assert table["cats"].to_list() == [row["cats"] for row in NESTED]
    assert as_frame(table).equals(table)


def test_scores_survive_blocks_with_other_keys_or_none(read, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 16)
    rows = [{"cats": {}}, {"cats": {"a": True}}, {"cats": {"b": 0.5}}, {"cats": None}]
    assert read(lines(rows))["cats"].to_list() == [None, {"a": 1, "b": None}, {"a": None, "b": 0.5}, None]
    assert as_labels([{"a": 1}, {"a": 0}]).dtype == pl.Struct({"a": pl.Int64})


def test_a_nested_model_reads_nested_and_flat_rows_alike(command, tmp_path):
    rows = [{"a": {"body": text, "size": n / 4}, "b": {"kind": kind}} for n, text, kind in NUMBERED]
    pl.DataFrame(rows).write_parquet(tmp_path / "data.parquet")
    (tmp_path / "data.jsonl").write_text(lines(rows))
    as_frame(rows).write_csv(tmp_path / "data.csv")
    command("train", "data.jsonl", "--label", "b.kind", "--preset", "fast", "--out", "model", "--no-report")
    (out,) = {command("predict", "model", f"data.{end}").stdout for end in ("jsonl", "parquet", "csv")}
    assert out.split()[1:] == list(textstack.load("model").predict(rows)) == [k for _, k in examples()]


def test_a_role_can_be_given_to_a_whole_object_or_to_bookkeeping():
    table = as_frame([{"text": t, "by": {"a": k, "b": n % 2}, "meta": {"c": k}} for n, t, k in NUMBERED])
    assert infer_schema(table).features == ("text", "by.a", "by.b")
    assert infer_schema(table, ignore=["by"], category=["meta.c"]).features == ("text", "meta.c")


def test_scores_are_no_features_of_their_own_label():
    table = as_frame([{"text": t, "cats": {each: each == k for each in WORDS}} for t, k in examples()])
    assert infer_schema(table.drop("cats"), label="cats").features == ("text",)


def test_label_studio_annotators_and_unfinished_tasks(read):
    tasks = [
        task(annotation("a"), annotation("a"), annotation("b")),
        task(annotation("a"), annotation("b")),
        task(annotation("a", ground_truth=True), annotation("b")),
        task(annotation("a", was_cancelled=True)),
        task(),
    ]
    assert read(json.dumps(tasks))["annotations"].to_list() == ["a", "b", "a", None, None]
    assert [note[-2] for note in read.reporter.log] == ["2", "2"]
    assert read(json.dumps([task()])).columns == ["id", "text"]


def test_label_studio_several_choices_and_questions(read):
    rating = {"from_name": "stars", "value": {"rating": 4}}
    both = {"result": [*annotation("b", "a")["result"], rating]}
    table = read(json.dumps([task(both), task({"result": []}), task()]))
    assert table["annotations"].to_list() == [["a", "b"], [], None]
    assert table["annotations.stars"].to_list() == [4, None, None]
    assert read(json.dumps([task({"result": [rating]})]))["annotations"].to_list() == [4]


def test_label_studio_min_has_a_row_for_each_task(read):
    answers = [(1, "a"), (1, "a"), (1, "b"), (2, {"choices": ["a", "b"]})]
    rows = [
        {"id": n, "kind": k, "stars": [{"rating": n}], "annotator": 1, "annotation_id": 1} for n, k in answers
    ]
    assert read(json.dumps(rows)).select("kind", "stars").rows() == [(["a"], 1), (["a", "b"], 2)]


def test_prodigy_labels_only_what_was_accepted(read):
    verdicts = ("accept", "reject", "ignore")
    table = read(lines({"text": "x", "accept": ["a", "b"], "answer": answer} for answer in verdicts))
    assert table["accept"].to_list() == [["a", "b"], None, None]
    table = read(lines({"text": t, "label": k, "answer": verdicts[n % 4 % 3]} for n, t, k in NUMBERED))
    assert table.select("label", "answer").rows()[:3] == [("fruit", "accept"), (None, "reject"), (None, None)]
    assert infer_schema(table.drop("answer"), label="answer").features == ("text", "asked_label")
    assert infer_schema(table.drop_nulls().drop("label"), label="label").features == ("text",)


@pytest.mark.parametrize(
    "records",
    [
        [{"text": "x", "cats": {"a": 1.0}, "tokens": [{"id": 0}]}],
        [["x", {"cats": {"a": 1.0}}]],
        [{"id": 0, "paragraphs": [{"raw": "x", "cats": [{"label": "a", "value": 1.0}]}]}],
    ],
)
def test_spacy(read, records):
    assert read(json.dumps(records)).to_dicts() == [{"text": "x", "cats": {"a": 1.0}, "cats.a": 1.0}]


SAVED = {
    "plain": str.encode,
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("saved", SAVED)
def test_fasttext(read, saved):
    text = '\n__label__a __label__b café, "so"\n\nat the end __label__b\nnone\n__label__a\ttab\n'
    rows = [(["a", "b"], 'café, "so"'), (["b"], "at the end"), (None, "none"), (["a"], "tab")]
    assert read(SAVED[saved](text)).rows() == rows


def test_a_table_with_fasttext_labels_stays_a_table(read):
    assert read("label\ttext\n__label__a\tx\n").rows() == [("__label__a", "x")]
    assert read("__label__a\tx\n__label__b\ty\n", ["1"], header=False).columns == ["1", "2"]


def test_a_folder_of_texts_as_people_save_them(tmp_path):
    files = {f"a/{name}.txt": save("café\nnoir\n") for name, save in SAVED.items()}
    clutter = dict.fromkeys(["a/.DS_Store", "__MACOSX/a/x.txt", "b/Thumbs.db", "b/x.png", "README"], b"\0\1")
    write_files(tmp_path, files | clutter | {"b/2024/plain.txt": ""})
    reporter = Reporter()
    table = read_table(tmp_path, reporter=reporter)
    assert table.select("text", "label").rows() == [("café\nnoir", "a")] * len(SAVED) + [(None, "b")]
    assert table["id"][-1] == "b/2024/plain.txt"
    assert "2 (README, b/x.png)" in reporter.warnings[0]
    assert next(read_batches(tmp_path / "a")).to_dicts()[0] == {
        "id": "bom and crlf.txt",
        "text": "café\nnoir",
    }


@pytest.mark.parametrize(("name", "message"), [("t.csv", "It has: t.csv"), ("train/a/1.txt", "are splits")])
def test_a_folder_of_something_else(tmp_path, name, message):
    write_files(tmp_path, {name: "x"})
    with pytest.raises(TextstackError, match=message):
        read_table(tmp_path)


@pytest.mark.parametrize("expect", [(), ("Q1",)])
@pytest.mark.parametrize("headers", [2, 3])
@pytest.mark.parametrize("save", [delimited, lambda rows: workbook(sheet=rows)])
def test_qualtrics_headers(read, save, headers, expect):
    assert read(save([*QUALTRICS[:headers], *ANSWERS]), expect).rows() == ANSWERS
    assert "header rows skipped" in read.reporter.log[0]


def test_an_empty_row_among_the_headers(read):
    assert read(delimited([*QUALTRICS[:2], (" ",), QUALTRICS[2], *ANSWERS])).rows() == ANSWERS


def test_surveymonkey_headers(read):
    rows = [
        ("Respondent ID", "Why?", "Which?", ""),
        ("", "Open-Ended Response", "A", "B"),
        ("1", "x", "A", "B"),
    ]
    assert read(delimited(rows)).to_dicts() == [
        {"Respondent ID": "1", "Why?": "x", "Which? - A": "A", "Which? - B": "B"}
    ]


@pytest.mark.parametrize("id", ["ResponseId", "Respondent ID"])
def test_a_real_first_row_is_no_header(read, id):
    assert read(delimited([(id, "Q1"), ("7", "Response"), ("8", "x")])).height == 2


@pytest.mark.parametrize(
    ("data", "name"),
    [
        ("% about\n\n@RELATION r\n@attribute text string\n@data\n".encode("utf-16"), "ARFF"),
        ('<?xml version="1.0"?>\n<rows/>', "XML"),
        ("<rows>\n<row>a</row>\n</rows>\n", "XML"),
        (gzip.compress(pickle.dumps([1])), "pickle"),
        (zlib.compress(b"docs"), "spaCy"),
        (b"%PDF-1.7\n", "PDF"),
        (b"$FL2@(#) SPSS DATA FILE", "SPSS"),
        (b"<stata_dta><header>", "Stata"),
        (zipped(**{"word/document.xml": "", "[Content_Types].xml": ""}), "Word"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isalpha() else "",
)
def test_an_unsupported_format_is_named(read, data, name):
    with pytest.raises(TextstackError, match=f"is [^.]*{name}.*does not read. [A-Z]"):
        read(data, ["label"])


def test_sqlite_is_named(tmp_path):
    with closing(sqlite3.connect(tmp_path / "data")) as database:
        database.execute("CREATE TABLE t (text)")
    with pytest.raises(TextstackError, match=r"SQLite.*sqlite3 -header"):
        read_table(tmp_path / "data")
