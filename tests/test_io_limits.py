"""Input past a limit is refused, and a full disk is reported, under a cap on memory and time."""

import gzip
import json
import subprocess
import sys
import zipfile

import polars as pl
import pytest
import xlsxwriter

from textstack.base import limits
from textstack.io.read import read_table

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux resource limits")

CAPPED = """
import json, os, resource, sys
os.environ["POLARS_MAX_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "2"
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from textstack.base.errors import TextstackError
from textstack.io.read import read_table
from textstack.io.write import write_table

def attempt(path):
    try:
        {action}
    except TextstackError as error:
        return str(error)

{setup}
print(json.dumps([attempt(path) for path in sys.argv[1:]]))
"""


def messages(action, paths, setup=""):
    code = CAPPED.format(action=action, setup=setup)
    done = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_input_past_a_limit_is_refused(tmp_path):
    expected = {}

    def file(name, message):
        expected[tmp_path / name] = message
        return tmp_path / name

    long, wide = "a" * (limits.CELL_BYTES + 1), [f"c{n}" for n in range(limits.COLUMNS + 1)]
    file("cell.csv", "10 MB").write_text(f"text,label\n{long},x\n")
    file("cell.jsonl", "10 MB").write_text(json.dumps({"text": long}))
    pl.DataFrame({"text": [long]}).write_parquet(file("cell.parquet", "10 MB"))
    file("wide.csv", "2,001 columns").write_text(",".join(wide) + "\n" + ",".join(wide))
    file("wide.jsonl", "2,001 columns").write_text(json.dumps(dict.fromkeys(wide, 1)))
    file("deep.jsonl", "not valid JSON").write_text('{"a": ' + "[" * 100_000)
    header, rows = b"text,label\n", (b"a" * 997 + b",x\n") * 1000
    file("rows.gz", "200 times").write_bytes(gzip.compress(header) + gzip.compress(rows) * 10_000)
    file("line.gz", "32 MB").write_bytes(gzip.compress(b"a" * 10**6) * 10_000)
    with zipfile.ZipFile(file("rows.zip", "200 times"), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", header + rows * 70)
    file("nested.gz", "within archives").write_bytes(gzip.compress(gzip.compress(gzip.compress(header))))
    with xlsxwriter.Workbook(file("corner.xlsx", "stray cells")) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "text")
        sheet.write("XFD1048576", "far")
    equal = pl.select(text=pl.repeat("a" * 1000, 1_000_000))
    equal.write_parquet(file("equal.parquet", "200 times"))
    for (path, part), message in zip(expected.items(), messages("read_table(path)", expected), strict=True):
        assert part in str(message), path.name


def test_input_at_the_limits_is_read(tmp_path):
    (tmp_path / "long.csv").write_text("text,label\n" + "a b " * (limits.CELL_BYTES // 4) + ",x\n")
    assert len(read_table(tmp_path / "long.csv")["text"][0]) == limits.CELL_BYTES
    names = [f"c{n}" for n in range(limits.COLUMNS)]
    (tmp_path / "wide.csv").write_text(",".join(names) + "\n" + ",".join(map(str.upper, names)))
    assert read_table(tmp_path / "wide.csv").shape == (1, limits.COLUMNS)


def test_a_full_disk_leaves_the_earlier_output(tmp_path):
    paths = [tmp_path / name for name in ("t.csv", "t.jsonl", "t.parquet", "t.xlsx")]
    for path in paths:
        path.write_text("earlier")
    setup = (
        "import polars as pl\n"
        "table = pl.DataFrame({'text': [os.urandom(50).hex() for _ in range(100)]})\n"
        "rows = [table.with_columns(pl.col('text') + str(n)) for n in range(3)]\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    )
    assert all(
        "Cannot write" in str(message) for message in messages("write_table(rows, path)", paths, setup)
    )
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(paths, "earlier")
