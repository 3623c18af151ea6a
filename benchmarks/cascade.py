"""`deep` on each task, from an empty cache: its scores with the cascade and without, and its speed.

The peer is sentence-transformers, which only encodes: the same columns with the same encoders, cut at 128
tokens. Results accumulate in a file, so the tasks can be run a few at a time.
"""

import argparse
import json
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import polars as pl
from encoding import theirs
from markdown_tables import table
from processes import train
from scoring import METRICS, error
from tasks import SEPARATOR, Task, load_tasks, read, recorded_scores
from trial import encoded

import textstack
from textstack.base.workers import usable_cores
from textstack.members.pretrained.frozen import EncoderScorer

TIMED_ROWS = 400
WARM_ROWS = 16


def scores(task: Task, model: textstack.Model, members: list[str | None]) -> list[float]:
    """The test score of each head. Every text is encoded once for all of them."""
    test, classes = read(task.test), task.classes(read(task.train))
    heads = [model.head(member) for member in members]
    found = []
    for head, probabilities in zip(heads, model.probabilities_of(model.prepare(test), heads), strict=True):
        if task.metric == "auc":
            predicted = model.task.per_class(probabilities)[:, model.classes.index(classes[-1])]
        else:
            predicted = model.task.decode_array(head.decision.apply(probabilities))
        truth = task.encode(test[task.label], classes)
        found.append(float(METRICS[task.metric](truth, encoded(task, predicted, classes))))
    return found


def speeds(task: Task, model: textstack.Model) -> tuple[float, float]:
    """Rows a second on a sample of the test file: the model's, and the peer's."""
    test = read(task.test).drop(task.label)
    rows = test.sample(min(TIMED_ROWS, len(test)), seed=0, shuffle=True)
    model.predict(rows.head(WARM_ROWS), model.facts["chosen"])
    start = time.perf_counter()
    model.predict(rows)
    ours, peers = time.perf_counter() - start, 0.0
    readings = {
        (embedding.checkpoint.name, embedding.columns)
        for name in model.head().members
        if isinstance(scorer := model.scorers[name], EncoderScorer)
        for embedding in scorer.reading.embeddings
    }
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as peer:
        for name, columns in sorted(readings):
            texts = (
                rows.select(pl.concat_str(columns, separator=" ", ignore_nulls=True)).to_series().to_list()
            )
            peer.submit(theirs, name, texts[:WARM_ROWS], usable_cores()).result()
            start = time.perf_counter()
            peer.submit(theirs, name, texts, usable_cores()).result()
            peers += time.perf_counter() - start
    return len(rows) / ours, len(rows) / peers if peers else np.nan


def run(task: Task, scratch: Path) -> dict[str, Any]:
    options = ["--metric", task.metric, *(["--label-separator", SEPARATOR] * (task.kind == "multilabel"))]
    train(task.train, task.label, scratch / "standard", *options)
    (standard,) = scores(task, textstack.load(scratch / "standard"), [None])
    empty_cache = {"TEXTSTACK_CACHE": str(scratch / "cache")}
    summary, process = train(
        task.train, task.label, scratch / "deep", *options, "--preset", "deep", env=empty_cache
    )
    model = textstack.load(scratch / "deep")
    # The chosen combiner's own head is the one that --no-cascade would ship.
    cascade, whole = scores(task, model, [None, summary["chosen"]])
    ours, peers = speeds(task, model)
    return {
        "standard": standard,
        "whole": whole,
        "cascade": cascade,
        "cv_score": summary["cv_score"],
        "share": (summary["cascade"] or {"share": 1})["share"],
        "seconds": process.seconds,
        "peak_mb": process.peak_mb,
        "rows_per_second": ours,
        "peer_rows_per_second": peers,
    }


def summarise(folder: Path, results: dict[str, dict[str, Any]]) -> str:
    tasks, recorded = load_tasks(folder), recorded_scores(folder)
    lines, ratios, speed_ups = [], [], []
    for name in [name for name in tasks if name in results]:
        found, metric = results[name], tasks[name].metric
        peer = min(error(metric, score) for (task, _), score in recorded.items() if task == name)
        ratios.append([error(metric, found[kind]) / peer for kind in ("standard", "whole", "cascade")])
        speed_ups.append(found["rows_per_second"] / found["peer_rows_per_second"])
        figures = [f"{found['whole']:.4f}", f"{ratios[-1][1]:.3f}", f"{found['cascade']:.4f}"]
        times = [f"{found['seconds']:,.0f}", f"{found['rows_per_second']:,.0f}", f"{speed_ups[-1]:.1f}"]
        lines.append([name, f"{found['standard']:.4f}", *figures, f"{found['share']:.0%}", *times])
    standard, whole, cascade = map(geometric_mean, zip(*ratios, strict=True))
    header = ["Task", "`standard`", "`deep --no-cascade`", "Its error ratio", "`deep`", "Rows encoded"]
    header += ["Training, s", "Rows a second", "Times the peer's"]
    return (
        f"{table('deep', header, lines)}\nError ratios: standard {standard:.3f}, without the cascade "
        f"{whole:.3f}, with it {cascade:.3f}, which keeps {(standard - cascade) / (standard - whole):.0%} of "
        f"the gain. Predicting is {np.exp(np.nanmean(np.log(speed_ups))):.1f} times as fast as the peer."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds tasks.toml and peers.tsv")
    parser.add_argument("tasks", nargs="*", help="with none, print the summary again")
    parser.add_argument("--results", type=Path, default=Path("build/cascade.json"))
    args = parser.parse_args()

    results = json.loads(args.results.read_text()) if args.results.exists() else {}
    args.results.parent.mkdir(parents=True, exist_ok=True)
    for name in args.tasks:
        with tempfile.TemporaryDirectory() as scratch:
            results[name] = run(load_tasks(args.folder)[name], Path(scratch))
        args.results.write_text(json.dumps(results, indent=1))
        print(name, results[name], flush=True)
    print(summarise(args.folder, results))


if __name__ == "__main__":
    main()
