"""Several tables as one. Where they share a row, the later table's label wins."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.base.progress import Reporter
from textstack.io.read import stacked
from textstack.schema import values
from textstack.schema.frames import loose, without
from textstack.schema.roles import identifying_columns

_SAME_TEXT_SHARE = 0.5
"""Ids mean the same in two files if this share of the shared ones have the same text. Some may be edited."""


@dataclass(frozen=True)
class _Keys:
    """For each row of all the tables, its id and its texts. None if it has none."""

    ids: Sequence[str | None]
    texts: Sequence[Hashable]


def join_tables(
    tables: Sequence[tuple[str, pl.DataFrame]],
    labels: Sequence[str],
    text: Sequence[str],
    id: str | None,
    reporter: Reporter,
) -> pl.DataFrame:
    """Each table comes with its name. `text` and `id` are the columns that the user named, if any."""
    frames = _spelt_alike([frame for _, frame in tables])
    whole = stacked(frames)
    answers = {name: _with_repeats(name, whole.columns) for name in _present(labels, whole)}
    label_columns = [name for names in answers.values() for name in names]
    if not label_columns:
        return whole
    named_id = next(iter(_present([id] if id else [], whole)), None)
    features = [without(frame, *label_columns) for frame in frames]
    id, text = identifying_columns(features, _present(text, whole), named_id)
    keys = _keys(whole, id, text)
    labelled = [any(row) for row in zip(*(_filled(whole[name]) for name in label_columns), strict=True)]

    rows: list[int] = []  # For each joined row, the row of `whole` that has its features.
    label_rows: dict[str, list[int]] = {name: [] for name in answers}
    start = 0
    for (where, _), frame in zip(tables, frames, strict=True):
        if not {id, *text}.intersection(frame.columns):
            wanted = listed(f'"{name}"' for name in (*text, id) if name)
            raise TextstackError(
                f"{where} cannot be joined: it has none of the columns {wanted}. "
                f"It has: {listed(frame.columns)}. Give its columns the names that the other files have."
            )
        own = [name for name in answers if name in frame.columns]
        later = range(start, start + frame.height)
        shared, by = _shared(rows, later, keys, where, reporter)
        merged, given = set(), 0
        for places, repeats in shared:
            merged.update(repeats[: len(places)])
            last = next((row for row in reversed(repeats) if labelled[row]), None)
            for number, place in enumerate(places):
                row = repeats[min(number, len(repeats) - 1)]
                if keys.texts[rows[place]] is None:
                    rows[place] = row
                source = row if labelled[row] else last
                if source is not None:
                    given += 1
                    for name in own:
                        label_rows[name][place] = source
        added = [row for row in later if row not in merged]
        if start:
            overlap = f"{len(merged):,} are in an earlier file (by {by}), and give {given:,} rows their label"
            reporter.note(
                f"Joined {where}: {len(added):,} of its {frame.height:,} rows are new"
                + (f"; {overlap}." if merged else ".")
            )
        if not own:
            reporter.warn(f'{where} has no column "{label_columns[0]}", so it gives no labels.')
        elif lacking := [name for name in whole.columns if name not in frame.columns]:
            reporter.note(f"{where} lacks columns that another file has: {listed(lacking, 8)}.")
        for each in (rows, *label_rows.values()):
            each.extend(added)
        start += frame.height

    if text and (textless := sum(keys.texts[row] is None and labelled[row] for row in rows)):
        reporter.warn(f"Labelled rows that have no text in any of the files: {textless:,}.")
    sources = {column: label_rows[name] for name, columns in answers.items() for column in columns}
    return pl.DataFrame({name: whole[name].gather(sources.get(name, rows)) for name in whole.columns})


def _spelt_alike(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """The frames, with names that differ only in case or spacing spelt as they first were."""
    first: dict[str, str] = {}
    result = []
    for frame in frames:
        names = [first.setdefault(loose(name), name) for name in frame.columns]
        distinct = len(set(names)) == len(names)
        result.append(pl.DataFrame(dict(zip(names, frame.get_columns(), strict=True))) if distinct else frame)
    return result


def _present(names: Sequence[str], frame: pl.DataFrame) -> list[str]:
    """Those of `names` that the frame has, as it spells them. The others are refused after joining."""
    wanted = set(map(loose, names))
    return [name for name in frame.columns if loose(name) in wanted]


def _with_repeats(name: str, columns: list[str]) -> list[str]:
    return [column for column in columns if re.fullmatch(rf"{re.escape(name)}(_\d+)?", column)]


def _filled(column: pl.Series) -> list[bool]:
    """An empty list is a label: that of a row with no classes."""
    if isinstance(column.dtype, pl.List):
        return column.alias("").is_not_null().to_list()
    return [cell is not None for cell in _cells(column)]


def _cells(column: pl.Series) -> list[str | None]:
    """As strings whose spacing and line ends do not depend on the file's format."""
    return [" ".join((cell or "").split()) or None for cell in values.as_text(column)]


def _keys(whole: pl.DataFrame, id: str | None, text: Sequence[str]) -> _Keys:
    none = [None] * whole.height
    ids = [cell and values.category(cell) for cell in _cells(whole[id])] if id else none
    texts = [row if any(row) else None for row in zip(*(_cells(whole[name]) for name in text), strict=True)]
    return _Keys(ids, texts or none)


def _shared(
    rows: list[int], later: range, keys: _Keys, where: str, reporter: Reporter
) -> tuple[list[tuple[tuple[int, ...], list[int]]], str]:
    """Places in `rows` with the `later` rows that are the same row, and what they were matched by."""
    with_id: dict[Hashable, list[int]] = {}
    with_text: dict[Hashable, list[int]] = {}
    for place, row in enumerate(rows):
        for index, key in ((with_id, keys.ids[row]), (with_text, keys.texts[row])):
            if key is not None:
                index.setdefault(key, []).append(place)

    def same_text(row: int) -> list[int]:
        """Of the places with this row's id, those whose text does not contradict it."""
        text, places = keys.texts[row], with_id[keys.ids[row]]
        return [place for place in places if text is None or keys.texts[rows[place]] in (text, None)]

    by_id = {row: same_text(row) for row in later if keys.ids[row] in with_id}
    ids_agree = sum(map(bool, by_id.values())) >= _SAME_TEXT_SHARE * len(by_id)
    if not ids_agree:
        reporter.warn(
            f"{where} has ids of an earlier file, but on other texts. Its rows are matched by text instead."
        )
    shared: dict[tuple[int, ...], list[int]] = {}
    for row in later:
        if ids_agree and row in by_id:
            places = by_id[row] or with_id[keys.ids[row]]
        else:
            places = with_text.get(keys.texts[row], [])
            if ids_agree and keys.ids[row] is not None:
                # Under another id, the same text is another row.
                places = [place for place in places if keys.ids[rows[place]] is None]
        if places:
            shared.setdefault(tuple(places), []).append(row)
    return list(shared.items()), "id" if ids_agree and by_id else "text"
