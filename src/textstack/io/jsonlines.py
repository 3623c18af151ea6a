"""JSON Lines, and a JSON array of objects."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import polars as pl

from textstack.base.errors import TextstackError
from textstack.io.grid import Request
from textstack.io.source import decoding, whole_lines
from textstack.schema.frames import as_frame, from_records, with_columns_named

_SPACY_PAIRS = re.compile(rb'\s*+\[\s*+\[\s*+"(?:[^"\\]|\\.)*+"\s*+,\s*+\{\s*+"cats"')
"""The start of `[[text, {"cats": ...}], ...]`."""


def is_json(start: bytes) -> bool:
    """Whether a file begins with an object, perhaps under comments that the parser will then point out."""
    return bool(_SPACY_PAIRS.match(start)) or (
        re.match(rb'(?:(?:#|//|```).*\n){0,9}\s*+(\[\s*+)?\{\s*("(?:[^"\\]|\\.)*"\s*:|\}\s*\n)', start)
        is not None
    )


def read_json(blocks: Iterator[bytes], request: Request) -> Iterator[pl.DataFrame]:
    """A frame for each block. A key that a block lacks, but an earlier one had, is all missing there."""
    seen: dict[str, None] = {}
    notes: Counter[str] = Counter()
    for records in _records(blocks, request.where):
        frame = as_frame(from_records(records, notes, whole=request.expect), request.where)
        seen |= dict.fromkeys(frame.columns)
        yield with_columns_named(frame, seen)
    for remark, count in notes.items():
        request.reporter.note(f"{remark}, in {request.where}: {count:,}.")


def _records(blocks: Iterator[bytes], where: str) -> Iterator[list[Any]]:
    first = next(blocks)
    if not first.lstrip().startswith(b"["):
        for line, data in whole_lines(chain([first], blocks), where):
            yield _parse(data, line, where)
        return
    records = []
    for number, item in enumerate(_loads(b"".join([first, *blocks]), 1, where), 1):
        match item:
            case dict():
                records.append(item)
            case [str() as text, dict() as annotations]:
                records.append({"text": text} | annotations)
            case _:
                raise TextstackError(
                    f'Item {number:,} of {where} is not an object such as {{"text": "..."}}.'
                )
    yield records


def _parse(data: bytes, first_line: int, where: str) -> list[Any]:
    """Python's parser is slower than Polars', but it keeps mixed and very large values as they were typed."""
    rows = []
    for number, line in enumerate(io.BytesIO(data), first_line):
        if not line.strip():
            continue
        row = _loads(line, number, where)
        if not isinstance(row, dict):
            raise TextstackError(f'Line {number:,} of {where} is not an object such as {{"text": "..."}}.')
        rows.append(row)
    return rows


def _loads(data: bytes, line: int, where: str) -> Any:
    with decoding(where):
        text = data.decode().rstrip()
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise TextstackError(
            f"Line {line + getattr(error, 'lineno', 1) - 1:,} of {where} is not valid JSON "
            f"({getattr(error, 'msg', 'too deep or too long')}). JSON Lines has one object on each line."
        ) from error
