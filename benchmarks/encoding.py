"""Time textstack's frozen encoder against sentence-transformers, with the same model, texts and threads.

Both run all the model's layers, with no cache, after a warm-up. The score is that of the same head on each
one's last-layer mean, cross-validated on the train file, so only the arithmetic differs.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.preprocessing import normalize
from tasks import load_tasks, read
from threadpoolctl import threadpool_limits

from textstack.base.workers import Workers, usable_cores
from textstack.features.dense.embeddings import Embedding
from textstack.features.store import Features, Layout
from textstack.members.pretrained.choice import load_checkpoint

TOKENS = 128
"""Both sides cut texts here, so that they do the same work."""


def ours(name: str, precision: str, texts: list[str], threads: int) -> np.ndarray:
    view = Embedding(load_checkpoint(name, None, TOKENS, precision), ("text",))
    features = Features(pl.DataFrame({"text": texts}), Layout(("text",)), Workers(threads))
    return view.vectors(features).each()[:, -1].astype(np.float32)


@cache
def _peer(name: str, threads: int) -> Any:
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(threads)
    model = SentenceTransformer(name, device="cpu")
    model.max_seq_length = TOKENS
    return model


def theirs(name: str, texts: list[str], threads: int) -> np.ndarray:
    return _peer(name, threads).encode(texts, show_progress_bar=False)


def clocks() -> np.ndarray:
    """Seconds on the wall clock, and of processor time in this process and its children."""
    own = psutil.Process()
    return np.array([time.perf_counter(), sum(sum(each.cpu_times()[:2]) for each in [own, *own.children()])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder with tasks.toml")
    parser.add_argument("--task", default="sst2", help="a single-label task; its first text column is used")
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--rows", type=int, help="use a sample of this many rows")
    parser.add_argument("--precisions", default="int8,float32")
    parser.add_argument("--threads", type=int, default=usable_cores())
    args = parser.parse_args()

    task = load_tasks(args.folder)[args.task]
    # Without repeats, because textstack would encode those once and the peer would not.
    table = read(task.train).drop_nulls(task.text[0]).unique(task.text[0], maintain_order=True)
    table = table.sample(min(args.rows or len(table), len(table)), shuffle=True, seed=0)
    texts, labels = table[task.text[0]].to_list(), table[task.label].to_numpy()

    # The peer has a process of its own too.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as peer:
        encoders: dict[str, Callable[[list[str]], np.ndarray]] = {
            "sentence-transformers": lambda some: peer.submit(
                theirs, args.encoder, some, args.threads
            ).result()
        }
        for kind in args.precisions.split(","):
            encoders[f"textstack {kind}"] = lambda some, kind=kind: ours(
                args.encoder, kind, some, args.threads
            )
        results = {}
        for name, encode in encoders.items():
            encode(texts[:32])
            start = clocks()
            results[name] = normalize(encode(texts)), clocks() - start

    reference, peer_seconds = results["sentence-transformers"]
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=0)
    print(f"{args.encoder}, {len(texts):,} texts of {task.name}, {args.threads} threads")
    for name, (vectors, seconds) in results.items():
        with threadpool_limits(1):
            scores = cross_val_score(LogisticRegression(C=10, max_iter=500), vectors, labels, cv=folds)
        (wall, cpu), (faster, cheaper) = seconds, peer_seconds / seconds
        print(
            f"{name:22} {wall:6.1f} s ({faster:.2f}x)  {cpu:6.1f} CPU s ({cheaper:.2f}x)  "
            f"accuracy {scores.mean():.4f}  cosine with the peer {(vectors * reference).sum(1).mean():.4f}"
        )


if __name__ == "__main__":
    main()
