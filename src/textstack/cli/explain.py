"""`textstack explain`"""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from textstack.base.errors import TextstackError, listed
from textstack.cli import shared
from textstack.cli.shared import flag, option

if TYPE_CHECKING:
    import polars as pl

    from textstack.base.progress import Reporter
    from textstack.explanations import Explainer, Explanation
    from textstack.model.model import Model

_FILE_NAME = re.compile(r"\S+\.(csv|tsv|txt|xlsx?|ods|parquet|jsonl?|gz|zip)", re.IGNORECASE)


def explain(
    model: shared.ModelFolder,
    data: Annotated[
        str | None, typer.Argument(metavar="[TEXT|DATA]", help="A text, a table, or - for standard input.")
    ] = None,
    text: Annotated[
        list[str] | None, option("TEXT", "A text. Repeat it for each text column, in their order.")
    ] = None,
    cell: Annotated[list[str] | None, option("COL=VALUE", "The value of a column. May be repeated.")] = None,
    of: Annotated[
        str | None, option("CLASS", "Explain this class. Default: the predicted.", "--class")
    ] = None,
    row: Annotated[list[int] | None, option("N", "Only this row, counted from 0. May be repeated.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the first N rows.")] = None,
    top: Annotated[int, typer.Option(metavar="K", min=0, help="Spans to list on each side.")] = 5,
    as_json: Annotated[bool, flag("--json", "Print a JSON list on standard output.")] = False,
    html: Annotated[Path | None, option("FILE", "Write a page with the highlighted texts.")] = None,
    method: Annotated[str, option("NAME", "exact or occlusion. Default: exact where possible.")] = "auto",
    member: shared.MemberName = None,
    no_header: shared.NoHeader = False,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    no_quotes: shared.NoQuotes = False,
    sheet: shared.Sheet = None,
) -> None:
    """Show which spans and columns pushed a prediction."""
    from textstack.base.atomic import check_not_input
    from textstack.cli.display import Display
    from textstack.explanations import Explainer
    from textstack.explanations.render import method_note
    from textstack.io.options import ReadOptions
    from textstack.kernels.compile import compile_notice
    from textstack.model.model import load
    from textstack.model.streaming import batches

    display, loaded = Display(), load(model)
    frames: Iterable[pl.DataFrame]
    if data is not None and (data == "-" or os.path.exists(data) or _FILE_NAME.fullmatch(data)):
        if text or cell:
            raise TextstackError(f"{data} is read as a table. Give either a table, or --text and --cell.")
        check_not_input(html, "--html", data)
        reading = ReadOptions.from_flags(no_header, encoding, separator, no_quotes, sheet)
        loaded, frames = batches(loaded, data, reading, display)
        where = "standard input" if data == "-" else data
    else:
        typed = list(text or [])
        if data is not None:
            typed.insert(0, data)
        frames, where = [_typed_row(loaded, typed, cell or [], display)], "the input"

    explainer = Explainer(loaded, of, member, method)
    methods: set[str] = set()
    found = _noting_methods(_explained(explainer, frames, set(row or ()), limit, where, display), methods)
    with compile_notice(display):
        if as_json:
            found = _printed_as_json(found)
        elif html is None:
            found = _printed(found, top)
        if html is not None:
            _write_page(found, html)
        for _ in found:
            pass
    notes = [method_note(each, not loaded.classes) for each in sorted(methods or {explainer.method})]
    display.note(" ".join(notes) + (f" Wrote {html}." if html else ""))


def _typed_row(model: "Model", texts: list[str], cells: list[str], reporter: "Reporter") -> "pl.DataFrame":
    from textstack.schema.frames import as_frame, find_column

    if not texts and not cells:
        raise TextstackError('Give a text or a table to explain, as in: textstack explain MODEL "some text"')
    given = {}
    for cell in cells:
        # A column's name may itself hold an equals sign.
        names = [name for name in model.columns if cell.startswith(f"{name}=")]
        name = max(names, key=len, default=cell.partition("=")[0])
        if name == cell:
            raise TextstackError(f'Write --cell as COLUMN=VALUE, not "{cell}".')
        given[find_column(name, model.columns, "this model")] = cell[len(name) + 1 :]
    free = [name for name in model.schema.named("text") if name not in given]
    if len(texts) > len(free):
        raise TextstackError(
            f"There are more texts than text columns to fill ({listed(free) or 'none'}). "
            "Give other columns with --cell COLUMN=VALUE."
        )
    given |= zip(free, texts, strict=False)
    if empty := [name for name in model.schema.features if name not in given]:
        reporter.note(f"Left empty: {listed(empty)}. Fill a column with --cell COLUMN=VALUE.")
    return as_frame({name: [given.get(name)] for name in model.schema.features})


def _explained(
    explainer: "Explainer",
    frames: "Iterable[pl.DataFrame]",
    rows: set[int],
    limit: int | None,
    where: str,
    reporter: "Reporter",
) -> "Iterator[Explanation]":
    from textstack.model.surprises import Surprises

    model, surprises = explainer.model, Surprises()
    seen, left = 0, limit or sys.maxsize
    for frame in frames:
        numbers = [n for n in range(seen, seen + frame.height) if not rows or n in rows][:left]
        chosen = frame[[number - seen for number in numbers]] if numbers else frame.clear()
        prepared = model.prepare(chosen, where, reporter)
        if numbers:
            answers = model.answer(prepared, explainer.member)
            surprises.add(model.surprises(chosen, answers))
            yield from explainer.answered(answers, numbers)
        seen, left = seen + frame.height, left - len(numbers)
        if not left or (rows and min(rows) >= 0 and max(rows) < seen):
            break
    # Among chosen rows, the position of a row of totals would not be its number in the file.
    model.warn_of(replace(surprises, total_row=None) if surprises.rows < seen else surprises, reporter)
    if left and (missing := sorted(number for number in rows if not 0 <= number < seen)):
        raise TextstackError(f"There is no row {missing[0]} in {where}: it has {seen:,}, counted from 0.")


def _noting_methods(found: "Iterable[Explanation]", methods: set[str]) -> "Iterator[Explanation]":
    """A row that a fallback answers may have another method than the rest."""
    for explanation in found:
        methods.add(explanation.method)
        yield explanation


def _printed(found: "Iterable[Explanation]", top: int) -> "Iterator[Explanation]":
    from rich.console import Console

    from textstack.explanations.terminal import terminal

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    console = Console(soft_wrap=True)
    for explanation in found:
        console.print(terminal(explanation, top))
        yield explanation


def _printed_as_json(found: "Iterable[Explanation]") -> "Iterator[Explanation]":
    """One row a line, so that a long table is never held whole."""
    opened = False
    for explanation in found:
        print(",\n" if opened else "[\n", json.dumps(explanation.to_dict()), sep="", end="")
        opened = True
        yield explanation
    print("\n]" if opened else "[]")


def _write_page(found: "Iterable[Explanation]", path: Path) -> None:
    from textstack.base.atomic import atomic_file
    from textstack.explanations.render import page

    with atomic_file(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(page(found))
