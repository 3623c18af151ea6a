"""Time encoding and fine-tuning on each device, on made-up texts. The weights' values do not matter."""

import argparse
import os
import time

import numpy as np
import polars as pl

from textstack.base.workers import Workers
from textstack.encoders.tokens import lengths
from textstack.features.dense.embeddings import Embedding
from textstack.features.store import Features, Layout
from textstack.members.pretrained.choice import load_checkpoint
from textstack.members.pretrained.finetune import FineTune
from textstack.members.protocol import Job
from textstack.tasks.binary import Binary
from textstack.validation.folds import k_fold

WORDS = ["good", "bad", "the", "a", "film", "was", "and", "it", "of", "not"]


def made_up_job(rows: int, threads: int | None) -> Job:
    random = np.random.default_rng(0)
    labels = random.integers(2, size=rows).astype(np.int32)
    texts = [" ".join([WORDS[label], *random.choice(WORDS[2:], random.integers(10, 50))]) for label in labels]
    workers = Workers(threads)
    features = Features(pl.DataFrame({"text": texts}), Layout(("text",)), workers)
    task = Binary("label", ("good", "bad"), "string", 1)
    return Job(features, task, labels, k_fold(labels, np.arange(rows), 2, 0), "auc", workers=workers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default="sentence-transformers/all-mpnet-base-v2")
    parser.add_argument("--rows", nargs="+", default=["cpu=1000"], metavar="DEVICE=ROWS")
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()

    embedding = Embedding(load_checkpoint(args.encoder, None, 128, "int8"), ("text",))
    for device, rows in (each.split("=") for each in args.rows):
        os.environ["TEXTSTACK_DEVICE"] = device
        embedding.vectors(made_up_job(20, args.threads).features)
        job = made_up_job(int(rows), args.threads)
        tokens = int(lengths(embedding.split(job.features).tokens).sum())
        start = time.perf_counter()
        embedding.vectors(job.features)
        encoded = time.perf_counter()
        # In two folds, an epoch of each goes over the table once.
        layers = FineTune(args.encoder, epochs=1).fit(job).details["trained_layers"]
        encoding, tuning = tokens / (encoded - start), tokens / (time.perf_counter() - encoded)
        print(
            f"{device}: {encoding:,.0f} tokens a second encoded, and {tuning:,.0f} in an epoch of {layers} "
            "layers, with loading and scoring.",
            *job.reporter.warnings,
        )


if __name__ == "__main__":
    main()
