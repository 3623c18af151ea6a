"""A finished training run: its model, its out-of-fold results, and the files made from them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError
from textstack.base.options import Options
from textstack.base.progress import Reporter
from textstack.io.write import write_table
from textstack.model.format import folder as model_folder
from textstack.model.model import Model
from textstack.model.predictions import probability_columns, table
from textstack.stacking.outcomes import Stack
from textstack.tasks.label_columns import label_headers, label_names
from textstack.tasks.metrics import Counts
from textstack.tasks.weights import weights_of
from textstack.training.dataset import Dataset
from textstack.training.scores import Scores

OUT_OF_FOLD, CONFIG, LOG = "oof.csv", "config.toml", "train.log"
_CELLS_AT_ONCE = 1 << 21
"""Probabilities in a batch of `oof.csv`. Larger batches are written with fewer calls, in more memory."""


@dataclass(frozen=True, eq=False)
class Run:
    model: Model
    options: Options
    dataset: Dataset
    stack: Stack
    """Its `rows` count among the labelled rows: `dataset.rows[stack.rows]` are rows of the user's table."""
    scores: Scores
    fold_names: list[str]
    log: list[str]
    warnings: list[str]
    """The reporter's own list, as `log` is, so it goes on growing after training."""

    def __post_init__(self) -> None:
        self.model.facts["warnings"] = self.warnings

    @cached_property
    def labels(self) -> np.ndarray:
        """The true label of each out-of-fold entry."""
        return self.dataset.labels[self.stack.rows]

    @cached_property
    def counts(self) -> Counts:
        return self.model.task.counts(self.labels, self.stack.final.predicted, self.stack.weights)

    def per_fold(self) -> list[dict[str, Any]]:
        """Each split's score, AUC, and precision, recall and F1 per class."""
        task, final = self.model.task, self.stack.final
        found = []
        for fold in np.unique(self.stack.folds):
            entries = np.flatnonzero(self.stack.folds == fold)
            labels, weights = self.labels[entries], weights_of(self.stack.weights, entries)
            probabilities, predicted = final.probabilities[entries], final.predicted[entries]
            scores = {
                "score": task.score(self.model.metric, labels, probabilities, predicted, weights),
                "auc": task.score("auc", labels, probabilities, predicted, weights)
                if "auc" in task.metrics
                else np.nan,
            }
            classes = task.counts(labels, predicted, weights).table(task.classes)
            known = {name: value if np.isfinite(value) else None for name, value in scores.items()}
            found.append({"fold": self.fold_names[fold], "rows": len(entries), **known, "classes": classes})
        return found

    def summary(self) -> dict[str, Any]:
        """What `train --json` prints, apart from the time and the files."""
        model, facts = self.model, self.model.facts
        return {
            "rows": facts["rows"],
            "kind": model.task.kind,
            "classes": model.classes,
            "columns": {**model.columns, **dict.fromkeys(label_names(model.task), "label")},
            "metric": model.metric,
            **{key: facts[key] for key in (*self.scores.facts(), "text_only_score", "chosen")},
            "cascade": model.describe_cascade(),
            "fallbacks": [fallback.describe() for fallback in model.fallbacks],
            "members": {name: each["score"] for name, each in facts["members"].items()},
            "combiners": {name: each["score"] for name, each in facts["combiners"].items()},
            "decision": model.head().decision.describe(),
            "per_class": self.counts.table(model.task.classes),
            "per_fold": self.per_fold(),
            "warnings": list(self.warnings),
        }

    def out_of_fold(self, members: bool = False) -> Iterator[pl.DataFrame]:
        """`oof.csv` in batches, or with `members`, each member's probabilities instead of the stack's."""
        task, stack = self.model.task, self.stack
        outcomes = (
            {f"{name}:": each for name, each in stack.members.items()} if members else {"": stack.final}
        )
        ids = self.dataset.schema.ids(self.dataset.frame)
        folds = pl.Series(self.fold_names)
        step = max(1, _CELLS_AT_ONCE // ((1 + task.width) * len(outcomes)))
        for start in range(0, len(stack.rows), step):
            part = slice(start, start + step)
            rows = self.dataset.rows[stack.rows[part]]
            made = [
                pl.Series("row", rows),
                folds.gather(stack.folds[part]).alias("fold"),
                task.decode(self.labels[part]),
            ]
            for prefix, outcome in outcomes.items():
                made += probability_columns(task, outcome.probabilities[part], prefix)
            if ids is None:
                yield table([], made)
            else:
                given = ids.alias("").gather(rows).alias(ids.name)
                id_column, row_column, *rest = table([given], made).get_columns()
                yield pl.DataFrame([row_column, id_column, *rest])

    @contextmanager
    def saving(
        self, folder: Path, inputs: Sequence[str | Path] = (), reporter: Reporter | None = None
    ) -> Iterator[Path]:
        """Write the model folder as a draft, and yield that for further files. The `inputs` stay in it."""
        with model_folder.writing(folder, self.model, self.model.describe(), inputs, reporter) as draft:
            write_table(self.out_of_fold(), draft / OUT_OF_FOLD, headers=label_headers(self.model.task))
            # Both may name a file whose name is not UTF-8.
            (draft / CONFIG).write_text(self.options.to_toml(), encoding="utf-8", errors="replace")
            yield draft
            (draft / LOG).write_text("\n".join(self.log) + "\n", encoding="utf-8", errors="replace")


@contextmanager
def despite_faults(failure: str, say: Callable[[str], None]) -> Iterator[None]:
    """For a step after training, which must not cost the model. A fault is said, after `failure`."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in Polars is not an `Exception`.
        reason = str(error) if isinstance(error, TextstackError) else repr(error)
        say(f"{failure}: {reason.rstrip('.')}.")
