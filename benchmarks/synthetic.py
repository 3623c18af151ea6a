"""Large inputs for scale.py. They serve to measure time and memory: scores on them mean little."""

from collections.abc import Iterator

import numpy as np
import polars as pl

BATCH = 100_000
"""Rows made at once, so that a table of millions is never held whole."""


def perturbed(table: pl.DataFrame, text: list[str], rows: int, seed: int) -> Iterator[pl.DataFrame]:
    """`rows` rows drawn from `table`, in batches.

    In each text, two characters at a random place give way to four from another row. So copies are not
    repeats, and the number of distinct n-grams grows with the rows, as it does in real text.
    """
    random = np.random.default_rng(seed)
    for start in range(0, rows, BATCH):
        size = min(BATCH, rows - start)
        batch = table[random.integers(len(table), size=size)]
        for name in text:
            own, other = pl.col(name), pl.lit(table[name].gather(random.integers(len(table), size=size)))
            cut, source = (
                (cell.str.len_chars() * pl.lit(pl.Series(random.random(size)))).cast(pl.Int64)
                for cell in (own, other)
            )
            patch = other.str.slice(source, 4).fill_null("")
            batch = batch.with_columns((own.str.slice(0, cut) + patch + own.str.slice(cut + 2)).alias(name))
        yield batch


def documents(table: pl.DataFrame, text: str, label: str, rows: int, characters: int) -> pl.DataFrame:
    """Long texts, each joined from the texts of one class."""
    random = np.random.default_rng(0)
    usable = table.filter(pl.col(text).str.len_chars() > 0, pl.col(label).is_not_null())
    classes = usable.partition_by(label)
    made = []
    for row in range(rows):
        pool, document = classes[row % len(classes)], ""
        while len(document) < characters:
            document += " ".join(pool[text].gather(random.integers(len(pool), size=200))) + " "
        made.append({text: document[:characters], label: pool[label][0]})
    return pl.DataFrame(made)


def many_classes(rows: int, classes: int) -> pl.DataFrame:
    """Texts of 16 made-up words: 12 from a Zipf distribution, and 4 of the 20 typical of the class."""
    random = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = np.array(["".join(random.choice(letters, size)) for size in random.integers(3, 9, 30_000)])
    labels = random.permutation(rows) % classes
    typical = random.integers(len(words), size=(classes, 20))[
        labels[:, None], random.integers(20, size=(rows, 4))
    ]
    common = random.zipf(1.2, (rows, 12)) % len(words)
    texts = words[random.permuted(np.hstack([typical, common]), axis=1)]
    return pl.DataFrame({"text": [" ".join(row) for row in texts], "label": [f"class-{n}" for n in labels]})
