"""How a table to predict differs from the training table, counted batch by batch and then put into words."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from textstack.base.errors import listed
from textstack.features.columns import category_hashes
from textstack.features.store import Features, Layout
from textstack.model.fallbacks import Fallback
from textstack.model.profile import Profile, is_empty
from textstack.schema.totals import total_rows

_USUAL_FACTOR, _CHANCE_ROWS = 2, 3
"""What training had too is a surprise only past this many times its share there, plus this many rows."""


@dataclass
class Surprises:
    """Numbers of rows."""

    rows: int = 0
    without_text: int = 0
    absent: Counter[str] = field(default_factory=Counter)
    empty: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    """With a category that training did not have."""
    by_fallback: Counter[int] = field(default_factory=Counter)
    total_row: int | None = None
    """The position of a row of totals at the end."""

    @classmethod
    def of(
        cls, frame: pl.DataFrame, prepared: pl.DataFrame, layout: Layout, profile: Profile, heads: np.ndarray
    ) -> "Surprises":
        """`frame` is as it was read, and `heads` says which head answered each of its rows."""
        found = cls(prepared.height, total_row=next(iter(total_rows(frame)), None))
        empty = {name: is_empty(prepared.get_column(name)) for name in prepared.columns}
        found.absent.update({name: prepared.height for name in layout.columns if name not in empty})
        found.empty.update({name: np.count_nonzero(rows) for name, rows in empty.items()})
        if texts := [empty[name] for name in layout.texts if name in empty]:
            found.without_text = int(np.logical_and.reduce(texts).sum())
        for name, known in profile.categories.items():
            if name in empty:
                hashes = category_hashes(Features(prepared, layout), name)
                unseen = (
                    known.take(np.searchsorted(known, hashes), mode="clip") != hashes if len(known) else True
                )
                found.unseen[name] = int((unseen & ~empty[name]).sum())
        if heads.any():
            found.by_fallback.update(dict(enumerate(np.bincount(heads)[1:].tolist())))
        return found

    def add(self, later: "Surprises") -> None:
        if later.rows:
            self.total_row = None if later.total_row is None else self.rows + later.total_row
        self.rows += later.rows
        self.without_text += later.without_text
        self.absent += later.absent
        self.empty += later.empty
        self.unseen += later.unseen
        self.by_fallback += later.by_fallback

    def warnings(
        self,
        layout: Layout,
        profile: Profile,
        fallbacks: tuple[Fallback, ...],
        metric: str,
        cv_score: float | None,
    ) -> list[str]:
        found = []
        if self.without_text:
            found.append(f"{self._share(self.without_text)} no text, so the answer there rests on little.")
        covered = self._fallback_warnings(found, layout, profile, fallbacks, metric, cv_score)
        for name, rows in self.empty.items():
            usual = 1 - profile.filled.get(name, 0)
            only_without_text = name in layout.texts and rows == self.without_text
            if name not in covered and not only_without_text and self._exceeds(rows, usual):
                message = f'{self._share(rows)} no "{name}", against {usual:.0%} in training.'
                if rows == self.rows and any(name not in each.columns for each in fallbacks):
                    message += " If it is not known yet, leave the column out."
                found.append(message)
        for name, rows in self.unseen.items():
            if self._exceeds(rows, profile.rare[name]):
                found.append(f'{self._share(rows)} a "{name}" that training never saw. Check its spelling.')
        if self.total_row is not None:
            found.append(
                f"Row {self.total_row:,} (counted from 0) looks like a row of totals. It is predicted like "
                "the others: ignore its answer, or delete the row."
            )
        return found

    def _fallback_warnings(
        self,
        found: list[str],
        layout: Layout,
        profile: Profile,
        fallbacks: tuple[Fallback, ...],
        metric: str,
        cv_score: float | None,
    ) -> set[str]:
        """Add a warning for each fallback that answered, and return the columns that they name."""
        named, read = set(), layout.columns
        for number, fallback in enumerate(fallbacks):
            causes = [
                name
                for name in read
                if name not in fallback.columns
                and (self.absent[name] or (self.empty[name] and profile.expects(name)))
            ]
            read = fallback.columns
            if rows := self.by_fallback[number]:
                named.update(causes)
                message = (
                    f"{self._share(rows)} no {_quoted(causes, ' or ')}, so the answer there comes from "
                    f"{_quoted(fallback.columns, ' and ')} alone."
                )
                if fallback.score is not None and cv_score is not None:
                    message += f" Its {metric} is {fallback.score:.3f} (with all columns: {cv_score:.3f})."
                found.append(message)
        return named

    def _exceeds(self, rows: int, usual: float) -> bool:
        """Whether so many rows are well beyond their share in training. If that was 0, one row is."""
        if not usual:
            return rows > 0
        bound = min(_USUAL_FACTOR * usual, (1 + usual) / 2)
        return rows > bound * self.rows + _CHANCE_ROWS

    def _share(self, rows: int) -> str:
        return f"{rows:,} of {self.rows:,} rows {'has' if rows == 1 else 'have'}"


def _quoted(names: list[str] | tuple[str, ...], joiner: str) -> str:
    quoted = [f'"{name}"' for name in names]
    return joiner.join([listed(quoted[:-1], 5), quoted[-1]]) if len(quoted) > 1 else "".join(quoted)
