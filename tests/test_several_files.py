"""Several tables are joined, and the later one's label wins."""

import json

import made_up
import polars as pl
import pytest

from textstack.base.errors import TextstackError
from textstack.base.options import Options
from textstack.base.progress import Reporter
from textstack.training.inputs import read_labelled

ONE, TWO, THREE = (f"this is what the {which} row has to say" for which in ("first", "second", "third"))


@pytest.fixture
def join(tmp_path):
    def join(*contents, label=("label",), **options):
        paths = [tmp_path / str(number) for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_text(content)
        join.reporter = Reporter()
        join.options = Options(data=tuple(map(str, paths)), label=label, **options)
        frame, labels, _ = read_labelled(join.options, join.reporter)
        join.frame = frame
        return list(zip(frame["text"], labels.to_list(), strict=True))

    return join


def test_by_text_the_later_label_wins_unless_it_is_empty(join):
    later = f"Label,Text\nc, {ONE}\n,{TWO}\nd,{THREE}\n"
    assert join(f"text,label\n{ONE},a\n{TWO},b\n", later) == [(ONE, "c"), (TWO, "b"), (THREE, "d")]
    assert "1 of its 3 rows are new; 2 are in an earlier file (by text)" in join.reporter.log[0]


def test_ids_come_before_texts_and_match_across_formats(join):
    later = f'{{"id": 2, "text": "{TWO}", "label": "c"}}\n{{"id": 3, "text": "{ONE}", "label": "d"}}\n'
    assert join(f"id,text,label\n1,{ONE},a\n2,{TWO},b\n", later) == [(ONE, "a"), (TWO, "c"), (ONE, "d")]


@pytest.mark.parametrize("order", [1, -1])
def test_labels_in_a_file_of_their_own(join, order):
    files = [f"id,text\n1,{ONE}\n2,{TWO}\n", "id,label\n1,a\n2,b\n"]
    assert join(*files[::order]) == [(ONE, "a"), (TWO, "b")]


def test_files_that_each_count_from_one_lose_no_row(join):
    first, second = f"id,text,label\n1,{ONE},a\n2,{TWO},b\n", f"id,text,label\n1,{THREE},c\n2,{ONE},d\n"
    assert join(first, second) == [(ONE, "d"), (TWO, "b"), (THREE, "c")]
    assert "matched by text" in join.reporter.warnings[0]


def test_repeats_inside_one_file_stay(join):
    twice, once = f"text,label\n{ONE},a\n{ONE},b\n{TWO},b\n", f"text,label\n{ONE},c\n"
    assert join(twice, twice) == join(twice)
    assert join(twice, once) == [(ONE, "c"), (ONE, "c"), (TWO, "b")]
    assert join(once, twice) == [(ONE, "a"), (ONE, "b"), (TWO, "b")]


def test_columns_may_differ(join):
    join(f"text,label\n{ONE},a\n", f"text,size,label\n{TWO},4,b\n")
    assert join.frame["size"].to_list() == [None, "4"]


def test_several_label_columns_win_together(join):
    joined = join(f"text,a,b\n{ONE},1,0\n{TWO},1,1\n", f"text,a,b\n{ONE},0,1\n{TWO},,\n", label=("a", "b"))
    assert joined == join(f"text,a,b\n{ONE},0,1\n{TWO},1,1\n", label=("a", "b"))


def test_an_empty_list_is_a_label(join):
    files = [pl.DataFrame({"text": [ONE, TWO], "label": each}) for each in ([["a"], ["b"]], [[], None])]
    assert join(*(file.write_ndjson() for file in files)) == [(ONE, []), (TWO, ["b"])]


def test_a_file_with_other_names_is_refused(join):
    with pytest.raises(TextstackError, match="cannot be joined"):
        join(f"text,label\n{ONE},a\n{TWO},b\n", f"review,label\n{THREE},a\n")


def test_the_same_ids_on_texts_under_another_name_are_refused(join):
    def file(column, rows):
        return made_up.reviews(rows, seed=rows).rename({"text": column}).write_csv()

    with pytest.raises(TextstackError, match='none of the columns "text"'):
        join(file("text", 60), file("body", 40))


def test_a_correction_leaves_a_feature_that_is_named_like_the_label(join):
    join(f"text,label_2,label\n{ONE},4,1.5\n{TWO},5,2.5\n", f"text,label\n{ONE},3.5\n")
    assert join.frame["label_2"].to_list() == ["4", "5"]


@pytest.mark.parametrize(("no", "expected"), [("0", {"a": "1", "b": "1"}), ("", {"a": "1", "b": None})])
def test_an_empty_cell_of_a_correction_is_a_no_only_where_no_other_is_written(join, no, expected):
    first = f"text,a,b\n{ONE},{no},1\n{TWO},1,{no}\n"
    assert join(first, f"text,a,b\n{ONE},1,\n", label=("a", "b"))[0] == (ONE, expected)


def test_weights_may_come_with_the_labels(join):
    join(f"id,text\n1,{ONE}\n2,{TWO}\n", "id,label,w\n1,a,3\n2,b,4\n", weight="w")
    assert join.frame["w"].to_list() == ["3", "4"]


def test_a_file_without_labels_gives_no_rows_of_no_class(command):
    made_up.tagged(100).write_csv("labelled.csv")
    made_up.tagged(50, seed=1).drop("label").write_csv("new.csv")
    options = "--label", "label", "--label-separator", "|", "--empty", "none", "--preset", "fast", "--json"
    assert json.loads(command("train", "labelled.csv", "new.csv", *options).stdout)["rows"] == 100
