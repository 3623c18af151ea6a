"""A column that determines the label is found, and one that only helps is not."""

import numpy as np
import polars as pl
import pytest

from textstack.leaks.columns import find_leaks
from textstack.schema.roles import infer_schema
from textstack.tasks.learn import learn_task


def table(rows, **columns):
    texts = [f"a sentence of several words that is number {row}" for row in range(rows)]
    return pl.DataFrame({"body": texts, **columns})


def leaks(frame, labels, **roles):
    schema, series = infer_schema(frame, **roles), pl.Series("y", labels)
    task = learn_task(series)
    return {
        found.column: found.message
        for found in find_leaks(schema.prepare(frame), schema, task, task.encode(series).labels)
    }


@pytest.mark.parametrize("rows", [400, 5000])
@pytest.mark.parametrize("share", [0.5, 0.03])
def test_only_columns_that_leak_the_label_are_found(rows, share):
    rng = np.random.default_rng(0)
    labels = (rng.random(rows) < share).astype(int)
    frame = table(
        rows,
        finer=[f"{'ab'[label]} {rng.integers(2)}" for label in labels],
        score=labels + rng.random(rows),
        refund=[rng.random() if label else None for label in labels],
        useful=np.where(rng.random(rows) < 0.85, labels, 1 - labels),
        shop=[f"shop {n}" for n in rng.integers(0, rows // 2, rows)],
        noise=rng.random(rows),
    )
    assert list(leaks(frame, labels)) == ["finer", "score", "refund"]
    assert '--category "finer"' in leaks(frame, labels)["finer"]
    assert "finer" not in leaks(frame, labels, category=["finer"])


def test_repeated_rows_do_not_make_a_leak():
    rng = np.random.default_rng(0)
    frame = table(100, price=rng.random(100), shop=[f"shop {n}" for n in range(100)])
    assert not leaks(pl.concat([frame] * 6), np.tile(rng.integers(0, 2, 100), 6))
