"""Several tables as one. Where they share a row, the later table's label wins."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.base.options import Options
from textstack.base.progress import Reporter
from textstack.io.read import stacked
from textstack.schema import values
from textstack.schema.frames import loose, without
from textstack.schema.roles import identifying_columns, reads_as_text
from textstack.tasks.label_columns import label_columns

_SAME_TEXT_SHARE = 0.5
"""Ids mean the same in two files if this share of the shared ones have the same text. Some may be edited."""


@dataclass(frozen=True)
class _Keys:
    """For each row of all the tables, its id and its texts. None if it has none."""

    ids: Sequence[str | None]
    texts: Sequence[Hashable]


def join_tables(
    tables: Sequence[tuple[str, pl.DataFrame]], options: Options, reporter: Reporter
) -> tuple[pl.DataFrame, np.ndarray | None]:
    """Each table comes with its name. Also returns which rows stand only in tables with no label column."""
    frames = _spelt_alike([frame for _, frame in tables])
    whole = stacked(frames)
    answers = {name: label_columns(whole, name) for name in _present(options.label, whole)}
    of_label = [name for names in answers.values() for name in names]
    if not of_label:
        return whole, None
    named_id = next(iter(_present([options.id], whole)), None)
    features = [without(frame, *of_label) for frame in frames]
    id, text = identifying_columns(features, _present(options.text, whole), named_id)
    has_labels = [any(name in frame.columns for name in answers) for frame in frames]
    for (where, _), frame in zip(tables, features, strict=True):
        _check_joinable(where, frame, id, text, sum(has_labels) > 1)
    keys = _keys(whole, id, text)
    labelled = [any(row) for row in zip(*(_filled(whole[name]) for name in of_label), strict=True)]
    # What a later file can set in a shared row: each label, and the columns that say how to use that label.
    about_labels = [options.weight, options.group, options.fold_column, options.order_by]
    settable = {name: [name] for name in _present(about_labels, whole) if name not in text} | answers
    stated = {name: _stated(whole, name, answers, labelled) for name in settable}

    rows: list[int] = []  # For each joined row, the row of `whole` that has its features.
    set_by: dict[str, list[int]] = {name: [] for name in settable}
    unasked: list[bool] = []
    start = 0
    for (where, _), frame, gives_labels in zip(tables, frames, has_labels, strict=True):
        later = range(start, start + frame.height)
        own = [name for name in settable if name in frame.columns]
        shared, by = _shared(rows, later, keys, where, reporter)
        merged, given = set(), 0
        for places, repeats in shared:
            merged.update(repeats[: len(places)])
            last = next((row for row in reversed(repeats) if labelled[row]), None)
            for number, place in enumerate(places):
                row = repeats[min(number, len(repeats) - 1)]
                if keys.texts[rows[place]] is None:
                    rows[place] = row
                source = row if labelled[row] or last is None else last
                given += labelled[source]
                unasked[place] &= not gives_labels
                for name in own:
                    if stated[name][source]:
                        set_by[name][place] = source
        added = [row for row in later if row not in merged]
        if start:
            overlap = f"{len(merged):,} are in an earlier file (by {by}), and give {given:,} rows their label"
            reporter.note(
                f"Joined {where}: {len(added):,} of its {frame.height:,} rows are new"
                + (f"; {overlap}." if merged else ".")
            )
        if not gives_labels:
            reporter.warn(f'{where} has no column "{of_label[0]}", so it gives no labels.')
        elif lacking := [name for name in whole.columns if name not in frame.columns]:
            reporter.note(f"{where} lacks columns that another file has: {listed(lacking, 8)}.")
        for each in (rows, *set_by.values()):
            each.extend(added)
        unasked += [not gives_labels] * len(added)
        start += frame.height

    if text and (textless := sum(keys.texts[row] is None and labelled[row] for row in rows)):
        reporter.warn(f"Labelled rows that have no text in any of the files: {textless:,}.")
    sources = {column: set_by[name] for name, columns in settable.items() for column in columns}
    joined = pl.DataFrame({name: whole[name].gather(sources.get(name, rows)) for name in whole.columns})
    return joined, np.array(unasked, bool)


def _check_joinable(where: str, frame: pl.DataFrame, id: str | None, text: list[str], others: bool) -> None:
    """`others` is whether several files have labels. Only then may this one be a table in its own right."""
    if set(text).intersection(frame.columns):
        return
    own_text = others and any(reads_as_text(column) for column in frame.iter_columns() if column.name != id)
    if id not in frame.columns or (text and own_text):
        wanted = listed(f'"{name}"' for name in (text if own_text else [*text, id]) if name)
        raise TextstackError(
            f"{where} cannot be joined: it has none of the columns {wanted}. It has: "
            f"{listed(frame.columns)}. Give its columns the names that the other files have. To label rows "
            "by their ids alone, give a file with no text."
        )


def _stated(whole: pl.DataFrame, name: str, answers: Collection[str], labelled: list[bool]) -> list[bool]:
    """The rows that say something in this column. Where a yes is the only mark, an empty cell is a no."""
    is_part = len(answers) > 1 and len(set(_cells(whole[name])) - {None}) > 1
    return labelled if name in answers and not is_part else _filled(whole[name])


def _spelt_alike(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """The frames, with names that differ only in case or spacing spelt as they first were."""
    first: dict[str, str] = {}
    result = []
    for frame in frames:
        names = [first.setdefault(loose(name), name) for name in frame.columns]
        distinct = len(set(names)) == len(names)
        result.append(pl.DataFrame(dict(zip(names, frame.get_columns(), strict=True))) if distinct else frame)
    return result


def _present(names: Sequence[str | None], frame: pl.DataFrame) -> list[str]:
    """Those of `names` that the frame has, as it spells them. The others are refused after joining."""
    wanted = {loose(name) for name in names if name}
    return [name for name in frame.columns if loose(name) in wanted]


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
