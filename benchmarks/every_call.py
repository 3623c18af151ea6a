"""Time every command and its Python call, on a sample of a table or on perturbed copies of it."""

import argparse
import json
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl
import synthetic
from markdown_tables import table
from processes import TEXTSTACK, Failed, machine, measure
from serving import server

import textstack
from textstack.io.read import read_table

EXPLAINED_ROWS = 200
"""The same for each size of table, because `explain` works row by row."""


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def first_answer(model: Path, row: dict[str, Any]) -> float:
    """From starting a server on loopback to its first prediction."""
    start, body = time.perf_counter(), json.dumps({"rows": [row]}).encode()
    with server(str(model)) as (_, port):
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/predict", body, {"Content-Type": "application/json"}
        )
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
        return time.perf_counter() - start


def commands(rows: pl.DataFrame, label: str, preset: str, scratch: Path) -> dict[str, float]:
    data, model, out = scratch / "rows.csv", scratch / "model", scratch / "out.csv"
    rows.write_csv(data)
    arguments = {
        "train": [data, "--label", label, "--preset", preset, "--out", model],
        "predict": [model, data, "--proba", "--out", out],
        "evaluate": [model, data],
        "explain": [model, data, "--limit", EXPLAINED_ROWS, "--json"],
        "audit": [data, "--label", label, "--out", out],
        "thresholds": [model],
        "export": [model, scratch / "exported"],
        "runs": [],
    }
    times = {f"`{name}`": measure(TEXTSTACK, name, *words).seconds for name, words in arguments.items()}
    return times | {"`serve`, to its first answer": first_answer(model, rows.row(0, named=True))}


def calls(rows: pl.DataFrame, label: str, preset: str, scratch: Path) -> dict[str, float]:
    classifier, folder = textstack.TextClassifier(preset=preset), scratch / "saved"
    steps = {
        "fit": lambda: classifier.fit(rows, label),
        "predict": lambda: classifier.predict(rows),
        "predict_proba": lambda: classifier.predict_proba(rows),
        "evaluate": lambda: classifier.evaluate(rows),
        "explain": lambda: classifier.explain(rows.head(EXPLAINED_ROWS)),
        "report": classifier.report,
        "out_of_fold": classifier.out_of_fold,
        "save": lambda: classifier.save(folder),
        "load": lambda: textstack.load(folder),
    }
    return {f"Python `{name}`": seconds(step) for name, step in steps.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="any table that textstack reads")
    parser.add_argument("--label", default="label")
    parser.add_argument("--text", action="append", required=True, help="a column to perturb (repeatable)")
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--preset", default="standard")
    args = parser.parse_args()

    source, columns = read_table(args.data), []
    # Imports and kernels are loaded once, so that the first size does not pay for them.
    textstack.TextClassifier(preset=args.preset).fit(source.sample(200, seed=0), args.label).report()
    for size in args.rows:
        copies = size > source.height
        rows = (
            pl.concat(synthetic.perturbed(source, args.text, size, 0))
            if copies
            else source.sample(size, seed=0)
        )
        with tempfile.TemporaryDirectory() as folder:
            given = rows, args.label, args.preset, Path(folder)
            columns.append(commands(*given) | calls(*given))
    lines = [[name, *(f"{column[name]:.2f}" for column in columns)] for name in columns[0]]
    print(table(f"Seconds, on {machine()}", ["", *(f"{size:,} rows" for size in args.rows)], lines))


if __name__ == "__main__":
    try:
        main()
    except (Failed, textstack.TextstackError) as error:
        sys.exit(str(error))
