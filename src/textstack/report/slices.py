"""Scores on parts of the out-of-fold rows: by category, by text length and by date."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.report.out_of_fold import OutOfFold, Slice

MOST_COLUMNS = 8
MOST_VALUES = 10
"""Category columns, and values of each, that get a score. More would lengthen the page with noisy ones."""
LENGTH_BANDS = 5
"""More bands show a finer trend, with a noisier score in each."""
LATEST_SHARE = 0.2
"""A smaller share is more recent, and has a noisier score."""


@dataclass(frozen=True)
class Latest:
    column: str
    part: Slice
    """Named by its first date, unless `forward`."""
    earlier: Slice | None
    forward: bool
    """Whether the models that scored these rows were fitted on earlier rows only."""


def by_length(oof: OutOfFold) -> list[Slice]:
    """Equal bands of the rows by the characters in all their texts. Rows without text stand apart."""
    dataset = oof.run.dataset
    if not dataset.layout.texts:
        return []
    columns = (dataset.prepared.get_column(name).alias("") for name in dataset.layout.texts)
    lengths = np.sum([column.str.len_chars().to_numpy() for column in columns], axis=0)[oof.rows]
    cuts = np.append(0, np.sort(lengths)[np.arange(1, LENGTH_BANDS) * (len(lengths) - 1) // LENGTH_BANDS])
    band = np.searchsorted(cuts, lengths)
    parts = []
    for number in np.flatnonzero(np.bincount(band)):
        entries = np.flatnonzero(band == number)
        least, most = lengths[entries].min(), lengths[entries].max()
        parts.append(oof.part(f"{least:,} to {most:,}" if least < most else f"{most:,}", entries))
    return parts


def by_category(oof: OutOfFold) -> dict[str, list[Slice]]:
    """The commonest values of each category column, then all the others together."""
    dataset, found = oof.run.dataset, {}
    for name in dataset.layout.categories[:MOST_COLUMNS]:
        cells = dataset.prepared.get_column(name).alias("value").gather(oof.rows)
        counts = cells.value_counts(name="rows").sort(["rows", "value"], descending=[True, False])
        # A single other value may as well be named.
        shown = counts.height if counts.height <= MOST_VALUES + 1 else MOST_VALUES
        values = counts["value"].head(shown).to_list()
        codes = cells.cast(pl.Enum(values), strict=False).to_physical().fill_null(len(values)).to_numpy()
        names = [value or "(empty)" for value in values]
        if others := counts.height - shown:
            names.append(f"({others:,} others)")
        found[name] = [oof.part(value, np.flatnonzero(codes == code)) for code, value in enumerate(names)]
    return found


def latest(oof: OutOfFold) -> Latest | None:
    """The last period of `--order-by`, or else the latest rows by the first date column that varies."""
    run = oof.run
    if run.options.order_by:
        last = run.stack.folds == run.stack.folds.max()
        return Latest(run.options.order_by, oof.part("", np.flatnonzero(last)), earlier=None, forward=True)
    for name in run.dataset.layout.dates:
        days = run.dataset.prepared.get_column(name).to_numpy()[oof.rows]
        known = np.sort(days[~np.isnan(days)])
        if len(known) and known[0] < known[-1]:
            start = max(known[int((1 - LATEST_SHARE) * len(known))], known[known > known[0]][0])
            part = oof.part(str(np.datetime64(int(np.floor(start)), "D")), np.flatnonzero(days >= start))
            return Latest(name, part, earlier=oof.part("", np.flatnonzero(days < start)), forward=False)
    return None
