"""Run every check for columns that are known only after the label. See docs/leaks.md."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.base.blas import one_blas_thread
from textstack.leaks.evidence import Giveaway, quoted
from textstack.leaks.fill import by_fill
from textstack.leaks.sample import Sample, Suspect
from textstack.leaks.texts import beside_the_fullest, by_words
from textstack.leaks.together import by_pairs, by_sums
from textstack.leaks.values import by_class, by_label
from textstack.leaks.votes import by_votes
from textstack.schema.columns import FEATURE_ROLES, Schema
from textstack.tasks.protocol import Task


@dataclass(frozen=True)
class Leak:
    column: str
    figure: float
    """The share of a constant guess's errors that it removes, or of a class's rows that it gives away."""
    finding: str
    """A sentence without its full stop. Columns that leak together share it, and the message."""
    message: str


def find_leaks(
    prepared: pl.DataFrame, schema: Schema, task: Task, labels: np.ndarray, kept: Collection[str] = ()
) -> list[Leak]:
    """The feature columns, other than those to be `kept`, that give away the label or a class."""
    columns = [column for column in schema.columns if column.role in FEATURE_ROLES]
    judged = [column for column in columns if column.name not in kept]
    if not judged or schema.features == schema.named("text")[:1]:
        return []
    sample = Sample(prepared, columns, task, labels)
    found: dict[str, Giveaway] = {}

    def note(giveaways: Iterable[Giveaway]) -> bool:
        before = len(found)
        for giveaway in giveaways:
            for name in giveaway.columns:
                found.setdefault(name, giveaway)
        return len(found) > before

    def left(suspects: list[Suspect]) -> list[Suspect]:
        return [suspect for suspect in suspects if suspect.name not in found and suspect.name not in kept]

    texts = [suspect for suspect in sample.columns if suspect.role == "text"]
    others = left([suspect for suspect in sample.columns if suspect.role != "text"])
    with one_blas_thread():
        # Votes come first, because once one of their columns is gone the others no longer show the winner.
        note(by_votes(sample, others))
        note(by_label(sample, left(others)))
        note(by_fill(sample, left(others + beside_the_fullest(texts))))
        note(by_class(sample, left(others)))
        note(by_pairs(sample, left(others)))
        while note(by_sums(sample, left(others))):
            pass
        note(by_words(sample, [text for text in texts if text.name not in found], left(texts)))
    return [_leak(column.name, found[column.name], schema) for column in columns if column.name in found]


def _leak(name: str, giveaway: Giveaway, schema: Schema) -> Leak:
    names = [column for column in schema.features if column in giveaway.columns]
    noun, they_are, them = ("column", "it is", "it") if len(names) == 1 else ("columns", "they are", "them")
    finding = f"The {noun} {quoted(names)} {giveaway.how}"
    message = (
        f"{finding}, so {they_are} left out. If {they_are} known before the label is, keep {them} with "
        f"{keeping(names, schema)}."
    )
    return Leak(name, giveaway.figure, finding, message)


def keeping(names: list[str], schema: Schema) -> str:
    """The options that keep these columns."""
    roles = schema.roles
    return " ".join(f'--{roles[name]} "{name}"' for name in names)
