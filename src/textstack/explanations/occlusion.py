"""Occlusion, for any head: a part's weight is the log-odds that the row loses without it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from textstack.explanations.exact import MEASURES_OF_A_DATE
from textstack.explanations.pieces import Pieces, cut
from textstack.explanations.result import Span
from textstack.features.sparse.cells import Cells
from textstack.model.model import Model

MOST_VARIANTS = 128
"""Altered copies of a row in one round. There are up to three rounds."""
_FEWEST_VARIANTS = 8
_CHARACTERS_IN_A_ROUND = 2_000_000
"""A long text gets fewer copies, down to the fewest, so that a round's time stays bounded."""
_REFINED = 4
"""The second round has room to split at least this many stretches. More would leave each one coarser."""

Stretch = tuple[str, range]
"""A text column, and some of its pieces."""


def stand_ins(model: Model) -> dict[str, Any]:
    """What replaces each column. A missing number reads as an extreme one, so a kept median is preferred."""
    layout = model.layout
    found: dict[str, Any] = dict.fromkeys(layout.texts + layout.categories, "")
    found |= dict.fromkeys(layout.numbers + layout.dates)
    for scorer in model.scorers.values():
        for block in getattr(getattr(scorer, "vocabulary", None), "blocks", ()):
            if isinstance(block.source, Cells):
                medians = np.median(block.source.edges, axis=1).tolist()
                found |= zip(layout.numbers, medians, strict=False)
                found |= zip(layout.dates, medians[len(layout.numbers) :: MEASURES_OF_A_DATE], strict=True)
    return found


@dataclass(frozen=True, eq=False)
class Occlusion:
    """Alters one prepared row. `lost` gives the log-odds that each of a table's rows has lost."""

    row: pl.DataFrame
    lost: Callable[[pl.DataFrame], np.ndarray]

    def columns(self, replacements: dict[str, Any]) -> dict[str, float]:
        return dict(zip(replacements, self._try(list(replacements.items())), strict=True))

    def spans(self, columns: tuple[str, ...]) -> dict[str, tuple[Span, ...]]:
        """Each piece of a short text. A long one is tried in stretches, and the strongest again in parts."""
        pieces = {column: cut(self.row.get_column(column)[0]) for column in columns}
        characters = sum(len(each.text) for each in pieces.values())
        most = int(np.clip(_CHARACTERS_IN_A_ROUND // (characters + 1), _FEWEST_VARIANTS, MOST_VARIANTS))
        size = max(1, math.ceil(sum(map(len, pieces.values())) / most))
        whole = [(column, range(len(pieces[column]))) for column in columns]
        weights = self._blank(pieces, [part for stretch in whole for part in _split(stretch, size)])

        if size > 1:
            finer = math.ceil(size / (most // _REFINED))
            parts_of_each = math.ceil(size / finer)
            strongest = sorted(weights, key=lambda s: -abs(weights[s]))[: most // parts_of_each]
            weights = {stretch: weight for stretch, weight in weights.items() if stretch not in strongest}
            weights |= self._blank(pieces, [part for s in strongest for part in _split(s, finer)])

        final: list[Stretch] = []
        for column in columns:
            ranges = sorted((r for name, r in weights if name == column), key=lambda r: r.start)
            runs = pieces[column].runs(ranges, [weights[column, r] for r in ranges])
            final += [(column, range(ranges[run[0]].start, ranges[run[-1]].stop)) for run in runs]
        weights |= self._blank(pieces, [stretch for stretch in final if stretch not in weights])

        spans: dict[str, list[Span]] = {column: [] for column in columns}
        for column, some in final:
            start, end = pieces[column].place(some)
            spans[column].append(Span(start, end, pieces[column].text[start:end], weights[column, some]))
        return {column: tuple(found) for column, found in spans.items()}

    def _blank(self, pieces: dict[str, Pieces], stretches: list[Stretch]) -> dict[Stretch, float]:
        changes = []
        for column, some in stretches:
            text, (start, end) = pieces[column].text, pieces[column].place(some)
            # A space, so that the neighbours do not join into a word that was never there.
            changes.append((column, f"{text[:start]} {text[end:]}"))
        return dict(zip(stretches, self._try(changes), strict=True))

    def _try(self, changes: list[tuple[str, Any]]) -> list[float]:
        """The loss for each change of one cell."""
        if not changes:
            return []
        altered = []
        for column in self.row.get_columns():
            given = column[0]
            cells = [value if name == column.name else given for name, value in changes]
            altered.append(pl.Series(column.name, cells, column.dtype))
        return self.lost(pl.DataFrame(altered)).tolist()


def _split(stretch: Stretch, size: int) -> list[Stretch]:
    column, pieces = stretch
    return [(column, pieces[start : start + size]) for start in range(0, len(pieces), size)]
