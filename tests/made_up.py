"""Small synthetic tables with a known signal."""

import numpy as np
import polars as pl

FILLER = [
    f"{start}{end}"
    for start in ("ba", "ko", "mi", "su", "te", "lo")
    for end in ("ran", "dit", "po", "sel", "nu")
]
CUES = {
    "red": ["crimson", "scarlet", "ruby"],
    "green": ["olive", "emerald", "mossy"],
    "blue": ["navy", "azure", "cobalt"],
    "yellow": ["lemon", "golden", "amber"],
}


def sentence(random, *words):
    """The words, among a few meaningless ones."""
    return " ".join(random.permutation([*random.choice(FILLER, random.integers(4, 9)), *words]))


def reviews(rows=200, classes=2, seed=0, noise=0.05):
    """`id`, `text` and `label`. The text has a cue for its label, except in a share `noise` of the rows."""
    random = np.random.default_rng(seed)
    names = list(CUES)[:classes]
    labels = random.permutation(np.resize(names, rows))
    cued = np.where(random.random(rows) < noise, random.choice(names, rows), labels)
    texts = [sentence(random, random.choice(CUES[name])) for name in cued]
    return pl.DataFrame({"id": np.arange(rows), "text": texts, "label": labels})


def tagged(rows=200, seed=0):
    """`text`, and a `label` of one or two names joined by "|"."""
    random = np.random.default_rng(seed)
    tags = [sorted(random.choice(list(CUES), random.integers(1, 3), replace=False)) for _ in range(rows)]
    texts = [sentence(random, *(random.choice(CUES[name]) for name in names)) for names in tags]
    return pl.DataFrame({"text": texts, "label": ["|".join(names) for names in tags]})


def pairs(rows=300, seed=0):
    """`first`, `second`, and a `label` of 1 where the second is nearly the first. Neither tells it alone."""
    random = np.random.default_rng(seed)
    labels = random.integers(0, 2, rows)
    first = [sentence(random) for _ in range(rows)]
    second = [
        " ".join([*a.split()[1:], random.choice(FILLER)]) if same else sentence(random)
        for a, same in zip(first, labels, strict=True)
    ]
    return pl.DataFrame({"first": first, "second": second, "label": labels})


def mixed(rows=300, seed=0):
    """`reviews` with a weakly telling category and number, and a date that tells nothing."""
    random = np.random.default_rng(seed + 1)
    table = reviews(rows, seed=seed, noise=0.4)
    red = (table["label"] == "red").to_numpy()
    return table.with_columns(
        shop=pl.Series(np.where(random.random(rows) < 0.3 + 0.4 * red, "north", "south")),
        price=pl.Series((random.normal(20, 4, rows) + 4 * red).round(2)),
        day=pl.Series(np.datetime64("2024-01-01") + random.integers(0, 300, rows)),
    )
