"""A folder of train and test files, described by its tasks.toml."""

import csv
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

SEPARATOR = "|"


def read(path: Path) -> pl.DataFrame:
    return pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_csv(path, infer_schema_length=None)


@dataclass(frozen=True)
class Task:
    name: str
    train: Path
    test: Path
    label: str
    metric: str
    kind: str
    language: str
    """For the peers only, as is `text`."""
    text: list[str]

    def written_in(self, *languages: str) -> bool:
        return self.language.split("-")[0] in languages

    def other_columns(self, table: pl.DataFrame) -> list[str]:
        """What a peer may use besides the text. An id would only slow it down and mislead it."""
        others = [name for name in table.columns if name not in (self.label, *self.text)]
        return [name for name in others if table[name].n_unique() < len(table)]

    def classes(self, table: pl.DataFrame) -> list[str]:
        """The label's values, sorted. The last is the positive class. A regression has none."""
        if self.kind == "regression":
            return []
        values = table[self.label]
        if self.kind == "multilabel":
            values = values.str.split(SEPARATOR).explode()
        return values.drop_nulls().unique().sort().cast(pl.String).to_list()

    def encode(self, labels: pl.Series, classes: list[str]) -> np.ndarray:
        """Positions in `classes` (-1 for a label that is not there), or booleans `[rows, classes]`.

        A regression's labels stay numbers.
        """
        if self.kind == "regression":
            return labels.cast(pl.Float64).to_numpy()
        labels = labels.cast(pl.String)
        if self.kind == "multilabel":
            sets = labels.fill_null("").str.split(SEPARATOR)
            return np.column_stack([sets.list.contains(name).to_numpy() for name in classes])
        return labels.replace_strict(classes, range(len(classes)), default=-1).to_numpy()


def load_tasks(folder: Path) -> dict[str, Task]:
    entries = tomllib.loads((folder / "tasks.toml").read_text("utf-8"))
    return {
        name: Task(
            name=name,
            train=folder / entry["train"],
            test=folder / entry["test"],
            label=entry["label"],
            metric=entry["metric"],
            kind=entry["kind"],
            language=entry["language"],
            text=entry["text"],
        )
        for name, entry in entries.items()
    }


def recorded_scores(folder: Path) -> dict[tuple[str, str], float]:
    """The score of each (task, peer) in the folder's peers.tsv, if it has one."""
    path = folder / "peers.tsv"
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    return {(row["task"], row["peer"]): float(row["score"]) for row in csv.DictReader(lines, delimiter="\t")}
